"""Small stored matrices of simple numbers, such as the transforms of Winograd, Strassen, Hadamard or Haar.

What such a table does follows from its entries, so its indices are taken one by one. All other axes stay symbolic.
"""

from __future__ import annotations

from fractions import Fraction
from math import prod

import numpy as np

from onnxproof.algebra.rewriting import axes, parts_at, sum_over, unfolder
from onnxproof.algebra.scalars import any_of, apply, equal, ite
from onnxproof.algebra.terms import TRUE, Symbol, Term, const, lift, read, subterms
from onnxproof.goals.limits import LARGEST_TABLE_DENOMINATOR, LONGEST_TABLE_AXIS, MOST_TABLE_ENTRIES
from onnxproof.kernel.rules import reindexed, replace
from onnxproof.model.dtypes import DType
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms
from onnxproof.prover.search import Case, Progress, Rewritten, Search


def _simple_number(entry: float, precision: int) -> Term | None:
    """The small fraction, or the root of one, that a float of so many significant bits is within an ulp of."""
    size, sign = abs(entry), -1 if entry < 0 else 1
    if not size <= LARGEST_TABLE_DENOMINATOR:
        return None
    fraction = Fraction(size).limit_denominator(LARGEST_TABLE_DENOMINATOR)
    square = Fraction(size * size).limit_denominator(LARGEST_TABLE_DENOMINATOR)
    ulp = size * 2.0 ** (1 - max(precision, DType.FLOAT32.precision))  # Any narrower float is near some fraction.
    if abs(fraction - size) <= ulp:
        return const(sign * fraction, "real")
    return apply("sqrt", const(square, "real")) * sign if abs(square**0.5 - size) <= ulp else None


def exact_table(search: Search, symbol: Symbol) -> Term | None:
    """A table's exact entry at its standard index, in terms of the stored one. None if the tensor is no table."""
    key = ("table", symbol)
    if key not in search.cache:
        search.cache[key] = _exact_table(symbol.stored or symbol)
    found: Term | None = search.cache[key]
    return found


def _exact_table(stored: Symbol) -> Term | None:
    if stored.data is None or stored.dtype is None or stored.sort != "real" or stored.uniform is not None:
        return None
    extents = [n.data for n in stored.shape]
    if max(extents, default=0) > LONGEST_TABLE_AXIS or prod(extents) > MOST_TABLE_ENTRIES:
        return None
    exact = entry = read(stored, axes(stored.shape))
    for value in np.unique(stored.data().astype(np.float64)).tolist():
        number = _simple_number(value, stored.dtype.precision)
        if number is None:
            return None
        as_stored = const(Fraction(value), "real")
        if number is not as_stored:
            exact = ite(equal(entry, as_stored), number, exact)
    return exact


def table_reads(search: Search, terms: list[Term]) -> list[Term]:
    return [part for part in subterms(terms) if part.op == "read" and exact_table(search, part.data) is not None]


def _written_out(search: Search, total: Term) -> Rewritten:
    """A short sum as its terms: each is the sum over one index alone."""
    k = indices.fresh(total.args[0], total)
    (body,) = parts_at(total, k)
    places = [lift(place) for place in range(k.args[0].data)]
    singles = [search.proof.add("reindex", TRUE, equal(k, i), body, i, bound=[k]) for i in places]
    parts = [term for i in places for term in (ONE, sum_over([k], ite(equal(k, i), body, NOUGHT)))]
    # Z3 gets lost in the products unless it is led through the cases.
    claim = equal(body, sum((ite(equal(k, i), body, NOUGHT) for i in places), NOUGHT))
    cases = [use for i in places for use in search.lemma(claim, search.anywhere.where(equal(k, i)), ())]
    split = search.proof.add("linear", TRUE, NOUGHT, ONE, total, *parts, bound=[k], premises=cases)
    value = sum((reindexed(single.derived.lemma) for single in singles), NOUGHT)
    return value, search.lemma(equal(total, value), search.anywhere, (split, *singles))


def _runs_over_a_table(search: Search, atom: Term) -> bool:
    if atom.op != "sum" or not atom.args[0].is_const or atom.args[0].data > LONGEST_TABLE_AXIS:
        return False
    k = indices.fresh(atom.args[0], atom)
    return any(k in found.free for found in table_reads(search, list(parts_at(atom, k))))


def _open_index(search: Search, poly: Poly) -> tuple[Term, int] | None:
    """An index at which a table is read, if one is not a number yet, with the length of its axis."""
    for found in table_reads(search, atoms(poly)):
        for index, extent in zip(found.args, found.data.shape, strict=True):
            if not index.is_const and not index.loose_bound_depth:
                return index, extent.data
    return None


def _values_of(search: Search, index: Term, extent: int, case: Case) -> tuple[list[int], Premises] | None:
    """The values that an index takes in this case, and why it takes no other."""
    for values in ([value for (value,) in case.points.assignments([index])], list(range(extent))):
        premises = search.holds(any_of(equal(index, value) for value in values), case) if values else None
        if premises is not None:
            return values, premises
    return None


def _zero_at_each_entry(search: Search, poly: Poly, case: Case) -> Premises | None:
    """Shows that a polynomial is 0, with each sum over a table written out and each index of one taken by cases."""
    whole = as_term(poly)
    if totals := [atom for atom in atoms(poly) if _runs_over_a_table(search, atom)]:
        progress = search.substituted(poly, {total: _written_out(search, total) for total in totals})
        found = _zero_at_each_entry(search, progress.rest, case)
        if found is None:
            return None
        step = search.equation(whole, as_term(progress.rest), case, progress.premises)
        link = search.proof.axiom("transitive", whole, as_term(progress.rest), NOUGHT)
        return search.lemma(equal(whole, NOUGHT), case, (*step, *found, link))
    chosen = _open_index(search, poly)
    if chosen is None:
        return search.zero(poly, case)
    index, cases = chosen[0], _values_of(search, *chosen, case)
    if cases is None:
        return None
    values, premises = cases
    for value in map(lift, values):
        there, at_value = case.where(equal(index, value)), replace(whole, index, value)
        found = _zero_at_each_entry(search, search.ring.expand(at_value), there)
        if found is None:
            return None
        law = search.proof.add("substitution", index, value, whole)
        link = search.proof.axiom("transitive", whole, at_value, NOUGHT)
        found = search.equation(at_value, NOUGHT, there, found)
        premises += search.lemma(equal(whole, NOUGHT), there, (*found, law, link))
    return search.lemma(equal(whole, NOUGHT), case, premises)


def expand_tables(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Shows that the difference is 0 entry by entry of its tables."""
    reads = table_reads(search, atoms(difference))
    open_uses = (found.data for found in reads if found.data.kind == "constant_use")
    uses = {use: exact for use in open_uses if (exact := exact_table(search, use)) is not None}
    if uses:  # The first search: no proof is kept, but the table's exact entries are.
        for use, exact in uses.items():
            search.unknowns.define(use, TRUE, exact)
        return Progress(search.ring.expand(unfolder(uses.get)(as_term(difference))), Premises())
    if not (_open_index(search, difference) or any(_runs_over_a_table(search, atom) for atom in atoms(difference))):
        return None
    found = _zero_at_each_entry(search, difference, case)
    return None if found is None else Progress({}, found)


def expand_constant_tables(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The same, early, for a lone sum of constants over a table: no other move makes that simpler."""
    totals = [atom for atom in atoms(difference) if atom.op == "sum"]
    if search.unknowns.uses or len(totals) != 1 or not _runs_over_a_table(search, totals[0]):
        return None
    if any(part.op == "read" and part.loose_bound_depth and part.data.kind == "value" for part in subterms(totals)):
        return None
    return expand_tables(search, difference, case)
