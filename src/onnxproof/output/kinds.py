"""The kinds of output, and which existing file each may take the place of."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxproof.errors import InputError
from onnxproof.model.formats import open_model, parse_model

# Weights and damaged models cannot be told by their content, so these names count as models whatever they hold.
_MODEL_SUFFIXES = frozenset(
    {".onnx", ".onnxtxt", ".onnxtext", ".onnxjson", ".textproto", ".pbtxt", ".pb", ".ort"}
    | {".data", ".onnx_data", ".weights", ".bin", ".safetensors"}
)
_HEAD_BYTES = 1000  # Each of our formats names itself within these.


@dataclass(frozen=True)
class Kind:
    """`is_own` recognises what an earlier run wrote. Such a file may be replaced, and no other is ever deleted."""

    noun: str  # With its article, for messages.
    is_own: Callable[[Path], bool] = lambda path: False
    also_replaces: Literal["nothing", "all but models", "all"] = "nothing"  # More, for a path that the user named.

    def objection(self, path: Path) -> str | None:
        """Why the existing file must not be replaced by an output of this kind, if it must not."""
        if self.also_replaces == "all" or not path.stat().st_size or self.is_own(path):
            return None
        if self.also_replaces == "nothing":
            return f"exists and is not {self.noun}"
        return f"holds a model or its weights, which {self.noun} must not replace" if is_model(path) else None


def head_matches(pattern: bytes) -> Callable[[Path], bool]:
    """A test for `Kind.is_own`, of a format that names itself at its start."""
    return lambda path: re.search(pattern, head(path)) is not None


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_model(path: Path) -> bool:
    if {path.suffix.lower(), Path(os.path.realpath(path)).suffix.lower()} & _MODEL_SUFFIXES:
        return True
    try:
        parse_model(open_model(path), "")
    except InputError:
        return False
    return True


MODEL = Kind("a model", also_replaces="all")
MANIFEST = Kind("the manifest of a certificate", head_matches(rb'"format"\s*:\s*"onnxproof-(family-)?certificate"'))
# These two are named by a digest of the query, so a file of such a name is ours.
QUERY = Kind("a query", lambda path: b"(set-logic ALL)" in head(path) or not is_model(path))
PROOF_OBJECT = Kind("a proof object", lambda path: not is_model(path))
