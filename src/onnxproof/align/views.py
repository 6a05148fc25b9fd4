"""Rearrangements under which a right value might be a left one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, permutations

from onnxproof.algebra.tensors import size_of
from onnxproof.algebra.terms import lift
from onnxproof.analysis.values import Value
from onnxproof.goals.limits import HIGHEST_PERMUTED_RANK, MOST_PERMUTATIONS
from onnxproof.kernel.steps import View


def candidate_views(value: Value, representative: Value, block: int) -> Iterator[View]:
    """A reshape, transpositions, and onnxruntime's blocked layout, as far as the two shapes allow them."""
    right, left = value.shape, representative.shape
    if right is None or left is None or value.any_rank or representative.any_rank:
        return
    if value.dtype is not representative.dtype:
        return
    unmoved = tuple(range(len(left)))
    if right != left and size_of(right) is size_of(left):
        yield View(left, unmoved, left)
    if len(right) != len(left) or len(left) > HIGHEST_PERMUTED_RANK:
        return
    orders = (order for order in permutations(unmoved) if order != unmoved and tuple(right[i] for i in order) == left)
    yield from (View(right, order, left) for order in islice(orders, MOST_PERMUTATIONS))
    if len(left) > 2 and right[1].is_const and left[1].is_const and (right[0], *right[2:]) == (left[0], *left[2:]):
        if right[1].data == -(-left[1].data // block) * block:
            if right != left:
                yield View(right, unmoved, right)  # Channels that are only padded to whole blocks.
            # Channels in blocks, whose lanes come last.
            split = (right[0], lift(right[1].data // block), *right[2:], lift(block))
            yield View(split, (0, 1, len(right), *unmoved[2:]), right)


def moves_nothing(view: View, value: Value, representative: Value) -> bool:
    """Whether it only exchanges axes of size 1, between two values of one shape."""
    moved = [axis for axis in view.permutation if view.split[axis] is not lift(1)]
    return value.shape == representative.shape == view.merged and moved == sorted(moved)


def describe(view: View | None) -> str:
    if view is None:
        return ""
    if view.permutation == tuple(sorted(view.permutation)):
        return f"reshaped to {list(view.merged)}"
    moved = f"transposed by {list(view.permutation)}"
    return moved if len(view.split) == len(view.merged) else f"split into {list(view.split)} and {moved}"
