"""Counterexamples where an output cannot be evaluated as it stands: it is random, or its rank hangs on sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.terms import Symbol
from onnxproof.errors import InputError
from onnxproof.goals import limits
from onnxproof.goals.budget import solver_like
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Candidate, Counterexample, left_is_shown_to_run, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.gaps import Gap, Sides, relative_gap, tolerance_ratio
from onnxproof.refute.hints import Hints
from onnxproof.refute.search import search
from onnxproof.refute.shrinking import shrink
from onnxproof.refute.trials import Trials

_STEADY = 1e-9  # The relative gap up to which an output counts as the same in two draws.
_SHAPES_OF_ANY_RANK = ((2, 3), (2, 3, 4), (1, 3, 4, 4), (3,))


def one_side_is_random(runner: DifferentialRunner, ordinary: Candidate) -> tuple[str, Counterexample] | None:
    """The side on which an output never takes the value that it always takes on the other, whatever is drawn."""
    if not any(analysed.random for analysed in runner.nodes):
        return None
    by_output: dict[str, list[Sides]] = {}
    for draw in range(limits.RANDOM_DRAWS):
        candidate = run_trial(runner, replace(ordinary.run.trial, draw=draw))
        if candidate is None or not runner.left_runs(candidate.run):
            return None
        for sides in candidate.compared:
            if sides.same_form and tolerance_ratio([sides]) >= 1:
                by_output.setdefault(sides.name, []).append(sides)
    for first, *others in (drawn for drawn in by_output.values() if len(drawn) == limits.RANDOM_DRAWS):
        is_left_steady = all(_is_same(first, first.left, other.left) for other in others)
        is_right_steady = all(_is_same(first, first.right, other.right) for other in others)
        if is_left_steady != is_right_steady:
            gap = Gap(first, np.asarray(first.left != first.right))
            return "right" if is_left_steady else "left", Counterexample(ordinary.run, gap=gap)
    return None


def _is_same(like: Sides, a: Array, b: Array) -> bool:
    return relative_gap(replace(like, left=a, right=b)) <= _STEADY


def at_fixed_sizes(runner: DifferentialRunner, trials: Trials, hints: Hints) -> Counterexample | None:
    """Searches the pair analysed anew with static inputs, under which fewer nodes may be opaque."""
    opaque = _count_opaque(runner)
    if not opaque or len(runner.nodes) > limits.MOST_NODES_SPECIALISED:
        return None
    for sizes, any_rank in islice(_static_choices(runner.kernel, trials), limits.MOST_SPECIALISATIONS):
        try:
            fixed = DifferentialRunner(_specialised(runner.kernel, sizes, any_rank), runner.effort)
        except InputError:  # The left model does not run at these sizes.
            continue
        if fixed.unchecked or _count_opaque(fixed) >= opaque:
            continue
        found = search(fixed, Trials(fixed, {}, hints), most=limits.TRIALS_AT_FIXED_SIZES)
        if found.counterexample is not None and found.is_clear:
            smallest = shrink(fixed, found.counterexample)
            if left_is_shown_to_run(fixed, smallest):
                return replace(smallest, failure=smallest.failure and replace(smallest.failure, condition=None))
    return None


def _count_opaque(runner: DifferentialRunner) -> int:
    return sum(not analysed.encoded for analysed in runner.nodes)


def _static_choices(kernel: Kernel, trials: Trials) -> Iterator[tuple[Mapping[Symbol, int], tuple[int, ...]]]:
    usual = trials.sizes.usual
    if any(value.any_rank for value in kernel.baseline.inputs.values()):
        yield from ((usual, shape) for shape in _SHAPES_OF_ANY_RANK)
    elif usual:
        yield usual, ()
        yield from (({**usual, axis: max(int(axis.bounds[0]), 1)}, ()) for axis in usual)


def _specialised(kernel: Kernel, sizes: Mapping[Symbol, int], any_rank: tuple[int, ...]) -> Kernel:
    declared = kernel.baseline.declared
    dims = {name: sizes[size.data] for name, size in declared.axes.items() if size.op == "read"}
    ports = []
    for port in kernel.left.graph.inputs:
        if port.name in declared.shapes and port.shape is not None:
            both = zip(port.shape, declared.shapes[port.name], strict=True)
            port = replace(port, shape=tuple(sizes.get(size.data, size.data) if n is None else n for n, size in both))
        elif port.name in kernel.baseline.inputs and port.shape is None:
            port = replace(port, shape=any_rank)
        ports.append(port)
    left = replace(kernel.left, graph=replace(kernel.left.graph, inputs=tuple(ports)))
    claim = replace(kernel.claim, dims={**kernel.claim.dims, **dims})
    return Kernel(left, kernel.right, claim, kernel.context.registry, solver_like(kernel.solver))
