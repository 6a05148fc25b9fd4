"""Tells a real difference from one that rounding, ill-conditioning or the sign of zero could explain.

The same input is evaluated again with every stored float and every inexact result perturbed by several roundoffs.
A difference counts only if it stays several times larger than the largest change that the perturbations cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.terms import Symbol
from onnxproof.goals import limits
from onnxproof.model.dtypes import DType
from onnxproof.refute.differential import DifferentialRunner, Failure
from onnxproof.refute.gaps import NAN, Gap, Sides, kinds, tolerance_ratio
from onnxproof.refute.perturbation import ROUNDOFF, Perturbation
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import GIVING_UP, NOT_EVALUATED, Reading, Run, Trial, rounded_to

_BEYOND_EVERY_TYPE = 2.0**256  # But float64.
_FLOAT64_FLOOR = 2.0**-46  # Of a typical element: what the evaluation itself may be off by.

Observe = Callable[[Perturbation], tuple[Run, Sequence[Sides]]]


@dataclass(frozen=True, eq=False)
class Candidate:
    """What one plain run of both models shows, before anything is confirmed."""

    run: Run
    failure: Failure | None
    compared: Sequence[Sides]

    @property
    def tolerance_ratio(self) -> float:
        return np.inf if self.failure else tolerance_ratio(self.compared)


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A confirmed candidate: the right model fails, or an output differs."""

    run: Run
    failure: Failure | None = None
    gap: Gap | None = None

    @property
    def tolerance_ratio(self) -> float:
        return np.inf if self.gap is None else self.gap.tolerance_ratio


def run_trial(runner: DifferentialRunner, trial: Trial) -> Candidate | None:
    """None if the input is outside the claim, or too large to evaluate."""
    run = runner.run(trial)
    try:
        if not runner.left_may_run(run):
            return None
        failure = runner.right_failure(run)
        compared = [] if failure else runner.compared(run)
    except NOT_EVALUATED:
        return None
    if run.hazards.overflowed or any(map(_overflows, compared)) or runner.is_erratic(run):
        return None
    return Candidate(run, failure, compared)


def _overflows(sides: Sides) -> bool:
    """A constant that has no symbol passes no hazard on, and a rounding that overflows evaluates to a huge number."""
    dtype = sides.types[0]
    if not (sides.same_form and sides.is_float and dtype is not None and dtype is not DType.FLOAT64):
        return False
    return bool(np.max(sides.sizes(), initial=0) >= _BEYOND_EVERY_TYPE)


def confirm(runner: DifferentialRunner, candidate: Candidate, *, arithmetic: bool = True) -> Counterexample | None:
    """Without `arithmetic`, run-time rounding may well exceed the difference, but rounded constants may not."""
    run = candidate.run
    if candidate.failure is not None:
        return Counterexample(run, failure=candidate.failure) if _always_fails(runner, candidate) else None

    def observe(perturbation: Perturbation) -> tuple[Run, Sequence[Sides]]:
        perturbed = run.perturbed(perturbation)
        return perturbed, runner.compared(perturbed) if runner.left_may_run(perturbed) else []

    known_fault = runner.is_large and runner.earlier_run(run.trial) is not None
    at_pole = run.hazards.at_a_pole
    gap = real_gap(runner, candidate.compared, observe, arithmetic=arithmetic, at_pole=at_pole, known_fault=known_fault)
    gap = None if gap is None else _in_own_types(runner, run, gap)
    return None if gap is None else Counterexample(run, gap=gap)


def _always_fails(runner: DifferentialRunner, candidate: Candidate) -> bool:
    if candidate.run.hazards.at_a_pole:
        return False
    for perturbation in _perturbations(runner, *limits.ROUGH_PERTURBATIONS, arithmetic=True):
        run = candidate.run.perturbed(perturbation)
        if not runner.left_may_run(run) or runner.right_failure(run) != candidate.failure:
            return False
    return True


def _in_own_types(runner: DifferentialRunner, run: Run, gap: Gap) -> Gap | None:
    """The part of a gap that still shows once every value is rounded to its type.

    A clear gap that outlasted the perturbation of every type needs no such run.
    """
    if gap.where is None or (runner.narrow_types and gap.tolerance_ratio >= 1):
        return gap
    for sides in runner.compared(run.again(Reading(typed=True))):
        if sides.name == gap.sides.name and sides.left.shape == sides.right.shape == np.shape(gap.where):
            left, right = (rounded_to(sides.types[0], x) for x in (sides.left, sides.right))
            where = gap.where & (left != right) & ((left == left) | (right == right))
            return Gap(gap.sides, where) if np.any(where) else None
    return None


def always_shows(runner: DifferentialRunner, run: Run) -> bool:
    """Whether some output differs clearly however the run is perturbed, though not always in the same way."""
    perturbed = map(run.perturbed, _perturbations(runner, limits.FINE_PERTURBATIONS[0], 2, arithmetic=True))
    return all(tolerance_ratio(runner.compared(one)) >= 1 for one in chain([run], perturbed))


def _perturbations(runner: ReferenceRunner, units: float, pairs: int, *, arithmetic: bool) -> Iterator[Perturbation]:
    """Each, and then its mirror image."""
    for seed in range(1, pairs + 1):
        for sign in (1, -1):
            yield Perturbation(seed, sign * units, arithmetic, runner.narrow_types)


class _Suspects:
    """The elements of one tensor whose difference has outlasted the perturbations so far."""

    def __init__(self, sides: Sides, floor: float, *, at_pole: bool) -> None:
        self.sides, self.where = sides, np.asarray(True)
        if not sides.same_form:
            return
        if not sides.is_float:
            self.where = np.asarray(sides.left != sides.right) & (not at_pole)
            return
        self._kinds = kinds(sides.left), kinds(sides.right)
        self._gaps, sizes = sides.gaps(), sides.sizes()
        self._noise = floor * sizes + _FLOAT64_FLOOR * (np.median(sizes) if sizes.size else 0)
        self.where = self._stands_out()
        if at_pole:  # Only NaN against a number is the same for both signs of zero.
            self.where &= (self._kinds[0] + self._kinds[1] == NAN) & (self._kinds[0] != self._kinds[1])

    def _stands_out(self) -> Array:
        return (self._kinds[0] != self._kinds[1]) | (np.abs(self._gaps) / limits.MARGIN_OVER_NOISE > self._noise)

    def sift(self, perturbed: Sides | None) -> None:
        sides = self.sides
        if perturbed is None or (perturbed.left.shape, perturbed.right.shape) != (sides.left.shape, sides.right.shape):
            self.where = self.where & False
        elif sides.same_form and not sides.is_float:
            self.where = self.where & (perturbed.left == sides.left) & (perturbed.right == sides.right)
        elif sides.same_form:
            moved = np.abs(perturbed.gaps() - self._gaps)
            # One element may stay put by chance, so none is held to be steadier than the median.
            self._noise = np.maximum(self._noise, np.maximum(moved, np.median(moved)))
            same_kinds = (kinds(perturbed.left) == self._kinds[0]) & (kinds(perturbed.right) == self._kinds[1])
            self.where = self.where & same_kinds & self._stands_out()

    @property
    def gap(self) -> Gap:
        return Gap(self.sides, self.where if self.sides.same_form else None)


def real_gap(
    runner: ReferenceRunner,
    compared: Sequence[Sides],
    observe: Observe,
    *,
    arithmetic: bool = True,
    at_pole: bool = False,
    known_fault: bool = False,
) -> Gap | None:
    """The clearest difference that outlasts perturbation. A large one is settled by a few rough perturbations.

    With a `known_fault` upstream, confirmed on this input, a gap in many elements needs no mirror image.
    """
    levels = [limits.ROUGH_PERTURBATIONS, limits.FINE_PERTURBATIONS]
    if runner.has_narrow_noise:  # A narrow type moves as far at either level.
        levels.remove(limits.ROUGH_PERTURBATIONS)
    for level in levels:
        units, pairs = level
        floor = units * ROUNDOFF if arithmetic else 0.0
        suspects = _remaining(_Suspects(sides, floor, at_pole=at_pole) for sides in compared)
        enough = 2 * pairs
        if level == limits.ROUGH_PERTURBATIONS and any(np.sum(s.where) >= limits.MANY_DIFFERENCES for s in suspects):
            enough = 1 if known_fault else 2
        perturbations = _perturbations(runner, units, limits.PERTURBATIONS_IF_UNSTABLE, arithmetic=arithmetic)
        if suspects := _sifted(suspects, observe, perturbations, enough):
            return max((suspect.gap for suspect in suspects), key=lambda gap: gap.tolerance_ratio)
    return None


def _sifted(
    suspects: list[_Suspects], observe: Observe, perturbations: Iterable[Perturbation], enough: int
) -> list[_Suspects]:
    """Those that outlast `enough` perturbations; or all of them, if one changes an index or a truth value."""
    decided: dict[Symbol, Array] = {}
    is_unstable = False
    for done, perturbation in enumerate(perturbations):
        if not suspects or (done >= enough and not is_unstable):
            break
        run, observed = observe(perturbation)
        for symbol, decision in run.decisions().items():
            first: Array = decided.setdefault(symbol, decision)
            is_unstable |= not np.array_equal(first, decision)
        by_name = {sides.name: sides for sides in observed}
        for suspect in suspects:
            suspect.sift(by_name.get(suspect.sides.name))
        suspects = _remaining(suspects)
    return suspects


def _remaining(suspects: Iterable[_Suspects]) -> list[_Suspects]:
    return [suspect for suspect in suspects if np.any(suspect.where)]


def left_is_shown_to_run(runner: ReferenceRunner, counterexample: Counterexample) -> bool:
    """Without this, a counterexample is no evidence. The search has evaluated all that it needs."""
    runner.effort.grant(limits.WORK_TO_BLAME)
    with suppress(*GIVING_UP):
        return runner.left_runs(counterexample.run) is True
    return False
