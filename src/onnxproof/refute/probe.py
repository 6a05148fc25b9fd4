"""Tries one goal of the sweep on real inputs, in the middle of the sweep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from onnxproof.algebra.rewriting import at, axes
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.values import Value, is_right, node_of
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import real_gap
from onnxproof.refute.gaps import Sides, relative_gap
from onnxproof.refute.hints import FalseOn, Hints, gather_hints, refuting_runs
from onnxproof.refute.local import exits, region_gap
from onnxproof.refute.perturbation import ROUNDOFF, Perturbation
from onnxproof.refute.precision import change_between
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import NOT_EVALUATED, Reading, Run
from onnxproof.refute.trials import Trials, can_be_fed

_FLOAT64_NOISE = 2e-14  # A relative gap that the evaluation itself may cause.
_BELOW_ROUNDING = ROUNDOFF / 16  # A smaller relative gap is not that of a rounded constant either.
_RESTORED = 1e-4  # The relative gap that is left once a fault is put right.
_FADING = 100  # By this factor, the gap of a fault may fade on its way downstream.


class Probe:
    """A goal is refuted only by more than the rounding of its constants explains, so no proof is lost."""

    def __init__(self, kernel: Kernel, sizes: Mapping[Symbol, int]) -> None:
        self._kernel, self._sizes = kernel, sizes
        self._runner = ReferenceRunner(kernel, Effort(0, kernel.solver.check_time))
        self._trials: Trials | None = None
        self._kept: list[Run] = []  # An ordinary input, and those that have refuted a goal.
        self._fruitless = 0
        self._refuted: dict[Value, float] = {}  # With their relative gaps.
        self._admitted = len(kernel.admitted)

    def is_downstream_of_a_fault(self, cone: Sequence[Value]) -> bool:
        self._catch_up()
        return not self._refuted.keys().isdisjoint(cone)

    def _catch_up(self) -> None:
        """Once the sweep has taken a false goal as true, right values mean something else."""
        if self._admitted != len(self._kernel.admitted):
            self._admitted = len(self._kernel.admitted)
            self._refuted.clear()
            for run in self._kept:
                run.keep_only(run, lambda symbol: symbol.side != "right")

    def refusal(self, attempt: GoalAttempt, *, thorough: bool) -> FalseOn | None:
        """Tries the inputs that are kept, and if `thorough`, new ones that the goal itself suggests."""
        if not can_be_fed(self._kernel):
            return None
        self._catch_up()
        left = [value.producer for value in attempt.through if value.producer and not is_right(value)]
        right = [value.producer for value in attempt.through if value.producer and is_right(value)]
        # Between equal precisions, a narrow type's rounding is noise. Between unequal ones, it is the difference.
        self._runner.narrow_types = change_between(left, right) is None
        with suppress(GaveUp, *NOT_EVALUATED):
            for run in self._runs(attempt, thorough=thorough):
                if gap := self._gap(run, attempt):
                    return self._remembered(run, attempt, gap)
        return None

    def _remembered(self, run: Run, attempt: GoalAttempt, gap: float) -> FalseOn:
        self._fruitless = 0
        if run not in self._kept:
            self._kept.append(run)
        if attempt.value is not None:
            self._refuted[attempt.value] = gap
        if attempt.node is None:
            return FalseOn(run, "they differ")
        return FalseOn(run, f"{self._kernel.entered[attempt.node].node.operator} does not run")

    def _runs(self, attempt: GoalAttempt, *, thorough: bool) -> Iterator[Run]:
        runner = self._runner
        runner.effort.grant(limits.WORK_TO_PROBE_KEPT_INPUTS)
        if self._trials is None:
            self._trials = Trials(runner, self._sizes, Hints())
            self._kept += map(runner.run, islice(self._trials, 1))
        yield from list(self._kept)
        if thorough and self._fruitless < limits.MOST_FRUITLESS_PROBES:
            self._fruitless += 1
            runner.effort.limit = runner.effort.spent + limits.WORK_TO_PROBE_NEW_INPUTS
            hinted = self._trials.with_hints(gather_hints(self._kernel, [_as_region(attempt)]))
            yield from map(runner.run, islice(hinted, 1, limits.TRIALS_OF_A_PROBE))

    def _gap(self, run: Run, attempt: GoalAttempt) -> float:
        """By how much the goal is false in this run; 0 if it may be true."""
        if attempt.node is not None:
            conditions = self._kernel.not_known_to_run[attempt.node]
            exact = (c for c in conditions if all(symbol.sort != "real" for symbol in c.claim.symbols))
            return float(not all(map(run.holds, exact)))
        compared = list(exits(run, [attempt]))
        if not compared:
            raise Unknowable("the goal cannot be evaluated")
        gap = relative_gap(compared[0])
        if gap <= _FLOAT64_NOISE or run.hazards.at_a_pole or run.hazards.overflowed:
            return 0
        upstream = [self._refuted[value] for value in attempt.through if value in self._refuted]
        if upstream and gap > min(limits.EXCUSABLE_GAP, min(upstream) / _FADING):
            return gap
        if gap > limits.EXCUSABLE_GAP:
            return gap if self._outlasts_local_rounding(run, attempt, gap) else 0
        if gap <= _BELOW_ROUNDING and attempt.reason:  # An epsilon, perhaps. It is worth the cost once a search failed.
            return gap if self._outlasts_all_rounded_constants(run, attempt, compared) else 0
        return 0

    def _outlasts_local_rounding(self, run: Run, attempt: GoalAttempt, gap: float) -> bool:
        runner, region = self._runner, NodeRegion(outcomes=[attempt])
        runner.effort.grant(limits.WORK_TO_PROBE_NEW_INPUTS)
        # Perturbing the arithmetic too is harsher, and far cheaper where matrices are large.
        if gap > limits.SMALL_GAP and runner.is_large and region_gap(runner, run, region) is not None:
            return True
        return region_gap(runner, run, region, arithmetic=False) is not None

    def _outlasts_all_rounded_constants(self, run: Run, attempt: GoalAttempt, compared: Sequence[Sides]) -> bool:
        def observe(perturbation: Perturbation) -> tuple[Run, list[Sides]]:
            perturbed = run.perturbed(perturbation)
            return perturbed, list(exits(perturbed, [attempt]))

        self._runner.effort.grant(limits.WORK_TO_PROBE_NEW_INPUTS)
        return real_gap(self._runner, compared, observe, arithmetic=False) is not None


def restores_equality(kernel: Kernel, suspect: GoalAttempt, right: Value, left: Value) -> bool:
    """Whether two values agree, on the input that refuted a goal upstream, once that goal is made true there."""
    value, representative = suspect.value, suspect.representative
    if value is None or representative is None or suspect.view is not None or not value.symbols:
        return True
    shape, other_shape = value.shape or (), representative.shape or ()
    if len(shape) != len(other_shape):
        return True
    effort = Effort(limits.WORK_TO_PROBE_KEPT_INPUTS, kernel.solver.check_time)
    # Its symbols read the representative's elements, in place of their own definitions.
    elements = (at(part, other_shape, axes(shape)) for part in representative.element)
    parts = zip(value.element, elements, strict=False)
    reading = Reading(redefined={own.data: other for own, other in parts if own.op == "read"})
    with suppress(GaveUp, *NOT_EVALUATED):
        for refuting in refuting_runs([suspect]):
            run = Run(kernel, kernel.context, effort, refuting.trial, reading)
            if run.extents(left.shape or ()) != run.extents(right.shape or ()):
                return False
            window = run.window(left, right)
            sides = Sides("", run.sample(left, window), run.sample(right, window), (left.dtype, right.dtype))
            return relative_gap(sides) <= _RESTORED
    return True


def _as_region(attempt: GoalAttempt) -> NodeRegion:
    region = NodeRegion(outcomes=[attempt])
    for value in (*attempt.through, attempt.value, attempt.representative):
        if value is not None and (place := node_of(value)) is not None:
            (region.right if is_right(value) else region.left).add(place)
    return region
