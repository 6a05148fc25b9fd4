"""What an encoding may ask of, and tell, the analysis that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import TRUE, Term, lift


class Unsupported(Exception):
    """The encoding does not cover this node, which becomes opaque. The message says what is not covered."""


@dataclass(frozen=True)
class Condition:
    """The node runs only if `claim` holds for all values of `variables`."""

    variables: tuple[Term, ...]
    claim: Term
    text: str
    necessary: bool = True  # If not, it is a goal for a right node but no hypothesis from a left one.


class Scope(Protocol):
    def require(self, condition: Condition) -> None: ...
    def known(self, claim: Term) -> bool: ...
    def settle(self, term: Term) -> Term: ...
    def unknown_size(self) -> Term: ...
    def draw(self) -> None: ...
    def is_masked(self, real: Term) -> Term: ...


_current: ContextVar[Scope] = ContextVar("scope")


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
    if lift(claim) is not TRUE:
        _current.get().require(Condition((), lift(claim), text, necessary))


def require_each(shape: Sequence[Term | int], claim: Callable[..., Term], text: str, *, necessary: bool = True) -> None:
    """A run condition at every index of a shape."""
    index = axes([lift(n) for n in shape])
    term = claim(*index)
    if term is not TRUE:
        _current.get().require(Condition(tuple(i for i in index if i.op == "var"), term, text, necessary))


def known(claim: Term | bool) -> bool:
    """True only if a claim about sizes holds whenever the left model runs. False means nothing."""
    term = lift(claim)
    scope = _current.get(None)
    return bool(term.data) if term.is_const else scope is not None and scope.known(term)


def given(claim: Term | bool, text: str) -> None:
    """Makes the node opaque unless the claim is known. `text` names the case that is not covered."""
    if not known(claim):
        raise Unsupported(text)


def settle(size: Term | int) -> Term:
    """An integer term, simplified by what is known of sizes."""
    term = lift(size)
    scope = _current.get(None)
    return term if term.is_const or scope is None else scope.settle(term)


def unknown_size() -> Term:
    """A size, 0 or more, that depends on the data in a way that the encoding does not state."""
    return _current.get().unknown_size()


def is_masked(real: Term) -> Term:
    """Where a Softmax's operand counts as minus infinity under `masks saturate`. FALSE without that assumption."""
    return _current.get().is_masked(real)


def draws() -> None:
    """Says that the node draws random numbers, so that two runs of it need not agree."""
    _current.get().draw()
