"""Real functions of one operand, and rounding to whole numbers."""

from __future__ import annotations

from fractions import Fraction

from onnxproof.encoding import (
    PI,
    Float,
    Tensor,
    Term,
    absolute,
    as_float,
    asin,
    atan,
    cos,
    encoding,
    equal,
    erf,
    exp,
    floor,
    log,
    sin,
    sqrt,
    where,
)

_HALF = Fraction(1, 2)


def _of_kind(x: Float, finite_value: Float | Term) -> Float:
    """A function that keeps NaN and both infinities."""
    return Float(as_float(finite_value).real, x.nan, x.plus_inf, x.minus_inf)


@encoding("Sqrt", since=6, any_rank=True, correctly_rounded=True)
def sqrt_(x: Tensor) -> Tensor:
    return x.map(sqrt)


@encoding("Exp", since=6, any_rank=True)
def exp_(x: Tensor) -> Tensor:
    return x.map(exp)


@encoding("Log", since=6, any_rank=True)
def log_(x: Tensor) -> Tensor:
    return x.map(log)


@encoding("Expm1", since=29, any_rank=True)
def expm1(x: Tensor) -> Tensor:
    return x.map(lambda value: exp(value) - 1)


@encoding("Log1p", since=29, any_rank=True)
def log1p(x: Tensor) -> Tensor:
    return x.map(lambda value: log(value + 1))


@encoding("Erf", since=9, any_rank=True)
def erf_(x: Tensor) -> Tensor:
    return x.map(erf)


@encoding("Sin", since=7, any_rank=True)
def sin_(x: Tensor) -> Tensor:
    return x.map(sin)


@encoding("Cos", since=7, any_rank=True)
def cos_(x: Tensor) -> Tensor:
    return x.map(cos)


@encoding("Tan", since=7, any_rank=True)
def tan(x: Tensor) -> Tensor:
    return x.map(lambda value: sin(value) / cos(value))


@encoding("Asin", since=7, any_rank=True)
def asin_(x: Tensor) -> Tensor:
    return x.map(asin)


@encoding("Acos", since=7, any_rank=True)
def acos(x: Tensor) -> Tensor:
    return x.map(lambda value: PI * _HALF - asin(value))


@encoding("Atan", since=7, any_rank=True)
def atan_(x: Tensor) -> Tensor:
    return x.map(atan)


@encoding("Sinh", since=9, any_rank=True)
def sinh(x: Tensor) -> Tensor:
    return x.map(lambda value: (exp(value) - exp(-value)) * _HALF)


@encoding("Cosh", since=9, any_rank=True)
def cosh(x: Tensor) -> Tensor:
    return x.map(lambda value: (exp(value) + exp(-value)) * _HALF)


@encoding("Asinh", since=9, any_rank=True)
def asinh(x: Tensor) -> Tensor:
    def element(value: Float) -> Float:
        size = absolute(Float(value.real))  # By symmetry, since the sum would cancel for a negative operand.
        result = log(size + sqrt(size * size + 1))
        return _of_kind(value, where(value.real < 0, -result, result))

    return x.map(element)


@encoding("Acosh", since=9, any_rank=True)
def acosh(x: Tensor) -> Tensor:
    return x.map(lambda value: log(value + sqrt(value + 1) * sqrt(value - 1)))


@encoding("Atanh", since=9, any_rank=True)
def atanh(x: Tensor) -> Tensor:
    return x.map(lambda value: (log(1 + value) - log(1 - value)) * _HALF)


@encoding("Floor", since=6, any_rank=True)
def floor_(x: Tensor) -> Tensor:
    return x.map(lambda value: _of_kind(value, floor(value)))


@encoding("Ceil", since=6, any_rank=True)
def ceil(x: Tensor) -> Tensor:
    return x.map(lambda value: _of_kind(value, -floor(-value)))


@encoding("Round", since=11, any_rank=True)
def round_(x: Tensor) -> Tensor:
    def to_even(value: Float) -> Float:
        raised = Float(value.real) + _HALF
        up = floor(raised)
        return _of_kind(value, where(equal(raised, as_float(up)), up - up % 2, up))

    return x.map(to_even)
