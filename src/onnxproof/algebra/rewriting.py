"""Substitution, and the binders `sum` and `best`. A bound index is its depth, so equal binders are one term."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from onnxproof.algebra import integers, scalars
from onnxproof.algebra.polynomials import Polynomial, expand, plus, times
from onnxproof.algebra.terms import BINDERS, FALSE, Symbol, Term, const, expect, make, read, var
from onnxproof.algebra.trace import traced

_BUILDERS: dict[str, Callable[..., Term]] = {
    "add": scalars.add,
    "mul": scalars.multiply,
    "div": integers.divide,
    "mod": integers.modulo,
    "real": scalars.to_real,
    "floor": scalars.floor,
    "max": scalars.maximum,
    "min": scalars.minimum,
    "ite": scalars.ite,
    "and": scalars.both,
    "or": scalars.either,
    "not": scalars.negate,
    "le": scalars.at_most,
    "eq": scalars.equal,
}
_MOST_COPIED = 100_000


class TooManyTerms(RecursionError):
    """Each read copies what it unfolds, so a term can double with every layer. That ends like a term too deep."""


def build(op: str, args: Sequence[Term], data: Any) -> Term:
    """The simplified term with these parts. Raises TypeError if they are of the wrong sorts."""
    if op in _BUILDERS:
        return _BUILDERS[op](*args)
    if op == "read":
        return read(data, tuple(args))
    if op == "apply":
        return scalars.apply(data, *args)
    if op == "wrap":
        return integers.wrap(args[0], *data)
    if op == "var":
        return var(data, *args)
    if op == "bound":
        return make(op, "int", tuple(args), data)
    if op == "poly":
        return _polynomial(tuple(args), data)
    return _binder(op, *args)


@traced("poly")
def _polynomial(args: tuple[Term, ...], monomials: Any) -> Term:
    return integers.from_polynomial(polynomial_of(args, monomials))


def polynomial_of(args: Sequence[Term], monomials: Any) -> Polynomial:
    """Each monomial is the places of its factors among `args`, and a coefficient."""
    expect("int", *args)
    total: Polynomial = {}
    for places, coefficient in monomials:
        part: Polynomial = {(): coefficient}
        for place in places:
            part = times(part, expand(args[place]))
        total = plus(total, part)
    return total


def _binder(op: str, extent: Term, *parts: Term) -> Term:
    empty = scalars.at_most(extent, const(0, "int")).data is True
    if op == "sum":
        (body,) = parts
        expect("real", body)
        return const(0, "real") if empty or scalars.is_number(body, 0) else make(op, "real", (extent, body))
    guard, score = parts
    expect("bool", guard)
    expect("real", score)
    return const(-1, "int") if empty or guard is FALSE else make("best", "int", (extent, guard, score))


def with_args(term: Term, args: Sequence[Term]) -> Term:
    return term if tuple(args) == term.args else build(term.op, args, term.data)


class Rewriter:
    """Rebuilds terms from the leaves up. `change` may swap each rebuilt term; `skip` prunes the walk."""

    def __init__(self, change: Callable[[Term], Term], skip: Callable[[Term], bool]) -> None:
        self._change, self._skip = change, skip
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        result = self._done.get(term)
        if result is None:
            if self._skip(term):
                return term
            result = self._done[term] = self._change(with_args(term, [self.__call__(arg) for arg in term.args]))
        return result


def substitute(term: Term, values: Mapping[Term, Term], tally: list[int] | None = None) -> Term:
    """Puts values for variables. A value may refer to enclosing binders, and is shifted under inner ones.

    The number of terms that were rebuilt is added to `tally[0]`.
    """
    changed = {variable: value for variable, value in values.items() if variable is not value}
    if not changed:
        return term
    has_loose = any(value.loose_bound_depth for value in changed.values())
    done: dict[tuple[Term, int], Term] = {}

    def visit(term: Term, depth: int) -> Term:
        if term.free.isdisjoint(changed):
            return term
        result = done.get((term, depth))
        if result is None:
            if term.op == "var":
                result = _shift(changed[term], depth)
            else:
                inner = depth + (has_loose and term.op in BINDERS)
                result = with_args(term, [visit(arg, inner) for arg in term.args])
            done[term, depth] = result
        return result

    result = visit(term, 0)
    if tally is not None:
        tally[0] += len(done)
    return result


def _map_loose(term: Term, change: Callable[[Term, int], Term]) -> Term:
    """Applies `change(bound index, depth)` to each index that refers to a binder outside the term."""
    done: dict[tuple[Term, int], Term] = {}

    def visit(term: Term, depth: int) -> Term:
        if term.loose_bound_depth <= depth:
            return term
        result = done.get((term, depth))
        if result is None:
            if term.op == "bound":
                result = change(term, depth)
            else:
                result = with_args(term, [visit(arg, depth + (term.op in BINDERS)) for arg in term.args])
            done[term, depth] = result
        return result

    return visit(term, 0)


def with_open_binders(term: Term) -> Term:
    """A part of a reduction's body on its own, with a variable for each index that is bound outside it."""
    return _map_loose(term, lambda index, depth: var(f"b{index.data - depth}", index.args[0]))


def _shift(term: Term, levels: int) -> Term:
    if not levels:
        return term
    return _map_loose(term, lambda index, _: make("bound", "int", index.args, index.data + levels))


def bind(op: str, variable: Term, *parts: Term) -> Term:
    """The binder `op` over a variable, which must not be needed outside the parts."""
    if variable.op != "var" or any(part.loose_bound_depth for part in parts):
        raise TypeError("only a variable of closed terms can be bound")
    index = make("bound", "int", variable.args, 0)
    return _binder(op, variable.args[0], *(substitute(part, {variable: index}) for part in parts))


def check_binders(term: Term) -> dict[int, Term]:
    """Raises ValueError if a bound index has another extent than its binder, since terms are simplified by that extent.

    Gives the extents that the term takes its enclosing binders to have, by depth.
    """
    found: dict[int, Term] | None = term.cache.get("outer extents")
    if found is None:
        is_binder = term.op in BINDERS
        if is_binder or term.op == "bound":
            if term.args[0].sort != "int" or term.args[0].free or term.args[0].loose_bound_depth:
                raise ValueError("an extent must be a closed integer term")
        found = {0: term.args[0]} if is_binder else {term.data: term.args[0]} if term.op == "bound" else {}
        for arg in term.args:
            for depth, extent in check_binders(arg).items():
                if found.setdefault(depth, extent) is not extent:
                    raise ValueError("a bound index has another extent than its binder")
        found = term.cache["outer extents"] = {d - 1: n for d, n in found.items() if d} if is_binder else found
    return found


def parts_at(binder: Term, index: Term) -> tuple[Term, ...]:
    """A closed binder's body, or its guard and score, at an index. They mean something only if it is in range."""
    if binder.op not in BINDERS or binder.loose_bound_depth or index.loose_bound_depth:
        raise TypeError("not a closed binder")
    expect("int", index)
    return tuple(_map_loose(part, lambda *_: index) for part in binder.args[1:])


def sum_over(variables: Sequence[Term], body: Term) -> Term:
    for variable in reversed(variables):
        body = bind("sum", variable, body)
    return body


def axes(shape: Sequence[Term]) -> tuple[Term, ...]:
    """The standard index of a tensor, in which definitions are written. An axis of size 1 needs no variable."""
    return tuple([_axis(place, n) for place, n in enumerate(shape)])


@lru_cache(maxsize=1 << 12)
def _axis(place: int, n: Term) -> Term:
    return const(0, "int") if scalars.is_number(n, 1) else var(f"i{place}", n)


def forget() -> None:
    """Lets go of remembered terms, and with them of the models that they read."""
    _axis.cache_clear()


def at(body: Term, shape: Sequence[Term], index: Sequence[Term], tally: list[int] | None = None) -> Term:
    """A definition written in the standard index, at another index."""
    if not body.free:
        return body
    standard = axes(shape)
    if standard == tuple(index):
        return body
    return substitute(body, {axis: i for axis, i in zip(standard, index, strict=True) if axis.op == "var"}, tally)


def unfolder(definition: Callable[[Symbol], Term | None]) -> Rewriter:
    """Replaces each read of a symbol that has a definition, and so on within the definitions."""
    bodies: dict[Symbol, tuple[Term, list[Term]] | None] = {}
    copied = [0]

    def body_of(symbol: Symbol) -> tuple[Term, list[Term]] | None:
        if symbol not in bodies:
            body = definition(symbol)
            bodies[symbol] = None if body is None else (unfold(body), [unfold(n) for n in symbol.shape])
        return bodies[symbol]

    def change(term: Term) -> Term:
        found = body_of(term.data) if term.op == "read" else None
        if copied[0] > _MOST_COPIED:
            raise TooManyTerms(f"the region unfolds to more than {_MOST_COPIED:,} terms")
        return term if found is None else at(*found, term.args, copied)

    unfold = Rewriter(change, skip=lambda term: not any(map(body_of, term.symbols)))
    return unfold
