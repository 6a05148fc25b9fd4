"""Hands a claim to the solver, with more and more of what is known of the functions and reductions in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod

from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.scalars import all_of, equal, implies
from onnxproof.algebra.terms import BINDERS, NEGATIVE, TRUE, Term, lift, subterms
from onnxproof.goals.limits import (
    FEWEST_DIVISIONS_TO_EVALUATE,
    LONGEST_ENUMERATED_RANGE,
    MOST_EVALUATED_INDICES,
    MOST_PAIRED,
)
from onnxproof.kernel.axioms import AXIOMS
from onnxproof.kernel.rules import replace
from onnxproof.prover import indices
from onnxproof.prover.argmax import nested_comparisons, pairwise_comparisons, visible
from onnxproof.prover.congruence import closed_parts, equal_pairs
from onnxproof.prover.constants import only_stored, stored_fact
from onnxproof.prover.counting import counted
from onnxproof.prover.factoring import factored_comparisons
from onnxproof.prover.givens import relevant_givens
from onnxproof.prover.proof_builder import Instance, Premises
from onnxproof.prover.relations import seeming_combinations
from onnxproof.prover.ring import NOUGHT, is_data
from onnxproof.prover.search import Case, Search


def finish(search: Search, claim: Term, case: Case) -> Premises | None:
    """Shows a claim to which no move applies: an index fact, a sign, or the kinds of two floats."""
    # Rounding in the samples can upset an equality of reals, so only other claims are dismissed by them.
    compares_reals = any(part.op in ("eq", "le") and part.args[0].sort == "real" for part in subterms([claim]))
    if not compares_reals and False in case.points.truths(claim):
        return None
    if (found := _by_evaluation(search, claim, case)) is not None:
        return found
    if (found := _by_equal_weights(search, claim, case)) is not None:
        return found
    tried: list[Premises] = []
    for premises in _growing_premises(search, claim, case):
        if premises not in tried:
            tried.append(premises)
            found = search.ask(claim, case, premises)
            if found is not None:
                return found
    found = stored_fact(search, claim, case)
    return _unrolled(search, claim, case) if found is None and search.unroll else found


def _by_evaluation(search: Search, claim: Term, case: Case) -> Premises | None:
    """A claim with many `div`, `mod` or argmax terms, on static indices and stored tensors, is left to numpy."""
    operations = [part.op for part in subterms([claim])]
    divisions = operations.count("div") + operations.count("mod") + 3 * operations.count("best")
    if divisions < FEWEST_DIVISIONS_TO_EVALUATE or not only_stored(claim):
        return None
    if prod(v.args[0].data for v in claim.free) > MOST_EVALUATED_INDICES:
        return None
    fact = implies(all_of(c for c in case.conditions if only_stored(c) and c.free <= claim.free), claim)
    if not is_decidable(fact) or False in search.anywhere.points.truths(fact):
        return None
    return (search.proof.add("stored", fact),)


def _by_equal_weights(search: Search, claim: Term, case: Case) -> Premises | None:
    """A claim whose sides differ only in copies of a stored tensor. Products around them defeat the solver."""
    weights = [p for p in visible([claim]) if p.op == "read" and p.sort == "real" and p.data.kind != "value"]
    if len(weights) < 2 or not is_data(claim):
        return None
    premises, rest = Premises(), claim
    for weight, (other, why) in equal_pairs(search, weights, case).items():
        premises += (*why, search.proof.add("substitution", weight, other, rest))
        rest = replace(rest, weight, other)
    return search.lemma(claim, case, premises) if rest is TRUE else None


def _growing_premises(search: Search, claim: Term, case: Case) -> Iterator[Premises]:
    """The premises to try in turn, from none to all that is known."""
    terms = [claim, *case.conditions]
    counts = sum(
        (found[1] for part in closed_parts(terms, "sum") if (found := counted(search, part, case))), Premises()
    )
    premises = counts + relevant_givens(search, [*terms, *(use.claim for use in counts)])
    seen = visible(terms)
    if not any(part.op in ("apply", *BINDERS) or (part.op == "read" and part.data.kind == "stored") for part in seen):
        yield premises
        return
    premises += _already_shown(search, seen, case) + _congruences(search, seen, case)
    yield premises
    if comparisons := _same_comparisons(search, seen, case):
        yield premises + comparisons
    if operands := _same_operands(search, seen, case):
        premises += operands
        yield premises
    premises += _function_laws(search, seen) + _sum_bounds(search, seen, case)
    yield premises
    if nested := nested_comparisons(search, claim, case):
        yield premises + nested
    if rivals := pairwise_comparisons(search, seen):
        more = visible([*terms, *(use.claim for use in rivals)])
        if sum(part.op == "best" for part in more) <= MOST_PAIRED:
            rivals += pairwise_comparisons(search, more)
        more = visible([*terms, *(use.claim for use in rivals)])
        known = relevant_givens(search, more) + _congruences(search, more, case) + _function_laws(search, more)
        yield premises + rivals + known
    if factored := factored_comparisons(search, visible([claim]), case):
        yield premises + factored


def _already_shown(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """The equations of this search on a term of the claim, unless they mention a variable that the claim lacks."""
    present, variables = set(seen), frozenset[Term]().union(*(part.free for part in seen))
    found = Premises()
    for (claim, where), premises in search.results.items():
        if not premises or claim.op != "eq" or where not in (case, search.anywhere):
            continue
        is_relevant = any(side in present and not side.is_const for side in claim.args)
        if is_relevant and all(value.free <= variables for use in premises for value in use.values):
            found += premises
    return found


def _same_operands(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """Equates what two floors round, or what two comparisons weigh up to a factor, where that holds a sum."""
    floored = [part.args[0] for part in seen if part.op == "floor"]
    compared = [part.args[1] - part.args[0] for part in seen if part.op == "le" and part.args[0].sort == "real"]
    premises = Premises()
    for operands in (floored, compared):
        for a, b in combinations(operands[:MOST_PAIRED], 2):
            if closed_parts([a], "sum") != closed_parts([b], "sum"):
                for combination in seeming_combinations(a, [b], case):
                    premises += search.equal(a, b * combination[b], case) or ()
    return premises


def _congruences(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """Equalities that the solver cannot see: of reductions, of stored tensors, of operands that need algebra."""
    hidden = (
        p for p in seen if p.op in ("apply", *BINDERS) or (p.op == "read" and p.data.kind in ("stored", "constant_use"))
    )
    return sum((premises for _, premises in equal_pairs(search, hidden, case).values()), ())


def _same_comparisons(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """Many comparisons through a monotonic function are too much for one query, so each is paired on its own."""
    about: dict[tuple[str, frozenset[Term]], list[Term]] = {}
    for part in seen:
        if part.op in ("le", "eq") and part.args[0].sort == "real":
            reads = frozenset(t for t in subterms([part], under_binders=False) if t.op == "read" and is_data(t))
            about.setdefault((part.op, reads), []).append(part)
    pairs = [found for found in about.values() if len(found) == 2 and case.points.alike(found[0], found[1])]
    if len(pairs) <= 2:
        return ()
    return search.all_hold((equal(a, b) for a, b in pairs), case) or ()


def _function_laws(search: Search, seen: Sequence[Term]) -> Premises:
    """The axioms on each function that the solver sees, and that it is increasing, for each two of its operands."""
    laws: list[Instance] = []
    calls: dict[str, list[Term]] = {}
    for part in seen:
        if part.op == "apply":
            calls.setdefault(part.data, []).append(part)
            names = [part.data, f"{part.data}_whole", "pythagoras" if part.data == "sin" else ""]
            laws += [search.proof.axiom(name, *part.args) for name in names if name in AXIOMS]
    for name, found in calls.items():
        if f"{name}_increasing" in AXIOMS and len(found) <= MOST_PAIRED:
            operands = [call.args[0] for call in found]
            if len(operands) == 1:
                operands.append(NOUGHT)  # Alone, it is compared with a threshold, which is mostly its value at 0.
            laws += [search.proof.axiom(f"{name}_increasing", a, b) for a, b in combinations(operands, 2)]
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
        premises = search.holds(body >= 0, case)
        if premises is None:
            continue
        for i in (lift(0), *(v for v in variables if v.args[0] is k.args[0])):
            found.append(search.proof.add("dominate", case.guard, total, i, bound=[k], premises=premises))
    return tuple(found)


def _unrolled(search: Search, claim: Term, case: Case) -> Premises | None:
    """Shows the claim at each value of its first short variable."""
    short = [
        p
        for p in subterms([claim])
        if p.op == "var" and p.args[0].is_const and p.args[0].data <= LONGEST_ENUMERATED_RANGE
    ]
    if not short:
        return None
    guarded, variable = implies(case.guard, claim), short[0]
    each = (substitute(guarded, {variable: lift(k)}) for k in range(variable.args[0].data))
    premises = search.all_hold(each, search.anywhere)
    return None if premises is None else (search.proof.add("unroll_index", guarded, variable, premises=premises),)
