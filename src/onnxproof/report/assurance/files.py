"""Where these reports go. The rules are those of `diff`, with the reconstruction as one more file beside them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.assurance.partition_check.reconstruction import PRODUCER
from onnxproof.output.kinds import Kind, head_matches
from onnxproof.output.writer import Writer
from onnxproof.report.assurance.formats import render
from onnxproof.report.files import DEFAULT_FOLDER, Destination

if TYPE_CHECKING:
    from onnxproof.report.document import Json

RECONSTRUCTION = Kind("a reconstruction", head_matches(PRODUCER.encode()))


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

    def write_proof(self, certificate: Mapping[str, bytes], reconstruction: bytes, writer: Writer) -> dict[str, Path]:
        writer.file(self.reconstruction, reconstruction, RECONSTRUCTION)
        writer.certificate(self.certificate, certificate)
        return {"certificate": self.certificate, "reconstruction": self.reconstruction}

    def write_reports(self, report: Json, writer: Writer) -> None:
        self.write_texts({kind: render(kind, report) for kind in self.reports}, report["stamp"], writer)
        if self.base:
            writer.remove(self.reconstruction, RECONSTRUCTION)
