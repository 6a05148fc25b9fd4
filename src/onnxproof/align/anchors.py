"""Finds the left partner of a right value whose node has no exact match."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

from onnxproof.align.alignment import Alignment
from onnxproof.align.fingerprints import agree
from onnxproof.align.views import candidate_views, moves_nothing
from onnxproof.analysis.values import Value, is_right, node_of, tensors_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.limits import DIVERGED_AT_DEPTH, DIVERGED_AT_FAILURES, MOST_CANDIDATES, MOST_REARRANGED
from onnxproof.goals.samples import is_heavy


class Anchors:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment, self._kernel, self._flow = alignment, alignment.kernel, alignment.flow
        # For each form of cone, where in the window its partners have been. Layers repeat, and so do these offsets.
        self._offset_cache: dict[Hashable, list[int]] = {}
        self._depths: dict[Value, int] = {}
        self._tried_rearranged: set[Value] = set()
        self._by_definition: dict[Hashable, Value] = {}
        for value in tensors_of(value for analysed in self._kernel.baseline.nodes for value in analysed.outputs):
            self._by_definition.setdefault((value.dtype, value.shape, value.definition), value)

    def forget(self, stale: Iterable[Value]) -> None:
        self._tried_rearranged.difference_update(stale)

    def prepare(self, value: Value) -> None:
        """To be called before a partner is sought for a value."""
        if is_heavy(value):
            self._alignment.fingerprints.make_affordable(value, self._flow.pending_cone([value]).ends)
            self._relate_layouts(value)
        self._depths[value] = is_heavy(value) + max(map(self._depth, self._flow.operands(value)), default=0)

    def _depth(self, value: Value) -> int:
        """The most reductions in a row between a value and the cuts."""
        if not self._flow.is_pending(value):
            return 0
        return self._depths.get(value, 0) if value.definition else DIVERGED_AT_DEPTH

    def has_diverged(self, value: Value) -> bool:
        """Whether a right value is so far from any cut that the models have probably parted upstream of it."""
        flow, suspects = self._flow, self._alignment.suspects
        if self._depth(value) >= DIVERGED_AT_DEPTH:
            return bool(value.definition) or any(map(flow.is_pending, flow.operands(value)))
        cone = flow.pending_cone([value]).values if suspects else []
        return sum(other in suspects and other not in flow.explained for other in cone) >= DIVERGED_AT_FAILURES

    def choose(self, value: Value) -> None:
        """Proves the value equal to a left one if it can, and else notes the first that it seemed to equal."""
        cone, ends = self._flow.pending_cone([value])
        form = tuple((other.producer and other.producer.node.op_type, len(other.shape or ())) for other in cone)
        offsets = self._offset_cache.setdefault(form, [])
        if self._repeat_an_earlier_proof(value, ends, offsets):
            return
        if self._try_candidates(value, ends, offsets) == MOST_CANDIDATES:
            # So many lookalikes may be due to dull samples, as when every sampled input becomes the same token.
            if self._alignment.fingerprints.enliven(ends):
                self._try_candidates(value, ends, offsets)

    def _try_candidates(self, value: Value, ends: list[Value], offsets: list[int]) -> int:
        """How many failed, unless one was proven."""
        failures = 0
        for candidate in islice(self._candidates(value), MOST_CANDIDATES):
            offset = next((place for place, other in enumerate(self._flow.window(ends)) if other is candidate), None)
            failure = self.try_pair(value, candidate)
            if failure is None:
                if offset is not None and offset not in offsets:
                    offsets[:] = [offset, *offsets[: MOST_CANDIDATES - 1]]
                return 0
            self._alignment.suspects.setdefault(value, failure)
            failures += 1
        return failures

    def _repeat_an_earlier_proof(self, value: Value, ends: list[Value], offsets: list[int]) -> bool:
        window = list(islice(self._flow.window(ends), max(offsets, default=-1) + 1))
        for other in (window[offset] for offset in offsets if offset < len(window)):
            if other.shape == value.shape and other not in self._flow.shared and other not in self._kernel.cuts.merged:
                attempt = self._alignment.attempts.as_before(value, other)
                if attempt is not None:
                    self._alignment.record(attempt)
                    return True
        return False

    def try_pair(self, value: Value, candidate: Value) -> GoalAttempt | None:
        """Makes a cut of a right value and a left one. Returns the failure, if there is no proof."""
        if self._match_after_a_detour(value, candidate):
            return None
        attempt = self._alignment.prove(value, candidate)
        if attempt.accepted is None:
            return attempt
        self._alignment.suspects.pop(value, None)
        return None

    def _match_after_a_detour(self, value: Value, candidate: Value) -> bool:
        """If the two nodes are the same, and only the left one's operands took a detour, that is the region."""
        right, left = node_of(value), node_of(candidate)
        if right is None or left is None:
            return False
        partner = self._kernel.baseline.nodes[left]
        if partner.recurrences or not self._kernel.means_the_same(right, partner):
            return False
        pairs = self._alignment.exact.differing(right, left)
        if not pairs or any(is_right(operand) or not operand.symbols for operand, _ in pairs):
            return False
        return self._alignment.match_after_proving_operands(right, [left])

    def _candidates(self, value: Value) -> Iterator[Value]:
        """Left values that a right value seems to equal."""
        alignment = self._alignment
        twin = self._by_definition.get((value.dtype, value.shape, value.definition))
        if twin is not None and alignment.may_stand_for(value, twin):
            yield self._kernel.cuts.find(twin)
        if self._depth(value) <= 2 * DIVERGED_AT_DEPTH and alignment.fingerprints.of(value) is not None:
            for other in alignment.neighbours(value):
                if other is not twin and alignment.seem_equal(value, other):
                    yield other

    def relate_in_blocks(self, value: Value) -> None:
        """Makes a cut of a value of an operator on blocks, if it is a left value padded or laid out in blocks."""
        encoding = self._kernel.context.registry.find(value.producer.node) if value.producer else None
        if encoding is not None and encoding.needs_block_size and value not in self._tried_rearranged:
            self._tried_rearranged.add(value)
            # The second of two joined tensors is no padding of the first.
            if not any(map(self._is_a_join, self._flow.pending_cone([value]).values)):
                self._relate_layout(value)

    def _is_a_join(self, value: Value) -> bool:
        operands = self._flow.operands(value)
        return len(operands) > 1 and not is_heavy(value) and all(other.shape != value.shape for other in operands)

    def _relate_layouts(self, consumer: Value) -> None:
        """Before reductions pile up, looks for cuts at which the right side is a rearrangement of the left."""

        def upstream() -> list[Value]:
            return self._flow.pending_cone(self._flow.operands(consumer)).values

        for value in reversed(upstream()[-MOST_REARRANGED:]):
            if value not in self._tried_rearranged and value.definition and self._depth(value) and value in upstream():
                self._tried_rearranged.add(value)
                self._relate_layout(value)

    def _relate_layout(self, value: Value) -> None:
        alignment = self._alignment
        for attempt in islice(self._rearranged_attempts(value), MOST_CANDIDATES):
            if attempt.accepted is not None:
                alignment.record(attempt)
                return
            alignment.suspects.setdefault(value, attempt)

    def _rearranged_attempts(self, value: Value) -> Iterator[GoalAttempt]:
        # An output must equal its partner as it stands, and a value becomes a cut only once.
        if value.any_rank or value.name in self._kernel.interface.outputs.values():
            return
        fingerprints = self._alignment.fingerprints
        for other in self._alignment.neighbours(value):
            for view in candidate_views(value, other, self._kernel.context.block_size):
                if agree(fingerprints.of(other), fingerprints.rearranged(value, other, view)):
                    # A later node may pass the value on as an output.
                    yield self._alignment.attempts.equal(
                        value, other, None if moves_nothing(view, value, other) else view
                    )
