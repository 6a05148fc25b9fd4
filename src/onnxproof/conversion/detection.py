"""Tells a converted model from one that is only optimized, so that the plain claim can point to the right one."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from math import prod

from onnxproof.kernel.interface import all_nodes
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Model, Node, Weight

_NARROW = (DType.FLOAT16, DType.BFLOAT16)
_QUANTISED = ("Quantize", "QLinear", "Integer", "NBits", "Bnb4", "FpQ4")
_FUSED = ("QGemm", "QAttention", "QEmbedLayerNormalization", "QMoE", "QOrdered")


def _is_quantised(node: Node) -> bool:
    return any(part in node.op_type for part in _QUANTISED) or node.op_type.startswith(_FUSED)


def unread_quantised(left: Model, reading: Model) -> Node | None:
    """A quantised operator that the reading has kept and the left model lacks. Its rounding would look like a fault."""
    own = {node.operator for node in all_nodes(left)}
    kept = (node for node in all_nodes(reading) if node.domain == "com.microsoft" and node.operator not in own)
    theirs = {weight.dtype for weight in left.graph.constants.values()}
    stored = reading.graph.constants.items()
    tables = {name for name, weight in stored if _holds_codes(weight) and weight.dtype not in theirs}
    readers = (node for node in all_nodes(reading) if not tables.isdisjoint(node.inputs))
    return next(chain(filter(_is_quantised, kept), readers), None)


def _holds_codes(weight: Weight) -> bool:
    """A tensor of bytes or less may be a weight that plain arithmetic decodes."""
    return (weight.dtype.is_float or weight.dtype.is_integral) and weight.dtype.bits <= 8 and prod(weight.shape) > 1


def _marks(model: Model) -> Counter[str]:
    graph, nodes = model.graph, list(all_nodes(model))
    return Counter(
        quantised=sum(map(_is_quantised, nodes)),
        casts=sum(node.op_type == "Cast" and node.attributes.get("to") in _NARROW for node in nodes),
        tensors=sum(held.dtype in _NARROW for held in graph.constants.values()),
        ports=sum(port.dtype in _NARROW for port in (*graph.inputs, *graph.outputs)),
    )


def looks_converted(left: Model, right: Model) -> bool:
    """Whether the right model quantises or narrows more than the left."""
    return bool(_marks(right) - _marks(left))
