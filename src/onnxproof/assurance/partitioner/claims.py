"""Which partition each node goes to, and in which order the partitions run."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import TYPE_CHECKING

from onnxproof.assurance.discrepancy import listed
from onnxproof.assurance.plan import Partition, Plan
from onnxproof.assurance.protos import node_ids, stored_names
from onnxproof.errors import counted, quote

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_LONGEST_ADVICE = 12  # Nodes.


@dataclass(frozen=True)
class Share:
    """The nodes of one partition, by id, in the order of the model."""

    partition: Partition
    nodes: dict[str, NodeProto]
    redundant: list[str]

    def reads(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.nodes.values() for name in reads(node)))

    def results(self) -> dict[str, str]:
        """The node that computes each value."""
        return {name: id for id, node in self.nodes.items() for name in node.output if name}


def bodies(node: NodeProto) -> list[GraphProto]:
    return [body for a in node.attribute for body in ([a.g] if a.HasField("g") else a.graphs)]


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and the outer values that its subgraphs use."""
    names = list(node.input)
    for body in bodies(node):
        own = {*(port.name for port in body.input), *stored_names(body), *(o for n in body.node for o in n.output)}
        used = [*(name for inner in body.node for name in reads(inner)), *(port.name for port in body.output)]
        names += [name for name in used if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def allot(graph: GraphProto, plan: Plan) -> list[Share]:
    """In running order. Raises InputError for a plan that does not fit the model."""
    nodes = dict(zip(node_ids(graph), graph.node, strict=True))
    owners: dict[str, Partition] = {}
    for partition in plan.partitions:
        for pattern in partition.nodes:
            for id in _matching(plan, partition, "nodes", pattern, list(nodes)):
                if (other := owners.setdefault(id, partition)) is not partition:
                    both = f"{quote(other.name)} and, through {quote(pattern)}, by {quote(partition.name)}"
                    raise plan.error(f"the node {quote(id)} is claimed twice: by {both}")
    left_out = [id for id in nodes if id not in owners]
    rest = next((partition for partition in plan.partitions if partition.rest), None)
    if rest:
        owners |= dict.fromkeys(left_out, rest)
    elif left_out:
        advice = "list them, or give one partition `rest = true`"
        raise plan.error(f"leaves out {counted(len(left_out), 'node')}: {listed(left_out, 8)}; {advice}")
    shares = []
    for partition in plan.partitions:
        own = {id: node for id, node in nodes.items() if owners[id] is partition}
        if not own:
            raise plan.error(f"partition {quote(partition.name)} takes the rest, but that matches no node")
        shares.append(Share(partition, own, _redundant(plan, partition, {id: owners[id] for id in nodes})))
    return _in_running_order(plan, shares)


def _matching(plan: Plan, partition: Partition, key: str, pattern: str, ids: Sequence[str]) -> list[str]:
    """A name that looks like a glob means itself, if the model has it."""
    if found := [pattern] if pattern in ids else [id for id in ids if fnmatchcase(id, pattern)]:
        return found
    close = difflib.get_close_matches(pattern, ids, 1)
    advice = f"did you mean {quote(close[0])}?" if close else f"the model has {listed(ids)}"
    raise plan.error(f"partition {quote(partition.name)}: {key}: {quote(pattern)} matches no node; {advice}")


def _redundant(plan: Plan, partition: Partition, owners: dict[str, Partition]) -> list[str]:
    chosen = set()
    for pattern in partition.redundant:
        found = _matching(plan, partition, "redundant", pattern, list(owners))
        if not (own := [id for id in found if owners[id] is partition]):
            elsewhere = f"{quote(found[0])} belongs to {quote(owners[found[0]].name)}"
            subject = f"partition {quote(partition.name)}: redundant: {quote(pattern)}"
            raise plan.error(f"{subject} matches no node of this partition; {elsewhere}")
        chosen.update(own)
    return [id for id in owners if id in chosen]


def _in_running_order(plan: Plan, shares: list[Share]) -> list[Share]:
    """That of the plan, as far as the data allows."""
    by_name = {share.partition.name: share for share in shares}
    makers = {value: (name, id) for name, share in by_name.items() for value, id in share.results().items()}
    needs: dict[str, dict[str, list[str]]] = {name: {} for name in by_name}  # The nodes, by their partition.
    for name, share in by_name.items():
        for source, id in (makers[value] for value in share.reads() if value in makers):
            if source != name:
                needs[name].setdefault(source, []).append(id)
    waiting, order = list(by_name), []
    while waiting:
        ready = next((name for name in waiting if needs[name].keys().isdisjoint(waiting)), None)
        if ready is None:
            raise plan.error(_cycle(waiting, needs, by_name))
        waiting.remove(ready)
        order.append(by_name[ready])
    return order


def _cycle(waiting: list[str], needs: dict[str, dict[str, list[str]]], shares: dict[str, Share]) -> str:
    walk = [waiting[0]]
    while walk[-1] not in walk[:-1]:
        walk.append(next(source for source in needs[walk[-1]] if source in waiting))
    links, advice = [], "move those nodes, or split a partition in two, which may name the same platform"
    for name, source in pairwise(walk[walk.index(walk[-1]) :]):
        ids = list(dict.fromkeys(needs[name][source]))
        links.append(f"{quote(name)} needs {listed(ids)} from {quote(source)}")
        if all(shares[source].nodes[id].op_type in ("Constant", "Identity") for id in ids):
            advice = f"Constant and Identity nodes count too: claim {listed(ids, _LONGEST_ADVICE)} for {quote(name)}"
    return f"the partitions depend on each other in a cycle: {', and '.join(links)}; {advice}"
