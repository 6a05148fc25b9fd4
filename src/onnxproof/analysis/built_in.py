"""The built-in encodings as files: their digest, and which module to import for an operator.

The index is read from the source, so it cannot fall behind. It may name a module too many. If it named one too few,
the operator would be opaque, and a test holds that it does not.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path

PACKAGE = "onnxproof_encodings"
_LITERAL_MARK = re.compile(rb'@encoding\(\s*"(\w+)"(.*?)\n(?=@|def )', re.DOTALL)
_QUOTED_NAME = re.compile(rb'"([A-Z]\w*)"')


@cache
def _sources() -> dict[str, bytes]:
    """By file name. Line ends are plain, as a checkout on Windows is the same release."""
    folder = Path(import_module(PACKAGE).__path__[0])
    files = sorted(file.name for file in folder.iterdir() if file.name.endswith(".py"))
    return {name: (folder / name).read_bytes().replace(b"\r\n", b"\n") for name in files}


@cache
def built_in_digest() -> str:
    digest = hashlib.sha256()
    for name, source in _sources().items():
        digest.update(f"{name}\0{len(source)}\0".encode() + source)
    return digest.hexdigest()


def all_modules() -> list[str]:
    return [_module(name) for name in _sources() if name != "__init__.py"]


def modules_for(domain: str, op_type: str) -> list[str]:
    """The modules that may hold an encoding of the operator."""
    return list(_index().get((op_type, bool(domain)), ()))


def _module(file_name: str) -> str:
    return f"{PACKAGE}.{file_name.removesuffix('.py')}"


@cache
def _index() -> dict[tuple[str, bool], list[str]]:
    """By an operator's name, and whether it is outside the default domain."""
    index = defaultdict(list)
    for name, source in _sources().items():
        marks = _LITERAL_MARK.findall(source)
        operators = {(op_type, b"domain=" in rest) for op_type, rest in marks}
        if len(marks) < source.count(b"encoding("):  # Some names are passed in a variable, so any in quotes may be one.
            operators |= {(word, has_domain) for word in _QUOTED_NAME.findall(source) for has_domain in (False, True)}
        for op_type, has_domain in operators:
            index[op_type.decode(), has_domain].append(_module(name))
    return dict(index)
