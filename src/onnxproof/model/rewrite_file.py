"""A rewrite as one file of ONNX text: the graph before, then the graph after. Or a family of them."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, counted, printable
from onnxproof.files import read_text
from onnxproof.model.formats import _NotAModelError, _parse_text
from onnxproof.model.graph import Model
from onnxproof.model.limits import LimitError
from onnxproof.model.load import inspect_model

if TYPE_CHECKING:
    from onnx import ModelProto

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|#.*')
_ASSUMPTION = re.compile(r"#\s*assume\s*:(.*)", re.IGNORECASE)
_FOR = re.compile(r"^\s*#\s*for\s*:", re.IGNORECASE | re.MULTILINE)
_HEADER = re.compile(r"\s*<[^<>]*>")
_EXAMPLE_HEADER = '<ir_version: 10, opset_import: ["": 18]>'


@dataclass(frozen=True)
class RewriteFile:
    protos: tuple[ModelProto, ModelProto]
    left: Model  # Both models have the digest of the text, which unlike a parser's output never changes.
    right: Model
    assume: tuple[str, ...]  # From lines such as `# assume: variance >= 0`.
    label: str  # Names the file, and the member, in messages.
    member: str | None = None  # Its name in a family, such as `rank=2, perm=[1, 0]`.


def read_rewrites(path: str | os.PathLike[str]) -> list[RewriteFile]:
    """The file's one rewrite, or the members of its family."""
    label, text = printable(path), read_text(path)
    digest = hashlib.sha256(text.encode()).hexdigest()
    if not (_FOR.search(text) and "${" in text):
        return [_parse(text, label, digest)]
    from onnxproof.model.rewrite_family import members

    return [replace(_parse(own, f"{label}, with {name}", digest), member=name) for name, own in members(text, label)]


def _parse(text: str, label: str, digest: str) -> RewriteFile:
    code = _STRING_OR_COMMENT.sub(lambda found: _blank(found[0]), text)
    starts = _graph_starts(code)
    if len(starts) != 2:
        found = counted(len(starts), "complete graph")
        raise InputError(f"{label}: a rewrite is two graphs in ONNX's text syntax, before and after; found {found}")
    header, middle = _HEADER.match(code), starts[1]
    if header is None:
        raise InputError(f"{label}: the first graph needs a header, such as {_EXAMPLE_HEADER}")
    # What the second graph does not need is blanked, so that an error has the line number of the file.
    shared = 0 if _HEADER.match(code, middle) else header.end()
    sources = text[:middle], text[:shared] + _blank(text[shared:middle]) + text[middle:]
    digests = {"": digest}
    protos, models = [], []
    for source, which in zip(sources, ("first", "second"), strict=True):
        try:
            protos.append(_parse_text(source))
            inspection = inspect_model(protos[-1])
        except (_NotAModelError, LimitError, InputError) as error:
            raise InputError(f"{label}: the {which} graph: {error}") from None
        model = inspection.require_model(f"{label}: the {which} graph")
        models.append(replace(model, read_digests=lambda: digests))
    directives = (_ASSUMPTION.fullmatch(found) for found in _STRING_OR_COMMENT.findall(text))
    assume = tuple(found[1].strip() for found in directives if found)
    return RewriteFile((protos[0], protos[1]), models[0], models[1], assume, label)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _graph_starts(code: str) -> list[int]:
    """Where each top-level graph begins. Functions, whose header names a domain, go with the graph before them."""
    starts, start, depth = [], 0, 0
    for bracket in re.finditer(r"[(\[{<]|[)\]}]|(?<!=)>", code):
        depth += 1 if bracket[0] in "([{<" else -1
        if depth == 0 and bracket[0] == "}":
            header = _HEADER.match(code, start)
            if header is None or "ir_version" in header[0] or not re.search(r"\bdomain\s*:", header[0]):
                starts.append(start)
            start = bracket.end()
    return starts
