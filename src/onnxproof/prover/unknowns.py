"""The stored constants whose exact values a first search is still free to choose."""

from __future__ import annotations

from collections.abc import Collection, Container

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.scalars import ite
from onnxproof.algebra.terms import TRUE, Symbol, Term, read


class Unknowns:
    def __init__(self, uses: Collection[Symbol] = (), exact: Container[Symbol] = ()) -> None:
        self.uses, self.exact = frozenset(uses), exact  # In the latter, no rounding may be excused.
        self._pieces: list[tuple[Symbol, Term, Term]] = []  # A use, where, and its value there; at its standard index.

    def define(self, use: Symbol, where: Term, value: Term) -> None:
        if (use, where, value) not in self._pieces:
            self._pieces.append((use, where, value))

    def keep(self, use: Symbol) -> None:
        self.define(use, TRUE, read(use, axes(use.shape)))

    def is_open(self, use: Symbol) -> bool:
        return use in self.uses and not any(symbol is use and where is TRUE for symbol, where, _ in self._pieces)

    def mark(self) -> int:
        return len(self._pieces)

    def undo(self, mark: int) -> bool:
        undone = len(self._pieces) > mark
        del self._pieces[mark:]
        return undone

    def replacements(self) -> dict[Symbol, Term]:
        """Within a replacement, a read of a use means its stored value."""
        found: dict[Symbol, Term] = {}
        for use, where, value in reversed(self._pieces):
            found[use] = ite(where, value, found.get(use, read(use, axes(use.shape))))
        return {use: value for use, value in found.items() if value is not read(use, axes(use.shape))}

    def resolve(self, term: Term) -> Term:
        """The term with the values chosen so far, and else the stored ones."""
        if not any(symbol.kind == "constant_use" for symbol in term.symbols):
            return term
        chosen, as_stored = self.replacements(), unfolder(stored_value)
        return unfolder(lambda use: as_stored(chosen[use]) if use in chosen else stored_value(use))(term)
