"""Writes a window as text: structure and shapes, and no stored float. Text from a model is quoted as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from math import prod

from onnxproof.algebra.text import show
from onnxproof.analysis.values import Value
from onnxproof.llm.windows import Side, Window
from onnxproof.model.graph import Attribute, Graph, Node, Weight

_MOST_ITEMS = 8  # Of a list attribute, and of an integer tensor such as a shape.
_MOST_IN_PATH = 6  # Operators. The last few tell one value from another, and more only lengthen the prompt.


def quoted(text: str, limit: int = 60) -> str:
    """Names differ at their ends, so a long one loses its start."""
    return json.dumps(text if len(text) <= limit else "..." + text[3 - limit :])


def _word(text: str) -> str:
    return text if len(text) <= 60 and text.isascii() and text.replace(".", "_").isidentifier() else quoted(text)


def _typed(held: Value | Weight | None) -> str:
    if held is None or held.dtype is None:
        return "unknown type"
    if held.shape is None or (isinstance(held, Value) and held.any_rank):
        return held.dtype.label
    sizes = (str(n) if isinstance(n, int) else show(n, 60) for n in held.shape)
    return f"{held.dtype.label}[{','.join(size if size.isdecimal() else _word(size) for size in sizes)}]"


class Listing:
    """`named` are the values, on either side, that the prompt goes on to mention."""

    def __init__(self, window: Window, strategy: str, named: Sequence[tuple[str, str]] = ()) -> None:
        self._window, self._strategy, self._named = window, strategy, named
        self._weights: dict[str, str] = {}

    def text(self) -> str:
        window = self._window
        lines = ["SHARED (equal in both models)"]
        for name in window.entries:
            place = window.left.producers.get(name)
            whole = self._strategy == "full_window" and place is not None
            lines.append(self._line(window.left, name, self._call(window.left, place or 0) if whole else ""))
        lines += ["LEFT", *self._lines(window.left, window.left_nodes, [left for left, _ in self._named])]
        lines += ["RIGHT", *self._lines(window.right, window.right_nodes, [right for _, right in self._named])]
        return "\n".join(lines)

    def _lines(self, side: Side, places: Sequence[int], named: Sequence[str]) -> Iterator[str]:
        first = [place for place in places if not set(side.parents(place)) & set(places)]
        if self._strategy == "parents_only":
            wanted = {side.producers[name] for name in named if name in side.producers}
            wanted |= {*first, *(parent for place in wanted for parent in side.parents(place))}
            places = [place for place in places if place in wanted or not named]
        elif self._strategy == "full_window":
            beside = {p for place in places for p in side.parents(place) if self._is_side_branch(side, p)}
            places = sorted({*places, *beside})
        for place in places:
            in_short = self._strategy == "path_summary" and place not in first
            for name in side.writes([place]):
                yield self._line(side, name, self._path(side, place, places) if in_short else self._call(side, place))

    def _is_side_branch(self, side: Side, place: int) -> bool:
        known = self._window.entries if side is self._window.left else self._window.shared
        return not any(name in known for name in side.writes([place]))

    def _line(self, side: Side, name: str, source: str) -> str:
        line = f"{side.ids[name]}{' = ' if source else ''}{source} : {_typed(side.scope.get(name))}"
        outputs = self._window.outputs
        names = list(outputs if side is self._window.left else outputs.values())
        if name in names:
            line += f" ; model output {names.index(name)}"
        if self._strategy in ("path_summary", "full_window") and name in side.consumers:
            readers = dict.fromkeys(_word(side.graph.nodes[place].operator) for place in side.consumers[name])
            line += f" ; read by {', '.join(list(readers)[:_MOST_ITEMS])}"
        if source and self._strategy != "parents_only":
            line += f" ; name {quoted(side.graph.nodes[side.producers[name]].id)}"
        return line

    def _path(self, side: Side, place: int, places: Sequence[int]) -> str:
        """The longest chain of operators that leads to the node within the window."""
        chains: dict[int, list[int]] = {}
        for at in (at for at in places if at <= place):
            chains[at] = [*max((chains[p] for p in side.parents(at) if p in chains), key=len, default=[]), at]
        steps = [_word(side.graph.nodes[at].operator) for at in chains[place]]
        return f"path({' > '.join(steps if len(steps) <= _MOST_IN_PATH else ['...', *steps[-_MOST_IN_PATH:]])})"

    def _call(self, side: Side, place: int) -> str:
        node = side.graph.nodes[place]
        operands = [self._operand(side, name) for name in node.inputs[: 2 * _MOST_ITEMS]]
        if len(node.inputs) > len(operands):
            operands.append("...")
        return f"{_word(node.operator)}({', '.join([*operands, *self._attributes(node)])})"

    def _attributes(self, node: Node) -> list[str]:
        return [f"{_word(name)}={self._attribute(value)}" for name, value in node.attributes.items()]

    def _attribute(self, value: Attribute) -> str:
        if isinstance(value, tuple):
            # Classical models keep their weights in lists of floats.
            if len(value) > _MOST_ITEMS or any(isinstance(item, float) for item in value):
                return f"<{len(value)} items>"
            return f"[{','.join(map(self._attribute, value))}]"
        if isinstance(value, Weight):
            return self._weight(value)
        if isinstance(value, Graph | bytes):
            return "<graph>" if isinstance(value, Graph) else "<bytes>"
        return quoted(value) if isinstance(value, str) else f"{value:.6g}"

    def _operand(self, side: Side, name: str) -> str:
        if name in side.graph.constants:
            return self._weight(side.graph.constants[name])
        if side is self._window.right and name in self._window.shared:
            return self._window.left.ids[self._window.shared[name]]
        return side.ids.get(name, "none")

    def _weight(self, weight: Weight) -> str:
        if weight.dtype.label == "int64" and len(weight.shape) <= 1 and prod(weight.shape) <= _MOST_ITEMS:
            return str(weight.read().tolist()).replace(" ", "")
        return f"{self._weights.setdefault(weight.digest, f'w{len(self._weights)}')}:{_typed(weight)}"
