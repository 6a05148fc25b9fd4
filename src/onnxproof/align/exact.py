"""Finds the left node to which a right node may be congruent."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

from onnxproof.analysis.values import Value
from onnxproof.goals.limits import MOST_NEAR_MISSES, MOST_READERS_SCANNED
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Match, Refused


class ExactMatches:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.pairs: dict[int, int] = {}  # From right nodes to left ones, one to one.
        self.matched: set[int] = set()  # Right nodes, with those that repeat a paired one.
        self._paired: set[int] = set()
        self._by_operands: dict[Hashable, list[int]] = {}
        self._by_operand: dict[Hashable, list[int]] = {}
        for left in range(len(kernel.baseline.nodes)):
            self._index(left)

    def _identities(self, operands: Iterable[Value | None]) -> tuple[Hashable, ...]:
        return tuple(value and self.identity(value) for value in operands)

    def identity(self, value: Value) -> Hashable:
        found = self._kernel.cuts.find(value)
        return found.identity if found.items is None else self._identities(found.items)

    def _index(self, left: int) -> None:
        analysed = self._kernel.baseline.nodes[left]
        identities = self._identities(analysed.operands)
        self._by_operands.setdefault((analysed.node.op_type, identities), []).append(left)
        for identity in dict.fromkeys(identities) or [None]:
            self._by_operand.setdefault((analysed.node.op_type, identity), []).append(left)
            self._by_operand.setdefault(identity, []).append(left)

    def note_merge(self, left_value: Value) -> None:
        """A left value has merged into an earlier one, so its consumers have new operands."""
        for left in list(self._by_operand.get(left_value.identity, ())):
            self._index(left)

    def consumers(self, left_value: Value) -> Sequence[int]:
        return self._by_operand.get(self.identity(left_value), ())

    def match(self, right: int) -> bool:
        node = self._kernel.right.graph.nodes[right]
        candidates = self._by_operands.get((node.op_type, self._identities(self._kernel.operands(right))), [])
        return any(self.match_with(right, left) for left in self._unpaired_first(right, candidates))

    def _unpaired_first(self, right: int, candidates: list[int]) -> Iterator[int]:
        nodes = self._kernel.baseline.nodes
        refused: set[int] = set()
        for want_paired in (False, True):
            for left in candidates:
                if (left in self._paired) == want_paired and id(nodes[left]) not in refused:
                    if self._kernel.means_the_same(right, nodes[left]):
                        yield left
                    refused.add(id(nodes[left]))

    def match_with(self, right: int, left: int) -> bool:
        try:
            self._kernel.apply(Match(right, left))
        except Refused:
            return False
        self.matched.add(right)
        if left not in self._paired:
            self.pairs[right] = left
            self._paired.add(left)
        return True

    def near_misses(self, right: int) -> list[int]:
        """Unpaired left nodes that mean the same and share an operand; those that share the rarest come first."""
        kernel = self._kernel
        op_type = kernel.right.graph.nodes[right].op_type
        lists = [self._by_operand.get((op_type, identity), []) for identity in self._identities(kernel.operands(right))]
        found: dict[int, None] = {}
        for candidates in sorted(lists, key=len):
            for left in candidates[:MOST_READERS_SCANNED]:
                if left not in self._paired and len(found) < MOST_NEAR_MISSES:
                    if kernel.means_the_same(right, kernel.baseline.nodes[left]):
                        found[left] = None
        return list(found)

    def differing(self, right: int, left: int) -> list[tuple[Value, Value]] | None:
        """The pairs of operands that are not known to be equal, or None if the nodes do not have the same inputs."""
        try:
            given = self._kernel.operand_pairs(right, self._kernel.baseline.nodes[left])
        except Refused:
            return None
        find = self._kernel.cuts.find
        pairs = [(find(a), find(b)) for a, b in given]
        pairs = [
            pair
            for a, b in pairs
            for pair in (zip(a.items, b.items, strict=False) if a.items and b.items else [(a, b)])
        ]
        return list(dict.fromkeys((find(a), find(b)) for a, b in pairs if self.identity(a) != self.identity(b)))

    def is_paired(self, left: int) -> bool:
        return left in self._paired
