"""Which values each value is computed from, with cuts taken into account, and the cones and windows that follow."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnxproof.algebra.terms import Term
from onnxproof.analysis.values import Value, in_order, is_right
from onnxproof.goals.limits import (
    CUTS_A_REDUCTION,
    LONGEST_MASK_CHAIN,
    MOST_CONSUMERS,
    MOST_CUTS_CROSSED,
    MOST_CUTS_UNFOLDED,
    MOST_UNFOLDED,
    WINDOW,
)
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.kernel import Kernel


class Cone(NamedTuple):
    values: list[Value]  # Right values, in order.
    ends: list[Value]  # The left values that they read.


class Flow:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.shared: set[Value] = set(kernel.baseline.inputs.values())  # Left values that the right model has too.
        self.explained: set[Value] = set()  # Values of either side that lie within a closed region.
        self._consumers: dict[Value, list[Value]] = {}
        self._open_consumers: dict[Value, deque[Value]] = {}
        waiting = [value for analysed in kernel.baseline.nodes for value in analysed.outputs if value]
        waiting += [value for analysed in kernel.baseline.nodes for value in analysed.values]
        seen: set[Value] = set()
        while waiting:
            value = waiting.pop()
            if value not in seen:
                seen.add(value)
                operands = self.operands(value)
                waiting += [*(value.items or ()), *operands]
                for operand in operands:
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

    def pending_cone(self, roots: Iterable[Value]) -> Cone:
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
        return Cone(in_order(cone), in_order(ends))

    def window(self, seeds: Iterable[Value]) -> Iterator[Value]:
        """Left values that can be computed from the seeds and from cuts, nearest first; then what is just upstream."""
        near = list(seeds)
        heap = [(value.serial, 0, value) for value in near]
        heapq.heapify(heap)
        queued, given = set(near), set[Value]()
        # What closed regions hold does not count, or an input that feeds every layer would fill the window with those.
        fresh = 0
        while heap and fresh < WINDOW:
            _, shared_hops, value = heapq.heappop(heap)
            given.add(value)
            fresh += value not in self.explained and value not in self.shared
            yield value
            for consumer in self._next_consumers(value):
                hops = shared_hops + (consumer in self.shared)
                ready = all(o in given or self._is_at_hand(o) for o in self.operands(consumer))
                if consumer not in queued and hops <= MOST_CUTS_CROSSED and ready:
                    queued.add(consumer)
                    heapq.heappush(heap, (consumer.serial, hops, consumer))

    def _next_consumers(self, value: Value) -> list[Value]:
        """Of very many, only the first that are still open, so that no cost grows with the square of a fan-out."""
        consumers = self._consumers.get(value, [])
        if len(consumers) <= MOST_CONSUMERS:
            return consumers
        if value not in self._open_consumers:
            self._open_consumers[value] = deque(in_order(consumers))
        waiting, found = self._open_consumers[value], list[Value]()
        while waiting and len(found) < MOST_CONSUMERS:
            consumer = waiting.popleft()
            if consumer not in self.shared and consumer not in self.explained:
                found.append(consumer)
        waiting.extendleft(reversed(found))
        return found

    def _is_at_hand(self, value: Value) -> bool:
        return value in self.shared or value in self.explained or value.is_constant

    def wide_window(self, seeds: list[Value]) -> Iterator[Value]:
        """The window of the seeds, then that of the values from which they are computed without a reduction."""
        given: set[Value] = set()
        for _ in range(2):
            for value in self.window(seeds):
                if value not in given:
                    given.add(value)
                    yield value
            for _ in range(MOST_CUTS_CROSSED):
                seeds = in_order({*seeds, *(o for seed in seeds if not is_heavy(seed) for o in self.operands(seed))})

    def cones(self, first: Iterable[Value], second: Iterable[Value], look_through: int = 0) -> list[Value]:
        """The values to unfold so that two sides are written over the same cuts, as far as that is near.

        With `look_through`, that many levels of the cuts are unfolded too; reductions only from the second on.
        """
        frontier = _Frontier(self, first, second)
        frontier.advance(discrete_too=False)
        for level in range(1, look_through + 1):
            for value in in_order(frontier.values)[::-1]:
                if value.definition and (level > 1 or not is_heavy(value)):
                    frontier.unfold(value)
            frontier.advance(discrete_too=True)
        return in_order(frontier.unfolded)

    def with_masks(self, cone: list[Value]) -> list[Value]:
        """Where masks saturate, a goal about a Softmax needs its mask unfolded to the inputs, and not its scores."""
        if self._kernel.context.masks is None or all(
            v.producer is None or v.producer.node.op_type != "Softmax" for v in cone
        ):
            return cone
        found = set(cone)
        for end in {operand for value in cone for operand in self.operands(value)} - found:
            chain = [end]
            for value in chain:
                if (value.producer is not None and is_heavy(value)) or len(chain) > LONGEST_MASK_CHAIN:
                    break
                chain += [operand for operand in self.operands(value) if operand not in chain]
            else:
                found.update(value for value in chain if value.definition)
        return in_order(found)


class _Frontier:
    """The values over which each of two sides is written, while their definitions are unfolded."""

    def __init__(self, flow: Flow, first: Iterable[Value], second: Iterable[Value]) -> None:
        self._flow, self._sides = flow, (set(first), set(second))
        self.unfolded: set[Value] = set()
        self._spare_cuts = MOST_CUTS_UNFOLDED

    @property
    def values(self) -> set[Value]:
        return self._sides[0] | self._sides[1]

    def unfold(self, value: Value) -> None:
        self.unfolded.add(value)
        for side in self._sides:
            if value in side:
                side.remove(value)
                side.update(self._flow.operands(value))

    def advance(self, *, discrete_too: bool) -> None:
        """Unfolds the latest value that the sides do not share, until they meet. Integers and booleans are cheap."""
        while len(self.unfolded) < MOST_UNFOLDED:
            waiting = [
                value
                for value in self.values
                if value.definition
                and (self._is_unshared(value) or (discrete_too and not _is_float(value) and not is_heavy(value)))
            ]
            if not waiting:
                return
            latest = max(waiting, key=lambda value: value.serial)
            if latest in self._flow.shared and _is_float(latest):
                self._spare_cuts -= CUTS_A_REDUCTION if is_heavy(latest) else 1
            self.unfold(latest)

    def _is_unshared(self, value: Value) -> bool:
        if is_right(value) or (value.is_constant and not is_heavy(value)):
            return True
        is_on_one_side = (value in self._sides[0]) != (value in self._sides[1])
        return is_on_one_side and (value not in self._flow.shared or self._spare_cuts > 0)


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float
