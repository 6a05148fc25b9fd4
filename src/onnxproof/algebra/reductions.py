"""Reductions over bound indices. None is expanded per element, so their size does not depend on their extent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from math import prod

from onnxproof.algebra import scalars
from onnxproof.algebra.elements import Element, where
from onnxproof.algebra.exactness import exactly
from onnxproof.algebra.floats import Float, as_float
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.rewriting import bind, sum_over
from onnxproof.algebra.scope import Unsupported, current, known, simplify
from onnxproof.algebra.terms import FALSE, TRUE, Term, const, lift, var

Extents = Sequence[Term | int]
_NOUGHT = const(0, "real")
_SHORT = 8  # Integer reductions this short are shape arithmetic, which must stay polynomial.
_LONGEST_PRODUCT = 256


def _extent(size: Term | int) -> Term:
    extent = simplify(size)
    # Makes a known fact visible in the term, where the sign of a sum can use it.
    return scalars.maximum(extent, 1) if bounds(extent)[0] < 1 and known(extent >= 1) else extent


def _index(extent: Term) -> Term:
    return const(0, "int") if scalars.is_number(extent, 1) else var(current().index_name(), extent)


def count_of(extents: Extents) -> Term:
    """How many terms a reduction has."""
    return reduce(scalars.multiply, map(_extent, extents), const(1, "int"))


def unflatten(offset: Term, extents: Sequence[Term]) -> list[Term]:
    """The row-major index of an offset that is in range."""
    index = []
    for extent in reversed(extents[1:]):
        index.append(offset % extent)
        offset = offset // extent
    return [offset, *reversed(index)] if extents else []


def _best(index: Term, guard: Term, score: Term) -> Term:
    return bind("best", index, guard, score) if index.op == "var" else scalars.ite(guard, 0, -1)


def _somewhere(index: Sequence[Term], condition: Term) -> Term:
    for i in reversed(index):
        if condition is FALSE:
            break
        if i in condition.free:
            condition = _best(i, condition, _NOUGHT) >= 0
        elif i.op == "var":
            condition = condition & (i.args[0] >= 1)
    return condition


def exists(extents: Extents, condition: Callable[..., Term]) -> Term:
    index = [_index(_extent(n)) for n in extents]
    return _somewhere(index, condition(*index))


def total(extents: Extents, body: Callable[..., Element]) -> Element:
    """The sum of Floats or of integer terms. A range that depends on an index is a `where` in the body."""
    sizes = [_extent(n) for n in extents]
    index = [_index(n) for n in sizes]
    variables = [i for i in index if i.op == "var"]
    value = body(*index)
    if isinstance(value, Float):
        nan, plus_inf, minus_inf = (_somewhere(index, flag) for flag in value.parts[1:])
        return Float(sum_over(variables, value.real), nan | (plus_inf & minus_inf), plus_inf, minus_inf)
    if all(n.is_const for n in sizes) and prod(n.data for n in sizes) <= _SHORT:
        return sum((body(*map(lift, place)) for place in product(*(range(n.data) for n in sizes))), lift(0))
    if lift(value).free.isdisjoint(variables):  # As when a mask of ones is summed, to give a length.
        return prod((scalars.maximum(n, 0) for n in sizes), start=lift(value))
    return scalars.floor(sum_over(variables, scalars.to_real(lift(value))))


def product_of(extents: Extents, body: Callable[..., Element], one: Element) -> Element:
    """The product, written out. `one` is the product of nothing."""
    sizes = [simplify(n) for n in extents]
    if not all(n.is_const for n in sizes) or prod(n.data for n in sizes) > _LONGEST_PRODUCT:
        raise Unsupported("a product over a long or dynamic range")
    return prod((body(*map(lift, place)) for place in product(*(range(n.data) for n in sizes))), start=one)


def first_where(extent: Term | int, condition: Callable[[Term], Term]) -> Term:
    """The least index at which the condition holds, or -1."""
    k = _index(_extent(extent))
    return _best(k, condition(k), _NOUGHT)


def position_of_largest(
    extent: Term | int, body: Callable[[Term], Element], among: Callable[[Term], Term] = lambda _: TRUE
) -> Term:
    """The first index of the greatest value among those chosen that are not NaN, or -1 if there is none."""
    k = _index(_extent(extent))
    value = as_float(body(k))
    chosen = among(k) & ~value.nan
    position = _best(k, chosen & ~value.infinite, exactly(value.real))
    if value.minus_inf is not FALSE:
        position = scalars.ite(position >= 0, position, _best(k, chosen, _NOUGHT))
    infinite = _best(k, chosen & value.plus_inf, _NOUGHT)
    return scalars.ite(infinite >= 0, infinite, position)


def largest(
    extents: Extents, body: Callable[..., Element], *, empty: Element, among: Callable[..., Term] = lambda *_: TRUE
) -> Element:
    """The greatest of the chosen values; NaN if any is. `empty` is the result if all, or none, are minus infinity."""
    sizes = [_extent(n) for n in extents]
    k = _index(count_of(sizes))
    value, chosen = body(*unflatten(k, sizes)), among(*unflatten(k, sizes))
    x = as_float(value)
    position = _best(k, chosen & ~x.minus_inf, x.real)
    found = body(*unflatten(position, sizes))
    if not isinstance(value, Float):
        return where(position >= 0, found, empty)
    result = where(position >= 0, Float(found.real), as_float(empty))
    plus_inf = _somewhere([k], chosen & x.plus_inf)
    nan = _somewhere([k], chosen & x.nan) | result.nan
    return Float(result.real, nan, plus_inf | result.plus_inf, ~plus_inf & result.minus_inf)
