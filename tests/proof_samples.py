"""Small models from text, and a kernel to hand steps to, for the tests of the kernel and the prover."""

from unittest.mock import patch

import numpy as np
import onnx
from onnx import numpy_helper

from onnxproof import compare
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import load_registry
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.load import load_model
from onnxproof.smt.solver import Solver

VECTOR = "(float[N] x) => (float[?] y)"


def model(signature, body, opset=20, **weights):
    """Python floats become float32 initializers, and Python integers int64 ones."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1, "custom": 1]>'
    proto = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    for name, value in weights.items():
        array = np.asarray(value)
        is_python_float = array.dtype == np.float64 and not isinstance(value, np.ndarray)
        proto.graph.initializer.append(numpy_helper.from_array(array.astype("f") if is_python_float else array, name))
    return proto


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def compared(left, right, signature=VECTOR, *, options=None, **weights):
    """The result for two bodies, which share a signature and may use the same weights."""
    return compare(model(signature, left, **weights), model(signature, right, **weights), **options or {})


def is_proven(left, right, signature=VECTOR, *, options=None, **weights):
    """A counterexample does not bear on the answer, so the search for one is kept short."""
    options = {"suggest": False, **(options or {})}
    with patch.multiple(limits, WORK_TO_SEARCH=1, FURTHER_TRIALS=1):
        return compared(left, right, signature, options=options, **weights).certificate is not None


def kernel_for(left, right, signature=VECTOR, *, claim=None, **weights):
    sides = [load_model(model(signature, m, **weights) if isinstance(m, str) else m) for m in (left, right)]
    return Kernel(*sides, claim or Claim(), load_registry(()).registry, Solver())
