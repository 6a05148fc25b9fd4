"""Moves that split a difference into parts, each of which is 0 on its own."""

from __future__ import annotations

from fractions import Fraction

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import TRUE
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import (
    NOUGHT,
    Monomial,
    Poly,
    as_term,
    atoms,
    common_factor,
    grouped,
    is_data,
    minus,
    product,
    terms_with,
)
from onnxproof.prover.search import Case, Progress, Search


def _times(search: Search, zero: Poly, factors: Monomial, premises: Premises) -> Premises:
    """Adds that a multiple of what is 0 is 0."""
    if not factors or equal(as_term(zero), NOUGHT) is TRUE:
        return premises
    return (*premises, search.proof.axiom("multiple", as_term(zero), NOUGHT, product(factors)))


def _coefficients(search: Search, difference: Poly) -> list[tuple[Monomial, Poly]]:
    """Each product of data with its constant coefficient. Those with the fewest constants to choose come first."""
    unknowns = as_term(difference).symbols & search.unknowns.uses
    # A single number cannot make up for what varies with an index, so that counts as data too.
    only_numbers = bool(unknowns) and all(use.stored and use.stored.uniform is not None for use in unknowns)
    groups = grouped(
        difference,
        lambda atom: is_data(atom) or (only_numbers and bool(atom.free) and atom.symbols.isdisjoint(unknowns)),
    )
    return sorted(groups.items(), key=lambda group: len(as_term(group[1]).symbols & unknowns))


def compare_coefficients(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Drops each product of data whose constant coefficient is 0: `x·w·s - x·w'` leads to `w·s = w'`."""
    rest, premises = difference, Premises()
    for factors, coefficient in _coefficients(search, difference):
        if coefficient != difference and case.vanishes(coefficient):
            found = search.zero(coefficient, case)
            if found is not None:
                rest = minus(rest, search.ring.times({factors: Fraction(1)}, coefficient))
                premises += _times(search, coefficient, factors, found)
    return Progress(rest, premises)


def drop_common_factor(search: Search, difference: Poly, case: Case) -> Progress | None:
    """`x·a - x·b` is 0 if `a - b` is."""
    factors, quotient = common_factor(difference)
    if not factors or list(quotient) == [()]:
        return None
    found = search.zero(quotient, case)
    return None if found is None else Progress({}, _times(search, quotient, factors, found))


def separate_by_atom(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Drops the terms with one atom, if they are 0 together: those with one block's values, in blockwise attention."""
    parts = {tuple(part): part for atom in atoms(difference) if len(part := terms_with(difference, atom)) > 1}
    for part in sorted(parts.values(), key=len):
        if len(part) < len(difference) and case.vanishes(part):
            found = search.zero(part, case)
            if found is not None:
                return Progress(minus(difference, part), found)
    return None
