"""The built-in encodings together with a user's own, each of which is an assumption of the verdict."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.tensors import Tensor, ValuesUnknown
from onnxproof.analysis.built_in import built_in_digest
from onnxproof.analysis.registry import Encoding, Registry, built_in_for, encodings_in
from onnxproof.errors import InputError, cause, printable
from onnxproof.files import decode_text, entry_points

ENTRY_POINT_GROUP = "onnxproof.encodings"
ANY_VERSION = 2**63 - 1  # An ONNX function does not say to which versions of its domain it belongs.


@dataclass(frozen=True)
class LoadedEncodings:
    registry: Registry
    digest: str  # Of the built-in encodings' source.
    assumptions: tuple[str, ...]  # One line a user's definition. The same on every machine.


@dataclass(frozen=True)
class _Definitions:
    label: str
    digest: str
    encodings: Sequence[Encoding]


def load_registry(paths: Sequence[str | os.PathLike[str]] = ()) -> LoadedEncodings:
    """`paths` are Python files, which are run, or ONNX functions as text. Installed entry points count too."""
    sources = {source.digest: source for source in [*_installed(), *(_from_file(Path(path)) for path in paths)]}
    registry, assumptions = Registry(with_built_in=True), []
    for source in sources.values():
        for new in source.encodings:
            try:
                registry.add(new)
            except ValueError:
                raise InputError(f"{source.label}: {describe(new)} already has an encoding") from None
            assumptions.append(f"{describe(new)} means what the user's file with SHA-256 {source.digest} defines")
    return LoadedEncodings(registry, built_in_digest(), tuple(sorted(assumptions)))


def describe(encoding: Encoding) -> str:
    return printable(f"{operator_of(encoding)} (opset {opsets_of(encoding)})")


def operator_of(encoding: Encoding) -> str:
    return f"{encoding.domain}.{encoding.op_type}" if encoding.domain else encoding.op_type


def opsets_of(encoding: Encoding) -> str:
    if encoding.until == ANY_VERSION:
        return f"{encoding.since} on"
    return str(encoding.since) if encoding.since == encoding.until else f"{encoding.since} to {encoding.until}"


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{printable(path)}: cannot be read: {cause(error)}") from None
    except ValueError:
        raise InputError(f"{printable(path)}: is not a valid file name") from None


def _from_file(path: Path) -> _Definitions:
    label, data = printable(path), _read(path)
    text = decode_text(data, label)
    digest = hashlib.sha256(text.encode()).hexdigest()
    if path.suffix.lower() != ".py":
        from onnxproof.analysis.text_functions import encodings_from_text

        return _Definitions(label, digest, encodings_from_text(text, label, until=ANY_VERSION))
    # Run from the very text that was hashed. Dataclasses need their module to be registered.
    module = sys.modules[f"_onnxproof_user_{digest}"] = ModuleType(f"_onnxproof_user_{digest}")
    module.__file__ = str(path)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure(error, str(path), label) from None
    return _Definitions(label, digest, _own_encodings(module, str(path), label))


def _installed() -> Iterator[_Definitions]:
    for entry in entry_points(ENTRY_POINT_GROUP):
        label = printable(f"entry point {entry.name} = {entry.value} of {ENTRY_POINT_GROUP}")
        try:
            with redirect_stdout(sys.stderr):
                module = entry.load()
        except (Exception, SystemExit) as error:
            raise _failure(error, "", label) from None
        if not isinstance(module, ModuleType) or not module.__file__:
            raise InputError(f"{label}: must name a module")
        digest = hashlib.sha256(_read(Path(module.__file__))).hexdigest()
        yield _Definitions(label, digest, _own_encodings(module, module.__file__, label))


def _own_encodings(module: ModuleType, file: str, label: str) -> list[Encoding]:
    """Leaves out the built-in ones that it imported to build on."""
    marked = dict.fromkeys(encodings_in(module))
    own = [found for found in marked if not _is_built_in(found)]
    if not own:
        raise InputError(f'{label}: defines no encoding; mark a function with @encoding("Name", domain="...")')
    for found in own:
        names_are_text = isinstance(found.op_type, str) and isinstance(found.domain, str)
        if not (names_are_text and type(found.since) is type(found.until) is int and 1 <= found.since <= found.until):
            raise InputError(f"{label}: {found.meaning.__name__} needs an operator's name, and 1 <= since <= until")
    return [_reporting_mistakes(found, file, label) for found in own]


def _is_built_in(encoding: Encoding) -> bool:
    names = encoding.domain, encoding.op_type
    return all(isinstance(name, str) for name in names) and encoding in built_in_for(*names)


def _reporting_mistakes(encoding: Encoding, file: str, label: str) -> Encoding:
    """An error that an ill-typed node cannot explain is the file's fault. The others make the node opaque."""

    @wraps(encoding.meaning)
    def meaning(*inputs: Any, **attributes: Any) -> Any:
        try:
            with redirect_stdout(sys.stderr):
                result = encoding.meaning(*inputs, **attributes)
                for output in result if isinstance(result, tuple) else (result,):
                    if isinstance(output, Tensor):
                        with suppress(ValuesUnknown):  # Its element function has not run yet.
                            output[axes(output.shape)]
        except (NameError, AssertionError, ImportError, OSError, RuntimeError, SystemExit) as error:
            raise _failure(error, file, label) from None
        return result

    return replace(encoding, meaning=meaning)


def _failure(error: BaseException, file: str, label: str) -> InputError:
    import traceback

    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        lines.append(error.lineno)
    where = f", line {lines[-1]}" if lines and lines[-1] else ""
    detail = error.msg if isinstance(error, SyntaxError) else str(error)
    return InputError(printable(f"{label}{where}: {type(error).__name__}: {detail}"))
