"""The time and the memory that one comparison may take, in all its phases together."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from onnxproof.smt.solver import OutOfTime, Solver

_SECONDS_BETWEEN_READINGS = 0.02  # Reading the memory in use costs as much as twenty checks of the time.


@dataclass
class Budget:
    deadline: float | None = None  # By time.monotonic().
    most_bytes: float | None = None  # Of this process's resident memory.
    exceeded: str = ""  # "time" or "memory", once it is.
    _next_reading: float = 0.0

    def check(self) -> None:
        """Raises OutOfTime, now and from then on, once either is used up."""
        now = time.monotonic()
        if not self.exceeded and self.deadline is not None and now > self.deadline:
            self.exceeded = "time"
        if not self.exceeded and self.most_bytes is not None and now >= self._next_reading:
            import psutil

            self._next_reading = now + _SECONDS_BETWEEN_READINGS
            if psutil.Process().memory_info().rss > self.most_bytes:
                self.exceeded = "memory"
        if self.exceeded:
            raise OutOfTime

    def solver(self) -> Solver:
        """Every search asks its solver's `check_time` often, so that is where the budget is kept."""
        return _Budgeted(self.deadline, self.check)


class _Budgeted(Solver):
    def __init__(self, deadline: float | None, check: Callable[[], None]) -> None:
        super().__init__(deadline)
        self._check = check

    def check_time(self) -> None:
        self._check()
        super().check_time()


def solver_like(solver: Solver, seconds: float | None = None) -> Solver:
    """A solver for another kernel, within the same budget; and within `seconds` from now, if that is sooner."""
    deadlines = [solver.deadline, None if seconds is None else time.monotonic() + seconds]
    return _Budgeted(min((deadline for deadline in deadlines if deadline is not None), default=None), solver.check_time)
