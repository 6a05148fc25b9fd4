"""onnxruntime expands a float16 Softmax into the body that defines it, where `masks saturate` would not see it."""

from __future__ import annotations

from onnxproof.model.graph import Node
from onnxproof.reading.builder import Builder, Real

_MARK = "_inlfunc_Softmax"  # In the names of such a body. A model that writes its own is left as it is.


def as_softmax(builder: Builder, node: Node, inputs: list[Real]) -> tuple[Node, list[Real]]:
    """The Div of `e / sum(e)`, with `e = exp(x - max(x))`, as Softmax of `x`. The other four nodes stay."""

    def made_by(value: Real, operator: str) -> Node | None:
        found = builder.scope.producers.get(value) if isinstance(value, str) else None
        return found if found and found.operator == operator else None

    # Before opset 13, Softmax runs over all axes from its own on.
    if node.operator != "Div" or _MARK not in node.inputs[0] or builder.opset < 13:
        return node, inputs
    power, total = made_by(inputs[0], "Exp"), made_by(inputs[1], "ReduceSum")
    shift = power and made_by(power.inputs[0], "Sub")
    peak = shift and made_by(shift.inputs[1], "ReduceMax")
    if not (total and shift and peak) or total.inputs[0] != inputs[0] or peak.inputs[0] != shift.inputs[0]:
        return node, inputs
    axis = _only_axis(builder, total)
    if axis is None or axis != _only_axis(builder, peak):
        return node, inputs
    return Node(node.id, "Softmax", "", builder.opset, (), node.outputs, {"axis": axis}), [shift.inputs[0]]


def _only_axis(builder: Builder, reduction: Node) -> int | None:
    """None unless it reduces one stored axis, and keeps it."""
    stored = builder.weights.get(reduction.inputs[1]) if len(reduction.inputs) > 1 else None
    axes = reduction.attributes.get("axes") if stored is None else tuple(stored.read().reshape(-1).tolist())
    match axes, reduction.attributes.get("keepdims", 1):
        case (int(axis),), 1:
            return axis
    return None
