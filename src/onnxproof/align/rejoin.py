"""After a difference, finds the earliest pair of values from which the two models agree again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.align.alignment import Alignment
from onnxproof.align.views import candidate_views
from onnxproof.analysis.values import Value, is_right, node_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.closeness import relative_error, typical_size
from onnxproof.goals.limits import CLOSE, MOST_REJOIN_PARTNERS, MOST_REJOIN_VALUES, MOST_REJOIN_VIEWS, SHORT_TAIL
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.steps import View


class _Proposal(NamedTuple):
    right: Value
    left: Value
    is_sure: bool  # A single match may be chance, or a mask that drowns the difference.
    view: View | None = None
    failed: GoalAttempt | None = None  # If the pair has been tried already.


def by_fingerprint(alignment: Alignment, diverged: Value) -> GoalAttempt | None:
    """The attempt to prove the earliest sure anchor; else the earliest doubtful one; else a pair near the output."""
    output = _left_output(alignment, diverged)
    doubtful = None
    for proposal in _proposals(alignment, diverged, output):
        if proposal.is_sure:
            return _attempt(alignment, proposal)
        doubtful = doubtful or proposal
    if doubtful is not None:
        return _attempt(alignment, doubtful)
    if output is not None:
        right, left = _moved_upstream(alignment, diverged, output)
        if right is not diverged:
            return alignment.prove(right, left)
    return None


def _attempt(alignment: Alignment, proposal: _Proposal) -> GoalAttempt:
    if proposal.failed is not None:
        return proposal.failed
    if proposal.view is not None:
        return alignment.prove(proposal.right, proposal.left, proposal.view)
    return alignment.prove(*_moved_upstream(alignment, proposal.right, proposal.left))


def _proposals(alignment: Alignment, diverged: Value, output: Value | None) -> Iterator[_Proposal]:
    """For each right value that no proof accounts for, from the earliest on, what each strategy proposes."""
    flow = alignment.flow
    pending = filter(flow.is_pending, flow.pending_cone([diverged]).values)
    unexplained = [value for value in pending if value not in flow.explained or _is_refuted(alignment, value)]
    del unexplained[MOST_REJOIN_VALUES:]
    # This close to an output, an anchor must restore it: a partial match is more often chance than a second fault.
    target = output if len(unexplained) <= SHORT_TAIL else None
    for place, value in enumerate(unexplained):
        start = _Start(alignment, value, _downstream(alignment, value, unexplained), target)
        yield from start.by_suspect(diverged)
        yield from start.by_weights()
        yield from start.by_values()
        if place < MOST_REJOIN_VIEWS:
            yield from start.by_view()


class _Effect(NamedTuple):
    """What would follow, were a right value equal to a left one."""

    rematched: int  # How many of the values probed downstream would then be found on the left.
    error: float  # The largest relative error among those.
    is_sure: bool


@dataclass(frozen=True)
class _Start:
    """A right value from which the models may agree again, and the strategies that propose its partner."""

    alignment: Alignment
    value: Value
    downstream: list[Value]
    target: Value | None  # The left output that the last value downstream must come to equal, if any.

    @cached_property
    def _suspected(self) -> Value | None:
        suspect = self.alignment.suspects.get(self.value)
        return None if suspect is None else suspect.representative

    def by_suspect(self, diverged: Value) -> Iterator[_Proposal]:
        """The left value that this one seemed to equal, though there was no proof."""
        from onnxproof.refute.probe import restores_equality

        alignment, value, partner = self.alignment, self.value, self._suspected
        if partner is None:
            return
        suspect = alignment.suspects[value]
        if self.target is not None and not restores_equality(alignment.kernel, suspect, diverged, self.target):
            return
        is_sure = True
        if suspect.view is None and self.downstream and value.symbols:
            is_close = _error(alignment.fingerprints.of(value), alignment.fingerprints.of(partner)) <= CLOSE
            is_sure = is_close or self._effect(partner).is_sure
        yield _Proposal(value, partner, is_sure, failed=suspect)

    def by_weights(self) -> Iterator[_Proposal]:
        """From a consumer that is a left node but for this operand, and whose weights single that node out."""
        alignment, exact = self.alignment, self.alignment.exact
        consumers = [node_of(other) for other in self.downstream if self.value in alignment.flow.operands(other)]
        for right in dict.fromkeys(node for node in consumers if node is not None):
            weights = [o for o in alignment.kernel.operands(right) if o and o.weight and o.weight.dtype.is_float]
            if not any(len(exact.consumers(weight)) == 1 for weight in weights):
                continue
            for left in exact.near_misses(right)[:1]:
                pairs = exact.differing(right, left) or []
                if len(pairs) == 1 and pairs[0][0] is self.value:
                    partner = pairs[0][1]
                    if partner is not self._suspected and self._reaches_target(partner):
                        yield _Proposal(self.value, partner, is_sure=not self._is_bypassed())

    def by_values(self) -> Iterator[_Proposal]:
        """The nearby left value under which most of what the right model computes next is found on the left."""
        alignment, value = self.alignment, self.value
        if not (self.downstream and value.symbols):
            return
        near = chain(alignment.neighbours(value), _window(alignment, alignment.flow.pending_cone([value]).ends))
        partners = dict.fromkeys(other for other in near if other.symbols and alignment.same_form(value, other))
        ranked = sorted(islice(partners, 2 * MOST_REJOIN_PARTNERS), key=lambda other: other in alignment.flow.shared)
        effects = {
            other: self._effect(other) for other in ranked[:MOST_REJOIN_PARTNERS] if other is not self._suspected
        }
        helpful = [other for other, effect in effects.items() if effect.rematched and self._reaches_target(other)]
        if helpful:
            best = min(helpful, key=lambda other: (-effects[other].rematched, round(effects[other].error, 9)))
            yield _Proposal(value, best, effects[best].is_sure)

    def by_view(self) -> Iterator[_Proposal]:
        """Within a stretch in another layout: a left value that, rearranged, restores the next reductions."""
        alignment, value = self.alignment, self.value
        encoding = alignment.kernel.context.registry.find(value.producer.node) if value.producer else None
        is_rearranged = (encoding and encoding.needs_block_size) or any(goal.view for goal in alignment.goals)
        probes = [other for other in self.downstream if other.definition and is_heavy(other)][:2]
        if not (is_rearranged and probes and value.symbols):
            return
        for partner in islice(alignment.neighbours(value), MOST_REJOIN_PARTNERS):
            if partner.symbols and partner not in alignment.flow.shared:
                for view in _views(alignment, value, partner):
                    if self._restores_up_to_layout(partner, view, probes):
                        yield _Proposal(value, partner, is_sure=True, view=view)

    def _restores_up_to_layout(self, partner: Value, view: View, probes: Sequence[Value]) -> bool:
        alignment = self.alignment
        ahead = [other for other in self._ahead(partner) if other.dtype is self.value.dtype]
        del ahead[2 * MOST_REJOIN_PARTNERS :]
        with alignment.fingerprints.supposing([(self.value, partner, view)], self.downstream):
            return all(any(_is_rearranged(alignment, probe, other) for other in ahead) for probe in probes)

    def _effect(self, partner: Value) -> _Effect:
        alignment, fingerprints = self.alignment, self.alignment.fingerprints
        ahead = self._ahead(partner)
        errors: dict[Value, float] = {}
        with fingerprints.supposing([(self.value, partner, None)], self.downstream):
            for probe in self._probes:
                seen = fingerprints.of(probe)
                if _is_telling(seen):
                    alike = (other for other in ahead if alignment.same_form(probe, other))
                    errors[probe] = min((_error(seen, fingerprints.of(other)) for other in alike), default=np.inf)
        rematched = [probe for probe, error in errors.items() if error <= CLOSE]
        if not rematched:
            return _Effect(0, 0.0, is_sure=False)
        is_sure = len(rematched) == len(errors) or (len(rematched) > 1 and any(map(is_heavy, rematched)))
        return _Effect(len(rematched), max(errors[probe] for probe in rematched), is_sure)

    @cached_property
    def _probes(self) -> list[Value]:
        """The first values downstream that mix in other data, the first reductions, and the last value."""
        defined = [value for value in self.downstream if value.definition]
        mixing = [value for value in defined if is_heavy(value) or len(value.definition[0].symbols) > 1] or defined
        reductions = [value for value in mixing if is_heavy(value)]
        return list(dict.fromkeys([*mixing[:3], *reductions[:2], *defined[-1:]]))

    def _ahead(self, partner: Value) -> list[Value]:
        """Left values after the partner that the right model does not have yet."""
        flow = self.alignment.flow
        window = _window(self.alignment, [partner, *flow.pending_cone(self.downstream).ends])
        return [
            other for other in window if other.serial > partner.serial and other not in flow.shared and other.element
        ]

    def _reaches_target(self, partner: Value) -> bool:
        """Whether, were the two equal, the last value downstream would be the target. True if that cannot be told."""
        alignment, fingerprints, target = self.alignment, self.alignment.fingerprints, self.target
        if target is None or fingerprints.of(target) is None:
            return True
        if not (self.value.symbols and alignment.same_form(self.value, partner)):
            return True
        last = self.downstream[-1]
        with fingerprints.supposing([(self.value, partner, None)], self.downstream):
            return alignment.same_form(last, target) and _error(fingerprints.of(last), fingerprints.of(target)) <= CLOSE

    def _is_bypassed(self) -> bool:
        """Whether what differs upstream of the value also flows around it, as along a residual connection."""
        flow, value = self.alignment.flow, self.value
        upstream = set(flow.pending_cone([value]).values) - flow.explained - {value}
        alike = {other for other in upstream if other.dtype is value.dtype and other.shape == value.shape}
        return any(not alike.isdisjoint(flow.operands(other)) for other in self.downstream)


def _is_refuted(alignment: Alignment, value: Value) -> bool:
    """A value may differ in one part, though another part of it went into a proof."""
    suspect = alignment.suspects.get(value)
    if suspect is None or suspect.view is not None:
        return False
    from onnxproof.refute.hints import refuting_trials

    return bool(refuting_trials([suspect]))


def _left_output(alignment: Alignment, right: Value) -> Value | None:
    """The left output that a right value must equal, if it is an output and the sweep has reached the end."""
    kernel = alignment.kernel
    if kernel.next_node == len(kernel.right.graph.nodes):
        for left_name, right_name in kernel.interface.outputs.items():
            if kernel.right_output(right_name) is right:
                return kernel.cuts.find(kernel.left_outputs[left_name])
    return None


def _downstream(alignment: Alignment, value: Value, cone: Sequence[Value]) -> list[Value]:
    reached = {value: None}
    for other in cone:
        if not reached.keys().isdisjoint(alignment.flow.operands(other)):
            reached[other] = None
    return list(reached)[1:]


def _views(alignment: Alignment, right: Value, left: Value) -> list[View]:
    """The last few views, among which is the blocked layout."""
    return list(candidate_views(right, left, alignment.kernel.context.block_size))[-3:]


def _is_rearranged(alignment: Alignment, right: Value, left: Value) -> bool:
    views: list[View | None] = [None] if alignment.same_form(right, left) else []
    for view in (*views, *_views(alignment, right, left)):
        seen = alignment.fingerprints.rearranged(right, left, view)
        if _is_telling(seen) and _error(seen, alignment.fingerprints.of(left)) <= CLOSE:
            return True
    return False


def _window(alignment: Alignment, seeds: list[Value]) -> Iterator[Value]:
    """It also starts from the discrete inputs, since the right model may have lost what the left makes of a mask."""
    inputs = alignment.kernel.baseline.inputs.values()
    discrete = [value for value in inputs if value.symbols and len(value.element) == 1 and value not in seeds]
    return (other for other in alignment.flow.window([*seeds, *discrete]) if other not in alignment.kernel.cuts.merged)


def _is_telling(sample: Array | None) -> bool:
    """A sample that holds one number throughout would match too much."""
    return sample is not None and len(set(sample.tolist())) > 1


def _error(a: Array | None, b: Array | None) -> float:
    """The largest relative error. Huge elements, such as a mask's, do not excuse one in the others."""
    if a is None or b is None or (a.size and b.size and abs(float(a[0]) - float(b[0])) > 2 * CLOSE * (abs(b[0]) + 1)):
        return np.inf  # Nearly all samples that are compared differ plainly, and one element tells so at once.
    return relative_error(a, b, min(typical_size(a), 1.0))


def _moved_upstream(alignment: Alignment, right: Value, left: Value) -> tuple[Value, Value]:
    """Moves upstream for as long as both values come from the same operator, which differs in one operand."""
    kernel = alignment.kernel
    while is_right(right) and (right_node := node_of(right)) is not None and (left_node := node_of(left)) is not None:
        if not kernel.means_the_same(right_node, kernel.baseline.nodes[left_node]):
            break
        pairs = alignment.exact.differing(right_node, left_node) or []
        if len(pairs) != 1:
            break
        operand = pairs[0][0]
        is_from_a_body = node_of(operand) == right_node
        follows_from_sizes = bool(operand.element) and not operand.symbols
        if is_from_a_body or follows_from_sizes or not alignment.flow.is_pending(operand):
            break
        right, left = pairs[0]
    return right, left
