"""Elementwise arithmetic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce

from onnxproof.encoding import (
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    Unsupported,
    absolute,
    all_of,
    as_float,
    broadcast_shape,
    cast,
    elementwise,
    encoding,
    equal,
    exp,
    floor,
    known,
    lift,
    literal,
    log,
    maximum,
    minimum,
    reciprocal,
    require,
    require_each,
    simplify,
    size_of,
    sqrt,
    truncated_quotient,
    where,
)
from onnxproof_encodings.casts import float_to_integer, through_float64, truncated
from onnxproof_encodings.operand_checks import is_positive

_LARGEST_WRITTEN_POWER = 16


@encoding("Add", since=7, any_rank=True, correctly_rounded=True)
def add(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@encoding("Sub", since=7, any_rank=True, correctly_rounded=True)
def sub(a: Tensor, b: Tensor) -> Tensor:
    return a - b


@encoding("Mul", since=7, any_rank=True, correctly_rounded=True)
def mul(a: Tensor, b: Tensor) -> Tensor:
    return a * b


def _require_divisor(a: Tensor, b: Tensor) -> None:
    """A zero that nothing is divided by stops onnxruntime, but need not stop another runtime."""
    unused = equal(size_of(a.shape), 0)
    require_each(b.shape, lambda *i: unused | ~equal(b[i], 0), "an integer divisor is not 0")
    require_each(b.shape, lambda *i: ~unused | ~equal(b[i], 0), "an unused integer divisor is not 0", necessary=False)


@encoding("Div", since=7, any_rank=True, correctly_rounded=True)
def div(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.is_float:
        return a / b
    _require_divisor(a, b)
    if a.dtype in (DType.INT32, DType.INT64):  # On x86, the least number divided by -1 may end the process.
        least = a.dtype.limits[0]
        fits = elementwise(lambda x, y: ~(equal(x, least) & equal(y, -1)), a, b, dtype=DType.BOOL)
        require_each(fits.shape, lambda *i: fits[i], "a quotient fits its type", necessary=False)
    return elementwise(truncated_quotient, a, b)


def _float_remainder(a: Float, b: Float) -> Float:
    rest = Float(a.real) - Float(b.real) * as_float(truncated(Float(a.real) / Float(b.real)))
    return Float(where(b.infinite, a.real, rest.real), ~a.finite | b.nan | equal(b, 0))


def _floored_float_remainder(a: Float, b: Float) -> Float:
    rest = _float_remainder(a, b)
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)  # type: ignore[no-any-return]


@encoding("Mod", since=10, any_rank=True)
def mod(a: Tensor, b: Tensor, *, opset: int, fmod: int = 0) -> Tensor:
    if fmod not in (0, 1) or (a.dtype.is_float and not fmod and opset < 28):
        raise Unsupported(f"fmod={fmod} for {a.dtype.label}")
    if a.dtype.is_float:
        return elementwise(_float_remainder if fmod else _floored_float_remainder, a, b)
    _require_divisor(a, b)
    if fmod:
        return elementwise(lambda x, y: where(x < 0, -(-x % absolute(y)), x % absolute(y)), a, b)
    return elementwise(lambda x, y: where(y < 0, -(-x % -y), x % y), a, b)


@encoding("Neg", since=6, any_rank=True)
def neg(x: Tensor) -> Tensor:
    return -x


@encoding("Abs", since=6, any_rank=True)
def abs_(x: Tensor) -> Tensor:
    return x.map(absolute)


@encoding("Reciprocal", since=6, any_rank=True, correctly_rounded=True)
def reciprocal_(x: Tensor) -> Tensor:
    return x.map(reciprocal)


@encoding("Sign", since=9, any_rank=True)
def sign(x: Tensor) -> Tensor:
    def element(value: Element) -> Element:
        unit = where(value > 0, 1, where(value < 0, -1, 0))
        return Float(as_float(unit).real, value.nan) if isinstance(value, Float) else unit

    return x.map(element)


def _fold(function: Callable[[Element, Element], Element], operands: Sequence[Tensor]) -> Tensor:
    return reduce(lambda a, b: elementwise(function, a, b), operands)


def _alike(operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """Before opset 8, the variadic operators do not broadcast."""
    for other in operands[1:]:
        same = all_of(equal(a, b) for a, b in zip(operands[0].shape, other.shape, strict=True))
        require(same, "the operands have the same shape")
    return operands


@encoding("Sum", since=8, any_rank=True)
def sum_(*operands: Tensor) -> Tensor:
    return _fold(operator.add, operands)


@encoding("Mean", since=8, any_rank=True)
def mean(*operands: Tensor) -> Tensor:
    return sum_(*operands) / as_float(len(operands))


@encoding("Max", since=8, any_rank=True)
def max_(*operands: Tensor) -> Tensor:
    return _fold(maximum, operands)


@encoding("Min", since=8, any_rank=True)
def min_(*operands: Tensor) -> Tensor:
    return _fold(minimum, operands)


@encoding("Sum", since=6, until=7)
def sum_6(*operands: Tensor) -> Tensor:
    return sum_(*_alike(operands))


@encoding("Mean", since=6, until=7)
def mean_6(*operands: Tensor) -> Tensor:
    return mean(*_alike(operands))


@encoding("Max", since=6, until=7)
def max_6(*operands: Tensor) -> Tensor:
    return max_(*_alike(operands))


@encoding("Min", since=6, until=7)
def min_6(*operands: Tensor) -> Tensor:
    return min_(*_alike(operands))


def _repeated(x: Element, times: int, one: Element) -> Element:
    """By squaring, so that the sign of an even power is visible."""
    if times < 2:
        return x if times else one
    half = _repeated(x, times // 2, one)
    return half * half * x if times % 2 else half * half


def constant_power(x: Float, exponent: float) -> Float:
    if not math.isfinite(exponent) or abs(exponent) > _LARGEST_WRITTEN_POWER:
        return power(x, as_float(exponent))
    if exponent < 0:
        return reciprocal(constant_power(x, -exponent))
    whole, part = divmod(Fraction(exponent), 1)
    if not part:
        return _repeated(x, whole, as_float(1))  # type: ignore[no-any-return]
    base = Float(x.real, x.nan, x.infinite)  # Unlike its square root, a fractional power of -inf is +inf.
    if part == Fraction(1, 2):
        return _repeated(base, whole, as_float(1)) * sqrt(base)  # type: ignore[no-any-return]
    return exp(log(base) * Fraction(exponent))


def power(x: Float, y: Float) -> Float:
    """C's pow."""
    if is_positive(x):  # Then no comparison needs to pin the exponent's constants.
        plain = exp(y * log(x))
        return plain if y.finite is TRUE else where(~y.finite & equal(x, 1), as_float(1), plain)
    magnitude = exp(y * log(absolute(x)))
    whole = equal(Float(y.real), as_float(floor(y)))
    odd = y.finite & whole & equal(floor(y) % 2, 1)
    signed = where((x < 0) & odd, -magnitude, magnitude)
    undefined = x.finite & (x < 0) & y.finite & ~whole
    is_one = equal(y, 0) | (~y.finite & equal(x, 1)) | (y.infinite & ~y.nan & equal(x, -1))
    return where(is_one, as_float(1), where(undefined, math.nan, signed))  # type: ignore[no-any-return]


def _integer_power(x: Term, times: int, multiplies: Term, dtype: DType) -> Element:
    """onnxruntime multiplies to square or cube several elements. Otherwise it calls C's pow, which takes doubles."""
    product = lift(_repeated(x, times, 1))
    if multiplies is TRUE or known(absolute(product) <= min(dtype.limits[1], 2**53)):
        return product
    return where(multiplies, product, float_to_integer(as_float(through_float64(product)), dtype))


@encoding("Pow", since=7, any_rank=True)
def pow_(x: Tensor, y: Tensor) -> Tensor:
    exponent = literal(as_float(y.item())) if size_of(y.shape) is lift(1) else None
    if x.dtype.is_float:
        if exponent is not None:
            return elementwise(lambda a, _: constant_power(a, exponent), x, y, dtype=x.dtype)
        return elementwise(lambda a, b: power(a, cast(b, y.dtype, DType.FLOAT64)), x, y, dtype=x.dtype)
    if exponent in (0, 1, 2, 3):
        times = int(exponent)
        multiplies = ~simplify(equal(size_of(x.shape), 1)) & (times >= 2)
        return elementwise(lambda a, _: _integer_power(a, times, multiplies, x.dtype), x, y, dtype=x.dtype)
    # onnxruntime computes other integer powers in floating point, where they may be rounded or overflow.
    return Tensor(x.dtype, broadcast_shape(x.shape, y.shape))
