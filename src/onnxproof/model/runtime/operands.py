"""The operands that onnxruntime's kernels refuse when they run, whatever their sizes and values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnxproof.model.graph import Node
from onnxproof.model.runtime.facts import Operand


def refused_operands(node: Node, attributes: Mapping[str, Any], operands: Sequence[Operand | None]) -> Iterator[str]:
    yield from ()
