"""Whether the pieces fit together: what each takes, what it gives, and how it declares them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.partition_check.delivery import Opened, Piece
from onnxproof.assurance.tensors import port_text
from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Port


def check_wiring(whole: Opened, pieces: Sequence[Piece], flags: Collection[str]) -> Iterator[Discrepancy]:
    """For all the pieces, in running order. `flags` are the outputs that the plan adds."""
    available = set(whole.inputs)
    for piece in pieces:
        for name in piece.inputs:
            if name not in available:
                giver = next((other for other in pieces if name in other.outputs and other is not piece), None)
                source = f"{giver} gives only later" if giver else "neither the caller nor an earlier piece gives"
                yield Discrepancy("boundary", f"{piece} needs {quote(name)}, which {source}")
        available.update(piece.outputs)
    wanted = {*whole.outputs, *flags, *(name for piece in pieces for name in piece.inputs)}
    given = {name: piece for piece in pieces for name in piece.outputs}
    for name, piece in given.items():
        if name not in wanted:
            yield Discrepancy("boundary", f"{piece} has the output {quote(name)}, which nothing asks for")
    for name in whole.outputs:
        if name not in given:
            yield Discrepancy("boundary", f"no piece gives the model's output {quote(name)}")


class Declared:
    """A runtime refuses an input that is not as declared, and may optimize by any declaration that it finds."""

    def __init__(self, whole: Opened, derived: Mapping[str, Port], flags: Collection[str]) -> None:
        graph = whole.model.graph
        self._inputs = {port.name: port for port in graph.inputs}
        self._hints = {*graph.outputs, *graph.hints.values()}
        self._derived = {**derived, **{name: Port(name, DType.BOOL, ()) for name in flags}}
        self.believed: dict[str, Port] = {}  # Values whose type only the pieces state.

    def check(self, piece: Piece) -> Iterator[Discrepancy]:
        graph = piece.model.graph
        problems = [(port, self._input_problem(port)) for port in graph.inputs]
        hints = (port for port in (*graph.outputs, *graph.hints.values()) if port not in self._hints)
        problems += [(port, self._problem(port)) for port in hints]
        for port, problem in problems:
            if problem:
                yield Discrepancy("boundary", f"{piece} declares {quote(port.name)} as {port_text(port)}, {problem}")

    def _input_problem(self, port: Port) -> str | None:
        original = self._inputs.get(port.name)
        if original is None:
            return self._problem(port)
        return None if port == original else f"but the model takes {port_text(original)}"

    def _problem(self, port: Port) -> str | None:
        derived = self._derived.get(port.name)
        if derived is None:
            return None  # The model has no such value, which is reported where the piece makes or takes it.
        if derived.dtype is None:
            first = self.believed.setdefault(port.name, port)
            if (first.dtype, first.container) != (port.dtype, port.container):
                return f"but it is {port_text(first)} in another piece"
        elif port.dtype != derived.dtype:
            return f"but it is {port_text(derived)} in the model"
        if port.shape is None and "[" not in port.container:
            return None
        if port.shape is None or derived.shape is None:
            return "a shape that does not follow from the model's operators"
        fits = len(port.shape) == len(derived.shape) and all(
            declared in (None, size) for declared, size in zip(port.shape, derived.shape, strict=True)
        )
        return None if fits else f"but it is {port_text(derived)} in the model"
