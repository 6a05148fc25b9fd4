"""ONNX's protobuf classes and its compiled part, without the rest of the onnx package, which is slow to import."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto

_EXTENSION = "onnx.onnx_cpp2py_export"


def new_model() -> ModelProto:
    model: ModelProto = _generated_module().ModelProto()
    return model


def new_message(name: str) -> Any:
    return getattr(_generated_module(), name)()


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


@cache
def onnx_extension() -> Any:
    """The compiled part of onnx, which holds the operators' schemas and their shape inference."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    spec = package and importlib.machinery.PathFinder.find_spec(_EXTENSION, package.submodule_search_locations)
    if not spec or not spec.loader:
        return importlib.import_module(_EXTENSION)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(_EXTENSION, None)
    sys.meta_path.insert(0, _LoadedExtension(module))
    return module


class _LoadedExtension(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Hands the module to a later `import onnx`, since a process can initialise it only once."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, origin=self.module.__file__) if name == _EXTENSION else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.module

    def exec_module(self, module: ModuleType) -> None:
        """It has run already."""
