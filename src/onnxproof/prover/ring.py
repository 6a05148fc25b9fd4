"""Real terms as polynomials with rational coefficients, over the atoms that are not sums or products."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from math import prod
from typing import TypeAlias

from onnxproof.algebra import polynomials
from onnxproof.algebra.scalars import ite, to_real
from onnxproof.algebra.terms import Term, const
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.goals.limits import MOST_MONOMIALS

Monomial: TypeAlias = tuple[Term, ...]  # Atoms in the ring's order, repeated for powers.
Poly: TypeAlias = dict[Monomial, Fraction]  # Never changed once built.
NOUGHT, ONE = const(0, "real"), const(1, "real")


def is_data(term: Term) -> bool:
    """Whether it depends on float inputs or cuts, rather than on constants, sizes and integers alone."""
    return any(symbol.kind == "value" and symbol.sort == "real" for symbol in term.symbols)


def is_call(term: Term, *names: str) -> bool:
    return term.op == "apply" and term.data in names


def atoms(poly: Poly) -> list[Term]:
    return list(dict.fromkeys(atom for monomial in poly for atom in monomial))


def plus(*polys: Poly) -> Poly:
    total: Poly = {}
    for poly in polys:
        for monomial, coefficient in poly.items():
            total[monomial] = total.get(monomial, 0) + coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def scaled(poly: Poly, factor: Fraction | int) -> Poly:
    return {monomial: coefficient * factor for monomial, coefficient in poly.items()} if factor else {}


def minus(a: Poly, b: Poly) -> Poly:
    return plus(a, scaled(b, -1))


def product(factors: Iterable[Term], coefficient: Fraction | int = 1) -> Term:
    """The coefficient is the outermost factor, so that a solver sees a monomial as one term wherever it occurs."""
    return const(coefficient, "real") * prod(factors, start=ONE)


def as_term(poly: Poly) -> Term:
    return sum((product(monomial, coefficient) for monomial, coefficient in poly.items()), NOUGHT)


def partition(monomial: Monomial, chosen: Callable[[Term], bool]) -> tuple[Monomial, Monomial]:
    """The chosen atoms, and the others."""
    return tuple(a for a in monomial if chosen(a)), tuple(a for a in monomial if not chosen(a))


def grouped(poly: Poly, chosen: Callable[[Term], bool]) -> dict[Monomial, Poly]:
    """The polynomial as one in the chosen atoms, whose coefficients are polynomials in the others."""
    groups: dict[Monomial, Poly] = {}
    for monomial, coefficient in poly.items():
        key, rest = partition(monomial, chosen)
        groups.setdefault(key, {})[rest] = coefficient
    return groups


def terms_with(poly: Poly, atom: Term) -> Poly:
    return {monomial: coefficient for monomial, coefficient in poly.items() if atom in monomial}


def common_factor(poly: Poly) -> tuple[Monomial, Poly]:
    """The atoms that all terms share, and the quotient: `x·y + x·z` gives `x` and `y + z`."""
    shared: list[Term] = []
    for atom in next(iter(poly), ()):
        if all(monomial.count(atom) > shared.count(atom) for monomial in poly):
            shared.append(atom)
    return tuple(shared), {polynomials.without(m, tuple(shared)) or (): c for m, c in poly.items()}


class Ring:
    """Orders atoms as they are met, so that equal layers give equal proofs."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._rank: dict[Term, int] = {}
        self._expanded: dict[Term, Poly] = {}

    def monomial(self, factors: Iterable[Term]) -> Monomial:
        return tuple(sorted(factors, key=lambda atom: self._rank.setdefault(atom, len(self._rank))))

    def times(self, a: Poly, b: Poly) -> Poly:
        if len(a) * len(b) > MOST_MONOMIALS:
            raise GaveUp(f"a product expands to more than {MOST_MONOMIALS} terms")
        self._effort.spend(2 + len(a) * len(b))
        return plus(*({self.monomial(m + n): c * d for n, d in b.items()} for m, c in a.items()))

    def expand(self, term: Term) -> Poly:
        if term not in self._expanded:
            self._expanded[term] = self._expand(term)
        return self._expanded[term]

    def _expand(self, term: Term) -> Poly:
        if term.is_const:
            return {(): term.data} if term.data else {}
        if term.op == "add":
            return plus(*map(self.expand, term.args))
        if term.op == "mul":
            return self.times(*map(self.expand, term.args))
        if term.op == "real" and term.args[0].op == "poly":
            parts = polynomials.expand(term.args[0]).items()
            return self.expand(sum((product(map(to_real, monomial), c) for monomial, c in parts), NOUGHT))
        if term.op == "real" and term.args[0].op == "ite":
            condition, *branches = term.args[0].args
            return self.expand(ite(condition, *map(to_real, branches)))
        return {self.monomial([term]): Fraction(1)}

    def substitute(self, poly: Poly, values: Mapping[Term, Term]) -> Poly:
        parts = []
        for monomial, coefficient in poly.items():
            changed, kept = partition(monomial, values.__contains__)
            part = {kept: coefficient}
            for atom in changed:
                part = self.times(part, self.expand(values[atom]))
            parts.append(part)
        return plus(*parts)

    def cofactor(self, poly: Poly, atom: Term, value: Term) -> Poly:
        """The q for which putting `value` for `atom` takes `q·(atom - value)` away from the polynomial."""
        parts, expanded = [], self.expand(value)
        for monomial, coefficient in poly.items():
            for used in range(1, monomial.count(atom) + 1):
                part = {polynomials.without(monomial, (atom,) * used) or (): coefficient}
                for _ in range(used - 1):
                    part = self.times(part, expanded)
                parts.append(part)
        return plus(*parts)

    def unexpanded(self, term: Term) -> list[Term]:
        """The summands of a term that are not monomials as the ring writes them: `(a + b)·c` in `2·(a + b)·c + d`."""
        if term.op == "add" or (term.op == "mul" and any(arg.is_const for arg in term.args)):
            return [found for arg in term.args for found in self.unexpanded(arg)]
        return [term] if term.op == "mul" and as_term(self.expand(term)) is not term else []
