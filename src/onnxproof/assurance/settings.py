"""Reads the TOML of policies and plans strictly: a key or value that is not understood is an error."""

from __future__ import annotations

import difflib
import hashlib
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from onnxproof.errors import InputError, printable, quote
from onnxproof.files import read_text

FORMAT_VERSION = 1
_KINDS = {str: "text in quotes", int: "a whole number", bool: "true or false"}
_Value = TypeVar("_Value", str, int, bool)


@dataclass(frozen=True)
class Table:
    where: str  # For messages: the file, and the table within it.
    entries: Mapping[str, Any]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.where}: {message}")

    def allow(self, *keys: str, outer: Collection[str] = ()) -> None:
        """`outer` are the file's own keys, which TOML puts into a table if they are written below its header."""
        for key in self.entries:
            if key in outer:
                raise self.error(f"{quote(key)} belongs at the top of the file, above the first [[table]]")
            if key not in keys:
                close = difflib.get_close_matches(key.lower(), keys, 1)
                advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
                raise self.error(f"unknown key {quote(key)}; {advice}")

    def optional(self, key: str, kind: type[_Value]) -> _Value | None:
        return self.required(key, kind) if key in self.entries else None

    def required(self, key: str, kind: type[_Value]) -> _Value:
        if key not in self.entries:
            raise self.error(f"the key {key!r} is missing")
        return self._checked(repr(key), self.entries[key], kind)

    def array(self, key: str, kind: type[_Value]) -> tuple[_Value, ...]:
        items = self.entries.get(key, [])
        if not isinstance(items, list):
            raise self.error(f"{key!r} must be a list in square brackets, not {_shown(items)}")
        return tuple(dict.fromkeys(self._checked(f"each entry of {key!r}", item, kind) for item in items))

    def tables(self, key: str) -> list[Table]:
        items = self.entries.get(key, [])
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise self.error(f"{key!r} must be written as [[{key}]] tables, with two brackets")
        return [Table(f"{self.where}: [[{key}]] number {number}", item) for number, item in enumerate(items, 1)]

    def _checked(self, subject: str, value: Any, kind: type[_Value]) -> _Value:
        if type(value) is not kind:  # Not isinstance, which takes `true` for a number.
            raise self.error(f"{subject} must be {_KINDS[kind]}, not {_shown(value)}")
        if isinstance(value, str) and not value.strip():
            raise self.error(f"{subject} must not be empty")
        return value


def read_settings(path: str | os.PathLike[str]) -> tuple[Table, str]:
    """The file's table, and the SHA-256 of its text as UTF-8 with plain newlines and no byte-order mark."""
    label, source = printable(path), read_text(path)
    if not source.strip():  # As a failed copy leaves it. Taken as a policy, it would lift every rule.
        raise InputError(f"{label}: the file is empty")
    try:
        table = Table(label, tomllib.loads(source))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label}: not valid TOML: {error}{_line_of(error, source)}") from None
    version = table.optional("format_version", int)
    if version not in (None, FORMAT_VERSION):
        raise table.error(f"has format version {version}, but this release reads only {FORMAT_VERSION}")
    return table, hashlib.sha256(source.encode()).hexdigest()


def _line_of(error: Exception, source: str) -> str:
    """Quoted, which shows a character that only looks like a space."""
    place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    lines = source.split("\n")
    return f": {quote(lines[int(place[1]) - 1])}" if place else ""


def _shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
