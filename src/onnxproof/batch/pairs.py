"""A pair in a batch, and what became of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from onnxproof.model.load import Source

Status = Literal["passed", "failed", "undecided", "error"]

# By what was expected, then by what was found.
STATUSES: Mapping[str, Mapping[str, Status]] = {
    "equivalent": {"proven": "passed", "faithful": "passed", "rejected": "failed", "undecided": "undecided"},
    "different": {"proven": "failed", "faithful": "failed", "rejected": "passed", "undecided": "undecided"},
    "conditional": {"proven": "failed", "faithful": "failed", "rejected": "passed", "undecided": "passed"},
    "approximate": {"proven": "failed", "faithful": "passed", "rejected": "passed", "undecided": "passed"},
    "faithful": {"proven": "passed", "faithful": "passed", "rejected": "failed", "undecided": "undecided"},
    "unfaithful": {"proven": "failed", "faithful": "failed", "rejected": "passed", "undecided": "undecided"},
}


@dataclass(frozen=True)
class Pair:
    left: Source
    right: Source
    id: str = ""  # Names the pair and its report. By default it is made of the two files' names.
    assume: str | Sequence[str] = ()
    expect: Literal["equivalent", "different", "conditional", "approximate", "faithful", "unfaithful"] = "equivalent"
    fault: str = ""  # Why its line could not be read, if so. The pair is then an error, and is not compared.
    warnings: tuple[str, ...] = ()  # About its line, such as a key that looks misspelt.


@dataclass(frozen=True)
class PairResult:
    id: str
    expect: str
    status: Status
    code: str | None  # The conclusion's. None for an error.
    detail: str
    seconds: float = 0.0
    summary: Mapping[str, Any] = field(default_factory=dict, repr=False)  # As `diff --json` prints it.
    text: str = field(default="", repr=False)  # As `diff` prints it.
