"""`repair`: a pair in, a proven model out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnxproof.files import StrPath
from onnxproof.model.load import Source, load_model
from onnxproof.output.writer import Writer
from onnxproof.remedy import protos
from onnxproof.remedy.repair.restore import restore
from onnxproof.remedy.session import Candidate, OutOfTime, Progress, ProvenOutput, Size, deadline_in, input_files
from onnxproof.result import Region, Result


@dataclass(frozen=True)
class Repair:
    """It is true only if a proven model was written."""

    detail: str  # What was done, or why nothing was written.
    output: Path | None = None
    certificate: Path | None = None
    comparison: Result | None = None  # Of the left model with the output.
    restored: tuple[Region, ...] = ()
    before: Size | None = None  # Of the left model.
    after: Size | None = None
    diagnosis: Result | None = None  # Of the left model with the right one as it was.
    completed: bool = True  # False if the time limit ended the run.

    def __bool__(self) -> bool:
        return self.output is not None


def repair(
    left: Source,
    right: Source,
    output: StrPath,
    *,
    certificate: StrPath | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Repair:
    """Writes `right` with `left`'s nodes put back in each region that is not proven, if that model is proven.

    `options` are those of `compare`. Raises InputError for an unusable model, option or output.
    """
    deadline = deadline_in(time_limit)
    with Writer(input_files(options, left, right)) as writer:
        place = ProvenOutput.reserve(writer, output, certificate)
        models = load_model(left), load_model(right)
        with place.session(options, deadline, progress, *models) as session:
            try:
                session.announce("comparing")
                path = session.save(protos.read_proto(right, models[1]))
                first = session.compare(left, path)
                found = restore(session, left, Candidate(path, first))
            except OutOfTime:
                return Repair("The time limit was reached before a repaired model was proven.", completed=False)
            last = found.candidate
            if not last.result.proven:
                return Repair(f"Not even a copy of the left model is proven. {last.result.conclusion.detail}")
            if first.proven:
                detail = "The right model is proven as it is."
            elif found.is_baseline:
                detail = "No change of the right model could be kept, so the output is the left model."
            else:
                detail = "With the left model's nodes put back, the models agree for all inputs and sizes."
            diagnosis = replace(first, right=models[1])
            sizes = Size.of(models[0], left), Size.of(last.result.right, last.path)
            return Repair(
                detail, place.path, place.certificate, place.write(last), found.regions, sizes[0], sizes[1], diagnosis
            )
