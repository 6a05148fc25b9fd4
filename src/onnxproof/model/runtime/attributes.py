"""The values of attributes that onnxruntime's kernels refuse when they are made, which is on loading."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from onnxproof.model.graph import Node


def refused_attributes(node: Node, attributes: Mapping[str, Any]) -> Iterator[str]:
    yield from ()
