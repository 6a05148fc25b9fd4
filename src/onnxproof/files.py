"""Reading text, and writing so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import codecs
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from onnxproof.errors import InputError, cause, printable, quote


def read_text(path: str | os.PathLike[str]) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark. Every line ends in a plain newline."""
    with reporting(path, "read"):
        return decode_text(Path(path).read_bytes(), printable(path))


def decode_text(data: bytes, label: str) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{label}: not UTF-8 or UTF-16 text (at byte {error.start:,}); save it as UTF-8") from None


def write_atomic(path: Path, data: bytes) -> None:
    """Missing folders are made. A symlink is written through, and so is a pipe or a terminal."""
    with reporting(path, "written"):
        if path.is_fifo() or path.is_char_device():
            path.write_bytes(data)
            return
        with staged(path) as (draft, target):
            write_synced(draft, data)
            replace_file(draft, target)


def write_folder_atomic(path: Path, files: Mapping[str, bytes]) -> None:
    """Replace the folder, and all that it holds, by one with exactly these files.

    A folder that holds files, but none of these, is not an earlier output and is left alone.
    """
    for name in files:
        if Path(name).anchor or ".." in Path(name).parts:
            raise InputError(f"{printable(path)}: the file name {quote(name)} leads outside the folder")
    with reporting(path, "written"), staged(path) as (draft, target):
        if target.exists() and not target.is_dir():
            raise OSError(0, "it is a file, not a folder")
        if target.exists() and any(target.iterdir()) and not any((target / name).exists() for name in files):
            raise OSError(0, "the folder holds other files, which would be lost; name a new or empty one")
        if Path.cwd().is_relative_to(target):
            raise OSError(0, "the current folder would be replaced; name a folder below it")
        draft.mkdir()
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
        old = draft.with_suffix(".old")
        try:
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            _remove(old)


@contextmanager
def reporting(path: str | os.PathLike[str], action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{printable(path)}: cannot be {action}: {cause(error)}") from None
    except ValueError:
        raise InputError(f"{printable(path)}: is not a valid file name") from None


@contextmanager
def staged(path: Path) -> Iterator[tuple[Path, Path]]:
    """An unused path beside the target, which is gone afterwards whatever happens; and the target."""
    target = Path(os.path.realpath(path))
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f".onnxproof-{os.urandom(8).hex()}.tmp"
    try:
        yield draft, target
    finally:
        _remove(draft)


def write_synced(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only here.


def replace_file(draft: Path, target: Path) -> None:
    if target.is_file():
        shutil.copymode(target, draft)
    elif target.exists():
        raise OSError(0, "it is a folder, not a file" if target.is_dir() else "it is not a regular file")
    draft.replace(target)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
