"""How much a search has done. It counts work, not time, so that a verdict is the same on every machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

ORDINARY_WORK = 40_000  # More than the proof of a whole fused attention layer takes.
MOST_WORK = 15 * ORDINARY_WORK


class GaveUp(Exception):
    """The search hit one of its limits, which the message names."""


@dataclass
class Effort:
    """A unit is about 10 microseconds."""

    limit: float
    check_time: Callable[[], None]
    spent: float = 0.0

    def spend(self, work: float) -> None:
        self.spent += work
        self.check_time()
        if self.spent > self.limit:
            raise GaveUp(f"the search reached its limit of {self.limit:,.0f} units of work")
