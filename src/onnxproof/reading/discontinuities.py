"""Follows rounded values through the right model, to the operators at which their last bit decides.

It matters without bound at a Floor, a comparison, an integer or a size. A sum over data has rounding of its own, in
the left model too, so nothing is followed through one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from onnxproof.errors import quote
from onnxproof.model.graph import Node
from onnxproof.model.scopes import subgraphs
from onnxproof.reading.builder import Stored
from onnxproof.reading.findings import Breach, Point, Unread
from onnxproof.reading.flow import COPIES, Cause, Control, Flow, first_output
from onnxproof.reading.sums import PLAIN_SUMS, WEIGHTED_SUMS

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
_SAME_ELEMENTS = {"Identity", "Cast", "CastLike", "DequantizeLinear", "Reshape", "Squeeze", "Unsqueeze", "Expand"}
# Exporters write `any` and `all` with these, on integers that are compared again at once.
_COUNTING = {"Cast", "ReduceSum", "ReduceMax", "ReduceMin"}
_COMPARING = {"Cast", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


@dataclass
class Discontinuities:
    """What may have happened to each value of the right model, on a path without a sum."""

    flow: Flow
    rounded: dict[str, Cause]  # By a listed point or a rounded constant. It starts with the constants.
    attributes: Mapping[str, Cause]  # The rounded ones, by the first output of their node.
    is_narrow: Callable[[str], bool]  # Whether the right model computes a value in a narrower type than its reading.
    narrow: dict[str, Cause] = field(default_factory=dict)  # By narrow arithmetic.
    decided: dict[str, Cause] = field(
        default_factory=dict
    )  # Booleans that narrow arithmetic decides, and their counts.
    converted: set[str] = field(default_factory=set)  # Rounded by nothing but a Cast, and only copied since.
    copied: set[str] = field(default_factory=set)  # Holds the elements of one rounded constant, and no others.
    breaches: dict[str, Breach] = field(default_factory=dict)
    selections: dict[str, Node] = field(default_factory=dict)

    def __post_init__(self) -> None:
        flow = self.flow
        self.copied.update(self.rounded)
        for point in flow.points.values():
            if point.kind == "input":
                self.rounded[point.name] = Cause("", f"the {point.dtype.label} input {quote(point.name)}")
                self.converted.add(point.name)
        found = self.rounded, self.narrow, self.decided, self.converted
        flow.follow(self._visit, lambda: [*map(len, found)], self._follow_control)
        for name in (port.name for port in flow.graph.outputs):
            if name in self.decided and flow.label(name) != "bool":
                self._breach(self.decided[name], "", f"the output {quote(name)}, where the last bit decides an integer")

    def _breach(self, cause: Cause, node: str, place: str, *, is_certain: bool = True) -> None:
        nodes = tuple(dict.fromkeys(filter(None, (cause.node, node))))
        self.breaches.setdefault(place, Breach("discontinuity", nodes, f"{cause.text} reaches {place}", is_certain))

    def _jump(self, cause: Cause, node: Node, target: str) -> None:
        self._breach(cause, node.id, f"{node.op_type} {quote(node.id)}, where the last bit decides {target}")

    def _visit(self, node: Node, point: Point | None) -> None:
        flow, op_type, first = self.flow, node.op_type, first_output(node)
        inputs = flow.inputs(node)
        if node.inputs and not inputs:
            return
        attribute = self.attributes.get(first) if node.id else None
        self._check_jumps(node, attribute)
        self._check_exponent(node)
        self._follow_decisions(node, inputs)
        outputs = [name for name in node.outputs if name and flow.is_real(name)]
        is_sum = flow.sums_data(node)
        # A sum hides only what it sums: a further output may be an operand that is passed on.
        carried = outputs[1:] if is_sum else outputs
        rounded = _first(self.rounded, inputs) or attribute
        narrow = _first(self.narrow, inputs) or _first(self.decided, inputs)
        # A DequantizeLinear that keeps its meaning multiplies, in the type of its result.
        is_copy = op_type in COPIES and first not in flow.builder.plan.kept
        is_converted = is_copy and all(name in self.converted for name in inputs if name in self.rounded)
        if op_type in _SAME_ELEMENTS and node.id and is_copy and not point and inputs[0] in self.copied:
            self.copied.update(outputs)
        for name in outputs:
            if rounded and name in carried:
                self.rounded.setdefault(name, rounded)
            if narrow and (name in carried or not flow.label(name)):
                self.narrow.setdefault(name, narrow)
            if point and not (is_sum and point.kind in ("dynamic quantiser", "cast")):
                self.rounded.setdefault(name, Cause(node.id, f"the {point.kind} {quote(node.id)}"))
            if not is_copy and self.is_narrow(name):
                self.narrow.setdefault(name, Cause(node.id, f"{flow.label(name)} arithmetic at {quote(node.id)}"))
            if is_converted and not (point and point.quantises):
                self.converted.add(name)
            else:
                self.converted.discard(name)

    def _follow_decisions(self, node: Node, inputs: list[str]) -> None:
        """Narrow arithmetic may be compared, but the boolean is no way round the rule on integers and sizes."""
        flow, decided = self.flow, _first(self.decided, inputs)
        count = _first(self.decided, [name for name in inputs if flow.label(name) != "bool"])
        for name in filter(None, node.outputs):
            if decided and node.op_type in ("Compress", "Unique"):
                self._jump(decided, node, "a size")
            elif count and node.id and flow.label(name) == "bool" and node.op_type not in _COMPARING:
                self._jump(count, node, "an index or a size")
            elif flow.label(name) == "bool":
                if cause := decided or _first(self.narrow, inputs):
                    self.decided.setdefault(name, cause)
            elif flow.is_real(name):
                if count and node.op_type != "Cast":
                    self._jump(count, node, "an index or a size")
            elif decided and (node.op_type in _COUNTING or not node.id) and not _first(self.decided, inputs[1:]):
                self.decided.setdefault(name, decided)
            elif decided:
                self._jump(decided, node, "an integer")

    def _follow_control(self, control: Control) -> None:
        """An If chooses as a Where does, but between shapes too. The number of a loop's rounds is itself an integer."""
        flow, node, names = self.flow, control.node, control.conditions
        # A condition whose type is not known has been followed as a float.
        cause = _first(self.decided, names) or _first(self.narrow, names) or _first(self.rounded, names)
        if cause is None:
            return
        bodies, where = list(subgraphs(node.attributes)), f"{node.op_type} {quote(node.id)}, where the last bit"
        if any(name and not flow.is_real(name) and flow.label(name) != "bool" for name in node.outputs):
            self._jump(cause, node, "an integer")
        elif node.op_type == "Loop" and any(node.outputs[len(bodies[0].inputs) - 2 :]):  # An entry for each round.
            self._jump(cause, node, "a size")
        elif node.op_type != "If":
            self._breach(cause, node.id, f"{where} may decide the number of rounds", is_certain=False)
        else:
            for name, *ports in zip(node.outputs, *(body.outputs for body in bodies), strict=False):
                # Only fixed sizes are compared, since nothing holds two axes of one name to one size.
                shapes = [flow.shape(port.name) for port in ports]
                if name and any(shape is None or None in shape for shape in shapes):
                    self._breach(cause, node.id, f"{where} may decide a size", is_certain=False)
                elif name and shapes[0] != shapes[-1]:
                    self._jump(cause, node, "a size")
        for name in filter(None, node.outputs):
            (self.narrow if flow.is_real(name) else self.decided).setdefault(name, cause)

    def _check_exponent(self, node: Node) -> None:
        """A negative base has a power only for a whole exponent, and its sign turns on whether that is even."""
        cause = self.rounded.get(node.inputs[1]) if node.op_type == "Pow" else None
        if cause is None or self._is_never_negative(node.inputs[0]):
            return
        if cause.constant and node.inputs[1] in self.copied:
            exact, stored = cause.constant.exact(), cause.constant.numbers().decoded().astype(np.float32)
            if np.all(np.where((np.rint(exact) == exact) | (np.rint(stored) == stored), exact == stored, True)):
                return
        place = f"the exponent of {quote(node.id)}, where only a whole number takes a negative base"
        self._breach(cause, node.id, place, is_certain=False)

    def _is_never_negative(self, name: str) -> bool:
        builder = self.flow.builder
        held = builder.held.get(name, name)
        with suppress(Unread):
            return (
                isinstance(held, str | Stored)
                and builder.is_constant(held)
                and bool(np.all(builder.value_of(held) >= 0))
            )
        return False

    def _check_jumps(self, node: Node, attribute: Cause | None) -> None:
        flow, op_type = self.flow, node.op_type
        if op_type in SELECTIONS:
            tells_which = op_type != "MaxPool" or any(node.outputs[1:])  # The maximum itself is continuous.
            if tells_which and (_first(self.rounded, node.inputs) or _first(self.narrow, node.inputs)):
                self.selections[node.id] = node
            return
        if (op_type in PLAIN_SUMS or op_type in WEIGHTED_SUMS) and node.outputs and flow.is_real(node.outputs[0]):
            return
        labels = [flow.label(name) for name in node.outputs if name and not flow.is_real(name)]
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
            self._jump(cause, node, target)


def _first(causes: Mapping[str, Cause], names: Collection[str]) -> Cause | None:
    return next((causes[name] for name in names if name in causes), None)
