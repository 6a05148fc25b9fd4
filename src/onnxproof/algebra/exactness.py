"""Marks the stored constants in which no rounding may be excused, since they reach a discontinuity."""

from __future__ import annotations

from collections.abc import Iterable

from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.terms import Source, Term, read, subterms


class RoundingAmplified(Exception):
    """A constant that was already replaced by the value it rounds turns out to reach a discontinuity."""


def direct_sources(terms: Iterable[Term]) -> tuple[Source, ...]:
    """The float sources that reach the terms without passing a reduction."""
    reads = (term for term in subterms(terms, under_binders=False) if term.op == "read" and term.sort == "real")
    return tuple(dict.fromkeys(term.data for term in reads))


def upstream(sources: Iterable[Source]) -> list[Source]:
    """The sources, and all that reach them without passing a reduction, as far as they are not yet pinned."""
    found: dict[Source, None] = {}
    waiting = list(sources)
    while waiting:
        source = waiting.pop()
        if not source.pinned and source not in found:
            found[source] = None
            waiting.extend(source.fed_by)
    return list(found)


def pin(sources: Iterable[Source]) -> None:
    reached = upstream(sources)
    for source in reached:
        if source.replaced:
            raise RoundingAmplified(source.label)
    for source in reached:
        source.pinned = True


def stored_value(source: Source) -> Term | None:
    return None if source.stored is None else read(source.stored, axes(source.shape))


def exactly(term: Term) -> Term:
    """The term as the operand of a discontinuous function: its constants are pinned to their stored values."""
    pin([*direct_sources([term]), *(source for source in term.sources if source.kind == "use")])
    return unfolder(stored_value)(term)
