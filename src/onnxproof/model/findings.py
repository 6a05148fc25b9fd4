"""What is wrong with a model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

_SHOWN_OF_A_KIND = 3


class Severity(StrEnum):
    ERROR = "error"  # The model has no single meaning: every command refuses it.
    DEFECT = "defect"  # Against the standard, yet unambiguous: lint fails, other commands warn.
    NOTE = "note"  # Well formed, but worth knowing.


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: str
    message: str
    count: int = 1  # How often the thing that the message names occurs.


class Findings(list[Finding]):
    def error(self, code: str, message: str, count: int = 1) -> None:
        self.append(Finding(Severity.ERROR, code, message, count))

    def defect(self, code: str, message: str, count: int = 1) -> None:
        self.append(Finding(Severity.DEFECT, code, message, count))

    def note(self, code: str, message: str, count: int = 1) -> None:
        self.append(Finding(Severity.NOTE, code, message, count))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self if finding.severity is Severity.ERROR]


def summarize(findings: Iterable[Finding]) -> tuple[str, ...]:
    """The first few messages of each kind, and the number of the rest."""
    kinds: dict[str, list[str]] = {}
    for finding in findings:
        kinds.setdefault(finding.code, []).append(finding.message)
    lines = []
    for code, messages in kinds.items():
        lines += messages[:_SHOWN_OF_A_KIND]
        if len(messages) > _SHOWN_OF_A_KIND:
            lines.append(f"{len(messages) - _SHOWN_OF_A_KIND} more of the kind {code}; `onnxproof lint` lists them")
    return tuple(lines)
