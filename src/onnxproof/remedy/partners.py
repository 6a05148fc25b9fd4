"""The pairs of values that a comparison proved equal, or took to be so at the exit of a region that is not proven."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from onnxproof.model.graph import Model
from onnxproof.remedy.wiring import Wiring
from onnxproof.result import Boundary, Region, Result


def interface_name(result: Result, left_name: str) -> str:
    """What the right model calls an input or output of the left one."""
    return str(result.configuration["mapping"].get(left_name, left_name))


def exits(region: Region, left: Wiring, right: Wiring) -> list[Boundary]:
    """Those at which both graphs can be cut. A value inside a function's body is not among them."""
    found = (one for one in region.boundary_mapping if one.role == "exit")
    return [one for one in found if one.left in left and one.right in right]


def skipped_exits(result: Result, region: Region, left: Wiring, right: Wiring) -> list[Boundary]:
    """Where the right model only skips nodes, an exit names two left values. These name the second's partner."""
    own = places(result.right, right, region.right_node_ids)
    loose = [one for one in region.boundary_mapping if one.role == "exit" and right.producer.get(one.right) not in own]
    loose = [one for one in loose if one.left in left and one.right in left]
    known = {one.left: one for one in reversed(partners(result, left, right))} if loose else {}
    return [replace(known[one.right], role="exit", left=one.left) for one in loose if one.right in known]


def partners(result: Result, left: Wiring, right: Wiring) -> list[Boundary]:
    """All of them, the surest first. A value may have several partners."""
    found = [Boundary("entry", port.name, interface_name(result, port.name)) for port in result.left.graph.inputs]
    found += _of_exact_pairs(result)
    for region in sorted(result.regions, key=lambda one: (one.status != "proven", not one.right_node_ids)):
        found += exits(region, left, right)
    found += _two_sided_entries(result)
    first: dict[tuple[str, str], Boundary] = {}
    for one in found:
        if one.left in left and one.right in right:
            first.setdefault((one.left, one.right), one)
    return list(first.values())


def _of_exact_pairs(result: Result) -> Iterator[Boundary]:
    left, right = ({node.id: node for node in model.graph.nodes} for model in (result.left, result.right))
    for pair in result.exact_pairs:
        a, b = left[pair.left_node_id], right[pair.right_node_id]
        yield from (Boundary("exit", *names) for names in zip(a.outputs, b.outputs, strict=False))


def _two_sided_entries(result: Result) -> Iterator[Boundary]:
    """An entry that only the right side reads is listed too, under a name that need not be the left model's."""
    nodes = {node.id: node for node in result.left.graph.nodes}
    for region in result.regions:
        read = {name for one in region.left_node_ids for name in (*nodes[one].inputs, *nodes[one].captures)}
        entries = [one for one in region.boundary_mapping if one.role == "entry"]
        read -= {one.left for one in entries if not one.right}
        yield from (one for one in entries if one.left in read)


def places(model: Model, wiring: Wiring, node_ids: Iterable[str]) -> set[int]:
    """Where these nodes of a report are in the graph."""
    wanted = set(node_ids)
    made = (name for node in model.graph.nodes if node.id in wanted for name in node.outputs)
    return {wiring.producer[name] for name in made if name in wiring.producer}
