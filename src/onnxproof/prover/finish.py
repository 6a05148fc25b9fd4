"""Hands a claim to the solver, with more and more of what is known of the functions and reductions in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.scalars import implies
from onnxproof.algebra.terms import BINDERS, NEGATIVE, TRUE, Term, lift, subterms
from onnxproof.kernel.axioms import AXIOMS
from onnxproof.prover import indices
from onnxproof.prover.book import Support, Use
from onnxproof.prover.congruence import closed_parts, equal_pairs
from onnxproof.prover.constants import stored_fact
from onnxproof.prover.counting import counted
from onnxproof.prover.givens import relevant_givens
from onnxproof.prover.search import Case, Search

_MOST_PAIRED = 8  # Applications of one function, or searches, that are related pairwise.
_SHORT = 32  # A range whose every index may be tried.


def finish(search: Search, claim: Term, case: Case) -> Support | None:
    # Rounding in the samples can upset an equality of reals, so only other claims are dismissed by them.
    delicate = any(part.op in ("eq", "le") and part.args[0].sort == "real" for part in subterms([claim]))
    if not delicate and False in case.points.truths(claim):
        return None
    tried: list[Support] = []
    for support in _ever_more(search, claim, case):
        if support not in tried:
            tried.append(support)
            found = search.ask(claim, case, support)
            if found is not None:
                return found
    found = stored_fact(search, claim, case)
    return _unrolled(search, claim, case) if found is None and search.unroll else found


def _visible(terms: Sequence[Term]) -> list[Term]:
    """The subterms that the solver sees, innermost first."""
    return list(subterms(terms, under_binders=False))[::-1]


def _ever_more(search: Search, claim: Term, case: Case) -> Iterator[Support]:
    terms = [claim, *case.conditions]
    counts = sum((found[1] for part in closed_parts(terms, "sum") if (found := counted(search, part, case))), Support())
    support = counts + relevant_givens(search, [*terms, *(use.claim for use in counts)])
    visible = _visible(terms)
    if not any(
        part.op in ("apply", *BINDERS) or (part.op == "read" and part.data.kind == "stored") for part in visible
    ):
        yield support
        return
    support += _already_shown(search, visible, case) + _congruences(search, visible, case)
    yield support
    support += _function_laws(search, visible) + _sum_bounds(search, visible, case)
    yield support
    searches = _searches(search, visible)
    if searches:
        visible = _visible([*terms, *(use.claim for use in searches)])
        inner = _searches(search, visible) if sum(part.op == "best" for part in visible) <= _MOST_PAIRED else ()
        visible = _visible([*terms, *(use.claim for use in searches + inner)])
        givens = relevant_givens(search, visible)
        yield (
            support + searches + inner + givens + _congruences(search, visible, case) + _function_laws(search, visible)
        )


def _already_shown(search: Search, visible: Sequence[Term], case: Case) -> Support:
    seen = set(visible)
    shown = (
        result
        for (claim, where), result in search.results.items()
        if result and claim.op == "eq" and where in (case, search.anywhere)
        if any(side in seen and not side.is_const for side in claim.args)
        if all(
            value.free <= frozenset[Term]().union(*(part.free for part in visible))
            for use in result
            for value in use.values
        )
    )
    return sum(shown, ())


def _congruences(search: Search, visible: Sequence[Term], case: Case) -> Support:
    """Equalities that the solver cannot see: of reductions, of stored tensors, of operands that need algebra."""
    hidden = (
        p for p in visible if p.op in ("apply", *BINDERS) or (p.op == "read" and p.data.kind in ("stored", "use"))
    )
    return sum((support for _, support in equal_pairs(search, hidden, case).values()), ())


def _function_laws(search: Search, visible: Sequence[Term]) -> Support:
    laws: list[Use] = []
    calls: dict[str, list[Term]] = {}
    for part in visible:
        if part.op == "apply":
            calls.setdefault(part.data, []).append(part)
            names = [part.data, f"{part.data}_whole", "pythagoras" if part.data == "sin" else ""]
            laws += [search.book.axiom(name, *part.args) for name in names if name in AXIOMS]
    for name, found in calls.items():
        if f"{name}_increasing" in AXIOMS and len(found) <= _MOST_PAIRED:
            laws += [search.book.axiom(f"{name}_increasing", *a.args, *b.args) for a, b in combinations(found, 2)]
    return tuple(laws)


def _sum_bounds(search: Search, visible: Sequence[Term], case: Case) -> Support:
    """That a sum of terms which are not negative is at least its first term, and those at the claim's indices."""
    found: list[Use] = []
    variables = [part for part in visible if part.op == "var"]
    for total in [part for part in visible if part.op == "sum"][:_MOST_PAIRED]:
        k = indices.fresh(total.args[0], total, case.guard, *variables)
        (body,) = parts_at(total, k)
        if signs(body) & NEGATIVE and False in case.points.truths(body >= 0):
            continue
        support = search.holds(body >= 0, case)
        for i in (lift(0), *(v for v in variables if v.args[0] is k.args[0])) if support is not None else ():
            found.append(search.book.add("dominate", case.guard, total, i, bound=[k], support=support or ()))
    return tuple(found)


def _searches(search: Search, visible: Sequence[Term]) -> Support:
    """Each search for a best index, tried at its own result and at those of the others."""
    found = [part for part in visible if part.op == "best"][:_MOST_PAIRED]
    variables = [part for part in visible if part.op == "var"]
    tries: list[tuple[Term, Term]] = []
    for best in found:
        extent = best.args[0]
        every = extent.is_const and extent.data <= (_SHORT if search.unroll or best.args[1] is not TRUE else 0)
        own = map(lift, range(extent.data)) if every else (lift(0), *(v for v in variables if v.args[0] is extent))
        tries += [(best, i) for i in own]
        k = indices.fresh(extent, best, *variables)
        demands = (p.args for p in _visible(parts_at(best, k)[:1]) if p.op == "eq" and p.args[0].sort == "int")
        tries += [(best, i) for i in indices.solve([k], [(a - b, lift(0)) for a, b in demands]).values()]
    for best, other in permutations(found, 2):
        tries += [(best, other)] * (best.args[0] is other.args[0])
        k = indices.fresh(best.args[0], best, other, *variables)
        for part, other_part in zip(parts_at(best, k), parts_at(other, other), strict=True):
            solved = indices.solve([k], indices.read_equations(part, other_part) or [])
            tries += [(best, i) for i in solved.values()]
    return tuple(search.book.add("best", best, i) for best, i in dict.fromkeys(tries))


def _unrolled(search: Search, claim: Term, case: Case) -> Support | None:
    short = [p for p in subterms([claim]) if p.op == "var" and p.args[0].is_const and p.args[0].data <= _SHORT]
    if not short:
        return None
    guarded, variable = implies(case.guard, claim), short[0]
    each = (substitute(guarded, {variable: lift(k)}) for k in range(variable.args[0].data))
    support = search.all_hold(each, search.anywhere)
    return None if support is None else (search.book.add("unroll_index", guarded, variable, support=support),)
