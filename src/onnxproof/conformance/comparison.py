"""Compares what the encodings give for an output with what a vector expects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value
from onnxproof.conformance.vectors import Data
from onnxproof.model.graph import Weight

_RELATIVE = 1e-3  # As in ONNX's own test runner.
_OF_THE_LARGEST = 1e-5  # We compute without rounding, so a sum that cancels differs by a share of its terms.


class Mismatch(Exception):
    """The encodings and the vector disagree."""


def tensors(value: Value, expected: Data) -> Iterator[tuple[Value, Weight]]:
    """An output, or the items of a sequence, each with what is expected of it."""
    if isinstance(expected, Weight) and value.items is None:
        yield value, expected
    elif isinstance(expected, list) and value.items is not None and len(expected) == len(value.items):
        yield from zip(value.items, expected, strict=True)
    else:
        raise Mismatch(f"{value.name} is not a tensor, or a sequence of the length, that is expected")


def compare_form(execution: Execution, value: Value, expected: Weight) -> None:
    """Type, rank, and every size that the encodings state."""
    if value.any_rank or value.dtype is None or value.shape is None:
        raise Unknowable(f"the rank of {value.name} is unknown")
    if value.dtype is not expected.dtype:
        raise Mismatch(f"{value.name} is {value.dtype.label}, not {expected.dtype.label}")
    sizes: list[int | None] = []
    for size in value.shape:
        try:
            sizes.append(execution.scalar(size))
        except Unknowable:
            sizes.append(None)
    if len(sizes) != len(expected.shape) or any(n not in (None, m) for n, m in zip(sizes, expected.shape, strict=True)):
        raise Mismatch(f"{value.name} has the shape {sizes}, not {list(expected.shape)}")


def compare_values(execution: Execution, value: Value, expected: Weight, tolerances: tuple[float, float]) -> None:
    actual, wanted = execution.value(value), expected.read()
    with np.errstate(all="ignore"):
        agrees = _close(actual, expected, *tolerances) if expected.dtype.is_float else actual == wanted
    if not np.all(agrees):
        place = tuple(int(i) for i in np.argwhere(~np.asarray(agrees))[0])
        raise Mismatch(
            f"{value.name}{list(place)} is {actual[place]}, not {wanted[place]} "
            f"({np.size(agrees) - np.count_nonzero(agrees)} of {np.size(agrees)} elements differ)"
        )


def _close(actual: NDArray[Any], expected: Weight, rtol: float, atol: float) -> Any:
    limits, wanted = expected.dtype.float_info, np.asarray(expected.read(), np.float64)
    step = 2 * float(limits.eps) if expected.dtype.bits >= 16 else 0.0  # Narrower types are only ever copied.
    largest = np.max(np.abs(wanted), initial=0, where=np.isfinite(wanted))
    near = np.isclose(actual, wanted, max(rtol, _RELATIVE, step), max(atol, max(_OF_THE_LARGEST, step) * largest), True)
    overflows = np.isinf(wanted) & (actual * np.sign(wanted) > float(limits.max))  # That is outside the claim.
    return near | overflows
