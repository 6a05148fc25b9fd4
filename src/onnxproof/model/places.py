"""Names the nodes of subgraphs, so that a report can point into a branch or a loop."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxproof.model.graph import Graph, Node
from onnxproof.model.scopes import FreshNames, all_graphs, subgraphs


class Place(NamedTuple):
    id: str  # Unique in the whole model.
    node: Node
    graph: Graph  # The one that lists it.
    top: Node  # The node of the main graph that it is, or lies in.


def places(main: Graph) -> Mapping[str, Place]:
    """Every node by its id, each before those within it.

    An inner node goes by its name if no other node has that, and else by a path such as `If#0/then_branch/Relu#2`.
    """
    uses = Counter(node.id for graph in all_graphs(main) for node in graph.nodes)
    fresh = FreshNames(uses)

    def within(outer: Place) -> Iterator[Place]:
        yield outer
        for name, attribute in sorted(outer.node.attributes.items()):
            for graph in subgraphs({name: attribute}):
                for node in graph.nodes:
                    is_named = uses[node.id] == 1 and not re.fullmatch(r"\w+#\d+", node.id)
                    own = node.id if is_named else fresh(f"{outer.id}/{name}/{node.id}")
                    yield from within(Place(own, node, graph, outer.top))

    return {place.id: place for node in main.nodes for place in within(Place(node.id, node, main, node))}
