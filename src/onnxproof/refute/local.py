"""Differences within one region, given that its entries are what the left model computes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxproof.algebra.evaluation import Array, TooLarge
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.values import Value, in_order, is_right
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.refute.confirm import Candidate, Counterexample, Gap, always_shows, confirm, real_gap, relative_gap
from onnxproof.refute.differential import DifferentialRunner, Sides, hits_a_pole
from onnxproof.refute.hints import steps_of
from onnxproof.refute.lifting import with_a_small_row
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import ROUNDOFF, Perturbation, Run, Trial
from onnxproof.refute.search import sighting

_FAINT = 1e-3  # A larger gap that does not reach the outputs is made up for downstream: the anchor was wrong.
_SCALES = (1e-2, 1e-3, 1e-4, 1e-5, 3e-6, 1e-6, 1e-8, 1e-12)
_GROWTH = 100
_LIFTED = 4  # The clarity that a lifted witness must have.


def exits(run: Run, outcomes: Sequence[GoalAttempt], instead: Mapping[Value, Value] | None = None) -> Iterator[Sides]:
    """The two sides of each goal. `instead` replaces right values."""
    for outcome in outcomes:
        later, earlier, view = outcome.value, outcome.representative, outcome.view
        if later is None or earlier is None or later.items is not None or earlier.items is not None:
            continue
        later = (instead or {}).get(later, later)
        try:
            left, right = run.value(earlier), run.own(later) if is_right(later) else run.value(later)
            if view is not None:
                right = right.reshape(run.extents(view.split)).transpose(view.permutation)
                right = right.reshape(run.extents(view.merged))[tuple(map(slice, left.shape))]
        except (Unknowable, TooLarge, ValueError):  # Past a wrong shape, the sizes of a view need not fit.
            continue
        yield Sides(earlier.name, left, right, (earlier.dtype, later.dtype))


def region_gap(bench: ReferenceRunner, run: Run, group: NodeRegion, *, arithmetic: bool = True) -> Gap | None:
    """How the region's exits really differ in this run."""
    steps = {step for side in steps_of(bench.kernel, group) for step in side}
    through = {value for outcome in group.failures for value in outcome.through}

    def inside(value: Value) -> bool:
        return is_right(value) or value.producer in steps or value in through

    def observe(shake: Perturbation) -> tuple[Run, list[Sides]]:
        shaken = Run(bench.kernel, bench.budget, run.trial, shake, run, inside)
        return shaken, list(exits(shaken, group.failures))

    return real_gap(bench, list(exits(run, group.failures)), observe, arithmetic=arithmetic)


def entries(pair: DifferentialRunner, group: NodeRegion) -> list[Value]:
    """The computed values that the region reads from outside."""
    steps = [step for side in steps_of(pair.kernel, group) for step in side]
    read = {pair.kernel.cuts.find(value) for step in steps for value in step.operands if value and value.symbols}
    return in_order(value for value in read if value.producer not in steps and not is_right(value))


@dataclass(frozen=True)
class SubToleranceDifference:
    """A region that differs on an ordinary input, by too little to stand out at the outputs."""

    group: NodeRegion
    gap: Gap
    finding: Counterexample
    entry: Value | None = None  # The inner value that had to be scaled down, if no input of the models shows it.


def faint_gap(pair: DifferentialRunner, seen: Candidate, group: NodeRegion) -> Gap | None:
    """A small difference on a real input that is more than the rounding of the region's constants."""
    gap = None if hits_a_pole(seen.run) else region_gap(pair, seen.run, group, arithmetic=False)
    return None if gap is None or relative_gap(gap.sides) > _FAINT else gap


def faint_difference(pair: DifferentialRunner, seen: Candidate, group: NodeRegion) -> SubToleranceDifference | None:
    """The region must have a faint gap, and that must reach an output: as it is, or where the entry is small."""
    gap = faint_gap(pair, seen, group)
    if gap is None:
        return None

    def amplified(trial: Trial) -> tuple[Gap, Counterexample] | None:
        scaled = sighting(pair, trial)
        if scaled is None or scaled.failure or scaled.clarity < 1:
            return None
        grown = region_gap(pair, scaled.run, group)
        if grown is None or relative_gap(grown.sides) <= _GROWTH * relative_gap(gap.sides):
            return None
        return (grown, finding) if (finding := confirm(pair, scaled)) else None

    roots = [_root(entry) for entry in entries(pair, group)[:2] if entry.dtype and entry.dtype.is_float]
    for root in roots:
        for trial in with_a_small_row(pair, seen.run.trial, root, _SCALES):
            # Rounding upstream decides the small row, so the gap is confirmed for one row, and must show for any.
            run = pair.run(trial)
            found = amplified(replace(trial, injected=_injection(pair, run, root, 1.0)))
            if found is not None and found[1].clarity >= _LIFTED and always_shows(pair, trial):
                return SubToleranceDifference(group, found[0], replace(found[1], run=run))
    visible = any(relative_gap(sides) > 16 * ROUNDOFF for sides in seen.compared)  # Float32 can tell.
    if visible and region_gap(pair, seen.run, group) and (finding := confirm(pair, seen, arithmetic=False)):
        return SubToleranceDifference(group, gap, finding)
    for root in (root for root in roots if root.producer):
        trials = (replace(seen.run.trial, injected=_injection(pair, seen.run, root, scale)) for scale in _SCALES)
        for grown, finding in filter(None, map(amplified, trials)):
            plain = confirm(pair, seen, arithmetic=False) if visible else None
            return (
                SubToleranceDifference(group, grown, finding, root)
                if plain is None
                else SubToleranceDifference(group, gap, plain)
            )
    return None


def _root(value: Value) -> Value:
    """The start of the plain chain that ends in this value. Scaling that keeps the whole chain consistent."""
    while value.producer is not None:
        read = {operand for operand in value.producer.operands if operand and operand.symbols}
        if len(read) != 1 or any(o and o.weight and np.prod(o.weight.shape) > 4 for o in value.producer.operands):
            break
        (operand,) = read
        if operand.dtype is not value.dtype:
            break
        value = operand
    return value


def _injection(pair: DifferentialRunner, run: Run, entry: Value, scale: float) -> dict[Symbol, Array]:
    """A multiple of a value that really occurs, in both models. It keeps signs, and any linear constraint."""
    assert entry.dtype is not None
    kernel = pair.kernel
    array = (run.value(entry) * scale).astype(entry.dtype.numpy).astype(np.float64)
    names = (name for name, held in kernel.scope.items() if isinstance(held, Value) and kernel.cuts.find(held) is entry)
    twins = [entry, *(pair.scope.get(name) for name in names)]
    return {
        symbol: array for twin in twins if isinstance(twin, Value) for symbol in twin.symbols if symbol.sort == "real"
    }
