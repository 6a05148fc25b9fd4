"""The solver as `check` uses it: to confirm the queries that a certificate lists, and to decide nothing else.

Analysis simplifies sizes by whatever the solver happens to show within its limit. A replay takes those choices
from the certificate, so that it derives the same queries with any solver, of any version.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Symbol, Term, read
from onnxproof.certificate.certificate import Certificate
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.vacuity import holds_at, size_symbols
from onnxproof.smt.solver import Answer, Solver, query_name


class Unconfirmed(Exception):
    """A solver reached its limit, so it neither confirms nor refutes a query."""


class NotListed(Refused):
    """The kernel needs a query that the certificate does not hold."""


class ReplaySolver(Solver):
    """`confirm` raises unless a solver answers `unsat` to the query. `case` is which of the certificate's cases."""

    def __init__(
        self, stored: Certificate, confirm: Callable[[str], None], case: int = 0, deadline: float | None = None
    ) -> None:
        super().__init__(deadline)
        self._stored, self._confirm = stored, confirm
        self._example_sizes = stored.cases[case].get("example_sizes", {})
        self._about_sizes = frozenset(stored.cases[case]["size_queries"])
        self._listed: Collection[str] = stored.queries
        self._confirmed: set[str] = set()

    def answer(self, text: str, effort: int = 0) -> Answer:
        if query_name(text) not in self._listed:
            raise NotListed("it needs a query that the certificate does not hold")
        if text not in self._confirmed:
            self.check_time()
            self._confirm(text)
            self._confirmed.add(text)
        return "unsat"

    def attempt(self, text: str) -> Answer:
        """A proof can do without such a query, so one that this solver cannot decide is only counted."""
        if query_name(text) not in self._stored.queries:
            return "unknown"
        if text not in self.undecided:
            try:
                self.answer(text)
            except Unconfirmed:
                self.undecided.add(text)
        return "unsat"

    def follows(self, claim: Term, hypotheses: Sequence[Term]) -> bool:
        self._listed = self._about_sizes
        try:
            return super().follows(claim, hypotheses)
        except NotListed:
            return False
        finally:
            self._listed = self._stored.queries

    def example(self, claims: Sequence[Term]) -> dict[Symbol, int] | None:
        """The certificate's sizes or none. Z3 searches only for what they leave open, such as a count of nonzeros."""
        stated = self._example_sizes
        sizes = {symbol: stated[symbol.label] for symbol in size_symbols(claims) if symbol.label in stated}
        held = holds_at(claims, sizes)
        if held is None:
            return super().example([*claims, *(equal(read(symbol), size) for symbol, size in sizes.items())])
        return sizes if held else None
