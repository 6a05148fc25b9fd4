"""The rule for rounded constants, whole.

A proof may let one use of a stored float stand for the exact value that it rounds, and may read constant arithmetic
over the reals. Either makes a symbol *rounded*. A float that reaches a Floor, a comparison, an integer or a size
through elementwise operators alone must be *exact*, since there its last bit can change the result by any amount.

The invariant: all that feeds an exact symbol is exact, and no symbol is both exact and rounded.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from types import MappingProxyType

from onnxproof.algebra.constant_elements import rounds_constant_elements
from onnxproof.algebra.exactness import direct_symbols
from onnxproof.algebra.terms import Symbol, Term, subterms
from onnxproof.analysis.values import AnalysedNode, Value, tensors_of
from onnxproof.kernel.steps import Refused


class Amplified(Refused):
    def __init__(self, symbol: Symbol) -> None:
        super().__init__(f"{symbol.label} is rounded, and reaches an operator that makes rounding matter")


def uses_in(terms: Iterable[Term]) -> set[Symbol]:
    return {symbol for term in terms for symbol in term.symbols if symbol.kind == "constant_use"}


def _floats(*values: Value) -> tuple[Symbol, ...]:
    return direct_symbols(part for value in values for part in value.element)


def _operands(symbol: Symbol) -> Iterable[Symbol]:
    """The floats whose rounding carries over to a symbol. A sum over data drowns it in rounding of its own."""
    body = symbol.definition
    if body is None:
        return ()
    if symbol.is_constant:
        return (operand for operand in body.symbols if operand.sort == "real")
    return () if any(term.op == "sum" for term in subterms([body], under_binders=False)) else direct_symbols([body])


def _may_round(symbol: Symbol) -> bool:
    """To read arithmetic on data over the reals is what the claim asks for, so that rounds nothing."""
    return symbol.stored is not None or symbol.computed is not None or rounds_constant_elements(symbol)


class RoundingLedger:
    def __init__(self) -> None:
        self._chosen: dict[Symbol, Term | None] = {}
        self._exact: dict[Symbol, None] = {}
        self._rounded: set[Symbol] = set()
        self._feeds: dict[Symbol, list[Symbol]] = {}  # Beside the operands of its definition.
        self._inlined: set[Hashable] = set()  # The identities of floats that a node has read with no symbol for them.
        # The uses on which a step has relied: what each stands for, or None if for its stored value.
        self.chosen: Mapping[Symbol, Term | None] = MappingProxyType(self._chosen)
        self.exact: Collection[Symbol] = self._exact.keys()

    def _not_yet_exact(self, symbols: Iterable[Symbol]) -> dict[Symbol, None]:
        """The symbols, and all that feeds them."""
        found: dict[Symbol, None] = {}
        waiting = list(symbols)
        while waiting:
            symbol = waiting.pop()
            if symbol not in self._exact and symbol not in found:
                found[symbol] = None
                waiting += [*_operands(symbol), *self._feeds.get(symbol, ())]
        return found

    def _feed(self, consumers: Iterable[Symbol], operands: Collection[Symbol]) -> None:
        for symbol in consumers:
            self._feeds.setdefault(symbol, []).extend(operands)

    def check(self, exact: Iterable[Symbol], rounded: Collection[Symbol] = ()) -> None:
        """Refuses if a symbol that is to be exact has been rounded, or is among those about to be."""
        clashes = [symbol for symbol in exact if symbol in self._rounded or symbol in rounded]
        clashes += [symbol for symbol in rounded if symbol in self._exact]
        clashes = [symbol for symbol in clashes if _may_round(symbol)]
        if clashes:
            raise Amplified(min(clashes, key=lambda symbol: symbol.name))

    def _require_exact(self, symbols: Iterable[Symbol]) -> None:
        reached = self._not_yet_exact(symbols)
        self._exact |= reached
        self.check(reached)

    def note_node(self, analysed: AnalysedNode) -> None:
        """Raises Amplified, with all else recorded, if the node makes a rounding matter that a step has excused."""
        operands = (value for node in (analysed, *analysed.inner) for value in tensors_of(node.operands))
        self._inlined.update(v.identity for v in operands if len(v.element) > 1 and v.element[0].op != "read")
        if analysed.opaque:  # It may be elementwise, or only move elements.
            self._feed(_floats(*tensors_of(analysed.outputs)), _floats(*tensors_of(analysed.operands)))
        for loop in analysed.recurrences:
            for state in loop.states:
                self._feed(_floats(state.current, state.final), _floats(state.initial, state.following))
            for emitted in loop.emitted:
                self._feed(_floats(emitted.stacked), _floats(emitted.each))
        self._require_exact(analysed.exact)

    def made_exact_by_merging(self, value: Value, representative: Value) -> Collection[Symbol]:
        """If either of two equal values reaches a discontinuity, so does the other.

        A value that its consumers see with no symbol has nothing to carry that mark, so it is taken to reach one.
        """
        symbols = _floats(value, representative)
        if symbols and (
            any(symbol in self._exact for symbol in symbols)
            or not self._inlined.isdisjoint((value.identity, representative.identity))
        ):
            return self._not_yet_exact(symbols)
        return ()

    def note_merge(self, value: Value, representative: Value) -> None:
        """Raises Amplified, with all else recorded, if the merge makes a rounding matter."""
        exact = self.made_exact_by_merging(value, representative)
        if len(value.element) > 1 and value.identity in self._inlined:
            self._inlined.add(representative.identity)
        self._feed(_floats(representative), _floats(value))
        self._require_exact(exact)

    def check_stored(self, uses: Iterable[Symbol]) -> None:
        for use in uses:
            if self._chosen.get(use) is not None:
                raise Refused(f"{use.label} already stands for another value")

    def keep_stored(self, uses: Collection[Symbol]) -> None:
        self.check_stored(uses)
        self._chosen |= dict.fromkeys(uses)

    def note_proof(self, read: Iterable[Symbol], replaced: Mapping[Symbol, Term], rounded: Iterable[Symbol]) -> None:
        """Each use that a proof has read keeps the value that it had there."""
        self._chosen |= {use: None for use in read if use not in self._chosen} | dict(replaced)
        self._rounded.update(rounded)

    def forget_rounding(self) -> None:
        """Only for a claim that is lost already, so that one fault does not show again in every later step."""
        self._rounded.clear()
