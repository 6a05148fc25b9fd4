"""The models of the hunt, each from its number alone, so that a hunt can be resumed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import onnx
from fuzzing.fragments import Fragment, changed
from fuzzing.runtime import RUNTIME, runs
from fuzzing.schemas import random_array
from onnx import helper, numpy_helper

from hunting.chains import random_chain
from onnxproof.remedy.reduce.cut import lift_constants
from onnxproof.remedy.wiring import Wiring

_LARGEST_MUTATED = 50_000  # Bytes. One change in a larger model seldom meets a pattern.
_TRIES = 10


def model_of(number: int, published: Sequence[Path]) -> tuple[str, onnx.ModelProto | Path] | None:
    """Its origin, and the model. Of four in a row, one is published while those last, and one is such a one mutated."""
    random = Random(number)
    if number % 4 == 0 and number // 4 < len(published):
        return "published", published[number // 4]
    for _ in range(_TRIES):
        if number % 4 == 1 and published:
            origin, fragment = "mutated", _mutated(random, random.choice(published))
        else:
            origin, fragment = "generated", random_chain(random)
        if fragment is not None and (model := _if_valid(fragment)) is not None:
            return origin, model
    return None


def _mutated(random: Random, path: Path) -> Fragment | None:
    if path.stat().st_size > _LARGEST_MUTATED:
        return None
    try:
        model = onnx.load(path)
        lift_constants(model)
        graph = model.graph
        operands = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        inputs = {}
        for port in (port for port in graph.input if port.name not in operands):
            tensor = port.type.tensor_type
            inputs[port.name] = [size.dim_value or size.dim_param or "n" for size in tensor.shape.dim]
            shape = tuple(size.dim_value or 2 for size in tensor.shape.dim)
            if np.prod(shape) > _LARGEST_MUTATED:
                return None
            operands[port.name] = random_array(random, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        opsets = {entry.domain: entry.version for entry in model.opset_import}
        fragment = Fragment(list(graph.node), operands, [port.name for port in graph.output], opsets, inputs)
        for _ in range(random.randint(1, 3)):
            fragment = changed(random, fragment)
    except Exception:  # Published models come in every state, and another is tried.
        return None
    return fragment


def _if_valid(fragment: Fragment) -> onnx.ModelProto | None:
    """Only a model that onnx's checker accepts and onnxruntime runs can show a bug of an optimizer."""
    fragment.outputs = list(dict.fromkeys(fragment.outputs))
    model = fragment.model()
    wiring = Wiring(model)
    cone = wiring.cone(fragment.outputs)
    fragment.nodes = [wiring.nodes[place] for place in cone.places]
    fragment.inputs = {name: shape for name, shape in fragment.inputs.items() if name in cone.leaves}
    fragment.operands = {name: array for name, array in fragment.operands.items() if name in cone.leaves}
    model = fragment.model()
    (outputs,) = RUNTIME.run(model, [fragment.feeds()])
    if not runs(outputs) or not all(isinstance(output, np.ndarray) for output in outputs):
        return None
    is_static = not any(isinstance(n, str) for shape in fragment.inputs.values() for n in shape)
    for port, output in zip(model.graph.output, outputs, strict=True):
        shape = output.shape if is_static else [None] * output.ndim
        port.CopyFrom(helper.make_tensor_value_info(port.name, helper.np_dtype_to_tensor_dtype(output.dtype), shape))
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError):
        return None
    return model
