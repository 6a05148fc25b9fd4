"""Operators that read or change a tensor's shape, and keep its elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxproof.encoding import (
    FALSE,
    DType,
    Fails,
    NoSuchAxis,
    Tensor,
    Term,
    Unsupported,
    any_of,
    broadcast_shape,
    broadcast_to,
    encoding,
    equal,
    exact_quotient,
    given,
    implies,
    known,
    lift,
    maximum,
    require,
    reshape,
    simplify,
    size_of,
    transpose,
    vector,
    where,
)


def listed(operand: Tensor) -> list[Term]:
    """The entries of an integer operand of rank 1."""
    if operand.rank != 1 or not operand.dtype.is_integral:
        raise Unsupported("an operand that is not a list of integers")
    return [simplify(entry) for entry in operand.elements()]


def sizes_in(operand: Tensor) -> list[Term]:
    sizes = listed(operand)
    for n in sizes:
        require(n >= 0, "a size is not negative")
    return sizes


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Axes that may count from the end, as ones that count from the start."""
    for axis in axes:
        if not -rank <= axis < rank:
            raise NoSuchAxis(axis, rank)
    if len({axis % rank for axis in axes}) < len(axes):
        raise Unsupported(f"the axes {list(axes)} at rank {rank}")
    return [axis % rank for axis in axes]


def quotient(size: Term, divisor: Term | int) -> Term:
    """A polynomial if the division leaves no rest. Means something only for a positive divisor."""
    exact = exact_quotient(size, lift(divisor))
    return size // divisor if exact is None else exact


# onnxruntime writes the copies between host and device into a model that it saves for a GPU.
@encoding("MemcpyFromHost", any_rank=True)
@encoding("MemcpyToHost", any_rank=True)
@encoding("Identity", any_rank=True)
def identity(x: Any) -> Any:
    return x


@encoding("Shape")
def shape_(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return vector(DType.INT64, x.shape[start:end])


@encoding("Size")
def size(x: Tensor) -> Tensor:
    return Tensor(DType.INT64, [], lambda: size_of(x.shape))


@encoding("Reshape", since=5)
def reshape_(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes, inferred = [], []
    for axis, entry in enumerate(listed(shape)):
        require(entry >= -1, "a target size is -1 or more")
        inferred.append(simplify(equal(entry, -1)))
        copied = FALSE if allowzero == 1 else simplify(equal(entry, 0))
        if axis >= x.rank:
            require(~copied, "a size of 0 copies an axis that exists")
        elif not known(implies(copied, equal(x.shape[axis], 0))):
            entry = where(copied, x.shape[axis], entry)
        sizes.append(entry)
    settled = _with_one_size_settled(x, sizes, inferred) or _before_int32(x, listed(shape), sizes, inferred)
    if settled is not None:
        return reshape(x, settled)
    require(sum((where(flag, 1, 0) for flag in inferred), lift(0)) <= 1, "at most one size is inferred")
    others = simplify(size_of([where(flag, 1, n) for flag, n in zip(inferred, sizes, strict=True)]))
    missing, ambiguous = quotient(simplify(size_of(x.shape)), others), any_of(inferred) & (others <= 0)
    require(~ambiguous, "a size is not inferred next to an empty axis", necessary=allowzero != 1)
    if allowzero == 1 and not known(~ambiguous):  # ONNX forbids this, but onnxruntime leaves out the empty axes.
        have, want = (size_of([maximum(n, 1) for n in shape]) for shape in (x.shape, sizes))
        missing = where(ambiguous, have // want, missing)
    return reshape(x, [where(flag, missing, n) for flag, n in zip(inferred, sizes, strict=True)])


def _with_one_size_settled(x: Tensor, sizes: Sequence[Term], inferred: Sequence[Term]) -> list[Term] | None:
    """If only one size may be -1, as one that went through int32 may, the number of elements leaves it one value."""
    unsure = [axis for axis, flag in enumerate(inferred) if flag is not FALSE]
    if len(unsure) != 1 or inferred[unsure[0]].is_const:
        return None
    (axis,) = unsure
    others = size_of([*sizes[:axis], *sizes[axis + 1 :]])
    size = exact_quotient(size_of(x.shape), others)
    if size is None or not known(others >= 1):  # Next to an empty axis, any size would keep the number of elements.
        return None
    require(inferred[axis] | equal(sizes[axis], size), "a reshape keeps the number of elements")
    return [*sizes[:axis], size, *sizes[axis + 1 :]]


def _before_int32(
    x: Tensor, entries: Sequence[Term], sizes: Sequence[Term], inferred: Sequence[Term]
) -> list[Term] | None:
    """If sizes that went through int32 had the right product before, the node gives those sizes or fails.

    Wrapping never makes a size larger. One that it turns into 0 or -1 is at least 2^32 - 1. With fewer than 2^63
    elements, the others are then at most 2^31, so that each stays as it is or is refused.
    """
    before = [n.args[0] if n.op == "wrap" and n.data == DType.INT32.limits else n for n in entries]
    if before == list(entries) or size_of(before) is not size_of(x.shape) or not all(known(n >= 1) for n in before):
        return None
    for size, is_inferred, meant in zip(sizes, inferred, before, strict=True):
        require(is_inferred | equal(size, meant), "a reshape keeps the number of elements")
    return before


@encoding("Flatten", until=10)
def flatten_1(x: Tensor, *, axis: int = 1) -> Tensor:
    require(axis >= 0, "before opset 11, the axis is not negative", necessary=False)
    return flatten_(x, axis=axis)


@encoding("Flatten", since=11)
def flatten_(x: Tensor, *, axis: int = 1) -> Tensor:
    cut = axis if axis == x.rank else x.axis(axis)
    return reshape(x, [size_of(x.shape[:cut]), size_of(x.shape[cut:])])


@encoding("Squeeze", until=12)
def squeeze(x: Tensor, *, axes: Sequence[int] = ()) -> Tensor:
    dropped = distinct_axes(axes, x.rank) or [axis for axis, n in enumerate(x.shape) if known(equal(n, 1))]
    for axis, n in enumerate(x.shape):
        if axis in dropped:
            require(equal(n, 1), "a squeezed axis has size 1")
        elif not axes:
            given(~equal(n, 1), "a rank that depends on whether a dynamic axis is 1")
    ones = Tensor(x.dtype, [1 if axis in dropped else n for axis, n in enumerate(x.shape)], lambda *index: x[index])
    return reshape(ones, [n for axis, n in enumerate(x.shape) if axis not in dropped])


@encoding("Squeeze", since=13)
def squeeze_13(x: Tensor, axes: Tensor | None = None) -> Tensor:
    if axes is not None and not listed(axes) and not known(~any_of(equal(n, 1) for n in x.shape)):
        raise Unsupported("an empty list of axes, on which ONNX and onnxruntime disagree")
    return squeeze(x, axes=[] if axes is None else axes.ints())


@encoding("Unsqueeze", until=12)
def unsqueeze(x: Tensor, *, axes: Sequence[int]) -> Tensor:
    rank = x.rank + len(axes)
    added, sizes = distinct_axes(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


@encoding("Unsqueeze", since=13)
def unsqueeze_13(x: Tensor, axes: Tensor) -> Tensor:
    if axes.rank > 1:
        raise Unsupported("axes that are not a list")
    return unsqueeze(x, axes=axes.ints())


@encoding("Transpose")
def transpose_(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    if perm and len(perm) != x.rank and x.rank:
        raise Fails(f"{list(perm)} as a permutation of {x.rank} axes")
    return transpose(x, range(x.rank)[::-1] if perm is None else perm)


@encoding("Expand", since=8)
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return broadcast_to(x, broadcast_shape(x.shape, sizes_in(shape)))


@encoding("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    shape = [n * times for n, times in zip(x.shape, sizes_in(repeats), strict=True)]
    return Tensor(x.dtype, shape, lambda *index: x[[i % n for i, n in zip(index, x.shape, strict=True)]])


def _blocks(size: Term, blocksize: int) -> Term:
    if blocksize < 1:
        raise Unsupported(f"a block size of {blocksize}")
    require(equal(size % blocksize, 0), "an axis holds whole blocks")
    return quotient(size, blocksize)


@encoding("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, depth, height, width = x.shape
    channels, b = _blocks(depth, blocksize * abs(blocksize)), lift(blocksize)
    split, order = {"DCR": ([b, b, channels], [0, 3, 4, 1, 5, 2]), "CRD": ([channels, b, b], [0, 1, 4, 2, 5, 3])}[mode]
    moved = transpose(reshape(x, [batch, *split, height, width]), order)
    return reshape(moved, [batch, channels, height * b, width * b])


@encoding("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = _blocks(height, blocksize), _blocks(width, blocksize)
    order = {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}[mode]
    moved = transpose(reshape(x, [batch, channels, rows, blocksize, columns, blocksize]), order)
    return reshape(moved, [batch, channels * blocksize * blocksize, rows, columns])
