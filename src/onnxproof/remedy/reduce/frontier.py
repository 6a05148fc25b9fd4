"""Where to cut, so that the fault stays and no other is made.

A new input forgets how its value was computed. That is harmless only if both sides read it, and neither reads what it
was computed from in its place. So the models are cut at pairs of equal values that both sides read. Masks, indices and
sizes would forget what the models rely on, such as their range, so they become constants with the values that they had.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxproof.remedy.reduce.cut import FEW_NODES, Cut
from onnxproof.remedy.reduce.runtime import Arrays
from onnxproof.remedy.reduce.trace import Trace, agree, dependents, is_like_a_shape, is_varied
from onnxproof.remedy.wiring import Cone
from onnxproof.result import Boundary

# No optimizer relies on these to hide a difference in one operand, as it may on Softmax, Relu or a reduction.
_REVEALING = frozenset(
    """Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Concat Cast Neg Add Sub Mul Div MatMul Gemm Conv
    Sin Cos Exp Tanh Sigmoid""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Frontier:
    left: Trace
    right: Trace
    pairs: Sequence[Boundary]  # Of equal values.
    suspects: Collection[int]  # The right nodes that are not proven.
    assumed: Collection[str]  # Inputs that an assumption names. As constants, they satisfy it for good.
    check_time: Callable[[], object]

    def plain_cut(self, exit: Boundary) -> Cut:
        """At the values that are proven equal."""
        *_, cut = self._cuts(exit)
        return cut

    def tight_cut(self, cut: Cut) -> Cut:
        """Within a plain cut, without what the values of this one run show to be no part of the fault."""
        exit = self._earliest_difference(cut)
        pairs = [*self.pairs, *self._seen_equal(replace(cut, exit=exit))]
        return self._folded(replace(self, pairs=pairs).plain_cut(exit))

    def rewired_cuts(self, exit: Boundary) -> Iterator[tuple[Cut, Arrays]]:
        """Cuts at which each side reads one value that the other does not, and inputs that give both the same there.

        If those inputs remove the difference, the fault is that the right model reads the wrong value.
        """
        for cut in self._cuts(exit):
            on_the_left = set(cut.left_entries.values())
            on_the_right = {pair.left for pair in cut.right_entries.values()}
            if len(on_the_left - on_the_right) == len(on_the_right - on_the_left) == 1:
                (wanted,), (read,) = on_the_left - on_the_right, on_the_right - on_the_left
                if cut.feeds[wanted].shape == cut.feeds[read].shape:
                    yield self._folded(cut), {**cut.feeds, read: cut.feeds[wanted]}

    def next_pairs(self, exit: Boundary) -> Iterator[Boundary]:
        """Those that are computed from the exit by one node on each side."""
        left, right = self.left.wiring, self.right.wiring
        for pair in self.pairs:
            if pair.left in left.producer and pair.right in right.producer:
                ours, theirs = left.producer[pair.left], right.producer[pair.right]
                if exit.left in left.reads[ours] and exit.right in right.reads[theirs]:
                    yield replace(pair, role="exit")

    def _cuts(self, exit: Boundary) -> Iterator[Cut]:
        """Ever larger ones. In the last, only the models' own inputs may be read by one side alone."""
        cut = None
        for cut in self._widening(exit, self._variable(integers=False)):
            yield cut
        if cut is not None and not cut.feeds:  # The fault lies among integers, so the user should get to vary them.
            yield from self._widening(exit, self._variable(integers=True))

    def _variable(self, *, integers: bool) -> set[str]:
        """The left values that are data, as opposed to masks, indices and sizes."""
        wiring, everywhere = self.left.wiring, range(len(self.left.wiring.nodes))
        fed = [name for name in wiring.inputs if name in self.left.values]
        sources = [n for n in fed if n not in self.assumed and (integers or self.left.values[n].dtype.kind == "f")]
        for name in dependents(wiring, everywhere, fed).intersection(wiring.producer):
            value = self.left.get(name)
            if value is not None and value.dtype.kind == "f" and is_varied(value):  # Such as an embedding.
                sources.append(name)
        return dependents(wiring, everywhere, sources)

    def _widening(self, exit: Boundary, variable: set[str]) -> Iterator[Cut]:
        left, right = self.left.wiring, self.right.wiring
        pairs = [pair for pair in self.pairs if (pair.left, pair.right) != (exit.left, exit.right)]
        pairs = sorted((pair for pair in pairs if self._can_cut_at(pair, variable)), key=lambda pair: bool(pair.layout))
        of_right: dict[str, list[Boundary]] = {}
        for pair in pairs:
            of_right.setdefault(pair.right, []).append(pair)
        left_stop, right_stop = {pair.left for pair in pairs}, set(of_right)
        while True:
            self.check_time()
            left_leaves = left.cone([exit.left], left_stop).leaves
            right_leaves = right.cone([exit.right], right_stop).leaves
            ours = [name for name in left_leaves if name in left_stop or name in self.left.values]
            theirs = [of_right[name] for name in right_leaves if name in right_stop]
            cut = self._cut(exit, variable, ours, theirs, right_leaves)
            yield cut
            # The latest value that one side alone reads is computed after all, so that the sides meet further up.
            shared = set(cut.left_entries.values()) & {pair.left for pair in cut.right_entries.values()}
            lonely = [
                (left.producer.get(own, -1), 1, name)
                for name, own in cut.left_entries.items()
                if own not in shared and name in left.producer
            ]
            lonely += [
                (left.producer.get(pair.left, -1), 0, name)
                for name, pair in cut.right_entries.items()
                if pair.left not in shared and name in right.producer
            ]
            if not lonely:
                return
            _, is_left, name = max(lonely)
            (left_stop if is_left else right_stop).remove(name)

    def _can_cut_at(self, pair: Boundary, variable: set[str]) -> bool:
        value = self.left.get(pair.left)
        if value is None or pair.left not in self.left.values:
            return False
        if pair.left not in variable:
            return not pair.layout or self.right.get(pair.right) is not None
        return value.dtype.kind != "f" or bool(np.isfinite(value).all())  # The claim covers finite inputs alone.

    def _cut(
        self, exit: Boundary, variable: set[str], ours: list[str], theirs: list[list[Boundary]], right_leaves: list[str]
    ) -> Cut:
        left_entries = {name: name for name in ours if name in variable}
        right_entries, right_frozen = {}, {}
        for partners in theirs:
            read = [pair for pair in partners if pair.left in left_entries]
            pair = (read or partners)[0]
            if pair.left in variable:
                # Left values that the right model has merged are one input.
                own = left_entries.get(pair.left, pair.left)
                merged = {left_entries[other.left] for other in read if other.layout == pair.layout}
                left_entries = {name: own if given in merged else given for name, given in left_entries.items()}
                right_entries[pair.right] = pair
            else:
                value, seen = self.left.values[pair.left], self.right.get(pair.right)
                is_converted = seen is not None and (pair.layout or seen.dtype != value.dtype)
                right_frozen[pair.right] = self.right.values[pair.right] if is_converted else value
        right_entries = {n: replace(p, left=left_entries.get(p.left, p.left)) for n, p in right_entries.items()}
        for name in right_leaves:  # An input that has no partner, and no default.
            if name not in {*right_entries, *right_frozen, *self.right.wiring.stored}:
                raise NoCut
        used = [*left_entries.values(), *(pair.left for pair in right_entries.values())]
        feeds = {name: self.left.values[name] for name in sorted(used, key=self._position)}
        left_frozen = {name: self.left.values[name] for name in ours if name not in variable}
        return Cut(exit, feeds, left_entries, right_entries, left_frozen, right_frozen)

    def _position(self, name: str) -> int:
        return self.left.wiring.producer.get(name, -1)

    def _earliest_difference(self, cut: Cut) -> Boundary:
        """Goes upstream past each pair of like nodes that only hand on the difference of one operand."""
        left, right, exit = self.left.wiring, self.right.wiring, cut.exit
        ours, theirs = set(cut.left_cone(self.left).places), set(cut.right_cone(self.right).places)
        while not exit.layout and left.producer.get(exit.left) in ours and right.producer.get(exit.right) in theirs:
            a, b = left.nodes[left.producer[exit.left]], right.nodes[right.producer[exit.right]]
            is_alike = (a.domain, a.op_type, len(a.input)) == (b.domain, b.op_type, len(b.input))
            attributes = ({one.name: one for one in node.attribute} for node in (a, b))
            if not is_alike or a.op_type not in _REVEALING or next(attributes) != next(attributes):
                break
            operands = zip(a.input, b.input, strict=True)
            differing = [(x, y) for x, y in operands if (x or y) and not agree(self.left.get(x), self.right.get(y))]
            if len(differing) != 1:
                break
            ((x, y),) = differing
            values = self.left.get(x), self.right.get(y)
            if (
                values[0] is None
                or values[1] is None
                or len({(one.shape, one.dtype) for one in values if one is not None}) > 1
            ):
                break
            if left.producer.get(x) not in ours or right.producer.get(y) not in theirs:
                break  # Each side keeps a node, or the pair would not show what was rewritten.
            exit = Boundary("exit", x, y)
        return exit

    def _seen_equal(self, cut: Cut) -> Iterator[Boundary]:
        """Pairs within the cut that the comparison did not propose."""
        theirs = [name for name in _made(self.right, cut.right_cone(self.right)) if name != cut.exit.right]
        for ours in _made(self.left, cut.left_cone(self.left)):
            value = self.left.get(ours)
            if ours != cut.exit.left and value is not None and is_varied(value):
                self.check_time()
                yield from (Boundary("entry", ours, name) for name in theirs if agree(value, self.right.get(name)))

    def _folded(self, cut: Cut) -> Cut:
        """With constants for what no input can change, unless the fault may lie in how that is computed."""
        left, right = self.left, self.right
        left_cone, right_cone = cut.left_cone(left), cut.right_cone(right)
        left_fixed = _fixed(left, left_cone, cut.left_entries, cut.exit.left)
        right_fixed = _fixed(right, right_cone, cut.right_entries, cut.exit.right)
        doubtful = set[str]()
        for place in right_cone.places:
            if place in self.suspects or not doubtful.isdisjoint(right.wiring.reads[place]):
                doubtful.update(right.wiring.nodes[place].output)
        right_frozen = _also_in(right_fixed, left, left_cone)
        right_frozen |= {name: value for name, value in right_fixed.items() if name not in doubtful}
        left_frozen = _also_in(left_fixed, right, right_cone)
        if cut.feeds:
            left_frozen |= {name: value for name, value in left_fixed.items() if self._is_a_size(name, cut)}
        cut = replace(
            cut, left_frozen={**cut.left_frozen, **left_frozen}, right_frozen={**cut.right_frozen, **right_frozen}
        )
        if len(cut.left_cone(left).places) > FEW_NODES and cut.feeds:
            cut = replace(cut, left_frozen={**cut.left_frozen, **left_fixed})
        return self._without_unread(cut)

    def _without_unread(self, cut: Cut) -> Cut:
        """Without the inputs that only folded nodes read."""
        ours, theirs = cut.left_cone(self.left).leaves, cut.right_cone(self.right).leaves
        left_entries = {name: own for name, own in cut.left_entries.items() if name in ours}
        right_entries = {name: pair for name, pair in cut.right_entries.items() if name in theirs}
        read = {*left_entries.values(), *(pair.left for pair in right_entries.values())}
        feeds = {name: array for name, array in cut.feeds.items() if name in read}
        return replace(cut, feeds=feeds, left_entries=left_entries, right_entries=right_entries)

    def _is_a_size(self, name: str, cut: Cut) -> bool:
        wiring = self.left.wiring
        if not is_like_a_shape(self.left.values[name]):
            return False
        cone = wiring.cone([name], {*cut.left_entries, *cut.left_frozen})
        return any(wiring.nodes[place].op_type == "Shape" for place in cone.places) or any(
            leaf in cut.left_frozen for leaf in cone.leaves
        )


class NoCut(Exception):
    pass


def _made(trace: Trace, cone: Cone) -> list[str]:
    return [name for place in cone.places for name in trace.wiring.nodes[place].output if name]


def _fixed(trace: Trace, cone: Cone, entries: Collection[str], output: str) -> Arrays:
    variable = dependents(trace.wiring, cone.places, entries) | {output}
    known = (name for name in _made(trace, cone) if name not in variable and trace.get(name) is not None)
    return {name: trace.values[name] for name in known}


def _also_in(values: Arrays, other: Trace, cone: Cone) -> dict[str, np.ndarray]:
    """Those that the other side has too, and not by chance."""
    telling = {name: value for name, value in values.items() if is_varied(value) or is_like_a_shape(value)}
    theirs = [other.get(name) for name in (*cone.leaves, *_made(other, cone))] if telling else []
    return {name: value for name, value in telling.items() if any(agree(value, one) for one in theirs)}
