"""Positions of the largest and the smallest elements."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import (
    DType,
    Element,
    Tensor,
    Term,
    as_float,
    encoding,
    equal,
    first_where,
    in_range,
    lift,
    maximum,
    position_of_largest,
    replaced,
    require,
    reshape,
    simplify,
    size_of,
    total,
    where,
)
from onnxproof_encodings.operand_checks import expect
from onnxproof_encodings.shapes import listed


def _winner(x: Tensor, index: Sequence[Term], axis: int, sign: int = 1, last: int = 0) -> Term:
    """As in onnxruntime's loop, a NaN never takes the lead, and one that comes first never loses it."""
    n = x.shape[axis]

    def value(k: Term | int) -> Element:
        return x[replaced(index, axis, k)] if sign > 0 else -x[replaced(index, axis, k)]

    found = maximum(position_of_largest(n, lambda k: value(n - 1 - k if last else k)), 0)
    return where(as_float(value(0)).nan, 0, n - 1 - found if last else found)  # type: ignore[no-any-return]


def _arg(x: Tensor, axis: int, keepdims: int, last: int, sign: int) -> Tensor:
    expect(x.rank, "a scalar, of which onnxruntime takes any axis")
    expect(keepdims in (0, 1), f"keepdims={keepdims}")
    along = x.axis(axis)
    require((x.shape[along] >= 1) | equal(size_of(replaced(x.shape, along, 1)), 0), "the searched axis is not empty")
    kept = Tensor(DType.INT64, replaced(x.shape, along, 1), lambda *index: _winner(x, index, along, sign, last))
    return kept if keepdims else reshape(kept, x.shape[:along] + x.shape[along + 1 :])


@encoding("ArgMax")
def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _arg(x, axis, keepdims, select_last_index, 1)


@encoding("ArgMin")
def arg_min(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _arg(x, axis, keepdims, select_last_index, -1)


@encoding("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    along = x.axis(axis)

    def element(*index: Term) -> Element:
        return where(equal(index[along], _winner(x, index, along)) & ~x[index].nan, 1.0, 0.0)

    return Tensor(x.dtype, x.shape, element)


@encoding("Hardmax", until=12)
def hardmax_1(x: Tensor, *, axis: int = 1) -> Tensor:
    cut = x.axis(axis)
    if cut == x.rank - 1:
        return hardmax(x)
    return reshape(hardmax(reshape(x, [size_of(x.shape[:cut]), size_of(x.shape[cut:])])), x.shape)


def _top(x: Tensor, k: Term, axis: int, largest: int, in_order: int) -> tuple[Tensor, Tensor]:
    along = x.axis(axis)
    n, shape = x.shape[along], replaced(x.shape, along, k)
    require(in_range(k, n + 1), "k is between 0 and the size of the axis")
    if in_order != 1 or largest not in (0, 1):
        return Tensor(x.dtype, shape), Tensor(DType.INT64, shape)

    def position(*index: Term) -> Term:
        def precedes(i: Term, j: Term) -> Term:
            """NaN counts as the greatest value. Of equal values, the earlier comes first."""
            a, b = (as_float(x[replaced(index, along, place)]) for place in ((i, j) if largest else (j, i)))
            return (a > b) | (a.nan & ~b.nan) | ((equal(a, b) | (a.nan & b.nan)) & (i < j))

        found = first_where(n, lambda j: equal(total([n], lambda i: where(precedes(i, j), 1, 0)), index[along]))
        return maximum(found, 0)  # type: ignore[no-any-return]

    positions = Tensor(DType.INT64, shape, position)
    return Tensor(x.dtype, shape, lambda *index: x[replaced(index, along, positions[index])]), positions


@encoding("TopK", until=9)
def top_k_1(x: Tensor, *, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    require(k >= 1, "before opset 10, k is positive", necessary=False)
    return _top(x, lift(k), axis, 1, 1)


@encoding("TopK", since=10)
def top_k(x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    (count,) = listed(k)
    return _top(x, simplify(count), axis, largest, sorted)
