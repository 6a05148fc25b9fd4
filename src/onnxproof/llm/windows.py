"""The part of each graph that a language model is shown at a mismatch, and the anchors that it may name."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from onnxproof.analysis.values import Value
from onnxproof.model.graph import Graph, Weight

_MOST_CANDIDATES = 6  # The earliest ones. The model may still name any other pair.


class Side:
    """One graph. Values get short ids by position, so that no answer depends on a name."""

    def __init__(self, letter: str, graph: Graph, scope: Mapping[str, Value | Weight]) -> None:
        self.graph, self.scope = graph, scope
        self.ids = {port.name: f"{letter}in{place}" for place, port in enumerate(graph.inputs)}
        self.producers: dict[str, int] = {}
        self.consumers: dict[str, list[int]] = {}
        for place, node in enumerate(graph.nodes):
            for slot, name in enumerate(node.outputs):
                if name:
                    self.ids[name] = f"{letter}{place}" + (f".{slot}" if len(node.outputs) > 1 else "")
                    self.producers[name] = place
            for name in dict.fromkeys(self.reads(place)):
                self.consumers.setdefault(name, []).append(place)

    def reads(self, place: int) -> list[str]:
        node = self.graph.nodes[place]
        return [name for name in (*node.inputs, *node.captures) if name]

    def writes(self, places: Iterable[int]) -> list[str]:
        return [name for place in places for name in self.graph.nodes[place].outputs if name]

    def parents(self, place: int) -> list[int]:
        return [self.producers[name] for name in self.reads(place) if name in self.producers]

    def holds_data(self, name: str) -> bool:
        """False for what follows from sizes and constants alone, which needs no anchor."""
        held = self.scope.get(name)
        return not isinstance(held, Weight) and (held is None or bool(held.symbols) or not held.element)

    def downstream(self, names: Iterable[str], hops: int, barred: Collection[int] = ()) -> set[int]:
        found: set[int] = set()
        for _ in range(hops):
            reached = {place for name in names for place in self.consumers.get(name, ()) if place not in barred}
            names = list(filter(self.holds_data, self.writes(reached - found)))
            found |= {self.producers[name] for name in names}
            if not names:
                break
        return found

    def upstream(self, name: str, first: int) -> set[str]:
        """What a value is computed from, by the nodes from position `first` on."""
        found, waiting = set(), [name]
        while waiting:
            name = waiting.pop()
            if name not in found and self.producers.get(name, -1) >= first:
                found.add(name)
                waiting += self.reads(self.producers[name])
        return found

    def readiest(self, places: Collection[int], settled: Collection[int]) -> list[int]:
        """The nodes, in order of how long a chain of unsettled nodes each must wait for."""
        depths: list[int] = []
        for place in range(max(places, default=-1) + 1):
            waits = place not in settled and any(map(self.holds_data, self.writes([place])))
            depths.append(1 + max((depths[parent] for parent in self.parents(place)), default=0) if waits else 0)
        return sorted(places, key=lambda place: (depths[place], place))

    def resolve(self, word: str, names: Collection[str]) -> str | None:
        """The value among `names` that an answer means, by its id or else by its node's."""
        by_id = [name for name in names if self.ids[name].lower() == word.lower()]
        by_node = [n for n in names if n in self.producers and self.graph.nodes[self.producers[n]].id == word]
        found = by_id or by_node
        return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class Window:
    left: Side
    right: Side
    entries: tuple[str, ...]  # Left names of the values that both models have, and from which the right nodes start.
    left_nodes: tuple[int, ...]
    right_nodes: tuple[int, ...]
    shared: Mapping[str, str]  # From right names to the left ones that they are known to equal.
    outputs: Mapping[str, str]  # From left names to right ones.

    @property
    def left_values(self) -> list[str]:
        """An entry is an anchor where the right nodes, taken together, do nothing."""
        return [*filter(self.left.holds_data, self.left.writes(self.left_nodes)), *self.entries]

    @property
    def right_values(self) -> list[str]:
        return [n for n in self.right.writes(self.right_nodes) if self.right.holds_data(n) and n not in self.shared]

    def may_be_equal(self, left: str, right: str) -> bool:
        a, b = self.left.scope.get(left), self.right.scope.get(right)
        if not (isinstance(a, Value) and isinstance(b, Value)) or a.shape is None or b.shape is None:
            return True
        if a.any_rank or b.any_rank:
            return a.dtype is b.dtype
        if a.dtype is not b.dtype or len(a.shape) != len(b.shape):
            return False
        return all(m.data == n.data for m, n in zip(a.shape, b.shape, strict=True) if m.is_const and n.is_const)

    def candidates(self) -> list[tuple[str, str]]:
        """Pairs of one type and shape. Those that are used alike come first, and among them the nearest."""
        lefts = [(name, _uses(self.left, name)) for name in self.left_values]
        rights = [(name, _uses(self.right, name)) for name in self.right_values]
        scored = []
        for i, (left, left_uses) in enumerate(lefts):
            for j, (right, right_uses) in enumerate(rights):
                if self.may_be_equal(left, right):
                    alike = len(left_uses & right_uses) / max(len(left_uses | right_uses), 1)
                    alike += self.outputs.get(left) == right
                    scored.append((-alike, j, i, left, right))
        return [(left, right) for *_, left, right in sorted(scored)[:_MOST_CANDIDATES]]


def _uses(side: Side, name: str) -> set[str]:
    """The operators that read a value, and the stored tensors beside it."""
    found = set()
    for place in side.consumers.get(name, ()):
        weights = (side.graph.constants.get(other) for other in side.reads(place))
        found |= {side.graph.nodes[place].operator, *(weight.digest for weight in weights if weight)}
    return found
