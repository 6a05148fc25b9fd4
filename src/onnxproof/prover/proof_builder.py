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
    """A lemma with the instances of earlier ones from which it follows."""

    lemma: Lemma  # Without citations, which are numbered at the end.
    premises: Premises
    stated: Term | None = None  # The conclusion, for the rules that are not in RULES.

    @cached_property
    def fact(self) -> Fact:
        claim = RULES[self.lemma.rule](self.lemma).conclusion if self.stated is None else self.stated
        return Fact(self.lemma.variables, claim)


@dataclass(frozen=True)
class Instance:
    """A lemma at some values of its variables."""

    derived: DerivedLemma
    values: tuple[Term, ...]

    @property
    def claim(self) -> Term:
        return instance(self.derived.fact, self.values)

    def at(self, values: dict[Term, Term]) -> Instance:
        """The same lemma, at other values of some of its variables."""
        return Instance(self.derived, tuple(values.get(value, value) for value in self.values))


Premises: TypeAlias = tuple[Instance, ...]  # What the solver needs to be told, beside the claim.


def variables_of(terms: Iterable[Term], premises: Iterable[Instance] = ()) -> tuple[Term, ...]:
    """The variables that a lemma on these terms must declare."""
    mentioned = [*terms, *(value for use in premises for value in use.values)]
    return tuple(sorted(frozenset[Term]().union(*(term.free for term in mentioned)), key=order))


class ProofBuilder:
    """Makes each lemma once. Nothing is checked here: the kernel does that when the proof is offered."""

    def __init__(self) -> None:
        self._instances: dict[tuple[Lemma, Premises], Instance] = {}

    def add(
        self,
        rule: str,
        *terms: Term,
        premises: Iterable[Instance] = (),
        bound: Sequence[Term] = (),
        onto: Sequence[Term] = (),
        name: str = "",
    ) -> Instance:
        cited = tuple(dict.fromkeys(premises))
        variables = tuple(v for v in variables_of(terms, cited) if v not in bound and v not in onto)
        lemma = Lemma(rule, variables, terms, (), tuple(bound), tuple(onto), name)
        if (lemma, cited) not in self._instances:
            self._instances[lemma, cited] = Instance(
                DerivedLemma(lemma, cited, terms[0] if rule == "stored" else None), variables
            )
        return self._instances[lemma, cited]

    def axiom(self, name: str, *operands: Term) -> Instance:
        return self.add("axiom", *operands, name=name)


def given(number: int, fact: Fact) -> Instance:
    """A run condition of the left model, or an assumption, as a lemma."""
    return Instance(DerivedLemma(Lemma("given", fact.variables, name=str(number)), (), fact.claim), fact.variables)


def write_out(goals: Sequence[Premises]) -> tuple[tuple[Lemma, ...], tuple[tuple[Citation, ...], ...]]:
    """The lemmas on which the goals rest, each after those that it cites, and the citations of each goal."""
    lemmas: list[Lemma] = []
    numbers: dict[DerivedLemma, int] = {}

    def cite(premises: Premises) -> tuple[Citation, ...]:
        for use in premises:
            if use.derived not in numbers:
                lemmas.append(replace(use.derived.lemma, citations=cite(use.derived.premises)))
                numbers[use.derived] = len(lemmas) - 1
        return tuple(Citation(numbers[use.derived], use.values) for use in dict.fromkeys(premises))

    citations = tuple(map(cite, goals))
    return tuple(lemmas), citations
