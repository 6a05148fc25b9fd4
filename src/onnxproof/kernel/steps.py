"""The steps of which a certificate consists. They are requests: only the kernel decides whether they hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from onnxproof.algebra.terms import Term


class Refused(Exception):
    """A step does not hold, or is not of the form that its rule needs."""


@dataclass(frozen=True)
class Fact:
    """`claim` holds for all values of `variables` in their ranges."""

    variables: tuple[Term, ...]
    claim: Term


@dataclass(frozen=True)
class Citation:
    """An earlier lemma of the same step, at these values of its variables."""

    lemma: int
    values: tuple[Term, ...]


@dataclass(frozen=True)
class Lemma:
    """One use of a rule of `rules.RULES`, which says what `terms`, `bound`, `onto` and `name` are to it."""

    rule: str
    variables: tuple[Term, ...]
    terms: tuple[Term, ...] = ()
    citations: tuple[Citation, ...] = ()
    bound: tuple[Term, ...] = ()
    onto: tuple[Term, ...] = ()
    name: str = ""


@dataclass(frozen=True)
class Proof:
    """How the goals of a step follow."""

    through: tuple[str, ...] = ()  # Values whose definitions are unfolded. All others are cuts.
    replacements: tuple[tuple[str, Term], ...] = ()  # Uses of stored constants, with the values that they round.
    lemmas: tuple[Lemma, ...] = ()
    citations: tuple[tuple[Citation, ...], ...] = ()  # For each goal.


@dataclass(frozen=True)
class Repeat:
    """In place of a proof: with these values unfolded, the goals are those of an earlier step, on other tensors."""

    through: tuple[str, ...]


@dataclass(frozen=True)
class View:
    """A rearrangement: reshape to `split`, transpose, reshape to `merged`, then drop any padding."""

    split: tuple[Term, ...]
    permutation: tuple[int, ...]
    merged: tuple[Term, ...]


@dataclass(frozen=True)
class Match:
    """Congruence: a right node does what a left node does, to equal operands."""

    right: int
    left: int


@dataclass(frozen=True)
class Enter:
    """The next right node is analysed. Its run conditions become goals."""

    right: int


@dataclass(frozen=True)
class Runs:
    """A right node's run conditions hold."""

    right: int
    proof: Proof | Repeat


@dataclass(frozen=True)
class Equal:
    """A value, or a view of it, equals an earlier value of the left model. It becomes a cut."""

    value: str
    representative: str
    view: View | None
    proof: Proof | Repeat


# The position of a right tensor among its loop's, that of a left one, and the view of the first that is the second.
Pairing: TypeAlias = tuple[int, int, View | None]


@dataclass(frozen=True)
class Induct:
    """A recurrence of a right node does what a left one does. The invariant's goals join the node's run conditions."""

    right: int
    own: str
    other: str
    states: tuple[Pairing, ...]
    emitted: tuple[Pairing, ...]


@dataclass(frozen=True)
class Admit:
    """Goes on past a difference. Later steps then hold relative to it, and the claim is not proven."""

    value: str
    representative: str
    view: View | None = None


ProofStep: TypeAlias = Match | Enter | Runs | Equal | Induct | Admit


def terms_of(step: ProofStep) -> Iterator[Term]:
    views = [step.view] if isinstance(step, Equal | Admit) else []
    if isinstance(step, Induct):
        views = [view for _, _, view in (*step.states, *step.emitted)]
    for view in filter(None, views):
        yield from (*view.split, *view.merged)
    if isinstance(step, Runs | Equal) and isinstance(step.proof, Proof):
        yield from (term for _, term in step.proof.replacements)
        for lemma in step.proof.lemmas:
            yield from (*lemma.variables, *lemma.terms, *lemma.bound, *lemma.onto)
        for citations in (*step.proof.citations, *(lemma.citations for lemma in step.proof.lemmas)):
            yield from (value for citation in citations for value in citation.values)
