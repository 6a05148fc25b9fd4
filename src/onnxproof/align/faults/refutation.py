"""Looks for a counterexample to an unproven pair, and finds the regions that cause it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.align.faults.hints import gather_hints
from onnxproof.align.faults.local import Faint, entries, faint_difference, region_gap
from onnxproof.align.faults.precision import precision_change
from onnxproof.align.regions import Group
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import MASKS_SATURATE, tidy
from onnxproof.analysis.execution import Unknowable
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.solver import OutOfTime
from onnxproof.prover.refute.confirm import Finding, Gap, confirm
from onnxproof.prover.refute.pair import Pair
from onnxproof.prover.refute.runs import Budget, Exhausted, Trial
from onnxproof.prover.refute.search import Search, search, shrink, sighting
from onnxproof.prover.refute.trials import Trials
from onnxproof.result import Witness

# In units of `Budget`. Each stage has its own, so that a long search cannot starve the account of what it found.
_WORK_TO_SEARCH, _WORK_TO_SHRINK, _WORK_TO_BLAME = 1_000_000, 400_000, 600_000
_MOST_FAINT_TRIED = 8
GIVING_UP = (Exhausted, OutOfTime, TooLarge, MemoryError, RecursionError)


@dataclass
class Refutation:
    pair: Pair
    trials: Trials
    search: Search
    finding: Finding | None = None
    faint: Faint | None = None  # If the difference is too small to stand out at the outputs.
    # The regions that cause it, each with the difference at its exit, or None if its own node fails.
    blamed: dict[Group, Gap | None] = field(default_factory=dict)

    @property
    def witness(self) -> Witness | None:
        if self.finding is None:
            return None
        if self.faint is None or self.faint.visible:
            return Witness("model", dict(self.finding.run.trial.feeds))
        run = self.finding.run
        values = [value for value in entries(self.pair, self.faint.group) if value.dtype is not None]
        return Witness("region", {v.name: np.asarray(run.value(v), v.dtype and v.dtype.numpy) for v in values})


def refute(sweep: Sweep, groups: Sequence[Group]) -> Refutation | None:
    """None if no input could be tried at all."""
    kernel = sweep.kernel
    still_open = [group for group in groups if group.failures]
    if not all(value.symbols for value in kernel.baseline.inputs.values()):
        return None
    try:
        # Between equal precisions, a narrow type's rounding is noise. Between unequal ones, it is the difference.
        budget = Budget(_WORK_TO_SEARCH, kernel.solver.check_time)
        pair = Pair(kernel, budget, narrow_types=precision_change(kernel) is None)
        trials = Trials(pair, sweep.sizes, gather_hints(kernel, still_open))
        found = Refutation(pair, trials, search(pair, trials))
    except GIVING_UP:
        return None
    with suppress(*GIVING_UP):
        if found.search.finding is not None:
            _account_for(found, found.search.finding, still_open)
        elif found.search.ordinary is not None:
            _look_within_regions(found, still_open)
    return found


def _account_for(found: Refutation, first: Finding, groups: Sequence[Group]) -> None:
    pair = found.pair
    pair.budget.grant(_WORK_TO_SHRINK)
    smallest = shrink(pair, first)
    pair.budget.grant(_WORK_TO_BLAME)
    found.finding = next((one for one in (smallest, first) if _shows_as_written(pair, one.run.trial)), None)
    if found.finding is None:
        return
    failure = found.finding.failure
    for group in groups:
        if failure is not None and any(outcome.node == failure.node for outcome in group.failures if not outcome.later):
            found.blamed[group] = None
    # The first input is less plain than the smallest, so it may show further faults.
    for finding in dict.fromkeys([found.finding, first]) if not found.blamed else ():
        _blame(found, finding, groups, arithmetic=True)
    if not found.blamed:
        _blame(found, found.finding, groups, arithmetic=False)
    if not found.blamed and len(groups) == 1:
        found.blamed[groups[0]] = None


def _blame(found: Refutation, finding: Finding, groups: Sequence[Group], *, arithmetic: bool) -> None:
    for group in groups:
        if group not in found.blamed:
            with suppress(Unknowable, TooLarge):
                if gap := region_gap(found.pair, finding.run, group, arithmetic=arithmetic):
                    found.blamed[group] = gap


def _shows_as_written(pair: Pair, trial: Trial) -> bool:
    """`masks saturate` rewrites both models, but a witness must show in the models as they are."""
    kernel = pair.kernel
    others = tuple(text for text in kernel.claim.assume if tidy(text) != MASKS_SATURATE)
    if others == kernel.claim.assume:
        return True
    written = Kernel(
        kernel.left, kernel.right, replace(kernel.claim, assume=others), kernel.world.registry, kernel.solver
    )
    plain = Pair(written, pair.budget, narrow_types=pair.narrow_types)
    seen = sighting(plain, Trial(trial.feeds, trial.generic))
    return seen is not None and confirm(plain, seen, arithmetic=not trial.generic) is not None


def _look_within_regions(found: Refutation, groups: Sequence[Group]) -> None:
    pair, ordinary = found.pair, found.search.ordinary
    assert ordinary is not None
    pair.budget.grant(_WORK_TO_BLAME)
    for tried, group in enumerate(groups):
        if found.faint is not None:
            pair.budget.grant(_WORK_TO_BLAME if tried < _MOST_FAINT_TRIED else 0)
        elif tried == _MOST_FAINT_TRIED:
            return
        with suppress(Unknowable, TooLarge):
            if faint := faint_difference(pair, ordinary, group):
                found.blamed[group] = faint.gap
                if found.faint is None or (faint.visible and not found.faint.visible):
                    found.faint, found.finding = faint, faint.finding
