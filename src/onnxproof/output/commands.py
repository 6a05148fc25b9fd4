"""Command lines that are printed for the user to copy, and that work for any name of a file or a value."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping


def command_line(words: Iterable[object]) -> str:
    """For a POSIX shell, on one line. Give files as paths, so that one whose name starts with `-` is no option."""
    return " ".join(map(_quoted, words))


def _quoted(word: object) -> str:
    text = str(word)
    if isinstance(word, os.PathLike) and text.startswith("-"):
        text = f"./{text}"
    if text.isprintable():
        return shlex.quote(text)
    return f"$'{''.join(map(_escaped, text))}'"


def _escaped(char: str) -> str:
    if char.isprintable() and char not in "\\'":
        return char
    return "".join(f"\\{byte:03o}" for byte in char.encode(errors="surrogateescape"))


def claim_words(
    dims: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    mapping: Mapping[str, str] | None = None,
    outputs: Iterable[str] = (),
    encodings: Iterable[str] = (),
    faithful: bool = False,
) -> list[str]:
    """The options that state a claim, from the arguments of `compare` that do."""
    options = [("--dim", f"{name}={size}") for name, size in (dims or {}).items()]
    options += [("--assume", text) for text in assume]
    options += [("--map", f"{_name(left, '=')}={_name(right, '=')}") for left, right in (mapping or {}).items()]
    if listed := ",".join(_name(name, ", ") for name in outputs):
        options.append(("--outputs", listed))
    options += [("--encodings", path) for path in encodings]
    words = ["--faithful"] if faithful else []
    for option, value in options:
        words += [f"{option}={value}"] if value.startswith("-") else [option, value]
    return words


def _name(name: str, separators: str) -> str:
    """With a backslash before each sign that the option would otherwise take for its own."""
    return re.sub(rf"[\\{separators}]", r"\\\g<0>", name)
