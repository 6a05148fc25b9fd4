"""Reading text files, and wording what goes wrong with any file."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxproof.errors import InputError, cause, printable

StrPath = str | os.PathLike[str]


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
