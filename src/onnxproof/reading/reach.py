"""Follows rounded values and masks through the right model, to the operators at which they would do harm.

The last bit of a value matters without bound at a Floor, a comparison, an integer or a size. A sum over data has
rounding of its own, in the left model too, so nothing is followed through one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf, prod, sqrt

import numpy as np

from onnxproof.errors import quote
from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.scopes import all_graphs, subgraphs
from onnxproof.reading.builder import Builder
from onnxproof.reading.codes import MOVERS
from onnxproof.reading.findings import Breach, Point

_SUMS = {
    *("MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "AveragePool", "GlobalAveragePool", "LpPool", "LRN"),
    *("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
    *("Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization", "InstanceNormalization", "LpNormalization"),
    *("GroupNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization"),
    *("SkipSimplifiedLayerNormalization", "Attention", "MultiHeadAttention", "GroupQueryAttention", "DFT", "STFT"),
    *("LSTM", "GRU", "RNN", "FusedMatMul", "FusedGemm", "FusedConv", "MatMulNBits", "MatMulInteger", "ConvInteger"),
    *("QLinearMatMul", "QLinearConv", "QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QLinearSoftmax"),
    *("QLinearAveragePool", "QLinearGlobalAveragePool"),
}
# Float operators that jump, with the operands in which they do. None stands for all.
_JUMPS: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(("Floor", "Ceil", "Round", "Sign", "Mod", "ThresholdedRelu", "Shrink")),
    **dict.fromkeys(("Binarizer", "Imputer", "LabelEncoder", "OneHotEncoder", "TreeEnsemble", "TreeEnsembleRegressor")),
    "MaxRoiPool": (1,),
}
_SIZES: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(("Range", "Unique")),
    "Resize": (1, 2),
    "Upsample": (1,),
    "OneHot": (0, 1),
}
# These choose among many elements. A near tie may go either way in the left model too, as in any maximum.
SELECTIONS = {"ArgMax", "ArgMin", "TopK", "Hardmax", "NonMaxSuppression", "MaxPool"}
_OF_SHAPE_ALONE = {"Shape", "Size", "SequenceLength", "EyeLike", "RandomNormalLike", "RandomUniformLike"}
_SOFTMAXES = {
    *("Exp", "Softmax", "LogSoftmax", "ReduceLogSumExp", "SoftmaxCrossEntropyLoss", "QLinearSoftmax", "BiasSoftmax"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
}
_BOUNDED = {"Sigmoid", "Tanh", "Erf", "Sin", "Cos", "HardSigmoid", "Softsign", "Sign", "Log", "QLinearSigmoid"}
_CONVERTERS = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
_COPIES = {*MOVERS, *_CONVERTERS, "Neg", "Abs", "Relu", "Clip", "ConstantOfShape", "If", "Trilu"} - {"Resize"}
_SWITCHING = {*_COPIES, "Where", "Add", "Sub", "Mul"}
_POLES = {"Log", "Reciprocal", "Div"}  # Infinite where their last operand is 0.
_OPERANDS: dict[str, tuple[int, ...] | None] = {
    **MOVERS,
    **dict.fromkeys((*_CONVERTERS, "Clip", "QLinearLeakyRelu"), (0,)),
    "BatchNormalization": (0, 2),
    "QLinearAdd": (0, 3),
    "QLinearMul": (0, 3),
    "QLinearWhere": (1, 4),
    "ConstantOfShape": (),
}
_ADDENDS = {"Gemm": (2,), "QGemm": (6,)}  # What a sum adds to each of its results.
MASK = 1000  # As for `masks saturate`: from this magnitude on, a constant on a score is no longer a bias.


@dataclass(frozen=True)
class Cause:
    node: str
    text: str


@dataclass
class Reach:
    """What may have happened to each value of the right model, on a path without a sum."""

    builder: Builder
    rounded: dict[str, Cause]  # By a listed point or a rounded constant. It starts with the constants.
    is_narrow: Callable[[str], bool]  # Whether the right model computes a value in a narrower type than its reading.
    magnitudes: dict[str, float]  # Of the constants in a value. It starts with the constants.
    narrow: dict[str, Cause] = field(default_factory=dict)  # By narrow arithmetic.
    converted: set[str] = field(default_factory=set)  # Rounded by nothing but a Cast, and only copied since.
    data: set[str] = field(default_factory=set)
    switches: set[str] = field(default_factory=set)  # Floats that integers or booleans in the data set to a constant.
    masks: dict[str, dict[Cause, None]] = field(default_factory=dict)  # The quantisers that have read a large constant.
    breaches: dict[tuple[str, str], Breach] = field(default_factory=dict)
    selections: dict[str, Node] = field(default_factory=dict)

    def follow(self, graph: Graph, coded: Mapping[str, Cause], attributes: Mapping[str, Cause]) -> None:
        """`coded` are the tables of codes. `attributes` are the rounded ones, by the first output of their node."""
        points = {point.name: point for point in reversed(self.builder.points) if point.kind != "output"}
        self.data |= {port.name for port in graph.inputs if port.name not in self.builder.raw}
        self.masks |= {name: {cause: None} for name, cause in coded.items() if self.magnitudes.get(name, 0) >= MASK}
        for point in points.values():
            if point.kind == "input":
                self.rounded[point.name] = Cause("", f"the {point.dtype.label} input {quote(point.name)}")
                self.converted.add(point.name)
        steps = list(_steps(graph))
        # A loop carries a value back to its start, and may pass it from state to state, one a round.
        for _ in range(1 + sum(len(inner.inputs) for inner in all_graphs(graph) if inner is not graph)):
            before = self._progress()
            for node in steps:
                first = next(filter(None, node.outputs), "")
                self._visit(node, points.get(first) if node.id else None, attributes.get(first) if node.id else None)
            if self._progress() == before:
                break

    def _progress(self) -> tuple[int, ...]:
        large = sum(magnitude >= MASK for magnitude in self.magnitudes.values())
        sets = self.rounded, self.narrow, self.converted, self.switches
        return *map(len, sets), sum(map(len, self.masks.values())), large

    def _is_real(self, name: str) -> bool:
        label = self.builder.types[name].label
        return label is None or "float" in label or name in self.builder.stand_for_reals

    def _visit(self, node: Node, point: Point | None, attribute: Cause | None) -> None:
        op_type = node.op_type
        if op_type in _OF_SHAPE_ALONE:
            return
        inputs = [name for name in (node.inputs[:1] if op_type == "CastLike" else node.inputs) if name]
        outputs = [name for name in node.outputs if name and self._is_real(name)]
        is_data = not self.data.isdisjoint(inputs)
        if is_data:
            self.data.update(node.outputs)
        self._check_jumps(node, attribute)
        is_sum = is_data and _sums(node)
        self._follow_masks(node, inputs, point, is_sum=is_sum)
        # A sum hides only what it sums: a further output may be an operand that is passed on.
        carried = outputs[1:] if is_sum else outputs
        rounded = _first(self.rounded, inputs) or attribute
        narrow = _first(self.narrow, inputs)
        is_converted = op_type in _COPIES and all(name in self.converted for name in inputs if name in self.rounded)
        for name in outputs:
            if rounded and name in carried:
                self.rounded.setdefault(name, rounded)
            if narrow and (name in carried or not self.builder.types[name].label):
                self.narrow.setdefault(name, narrow)
            if point and not (is_sum and point.kind in ("dynamic quantiser", "cast")):
                self.rounded.setdefault(name, Cause(node.id, f"the {point.kind} {quote(node.id)}"))
            if op_type not in _COPIES and self.is_narrow(name):
                text = f"{self.builder.types[name].label} arithmetic at {quote(node.id)}"
                self.narrow.setdefault(name, Cause(node.id, text))
            if is_converted and not (point and point.quantises):
                self.converted.add(name)
            else:
                self.converted.discard(name)

    def _check_jumps(self, node: Node, attribute: Cause | None) -> None:
        op_type = node.op_type
        if op_type in SELECTIONS:
            if op_type != "MaxPool" and (_first(self.rounded, node.inputs) or _first(self.narrow, node.inputs)):
                self.selections[node.id] = node
            return
        if op_type in _SUMS and node.outputs and self._is_real(node.outputs[0]):
            return
        labels = [self.builder.types[name].label for name in node.outputs if name and not self._is_real(name)]
        if op_type in _SIZES:
            slots, is_integer = _SIZES[op_type], True
        elif labels and op_type != "Dropout":
            # A quantiser that is the left's own rounds as Round does.
            slots = (0,) if op_type == "CastLike" else None
            is_integer = any(label != "bool" for label in labels) and "Quantize" not in op_type
        elif op_type == "GridSample" and node.attributes.get("mode") == "nearest":
            slots, is_integer = (1,), False
        elif op_type in _JUMPS:
            slots, is_integer = _JUMPS[op_type], False
        else:
            return
        names = [name for slot, name in enumerate(node.inputs) if slots is None or slot in slots]
        if op_type == "IsNaN":  # A Cast between floats neither makes nor removes a NaN.
            names = [name for name in names if name not in self.converted]
        cause = _first(self.rounded, names) or attribute or (_first(self.narrow, names) if is_integer else None)
        if cause:
            target = "a size" if op_type in _SIZES else "an integer" if is_integer else "a result that jumps"
            text = f"{cause.text} reaches {op_type} {quote(node.id)}, where the last bit decides {target}"
            nodes = tuple(dict.fromkeys(filter(None, (cause.node, node.id))))
            self.breaches.setdefault(("discontinuity", node.id), Breach("discontinuity", nodes, text))

    def _follow_masks(self, node: Node, inputs: list[str], point: Point | None, *, is_sum: bool) -> None:
        """A mask is a large constant that is added to or selected into the input of a Softmax."""
        if node.op_type in _SOFTMAXES:
            for cause in (cause for name in inputs for cause in self.masks.get(name, ())):
                text = f"{cause.text} the mask of {quote(node.id)}, which its codes cannot hold beside the scores"
                self.breaches.setdefault(("mask", cause.node), Breach("mask", (cause.node,), text))
        outputs = [name for name in node.outputs if name and self.builder.types[name].label != "bool"]
        if not outputs:
            return
        is_pole = self._follow_switches(node, inputs, outputs)
        if node.op_type in _BOUNDED and not is_pole:
            return
        # An integer may become a mask by a Cast. To any other float result it is an index or a size.
        is_real = self._is_real(outputs[0])
        operands = _operands(node, is_sum=is_sum)
        if node.op_type not in ("Cast", "CastLike"):
            operands = [name for name in operands if self._is_real(name) == is_real]
        causes = {cause: None for name in operands for cause in self.masks.get(name, ())}
        if point and point.quantises and not (is_sum and point.kind == "dynamic quantiser"):
            causes[Cause(node.id, f"the quantiser {quote(node.id)} is given")] = None
        magnitude = inf if is_pole else self._magnitude(node, operands)
        for name in (name for name in outputs if self._is_real(name) == is_real):
            self.magnitudes[name] = max(magnitude if magnitude == magnitude else inf, self.magnitudes.get(name, 0.0))
            if self.magnitudes[name] >= MASK and causes:
                self.masks.setdefault(name, {}).update(causes)

    def _follow_switches(self, node: Node, inputs: list[str], outputs: list[str]) -> bool:
        """Whether the node makes a mask with no large constant, as the logarithm or reciprocal of zeros and ones."""
        varying = [name for name in inputs if name in self.data]
        if varying and all(name in self.switches or not self._is_real(name) for name in varying):
            if node.op_type in _SWITCHING:
                self.switches.update(outputs)
        if node.op_type not in _POLES:
            return False
        operand, raw = inputs[-1], self.builder.raw
        return operand in self.switches or (operand in raw and not np.all(raw[operand].read() != 0))

    def _magnitude(self, node: Node, operands: list[str]) -> float:
        """Of the constants in a node's result."""
        op_type, raw = node.op_type.removeprefix("QLinear"), self.builder.raw
        if op_type in ("Min", "Max"):  # A limit on the far side of zero only ever makes a value smaller.
            end, sign = (0, 1) if op_type == "Min" else (1, -1)
            limits = {name for name in operands if name in raw and sign * float(raw[name].extremes[end]) >= 0}
            operands = [name for name in operands if name not in limits or name in self.builder.stand_for_reals]
        sizes = [self.magnitudes.get(name, 0.0) for name in operands]
        if isinstance(filling := node.attributes.get("value"), float | Weight):  # Of ConstantOfShape, or of Pad.
            sizes.append(magnitude_of(filling) if isinstance(filling, Weight) else abs(filling))
        if not any(sizes):
            return 0.0
        if op_type in ("Add", "Sub", "Sum"):
            return sum(sizes)
        if op_type == "Mul":
            return prod(size for size, name in zip(sizes, operands, strict=False) if size or name in raw)
        if op_type in ("Div", "Reciprocal") and sizes[-1] and operands[-1] not in self.data:
            return (sum(sizes[:-1]) or 1.0) / sizes[-1]
        if op_type == "Sqrt":
            return sqrt(sizes[0])
        if op_type == "Pow" and node.inputs[1] in raw and (base := self.magnitudes.get(node.inputs[0])):
            with np.errstate(over="ignore"):
                return float(np.max(base ** np.array(raw[node.inputs[1]].extremes, np.float64)))
        return sizes[0] if op_type == "Div" else max(sizes)


def _operands(node: Node, *, is_sum: bool) -> list[str]:
    """The inputs whose constants are still in the result: no scale, index or limit, and nothing that is summed."""
    slots = _ADDENDS.get(node.op_type, ()) if is_sum else _OPERANDS.get(node.op_type)
    names = node.inputs[2::3] if node.op_type == "QLinearConcat" else node.inputs
    return [name for slot, name in enumerate(names) if name and (slots is None or slot in slots)]


def _sums(node: Node) -> bool:
    """Some forms of these operators work element by element."""
    if node.op_type == "Einsum":
        given, arrow, kept = str(node.attributes.get("equation")).partition("->")
        labels = [label for label in given if label.isalpha()]
        return any(label not in kept if arrow else labels.count(label) > 1 for label in labels)
    return node.op_type in _SUMS and (any(node.inputs[1:]) or not node.attributes.get("noop_with_empty_axes"))


def _first(causes: Mapping[str, Cause], names: Collection[str]) -> Cause | None:
    return next((causes[name] for name in names if name in causes), None)


def _steps(graph: Graph) -> Iterator[Node]:
    """The nodes at all depths. What enters and leaves a subgraph does so by an Identity without an id."""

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


def magnitude_of(weight: Weight) -> float:
    low, high = (abs(float(end)) for end in weight.extremes)
    return max(low, high) if not np.isnan(low + high) else inf
