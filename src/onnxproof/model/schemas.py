"""The types and attributes of each version of each operator, from a frozen table."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from onnxproof.model.graph import Attribute
from onnxproof.model.opsets import availability, since_version


@dataclass(frozen=True)
class Formal:
    variable: str  # Empty if its type is tied to no other's.
    allowed: frozenset[str]
    is_required: bool
    repeats: bool


@dataclass(frozen=True, eq=False)
class Schema:
    since: int  # The opset at which this definition began.
    inputs: Sequence[Formal]
    outputs: Sequence[Formal]
    attributes: Mapping[str, str]  # Their kinds.
    required: Sequence[str]
    defaults: Mapping[str, Attribute]
    is_standard: bool


@cache
def schema_of(domain: str, op_type: str, opset: int) -> Schema | None:
    operators = _table()["operators"].get(domain, {})
    since = since_version(domain, op_type, opset)
    row = operators.get(f"{op_type}-{since}")
    if since is None or row is None:
        return None
    inputs, outputs, variables, written, defaults = row

    def formal(text: str) -> Formal:
        name = text.rstrip("?*")
        allowed = _table()["type_sets"][f"{variables[name]:03}"] if name in variables else name
        variable = name if name in variables and not text.endswith("**") else ""
        return Formal(variable, frozenset(allowed.split()), text == name, text.endswith("*"))

    attributes = {name.rstrip("?"): kind for name, kind in written.items()}
    return Schema(
        since=since,
        inputs=[*map(formal, inputs)],
        outputs=[*map(formal, outputs)],
        attributes=attributes,
        required=[name for name in written if name in attributes],
        defaults={name: tuple(value) if isinstance(value, list) else value for name, value in defaults.items()},
        is_standard=availability(domain, op_type, opset) == "standard",
    )


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_name("schemas.json").read_bytes())
