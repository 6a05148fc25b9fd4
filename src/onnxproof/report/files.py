"""Where a comparison's reports and evidence go."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, printable
from onnxproof.files import StrPath
from onnxproof.output.kinds import Kind, head
from onnxproof.output.witness import WITNESS_OF_REPORT, witness_bytes
from onnxproof.output.writer import STDOUT, Writer, is_stream
from onnxproof.report.document import Json, document, to_json
from onnxproof.result import Written

if TYPE_CHECKING:
    from onnxproof.result import Result

DEFAULT_FOLDER = Path("reports")
_SUFFIXES = {"html": ".html", "markdown": ".md", "json": ".json"}
_FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".json": "json"}
_LONGEST_STEM = 100  # Bytes. Two of these and a suffix must fit a file name.
# Every format opens with the generator and the result's stamp.
_STAMP = re.compile(rb'onnxproof \S+,\s+"?stamp"?:? "?([0-9a-f]{16})')
_REPORT = Kind("an onnxproof report", lambda path: _stamp_of(path) is not None)


@dataclass(frozen=True)
class Destination:
    reports: Mapping[str, Path]  # By format.
    base: Path | None  # Their path without a suffix. None if the report goes to a pipe, with nothing beside it.
    named: Path | None = None  # The one path that the user spelt out, and so agreed to have replaced.

    @classmethod
    def choose(
        cls, report: StrPath | None, left: StrPath, right: StrPath, format: str | None = None, json_sidecar: bool = True
    ) -> Destination:
        """`report` is a file, a folder, or None for the default folder. `left` and `right` give the default name."""
        _require_format(format or "html")
        if report is None or os.path.isdir(report) or os.fspath(report).endswith(("/", os.sep)):
            name = f"{file_stem(Path(left).stem)}__vs__{file_stem(Path(right).stem)}"
            return cls.at(Path(report or DEFAULT_FOLDER) / name, format or "html", json_sidecar)
        path = STDOUT if report == "-" else Path(report)
        if not path.name:
            raise InputError("the report's path is empty")
        implied = _FORMATS.get(path.suffix.lower())
        format = format or implied or "html"
        if is_stream(path):
            if format == "all":
                raise InputError(f"{printable(path)}: can take one report format, not all")
            return cls({format: path}, None, path)
        if implied and format not in ("all", implied):
            raise InputError(f"{printable(path)}: its suffix means {implied}, but the report format is {format}")
        base = path.with_suffix("") if implied else path
        own = implied if format == "all" else format
        return cls({**cls.at(base, format, json_sidecar).reports, **({own: path} if own else {})}, base, path)

    @classmethod
    def at(cls, base: Path, format: str, json_sidecar: bool) -> Destination:
        _require_format(format)
        formats = list(_SUFFIXES) if format == "all" else [format]
        if json_sidecar:
            formats.append("json")
        return cls({kind: Path(f"{base}{_SUFFIXES[kind]}") for kind in formats}, base)

    def absolute(self) -> Destination:
        reports = {kind: path.absolute() for kind, path in self.reports.items()}
        return Destination(reports, self.base and self.base.absolute(), self.named and self.named.absolute())

    @property
    def certificate(self) -> Path:
        return Path(f"{self.base}.certificate")

    @property
    def witness(self) -> Path:
        return Path(f"{self.base}.witness.npz")

    def reserve(self, writer: Writer) -> None:
        """Refuses, before the search, a place that cannot or must not be written."""
        for path in self.reports.values():
            writer.reserve(path, self._kind_at(path))
        if self.base:
            writer.reserve(self.witness, WITNESS_OF_REPORT)
            writer.reserve_certificate(self.certificate)

    def _kind_at(self, path: Path) -> Kind:
        # A name with any other suffix may be a model's weights, typed in the wrong place.
        if path == self.named and path.suffix.lower() in _FORMATS:
            return replace(_REPORT, also_replaces="all but models")
        return _REPORT

    def paths_for(self, result: Result) -> Written:
        """What `write` will leave."""
        certificate = self.certificate if self.base and result.certificate else None
        witness = self.witness if self.base and result.witness else None
        return Written(self.reports, certificate, witness)

    def write(self, result: Result, writer: Writer, report: Json | None = None) -> Written:
        """The evidence goes first, so that no report names a file that is not there.

        `report` is the result's document, if the caller has made it for `paths_for` already.
        """
        protect_inputs(writer, result)
        self.reserve(writer)
        written = self.paths_for(result)
        evidence = result.certificate.files() if result.certificate else {}
        if written.certificate:
            writer.certificate(written.certificate, evidence)
        if written.witness and result.witness:
            writer.file(written.witness, witness_bytes(result.witness.arrays), WITNESS_OF_REPORT)
        report = report or document(result, written)
        texts = {kind: _render(kind, report, result, written, evidence) for kind in self.reports}
        self.write_texts(texts, report["stamp"], writer)
        return written

    def write_texts(self, texts: Mapping[str, str], stamp: str, writer: Writer) -> None:
        """Writes the reports, given by format, and deletes what an earlier run left that this one does not replace."""
        for kind, path in self.reports.items():
            writer.file(path, texts[kind].encode(errors="backslashreplace"), self._kind_at(path))
        if self.base is None:
            return
        writer.remove_certificate(self.certificate)
        writer.remove(self.witness, WITNESS_OF_REPORT)
        # A report in a format that was not asked for this time stays if it says the same.
        outdated = Kind("an outdated report", lambda path: _stamp_of(path) not in (None, stamp))
        for suffix in _FORMATS:
            writer.remove(Path(f"{self.base}{suffix}"), outdated)


def write_report(result: Result, path: StrPath | None, format: str | None, json_sidecar: bool) -> Written:
    left, right = (model.path or f"{model.name}.onnx" for model in (result.left, result.right))
    with Writer() as writer:
        return Destination.choose(path, left, right, format, json_sidecar).write(result, writer)


def write_certificate(result: Result, folder: StrPath) -> Path:
    if result.certificate is None:
        raise ValueError(f"only a proven pair has a certificate, and this one is {result.conclusion.code}")
    with Writer() as writer:
        protect_inputs(writer, result)
        writer.certificate(Path(folder), result.certificate.files())
    return Path(folder)


def protect_inputs(writer: Writer, result: Result) -> None:
    """Tells the writer of every file that the comparison read."""
    writer.protect_models(result.left, result.right)
    writer.protect(result.configuration.get("encodings", ()))


def _require_format(format: str) -> None:
    if format not in ("all", *_SUFFIXES):
        raise InputError(f"unknown report format {format!r}: choose html, markdown, json or all")


def file_stem(name: str) -> str:
    """A name that every file system takes."""
    safe = re.sub(r"[^\w.+-]+", "_", name).lstrip(".-")
    return safe.encode()[:_LONGEST_STEM].decode(errors="ignore") or "model"


def _render(kind: str, report: Json, result: Result, written: Written, evidence: Mapping[str, bytes]) -> str:
    if kind == "html":
        from onnxproof.report.html import to_html

        return to_html(report, result, written, evidence)
    if kind == "markdown":
        from onnxproof.report.markdown import to_markdown

        return to_markdown(report, written)
    return to_json(report)


def _stamp_of(path: Path) -> str | None:
    found = _STAMP.search(head(path))
    return found[1].decode() if found else None
