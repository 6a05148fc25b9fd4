"""Evaluates only the elements that are asked for, so that the cost of a counterexample does not grow with an image.

Two large tensors are compared in a *window*: a few places along each axis. Whatever the window reads upstream is
computed when it is first read, again only at the places that are read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, gather
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import BINDERS, Symbol, Term
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.execution import Execution
from onnxproof.analysis.values import Value
from onnxproof.goals import limits

Window = tuple[Array, ...]  # For each axis, places in ascending order. It holds all their combinations.


@dataclass(frozen=True)
class Focus:
    """Where to look at large tensors. The first turn has their corners, where padding shows; later ones move on."""

    turn: int = 0
    places: tuple[int, ...] = ()  # Indices that a hint singles out.

    def window(self, extents: Sequence[int], most: int) -> Window:
        """At most `most` elements. The last axes are cut first, and each turn spares another axis longest."""
        order = list(range(len(extents)))[::-1]
        if order:
            order.append(order.pop(-(1 + self.turn) % len(order)))
        kept = {axis: np.arange(extent) for axis, extent in enumerate(extents) if extent <= most}
        for length in (limits.WINDOW_SIDE, 2, 1):
            for axis in order:
                if len(kept) < len(extents) or prod(map(len, kept.values())) > most:
                    kept[axis] = self._along(extents[axis], length)
        return tuple(kept[axis] for axis in range(len(extents)))

    def _along(self, extent: int, length: int) -> Array:
        """The start of an axis, or a stretch within it, and its end."""
        if extent <= length:
            return np.arange(extent)
        start = int(np.random.default_rng(self.turn).integers(extent - length)) if self.turn else 0
        hinted = [place for place in self.places if place < extent][: length // 2]
        ends = [*range(start, start + (length + 1) // 2), *range(extent - length // 2, extent)]
        return np.unique([*ends, *hinted])


@dataclass(frozen=True)
class Part:
    """The elements of a tensor in a window."""

    window: Window
    array: Array

    def covers(self, wanted: Window) -> bool:
        return all(np.isin(places, own).all() for own, places in zip(self.window, wanted, strict=True))

    def at(self, index: Sequence[Array]) -> Array:
        return gather(self.array, [np.searchsorted(own, i) for own, i in zip(self.window, index, strict=True)])


def window_of(index: Sequence[Array], extents: Sequence[int]) -> Window:
    """The smallest window that holds what an index reads. An index out of range reads the nearest element."""
    inside = (np.asarray(np.clip(i, 0, n - 1), np.intp) for i, n in zip(index, extents, strict=True))
    return tuple(map(np.unique, inside))


class _Missing(Exception):
    """Elements were read that are not computed yet."""

    def __init__(self, symbol: Symbol, wanted: Window) -> None:
        self.symbol, self.wanted = symbol, wanted


class ConeExecution(Execution):
    """Without a focus, it computes whole tensors."""

    def __init__(self, context: AnalysisContext, focus: Focus | None) -> None:
        super().__init__(context)
        self.focus = focus
        self.parts: dict[Symbol, Part] = {}
        self.windows: dict[Value, Window | None] = {}  # In which each value has been compared.
        self._is_filling = False

    def window(self, value: Value, other: Value) -> Window | None:
        """Where a value is compared with another. None for all of it."""
        if self.focus is None:
            return None
        if value not in self.windows:
            self.windows[value] = self._new_window(self.focus, value, other)
        return self.windows[value]

    def _new_window(self, focus: Focus, value: Value, other: Value) -> Window | None:
        # What is computed already is the cone of some difference, so that is where its cause shows too.
        for symbol in value.symbols[:1]:
            if symbol in self.parts:
                return self.parts[symbol].window
            if symbol in self.arrays and value.producer is not None:
                return None
        extents = self.extents(value.shape or ())
        reduced = max((self._reduced(part, {}) for part in (*value.definition[:1], *other.definition[:1])), default=1)
        most = limits.WINDOW_ELEMENTS if reduced <= limits.WINDOW_ELEMENTS else 1
        return None if prod(extents) <= most else focus.window(extents, most)

    def _reduced(self, term: Term, known: dict[Term, int]) -> int:
        """Over how many elements the longest reduction in a term runs."""
        if term not in known:
            known[term] = max((self._reduced(arg, known) for arg in term.args if arg.sort == "real"), default=1)
            if term.op in BINDERS and not term.args[0].free and not term.args[0].loose_bound_depth:
                known[term] *= self.extents(term.args[:1])[0]
            elif term.op == "read":  # A maximum is a read at the index that a search found.
                known[term] = max((self._reduced(arg, known) for arg in term.args), default=1)
        return known[term]

    def sample(self, value: Value, window: Window | None) -> Array:
        """The elements of a tensor in a window."""
        return self.value(value) if window is None else self._elements(value, np.ix_(*window))

    def read(self, symbol: Symbol, index: Sequence[Array]) -> Array:
        if self.focus is None or self._loops or symbol.kind != "value" or symbol in self.arrays:
            return super().read(symbol, index)
        if (other := self._computed_by(symbol)) is not None:
            return other.read(symbol, index)
        extents = self.extents(symbol.shape)
        if self._definition(symbol) is None or not all(extents) or not all(map(np.size, index)):
            return super().read(symbol, index)
        wanted, part = window_of(index, extents), self.parts.get(symbol)
        if part is not None and part.covers(wanted):
            return part.at([np.asarray(np.clip(i, 0, n - 1), np.intp) for i, n in zip(index, extents, strict=True)])
        if self._is_filling:
            raise _Missing(symbol, wanted)
        self._fill(_Missing(symbol, wanted))
        return self.read(symbol, index)

    def _fill(self, first: _Missing) -> None:
        """Computes what is missing, and before it what that turns out to read.

        It keeps a stack and tries again, since models are deeper than Python's recursion limit.
        """
        waiting = [first]
        self._is_filling = True
        try:
            while waiting:
                try:
                    self._extend(waiting[-1].symbol, waiting[-1].wanted)
                except _Missing as missing:
                    waiting.append(missing.with_traceback(None))
                else:
                    waiting.pop()
        finally:
            self._is_filling = False

    def _extend(self, symbol: Symbol, wanted: Window) -> None:
        body, extents = self._definition(symbol), self.extents(symbol.shape)
        assert body is not None
        if symbol in self.parts:
            wanted = tuple(map(np.union1d, self.parts[symbol].window, wanted))
        if 2 * prod(map(len, wanted)) < prod(extents):
            self.parts[symbol] = Part(wanted, self._compute_at(symbol, body, wanted))
            return
        if prod(extents) <= limits.WINDOW_ELEMENTS:  # It may still read only a little of a large tensor.
            self.arrays[symbol] = self._compute(symbol, body)
        else:
            self.array(symbol)
        self.parts.pop(symbol, None)

    def _compute(self, symbol: Symbol, body: Term) -> Array:
        return self._compute_at(symbol, body, None)

    def _compute_at(self, symbol: Symbol, body: Term, window: Window | None) -> Array:
        if window is None:
            return super()._compute(symbol, body)
        return self._over(axes(symbol.shape), np.ix_(*window), [body])[0]
