"""Stored tensors as terms. Equal contents are one symbol, in both models."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from math import isfinite, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.algebra.evaluation import grid
from onnxproof.algebra.layout import flatten, vector
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.ranges import signs_between
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import ANY_SIGN, FALSE, ZERO, Part, Sort, Symbol, Term, const, lift, read
from onnxproof.algebra.trace import traced
from onnxproof.analysis.values import FLAGS, SMALL, Parts, Value
from onnxproof.model.contents import Contents
from onnxproof.model.dtypes import DType
from onnxproof.model.extremes import extremes_of
from onnxproof.model.graph import Graph, Weight

Data = Callable[[], NDArray[Any]]
_LARGEST_SEARCHED = 1 << 20  # Above this, a tensor of integers is not searched for a pattern.


class Constants:
    """A table of what follows from the contents of stored tensors. Adding to it changes no answer."""

    def __init__(self, graphs: Iterable[Graph] = ()) -> None:
        """Any tensor may be used. The large ones of these graphs then need no hashing."""
        self.contents = Contents(graphs)
        self._elements: dict[str, Parts] = {}
        self._stored: dict[str, Symbol] = {}

    def use(self, origin: Origin, name: str, weight: Weight) -> Value:
        """One use of a stored tensor. Analysis sees only the signs of a float that may be a rounded value."""
        shape = tuple(map(lift, weight.shape))
        content, weight = self.contents.identify(weight)
        if content not in self._elements:
            self._elements[content] = self._element(weight, shape, name) if weight.dtype.is_numeric else ()
        element = self._elements[content]
        stored = self._stored.get(self._name(weight)) if element else None
        if stored is not None and stored.sort == "real" and _may_be_rounded(stored, weight.dtype, element):
            facts: dict[str, Any] = {"signs": stored.signs, "label": name, "origin": origin, "stored": stored}
            element = (read(Symbol(origin.id, "constant_use", "real", shape, **facts), axes(shape)), *element[1:])
        return Value(origin, name, weight.dtype, shape, element, definition=element, weight=weight)

    def symbols_of(self, weight: Weight) -> list[Symbol]:
        """The stored symbol of a tensor that has been used, if it has one. Terms show a uniform one as a number."""
        return list(filter(None, [self._stored.get(self._name(weight))]))

    def _name(self, weight: Weight) -> str:
        return "w" + self.contents.identify(weight)[0][:20]

    @traced(None)
    def _element(self, weight: Weight, shape: tuple[Term, ...], label: str) -> Parts:
        def stored(part: Part, sort: Sort, data: Data, low: Any, high: Any, signs: int = ANY_SIGN) -> Term:
            suffix = "" if part == "value" else f":{part}"
            name = self._name(weight) + suffix
            if name in self._stored:
                raise ValueError("two different stored tensors have the same short digest")
            uniform = (Fraction(low) if sort == "real" else low) if low == high else None
            facts: dict[str, Any] = {"part": part, "dtype": weight.dtype, "data": data, "uniform": uniform}
            self._stored[name] = Symbol(name, "stored", sort, shape, (low, high), signs, label=label + suffix, **facts)
            return read(self._stored[name], axes(shape))

        if not weight.dtype.is_float:
            pattern = _pattern(weight, shape)
            if pattern is not None:
                return (pattern,)
            low, high = map(int, weight.extremes)
            return (stored("value", "int" if weight.dtype.is_integral else "bool", weight.read, low, high),)

        data, flags = weight.read, [FALSE] * len(FLAGS)
        least, greatest = map(float, weight.extremes)
        is_finite = isfinite(least) and isfinite(greatest)
        if not is_finite:
            wide = np.asarray(data(), np.float64)
            for place, (part, mask) in enumerate(zip(FLAGS, _kinds(wide), strict=True)):
                never, ever = map(bool, extremes_of([mask]))
                flags[place] = stored(part, "bool", _constantly(mask), never, ever)
            data = _constantly(np.where(np.isfinite(wide), wide, 0.0))
            least, greatest = map(float, extremes_of([data()]))
        signs = signs_between(least, greatest)
        if least < 0 < greatest and is_finite and not weight.may_hold_zero:
            signs &= ~ZERO
        return (stored("value", "real", data, least, greatest, signs), *flags)


def _constantly(array: NDArray[Any]) -> Data:
    return lambda: array


def _kinds(array: NDArray[Any]) -> list[NDArray[Any]]:
    return [np.asarray(test(array)) for test in (np.isnan, np.isposinf, np.isneginf)]


def _pattern(weight: Weight, shape: tuple[Term, ...]) -> Term | None:
    """An integer or boolean tensor as a term in its index, if it is an evenly spaced list or a small one."""
    if not 0 < prod(weight.shape) <= _LARGEST_SEARCHED:
        return None
    array, index = weight.read(), axes(shape)
    if weight.dtype.is_integral and max(-int(array.min()), int(array.max())) < 2**40:
        exact = array.astype(np.int64)
        first = int(exact.flat[0])
        steps = [int(np.take(exact, min(1, n - 1), axis).flat[0]) - first for axis, n in enumerate(exact.shape)]
        places = grid(exact.shape)
        if np.all(exact == first + sum(step * i for step, i in zip(steps, places, strict=True))):
            return sum((step * i for step, i in zip(steps, index, strict=True)), lift(first))
    # A matrix of bytes is a quantised weight, whose listed elements would make a product a tree of cases.
    if array.size > SMALL or (weight.dtype.is_integral and weight.dtype.bits <= 8 and array.squeeze().ndim > 1):
        return None
    sort: Sort = "int" if weight.dtype.is_integral else "bool"
    listed: Term = vector(weight.dtype, [const(int(element), sort) for element in array.flat])[flatten(index, shape)]
    return listed


def _may_be_rounded(stored: Symbol, dtype: DType, element: Parts) -> bool:
    """Not so a tensor with infinities, or a number as short as 2, 0.5 or -10000."""
    if any(flag is not FALSE for flag in element[1:]):
        return False
    if stored.uniform is None:
        return True
    numerator = abs(stored.uniform.numerator)
    return bool(numerator) and (numerator // (numerator & -numerator)).bit_length() > dtype.precision // 2
