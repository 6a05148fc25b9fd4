"""Instances of the left model's run conditions, and of the user's assumptions, that may bear on a claim."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.terms import Term, lift, subterms
from onnxproof.prover import indices
from onnxproof.prover.proof_builder import Instance, Premises
from onnxproof.prover.search import Search


def _reads(terms: Sequence[Term]) -> list[Term]:
    return [t for t in subterms(terms, under_binders=False) if t.op == "read" and t.data.kind in ("value", "stored")]


def _floors(terms: Sequence[Term]) -> set[Term]:
    """The sizes that are computed in floats, of which the facts about sizes say nothing."""
    parts = (t for t in subterms(terms, under_binders=False) if t.op == "floor")
    return {part for part in parts if not any(symbol.depends_on_data for symbol in part.symbols)}


def relevant_givens(search: Search, terms: Sequence[Term]) -> Premises:
    """Each given at the indices where the terms read its tensors: `0 ≤ ids[j] < 100` at `j = i + 1`."""
    found: dict[Instance, None] = {}
    if not search.givens:
        return ()
    wanted, floors = _reads(terms), _floors(terms)
    for given in search.givens:
        if floors and not given.values and not floors.isdisjoint(_floors([given.claim])):
            found[given] = None
        for own in _reads([given.claim]):
            for read in wanted:
                if read.data is own.data:
                    # The given's variables may be the claim's too, so they are solved for under other names.
                    fresh = indices.fresh_for((v.args[0] for v in given.values), *terms, *given.values)
                    names = dict(zip(given.values, fresh, strict=True))
                    equations = [(substitute(i, names), j) for i, j in zip(own.args, read.args, strict=True)]
                    solved = indices.solve(list(names.values()), equations)
                    # A variable that no index determines, such as a loop's round, is the claim's if that has it too.
                    shared = {v: v if any(v in term.free for term in terms) else lift(0) for v in names}
                    found[given.at({v: solved.get(name, shared[v]) for v, name in names.items()})] = None
    return tuple(found)
