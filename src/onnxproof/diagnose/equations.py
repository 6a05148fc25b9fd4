"""The equations of a region for people: as text, and as plain data that holds no term of the algebra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import TRUE, Symbol, Term, read
from onnxproof.algebra.text import show
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.kernel.goals import equality
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.result import Formula

_MOST_ROWS = 5000  # Nobody reads a longer formula, and sympy takes minutes to build it.


@dataclass(frozen=True)
class Equation:
    text: str
    formula: Formula | None


class _TooLong(Exception):
    """A formula has more than `_MOST_ROWS` terms."""


class _Table:
    """Numbers terms as the rows of a `Formula`."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, Any, tuple[int, ...]]] = []
        self._numbers: dict[tuple[Term, bool], int] = {}
        self._names: dict[Symbol, str] = {}

    def add(self, term: Term, replaced: Mapping[Symbol, Term]) -> int:
        """The term's row. A constant is the stored one, unless it is among those that stand for another value."""
        key = term, bool(replaced) and not term.symbols.isdisjoint(replaced)
        if key not in self._numbers:
            op, data = term.op, term.data
            operands = tuple(self.add(arg, replaced) for arg in term.args)
            if op == "read":
                symbol = data if data in replaced else data.stored or data
                if symbol.uniform is None:
                    data = self._name(symbol, data.label or data.name), term.sort
                else:
                    op, data, operands = "const", symbol.uniform, ()
            if len(self.rows) == _MOST_ROWS:
                raise _TooLong
            self._numbers[key] = len(self.rows)
            self.rows.append((op, data, operands))
        return self._numbers[key]

    def _name(self, symbol: Symbol, label: str) -> str:
        if symbol not in self._names:
            while label in self._names.values():
                label += "'"
            self._names[symbol] = label
        return self._names[symbol]


def _formula(sides: Sequence[Term], conditions: Sequence[Term], replaced: Mapping[Symbol, Term]) -> Formula | None:
    table = _Table()
    try:
        left, right = (table.add(side, replaced) for side in sides)
        rows = [table.add(condition, replaced) for condition in dict.fromkeys(conditions) if condition is not TRUE]
        for use, exact in replaced.items():
            table.rows.append(("eq", None, (table.add(read(use, axes(use.shape)), replaced), table.add(exact, {}))))
            rows.append(len(table.rows) - 1)
    except _TooLong:
        return None
    return Formula(tuple(table.rows), (left, right), tuple(rows))


def _equation(kernel: Kernel, outcome: GoalAttempt, run_conditions: Sequence[Term]) -> Equation | None:
    if outcome.value is None or outcome.representative is None:
        return None
    try:
        goal = equality(outcome.value, outcome.representative, outcome.view)
        unfold = kernel.cuts.unfolding(set(outcome.through))
        sides = unfold(goal.representative[0]), unfold(goal.value[0])
        conditions = [unfold(condition) for condition in (goal.when, *run_conditions)]
        formula = _formula(sides, conditions, outcome.accepted.replaced if outcome.accepted else {})
        return Equation(f"{show(sides[0])} = {show(sides[1])}", formula)
    except (Refused, RecursionError):
        return None


def equations_of(kernel: Kernel, group: NodeRegion) -> list[Equation]:
    """One for each pair of values that the region was to show equal, if their elements are known."""
    entered = (kernel.entered[place] for place in sorted(group.right) if place in kernel.entered)
    run_conditions = [condition.claim for analysed in entered for condition in analysed.conditions]
    found = (_equation(kernel, outcome, run_conditions) for outcome in group.outcomes)
    return [equation for equation in found if equation is not None]
