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
_SHORT_TAIL = 6


def by_fingerprint(sweep: Sweep, lost: Value) -> Outcome | None:
    cone = [value for value in sweep.flow.pending_cone([lost])[0] if sweep.flow.is_pending(value)]
    open_values = [value for value in cone if value not in sweep.flow.explained][-_MOST_VALUES:]
    output = _left_output(sweep, lost)
    # This close to an output, an anchor must mend it all: a partial match is more often chance than a second fault.
    target = output if len(open_values) <= _SHORT_TAIL else None
    for value in open_values:
        suspect = sweep.suspects.get(value)
        if suspect is not None and (target is None or _mends(sweep, suspect, lost, target)):
            return suspect
        for right, left in _anchors(sweep, value, open_values, target):
            if suspect is None or suspect.earlier is not left:
                return sweep.prove(*_shrunk(sweep, right, left))
    if output is not None:
        right, left = _shrunk(sweep, lost, output)
        if right is not lost:
            return sweep.prove(right, left)
    return None


def _left_output(sweep: Sweep, right: Value) -> Value | None:
    kernel = sweep.kernel
    outputs = kernel.interface.outputs.items() if kernel.next_node == len(kernel.right.graph.nodes) else ()
    partners = (kernel.left_outputs[left] for left, name in outputs if kernel.right_output(name) is right)
    return next(map(kernel.cuts.find, partners), None)


def _mends(sweep: Sweep, suspect: Outcome, right: Value, left: Value) -> bool:
    from onnxproof.align.faults.probe import mends

    return mends(sweep.kernel, suspect, right, left)


def _anchors(sweep: Sweep, value: Value, cone: list[Value], target: Value | None) -> Iterator[tuple[Value, Value]]:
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
                if _reaches(sweep, *pairs[0], downstream, target):
                    yield pairs[0]
    if downstream and value.symbols:
        partners = (o for o in sweep.neighbours(value) if sweep.same_form(value, o) and o.symbols)
        ranked = sorted(islice(partners, 2 * _MOST_PARTNERS), key=lambda other: other in sweep.flow.shared)
        for other in ranked[:_MOST_PARTNERS]:
            if _heals(sweep, value, other, downstream) and _reaches(sweep, value, other, downstream, target):
                yield value, other


def _reaches(sweep: Sweep, value: Value, partner: Value, downstream: list[Value], target: Value | None) -> bool:
    """Whether, were the two equal, the last value downstream would be the target, if there is one."""
    if target is None or sweep.prints.of(target) is None or not (value.symbols and sweep.same_form(value, partner)):
        return True
    with sweep.prints.supposing(value, partner, downstream):
        return sweep.same_form(downstream[-1], target) and agree(
            sweep.prints.of(downstream[-1]), sweep.prints.of(target)
        )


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
            or node_of(pairs[0][0]) == right_node  # A result of a loop's body.
            or not sweep.flow.is_pending(pairs[0][0])
            or (pairs[0][0].element and not pairs[0][0].symbols)
        ):
            break
        right, left = pairs[0]
    return right, left
