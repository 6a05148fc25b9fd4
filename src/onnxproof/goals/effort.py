"""How much a search has done. It counts work, not time, so that a verdict is the same on every machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


class GaveUp(Exception):
    """The search hit one of its limits, which the message names."""


@dataclass
class Effort:
    """The work that a search for a proof or for a counterexample may do. A unit is about 10 microseconds."""

    limit: float
    check_time: Callable[[], None]
    spent: float = 0.0

    def spend(self, work: float) -> None:
        self.spent += work
        self.check()

    def check(self) -> None:
        self.check_time()
        if self.spent > self.limit:
            raise GaveUp(f"the search reached its limit of {self.limit:,.0f} units of work")

    def grant(self, work: float) -> None:
        """Makes sure that at least this much work is left, for a new stage of a search."""
        self.limit = max(self.limit, self.spent + work)
