"""A result as the remedies need it. They edit the main graph, so a node within a subgraph stands for its holder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from onnxproof.model.graph import Model, Node
from onnxproof.model.places import Place, places
from onnxproof.model.scopes import subgraphs
from onnxproof.result import Boundary, Region, Result

_WORST_FIRST = ("rejected", "unresolved", "structural", "proven")


def at_top_level(result: Result) -> Result:
    """The regions that lie in one If or Loop become a single region, which holds that node."""
    left, right = places(result.left.graph), places(result.right.graph)
    groups: list[list[Region]] = []
    for region in result.regions:
        joined = [group for group in groups if any(_share_a_holder(left, right, region, other) for other in group)]
        groups = [group for group in groups if not any(group is other for other in joined)]
        groups.append([*(other for group in joined for other in group), region])
    regions = [_as_one(result, left, right, group) for group in groups]
    held_left = {id for region in regions for id in region.left_node_ids}
    pairs = [
        pair
        for pair in result.exact_pairs
        if _is_top(left, pair.left_node_id) and _is_top(right, pair.right_node_id)
        if not (pair.left_node_id in held_left and _has_subgraphs(left[pair.left_node_id].node))
    ]
    return replace(result, regions=tuple(regions), exact_pairs=tuple(pairs))


def _is_top(found: Mapping[str, Place], id: str) -> bool:
    return id in found and found[id].node is found[id].top


def _has_subgraphs(node: Node) -> bool:
    return any(True for _ in subgraphs(node.attributes))


def _tops(found: Mapping[str, Place], ids: Iterable[str]) -> set[Node]:
    return {found[id].top for id in ids if id in found}


def _share_a_holder(left: Mapping[str, Place], right: Mapping[str, Place], a: Region, b: Region) -> bool:
    shared = _tops(left, a.left_node_ids) & _tops(left, b.left_node_ids)
    shared |= _tops(right, a.right_node_ids) & _tops(right, b.right_node_ids)
    return any(map(_has_subgraphs, shared))


def _in_order(model: Model, nodes: set[Node]) -> list[Node]:
    return [node for node in model.graph.nodes if node in nodes]


def _as_one(result: Result, left: Mapping[str, Place], right: Mapping[str, Place], group: Sequence[Region]) -> Region:
    left_ids = [id for region in group for id in region.left_node_ids]
    right_ids = [id for region in group for id in region.right_node_ids]
    if len(group) == 1 and all(_is_top(left, id) for id in left_ids) and all(_is_top(right, id) for id in right_ids):
        return group[0]
    ours, theirs = _in_order(result.left, _tops(left, left_ids)), _in_order(result.right, _tops(right, right_ids))
    # A difference that lies on one side alone still needs both holders replaced.
    for pair in result.exact_pairs:
        a, b = left.get(pair.left_node_id), right.get(pair.right_node_id)
        if a and b and _has_subgraphs(a.top) and _has_subgraphs(b.top) and (a.top in ours or b.top in theirs):
            ours, theirs = _in_order(result.left, {*ours, a.top}), _in_order(result.right, {*theirs, b.top})
    boundaries = [boundary for region in group for boundary in region.boundary_mapping]
    for a_holder, b_holder in zip(filter(_has_subgraphs, ours), filter(_has_subgraphs, theirs), strict=False):
        if len(a_holder.outputs) == len(b_holder.outputs):
            boundaries += (Boundary("exit", *names) for names in zip(a_holder.outputs, b_holder.outputs, strict=True))
    return replace(
        min(group, key=lambda region: _WORST_FIRST.index(region.status)),
        left_node_ids=tuple(node.id for node in ours),
        right_node_ids=tuple(node.id for node in theirs),
        left_op_chain=tuple(node.op_type for node in ours),
        right_op_chain=tuple(node.op_type for node in theirs),
        boundary_mapping=tuple(dict.fromkeys(boundaries)),
    )
