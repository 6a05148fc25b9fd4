"""How values flow through the right model: what the rules on discontinuities and on masks have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from math import prod

from onnxproof.errors import quote
from onnxproof.model.graph import Graph, Node
from onnxproof.model.scopes import all_graphs, subgraphs
from onnxproof.reading.builder import Builder
from onnxproof.reading.codes import MOVERS
from onnxproof.reading.dynamic import Factor
from onnxproof.reading.findings import Breach, Constant, Point

# Sums in which every term has about the same weight.
PLAIN_SUMS = {
    *("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
    *("AveragePool", "GlobalAveragePool", "LpPool", "GlobalLpPool", "QLinearAveragePool", "QLinearGlobalAveragePool"),
    *("CumSum", "LogSoftmax"),
}
# Products with weights, and norms.
WEIGHTED_SUMS = {
    *("MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "Det", "DFT", "STFT", "LSTM", "GRU", "RNN"),
    *("FusedMatMul", "FusedGemm", "FusedConv", "NhwcConv", "MatMulNBits", "MatMulInteger", "ConvInteger"),
    *("QLinearMatMul", "QLinearConv", "QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
    *("LayerNormalization", "RMSNormalization", "InstanceNormalization", "GroupNormalization", "LpNormalization"),
    *("SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "GroupNorm"),
    *("EmbedLayerNormalization", "MeanVarianceNormalization", "LRN", "Softmax", "QLinearSoftmax", "BiasSoftmax"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
}
_MATRIX_PRODUCTS = {name for name in WEIGHTED_SUMS if "MatMul" in name or "Gemm" in name}
CONVERTERS = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
COPIES = {*MOVERS, *CONVERTERS, "Neg", "Abs", "Relu", "Clip", "ConstantOfShape", "If", "Trilu"} - {"Resize"}
_OF_SHAPE_ALONE = {"Shape", "Size", "SequenceLength", "EyeLike", "RandomNormalLike", "RandomUniformLike"}


@dataclass(frozen=True)
class Cause:
    node: str
    text: str
    constant: Constant | None = None


class Flow:
    """The nodes at all depths, in order, and which values depend on the elements of an input."""

    def __init__(self, builder: Builder, graph: Graph) -> None:
        self.builder, self.graph, self.steps = builder, graph, list(_steps(graph))
        self.points = {point.name: point for point in reversed(builder.points) if point.kind != "output"}
        # A loop carries a value back to its start, and may pass it from state to state, one a round.
        self._rounds = 1 + sum(len(inner.inputs) for inner in all_graphs(graph) if inner is not graph)
        self.data = {port.name for port in graph.inputs if port.name not in builder.raw}
        self.varying = set(self.data)  # With those that depend only on the sizes of an input.
        self.follow(self._note_data, lambda: (len(self.data), len(self.varying)))

    def _note_data(self, node: Node, point: Point | None) -> None:
        if not self.data.isdisjoint(self.inputs(node)):
            self.data.update(filter(None, node.outputs))
        if not self.varying.isdisjoint(node.inputs) or node.op_type.startswith("Random"):
            self.varying.update(filter(None, node.outputs))

    def follow(self, visit: Callable[[Node, Point | None], None], progress: Callable[[], object]) -> None:
        for _ in range(self._rounds):
            before = progress()
            for node in self.steps:
                visit(node, self.points.get(first_output(node)) if node.id else None)
            if progress() == before:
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

    def sums(self, node: Node) -> bool:
        """Some forms of the operators that sum work element by element."""
        op_type, types = node.op_type, self.builder.types
        if op_type == "Einsum":
            given, arrow, kept = str(node.attributes.get("equation")).partition("->")
            labels = [label for label in given if label.isalpha()]
            return any(label not in kept if arrow else labels.count(label) > 1 for label in labels)
        if op_type not in PLAIN_SUMS:
            return op_type in WEIGHTED_SUMS
        if isinstance(window := node.attributes.get("kernel_shape"), tuple):
            return any(extent != 1 for extent in window)
        if node.attributes.get("noop_with_empty_axes"):
            axes = types[node.inputs[1]].shape if any(node.inputs[1:]) else None
            if axes is None or not prod(n if isinstance(n, int) else 0 for n in axes):
                return False
        shapes = types[node.inputs[0]].shape, types[node.outputs[0]].shape
        before, after = ([n for n in ((None,) if shape is None else shape) if n != 1] for shape in shapes)
        return not op_type.startswith("Reduce") or None in before or before != after

    def has_one_term(self, node: Node) -> bool:
        """Whether each of a node's sums is known to have a single term."""
        shapes = [self.builder.types[name].shape for name in node.inputs]
        if node.op_type == "Einsum":
            given, _, kept = str(node.attributes.get("equation")).replace(" ", "").partition("->")
            terms = zip(given.split(","), shapes, strict=False)
            summed = [n for term, shape in terms for label, n in zip_longest(term, shape or ()) if label not in [*kept]]
            return "->" in str(node.attributes.get("equation")) and set(summed) == {1}
        if node.op_type == "CumSum" or "Global" in node.op_type:
            return bool(shapes[0]) and set((shapes[0] or ())[0 if node.op_type == "CumSum" else 2 :]) == {1}
        if node.op_type in _MATRIX_PRODUCTS:
            axis = -2 if node.attributes.get("transA") else -1
            return bool(shapes[0]) and (shapes[0] or ())[axis:][0] == 1
        if "Conv" not in node.op_type or not (filters := shapes[3 if node.op_type == "QLinearConv" else 1]):
            return False
        if node.op_type == "ConvTranspose":
            return filters[0] == node.attributes.get("group", 1) and set(filters[2:]) == {1}
        return set(filters[1:]) == {1}

    def unmeasured_constants(self) -> Iterator[Breach]:
        """A value that depends on no input is a weight, also where the reading cannot evaluate it, as in a Loop."""
        measured = {constant.name for constant in self.builder.constants}
        for point in self.points.values():
            if point.kind in ("quantiser", "cast") and point.name not in self.varying and point.name not in measured:
                text = f"the {point.kind} {quote(point.node)} rounds a constant that cannot be evaluated"
                yield Breach("step", (point.node,), text, is_certain=False)


def first_output(node: Node) -> str:
    return next(filter(None, node.outputs), "")


def _steps(graph: Graph) -> Iterator[Node]:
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
                yield from copies(exits, entries[1:])
                yield from copies(entries[2:], node.outputs)  # If it makes no round.
            elif node.op_type == "Scan" and isinstance(scanned := node.attributes.get("num_scan_inputs"), int):
                yield from copies(exits, entries[: len(entries) - scanned])
                yield from copies(entries[: len(entries) - scanned], node.outputs)
