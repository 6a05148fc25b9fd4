"""Describes regions and exact pairs for the report."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from onnxproof.algebra.text import show
from onnxproof.align.bodies import differing_inner_nodes
from onnxproof.align.sweep import Sweep
from onnxproof.align.views import describe
from onnxproof.analysis.branches import INTERNAL
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.diagnose.equations import equations_of
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.goals.limits import MOST_REGIONS_WRITTEN_OUT
from onnxproof.kernel.kernel import Kernel
from onnxproof.result import Boundary, ExactPair, ProofDetails, Rearrangement, Region, Rounding, Status
from onnxproof.smt.solver import query_name

_LONGEST_REASON = 160  # Characters.
_ONE_TERM = "both sides are one term as the encodings give them, before any simplification"
_STORED_FACT = "the evidence is a fact about stored constants, which is checked with numpy at every index"


def exact_pairs(sweep: Sweep) -> tuple[ExactPair, ...]:
    pairs = []
    for right, left in sorted(sweep.exact.pairs.items()):
        a, b = sweep.kernel.left.graph.nodes[left], sweep.kernel.right.graph.nodes[right]
        reason = "same operator, attributes and inputs"
        if (a.opset, a.attributes) != (b.opset, b.attributes) and written_meaning(a) != written_meaning(b):
            reason = "same meaning under each model's opset, and same inputs"
        if a.domain == INTERNAL:
            reason = "the same branch is taken, on the same condition"
        pairs.append(ExactPair(a.id, b.id, reason))
    return tuple(pairs)


def describe_region(sweep: Sweep, region: NodeRegion, index: int, *, relative: bool, structural: bool) -> Region:
    kernel = sweep.kernel
    left = [kernel.left.graph.nodes[place] for place in sorted(region.left)]
    right = [kernel.right.graph.nodes[place] for place in sorted(region.right)]
    status: Status = "proven"
    if region.failures:
        rejoined = all(_shapes_agree(sweep, attempt) for attempt in region.failures)
        status = "structural" if rejoined and structural else "unresolved"
    accepted = [attempt.accepted for attempt in region.outcomes if attempt.accepted is not None]
    proofs = [one.proof for one in accepted if one.proof is not None]
    conditions = (
        c for place in sorted(region.right) if place in kernel.entered for c in kernel.entered[place].conditions
    )
    nodes = [kernel.baseline.nodes[place] for place in sorted(region.left)]
    nodes += [kernel.entered[place] for place in sorted(region.right) if place in kernel.entered]
    asked = [*(one.queries for one in accepted), *map(kernel.queries_of, nodes)]
    without_query = ""
    if status == "proven" and not any(asked):
        is_stored = any(proof.replacements or proof.lemmas for proof in proofs)
        without_query = _STORED_FACT if is_stored else _ONE_TERM
    equations = equations_of(kernel, region) if index < MOST_REGIONS_WRITTEN_OUT or region.failures else []
    details = ProofDetails(
        reason=_reason(kernel, region),
        identities=tuple(equation.text for equation in equations),
        side_conditions=tuple(dict.fromkeys(f"{c.text}: {show(c.claim, 200)}" for c in conditions)),
        roundings=tuple(_roundings(kernel, region.outcomes)),
        queries=tuple(dict.fromkeys(query_name(text) for queries in asked for text in queries)),
        without_query=without_query,
        unrolled=any(lemma.rule.startswith("unroll") for proof in proofs for lemma in proof.lemmas),
        relative=relative and status == "proven",
    )
    layouts = {o.value.name: describe(o.view) for o in region.outcomes if o.value is not None}
    rearranged = {o.value.name: _rearrangement(o) for o in region.outcomes if o.value is not None}
    exits = [Boundary("exit", a, b, layouts.get(b, ""), rearranged.get(b)) for a, b in region.exits]
    anchor = region.exits[0] if region.exits else (None, None)
    chosen = region.outcomes[0] if region.outcomes else GoalAttempt()
    inner_left, inner_right = differing_inner_nodes(sweep, region)
    return Region(
        index,
        status,
        (*(node.id for node in left), *inner_left),
        (*(node.id for node in right), *inner_right),
        tuple(node.op_type for node in (*left, *inner_left.values())),
        tuple(node.op_type for node in (*right, *inner_right.values())),
        anchor[0],
        anchor[1],
        boundary_mapping=(*_entries(kernel, region), *exits),
        proof_details=details,
        source=chosen.source,
        confidence=chosen.confidence,
        formulas=tuple(equation.formula for equation in equations if equation.formula is not None),
    )


def _rearrangement(attempt: GoalAttempt) -> Rearrangement | None:
    view, right, left = attempt.view, attempt.value, attempt.representative
    if view is None or right is None or left is None:
        return None
    right_shape, split, merged, left_shape = (
        tuple(int(size.data) if size.is_const else show(size) for size in shape or ())
        for shape in (right.shape, view.split, view.merged, left.shape)
    )
    return Rearrangement(right_shape, split, view.permutation, merged, left_shape)


def _where_a_rank_was_lost(analysed: AnalysedNode) -> AnalysedNode:
    """The earliest opaque node along operands of unknown rank. It may well have a partner, and lie in no region."""
    first = analysed
    node: AnalysedNode | None = analysed
    while node is not None:
        first = node if node.opaque else first
        node = next((value.producer for value in node.operands if value and value.any_rank), None)
    return first


def _reason(kernel: Kernel, region: NodeRegion) -> str:
    """Which operator or step stopped the proof: an opaque node, or else the first goal that failed."""
    if not region.failures:
        return ""
    right = [kernel.entered[place] for place in sorted(region.right) if place in kernel.entered]
    left = [kernel.baseline.nodes[place] for place in sorted(region.left)]
    for side, nodes in (("right", right), ("left", left)):
        for analysed in (analysed for analysed in nodes if analysed.opaque):
            reason, root = f"{analysed.opaque} (the {side} node {analysed.node.id})", _where_a_rank_was_lost(analysed)
            return reason if root is analysed else f"{reason}, since {root.opaque} (at {root.node.id})"
    first = region.failures[0]
    why = " ".join(first.reason.split())
    why = why if len(why) <= _LONGEST_REASON else f"{why[: _LONGEST_REASON - 40]} … {why[-35:]}"
    if first.value is None or first.representative is None:
        return why
    return f"{_named(first.value)} is not shown to equal {_named(first.representative)}: {why}"


def _named(value: Value) -> str:
    return f"{value.name} (from {value.producer.node.op_type})" if value.producer else f"the value {value.name}"


def _shapes_agree(sweep: Sweep, attempt: GoalAttempt) -> bool:
    a, b = attempt.value, attempt.representative
    return a is None or b is None or attempt.view is not None or a.any_rank or b.any_rank or sweep.same_form(a, b)


def _entries(kernel: Kernel, region: NodeRegion) -> list[Boundary]:
    """The computed values that the region's nodes read from outside it, paired by the left value that they are."""
    sides = []
    for model, scope, places in (
        (kernel.left, kernel.baseline.scope, region.left),
        (kernel.right, kernel.scope, region.right),
    ):
        nodes = [model.graph.nodes[place] for place in sorted(places)]
        own = {name for node in nodes for name in node.outputs}
        held = ((name, scope.get(name)) for node in nodes for name in (*node.inputs, *node.captures) if name not in own)
        sides.append(
            {kernel.cuts.find(value): name for name, value in held if isinstance(value, Value) and value.weight is None}
        )
    left, right = sides
    return [Boundary("entry", left.get(value, value.name), right.get(value, "")) for value in {**left, **right}]


def _roundings(kernel: Kernel, attempts: Iterable[GoalAttempt]) -> Iterable[Rounding]:
    for attempt in attempts:
        for use, deviation in attempt.accepted.deviations.items() if attempt.accepted else ():
            if not deviation.exact and attempt.accepted:
                side: Literal["left", "right"] = "left" if use.side == "left" else "right"
                place = use.origin and use.origin.node
                node = "" if place is None else getattr(kernel, side).graph.nodes[place].id
                yield Rounding(
                    side,
                    node,
                    use.label,
                    show(attempt.accepted.replaced[use], 300),
                    deviation.units,
                    deviation.absolute,
                )
