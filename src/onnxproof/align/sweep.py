"""Sweeps the right model in order: each node is matched exactly, or its values are paired with left ones and proven."""

from __future__ import annotations

from collections.abc import Callable

from onnxproof.algebra.terms import subterms
from onnxproof.align.alignment import Alignment
from onnxproof.align.anchors import Anchors
from onnxproof.align.lookahead import anchors_after
from onnxproof.align.loops import relate_loops
from onnxproof.align.tables import FoldedTables
from onnxproof.analysis.values import Value, in_order, is_right, node_of, tensors_of
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.limits import LARGE_CONE, NODES_BETWEEN_REJOINS, SHORT_REST
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Enter


class Sweep(Alignment):
    """`rejoin(sweep, value)` picks a right and a left value, upstream of one that has diverged, from which to go on."""

    def __init__(self, kernel: Kernel, rejoin: Callable[[Sweep, Value], GoalAttempt | None], *, unroll: bool) -> None:
        super().__init__(kernel, unroll=unroll)
        self.anchors, self._rejoin = Anchors(self), rejoin
        self._tables = FoldedTables(self)
        self.not_running: dict[int, GoalAttempt] = {}  # The failed attempts to show that a right node runs.
        self._converted = False  # The whole model has another precision, so no further anchor is worth seeking.

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        count = len(self.kernel.right.graph.nodes)
        next_rejoin = 0
        for right in range(count):
            self.kernel.solver.check_time()
            progress(right, count)
            if self._converted:
                self._match_or_enter(right)
                continue
            self._visit(right)
            if right >= next_rejoin and count - right > SHORT_REST and not self._stay_aligned(right):
                next_rejoin = right + 1 + NODES_BETWEEN_REJOINS
        for left, right_name in self.kernel.interface.outputs.items():
            self._close_output(self.kernel.right_output(right_name), self.kernel.left_outputs[left])
        progress(count, count)

    def choose_anchor(self, value: Value) -> None:
        """Looks for a left partner of a right value that has no exact match. The LLM routes replace this."""
        self.anchors.choose(value)

    def revisit(self, changed: Value) -> None:
        """Visits the unmatched nodes again, from the one that computes a value."""
        first = node_of(changed) or 0
        again = [right for right in range(first, self.kernel.next_node) if right not in self.exact.matched]
        stale = [value for right in again for value in self._pending_outputs(right)]
        self.forget(changed, stale)
        self.anchors.forget(stale)
        for right in again:
            if right in self.kernel.entered and (right in self.kernel.not_known_to_run or self._pending_outputs(right)):
                self._visit(right)

    def _visit(self, right: int) -> None:
        kernel = self.kernel
        if not self._match_or_enter(right):
            # A node that is opaque, or has values within it, is best matched as a whole.
            is_compound = right in kernel.opaque or bool(self._inner_values(right))
            if not (is_compound and self.match_after_proving_operands(right, self.same_operators(right))):
                self._pair_values(right)
            for value, partner in anchors_after(kernel, self.exact, right):
                self.admit(self.prove(value, partner))
        if right in kernel.not_known_to_run and right not in kernel.opaque:
            attempt = self.attempts.runs(right)
            if attempt.accepted is None:
                self.not_running[right] = attempt
            else:
                self.goals.append(attempt)

    def _match_or_enter(self, right: int) -> bool:
        """Tells whether the node has an exact match."""
        matched = self.match(right)
        if not matched and right not in self.kernel.entered:
            matched = self._match_folded(right) or (self._tables.relate(right) and self.match(right))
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
                if self.match_after_proving_operands(right, [left]):
                    return True
        return False

    def _pair_values(self, right: int) -> None:
        """Relates a node's loops to left ones, then seeks partners for the values within it and for its outputs."""
        relate_loops(self, right)
        # The simplest first: its proof settles a rounded constant, of which a larger goal may hold several.
        outputs = sorted(self._pending_outputs(right), key=lambda value: len(list(subterms(value.definition))))
        inner = self._inner_values(right)
        for value in (*inner, *outputs):
            if value.definition and self.flow.is_pending(value) and right not in self.exact.matched:
                self.anchors.prepare(value)
                if inner and value in outputs:  # It only lays out a value within the node.
                    self.anchors.relate_in_blocks(value)
                if self.flow.is_pending(value):
                    self.choose_anchor(value)
                if self.flow.is_pending(value):
                    self.anchors.relate_in_blocks(value)

    def _inner_values(self, right: int) -> list[Value]:
        analysed = self.kernel.entered[right]
        outputs = set(tensors_of(analysed.outputs))
        return [value for value in analysed.values if value.symbols and value not in outputs]

    def _pending_outputs(self, right: int) -> list[Value]:
        """What a node computes that needs a partner and has none yet. A value that follows from sizes needs none."""
        if right not in self.kernel.entered or right in self.exact.matched:
            return []
        own = (v for v in tensors_of(self.kernel.entered[right].outputs) if node_of(v) == right and is_right(v))
        return [value for value in own if (value.symbols or not value.element) and self.flow.is_pending(value)]

    def _stay_aligned(self, right: int) -> bool:
        """Rejoins for as long as an output of the node has diverged. False if that is of no use here."""
        diverged = next(filter(self.anchors.has_diverged, self._pending_outputs(right)), None)
        while diverged is not None and self.flow.is_pending(diverged) and self.anchors.has_diverged(diverged):
            if not self._recover(diverged) or self._converted:
                return False
        return True

    def _recover(self, diverged: Value) -> bool:
        """Goes on from a pair of values upstream, proven or not. Tells whether there was one."""
        attempt = self._rejoin(self, diverged)
        if attempt is None or attempt.accepted is None:
            from onnxproof.refute.precision import narrows_throughout

            self._converted = narrows_throughout(self.kernel)
        if attempt is None or attempt.value is None:
            return False
        if attempt.accepted is None:
            self.admit(attempt)
        if not self._converted:
            self.revisit(attempt.value)
        return True

    def _is_far(self, right: Value, left: Value) -> bool:
        """Whether so much lies between two values and their last cuts that a nearer anchor is the better hope."""
        has_diverged = self.flow.is_pending(right) and self.anchors.has_diverged(right)
        return has_diverged and len(self.flow.cones([right], [left])) > LARGE_CONE

    def _close_output(self, right: Value, left: Value) -> None:
        find = self.kernel.cuts.find
        if right.items is not None and left.items is not None and len(right.items) == len(left.items):
            for pair in zip(right.items, left.items, strict=True):
                self._close_output(*pair)
            return
        while self.exact.identity(right) != self.exact.identity(left):
            if self.kernel.cuts.is_cut(find(right)):  # Through a view, so it can take no other partner.
                return
            if self._converted:
                representative, value = in_order([find(right), find(left)])
                self.admit(GoalAttempt(value, representative, reason="the precision changes"))
                return
            if self._is_far(find(right), find(left)) and self._recover(find(right)):
                continue
            attempt = self.prove(find(right), find(left))
            if attempt.accepted is None and not (self.flow.is_pending(find(right)) and self._recover(find(right))):
                self.admit(attempt)
