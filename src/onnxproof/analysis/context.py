"""What the analyses of both models share: symbols, values and facts about sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.constants import Constants
from onnxproof.analysis.masks import Masks
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import Oracle, SizeFacts
from onnxproof.analysis.values import AnalysedNode, Recurrence, Value
from onnxproof.model.graph import Weight

_TABLES = ("symbols", "values", "owners", "recurrences", "results")


@dataclass(frozen=True)
class AnalysisContext:
    """Analysing a node only reads this. Whoever keeps the node then records it."""

    registry: Registry
    sizes: SizeFacts
    block_size: int = 8  # Of onnxruntime's NCHWc layout, which depends on the processor.
    masks: Masks | None = None  # If they are assumed to saturate.
    constants_fold_alike: bool = False
    constants: Constants = field(default_factory=Constants)
    symbols: dict[str, Symbol] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    owners: dict[Symbol, Value] = field(default_factory=dict)
    recurrences: dict[str, Recurrence] = field(default_factory=dict)
    results: dict[Symbol, Recurrence] = field(default_factory=dict)  # What only running a recurrence gives.

    def fork(self, oracle: Oracle) -> AnalysisContext:
        """A copy, in which more can be analysed with no effect on this one."""
        tables: Mapping[str, Any] = {name: dict(getattr(self, name)) for name in _TABLES}
        return replace(self, sizes=self.sizes.copy(oracle), **tables)

    def read_only(self, oracle: Oracle) -> AnalysisContext:
        """A view that follows this one, and in which nothing can be recorded."""
        tables: Mapping[str, Any] = {name: MappingProxyType(getattr(self, name)) for name in _TABLES}
        return replace(self, sizes=self.sizes.copy(oracle), **tables)

    def operand(self, origin: Origin, name: str, held: Value | Weight) -> Value:
        """What a node reads under a name: a stored tensor is a new use each time."""
        weight = held if isinstance(held, Weight) else held.weight
        if weight is None:
            assert isinstance(held, Value)
            return held
        return self.constants.use(origin, name, weight)

    def declare(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            self.symbols[symbol.name] = symbol
            if symbol.stored is not None:
                self.symbols[symbol.stored.name] = symbol.stored

    def add(self, value: Value) -> Value:
        self.values[value.id] = value
        for symbol in value.symbols:
            self.symbols[symbol.name], self.owners[symbol] = symbol, value
        if value.weight is not None:
            self.declare(self.constants.symbols_of(value.weight))
        if value.producer is None:
            self.declare(symbol for term in (*value.element, *(value.shape or ())) for symbol in term.symbols)
        return value

    def record(self, analysed: AnalysedNode) -> AnalysedNode:
        for value in (*analysed.operands, *analysed.values):
            if value is not None and value.origin.node == analysed.origin.node:
                self.add(value)
        self.declare(analysed.sizes)
        for loop in analysed.recurrences:
            self.recurrences[loop.origin.id] = loop
            results = [*(state.final for state in loop.states), *(emitted.stacked for emitted in loop.emitted)]
            self.results.update((symbol, loop) for value in results for symbol in value.symbols)
            for state in loop.states:
                sizes = zip(state.final.shape or (), state.initial.shape or (), strict=True)
                self.results.update((last.data, loop) for last, first in sizes if last is not first)
            if loop.stops_early:
                self.results[loop.rounds.data] = loop
        return analysed
