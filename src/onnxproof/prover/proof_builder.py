"""Collects lemmas during a search, and writes out those that the final proof needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from onnxproof.algebra.terms import Term, order
from onnxproof.kernel.rules import RULES, instance
from onnxproof.kernel.steps import Citation, Fact, Lemma


@dataclass(eq=False)
class DerivedLemma:
    lemma: Lemma  # Without citations, which are numbered at the end.
    support: Premises
    stated: Term | None = None  # The conclusion, for the rules that are not in RULES.

    @cached_property
    def fact(self) -> Fact:
        claim = RULES[self.lemma.rule](self.lemma).conclusion if self.stated is None else self.stated
        return Fact(self.lemma.variables, claim)


@dataclass(frozen=True)
class Instance:
    entry: DerivedLemma
    values: tuple[Term, ...]

    @property
    def claim(self) -> Term:
        return instance(self.entry.fact, self.values)

    def at(self, values: dict[Term, Term]) -> Instance:
        """The same lemma, at other values of some of its variables."""
        return Instance(self.entry, tuple(values.get(value, value) for value in self.values))


Premises: TypeAlias = tuple[Instance, ...]  # What the solver needs to be told, beside the claim.


def variables_of(terms: Iterable[Term], support: Iterable[Instance] = ()) -> tuple[Term, ...]:
    mentioned = [*terms, *(value for use in support for value in use.values)]
    return tuple(sorted(frozenset[Term]().union(*(term.free for term in mentioned)), key=order))


class ProofBuilder:
    def __init__(self) -> None:
        self._entries: dict[tuple[Lemma, Premises], Instance] = {}

    def add(
        self,
        rule: str,
        *terms: Term,
        support: Iterable[Instance] = (),
        bound: Sequence[Term] = (),
        onto: Sequence[Term] = (),
        name: str = "",
    ) -> Instance:
        cited = tuple(dict.fromkeys(support))
        variables = tuple(v for v in variables_of(terms, cited) if v not in bound and v not in onto)
        lemma = Lemma(rule, variables, terms, (), tuple(bound), tuple(onto), name)
        if (lemma, cited) not in self._entries:
            self._entries[lemma, cited] = Instance(
                DerivedLemma(lemma, cited, terms[0] if rule == "stored" else None), variables
            )
        return self._entries[lemma, cited]

    def axiom(self, name: str, *operands: Term) -> Instance:
        return self.add("axiom", *operands, name=name)


def given(number: int, fact: Fact) -> Instance:
    return Instance(DerivedLemma(Lemma("given", fact.variables, name=str(number)), (), fact.claim), fact.variables)


def write_out(goals: Sequence[Premises]) -> tuple[tuple[Lemma, ...], tuple[tuple[Citation, ...], ...]]:
    lemmas: list[Lemma] = []
    numbers: dict[DerivedLemma, int] = {}

    def cite(support: Premises) -> tuple[Citation, ...]:
        for use in support:
            if use.entry not in numbers:
                lemmas.append(replace(use.entry.lemma, citations=cite(use.entry.support)))
                numbers[use.entry] = len(lemmas) - 1
        return tuple(Citation(numbers[use.entry], use.values) for use in dict.fromkeys(support))

    citations = tuple(map(cite, goals))
    return tuple(lemmas), citations
