"""A witness as an .npz file, which loads without pickle."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from onnxproof.errors import printable
from onnxproof.output.kinds import Kind, head_matches

_MARK = b"onnxproof witness"
_LONGEST_NAME = 16_000  # Characters, of up to four bytes each. A zip file allows 65,535 bytes.


def witness_bytes(arrays: Mapping[str, ArrayLike]) -> bytes:
    """`numpy.savez` is not used, since it cannot take an input named `file`."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _MARK
        for name, values in arrays.items():
            array = np.asarray(values)
            entry = zipfile.ZipInfo(f"{entry_name(name)}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                np.save(file, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    return buffer.getvalue()


def entry_name(name: str) -> str:
    """An input's name in the archive. A zip file cannot hold a NUL, a name that is not Unicode, or a very long one."""
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in name):
        name = printable(name)
    if len(name) > _LONGEST_NAME:
        name = f"{name[:100]}...{hashlib.sha256(name.encode()).hexdigest()}"
    return name


def _is_marked(path: Path) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK
    except zipfile.BadZipFile:
        return False


WITNESS = Kind("a witness", _is_marked, also_replaces="all but models")
# At `<report>.witness.npz`, the name is mark enough. Release 0.1.0 wrote no other.
WITNESS_OF_REPORT = Kind("a witness", head_matches(b"^PK"))
