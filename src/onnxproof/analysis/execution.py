"""Evaluates analysed values on concrete inputs: the very terms that proofs are about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from math import inf
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, gather, grid, read_stored
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.values import Recurrence, Value

_MOST_ROUNDS = 4096  # A loop may never end, and a round costs about a millisecond.


class Unknowable(Exception):
    """A value depends on an operator that has no encoding, or on an input that was not given."""


class Execution:
    """Computes each symbol's array when it is first read. Floats are float64, with no rounding in between."""

    def __init__(self, context: AnalysisContext) -> None:
        self.context = context
        self.arrays: dict[Symbol, Array] = {}
        # Of the execution of one round: the recurrences that it is inside, and the execution around the innermost.
        self._loops: tuple[str, ...] = ()
        self._around: Execution | None = None

    def feed(self, baseline: Baseline, feeds: Mapping[str, NDArray[Any]]) -> None:
        """Sets the inputs, and the dynamic axes by their shapes."""
        for name, array in feeds.items():
            value = baseline.inputs[name]
            shape = (array.size,) if value.any_rank else array.shape
            for size, extent in zip(baseline.declared.shapes.get(name, value.shape or ()), shape, strict=True):
                if size.op == "read":
                    self.arrays[size.data] = np.asarray(extent)
            for symbol in value.symbols:
                is_length = symbol.part == "length"
                self.arrays[symbol] = np.count_nonzero(array, axis=-1) if is_length else array.reshape(shape)

    def read(self, symbol: Symbol, index: Sequence[Array]) -> Array:
        if symbol.kind in ("stored", "constant_use"):
            return read_stored(symbol, index)
        return gather(np.asarray(self.array(symbol)), index)

    def array(self, wanted: Symbol) -> Array:
        """All elements of a size or a value."""
        waiting = [wanted]  # A stack, since models are deeper than Python's recursion limit.
        while waiting:
            symbol = waiting[-1]
            if symbol in self.arrays:
                waiting.pop()
            elif (other := self._computed_by(symbol)) is not None:
                self.arrays[symbol] = other.array(symbol)
            elif (body := self._definition(symbol)) is None:
                self._compute_undefined(symbol)
            elif missing := [s for s in body.symbols if s.kind == "value" and s not in self.arrays]:
                waiting += missing
            else:
                self.arrays[symbol] = self._compute(symbol, body)
        return self.arrays[wanted]

    def _computed_by(self, symbol: Symbol) -> Execution | None:
        """Another execution, if the symbol is taken from there: a round takes all that does not differ by round."""
        is_own = not self._loops or (symbol.origin is not None and self._loops[-1] in symbol.origin.loops)
        return None if is_own else self._around

    def _definition(self, symbol: Symbol) -> Term | None:
        return symbol.definition if symbol.computed is None else symbol.computed

    def _compute(self, symbol: Symbol, body: Term) -> Array:
        return self.over(symbol.shape, [body])[0]

    def _compute_undefined(self, symbol: Symbol) -> None:
        loop, value = self.context.results.get(symbol), self.context.owners.get(symbol)
        if loop is None:
            opaque = value.producer.opaque if value and value.producer else ""
            raise Unknowable(opaque or f"no value for {symbol.label}")
        for _ in self.rounds(loop):
            pass

    def rounds(self, loop: Recurrence) -> Iterator[Self]:
        """An execution of each round that a recurrence makes. After the last, its results are known."""
        states = [self._parts(state.initial) for state in loop.states]
        history: list[list[list[Array]]] = []
        limit, going = inf if loop.limit is None else self.scalar(loop.limit), self.scalar(loop.start)
        while going and len(history) < limit:
            if len(history) == _MOST_ROUNDS:
                raise TooLarge
            inner = self._round(loop, len(history), states)
            yield inner
            states = [inner._parts(state.following) for state in loop.states]
            history.append([inner._parts(emitted.each) for emitted in loop.emitted])
            going = inner.scalar(loop.again)
        if loop.stops_early:
            self.arrays[loop.rounds.data] = np.asarray(len(history))
        for state, parts in zip(loop.states, states, strict=True):
            self._set(state.final, parts, like=state.initial)
        for place, emitted in enumerate(loop.emitted):
            shape = self.extents(emitted.stacked.shape or ())
            columns = ([each[place][part] for each in history] for part in range(len(emitted.each.element)))
            self._set(emitted.stacked, [np.reshape(column, shape) for column in columns], like=emitted.stacked)

    def _round(self, loop: Recurrence, number: int, states: Sequence[Sequence[Array]]) -> Self:
        inner = copy(self)
        vars(inner).update(
            arrays={loop.counter: np.asarray(number)}, _loops=(*self._loops, loop.origin.id), _around=self
        )
        if loop.stops_early:
            inner.arrays[loop.rounds.data] = np.asarray(number + 1)  # A round asks only whether it is made.
        for state, parts in zip(loop.states, states, strict=True):
            inner._set(state.current, parts, like=state.initial)
        return inner

    def _parts(self, value: Value) -> list[Array]:
        return self.over(value.shape or (), value.element)

    def _set(self, value: Value, parts: Sequence[Array], like: Value) -> None:
        """Gives a value's symbols these arrays. Where its shape is not that of `like`, the size is its own too."""
        for size, other, extent in zip(value.shape or (), like.shape or (), np.shape(parts[0]), strict=True):
            if size is not other:
                self.arrays[size.data] = np.asarray(extent)
        for seen, array in zip(value.element, parts, strict=True):
            if seen.op == "read":
                self.arrays[seen.data] = array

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
            if max(extents, default=0) < 2:  # It is the reductions within one element that are too much.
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
        return self._elements(value, None)

    def _elements(self, value: Value, places: Sequence[Array] | None) -> Array:
        """Of a tensor: all, or those at some places along each axis."""
        if value.shape is None or value.dtype is None or not value.element:
            raise Unknowable(value.producer.opaque if value.producer else f"{value.name} is not numeric")
        first, *flags = self._parts(value) if places is None else self._over(axes(value.shape), places, value.element)
        if not flags:
            return first.astype(value.dtype.numpy)
        nan, plus_inf, minus_inf = flags
        return np.where(nan, np.nan, np.where(plus_inf, np.inf, np.where(minus_inf, -np.inf, first)))

    def holds(self, condition: Condition) -> bool:
        """Whether it holds at every index, and in every round of the recurrences that it speaks of."""
        symbols = (symbol for term in (condition.claim, *condition.variables) for symbol in term.symbols)
        origins = (symbol.origin for symbol in symbols if symbol.origin and symbol.kind in ("size", "value"))
        for loop in max((origin.loops for origin in origins), key=len, default=()):
            if loop not in self._loops:
                return all(inner.holds(condition) for inner in self.rounds(self.context.recurrences[loop]))
        shape = [variable.args[0] for variable in condition.variables]
        return bool(np.all(self.over(shape, [condition.claim], condition.variables)[0]))


def _with_rank(array: Array, rank: int) -> Array:
    return np.reshape(array, np.shape(array)[max(np.ndim(array) - rank, 0) :])
