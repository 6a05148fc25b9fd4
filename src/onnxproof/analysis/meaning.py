"""What a node does, apart from its operands: the part of congruence that is not about values."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from onnxproof.algebra.floats import Float
from onnxproof.analysis.registry import Encoding
from onnxproof.model import opsets
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.schemas import schema_of

_JUMPING = {
    *("Floor", "Ceil", "Round", "Sign", "Mod", "ThresholdedRelu", "Shrink", "Hardmax", "OneHot", "Unique"),
    *("Range", "GridSample", "RoiAlign", "MaxRoiPool", "CropAndResize", "MoE", "QMoE"),
    *("QuantizeLinear", "CastLike", "DynamicQuantizeLSTM", "MatMulNBits"),  # They round an operand coarsely.
}


def written_meaning(node: Node) -> Hashable:
    """Equal for nodes that say the same under opsets that define it the same, whether or not it has an encoding."""
    found: Hashable = vars(node).get("_meaning")
    if found is None:
        captured = {name: ("captured", place) for place, name in enumerate(node.captures)}
        found = vars(node)["_meaning"] = _written(node, captured, 0)
    return found


def encoded_meaning(node: Node, encoding: Encoding) -> Hashable:
    """Equal for nodes whose encoding gets the same arguments. Means something only if it accepts them."""
    stated = vars(node).get("_attributes")  # Kept, as those of an If hold all the nodes in it.
    if stated is None:
        scope = {name: ("captured", place) for place, name in enumerate(node.captures)}
        stated = vars(node)["_attributes"] = {name: _attribute(v, scope, 0) for name, v in node.attributes.items()}
    defaults = {name: _attribute(p.default, {}, 0) for name, p in encoding.keywords.items() if p.default is not p.empty}
    attributes = defaults | stated
    version = node.opset if "opset" in encoding.keywords else None
    outputs = _wanted(node) if encoding.keywords.keys() & {"outputs", "wanted"} else None
    return encoding.meaning, version, outputs, frozenset(attributes.items())


def _wanted(node: Node) -> tuple[bool, ...]:
    return tuple(map(bool, node.outputs))


def _written(node: Node, scope: Mapping[str, Hashable], depth: int) -> Hashable:
    version = opsets.since_version(node.domain, node.op_type, node.opset) or ("opset", node.opset)
    # onnxruntime writes out the defaults when it saves a model.
    schema = schema_of(node.domain, node.op_type, node.opset)
    stated = {**schema.defaults, **node.attributes} if schema else node.attributes
    attributes = frozenset((name, _attribute(value, scope, depth)) for name, value in stated.items())
    return node.domain, node.op_type, version, _wanted(node), attributes


def _attribute(value: Any, scope: Mapping[str, Hashable], depth: int) -> Hashable:
    if isinstance(value, Weight):
        return "tensor", value.digest
    if isinstance(value, Graph):
        return _graph(value, scope, depth + 1)
    if isinstance(value, tuple | list):
        return "list", *(_attribute(item, scope, depth) for item in value)
    if isinstance(value, Float):
        value = float(value.real.data)
    return ("float", struct.pack("<d", value)) if isinstance(value, float) else value


def _graph(graph: Graph, outer: Mapping[str, Hashable], depth: int) -> Hashable:
    """The graph with its names replaced by positions."""
    scope = {**outer, "": None, **{name: ("stored", weight.digest) for name, weight in graph.constants.items()}}
    scope |= {port.name: ("input", depth, place) for place, port in enumerate(graph.inputs)}
    nodes = []
    for place, node in enumerate(graph.nodes):
        nodes.append((_written(node, scope, depth), tuple(scope[name] for name in node.inputs)))
        scope |= {name: ("output", depth, place, slot) for slot, name in enumerate(node.outputs) if name}
    inputs = tuple((port.dtype, port.shape, port.container) for port in graph.inputs)
    defaults = tuple(graph.defaults[port.name].digest if port.name in graph.defaults else "" for port in graph.inputs)
    return "graph", inputs, defaults, tuple(nodes), tuple(scope[port.name] for port in graph.outputs)


def nodes_within(node: Node) -> Iterator[Node]:
    """The node, and those of its subgraphs at any depth."""
    yield node
    for attribute in node.attributes.values():
        for graph in attribute if isinstance(attribute, tuple) else (attribute,):
            if isinstance(graph, Graph):
                for inner in graph.nodes:
                    yield from nodes_within(inner)


def may_draw(node: Node) -> bool:
    """Whether a node that no encoding vouches for may be random, itself or in a body."""
    return any(opsets.is_random(n.domain, n.op_type) or "Dropout" in n.op_type for n in nodes_within(node))


def may_jump(node: Node) -> bool:
    """Whether a float result is not continuous in the operands, for a node whose encoding does not say where."""
    target = node.attributes.get("to") if node.op_type == "Cast" else None
    is_coarse = any(target == dtype and dtype.is_float and dtype.bits <= 8 for dtype in DType)
    return is_coarse or node.domain == "ai.onnx.ml" or node.op_type in _JUMPING
