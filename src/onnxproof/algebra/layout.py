"""Rearrangements of a tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.algebra.elements import Element, where
from onnxproof.algebra.polynomials import collect, expand, long_division
from onnxproof.algebra.reductions import unflatten
from onnxproof.algebra.scalars import all_of, equal, is_number
from onnxproof.algebra.scope import Unsupported, given, known, require, simplify
from onnxproof.algebra.tensors import Shape, Tensor, size_of
from onnxproof.algebra.terms import Term, lift
from onnxproof.model.dtypes import DType


def flatten(index: Sequence[Term], shape: Sequence[Term]) -> Term:
    offset = lift(0)
    for i, n in zip(index, shape, strict=True):
        offset = offset * n + i
    return offset


def reshaped_index(index: Sequence[Term], shape: Sequence[Term], source: Sequence[Term]) -> list[Term]:
    """The index in `source` of the element that has `index` in `shape`, for shapes of equal size.

    Axes are taken in the smallest groups of equal size, since solvers choke on one flat offset.
    """
    kept = [axis for axis, n in enumerate(source) if not is_number(n, 1)]
    sizes = [source[axis] for axis in kept]
    ends = {size_of(sizes[:end]): end for end in range(1, len(sizes))}
    digits: list[Term] = []
    start = 0
    for stop in range(1, len(shape) + 1):
        end = len(sizes) if stop == len(shape) else ends.get(size_of(shape[:stop]), 0)
        if end > len(digits):
            digits += unflatten(flatten(index[start:stop], shape[start:stop]), sizes[len(digits) : end])
            start = stop
    found = dict(zip(kept, digits, strict=False))
    return [found.get(axis, lift(0)) for axis in range(len(source))]


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """Requires that the number of elements stays the same."""
    target = tuple(map(simplify, shape))
    require(equal(size_of(target), size_of(x.shape)), "a reshape keeps the number of elements")
    return Tensor(x.dtype, target, lambda *index: x[reshaped_index(index, target, x.shape)])


def exact_quotient(dividend: Term, divisor: Term) -> Term | None:
    """The polynomial that gives the dividend when multiplied by the divisor, if there is one."""
    if is_number(divisor, 0):
        return None
    quotient, rest = long_division(expand(dividend), expand(divisor))
    return None if rest else collect(quotient)


def transpose(x: Tensor, permutation: Sequence[int]) -> Tensor:
    if sorted(permutation) != list(range(x.rank)):
        raise Unsupported(f"{list(permutation)} as a permutation of {x.rank} axes")
    inverse = [list(permutation).index(axis) for axis in range(x.rank)]
    return Tensor(x.dtype, [x.shape[axis] for axis in permutation], lambda *index: x[[index[i] for i in inverse]])


def replaced(items: Sequence[Term], axis: int, item: Term | int) -> list[Term]:
    """An index or a shape with one entry changed."""
    return [*items[:axis], lift(item), *items[axis + 1 :]]


def narrow(x: Tensor, axis: int, start: Term | int, length: Term | int, step: int = 1) -> Tensor:
    """A strided part of an axis, which the caller knows to lie within it."""
    first = simplify(start)
    return Tensor(
        x.dtype, replaced(x.shape, axis, length), lambda *index: x[replaced(index, axis, first + step * index[axis])]
    )


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Requires that the other axes agree."""
    first = parts[0]
    if any(part.rank != first.rank or part.dtype is not first.dtype for part in parts):
        raise Unsupported("parts of different ranks or types")
    if any(replaced(part.shape, axis, 0) != replaced(first.shape, axis, 0) for part in parts):
        # onnxruntime ignores the shape of an empty part.
        solid = [part for part in parts if all(known(n >= 1) for n in part.shape)] or parts
        first = solid[0]
        for part in parts:
            agree = all_of(map(equal, replaced(first.shape, axis, 0), replaced(part.shape, axis, 0)))
            is_needed = part in solid and not any(is_number(n, 0) for n in (*part.shape, *first.shape))
            if not is_needed:
                # It also leaves out the room that such a part has along the axis, and writes nothing to the rest.
                is_solid_across = all_of(n >= 1 for n in replaced(part.shape, axis, 1))
                given(agree | is_solid_across | equal(part.shape[axis], 0), "an empty part of another shape")
            require(agree, "concatenated parts agree on their other axes", necessary=is_needed)
    filled = [part for part in parts if not is_number(part.shape[axis], 0)] or [first]

    def element(index: Sequence[Term], among: Sequence[Tensor]) -> Element:
        if len(among) == 1:
            return among[0][index]
        early, late = among[: len(among) // 2], among[len(among) // 2 :]
        length = sum((part.shape[axis] for part in early), lift(0))
        is_early = index[axis] < length
        shifted = replaced(index, axis, index[axis] - length)
        if is_early.is_const:
            return element(index, early) if is_early.data else element(shifted, late)
        return where(is_early, element(index, early), element(shifted, late))

    length = sum((part.shape[axis] for part in parts), lift(0))
    return Tensor(first.dtype, replaced(first.shape, axis, length), lambda *index: element(index, filled))


def vector(dtype: DType, elements: Sequence[Element]) -> Tensor:
    """A tensor of rank 1 with these elements."""
    if not elements:
        return Tensor(dtype, [0], lambda _: 0)
    return concatenate([Tensor(dtype, [1], lambda _, element=element: element) for element in elements], 0)
