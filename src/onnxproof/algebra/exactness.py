"""Reads a float as the operand of a discontinuous function, where the last bit of a constant can decide the result."""

from __future__ import annotations

from collections.abc import Iterable

from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.scope import current
from onnxproof.algebra.terms import Symbol, Term, read, subterms


def direct_symbols(terms: Iterable[Term]) -> tuple[Symbol, ...]:
    """The float symbols that reach the terms without passing a reduction."""
    reads = (term for term in subterms(terms, under_binders=False) if term.op == "read" and term.sort == "real")
    return tuple(dict.fromkeys(term.data for term in reads))


def is_constant(terms: Iterable[Term]) -> bool:
    """Whether the terms follow from stored tensors and sizes alone."""
    return not any(symbol.depends_on_data for term in terms for symbol in term.symbols)


def stored_value(symbol: Symbol) -> Term | None:
    return None if symbol.stored is None else read(symbol.stored, axes(symbol.shape))


def _value_at_run_time(symbol: Symbol) -> Term | None:
    return symbol.computed if symbol.stored is None else stored_value(symbol)


def at_run_time(term: Term) -> Term:
    """The term with each constant as a runtime has it: as it is stored, or as its own type computes it."""
    return unfolder(_value_at_run_time)(term)


def spelled_out(term: Term) -> Term:
    """As `at_run_time`, and with the constants that are only copied or rearranged written over stored tensors too."""

    def definition(symbol: Symbol) -> Term | None:
        value = _value_at_run_time(symbol)
        return symbol.definition if value is None and symbol.is_constant else value

    return unfolder(definition)(term)


def exactly(term: Term) -> Term:
    """The term as the operand of a discontinuous function. No proof may then excuse rounding in what reaches it."""
    constants = (symbol for symbol in term.symbols if symbol.sort == "real" and not symbol.depends_on_data)
    current().require_exact([*direct_symbols([term]), *constants])
    return at_run_time(term)
