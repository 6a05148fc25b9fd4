"""Labels that tell where in a graph a float value lies, and that a conversion leaves as they are."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from onnxproof.model.graph import Graph, Node, Weight
from onnxproof.model.runtime.facts import UNKNOWN, Type
from onnxproof.model.scopes import all_graphs, subgraphs
from onnxproof.reading.flow import first_output

_FAMILIES = {"Gemm": "MatMul", "FusedMatMul": "MatMul", "FusedGemm": "MatMul", "FusedConv": "Conv"}
# Converters add, drop and fold these, so they give a value no label of its own.
_PASSED_THROUGH = {
    *("Identity", "Cast", "CastLike", "Dropout", "Relu", "Clip", "QuantizeLinear", "DequantizeLinear", "Pad"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "BatchNormalization"),
}
_AFFINE = ("BatchNormalization", "Mul", "Div", "Add", "Sub", "Identity", "Dropout", "Transpose")
_COMMUTATIVE = {"Add", "Mul", "Max", "Min", "Sum"}


def nodes_of(graph: Graph) -> Iterator[Node]:
    """At all depths, each after what it reads."""
    for node in graph.nodes:
        for body in subgraphs(node.attributes):
            yield from nodes_of(body)
        yield node


def family(node: Node) -> str:
    return _FAMILIES.get(node.op_type, node.op_type)


@dataclass(frozen=True)
class Site:
    """An operand or an attribute of a node."""

    node: Node
    slot: str

    @property
    def name(self) -> str:
        return first_output(self.node)

    @property
    def is_transposed(self) -> bool:
        return self.slot in ("0", "1") and bool(self.node.attributes.get("transA" if self.slot == "0" else "transB"))


class Places:
    """Of a graph whose names are unique. `inputs` renames its inputs."""

    def __init__(self, graph: Graph, types: Mapping[str, Type], inputs: Mapping[str, str]) -> None:
        self.graph, self.types, self.nodes = graph, types, list(nodes_of(graph))
        self.weights: dict[str, Weight] = {}
        for inner in all_graphs(graph):
            self.weights |= {**inner.constants, **inner.defaults}
        self._inputs = {port.name: inputs.get(port.name, port.name) for port in graph.inputs}
        self.constant = set(self.weights)
        self.producers: dict[str, Node] = {}
        self.consumers: dict[str, list[Node]] = {}
        for node in self.nodes:
            self.producers |= dict.fromkeys(node.outputs, node)
            for name in dict.fromkeys(node.inputs):
                if node.op_type != "Shape":
                    self.consumers.setdefault(name, []).append(node)
            if node.inputs and not node.captures and self.constant.issuperset(filter(None, node.inputs)):
                self.constant.update(node.outputs)
        self.anchored: Mapping[str, int] = {}  # As `up`, but starting afresh at each anchor.
        self.latest: dict[str, int] = {}  # The last anchor upstream. It outlasts fusions.

    def data(self, node: Node) -> list[str]:
        """The float operands that are not constant."""
        given = (name for name in node.inputs if name and name not in self.constant)
        return [name for name in given if "float" in (self.types.get(name, UNKNOWN).label or "float")]

    def adds_bias(self, node: Node) -> bool:
        if node.op_type != "Add" or len(self.data(node)) != 1:
            return False
        held = (self.weights.get(name) for name in node.inputs if name in self.constant)
        return any(weight is None or weight.shape for weight in held)

    @cached_property
    def _foldable(self) -> set[Node]:
        convolutions = (node for node in self.nodes if family(node) in ("Conv", "ConvTranspose"))
        return {step for node in convolutions for step in self.affine_chain(node)}

    def is_passed_through(self, node: Node) -> bool:
        return bool(self.data(node)) and (
            node.op_type in _PASSED_THROUGH or self.adds_bias(node) or node in self._foldable
        )

    def role(self, site: Site) -> Hashable:
        node, kind = site.node, family(site.node)
        if self.adds_bias(node) or (kind in ("MatMul", "Conv", "ConvTranspose") and site.slot == "2"):
            return "bias"
        return kind, "" if kind in _COMMUTATIVE else site.slot

    def _labels(self, anchors: Mapping[str, int]) -> dict[str, int]:
        labels = {name: hash(label) for name, label in self._inputs.items()}
        for node in self.nodes:
            given = [labels.get(name, 0) for name in self.data(node)]
            for slot, name in enumerate(node.outputs):
                if name in anchors:
                    labels[name] = hash(("anchor", anchors[name]))
                elif self.is_passed_through(node):
                    labels[name] = given[0]
                else:
                    labels[name] = hash(
                        (family(node), slot, *(sorted(given) if node.op_type in _COMMUTATIVE else given))
                    )
        return labels

    @cached_property
    def up(self) -> Mapping[str, int]:
        """By all that a value is computed from."""
        return self._labels({})

    @cached_property
    def down(self) -> Mapping[str, frozenset[int]]:
        """By all that is computed from a value."""
        labels = {port.name: frozenset([0]) for port in self.graph.outputs}
        for node in reversed(self.nodes):
            after = [labels.get(name, frozenset()) for name in node.outputs]
            for slot, name in enumerate(self.data(node) if any(after) else ()):
                place = 0 if node.op_type in _COMMUTATIVE else slot
                own = after[0] if self.is_passed_through(node) else {hash((family(node), place, *after))}
                labels[name] = labels.get(name, frozenset()) | own
        return labels

    def anchor(self, anchors: Mapping[str, int]) -> None:
        """`anchors` numbers the outputs of nodes whose partners are known, in the left model's order."""
        self.anchored = self._labels(anchors)
        for node in self.nodes:
            latest = max((self.latest.get(name, -1) for name in self.data(node)), default=-1)
            self.latest |= {name: anchors.get(name, latest) for name in node.outputs}

    def origin(self, name: str) -> tuple[Node | None, list[Node]]:
        """The node that gave a value its label, and those that it has passed through since."""
        passed = []
        while (node := self.producers.get(name)) and self.is_passed_through(node):
            passed.append(node)
            name = self.data(node)[0]
        return node, passed[::-1]

    def scalings_after(self, node: Node) -> int:
        """An optimizer puts Reshapes around a product, which must not hide the factors after it."""
        return scalings(self.affine_chain(node, (*_AFFINE, "Reshape")))

    def affine_chain(self, node: Node, op_types: tuple[str, ...] = _AFFINE) -> list[Node]:
        """The nodes that scale and shift a node's result by constants, one after the other."""
        chain = []
        while len(following := self.consumers.get(node.outputs[0], [])) == 1:
            node = following[0]
            if node.op_type not in op_types or len(self.data(node)) != 1:
                break
            chain.append(node)
        return chain


def scalings(chain: list[Node]) -> int:
    return sum(node.op_type in ("BatchNormalization", "Mul", "Div") for node in chain)
