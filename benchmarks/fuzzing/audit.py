"""Holds the encodings of one fragment against onnxruntime, with no proof in between.

A pair shows a wrong run condition only if the search gets as far as a verdict. Here each condition is evaluated, and so
is each value: also where a condition that is merely enough fails, since a left model's values are believed there.
"""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import onnx

from fuzzing.fragments import Fragment, declare_inputs, random_fragment
from fuzzing.judge import Shown, difference
from fuzzing.runtime import RUNTIME, Failure, Outputs, runs
from onnxproof import InputError
from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.lifetime import exclusive
from onnxproof.algebra.terms import subterms
from onnxproof.analysis.execution import Unknowable
from onnxproof.conformance.evaluate import Evaluated, RunFails, analysed
from onnxproof.model.load import load_model
from onnxproof.model.validity import misfits

_HUGE = 60_000


def fragment_of(seed: int, operators: Sequence[str] = ()) -> Fragment:
    random = Random(seed)
    fragment = random_fragment(random, random.choice([1, 1, 2, 2, 3, 4]), operators)
    declare_inputs(random, fragment, dynamic=random.random() < 0.25)
    return fragment


def _without_shapes(fragment: Fragment) -> onnx.ModelProto:
    """Shape inference is stricter than some kernels, which alone decide when the sizes come from the data."""
    model = fragment.model()
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    return model


def _sums_huge_integers(fragment: Fragment, value: Any) -> bool:
    """The terms are exact, but the evaluator adds up a long sum in float64."""
    integers = [array for array in fragment.operands.values() if array.dtype.kind in "iu"]
    is_huge = any(np.any(np.abs(array.astype(float)) > 2**24) for array in integers)
    return is_huge and any(term.op == "sum" for term in subterms(value.definition))


def _result_fault(fragment: Fragment, evaluated: Evaluated, value: Any, expected: Any) -> str:
    if isinstance(expected, list) and value.items is not None:
        if len(expected) != len(value.items):
            return f"{len(value.items)} items, not {len(expected)}"
        faults = (_result_fault(fragment, evaluated, *items) for items in zip(value.items, expected, strict=True))
        return next(filter(None, faults), "")
    if value.any_rank or not isinstance(expected, np.ndarray) or not value.dtype.is_numeric:
        return ""
    if np.dtype(value.dtype.numpy).isbuiltin != 1:  # onnxruntime hands such a type over as its bytes.
        return ""
    try:
        shape = tuple(evaluated.execution.scalar(n) for n in value.shape)
        if (value.dtype.numpy, shape) != (expected.dtype, expected.shape):
            return f"{value.dtype.label}{list(shape)}, not {expected.dtype}{list(expected.shape)}"
        actual = np.asarray(evaluated.execution.value(value)).astype(expected.dtype)
    except Unknowable:
        return ""
    floats = [array for array in fragment.operands.values() if array.dtype.kind == "f"]
    # Beside a huge float, rounding decides. Of NaN, the kernel's code path does: the vectors hold the settled cases.
    if not all(np.all(np.abs(array) < _HUGE) for array in floats):
        return ""
    if not floats and _sums_huge_integers(fragment, value):
        return ""
    if expected.dtype.kind == "f":  # A kernel that regroups its formula turns some infinities into NaN.
        actual = np.where(np.isinf(actual) & np.isnan(expected), expected, actual)
    is_quantised = expected.dtype.kind in "iu" and any(node.op_type.startswith(("Q", "Dyn")) for node in fragment.nodes)
    if is_quantised and np.all(np.abs(actual.astype(float) - expected) <= 1):
        return ""  # Rounding at run time decides a tie.
    if difference(expected, actual, is_exact=False) is not Shown.CLEAR:
        return ""
    differs = ~np.isclose(actual, expected, 1e-3, 1e-3, equal_nan=True) | (actual != expected) & (not floats)
    return f"{actual[differs][:3].tolist()}, not {expected[differs][:3].tolist()}"


def _failures(evaluated: Evaluated) -> list[RunFails]:
    """A missing axis or a wrong rank counts as a condition that is needed, since verdicts rest on it."""
    try:
        return list(evaluated.failures())
    except Unknowable:
        step = next(step for step in evaluated.baseline.nodes if step.opaque)
        if step.missing_axis is None and not step.fails:
            raise
        return [RunFails(step.opaque, necessary=True)]


def _against(fragment: Fragment, evaluated: Evaluated, outputs: Outputs) -> tuple[str, str]:
    broken = _failures(evaluated)
    if broken and broken[-1].necessary:
        return ("not needed", str(broken[-1])) if runs(outputs) else ("fails", "")
    if isinstance(outputs, Failure):
        if broken:
            return "fails, undecided", ""
        return "not enough", outputs.message
    for value, expected in zip(evaluated.outputs.values(), outputs, strict=True):
        if fault := _result_fault(fragment, evaluated, value, expected):
            return "wrong result", " | ".join([f"{value.name}: {fault}", *map(str, broken)])
    return "runs, undecided" if broken else "runs", ""


def audited(fragment: Fragment) -> tuple[str, str]:
    """The outcome, and the condition, the value or onnxruntime's complaint."""
    model, feeds = fragment.model(), fragment.feeds()
    (outputs,) = RUNTIME.run(model, [feeds])
    if isinstance(outputs, Failure) and outputs.stage == "load" and feeds:
        (outputs,) = RUNTIME.run(_without_shapes(fragment), [feeds])
    if isinstance(outputs, Failure) and outputs.stage not in ("run", "crash"):
        return "not run", ""  # Whether a model loads is for the load rules to say, which the pairs try.
    try:
        loaded = load_model(model)
        if not runs(outputs) and misfits(loaded.graph):
            return "fails", ""
        with exclusive(), np.errstate(all="ignore"):
            return _against(fragment, analysed(loaded, feeds), outputs)
    except (Unknowable, InputError, TooLarge) as cause:
        return ("opaque", str(cause)) if runs(outputs) else ("fails, undecided", "")
