"""A policy: what training may change beyond the defaults, and what it must not."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxproof.assurance.settings import Table, read_settings

_KEYS = ("format_version", "frozen", "trainable", "pinned")


@dataclass(frozen=True)
class Pin:
    """A slice of a stored tensor, named either by `initializer` or by `node` and `input`."""

    initializer: str | None
    node: str | None
    input: int | None
    axis: int
    indices: tuple[int, ...]
    values: list[Any] | None
    where: str = field(compare=False)

    def rule(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None and key != "where"}


@dataclass(frozen=True)
class Policy:
    frozen: tuple[str, ...] = ()
    trainable: tuple[str, ...] = ()
    pinned: tuple[Pin, ...] = ()
    label: str = ""
    sha256: str | None = None  # None for the default policy, which has no file.

    def record(self) -> dict[str, Any]:
        rules = {"frozen": self.frozen, "trainable": self.trainable, "pinned": [pin.rule() for pin in self.pinned]}
        return {"sha256": self.sha256, **rules}


def read_policy(path: str | os.PathLike[str]) -> Policy:
    table, sha256 = read_settings(path)
    table.allow(*_KEYS)
    pins = tuple(map(_pin, table.tables("pinned")))
    return Policy(table.array("frozen", str), table.array("trainable", str), pins, table.where, sha256)


def _pin(table: Table) -> Pin:
    table.allow("initializer", "node", "input", "axis", "indices", "values", outer=_KEYS)
    initializer, node = table.optional("initializer", str), table.optional("node", str)
    slot = table.optional("input", int)
    if (initializer is None) == (node is None) or (node is None) != (slot is None):
        raise table.error("give either 'initializer', or both 'node' and 'input'")
    axis, indices = table.required("axis", int), table.array("indices", int)
    if not indices:
        raise table.error("'indices' must list at least one index")
    values = table.entries.get("values")
    if values is not None and not _is_numbers(values):
        raise table.error("'values' must be a list of finite numbers, or nested lists of equal length")
    return Pin(initializer, node, slot, axis, indices, values, table.where)


def _is_numbers(values: object) -> bool:
    try:
        items = np.array(values, object).reshape(-1)
        return isinstance(values, list) and all(type(x) in (int, float) and np.isfinite(float(x)) for x in items)
    except (ValueError, OverflowError):
        return False
