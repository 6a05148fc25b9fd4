"""Which real terms a float type computes with no rounding at all."""

from __future__ import annotations

from fractions import Fraction

from onnxproof.algebra.functions import nearest
from onnxproof.algebra.rewriting import build
from onnxproof.algebra.scope import known
from onnxproof.algebra.terms import Term, const
from onnxproof.model.dtypes import DType

_HARMLESS_SCALE = 2**32  # A whole number times a power of two up to this stays in float32's normal range.


def is_representable(number: Fraction, dtype: DType) -> bool:
    return nearest(dtype, number) == number


def is_power_of_two(term: Term) -> bool:
    """Whether it is a number by which a product is exact, short of overflow and underflow."""
    if not term.is_const or not term.data:
        return False
    return int(abs(term.data.numerator) * term.data.denominator).bit_count() == 1


def is_computed_exactly(term: Term, dtype: DType) -> bool:
    """Whether the term only selects among numbers of the type, or does arithmetic whose results the type holds."""
    op, args = term.op, term.args
    if op == "const":
        return is_representable(term.data, dtype)
    if op in ("read", "real") or (op == "apply" and term.data.startswith("round_")):
        return True  # A `real` is the result of a cast or a Floor, which has already seen to its rounding.
    if op in ("ite", "max", "min"):
        return all(is_computed_exactly(arg, dtype) for arg in args[-2:])
    if op == "mul":
        for factor, other in (args, args[::-1]):
            if factor.is_const and abs(factor.data) == 1:
                return is_computed_exactly(other, dtype)
            if is_power_of_two(factor) and 1 / _HARMLESS_SCALE <= abs(factor.data) <= _HARMLESS_SCALE:
                if dtype.bits >= 32 and other.op == "real":
                    return True
    return _as_small_integer(term, dtype) is not None


def _as_small_integer(term: Term, dtype: DType) -> Term | None:
    """The term as an integer, if it and all its parts are whole numbers that the type is known to hold."""
    if term.op == "const" and term.data.denominator == 1:
        whole = const(term.data, "int")
    elif term.op == "real":
        whole = term.args[0]
    elif term.op in ("add", "mul", "ite"):
        a, b = (_as_small_integer(arg, dtype) for arg in term.args[-2:])
        if a is None or b is None:
            return None
        whole = build(term.op, (*term.args[:-2], a, b), None)
    else:
        return None
    most = 2**dtype.precision
    return whole if known((whole >= -most) & (whole <= most)) else None
