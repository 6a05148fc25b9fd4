"""Nodes that onnxruntime runs otherwise than they are written, because a result shares its buffer.

An optimizer can cause these by removing an Identity node, or by merging equal initializers.
"""

from __future__ import annotations

from collections import Counter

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


def overwrites_a_shared_operand(node: Node, graph: Graph, *, is_main: bool) -> bool:
    """In training mode, BatchNormalization writes its new statistics over the old ones, for every other reader too."""
    if node.operator != "BatchNormalization" or not any(node.outputs[1:]):
        return False
    if not is_main:  # The buffer may be an outer value's, or serve the next round too.
        return True
    read = Counter(name for other in graph.nodes for name in (*other.inputs, *other.captures))
    read.update(port.name for port in graph.outputs)
    # Identity and many others hand on the buffer of an operand, so all that a statistic is made from counts.
    sources = set(node.inputs[3:])
    for other in reversed(graph.nodes):
        if not sources.isdisjoint(other.outputs):
            sources.update(filter(None, (*other.inputs, *other.captures)))
    return any(read[name] > 1 for name in sources)
