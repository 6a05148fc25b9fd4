"""Writes the pieces and their allocation. Whatever else the folder holds stays as it is."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from onnxproof.assurance.evidence import ALLOCATION_FILE, PIECE_KEY, Record, parse_record
from onnxproof.assurance.partitioner.pieces import Split
from onnxproof.errors import InputError, printable
from onnxproof.files import read_text, reporting
from onnxproof.model.load import load_model
from onnxproof.output.kinds import Kind
from onnxproof.output.writer import Writer

_ALLOCATION = Kind("an allocation", lambda path: _read_allocation(path) is not None)


def write_pieces(result: Split, folder: Path, writer: Writer) -> None:
    """The allocation goes last, so that it names no piece that is not there."""
    if result.allocation is None:
        raise ValueError("the model was not split")
    piece = Kind("a piece", _is_piece)
    with reporting(folder, "written"):
        for path in _earlier_pieces(folder):
            writer.reserve(path, piece)  # Refuses if it is the model that is being split.
            writer.remove(path, piece)
    for name, data in result.files.items():
        writer.file(folder / name, data, piece)
    writer.file(folder / ALLOCATION_FILE, f"{json.dumps(result.allocation, indent=2)}\n".encode(), _ALLOCATION)


def _earlier_pieces(folder: Path) -> list[Path]:
    """Those files of the last run that nobody has changed since."""
    path = folder / ALLOCATION_FILE
    earlier = _read_allocation(path) if path.is_file() else None
    if earlier is None:
        return []
    entries = earlier.get("pieces")
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return [
        file
        for file in sorted(folder.glob("*.onnx"))
        for entry in entries
        if entry.get("file") == file.name and entry.get("sha256") == hashlib.sha256(file.read_bytes()).hexdigest()
    ]


def _read_allocation(path: Path) -> Record | None:
    return parse_record("allocation", read_text(path), printable(path))


def _is_piece(path: Path) -> bool:
    try:
        return path.is_file() and PIECE_KEY in load_model(path).metadata
    except InputError:
        return False
