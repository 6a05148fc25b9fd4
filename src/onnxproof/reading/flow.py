"""How values flow through the right model: what the rules on discontinuities and on masks have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from onnxproof.errors import quote
from onnxproof.model.graph import Graph, Node
from onnxproof.model.scopes import all_graphs, subgraphs
from onnxproof.reading.builder import Builder, Real, Stored
from onnxproof.reading.codes import MOVERS, Codes
from onnxproof.reading.dynamic import Factor
from onnxproof.reading.findings import Breach, Point
from onnxproof.reading.sums import Form, Shape, has_several_terms, sums_over

CONVERTERS = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
COPIES = {*MOVERS, *CONVERTERS, "Neg", "Abs", "Relu", "Clip", "ConstantOfShape", "If", "Trilu"} - {"Resize"}
_OF_SHAPE_ALONE = {"Shape", "Size", "SequenceLength", "EyeLike", "RandomNormalLike", "RandomUniformLike"}


@dataclass(frozen=True)
class Cause:
    node: str
    text: str
    is_certain: bool = True  # Whether it is shown to reach the value, and is not just possible.


@dataclass(frozen=True)
class Control:
    """The values that choose the branch of an If, or the number of rounds of a loop. No result is a copy of them."""

    node: Node
    conditions: Sequence[str]


class Flow:
    """The nodes at all depths, in order, and which values depend on the elements of an input.

    `shapes` take the place of those that onnxruntime infers.
    """

    def __init__(self, builder: Builder, graph: Graph, shapes: Mapping[str, Shape]) -> None:
        self._shapes = shapes
        self.builder, self.graph, self._order = builder, graph, list(_steps(graph))
        self.steps = [step for step in self._order if isinstance(step, Node)]
        self.points = {point.name: point for point in reversed(builder.points) if point.kind != "output"}
        # The result of an If and the state of a loop have several. What is known of them must hold for each.
        self.writers: dict[str, list[Node]] = {}
        for node in self.steps:
            for name in filter(None, node.outputs):
                self.writers.setdefault(name, []).append(node)
        self._has_loops = any(inner.inputs for inner in all_graphs(graph) if inner is not graph)
        self.data = {port.name for port in graph.inputs if port.name not in builder.raw}
        self.varying = set(self.data)  # With those that depend only on the sizes of an input.
        self.follow(self._note_data, lambda: (len(self.data), len(self.varying)))
        self.always_data = set(self.data)  # In every branch and every round. Only that can excuse anything.
        self.follow(self._note_constants, lambda: len(self.always_data))

    def _note_data(self, node: Node, point: Point | None) -> None:
        if not self.data.isdisjoint(self.inputs(node)):
            self.data.update(filter(None, node.outputs))
        if not self.varying.isdisjoint(node.inputs) or node.op_type.startswith("Random"):
            self.varying.update(filter(None, node.outputs))

    def _note_constants(self, node: Node, point: Point | None) -> None:
        if self.always_data.isdisjoint(self.inputs(node)):
            self.always_data.difference_update(node.outputs)

    def follow(
        self,
        visit: Callable[[Node, Point | None], None],
        progress: Callable[[], object],
        control: Callable[[Control], None] = lambda _: None,
    ) -> None:
        """A loop carries values back to its start, so this repeats until `progress`, which is bounded, stands still."""
        while True:
            before = progress()
            for step in self._order:
                if isinstance(step, Control):
                    control(step)
                else:
                    visit(step, self.points.get(first_output(step)) if step.id else None)
            if not self._has_loops or progress() == before:
                break

    def inputs(self, node: Node) -> list[str]:
        """Those whose elements matter. A dynamic scale is read only beside its own codes, which stand for it."""
        if node.op_type in _OF_SHAPE_ALONE:
            return []
        names = node.inputs[:1] if node.op_type == "CastLike" else node.inputs
        return [name for name in names if name and not isinstance(self.builder.held.get(name), Factor)]

    def label(self, name: str) -> str | None:
        return self.builder.types[name].label

    def is_real(self, name: str) -> bool:
        label = self.label(name)
        return label is None or "float" in label or name in self.builder.stand_for_reals

    def constant(self, name: str) -> Real | None:
        """The constant of the reading that has the elements of a right value."""
        builder = self.builder
        held = builder.held.get(name, None if name in builder.stand_for_reals else name)
        held = held.value if isinstance(held, Codes) else held
        held = builder.repeated.get(held, held) if isinstance(held, str) else held
        return held if isinstance(held, str | Stored) and builder.is_constant(held) else None

    def sums(self, node: Node) -> bool:
        """Whether a node's sums have several terms. Some forms of the operators that sum work element by element."""
        return has_several_terms(Form(node, self.shape, self._number))

    def sums_over(self, node: Node, names: Container[str]) -> bool:
        return sums_over(Form(node, self.shape, self._number), names)

    def shape(self, name: str) -> Shape | None:
        shape = self._shapes.get(name, self.builder.types[name].shape)
        return None if shape is None else [n if isinstance(n, int) else None for n in shape]

    def _number(self, name: str) -> int | None:
        weight = self.builder.raw.get(name)
        return int(weight.read().item()) if weight and prod(weight.shape) == 1 else None

    def unmeasured_constants(self) -> Iterator[Breach]:
        """A value that depends on no input is a weight, also where the reading cannot evaluate it, as in a Loop."""
        measured = {constant.name for constant in self.builder.constants}
        for point in self.points.values():
            if point.kind in ("quantiser", "cast") and point.name not in self.varying and point.name not in measured:
                text = f"the {point.kind} {quote(point.node)} rounds a constant that cannot be evaluated"
                yield Breach("step", (point.node,), text, is_certain=False)


def first_output(node: Node) -> str:
    return next(filter(None, node.outputs), "")


def _steps(graph: Graph) -> Iterator[Node | Control]:
    """What enters and leaves a subgraph does so by an Identity without an id."""

    def copies(sources: Collection[str], targets: Collection[str]) -> Iterator[Node]:
        pairs = zip(sources, targets, strict=False)
        return (Node("", "Identity", "", 1, (source,), (target,), {}) for source, target in pairs if source and target)

    for node in graph.nodes:
        bodies = list(subgraphs(node.attributes))
        if not bodies or node.operator not in ("If", "Loop", "Scan", "SequenceMap"):
            yield node
        for body in bodies:
            entries, exits = ([port.name for port in ports] for ports in (body.inputs, body.outputs))
            yield from copies(node.inputs[-len(entries) :], entries)
            yield from _steps(body)
            yield from copies(exits[len(exits) - len(node.outputs) :], node.outputs)
            if node.op_type == "Loop":
                # onnxruntime heeds the body's own condition even if the node has none.
                yield Control(node, (*node.inputs[:2], *exits[:1]))
                yield from copies(exits, entries[1:])
                yield from copies(entries[2:], node.outputs)  # If it makes no round.
            elif node.op_type == "Scan" and isinstance(scanned := node.attributes.get("num_scan_inputs"), int):
                yield from copies(exits, entries[: len(entries) - scanned])
                yield from copies(entries[: len(entries) - scanned], node.outputs)
        if node.operator == "If" or (node.operator == "Scan" and node.opset < 9):  # That Scan is given its lengths.
            yield Control(node, node.inputs[:1])
