"""Numeric fingerprints of values: their terms, evaluated at a few indices over pseudo-random inputs and cuts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf, prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, gather, grid, read_stored
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import BINDERS, Symbol, Term, const
from onnxproof.analysis.values import Parts, Value
from onnxproof.goals.closeness import relative_error
from onnxproof.goals.limits import (
    CHAIN_WORTH_NOISE,
    CHEAP_CANDIDATE,
    CLOSE,
    COSTLY_FINGERPRINT_POINTS,
    ELEMENT_WORTH_NOISE,
    FINGERPRINT_POINTS,
    MOST_ELEMENTS_HELD,
    MOST_PARTIAL_READS,
    MOST_WORK_A_POINT,
    MOST_WORK_A_TENSOR,
    TENSOR_WORTH_NOISE,
    TENSOR_WORTH_PARTIAL_READS,
)
from onnxproof.goals.samples import is_costly, is_large_weight, noise, size_value, uniform
from onnxproof.kernel.goals import equality, through_view
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused, View

_HIGHEST_RANK = 16  # Of an array of indices. Each nested reduction adds an axis, and numpy allows only so many.
_CHEAP_ELEMENT = 100  # Reads. An element with fewer holds no long reduction.
_SAMPLED_ROUND = 1  # Every loop over a sampled axis has this round, since such an axis is longer than 1.
Supposition = tuple[
    Value, Value, View | None
]  # A right value, a left one, and the view of the first that is the second.


def agree(a: Array | None, b: Array | None) -> bool:
    return relative_error(a, b) <= CLOSE


class Fingerprints:
    """Small tensors are computed whole, large ones at the indices that are read. A costly cut is given noise."""

    def __init__(self, kernel: Kernel, sizes: Mapping[Symbol, int]) -> None:
        self._kernel, self._sizes = kernel, sizes
        self._noisy: set[Symbol] = set()
        self._arrays: dict[Symbol, Array] = {}
        self._being_filled = 0  # The tensors that are just being computed whole.
        self._partial_reads: Counter[Symbol] = Counter()
        self._work_upstream: dict[Symbol, tuple[int, int]] = {}
        self._supposed: dict[Symbol, Term] = {}
        self._reads: dict[Term, dict[Symbol, int]] = {}
        self._extents: dict[Term, int] = {}
        self._costs: dict[Symbol, float] = {}
        self._known: dict[Value, Array | None] = {}

    def extents(self, shape: Sequence[Term]) -> tuple[int, ...]:
        for n in shape:
            if n not in self._extents:
                self._extents[n] = max(int(n.data if n.is_const else Evaluator(self._read)(n)), 0)
        return tuple(self._extents[n] for n in shape)

    def _body(self, symbol: Symbol) -> Term | None:
        if symbol in self._noisy:
            return None
        for found in (self._supposed, self._kernel.cuts.rebound):
            if symbol in found:
                return found[symbol]
        return symbol.definition

    def _reads_of(self, term: Term) -> dict[Symbol, int]:
        """How many elements of each source one evaluation of the term reads."""
        if term not in self._reads:
            counts = self._reads[term] = {}
            seen, waiting = set(), [(term, 1)]
            while waiting:
                part, repeats = waiting.pop()
                if not part.loose_bound_depth:  # It is evaluated once, like a mean within a variance.
                    repeats = 1
                if part.symbols and (part, repeats) not in seen:
                    seen.add((part, repeats))
                    if part.op == "read" and part.data.kind != "size":
                        counts[part.data] = max(counts.get(part.data, 0), repeats)
                    elif part.op in BINDERS:
                        repeats *= self.extents(part.args[:1])[0]
                    waiting += [(arg, repeats) for arg in part.args]
        return self._reads[term]

    def _cost(self, symbol: Symbol) -> float:
        """The work for one element; 0 if the tensor is at hand or can be computed whole."""
        body = None if symbol.kind != "value" or symbol in self._arrays else self._body(symbol)
        if body is None:
            return 0
        if symbol not in self._costs:
            reads = self._reads_of(body)
            inherited = sum(count * self._cost(source) for source, count in reads.items())
            own, elements = max(reads.values(), default=1), prod(self.extents(symbol.shape))
            whole = not inherited and elements <= MOST_ELEMENTS_HELD and elements * own <= MOST_WORK_A_TENSOR
            whole = whole and not any(count > 1 and is_large_weight(source) for source, count in reads.items())
            self._costs[symbol] = 0 if whole else own + inherited
        return self._costs[symbol]

    def cost(self, value: Value) -> float:
        try:
            return max(map(self._cost, value.symbols), default=0)
        except (TooLarge, RecursionError):
            return inf

    def _read(self, symbol: Symbol, index: Sequence[Array]) -> Array:
        if symbol.kind == "size":
            return _SAMPLED_ROUND if self._is_counter(symbol) else size_value(self._sizes, symbol)
        if symbol.kind != "value":
            return read_stored(symbol, index)
        if symbol not in self._arrays:
            body = self._body(symbol)
            if body is None:
                return noise(symbol, index)
            if self._cost(symbol) or self._is_cheaper_in_part(symbol, index):
                inside = [np.clip(i, 0, n - 1) for i, n in zip(index, self.extents(symbol.shape), strict=True)]
                if max(map(np.ndim, inside), default=0) > _HIGHEST_RANK:
                    raise TooLarge
                return self._at(symbol.shape, [body], inside)[0]
            extents = self.extents(symbol.shape)
            self._being_filled += 1
            try:
                self._arrays[symbol] = np.broadcast_to(self._at(symbol.shape, [body], grid(extents))[0], extents)
            finally:
                self._being_filled -= 1
        return gather(self._arrays[symbol], index)

    def _is_cheaper_in_part(self, symbol: Symbol, index: Sequence[Array]) -> bool:
        """Whether a few elements are wanted of a tensor that would take long to compute whole."""
        # What a kept tensor reads must be kept too, or noise could later stand for it, and the two would not fit.
        if self._being_filled or self._partial_reads[symbol] >= MOST_PARTIAL_READS:
            return False
        wanted = prod(np.broadcast_shapes(*map(np.shape, index)))
        if wanted * MOST_PARTIAL_READS > prod(self.extents(symbol.shape)):
            return False
        if self._still_to_compute(symbol, CHAIN_WORTH_NOISE)[0] <= TENSOR_WORTH_PARTIAL_READS:
            return False
        self._partial_reads[symbol] += 1
        return True

    def _is_counter(self, symbol: Symbol) -> bool:
        around = symbol.origin.loops if symbol.origin else ()
        loop = self._kernel.context.recurrences.get(around[-1]) if around else None
        return loop is not None and loop.counter is symbol

    def _at(self, shape: Sequence[Term], terms: Sequence[Term], index: Sequence[Array]) -> list[Array]:
        places = {axis: i for axis, i in zip(axes(shape), index, strict=True) if axis.op == "var"}
        evaluate = Evaluator(self._read, places)
        return [evaluate(term) for term in terms]

    def of_element(self, element: Parts, shape: Sequence[Term]) -> Array | None:
        """The element at indices that depend on the shape alone, or None if that is too much work."""
        try:
            work = sum(count * max(self._cost(symbol), 1) for symbol, count in self._reads_of(element[0]).items())
            if work > MOST_WORK_A_POINT:
                return None
            points = np.arange(COSTLY_FINGERPRINT_POINTS if work > _CHEAP_ELEMENT else FINGERPRINT_POINTS)
            extents = self.extents(shape)
            if not all(extents) or max(extents, default=0) > 2**31:
                return None if all(extents) else np.zeros(len(points))
            index = [(uniform("index", [points, axis]) * n).astype(np.int64) for axis, n in enumerate(extents)]
            first, *flags = (np.broadcast_to(part, points.shape) for part in self._at(shape, element, index))
        except (TooLarge, RecursionError):
            return None
        result = first.astype(float)
        return np.select(flags, [np.nan, np.inf, -np.inf], result) if flags else result

    def of(self, value: Value) -> Array | None:
        if value not in self._known:
            known = value.shape is not None and value.element
            self._known[value] = self.of_element(value.element, value.shape or ()) if known else None
        return self._known[value]

    def rearranged(self, value: Value, like: Value, view: View | None) -> Array | None:
        """The fingerprint of a view of a value, at the indices of another. None if it is no view of that shape."""
        if view is None:
            return self.of(value)
        try:
            return self.of_element(equality(value, like, view).value, like.shape or ())
        except Refused:
            return None

    def note_cut(self, value: Value) -> None:
        """A left value that both sides now share. If it would be costly to compute, noise stands for it."""
        symbol = value.symbols[0] if value.symbols else None
        if symbol is None or symbol.sort != "real":
            return
        work, depth = self._still_to_compute(symbol, CHAIN_WORTH_NOISE)
        if depth >= CHAIN_WORTH_NOISE or work > TENSOR_WORTH_NOISE or self.cost(value) > ELEMENT_WORTH_NOISE:
            self._give_noise([value])

    def make_affordable(self, value: Value, cuts: Sequence[Value]) -> None:
        """If a right value costs too much only because the cuts that it reads are computed, noise stands for those."""
        if self.cost(value) > CHEAP_CANDIDATE:
            costly = [cut for cut in cuts if cut.symbols and cut.symbols[0].sort == "real" and self.cost(cut)]
            if costly:
                self._give_noise(costly)

    def enliven(self, cuts: Sequence[Value]) -> bool:
        """Lets noise stand for cuts that were computed so far. Tells whether there was one."""
        floats = (cut for cut in cuts if cut.symbols and cut.symbols[0].sort == "real" and not cut.is_constant)
        computed = [cut for cut in floats if self._body(cut.symbols[0]) is not None]
        if computed:
            self._arrays.clear()
            self._give_noise(computed)
        return bool(computed)

    def _give_noise(self, values: Sequence[Value]) -> None:
        self._noisy.update(symbol for value in values for symbol in value.symbols)
        self._work_upstream.clear()
        self._costs.clear()
        self._known.clear()

    def _still_to_compute(self, symbol: Symbol, reach: int) -> tuple[int, int]:
        """The most work in one reduction, and the longest chain of tensors, between a symbol and what is at hand."""
        body = None if symbol.kind != "value" or symbol in self._arrays else self._body(symbol)
        if body is None or not reach:
            return 0, 0
        if symbol not in self._work_upstream:
            reads = self._reads_of(body)
            own = prod(self.extents(symbol.shape)) * max(reads.values(), default=1) * is_costly(body)
            upstream = [self._still_to_compute(source, reach - 1) for source in reads]
            self._work_upstream[symbol] = max([own, *(w for w, _ in upstream)]), 1 + max([0, *(d for _, d in upstream)])
        return self._work_upstream[symbol]

    def forget(self, values: Sequence[Value]) -> None:
        """For right values whose operands have changed their meaning."""
        for value in values:
            self._known.pop(value, None)
            for symbol in value.symbols:
                self._arrays.pop(symbol, None)
                self._costs.pop(symbol, None)

    @contextmanager
    def supposing(self, pairs: Sequence[Supposition], downstream: Sequence[Value]) -> Iterator[None]:
        """Evaluates as if each two values were equal: of one shape, or through a view whose padding is zero."""
        for right, left, view in pairs:
            parts = through_view(right, left, view, tuple(const(0, part.sort) for part in right.element))
            self._supposed |= {
                own.data: part for own, part in zip(right.element, parts, strict=True) if own.op == "read"
            }
        changed = [*(right for right, _, _ in pairs), *downstream]
        self.forget(changed)
        try:
            yield
        finally:
            self._supposed = {}
            self.forget(changed)
