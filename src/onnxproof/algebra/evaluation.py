"""Evaluates terms with numpy, for many values of their variables at once. Reals are float64; integers are exact."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from onnxproof.algebra.functions import FUNCTIONS
from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.terms import Symbol, Term, const

Array = Any  # A numpy array or scalar.
Reader = Callable[[Symbol, Sequence[Array]], Array]
MOST_ELEMENTS = 1 << 27
_MOST_AXES = 32  # numpy broadcasts no more.
_SAFE = 2**62
_WORTH_A_VIEW = 2048  # Elements.
_PLAIN_EXPONENT = 100
_UFUNCS: dict[str, Callable[..., Array]] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "le": np.less_equal,
    "eq": np.equal,
    "max": np.maximum,
    "min": np.minimum,
}


class TooLarge(Exception):
    """An evaluation would need more memory than it is allowed."""


@dataclass(frozen=True)
class LogScaled:
    """`factor * exp(exponent)`, kept apart so that a quotient of huge or tiny exponentials is still right."""

    factor: Array
    exponent: Array


def _scaled(x: Array) -> LogScaled:
    return x if isinstance(x, LogScaled) else LogScaled(x, 0.0)


def _plain(x: Array) -> Array:
    return np.where(x.factor == 0, 0.0, x.factor * np.exp(x.exponent)) if isinstance(x, LogScaled) else x


def _weight(x: LogScaled) -> Array:
    return np.where(x.factor == 0, -np.finfo(np.float64).max, x.exponent)


def _at_scale(x: LogScaled, exponent: Array) -> Array:
    return _plain(LogScaled(x.factor, x.exponent - exponent))


def _reach(x: Array) -> int:
    x = np.asarray(x)
    return max(-int(x.min(initial=0)), int(x.max(initial=0))) if x.ndim else abs(int(x))


def _integers(x: Array) -> Array:
    """As int64 where that leaves room to spare, else as Python integers."""
    x = np.asarray(x)
    return x.astype(np.int64, copy=False) if _reach(x) < _SAFE else _unbounded(x)


def _unbounded(x: Array) -> Array:
    x = np.asarray(x)
    return np.array([int(element) for element in x.ravel()], object).reshape(x.shape)


def _broadcast(*arrays: Array) -> tuple[int, ...]:
    shape = np.broadcast(*arrays).shape if 0 < len(arrays) <= 32 else np.broadcast_shapes(*map(np.shape, arrays))
    if prod(shape) > MOST_ELEMENTS:
        raise TooLarge
    return shape


def gather(array: Array, index: Sequence[Array]) -> Array:
    """Elements of an array. An index out of range reads the nearest element, or 0 if there is none."""
    shape = _broadcast(*index)
    if array.size == 0 or not prod(shape):
        return np.zeros(shape, array.dtype)
    view = _as_view(array, index, len(shape)) if prod(shape) >= _WORTH_A_VIEW else None
    if view is not None:
        return view
    inside = (np.minimum(np.maximum(i, 0), n - 1) for i, n in zip(index, array.shape, strict=True))
    return array[tuple(np.asarray(i, np.intp) for i in inside)]


def _as_view(array: Array, index: Sequence[Array], rank: int) -> Array | None:
    """The same without a copy, if each index counts upwards along an axis of its own."""
    cuts, homes = [], []
    for i, n in zip(index, array.shape, strict=True):
        values = np.ravel(i)
        start, length = int(values[0]), len(values)
        if length != max(np.shape(i), default=1) or start < 0 or start + length > n:
            return None
        if length > 1:
            if not np.array_equal(values, np.arange(start, start + length)):
                return None
            homes.append(rank - np.ndim(i) + np.shape(i).index(length))
        cuts.append(slice(start, start + length) if length > 1 else start)
    if len(set(homes)) < len(homes):
        return None
    ordered = np.transpose(array[tuple(cuts)], np.argsort(homes))
    return np.expand_dims(ordered, [axis for axis in range(rank) if axis not in homes])


def grid(extents: Sequence[int]) -> list[Array]:
    """One index array an axis; together they broadcast to the whole shape."""
    if prod(extents) > MOST_ELEMENTS:
        raise TooLarge
    return list(np.ix_(*(np.arange(max(n, 0)) for n in extents)))


def read_stored(symbol: Symbol, index: Sequence[Array]) -> Array:
    data = (symbol.stored or symbol).data
    if data is None:
        raise LookupError(f"{symbol.name} is not a stored tensor")
    return gather(data(), index)


class Evaluator:
    """Values of terms, given a reader of sources and an array for each variable. The arrays must broadcast."""

    def __init__(self, reader: Reader, variables: Mapping[Term, Array] | None = None, rank: int = 0) -> None:
        self._reader = reader
        self._values: dict[Term, Array] = dict(variables or {})
        self._rank = max(map(np.ndim, self._values.values()), default=rank)
        # One entry an open binder: its index, along a new leading axis, and the values that depend on it.
        self._binders: list[tuple[Array, dict[Term, Array]]] = []

    def __call__(self, term: Term) -> Array:
        with np.errstate(all="ignore"):
            return self._get(term)

    def variable(self, term: Term) -> Array:
        """The value of a variable that was not given."""
        raise LookupError(f"no value for the index {term.data}")

    def _get(self, term: Term) -> Array:
        return _plain(self._get_scaled(term))

    def _get_scaled(self, term: Term) -> Array:
        values = self._binders[-1][1] if term.loose_bound_depth else self._values
        value = values.get(term)
        if value is None:
            value = values[term] = self._compute(term)
        return value

    def _compute(self, term: Term) -> Array:
        op = term.op
        if op == "const":
            if "array" not in term.cache:
                term.cache["array"] = _integers(term.data) if term.sort == "int" else _constant(term)
            return term.cache["array"]
        if op == "bound":
            return self._binders[-1 - term.data][0]
        if op == "var":
            return self.variable(term)
        if op in ("sum", "best"):
            return self._reduce(term)
        operands = [self._get_scaled(arg) for arg in term.args]
        if op == "apply" and term.data == "round_float32" and (quotient := as_quotient(term.args[0])):
            # A product with the reciprocal rounds twice, and so can miss a tie between two subnormal numbers.
            over, under = map(self._get_scaled, quotient)
            if not isinstance(over, LogScaled) and not isinstance(under, LogScaled):
                operands = [np.where(under == 0, 0.0, over / under)]
        if any(isinstance(operand, LogScaled) for operand in operands):
            result = _compute_scaled(term, operands)
            if result is not None:
                return result
            operands = [_plain(operand) for operand in operands]
        if op == "read":
            value = self._reader(term.data, operands)
            return _integers(value) if term.sort == "int" else np.asarray(value, float if term.sort == "real" else bool)
        _broadcast(*operands)
        return _compute_plain(term, operands)

    def _open(self, binder: Term) -> int:
        extent = max(int(np.max(self._get(binder.args[0]))), 0)
        if extent > MOST_ELEMENTS or self._rank + len(self._binders) >= _MOST_AXES:
            raise TooLarge
        self._binders.append((np.arange(extent).reshape((extent,) + (1,) * (self._rank + len(self._binders))), {}))
        return extent

    def _reduce(self, term: Term) -> Array:
        depth = len(self._binders)
        try:
            result = self._sum(term) if term.op == "sum" else self._best(term)
        finally:
            del self._binders[depth:]
        if term.loose_bound_depth:
            return result
        # A closed term is remembered for use outside the binders too, so it must shed their axes.
        if isinstance(result, LogScaled):
            return LogScaled(*(self._shed(part) for part in (result.factor, result.exponent)))
        return self._shed(result)

    def _shed(self, x: Array) -> Array:
        return np.reshape(x, np.shape(x)[max(np.ndim(x) - self._rank, 0) :])

    def _best(self, term: Term) -> Array:
        extent = self._open(term)
        if not extent:
            return np.asarray(-1)
        guard, score = self._get(term.args[1]), self._get(term.args[2])
        shape = _broadcast(self._binders[-1][0], guard, score)
        guard = np.broadcast_to(guard, shape)
        scores = np.where(guard, np.nan_to_num(score), -np.inf)
        return np.where(guard.any(axis=0), scores.argmax(axis=0), -1)

    def _sum(self, term: Term) -> Array:
        extents: list[int] = []
        while term.op == "sum" and (term.loose_bound_depth or not extents):
            extents.append(self._open(term))
            term = term.args[1]
        if not prod(extents):
            return np.float64(0)
        factors = [self._get_scaled(factor) for factor in _factors(term)]
        indices = [index for index, _ in self._binders[-len(extents) :]]
        if not any(isinstance(factor, LogScaled) for factor in factors):
            return _contract(factors, extents[::-1], np.ndim(indices[-1]))
        body = _scaled(self._get_scaled(term))
        shape, leading = _broadcast(body.factor, body.exponent, *indices), tuple(range(len(extents)))
        exponent = np.broadcast_to(_weight(body), shape).max(axis=leading)
        factor = np.broadcast_to(_at_scale(body, exponent), shape).sum(axis=leading)
        return LogScaled(factor, np.where(factor == 0, 0.0, exponent))


def as_quotient(term: Term) -> tuple[Term, Term] | None:
    """The dividend and the divisor of a product with a reciprocal, or with a number that no binary float holds."""
    for other, factor in (term.args, term.args[::-1]) if term.op == "mul" else ():
        if factor.op == "apply" and factor.data == "inv":
            return other, factor.args[0]
        if factor.is_const and factor.data.denominator.bit_count() > 1:
            return other, const(1 / factor.data, "real")
    return None


def _constant(term: Term) -> Array:
    if term.sort == "bool":
        return np.bool_(term.data)
    return (
        np.float64(term.data) if abs(term.data) < 2**1024 - 2**970 else np.float64(np.inf if term.data > 0 else -np.inf)
    )


def _factors(term: Term, depth: int = 3) -> list[Term]:
    if term.op != "mul" or not term.loose_bound_depth or not depth:
        return [term]
    return [factor for arg in term.args for factor in _factors(arg, depth - 1)]


def _contract(factors: Sequence[Array], extents: Sequence[int], rank: int) -> Array:
    """The product of the factors, summed over the leading axes, without building the product."""
    shapes = [(1,) * (rank - np.ndim(factor)) + np.shape(factor) for factor in factors]
    shape = np.broadcast_shapes(*shapes)
    if prod(shape[len(extents) :]) > MOST_ELEMENTS or prod(shape) > MOST_ELEMENTS << 7:
        raise TooLarge
    operands: list[Any] = []
    for factor, own in zip(factors, shapes, strict=True):
        operands += [np.squeeze(factor), [axis for axis in range(rank) if own[axis] != 1]]
    kept = [axis for axis in range(len(extents), rank) if shape[axis] != 1]
    result = np.einsum(*operands, kept, optimize=prod(shape) > 1 << 15 and ("greedy", MOST_ELEMENTS))
    repeats = prod(n for axis, n in enumerate(extents) if shape[axis] == 1)
    return np.reshape(result, shape[len(extents) :]) * repeats


def _compute_scaled(term: Term, operands: Sequence[Array]) -> Array | None:
    a, b = _scaled(operands[0]), _scaled(operands[-1])
    if term.op == "mul":
        return LogScaled(a.factor * b.factor, a.exponent + b.exponent)
    if term.op == "add":
        exponent = np.maximum(_weight(a), _weight(b))
        factor = _at_scale(a, exponent) + _at_scale(b, exponent)
        return LogScaled(factor, np.where(factor == 0, 0.0, exponent))
    if term.op == "ite":
        a = _scaled(operands[1])
        return LogScaled(np.where(operands[0], a.factor, b.factor), np.where(operands[0], a.exponent, b.exponent))
    if term.op in ("le", "eq"):
        exponent = np.maximum(_weight(a), _weight(b))
        return _UFUNCS[term.op](_at_scale(a, exponent), _at_scale(b, exponent))
    if term.op == "apply" and term.data == "inv":
        return LogScaled(FUNCTIONS["inv"].evaluate(a.factor), -a.exponent)
    if term.op == "apply" and term.data == "log":
        return np.where(a.factor > 0, np.log(a.factor) + a.exponent, 0.0)
    return None


def _compute_plain(term: Term, operands: Sequence[Array]) -> Array:
    op = term.op
    if op == "add":
        return operands[0] + operands[1]
    if op == "mul":
        return operands[0] * operands[1]
    if op == "ite":
        return np.where(*operands)
    if op == "apply":
        if term.data == "exp" and np.max(np.abs(operands[0]), initial=0) > _PLAIN_EXPONENT:
            return LogScaled(np.float64(1), operands[0])
        return FUNCTIONS[term.data].evaluate(*operands)
    if op == "real":
        return np.asarray(operands[0], np.float64)
    if op == "floor":
        return _integers(np.floor(np.nan_to_num(operands[0])))
    if op in _UFUNCS:
        result = _UFUNCS[op](*operands)
        return _integers(result) if term.sort == "int" else np.asarray(result, bool) if term.sort == "bool" else result
    return _compute_integer(term, operands)


def _compute_integer(term: Term, operands: Sequence[Array]) -> Array:
    if term.op == "poly":
        values = dict(zip(term.args, operands, strict=True))
        reach = {atom: max(_reach(value), 1) for atom, value in values.items()}
        monomials = expand(term).items()
        if sum(abs(c) * prod(reach[atom] for atom in monomial) for monomial, c in monomials) < _SAFE:
            return sum(prod((values[atom] for atom in monomial), start=c) for monomial, c in monomials)
        wide = {atom: _unbounded(value) for atom, value in values.items()}
        return _integers(sum(prod((wide[atom] for atom in monomial), start=c) for monomial, c in monomials))
    x = operands[0]
    if term.op == "wrap":
        low, high = term.data
        if low <= int(np.min(x, initial=0)) and int(np.max(x, initial=0)) <= high:
            return x
        return _integers((_unbounded(x) - low) % (high - low + 1) + low)
    d = operands[1]
    divisor = np.where(d > 0, d, 1)
    if term.op == "div":
        return _integers(np.where(d > 0, _integers(x // divisor), 0))
    return _integers(np.where(d > 0, _integers(x % divisor), x))
