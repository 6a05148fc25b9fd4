"""Moves for weights that a layer fixes only up to a factor, a shift or a sign, which is read off what is stored.

A factor or a shift is found in the first search. With the values that it chooses, the second needs only algebra.
"""

from __future__ import annotations

from itertools import combinations

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.polynomials import without
from onnxproof.algebra.rewriting import axes, parts_at, substitute, sum_over, unfolder
from onnxproof.algebra.scalars import absolute, apply, equal, to_real
from onnxproof.algebra.terms import Term, lift, read, subterms
from onnxproof.goals.limits import MOST_PAIRED
from onnxproof.prover import indices
from onnxproof.prover.clamps import first_coefficient
from onnxproof.prover.congruence import by_cases, closed_parts
from onnxproof.prover.ring import Poly, as_term, atoms, is_call, is_data, product
from onnxproof.prover.rounded import inverse
from onnxproof.prover.search import Case, Progress, Search


def _as_stored(term: Term) -> Term:
    return unfolder(stored_value)(term)


def move_scale(search: Search, difference: Poly, case: Case) -> Progress | None:
    """`u[l,k]·d[k,o] = u'[l,k]·d'[k,o]` holds if `u' = u·r` and `d = d'·r`, for `r[k] = u'[0,k] / u[0,k]`."""
    if not search.unknowns.uses or len(difference) != 2 or is_data(as_term(difference)):
        return None
    (first, c), (second, d) = difference.items()
    for a in first:
        for b in second:
            rest_a, rest_b = product(without(first, (a,)) or ()), product(without(second, (b,)) or ())
            own = a.free - rest_a.free - rest_b.free
            if not own or a.free != b.free or search.unknowns.uses.isdisjoint(a.symbols | b.symbols):
                continue
            ratio = _as_stored(substitute(b * inverse(search.ring.expand(a)), dict.fromkeys(own, lift(0))))
            mark = search.unknowns.mark()
            if search.equal(b, a * ratio, case) is not None:
                if search.equal(rest_a * c, rest_b * ratio * -d, case) is not None:
                    return Progress({})
            search.take_back(mark)
    return None


def shift_exponents(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Two softmaxes agree if their logits differ by a shift: `b[k] = a[k] + mean(b - a)`."""
    unknowns = search.unknowns
    if not unknowns.uses:
        return None
    totals = [total for total in closed_parts(atoms(difference), "sum") if is_call(total.args[1], "exp")]
    totals = [total for total in totals if any(map(unknowns.is_open, total.symbols))]
    for pair in combinations(totals, 2):
        if pair[0].args[0] is not pair[1].args[0] or case.points.alike(*pair):
            continue
        k = indices.fresh(pair[0].args[0], *pair, case.guard)
        a, b = (parts_at(total, k)[0].args[0] for total in pair)
        # The mean, since the rounding of any one stored entry would be passed on to all the others.
        shift = sum_over([k], _as_stored(b - a)) * apply("inv", to_real(k.args[0]))
        if search.equal(b, a + shift, case) is not None:
            exact = {use: unknowns.resolve(read(use, axes(use.shape))) for use in unknowns.uses & (a - b).symbols}
            return Progress(search.ring.expand(unfolder(exact.get)(as_term(difference))))
    return None


def split_on_signs(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Where two operands are equal for some units and opposite for others, takes the two kinds of unit as cases."""
    seen = subterms(atoms(difference), under_binders=False)
    calls = [part for part in seen if is_call(part, "exp", "erf", "sin", "cos", "atan") and is_data(part)]
    for first, second in combinations(calls[:MOST_PAIRED], 2):
        (a,), (b,) = first.args, second.args
        if first.data != second.data or case.points.alike(a, b) or case.points.alike(a, -b):
            continue
        if case.points.alike(absolute(a), absolute(b)):
            signs = [_as_stored(lead) > 0 for x in (a, b) if (lead := first_coefficient(search, x)) is not None]
            if len(signs) == 2 and case.points.truths(equal(*signs)) == {True, False}:
                return by_cases(search, difference, equal(*signs), case)
    return None
