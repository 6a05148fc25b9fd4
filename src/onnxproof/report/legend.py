"""Short labels for a region's values, the same in its pictures and its formulas."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from onnxproof.report.document import Json

_SHORT_ENOUGH = 14  # Characters. Such a name fits a box and a formula as it is.
_KEPT_OF_A_NAME = 40  # Formulas hold only the end of a longer name.
_MOST_NAMES = 60  # Replaced in one formula. Each takes a pass over its text.
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Legend:
    """Entries are x₁, x₂, …, exits y₁, …, and constants c₁, …, unless their own names are short."""

    def __init__(self, boundary: Sequence[Json], constants: Iterable[str]) -> None:
        self._counts: Counter[str] = Counter()
        self.boundary = [
            edge | {"label": self._label(edge["left"] or edge["right"], "x" if edge["role"] == "entry" else "y")}
            for edge in boundary
        ]
        self.constants: dict[str, str] = {}  # The labels of those that a formula has mentioned.
        self._entries = {edge["left"]: edge["label"] for edge in self.boundary if edge["role"] == "entry"}
        names = [name for name in dict.fromkeys([*self._entries, *constants]) if len(name) > _SHORT_ENOUGH]
        endings = Counter(name[-_KEPT_OF_A_NAME:] for name in names)
        self._names = {name[-_KEPT_OF_A_NAME:]: name for name in names if endings[name[-_KEPT_OF_A_NAME:]] == 1}

    def _label(self, name: str, letter: str) -> str:
        if len(name) <= _SHORT_ENOUGH:
            return name
        self._counts[letter] += 1
        return letter + str(self._counts[letter]).translate(_SUBSCRIPTS)

    def labels(self, side: str, role: str) -> dict[str, str]:
        return {edge[side]: edge["label"] for edge in self.boundary if edge["role"] == role and edge[side]}

    def shorten(self, formula: str) -> str:
        present = [ending for ending in self._names if ending in formula][:_MOST_NAMES]
        for ending in sorted(present, key=formula.find):
            first, *others = formula.split(ending)
            formula = first
            for rest in others:
                whole = not re.match(r"[\w./:]", formula[-1:]) and not re.match(r"[\w./:]", rest)
                formula += (self._short(self._names[ending]) if whole else ending) + rest
        return formula

    def label(self, constant: str) -> str:
        return self._short(constant) if constant in self._names.values() else constant

    def _short(self, name: str) -> str:
        if name not in self._entries and name not in self.constants:
            self.constants[name] = self._label(name, "c")
        return self._entries.get(name) or self.constants[name]


def reads_alike(identity: str) -> bool:
    side = identity[: (len(identity) - len(" = ")) // 2]
    return identity == f"{side} = {side}"


def two_lines(identity: str) -> str:
    """A long equation with one side above the other, so that they can be compared by eye."""
    depth = 0
    for found in re.finditer(r"[(\[]|[)\]]| = ", identity if len(identity) > 90 else ""):
        if found[0] == " = " and not depth:
            return f"  {identity[: found.start()]}\n= {identity[found.end() :]}"
        depth += (found[0] in "([") - (found[0] in ")]")
    return identity
