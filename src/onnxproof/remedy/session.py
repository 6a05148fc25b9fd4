"""What the many comparisons of one run share: the options, the deadline, and a folder for candidate models."""

from __future__ import annotations

import itertools
import math
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onnx import ModelProto

from onnxproof.errors import InputError, printable
from onnxproof.files import StrPath
from onnxproof.model.graph import Model
from onnxproof.model.load import Source
from onnxproof.output import kinds
from onnxproof.output.models import stage_copy
from onnxproof.output.writer import Writer, is_stream
from onnxproof.pipeline.compare import compare
from onnxproof.remedy import protos
from onnxproof.remedy.top_level import at_top_level
from onnxproof.result import Result

Progress = Callable[[str, int, int], None]


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Candidate:
    """A saved model, and its comparison with the baseline."""

    path: Path
    result: Result


@dataclass(frozen=True)
class Size:
    nodes: int  # Without Constant nodes, and with functions inlined, as reports count them.
    bytes: int  # With the external data.

    @classmethod
    def of(cls, model: Model, source: Source) -> Size:
        if isinstance(source, ModelProto):
            return cls(len(model.graph.nodes), source.ByteSize())
        files = [Path(source), *(Path(source).parent / location for location in model.digests if location)]
        return cls(len(model.graph.nodes), sum(file.stat().st_size for file in files))


@dataclass
class Session:
    folder: Path
    name: str  # Of each candidate. It is the output's, so that a candidate's certificate holds for the output too.
    options: Mapping[str, Any]  # Of `compare`.
    deadline: float | None = None
    progress: Progress | None = None
    external: bool = False  # Whether candidates keep their weights in a file of their own.
    stage: str = ""
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def announce(self, stage: str) -> None:
        self.stage = stage
        if self.progress:
            self.progress(stage, 0, 0)

    def seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return seconds

    def new_path(self) -> Path:
        return self.folder.absolute() / str(next(self._numbers)) / self.name

    def save(self, proto: ModelProto) -> Path:
        return protos.save(proto, self.new_path(), external=self.external)

    def discard(self, path: Path) -> None:
        """Frees the disk of a candidate that is no longer needed."""
        shutil.rmtree(path.parent, ignore_errors=True)

    def compare(self, left: Source, right: Source, **other_options: Any) -> Result:
        """Raises OutOfTime rather than return a verdict that more time could change."""

        def advance(phase: str, done: int, total: int) -> None:
            if self.progress:
                self.progress(self.stage, done, total)

        options = {"suggest": False, "locate_all": True, **self.options, **other_options}
        result = compare(left, right, time_limit=self.seconds_left(), progress=advance, **options)
        if result.conclusion.code in ("structural", "unresolved"):
            self.seconds_left()
            if not result.completed:
                raise OutOfTime
        return result if result.proven else at_top_level(result)


def deadline_in(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"the time limit must be a positive number of seconds, not {seconds!r}")
    return None if seconds is None else time.monotonic() + seconds


def input_files(options: Mapping[str, Any], *sources: Source) -> list[StrPath]:
    return [*(source for source in sources if not isinstance(source, ModelProto)), *options.get("encodings", ())]


@dataclass(frozen=True)
class ProvenOutput:
    """Where a model and its certificate go."""

    writer: Writer
    path: Path
    certificate: Path

    @classmethod
    def reserve(cls, writer: Writer, output: StrPath, certificate: StrPath | None) -> ProvenOutput:
        path = Path(output)
        if is_stream(path) or not path.name:
            raise InputError(f"{printable(output)}: the output must be a file")
        place = cls(writer, path, Path(certificate or path.with_name(f"{path.stem}.certificate")))
        writer.reserve(path, kinds.MODEL)
        writer.reserve_certificate(place.certificate)
        return place

    @contextmanager
    def session(
        self, options: Mapping[str, Any], deadline: float | None, progress: Progress | None, *models: Model
    ) -> Iterator[Session]:
        """Candidates lie beside the output, where there must be room for a model of their size anyway."""
        self.writer.protect_models(*models)
        folder = self.writer.draft_folder(self.path)
        try:
            yield Session(folder, self.path.name, options, deadline, progress, protos.has_external_data(models[-1]))
        except InputError as error:  # A message must not name a file that is about to vanish.
            raise InputError(_without_folder(str(error), folder)) from None

    def write(self, candidate: Candidate) -> Result:
        """Returns the comparison, as one of the output."""
        result = candidate.result
        assert result.certificate is not None
        stage_copy(self.writer, self.path, candidate.path)
        self.writer.certificate(self.certificate, result.certificate.files())
        return replace(result, right=replace(result.right, path=str(self.path)))


def _without_folder(message: str, folder: Path) -> str:
    return re.sub(rf"{re.escape(printable(folder.absolute()))}[\\/]\d+[\\/]", "", message)
