"""Tries inputs until one is a clear counterexample."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from onnxproof.goals import limits
from onnxproof.goals.effort import GaveUp
from onnxproof.refute.confirm import Candidate, Counterexample, confirm, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.runs import NOT_EVALUATED, Trial
from onnxproof.smt.solver import OutOfTime

_CLEARER = 4  # By this factor, a candidate must beat the counterexample at hand to be worth confirming.


@dataclass
class Search:
    counterexample: Counterexample | None = None  # The clearest so far.
    ordinary: Candidate | None = None  # The first generic input on which both models run.
    unconfirmed: int = 0  # Candidates that turned out to be rounding.

    @property
    def is_clear(self) -> bool:
        return self.counterexample is not None and self.counterexample.tolerance_ratio >= 1


def search(runner: DifferentialRunner, trials: Iterable[Trial], *, most: int) -> Search:
    found = Search()
    patience = limits.TRIALS_FOR_A_CLEARER
    with suppress(GaveUp, OutOfTime):
        for trial in islice(trials, most):
            before = runner.effort.spent
            candidate = run_trial(runner, trial)
            if candidate is None:
                continue
            if trial.generic and found.ordinary is None and candidate.failure is None:
                found.ordinary = candidate
            if candidate.tolerance_ratio >= _least_worth_confirming(runner, found, trial):
                if candidate.tolerance_ratio >= 1 and not found.unconfirmed:  # The limit must not waste a clear gap.
                    runner.effort.grant(limits.RUNS_TO_CONFIRM * (runner.effort.spent - before))
                with suppress(*NOT_EVALUATED):
                    _keep_the_clearer(found, confirm(runner, candidate))
            if found.counterexample is not None:
                patience -= 1
            if found.is_clear or patience < 0:
                break
    return found


def _least_worth_confirming(runner: DifferentialRunner, found: Search, trial: Trial) -> float:
    """A tolerance ratio. A clear gap is always worth it; a smaller one only while confirming is cheap and pays."""
    if not trial.generic or runner.is_large or found.unconfirmed >= limits.MOST_UNCONFIRMED:
        return 1.0
    if found.counterexample is None:
        return limits.FAINTEST_RATIO
    return min(max(_CLEARER * found.counterexample.tolerance_ratio, limits.FAINTEST_RATIO), 1.0)


def _keep_the_clearer(found: Search, confirmed: Counterexample | None) -> None:
    if confirmed is None:
        found.unconfirmed += 1
    # A special value may cancel a short constant, and so lay bare a rounding that no perturbation models.
    elif confirmed.run.trial.generic or confirmed.tolerance_ratio >= 1:
        if found.counterexample is None or confirmed.tolerance_ratio > found.counterexample.tolerance_ratio:
            found.counterexample = confirmed
