"""A plan, as it is written. Which nodes its patterns claim is for the partitioner and its validator to find apart."""

from __future__ import annotations

import os
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from onnxproof.assurance.settings import Table, read_settings
from onnxproof.errors import InputError, quote

_KEYS = ("format_version", "partition")
_FILE_NAME = re.compile(r"\w([\w .+-]{0,58}[\w+-])?")


@dataclass(frozen=True)
class Partition:
    name: str
    platform: str
    nodes: tuple[str, ...]
    redundant: tuple[str, ...]
    rest: bool

    @property
    def file(self) -> str:
        return f"{self.name}.onnx"


@dataclass(frozen=True)
class Plan:
    partitions: tuple[Partition, ...]
    label: str
    sha256: str

    def error(self, message: str) -> InputError:
        return InputError(f"{self.label}: {message}")

    def record(self) -> dict[str, Any]:
        rules = [vars(part) | {"nodes": [*part.nodes], "redundant": [*part.redundant]} for part in self.partitions]
        return {"sha256": self.sha256, "partitions": rules}


def read_plan(path: str | os.PathLike[str]) -> Plan:
    table, sha256 = read_settings(path)
    table.allow(*_KEYS)
    partitions = tuple(map(_partition, table.tables("partition")))
    if not partitions:
        raise table.error("has no [[partition]]")
    names = [partition.name.casefold() for partition in partitions]  # Some file systems ignore case.
    for partition in partitions:
        if names.count(partition.name.casefold()) > 1:
            raise table.error(f"two partitions are named {quote(partition.name)}")
    rest = [quote(partition.name) for partition in partitions if partition.rest]
    if len(rest) > 1:
        raise table.error(f"only one partition can take the rest, but {rest[0]} and {rest[1]} both do")
    return Plan(partitions, table.where, sha256)


def _partition(table: Table) -> Partition:
    table.allow("name", "platform", "nodes", "redundant", "rest", outer=_KEYS)
    name, platform = unicodedata.normalize("NFC", table.required("name", str)), table.required("platform", str)
    if not _FILE_NAME.fullmatch(name):
        raise table.error(f"the name {quote(name)} becomes a file name: use up to 60 letters, digits, '_', '-' and '.'")
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise table.error(f"the name {quote(name)} cannot be a file name in this locale: use ASCII") from None
    nodes, rest = table.array("nodes", str), bool(table.optional("rest", bool))
    if not (nodes or rest):
        raise table.error(f"partition {quote(name)} claims no node: give 'nodes', or 'rest = true'")
    return Partition(name, platform, nodes, table.array("redundant", str), rest)
