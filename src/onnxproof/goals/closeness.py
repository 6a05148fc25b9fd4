"""When two samples are close enough to suggest that their values are equal. Closeness never proves anything.

Each element's error is taken relative to its own size plus a floor, so that an element which cancels to almost
nothing does not look wrong.
"""

from __future__ import annotations

import numpy as np

from onnxproof.algebra.evaluation import Array

_LEAST_FLOOR = 1e-6  # Samples are of the order of 1, so what is far below this has cancelled.


def error_of(difference: Array, size: Array, floor: float) -> Array:
    """Element by element. It is NaN where the difference is not a number."""
    with np.errstate(all="ignore"):
        return np.where(difference == 0, 0.0, np.abs(difference) / (size + floor))


def relative_error(a: Array | None, b: Array | None, floor: float | None = None) -> float:
    """The largest error of two samples, on the points that both have. The floor defaults to a typical element."""
    if a is None or b is None:
        return np.inf
    a, b = a[: len(b)], b[: len(a)]
    floor = typical_size(a) if floor is None else floor
    with np.errstate(all="ignore"):
        errors = error_of(a - b, np.abs(b), floor + _LEAST_FLOOR)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return float(np.max(np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors)), initial=0))


def typical_size(sample: Array) -> float:
    """The median magnitude, which a few huge elements, such as those of a mask, do not raise."""
    sizes = np.sort(np.abs(sample[np.isfinite(sample)]))
    return float(sizes[len(sizes) // 2]) if sizes.size else 0.0


def largest_size(sample: Array) -> float:
    return float(np.max(np.abs(sample), where=np.isfinite(sample), initial=0))
