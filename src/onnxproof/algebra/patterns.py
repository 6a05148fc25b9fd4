"""Terms up to the names of their symbols, so that what was derived for one layer can be carried over to the next."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping

from onnxproof.algebra.rewriting import build
from onnxproof.algebra.terms import Symbol, Term, make


def _pattern(term: Term) -> tuple[Hashable, tuple[Symbol, ...]]:
    """The term with its symbols numbered as they appear, and those symbols."""
    found: tuple[Hashable, tuple[Symbol, ...]] | None = term.cache.get("pattern")
    if found is None:
        numbers: dict[Symbol, int] = {}
        places: dict[Term, int] = {}
        rows: list[Hashable] = []

        def visit(part: Term) -> Hashable:
            if not part.symbols:
                return part
            if part not in places:
                data = numbers.setdefault(part.data, len(numbers)) if part.op == "read" else part.data
                rows.append((part.op, data, *map(visit, part.args)))
                places[part] = len(rows)
            return places[part]

        root = visit(term)
        found = term.cache["pattern"] = (root, *rows), tuple(numbers)
    return found


class Form:
    """Some terms, with all that is known of their symbols but which they are. `fixed` symbols count as themselves.

    If two forms have the same key, then putting the one's symbols for the other's, in order, gives the one's terms,
    and keeps every fact that a constructor or a query can read from a symbol.
    """

    def __init__(self, fixed: Container[Symbol]) -> None:
        self._fixed = fixed
        self._numbers: dict[Symbol, int] = {}
        self.symbols: list[Symbol] = []
        self.rows: list[Hashable] = []

    def number(self, symbol: Symbol) -> int:
        number = self._numbers.get(symbol)
        if number is None:
            number = self._numbers[symbol] = len(self.symbols)
            self.symbols.append(symbol)
            if symbol.kind == "size" or symbol in self._fixed:
                self.rows.append(symbol)
            else:
                limits = symbol.bounds if symbol.sort == "int" else symbol.signs
                typed = symbol.roundings, symbol.widened_from, symbol.dtype, symbol.is_constant
                self.rows.append((symbol.kind, symbol.sort, symbol.shape, limits, symbol.uniform, typed))
        return number

    def add(self, term: Term) -> None:
        if term.symbols:
            key, symbols = _pattern(term)
            self.rows.append((key, *map(self.number, symbols)))
        else:
            self.rows.append(term)

    @property
    def key(self) -> Hashable:
        return tuple(self.rows)


class Renaming:
    """Puts symbols for symbols of which the same is known."""

    def __init__(self, symbols: Mapping[Symbol, Symbol]) -> None:
        self.symbols = {old: new for old, new in symbols.items() if old is not new}
        self._done: dict[Term, Term] = {}

    def symbol(self, old: Symbol) -> Symbol:
        return self.symbols.get(old, old)

    def __call__(self, term: Term) -> Term:
        if self.symbols.keys().isdisjoint(term.symbols):
            return term
        result = self._done.get(term)
        if result is None:
            args = tuple(map(self, term.args))
            if term.op == "read":
                result = make("read", term.sort, args, self.symbol(term.data))
            elif term.sort == "real":
                result = make(term.op, "real", args, term.data)  # Nothing new can be simplified.
            else:
                result = build(term.op, args, term.data)  # Integers are ordered by their symbols' names.
            self._done[term] = result
        return result
