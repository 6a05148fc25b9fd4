"""Whether a runtime accepts a node of a standard operator: its number of operands, attributes and operand types."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from onnxproof.analysis.values import Value
from onnxproof.model import opsets
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.model.imports import misfits


def misfit(node: Node, operands: Sequence[Value | None]) -> str:
    """Why the node's opset does not allow it, or nothing."""
    types = tuple(value and value.dtype for value in operands[: len(node.inputs)])
    return _misfit(node.domain, node.op_type, node.opset, types, len(node.outputs), tuple(node.attributes))


@lru_cache(maxsize=1 << 12)
def _misfit(
    domain: str, op_type: str, opset: int, types: tuple[DType | None, ...], outputs: int, attributes: tuple[str, ...]
) -> str:
    signature = opsets.signature(domain, op_type, opset)
    if signature is None:
        return ""
    for problem in misfits((len(types), outputs, attributes), signature):
        return f"a node that {problem} in opset {opset}"
    bound: dict[str, DType] = {}
    for slot, dtype in enumerate(types):
        variable, allowed = signature.types[min(slot, len(signature.types) - 1)]
        if dtype is not None:
            if not allowed >> dtype.value & 1 or (variable and bound.setdefault(variable, dtype) is not dtype):
                return f"an input {slot} of type {dtype.label}, which opset {opset} does not allow there"
    return ""
