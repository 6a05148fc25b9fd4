"""Moves that change the range of a sum: cut it in two, or run through it in the order of another sum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.rewriting import Rewriter, parts_at, substitute, sum_over
from onnxproof.algebra.scalars import equal, in_range, is_number, ite
from onnxproof.algebra.terms import TRUE, Term, lift, order, subterms
from onnxproof.goals.limits import LONGEST_CUT_SUM, LONGEST_PERMUTED_SUM, MOST_PAIRED, RELATION_TOLERANCE
from onnxproof.kernel.rules import reindexed
from onnxproof.prover import indices
from onnxproof.prover.congruence import closed_parts, put
from onnxproof.prover.counting import breakpoints
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms, is_data, terms_with
from onnxproof.prover.search import Case, Progress, Search
from onnxproof.prover.sums import cancel_over


def _cut(search: Search, total: Term, at: Term) -> tuple[list[Term], Premises]:
    """The sums below and from an index, each counted from 0."""
    k = indices.fresh(total.args[0], total)
    (body,) = parts_at(total, k)
    pieces, halves, premises = [], [], Premises()
    for inside, start, length in ((k < at, lift(0), at), (k >= at, at, k.args[0] - at)):
        onto = [] if is_number(length, 1) else [indices.fresh(length, total, k)]
        maps = (onto[0] + start, k - start) if onto else (start,)
        moved = search.proof.add("reindex", TRUE, inside, body, *maps, bound=[k], onto=onto)
        halves += [ONE, sum_over([k], ite(inside, body, NOUGHT))]
        pieces.append(reindexed(moved.derived.lemma))
        premises += (moved,)
    premises += (search.proof.add("linear", TRUE, NOUGHT, ONE, total, *halves, bound=[k]),)
    return pieces, search.lemma(equal(total, pieces[0] + pieces[1]), search.anywhere, premises)


def _with_cut(search: Search, difference: Poly, total: Term, at: Term) -> Progress:
    (head, tail), premises = _cut(search, total, at)
    return search.substituted(difference, {total: (head + tail, premises)})


def _totals(difference: Poly) -> list[Term]:
    return [atom for atom in atoms(difference) if atom.op == "sum" and is_data(atom)]


def cut_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Cuts a sum where its body changes, as at a concatenation's seam, or where a part of it is another sum."""
    totals = _totals(difference)
    for total in totals:
        k = indices.fresh(total.args[0], total)
        for end in breakpoints(parts_at(total, k)[0], k, under_binders=True):
            if not end.free and not end.loose_bound_depth and in_range(end - 1, k.args[0] - 1) is TRUE:
                return _with_cut(search, difference, total, end)
    for total, other in permutations(totals, 2):
        extent, length = total.args[0], other.args[0]
        if (length < extent) is not TRUE or case.vanishes(terms_with(difference, other)):
            continue
        for side, at in enumerate((length, extent - length)):
            part = search.ring.substitute(terms_with(difference, total), {total: _cut(search, total, at)[0][side]})
            if case.points.cancel([as_term(part), as_term(terms_with(difference, other))]):
                return _with_cut(search, difference, total, at)
    return None


def cut_into_copies(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Cuts a sum that cancels one of a half or a third of its length, as when a layer is widened by copying units."""
    for _, ((_, long), (_, short)) in _cancelling_pairs(difference, case):
        copies, left_over = divmod(long.args[0].data, short.args[0].data)
        if not left_over and 1 < copies <= LONGEST_CUT_SUM:
            progress = _with_cut(search, difference, long, short.args[0])
            return progress if search.zero(progress.rest, case) is not None else None
    return None


def _only_index(search: Search, body: Term, k: Term) -> tuple[Term, Premises] | None:
    """The one index at which a sum's body may be other than 0, and why: one that it tests for, or a free variable."""
    tests = [p.args for p in subterms([body], under_binders=False) if p.op == "eq" and p.args[0].sort == "int"]
    tested = indices.solve([k], [(a - b, lift(0)) for a, b in tests]).values()
    for only in [*tested, *sorted((v for v in body.free if v is not k and v.args[0] is k.args[0]), key=order)]:
        single = ite(equal(k, only), body, NOUGHT)
        found = search.equal(body, single, search.anywhere) if search.anywhere.points.alike(body, single) else None
        if found is not None:
            return only, found
    return None


def single_terms(search: Search, difference: Poly, case: Case) -> Progress | None:
    """A sum that is 0 at all but one index is that term, as with a one-hot vector or a diagonal block of a weight."""
    for total in closed_parts(atoms(difference), "sum")[-MOST_PAIRED:]:
        k = indices.fresh(total.args[0], total, case.guard)
        (body,) = parts_at(total, k)
        found = _only_index(search, body, k)
        if found is not None:
            only, premises = found
            restricted = sum_over([k], ite(equal(k, only), body, NOUGHT))
            same = search.proof.add("linear", TRUE, NOUGHT, ONE, total, ONE, restricted, bound=[k], premises=premises)
            term = search.proof.add("reindex", TRUE, equal(k, only), body, only, bound=[k])
            value = reindexed(term.derived.lemma)
            why = search.lemma(equal(total, value), search.anywhere, (same, term))
            if total in atoms(difference):
                return search.substituted(difference, {total: (value, why)})
            return put(search, difference, total, value, why)
    return None


def cut_short_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Takes the first term out of a very short sum, such as that over a softmax's two classes."""
    for total in _totals(difference):
        if total.args[0].is_const and 1 < total.args[0].data <= LONGEST_CUT_SUM:
            return _with_cut(search, difference, total, lift(1))
    return None


def _lookup(entries: Sequence[int], k: Term, start: int = 0) -> Term:
    """`entries[k]` as a term: a binary search that ends at each evenly spaced run."""
    step = entries[1] - entries[0] if len(entries) > 1 else 0
    if all(entry == entries[0] + step * place for place, entry in enumerate(entries)):
        return (k - start) * step + entries[0]
    half = len(entries) // 2
    return ite(k < start + half, _lookup(entries[:half], k, start), _lookup(entries[half:], k, start + half))


def _signatures(coefficient: Term, total: Term, case: Case) -> Array | None:
    """Sampled values of each term of the sum. Clamps are left out, as they would make many terms 0."""
    unclamped = Rewriter(
        lambda term: term.args[0] + term.args[1] if term.op in ("max", "min") and term.sort == "real" else term,
        skip=lambda term: term.sort != "real",
    )
    k = indices.fresh(total.args[0], total, coefficient)
    body = coefficient * unclamped(parts_at(total, k)[0])
    values = case.points.values(*(substitute(body, {k: lift(place)}) for place in range(k.args[0].data)))
    return None if values is None else np.stack(np.broadcast_arrays(*values, np.zeros(1))[:-1])


def _places(few: Array, many: Array) -> list[int] | None:
    """For each row of the first, its own row of the second that is like it."""
    free, found = np.ones(len(many), bool), []
    for row in few:
        with np.errstate(invalid="ignore"):  # A mask of minus infinity is like no row.
            gaps = np.where(free, np.abs(many - row).sum(axis=1), np.inf)
        found.append(int(np.argmin(gaps)))
        free[found[-1]] = False
        if not gaps[found[-1]] <= 10 * RELATION_TOLERANCE * np.abs(row).sum():
            return None
    return found


def _cancelling_pairs(difference: Poly, case: Case) -> Iterator[tuple[Poly, list[tuple[Term, Term]]]]:
    """Two sums that seem to cancel, the longer first, each with its coefficient."""
    short_enough = [t for t in _totals(difference) if t.args[0].is_const and t.args[0].data <= LONGEST_PERMUTED_SUM]
    for pair in permutations(short_enough, 2):
        parts = [terms_with(difference, total) for total in pair]
        both = parts[0] | parts[1]
        if pair[0].args[0].data >= pair[1].args[0].data and all(sum(map(m.count, pair)) == 1 for m in both):
            if case.vanishes(both):
                rests = ({tuple(a for a in m if a not in pair): c for m, c in part.items()} for part in parts)
                yield both, list(zip(map(as_term, rests), pair, strict=True))


def permute_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Drops two sums of the same terms in another order, as when channels are permuted, or pruned where they are 0."""
    for both, ((c, long), (d, short)) in _cancelling_pairs(difference, case):
        many, few = _signatures(c, long, case), _signatures(-d, short, case)
        # Costly terms are sampled at fewer points, and then the rows cannot be compared.
        places = None if many is None or few is None or many.shape[1:] != few.shape[1:] else _places(few, many)
        if places is None or places == list(range(long.args[0].data)):
            continue
        j, k = indices.fresh_for([short.args[0], long.args[0]], as_term(difference), case.guard)
        sources = dict(zip(places, range(len(places)), strict=True))
        forward, backward = _lookup(places, j), _lookup([sources.get(p, -1) for p in range(k.args[0].data)], k)
        returns = search.proof.add(
            "stored", in_range(forward, k.args[0]) & equal(substitute(backward, {k: forward}), j)
        )
        terms = (TRUE, TRUE, parts_at(short, j)[0], backward, forward)
        moved = search.proof.add("reindex", *terms, bound=[j], onto=[k], premises=[returns])
        found = cancel_over(search, [(c, long), (d, reindexed(moved.derived.lemma))], [k], case)
        if found is not None:
            return Progress({m: value for m, value in difference.items() if m not in both}, (moved, found))
    return None
