"""Differences within one region, given that its entries are what the left model computes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.analysis.values import Value, in_order, is_right
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import View
from onnxproof.refute.cones import Part, Window, window_of
from onnxproof.refute.confirm import real_gap
from onnxproof.refute.gaps import Gap, Sides, of_other_forms
from onnxproof.refute.hints import nodes_of
from onnxproof.refute.perturbation import Perturbation
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import NOT_EVALUATED, Run


def exits(run: Run, attempts: Sequence[GoalAttempt], instead: Mapping[Value, Value] | None = None) -> Iterator[Sides]:
    """The two sides of each goal that can be evaluated. `instead` replaces right values."""
    for attempt in attempts:
        value, representative = attempt.value, attempt.representative
        if value is None or representative is None or not (value.element and representative.element):
            continue
        with suppress(*NOT_EVALUATED, ValueError):  # Past a wrong shape, the sizes of a view need not fit.
            yield _sides(run, representative, (instead or {}).get(value, value), attempt.view)


def _sides(run: Run, representative: Value, value: Value, view: View | None) -> Sides:
    def sample(window: Window | None) -> Array:
        return run.own(value, window) if is_right(value) else run.sample(value, window)

    name, types = representative.name, (representative.dtype, value.dtype)
    extents, own_extents = run.extents(representative.shape or ()), run.extents(value.shape or ())
    if view is None and extents != own_extents:
        return of_other_forms(name, (extents, own_extents), types)
    window = run.window(representative, value)
    if view is None:
        right = sample(window)
    elif window is None:
        right = sample(None).reshape(run.extents(view.split)).transpose(view.permutation)
        right = right.reshape(run.extents(view.merged))[tuple(map(slice, extents))]
    else:
        index = _behind_the_view(run, view, np.ix_(*window), own_extents)
        read = window_of(index, own_extents)
        right = Part(read, sample(read)).at(index)
    return Sides(name, run.sample(representative, window), right, types, window)


def _behind_the_view(run: Run, view: View, index: Sequence[Array], extents: Sequence[int]) -> Sequence[Array]:
    """The index into a right value of these extents, at which it has the elements that a view shows at `index`."""
    split = run.extents(view.split)
    offsets = np.ravel_multi_index(tuple(index), run.extents(view.merged))
    permuted = np.unravel_index(offsets, [split[axis] for axis in view.permutation])
    unpermuted = tuple(permuted[place] for place in np.argsort(view.permutation))
    return np.unravel_index(np.ravel_multi_index(unpermuted, split), extents)


def region_gap(runner: ReferenceRunner, run: Run, region: NodeRegion, *, arithmetic: bool = True) -> Gap | None:
    """How the region's exits really differ in this run."""
    nodes = set(nodes_of(runner.kernel, region))
    unfolded = {value for attempt in region.failures for value in attempt.through}

    def is_inside(value: Value) -> bool:
        return is_right(value) or value.producer in nodes or value in unfolded

    def observe(perturbation: Perturbation) -> tuple[Run, list[Sides]]:
        perturbed = run.perturbed(perturbation, is_inside)
        return perturbed, list(exits(perturbed, region.failures))

    return real_gap(runner, list(exits(run, region.failures)), observe, arithmetic=arithmetic)


def entries(kernel: Kernel, region: NodeRegion) -> list[Value]:
    """The computed values that the region reads from outside."""
    nodes = set(nodes_of(kernel, region))
    read = {kernel.cuts.find(value) for analysed in nodes for value in analysed.operands if value and value.symbols}
    return in_order(value for value in read if value.producer not in nodes and not is_right(value))
