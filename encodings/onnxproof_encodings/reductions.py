"""Reductions along axes, and running ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from onnxproof.encoding import (
    FALSE,
    DType,
    Element,
    Tensor,
    Term,
    Unsupported,
    absolute,
    as_float,
    count_of,
    encoding,
    equal,
    exists,
    exp,
    floor,
    given,
    largest,
    lift,
    log,
    maximum,
    minimum,
    product_of,
    replaced,
    require,
    size_of,
    sqrt,
    total,
    truncated_quotient,
    where,
)
from onnxproof_encodings.casts import through_float64
from onnxproof_encodings.operand_checks import expect, may_be_empty

Values = Callable[..., Element]
Reducer = Callable[[Sequence[Term], Values, DType], Element]
_SMALL = 2**16  # A sum of such integers stays exact in a double for more terms than a memory holds.
_MOST_INTEGER_FACTORS = 8  # Bounding a product of integers takes time that doubles with each factor.


def _saturated(value: Term, dtype: DType) -> Element:
    """onnxruntime's integer reductions stop at the ends of the type, whereas Add and Mul wrap around."""
    low, high = dtype.limits
    wrapped = Tensor(dtype, [], lambda: value).item()  # Analysis knows that a product of sizes does not wrap.
    return where(equal(wrapped, value), wrapped, minimum(maximum(value, low), high))


def reduced(x: Tensor, axes: Sequence[int], keepdims: int, reducer: Reducer) -> Tensor:
    """Applies `reducer(extents, values, dtype)` over exactly these axes."""
    expect(x.rank or not axes, "an axis of a scalar, which onnxruntime ignores")
    is_copied = reducer in (_max, _min) or (x.rank and reducer in (_sum, _mean, _product))
    if not (axes or is_copied) and x.dtype.is_integral and x.dtype.bits == 64:
        is_large = exists(x.shape, lambda *i: (x[i] > _SMALL) | (x[i] < -_SMALL))
        expect(is_large is FALSE, "large integers over no axis, which only some kernels pass through a double")
    chosen = sorted({x.axis(axis) for axis in axes})
    expect(len(chosen) == len(axes), f"the axes {list(axes)}, of which one is named twice")
    kept = [axis for axis in range(x.rank) if keepdims or axis not in chosen]

    def element(*index: Term) -> Element:
        def values(*inner: Term) -> Element:
            place = dict(zip(kept, index, strict=True)) | dict(zip(chosen, inner, strict=True))
            return x[[place[axis] for axis in range(x.rank)]]

        result = reducer([x.shape[axis] for axis in chosen], values, x.dtype)
        return _saturated(result, x.dtype) if x.dtype.is_integral else result

    return Tensor(x.dtype, [1 if axis in chosen else x.shape[axis] for axis in kept], element)


def _is_rounded(extents: Sequence[Term], dtype: DType) -> bool:
    """onnxruntime reduces integers in a double. A narrower type has reached its end before that rounds anything."""
    return dtype.is_integral and dtype.bits == 64 and bool(extents)


def _exact_sum(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    return total(extents, values)


def _sum(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    def is_large(*k: Term) -> Term:
        return (values(*k) > _SMALL) | (values(*k) < -_SMALL)  # type: ignore[no-any-return]

    if not _is_rounded(extents, dtype) or exists(extents, is_large) is FALSE:
        return total(extents, values)
    return through_float64(total(extents, lambda *k: through_float64(values(*k))))


def _mean(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    if dtype.is_float:
        return where(count_of(extents) >= 1, total(extents, values) / as_float(count_of(extents)), 0.0)
    return truncated_quotient(_sum(extents, values, dtype), maximum(count_of(extents), 1))


def _exact_product(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    if dtype.is_float:
        return product_of(extents, values, as_float(1))
    return integer_product(extents, values, lift(1))


def integer_product(extents: Sequence[Term], values: Values, start: Term) -> Element:
    given(count_of(extents) <= _MOST_INTEGER_FACTORS, "a product of many integers")
    return product_of(extents, values, start)


def _product(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    if not _is_rounded(extents, dtype):
        return _exact_product(extents, values, dtype)
    return through_float64(_exact_product(extents, lambda *k: through_float64(values(*k)), dtype))


def _max(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    if dtype is DType.BOOL:
        return exists(extents, values)
    return largest(extents, values, empty=-math.inf if dtype.is_float else dtype.limits[0])


def _min(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    if dtype is DType.BOOL:
        return ~exists(extents, lambda *k: ~values(*k))
    return -largest(extents, lambda *k: -values(*k), empty=-math.inf if dtype.is_float else -dtype.limits[1])


def _l1(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    return _sum(extents or [lift(1)], lambda *k: absolute(values(*k[: len(extents)])), dtype)  # Even one term rounds.


def _sum_square(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    return _sum(extents or [lift(1)], lambda *k: values(*k[: len(extents)]) * values(*k[: len(extents)]), dtype)


def _l2(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    root = sqrt(as_float(_sum_square(extents, values, dtype)))
    return root if dtype.is_float else floor(root)


def _log_sum(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    return log(total(extents, values))


def _log_sum_exp(extents: Sequence[Term], values: Values, dtype: DType) -> Element:
    return log(total(extents, lambda *k: exp(values(*k))))


def _both_forms(
    op_type: str, reducer: Reducer, axes_as_input: int = 18, until: int | None = None
) -> tuple[Callable[..., Any], ...]:
    @encoding(op_type, until=axes_as_input - 1)
    def with_attribute(x: Tensor, *, axes: Sequence[int] = (), keepdims: int = 1) -> Tensor:
        return with_axes(x, axes or range(x.rank), keepdims)

    @encoding(op_type, since=axes_as_input, until=until)
    def with_input(
        x: Tensor, axes: Tensor | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        expect(noop_with_empty_axes in (0, 1), f"noop_with_empty_axes={noop_with_empty_axes}")
        if axes is not None and axes.rank != 1:
            expect(not may_be_empty(x), "axes that are not a list, of a tensor that may be empty")
            require(False, "its axes are a list")
        named = [] if axes is None else axes.ints()
        return with_axes(x, named if named or noop_with_empty_axes else range(x.rank), keepdims)

    def with_axes(x: Tensor, axes: Sequence[int], keepdims: int) -> Tensor:
        if keepdims not in (0, 1):
            raise Unsupported(f"keepdims={keepdims}")
        if x.dtype is DType.BOOL:
            require(size_of(x.shape) >= 1, "there are truth values to reduce", necessary=False)
        return reduced(x, axes, keepdims, reducer)

    return with_attribute, with_input


reduce_sum_1, reduce_sum_13 = _both_forms("ReduceSum", _sum, axes_as_input=13)
reduce_mean_1, reduce_mean_18 = _both_forms("ReduceMean", _mean)
reduce_prod_1, reduce_prod_18 = _both_forms("ReduceProd", _product)
reduce_max_1, reduce_max_18 = _both_forms("ReduceMax", _max)
reduce_min_1, reduce_min_18 = _both_forms("ReduceMin", _min)
reduce_l1_1, reduce_l1_18 = _both_forms("ReduceL1", _l1)
reduce_l2_1, reduce_l2_18 = _both_forms("ReduceL2", _l2)
reduce_sum_square_1, reduce_sum_square_18 = _both_forms("ReduceSumSquare", _sum_square)
reduce_log_sum_1, reduce_log_sum_18 = _both_forms("ReduceLogSum", _log_sum)
reduce_log_sum_exp_1, reduce_log_sum_exp_18 = _both_forms("ReduceLogSumExp", _log_sum_exp, until=27)


@encoding("ReduceLogSumExp", since=28)
def reduce_log_sum_exp(
    x: Tensor, axes: Tensor | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    """onnxruntime has no kernel for it, and the function that it expands instead may overflow on constants."""
    y: Tensor = reduce_log_sum_exp_18(x, axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
    return Tensor(y.dtype, y.shape) if x.dtype.is_float and x.is_constant else y


def _running(x: Tensor, axis: int, exclusive: int, reverse: int, reducer: Reducer, neutral: float) -> Tensor:
    if exclusive not in (0, 1) or reverse not in (0, 1):
        raise Unsupported("a flag that is neither 0 nor 1")
    along = x.axis(axis)

    def element(*index: Term) -> Element:
        def values(k: Term) -> Element:
            counted = k >= index[along] + exclusive if reverse else k + exclusive <= index[along]
            return where(counted, x[replaced(index, along, k)], neutral)

        return reducer([x.shape[along]], values, x.dtype)

    return Tensor(x.dtype, x.shape, element)


def _only(axis: Tensor) -> int:
    if axis.rank > 1:
        raise Unsupported("an axis that is not a scalar")
    (value,) = axis.ints()
    return value


@encoding("CumSum", since=11)
def cum_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(x, _only(axis), exclusive, reverse, _exact_sum, 0)


@encoding("CumProd", since=26)
def cum_prod(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(x, _only(axis), exclusive, reverse, _exact_product, 1)


@encoding("LogCumSumExp", since=29)
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return _running(x.map(exp), axis, 0, 0, _log_sum, 0)
