"""Comparing and describing stored tensors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.model.graph import Port, Weight

SHOWN_IN_FULL = 8  # Elements.
_CHUNK = 1 << 20  # Elements at a time, so that the float64 copies of a large weight stay small.


@dataclass(frozen=True)
class Change:
    elements: int = 0  # How many differ.
    largest: float = 0.0
    relative: float | None = 0.0  # The norm of the difference over that of the reference, unless that is zero.


def measure(before: Weight, after: Weight) -> Change:
    """For tensors of one type and shape."""
    if before.digest == after.digest:
        return Change()
    old, new = before.read().reshape(-1), after.read().reshape(-1)
    if not before.dtype.is_numeric:
        return Change(int(np.count_nonzero(old != new)), math.nan, None)
    count, largest, moved, size = 0, 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for start in range(0, old.size, _CHUNK):
            first, second = old[start : start + _CHUNK], new[start : start + _CHUNK]
            differs, wide = differing(first, second), first.astype(np.float64)
            gap = np.where(differs, np.abs(second.astype(np.float64) - wide), 0)
            count += int(np.count_nonzero(differs))
            largest = float(np.maximum(largest, gap.max()))  # Python's own max would drop a NaN.
            moved, size = moved + float(gap @ gap), size + float(wide @ wide)
    return Change(count, largest, math.sqrt(moved / size) if size else None) if count else Change()


def differing(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """By value, with no tolerance. A NaN that stays one has not changed."""
    return np.asarray((first != second) & ((first == first) | (second == second)))


def zeros_like(weight: Weight) -> Weight:
    return Weight.of(weight.dtype, np.zeros(weight.shape, weight.dtype.numpy))


def is_uniform(weight: Weight) -> bool:
    """As scales and biases are before training, so that an exporter takes them for one another."""
    elements = weight.read().reshape(-1)
    return bool((elements == elements[:1]).all())


def type_text(weight: Weight) -> str:
    return f"{weight.dtype.label}{list(weight.shape)}"


def port_text(port: Port) -> str:
    axes = "" if port.shape is None else f"[{', '.join('?' if size is None else str(size) for size in port.shape)}]"
    return port.container or f"{port.dtype.label if port.dtype else 'untyped'}{axes}"


def values_text(array: NDArray[Any]) -> str:
    items = ", ".join(map(str, array.reshape(-1)))
    return f"[{items}]" if array.ndim else items


def difference_text(before: NDArray[Any], after: NDArray[Any]) -> str:
    if before.size <= SHOWN_IN_FULL:
        return f"{values_text(before)} became {values_text(after)}"
    differs = differing(before, after)
    if not differs.any():
        return "the sign of a zero, or the bits of a NaN, changed"
    place = tuple(int(index) for index in np.unravel_index(np.argmax(differs), differs.shape))
    count = f"{np.count_nonzero(differs):,} of {before.size:,} elements differ"
    return f"{count}; at {list(place)}, {before[place]!s} became {after[place]!s}"
