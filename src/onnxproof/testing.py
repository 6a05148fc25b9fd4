"""`assert_equivalent`, for test suites."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxproof.model.load import Source
    from onnxproof.result import Result


class _NotProvenError(AssertionError):
    result: Result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args  # The result holds open files, so only the message goes to another process.


class RejectedError(_NotProvenError):
    """The models differ. `result` says where, and on which input."""


class UndecidedError(_NotProvenError):
    """There is neither a proof nor a counterexample. `result` says what stopped the search."""


def assert_equivalent(
    left: Source, right: Source, *, report: str | os.PathLike[str] | None = None, **options: Any
) -> Result:
    """Return the result of `compare` if it is proven, or faithful under `faithful=True`;
    else raise RejectedError or UndecidedError.

    With `report`, the report is written there whatever the verdict.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    from onnxproof import compare
    from onnxproof.report.document import document
    from onnxproof.report.terminal import Screen, summary_text, warning_text
    from onnxproof.result import Written

    result = compare(left, right, **options)
    written = Written() if report is None else result.write_report(report)
    if result.holds:
        return result
    summary = summary_text(document(result, written), written, Screen())
    kind = RejectedError if result.conclusion.code == "rejected" else UndecidedError
    error = kind(f"{summary}\n{warning_text(list(result.warnings), Screen())}".rstrip())
    error.result = result
    raise error
