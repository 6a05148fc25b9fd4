"""Counterexamples where an output cannot be evaluated as it stands: it is random, or its rank hangs on sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from onnxproof.algebra.terms import Symbol
from onnxproof.errors import InputError
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Candidate, Counterexample, Gap, clarity, relative_gap
from onnxproof.refute.differential import DifferentialRunner, Sides
from onnxproof.refute.search import search, shrink, sighting
from onnxproof.refute.trials import Hints, Trials
from onnxproof.smt.solver import Solver

_DRAWS = 16  # Equal distributions pass for unequal ones with a chance of at most 2^-32.
_STEADY = 1e-9
_MOST_NODES = 1500
_MOST_SPECIALISED = 5
_TRIALS_AT_FIXED_SIZES = 12
_SHAPES_OF_ANY_RANK = ((2, 3), (2, 3, 4), (1, 3, 4, 4), (3,))


def one_side_is_random(pair: DifferentialRunner, ordinary: Candidate) -> tuple[str, Counterexample] | None:
    """The side on which an output never takes the value that it always takes on the other, whatever is drawn."""
    steps = (*pair.kernel.baseline.nodes, *pair.steps)
    if not any(step.random for step in steps):
        return None
    seen = [sighting(pair, replace(ordinary.run.trial, draw=draw)) for draw in range(_DRAWS)]
    runs = [{sides.name: sides for sides in one.compared} for one in seen if one is not None]
    for name, first in runs[0].items() if len(runs) == _DRAWS else ():
        drawn = [run[name] for run in runs if name in run and run[name].same_form]
        if len(drawn) == _DRAWS and all(clarity([sides]) >= 1 for sides in drawn):
            steady = [side for side in ("left", "right") if all(_is_steady(first, other, side) for other in drawn)]
            if len(steady) == 1:
                gap = Gap(first, np.asarray(first.left != first.right))
                return "left" if steady == ["right"] else "right", Counterexample(ordinary.run, gap=gap)
    return None


def _is_steady(first: Sides, other: Sides, side: str) -> bool:
    return relative_gap(Sides("", getattr(first, side), getattr(other, side), first.types)) <= _STEADY


def at_fixed_sizes(pair: DifferentialRunner, trials: Trials, hints: Hints) -> Counterexample | None:
    """Searches the pair analysed anew with static inputs, under which fewer nodes may be opaque."""
    kernel = pair.kernel
    opaque = sum(not step.encoded for step in (*kernel.baseline.nodes, *pair.steps))
    if not opaque or len(kernel.baseline.nodes) + len(pair.steps) > _MOST_NODES:
        return None
    for sizes, any_rank in list(_static_choices(kernel, trials))[:_MOST_SPECIALISED]:
        try:
            fixed = DifferentialRunner(
                _specialised(kernel, sizes, any_rank), pair.budget, narrow_types=pair.narrow_types
            )
        except InputError:  # The left model does not run at these sizes.
            continue
        if sum(not step.encoded for step in (*fixed.kernel.baseline.nodes, *fixed.steps)) < opaque:
            finding = search(fixed, Trials(fixed, {}, hints), most=_TRIALS_AT_FIXED_SIZES).finding
            if finding is not None and finding.clarity >= 1:
                finding = shrink(fixed, finding)
                return replace(finding, failure=finding.failure and replace(finding.failure, condition=None))
    return None


def _static_choices(kernel: Kernel, trials: Trials) -> Iterator[tuple[Mapping[Symbol, int], tuple[int, ...]]]:
    usual = trials.usual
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
    return Kernel(left, kernel.right, claim, kernel.context.registry, Solver(kernel.solver.deadline))
