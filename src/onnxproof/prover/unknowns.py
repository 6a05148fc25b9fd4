"""The stored constants whose exact values a first search is still free to choose."""

from __future__ import annotations

from collections.abc import Collection

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.scalars import ite
from onnxproof.algebra.terms import TRUE, Source, Term, read


class Unknowns:
    def __init__(self, uses: Collection[Source] = ()) -> None:
        self.uses = frozenset(uses)
        self._pieces: list[tuple[Source, Term, Term]] = []  # A use, where, and its value there; at its standard index.

    def define(self, use: Source, where: Term, value: Term) -> None:
        if (use, where, value) not in self._pieces:
            self._pieces.append((use, where, value))

    def keep(self, use: Source) -> None:
        self.define(use, TRUE, read(use, axes(use.shape)))

    def is_open(self, use: Source) -> bool:
        return use in self.uses and not any(source is use and where is TRUE for source, where, _ in self._pieces)

    def mark(self) -> int:
        return len(self._pieces)

    def undo(self, mark: int) -> bool:
        undone = len(self._pieces) > mark
        del self._pieces[mark:]
        return undone

    def replacements(self) -> dict[Source, Term]:
        """Within a replacement, a read of a use means its stored value."""
        found: dict[Source, Term] = {}
        for use, where, value in reversed(self._pieces):
            found[use] = ite(where, value, found.get(use, read(use, axes(use.shape))))
        return {use: value for use, value in found.items() if value is not read(use, axes(use.shape))}

    def resolve(self, term: Term) -> Term:
        """The term with the values chosen so far, and else the stored ones."""
        if not any(source.kind == "use" for source in term.sources):
            return term
        chosen, as_stored = self.replacements(), unfolder(stored_value)
        return unfolder(lambda use: as_stored(chosen[use]) if use in chosen else stored_value(use))(term)
