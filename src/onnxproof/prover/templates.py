"""Earlier proofs, carried over to goals that differ only in their tensors. The kernel checks each anew."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.rewriting import Rewriter
from onnxproof.algebra.terms import Symbol, Term, read, subterms
from onnxproof.kernel.steps import Citation, Fact, Proof


@dataclass(frozen=True)
class Form:
    """Goals with their tensors numbered in the order in which they appear."""

    key: Hashable
    symbols: tuple[Symbol, ...]


def form_of(goals: Sequence[Fact], state: Callable[[Symbol], Hashable]) -> Form:
    """`state` tells apart tensors that a proof would treat differently."""
    terms = {term: place for place, term in enumerate(subterms(t for g in goals for t in (g.claim, *g.variables)))}
    places: dict[Symbol, int] = {}

    def describe(symbol: Symbol) -> Hashable:
        if symbol.kind == "size":
            return symbol
        place = places.setdefault(symbol, len(places))
        limits = symbol.bounds if symbol.sort == "int" else None
        facts = symbol.kind, symbol.shape, limits, symbol.signs, symbol.uniform, state(symbol)
        return place, facts, symbol.stored and describe(symbol.stored)

    rows = (
        (term.op, term.sort, describe(term.data) if term.op == "read" else term.data, *map(terms.get, term.args))
        for term in terms
    )
    return Form((tuple(rows), tuple(terms[goal.claim] for goal in goals)), tuple(places))


def _terms_of(proof: Proof) -> Iterator[Term]:
    yield from (exact for _, exact in proof.replacements)
    for lemma in proof.lemmas:
        yield from lemma.terms


class Templates:
    def __init__(self) -> None:
        self._proofs: dict[Hashable, tuple[Form, Proof]] = {}

    def remember(self, form: Form, proof: Proof) -> None:
        mentioned = {symbol for term in _terms_of(proof) for symbol in term.symbols if symbol.kind != "size"}
        if mentioned <= set(form.symbols):
            self._proofs[form.key] = form, proof

    def recall(self, form: Form) -> Proof | None:
        if form.key not in self._proofs:
            return None
        old, proof = self._proofs[form.key]
        symbols = {a: b for a, b in zip(old.symbols, form.symbols, strict=True) if a is not b}
        names = {a.name: b.name for a, b in symbols.items()}
        carry = Rewriter(
            lambda term: read(symbols[term.data], term.args) if term.op == "read" and term.data in symbols else term,
            skip=lambda term: term.symbols.isdisjoint(symbols),
        )

        def cite(citations: Sequence[Citation]) -> tuple[Citation, ...]:
            return tuple(Citation(citation.lemma, tuple(map(carry, citation.values))) for citation in citations)

        return Proof(
            (),
            tuple((names.get(name, name), carry(exact)) for name, exact in proof.replacements),
            tuple(replace(x, terms=tuple(map(carry, x.terms)), citations=cite(x.citations)) for x in proof.lemmas),
            tuple(map(cite, proof.citations)),
        )
