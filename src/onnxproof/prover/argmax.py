"""Chooses the instances of the rule `best`, which says that no index beats an argmax, for the solver to be told."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.terms import TRUE, Term, lift, subterms
from onnxproof.goals.limits import DEEPEST_ARGMAX, LONGEST_ENUMERATED_RANGE, MOST_ARGMAX_RIVALS, MOST_PAIRED
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.search import Case, Search

Rival = tuple[Term, Term]  # An argmax, and an index whose score does not beat it.


def visible(terms: Sequence[Term]) -> list[Term]:
    """The subterms that the solver sees, innermost first."""
    return list(subterms(terms, under_binders=False))[::-1]


def _argmaxes_in(terms: Sequence[Term]) -> list[Term]:
    return [part for part in visible(terms) if part.op == "best"]


def _own_rivals(search: Search, argmax: Term, variables: Sequence[Term]) -> list[Term]:
    """Every index of a short range, or else 0 and the claim's variables; and any index that the guard asks for."""
    extent = argmax.args[0]
    is_short = extent.is_const and extent.data <= LONGEST_ENUMERATED_RANGE
    if is_short and (search.unroll or argmax.args[1] is not TRUE):
        rivals = [lift(place) for place in range(extent.data)]
    else:
        rivals = [lift(0), *(v for v in variables if v.args[0] is extent)]
    k = indices.fresh(extent, argmax, *variables)
    demands = (p.args for p in visible(parts_at(argmax, k)[:1]) if p.op == "eq" and p.args[0].sort == "int")
    return rivals + list(indices.solve([k], [(a - b, lift(0)) for a, b in demands]).values())


def pairwise_comparisons(search: Search, seen: Sequence[Term]) -> Premises:
    """Compares each argmax with what the others found: `max x` and `max exp(x)` then bound each other."""
    found = [part for part in seen if part.op == "best"][:MOST_PAIRED]
    variables = [part for part in seen if part.op == "var"]
    rivals = [(argmax, i) for argmax in found for i in _own_rivals(search, argmax, variables)]
    for argmax, other in permutations(found, 2):
        if argmax.args[0] is other.args[0]:
            rivals.append((argmax, other))
        k = indices.fresh(argmax.args[0], argmax, other, *variables)
        for part, other_part in zip(parts_at(argmax, k), parts_at(other, other), strict=True):
            solved = indices.solve([k], indices.read_equations(part, other_part) or [])
            rivals += [(argmax, i) for i in solved.values()]
    return tuple(search.proof.add("best", argmax, i) for argmax, i in dict.fromkeys(rivals))


def _reads(terms: Sequence[Term]) -> list[Term]:
    return [part for part in visible(terms) if part.op == "read" and part.sort == "real" and part.data.kind == "value"]


def _ranked(argmax: Term, avoid: Sequence[Term], depth: int = DEEPEST_ARGMAX) -> Iterator[tuple[list[Rival], Term]]:
    """Each element that an argmax ranks, with the argmaxes on the way to it, each at a variable of its own."""
    k = indices.fresh(argmax.args[0], argmax, *avoid)
    score = parts_at(argmax, k)[1]
    yield from (([(argmax, k)], read) for read in _reads([score]) if not _argmaxes_in([read]))
    if depth > 1:
        for inner in _argmaxes_in([score]):
            yield from (([(argmax, k), *path], read) for path, read in _ranked(inner, [*avoid, k], depth - 1))


def _reaching(argmax: Term, target: Term) -> Iterator[Rival]:
    """The indices at which an argmax, and those within it, come to rank the target."""
    for path, read in _ranked(argmax, [target]):
        if read.data is target.data:
            unknowns = [k for _, k in path]
            solved = indices.solve(unknowns, list(zip(read.args, target.args, strict=True)), share=True)
            if len(solved) == len(unknowns):
                yield from ((substitute(step, solved), solved[k]) for step, k in path)


def nested_comparisons(search: Search, claim: Term, case: Case) -> Premises:
    """The same for argmaxes within each other: a maximum of block maxima is at least the element that another found."""
    found = _argmaxes_in([claim])
    targets = [read for read in _reads([claim]) if _argmaxes_in([read])]
    pairs = ((argmax, target) for target in targets for argmax in found if argmax not in _argmaxes_in([target]))
    rivals = list(islice(dict.fromkeys(one for pair in pairs for one in _reaching(*pair)), MOST_ARGMAX_RIVALS))
    if not rivals:
        return ()
    succeed = tuple(use for argmax in found for use in search.holds(argmax >= 0, case) or ())
    rivals += [(argmax, argmax) for argmax in found]
    return succeed + tuple(search.proof.add("best", argmax, i) for argmax, i in rivals)
