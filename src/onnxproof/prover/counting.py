"""Sums that only count the indices of an interval, and sums of integers."""

from __future__ import annotations

from itertools import islice, product
from math import inf

from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.rewriting import parts_at, substitute, sum_over
from onnxproof.algebra.scalars import equal, ite, maximum, minimum, to_real
from onnxproof.algebra.terms import TRUE, Term, const, lift, subterms
from onnxproof.goals.limits import MOST_BREAKPOINTS
from onnxproof.kernel.rules import body_of
from onnxproof.prover import indices
from onnxproof.prover.congruence import closed_parts, put, shared_indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import ONE, Poly, atoms, is_data
from onnxproof.prover.search import Case, Progress, Search


def breakpoints(body: Term, k: Term, *, under_binders: bool = False) -> list[Term]:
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
    """A sum that is one value on an interval and 0 elsewhere, as that value times the length, and why."""
    if total.op != "sum" or is_data(total):
        return None
    k = indices.fresh(total.args[0], total, case.guard)
    (body,) = parts_at(total, k)
    ends = breakpoints(body, k)[:MOST_BREAKPOINTS]
    if not ends:
        return None
    for low, high in product([lift(0), *ends], [*ends, k.args[0]]):
        value = substitute(body, {k: maximum(low, 0)})
        boxed = ite((low <= k) & (k < high), value, 0)
        if not case.points.alike(body, boxed):
            continue
        premises = search.ask(equal(body, boxed), case)
        if premises is not None:
            lemma = search.proof.add("count", case.guard, total, value, low, high, bound=[k], premises=premises)
            return to_real(maximum(minimum(high, k.args[0]) - maximum(low, 0), 0)) * value, (lemma,)
    return None


def count_terms(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts a count for a sum of ones: `Σ[k<n] if(k ≤ i, 1, 0)` is `i + 1`."""
    for atom in atoms(difference):
        found = counted(search, atom, case)
        if found is not None:
            return Progress(search.ring.substitute(difference, {atom: found[0]}), found[1])
    return None


def counts_as_lengths(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts a length for the integer that counts up to it, inside reductions too: a padding mask is summed to one."""
    parts = list(subterms(atoms(difference)))
    floors = [part for part in parts if part.op == "floor" and part.args[0].op == "sum" and not part.loose_bound_depth]
    for total in (part.args[0] for part in floors if not is_data(part)):
        k = indices.fresh(total.args[0], total, case.guard)
        lengths = breakpoints(parts_at(total, k)[0], k)[:MOST_BREAKPOINTS]
        holders = (p for p in parts if p.sort == "int" and not p.loose_bound_depth and total in subterms([p]))
        for holder, length in product(islice(holders, MOST_BREAKPOINTS), lengths):  # The outermost comes first.
            if case.points.alike(holder, length) and (premises := search.equal(holder, length, case)) is not None:
                return put(search, difference, holder, length, search.lemma(equal(holder, length), case, premises))
    return None


def _integer_sum_facts(search: Search, total: Term) -> Premises:
    """That a sum of integers is whole, and lies between what the least and the greatest term would add up to."""
    variables = shared_indices([total])
    body = body_of(total, variables)
    if body.op != "real":
        return ()
    facts = [search.proof.add("whole", total, bound=variables)]
    for sign, end in zip((1, -1), bounds(body.args[0]), strict=True):
        if abs(end) < inf:
            limit = const(int(end), "real")
            surplus = sum_over(variables, (body - limit) * sign)
            facts.append(search.proof.add("dominate", TRUE, surplus, *[lift(0)] * len(variables), bound=variables))
            facts.append(search.proof.add("linear", TRUE, limit, ONE, total, ONE * sign, surplus, bound=variables))
    return tuple(facts)


def integer_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Reads an integer sum that cannot wrap around as the same sum of reals, as for a quantised convolution."""
    for atom in atoms(difference):
        if atom.op != "real" or atom.args[0].op not in ("wrap", "floor"):
            continue
        totals = closed_parts([atom], "sum")
        facts = tuple(fact for total in totals for fact in _integer_sum_facts(search, total))
        (inner,) = atom.args[0].args
        value = to_real(inner) if inner.sort == "int" else inner
        premises = search.ask(equal(atom, value), case, facts) if facts else None
        if premises is not None:
            return search.substituted(difference, {atom: (value, premises)})
    return None
