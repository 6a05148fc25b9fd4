"""Sweeps the right model in order: each node is matched exactly, or its values are paired with left ones and proven."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from onnxproof.align.attempts import Attempts
from onnxproof.align.exact import ExactMatches
from onnxproof.align.fingerprints import MOST_WORK_A_POINT, Fingerprints, agree
from onnxproof.align.flow import Flow
from onnxproof.align.lookahead import anchors_after
from onnxproof.align.loops import may_stand_for, relate_loops
from onnxproof.align.simulation_filter import SimulationFilter
from onnxproof.align.views import candidate_views
from onnxproof.analysis.values import Value, in_order, is_right, node_of, tensors_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.samples import generic_sizes, is_heavy
from onnxproof.kernel.goals import equality
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Admit, Enter, Refused, View

_MOST_CANDIDATES = 3
_LOST_AT_DEPTH = 5  # Reductions in a row without a cut.
_LOST_AT_FAILURES = 3
_LARGE_CONE = 48
_SHORT_REST = 40  # With no more nodes left than this, the sweep goes on to the outputs before it gives up on a value.


class Sweep:
    """`rejoin(sweep, value)` picks a right and a left value, upstream of one that is lost, from which to go on."""

    def __init__(self, kernel: Kernel, rejoin: Callable[[Sweep, Value], GoalAttempt | None], *, unroll: bool) -> None:
        self.kernel, self._rejoin = kernel, rejoin
        self.sizes = generic_sizes(kernel)
        self.flow, self.exact = Flow(kernel), ExactMatches(kernel)
        self.prints = Fingerprints(kernel, self.sizes)
        screen = SimulationFilter(kernel, self.prints, self.sizes)
        self.attempts = Attempts(kernel, self.flow, self.sizes, screen.refutes, unroll=unroll)
        self.outcomes: list[GoalAttempt] = []  # Of the steps that were accepted, and of the pairs taken as equal.
        self.suspects: dict[Value, GoalAttempt] = {}  # Right values that seem to equal a left one, without a proof.
        self.not_running: dict[int, GoalAttempt] = {}
        self._converted = False  # The whole model has another precision, so no further anchor is worth seeking.
        self._failed: dict[tuple[Value, Value, View | None], GoalAttempt] = {}
        self._viewed: set[Value] = set()
        self._habits: dict[Hashable, list[int]] = {}  # Where in the window the partners of such values have been.
        self._depths: dict[Value, int] = {}
        self._by_definition: dict[Hashable, Value] = {}
        for value in tensors_of([value for step in kernel.baseline.nodes for value in step.outputs]):
            self._by_definition.setdefault((value.dtype, value.shape, value.definition), value)

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        count = len(self.kernel.right.graph.nodes)
        patience = 0
        for right in range(count):
            self.kernel.solver.check_time()
            progress(right, count)
            if self._converted:
                self._match_or_enter(right)
                continue
            self._visit(right)
            patience -= 1
            if patience < 0 and count - right > _SHORT_REST:
                lost = next((value for value in self.pending_outputs(right) if self._is_lost(value)), None)
                while lost is not None and self.flow.is_pending(lost) and self._is_lost(lost):
                    if not self._recover(lost) or self._converted:
                        patience = 8
                        break
        for left, right_name in self.kernel.interface.outputs.items():
            self._close_output(self.kernel.right_output(right_name), self.kernel.left_outputs[left])
        progress(count, count)

    def pending_outputs(self, right: int) -> list[Value]:
        step = self.kernel.entered.get(right)
        values = list(tensors_of(step.outputs)) if step and right not in self.exact.matched else []
        return [
            v
            for v in values
            if node_of(v) == right and is_right(v) and (v.symbols or not v.element) and self.flow.is_pending(v)
        ]

    def _visit(self, right: int) -> None:
        kernel = self.kernel
        if not self._match_or_enter(right):
            if not (self._is_compound(right) and self._match_after_proving_operands(right)):
                self._pair_within(right)
                for value in self.pending_outputs(right):
                    if right not in self.exact.matched:
                        self._pair(value, right)
            for value, partner in anchors_after(kernel, self.exact, right):
                self._take_as_equal(self.prove(value, partner))
        if right in kernel.not_known_to_run and right not in kernel.opaque:
            outcome = self.attempts.runs(right)
            if outcome.accepted is None:
                self.not_running[right] = outcome
            else:
                self.outcomes.append(outcome)

    def _is_compound(self, right: int) -> bool:
        """Whether a node is best matched as a whole: it is opaque, or has values within it."""
        return right in self.kernel.opaque or bool(self._inner_values(right))

    def _inner_values(self, right: int) -> list[Value]:
        analysed = self.kernel.entered[right]
        outputs = set(tensors_of(analysed.outputs))
        return [value for value in analysed.values if value.symbols and value not in outputs]

    def _match_or_enter(self, right: int) -> bool:
        """Tells whether the node has an exact match."""
        matched = self._match(right)
        if not matched and right not in self.kernel.entered:
            matched = self._match_folded(right)
            if not matched:
                self.kernel.apply(Enter(right))
        return matched

    def _match_folded(self, right: int) -> bool:
        """Under `constants fold alike`, a stored operand may be the left's constant arithmetic, once that is shown."""
        if not self.kernel.context.constants_fold_alike:
            return False
        for left in self.exact.near_misses(right):
            pairs = self.exact.differing(right, left) or []
            if pairs and all(a.weight is not None and b.is_constant for a, b in pairs):
                if self._match_after_proving_operands(right, [left]):
                    return True
        return False

    def _pair_within(self, right: int) -> None:
        """Relates a node's loops to left ones, and looks for partners of the values within its subgraphs."""
        for state in relate_loops(self.kernel, self.prints, self.flow, right):
            self._note_cut(state)
        for value in self._inner_values(right):
            if self.flow.is_pending(value):
                self._pair(value, right)

    def _match(self, right: int, left: int | None = None) -> bool:
        if not (self.exact.match(right) if left is None else self.exact.match_with(right, left)):
            return False
        node = self.kernel.right.graph.nodes[right]
        for name in filter(None, node.outputs):
            held = self.kernel.scope[name]
            for value in tensors_of([self.kernel.cuts.find(held)]) if isinstance(held, Value) else ():
                self._note_cut(self.kernel.cuts.find(value))
        return True

    def _note_cut(self, value: Value) -> None:
        if not is_right(value) and value not in self.flow.shared:
            self.flow.shared.add(value)
            self.prints.note_cut(value)

    def _match_after_proving_operands(self, right: int, lefts: Sequence[int] | None = None) -> bool:
        for left in self._same_operators(right) if lefts is None else lefts:
            pairs = self.exact.differing(right, left)
            if pairs is not None and all(self._seem_equal(a, b) for a, b in pairs):
                if all(self.prove(a, b).accepted for a, b in pairs) and self._match(right, left):
                    return True
        return False

    def _same_operators(self, right: int) -> Iterator[int]:
        yield from self.exact.near_misses(right)
        ends = self.flow.pending_cone(tensors_of(self.kernel.entered[right].operands))[1]
        for left in dict.fromkeys(map(node_of, self.flow.wide_window(ends))):
            if left is not None and self.kernel.means_the_same(right, self.kernel.baseline.nodes[left]):
                yield left

    def same_form(self, a: Value, b: Value) -> bool:
        if a.dtype is not b.dtype or a.shape is None or b.shape is None or a.any_rank != b.any_rank:
            return False
        return a.shape == b.shape or self.prints.extents(a.shape) == self.prints.extents(b.shape)

    def _seem_equal(self, a: Value, b: Value) -> bool:
        return self.same_form(a, b) and agree(self.prints.of(a), self.prints.of(b))

    def prove(self, a: Value, b: Value, view: View | None = None) -> GoalAttempt:
        """Tries to prove two values equal, of which at least one is a left value."""
        earlier, later = sorted((a, b), key=lambda value: value.serial)
        if (later, earlier, view) in self._failed:
            return self._failed[later, earlier, view]
        outcome = self.attempts.equal(later, earlier, view)
        if outcome.accepted is None:
            self._failed[later, earlier, view] = outcome
        else:
            self._record(outcome)
        return outcome

    def _record(self, outcome: GoalAttempt) -> None:
        assert outcome.value is not None and outcome.representative is not None
        self.outcomes.append(outcome)
        self.flow.explained.update(outcome.through)
        self._note_cut(outcome.representative)
        self.prints.forget([outcome.value])
        if not is_right(outcome.value):
            self.flow.shared.add(outcome.value)
            self.exact.note_merge(outcome.value)

    def _pair(self, value: Value, right: int) -> None:
        if not value.definition:
            return
        if is_heavy(value):
            self._relate_layouts(value)
        self._depths[value] = is_heavy(value) + max(map(self._depth, self.flow.operands(value)), default=0)
        self.choose_anchor(value)

    def choose_anchor(self, value: Value) -> None:
        """Looks for a left partner of a right value that has no exact match. The LLM routes replace this."""
        cone, ends = self.flow.pending_cone([value])
        habit = self._habits.setdefault(tuple((v.producer and v.producer.node.op_type, v.shape) for v in cone), [])
        window = list(islice(self.flow.window(ends), max(habit, default=-1) + 1))
        for other in (window[place] for place in habit if place < len(window)):
            if other.shape == value.shape and other not in self.flow.shared and other not in self.kernel.cuts.merged:
                outcome = self.attempts.as_before(value, other)
                if outcome is not None:
                    self._record(outcome)
                    return
        for candidate in islice(self.candidates(value), _MOST_CANDIDATES):
            place = next((place for place, other in enumerate(self.flow.window(ends)) if other is candidate), None)
            failure = self.try_anchor(value, candidate)
            if failure is None:
                if place is not None and place not in habit:
                    habit[:] = [place, *habit[: _MOST_CANDIDATES - 1]]
                return
            self.suspects.setdefault(value, failure)

    def try_anchor(self, value: Value, candidate: Value) -> GoalAttempt | None:
        """Makes a cut of a right value and a left one. Returns the failure, if there is no proof."""
        right, left = node_of(value), node_of(candidate)
        assert right is not None
        partner = None if left is None else self.kernel.baseline.nodes[left]
        if left is not None and partner and not partner.recurrences and self.kernel.means_the_same(right, partner):
            pairs = self.exact.differing(right, left) or []
            # The nodes are the same, and the left one's operands took a detour: that is the region.
            if pairs and not any(is_right(a) or not a.symbols for a, _ in pairs):
                if self._match_after_proving_operands(right, [left]):
                    return None
        outcome = self.prove(value, candidate)
        if outcome.accepted is None:
            return outcome
        self.suspects.pop(value, None)
        return None

    def candidates(self, value: Value) -> Iterator[Value]:
        """Left values that a right value seems to equal."""
        twin = self._by_definition.get((value.dtype, value.shape, value.definition))
        if twin is not None and may_stand_for(self.kernel, value, twin):
            yield self.kernel.cuts.find(twin)
        if self._depth(value) <= 2 * _LOST_AT_DEPTH and self.prints.of(value) is not None:
            yield from (
                other for other in self.neighbours(value) if other is not twin and self._seem_equal(value, other)
            )

    def neighbours(self, value: Value) -> Iterator[Value]:
        """Left values near where a right value's cone ends, if they are not far costlier to evaluate."""
        affordable = min(max(50 * self.prints.cost(value), 20_000), MOST_WORK_A_POINT)
        for other in self.flow.wide_window(self.flow.pending_cone([value])[1]):
            if other.dtype is value.dtype and other not in self.kernel.cuts.merged and other.element:
                if may_stand_for(self.kernel, value, other) and self.prints.cost(other) <= affordable:
                    yield other

    def _relate_layouts(self, consumer: Value) -> None:
        """Before reductions pile up, looks for cuts at which the right side is a rearrangement of the left."""
        for value in reversed(self.flow.pending_cone(self.flow.operands(consumer))[0][-12:]):
            still_read = value in self.flow.pending_cone(self.flow.operands(consumer))[0]
            if still_read and value not in self._viewed and self._depth(value) and value.definition:
                self._viewed.add(value)
                self._relate_layout(value)

    def _relate_layout(self, value: Value) -> None:
        tried = 0
        for other in self.neighbours(value) if not value.any_rank else ():
            assert value.shape is not None and other.shape is not None
            for view in candidate_views(value.shape, other.shape, self.kernel.context.block_size):
                try:
                    seen = equality(value, other, view).value
                except Refused:
                    continue
                if agree(self.prints.of(other), self.prints.of_element(seen, other.shape)):
                    outcome = self.attempts.equal(value, other, view)
                    if outcome.accepted is not None:
                        self._record(outcome)
                        return
                    self.suspects.setdefault(value, outcome)
                    tried += 1
                    if tried == _MOST_CANDIDATES:
                        return

    def _depth(self, value: Value) -> int:
        if not self.flow.is_pending(value):
            return 0
        return self._depths.get(value, 0) if value.definition else _LOST_AT_DEPTH

    def _is_lost(self, value: Value) -> bool:
        if self._depth(value) >= _LOST_AT_DEPTH:
            return bool(value.definition) or any(map(self.flow.is_pending, self.flow.operands(value)))
        cone = self.flow.pending_cone([value])[0] if self.suspects else []
        return sum(other in self.suspects and other not in self.flow.explained for other in cone) >= _LOST_AT_FAILURES

    def _recover(self, lost: Value) -> bool:
        """Goes on from a pair of values upstream, proven or not. Tells whether there was one."""
        outcome = self._rejoin(self, lost)
        if outcome is None or outcome.accepted is None:
            from onnxproof.refute.precision import narrows_throughout

            self._converted = narrows_throughout(self.kernel)
        if outcome is None or outcome.value is None:
            return False
        if outcome.accepted is None:
            self._take_as_equal(outcome)
        if not self._converted:
            self.revisit(outcome.value)
        return True

    def revisit(self, changed: Value) -> None:
        """Visits the unmatched nodes again, from the one that computes a value."""
        first = node_of(changed) or 0
        again = [right for right in range(first, self.kernel.next_node) if right not in self.exact.matched]
        stale = [value for right in again for value in self.pending_outputs(right)]
        self.prints.forget([changed, *stale])
        self.attempts.forget(stale)
        self._viewed.difference_update(stale)
        self._failed.clear()
        for value in stale:
            self.suspects.pop(value, None)
        for right in again:
            if right in self.kernel.entered and (right in self.kernel.not_known_to_run or self.pending_outputs(right)):
                self._visit(right)

    def _take_as_equal(self, outcome: GoalAttempt) -> None:
        assert outcome.value is not None and outcome.representative is not None
        self.kernel.apply(Admit(outcome.value.id, outcome.representative.id, outcome.view))
        self._record(outcome)

    def _is_far(self, right: Value, left: Value) -> bool:
        """Whether so much lies between two values and their last cuts that a nearer anchor is the better hope."""
        is_lost = self.flow.is_pending(right) and self._is_lost(right)
        return is_lost and len(self.flow.cones([right], [left])) > _LARGE_CONE

    def _close_output(self, right: Value, left: Value) -> None:
        find = self.kernel.cuts.find
        if right.items is not None and left.items is not None and len(right.items) == len(left.items):
            for pair in zip(right.items, left.items, strict=True):
                self._close_output(*pair)
            return
        while self.exact.identity(right) != self.exact.identity(left):
            if self._converted:
                earlier, later = in_order([find(right), find(left)])
                self._take_as_equal(GoalAttempt(later, earlier, reason="the precision changes"))
                return
            if self._is_far(find(right), find(left)) and self._recover(find(right)):
                continue
            outcome = self.prove(find(right), find(left))
            if outcome.accepted is None and not (self.flow.is_pending(find(right)) and self._recover(find(right))):
                self._take_as_equal(outcome)
