"""Looks for a counterexample to an unproven pair, and finds the regions that cause it. `refute` is the whole story.

Each stage is granted work of its own, so that a long search cannot starve the account of what it found.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from onnxproof.analysis.assumptions import CONSTANTS_FOLD_ALIKE, MASKS_SATURATE, tidy
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.goals.budget import solver_like
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.blame import Blame, add_blame
from onnxproof.refute.confirm import Counterexample, confirm, left_is_shown_to_run, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.hints import Hints, failures_in, gather_hints, nodes_of, operators_of, refuting_runs
from onnxproof.refute.indirect import at_fixed_sizes, one_side_is_random
from onnxproof.refute.local import entries
from onnxproof.refute.runs import GIVING_UP, NOT_EVALUATED, Trial
from onnxproof.refute.search import Search, search
from onnxproof.refute.shrinking import shrink
from onnxproof.refute.sizes import Sizes
from onnxproof.refute.solving import solved_values
from onnxproof.refute.sub_tolerance import SubToleranceDifference, quiet_inputs, small_gap, sub_tolerance_difference
from onnxproof.refute.trials import Trials, can_be_fed
from onnxproof.refute.unsteady import rests_on_unsteady_constants
from onnxproof.result import Witness


@dataclass
class Refutation:
    runner: DifferentialRunner
    trials: Trials
    search: Search
    counterexample: Counterexample | None = None
    suspected: Counterexample | None = None  # It would be one, if the left model were shown to run on it.
    sub_tolerance: SubToleranceDifference | None = None  # If the difference is too small to stand out at the outputs.
    random_side: str = ""  # If the difference is that one model's output is random.
    blamed: dict[NodeRegion, Blame] = field(default_factory=dict)  # The regions that cause it.

    @property
    def witness(self) -> Witness | None:
        if self.counterexample is None:
            return None
        run = self.counterexample.run
        if self.sub_tolerance is None or self.sub_tolerance.entry is None:
            return Witness("model", dict(run.trial.feeds))
        values = entries(self.runner.kernel, self.sub_tolerance.region)
        return Witness("region", {v.name: np.asarray(run.value(v), v.dtype.numpy) for v in values if v.dtype})


def early_refutation(kernel: Kernel, sizes: Sizes, failures: Sequence[GoalAttempt]) -> Refutation | None:
    """The start of a refutation in the middle of a sweep, if an ordinary input shows a clear gap.

    For a large model, an input that has refuted one of the `failures` will do too. A small one is quickly swept to the
    end, which gives a smaller witness and better suggestions for such a fault.
    """
    if not can_be_fed(kernel) or _saturates(kernel):
        return None
    if rests_on_unsteady_constants([v.producer for attempt in failures for v in attempt.through if v.producer]):
        return None
    with suppress(*GIVING_UP):
        runner = DifferentialRunner(kernel, Effort(limits.WORK_TO_SEARCH, kernel.solver.check_time))
        if runner.unchecked or not runner.narrow_types:
            return None
        trials = Trials(runner, sizes, Hints())
        runner.earlier = refuting_runs(failures)
        known = [run.trial for run in runner.earlier[: limits.MOST_FURTHER_WITNESSES] if runner.is_large]
        first = search(runner, chain(known, trials), most=len(known) + 1)
        found = first.counterexample
        if found is not None and first.is_clear and (found.gap is not None or runner.is_large):
            return Refutation(runner, trials, first, found) if left_is_shown_to_run(runner, found) else None
    return None


def refute(
    kernel: Kernel, sizes: Sizes, regions: Sequence[NodeRegion], started: Refutation | None = None
) -> Refutation | None:
    """None if no input could be tried, or could show anything. `started` is what `early_refutation` gave."""
    regions = [region for region in regions if region.failures]
    if rests_on_unsteady_constants(nodes_of(kernel, *regions)):
        return None
    if started is not None and started.counterexample is not None:  # The input is ordinary, or too costly to shrink.
        started.runner.effort.grant(limits.WORK_TO_BLAME)
        with suppress(*GIVING_UP):
            add_blame(started.blamed, started.runner, started.counterexample, regions)
        return started
    if not can_be_fed(kernel):
        return None
    try:
        runner = DifferentialRunner(kernel, Effort(limits.WORK_TO_SEARCH, kernel.solver.check_time))
        hints = gather_hints(kernel, regions)
        trials = Trials(runner, sizes, hints)
        first, further = _first_search(runner, trials, regions)
    except GIVING_UP:
        return None
    found = Refutation(runner, trials, first)
    with suppress(*GIVING_UP):
        if not first.is_clear:
            _look_within_regions(found, regions)
    with suppress(*GIVING_UP):
        if not _is_good_enough(found):
            _search_further(found, regions, further)
            _shrink_and_blame(found, regions)
    _demand_that_the_left_runs(found)
    with suppress(*GIVING_UP):
        if found.counterexample is None and not _saturates(kernel):
            _look_indirectly(found, regions, hints)
    return found


def _first_search(
    runner: DifferentialRunner, trials: Trials, regions: Sequence[NodeRegion]
) -> tuple[Search, Iterator[Trial]]:
    """Tries the plainest inputs, and those that refuted a goal during the sweep. Also gives the other inputs."""
    runner.earlier = refuting_runs(failures_in(regions))
    known, fresh = [run.trial for run in runner.earlier], iter(trials)
    if runner.is_large and known:  # Each input costs, and those known are enough as a rule.
        inputs, most = chain(known, fresh), len(known)
    else:
        inputs, most = chain(islice(fresh, limits.PLAINEST_TRIALS), known, fresh), limits.FIRST_TRIALS
    return search(runner, inputs, most=most), inputs


def _is_good_enough(found: Refutation) -> bool:
    """Whether what was found within a region makes a further search pointless, or too costly."""
    small = found.sub_tolerance
    if small is None:
        return False
    return found.runner.is_large or (small.counterexample.tolerance_ratio >= 1 and small.entry is None)


def _search_further(found: Refutation, regions: Sequence[NodeRegion], inputs: Iterator[Trial]) -> None:
    if found.search.counterexample is not None:
        return
    runner = found.runner
    work = limits.WORK_TO_SEARCH if found.sub_tolerance is None else limits.WORK_FOR_A_BETTER_WITNESS
    runner.effort.limit = runner.effort.spent + work
    guesses = solved_values(runner.kernel, failures_in(regions))
    solved = (trial for numbers in guesses for trial in found.trials.filled_with(numbers))
    trials = chain(solved, _quiet_inputs(found, regions), inputs)
    found.search.counterexample = search(runner, trials, most=limits.FURTHER_TRIALS).counterexample


def _quiet_inputs(found: Refutation, regions: Sequence[NodeRegion]) -> Iterator[Trial]:
    """With large tensors, few inputs can be tried, and no inner value is scaled. So these come before the others."""
    ordinary = found.search.ordinary
    if ordinary is not None and ordinary.run.focus is not None:
        for region in regions[: limits.MOST_REGIONS_AMPLIFIED]:
            with suppress(*NOT_EVALUATED):
                yield from quiet_inputs(found.runner, ordinary, region)


def _shrink_and_blame(found: Refutation, regions: Sequence[NodeRegion]) -> None:
    runner, first = found.runner, found.search.counterexample
    if first is None:
        return
    runner.effort.grant(limits.WORK_TO_SHRINK)
    smallest = shrink(runner, first)
    runner.effort.grant(limits.WORK_TO_BLAME)
    shown = next((one for one in (smallest, first) if _shows_as_written(runner, one.run.trial)), None)
    found.counterexample, found.sub_tolerance, found.blamed = shown, None, {}
    if shown is None:
        return
    # The first input is less plain than the smallest, so it may show further faults.
    for counterexample in dict.fromkeys([shown, first]):
        add_blame(found.blamed, runner, counterexample, regions)
    if not found.blamed:
        add_blame(found.blamed, runner, shown, regions, arithmetic=False)
    if not found.blamed and len(regions) == 1:
        found.blamed[regions[0]] = Blame(shown)
    others = failures_in(region for region in regions if region not in found.blamed)
    for run in refuting_runs(others)[: limits.MOST_FURTHER_WITNESSES]:
        candidate = run_trial(runner, run.trial)
        further = confirm(runner, candidate) if candidate is not None and candidate.tolerance_ratio >= 1 else None
        if further is not None and runner.left_runs(further.run) and _shows_as_written(runner, run.trial):
            add_blame(found.blamed, runner, further, regions)


def _demand_that_the_left_runs(found: Refutation) -> None:
    """The search takes an opaque left node to accept an ordinary input. A verdict may not."""
    if found.counterexample is not None and not left_is_shown_to_run(found.runner, found.counterexample):
        found.suspected, found.counterexample = found.counterexample, None
        found.sub_tolerance, found.blamed = None, {}


def _look_indirectly(found: Refutation, regions: Sequence[NodeRegion], hints: Hints) -> None:
    runner, ordinary = found.runner, found.search.ordinary
    runner.effort.grant(limits.WORK_TO_SEARCH)
    random = None if ordinary is None else one_side_is_random(runner, ordinary)
    found.random_side, found.counterexample = random or ("", at_fixed_sizes(runner, found.trials, hints))
    if found.counterexample is not None:
        opaque = [r for r in regions if any(analysed.opaque for analysed in nodes_of(runner.kernel, r))]
        found.blamed = dict.fromkeys(opaque[:1] or regions, Blame(found.counterexample))


def _saturates(kernel: Kernel) -> bool:
    return kernel.baseline.declared.assumptions.masks_saturate


def _shows_as_written(runner: DifferentialRunner, trial: Trial) -> bool:
    """`masks saturate` and `constants fold alike` rewrite both models. A witness must show in them as they are."""
    kernel = runner.kernel
    if not (_saturates(kernel) or kernel.context.constants_fold_alike):
        return True
    others = (text for text in kernel.claim.assume if tidy(text) not in (MASKS_SATURATE, CONSTANTS_FOLD_ALIKE))
    claim = replace(kernel.claim, assume=tuple(others))
    written = Kernel(kernel.left, kernel.right, claim, kernel.context.registry, solver_like(kernel.solver))
    plain = DifferentialRunner(written, runner.effort)
    candidate = run_trial(plain, replace(trial, injected={}))
    return candidate is not None and confirm(plain, candidate, arithmetic=not trial.generic) is not None


def _look_within_regions(found: Refutation, regions: Sequence[NodeRegion]) -> None:
    runner, ordinary = found.runner, found.search.ordinary
    if ordinary is None:
        return
    runner.effort.grant(limits.WORK_TO_BLAME)
    for region in regions[: limits.MOST_REGIONS_AMPLIFIED]:
        with suppress(*NOT_EVALUATED):
            found.sub_tolerance = sub_tolerance_difference(runner, ordinary, region)
        if found.sub_tolerance is not None:
            break
    small = found.sub_tolerance
    if small is None:
        return
    found.counterexample = small.counterexample
    found.blamed[small.region] = Blame(small.counterexample, small.gap)
    # Layers repeat, and so does a rewrite's fault.
    runner.effort.grant(limits.WORK_TO_BLAME)
    operators = operators_of(runner.kernel, small.region)
    for other in regions:
        if other is not small.region and operators_of(runner.kernel, other) == operators:
            with suppress(*NOT_EVALUATED):
                if gap := small_gap(runner, ordinary, other):
                    found.blamed[other] = Blame(small.counterexample, gap)
