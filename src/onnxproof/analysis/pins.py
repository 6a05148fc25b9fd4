"""Follows constants into nodes whose values are unknown, where a rounding could reach a discontinuity unseen."""

from __future__ import annotations

from onnxproof.algebra.exactness import direct_symbols, pin
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.values import AnalysedNode, Iteration, is_small


def note_discontinuities(context: AnalysisContext, step: AnalysedNode) -> None:
    """Pins what a node with unknown values may turn into a size or an integer. Notes what no pin can follow."""
    operands = [item for value in step.operands if value for item in value.items or (value,)]
    floats = [value for value in operands if len(value.element) > 1]
    if step.opaque and step.round is None:
        discrete = any(value and value.dtype and not value.dtype.is_float for value in step.outputs)
        if not (step.encoded and (step.sizes or discrete)):
            # A short list may be scales or thresholds.
            is_known = context.registry.find(step.node) is not None and not step.encoded
            floats = [v for v in floats if is_known and len(v.shape or ()) <= 1 and is_small(v.shape or ())]
        pin(direct_symbols(value.element[0] for value in floats))
    context.inlined.update(value.identity for value in floats if value.element[0].op != "read")


def connect_rounds(step: AnalysedNode, round: Iteration) -> None:
    """Whatever enters a loop, or leaves a round, may reach a discontinuity in a later round or after the loop."""
    feeds = direct_symbols(part for value in (*step.operands, *round.outputs) if value for part in value.element)
    for symbol in direct_symbols(part for value in (*round.inputs, *step.outputs) if value for part in value.element):
        symbol.fed_by += feeds
        if symbol.pinned:
            pin(feeds)
