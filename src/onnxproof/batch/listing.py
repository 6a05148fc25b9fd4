"""Reads the file of `onnxproof batch`: one JSON object a line."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from onnxproof.batch.pairs import STATUSES, Pair
from onnxproof.errors import InputError, printable, quote
from onnxproof.files import StrPath, read_text

_KEYS = ("left", "right", "id", "assume", "expect")
# Other keys are the user's own notes. These few, though, look as if they changed the claim.
_OPTIONS = ("dim", "dims", "map", "mapping", "outputs", "encodings", "faithful", "time_limit", "time-limit")
_LIKENESS = 0.7  # By difflib's ratio. It takes in "expected", "assumes" and "rigth", but not "name" or "report".


def read_pairs(path: StrPath) -> list[Pair]:
    """From JSON lines, whose paths are relative to the file. A bad line becomes a pair with a `fault`."""
    pairs = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        place = f"{printable(path)}, line {number}"
        try:
            pairs.append(_pair(line, Path(path).parent, place))
        except InputError as error:
            pairs.append(Pair("", "", f"line {number}", fault=f"{place}: {error}"))
    if all(pair.fault for pair in pairs):
        raise InputError(pairs[0].fault if pairs else f"{printable(path)}: lists no pair")
    return pairs


def _pair(line: str, folder: Path, place: str) -> Pair:
    try:
        entry = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise InputError('not a JSON object such as {"left": "a.onnx", "right": "b.onnx"}; write one on each line')
    warnings = tuple(f"{place}: {doubt}" for doubt in _doubts(entry))
    defaults: dict[str, Any] = {"id": "", "assume": [], "expect": "equivalent"}
    entry = defaults | {key: value for key, value in entry.items() if value is not None}
    for side in "left", "right":
        if not (isinstance(entry.get(side), str) and entry[side]):
            raise InputError(f'"{side}" must be the path of a model')
    assume = [entry["assume"]] if isinstance(entry["assume"], str) else entry["assume"]
    if not (isinstance(assume, list) and all(isinstance(text, str) for text in assume)):
        raise InputError('"assume" must be a list of strings')
    if entry["expect"] not in list(STATUSES):
        raise InputError(f'"expect" must be one of {", ".join(STATUSES)}')
    if type(entry["id"]) not in (str, int):
        raise InputError('"id" must be a string')
    left, right = folder / entry["left"], folder / entry["right"]
    return Pair(left, right, str(entry["id"]), tuple(assume), entry["expect"], warnings=warnings)


def _doubts(keys: Collection[str]) -> Iterator[str]:
    """Keys that are ignored, though they were probably meant to count."""
    absent = [key for key in _KEYS if key not in keys]
    for key in keys:
        if key in _KEYS:
            continue
        if key.lower() in _OPTIONS:
            yield f"the key {quote(key)} is ignored; that is an option of the command, for all pairs"
        elif key.lower().startswith("assum") and "assume" in absent:
            yield f"the key {quote(key)} is ignored; did you mean 'assume'?"
        elif meant := get_close_matches(key.strip().lower(), absent, 1, _LIKENESS):
            yield f"the key {quote(key)} is ignored; did you mean {quote(meant[0])}?"


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(members)) < len(members):
        raise InputError("a key appears twice")
    return dict(members)
