"""A model as layers and the values between them, with Identity nodes looked through and subgraphs laid open."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from onnxproof.model import opsets
from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.scopes import subgraphs

# The number of an input or output. For a subgraph's, text such as "body input 0".
Slot: TypeAlias = int | str
READ_ONLY_THE_SHAPE = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}


@dataclass(eq=False)
class Value:
    """A stored tensor if it has a `weight`, a result if it has a `layer`, and else an input of the model."""

    name: str
    weight: Weight | None = None
    layer: Layer | None = None
    slot: Slot = 0
    overridable: bool = False  # An initializer that is listed as an input.

    @property
    def varies(self) -> bool:
        """Whether it depends on the values of the model's inputs, rather than on constants and sizes alone."""
        return self.layer.varies if self.layer else self.weight is None


@dataclass(frozen=True, eq=False)
class Operand:
    value: Value
    name: str  # As it is read.
    alias_of: Operand | None = None

    def names(self) -> Iterator[str]:
        operand: Operand | None = self
        while operand:
            yield operand.name
            operand = operand.alias_of


@dataclass(eq=False)
class Layer:
    id: str
    node: Node
    position: int = 0  # Greater than that of every layer that it reads.
    varies: bool = True
    operands: dict[Slot, Operand] = field(default_factory=dict)  # Its inputs, then the outputs of its subgraphs.
    readers: list[Layer] = field(default_factory=list, repr=False)

    @property
    def operator(self) -> str:
        return self.node.operator

    def source(self, slot: Slot) -> Value | None:
        return self.operands[slot].value if slot in self.operands else None


class Flow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.layers: list[Layer] = []
        self.stored_names: set[str] = set()  # With their aliases.
        scope = {port.name: Operand(Value(port.name), port.name) for port in graph.inputs}
        self.inputs = [port for port in graph.inputs if port.name not in graph.defaults]
        for name, weight in graph.defaults.items():
            scope[name] = Operand(Value(name, weight, overridable=True), name)
        self.stored_names.update(graph.defaults)
        outputs = self._add(graph, ChainMap(scope), "")
        self.outputs = {port.name: operand for port, operand in zip(graph.outputs, outputs, strict=True)}

    def _add(self, graph: Graph, scope: ChainMap[str, Operand], prefix: str) -> list[Operand]:
        scope.update({name: Operand(Value(name, weight), name) for name, weight in graph.constants.items()})
        self.stored_names.update(graph.constants)
        for node in graph.nodes:
            if node.operator == "Identity" and len(node.inputs) == len(node.outputs) == 1:
                original, alias = scope[node.inputs[0]], node.outputs[0]
                scope[alias] = Operand(original.value, alias, original)
                self.stored_names.update([alias] if original.value.weight else [])
            else:
                layer = self._layer(node, scope, prefix)
                for slot, name in enumerate(node.outputs):
                    scope[name] = Operand(Value(name, layer=layer, slot=slot), name)
        return [scope[port.name] for port in graph.outputs]

    def _layer(self, node: Node, scope: ChainMap[str, Operand], prefix: str) -> Layer:
        layer = Layer(prefix + node.id, node, len(self.layers))
        layer.operands = {slot: scope[name] for slot, name in enumerate(node.inputs) if name}
        bodies = [
            (f"{name}[{number}]" if number else name, body)
            for name in sorted(node.attributes)
            for number, body in enumerate(subgraphs({name: node.attributes[name]}))
        ]
        for name, body in bodies:
            formals = {
                port.name: Operand(Value(port.name, layer=layer, slot=f"{name} input {place}"), port.name)
                for place, port in enumerate(body.inputs)
            }
            results = self._add(body, scope.new_child(formals), f"{layer.id}/{name}/")
            layer.operands |= {f"{name} output {place}": result for place, result in enumerate(results)}
        read = (o.value for slot, o in layer.operands.items() if slot != READ_ONLY_THE_SHAPE.get(node.operator))
        layer.varies = bool(bodies) or opsets.is_random(node.domain, node.op_type) or any(v.varies for v in read)
        layer.position = len(self.layers)
        self.layers.append(layer)
        for operand in layer.operands.values():
            if operand.value.layer:
                operand.value.layer.readers.append(layer)
        return layer

    def unused_layers(self) -> list[Layer]:
        used = {value.layer for value in upstream(operand.value for operand in self.outputs.values())}
        return [layer for layer in self.layers if layer not in used]


def upstream(values: Iterable[Value]) -> Iterator[Value]:
    """These values, and all that they are computed from."""
    waiting, seen = list(values), set()
    while waiting:
        value = waiting.pop()
        if value not in seen:
            seen.add(value)
            yield value
            waiting += [operand.value for operand in value.layer.operands.values()] if value.layer else []
