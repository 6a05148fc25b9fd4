"""Rejoins directly after an unknown operator, before its unknown result makes every later node opaque too."""

from __future__ import annotations

from collections.abc import Iterator

from onnxproof.align.exact import ExactMatches
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.goals.limits import FURTHEST_CONSUMER
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Node, Weight


def anchors_after(kernel: Kernel, exact: ExactMatches, right: int) -> Iterator[tuple[Value, Value]]:
    """Outputs of a right node that no left node can match, each with the left value that is used as it is."""
    analysed = kernel.entered[right]
    if analysed.encoded or any(other.node.operator == analysed.node.operator for other in kernel.baseline.nodes):
        return
    for name, value in zip(analysed.node.outputs, analysed.outputs, strict=False):
        if value is not None and value not in kernel.cuts.merged:
            partner = next(_used_alike(kernel, exact, right, name), None)
            if partner is not None and partner.symbols and value.dtype in (None, partner.dtype):
                yield value, kernel.cuts.find(partner)


def _used_alike(kernel: Kernel, exact: ExactMatches, right: int, name: str) -> Iterator[Value]:
    """For each right node that reads the name, what its left counterpart reads in the same place."""
    for consumer in kernel.right.graph.nodes[right + 1 : right + FURTHEST_CONSUMER]:
        if name in consumer.inputs:
            place = consumer.inputs.index(name)
            for counterpart in _counterparts(kernel, exact, consumer, name):
                if place < len(counterpart.operands) and (partner := counterpart.operands[place]):
                    yield partner


def _counterparts(kernel: Kernel, exact: ExactMatches, consumer: Node, unknown: str) -> Iterator[AnalysedNode]:
    """The left nodes that another operand of the consumer singles out: a weight or a cut, read in the same slot."""
    for slot, name in enumerate(consumer.inputs):
        held = kernel.scope.get(name)
        if name == unknown or held is None:
            continue
        readers = _unpaired_readers(kernel, exact, held, slot)
        alike = [reader for reader in readers if reader.node.op_type == consumer.op_type]
        if not alike and isinstance(held, Weight):
            alike = readers  # A fused node keeps the operands' order, so beside a weight the operator may differ.
        if len(alike) == 1:
            yield alike[0]


def _unpaired_readers(kernel: Kernel, exact: ExactMatches, held: Value | Weight, slot: int) -> list[AnalysedNode]:
    def is_held(operand: Value | None) -> bool:
        if operand is None:
            return False
        if isinstance(held, Value):
            return exact.identity(operand) == exact.identity(held)
        return held.dtype.is_float and operand.weight is kernel.context.constants.contents.identify(held)[1]

    return [
        analysed
        for left, analysed in enumerate(kernel.baseline.nodes)
        if not exact.is_paired(left) and slot < len(analysed.operands) and is_held(analysed.operands[slot])
    ]
