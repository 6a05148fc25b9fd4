"""The stored constants whose exact values a first search is still free to choose."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from typing import TYPE_CHECKING

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.rewriting import Rewriter, axes, unfolder
from onnxproof.algebra.scalars import ite
from onnxproof.algebra.terms import TRUE, Symbol, Term, read
from onnxproof.prover.ring import Poly, is_data

if TYPE_CHECKING:
    from onnxproof.prover.search import Case


class Unknowns:
    """Values are chosen piece by piece, as for a packed weight. Where two pieces overlap, the first counts."""

    def __init__(self, uses: Collection[Symbol] = (), exact: Container[Symbol] = ()) -> None:
        self.uses, self.exact = frozenset(uses), exact  # In the latter, no rounding may be excused.
        self._pieces: list[tuple[Symbol, Term, Term]] = []  # A use, where, and its value there; at its standard index.
        self.equations: list[tuple[Poly, Case]] = []  # Each is to be 0 in its case, with the values that are chosen.

    def define(self, use: Symbol, where: Term, value: Term) -> None:
        if (use, where, value) not in self._pieces:
            self._pieces.append((use, where, value))

    def keep(self, use: Symbol) -> None:
        """Where the use has no value yet, it stands for what is stored."""
        self.define(use, TRUE, read(use, axes(use.shape)))

    def is_open(self, use: Symbol) -> bool:
        return use in self.uses and not any(symbol is use and where is TRUE for symbol, where, _ in self._pieces)

    def decide(self, condition: Term) -> bool:
        """Whether the condition compares data with a constant that may be rounded."""
        return not self.uses.isdisjoint(condition.symbols) and is_data(condition)

    def mark(self) -> tuple[int, int]:
        return len(self._pieces), len(self.equations)

    def undo(self, mark: tuple[int, int]) -> bool:
        """Takes back what was chosen since the mark. Tells whether there was anything."""
        undone = self.mark() != mark
        del self._pieces[mark[0] :], self.equations[mark[1] :]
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
        return resolver(self.replacements())(term)


def resolver(chosen: Mapping[Symbol, Term]) -> Rewriter:
    """Writes each use of a constant as its chosen value, and else as what is stored."""
    as_stored = unfolder(stored_value)
    return unfolder(lambda use: as_stored(chosen[use]) if use in chosen else stored_value(use))
