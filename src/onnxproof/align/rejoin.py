"""After a difference, finds the earliest pair of values from which the two models agree again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.align.sweep import Sweep
from onnxproof.align.views import candidate_views
from onnxproof.analysis.values import Value, is_right, node_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.closeness import relative_error, typical_size
from onnxproof.goals.limits import CLOSE
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.goals import equality
from onnxproof.kernel.steps import Refused, View

_MOST_VALUES = 100
_MOST_PARTNERS = 12
_MOST_VIEWED, _MOST_VIEWS = 8, 3
_SHORT_TAIL = 6


@dataclass(frozen=True)
class _Anchor:
    right: Value
    left: Value
    healed: int  # How many of the values probed downstream would then be found on the left.
    error: float  # The largest relative error among those.
    is_sure: bool  # A single match may be chance, or a mask that drowns the difference.


def by_fingerprint(sweep: Sweep, lost: Value) -> GoalAttempt | None:
    cone = [value for value in sweep.flow.pending_cone([lost])[0] if sweep.flow.is_pending(value)]
    open_values = [value for value in cone if value not in sweep.flow.explained or _is_refuted(sweep, value)][
        :_MOST_VALUES
    ]
    output = _left_output(sweep, lost)
    # This close to an output, an anchor must mend it all: a partial match is more often chance than a second fault.
    target = output if len(open_values) <= _SHORT_TAIL else None
    doubtful: list[tuple[Value, Value] | GoalAttempt] = []
    for place, value in enumerate(open_values):
        downstream = _downstream(sweep, value, open_values)
        suspect = sweep.suspects.get(value)
        if suspect is not None and (target is None or _mends(sweep, suspect, lost, target)):
            if _is_borne_out(sweep, suspect, downstream):
                return suspect
            doubtful.append(suspect)
        excluded = suspect.representative if suspect else None
        for right, left in _by_weights(sweep, value, downstream):
            if left is not excluded and _reaches(sweep, right, left, downstream, target):
                if not _is_bypassed(sweep, value, downstream):
                    return sweep.prove(*_shrunk(sweep, right, left))
                doubtful.append((right, left))
        anchors = (a for a in _by_values(sweep, value, downstream) if a.left is not excluded)
        anchors = (a for a in anchors if _reaches(sweep, value, a.left, downstream, target))
        best = min(anchors, key=lambda anchor: (-anchor.healed, round(anchor.error, 9)), default=None)
        if best is not None and best.is_sure:
            return sweep.prove(*_shrunk(sweep, value, best.left))
        doubtful += [(value, best.left)] if best else []
        if place < _MOST_VIEWED and (found := _through_a_view(sweep, value, downstream)):
            return sweep.prove(value, *found)
    for first in doubtful:
        return first if isinstance(first, GoalAttempt) else sweep.prove(*_shrunk(sweep, *first))
    if output is not None:
        right, left = _shrunk(sweep, lost, output)
        if right is not lost:
            return sweep.prove(right, left)
    return None


def _is_refuted(sweep: Sweep, value: Value) -> bool:
    """A value may differ in one part, though another part of it went into a proof."""
    suspect = sweep.suspects.get(value)
    if suspect is None or suspect.view is not None:
        return False
    from onnxproof.refute.hints import refuting_trials

    return bool(refuting_trials([suspect]))


def _left_output(sweep: Sweep, right: Value) -> Value | None:
    kernel = sweep.kernel
    outputs = kernel.interface.outputs.items() if kernel.next_node == len(kernel.right.graph.nodes) else ()
    partners = (kernel.left_outputs[left] for left, name in outputs if kernel.right_output(name) is right)
    return next(map(kernel.cuts.find, partners), None)


def _downstream(sweep: Sweep, value: Value, cone: Sequence[Value]) -> list[Value]:
    reached = {value: None}
    for other in cone:
        if not reached.keys().isdisjoint(sweep.flow.operands(other)):
            reached[other] = None
    return list(reached)[1:]


def _is_bypassed(sweep: Sweep, value: Value, downstream: list[Value]) -> bool:
    """Whether what differs upstream of the value also flows around it, as along a residual connection."""
    upstream = set(sweep.flow.pending_cone([value])[0]) - sweep.flow.explained - {value}
    floats = {other for other in upstream if other.dtype is value.dtype and other.shape == value.shape}
    return any(not floats.isdisjoint(sweep.flow.operands(other)) for other in downstream)


def _mends(sweep: Sweep, suspect: GoalAttempt, right: Value, left: Value) -> bool:
    from onnxproof.refute.probe import mends

    return mends(sweep.kernel, suspect, right, left)


def _is_borne_out(sweep: Sweep, suspect: GoalAttempt, downstream: list[Value]) -> bool:
    """Whether a pair that seemed equal is close in every element, or else mends what follows."""
    later, earlier = suspect.value, suspect.representative
    if later is None or earlier is None or suspect.view is not None or not (downstream and later.symbols):
        return True
    close = _error(sweep.prints.of(later), sweep.prints.of(earlier)) <= CLOSE
    return close or _tried(sweep, later, earlier, downstream).is_sure


def _by_weights(sweep: Sweep, value: Value, downstream: list[Value]) -> Iterator[tuple[Value, Value]]:
    """From a consumer that is the same as a left node but for this operand, and whose weights single that node out."""
    consumers = [node_of(other) for other in downstream if value in sweep.flow.operands(other)]
    for right in dict.fromkeys(node for node in consumers if node is not None):
        operands = sweep.kernel.operands(right)
        weights = [o for o in operands if o and o.weight is not None and o.dtype and o.dtype.is_float]
        for left in sweep.exact.near_misses(right)[:1]:
            pairs = sweep.exact.differing(right, left) or []
            singled_out = any(len(sweep.exact.consumers(weight)) == 1 for weight in weights)
            if singled_out and len(pairs) == 1 and pairs[0][0] is value:
                yield pairs[0]


def _by_values(sweep: Sweep, value: Value, downstream: list[Value]) -> Iterator[_Anchor]:
    if downstream and value.symbols:
        near = chain(sweep.neighbours(value), _window(sweep, sweep.flow.pending_cone([value])[1]))
        partners = dict.fromkeys(o for o in near if o.symbols and sweep.same_form(value, o))
        ranked = sorted(islice(partners, 2 * _MOST_PARTNERS), key=lambda other: other in sweep.flow.shared)
        yield from (a for other in ranked[:_MOST_PARTNERS] if (a := _tried(sweep, value, other, downstream)).healed)


def _tried(sweep: Sweep, value: Value, partner: Value, downstream: list[Value]) -> _Anchor:
    """Were the two equal, how much of what the right model computes next would be found on the left?"""
    ahead = _ahead(sweep, partner, downstream)
    defined = [v for v in downstream if v.definition]
    mixing = [v for v in defined if is_heavy(v) or len(v.definition[0].symbols) > 1] or defined
    probes = dict.fromkeys([*mixing[:3], *[v for v in mixing if is_heavy(v)][:2], *defined[-1:]])
    errors: dict[Value, float] = {}
    with sweep.prints.supposing(value, partner, downstream):
        for probe in probes:
            seen = sweep.prints.of(probe)
            if seen is not None and len(set(seen.tolist())) > 1:
                alike = (other for other in ahead if sweep.same_form(probe, other))
                errors[probe] = min((_error(seen, sweep.prints.of(other)) for other in alike), default=np.inf)
    healed = [probe for probe, error in errors.items() if error <= CLOSE]
    is_sure = len(healed) == len(errors) or (len(healed) > 1 and any(map(is_heavy, healed)))
    return _Anchor(
        value, partner, len(healed), max(map(errors.__getitem__, healed), default=0), bool(healed) and is_sure
    )


def _through_a_view(sweep: Sweep, value: Value, downstream: list[Value]) -> tuple[Value, View] | None:
    """Within a stretch in another layout: a left value that, rearranged, mends the next reductions up to layout."""
    encoding = sweep.kernel.context.registry.find(value.producer.node) if value.producer else None
    if not (encoding and encoding.needs_block_size) and all(outcome.view is None for outcome in sweep.outcomes):
        return None
    probes = [other for other in downstream if other.definition and is_heavy(other)][:2]
    for partner in islice(sweep.neighbours(value), _MOST_PARTNERS) if probes and value.symbols else ():
        if partner.symbols and partner not in sweep.flow.shared:
            for view in _views(sweep, value, partner):
                ahead = [o for o in _ahead(sweep, partner, downstream) if o.dtype is value.dtype][: 2 * _MOST_PARTNERS]
                with sweep.prints.supposing(value, partner, downstream, view):
                    if all(any(_is_rearranged(sweep, probe, other) for other in ahead) for probe in probes):
                        return partner, view
    return None


def _views(sweep: Sweep, right: Value, left: Value) -> list[View]:
    if right.any_rank or left.any_rank or right.shape is None or left.shape is None or right.dtype is not left.dtype:
        return []
    return list(candidate_views(right.shape, left.shape, sweep.kernel.context.block_size))[-_MOST_VIEWS:]


def _is_rearranged(sweep: Sweep, right: Value, left: Value) -> bool:
    for view in (*[None] * sweep.same_form(right, left), *_views(sweep, right, left)):
        with suppress(Refused):
            seen = sweep.prints.of_element(equality(right, left, view).value, left.shape or ())
            if seen is not None and len(set(seen.tolist())) > 1 and _error(seen, sweep.prints.of(left)) <= CLOSE:
                return True
    return False


def _window(sweep: Sweep, seeds: list[Value]) -> Iterator[Value]:
    """It also starts from the discrete inputs, since the right model may have lost what the left makes of a mask."""
    inputs = sweep.kernel.baseline.inputs.values()
    discrete = [value for value in inputs if value.symbols and len(value.element) == 1 and value not in seeds]
    return (other for other in sweep.flow.window([*seeds, *discrete]) if other not in sweep.kernel.cuts.merged)


def _ahead(sweep: Sweep, partner: Value, downstream: list[Value]) -> list[Value]:
    window = _window(sweep, [partner, *sweep.flow.pending_cone(downstream)[1]])
    return [o for o in window if o.serial > partner.serial and o not in sweep.flow.shared and o.element]


def _error(a: Array | None, b: Array | None) -> float:
    """The largest relative error. Huge elements, such as a mask's, do not excuse one in the others."""
    return np.inf if a is None else relative_error(a, b, min(typical_size(a), 1.0))


def _reaches(sweep: Sweep, value: Value, partner: Value, downstream: list[Value], target: Value | None) -> bool:
    """Whether, were the two equal, the last value downstream would be the target, if there is one."""
    if target is None or sweep.prints.of(target) is None or not (value.symbols and sweep.same_form(value, partner)):
        return True
    with sweep.prints.supposing(value, partner, downstream):
        last = downstream[-1]
        return sweep.same_form(last, target) and _error(sweep.prints.of(last), sweep.prints.of(target)) <= CLOSE


def _shrunk(sweep: Sweep, right: Value, left: Value) -> tuple[Value, Value]:
    """Moves upstream for as long as both values come from the same operator, which differs in one operand."""
    while is_right(right) and (right_node := node_of(right)) is not None and (left_node := node_of(left)) is not None:
        if not sweep.kernel.means_the_same(right_node, sweep.kernel.baseline.nodes[left_node]):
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
