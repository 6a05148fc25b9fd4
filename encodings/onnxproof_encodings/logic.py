"""Comparisons, boolean logic and operations on bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from onnxproof.encoding import (
    DType,
    Tensor,
    Term,
    Unsupported,
    elementwise,
    encoding,
    equal,
    lift,
    where,
)


def _test(relation: Callable[[Any, Any], Any], a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not b.dtype:
        raise Unsupported("operands of different types")
    return elementwise(relation, a, b, dtype=DType.BOOL)


@encoding("Equal", since=7, any_rank=True)
def equal_(a: Tensor, b: Tensor) -> Tensor:
    return _test(equal, a, b)


@encoding("Less", since=7, any_rank=True)
def less(a: Tensor, b: Tensor) -> Tensor:
    return _test(operator.lt, a, b)


@encoding("Greater", since=7, any_rank=True)
def greater(a: Tensor, b: Tensor) -> Tensor:
    return _test(operator.gt, a, b)


@encoding("LessOrEqual", since=12, any_rank=True)
def less_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return _test(operator.le, a, b)


@encoding("GreaterOrEqual", since=12, any_rank=True)
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return _test(operator.ge, a, b)


@encoding("IsNaN", since=9, any_rank=True)
def is_nan(x: Tensor) -> Tensor:
    return x.map(lambda value: value.nan, DType.BOOL)


@encoding("IsInf", since=10, any_rank=True)
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    positive, negative = bool(detect_positive), bool(detect_negative)
    return x.map(lambda value: ~value.nan & ((value.plus_inf & positive) | (value.minus_inf & negative)), DType.BOOL)


@encoding("Not", any_rank=True)
def not_(x: Tensor) -> Tensor:
    return x.map(operator.invert)


@encoding("And", since=7, any_rank=True)
def and_(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(operator.and_, a, b)


@encoding("Or", since=7, any_rank=True)
def or_(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(operator.or_, a, b)


@encoding("Xor", since=7, any_rank=True)
def xor(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(lambda p, q: ~equal(p, q), a, b)


@encoding("Where", since=9, any_rank=True)
def where_(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not b.dtype:
        raise Unsupported("operands of different types")
    return elementwise(where, condition, a, b, dtype=a.dtype)


def _shared_bits(a: Term, b: Term, dtype: DType) -> Term:
    """`a & b` in two's complement, where the top bit of a signed type counts negatively."""
    weights = [1 << place for place in range(dtype.bits)]
    if dtype.limits[0] < 0:
        weights[-1] *= -1
    return sum((weight * (a // abs(weight) % 2) * (b // abs(weight) % 2) for weight in weights), lift(0))


@encoding("BitwiseAnd", since=18, any_rank=True)
def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(lambda x, y: _shared_bits(x, y, a.dtype), a, b)


@encoding("BitwiseOr", since=18, any_rank=True)
def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(lambda x, y: x + y - _shared_bits(x, y, a.dtype), a, b)


@encoding("BitwiseXor", since=18, any_rank=True)
def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(lambda x, y: x + y - 2 * _shared_bits(x, y, a.dtype), a, b)


@encoding("BitwiseNot", since=18, any_rank=True)
def bitwise_not(x: Tensor) -> Tensor:
    return x.map(lambda value: sum(x.dtype.limits) - value)


@encoding("BitShift", since=11, any_rank=True)
def bit_shift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    """An amount that is negative, or the width of the type or more, shifts everything out."""
    shift = {"LEFT": operator.mul, "RIGHT": operator.floordiv}[direction]

    def element(value: Term, places: Term) -> Term:
        result = shift(value, 1 << x.dtype.bits)
        for count in range(x.dtype.bits):
            result = where(equal(places, count), shift(value, 1 << count), result)
        return result  # type: ignore[no-any-return]

    return elementwise(element, x, amount)
