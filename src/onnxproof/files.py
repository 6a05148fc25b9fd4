"""Reading text files and the entry points of installed packages, and wording what goes wrong with any file."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from onnxproof.errors import InputError, cause, printable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

StrPath = str | os.PathLike[str]
_Item = TypeVar("_Item", bound=StrPath)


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


@contextmanager
def reporting(path: str | os.PathLike[str], action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{printable(path)}: cannot be {action}: {cause(error)}") from None
    except ValueError:
        raise InputError(f"{printable(path)}: is not a valid file name") from None


def entry_points(group: str) -> list[EntryPoint]:
    """What installed packages offer in the group.

    Hardly anyone has such a package, and `importlib.metadata` takes a tenth of a small proof's time to say so.
    It is therefore asked only if the group's name occurs in some package's list.
    """
    if not any(_may_offer(folder or ".", group) for folder in sys.path):
        return []
    from importlib import metadata

    return list(metadata.entry_points(group=group))


def _may_offer(folder: str, group: str) -> bool:
    try:
        packages = [name for name in os.listdir(folder) if name.lower().endswith("-info")]
    except OSError:
        return os.path.isfile(folder)  # An archive, into which only `importlib.metadata` can look.
    for package in packages:
        with suppress(OSError), open(os.path.join(folder, package, "entry_points.txt"), "rb") as file:
            if group.encode() in file.read():
                return True
    return False


def as_tuple(given: _Item | Iterable[_Item] | None) -> tuple[_Item, ...]:
    """An argument that lists names or paths. One string is one entry, and not a list of letters."""
    if isinstance(given, str | os.PathLike):
        return (cast("_Item", given),)
    return () if given is None else tuple(given)
