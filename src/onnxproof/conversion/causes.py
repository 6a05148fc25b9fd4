"""Says why a stored constant is no rounding of its exact value, in the terms of whoever converted the model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onnxproof.conversion.weights import Choice
from onnxproof.errors import counted, quote
from onnxproof.model.dtypes import DType
from onnxproof.reading.allowance import Measure, Numbers, half_ulp, measure
from onnxproof.reading.findings import Constant, Mismatch
from onnxproof.reading.recipes import Array

_LOOKED_AT = 1 << 20  # Elements. The first rows of a large tensor show a cause as well as all do.


def offence_text(constant: Constant, found: Measure, choice: Choice | None, exact_name: str) -> str:
    offence, numbers, exact = found.offence, constant.numbers(), np.asarray(constant.exact())
    assert offence is not None
    place = f"[{', '.join(map(str, offence.index))}]" if offence.index else ""
    element = f"{'its element ' + place if place else 'it'} is {offence.stored:.7g}"
    text = f"{quote(constant.name)} {_cause(numbers, exact, found, choice)}: {element} "
    text += f"where {exact_name} has {offence.exact:.7g}"
    if offence.allowed and np.isfinite(offence.stored):
        text += f", and rounding allows {offence.allowed:.3g}"
    return text + (f" ({counted(found.offences, 'element')} of {exact.size:,})" if exact.size > 1 else "")


def _cause(numbers: Numbers, whole: Array, found: Measure, choice: Choice | None) -> str:
    offence, label = found.offence, numbers.dtype.label
    assert offence is not None
    if np.isinf(offence.stored):
        return f"overflows {label if numbers.scale is None else numbers.result_type.label}"
    if np.isnan(offence.exact):
        return "has a number in place of NaN"
    if choice and choice.is_clamped:
        return f"is clamped to fit {label}, which is no rounding (a mask passes under --assume 'masks saturate')"
    if choice and choice.fitting and choice.expected:
        is_same = choice.fitting.text.removesuffix(", transposed") == choice.expected.text.removesuffix(", transposed")
        return "is transposed" if is_same else f"holds another weight, {quote(choice.fitting.text)}"
    if numbers.scale is None and not numbers.decoded().any():
        return f"is flushed to zero in {label}" + (", so it guards no division" if whole.size == 1 else "")
    if numbers.scale is not None and _fits_along_another_axis(numbers, whole):
        return "has its scales on the wrong axis"
    rows = slice(max(_LOOKED_AT * len(whole) // whole.size, 2)) if whole.ndim else ...
    part, exact = numbers.part(rows), whole[rows].astype(np.float64)
    with np.errstate(all="ignore"):
        return _pattern(part, exact, found)


def _pattern(numbers: Numbers, exact: Array, found: Measure) -> str:
    have, held = numbers.decoded(), numbers.held.astype(np.float64)
    step = 2 * half_ulp(np.abs(exact), numbers.dtype) if numbers.scale is None else np.abs(numbers.scale)
    steps, noise = (have - exact) / step, 0 if numbers.scale is None else 2.0**-20 * found.largest
    is_off = np.abs(have - exact) > 0.51 * step + noise
    is_inward = bool(np.all((np.abs(have) <= np.abs(exact))[is_off]))
    factor = np.sum(have * exact) / np.sum(exact * exact)
    if numbers.scale is not None and not is_off.any():
        return f"has so large a step, {np.max(step):.3g}, that most of the range of {numbers.dtype.label} is unused"
    if numbers.dtype is DType.INT32 and np.abs(held[is_off]).max() >= 2**31 - 256:
        return "is a bias that saturates int32, as its scale is too small"
    if exact.size == 1:
        return "is not rounded to the nearest" if np.all(np.abs(steps) <= 1) else "has another value"
    shift = np.rint(np.median(steps))
    if numbers.scale is not None and shift and np.all(np.abs(steps - shift) <= 0.51):
        return f"has a wrong zero point, by {counted(abs(int(shift)), 'code')}"
    if abs(factor - 1) > 0.005 and np.all(np.abs(have - factor * exact) <= step * 0.6 + noise):
        return f"has a wrong scale, {factor:.4g} times the right one"
    if numbers.scale is not None and is_inward and np.isin(held[is_off], (held.min(), held.max())).all():
        return f"is clipped to the codes from {held.min():g} to {held.max():g}, which do not cover it"
    if numbers.dtype.bits == 4 and exact.ndim == 2 and len(exact) % 2 == 0:
        swapped = replace(numbers, held=numbers.held[np.arange(len(exact)) ^ 1])
        if measure(swapped, exact).offence is None:
            return "has the two halves of each byte in the wrong order"
    if np.all(np.abs(steps) <= 1.6):
        return "is rounded towards zero, not to the nearest" if is_inward else "is not rounded to the nearest"
    return f"is not made from these values, from which it differs by {found.relative:.1%}"


def _fits_along_another_axis(numbers: Numbers, exact: Array) -> bool:
    assert numbers.scale is not None
    count = numbers.scale.size
    if count == 1 or count not in numbers.scale.shape:
        return False
    for axis in (axis for axis, n in enumerate(exact.shape) if n == count != numbers.scale.shape[axis]):
        along = [count if other == axis else 1 for other in range(exact.ndim)]
        zero = np.reshape(numbers.zero, along) if np.size(numbers.zero) == count else numbers.zero
        if measure(replace(numbers, scale=numbers.scale.reshape(along), zero=zero), exact).offence is None:
            return True
    return False


def mismatch_text(mismatch: Mismatch) -> str:
    scales = f"the scale {mismatch.read:.6g}, though they were written with {mismatch.written:.6g}"
    return f"{quote(mismatch.node)} reads codes with {scales}"
