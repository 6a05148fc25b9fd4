"""Reading and writing at positions that a tensor gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxproof.encoding import (
    FALSE,
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    Term,
    Unsupported,
    all_of,
    as_float,
    count_of,
    encoding,
    equal,
    first_where,
    flatten,
    implies,
    largest,
    lift,
    maximum,
    product_of,
    replaced,
    require,
    require_each,
    simplify,
    size_of,
    static,
    total,
    unflatten,
    where,
)
from onnxproof_encodings.casts import converted
from onnxproof_encodings.operand_checks import MICROSOFT
from onnxproof_encodings.reductions import integer_product
from onnxproof_encodings.slicing import from_start

Target = Callable[[Sequence[Term]], Term]  # Whether the update at an index lands on the element in question.


def _is_valid(position: Term, size: Term) -> Term:
    return (position >= -size) & (position < size)


def _positions(indices: Tensor, size: Term) -> Callable[[Sequence[Term]], Term]:
    """Reads indices into an axis, and requires that they lie within it."""
    require_each(indices.shape, lambda *i: _is_valid(indices[i], size), "an index lies within its axis")
    if size_of(indices.shape) is lift(1):
        only = simplify(from_start(indices.item(), size))
        return lambda _: only
    return lambda index: from_start(indices[index], size)


@encoding("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    start = x.axis(axis)
    stop, position = start + indices.rank, _positions(indices, x.shape[start])
    shape = [*x.shape[:start], *indices.shape, *x.shape[start + 1 :]]
    return Tensor(x.dtype, shape, lambda *index: x[[*index[:start], position(index[start:stop]), *index[stop:]]])


def _require_within(indices: Tensor, x: Tensor, axis: int) -> None:
    for other, (n, limit) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            require(n <= limit, "the indices are no larger than the data")


@encoding("GatherElements", since=11)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    along = x.axis(axis)
    _require_within(indices, x, along)
    position = _positions(indices, x.shape[along])
    return Tensor(x.dtype, indices.shape, lambda *index: x[replaced(index, along, position(index))])


def _tuples(
    indices: Tensor, sizes: Sequence[Term], excused: Callable[[int], Term] = lambda _: FALSE
) -> tuple[int, Callable[[Sequence[Term]], list[Term]]]:
    """Reads the last axis of `indices` as positions in the first of `sizes`, and requires that they lie within them."""
    depth = static(indices.shape[-1], "index tuples of dynamic length")
    if not 1 <= depth <= len(sizes):
        raise Unsupported(f"index tuples of length {depth}")

    def valid(*i: Term) -> Term:
        return all_of(_is_valid(indices[[*i, k]], sizes[k]) for k in range(depth))

    unread = excused(depth)
    require_each(indices.shape[:-1], lambda *i: unread | valid(*i), "an index lies within its axis")
    if unread is not FALSE:
        require_each(indices.shape[:-1], lambda *i: ~unread | valid(*i), "an unused index is valid", necessary=False)
    return depth, lambda index: [from_start(indices[[*index, k]], sizes[k]) for k in range(depth)]


@encoding("GatherND", since=11)
@encoding("GatherND", domain=MICROSOFT)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise Unsupported(f"batch_dims={batch_dims}")
    batch, sizes, outer = x.shape[:batch_dims], x.shape[batch_dims:], indices.shape[:-1]
    same_batch = simplify(all_of(map(equal, batch, outer)))
    require(same_batch, "the data and the indices have the same batch axes", necessary=False)
    depth, positions = _tuples(indices, sizes, lambda depth: simplify(equal(size_of(sizes[depth:]), 0)))

    def element(*index: Term) -> Element:
        row: Sequence[Term] = index[:batch_dims]
        if same_batch is not TRUE:  # onnxruntime also deals the tuples out evenly among the rows.
            row = unflatten(flatten(index[: len(outer)], outer) // (size_of(outer) // size_of(batch)), batch)
        return x[[*row, *positions(index[: len(outer)]), *index[len(outer) :]]]

    return Tensor(x.dtype, [*outer, *sizes[depth:]], element)


def _combined(
    old: Element, extents: Sequence[Term], lands: Target, update: Callable[[Sequence[Term]], Element], reduction: str
) -> Element:
    """An element after the updates that land on it. Of several without a reduction the last wins, as in a loop."""
    if reduction == "none":
        last = count_of(extents) - 1
        back = first_where(last + 1, lambda k: lands(unflatten(last - k, extents)))
        return where(back >= 0, update(unflatten(last - back, extents)), old)
    if reduction == "add":
        return old + total(extents, lambda *k: where(lands(k), update(k), 0))
    if reduction == "mul":
        multiply = product_of if isinstance(old, Float) else integer_product
        return multiply(extents, lambda *k: where(lands(k), update(k), 1), old)
    if reduction not in ("max", "min"):
        raise Unsupported(f"the reduction {reduction!r}")
    sign = 1 if reduction == "max" else -1
    best = largest(extents, lambda *k: sign * update(k), empty=sign * old, among=lambda *k: lands(k))
    return sign * maximum(sign * old, best)


def _require_a_kernel(x: Tensor, updates: Tensor, *, takes_halves: bool) -> None:
    if updates.dtype is not x.dtype:
        raise Unsupported("operands of different types")
    if x.dtype.is_float and x.dtype.bits == 16:
        require(takes_halves, "onnxruntime has this reduction for half floats", necessary=False)


@encoding("Scatter", since=9, until=10)
@encoding("ScatterElements", since=11)
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    along = x.axis(axis)
    _require_a_kernel(x, updates, takes_halves=reduction not in ("add", "mul"))
    same = all_of(equal(a, b) for a, b in zip(indices.shape, updates.shape, strict=True))
    require(same, "the indices and the updates have the same shape")
    _require_within(indices, x, along)
    position = _positions(indices, x.shape[along])

    def element(*index: Term) -> Element:
        covered = all_of(i < n for other, (i, n) in enumerate(zip(index, indices.shape, strict=True)) if other != along)
        updated = _combined(
            x[index],
            [indices.shape[along]],
            lambda k: equal(position(replaced(index, along, k[0])), index[along]),
            lambda k: updates[replaced(index, along, k[0])],
            reduction,
        )
        return where(covered, updated, x[index])

    return Tensor(x.dtype, x.shape, element)


@encoding("ScatterND", since=11)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    _require_a_kernel(x, updates, takes_halves=reduction == "none")
    depth, positions = _tuples(indices, x.shape)
    expected = [*indices.shape[:-1], *x.shape[depth:]]
    require(all_of(equal(a, b) for a, b in zip(updates.shape, expected, strict=True)), "the updates fit the indices")

    def element(*index: Term) -> Element:
        def lands(k: Sequence[Term]) -> Term:
            return all_of(map(equal, positions(k), index[:depth]))

        return _combined(x[index], indices.shape[:-1], lands, lambda k: updates[[*k, *index[depth:]]], reduction)

    return Tensor(x.dtype, x.shape, element)


@encoding("TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor, update: Tensor, write_indices: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    along = cache.axis(axis)
    if not along or update.dtype is not cache.dtype or mode not in ("linear", "circular"):
        raise Unsupported("this axis, mode or type")
    room, length = cache.shape[along], update.shape[along]
    fits = all_of(equal(a, b) for a, b in zip(replaced(cache.shape, along, length), update.shape, strict=True))
    require(fits & (length <= room), "the update fits the cache")
    starts = write_indices or Tensor(DType.INT64, cache.shape[:1], lambda _: 0)
    require(equal(starts.shape[0], cache.shape[0]), "there is one write index a row")
    require_each(
        starts.shape,
        lambda b: (starts[b] >= 0) & implies(lift(mode == "linear"), starts[b] + length <= room),
        "the update lies within the cache",
    )

    def element(*index: Term) -> Element:
        offset = index[along] - starts[index[0]]
        k = offset if mode == "linear" else offset % room
        return where((k >= 0) & (k < length), update[replaced(index, along, k)], cache[index])

    return Tensor(cache.dtype, cache.shape, element)


@encoding("OneHot", since=9)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    if not indices.rank or depth.rank > 1 or values.rank != 1 or not -indices.rank - 1 <= axis <= indices.rank:
        raise Unsupported("operands of these ranks")
    (off, on), along = values.elements(), axis % (indices.rank + 1)
    classes, whole = simplify(converted(depth, DType.INT64).item()), converted(indices, DType.INT64)
    require(classes >= 1, "the depth is positive")
    if indices.dtype.is_float:
        # ONNX truncates a fractional index, and onnxruntime matches it with no class.
        require_each(indices.shape, lambda *i: equal(indices[i], as_float(whole[i])), "whole indices", necessary=False)

    def element(*index: Term) -> Element:
        chosen = whole[index[:along] + index[along + 1 :]]
        if indices.dtype.is_float:
            given = indices[index[:along] + index[along + 1 :]]
            chosen = where(equal(given, as_float(chosen)), chosen, classes)
        return where(equal(from_start(chosen, classes), index[along]), on, off)

    return Tensor(values.dtype, [*indices.shape[:along], classes, *indices.shape[along:]], element)
