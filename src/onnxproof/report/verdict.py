"""What a verdict means for the caller."""

from __future__ import annotations

from typing import Literal

Outcome = Literal["proven", "rejected", "undecided"]


def outcome(code: str) -> Outcome:
    if code in ("proven", "identical"):
        return "proven"
    return "rejected" if code == "rejected" else "undecided"


def exit_code(code: str, fail_on: str = "unproven") -> int:
    if outcome(code) == "rejected":
        return 0 if fail_on == "never" else 1
    return 3 if outcome(code) == "undecided" and fail_on == "unproven" else 0
