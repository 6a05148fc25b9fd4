"""Differences that an ordinary input hides below a test's tolerance, such as that of a changed epsilon."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.values import Value
from onnxproof.goals import limits
from onnxproof.goals.attempt import NodeRegion
from onnxproof.refute.confirm import Candidate, Counterexample, always_shows, confirm, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.gaps import Gap, relative_gap
from onnxproof.refute.lifting import with_a_small_row
from onnxproof.refute.local import entries, exits, region_gap
from onnxproof.refute.runs import Run, Trial

_SCALES = (1e-2, 1e-3, 1e-4, 1e-5, 3e-6, 1e-6, 1e-8, 1e-12)  # Of an entry, at which one epsilon or another matters.
_QUIET_SCALES = (1e-3, 1e-6, 1e-9, 1e-12)  # Of the float inputs.
_LOUD_GAP = 1e-2  # A relative gap of a region that is likely to show at the outputs.
_GROWTH = 100  # By this factor a gap must grow as the entry shrinks, or else the entry's size is not what hides it.
_LIFTED_RATIO = 4  # A runtime's rounding moves a small row, so a witness that rests on one must be amply clear.
_SCALAR = 4  # A stored tensor of up to so many elements is a number of a formula, and no layer's weight.


@dataclass(frozen=True)
class SubToleranceDifference:
    """A region that differs on an ordinary input, by too little to stand out at the outputs."""

    region: NodeRegion
    gap: Gap
    counterexample: Counterexample
    entry: Value | None = None  # The inner value that had to be scaled down, if no input of the models shows it.


def small_gap(runner: DifferentialRunner, ordinary: Candidate, region: NodeRegion) -> Gap | None:
    """A small difference on a real input that is more than the rounding of the region's constants."""
    if ordinary.run.hazards.at_a_pole:
        return None
    gap = region_gap(runner, ordinary.run, region, arithmetic=False)
    return None if gap is None or relative_gap(gap.sides) > limits.SMALL_GAP else gap


def sub_tolerance_difference(
    runner: DifferentialRunner, ordinary: Candidate, region: NodeRegion
) -> SubToleranceDifference | None:
    """The region must have a small gap, and that must reach an output: as it is, or where an entry is small."""
    gap = small_gap(runner, ordinary, region)
    if gap is None:
        return None
    amplifier = _Amplifier(runner, ordinary, region, gap)
    floats = [entry for entry in entries(runner.kernel, region)[:2] if entry.dtype and entry.dtype.is_float]
    roots = [_root(entry) for entry in floats if ordinary.run.focus is None]
    if lifted := next(amplifier.by_an_input(roots), None):
        return lifted
    is_visible = any(relative_gap(sides) > limits.EXCUSABLE_GAP for sides in ordinary.compared)
    outlasts_rounding = is_visible and region_gap(runner, ordinary.run, region) is not None
    if outlasts_rounding and (as_it_is := confirm(runner, ordinary, arithmetic=False)):
        return SubToleranceDifference(region, gap, as_it_is)
    injected = next(amplifier.by_injection(roots), None)
    if injected is not None and is_visible and (as_it_is := confirm(runner, ordinary, arithmetic=False)):
        return SubToleranceDifference(region, gap, as_it_is)
    return injected


def quiet_inputs(runner: DifferentialRunner, ordinary: Candidate, region: NodeRegion) -> Iterator[Trial]:
    """The ordinary input, scaled down until the region's small gap is a large one. Nothing after the region is run."""

    def gap_in(run: Run) -> float:
        return max(map(relative_gap, exits(run, region.failures)), default=0)

    start = ordinary.run.trial
    before = gap_in(ordinary.run)
    if not 0 < before <= limits.SMALL_GAP or any(x.size > limits.LARGEST_RANDOM_INPUT for x in start.feeds.values()):
        return
    for scale in _QUIET_SCALES:
        feeds = {name: np.asarray(x * scale, x.dtype) if x.dtype.kind == "f" else x for name, x in start.feeds.items()}
        trial = replace(start, feeds=feeds)
        gap = gap_in(runner.run(trial))
        if gap > _LOUD_GAP:
            yield trial
            return
        if gap <= _GROWTH * before:
            return


@dataclass(frozen=True)
class _Amplifier:
    """Makes a region's entry small, so that its gap grows until an output shows it."""

    runner: DifferentialRunner
    ordinary: Candidate
    region: NodeRegion
    gap: Gap

    def by_an_input(self, roots: Sequence[Value]) -> Iterator[SubToleranceDifference]:
        runner = self.runner
        for root in roots:
            for trial in with_a_small_row(runner, self.ordinary.run.trial, root, _SCALES):
                # Rounding upstream decides the small row, so the gap is confirmed for one row, and must show for any.
                run = runner.run(trial)
                found = self._grown(replace(trial, injected=_injection(runner, run, root, 1.0)))
                if found and found.counterexample.tolerance_ratio >= _LIFTED_RATIO and always_shows(runner, run):
                    yield replace(found, counterexample=replace(found.counterexample, run=run))

    def by_injection(self, roots: Sequence[Value]) -> Iterator[SubToleranceDifference]:
        run = self.ordinary.run
        for root in (root for root in roots if root.producer is not None):
            for scale in _SCALES:
                if found := self._grown(replace(run.trial, injected=_injection(self.runner, run, root, scale))):
                    yield replace(found, entry=root)

    def _grown(self, trial: Trial) -> SubToleranceDifference | None:
        candidate = run_trial(self.runner, trial)
        if candidate is None or candidate.failure or candidate.tolerance_ratio < 1:
            return None
        grown = region_gap(self.runner, candidate.run, self.region)
        if grown is None or relative_gap(grown.sides) <= _GROWTH * relative_gap(self.gap.sides):
            return None
        counterexample = confirm(self.runner, candidate)
        return None if counterexample is None else SubToleranceDifference(self.region, grown, counterexample)


def _root(value: Value) -> Value:
    """The start of the plain chain that ends in this value. Scaling that keeps the whole chain consistent."""
    while value.producer is not None:
        operands = [operand for operand in value.producer.operands if operand is not None]
        read = {operand for operand in operands if operand.symbols}
        if len(read) != 1 or any(operand.weight and prod(operand.weight.shape) > _SCALAR for operand in operands):
            break
        (operand,) = read
        if operand.dtype is not value.dtype:
            break
        value = operand
    return value


def _injection(runner: DifferentialRunner, run: Run, entry: Value, scale: float) -> dict[Symbol, Array]:
    """A multiple of a value that really occurs, in both models. It keeps signs, and any linear constraint."""
    assert entry.dtype is not None
    kernel = runner.kernel
    array = (run.value(entry) * scale).astype(entry.dtype.numpy).astype(np.float64)
    names = (name for name, held in kernel.scope.items() if isinstance(held, Value) and kernel.cuts.find(held) is entry)
    twins = [twin for twin in (entry, *map(runner.scope.get, names)) if isinstance(twin, Value)]
    return {symbol: array for twin in twins for symbol in twin.symbols if symbol.sort == "real"}
