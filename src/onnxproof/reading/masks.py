"""Finds the quantisers that are given a mask: a large constant on its way to a Softmax, beside which scores vanish."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxproof.errors import quote
from onnxproof.model.graph import Node
from onnxproof.reading.findings import Breach, Point
from onnxproof.reading.flow import Cause, Flow
from onnxproof.reading.magnitudes import MASK, Magnitudes, Table
from onnxproof.reading.sums import WEIGHTED_SUMS

_SOFTMAXES = {
    *("Exp", "Softmax", "LogSoftmax", "ReduceLogSumExp", "SoftmaxCrossEntropyLoss", "QLinearSoftmax", "BiasSoftmax"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
}
_STILL_A_MASK = 50  # A constant that has been scaled below this may be no more than the range of an input.


class Masks:
    """`stored` is as for Magnitudes. `coded` are the tables of codes among those tensors."""

    def __init__(self, flow: Flow, stored: Mapping[str, Sequence[Table]], coded: Mapping[str, Cause]) -> None:
        self._flow = flow
        quantises = bool(coded) or any(point.quantises for point in flow.points.values())
        self.magnitudes = Magnitudes(flow, stored, evaluates=quantises and any(map(self._exponents, flow.steps)))
        # For each value, the quantisers that have read a large constant on the way, and whether that is shown.
        self._causes = {name: {cause: True} for name, cause in coded.items() if self.magnitudes.of(name).most >= MASK}
        self.breaches: dict[str, Breach] = {}
        flow.follow(self._visit, self._progress)

    def _progress(self) -> tuple[int, ...]:
        large = sum((size.most >= MASK) + (size.shown >= MASK) for size in self.magnitudes.sizes.values())
        causes = sum(len(listed) + sum(listed.values()) for listed in self._causes.values())
        return large, causes, len(self.magnitudes.switches), len(self.magnitudes.switched)

    def _exponents(self, node: Node) -> tuple[str, ...]:
        if node.op_type == "Pow" and node.inputs[0] not in self._flow.always_data:
            return node.inputs[1:]
        return node.inputs if node.op_type in _SOFTMAXES else ()

    def _visit(self, node: Node, point: Point | None) -> None:
        for name in self._exponents(node):
            for cause, is_shown in self._causes.get(name, {}).items():
                self._breach(cause, node, is_certain=is_shown and self.magnitudes.of(name).shown >= _STILL_A_MASK)
        certain, possible = self.magnitudes.visit(node)
        # The scores are lost at the quantiser, so it stays a cause whatever scales its result later.
        causes = [(cause, False) for name in possible for cause in self._causes.get(name, ())]
        causes += [one for name in certain for one in self._causes.get(name, {}).items()]
        # A product that quantises its own input does not quantise its result.
        quantises = (
            point and point.quantises and not (point.kind == "dynamic quantiser" and node.op_type in WEIGHTED_SUMS)
        )
        for name in (name for name in node.outputs if name and self._flow.label(name) != "bool"):
            size, own = self.magnitudes.of(name), []
            if quantises and size.most >= MASK:
                own = [(Cause(node.id, f"the quantiser {quote(node.id)} is given"), size.shown >= MASK)]
            for cause, is_shown in (*causes, *own):
                listed = self._causes.setdefault(name, {})
                listed[cause] = is_shown or listed.get(cause, False)

    def _breach(self, cause: Cause, node: Node, *, is_certain: bool) -> None:
        mask = f"{'the' if is_certain else 'what may be a'} mask of {quote(node.id)}"
        text = f"{cause.text} {mask}, which its codes cannot hold beside the scores"
        if cause.node not in self.breaches or (is_certain and not self.breaches[cause.node].is_certain):
            self.breaches[cause.node] = Breach("mask", (cause.node,), text, is_certain)
