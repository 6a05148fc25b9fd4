"""Reads a certificate's folder. Nothing in it is believed: this only sees that it has the form of one."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxproof.analysis.branches import CHOICES
from onnxproof.certificate.certificate import (
    CASE_FIELDS,
    FAITHFUL,
    FORMAT,
    FORMAT_VERSION_OF_CASES,
    MANIFEST,
    Certificate,
)
from onnxproof.errors import InputError, cause, printable, quote

Form = Callable[[Any], bool]
_QUERY_NAME = re.compile(r"[0-9a-f]{24}\.smt2")


def _is(kind: type) -> Form:
    return lambda value: type(value) is kind


def _list_of(item: Form) -> Form:
    return lambda value: type(value) is list and all(map(item, value))


def _map_to(item: Form) -> Form:
    return lambda value: type(value) is dict and all(map(item, value.values()))


_texts = _list_of(_is(str))
_query_names = _list_of(lambda name: type(name) is str and _QUERY_NAME.fullmatch(name) is not None)
_FIELDS: dict[str, Form] = {
    "format": _is(str),
    "format_version": _is(int),
    "release": _is(str),
    "left": _map_to(_is(str)),
    "right": _map_to(_is(str)),
    "encodings": lambda value: type(value) is dict and type(value.get("digest")) is str and _texts(value.get("used")),
    "block_size": lambda value: type(value) is int and 1 <= value <= 1024,
    "assumptions": _texts,
    "example_sizes": _map_to(_is(int)),
    "grade": lambda value: value in ("exact", "rounded-constants"),
    "unrolled": _is(bool),
    "cuts": _list_of(_texts),
    "size_queries": _query_names,
    "steps": _list_of(lambda step: type(step) is dict and _query_names(step.get("queries", []))),
}
_choices = _list_of(lambda choice: type(choice) is str and choice in CHOICES)
_PROVEN_CASE = {"left": _choices, "right": _choices, **{name: _FIELDS[name] for name in CASE_FIELDS}}
_IMPOSSIBLE_CASE = {"left": _choices, "size_queries": _query_names}


def _is_case(case: Any) -> bool:
    return type(case) is dict and any(
        case.keys() == fields.keys() and all(has_form(case[name]) for name, has_form in fields.items())
        for fields in (_PROVEN_CASE, _IMPOSSIBLE_CASE)
    )


_FIELDS_WITH_CASES = {name: form for name, form in _FIELDS.items() if name not in CASE_FIELDS}
_FIELDS_WITH_CASES["cases"] = _list_of(_is_case)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A reader that kept the other of two equal keys would see another certificate."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


def read_json(data: bytes, label: str) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label}: is not valid JSON: {printable(str(error))}") from None


def parse_manifest(data: bytes, label: str) -> dict[str, Any]:
    manifest = read_json(data, label)
    if type(manifest) is not dict or manifest.get("format") != FORMAT:
        raise InputError(f"{label}: is not the manifest of an onnxproof certificate")
    version = manifest.get("format_version")
    if type(version) is not int or version < 1:
        raise InputError(f"{label}: has no valid format version")
    if version > FORMAT_VERSION_OF_CASES:
        latest = FORMAT_VERSION_OF_CASES
        raise InputError(f"{label}: has format version {version}, later than {latest}; update onnxproof")
    fields = _FIELDS_WITH_CASES if version == FORMAT_VERSION_OF_CASES else _FIELDS
    for name, has_form in fields.items():
        if name not in manifest or not has_form(manifest[name]):
            raise InputError(f"{label}: the field {name!r} is {'malformed' if name in manifest else 'missing'}")
    for name in manifest:
        if name not in fields and (name != FAITHFUL or fields is _FIELDS_WITH_CASES):
            raise InputError(f"{label}: has the unknown field {quote(name)}")
    return manifest


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{printable(path)}: cannot be read: {cause(error)}") from None
    except ValueError:
        raise InputError(f"{printable(path)}: is not a valid file name") from None


def certificate_folder(path: str | os.PathLike[str]) -> Path:
    """The manifest may be named in place of its folder."""
    return Path(path).parent if Path(path).name == MANIFEST else Path(path)


def read_certificate(path: str | os.PathLike[str]) -> Certificate:
    """The manifest and the queries. Raises InputError for a folder that is corrupt."""
    folder = certificate_folder(path)
    if os.path.isfile(folder):
        raise InputError(f"{printable(folder)}: is a file; a certificate is a folder that holds {MANIFEST}")
    manifest = parse_manifest(read_file(folder / MANIFEST), printable(folder / MANIFEST))
    bare = Certificate(manifest, {})
    listed = {name for case in bare.cases for name in case["size_queries"]}
    listed |= {name for step in bare.steps for name in step.get("queries", ())}
    listed |= {file.name for file in folder.glob("[!.]*.smt2")}
    return Certificate(manifest, {name: read_query(folder / name) for name in sorted(listed)})


def read_query(path: Path) -> str:
    """As it was before an editor or version control saved it. A byte outside ASCII makes it unlike the kernel's."""
    return read_file(path).removeprefix(codecs.BOM_UTF8).decode("latin-1").replace("\r\n", "\n")
