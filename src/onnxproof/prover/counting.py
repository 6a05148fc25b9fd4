"""Sums that only count the indices of an interval."""

from __future__ import annotations

from itertools import product

from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.scalars import equal, ite, maximum, minimum, to_real
from onnxproof.algebra.terms import Term, lift, subterms
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import Poly, atoms, is_data
from onnxproof.prover.search import Case, Progress, Search

_MOST_ENDS = 3


def ends_in(body: Term, k: Term, *, under_binders: bool = False) -> list[Term]:
    """The indices at which a comparison with `k` in the body changes its value."""
    found: dict[Term, None] = {}
    for part in subterms([body], under_binders=under_binders):
        if part.op == "le" and part.args[0].sort == "int":
            gap = part.args[1] - part.args[0]
            slope = expand(gap).get((k,))
            if slope in (1, -1):
                found[k - gap if slope == 1 else k + gap + 1] = None
    return [end for end in found if k not in end.free]


def counted(search: Search, total: Term, case: Case) -> tuple[Term, Premises] | None:
    """A closed form of the sum in this case, and why."""
    if total.op != "sum" or is_data(total):
        return None
    k = indices.fresh(total.args[0], total, case.guard)
    (body,) = parts_at(total, k)
    ends = ends_in(body, k)[:_MOST_ENDS]
    for low, high in product([lift(0), *ends], [*ends, k.args[0]]) if ends else ():
        value = substitute(body, {k: maximum(low, 0)})
        boxed = ite((low <= k) & (k < high), value, 0)
        support = search.ask(equal(body, boxed), case) if case.points.alike(body, boxed) else None
        if support is not None:
            lemma = search.book.add("count", case.guard, total, value, low, high, bound=[k], support=support)
            return to_real(maximum(minimum(high, k.args[0]) - maximum(low, 0), 0)) * value, (lemma,)
    return None


def count_terms(search: Search, difference: Poly, case: Case) -> Progress | None:
    for atom in atoms(difference):
        found = counted(search, atom, case)
        if found is not None:
            return Progress(search.ring.substitute(difference, {atom: found[0]}), found[1])
    return None
