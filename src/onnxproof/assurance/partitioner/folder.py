"""Writes the pieces and their allocation. Whatever else the folder holds stays as it is."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from onnxproof.assurance.evidence import ALLOCATION_FILE, PIECE_KEY, parse_record
from onnxproof.assurance.partitioner.pieces import Split
from onnxproof.errors import InputError, cause, printable
from onnxproof.files import read_text, write_atomic
from onnxproof.model.load import load_model


def write_pieces(result: Split, folder: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """The allocation goes first and comes back last, so that it never describes a mix of two runs."""
    if result.allocation is None:
        raise ValueError("the model was not split")
    files = {**result.files, ALLOCATION_FILE: f"{json.dumps(result.allocation, indent=2)}\n".encode()}
    try:
        if folder.exists() and not folder.is_dir():
            raise OSError(0, "it is a file, not a folder")
        stale = [path for path in _earlier_pieces(folder) if path.name not in files]
        for path in filter(Path.exists, [*(folder / name for name in files), *stale]):
            if any(path.samefile(source) for source in inputs):
                raise InputError(f"{printable(path)}: is an input of this run, and would be lost; use another folder")
            if path.name != ALLOCATION_FILE and not _is_piece(path):
                raise InputError(f"{printable(path)}: exists and is not a piece; move it or use another folder")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".onnxproof-", dir=folder) as drafts:
            for name, data in files.items():
                write_atomic(Path(drafts, name), data)
            for path in (folder / ALLOCATION_FILE, *stale):
                path.unlink(missing_ok=True)
            for name in files:
                Path(drafts, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{printable(folder)}: cannot be written: {cause(error)}") from None


def _earlier_pieces(folder: Path) -> list[Path]:
    """Those files of the last run that nobody has changed since."""
    path = folder / ALLOCATION_FILE
    if not path.exists():
        return []
    earlier = parse_record("allocation", read_text(path), printable(path))
    if earlier is None:
        raise InputError(f"{printable(path)}: exists and is not an allocation; move it or use another folder")
    entries = earlier.get("pieces")
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return [
        file
        for file in sorted(folder.glob("*.onnx"))
        for entry in entries
        if entry.get("file") == file.name and entry.get("sha256") == hashlib.sha256(file.read_bytes()).hexdigest()
    ]


def _is_piece(path: Path) -> bool:
    try:
        return path.is_file() and PIECE_KEY in load_model(path).metadata
    except InputError:
        return False
