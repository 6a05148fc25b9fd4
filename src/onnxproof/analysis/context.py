"""What the analyses of both models share: symbols, values and facts about sizes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from onnxproof.algebra.terms import MAX_SIZE, Symbol, Term, read
from onnxproof.analysis.constants import Constants
from onnxproof.analysis.masks import Masks
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import Form, Value, give_symbols
from onnxproof.model.graph import Port, Weight


@dataclass
class AnalysisContext:
    registry: Registry
    sizes: SizeFacts
    block_size: int = 8  # Of onnxruntime's NCHWc layout, which depends on the processor.
    symbols: dict[str, Symbol] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    owners: dict[Symbol, Value] = field(default_factory=dict)
    round_inputs: dict[tuple[int, Form], Value] = field(default_factory=dict)
    inlined: set[Hashable] = field(default_factory=set)  # Identities of floats that a node read without a symbol.
    masks: Masks | None = None  # If they are assumed to saturate.

    def __post_init__(self) -> None:
        self.constants = Constants(self.symbols)

    def add(self, value: Value) -> Value:
        self.values[value.id] = value
        for symbol in value.symbols:
            self.symbols[symbol.name], self.owners[symbol] = symbol, value
        return value

    def definition(self, symbol: Symbol) -> Term | None:
        """What a symbol stands for, at the standard index."""
        value = self.owners.get(symbol)
        if value is None or not value.definition:
            return None
        return next(body for seen, body in zip(value.element, value.definition, strict=True) if seen.data is symbol)

    def size(self, id: str, label: str, least: int = 0) -> Term:
        self.symbols[id] = Symbol(id, "size", "int", bounds=(least, MAX_SIZE), label=label)
        return read(self.symbols[id])

    def unknown(self, id: str, name: str, port: Port | None, *, finite: bool = False) -> Value:
        """A value of unknown rank. Its declared element type is believed: a model that lies about it does not load."""
        dtype = port.dtype if port is not None and not port.container else None
        value = Value(id, name, dtype, (self.size(f"{id}#all", f"size({name})"),), any_rank=True)
        give_symbols(value, finite=finite)
        return self.add(value)

    def round_input(self, slot: int, name: str, form: Form) -> Value:
        """Any tensor of this form. All loops share it, so that their bodies are compared on the same symbols."""
        if (slot, form) not in self.round_inputs:
            id = f"round{len(self.round_inputs)}"
            shape = [self.size(f"{id}#{a}", f"{name}.shape[{a}]") if n is None else n for a, n in enumerate(form[1])]
            value = self.round_inputs[slot, form] = Value(id, name, form[0], tuple(shape))
            give_symbols(value)
            self.add(value)
        return self.round_inputs[slot, form]

    def operand(self, id: str, name: str, held: Value | Weight) -> Value:
        """What a node reads under a name: a stored tensor is a new use each time."""
        weight = held if isinstance(held, Weight) else held.weight
        if weight is None:
            assert isinstance(held, Value)
            return held
        return self.add(self.constants.use(id, name, weight))
