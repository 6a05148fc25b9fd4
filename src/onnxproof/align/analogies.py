"""Carries a proof over to goals that differ only in their tensors and sizes, as the stages of a network do.

The kernel checks the result like any other proof. This only spares the search.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.rewriting import build
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.values import Value
from onnxproof.goals.limits import MOST_ANALOGIES
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Citation, Fact, Lemma, Proof

Leaf = Term | Symbol  # A size or a number, or a tensor.


@dataclass(frozen=True)
class Outline:
    """Unfolded goals, as their structure and, apart from it, the leaves in the order in which they appear."""

    structure: Hashable
    leaves: Sequence[Leaf]


class Analogies:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._proofs: dict[Hashable, list[tuple[Sequence[Leaf], Proof]]] = {}

    def outline(self, goals: Sequence[Fact], through: Sequence[Value], exact: Container[Symbol]) -> Outline:
        unfold = self._kernel.cuts.unfolding(through, exact)
        rows: list[Hashable] = []
        leaves: list[Leaf] = []
        places: dict[Term, int] = {}

        def visit(term: Term) -> int:
            if _is_leaf(term):  # Each time, since two sizes may be equal by chance.
                leaves.append(term)
                return -1
            if term not in places:
                data = term.data
                if term.op == "read":
                    leaves.append(data)
                    data = data.kind, data in self._kernel.cuts.chosen
                rows.append((term.op, data, *map(visit, term.args)))
                places[term] = len(rows)
            return places[term]

        roots = [visit(unfold(goal.claim)) for goal in goals]
        return Outline((*roots, *rows), leaves)

    def remember(self, outline: Outline, proof: Proof) -> None:
        if proof.lemmas and all(lemma.rule != "given" for lemma in proof.lemmas):  # A run condition is one node's own.
            known = self._proofs.setdefault(outline.structure, [])
            known[:] = [(outline.leaves, proof), *known[: MOST_ANALOGIES - 1]]

    def forget(self, outline: Outline) -> None:
        """For proofs that did not carry over. To fail costs a query, so they get no second try."""
        self._proofs.pop(outline.structure, None)

    def proof(self, outline: Outline, through: Sequence[Value]) -> Proof | None:
        for leaves, proof in self._proofs.get(outline.structure, ()):
            changes: dict[Leaf, Leaf] = {}
            if all(changes.setdefault(old, new) is new for old, new in zip(leaves, outline.leaves, strict=True)):
                try:
                    return replace(self._translated(proof, changes), through=tuple(value.id for value in through))
                except (TypeError, ValueError):  # The leaves are of other sorts.
                    continue
        return None

    def _translated(self, proof: Proof, changes: dict[Leaf, Leaf]) -> Proof:
        symbols = {old: new for old, new in changes.items() if isinstance(old, Symbol) and isinstance(new, Symbol)}
        symbols |= {old.stored: new.stored for old, new in symbols.items() if old.stored and new.stored}
        done = {old: new for old, new in changes.items() if isinstance(old, Term) and isinstance(new, Term)}

        def term(old: Term) -> Term:
            if old not in done:
                data = symbols.get(old.data, old.data) if old.op == "read" else old.data
                done[old] = old if old.is_const else build(old.op, terms(old.args), data)
            return done[old]

        def terms(old: Sequence[Term]) -> tuple[Term, ...]:
            return tuple(map(term, old))

        def cited(citations: Sequence[Citation]) -> tuple[Citation, ...]:
            return tuple(Citation(citation.lemma, terms(citation.values)) for citation in citations)

        def lemma(old: Lemma) -> Lemma:
            parts = terms(old.variables), terms(old.terms), cited(old.citations), terms(old.bound), terms(old.onto)
            return Lemma(old.rule, *parts, old.name)

        uses = ((self._kernel.context.symbols[name], value) for name, value in proof.replacements)
        replacements = tuple((symbols.get(use, use).name, term(value)) for use, value in uses)
        return Proof((), replacements, tuple(map(lemma, proof.lemmas)), tuple(map(cited, proof.citations)))


def _is_leaf(term: Term) -> bool:
    if term.sort != "int":
        return term.is_const and term.sort == "real"
    return not term.free and not term.loose_bound_depth and all(symbol.kind == "size" for symbol in term.symbols)
