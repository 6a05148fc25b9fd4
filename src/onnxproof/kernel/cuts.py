"""The cuts: the values that are known to equal an earlier left value. Only the kernel's state adds to them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass

from onnxproof.algebra.constant_elements import rounds_constant_elements
from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.rewriting import Rewriter, unfolder
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.values import Value
from onnxproof.kernel.ledger import uses_in
from onnxproof.kernel.steps import Refused

Definition = Callable[[Symbol], Term | None]


@dataclass(frozen=True)
class Cuts:
    merged: Mapping[Value, Value]  # From a value to its representative.
    rebound: Mapping[Symbol, Term]  # A symbol of a merged value, in terms of the representative.
    chosen: Mapping[Symbol, Term | None]  # These two are the ledger's.
    exact: Collection[Symbol]

    def find(self, value: Value) -> Value:
        while value in self.merged:
            value = self.merged[value]
        return value

    def is_cut(self, value: Value) -> bool:
        return value in self.merged or any(symbol in self.rebound for symbol in value.symbols)

    def definitions(self, through: Collection[Value], exact: Container[Symbol]) -> Definition:
        """What each symbol stands for, once the given values are unfolded and all else is written over cuts.

        Constant arithmetic that must be exact is never read over the reals, but as its own type computes it.
        """
        unfolded = {symbol for value in through for symbol in value.symbols}

        def definition(symbol: Symbol) -> Term | None:
            if symbol.computed is not None and symbol in exact:
                return self.rebound.get(symbol, symbol.computed)
            if symbol.definition is not None and symbol in unfolded:
                if not (symbol in exact and rounds_constant_elements(symbol)):
                    return symbol.definition
            return self.rebound.get(symbol)

        return definition

    def meanings(self, replacements: Mapping[Symbol, Term]) -> Definition:
        """What each use of a constant stands for: a replacement, or else the stored tensor."""
        as_stored = unfolder(stored_value)

        def meaning(symbol: Symbol) -> Term | None:
            exact = replacements.get(symbol, self.chosen.get(symbol))
            return stored_value(symbol) if exact is None else as_stored(exact)

        return meaning

    def unfolding(self, through: Collection[Value], exact: Container[Symbol] | None = None) -> Rewriter:
        return unfolder(self.definitions(through, self.exact if exact is None else exact))

    def resolving(self, replacements: Mapping[Symbol, Term]) -> Rewriter:
        return unfolder(self.meanings(replacements))

    def uses_to_keep(self, value: Value, other: Value, *, unread: bool = False) -> set[Symbol]:
        """Refuses unless two values are known to be equal, given that the returned uses keep their stored values.

        `unread` says that the first is a stored operand of a node that is never analysed. No term reads it,
        so it can stand for whatever the other one does, now or after a later step.
        """
        a, b = self.find(value), self.find(other)
        if a is b:
            return set()
        if a.items is not None and b.items is not None and len(a.items) == len(b.items):
            return set[Symbol]().union(*map(self.uses_to_keep, a.items, b.items))
        if a.identity != b.identity:
            raise Refused(f"{value.name} is not known to equal {other.name}")
        if unread and a is value and not any(use in self.chosen for use in uses_in(a.element)):
            return set()
        return uses_in(a.element) ^ uses_in(b.element)
