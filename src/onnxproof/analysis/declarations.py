"""Holds what the right model declares against what analysis has shown.

onnxruntime believes a declared shape wherever it cannot infer one, and takes axes of one name to be equal. It then
lets values of one shape share a buffer, and a run fails if the later value does not fit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.tensors import size_of
from onnxproof.algebra.terms import Term, lift
from onnxproof.analysis.branches import CaseGraph, whole_of
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.inferred_shapes import misinferred
from onnxproof.analysis.meaning import nodes_within, written_meaning
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.errors import quote
from onnxproof.model.graph import Graph, Node, Shape, Weight
from onnxproof.model.runtime.facts import Belief, may_agree, shown
from onnxproof.model.runtime.resolve import resolve
from onnxproof.model.scopes import subgraphs

Size = tuple[bool, Hashable]  # Whether it is a rank, and a term or else something that stands for it.


class Declarations:
    """`scope` holds every value of the right model's main graph.

    `analysed` has for each of its nodes, by position, the left node that it is congruent to, or its own analysis.
    `own_inputs` are those that the left model lacks. They are taken to be fed as the right model declares them.
    """

    def __init__(
        self,
        context: AnalysisContext,
        left: Graph,
        left_scope: Mapping[str, Value | Weight],
        right: Graph,
        scope: Mapping[str, Value | Weight],
        analysed: Mapping[int, AnalysedNode],
        own_inputs: Collection[str] = (),
        checked: Collection[Node] = (),
    ) -> None:
        """`checked` are right nodes whose demands the caller has shown to be met, without analysing them."""
        self.context, self.left_scope, self.scope, self._own_inputs = context, left_scope, scope, own_inputs
        self._graphs = whole_of(left), whole_of(right)
        self.left, self.right = map(resolve, self._graphs)
        self._dropped: Collection[Node] = ()
        self._lifted: dict[Node, list[tuple[str, ...]]] = {}
        originals: Mapping[Node, Node] = {}
        if isinstance(right, CaseGraph):
            self._dropped, originals = right.dropped, right.originals
            for node, names in right.lifted:
                self._lifted.setdefault(node, []).append(names)
        # For each node of a subgraph that may run, its analyses: in a loop that is unrolled, one a round.
        self.inner: dict[Node | None, Sequence[AnalysedNode]] = {}
        self.entered = {originals.get(n.node, n.node) for outer in analysed.values() for n in outer.inner}
        self.entered.update(checked)
        self._has_opaque_reader_of_any_rank = len(analysed) < len(right.nodes) or any(
            outer.opaque and any(value and value.any_rank for value in outer.operands) for outer in analysed.values()
        )
        self._nodes, self._unmatched = right.nodes, [one for one in analysed.values() if one.origin.side == "right"]
        self._has_a_meaning: set[Node] = set()
        # For each node within a matched one, the left nodes from which alone it can inherit a declaration.
        self._counterparts: dict[Node | None, set[Node]] = {}
        left_originals = left.originals if isinstance(left, CaseGraph) else {}
        for place, outer in analysed.items():
            if outer.origin.side == "left" and any(subgraphs(outer.node.attributes)):
                within = {left_originals.get(n, n) for n in nodes_within(outer.node)}
                self._counterparts.update((originals.get(n, n), within) for n in nodes_within(right.nodes[place]))
            if outer.inner and not outer.opaque:
                self._has_a_meaning.update(originals.get(n, n) for n in nodes_within(right.nodes[place]))
            if outer.inner:
                self.inner.update((originals.get(n, n), found) for n, found in _analyses(right.nodes[place], outer))

    def doubts(self) -> list[str]:
        """Each may keep the right model from loading or running, and is not shared by the left."""
        # What a case drops is checked where the cases are put together.
        unchecked = unchecked_nodes(*self._graphs, self.entered.union(self._lifted), excused=self._dropped)
        return [*unchecked, *self._unconfirmed_beliefs(), *self._empty_results(), *self._wrong_inferences()]

    def _wrong_inferences(self) -> Iterator[str]:
        """Of the nodes that have no partner. For an output that no node reads, the runtime only gives a warning."""
        read = {name for node in self._nodes for name in (*node.inputs, *node.captures)}
        harmless = {port.name for port in self._graphs[1].outputs} - read
        own = (one for one in self._unmatched if not harmless.issuperset(filter(None, one.node.outputs)))
        if found := list(misinferred(own, self.context.sizes)):
            producers = (held.producer for held in self.left_scope.values() if isinstance(held, Value))
            shared = {
                one.node.op_type for one in misinferred(dict.fromkeys(filter(None, producers)), self.context.sizes)
            }
            for node in (one.node for one in found if one.node.op_type not in shared):
                yield f"onnxruntime infers a wrong shape for the right node {quote(node.id)}, and may fail"

    def _inherits(self, node: Node | None, declaring: Collection[Node | None], on_the_right: int) -> bool:
        """Whether one of the left nodes that declare the same is in the right node's place, as far as that is known."""
        within = self._counterparts.get(node)
        if within is None:
            return len(declaring) >= on_the_right
        return any(other is None or other in within for other in declaring)

    def _empty_results(self) -> Iterator[str]:
        """A loop with scan outputs has a meaning only if it is known to run a round. Any other may run none."""
        for shape, loops in self.right.empty_results.items():
            for loop in loops:
                is_inherited = self._inherits(loop, self.left.empty_results.get(shape, ()), len(loops))
                if not (is_inherited or loop in self._has_a_meaning or loop in self._dropped):
                    text = f"if the right loop {quote(loop.id)} runs no round, what its body declares gives a result"
                    yield f"{text} the shape {shown(shape or ())}, which no left loop gives"

    def _unconfirmed_beliefs(self) -> Iterator[str]:
        on_the_right = Counter((belief.site, belief.axis, belief.declared) for belief in self.right.beliefs)
        on_the_left: dict[Hashable, list[Node | None]] = {}
        for belief in self.left.beliefs:
            if belief.site:
                on_the_left.setdefault((belief.site, belief.axis, belief.declared), []).append(belief.node)
        first_named: dict[str, tuple[Belief, Size]] = {}
        for belief in self.right.beliefs:
            key = belief.site, belief.axis, belief.declared
            if self._inherits(belief.node, on_the_left.get(key, ()), on_the_right[key]) or belief.node in self._dropped:
                continue
            if belief.site is None and belief.value in self._own_inputs:
                continue
            if belief.site is None and self._has_the_declared_count(belief.value):
                continue
            if isinstance(belief.declared, str) and self._is_overridden(belief):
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

    def _has_the_declared_count(self, name: str) -> bool:
        """Whether a value of unknown rank, as after a Squeeze of all axes, has as many elements as is declared.

        A shared buffer needs no more. But what the runtime infers from the declared rank must be as harmless, so
        only elementwise nodes may read such a value: any other is opaque.
        """
        value = self.scope[name]
        if not (isinstance(value, Value) and value.any_rank) or self._has_opaque_reader_of_any_rank:
            return False
        while value.any_rank:
            node = value.producer
            if node is None or (node.opaque and node.node.operator != "Squeeze"):
                return False
            value = next(operand for operand in node.operands if operand and (operand.any_rank or node.opaque))
        sizes = [lift(n) if isinstance(n, int) else self._input_axes.get(n) for n in self.right.types[name].shape or ()]
        declared = [size for size in sizes if size is not None]
        if value.shape is None or len(declared) < len(sizes):
            return False
        return self.context.sizes.known(equal(size_of(declared), size_of(value.shape)))

    @cached_property
    def _input_axes(self) -> Mapping[str | None, Term]:
        """What each name on an axis of a right input stands for. That is held to one size like any other name."""
        named = (b for b in self.right.beliefs if any(port.name == b.value for port in self._graphs[1].inputs))
        sizes = ((b.declared, size) for b in named for _, size in _sizes_of(self.scope[b.value], b.axis))
        return {name: size for name, size in sizes if isinstance(name, str) and isinstance(size, Term)}

    def _is_overridden(self, belief: Belief) -> bool:
        """A name on an axis of a sequence ties no buffers if each tensor taken from it has a number there."""
        if belief.site or belief.axis is None or not (self.right.types[belief.value].label or "").startswith("seq("):
            return False
        readers = [node for node in self._graphs[1].nodes if belief.value in (*node.inputs, *node.captures)]
        shapes = [
            self.right.types[node.outputs[0]].shape if node.operator == "SequenceAt" else None for node in readers
        ]
        return all(shape and belief.axis < len(shape) and isinstance(shape[belief.axis], int) for shape in shapes)

    def _agree(self, one: Size, other: Size, number: int | None = None) -> bool:
        """Whether two sizes are equal, or the left model declares them equal too."""
        a, b = one[1], other[1]
        if a == b or (isinstance(a, Term) and isinstance(b, Term) and self.context.sizes.known(equal(a, b))):
            return True
        labels = self._left_labels.get(one, set())
        return number in labels or not labels.isdisjoint(self._left_labels.get(other, ()))

    def _sizes(self, belief: Belief) -> list[Size]:
        if belief.site is None:
            return _sizes_of(self.scope[belief.value], belief.axis)
        if belief.node is None or (belief.node not in self.inner and belief.node not in self._lifted):
            return [(belief.axis is None, belief)]
        slot = belief.node.outputs.index(belief.value)
        outputs = [self.scope[names[slot]] for names in self._lifted.get(belief.node, ())]
        outputs += filter(None, (found.outputs[slot] for found in self.inner.get(belief.node, ())))
        return [size for value in outputs for size in _sizes_of(value, belief.axis)]

    @cached_property
    def _left_labels(self) -> Mapping[Size, set[int | str]]:
        """The numbers and names that the runtime gives to each size in the left model."""
        labels: dict[Size, set[int | str]] = {}
        for name, (_, shape) in self.left.types.items():
            if shape is not None and name in self.left_scope:
                for axis, label in ((None, len(shape)), *enumerate(shape)):
                    if label is not None:
                        for size in _sizes_of(self.left_scope[name], axis):
                            labels.setdefault(size, set()).add(label)
        return labels


_NOT_SHOWN = ", which is not shown to hold; onnxruntime relies on that, and may fail"


def unchecked_nodes(left: Graph, right: Graph, entered: Collection[Node], excused: Collection[Node]) -> Iterator[str]:
    """A node in a branch that is never taken has to load, and no encoding has looked at it."""
    # One that is written like a node that loads, on operands that may have the same shapes, is taken to load.
    unchecked = resolve(right).unchecked
    loading = {**resolve(left).unchecked, **{node: shapes for node, shapes in unchecked.items() if node in entered}}
    waiting = {node: shapes for node, shapes in unchecked.items() if node not in loading and node not in excused}
    known: dict[Hashable, set[tuple[Shape, ...]]] = {}
    for node, shapes in loading.items():
        known.setdefault((written_meaning(node), len(shapes)), set()).add(shapes)
    for node, shapes in waiting.items():
        others = known.get((written_meaning(node), len(shapes)), ())
        if not any(all(map(may_agree, shapes, other)) for other in others):
            unknown = f"it is not known what onnxruntime demands of {node.operator}"
            yield f"the right model may not load: {unknown}, at {quote(node.id)} in a subgraph that is not entered"


def _analyses(node: Node, analysed: AnalysedNode) -> Iterator[tuple[Node, Sequence[AnalysedNode]]]:
    """Each node of the subgraphs, with its analyses: none if it never runs. Congruent subgraphs are written alike."""
    if analysed.node is not node and written_meaning(analysed.node) != written_meaning(node):
        return
    by_node: dict[Node, list[AnalysedNode]] = {}
    by_meaning: dict[Hashable, list[AnalysedNode]] = {}
    for inner in analysed.inner:
        by_node.setdefault(inner.node, []).append(inner)
        by_meaning.setdefault(written_meaning(inner.node), []).append(inner)
    for own, twin in zip(_within(node), _within(analysed.node), strict=True):
        # A node that repeats an earlier one has no analysis of its own, and is among those of its meaning.
        yield own, by_node.get(twin) or by_meaning.get(written_meaning(twin), ())


def _within(node: Node) -> Iterator[Node]:
    for graph in subgraphs(dict(sorted(node.attributes.items()))):
        for inner in graph.nodes:
            yield inner
            yield from _within(inner)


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
