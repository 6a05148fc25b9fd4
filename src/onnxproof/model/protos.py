"""ONNX's protobuf classes, without the rest of the onnx package, which is slow to import."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


def new_model() -> ModelProto:
    model: ModelProto = _generated_module().ModelProto()
    return model


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string field that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def texts(values: Iterable[str | bytes]) -> tuple[str, ...]:
    return tuple([value if isinstance(value, str) else text(value) for value in values])


def domain_of(value: str | bytes) -> str:
    return "" if value == "ai.onnx" else text(value)


@cache
def _generated_module() -> ModuleType:
    """The generated module needs only protobuf, which gives a later `import onnx` the same classes."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if package and package.origin and (path := Path(package.origin).with_name("onnx_ml_pb2.py")).is_file():
        spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", path)
        if spec and spec.loader:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return importlib.import_module("onnx")
