"""Follows rounded values through the right model, to the operators at which their last bit decides.

It matters without bound at a Floor, a comparison, an integer or a size. A sum over data has rounding of its own, in
the left model too, so no rounding is followed through one. A decision is, since it moves a term by any amount.

Each table says what may have happened to a value, and only grows. So it holds for all writers of a name, in any order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnxproof.errors import quote
from onnxproof.model.graph import Node
from onnxproof.model.scopes import subgraphs
from onnxproof.reading.exponents import Exponents
from onnxproof.reading.findings import Breach, Constant, Point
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
# Exporters write `any` and `all` with these, on integers that are compared again at once.
_COUNTING = {"Cast", "ReduceSum", "ReduceMax", "ReduceMin"}
_COMPARING = {"Cast", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


@dataclass
class Discontinuities:
    """What may have happened to each value of the right model, on a path without a sum."""

    flow: Flow
    constants: Mapping[str, Sequence[Constant]]  # The rounded ones. A shared tensor has one for each reading.
    is_narrow: Callable[[str], bool]  # Whether the right model computes a value in a narrower type than its reading.
    in_reading: Container[str]  # The right values that the reading still computes under their own names.
    rounded: dict[str, Cause] = field(default_factory=dict)  # By a listed point or a rounded constant.
    attributes: dict[str, Cause] = field(default_factory=dict)  # The rounded ones, by the first output of their node.
    narrow: dict[str, Cause] = field(default_factory=dict)  # By narrow arithmetic.
    decided: dict[str, Cause] = field(
        default_factory=dict
    )  # Booleans that narrow arithmetic decides, and their counts.
    chosen: dict[str, Cause] = field(default_factory=dict)  # Floats that follow from such a decision, or from a jump.
    altered: set[str] = field(default_factory=set)  # Rounded by more than a Cast, or computed with since.
    breaches: dict[str, Breach] = field(default_factory=dict)
    selections: dict[str, Node] = field(default_factory=dict)

    def __post_init__(self) -> None:
        flow = self.flow
        for name, readings in self.constants.items():
            self.rounded[name] = Cause(next(iter(readings[-1].nodes), ""), f"the rounded constant {quote(name)}")
            if any(not slot.isdecimal() for constant in readings for _, slot in constant.uses):
                self.attributes[name] = self.rounded[name]
        self.altered.update(name for name in self.constants if name not in flow.writers and name not in flow.points)
        for point in flow.points.values():
            if point.kind == "input":
                self.rounded[point.name] = Cause("", f"the {point.dtype.label} input {quote(point.name)}")
        found = self.rounded, self.narrow, self.decided, self.chosen, self.altered
        flow.follow(self._visit, lambda: [*map(len, found)], self._follow_control)
        for name, cause in self.chosen.items():
            # Codes have been followed as the floats that they stand for, but these are read as integers too.
            if name in flow.builder.stand_for_reals and name in self.in_reading:
                self._breach(cause, "", f"{quote(name)}, where the last bit may decide an integer", is_certain=False)
        for name in (port.name for port in flow.graph.outputs):
            if name in self.decided and flow.label(name) != "bool":
                self._breach(self.decided[name], "", f"the output {quote(name)}, where the last bit decides an integer")

    def _breach(self, cause: Cause, node: str, place: str, *, is_certain: bool = True) -> None:
        nodes = tuple(dict.fromkeys(filter(None, (cause.node, node))))
        text = f"{cause.text} {'reaches' if cause.is_certain else 'may reach'} {place}"
        self.breaches.setdefault(place, Breach("discontinuity", nodes, text, is_certain and cause.is_certain))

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
        is_sum = flow.sums_over(node, flow.always_data)
        # A sum hides only what it sums: a further output may be an operand that is passed on.
        carried = outputs[1:] if is_sum else outputs
        rounded = _first(self.rounded, inputs) or attribute
        narrow = _first(self.narrow, inputs)
        if not is_sum and flow.sums_over(node, flow.data):  # In some branch or round it may sum only constants.
            rounded, narrow = (cause and replace(cause, is_certain=False) for cause in (rounded, narrow))
        self._follow_choices(node, inputs)
        # A DequantizeLinear that keeps its meaning multiplies, in the type of its result.
        is_copy = op_type in COPIES and first not in flow.builder.plan.kept
        alters = not is_copy or not self.altered.isdisjoint(inputs) or bool(point and point.quantises)
        for name in outputs:
            if rounded and name in carried:
                self.rounded.setdefault(name, rounded)
            if narrow and (name in carried or not flow.label(name)):
                self.narrow.setdefault(name, narrow)
            # A product rounds its own input before it sums, so the same sum hides that.
            is_before_sum = point is not None and point.kind in ("dynamic quantiser", "cast")
            if point and not (is_sum and is_before_sum):
                is_certain = not (is_before_sum and flow.sums_over(node, flow.data))
                self.rounded.setdefault(name, Cause(node.id, f"the {point.kind} {quote(node.id)}", is_certain))
            if not is_copy and self.is_narrow(name):
                self.narrow.setdefault(name, Cause(node.id, f"{flow.label(name)} arithmetic at {quote(node.id)}"))
            if alters and name in self.rounded:
                self.altered.add(name)

    def _follow_choices(self, node: Node, inputs: list[str]) -> None:
        """A float that a decision has set stays narrow through any sum, since a sum of such floats counts decisions."""
        is_quantiser = "QuantizeLinear" in node.op_type and first_output(node) in self.flow.builder.plan.kept
        cause = _first(self.chosen, inputs) or _first(self.decided, inputs)
        if node.op_type in _JUMPS or (is_quantiser and node.op_type != "DequantizeLinear"):
            cause = cause or _first(self.narrow, inputs)
        for name in filter(None, node.outputs):
            if cause and (is_quantiser or self.flow.is_real(name)):
                self.chosen.setdefault(name, cause)
            if cause and self.flow.is_real(name):
                self.narrow.setdefault(name, cause)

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
            for table in (self.narrow, self.chosen) if flow.is_real(name) else (self.decided,):
                table.setdefault(name, cause)

    def _check_exponent(self, node: Node) -> None:
        cause = self.rounded.get(node.inputs[1]) if node.op_type == "Pow" else None
        if cause and not Exponents(self.flow, self.constants, self.rounded).is_harmless(node):
            place = f"the exponent of {quote(node.id)}, where only a whole number takes a negative base"
            self._breach(cause, node.id, place, is_certain=False)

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
            names = [name for name in names if name in self.altered]
        cause = _first(self.rounded, names) or attribute or (_first(self.narrow, names) if is_integer else None)
        if cause:
            target = "a size" if op_type in _SIZES else "an integer" if is_integer else "a result that jumps"
            self._jump(cause, node, target)


def _first(causes: Mapping[str, Cause], names: Collection[str]) -> Cause | None:
    return next((causes[name] for name in names if name in causes), None)
