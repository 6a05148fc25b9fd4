"""Where these reports go. The rules are those of `diff`, with the reconstruction as one more file beside them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, cause, printable
from onnxproof.files import write_atomic, write_folder_atomic
from onnxproof.report.assurance.formats import render
from onnxproof.report.files import DEFAULT_FOLDER, STDOUT, Destination, StrPath, require_writable

if TYPE_CHECKING:
    from onnxproof.report.document import Json

_HEAD = 64  # Bytes. A model file names its producer within them.


class StepDestination(Destination):
    @classmethod
    def for_step(cls, report: str | None, name: str, format: str | None, json_sidecar: bool) -> StepDestination:
        """`name` is used if `report` is a folder or None."""
        if report is None or os.path.isdir(report) or report.endswith(("/", os.sep)):
            chosen = cls.at(Path(report or DEFAULT_FOLDER) / name, format or "html", json_sidecar)
        else:
            chosen = cls.choose(report, name, name, format, json_sidecar)
        return cls(chosen.reports, chosen.base, chosen.named)

    @property
    def reconstruction(self) -> Path:
        return Path(f"{self.base}.reconstruction.onnx")

    def prepare_reconstruction(self, producer: str, inputs: Iterable[StrPath]) -> None:
        """Removes that of an earlier run, and refuses to replace any other file."""
        if self.base is None:
            return
        path = self.reconstruction
        require_writable(path, inputs)
        try:
            if path.exists():
                with path.open("rb") as file:
                    if producer.encode() not in file.read(_HEAD):
                        raise OSError(0, "it exists and is not a reconstruction; move it or use another path")
                path.unlink()
        except OSError as error:
            raise InputError(f"{printable(path)}: cannot be written: {cause(error)}") from None

    def write_proof(self, certificate: Mapping[str, bytes], reconstruction: bytes) -> dict[str, Path]:
        write_atomic(self.reconstruction, reconstruction)
        write_folder_atomic(self.certificate, certificate)
        return {"certificate": self.certificate, "reconstruction": self.reconstruction}

    def write_reports(self, report: Json) -> None:
        self._remove_outdated(report["stamp"])
        for kind, path in self.reports.items():
            if path == STDOUT:
                sys.stdout.write(render(kind, report))
            else:
                write_atomic(path, render(kind, report).encode(errors="backslashreplace"))
