"""Chooses the indices at which to compare a search for the best index with its rivals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from onnxproof.algebra.rewriting import parts_at, substitute
from onnxproof.algebra.terms import TRUE, Term, lift, subterms
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.search import Case, Search

MOST_PAIRED = 8  # Applications of one function, or searches, that are related pairwise.
SHORT = 32  # A range whose every index may be tried.
_MOST_TRIES = 24
_DEEPEST = 3

Try = tuple[Term, Term]  # A search, and an index that it must not have overlooked.


def visible(terms: Sequence[Term]) -> list[Term]:
    """The subterms that the solver sees, innermost first."""
    return list(subterms(terms, under_binders=False))[::-1]


def _searches_in(terms: Sequence[Term]) -> list[Term]:
    return [part for part in visible(terms) if part.op == "best"]


def side_by_side(search: Search, seen: Sequence[Term]) -> Premises:
    """Each search, tried at its own result and at those of the others."""
    found = [part for part in seen if part.op == "best"][:MOST_PAIRED]
    variables = [part for part in seen if part.op == "var"]
    tries: list[Try] = []
    for best in found:
        extent = best.args[0]
        every = extent.is_const and extent.data <= (SHORT if search.unroll or best.args[1] is not TRUE else 0)
        own = map(lift, range(extent.data)) if every else (lift(0), *(v for v in variables if v.args[0] is extent))
        tries += [(best, i) for i in own]
        k = indices.fresh(extent, best, *variables)
        demands = (p.args for p in visible(parts_at(best, k)[:1]) if p.op == "eq" and p.args[0].sort == "int")
        tries += [(best, i) for i in indices.solve([k], [(a - b, lift(0)) for a, b in demands]).values()]
    for best, other in permutations(found, 2):
        tries += [(best, other)] * (best.args[0] is other.args[0])
        k = indices.fresh(best.args[0], best, other, *variables)
        for part, other_part in zip(parts_at(best, k), parts_at(other, other), strict=True):
            solved = indices.solve([k], indices.read_equations(part, other_part) or [])
            tries += [(best, i) for i in solved.values()]
    return tuple(search.book.add("best", best, i) for best, i in dict.fromkeys(tries))


def _reads(terms: Sequence[Term]) -> list[Term]:
    return [part for part in visible(terms) if part.op == "read" and part.sort == "real" and part.data.kind == "value"]


def _nests(best: Term, avoid: Sequence[Term], depth: int = _DEEPEST) -> Iterator[tuple[list[Try], Term]]:
    """Each element that a search ranks, with the searches on the way to it, each at a variable of its own."""
    k = indices.fresh(best.args[0], best, *avoid)
    score = parts_at(best, k)[1]
    yield from (([(best, k)], read) for read in _reads([score]) if not _searches_in([read]))
    for inner in _searches_in([score]) if depth > 1 else ():
        yield from (([(best, k), *path], read) for path, read in _nests(inner, [*avoid, k], depth - 1))


def _reaching(best: Term, target: Term) -> Iterator[Try]:
    """The indices at which a search, and those within it, come to rank the target."""
    for path, read in _nests(best, [target]):
        if read.data is target.data:
            unknowns = [k for _, k in path]
            solved = indices.solve(unknowns, list(zip(read.args, target.args, strict=True)), share=True)
            if len(solved) == len(unknowns):
                yield from ((substitute(search, solved), solved[k]) for search, k in path)


def at_each_other(search: Search, claim: Term, case: Case) -> Premises:
    """Nested searches, each tried at the element that another has found."""
    found = _searches_in([claim])
    targets = [read for read in _reads([claim]) if _searches_in([read])]
    pairs = ((best, target) for target in targets for best in found if best not in _searches_in([target]))
    tries = list(islice(dict.fromkeys(one for pair in pairs for one in _reaching(*pair)), _MOST_TRIES))
    if not tries:
        return ()
    succeed = sum((search.holds(best >= 0, case) or () for best in found), Premises())
    return succeed + tuple(search.book.add("best", best, i) for best, i in [*tries, *zip(found, found, strict=True)])
