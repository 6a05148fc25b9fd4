"""The steps of which a certificate consists. They are requests: only the kernel decides whether they hold."""

from __future__ import annotations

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
    proof: Proof


@dataclass(frozen=True)
class Equal:
    """A value, or a view of it, equals an earlier value of the left model. It becomes a cut."""

    later: str
    earlier: str
    view: View | None
    proof: Proof


ProofStep: TypeAlias = Match | Enter | Runs | Equal
