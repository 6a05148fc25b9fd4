"""How large the constants of the right model make each value, if its inputs, its norms and its products are of size 1.

How large those really are is a matter of calibration, which the claim does not judge.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import exp, inf, prod

import numpy as np

from onnxproof.model.graph import Node, Weight
from onnxproof.reading.codes import MOVERS
from onnxproof.reading.dynamic import Sums
from onnxproof.reading.findings import Unread
from onnxproof.reading.flow import CONVERTERS, COPIES, Flow, first_output
from onnxproof.reading.recipes import Array
from onnxproof.reading.sums import ADDENDS, PLAIN_SUMS, WEIGHTED_SUMS

Table = tuple[float, Callable[[], Array]]  # The greatest magnitude of a tensor, and a way to read it.
MASK = 1000  # As for `masks saturate`: from this magnitude on, a constant on a score is no longer a bias.
_LARGEST_EVALUATED = 1 << 20  # Elements. A larger computed constant is bounded from its operands, as data is.
_BOUNDED = {"Sigmoid", "Tanh", "Erf", "Sin", "Cos", "HardSigmoid", "Softsign", "Sign", "Log", "Exp", "QLinearSigmoid"}
_STEEP = {"Sinh", "Cosh", "Tan", "Atanh", "BitShift", "ReduceProd", "CumProd"}  # They make large numbers from small.
_SWITCHING = {*COPIES, "Where", "Add", "Sub", "Mul", "GatherBlockQuantized"}
_PATTERNS = {"Trilu", "EyeLike", "Where", "Pad"}  # They make zeros and ones from sizes alone.
# The operands whose elements are in the result: no scale, index or size. All, for an operator that is not listed.
_OPERANDS: dict[str, tuple[int, ...] | None] = {
    **MOVERS,
    **dict.fromkeys((*CONVERTERS, "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool"), (0,)),
    "GatherBlockQuantized": (0,),
    "BatchNormalization": (0, 2),
    "QLinearAdd": (0, 3),
    "QLinearMul": (0, 3),
    "QLinearWhere": (1, 4),
    "ConstantOfShape": (),
}
# The operators that are known to give no more than the sum of their operands, times their float attributes, or for
# which there is a rule below. Any other may bring a large number of its own, as from a table in its attributes.
_UNDERSTOOD = {
    *(*COPIES, *_OPERANDS, *_BOUNDED, *_STEEP, *_PATTERNS, *PLAIN_SUMS, *WEIGHTED_SUMS),
    *("Add", "Sub", "Sum", "Mean", "Mul", "Div", "Reciprocal", "Pow", "Sqrt", "Mod", "Floor", "Ceil", "Round"),
    *("Asin", "Acos", "Atan", "Asinh", "Acosh", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "ThresholdedRelu"),
    *("Shrink", "Softplus", "HardSwish", "Swish", "Mish", "Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasAdd"),
    *("Dropout", "Hardmax", "OneHot", "Range", "TopK", "Unique", "ReverseSequence", "CenterCropPad", "Col2Im"),
    *("Scatter", "ScatterElements", "ScatterND", "TensorScatter", "RotaryEmbedding", "QLinearConcat", "NhwcMaxPool"),
    *("GlobalMaxPool", "MaxUnpool", "MaxRoiPool", "RoiAlign", "Upsample", "GridSample", "AffineGrid"),
    *("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
    *("SequenceConstruct", "SequenceEmpty", "SequenceInsert", "SequenceErase", "SequenceAt", "SequenceLength"),
    *("SplitToSequence", "ConcatFromSequence", "Optional", "OptionalGetElement", "ReorderInput", "ReorderOutput"),
}


@dataclass(frozen=True)
class Size:
    """A rejection rests on `shown`, and `faithful` on `most`."""

    shown: float = 1.0  # Of one constant in the value, times the constant factors that it has met since.
    most: float = 1.0  # An upper bound.


class Magnitudes:
    """`stored` has each reading of each stored tensor: shared codes have one for each scale."""

    def __init__(self, flow: Flow, stored: Mapping[str, Sequence[Table]], *, evaluates: bool) -> None:
        self._flow, self._builder, self._evaluates = flow, flow.builder, evaluates
        self.sizes = {name: Size(*[max(largest for largest, _ in tables)] * 2) for name, tables in stored.items()}
        self.switches: set[str] = set()  # Floats that integers, booleans or sizes set to a constant.
        self.switched: set[str] = set()  # All that follows from a switch or a position, and so may be exactly 0.
        # Large weights that were learned come in all magnitudes. A mask stands apart from the rest of its tensor.
        large = {name: [read for largest, read in tables if largest >= MASK] for name, tables in stored.items()}
        self._learned = {name for name, reads in large.items() if reads and all(_is_spread(read()) for read in reads)}
        self._computed: set[str] = set()  # By arithmetic on constants, and not yet evaluated.
        self._ratios: dict[str, float] = {}  # A node may read each of its operands with another scale.
        for one in self._builder.mismatches:
            self._ratios[one.node] = self._ratios.get(one.node, 1.0) * max(abs(one.read / one.written), 1.0)

    def of(self, name: str) -> Size:
        return self.sizes.get(name, Size())

    def visit(self, node: Node) -> tuple[list[str], list[str]]:
        """Sizes the results. Gives the operands whose masks are in them, and those whose masks may be."""
        flow = self._flow
        inputs, outputs = flow.inputs(node), [name for name in node.outputs if name and flow.label(name) != "bool"]
        if not outputs:
            return [], []
        self._note_kinds(node, inputs, outputs)
        is_weighted = node.op_type in WEIGHTED_SUMS and (node.op_type != "Einsum" or flow.sums(node))
        certain, possible = self._summands(node, inputs) if is_weighted else (self._operands(node, inputs), [])
        size = self._of_product(node, certain, possible) if is_weighted else self._of_others(node, certain)
        shown, most = (inf if number != number else number for number in (size.shown, size.most))
        if node.op_type in _BOUNDED:
            certain = []
        elif node.op_type in PLAIN_SUMS and node.op_type != "LogSoftmax" and flow.sums(node):
            certain, possible, shown = [], certain, 1.0  # The terms may cancel.
        if outputs[0] in flow.data:
            # A small factor may only undo the range of an input, as 1/255 does. It scales the scores with a mask, so
            # the mask stays as large beside them.
            most = max(most, MASK if any(self.of(name).most >= MASK for name in (*certain, *possible)) else 1.0)
        for name in (name for name in outputs if flow.is_real(name) == flow.is_real(outputs[0])):
            old = self.sizes.get(name, Size(0.0, 0.0))  # From another branch or round.
            self.sizes[name] = Size(max(shown, old.shown), max(most, shown, old.most))
        return certain, possible

    def _note_kinds(self, node: Node, inputs: list[str], outputs: list[str]) -> None:
        flow, op_type = self._flow, node.op_type
        if not self._learned.isdisjoint(name for name in inputs if flow.is_real(name)):
            # Another branch or round may give the same name a mask.
            self._learned.update(name for name in outputs if len(flow.writers[name]) == 1)
        if self._flow.constant(outputs[0]) is not None:
            if op_type not in COPIES or outputs[0] in self._builder.plan.kept or not self._computed.isdisjoint(inputs):
                self._computed.update(outputs)
            return
        for name in self._computed.intersection(inputs) if self._evaluates else ():
            self._computed.remove(name)
            if flow.is_real(name) and (elements := self._elements(name)) is not None:
                largest = float(np.nan_to_num(np.abs(elements).max(initial=0), nan=inf, posinf=inf))
                self.sizes[name] = Size(largest, largest)
        varying = [name for name in inputs if name in flow.data or name in self.switches]
        if varying:
            is_switch = op_type in _SWITCHING and all(n in self.switches or not flow.is_real(n) for n in varying)
        else:
            is_switch = flow.is_real(outputs[0]) and (op_type in _PATTERNS or "bool" in map(flow.label, inputs))
        if is_switch:
            self.switches.update(outputs)
        is_discrete = not all(map(flow.is_real, varying))
        if is_switch or is_discrete or op_type == "Range" or not self.switched.isdisjoint(inputs):
            self.switched.update(outputs)

    def _elements(self, name: str) -> Array | None:
        constant, shape = self._flow.constant(name), self._builder.types[name].shape or ()
        is_large = name not in self._builder.raw and prod(n for n in shape if isinstance(n, int)) > _LARGEST_EVALUATED
        if constant is not None and not is_large and (self._evaluates or name in self._builder.raw):
            with suppress(Unread):
                return np.asarray(self._builder.value_of(constant), np.float64)
        return None

    def _summands(self, node: Node, inputs: list[str]) -> tuple[list[str], list[str]]:
        """Of a product or a norm: what it adds, and the factors that can write a mask. It mixes all else away."""
        flow, slots = self._flow, ADDENDS.get(node.op_type, ())
        addends = [name for slot, name in enumerate(node.inputs) if name and slot in slots]
        mixed = {n for n in inputs if n in flow.always_data and n not in self.switches} if flow.sums(node) else set()
        is_real = flow.is_real(first_output(node))  # A product of integers may be cast to a mask.
        tables = (name for name in inputs if flow.is_real(name) == is_real and name not in mixed)
        return addends, [name for name in tables if name not in self._learned and name not in addends]

    def _of_product(self, node: Node, addends: list[str], factors: list[str]) -> Size:
        alpha, beta = (abs(float(str(node.attributes.get(name, 1.0)))) for name in ("alpha", "beta"))
        shown = max([1.0, *(beta * self.of(name).shown for name in addends)])
        least = MASK if self.switches.isdisjoint(factors) else 1.0  # A switch only picks from the other factor.
        most = max(alpha, 1.0) * prod(self.of(name).most for name in factors if self.of(name).most >= least)
        return Size(shown, most + beta * sum(self.of(name).most for name in addends))

    def _operands(self, node: Node, inputs: list[str]) -> list[str]:
        flow, op_type = self._flow, node.op_type
        if sums := [name for name in inputs if isinstance(self._builder.held.get(name), Sums)]:
            return sums  # The other operand is the scale of a weight, which has been counted as it is decoded.
        slots, names = _OPERANDS.get(op_type), node.inputs[2::3] if op_type == "QLinearConcat" else node.inputs
        listed = [
            (slot, name) for slot, name in enumerate(names) if name in inputs and (slots is None or slot in slots)
        ]
        if op_type in ("Min", "Max", "Clip"):
            listed = [(slot, name) for slot, name in listed if not self._is_limit(op_type, slot, name)]
        # An integer may become a mask by a Cast. To any other float result it is an index or a size.
        is_real = flow.is_real(first_output(node))
        return [name for _, name in listed if op_type in CONVERTERS or flow.is_real(name) == is_real]

    def _is_limit(self, op_type: str, slot: int, name: str) -> bool:
        """A limit on the far side of zero only ever makes a value smaller."""
        if self.of(name).most < MASK or (op_type, slot) == ("Clip", 0) or (elements := self._elements(name)) is None:
            return False
        return bool(np.all(elements >= 0 if op_type == "Min" or (op_type, slot) == ("Clip", 2) else elements <= 0))

    def _of_others(self, node: Node, operands: list[str]) -> Size:
        flow, op_type, sizes = self._flow, node.op_type.removeprefix("QLinear"), [*map(self.of, operands)]
        if isinstance(filling := node.attributes.get("value"), float | Weight):  # Of ConstantOfShape, or of Pad.
            sizes.append(Size(*[magnitude_of(filling) if isinstance(filling, Weight) else abs(filling)] * 2))
        shown, mosts = max((size.shown for size in sizes), default=1.0), [size.most for size in sizes] or [1.0]
        if node.op_type not in _UNDERSTOOD or "string" in map(flow.label, operands):
            return Size(shown, inf)
        if op_type in ("Div", "Reciprocal", "Log"):
            inverse, may_vanish = self._inverse(node.inputs[-1]), self._may_vanish(node.inputs[-1])
            if inverse == inf:
                return Size(inf, inf)
            numerator, factor = self.of(node.inputs[0]) if op_type == "Div" else Size(), inverse
            if op_type == "Log":
                factor = 1.0
            return Size(numerator.shown * factor, inf if may_vanish else numerator.most * factor)
        if op_type in _BOUNDED:
            is_set = op_type == "Exp" and node.inputs[0] in self.switched
            return Size(1.0, exp(min(mosts[0], MASK / 2)) if is_set else 1.0)
        if op_type in ("Mul", "Einsum"):
            # The large elements of two computed values need not meet.
            varying = max((self.of(name).shown for name in operands if name in flow.data), default=1.0)
            return Size(varying * prod(self.of(name).shown for name in operands if name not in flow.data), prod(mosts))
        if op_type in ("Pow", "Sqrt", "ReduceSumSquare"):
            return self._of_power(node)
        if op_type == "DequantizeLinear" and node.outputs[0] in self._builder.plan.kept:
            codes, scale = (self.of(name) for name in node.inputs[:2])
            return Size(scale.shown, scale.most * (codes.most + sum(self.of(n).most for n in node.inputs[2:] if n)))
        is_float_data = (n in flow.always_data and n not in self.switched and flow.is_real(n) for n in operands)
        if op_type in _STEEP and not any(is_float_data):
            return Size(shown, inf)
        most = max(mosts) if op_type in COPIES else prod(max(m, 1) for m in mosts) if op_type == "PRelu" else sum(mosts)
        return Size(shown, most * max(self._gain(node), 1.0))

    def _inverse(self, name: str) -> float:
        """The greatest magnitude of 1/x. A switch may be 0, which makes a mask with no large constant."""
        if name in self.switches:
            return inf
        elements = self._elements(name)
        least = 1.0 if elements is None else float(np.abs(elements).min(initial=inf))
        return 1 / least if least else inf

    def _may_vanish(self, name: str) -> bool:
        """Whether a value may be 0 by design, though that is not shown. Float data is taken to be of size 1."""
        if name in self.switched:
            return True
        return self._evaluates and self._flow.constant(name) is not None and self._elements(name) is None

    def _of_power(self, node: Node) -> Size:
        base, name = self.of(node.inputs[0]), node.inputs[0]
        fixed = {"Sqrt": 0.5, "ReduceSumSquare": 2.0}.get(node.op_type)
        exponents = self._elements(node.inputs[1]) if fixed is None else np.array(fixed)
        if self._may_vanish(name) and (exponents is None or (np.any(exponents < 0) and name not in self.switches)):
            return Size(base.shown, inf)
        if exponents is None:
            with np.errstate(over="ignore"):
                return Size(base.shown, float(np.power(max(base.most, 1.0), self.of(node.inputs[1]).most)))
        inverse = self._inverse(name) if np.any(exponents < 0) else 1.0
        with np.errstate(over="ignore"):
            most = float(np.max(np.where(exponents < 0, inverse, base.most) ** np.abs(exponents), initial=0))
        return Size(min(base.shown, most), most)

    def _gain(self, node: Node) -> float:
        """A factor that is no operand of a product: an attribute, the scale of a norm, or a ratio of two steps."""
        if node.op_type == "BatchNormalization":
            scale, mean, variance = (self._elements(node.inputs[slot]) for slot in (1, 3, 4))
            if scale is None or mean is None or variance is None:
                return self.of(node.inputs[1]).most
            with np.errstate(all="ignore"):
                gain = np.abs(scale) / np.sqrt(variance + float(str(node.attributes.get("epsilon", 1e-5))))
                return float(np.max(gain * (1 + np.abs(mean)), initial=0))
        numbers = (
            v for name, v in node.attributes.items() if isinstance(v, float) and name not in ("value", "min", "max")
        )
        return self._ratios.get(node.id, 1.0) * prod(max(abs(number), 1.0) for number in numbers)


def _is_spread(array: Array) -> bool:
    sizes = np.abs(array)
    return bool(np.any((sizes > MASK / 10) & (sizes < MASK)))


def magnitude_of(weight: Weight) -> float:
    low, high = (abs(float(end)) for end in weight.extremes)
    return max(low, high) if not np.isnan(low + high) else inf
