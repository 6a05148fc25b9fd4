"""The rules for names within one graph: defined once, defined somewhere, and not in terms of themselves."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnxproof.errors import counted, quote
from onnxproof.model.findings import Findings
from onnxproof.model.graph import Attribute, Graph, Node

_SHOWN_OF_A_CYCLE = 6


@dataclass(frozen=True)
class Names:
    """The names that a graph or a function lists, as written."""

    inputs: Sequence[str]
    initializers: Sequence[str]
    node_outputs: Sequence[Sequence[str]]
    outputs: Sequence[str]
    hints: Sequence[str]

    def positions(self) -> dict[str, int]:
        """The index of the node that defines each value, or -1 for what is there from the start."""
        positions = {name: index for index, outputs in enumerate(self.node_outputs) for name in outputs}
        positions.update(dict.fromkeys([*self.inputs, *self.initializers], -1))
        positions.pop("", None)
        return positions


def check_definitions(names: Names, where: str, *, positional_outputs: bool) -> Findings:
    findings = Findings()
    inputs, initializers, outputs = Counter(names.inputs), Counter(names.initializers), Counter(names.outputs)
    results = Counter(name for listed in names.node_outputs for name in listed if name)
    times = {*inputs.values(), *outputs.values(), *results.values()}
    if results and outputs and len(times) == 1 and (copies := times.pop()) > 1:
        whole = f"every input, output and node appears {copies} times: the graph was appended to itself"
        findings.error("appended-graph", f"duplicate definitions{where}: {whole}", copies)
    for kind, counts in (("input", inputs), ("initializer", initializers), ("node output", results)):
        for name, count in repeated(counts):
            message = f"duplicate {kind}{where}: {quote(name)} is defined {count} times"
            findings.error(f"duplicate-{kind.replace(' ', '-')}", message, count)
    for kind, counts in (("input", inputs), ("initializer", initializers), ("output", outputs)):
        if "" in counts:
            findings.error("unnamed-value", f"an {kind}{where} has no name", counts[""])
    for name in results:
        if name in inputs or name in initializers:
            first = "an input" if name in inputs else "an initializer"
            findings.error("redefined-value", f"node output {quote(name)}{where} is already defined as {first}", 2)
    if not positional_outputs:  # A body may well return one value in two places.
        for name, count in repeated(outputs):
            findings.defect("duplicate-output", f"duplicate output: {quote(name)} is listed {count} times", count)
    for name, count in repeated(Counter(names.hints)):
        message = f"duplicate value_info{where}: {quote(name)} is listed {count} times"
        findings.defect("duplicate-value-info", message, count)
    return findings


def check_uses(
    nodes: Sequence[Node], outputs: Sequence[str], defined: Mapping[str, int], where: str, findings: Findings
) -> None:
    """For a graph with nothing around it. What a subgraph lacks arrives here among the captures."""
    readers: dict[str, list[Node]] = {}
    for node in nodes:
        for name in node.inputs + node.captures:
            if name and name not in defined:
                readers.setdefault(name, []).append(node)
    for name, (first, *others) in readers.items():
        reader = f"{'' if name in first.inputs else 'a subgraph of '}node {quote(first.id)}{where}"
        more = f" ({counted(len(others), 'more use')})" if others else ""
        findings.error("undefined-value", f"{reader} reads {quote(name)}, which is undefined{more}", 1 + len(others))
    for name in dict.fromkeys(outputs):
        if name and name not in defined:
            findings.error("undefined-value", f"output {quote(name)}{where} is undefined: no node produces it")


def sort_nodes(nodes: list[Node], positions: Mapping[str, int], where: str, findings: Findings) -> list[Node]:
    """The topological order that is closest to the given one."""
    sources = [[at for name in node.inputs + node.captures if (at := positions.get(name, -1)) >= 0] for node in nodes]
    early = sum(max(before, default=-1) >= index for index, before in enumerate(sources))
    if not early:
        return nodes
    waiting = [len(before) for before in sources]
    readers: list[list[int]] = [[] for _ in nodes]
    for index, before in enumerate(sources):
        for source in before:
            readers[source].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) == len(nodes):
        message = f"nodes{where} are not in topological order: {counted(early, 'node')} placed ahead of an input"
        findings.defect("unsorted-nodes", message, early)
        return [nodes[index] for index in order]
    for cycle in _cycles(sources, waiting):
        shown = [quote(nodes[index].id) for index in cycle[:_SHOWN_OF_A_CYCLE]]
        path = " -> ".join([*shown, shown[0] if len(shown) == len(cycle) else "..."])
        findings.error("cycle", f"a cycle of {counted(len(cycle), 'node')}{where}: {path}", len(cycle))
    return nodes


def subgraphs(attributes: Mapping[str, Attribute]) -> Iterator[Graph]:
    for value in attributes.values():
        if isinstance(value, Graph):
            yield value
        elif isinstance(value, tuple) and value and isinstance(value[0], Graph):
            yield from (item for item in value if isinstance(item, Graph))


def all_graphs(graph: Graph) -> Iterator[Graph]:
    """The graph and those within it."""
    yield graph
    for node in graph.nodes:
        for inner in subgraphs(node.attributes):
            yield from all_graphs(inner)


def defined_names(graph: Graph) -> list[str]:
    results = [name for node in graph.nodes for name in node.outputs if name]
    return [*(port.name for port in graph.inputs), *graph.constants, *results]


def captures_of(attributes: Mapping[str, Attribute]) -> tuple[str, ...]:
    """The outer values that these subgraphs read. Attributes go by name, as their order in a file means nothing."""
    captures: dict[str, None] = {}
    for graph in subgraphs(dict(sorted(attributes.items()))):
        local = {"", *defined_names(graph)}
        used = [name for node in graph.nodes for name in node.inputs + node.captures]
        used += [port.name for port in graph.outputs]
        captures.update((name, None) for name in used if name not in local)
    return tuple(captures)


class FreshNames:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = dict.fromkeys(taken, 1)

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}~{self._taken[wanted]}"
        self._taken[name] = 1
        return name


def repeated(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return [(name, count) for name, count in counts.items() if count > 1 and name]


def _cycles(sources: Sequence[Sequence[int]], waiting: Sequence[int]) -> Iterator[list[int]]:
    """Disjoint cycles, in the direction of the data. Each waiting node reads another, so a walk back must repeat."""
    seen: set[int] = set()
    for start in range(len(sources)):
        walk, index = [], start
        while waiting[index] and index not in seen:
            seen.add(index)
            walk.append(index)
            index = next(source for source in sources[index] if waiting[source])
        if index in walk:
            yield [index, *reversed(walk[walk.index(index) + 1 :])]
