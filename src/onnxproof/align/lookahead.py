"""Rejoins directly after an unknown operator, before its unknown result makes every later node opaque too."""

from __future__ import annotations

from collections.abc import Iterator

from onnxproof.align.exact import ExactMatches
from onnxproof.analysis.values import Value
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Weight

_FURTHEST_CONSUMER = 400  # Nodes.


def anchors_after(kernel: Kernel, exact: ExactMatches, right: int) -> Iterator[tuple[Value, Value]]:
    """Outputs of a right node that no left node can match, each with the left value that is used as it is."""
    step = kernel.entered[right]
    if step.encoded or any(other.node.operator == step.node.operator for other in kernel.baseline.nodes):
        return
    for name, value in zip(step.node.outputs, step.outputs, strict=False):
        if value is not None and value not in kernel.cuts.merged:
            partner = next(_used_alike(kernel, exact, right, name), None)
            if partner is not None and partner.symbols and value.dtype in (None, partner.dtype):
                yield value, kernel.cuts.find(partner)


def _used_alike(kernel: Kernel, exact: ExactMatches, right: int, name: str) -> Iterator[Value]:
    """What a left node reads in the same place, beside the same weight or cut, if only one node does."""
    for node in kernel.right.graph.nodes[right + 1 : right + _FURTHEST_CONSUMER]:
        for slot, other in enumerate(node.inputs if name in node.inputs else ()):
            held = kernel.scope.get(other)
            if other == name or held is None:
                continue
            place = node.inputs.index(name)
            steps = [kernel.baseline.nodes[left] for left in _readers(kernel, exact, held, slot)]
            # A fused node keeps the operands' order, so beside a weight the operator itself may differ.
            alike = [s for s in steps if s.node.op_type == node.op_type] or steps * isinstance(held, Weight)
            if len(alike) == 1 and place < len(alike[0].operands) and (partner := alike[0].operands[place]):
                yield partner


def _readers(kernel: Kernel, exact: ExactMatches, held: Value | Weight, slot: int) -> list[int]:
    def is_held(operand: Value | None) -> bool:
        if operand is None or isinstance(held, Value):
            return operand is not None and isinstance(held, Value) and exact.identity(operand) == exact.identity(held)
        return held.dtype.is_float and operand.weight is kernel.context.constants.contents.identify(held)[1]

    steps = enumerate(kernel.baseline.nodes)
    return [
        left for left, step in steps if not exact.is_paired(left) and any(map(is_held, step.operands[slot : slot + 1]))
    ]
