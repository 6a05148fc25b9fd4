"""Looks for a counterexample to an unproven pair, and finds the regions that cause it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.assumptions import MASKS_SATURATE, tidy
from onnxproof.analysis.execution import Unknowable
from onnxproof.goals.attempt import NodeRegion
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Counterexample, Gap, confirm
from onnxproof.refute.differential import DifferentialRunner, Failure
from onnxproof.refute.hints import gather_hints, operators_of, refuting_runs, refuting_trials, steps_of
from onnxproof.refute.indirect import at_fixed_sizes, one_side_is_random
from onnxproof.refute.local import SubToleranceDifference, entries, faint_difference, faint_gap, region_gap
from onnxproof.refute.precision import precision_change
from onnxproof.refute.runs import Trial
from onnxproof.refute.search import Search, search, shrink, sighting
from onnxproof.refute.solving import solved_values
from onnxproof.refute.trials import Hints, Trials
from onnxproof.result import Witness
from onnxproof.smt.solver import OutOfTime, Solver

# In units of `Effort`. Each stage has its own, so that a long search cannot starve the account of what it found.
_WORK_TO_SEARCH, _WORK_TO_SHRINK, _WORK_TO_BLAME = 1_000_000, 400_000, 600_000
_FIRST_TRIALS, _FURTHER_TRIALS = 16, 144
_MOST_FAINT_TRIED = 8
_MOST_FURTHER_INPUTS = 3
_PLAINEST = 2  # Inputs that are tried even before those that refuted a goal: users know their like.
GIVING_UP = (GaveUp, OutOfTime, TooLarge, MemoryError, RecursionError)


@dataclass(frozen=True)
class Blame:
    finding: Counterexample  # The counterexample on which the region is at fault.
    gap: Gap | None = None  # At the region's exit. None if its own node fails, or it cannot be evaluated.


@dataclass
class Refutation:
    pair: DifferentialRunner
    trials: Trials
    search: Search
    finding: Counterexample | None = None
    faint: SubToleranceDifference | None = None  # If the difference is too small to stand out at the outputs.
    random_side: str = ""  # If the difference is that one model's output is random.
    blamed: dict[NodeRegion, Blame] = field(default_factory=dict)  # The regions that cause it.

    @property
    def has_model_witness(self) -> bool:
        return self.faint is None or self.faint.entry is None

    @property
    def witness(self) -> Witness | None:
        if self.finding is None:
            return None
        if self.faint is None or self.faint.entry is None:
            return Witness("model", dict(self.finding.run.trial.feeds))
        run = self.finding.run
        values = entries(self.pair, self.faint.group)
        return Witness("region", {v.name: np.asarray(run.value(v), v.dtype.numpy) for v in values if v.dtype})


def refute(kernel: Kernel, sizes: Mapping[Symbol, int], groups: Sequence[NodeRegion]) -> Refutation | None:
    """None if no input could be tried at all."""
    still_open = [group for group in groups if group.failures]
    if not all(value.symbols for value in kernel.baseline.inputs.values()):
        return None
    try:
        # Between equal precisions, a narrow type's rounding is noise. Between unequal ones, it is the difference.
        budget = Effort(_WORK_TO_SEARCH, kernel.solver.check_time)
        pair = DifferentialRunner(kernel, budget, narrow_types=precision_change(kernel) is None)
        hints = gather_hints(kernel, still_open)
        trials = Trials(pair, sizes, hints)
        endless = iter(trials)
        pair.earlier = refuting_runs(outcome for group in still_open for outcome in group.failures)
        known = [run.trial for run in pair.earlier]
        hurried = pair.is_large and bool(known)  # Each input costs, and those known are enough as a rule.
        inputs = chain(islice(endless, 0 if hurried else _PLAINEST), known, endless)
        found = Refutation(pair, trials, search(pair, inputs, most=len(known) if hurried else _FIRST_TRIALS))
    except GIVING_UP:
        return None
    with suppress(*GIVING_UP):
        if _is_faint(found.search) and found.search.ordinary is not None:
            _look_within_regions(found, still_open)
    if found.finding is not None and (pair.is_large or (found.finding.clarity >= 1 and found.has_model_witness)):
        return found
    with suppress(*GIVING_UP):
        if found.search.finding is None:
            budget.limit = budget.spent + (_WORK_TO_SEARCH if found.faint is None else _WORK_TO_SEARCH / 5)
            failures = [outcome for group in still_open for outcome in group.failures]
            solved = (trial for numbers in solved_values(kernel, failures) for trial in trials.filled_with(numbers))
            found.search.finding = search(pair, chain(solved, inputs), most=_FURTHER_TRIALS).finding
        if found.search.finding is not None:
            found.faint, found.blamed = None, {}
            _account_for(found, found.search.finding, still_open)
    with suppress(*GIVING_UP):
        if found.finding is None and not _saturates(kernel):
            _look_indirectly(found, still_open, hints)
    return found


def _is_faint(first: Search) -> bool:
    return first.finding is None or first.finding.clarity < 1


def _account_for(found: Refutation, first: Counterexample, groups: Sequence[NodeRegion]) -> None:
    pair = found.pair
    pair.budget.grant(_WORK_TO_SHRINK)
    smallest = shrink(pair, first)
    pair.budget.grant(_WORK_TO_BLAME)
    found.finding = next((one for one in (smallest, first) if _shows_as_written(pair, one.run.trial)), None)
    if found.finding is None:
        return
    # The first input is less plain than the smallest, so it may show further faults.
    for finding in dict.fromkeys([found.finding, first]):
        _blame(found, finding, groups)
    if not found.blamed:
        _blame(found, found.finding, groups, arithmetic=False)
    if not found.blamed and len(groups) == 1:
        found.blamed[groups[0]] = Blame(found.finding)
    others = (outcome for group in groups if group not in found.blamed for outcome in group.failures)
    for trial in refuting_trials(others)[:_MOST_FURTHER_INPUTS]:
        seen = sighting(pair, trial)
        further = confirm(pair, seen) if seen is not None and seen.clarity >= 1 else None
        if further is not None and _shows_as_written(pair, trial):
            _blame(found, further, groups)


def _blame(
    found: Refutation, finding: Counterexample, groups: Sequence[NodeRegion], *, arithmetic: bool = True
) -> None:
    groups = [group for group in groups if group not in found.blamed]
    if finding.failure is not None and finding.failure.node is not None:
        failing = [g for g in (*found.blamed, *groups) if _holds_the_failure(found.pair.kernel, g, finding.failure)]
        found.blamed |= {group: Blame(finding) for group in failing if group not in found.blamed}
        if failing:
            return
    for group in groups:
        with suppress(Unknowable, TooLarge):
            if gap := region_gap(found.pair, finding.run, group, arithmetic=arithmetic):
                found.blamed[group] = Blame(finding, gap)


def _holds_the_failure(kernel: Kernel, group: NodeRegion, failure: Failure) -> bool:
    """Whether it has the node that fails, or a like one that needs the very same of the sizes."""
    assert failure.node is not None
    nodes, needed = kernel.right.graph.nodes, failure.condition and failure.condition.claim
    return any(
        place == failure.node
        or (
            nodes[place].operator == nodes[failure.node].operator
            and any(condition.claim is needed for condition in kernel.not_known_to_run.get(place, ()))
        )
        for place in (outcome.node for outcome in group.failures)
        if place is not None
    )


def _look_indirectly(found: Refutation, groups: Sequence[NodeRegion], hints: Hints) -> None:
    pair, ordinary = found.pair, found.search.ordinary
    pair.budget.grant(_WORK_TO_SEARCH)
    random = None if ordinary is None else one_side_is_random(pair, ordinary)
    found.random_side, found.finding = random or ("", at_fixed_sizes(pair, found.trials, hints))
    if found.finding is not None:
        opaque = (g for g in groups if any(step.opaque for steps in steps_of(pair.kernel, g) for step in steps))
        found.blamed = dict.fromkeys(list(opaque)[:1] or groups, Blame(found.finding))


def _saturates(kernel: Kernel) -> bool:
    return kernel.baseline.declared.assumptions.masks_saturate


def _shows_as_written(pair: DifferentialRunner, trial: Trial) -> bool:
    """`masks saturate` rewrites both models, but a witness must show in the models as they are."""
    kernel = pair.kernel
    if not _saturates(kernel):
        return True
    claim = replace(kernel.claim, assume=tuple(text for text in kernel.claim.assume if tidy(text) != MASKS_SATURATE))
    written = Kernel(kernel.left, kernel.right, claim, kernel.context.registry, Solver(kernel.solver.deadline))
    plain = DifferentialRunner(written, pair.budget, narrow_types=pair.narrow_types)
    seen = sighting(plain, Trial(trial.feeds, trial.generic))
    return seen is not None and confirm(plain, seen, arithmetic=not trial.generic) is not None


def _look_within_regions(found: Refutation, groups: Sequence[NodeRegion]) -> None:
    pair, ordinary = found.pair, found.search.ordinary
    assert ordinary is not None
    pair.budget.grant(_WORK_TO_BLAME)
    for group in groups[:_MOST_FAINT_TRIED]:
        with suppress(Unknowable, TooLarge):
            if faint := faint_difference(pair, ordinary, group):
                found.faint, found.finding = faint, faint.finding
                found.blamed[group] = Blame(faint.finding, faint.gap)
                break
    else:
        return
    # Layers repeat, and so does a rewrite's fault.
    pair.budget.grant(_WORK_TO_BLAME)
    for other in groups:
        if other is not group and operators_of(pair.kernel, other) == operators_of(pair.kernel, group):
            with suppress(Unknowable, TooLarge):
                if gap := faint_gap(pair, ordinary, other):
                    found.blamed[other] = Blame(faint.finding, gap)
