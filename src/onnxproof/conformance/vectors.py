"""Finds and reads test vectors: a `model.onnx` beside `test_data_set_N/{input,output}_M.pb`."""

from __future__ import annotations

import hashlib
import json
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from onnxproof.errors import InputError, cause, printable, quote
from onnxproof.files import read_text
from onnxproof.model.graph import Port, Weight
from onnxproof.model.storage import DataFolder
from onnxproof.model.tensors import TensorError, TensorReader

_LARGEST_UNPACKED = 4 << 30  # Bytes. A damaged archive must not fill the disk.
Data = Weight | list[Weight]


@dataclass(frozen=True)
class Vector:
    name: str
    data_set: Path

    @property
    def model(self) -> Path:
        return self.data_set.parent / "model.onnx"

    def read(self, kind: str, ports: Sequence[Port]) -> list[Data]:
        """The `input` or `output` files, one a port."""
        files = list(takewhile(Path.is_file, (self.data_set / f"{kind}_{number}.pb" for number in count())))
        if len(files) != len(ports):
            raise InputError(f"the model has {len(ports)} {kind}s, but the data set {len(files)}")
        return [_read_data(file, is_sequence=bool(port.container)) for file, port in zip(files, ports, strict=True)]

    def tolerances(self) -> tuple[float, float]:
        """`rtol` and `atol`, where a data.json beside the model asks for wider ones."""
        file = self.data_set.parent / "data.json"
        try:
            stated = json.loads(read_text(file)) if file.is_file() else {}
            return float(stated.get("rtol", 0)), float(stated.get("atol", 0))
        except (ValueError, TypeError, AttributeError):
            raise InputError("data.json is not a JSON object with numbers for rtol and atol") from None


def _read_data(file: Path, *, is_sequence: bool) -> Data:
    reader = TensorReader(DataFolder(None), {})
    try:
        if is_sequence:
            return [reader.dense(item) for item in onnx.SequenceProto.FromString(file.read_bytes()).tensor_values]
        return reader.dense(onnx.TensorProto.FromString(file.read_bytes()))
    except DecodeError:
        raise InputError(f"{file.name} is truncated or corrupt") from None
    except TensorError as error:
        raise InputError(f"{file.name} {error}") from None


def find_vectors(root: Path) -> list[Vector]:
    found = []
    for model in sorted(root.rglob("model.onnx")):
        data_sets = sorted(path for path in model.parent.glob("test_data_set_*") if path.is_dir())
        for data_set in data_sets:
            name = (data_set if len(data_sets) > 1 or model.parent == root else model.parent).relative_to(root)
            found.append(Vector(name.as_posix(), data_set))
    return found


def folder_digest(root: Path) -> str:
    """SHA-256 of the lines `<file's SHA-256>  <its path in the folder>`, sorted by path, as sha256sum prints them."""
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()):
        with (root / name).open("rb") as file:
            digest.update(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n".encode(errors="replace"))
    return digest.hexdigest()


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """The folder itself, or a tar archive unpacked for the while."""
    try:
        if path.is_dir():
            yield path
            return
        with tempfile.TemporaryDirectory(prefix="onnxproof-") as scratch:
            _unpack(path, Path(scratch))
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"{printable(error.filename or path)}: cannot be read: {cause(error)}") from None


def _unpack(archive_path: Path, root: Path) -> None:
    label, room = printable(archive_path), _LARGEST_UNPACKED
    try:
        with tarfile.open(archive_path) as archive:
            for member in archive:
                name = PureWindowsPath(member.name)  # Reads both kinds of separator, and drives.
                if name.anchor or ".." in name.parts or not (member.isfile() or member.isdir()):
                    raise InputError(f"{label}: {quote(member.name)} is not a plain file within the archive")
                room -= member.size
                if room < 0:
                    raise InputError(f"{label}: too large to unpack here; unpack it, and name the folder")
                if content := archive.extractfile(member):
                    target = root.joinpath(*name.parts)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(content.read())
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError(f"{label}: neither a folder nor a whole tar archive") from None
