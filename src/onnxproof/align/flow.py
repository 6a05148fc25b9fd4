"""Which values each value is computed from, with cuts taken into account, and the cones and windows that follow."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator

from onnxproof.algebra.terms import Term
from onnxproof.analysis.values import Value, in_order, is_right
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.kernel import Kernel

_WINDOW = 160
_MOST_LOOKED_THROUGH = 14
MOST_UNFOLDED = 600


class Flow:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.shared: set[Value] = set(kernel.baseline.inputs.values())  # Left values that the right model has too.
        self.explained: set[Value] = set()  # Values of either side that lie within a closed region.
        self._consumers: dict[Value, list[Value]] = {}
        waiting = [value for step in kernel.baseline.nodes for value in step.outputs if value]
        waiting += [value for step in kernel.baseline.nodes for value in step.values]
        seen: set[Value] = set()
        while waiting:
            value = waiting.pop()
            if value not in seen:
                seen.add(value)
                waiting += [*(value.items or ()), *self.operands(value)]
                for operand in self.operands(value):
                    self._consumers.setdefault(operand, []).append(value)

    def read_by(self, terms: Iterable[Term]) -> list[Value]:
        """The values whose symbols the terms read. A merged value counts as the one that it merged into."""
        found: set[Value] = set()
        rebound, owners = self._kernel.cuts.rebound, self._kernel.context.owners
        for symbol in frozenset().union(*(term.symbols for term in terms)):
            if symbol in rebound:
                found.update(self.read_by([rebound[symbol]]))
            elif symbol in owners:
                found.add(owners[symbol])
        return in_order(found)

    def operands(self, value: Value) -> list[Value]:
        if value.definition or value.producer is None:
            return [operand for operand in self.read_by(value.definition) if operand is not value]
        given = [item for operand in value.producer.operands if operand for item in operand.items or (operand,)]
        return self.read_by(part for operand in given for part in operand.element)

    def is_pending(self, value: Value) -> bool:
        """Whether it is a right value that has no left counterpart."""
        return is_right(value) and not self._kernel.cuts.is_cut(value)

    def pending_cone(self, roots: Iterable[Value]) -> tuple[list[Value], list[Value]]:
        """The right values upstream of the roots that are not cuts, and the left values at which they end."""
        cone: set[Value] = set()
        ends: set[Value] = set()
        waiting = list(roots)
        while waiting and len(cone) <= MOST_UNFOLDED:
            value = waiting.pop()
            if not is_right(value):
                ends.add(value)
            elif value not in cone:
                cone.add(value)
                waiting += self.operands(value)
        return in_order(cone), in_order(ends)

    def window(self, seeds: Iterable[Value]) -> Iterator[Value]:
        """Left values that can be computed from the seeds and from cuts, nearest first; then what is just upstream."""
        near = list(seeds)
        heap = [(value.serial, 0, value) for value in near]
        heapq.heapify(heap)
        queued, given = set(near), set[Value]()
        while heap and len(given) < _WINDOW:
            _, shared_hops, value = heapq.heappop(heap)
            given.add(value)
            yield value
            for consumer in self._consumers.get(value, ()):
                hops = shared_hops + (consumer in self.shared)
                ready = all(o in given or o in self.shared or o in self.explained for o in self.operands(consumer))
                if consumer not in queued and hops <= 3 and ready:
                    queued.add(consumer)
                    heapq.heappush(heap, (consumer.serial, hops, consumer))

    def wide_window(self, seeds: list[Value]) -> Iterator[Value]:
        """The window of the seeds, then that of the values from which they are computed without a reduction."""
        given: set[Value] = set()
        for _ in range(2):
            for value in self.window(seeds):
                if value not in given:
                    given.add(value)
                    yield value
            for _ in range(3):
                seeds = in_order({*seeds, *(o for seed in seeds if not is_heavy(seed) for o in self.operands(seed))})

    def cones(self, first: Iterable[Value], second: Iterable[Value], look_through: int = 0) -> list[Value]:
        """The values to unfold so that two sides are written over the same cuts, as far as that is near.

        With `look_through`, that many levels of the cuts are unfolded too; reductions only from the second on.
        """
        sides: list[set[Value]] = [set(first), set(second)]
        through: set[Value] = set()
        spare = _MOST_LOOKED_THROUGH

        def unfold(value: Value) -> None:
            through.add(value)
            for side in sides:
                if value in side:
                    side.remove(value)
                    side.update(self.operands(value))

        def may_unfold(value: Value) -> bool:
            if not value.definition:
                return False
            is_cut = value in self.shared
            return is_right(value) or ((value in sides[0]) != (value in sides[1]) and (not is_cut or spare > 0))

        for level in range(look_through + 1):
            for value in in_order(sides[0] | sides[1])[::-1] if level else ():
                if value.definition and (level > 1 or not is_heavy(value)):
                    unfold(value)
            while len(through) < MOST_UNFOLDED:
                ends = sides[0] | sides[1]
                discrete = (v for v in ends if level and v.definition and len(v.definition) == 1 and not is_heavy(v))
                waiting = [*filter(may_unfold, ends), *discrete]
                if not waiting:
                    break
                value = max(waiting, key=lambda value: value.serial)
                if value in self.shared and len(value.definition) > 1:
                    spare -= 5 if is_heavy(value) else 1
                unfold(value)
        return in_order(through)
