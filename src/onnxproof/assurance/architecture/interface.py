"""Pairs the inputs and outputs of a reference and a trained model."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.assurance.architecture.flow import Flow
from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.tensors import port_text
from onnxproof.errors import quote
from onnxproof.model.graph import Port


class Interface:
    def __init__(self, before: Flow, after: Flow) -> None:
        self.discrepancies: list[Discrepancy] = []
        self.warnings: list[str] = []
        self._axes: tuple[dict[str, int], dict[str, int]] = {}, {}
        self.inputs = self._pair("input", before.inputs, after.inputs)
        self.outputs = self._pair("output", before.graph.outputs, after.graph.outputs)

    def _pair(self, kind: str, before: Sequence[Port], after: Sequence[Port]) -> dict[str, str]:
        """By name; the others in order, since exporters number what the user has not named."""
        old, new = ({port.name: port for port in ports} for ports in (before, after))
        gone, come = [name for name in old if name not in new], [name for name in new if name not in old]
        renamed = dict(zip(gone, come, strict=True)) if len(gone) == len(come) else {}
        self.warnings += [f"the {kind} {quote(first)} is now named {quote(last)}" for first, last in renamed.items()]
        if not renamed:
            for names, change in (gone, "removed"), (come, "added"):
                self.discrepancies += [Discrepancy("interface", f"the {kind} {quote(n)} was {change}") for n in names]
        pairs = {name: renamed.get(name, name) for name in old if name in new or name in renamed}
        if list(pairs.values()) != [name for name in new if name in pairs.values()]:
            self.discrepancies.append(Discrepancy("interface", f"the {kind}s are listed in another order"))
        for first, last in pairs.items():
            if not self._agree(old[first], new[last], binding=kind == "input"):
                message = f"the {kind} {quote(first)} was {port_text(old[first])} and is {port_text(new[last])}"
                self.discrepancies.append(Discrepancy("interface", message))
        return pairs

    def _agree(self, old: Port, new: Port, *, binding: bool) -> bool:
        """An input's declaration says what a model accepts. An output's is a hint, and only must not contradict."""
        if (old.dtype, bool(old.container)) != (new.dtype, bool(new.container)):
            return False
        if old.shape is None or new.shape is None:
            return not binding or (old.shape, old.container) == (new.shape, new.container)
        if binding:
            first, last = (
                [("axis", axes.setdefault(n, len(axes))) if isinstance(n, str) else n for n in shape]
                for shape, axes in zip((old.shape, new.shape), self._axes, strict=True)
            )
            return first == last
        sizes = zip(old.shape, new.shape, strict=False)
        return len(old.shape) == len(new.shape) and all(a == b for a, b in sizes if type(a) is type(b) is int)
