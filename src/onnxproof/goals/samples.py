"""Pseudo-random points at which terms are evaluated, to suggest what is worth proving. They never prove anything."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from itertools import cycle
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, read_stored
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, Symbol, Term, read, subterms
from onnxproof.analysis.values import FLAGS, Value
from onnxproof.goals import limits
from onnxproof.goals.closeness import error_of
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel


def uniform(name: str, index: Sequence[Array]) -> Array:
    """A number in [0, 1) that depends on the name and the index alone."""
    state = np.asarray(zlib.crc32(name.encode()), np.uint64)
    with np.errstate(all="ignore"):
        for i in (*index, 0):
            whole = np.asarray(i)
            whole = np.asarray(whole % 2**31, np.int64) if whole.dtype == object else whole
            state = (state + whole.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            state = state ^ (state >> np.uint64(29))
    return (state >> np.uint64(11)) * 2.0**-53


def noise(symbol: Symbol, index: Sequence[Array]) -> Array:
    """Values for a symbol that agree with all that is known of it."""
    x = uniform(symbol.name, index)
    if symbol.sort == "bool":
        return x < (0.0 if symbol.part in FLAGS else 0.6)
    if symbol.sort == "int":
        low, high = symbol.bounds
        start = int(min(max(low, 0), high))
        # The first is not the least: with few elements all might be, and id 0 often selects a row of zeros.
        is_first = sum(np.abs(i) for i in index) == 0
        return np.minimum(start + ((x < 0.6) | is_first), min(int(min(high, 2**62)), start + 1))
    negative, positive = symbol.signs & NEGATIVE, symbol.signs & POSITIVE
    if negative and positive:
        return 2 * x - 1
    sign = 1 if positive else -1 if negative else 0
    return (x + 0.1) * sign


def generic_sizes(kernel: Kernel) -> dict[Symbol, int]:
    """Small sizes at which the left model runs, as far as possible above 1 and different from each other."""
    axes = sorted(kernel.baseline.declared.size_symbols, key=lambda symbol: symbol.name)
    sizes = dict(zip(axes, cycle((2, 3, 5, 4, 7, 6)), strict=False))
    hypotheses = [h for h in kernel.context.sizes.hypotheses if h.symbols <= set(axes)]
    extents = [n for step in kernel.baseline.nodes for value in step.outputs if value for n in value.shape or ()]
    shrunk = [n for n in dict.fromkeys(extents) if n.symbols <= set(axes) and any(t.op == "div" for t in subterms([n]))]
    wishes = [*(read(axis) >= 2 for axis in axes), *(n >= 2 for n in shrunk)]
    evaluate = Evaluator(lambda symbol, _: sizes[symbol])
    if all(evaluate(claim) for claim in (*hypotheses, *wishes)):
        return sizes
    for limit in limits.SAMPLE_SIZE_BOUNDS:
        found = kernel.solver.example([*hypotheses, *wishes, *(read(axis) <= limit for axis in axes)])
        if found is not None:
            return sizes | found
    sizes |= kernel.solver.example(hypotheses) or {}
    for wish in (*(read(axis) <= 64 for axis in axes), *wishes):
        found = kernel.solver.example([*hypotheses, wish])
        if found is not None:
            hypotheses.append(wish)
            sizes |= found
    return sizes


def size_value(sizes: Mapping[Symbol, int], symbol: Symbol) -> int:
    return sizes.get(symbol, 3)


def is_costly(term: Term) -> bool:
    """Whether the term holds a sum or an argmax."""
    result: bool | None = term.cache.get("costly")
    if result is None:
        result = term.cache["costly"] = term.op in ("sum", "best") or any(map(is_costly, term.args))
    return result


def _has_a_sine(term: Term) -> bool:
    """Near its zeros, a stored sine is right to a share of 1, and not to a share of itself."""
    result: bool | None = term.cache.get("sine")
    if result is None:
        is_sine = term.op == "apply" and term.data in ("sin", "cos")
        result = term.cache["sine"] = is_sine or any(map(_has_a_sine, term.args))
    return result


def is_large_weight(symbol: Symbol) -> bool:
    is_stored = symbol.kind in ("stored", "constant_use")
    return is_stored and prod(n.data for n in symbol.shape) > limits.LARGEST_WEIGHT_SAMPLED


def is_heavy(value: Value) -> bool:
    """Whether it holds a reduction, or has no known values."""
    return not value.definition or is_costly(value.definition[0])


class _AtPoints(Evaluator):
    def __init__(self, sizes: Mapping[Symbol, int], points: Array, effort: Effort) -> None:
        super().__init__(self._read, rank=1)
        self._sizes, self._points, self._effort = sizes, points, effort
        self._scales = np.where(points < limits.POINTS_DRAWN // 2, 1, limits.WIDE_SAMPLE_SCALE)
        self._is_wide = bool(np.any(self._scales > 1))

    def _compute(self, term: Term) -> Array:
        result = super()._compute(term)
        elements: Array = getattr(result, "factor", result)  # An exponential is held as a factor and an exponent.
        self._effort.spend(2 + np.size(elements) / limits.ELEMENTS_A_UNIT)
        return result

    def _read(self, symbol: Symbol, index: Sequence[Array]) -> Array:
        if symbol.kind == "size":
            return size_value(self._sizes, symbol)
        if symbol.kind != "value":
            return read_stored(symbol, index)
        # Each point has data of its own, or a term with few indices would be sampled only a few times.
        data = noise(symbol, [self._points, *index])
        return data * self._scales if symbol.sort == "real" and self._is_wide else data

    def variable(self, term: Term) -> Array:
        extent = min(max(int(np.max(self(term.args[0]))), 1), 2**31)
        # Stretched, so that the first and last index come up often.
        spread = uniform(term.data, [self._points, extent]) * 1.2 - 0.1
        return np.clip((spread * extent).astype(np.int64), 0, extent - 1)


class Points:
    """Points at which some conditions hold. Where a term cannot be evaluated, every question is answered hopefully."""

    def __init__(self, sizes: Mapping[Symbol, int], conditions: Sequence[Term], effort: Effort) -> None:
        points = np.arange(limits.POINTS_DRAWN)
        for condition in sorted(conditions, key=is_costly):
            if is_costly(condition):
                points = points[: limits.POINTS_KEPT // 2]
            try:
                points = points[np.broadcast_to(_AtPoints(sizes, points, effort)(condition), points.shape)]
            except TooLarge:
                points = points[:0]
            if not len(points):
                break
        self.empty = not len(points)
        kept = (None, limits.POINTS_KEPT, limits.COSTLY_POINTS_KEPT, limits.WIDE_POINTS_KEPT)
        self._all, self._cheap, self._costly, self._wide = (_AtPoints(sizes, points[:n], effort) for n in kept)

    def values(self, *terms: Term) -> list[Array] | None:
        """Each term at the same few points. None if there are none, or a term is too large to evaluate."""
        evaluate = self._costly if any(map(is_costly, terms)) else self._cheap
        if evaluate is self._costly and any(is_large_weight(symbol) for term in terms for symbol in term.symbols):
            evaluate = self._wide
        try:
            return None if self.empty else [np.asarray(evaluate(term)) for term in terms]
        except TooLarge:
            return None

    def assignments(self, indices: Sequence[Term]) -> list[tuple[int, ...]]:
        """The distinct values that some integer terms take together, over all the points."""
        if self.empty or any(map(is_costly, indices)):
            return []
        columns = np.broadcast_arrays(np.zeros(1, np.int64), *map(self._all, indices))
        return sorted({tuple(map(int, row[1:])) for row in zip(*columns, strict=True)})

    def truths(self, condition: Term) -> set[bool]:
        """The truth values that were seen."""
        try:
            evaluate = self._costly if is_costly(condition) else self._all
            return set() if self.empty else set(np.unique(evaluate(condition)).tolist())
        except TooLarge:
            return set()

    def cancel(self, parts: Sequence[Term], tolerance: float | None = None) -> bool:
        """Whether the parts seem to add up to 0. By default, a constant whose value is still open may be rounded."""
        is_open = tolerance is None and any(s.kind == "constant_use" for part in parts for s in part.symbols)
        if tolerance is None:
            tolerance = limits.ROUNDED_SAMPLE_TOLERANCE if is_open else limits.EXACT_SAMPLE_TOLERANCE
        values = self.values(*parts)
        if values is None:
            return True
        with np.errstate(all="ignore"):
            size = sum(np.abs(value) for value in values)
            cancels = any(is_costly(part) or (is_open and _has_a_sine(part)) for part in parts)
            floor = np.mean(np.nan_to_num(size, posinf=0)) * 1e-3 + 1e-10 if cancels else 0
            return not np.any(error_of(sum(values), size, floor) > tolerance)

    def alike(self, a: Term, b: Term, tolerance: float | None = None) -> bool:
        """Whether two terms of any sort seem equal."""
        if a.sort == "real":
            return self.cancel([a, -b], tolerance)
        values = self.values(a, b)
        return values is None or bool(np.all(values[0] == values[1]))
