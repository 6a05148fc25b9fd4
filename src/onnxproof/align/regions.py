"""Groups the nodes that have no exact partner into the smallest closed regions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnxproof.align.sweep import Sweep
from onnxproof.analysis.values import AnalysedNode, Value, is_right, is_small, node_of, tensors_of
from onnxproof.goals.attempt import GoalAttempt, NodeRegion, why_opaque
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Graph


class _Side:
    def __init__(self, graph: Graph, paired: Iterable[int]) -> None:
        self.graph, self.paired = graph, set(paired)
        self.producers = {name: place for place, node in enumerate(graph.nodes) for name in node.outputs if name}
        self.groups: dict[int, NodeRegion] = {}

    def cone(self, roots: Iterable[int | None]) -> set[int]:
        """The nodes from the roots upstream that are in no pair and no region yet."""
        found: set[int] = set()
        waiting = list(roots)
        while waiting:
            place = waiting.pop()
            if place is not None and place not in self.paired and place not in self.groups and place not in found:
                found.add(place)
                node = self.graph.nodes[place]
                waiting += [self.producers.get(name) for name in (*node.inputs, *node.captures)]
        return found


class _Grouping:
    def __init__(self, sweep: Sweep) -> None:
        self.left = _Side(sweep.kernel.left.graph, sweep.exact.pairs.values())
        self.right = _Side(sweep.kernel.right.graph, sweep.exact.pairs)
        self.groups: list[NodeRegion] = []

    def add(
        self, left: set[int], right: set[int], exit: tuple[str, str] | None, home: NodeRegion | None = None
    ) -> NodeRegion:
        if home is None:
            home = NodeRegion()
            self.groups.append(home)
        home.left |= left
        home.right |= right
        if exit and exit not in home.exits:
            home.exits.append(exit)
        self.left.groups |= dict.fromkeys(left, home)
        self.right.groups |= dict.fromkeys(right, home)
        return home

    def close_edge(self, left_name: str, right_name: str) -> None:
        left, right = (
            self.left.cone([self.left.producers.get(left_name)]),
            self.right.cone([self.right.producers.get(right_name)]),
        )
        if left or right:
            self.add(left, right, (left_name, right_name))

    def close_goal(self, attempt: GoalAttempt) -> None:
        assert attempt.value is not None and attempt.representative is not None
        value, representative = attempt.value, attempt.representative
        left = self.left.cone(node_of(one) for one in (value, representative) if not is_right(one))
        root = node_of(value) if is_right(value) else None
        right = self.right.cone([root])
        home = None if root is None else self.right.groups.get(root)
        if value.weight is not None and not left:  # Another use of a table that the right model stores.
            home = self.left.groups.get(-1 if (place := node_of(representative)) is None else place, home)
        exit = (representative.name, value.name) if is_right(value) else (value.name, representative.name)
        self.add(left, right, exit, home).outcomes.append(attempt)


def joined(groups: Sequence[NodeRegion]) -> list[NodeRegion]:
    """The groups, with all that are not proven as one, in the place of the first."""
    still_open = [found for found in groups if found.failures]
    whole = NodeRegion(
        {place for found in still_open for place in found.left},
        {place for found in still_open for place in found.right},
        [exit for found in still_open for exit in found.exits],
        [attempt for found in still_open for attempt in found.outcomes],
    )
    return [whole if found.failures else found for found in groups if not found.failures or found is still_open[0]]


def _position(value: Value | None, end: int) -> int:
    if value is None or not is_right(value):
        return -1
    return end if value.origin.node is None else value.origin.node


def group(sweep: Sweep, *, completed: bool) -> list[NodeRegion]:
    kernel, grouping = sweep.kernel, _Grouping(sweep)
    right_nodes, left_nodes = kernel.right.graph.nodes, kernel.left.graph.nodes
    goals: dict[int, list[GoalAttempt]] = {}
    place = 0
    for attempt in sweep.goals:
        if attempt.value is not None:
            place = max(_position(attempt.value, len(right_nodes)), 0) if is_right(attempt.value) else place
            goals.setdefault(place, []).append(attempt)
    for right in range(len(right_nodes) + 1):
        for attempt in goals.get(right, ()):
            grouping.close_goal(attempt)
        if right in sweep.exact.pairs:
            node, partner = right_nodes[right], left_nodes[sweep.exact.pairs[right]]
            for names in zip((*partner.inputs, *partner.captures), (*node.inputs, *node.captures), strict=False):
                grouping.close_edge(*names)
    if completed:
        for names in kernel.interface.outputs.items():
            grouping.close_edge(*names)
        unused = grouping.left.cone(range(len(left_nodes))), grouping.right.cone(range(len(right_nodes)))
        if any(unused):
            grouping.add(*unused, None)
    running = [attempt for attempt in sweep.goals if attempt.node is not None]
    for right in kernel.not_known_to_run:
        running.append(
            sweep.not_running.get(right) or GoalAttempt(node=right, reason=why_opaque(kernel.entered[right]))
        )
    for attempt in running:
        home = grouping.right.groups.get(-1 if attempt.node is None else attempt.node)
        if home is not None:
            home.outcomes.append(attempt)
    _join_what_lost_a_weight(kernel, grouping)
    _take_back_from_shapes(kernel, grouping)
    return _with_their_sources(kernel, grouping)


def _join_what_lost_a_weight(kernel: Kernel, grouping: _Grouping) -> None:
    """A fusion that drops its last operand, such as a bias, is proven equal to a part of what it replaces.

    The rest then fails just downstream, in nodes that are not to blame. The two regions are one.
    """

    def weights(*nodes: AnalysedNode) -> int:
        held = (value.weight for analysed in nodes for value in analysed.operands if value and value.weight)
        return sum(weight.dtype.is_float and max(weight.shape, default=1) > 1 for weight in held)

    for failed in [found for found in grouping.groups if found.failures]:
        # A node whose shape is read may lie in the region of that shape, though only the failed goal needs its values.
        unfolded = (node_of(value) for attempt in failed.failures for value in attempt.through if not is_right(value))
        places = failed.left.union(place for place in unfolded if place is not None)
        weighted = [analysed for place in sorted(places) if weights(analysed := kernel.baseline.nodes[place])]
        kept = weights(*(kernel.entered[place] for place in failed.right & kernel.entered.keys()))
        if weights(*weighted) <= kept:
            continue
        first = weighted[0]
        if not kept or not any(is_heavy(value) for value in first.outputs if value):
            before = (grouping.left.groups.get(grouping.left.producers.get(name, -1)) for name in first.node.inputs)
            fused = next((found for found in before if found and found.right and not found.failures), None)
            if fused is not None:
                grouping.groups.remove(fused)
                grouping.add(fused.left, fused.right, None, failed).outcomes += fused.outcomes


def _take_back_from_shapes(kernel: Kernel, grouping: _Grouping) -> None:
    """A region that has proven only shapes says nothing of its floats. They go to the failed region that reads them."""

    def has_floats(analysed: AnalysedNode | None) -> bool:
        return analysed is not None and any(value and len(value.element) > 1 for value in analysed.outputs)

    def is_of_shapes(found: NodeRegion) -> bool:
        return not found.failures and not any(one.value and one.value.symbols for one in found.outcomes)

    sides = (grouping.left, dict(enumerate(kernel.baseline.nodes))), (grouping.right, kernel.entered)
    for failed in [found for found in grouping.groups if found.failures]:
        for (side, analyses), own in zip(sides, (failed.left, failed.right), strict=True):
            waiting = list(own)
            while waiting:
                for place in map(side.producers.get, side.graph.nodes[waiting.pop()].inputs):
                    home = None if place is None else side.groups.get(place)
                    if place is not None and home and is_of_shapes(home) and has_floats(analyses.get(place)):
                        (home.left if side is grouping.left else home.right).discard(place)
                        own.add(place)
                        side.groups[place] = failed
                        waiting.append(place)


def _with_their_sources(kernel: Kernel, grouping: _Grouping) -> list[NodeRegion]:
    """Gives each failed region the index tensors that only the right model has, and joins regions that share one.

    Such a tensor is never a cut, so a fault in it shows in each of its consumers, and in none of its own nodes.
    """
    failed = [found for found in grouping.groups if found.failures]
    values = tensors_of(value for analysed in kernel.baseline.nodes for value in analysed.outputs) if failed else ()
    on_the_left = {value.identity for value in values if not value.symbols}
    side, owners = grouping.right, dict[int, NodeRegion]()

    def is_own_index(place: int | None) -> bool:
        analysed = None if place is None or place in side.paired else kernel.entered.get(place)
        made = [
            value for value in (analysed.outputs if analysed else ()) if value and value.element and not value.symbols
        ]
        return any(not is_small(v.shape or ()) and not v.weight and v.identity not in on_the_left for v in made)

    for found in failed:
        waiting, seen = list(found.right), set[int]()
        while waiting:
            for place in map(side.producers.get, side.graph.nodes[waiting.pop()].inputs):
                if place is not None and place not in seen and is_own_index(place):
                    seen.add(place)
                    waiting.append(place)
        home = next((owners[place] for place in sorted(seen) if place in owners), found)
        if home is not found:
            home.left |= found.left
            home.exits += found.exits
            home.outcomes += found.outcomes
            grouping.groups.remove(found)
        for place in seen | found.right:
            side.groups.get(place, home).right.discard(place)
            home.right.add(place)
            side.groups[place] = home
        owners |= dict.fromkeys(seen, home)
    return [found for found in grouping.groups if found.left or found.right or found.outcomes]
