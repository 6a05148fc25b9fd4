"""Rebuilds each region from the two graphs, with the values that are equal on entry to it."""

from __future__ import annotations

from collections.abc import Hashable

from onnxproof.model.graph import Weight
from onnxproof.result import Boundary, Region, Result
from onnxproof.rules.graphs import GraphIndex
from onnxproof.rules.pattern import Rewrite, Side


class Pairing:
    """Regions are taken in order. The exits of one count only for those after it."""

    def __init__(self, result: Result) -> None:
        left, right = result.left.graph, result.right.graph
        mapping = result.configuration.get("mapping", {})
        offered = {port.name for port in right.inputs}
        shared = {p.name: name for p in left.inputs if (name := mapping.get(p.name, p.name)) in offered}
        kept: dict[str, Weight] = {name: value for name, value in left.defaults.items() if name not in shared}
        self._left = GraphIndex(left, {**left.constants, **kept})
        kept = {name: value for name, value in right.defaults.items() if name not in shared.values()}
        self._right = GraphIndex(right, {**right.constants, **kept})
        self._parents: dict[Hashable, Hashable] = {}
        for names in shared.items():
            self._join(*names)
        for pair in result.exact_pairs:
            outputs = self._left.nodes[pair.left_node_id].outputs, self._right.nodes[pair.right_node_id].outputs
            for names in zip(*outputs, strict=False):
                if all(names):
                    self._join(*names)

    def _find(self, graph: GraphIndex, name: str) -> Hashable:
        weight = graph.constant(name)
        key: Hashable = weight.digest if weight else (graph is self._left, graph.origin(name))
        while key in self._parents:
            parent = self._parents[key]
            self._parents[key] = self._parents.get(parent, parent)
            key = parent
        return key

    def _join(self, left: str, right: str, graph: GraphIndex | None = None) -> None:
        a, b = self._find(self._left, left), self._find(graph or self._right, right)
        if a != b and not (isinstance(a, str) and isinstance(b, str)):  # Unequal constants stay unequal.
            self._parents |= {a: b} if isinstance(b, str) else {b: a}

    def _graph_after(self, region: Region, exit: Boundary) -> GraphIndex | None:
        """A region without right nodes may end at an earlier left value. None if the name leaves that open."""
        if region.right_node_ids or exit.right not in self._left.names or exit.right == exit.left:
            return self._right
        if exit.right not in self._right.names:
            return self._left
        own, other = (self._find(graph, exit.right) for graph in (self._left, self._right))
        if own == other or other == self._find(self._left, exit.left):
            return self._right
        return self._left if exit.right in self._read_by(region) else None

    def _is_at_top_level(self, region: Region) -> bool:
        left, right = self._left.nodes.keys(), self._right.nodes.keys()
        return left >= set(region.left_node_ids) and right >= set(region.right_node_ids)

    def _read_by(self, region: Region) -> set[str]:
        return {name for id in region.left_node_ids for name in self._left.nodes[id].inputs}

    def rewrites(self, region: Region) -> list[Rewrite]:
        """The region in both directions. None unless it has one exit, at which both sides have the same layout."""
        if not self._is_at_top_level(region):
            return []
        read = self._read_by(region)
        for entry in region.boundary_mapping:
            if entry.role == "entry" and entry.right and entry.left in read:
                self._join(entry.left, entry.right)
        exits = [boundary for boundary in region.boundary_mapping if boundary.role == "exit"]
        graph = self._graph_after(region, exits[0]) if len(exits) == 1 and not exits[0].layout else None
        if graph is None:
            return []
        left = Side(self._left, [self._left.nodes[id] for id in region.left_node_ids], exits[0].left)
        right = Side(graph, [self._right.nodes[id] for id in region.right_node_ids], exits[0].right)

        def same(a: str, b: str) -> bool:
            return self._find(left.graph, a) == self._find(right.graph, b)

        return [Rewrite(left, right, same), Rewrite(right, left, lambda a, b: same(b, a))]

    def pass_through(self, region: Region) -> None:
        for exit in region.boundary_mapping:
            if exit.role == "exit" and not exit.layout and (graph := self._graph_after(region, exit)):
                self._join(exit.left, exit.right, graph)
