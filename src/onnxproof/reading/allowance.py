"""How far a low-precision constant may lie from the exact value that it rounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from math import prod, sqrt
from typing import Any

import numpy as np

from onnxproof.model.dtypes import DType
from onnxproof.reading.recipes import Array

# Half a step says nothing if the step is huge. So the error is also capped at a share of the largest exact magnitude.
# Honest conversions have needed 1/128 with 8 bits, and 1/9.5 with 4.
CAP_FROM_8_BITS, _CAP_OF_4_BITS = 1 / 64, 1 / 4
QUANTISER_ROUNDOFF = 16 * 2.0**-24  # Of the largest magnitude. A quantiser divides in float32; it has needed 9 units.
_ORDINARY = (1e-12, 1e12)  # Magnitudes whose squares float32 holds.
_CHUNK = 1 << 16  # Elements that stay in the processor's cache.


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
    result_type: DType = DType.FLOAT32  # Codes are decoded into it, so a narrow one rounds them, and may overflow.

    def part(self, index: Any) -> Numbers:
        def taken(array: Any) -> Any:
            return array if np.ndim(array) == 0 else np.broadcast_to(array, self.held.shape)[index]

        scale, zero, uncapped = map(taken, (self.scale, self.zero, self.uncapped))
        return replace(self, held=np.asarray(self.held[index]), scale=scale, zero=zero, uncapped=uncapped)

    def decoded(self) -> Array:
        held = self.held.astype(np.float64)
        return np.asarray(held if self.scale is None else self.as_result((held - self.zero) * self.scale))

    def as_result(self, products: Array) -> Array:
        if self.result_type.bits >= 32:
            return products
        with np.errstate(over="ignore"):
            return products.astype(self.result_type.numpy).astype(products.dtype)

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
        allowed = np.where(is_beyond, step, step / 2) + QUANTISER_ROUNDOFF * largest
        if self.scale_type.bits < 32:  # The scale itself was rounded, perhaps after the codes were chosen.
            allowed = allowed + np.abs(held - self.zero) * half_ulp(step, self.scale_type)
        if self.result_type.bits < 32:
            allowed = allowed + half_ulp(np.abs(self.decoded()), self.result_type)
        return np.asarray(np.minimum(allowed, self.cap(largest)))

    def cap(self, largest: float) -> Array:
        share = CAP_FROM_8_BITS if self.dtype.bits >= 8 else _CAP_OF_4_BITS
        return np.asarray(np.maximum(share * largest, self.uncapped + QUANTISER_ROUNDOFF * largest))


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


def largest_of(array: Array) -> float:
    """The greatest finite magnitude."""
    array = array.astype(np.float32) if array.itemsize < 4 else array
    largest = max(-float(array.min(initial=0)), float(array.max(initial=0)))
    return largest if np.isfinite(largest) else float(np.max(np.abs(array), where=np.isfinite(array), initial=0))


@cache
def _as_float32(dtype: DType) -> Array:
    """Each number of a 16-bit type, by its bits. Looking them up is several times quicker than converting."""
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy).astype(np.float32)


def _screened(numbers: Numbers, exact: Array, largest: float) -> tuple[Array, Array]:
    """The decoded block, and the elements that fail a test in float32 which is stricter than their allowance."""
    low, high = _ORDINARY
    if exact.dtype != np.float32 or not low < largest < high or numbers.dtype.bits > 16:
        return numbers.decoded(), np.ones(exact.shape, bool)
    held = numbers.held
    if numbers.scale is None:
        have = _as_float32(numbers.dtype).take(held.view(np.uint16)) if held.itemsize == 2 else held
        # The difference of two floats that are this close is exact, and their exponent bits give the spacing.
        binade = (np.minimum(np.abs(have), np.abs(exact)).view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
        least = np.float32(numbers.dtype.float_info.smallest_normal)
        bound = np.maximum(binade, least) * np.float32(2.0**-numbers.dtype.precision)
    else:
        # Decoding in float32 errs by less than the half of the quantiser's roundoff that is left unused here.
        scale = numbers.scale.astype(np.float32, copy=False)
        have = numbers.as_result((held.astype(np.float32) - np.asarray(numbers.zero, np.float32)) * scale)
        half_step = np.abs(scale) / 2 + np.float32(QUANTISER_ROUNDOFF / 2 * largest)
        bound = np.minimum(half_step, np.float32(0.99 * numbers.cap(largest).min()))
    return np.asarray(have), ~(np.abs(have - exact) <= bound) | np.isinf(bound)


def measure(numbers: Numbers, exact: Array, tick: Callable[[], None] = lambda: None) -> Measure:
    """Holds a stored tensor against an exact one of the same shape."""
    largest, offence = largest_of(exact), None
    worst = squares = exact_squares = 0.0
    excused = flushed = offences = 0
    is_all_zero, has_infinity = True, False
    rows = np.atleast_1d(exact)
    numbers = numbers if exact.ndim else replace(numbers, held=np.atleast_1d(numbers.held))
    step = max(_CHUNK // max(prod(rows.shape[1:]), 1), 1)
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), step):
            tick()
            part, want = numbers.part(slice(start, start + step)), rows[start : start + step]
            want = want.astype(np.float32) if want.itemsize < 4 else want
            have, is_open = _screened(part, want, largest)
            want = want.astype(have.dtype, copy=False)
            gap = np.abs(have - want)
            if is_open.any():
                places = np.nonzero(is_open)
                is_wrong, is_excused, worst_wrong = _judged(part.part(places), want[places], largest)
                offences, excused = offences + int(is_wrong.sum()), excused + int(is_excused.sum())
                if worst_wrong is not None:
                    row, *others = (int(axis[worst_wrong.index[0]]) for axis in places)
                    found = replace(worst_wrong, index=(start + row, *others)[: exact.ndim])
                    offence = _worse(offence, found)
                has_infinity = has_infinity or bool(np.isinf(want[places]).any())
                if not np.isfinite(gap[places]).all():
                    gap, want = (np.where(np.isfinite(gap), array, 0) for array in (gap, want))
            is_zero = have == 0
            is_all_zero = is_all_zero and bool(is_zero.all())
            flushed += int(np.count_nonzero(is_zero & (want != 0)))
            worst = max(worst, float(gap.max(initial=0)))
            squares, exact_squares = squares + _sum_of_squares(gap), exact_squares + _sum_of_squares(want)
    if is_all_zero and largest and numbers.scale is None and offence is None:
        # Each element may underflow, but not all of them: that is how an epsilon stops guarding a division.
        index = tuple(map(int, np.unravel_index(np.argmax(np.abs(exact.astype(np.float64))), exact.shape)))
        offence, offences = Offence(index, 0.0, float(exact[index]), 0.0), flushed
    clipped, raised = (0, excused) if numbers.scale is None else (excused, 0)
    relative = sqrt(squares / exact_squares) if 0 < exact_squares < np.inf else 0.0
    return Measure(
        numbers.dtype, exact.size, has_infinity, largest, worst, relative, clipped, raised, flushed, offences, offence
    )


def _sum_of_squares(array: Array) -> float:
    return float(np.einsum("i,i", array.reshape(-1), array.reshape(-1)))


def _judged(numbers: Numbers, exact: Array, largest: float) -> tuple[Array, Array, Offence | None]:
    """Of a list of elements: those beyond their allowance, those within it but clipped or raised, and the worst."""
    have, want = numbers.decoded(), exact.astype(np.float64)
    gap, allowed = np.abs(have - want), numbers.allowance(want, largest)
    is_same = (have == want) | (np.isnan(have) & np.isnan(want))
    is_wrong = ~(is_same | (np.isfinite(gap) & (gap <= allowed)))
    if numbers.scale is None:
        usual = half_ulp(np.abs(have), numbers.dtype)
    else:
        usual = np.abs(numbers.scale) * 0.501 + QUANTISER_ROUNDOFF * largest
    at = int(np.argmax(np.where(is_wrong, np.nan_to_num(gap - allowed, nan=np.inf), -np.inf)))
    worst = Offence((at,), float(have[at]), float(want[at]), float(allowed[at])) if is_wrong.any() else None
    return is_wrong, ~is_wrong & (gap > usual), worst


def _worse(a: Offence | None, b: Offence) -> Offence:
    return b if a is None or abs(b.stored - b.exact) - b.allowed > abs(a.stored - a.exact) - a.allowed else a
