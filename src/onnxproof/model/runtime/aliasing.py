"""Nodes that onnxruntime runs otherwise than they are written, because a result shares its buffer.

An optimizer can cause these by removing an Identity node, or by merging equal initializers.
"""

from __future__ import annotations

from onnxproof.model.graph import Graph, Node
from onnxproof.model.scopes import subgraphs


def shared_result(node: Node) -> str | None:
    """What is amiss with the results of an If, a Scan or a Loop. None if nothing is."""
    for body in () if node.domain else subgraphs(node.attributes):
        results, inputs = [port.name for port in body.outputs], [port.name for port in body.inputs]
        # These two have a node write straight into the output. If no node is left to do so, it stays unwritten.
        if node.op_type in ("If", "Scan") and len(set(results)) < len(results):
            return "a subgraph that returns one value twice, of which onnxruntime writes only one"
        if node.op_type == "Scan" and not set(results) <= {name for inner in body.nodes for name in inner.outputs}:
            return "a body that returns a value which none of its nodes computes, which onnxruntime leaves unwritten"
        if node.op_type == "Loop" and not set(results).isdisjoint(inputs[:1]):
            return "a body that returns its counter itself, which onnxruntime goes on changing"
    return None


def overwrites_a_shared_operand(node: Node, graph: Graph) -> bool:
    """In training mode, BatchNormalization writes its new statistics over the old ones, for every other reader too."""
    if node.operator != "BatchNormalization" or not any(node.outputs[1:]):
        return False
    read = [name for other in graph.nodes for name in (*other.inputs, *other.captures)]
    read += [port.name for port in graph.outputs]
    return any(read.count(name) > 1 for name in node.inputs[3:])
