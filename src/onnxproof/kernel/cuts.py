"""What has been established so far: which values are equal, and what each use of a constant stands for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from onnxproof.algebra.exactness import RoundingAmplified, direct_symbols, pin, stored_value, upstream
from onnxproof.algebra.rewriting import Rewriter, axes, unfolder
from onnxproof.algebra.terms import Symbol, Term, read
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.values import Value
from onnxproof.kernel.goals import through_view
from onnxproof.kernel.steps import Refused, View


def uses_in(terms: Iterable[Term]) -> set[Symbol]:
    return {symbol for term in terms for symbol in term.symbols if symbol.kind == "constant_use"}


class Cuts:
    def __init__(self, context: AnalysisContext) -> None:
        self.context = context
        self.merged: dict[Value, Value] = {}
        self.rebound: dict[Symbol, Term] = {}  # A symbol of a merged value, in terms of the earlier value.
        self.chosen: dict[Symbol, Term | None] = {}  # Uses on which a step has relied: their replacement, or None.

    def find(self, value: Value) -> Value:
        while value in self.merged:
            value = self.merged[value]
        return value

    def unfolding(self, through: Collection[Value]) -> Rewriter:
        """Writes terms over cuts, with the definitions of the given values unfolded."""

        def definition(symbol: Symbol) -> Term | None:
            unfolded = self.context.definition(symbol) if self.context.owners.get(symbol) in through else None
            return self.rebound.get(symbol) if unfolded is None else unfolded

        return unfolder(definition)

    def resolving(self, replacements: Mapping[Symbol, Term]) -> Rewriter:
        """Writes each use of a constant as what it stands for: a replacement, or else the stored tensor."""
        as_stored = unfolder(stored_value)

        def definition(symbol: Symbol) -> Term | None:
            exact = replacements.get(symbol, self.chosen.get(symbol))
            return stored_value(symbol) if exact is None else as_stored(exact)

        return unfolder(definition)

    def keep_stored(self, uses: Collection[Symbol]) -> None:
        for use in uses:
            if self.chosen.get(use) is not None:
                raise Refused(f"{use.label} already stands for another value")
        self.chosen |= dict.fromkeys(uses)

    def uses_to_keep(self, later: Value, earlier: Value, *, unread: bool = False) -> set[Symbol]:
        """Refuses unless two values are known to be equal, given that the returned uses keep their stored values.

        `unread` says that the later one is an operand of a node that is never analysed. If it is a stored
        tensor, it can then stand for whatever the earlier one does, now or after a later step.
        """
        a, b = self.find(later), self.find(earlier)
        if a is b:
            return set()
        if a.items is not None and b.items is not None and len(a.items) == len(b.items):
            return set[Symbol]().union(*map(self.uses_to_keep, a.items, b.items))
        if a.identity != b.identity:
            raise Refused(f"{later.name} is not known to equal {earlier.name}")
        uses = uses_in(a.element) ^ uses_in(b.element)
        return set() if unread and a is later and uses_in(a.element).isdisjoint(self.chosen) else uses

    def check_amplification(self, later: Value, earlier: Value, rounded: Collection[Symbol]) -> None:
        """If either value reaches a discontinuity, so does the other, and neither may rest on a rounded constant."""
        symbols = direct_symbols([*later.element, *earlier.element])
        if self._may_be_amplified((later, earlier), symbols):
            for symbol in upstream(symbols):
                if symbol.replaced or symbol in rounded:
                    raise Refused(f"{symbol.label} is rounded, and reaches an operator that makes rounding matter")

    def _may_be_amplified(self, values: Iterable[Value], symbols: Iterable[Symbol]) -> bool:
        """A value that its consumers see without a symbol has nothing to carry a pin, so the worst is assumed."""
        is_inlined = any(value.identity in self.context.inlined for value in values)
        return is_inlined or any(symbol.pinned for symbol in symbols)

    def merge(self, later: Value, earlier: Value, view: View | None = None) -> None:
        own, others = direct_symbols(later.element), direct_symbols(earlier.element)
        if self._may_be_amplified((later, earlier), (*own, *others)):
            try:
                pin([*own, *others])
            except RoundingAmplified as cause:
                raise Refused(f"{cause} is rounded, and reaches an operator that makes rounding matter") from None
        if later.identity in self.context.inlined:
            self.context.inlined.add(earlier.identity)
        for symbol in others:
            symbol.fed_by += own
        if view is None:
            self.merged[later] = earlier
        if later.items is not None and earlier.items is not None:
            for item, other in zip(later.items, earlier.items, strict=False):
                if self.find(item) is item and item.serial > self.find(other).serial:
                    self.merge(item, self.find(other))
        same_rank = view is not None or len(later.shape or ()) == len(earlier.shape or ())
        if not (later.element and earlier.element and later.dtype is earlier.dtype and same_rank):
            return
        if later.symbols and later.any_rank == earlier.any_rank:
            padding = tuple(self._copy(part) for part in later.element) if view else ()
            parts = through_view(later, earlier, view, padding)
            self.rebound |= {a.data: part for a, part in zip(later.element, parts, strict=True) if a.op == "read"}

    def _copy(self, part: Term) -> Term:
        """A symbol of which no more is known than of this one."""
        if part.op != "read":
            return part
        copy = replace(part.data, name=part.data.name + ":padding", label=part.data.label + ":padding")
        self.context.symbols[copy.name] = copy
        return read(copy, axes(copy.shape))
