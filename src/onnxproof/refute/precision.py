"""Recognises a change of precision: one model narrows its numbers, to float16 or by quantisation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType

_SHOWN = 4  # Conversions that a reason names.


@dataclass(frozen=True)
class PrecisionChange:
    side: str  # The narrower one.
    narrow: DType
    wide: DType
    converters: tuple[AnalysedNode, ...]  # The nodes at which values enter or leave the narrow type.
    stored: int  # How many of its weights are stored in it.

    @property
    def text(self) -> str:
        verb = "uses" if self.narrow.is_float else "quantises to"
        other = "left" if self.side == "right" else "right"
        text = f"the precision changes: the {self.side} model {verb} {self.narrow.label} "
        text += f"where the {other} has {self.wide.label}"
        if self.converters:
            named = [f"{analysed.node.op_type} ({analysed.node.id})" for analysed in self.converters[:_SHOWN]]
            more = f" and {len(self.converters) - _SHOWN} more" if len(self.converters) > _SHOWN else ""
            text += f"; the conversions are {', '.join(named)}{more}"
        return text + (f"; weights stored as {self.narrow.label}: {self.stored}" if self.stored else "")


def precision_change(kernel: Kernel) -> PrecisionChange | None:
    """Between the whole models."""
    matched = [held.producer for held in kernel.scope.values() if isinstance(held, Value) and held.producer]
    return change_between(kernel.baseline.nodes, [*kernel.entered.values(), *matched])


def narrows_throughout(kernel: Kernel) -> bool:
    """Whether the precision changes, and with it the type of many weights: not a stray cast, but a conversion."""
    change = precision_change(kernel)
    if change is None:
        return False
    graphs = kernel.left.graph, kernel.right.graph
    left, right = (sum(weight.dtype is change.narrow for weight in graph.constants.values()) for graph in graphs)
    return abs(left - right) >= limits.WEIGHTS_OF_A_CONVERSION


def change_between(left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> PrecisionChange | None:
    sides = {"left": list(dict.fromkeys(left)), "right": list(dict.fromkeys(right))}
    widest = max(_real_types([*left, *right]), key=_bits, default=None)
    if widest is None or not widest.is_float:
        return None
    narrowest = {side: min(_real_types(nodes), key=_bits, default=widest) for side, nodes in sides.items()}
    if not left or not right:  # The empty side passes on what the other is given.
        given = (value.dtype for value in (left or right)[0].operands if value and value.dtype)
        narrowest["right" if left else "left"] = next((dtype for dtype in given if dtype.is_float), widest)
    side, other = sorted(narrowest, key=lambda side: _bits(narrowest[side]))
    narrow, wide = narrowest[side], narrowest[other]
    if _bits(narrow) == _bits(wide):
        return None
    weights = {
        v.weight.digest for analysed in sides[side] for v in analysed.operands if v and v.weight and v.dtype is narrow
    }
    converters = tuple(analysed for analysed in sides[side] if _converts(analysed, narrow))
    return PrecisionChange(side, narrow, wide, converters, len(weights))


def change_within(left: Sequence[AnalysedNode], right: Sequence[AnalysedNode]) -> PrecisionChange | None:
    """In a model of a narrow float type, one side of a region takes a detour through a wider one."""
    ours, theirs = (max(_real_types(nodes), key=_bits, default=None) for nodes in (left, right))
    if ours is None or theirs is None or ours is theirs:
        return None
    side, narrow, wide = ("left", ours, theirs) if _bits(ours) < _bits(theirs) else ("right", theirs, ours)
    converters = tuple(analysed for analysed in (*left, *right) if _converts(analysed, narrow))
    return PrecisionChange(side, narrow, wide, converters, 0) if _bits(narrow) < DType.FLOAT32.precision else None


def _bits(dtype: DType) -> int:
    return dtype.precision if dtype.is_float else dtype.bits


def _types(values: Iterable[Value | None]) -> set[DType]:
    return {value.dtype for value in values if value and value.dtype}


def _real_types(nodes: Iterable[AnalysedNode]) -> Iterator[DType]:
    """The types that stand for real numbers: floats, and the integers of operators that quantise."""
    for analysed in nodes:
        quantises = "quantizelinear" in analysed.node.op_type.lower()
        for dtype in sorted(_types([*analysed.operands, *analysed.outputs])):
            if dtype.is_float or (quantises and dtype.is_integral and dtype.bits <= 16):
                yield dtype


def _converts(analysed: AnalysedNode, narrow: DType) -> bool:
    given, made = _types(analysed.operands[:1]), _types(analysed.outputs[:1])
    return given != made and narrow in given | made and any(dtype.is_float for dtype in (given | made) - {narrow})
