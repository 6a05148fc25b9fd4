"""The rules of inference. Each gives a conclusion and, unless it is an axiom, a premise for the solver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxproof.algebra.rewriting import Rewriter, parts_at, substitute, sum_over
from onnxproof.algebra.scalars import all_of, equal, floor, implies, in_range, ite, maximum, minimum, to_real
from onnxproof.algebra.terms import TRUE, Term, const, expect, lift
from onnxproof.kernel.axioms import AXIOMS
from onnxproof.kernel.steps import Fact, Lemma, Refused

MOST_UNROLLED = 512


@dataclass(frozen=True)
class Inference:
    """The conclusion holds if the premise does, at every value of the lemma's bound variables."""

    conclusion: Term
    premise: Term = TRUE


def instance(fact: Fact, values: Sequence[Term]) -> Term:
    expect("int", *values)
    chosen = dict(zip(fact.variables, values, strict=True))
    inside = all_of(in_range(value, variable.args[0]) for variable, value in chosen.items() if value is not variable)
    return implies(inside, substitute(fact.claim, chosen))


def body_of(total: Term, variables: Sequence[Term]) -> Term:
    """The body of nested sums, at variables of their extents."""
    for variable in variables:
        if total.op != "sum" or total.args[0] is not variable.args[0]:
            raise Refused("not a sum over the range of the bound variable")
        (total,) = parts_at(total, variable)
    return total


def _independent(variables: Sequence[Term], *terms: Term) -> None:
    if any(not term.free.isdisjoint(variables) for term in terms):
        raise Refused("a term depends on an index that it must be independent of")


def solve(lemma: Lemma) -> Inference:
    """terms: a claim, which the solver shows from the citations."""
    (claim,) = lemma.terms
    return Inference(claim, claim)


def axiom(lemma: Lemma) -> Inference:
    """name: an axiom. terms: its operands."""
    expect("real", *lemma.terms)
    return Inference(AXIOMS[lemma.name](*lemma.terms))


def linear(lemma: Lemma) -> Inference:
    """terms: guard, e, then pairs c, Σf. If c₀·f₀ = c₁·f₁ + ... + e at each index, the sums agree, with n·e for e."""
    guard, rest, *pairs = lemma.terms
    _independent((*lemma.bound, *lemma.onto), *lemma.terms)
    length = lift(1)
    for variable in lemma.bound:
        length = length * maximum(variable.args[0], 0)
    sums = [c * total for c, total in zip(pairs[::2], pairs[1::2], strict=True)]
    bodies = [c * body_of(total, lemma.bound) for c, total in zip(pairs[::2], pairs[1::2], strict=True)]
    return Inference(
        implies(guard, equal(sums[0], sum(sums[1:], to_real(length) * rest))),
        implies(guard, equal(bodies[0], sum(bodies[1:], rest))),
    )


def _maps(lemma: Lemma) -> tuple[dict[Term, Term], dict[Term, Term]]:
    maps, split = lemma.terms[3:], len(lemma.bound)
    expect("int", *maps)
    return dict(zip(lemma.bound, maps[:split], strict=True)), dict(zip(lemma.onto, maps[split:], strict=True))


def _returns(there: dict[Term, Term], back: dict[Term, Term]) -> Term:
    inside = all_of(in_range(value, variable.args[0]) for variable, value in there.items())
    return inside & all_of(equal(substitute(value, there), variable) for variable, value in back.items())


def reindexed(lemma: Lemma) -> Term:
    """The sum over the `onto` indices, whose terms are 0 except where the support lands."""
    (_, support, body), (backward, forward) = lemma.terms[:3], _maps(lemma)
    hit = _returns(backward, forward) & substitute(support, backward)
    return sum_over(lemma.onto, ite(hit, substitute(body, backward), 0))


def reindex(lemma: Lemma) -> Inference:
    """terms: guard, support, body, the bound indices from the `onto` ones, and those from the bound ones.

    A sum over its support may run over other indices, if the support maps into their range and back to itself.
    This swaps, splits, merges, shifts and restricts sums. With no index on one side, it has a single term.
    """
    (guard, support, body), (backward, forward) = lemma.terms[:3], _maps(lemma)
    _independent(lemma.onto, guard, support, body, *forward.values())
    _independent(lemma.bound, guard, *backward.values())
    same = equal(sum_over(lemma.bound, ite(support, body, 0)), reindexed(lemma))
    return Inference(implies(guard, same), implies(guard & support, _returns(forward, backward)))


def dominate(lemma: Lemma) -> Inference:
    """terms: guard, a sum, an index. A sum of terms that are not negative is at least 0, and at least each term."""
    guard, total, *index = lemma.terms
    _independent((*lemma.bound, *lemma.onto), *lemma.terms)
    body = body_of(total, lemma.bound)
    return Inference(
        implies(guard, (total >= 0) & instance(Fact(lemma.bound, total >= body), index)), implies(guard, body >= 0)
    )


def count(lemma: Lemma) -> Inference:
    """terms: guard, a sum, c, low, high. A sum whose terms are c from `low` up to `high`, and else 0, counts them."""
    (guard, total, value, low, high), (k,) = lemma.terms, lemma.bound
    _independent((k, *lemma.onto), *lemma.terms)
    length = maximum(minimum(high, k.args[0]) - maximum(low, 0), 0)
    return Inference(
        implies(guard, equal(total, to_real(length) * value)),
        implies(guard, equal(body_of(total, [k]), ite((low <= k) & (k < high), value, 0))),
    )


def whole(lemma: Lemma) -> Inference:
    """terms: a sum. A sum of whole numbers is a whole number."""
    (total,) = lemma.terms
    _independent((*lemma.bound, *lemma.onto), total)
    body = body_of(total, lemma.bound)
    return Inference(equal(to_real(floor(total)), total), equal(to_real(floor(body)), body))


def best(lemma: Lemma) -> Inference:
    """terms: a `best`, and an index. It is a guarded index if it is one at all, and no guarded index beats it."""
    chosen, other = lemma.terms
    if chosen.op != "best":
        raise Refused("not a search for the best index")
    extent, (own_guard, own_score), (guard, score) = chosen.args[0], parts_at(chosen, chosen), parts_at(chosen, other)
    wins = (chosen >= 0) & (score <= own_score) & implies(own_score <= score, chosen <= other)
    return Inference(
        implies(chosen >= 0, (chosen < extent) & own_guard) & implies(in_range(other, extent) & guard, wins)
    )


def replace(term: Term, old: Term, new: Term) -> Term:
    """Leaves the extents of variables alone: with another term there, each would be another variable."""

    def is_kept(part: Term) -> bool:
        return part is not old and (part.op == "var" or not old.symbols <= part.symbols)

    return Rewriter(lambda part: new if part is old else part, skip=is_kept)(term)


def substitution(lemma: Lemma) -> Inference:
    """terms: old, new, a term. Equals may be put for equals, inside reductions too."""
    old, new, term = lemma.terms
    return Inference(implies(equal(old, new), equal(term, replace(term, old, new))))


def _places(extent: Term) -> list[Term]:
    if not extent.is_const or extent.data > MOST_UNROLLED:
        raise Refused("only a short static range can be unrolled")
    return [lift(place) for place in range(extent.data)]


def unroll_sum(lemma: Lemma) -> Inference:
    """terms: a sum. It equals its terms, written out."""
    (total,) = lemma.terms
    if total.op != "sum":
        raise Refused("not a sum")
    return Inference(equal(total, sum((parts_at(total, k)[0] for k in _places(total.args[0])), const(0, "real"))))


def unroll_index(lemma: Lemma) -> Inference:
    """terms: a claim, and a variable of it. The claim holds if it does at each value of the variable."""
    claim, variable = lemma.terms
    if variable.op != "var":
        raise Refused("not a variable")
    return Inference(claim, all_of(substitute(claim, {variable: k}) for k in _places(variable.args[0])))


RULES: dict[str, Callable[[Lemma], Inference]] = {
    rule.__name__: rule
    for rule in (solve, axiom, linear, reindex, dominate, count, whole, best, substitution, unroll_sum, unroll_index)
}
