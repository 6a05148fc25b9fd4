"""Which values of the reading are never negative, or never positive, whatever the inputs.

Either may be NaN, which a clamp keeps too. So each rule has to hold if any operand is NaN. A maximum, a minimum and a
MaxPool of a NaN are NaN, as they are for the prover.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from onnxproof.model.graph import Node, Weight

_NEVER_NEGATIVE = {"Relu", "Abs", "Sigmoid", "HardSigmoid", "Softmax", "Softplus", "Exp", "Sqrt"}
# The result keeps a sign that all of these operands have. A maximum of no elements does not, so ReduceMax is not here.
_KEEPING: dict[str, slice] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"), slice(1)),
    **dict.fromkeys(("Slice", "Split", "Gather", "DepthToSpace", "SpaceToDepth", "Tile"), slice(1)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMean", "ReduceSum", "Tanh"), slice(1)),
    **dict.fromkeys(("Add", "Sum", "Min", "Concat"), slice(None)),
    "Where": slice(1, 3),
    "Pad": slice(0, 3, 2),
}
# A product of negative numbers is positive, and so may be what a slope makes of one.
_KEEPING_NON_NEGATIVE = {**_KEEPING, **dict.fromkeys(("LeakyRelu", "Elu", "PRelu"), slice(1)), "Mul": slice(None)}


class Signs:
    """Nodes are looked at only once there is a question, since that reads their weights."""

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self.unseen: deque[Node] = deque()  # In order.
        self._weights = weights
        self._not_negative, self._not_positive = set[str](), set[str]()
        self._limits = set[str]()  # Copies of stored numbers that are not negative. They are never NaN.

    def is_never_negative(self, name: str) -> bool:
        self._catch_up()
        return self._is_not_negative(name)

    def is_never_positive(self, name: str) -> bool:
        self._catch_up()
        return name in self._not_positive

    def _catch_up(self) -> None:
        while self.unseen:
            node = self.unseen.popleft()
            outputs = list(filter(None, node.outputs))
            if self._gives_no_negative(node):
                self._not_negative.update(outputs)
            if self._gives_no_positive(node):
                self._not_positive.update(outputs)
            if node.operator == "Identity" and self._is_limit(node.inputs[0]):
                self._limits.update(outputs)

    def _is_limit(self, name: str) -> bool:
        """Whether all elements are numbers of at least 0. The least element of a weight is NaN if any is."""
        weight = self._weights.get(name)
        return name in self._limits if weight is None else weight.dtype.is_float and float(weight.extremes[0]) >= 0

    def _is_not_negative(self, name: str) -> bool:
        return name in self._not_negative or self._is_limit(name)

    def _gives_no_negative(self, node: Node) -> bool:
        """Of a node's float results."""
        operator, inputs, holds_of = node.operator, node.inputs, self._is_not_negative
        if operator == "Clip":  # The upper limit is applied last. Before opset 11, the limits are attributes.
            low, high = node.attributes.get("min", -1.0), node.attributes.get("max", 1.0)
            # A limit that is NaN does nothing, so only one that is known to be a number raises the value.
            is_raised = any(map(self._is_limit, inputs[1:2])) or (isinstance(low, float) and low >= 0)
            is_not_lowered = isinstance(high, float) and high >= 0 and all(map(holds_of, filter(None, inputs[2:])))
            return (holds_of(inputs[0]) or is_raised) and is_not_lowered
        if operator == "Max":
            return any(map(holds_of, inputs))
        if operator == "Mul" and inputs[0] == inputs[-1]:
            return True
        sources = _sources(node, _KEEPING_NON_NEGATIVE)
        return all(map(holds_of, sources)) if sources else operator in _NEVER_NEGATIVE

    def _gives_no_positive(self, node: Node) -> bool:
        """LogSoftmax subtracts the maximum, and then the logarithm of a sum that has 1 among its terms."""
        sources = _sources(node, _KEEPING)
        return self._not_positive.issuperset(sources) if sources else node.operator == "LogSoftmax"


def _sources(node: Node, keeping: Mapping[str, slice]) -> list[str]:
    """The operands whose common sign the result has, if it is such a node."""
    # An old Pad has its filling as an attribute, and a dilated window may hold nothing but padding.
    gaps = node.attributes.get("dilations", ())
    if node.attributes.get("value") or not isinstance(gaps, tuple) or any(gap != 1 for gap in gaps):
        return []
    return list(filter(None, node.inputs[keeping.get(node.operator, slice(0))]))
