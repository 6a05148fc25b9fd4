"""What a sweep has found so far, and the moves that add to it: match a node, prove a pair, or admit one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnxproof.align.attempts import Attempts
from onnxproof.align.exact import ExactMatches
from onnxproof.align.fingerprints import Fingerprints, agree
from onnxproof.align.flow import Flow
from onnxproof.align.simulation_filter import SimulationFilter
from onnxproof.analysis.values import Value, in_order, is_right, node_of, tensors_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.limits import CANDIDATE_COST_RATIO, CHEAP_CANDIDATE, MOST_WORK_A_POINT
from onnxproof.goals.samples import generic_sizes
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Admit, View


class Alignment:
    def __init__(self, kernel: Kernel, *, unroll: bool) -> None:
        self.kernel = kernel
        self.sizes = generic_sizes(kernel)
        self.flow, self.exact = Flow(kernel), ExactMatches(kernel)
        self.fingerprints = Fingerprints(kernel, self.sizes)
        simulation = SimulationFilter(kernel, self.fingerprints, self.sizes)
        self.attempts = Attempts(kernel, self.flow, self.sizes, simulation, unroll=unroll)
        self.goals: list[GoalAttempt] = []  # Those that the kernel accepted, and the pairs that were admitted.
        self.suspects: dict[Value, GoalAttempt] = {}  # Right values that seem to equal a left one, without a proof.
        self._failed: dict[tuple[Value, Value, View | None], GoalAttempt] = {}

    def forget(self, changed: Value, stale: list[Value]) -> None:
        """For right values whose operands have changed their meaning, since a value upstream became a cut."""
        self.fingerprints.forget([changed, *stale])
        self.attempts.forget(stale)
        self._failed.clear()
        for value in stale:
            self.suspects.pop(value, None)

    def match(self, right: int, left: int | None = None) -> bool:
        """Tries congruence with the given left node, or else with any that has the same operands."""
        if not (self.exact.match(right) if left is None else self.exact.match_with(right, left)):
            return False
        find = self.kernel.cuts.find
        for name in filter(None, self.kernel.right.graph.nodes[right].outputs):
            held = self.kernel.scope[name]
            if isinstance(held, Value):
                for value in tensors_of([find(held)]):
                    self.note_cut(find(value))
        return True

    def match_after_proving_operands(self, right: int, lefts: Iterable[int]) -> bool:
        """Tries congruence with left nodes whose operands seem equal to the right node's, but are no cuts yet."""
        for left in lefts:
            pairs = self.exact.differing(right, left)
            if pairs is not None and all(self.seem_equal(a, b) for a, b in pairs):
                if all(self.prove(a, b).accepted for a, b in pairs) and self.match(right, left):
                    return True
        return False

    def same_operators(self, right: int) -> Iterator[int]:
        """Nearby left nodes that mean the same as an entered right node."""
        yield from self.exact.near_misses(right)
        ends = self.flow.pending_cone(tensors_of(self.kernel.entered[right].operands)).ends
        for left in dict.fromkeys(map(node_of, self.flow.wide_window(ends))):
            if left is not None and self.kernel.means_the_same(right, self.kernel.baseline.nodes[left]):
                yield left

    def prove(self, a: Value, b: Value, view: View | None = None) -> GoalAttempt:
        """Tries to prove two values equal, of which at least one is a left value."""
        representative, value = in_order([a, b])
        if (value, representative, view) in self._failed:
            return self._failed[value, representative, view]
        attempt = self.attempts.equal(value, representative, view)
        if attempt.accepted is None:
            self._failed[value, representative, view] = attempt
        else:
            self.record(attempt)
        return attempt

    def admit(self, attempt: GoalAttempt) -> None:
        """Goes on as if a goal had been shown. The pair is then not proven."""
        assert attempt.value is not None and attempt.representative is not None
        self.kernel.apply(Admit(attempt.value.id, attempt.representative.id, attempt.view))
        self.record(attempt)

    def record(self, attempt: GoalAttempt) -> None:
        """Notes a pair that the kernel has made a cut."""
        assert attempt.value is not None and attempt.representative is not None
        self.goals.append(attempt)
        self.flow.explained.update(attempt.through)
        self.note_cut(attempt.representative)
        self.fingerprints.forget([attempt.value])
        if not is_right(attempt.value):
            self.flow.shared.add(attempt.value)
            self.exact.note_merge(attempt.value)

    def note_cut(self, value: Value) -> None:
        if not is_right(value) and value not in self.flow.shared:
            self.flow.shared.add(value)
            self.fingerprints.note_cut(value)

    def same_form(self, a: Value, b: Value) -> bool:
        """Whether two tensors have one type, and one shape at the sizes that are sampled."""
        if a.dtype is not b.dtype or a.shape is None or b.shape is None or a.any_rank != b.any_rank:
            return False
        return a.shape == b.shape or self.fingerprints.extents(a.shape) == self.fingerprints.extents(b.shape)

    def seem_equal(self, a: Value, b: Value) -> bool:
        return self.same_form(a, b) and agree(self.fingerprints.of(a), self.fingerprints.of(b))

    def may_stand_for(self, value: Value, representative: Value) -> bool:
        """Whether a left value seems to be computed wherever the other is. One in a branch or a round need not be."""
        if representative.guard.is_const:
            return True
        related, around = self.kernel.related, value.origin.loops
        partners = {other.origin.id for own, other in related.items() if own.origin.id in around}
        return not value.guard.is_const and partners.union(around).issuperset(representative.origin.loops)

    def neighbours(self, value: Value) -> Iterator[Value]:
        """Left values near where a right value's cone ends, if they are not far costlier to evaluate."""
        affordable = max(CANDIDATE_COST_RATIO * self.fingerprints.cost(value), CHEAP_CANDIDATE)
        for other in self.flow.wide_window(self.flow.pending_cone([value]).ends):
            if other.dtype is value.dtype and other not in self.kernel.cuts.merged and other.element:
                if self.may_stand_for(value, other):
                    if self.fingerprints.cost(other) <= min(affordable, MOST_WORK_A_POINT):
                        yield other
