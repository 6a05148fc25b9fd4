"""Warns of a proof that cancels a constant so large that, at run time, it swallows what is added to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from onnxproof.algebra.terms import Term, subterms
from onnxproof.analysis.masks import SATURATES_AT
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel

_BITS_LEFT = 4  # A constant counts as large once a number near 1 keeps no more bits beside it.
_COMPARABLE = 16  # A constant within this factor of the large one, on the other side, shows that it is not cancelled.
_MOST_WARNINGS = 3


def absorption_warnings(kernel: Kernel, regions: Sequence[NodeRegion]) -> list[str]:
    stored = [symbol for symbol in kernel.context.symbols.values() if symbol.dtype and symbol.sort == "real"]
    least = min((2.0 ** (symbol.dtype.precision - _BITS_LEFT) for symbol in stored if symbol.dtype), default=0.0)
    if not any(max(map(abs, symbol.bounds)) >= least for symbol in stored):
        return []
    found = (text for region in regions if not region.failures for text in _warnings(kernel, region))
    return list(dict.fromkeys(found))[:_MOST_WARNINGS]


def _warnings(kernel: Kernel, region: NodeRegion) -> Iterator[str]:
    left = [kernel.baseline.nodes[place] for place in sorted(region.left)]
    right = [kernel.entered[place] for place in sorted(region.right) if place in kernel.entered]
    ends = [value for attempt in region.outcomes for value in (attempt.value, attempt.representative) if value]
    for side, own, other in (("left", left, right), ("right", right, left)):
        for analysed, value, number in _large_addends(own):
            saturates = kernel.context.masks is not None and number <= SATURATES_AT
            kept = [*(part for v in _outputs(other) for part in v.definition), *(p for v in ends for p in v.element)]
            if not saturates and all(abs(_extreme(term)) * _COMPARABLE < abs(number) for term in subterms(kept)):
                assert value.dtype is not None
                spacing = abs(number) * 2.0**-value.dtype.precision
                yield (
                    f"the proof cancels the constant {number:.6g} that the {side} model adds at {analysed.node.id}; "
                    f"in {value.dtype.label} that sum loses whatever is smaller than about {spacing:.1g}, "
                    "so the models may differ when run"
                )
                break


def _outputs(nodes: Iterable[AnalysedNode]) -> Iterator[Value]:
    return (value for analysed in nodes for value in analysed.outputs if value and value.producer is analysed)


def _large_addends(nodes: Sequence[AnalysedNode]) -> Iterator[tuple[AnalysedNode, Value, float]]:
    for value in _outputs(nodes):
        if value.producer and value.dtype and value.dtype.is_float:
            sums = (term for term in subterms(value.definition[:1]) if term.op == "add")
            numbers = (_extreme(arg) for term in sums for arg in term.args)
            large = 2.0 ** (value.dtype.precision - _BITS_LEFT)
            yield from ((value.producer, value, number) for number in numbers if abs(number) >= large)


def _extreme(term: Term) -> float:
    """The element of largest magnitude, if the term is a constant or a multiple of one; else 0."""
    if term.sort != "real":
        return 0.0
    if term.is_const:
        return float(term.data) if abs(term.data) < 1e300 else 0.0
    if term.op == "read" and term.data.kind in ("constant_use", "stored"):
        return float(max((term.data.stored or term.data).bounds, key=abs))
    return _extreme(term.args[0]) * _extreme(term.args[1]) if term.op == "mul" else 0.0
