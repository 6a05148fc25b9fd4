"""The least and the greatest element of a tensor, in one pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEW = 256  # So few elements are copied sooner than they are searched twice.


def extremes_of(chunks: Iterable[NDArray[Any]]) -> tuple[Any, Any]:
    """Both are NaN if an element is, and 0 if there is no element."""
    with np.errstate(all="ignore"):
        found = [_candidates(chunk) for chunk in chunks if chunk.size]
        if not found:
            return 0, 0
        candidates = np.concatenate(found) if len(found) > 1 else found[0]
        return candidates.min(), candidates.max()


def _candidates(array: NDArray[Any]) -> NDArray[Any]:
    """A few elements, among which are the extremes."""
    if not any(array.strides):  # A scalar, or a fill that is not laid out in memory.
        return np.array([array.flat[0]], array.dtype)
    if array.size <= _FEW:
        return array.flatten()
    if array.itemsize != 2 or array.dtype.name not in ("float16", "bfloat16"):
        return np.array([array.min(), array.max()], array.dtype)
    # NumPy compares these slowly. Their bits are a sign and a magnitude, of which NaN has the greatest: the extremes
    # of the bits as signed and as unsigned numbers are the least and the greatest magnitude of each sign.
    unsigned, signed = array.view(np.uint16), array.view(np.int16)
    bits = np.array([unsigned.min(), unsigned.max(), signed.min(), signed.max()]).astype(np.uint16)
    return bits.view(array.dtype)
