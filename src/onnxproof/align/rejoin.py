"""After a difference, finds the earliest pair of values from which the two models agree again."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from onnxproof.align.attempts import Outcome
from onnxproof.align.fingerprints import agree
from onnxproof.align.flow import is_heavy, is_right
from onnxproof.align.sweep import Sweep, node_of
from onnxproof.analysis.values import Value

_MOST_VALUES = 60
_MOST_PARTNERS = 12


def by_fingerprint(sweep: Sweep, lost: Value) -> Outcome | None:
    cone = [value for value in sweep.flow.pending_cone([lost])[0] if sweep.flow.is_pending(value)]
    open_values = [value for value in cone if value not in sweep.flow.explained][-_MOST_VALUES:]
    for value in open_values:
        if value in sweep.suspects:
            return sweep.suspects[value]
        for right, left in _anchors(sweep, value, open_values):
            return sweep.prove(*_shrunk(sweep, right, left))
    outputs = (
        sweep.kernel.interface.outputs.items() if sweep.kernel.next_node == len(sweep.kernel.right.graph.nodes) else ()
    )
    for left_name, right_name in outputs:
        if sweep.kernel.right_output(right_name) is lost:
            right, left = _shrunk(sweep, lost, sweep.kernel.cuts.find(sweep.kernel.left_outputs[left_name]))
            if right is not lost:
                return sweep.prove(right, left)
    return None


def _anchors(sweep: Sweep, value: Value, cone: list[Value]) -> Iterator[tuple[Value, Value]]:
    downstream: list[Value] = []
    for other in cone:
        if any(operand is value or operand in downstream for operand in sweep.flow.operands(other)):
            downstream.append(other)
    consumers = [node_of(other) for other in downstream if value in sweep.flow.operands(other)]
    # A consumer that is the same as a left node but for this operand, and whose weights single that node out.
    for right in dict.fromkeys(node for node in consumers if node is not None):
        weights = [
            o for o in sweep.kernel.operands(right) if o and o.weight is not None and o.dtype and o.dtype.is_float
        ]
        for left in sweep.exact.near_misses(right)[:1]:
            pairs = sweep.exact.differing(right, left) or []
            singled_out = any(len(sweep.exact.consumers(weight)) == 1 for weight in weights)
            if singled_out and len(pairs) == 1 and pairs[0][0] is value:
                yield pairs[0]
    if downstream and value.symbols:
        partners = (o for o in sweep.neighbours(value) if sweep.same_form(value, o) and o.symbols)
        ranked = sorted(islice(partners, 2 * _MOST_PARTNERS), key=lambda other: other in sweep.flow.shared)
        yield from ((value, other) for other in ranked[:_MOST_PARTNERS] if _heals(sweep, value, other, downstream))


def _heals(sweep: Sweep, value: Value, partner: Value, downstream: list[Value]) -> bool:
    """Whether, were the two equal, what the right model computes next would be found on the left."""
    ahead = [
        other
        for other in sweep.flow.window([partner, *sweep.flow.pending_cone(downstream)[1]])
        if other.serial > partner.serial
    ]
    ahead = [other for other in ahead if other not in sweep.flow.shared and other.element]
    telling = [
        v for v in downstream if v.definition and (is_heavy(v) or len(v.definition[0].sources) > 1)
    ] or downstream
    with sweep.prints.supposing(value, partner, downstream):
        for probe in (telling[:4] + downstream[-1:])[::-1]:
            seen = sweep.prints.of(probe) if probe.definition else None
            informative = seen is not None and len(set(seen.tolist())) > 1
            if informative and any(sweep.same_form(probe, o) and agree(seen, sweep.prints.of(o)) for o in ahead):
                return True
    return False


def _shrunk(sweep: Sweep, right: Value, left: Value) -> tuple[Value, Value]:
    """Moves upstream for as long as both values come from the same operator, which differs in one operand."""
    while is_right(right) and (right_node := node_of(right)) is not None and (left_node := node_of(left)) is not None:
        if not sweep.kernel.means_the_same(right_node, sweep.kernel.baseline.steps[left_node]):
            break
        pairs = sweep.exact.differing(right_node, left_node) or []
        if (
            len(pairs) != 1
            or not sweep.flow.is_pending(pairs[0][0])
            or (pairs[0][0].element and not pairs[0][0].symbols)
        ):
            break
        right, left = pairs[0]
    return right, left
