"""Hands a claim to the solver, with more and more of what is known of the functions and reductions in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod

from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.scalars import all_of, equal, implies
from onnxproof.algebra.terms import BINDERS, NEGATIVE, Term, lift, subterms
from onnxproof.kernel.axioms import AXIOMS
from onnxproof.prover import indices
from onnxproof.prover.congruence import closed_parts, equal_pairs
from onnxproof.prover.constants import only_stored, stored_fact
from onnxproof.prover.counting import counted
from onnxproof.prover.givens import relevant_givens
from onnxproof.prover.maxima import MOST_PAIRED, SHORT, at_each_other, side_by_side, visible
from onnxproof.prover.proof_builder import Instance, Premises
from onnxproof.prover.ring import NOUGHT, is_data
from onnxproof.prover.search import Case, Search

_TANGLED = 6
_MOST_EVALUATED = 1 << 24


def finish(search: Search, claim: Term, case: Case) -> Premises | None:
    # Rounding in the samples can upset an equality of reals, so only other claims are dismissed by them.
    delicate = any(part.op in ("eq", "le") and part.args[0].sort == "real" for part in subterms([claim]))
    if not delicate and False in case.points.truths(claim):
        return None
    if (found := _by_evaluation(search, claim, case)) is not None:
        return found
    tried: list[Premises] = []
    for support in _ever_more(search, claim, case):
        if support not in tried:
            tried.append(support)
            found = search.ask(claim, case, support)
            if found is not None:
                return found
    found = stored_fact(search, claim, case)
    return _unrolled(search, claim, case) if found is None and search.unroll else found


def _by_evaluation(search: Search, claim: Term, case: Case) -> Premises | None:
    """A tangle of digits or searches, over static indices and stored tensors alone, is a constant fact."""
    tangles = sum(3 if part.op == "best" else part.op in ("div", "mod") for part in subterms([claim]))
    if tangles < _TANGLED or not only_stored(claim) or prod(v.args[0].data for v in claim.free) > _MOST_EVALUATED:
        return None
    fact = implies(all_of(c for c in case.conditions if only_stored(c) and c.free <= claim.free), claim)
    if not is_decidable(fact) or False in search.anywhere.points.truths(fact):
        return None
    return (search.book.add("stored", fact),)


def _ever_more(search: Search, claim: Term, case: Case) -> Iterator[Premises]:
    terms = [claim, *case.conditions]
    counts = sum(
        (found[1] for part in closed_parts(terms, "sum") if (found := counted(search, part, case))), Premises()
    )
    support = counts + relevant_givens(search, [*terms, *(use.claim for use in counts)])
    seen = visible(terms)
    if not any(part.op in ("apply", *BINDERS) or (part.op == "read" and part.data.kind == "stored") for part in seen):
        yield support
        return
    support += _already_shown(search, seen, case) + _congruences(search, seen, case)
    yield support
    if comparisons := _same_comparisons(search, seen, case):
        yield support + comparisons
    support += _function_laws(search, seen) + _sum_bounds(search, seen, case)
    yield support
    if nested := at_each_other(search, claim, case):
        yield support + nested
    searches = side_by_side(search, seen)
    if searches:
        seen = visible([*terms, *(use.claim for use in searches)])
        inner = side_by_side(search, seen) if sum(part.op == "best" for part in seen) <= MOST_PAIRED else ()
        seen = visible([*terms, *(use.claim for use in searches + inner)])
        givens = relevant_givens(search, seen)
        yield (support + searches + inner + givens + _congruences(search, seen, case) + _function_laws(search, seen))


def _already_shown(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    present = set(seen)
    shown = (
        result
        for (claim, where), result in search.results.items()
        if result and claim.op == "eq" and where in (case, search.anywhere)
        if any(side in present and not side.is_const for side in claim.args)
        if all(
            value.free <= frozenset[Term]().union(*(part.free for part in seen))
            for use in result
            for value in use.values
        )
    )
    return sum(shown, ())


def _congruences(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """Equalities that the solver cannot see: of reductions, of stored tensors, of operands that need algebra."""
    hidden = (
        p for p in seen if p.op in ("apply", *BINDERS) or (p.op == "read" and p.data.kind in ("stored", "constant_use"))
    )
    return sum((support for _, support in equal_pairs(search, hidden, case).values()), ())


def _same_comparisons(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """Many comparisons through a monotonic function are too much for one query, so each is paired on its own."""
    about: dict[tuple[str, frozenset[Term]], list[Term]] = {}
    for part in seen:
        if part.op in ("le", "eq") and part.args[0].sort == "real":
            reads = frozenset(t for t in subterms([part], under_binders=False) if t.op == "read" and is_data(t))
            about.setdefault((part.op, reads), []).append(part)
    pairs = [found for found in about.values() if len(found) == 2 and case.points.alike(found[0], found[1])]
    return (search.all_hold((equal(a, b) for a, b in pairs), case) or ()) if len(pairs) > 2 else ()


def _function_laws(search: Search, seen: Sequence[Term]) -> Premises:
    laws: list[Instance] = []
    calls: dict[str, list[Term]] = {}
    for part in seen:
        if part.op == "apply":
            calls.setdefault(part.data, []).append(part)
            names = [part.data, f"{part.data}_whole", "pythagoras" if part.data == "sin" else ""]
            laws += [search.book.axiom(name, *part.args) for name in names if name in AXIOMS]
    for name, found in calls.items():
        if f"{name}_increasing" in AXIOMS and len(found) <= MOST_PAIRED:
            operands = [call.args[0] for call in found] + [NOUGHT] * (len(found) == 1)  # One alone meets a threshold.
            laws += [search.book.axiom(f"{name}_increasing", a, b) for a, b in combinations(operands, 2)]
    return tuple(laws)


def _sum_bounds(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """That a sum of terms which are not negative is at least its first term, and those at the claim's indices."""
    found: list[Instance] = []
    variables = [part for part in seen if part.op == "var"]
    for total in [part for part in seen if part.op == "sum"][:MOST_PAIRED]:
        k = indices.fresh(total.args[0], total, case.guard, *variables)
        (body,) = parts_at(total, k)
        if signs(body) & NEGATIVE and False in case.points.truths(body >= 0):
            continue
        support = search.holds(body >= 0, case)
        for i in (lift(0), *(v for v in variables if v.args[0] is k.args[0])) if support is not None else ():
            found.append(search.book.add("dominate", case.guard, total, i, bound=[k], support=support or ()))
    return tuple(found)


def _unrolled(search: Search, claim: Term, case: Case) -> Premises | None:
    short = [p for p in subterms([claim]) if p.op == "var" and p.args[0].is_const and p.args[0].data <= SHORT]
    if not short:
        return None
    guarded, variable = implies(case.guard, claim), short[0]
    each = (substitute(guarded, {variable: lift(k)}) for k in range(variable.args[0].data))
    support = search.all_hold(each, search.anywhere)
    return None if support is None else (search.book.add("unroll_index", guarded, variable, support=support),)
