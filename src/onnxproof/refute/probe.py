"""Tries one goal of the sweep on real inputs, in the middle of the sweep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.values import Value, is_right, node_of
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import real_gap, relative_gap
from onnxproof.refute.differential import Sides, hits_a_pole, overflows
from onnxproof.refute.hints import FalseOn, gather_hints, refuting_trials
from onnxproof.refute.local import exits, region_gap
from onnxproof.refute.precision import change_between
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import ROUNDOFF, Perturbation, Run
from onnxproof.refute.trials import Hints, Trials

_WORK_FOR_ONE_INPUT, _WORK_FOR_A_GOAL = 400_000, 40_000
_MOST_TRIALS = 24
_MOST_FRUITLESS = 6  # Goals tried thoroughly, in vain.
_BELOW_ROUNDING, _FLOAT64_NOISE = ROUNDOFF / 16, 2e-14
_CLEAR = 1e-3
_MENDED = 1e-4
_LEAST_GAP = 16 * ROUNDOFF  # The most that a proof may excuse in a stored constant.


class Probe:
    """A goal is refuted only by more than the rounding of its constants explains, so no proof is lost."""

    def __init__(self, kernel: Kernel, sizes: Mapping[Symbol, int]) -> None:
        self._kernel, self._sizes = kernel, sizes
        self._bench = ReferenceRunner(kernel, Effort(0, kernel.solver.check_time))
        self._trials: Trials | None = None
        self._kept: list[Run] = []  # An ordinary input, and those that have refuted a goal.
        self._fruitless = 0
        self._refuted: dict[Value, float] = {}
        self._gaps = len(kernel.admitted)

    def is_downstream_of_a_fault(self, cone: Sequence[Value]) -> bool:
        self._catch_up()
        return not self._refuted.keys().isdisjoint(cone)

    def _catch_up(self) -> None:
        """Once the sweep has taken a false goal as true, right values mean something else."""
        if self._gaps != len(self._kernel.admitted):
            self._gaps = len(self._kernel.admitted)
            self._refuted.clear()
            for run in self._kept:
                run.arrays = {symbol: array for symbol, array in run.arrays.items() if symbol.side != "right"}

    def refusal(self, outcome: GoalAttempt, *, thorough: bool) -> FalseOn | None:
        if not all(value.symbols for value in self._kernel.baseline.inputs.values()):
            return None
        self._catch_up()
        # Between equal precisions, a narrow type's rounding is noise. Between unequal ones, it is the difference.
        sides = (
            [v.producer for v in outcome.through if v.producer and is_right(v) == right] for right in (False, True)
        )
        self._bench.narrow_types = change_between(*sides) is None
        with suppress(GaveUp, Unknowable, TooLarge, MemoryError, RecursionError):
            for run in self._runs(outcome, thorough=thorough):
                if gap := self._gap(run, outcome):
                    self._kept += [run] * (run not in self._kept)
                    self._fruitless = 0
                    self._refuted |= {outcome.value: gap} if outcome.value else {}
                    node = None if outcome.node is None else self._kernel.entered[outcome.node].node.operator
                    return FalseOn(run, f"{node} does not run" if node else "they differ")
        return None

    def _runs(self, outcome: GoalAttempt, *, thorough: bool) -> Iterator[Run]:
        bench = self._bench
        bench.budget.grant(_WORK_FOR_ONE_INPUT)
        if self._trials is None:
            self._trials = Trials(bench, self._sizes, Hints([], [], [], []))
            self._kept += map(bench.run, islice(self._trials, 1))
        yield from list(self._kept)
        if thorough and self._fruitless < _MOST_FRUITLESS:
            self._fruitless += 1
            bench.budget.limit = bench.budget.spent + _WORK_FOR_A_GOAL
            hinted = self._trials.with_hints(gather_hints(self._kernel, [_as_group(outcome)]))
            yield from map(bench.run, islice(hinted, 1, _MOST_TRIALS))

    def _gap(self, run: Run, outcome: GoalAttempt) -> float:
        """By how much the goal is false in this run; 0 if it may be true."""
        if outcome.node is not None:
            conditions = self._kernel.not_known_to_run[outcome.node]
            exact = (c for c in conditions if all(symbol.sort != "real" for symbol in c.claim.symbols))
            return float(not all(map(run.holds, exact)))
        compared = list(exits(run, [outcome]))
        if not compared:
            raise Unknowable("the goal cannot be evaluated")
        gap = relative_gap(compared[0])
        follows = [self._refuted[value] for value in outcome.through if value in self._refuted]
        if gap <= _FLOAT64_NOISE or hits_a_pole(run) or overflows(run):
            return 0
        if follows and gap > min(_LEAST_GAP, min(follows) / 100):
            return gap
        if gap <= _LEAST_GAP and (gap > _BELOW_ROUNDING or not outcome.reason):
            return 0
        self._bench.budget.grant(_WORK_FOR_A_GOAL)
        if gap > _LEAST_GAP:
            # Shaking the arithmetic too is harsher, and far cheaper where matrices are large.
            ways = (True, False) if gap > _CLEAR and self._bench.is_large else (False,)
            group = NodeRegion(outcomes=[outcome])
            return gap if any(region_gap(self._bench, run, group, arithmetic=way) for way in ways) else 0

        def observe(
            shake: Perturbation,
        ) -> tuple[Run, list[Sides]]:
            # A gap this small might come from any constant upstream.
            shaken = self._bench.run(run.trial, shake)
            return shaken, list(exits(shaken, [outcome]))

        return gap if real_gap(self._bench, compared, observe, arithmetic=False) else 0


def mends(kernel: Kernel, suspect: GoalAttempt, right: Value, left: Value) -> bool:
    """Whether two values agree, on the input that refuted a goal upstream, once that goal is made true there."""
    later, earlier = suspect.value, suspect.representative
    if later is None or earlier is None or suspect.view is not None or not later.symbols:
        return True
    budget = Effort(_WORK_FOR_ONE_INPUT, kernel.solver.check_time)
    with suppress(GaveUp, Unknowable, TooLarge, MemoryError, RecursionError):
        for trial in refuting_trials([suspect]):
            run = Run(kernel, budget, trial)
            parts = zip(later.element, run.over(earlier.shape or (), earlier.element), strict=False)
            run.arrays |= {own.data: array for own, array in parts if own.op == "read"}
            sides = Sides("", run.value(left), run.value(right), (left.dtype, right.dtype))
            return relative_gap(sides) <= _MENDED
    return True


def _as_group(outcome: GoalAttempt) -> NodeRegion:
    group = NodeRegion(outcomes=[outcome])
    for value in (*outcome.through, outcome.value, outcome.representative):
        if value is not None and (place := node_of(value)) is not None:
            (group.right if is_right(value) else group.left).add(place)
    return group
