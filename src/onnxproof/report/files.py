"""Where a comparison's files go, and writing them so that none outlives the run that it describes."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, cause, printable
from onnxproof.files import write_atomic, write_folder_atomic
from onnxproof.report.document import Json, document, to_json
from onnxproof.result import Written

if TYPE_CHECKING:
    from onnxproof.result import Result, Witness

StrPath = str | os.PathLike[str]

DEFAULT_FOLDER = Path("reports")
STDOUT = Path("/dev/stdout")
_SUFFIXES = {"html": ".html", "markdown": ".md", "json": ".json"}
_FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".json": "json"}
_LONGEST_STEM = 100  # Bytes. Two of these and a suffix must fit a file name.
# Every format opens with the generator and the result's stamp.
_STAMP = re.compile(rb'onnxproof \S+,\s+"?stamp"?:? "?([0-9a-f]{16})')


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
        if _is_stream(path):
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
        formats = list(_SUFFIXES) if format == "all" else [format, *["json"] * json_sidecar]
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

    def prepare(self, inputs: Iterable[StrPath] = ()) -> None:
        """Refuse a place that cannot or must not be written, and remove what an earlier run left there.

        Called before the search too: a run that fails or is interrupted must not leave the last run's verdict.
        """
        if self.base is None:
            return
        with _reporting(self.base):
            for path in [*self.reports.values(), self.witness]:
                require_writable(path, inputs)
            for path in self.reports.values():
                if path.exists() and path.stat().st_size and _stamp_of(path) is None:
                    self._require_replaceable(path)
            _require_certificate_place(self.certificate)
            for path in self.reports.values():
                if _stamp_of(path):
                    _remove(path)
            _remove(self.certificate)
            _remove(self.witness)

    def _require_replaceable(self, path: Path) -> None:
        # A name with any other suffix may be a model or its weights, typed in the wrong place.
        if path != self.named or path.suffix.lower() not in _FORMATS:
            raise InputError(f"{printable(path)}: exists and is not an onnxproof report; move it or use another path")

    def write(self, result: Result) -> Written:
        """The evidence first, so that no report names a file that is not there."""
        self.prepare(_model_files(result))
        certificate = self.certificate if self.base and result.certificate else None
        witness = self.witness if self.base and result.witness else None
        written = Written(self.reports, certificate, witness)
        report = document(result, written)
        evidence = result.certificate.files() if result.certificate else {}
        texts = {path: _render(kind, report, result, written, evidence) for kind, path in self.reports.items()}
        self._remove_outdated(report["stamp"])
        if certificate:
            write_folder_atomic(certificate, evidence)
        if witness and result.witness:
            write_atomic(witness, witness_bytes(result.witness))
        for path, text in texts.items():
            if path == STDOUT:  # If that is redirected to a file, the file must not be replaced.
                sys.stdout.write(text)
            else:
                write_atomic(path, text.encode(errors="backslashreplace"))
        return written

    def _remove_outdated(self, stamp: str) -> None:
        """Reports in formats that were not asked for this time stay only if they say the same."""
        for suffix in _FORMATS if self.base else ():
            path = Path(f"{self.base}{suffix}")
            with suppress(OSError):
                if _stamp_of(path) not in (None, stamp):
                    _remove(path)


def remove_certificate(folder: Path) -> None:
    """Refuses a folder that holds anything else."""
    with _reporting(folder):
        _require_certificate_place(folder)
        if not Path.cwd().is_relative_to(folder.resolve()):
            _remove(folder)


def write_certificate(result: Result, folder: StrPath) -> Path:
    if result.certificate is None:
        raise ValueError(f"only a proven pair has a certificate, and this one is {result.conclusion.code}")
    with _reporting(Path(folder)):
        _require_certificate_place(Path(folder))
    write_folder_atomic(Path(folder), result.certificate.files())
    return Path(folder)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{printable(error.filename or path)}: cannot be written: {cause(error)}") from None


def _require_format(format: str) -> None:
    if format not in ("all", *_SUFFIXES):
        raise InputError(f"unknown report format {format!r}: choose html, markdown, json or all")


def file_stem(name: str) -> str:
    """A name that every file system takes."""
    safe = re.sub(r"[^\w.+-]+", "_", name).lstrip(".-")
    return safe.encode()[:_LONGEST_STEM].decode(errors="ignore") or "model"


def require_writable(path: Path, inputs: Iterable[StrPath] = ()) -> None:
    """Fail now rather than after a long search."""
    if os.path.isdir(path):
        raise InputError(f"{printable(path)}: cannot be written: it is a folder, not a file")
    if os.path.exists(path) and any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise InputError(f"{printable(path)}: is an input of this run, and would be overwritten")
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not folder.is_dir():
        raise InputError(f"{printable(path)}: cannot be written: {printable(folder)} is not a folder")
    if not (_is_stream(path) or os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{printable(path)}: cannot be written: no permission to write in {printable(folder)}")


def _require_certificate_place(folder: Path) -> None:
    """Writing a certificate replaces the whole folder, so that may hold nothing else."""
    if folder.exists() and not (folder.is_dir() and all(map(_belongs_in_certificate, folder.iterdir()))):
        raise InputError(f"{printable(folder)}: exists and is not just a certificate; move it or use another path")


def _belongs_in_certificate(entry: Path) -> bool:
    return entry.is_file() and (entry.name in ("manifest.json", ".DS_Store") or entry.suffix == ".smt2")


def witness_bytes(witness: Witness) -> bytes:
    """An .npz that loads without pickle. `numpy.savez` cannot take an input named `file`, and stamps the time."""
    import zipfile

    import numpy as np

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, values in witness.arrays.items():
            array = np.asarray(values)
            entry = zipfile.ZipInfo(f"{printable(name) if _has_surrogate(name) else name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                np.save(file, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    return buffer.getvalue()


def _has_surrogate(name: str) -> bool:
    return any("\ud800" <= char <= "\udfff" for char in name)


def _render(kind: str, report: Json, result: Result, written: Written, evidence: Mapping[str, bytes]) -> str:
    if kind == "html":
        from onnxproof.report.html import to_html

        return to_html(report, result, written, evidence)
    if kind == "markdown":
        from onnxproof.report.markdown import to_markdown

        return to_markdown(report, written)
    return to_json(report)


def _model_files(result: Result) -> list[StrPath]:
    return [
        Path(model.path).parent / location if location else model.path
        for model in (result.left, result.right)
        if model.path
        for location in model.digests
    ]


def _is_stream(path: Path) -> bool:
    return path == STDOUT or (os.path.exists(path) and (path.is_fifo() or path.is_char_device()))


def _stamp_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        found = _STAMP.search(file.read(300))
    return found[1].decode() if found else None


def _remove(path: Path) -> None:
    """A symlink stays, so that the next file is written through it."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        (target / "manifest.json").unlink(missing_ok=True)  # First, so that an interruption leaves no certificate.
        shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
