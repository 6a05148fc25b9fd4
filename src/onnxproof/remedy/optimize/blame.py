"""Finds the passes to turn off, by delta debugging."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxproof.remedy.optimize.trials import Trials
from onnxproof.remedy.session import Candidate

_MOST_SEARCHES = 3


@dataclass(frozen=True)
class Blame:
    """A pass that was turned off, and what happens when it alone is turned on again."""

    name: str
    # `wrong`: rejected, or malformed. `unproven`: undecided, so the pass may well be right.
    # `fails`: the tool raises an error or crashes. `untested`: the time limit ended the search.
    outcome: Literal["wrong", "unproven", "fails", "hangs", "untested"]
    detail: str


def minimal(items: Sequence[str], suffices: Callable[[list[str]], bool]) -> list[str]:
    """A subset that suffices, and from which no one item can be left out. All of them must suffice, and none must not.

    This is Zeller's dd algorithm (1999), which needs about 1.5 log2(n) tests for each item that it finds.
    """

    def needed(given: list[str], among: list[str]) -> list[str]:
        if len(among) <= 1:
            return among
        first, second = among[: len(among) // 2], among[len(among) // 2 :]
        for half in first, second:
            if suffices(given + half):
                return needed(given, half)
        found = needed(given + second, first)
        return found + needed(given + found, second)

    found = needed([], list(items))
    # Turning a pass off can bring another to life, so halving alone may keep one too many.
    while spare := next((item for item in found if suffices([one for one in found if one != item])), None):
        found.remove(spare)
    return found


def passes_to_blame(trials: Trials) -> tuple[list[Blame], Candidate] | None:
    """For a tool whose result is not proven. None if it is not proven with every pass off either.

    Turning off a pass that only prepares the ground for the guilty one helps too, but blames the wrong pass and loses
    what it gains. So a pass that does no harm by itself is left on, and the search is made again among the others.
    """
    passes = trials.runner.passes
    suspects, found = list(passes), []
    for _ in range(_MOST_SEARCHES):
        if not trials.is_proven(suspects):
            break
        off = minimal(suspects, trials.is_proven)
        if (candidate := trials.proven(off)) is None:
            break
        harmless = [name for name in off if trials.verdict({*passes} - {name}, candidate.path).outcome == "proven"]
        found.append((bool(harmless), len(off), len(candidate.result.right.graph.nodes), off, candidate))
        if not harmless:
            break
        suspects = [name for name in suspects if name not in harmless]
    if not found:
        return None
    *_, off, candidate = min(found, key=lambda entry: entry[:3])
    blamed = []
    for name in off:
        verdict = trials.verdict({*off} - {name})
        assert verdict.outcome != "proven"  # The set is minimal.
        blamed.append(Blame(name, verdict.outcome, verdict.detail))
    return blamed, candidate
