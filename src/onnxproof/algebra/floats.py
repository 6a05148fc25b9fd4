"""Floats as a kind (finite, +inf, -inf, NaN) and a real, with IEEE's rules for the kinds. Zero has no sign."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from onnxproof.algebra import scalars
from onnxproof.algebra.exactness import exactly, is_constant
from onnxproof.algebra.scalars import apply, equal, implies, ite
from onnxproof.algebra.scope import current
from onnxproof.algebra.terms import FALSE, TRUE, Term, const

Floatish: TypeAlias = "Float | int | float | Fraction"
_NOUGHT = const(0, "real")


@dataclass(frozen=True, eq=False)
class Float:
    """`nan` overrides the other parts, and an infinity overrides `real`. An overridden part means nothing."""

    real: Term
    nan: Term = FALSE
    plus_inf: Term = FALSE
    minus_inf: Term = FALSE

    @property
    def parts(self) -> tuple[Term, Term, Term, Term]:
        return self.real, self.nan, self.plus_inf, self.minus_inf

    @property
    def infinite(self) -> Term:
        return self.plus_inf | self.minus_inf

    @property
    def finite(self) -> Term:
        return ~(self.nan | self.infinite)

    def __bool__(self) -> bool:
        raise TypeError("a symbolic float has no truth value")

    def __add__(self, other: Floatish) -> Float:
        return add(self, as_float(other)) if isinstance(other, _FLOATISH) else NotImplemented

    def __radd__(self, other: Floatish) -> Float:
        return add(as_float(other), self)

    def __sub__(self, other: Floatish) -> Float:
        return add(self, -as_float(other)) if isinstance(other, _FLOATISH) else NotImplemented

    def __rsub__(self, other: Floatish) -> Float:
        return add(as_float(other), -self)

    def __mul__(self, other: Floatish) -> Float:
        return multiply(self, as_float(other)) if isinstance(other, _FLOATISH) else NotImplemented

    def __rmul__(self, other: Floatish) -> Float:
        return multiply(as_float(other), self)

    def __truediv__(self, other: Floatish) -> Float:
        return multiply(self, reciprocal(as_float(other))) if isinstance(other, _FLOATISH) else NotImplemented

    def __rtruediv__(self, other: Floatish) -> Float:
        return multiply(as_float(other), reciprocal(self))

    def __neg__(self) -> Float:
        return Float(-self.real, self.nan, self.minus_inf, self.plus_inf)

    def __lt__(self, other: Floatish) -> Term:
        return _compare(self, as_float(other), strictly=True)

    def __le__(self, other: Floatish) -> Term:
        return _compare(self, as_float(other), strictly=False)

    def __gt__(self, other: Floatish) -> Term:
        return _compare(as_float(other), self, strictly=True)

    def __ge__(self, other: Floatish) -> Term:
        return _compare(as_float(other), self, strictly=False)


_FLOATISH = (Float, int, float, Fraction)


def as_float(value: Any) -> Float:
    """A Python number or an integer term as a float, without rounding."""
    if isinstance(value, Float):
        return value
    if isinstance(value, Term):
        return Float(value if value.sort == "real" else scalars.to_real(value))
    if isinstance(value, float) and not math.isfinite(value):
        return Float(_NOUGHT, *(const(flag, "bool") for flag in (value != value, value > 0, value < 0)))
    return Float(const(Fraction(value), "real"))


def _is_zero(x: Float) -> Term:
    return ~x.infinite & equal(x.real, 0)


def _is_positive(x: Float) -> Term:
    return x.plus_inf | (~x.infinite & (x.real > 0))


def _is_negative(x: Float) -> Term:
    return x.minus_inf | (~x.infinite & (x.real < 0))


def _noted(real: Term, *operands: Term) -> Term:
    if real.is_const:
        current().note_folded(tuple(term.data for term in (real, *operands) if term.is_const))
    return real


def add(a: Float, b: Float) -> Float:
    clash = (a.plus_inf & b.minus_inf) | (a.minus_inf & b.plus_inf)
    real = _noted(a.real + b.real, a.real, b.real)
    return Float(real, a.nan | b.nan | clash, a.plus_inf | b.plus_inf, a.minus_inf | b.minus_inf)


def multiply(a: Float, b: Float) -> Float:
    infinite = a.infinite | b.infinite
    real = _noted(a.real * b.real, a.real, b.real)
    if infinite is FALSE:
        return Float(real, a.nan | b.nan)
    nan = a.nan | b.nan | (a.infinite & _is_zero(b)) | (b.infinite & _is_zero(a))
    positive = (_is_positive(a) & _is_positive(b)) | (_is_negative(a) & _is_negative(b))
    negative = (_is_positive(a) & _is_negative(b)) | (_is_negative(a) & _is_positive(b))
    return Float(real, nan, infinite & positive, infinite & negative & const(a is not b, "bool"))


def reciprocal(x: Float) -> Float:
    return Float(ite(x.infinite, 0, _noted(apply("inv", x.real), x.real)), x.nan, _is_zero(x))


def sqrt(x: Float) -> Float:
    return Float(apply("sqrt", x.real), x.nan | _is_negative(x), x.plus_inf)


def exp(x: Float) -> Float:
    return Float(ite(x.minus_inf, 0, apply("exp", x.real)), x.nan, x.plus_inf)


def log(x: Float) -> Float:
    return Float(apply("log", x.real), x.nan | _is_negative(x), x.plus_inf, _is_zero(x))


def _saturating(x: Float, inside: Term, limit: Term) -> Float:
    return Float(ite(x.plus_inf, limit, ite(x.minus_inf, -limit, inside)), x.nan)


def erf(x: Float) -> Float:
    return _saturating(x, apply("erf", x.real), const(1, "real"))


def atan(x: Float) -> Float:
    return _saturating(x, apply("atan", x.real), apply("pi") * Fraction(1, 2))


def sin(x: Float) -> Float:
    return Float(apply("sin", x.real), x.nan | x.infinite)


def cos(x: Float) -> Float:
    return Float(apply("cos", x.real), x.nan | x.infinite)


def asin(x: Float) -> Float:
    return Float(apply("asin", x.real), x.nan | x.infinite | (x.real > 1) | (x.real < -1))


def sigmoid(x: Float) -> Float:
    return reciprocal(1 + exp(-x))


def tanh(x: Float) -> Float:
    return 2 * sigmoid(2 * x) - 1


def maximum(a: Float, b: Float) -> Float:
    """NaN if either is."""
    real = ite(a.minus_inf, b.real, ite(b.minus_inf, a.real, scalars.maximum(a.real, b.real)))
    return Float(real, a.nan | b.nan, a.plus_inf | b.plus_inf, a.minus_inf & b.minus_inf)


def minimum(a: Float, b: Float) -> Float:
    real = ite(a.plus_inf, b.real, ite(b.plus_inf, a.real, scalars.minimum(a.real, b.real)))
    return Float(real, a.nan | b.nan, a.plus_inf & b.plus_inf, a.minus_inf | b.minus_inf)


def absolute(x: Float) -> Float:
    return Float(scalars.absolute(x.real), x.nan, x.infinite)


def select(condition: Term, a: Float, b: Float) -> Float:
    return Float(*(ite(condition, x, y) for x, y in zip(a.parts, b.parts, strict=True)))


def _compare(a: Float, b: Float, *, strictly: bool) -> Term:
    x, y = exactly(a.real), exactly(b.real)
    if strictly:
        return ~(a.nan | b.nan) & ~a.plus_inf & ~b.minus_inf & (a.minus_inf | b.plus_inf | (x < y))
    return ~(a.nan | b.nan) & (a.minus_inf | b.plus_inf | (~a.plus_inf & ~b.minus_inf & (x <= y)))


def equals(a: Float, b: Float) -> Term:
    """IEEE's `==`, under which NaN differs from itself."""
    finite = ~a.infinite & ~b.infinite & equal(exactly(a.real), exactly(b.real))
    return ~(a.nan | b.nan) & ((a.plus_inf & b.plus_inf) | (a.minus_inf & b.minus_inf) | finite)


def same(a: Float, b: Float) -> Term:
    """The equality that is proven: the same kind and, if finite, the same real."""
    same_infinity = equal(a.plus_inf, b.plus_inf) & equal(a.minus_inf, b.minus_inf)
    kinds = equal(a.nan, b.nan) & implies(~a.nan, same_infinity)
    reals = equal(a.real, b.real)
    return kinds if reals is TRUE else kinds & implies(a.finite, reals)


def floor(x: Float) -> Term:
    """An integer, which means something only where `x` is finite."""
    return scalars.floor(exactly(x.real))


def literal(x: Float) -> float | None:
    """The value of a float that is a constant, which must then be exact."""
    if not is_constant(x.parts) or any(symbol.kind == "size" for part in x.parts for symbol in part.symbols):
        return None
    real, nan, plus_inf, minus_inf = (exactly(part) for part in x.parts)
    if not all(part.is_const for part in (real, nan, plus_inf, minus_inf)):
        return None
    return math.nan if nan.data else math.inf if plus_inf.data else -math.inf if minus_inf.data else float(real.data)


def is_stored_as(x: Float, value: float) -> bool:
    """Whether a float is a constant of that value. Unlike `literal`, this makes it exact only if so."""
    stored = x.real.data.stored if x.real.op == "read" else None
    return (x.real.is_const or (stored is not None and stored.uniform == value)) and literal(x) == value
