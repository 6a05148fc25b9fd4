"""How far a low-precision constant may lie from the exact value that it rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod, sqrt
from typing import Any

import numpy as np

from onnxproof.model.dtypes import DType
from onnxproof.reading.recipes import Array

# Half a step says nothing if the step is huge. So the error is also capped at a share of the largest exact magnitude.
# Honest conversions have needed 1/128 with 8 bits, and 1/9.5 with 4.
_CAP_FROM_8_BITS, _CAP_OF_4_BITS = 1 / 64, 1 / 4
_QUANTISER_ROUNDOFF = 16 * 2.0**-24  # Of the largest magnitude. A quantiser divides in float32; it has needed 9 units.
_CHUNK = 1 << 15  # Elements that stay in the processor's cache.


def half_ulp(magnitude: Array, dtype: DType) -> Array:
    """Subnormal numbers have the spacing of the least normal one."""
    info = dtype.float_info
    _, exponent = np.frexp(np.maximum(magnitude, float(info.smallest_normal)))
    return np.asarray(np.ldexp(1.0, exponent - info.nmant - 2))


@dataclass(frozen=True)
class Numbers:
    """Narrow floats, or integer codes with a scale and a zero point that broadcast to them."""

    dtype: DType
    held: Array
    scale: Array | None = None
    zero: Array | float = 0.0
    scale_type: DType = DType.FLOAT32
    uncapped: Array | float = 0.0  # An error that the cap does not cut: for a bias, half the step of the products.

    def part(self, index: Any) -> Numbers:
        def taken(array: Any) -> Any:
            return array if np.ndim(array) == 0 else np.broadcast_to(array, self.held.shape)[index]

        scale, zero, uncapped = map(taken, (self.scale, self.zero, self.uncapped))
        return replace(self, held=np.asarray(self.held[index]), scale=scale, zero=zero, uncapped=uncapped)

    def decoded(self) -> Array:
        held = self.held.astype(np.float64)
        return np.asarray(held if self.scale is None else (held - self.zero) * self.scale)

    def allowance(self, exact: Array, largest: float) -> Array:
        """For each element. `exact` is in float64, and `largest` is the greatest magnitude in its whole tensor."""
        held = self.held.astype(np.float64)
        if self.scale is None:
            # Just below a power of two the spacing is the finer one, whichever of the two numbers lies there.
            allowed = half_ulp(np.minimum(np.abs(exact), np.abs(held)), self.dtype)
            # Converters raise a tiny epsilon so that it does not vanish.
            tiny = 2 * float(self.dtype.float_info.smallest_subnormal)
            is_raised = (np.abs(exact) <= tiny) & (np.abs(held) <= tiny) & (np.sign(exact) * np.sign(held) > 0)
            return np.where(is_raised, tiny, allowed)
        step, (low, high) = np.abs(self.scale), self.dtype.limits
        # The last code also stands for what lies up to one step beyond it, as the range is moved to hold zero.
        outward = (exact - (held - self.zero) * self.scale) * self.scale
        is_beyond = ((held == high) & (outward > 0)) | ((held == low) & (outward < 0))
        allowed = np.where(is_beyond, step, step / 2) + _QUANTISER_ROUNDOFF * largest
        if self.scale_type.bits < 32:  # The scale itself was rounded, perhaps after the codes were chosen.
            allowed = allowed + np.abs(held - self.zero) * half_ulp(step, self.scale_type)
        return np.asarray(np.minimum(allowed, self.cap(largest)))

    def cap(self, largest: float) -> Array:
        share = _CAP_FROM_8_BITS if self.dtype.bits >= 8 else _CAP_OF_4_BITS
        return np.asarray(np.maximum(share * largest, self.uncapped + _QUANTISER_ROUNDOFF * largest))


@dataclass(frozen=True)
class Offence:
    """An element that is no rounding of its exact value."""

    index: tuple[int, ...]
    stored: float
    exact: float
    allowed: float


@dataclass(frozen=True)
class Measure:
    dtype: DType
    size: int
    has_infinity: bool
    largest: float  # Of the finite exact magnitudes.
    worst: float  # The largest finite error.
    relative: float  # The norm of the error, over that of the exact tensor.
    clipped: int  # Codes at an end of their range that are off by more than half a step.
    raised: int  # Tiny floats that are off by more than half an ulp.
    flushed: int  # Elements that have become zero.
    offences: int
    offence: Offence | None  # The one that is furthest beyond its allowance.


def _blocks(shape: tuple[int, ...]) -> Iterator[Any]:
    if not shape:
        yield ...
        return
    rows = max(_CHUNK // max(prod(shape[1:]), 1), 1)
    yield from (slice(start, start + rows) for start in range(0, shape[0], rows))


def largest_of(array: Array) -> float:
    """The greatest finite magnitude."""
    array = array.astype(np.float32) if array.itemsize < 4 else array
    largest = max(-float(array.min(initial=0)), float(array.max(initial=0)))
    return largest if np.isfinite(largest) else float(np.max(np.abs(array), where=np.isfinite(array), initial=0))


def measure(numbers: Numbers, exact: Array, tick: Callable[[], None] = lambda: None) -> Measure:
    """Holds a stored tensor against an exact one of the same shape."""
    largest, offence = largest_of(exact), None
    worst = squares = exact_squares = 0.0
    excused = flushed = offences = 0
    is_all_zero, has_infinity = True, False
    with np.errstate(all="ignore"):
        for block in _blocks(exact.shape):
            tick()
            part, want = numbers.part(block), exact[block].astype(np.float64)
            have = part.decoded()
            gap = np.abs(have - want)
            is_all_zero = is_all_zero and not have.any()
            flushed += int(np.count_nonzero((have == 0) & (want != 0)))
            # Nearly all elements are settled by a test that is quicker than their allowance, and stricter.
            if part.scale is None:
                is_open = ~(gap <= np.abs(have) * 2.0 ** -(numbers.dtype.precision + 1))
                is_open &= want.astype(numbers.dtype.numpy) != part.held
                is_open |= ~np.isfinite(have)
            else:
                is_open = ~(gap <= np.minimum(np.abs(part.scale) / 2, part.cap(largest)))
            if is_open.any():
                allowed = part.allowance(want, largest)
                is_finite = np.isfinite(have) & np.isfinite(want)
                has_infinity = has_infinity or bool(np.isinf(want).any())
                is_same = (have == want) | (np.isnan(have) & np.isnan(want))
                is_wrong = ~(is_same | (is_finite & (gap <= allowed)))
                gap, offences = np.where(is_finite, gap, 0), offences + int(np.count_nonzero(is_wrong))
                usual = half_ulp(np.abs(have), numbers.dtype) if part.scale is None else np.abs(part.scale) * 0.501
                excused += int(np.count_nonzero(~is_wrong & (gap > usual)))
                if is_wrong.any():
                    offence = _worse(offence, _worst_of(is_wrong, have, want, allowed, getattr(block, "start", 0)))
                want = np.where(is_finite, want, 0)
            worst = max(worst, float(gap.max(initial=0)))
            squares, exact_squares = squares + float(np.sum(gap * gap)), exact_squares + float(np.sum(want * want))
    if is_all_zero and largest and numbers.scale is None and offence is None:
        # Each element may underflow, but not all of them: that is how an epsilon stops guarding a division.
        index = tuple(map(int, np.unravel_index(np.argmax(np.abs(exact.astype(np.float64))), exact.shape)))
        offence, offences = Offence(index, 0.0, float(exact[index]), 0.0), flushed
    clipped, raised = (0, excused) if numbers.scale is None else (excused, 0)
    relative = sqrt(squares / exact_squares) if 0 < exact_squares < np.inf else 0.0
    return Measure(
        numbers.dtype, exact.size, has_infinity, largest, worst, relative, clipped, raised, flushed, offences, offence
    )


def _worst_of(is_wrong: Array, have: Array, want: Array, allowed: Array, first_row: int) -> Offence:
    excess = np.where(is_wrong, np.nan_to_num(np.abs(have - want) - allowed, nan=np.inf), -np.inf)
    at = np.unravel_index(np.argmax(excess), have.shape)
    index = tuple(int(i) + (0 if axis else first_row) for axis, i in enumerate(at))
    return Offence(index, float(have[at]), float(want[at]), float(allowed[at]))


def _worse(a: Offence | None, b: Offence) -> Offence:
    return b if a is None or abs(b.stored - b.exact) - b.allowed > abs(a.stored - a.exact) - a.allowed else a
