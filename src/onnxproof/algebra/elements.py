"""Operations on a tensor's elements, whichever they are: Floats, integer terms, boolean terms or Python numbers."""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from typing import Any

from onnxproof.algebra import floats, integers, scalars
from onnxproof.algebra.constant_elements import constant_elements
from onnxproof.algebra.exactness import at_run_time, exactly, is_constant, spelled_out
from onnxproof.algebra.floats import Float, as_float
from onnxproof.algebra.functions import ROUNDED_TYPES
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.representable import is_computed_exactly
from onnxproof.algebra.scope import Unsupported, known, simplify
from onnxproof.algebra.terms import FALSE, Term, const, lift, subterms
from onnxproof.algebra.trace import note_read
from onnxproof.model.dtypes import DType

Element = Any  # A Float in a float tensor, else a Term.


def _are_floats(*values: Any) -> bool:
    return any(isinstance(value, Float | float | Fraction) for value in values)


def where(condition: Term | bool, a: Element, b: Element) -> Element:
    if _are_floats(a, b):
        return floats.select(lift(condition), as_float(a), as_float(b))
    return scalars.ite(lift(condition), a, b)


def maximum(a: Element, b: Element) -> Element:
    return floats.maximum(as_float(a), as_float(b)) if _are_floats(a, b) else scalars.maximum(a, b)


def minimum(a: Element, b: Element) -> Element:
    return floats.minimum(as_float(a), as_float(b)) if _are_floats(a, b) else scalars.minimum(a, b)


def equal(a: Element, b: Element) -> Term:
    return floats.equals(as_float(a), as_float(b)) if _are_floats(a, b) else scalars.equal(a, b)


def absolute(x: Element) -> Element:
    return floats.absolute(x) if isinstance(x, Float) else scalars.absolute(x)


def truncated_quotient(a: Term, b: Term) -> Term:
    """Integer division as in C. Means something only where `b` is not 0."""
    quotient = scalars.absolute(a) // scalars.absolute(b)
    return scalars.ite(scalars.equal(a < 0, b < 0), quotient, -quotient)


def as_element(value: Element, dtype: DType) -> Element:
    """A computed value as an element of the type: integers wrap around."""
    if dtype.is_float:
        if isinstance(value, Term):
            raise TypeError("an integer in a float tensor: use cast() or as_float()")
        return as_float(value)
    if not dtype.is_numeric:
        raise Unsupported(f"values of type {dtype.label}")
    term = value if isinstance(value, Term) else const(value, "bool" if dtype is DType.BOOL else "int")
    if term.sort != ("bool" if dtype is DType.BOOL else "int"):
        raise TypeError(f"a term of sort {term.sort} in a tensor of type {dtype.label}")
    wrapped = term if dtype is DType.BOOL else integers.wrap(term, *dtype.limits)
    # Arithmetic on sizes is mostly known to fit, though its form does not show it.
    return simplify(wrapped) if wrapped is not term and is_constant([term]) else wrapped


def holds_all_of(wide: DType, narrow: DType) -> bool:
    """Whether every value of one float type is a value of the other."""
    if wide not in ROUNDED_TYPES or wide.precision < narrow.precision:  # The range of bfloat16 takes a slow import.
        return wide is narrow
    return float(wide.float_info.max) >= float(narrow.float_info.max)


@cache
def roundings_that_keep(dtype: DType) -> tuple[str, ...]:
    """The named roundings that leave every value of a float type as it is."""
    narrow = dtype is not DType.FLOAT32 and dtype is not DType.FLOAT64
    candidates = ROUNDED_TYPES if narrow else (DType.FLOAT32, DType.FLOAT64)
    return tuple(f"round_{wide.label}" for wide in candidates if holds_all_of(wide, dtype))


def cast(value: Element, source: DType, target: DType) -> Element:
    """Conversion between types. A conversion to a float type that can lose information is a named rounding.

    A float outside the range of an integer target has no defined result: the encoding must deal with that.
    """
    if source is target:
        return value
    if target is DType.BOOL:
        return ~equal(value, 0)
    if source is DType.BOOL:
        one = scalars.ite(value, 1, 0)
        return as_float(one) if target.is_float else one
    if target.is_integral:
        if source.is_float:
            down = floats.floor(value)
            value = scalars.ite(value < 0, -floats.floor(-value), down)
        return integers.wrap(value, *target.limits)
    if source is DType.FLOAT32 and target is DType.FLOAT64 and is_constant([value.real]):
        # What float32 lost of a size would show in float64, so from here it is not read over the reals.
        if any(symbol.kind == "size" for symbol in at_run_time(value.real).symbols):
            return Float(exactly(value.real), *value.parts[1:])
    if source.is_float and holds_all_of(target, source):
        return value
    if target not in ROUNDED_TYPES:
        raise Unsupported(f"rounding to {target.label}")
    if source.is_integral:
        exact = 2**target.precision
        low, high = bounds(value)
        if (-exact <= low and high <= exact) or known((value >= -exact) & (value <= exact)):
            return as_float(value)
    x = as_float(value)
    if x.real.op == "read" and f"round_{target.label}" in x.real.data.widened_from:
        return x
    above, below = _overflows(x, target)
    return Float(scalars.apply(f"round_{target.label}", x.real), x.nan, x.plus_inf | above, x.minus_inf | below)


def as_computed(x: Float, dtype: DType) -> Float:
    """The result of one `+`, `-`, `*`, `/` or `sqrt` that an operator makes in a type, and then decides by.

    If it follows from constants and sizes alone, it is rounded as the type rounds. Otherwise it stays a real.
    One that is a constant only at some indices is not covered. Make such a tensor an `intermediate`.
    """
    if not is_constant([x.real]):
        if not all(is_computed_exactly(element, dtype) for element in constant_elements(x.real)):
            raise Unsupported("rounding of constants that share a tensor with data")
        return x
    real = exactly(x.real)
    if not is_computed_exactly(real, dtype):
        real = scalars.apply(f"round_{dtype.label}", real)
    return Float(real, *x.parts[1:])


def overflow_threshold(dtype: DType) -> Fraction:
    """The least real that a float type rounds to infinity."""
    info = dtype.float_info
    return Fraction(float(info.max)) + Fraction(2) ** int(info.maxexp - info.nmant - 2)


def _overflows(x: Float, target: DType) -> tuple[Term, Term]:
    """Whether a constant with a large number in it rounds to an infinity. For data that is outside the claim."""
    if not is_constant([x.real]):
        return FALSE, FALSE
    limit = overflow_threshold(target)
    numbers: list[float | Fraction] = []
    for part in subterms([spelled_out(x.real)]):
        if part.op == "read" and part.data.kind == "stored" and part.sort != "bool":
            note_read(part.data)
            numbers += part.data.bounds
        elif part.is_const and part.sort == "real":
            numbers.append(part.data)
    if all(-limit < number < limit for number in numbers):
        return FALSE, FALSE
    return x >= limit, x <= -limit
