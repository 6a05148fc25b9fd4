"""What a worker does with one pair."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnxproof
from onnxproof.batch.pairs import STATUSES, Pair, PairResult
from onnxproof.errors import InputError
from onnxproof.files import as_tuple
from onnxproof.output.writer import Writer
from onnxproof.report.document import document, summary
from onnxproof.report.files import Destination
from onnxproof.report.terminal import Screen, summary_text, warning_text
from onnxproof.report.verdict import outcome
from onnxproof.result import Written


@dataclass(frozen=True)
class Task:
    pair: Pair
    destination: Destination | None
    options: Mapping[str, Any]

    def error(self, message: str) -> PairResult:
        return PairResult(self.pair.id, self.pair.expect, "error", None, message)


def portable(task: Task) -> Task:
    """With absolute paths, since another executor's workers may be in another folder."""
    left, right = (
        Path(side).absolute() if isinstance(side, str | os.PathLike) else side
        for side in (task.pair.left, task.pair.right)
    )
    encodings = [Path(path).absolute() for path in as_tuple(task.options.get("encodings"))]
    destination = task.destination.absolute() if task.destination else None
    return Task(replace(task.pair, left=left, right=right), destination, {**task.options, "encodings": encodings})


def run_task(task: Task) -> PairResult:
    """Runs in the worker, which writes the report too: a Result holds open files and cannot be sent back."""
    pair, started = task.pair, time.perf_counter()
    if pair.fault:
        return task.error(pair.fault)
    try:
        with Writer(side for side in (pair.left, pair.right) if isinstance(side, str | os.PathLike)) as writer:
            if task.destination:
                task.destination.reserve(writer)
            result = onnxproof.compare(pair.left, pair.right, **task.options)
            result = replace(result, warnings=(*pair.warnings, *result.warnings))
            written = task.destination.write(result, writer) if task.destination else Written()
    except InputError as error:
        return task.error(str(error))
    code, detail = result.conclusion.code, result.conclusion.detail
    text = warning_text(list(result.warnings), Screen()) + summary_text(document(result, written), written, Screen())
    status, seconds = STATUSES[pair.expect][outcome(code)], round(time.perf_counter() - started, 3)
    return PairResult(pair.id, pair.expect, status, code, detail, seconds, summary(result, written), text)
