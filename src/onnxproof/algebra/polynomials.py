"""Integer polynomials over atoms: the normal form of sizes and indices."""

from __future__ import annotations

from typing import TypeAlias

from onnxproof.algebra.terms import Term, const, make, order

Monomial: TypeAlias = tuple[Term, ...]
Polynomial: TypeAlias = dict[Monomial, int]  # Never changed once built; no zero coefficients.


def expand(term: Term) -> Polynomial:
    if term.op == "const":
        return {(): term.data} if term.data else {}
    if term.op != "poly":
        return {(term,): 1}
    result: Polynomial | None = term.cache.get("expanded")
    if result is None:
        result = term.cache["expanded"] = {}
        for places, coefficient in term.data:  # An unsimplified polynomial may have one atom in two places.
            monomial = tuple([term.args[place] for place in places])
            result[monomial] = result.get(monomial, 0) + coefficient
    return result


def collect(polynomial: Polynomial) -> Term:
    if len(polynomial) <= 1:
        monomial, coefficient = next(iter(polynomial.items()), ((), 0))
        if not monomial:
            return const(coefficient, "int")
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    atoms = sorted({atom for monomial in polynomial for atom in monomial}, key=order)
    place = {atom: i for i, atom in enumerate(atoms)}
    monomials = sorted((tuple(place[atom] for atom in monomial), c) for monomial, c in polynomial.items())
    return make("poly", "int", tuple(atoms), tuple(monomials))


def plus(a: Polynomial, b: Polynomial, scale: int = 1) -> Polynomial:
    result = dict(a)
    for monomial, coefficient in b.items():
        _accumulate(result, monomial, scale * coefficient)
    return result


def times(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for first, c in a.items():
        for second, d in b.items():
            monomial = tuple(sorted(first + second, key=order)) if first and second else first + second
            _accumulate(result, monomial, c * d)
    return result


def _accumulate(polynomial: Polynomial, monomial: Monomial, coefficient: int) -> None:
    total = polynomial.get(monomial, 0) + coefficient
    if total:
        polynomial[monomial] = total
    else:
        polynomial.pop(monomial, None)


def without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    """The monomial divided by the factors, if it has them all."""
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def long_division(dividend: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A quotient and a rest with dividend = quotient * divisor + rest. The rest need not be small."""
    lead = max(divisor, key=lambda monomial: (len(monomial), [order(atom) for atom in monomial]))
    quotient: Polynomial = {}
    rest = dividend
    while True:
        for monomial, coefficient in rest.items():
            factors = without(monomial, lead)
            if factors is not None and coefficient % divisor[lead] == 0:
                step = {factors: coefficient // divisor[lead]}
                quotient, rest = plus(quotient, step), plus(rest, times(step, divisor), -1)
                break
        else:
            return quotient, rest
