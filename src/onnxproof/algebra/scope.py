"""What an encoding may ask of, and tell, the analysis that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import FALSE, TRUE, Symbol, Term, lift

if TYPE_CHECKING:
    from onnxproof.algebra.tensors import Tensor


class Unsupported(Exception):
    """The encoding does not cover this node, which becomes opaque. The message says what is not covered."""


class Fails(Unsupported):
    """The node fails on operands of these ranks, whatever they hold. A case of an If that leads here is ruled out."""


@dataclass(frozen=True)
class Condition:
    """The node runs only if `claim` holds for all values of `variables`."""

    variables: tuple[Term, ...]
    claim: Term
    text: str
    necessary: bool = True  # If not, it is a goal for a right node but no hypothesis from a left one.


class Rounds(NamedTuple):
    """How often a recurrence goes round: while it is told to go on, and at most `limit` times."""

    limit: Term | None
    start: Term = TRUE  # Whether there is a first round.


# From a round's number and states: whether to go on, the next states, and the tensors that the round emits.
Round: TypeAlias = "Callable[[Term, list[Tensor]], tuple[Term, Sequence[Tensor], Sequence[Tensor]]]"


class Scope:
    """This one knows nothing, and refuses all that would have to be recorded."""

    def require(self, condition: Condition) -> None:
        raise Unsupported("run conditions")

    def known(self, claim: Term) -> bool:
        return False

    def simplify(self, term: Term) -> Term:
        return term

    def unknown_size(self) -> Term:
        raise Unsupported("unknown sizes")

    def draw(self) -> None:
        raise Unsupported("random draws")

    def mask(self, real: Term) -> tuple[Term, Term]:
        """Where a score holds a mask, and where it is clear of any."""
        return FALSE, TRUE

    def require_exact(self, symbols: Iterable[Symbol]) -> None:
        """Told of the floats that reach a discontinuous function."""

    def note_folded(self, numbers: tuple[Fraction, ...]) -> None:
        """Told the result and the operands of each operation on numbers, since the term no longer shows them."""

    def index_name(self) -> str:
        """A name for the index of a reduction, which no other index that is in use has."""
        return f"_{next(_serial)}"

    def intermediate(self, tensor: Tensor) -> Tensor:
        return tensor

    def recur(self, rounds: Rounds, initial: Sequence[Tensor], step: Round) -> tuple[list[Tensor], list[Tensor]]:
        raise Unsupported("recurrences")


_serial = count()
_current: ContextVar[Scope] = ContextVar("scope", default=Scope())  # noqa: B039 - it has no state
current = _current.get
_requires_are_givens = ContextVar("requires are givens", default=False)


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def require(claim: Term | bool, text: str, *, necessary: bool = True) -> None:
    """A run condition. All of a node's conditions together must suffice for it to run.

    Each is also assumed of the left model, so the node must really fail without it. Where runtimes
    differ on that, pass `necessary=False`; the values must then be right whenever the node does run.
    """
    if _requires_are_givens.get():
        given(claim, f"operands of which it is not known that {text}")
    elif lift(claim) is not TRUE:
        current().require(Condition((), lift(claim), text, necessary))


def require_each(shape: Sequence[Term | int], claim: Callable[..., Term], text: str, *, necessary: bool = True) -> None:
    """A run condition at every index of a shape."""
    index = axes([lift(n) for n in shape])
    term = claim(*index)
    if term is not TRUE:
        current().require(Condition(tuple(i for i in index if i.op == "var"), term, text, necessary))


def known(claim: Term | bool) -> bool:
    """True only if a claim about sizes holds whenever the left model runs. False means nothing."""
    term = lift(claim)
    return bool(term.data) if term.is_const else current().known(term)


def given(claim: Term | bool, text: str) -> None:
    """Makes the node opaque unless the claim is known. `text` names the case that is not covered."""
    if not known(claim):
        raise Unsupported(text)


@contextmanager
def given_all(when: bool = True) -> Iterator[None]:
    """Inside, each `require` is a `given`: for a node that may also run, with another meaning, where one fails."""
    token = _requires_are_givens.set(when or _requires_are_givens.get())
    try:
        yield
    finally:
        _requires_are_givens.reset(token)


def simplify(size: Term | int) -> Term:
    """An integer term, simplified by what is known of sizes."""
    term = lift(size)
    return term if term.is_const else current().simplify(term)


def unknown_size() -> Term:
    """A size, 0 or more, that depends on the data in a way that the encoding does not state."""
    return current().unknown_size()


def is_masked(real: Term) -> Term:
    """Where a Softmax's operand counts as minus infinity under `masks saturate`. FALSE without that assumption."""
    return current().mask(real)[0]


def is_clear(real: Term) -> Term:
    """Where a Softmax's operand is so far above any mask that, beside it, a masked entry has no weight."""
    return current().mask(real)[1]


def intermediate(tensor: Tensor) -> Tensor:
    """The same tensor as a value of its own, at which a proof can cut. It keeps the terms of a long chain short."""
    return current().intermediate(tensor)


def recurrence(
    initial: Sequence[Tensor], step: Round, *, limit: Term | int | None, start: Term = TRUE
) -> tuple[list[Tensor], list[Tensor]]:
    """The last states of a loop, and what its rounds emit, stacked along a new first axis.

    `step(number, states)` gives whether to go on, the next states and the emitted tensors. It is called on symbols
    that stand for any round, perhaps several times. There are at most `limit` rounds, and none unless `start` holds.
    """
    return current().recur(Rounds(None if limit is None else simplify(limit), start), initial, step)


def draws() -> None:
    """Says that the node draws random numbers, so that two runs of it need not agree."""
    current().draw()
