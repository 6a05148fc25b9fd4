"""Terms as they were written, with no simplification. They serve only to state queries that check the simplifier."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import inf
from operator import is_
from typing import Any

from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import axes, parts_at, substitute, with_open_binders
from onnxproof.algebra.scalars import all_of, in_range
from onnxproof.algebra.terms import (
    BINDERS,
    NEGATIVE,
    POSITIVE,
    TRUE,
    ZERO,
    Symbol,
    Term,
    alike,
    const,
    lift,
    make,
    order,
    var,
)
from onnxproof.algebra.trace import Trace

_MONOMIALS = {"add": (((0,), 1), ((1,), 1)), "mul": (((0, 1), 1),)}


def written(op: str, *args: Term) -> Term:
    if op in _MONOMIALS and args[0].sort == "int":
        return make("poly", "int", args, _MONOMIALS[op])
    return make(op, "bool" if op in ("le", "eq", "and", "not") else "int" if op == "floor" else args[-1].sort, args)


def conjunction(claims: Sequence[Term]) -> Term:
    half = len(claims) // 2
    return written("and", conjunction(claims[:half]), conjunction(claims[half:])) if half else claims[0]


def simplifications(trace: Trace) -> list[Term]:
    """For each call that a constructor simplified, the claim that its result is what was asked for."""
    claims: list[Term] = []  # Not a set: a loop that is analysed twice has two symbols of one name, which sort alike.
    for (op, operands), result in trace.calls.items():
        if op == "div":
            claims += _division(*map(with_open_binders, (*operands, *result)))
            continue
        if op in ("signs", "bounds"):
            claims += _range(op, operands[0], result)
            continue
        if op == "wrap":
            asked = make("wrap", "int", (with_open_binders(operands[0]),), tuple(operands[1:]))
        elif op == "poly":
            asked = make("poly", "int", tuple(map(with_open_binders, operands[0])), operands[1])
        else:
            asked = written(op, *map(with_open_binders, alike(*operands) if len(operands) == 2 else operands))
        if not _is_rewording(asked, result := with_open_binders(result)):
            claims.append(written("eq", asked, result))
    return sorted(dict.fromkeys(claims), key=order)


def _is_rewording(asked: Term, result: Term) -> bool:
    """Whether the result is the operation that was asked for, perhaps with its two operands exchanged."""
    return asked is result or (asked.op in ("eq", "max", "min") and result is written(asked.op, *asked.args[::-1]))


def _range(op: str, term: Term, found: Any) -> list[Term]:
    """What was found of a definition's values. A query knows that much of a symbol by itself."""
    if term.op in ("const", "read", "apply", "wrap", *BINDERS):
        return []
    if op == "bounds":
        low, high = found
        return [written("le", *alike(a, b)) for a, b in ((low, term), (term, high)) if inf not in (a, b) and -inf != a]
    zero = const(0, "real")
    excluded = {NEGATIVE: written("le", zero, term), POSITIVE: written("le", term, zero)}
    excluded[ZERO] = written("not", written("eq", term, zero))
    return [claim for sign, claim in excluded.items() if not found & sign]


def _division(x: Term, d: Term, quotient: Term, rest: Term) -> list[Term]:
    asked = written("div", x, d), written("mod", x, d)
    if asked == (quotient, rest):
        return []
    if bounds(d)[0] < 1:
        return [written("eq", *sides) for sides in zip(asked, (quotient, rest), strict=True)]
    # Solvers time out on a symbolic divisor, and do well with the product that defines the quotient.
    joined = written("add", written("mul", quotient, d), rest)
    return [written("eq", x, joined), written("le", lift(0), rest), written("le", written("add", rest, lift(1)), d)]


class Equations:
    """States terms with each defined symbol left in place, beside the instances of its definition that they read.

    The solver then does for itself what `unfold` does by substitution. It knows a reduction only as a name, so those
    that unfold to one term get one name, and `claims` says that their ranges and bodies agree.
    """

    def __init__(self, definition: Callable[[Symbol], Term | None], unfold: Callable[[Term], Term]) -> None:
        self._definition, self._unfold = definition, unfold
        self.hypotheses: dict[Term, None] = {}
        self.claims: list[Term] = []
        self._stated: dict[tuple[Term, tuple[Term, ...]], Term] = {}
        self._elements: set[Term] = set()
        self._reductions: dict[Term, tuple[Term, list[Term]]] = {}

    def state(self, term: Term, index: Mapping[Term, Term]) -> Term:
        """The term with these values for its variables. They are unfolded already."""
        key = term, tuple(index.get(variable, variable) for variable in sorted(term.free, key=order))
        if key not in self._stated:
            self._stated[key] = self._state(term, index)
        return self._stated[key]

    def _state(self, term: Term, index: Mapping[Term, Term]) -> Term:
        def unfolded(part: Term) -> Term:
            return self._unfold(substitute(part, index))

        if term.op in ("const", "var") or (term.op in ("div", "mod") and not term.args[1].is_const):
            return unfolded(term)  # The trace of the unfolding covers such a division, in a form that solvers manage.
        if term.op in BINDERS:
            return self._reduction(term, index, unfolded(term))
        stated = make(term.op, term.sort, tuple(self.state(arg, index) for arg in term.args), term.data)
        if term.op == "read":
            self._define(term.data, tuple(map(unfolded, term.args)))
        elif term.op == "apply":
            result = unfolded(term)
            if result.op != "apply" or result.data != term.data:
                return result  # The solver does not know the function, and so not its value at a number.
            if signs(result) != signs(stated):
                self.hypotheses[written("eq", result, result)] = None  # Whatever a query mentions has its sign stated.
        return stated

    def _define(self, symbol: Symbol, place: Sequence[Term]) -> None:
        element, body = make("read", symbol.sort, tuple(place), symbol), self._definition(symbol)
        if element in self._elements:
            return
        self._elements.add(element)
        value = self._unfold(substitute(make("read", symbol.sort, axes(symbol.shape), symbol), _at(symbol, place)))
        if body is not None:
            # A definition says nothing of an element out of range, so the unfolding may have made anything of it.
            inside = all_of(in_range(i, self._unfold(n)) for i, n in zip(place, symbol.shape, strict=True))
            stated = self.state(body, _at(symbol, place))
            value = stated if inside is TRUE else written("ite", inside, stated, value)
        if value is not element:
            self.hypotheses[written("eq", element, value)] = None

    def _reduction(self, term: Term, index: Mapping[Term, Term], name: Term) -> Term:
        if name.op == term.op:
            is_new = name not in self._reductions
            if is_new:
                self._reductions[name] = var(f"k{len(self._reductions)}", name.args[0]), []
            k, first = self._reductions[name]
            own = var(k.data, term.args[0])
            parts = [self.state(part, {**index, own: k}) for part in (term.args[0], *parts_at(term, own))]
            if is_new:
                first += parts
            for a, b in zip(first, parts, strict=False):
                self._claim_equal(a, b)
        return name

    def _claim_equal(self, a: Term, b: Term) -> None:
        """Products are compared factor by factor where that is enough. Solvers get lost in a product of sums."""
        if a.op == b.op == "mul" and all(map(is_, map(self._unfold, a.args), map(self._unfold, b.args))):
            for factors in zip(a.args, b.args, strict=True):
                self._claim_equal(*factors)
        elif a is not b:
            self.claims.append(written("eq", a, b))


def _at(symbol: Symbol, place: Sequence[Term]) -> dict[Term, Term]:
    return {axis: i for axis, i in zip(axes(symbol.shape), place, strict=True) if axis.op == "var"}
