"""Splices and compares in turn, until the result is proven."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import ModelProto

from onnxproof.errors import InputError
from onnxproof.model.graph import Model
from onnxproof.model.load import Source
from onnxproof.remedy import protos
from onnxproof.remedy.repair.splice import spliced
from onnxproof.remedy.session import Candidate, Session
from onnxproof.remedy.wiring import Wiring, rename_values
from onnxproof.result import Region, Result

# A region can fail for what its neighbours do. While no fewer fail than before, those this many nodes away go too.
_REACHES = (0, 1, 4, 16, 64)
_MOST_ROUNDS = 12  # Each is a whole comparison.


@dataclass(frozen=True)
class Restoration:
    candidate: Candidate  # The last that was tried.
    regions: tuple[Region, ...]  # Each as it was in the comparison that led to putting it back.
    is_baseline: bool = False  # No part of the right model could be kept.


def restore(session: Session, left: Source, candidate: Candidate) -> Restoration:
    if candidate.result.proven:
        return Restoration(candidate, ())
    first = candidate.result
    baseline = _editable(left, first.left)
    right = _editable(candidate.path, first.right)
    working: Source = left
    theirs, ours = protos.default_opset(right), protos.default_opset(baseline)
    needs_inlining = protos.inlinable_functions(baseline) or protos.inlinable_functions(right)
    if needs_inlining or (theirs and ours and theirs != ours):
        # Nodes can be copied only between plain graphs of one opset. The proof that counts is still against `left`.
        baseline, right = protos.inlined(baseline), protos.inlined(right)
        if theirs and ours and theirs != ours:
            baseline = protos.in_opset(baseline, theirs)
        working = session.save(protos.read_proto(baseline))
        path = session.save(right)
        candidate = Candidate(path, session.compare(working, path))
    found = _rounds(session, working, Wiring(baseline), candidate)
    if found is not None and working is not left:
        path = found.candidate.path
        found = Restoration(Candidate(path, session.compare(left, path)), found.regions)
    if found is not None and found.candidate.result.proven:
        return found
    whole = protos.read_proto(left, first.left)
    rename_values(whole.graph, first.configuration["mapping"])
    path = session.save(whole)
    return Restoration(Candidate(path, session.compare(left, path)), first.regions, is_baseline=True)


def _editable(source: Source, model: Model) -> ModelProto:
    proto = protos.read_proto(source, model)
    protos.drop_stored_inputs(proto)
    return proto


def _rounds(session: Session, left: Source, wiring: Wiring, candidate: Candidate) -> Restoration | None:
    restored: list[Region] = []
    level, before = 0, None
    for number in range(1, _MOST_ROUNDS + 1):
        result = candidate.result
        if result.proven:
            return Restoration(candidate, tuple(restored))
        failed = [region for region in result.regions if region.status != "proven"]
        if before is not None and len(failed) >= before:
            level += 1
        if level == len(_REACHES):
            break
        before, regions = len(failed), _with_neighbours(result, failed, _REACHES[level])
        session.announce(f"repairing, round {number}")
        right = Wiring(_editable(candidate.path, result.right))
        try:
            path = session.save(spliced(result, wiring, right, regions, declarations=level > 0 or not failed))
            repaired = Candidate(path, session.compare(left, path))
        except InputError:  # The pieces do not fit together, so the next round takes more.
            continue
        if restored:  # The first candidate is the caller's.
            session.discard(candidate.path)
        candidate = repaired
        restored += regions
    return Restoration(candidate, tuple(restored)) if candidate.result.proven else None


def _with_neighbours(result: Result, failed: Sequence[Region], reach: int) -> list[Region]:
    left = _around(result.left, {one for region in failed for one in region.left_node_ids}, reach)
    right = _around(result.right, {one for region in failed for one in region.right_node_ids}, reach)
    return [
        region
        for region in result.regions
        if region.status != "proven" or left.intersection(region.left_node_ids) or right & {*region.right_node_ids}
    ]


def _around(model: Model, node_ids: set[str], reach: int) -> set[str]:
    """The nodes that are at most `reach` edges from these, upstream or downstream."""
    nodes = model.graph.nodes
    producer = {name: node.id for node in nodes for name in node.outputs if name}
    edges = [(producer[name], node.id) for node in nodes for name in (*node.inputs, *node.captures) if name in producer]
    for _ in range(reach):
        node_ids = node_ids.union(*(edge for edge in edges if not node_ids.isdisjoint(edge)))
    return node_ids
