"""Which values of the reading are never negative, whatever the inputs. They may be NaN, which a Relu keeps too."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping

from onnxproof.model.graph import Node, Weight

_ALWAYS = {"Relu", "Abs", "Sigmoid", "HardSigmoid", "Softmax", "Softplus", "Exp", "Sqrt"}
# The result is not negative if these operands are not. A maximum of no elements is, so ReduceMax is not here.
_KEEPING: dict[str, slice] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"), slice(1)),
    **dict.fromkeys(("Slice", "Split", "Gather", "DepthToSpace", "SpaceToDepth", "Tile"), slice(1)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "MaxPool", "ReduceMean", "ReduceSum"), slice(1)),
    **dict.fromkeys(("Tanh", "LeakyRelu", "Elu", "PRelu"), slice(1)),
    **dict.fromkeys(("Add", "Sum", "Mul", "Min", "Concat"), slice(None)),
    "Where": slice(1, 3),
    "Pad": slice(0, 3, 2),
}


class Signs:
    """Nodes are looked at only once there is a question, since that reads their weights."""

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self.unseen: deque[Node] = deque()  # In order.
        self._weights, self._found = weights, set[str]()

    def is_never_negative(self, name: str) -> bool:
        while self.unseen:
            if _follows(node := self.unseen.popleft(), self._holds_of):
                self._found.update(filter(None, node.outputs))
        return self._holds_of(name)

    def _holds_of(self, name: str) -> bool:
        weight = self._weights.get(name)
        return name in self._found if weight is None else weight.dtype.is_float and float(weight.extremes[0]) >= 0


def _follows(node: Node, holds_of: Callable[[str], bool]) -> bool:
    """Whether a node's float results are never negative. `holds_of` says the same of an operand."""
    operator, inputs = node.operator, node.inputs
    if operator == "Clip":  # The upper limit is applied last. Before opset 11, the limits are attributes.
        low, high = node.attributes.get("min", -1.0), node.attributes.get("max", 1.0)
        is_raised = any(map(holds_of, inputs[:2])) or (isinstance(low, float) and low >= 0)
        return is_raised and isinstance(high, float) and high >= 0 and all(map(holds_of, filter(None, inputs[2:])))
    if operator == "Max":
        return any(map(holds_of, inputs))
    if operator == "Mul" and inputs[0] == inputs[-1]:
        return True
    # An old Pad has its filling as an attribute, and a dilated window may hold nothing but padding.
    gaps = node.attributes.get("dilations", ())
    if node.attributes.get("value") or not isinstance(gaps, tuple) or any(gap != 1 for gap in gaps):
        return False
    if operator in _KEEPING:
        return all(map(holds_of, filter(None, inputs[_KEEPING[operator]])))
    return operator in _ALWAYS
