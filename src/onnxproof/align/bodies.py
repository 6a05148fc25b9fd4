"""Locates a region's differences within the subgraphs of its nodes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from onnxproof.align.alignment import Alignment
from onnxproof.analysis.branches import CaseGraph, whole_of
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.values import AnalysedNode, tensors_of
from onnxproof.goals.attempt import NodeRegion
from onnxproof.model.graph import Graph, Node
from onnxproof.model.places import places


def differing_inner_nodes(alignment: Alignment, region: NodeRegion) -> tuple[dict[str, Node], dict[str, Node]]:
    """The nodes within the region's left and right subgraphs that the other side lacks, by their ids."""
    kernel = alignment.kernel
    left = [inner for place in sorted(region.left) for inner in kernel.baseline.nodes[place].inner]
    right = [inner for place in sorted(region.right & kernel.entered.keys()) for inner in kernel.entered[place].inner]
    if not (left and right):
        return {}, {}
    lone_left = _without_a_twin(alignment, left, right, check_operands=False)
    lone_right = _without_a_twin(alignment, right, left, check_operands=True)
    return _by_id(kernel.left.graph, lone_left), _by_id(kernel.right.graph, lone_right)


def _without_a_twin(
    alignment: Alignment, nodes: Sequence[AnalysedNode], others: Sequence[AnalysedNode], *, check_operands: bool
) -> list[Node]:
    """A twin does the same with the same weights. Downstream of a fault, no more than that can be asked of it."""

    def text(analysed: AnalysedNode) -> Hashable:
        stored = (value.identity if value and value.weight else None for value in analysed.operands)
        return written_meaning(analysed.node), *stored

    def wiring(analysed: AnalysedNode) -> Hashable:
        return text(analysed), *map(alignment.exact.identity, tensors_of(analysed.operands))

    def reads_only_cuts(analysed: AnalysedNode) -> bool:
        found = map(alignment.kernel.cuts.find, tensors_of(analysed.operands))
        return all(value.weight or value.origin.side != "right" for value in found)

    texts, wirings = set(map(text, others)), set(map(wiring, others))
    return [
        analysed.node
        for analysed in nodes
        if text(analysed) not in texts
        or (check_operands and reads_only_cuts(analysed) and wiring(analysed) not in wirings)
    ]


def _by_id(graph: Graph, nodes: Sequence[Node]) -> dict[str, Node]:
    originals = graph.originals if isinstance(graph, CaseGraph) else {}
    wanted = {originals.get(node, node) for node in nodes}
    return {id: place.node for id, place in places(whole_of(graph)).items() if place.node in wanted}
