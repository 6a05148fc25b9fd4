"""Parses a model file in any of ONNX's formats, and says what a file is when it is none of them."""

from __future__ import annotations

import codecs
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from google.protobuf import message

from onnxproof.errors import InputError, cause, printable
from onnxproof.files import decode_text
from onnxproof.model import limits
from onnxproof.model.protos import new_model
from onnxproof.model.storage import LFS_POINTER, Span, StoredFile, check_parsed_size
from onnxproof.model.wire import WireError, cut_weights

if TYPE_CHECKING:
    from onnx import ModelProto

_HEAD_BYTES = 4096
_LONGEST_CAUSE = 300
_DEEPEST_BRACKETS = 200  # The parser of ONNX text recurses in C++, where an overflow ends the process.

_OTHER_FILES = {
    LFS_POINTER: "a Git LFS pointer; run `git lfs pull` to fetch the model",
    rb"(?i)\s*<(!doctype\s+html|html|head|body)\b": "an HTML page, as a failed download leaves",
    rb"\s*<\?xml": "an XML document",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; unpack it or export it to ONNX",
    rb"\x80[\x02-\x05]": "a Python pickle, such as a PyTorch checkpoint; export it to ONNX",
    rb"\x1f\x8b": "a gzip archive; unpack it",
    rb"(?s).{4}ORTM": "in onnxruntime's own ORT format; use the .onnx file that it was made from",
    rb"(?s).{4}TFL3": "a TensorFlow Lite model",
    rb"GGUF": "a GGUF model",
    rb"\x89HDF": "an HDF5 file, such as a Keras model",
    rb"\x93NUMPY": "a NumPy array",
    rb'(?s).{4}\0{4}\{"': "a safetensors file, which holds weights but no graph",
}


class _NotAModelError(Exception):
    pass


def open_model(path: Path) -> StoredFile:
    try:
        return StoredFile(path, allow_pipe=True)
    except OSError as error:
        raise InputError(f"{printable(path)}: cannot be read: {cause(error)}") from None
    except ValueError:
        raise InputError(f"{printable(path)}: is not a valid file name") from None


def parse_model(file: StoredFile, label: str) -> tuple[ModelProto, dict[bytes, Span]]:
    """The model, and the raw data that was cut out of it. The content decides the format, not the extension."""
    head = bytes(file.read(0, _HEAD_BYTES))
    try:
        if not head:
            raise _NotAModelError("the file is empty (0 bytes)")
        try:
            return _parse_binary(file)
        except _NotAModelError:
            for pattern, kind in _OTHER_FILES.items():
                if re.match(pattern, head.removeprefix(codecs.BOM_UTF8)):
                    raise _NotAModelError(f"not an ONNX model: it is {kind}") from None
            if not _is_text(head):
                raise
        check_parsed_size(file.size)
        return _parse_text(decode_text(bytes(file.read(0, file.size)), label)), {}
    except (_NotAModelError, limits.LimitError) as error:
        raise InputError(f"{label}: {error}") from None


def _is_text(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not re.search(rb"[\0-\x08\x0e-\x1a]", head)


def _parse_binary(file: StoredFile) -> tuple[ModelProto, dict[bytes, Span]]:
    model = new_model()
    try:
        content, spans = cut_weights(file)
        model.ParseFromString(content)
    except (WireError, message.DecodeError, UnicodeDecodeError) as error:
        if "depth" in str(error).lower():
            raise limits.too_deep() from None
        raise _NotAModelError(f"the file is truncated or corrupt, or not an ONNX model: {_brief(error)}") from None
    if not model.HasField("graph"):
        raise _NotAModelError("the file holds no graph: it is truncated, or not an ONNX model")
    return model, spans


def _parse_text(source: str) -> ModelProto:
    from google.protobuf import json_format, text_format

    code = re.sub(r'"(?:[^"\\]|\\.)*+"?|#.*', "", source).strip()  # Without strings and comments.
    if not code:
        raise _NotAModelError("the file is empty but for blanks and comments")
    _check_brackets(code)
    model = new_model()
    try:
        if code.startswith("{"):
            kind = "ONNX as JSON"
            json_format.Parse(source, model)
        elif code.startswith("<") or "=>" in code:
            kind = "ONNX text"
            model = _parse_onnx_text(source)
        else:
            kind = "ONNX as text protobuf"
            text_format.Parse(source, model)
    except Exception as error:  # The C++ parser lets through whatever its number conversions throw.
        raise _NotAModelError(f"the file is text, but not valid {kind}: {_brief(error)}") from None
    if not model.HasField("graph"):
        raise _NotAModelError("the file holds no graph")
    return model


def _parse_onnx_text(source: str) -> ModelProto:
    import onnx.parser

    with warnings.catch_warnings(action="ignore"):
        return onnx.parser.parse_model(source)


def _check_brackets(code: str) -> None:
    depth = 0
    for bracket in re.finditer(r"[(\[{<]|[)\]}]|(?<!=)>", code):
        depth = depth + 1 if bracket[0] in "([{<" else max(depth - 1, 0)
        if depth > _DEEPEST_BRACKETS:
            raise limits.too_deep()


def _brief(error: Exception) -> str:
    detail = error.args[0] if error.args and isinstance(error.args[0], bytes) else str(error)
    text = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
    line = re.sub(r"\s+", " ", text, flags=re.ASCII).strip()  # A no-break space may be the cause, and must show.
    half = _LONGEST_CAUSE // 2
    return printable(line if len(line) <= _LONGEST_CAUSE else f"{line[:half]} ... {line[-half:]}")
