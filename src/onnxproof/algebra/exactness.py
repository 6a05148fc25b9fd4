"""Marks the stored constants in which no rounding may be excused, since they reach a discontinuity."""

from __future__ import annotations

from collections.abc import Iterable

from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.terms import Symbol, Term, read, subterms


class RoundingAmplified(Exception):
    """A constant that was already replaced by the value it rounds turns out to reach a discontinuity."""


def direct_symbols(terms: Iterable[Term]) -> tuple[Symbol, ...]:
    """The float sources that reach the terms without passing a reduction."""
    reads = (term for term in subterms(terms, under_binders=False) if term.op == "read" and term.sort == "real")
    return tuple(dict.fromkeys(term.data for term in reads))


def upstream(symbols: Iterable[Symbol]) -> list[Symbol]:
    """The sources, and all that reach them without passing a reduction, as far as they are not yet pinned."""
    found: dict[Symbol, None] = {}
    waiting = list(symbols)
    while waiting:
        symbol = waiting.pop()
        if not symbol.pinned and symbol not in found:
            found[symbol] = None
            waiting.extend(symbol.fed_by)
    return list(found)


def pin(symbols: Iterable[Symbol]) -> None:
    reached = upstream(symbols)
    for symbol in reached:
        if symbol.replaced:
            raise RoundingAmplified(symbol.label)
    for symbol in reached:
        symbol.pinned = True


def stored_value(symbol: Symbol) -> Term | None:
    return None if symbol.stored is None else read(symbol.stored, axes(symbol.shape))


def exactly(term: Term) -> Term:
    """The term as the operand of a discontinuous function: its constants are pinned to their stored values."""
    pin([*direct_symbols([term]), *(symbol for symbol in term.symbols if symbol.kind == "constant_use")])
    return unfolder(stored_value)(term)
