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
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms
from onnxproof.prover.search import Case, Progress, Rewritten, Search


def _simple_number(entry: np.floating) -> Term | None:
    """The small fraction, or the root of one, of which a stored float is the nearest value or its neighbour."""
    size = abs(float(entry))
    fraction = Fraction(size).limit_denominator(LARGEST_TABLE_DENOMINATOR)
    square = Fraction(size * size).limit_denominator(LARGEST_TABLE_DENOMINATOR)
    sign, ulp = -1 if entry < 0 else 1, float(np.spacing(abs(entry)))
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
    if stored.data is None or stored.sort != "real" or stored.uniform is not None:
        return None
    extents = [n.data for n in stored.shape]
    if max(extents, default=0) > LONGEST_TABLE_AXIS or prod(extents) > MOST_TABLE_ENTRIES:
        return None
    exact = entry = read(stored, axes(stored.shape))
    for value in np.unique(stored.data()):
        number, as_stored = _simple_number(value), const(Fraction(float(value)), "real")
        if number is None:
            return None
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
    cases = Premises()
    if any(part.op == "ite" and k in part.free for part in subterms([body])):  # Z3 gets lost unless it is led.
        claim = equal(body, sum((ite(equal(k, i), body, NOUGHT) for i in places), NOUGHT))
        cases = tuple(use for i in places for use in search.lemma(claim, search.anywhere.where(equal(k, i)), ()))
    split = search.proof.add("linear", TRUE, NOUGHT, ONE, total, *parts, bound=[k], premises=cases)
    value = sum((reindexed(single.derived.lemma) for single in singles), NOUGHT)
    return value, search.lemma(equal(total, value), search.anywhere, (split, *singles))


def _runs_over_a_table(search: Search, atom: Term) -> bool:
    if atom.op != "sum" or not atom.args[0].is_const or atom.args[0].data > LONGEST_TABLE_AXIS:
        return False
    k = indices.fresh(atom.args[0], atom)
    return any(k in found.free for found in table_reads(search, list(parts_at(atom, k))))


def _by_values(search: Search, difference: Poly, index: Term, extent: int, case: Case) -> Progress | None:
    """Shows that the difference is 0 at each value that an index takes."""
    seen = [value for (value,) in case.points.assignments([index])]
    for values in (seen, list(range(extent))):
        premises = search.holds(any_of(equal(index, value) for value in values), case) if values else None
        if premises is not None:
            break
    else:
        return None
    whole = as_term(difference)
    for value in map(lift, values):
        there = case.where(equal(index, value))
        found = search.equal(replace(whole, index, value), NOUGHT, there)
        if found is None:
            return None
        law = search.proof.add("substitution", index, value, whole)
        premises += search.lemma(equal(whole, NOUGHT), there, (*found, law))
    return Progress({}, premises)


def expand_tables(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Writes out a sum over an axis of a table, or else takes each value of an index of one as a case."""
    reads = table_reads(search, atoms(difference))
    open_uses = (found.data for found in reads if found.data.kind == "constant_use")
    uses = {use: exact for use in open_uses if (exact := exact_table(search, use)) is not None}
    if uses:  # The first search: no proof is kept, but the table's exact entries are.
        for use, exact in uses.items():
            search.unknowns.define(use, TRUE, exact)
        return Progress(search.ring.expand(unfolder(uses.get)(as_term(difference))), Premises())
    totals = [atom for atom in atoms(difference) if _runs_over_a_table(search, atom)]
    if totals:
        return search.substituted(difference, {total: _written_out(search, total) for total in totals})
    for found in reads:
        for index, extent in zip(found.args, found.data.shape, strict=True):
            if not index.is_const and not index.loose_bound_depth:
                return _by_values(search, difference, index, extent.data, case)
    return None
