"""Which versions the runtime loads and for which types it has CPU kernels, from a frozen table."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from onnxproof.model.graph import Node
from onnxproof.model.opsets import since_version


def newest_ir_version() -> int:
    version: int = _table()["ir_version"]
    return version


def newest_loaded_opset(domain: str) -> int | None:
    """None for a domain that the runtime does not know, of which any version may be imported."""
    version: int | None = _table()["opsets"].get(domain)
    return version


def has_kernel(node: Node, types: Mapping[str, str]) -> bool:
    """`types` gives the type variables of the node's schema, as far as they are known."""
    since = since_version(node.domain, node.op_type, node.opset) or 0
    return any(
        first <= since <= last and all(types[name] in _type_set(number) for name, number in allowed if name in types)
        for first, last, allowed in _table()["kernels"].get(node.domain, {}).get(node.op_type, ())
    )


def is_function(node: Node) -> bool:
    """Whether the runtime can replace the node by other nodes where it has no kernel."""
    return _is_listed("functions", node)


def takes_any_attribute(node: Node) -> bool:
    return _is_listed("any_attribute", node)


def _is_listed(section: str, node: Node) -> bool:
    names = _table()[section].get(node.domain, ())
    return node.op_type in names or f"{node.op_type}-{since_version(node.domain, node.op_type, node.opset)}" in names


@cache
def _type_set(number: int) -> frozenset[str]:
    return frozenset(_table()["type_sets"][f"{number:03}"].split())


@cache
def _table() -> Any:
    return json.loads(Path(__file__).parent.with_name("kernels.json").read_bytes())
