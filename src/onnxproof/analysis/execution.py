"""Evaluates analysed values on concrete inputs: the very terms that proofs are about."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, gather, grid, read_stored
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.values import Value


class Unknowable(Exception):
    """A value depends on an operator that has no encoding, or on an input that was not given."""


class Execution:
    """Computes each symbol's array when it is first read. Floats are float64, with no rounding in between."""

    def __init__(self, context: AnalysisContext) -> None:
        self.context = context
        self.arrays: dict[Symbol, Array] = {}

    def feed(self, baseline: Baseline, feeds: Mapping[str, NDArray[Any]]) -> None:
        """Sets the inputs, and the dynamic axes by their shapes."""
        for name, array in feeds.items():
            value = baseline.inputs[name]
            shape = (array.size,) if value.any_rank else array.shape
            for size, extent in zip(baseline.declared.shapes.get(name, value.shape or ()), shape, strict=True):
                if size.op == "read":
                    self.arrays[size.data] = np.asarray(extent)
            for symbol in value.symbols:
                padded = len(symbol.shape) < len(shape)  # The symbol then holds the length of each row.
                self.arrays[symbol] = np.count_nonzero(array, axis=-1) if padded else array.reshape(shape)

    def read(self, symbol: Symbol, index: Sequence[Array]) -> Array:
        if symbol.kind in ("stored", "constant_use"):
            return read_stored(symbol, index)
        if symbol not in self.arrays:
            self._compute(symbol)
        return gather(np.asarray(self.arrays[symbol]), index)

    def _compute(self, wanted: Symbol) -> None:
        waiting = [wanted]  # A stack, since models are deeper than Python's recursion limit.
        while waiting:
            symbol = waiting[-1]
            value, body = self.context.owners.get(symbol), self.context.definition(symbol)
            if symbol in self.arrays:
                waiting.pop()
            elif value is None or body is None:
                raise Unknowable(value.producer.opaque if value and value.producer else f"no value for {symbol.label}")
            elif missing := [s for s in body.symbols if s.kind == "value" and s not in self.arrays]:
                waiting += missing
            else:
                self.arrays[symbol] = self.over(symbol.shape, [body])[0]

    def scalar(self, term: Term) -> Any:
        return np.asarray(Evaluator(self.read)(term)).item()

    def extents(self, shape: Iterable[Term]) -> tuple[int, ...]:
        return tuple(max(n.data if n.is_const else self.scalar(n), 0) for n in shape)

    def over(self, shape: Sequence[Term], terms: Sequence[Term], index: Sequence[Term] | None = None) -> list[Array]:
        """The terms at every index of the shape."""
        extents = self.extents(shape)
        variables = axes(shape) if index is None else index
        return self._over(variables, grid(extents), terms)

    def _evaluator(self, variables: Mapping[Term, Array]) -> Evaluator:
        return Evaluator(self.read, variables)

    def _over(self, variables: Sequence[Term], places: Sequence[Array], terms: Sequence[Term]) -> list[Array]:
        extents = tuple(place.size for place in places)
        try:
            evaluate = self._evaluator({v: place for v, place in zip(variables, places, strict=True) if v.op == "var"})
            return [np.broadcast_to(_with_rank(evaluate(term), len(extents)), extents) for term in terms]
        except TooLarge:
            if max(extents, default=0) < 2 or np.prod(extents, dtype=float) < 64:
                raise
        axis = int(np.argmax(extents))
        halves = [
            self._over(variables, [*places[:axis], half, *places[axis + 1 :]], terms)
            for half in np.array_split(places[axis], 2, axis=axis)
        ]
        return [np.concatenate(pair, axis=axis) for pair in zip(*halves, strict=True)]

    def value(self, value: Value) -> Any:
        """An array, or a list of them for a sequence. Floats come as float64."""
        if value.items is not None:
            return [self.value(item) for item in value.items]
        if value.shape is None or value.dtype is None or not value.element:
            raise Unknowable(value.producer.opaque if value.producer else f"{value.name} is not numeric")
        first, *flags = self.over(value.shape, value.element)
        if not flags:
            return first.astype(value.dtype.numpy)
        nan, plus_inf, minus_inf = flags
        return np.where(nan, np.nan, np.where(plus_inf, np.inf, np.where(minus_inf, -np.inf, first)))

    def holds(self, condition: Condition) -> bool:
        shape = [variable.args[0] for variable in condition.variables]
        return bool(np.all(self.over(shape, [condition.claim], condition.variables)[0]))


def _with_rank(array: Array, rank: int) -> Array:
    return np.reshape(array, np.shape(array)[max(np.ndim(array) - rank, 0) :])
