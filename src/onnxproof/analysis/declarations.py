"""Holds what the right model declares against what analysis has shown.

onnxruntime believes a declared shape wherever it cannot infer one, and takes axes of one name to be equal. It then
lets values of one shape share a buffer, and a run fails if the later value does not fit.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Term, lift
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.errors import quote
from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.runtime.facts import Belief
from onnxproof.model.runtime.resolve import resolve

Size = tuple[bool, Hashable]  # Whether it is a rank, and a term or else something that stands for it.


class Declarations:
    """`scope` holds every value of the right model's main graph."""

    def __init__(self, baseline: Baseline, right: Graph, scope: Mapping[str, Value | Weight]) -> None:
        self.baseline, self.scope = baseline, scope
        self.left, self.right = resolve(baseline.graph), resolve(right)

    def doubts(self) -> list[str]:
        """Each may keep the right model from loading or running, and is not shared by the left."""
        return [*self._unchecked_nodes(), *self._unconfirmed_beliefs()]

    def _unchecked_nodes(self) -> Iterator[str]:
        """A node in a branch that is never taken has to load, and no encoding has looked at it."""
        known = {written_meaning(node) for node in self.left.unchecked} if self.right.unchecked else set()
        for node in self.right.unchecked:
            if node not in self._analysed and written_meaning(node) not in known:
                unknown = f"it is not known what onnxruntime demands of {node.operator}"
                yield f"the right model may not load: {unknown}, at {quote(node.id)} in a subgraph that is not entered"

    def _unconfirmed_beliefs(self) -> Iterator[str]:
        inherited = {(belief.site, belief.axis, belief.declared) for belief in self.left.beliefs if belief.site}
        first_named: dict[str, tuple[Belief, Size]] = {}
        for belief in self.right.beliefs:
            if (belief.site, belief.axis, belief.declared) in inherited:
                continue
            for size in self._sizes(belief):
                if isinstance(belief.declared, int):
                    if not self._agree(size, (size[0], lift(belief.declared)), belief.declared):
                        yield f"the right model declares {_subject(belief)} as {belief.declared}{_NOT_SHOWN}"
                    continue
                first, named = first_named.setdefault(belief.declared, (belief, size))
                if not self._agree(size, named):
                    tied = f"{_subject(first)} and {_subject(belief)} both as {quote(belief.declared)}"
                    yield f"the right model declares {tied}{_NOT_SHOWN}"

    def _agree(self, one: Size, other: Size, number: int | None = None) -> bool:
        """Whether two sizes are equal, or the left model declares them equal too."""
        a, b = one[1], other[1]
        if a == b or (isinstance(a, Term) and isinstance(b, Term) and self.baseline.context.sizes.known(equal(a, b))):
            return True
        labels = self._left_labels.get(one, set())
        return number in labels or not labels.isdisjoint(self._left_labels.get(other, ()))

    def _sizes(self, belief: Belief) -> list[Size]:
        if belief.site is None:
            return _sizes_of(self.scope[belief.value], belief.axis)
        if belief.node not in self._analysed:
            return [(belief.axis is None, belief)]
        outputs = [found.outputs[found.node.outputs.index(belief.value)] for found in self._analysed[belief.node]]
        return [size for value in outputs if value for size in _sizes_of(value, belief.axis)]

    @cached_property
    def _left_labels(self) -> Mapping[Size, set[int | str]]:
        """The numbers and names that the runtime gives to each size in the left model."""
        labels: dict[Size, set[int | str]] = {}
        for name, (_, shape) in self.left.types.items():
            if shape is not None and name in self.baseline.scope:
                for axis, label in ((None, len(shape)), *enumerate(shape)):
                    if label is not None:
                        for size in _sizes_of(self.baseline.scope[name], axis):
                            labels.setdefault(size, set()).add(label)
        return labels

    @cached_property
    def _analysed(self) -> Mapping[Node | None, set[AnalysedNode]]:
        """Each time that a node was analysed: in a loop that is unrolled, once a round."""
        found: dict[Node | None, set[AnalysedNode]] = {}
        for value in self.baseline.context.values.values():
            if value.producer is not None and value.producer.outputs:
                found.setdefault(value.producer.node, set()).add(value.producer)
        return found


_NOT_SHOWN = ", which is not shown to hold; onnxruntime relies on that, and may fail"


def _sizes_of(held: Value | Weight, axis: int | None) -> list[Size]:
    """Of a sequence, those of its tensors. No axis stands for the rank."""
    if isinstance(held, Value) and held.items is not None:
        return [size for item in held.items for size in _sizes_of(item, axis)]
    shape = None if isinstance(held, Value) and held.any_rank else held.shape
    if shape is None or (axis is not None and axis >= len(shape)):
        return [(axis is None, (held, axis))]
    return [(axis is None, lift(len(shape) if axis is None else shape[axis]))]


def _subject(belief: Belief) -> str:
    return f"{'the rank' if belief.axis is None else f'axis {belief.axis}'} of {quote(belief.value)}"
