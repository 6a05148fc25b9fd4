"""Which node of a protobuf graph makes each value and which read it, and graphs built from such nodes."""

from __future__ import annotations

import copy
import graphlib
import heapq
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto

from onnxproof.remedy.protos import all_graphs, subgraphs

Stored = TensorProto | SparseTensorProto


@dataclass(frozen=True)
class Cone:
    """The nodes that some values need."""

    places: list[int]  # In topological order.
    leaves: list[str]  # What those nodes read and do not make.


class Wiring:
    def __init__(self, proto: ModelProto) -> None:
        graph = proto.graph
        self.proto = proto
        self.nodes = in_order(graph.node)
        self.reads = [reads(node) for node in self.nodes]
        self.producer = {name: place for place, node in enumerate(self.nodes) for name in node.output if name}
        self.inputs = {port.name: port for port in graph.input}
        self.outputs = {port.name: port for port in graph.output}
        self.stored: dict[str, Stored] = {tensor.name: tensor for tensor in graph.initializer}
        self.stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}

    def __contains__(self, name: str) -> bool:
        return name in self.producer or name in self.inputs or name in self.stored

    def cone(self, roots: Iterable[str], stop: Container[str] = ()) -> Cone:
        """From the roots upstream, as far as inputs, initializers and the values in `stop`."""
        places, leaves, waiting = set[int](), dict[str, None](), list(roots)
        while waiting:
            name = waiting.pop()
            place = self.producer.get(name)
            if place is None or name in stop:
                leaves[name] = None
            elif place not in places:
                places.add(place)
                waiting += self.reads[place]
        return Cone(sorted(places), list(leaves))


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and the outer values that its subgraphs capture."""
    names = dict.fromkeys(node.input)
    for graph in subgraphs(node):
        used = [*(name for inner in graph.node for name in reads(inner)), *(port.name for port in graph.output)]
        own = set(_defined_names(graph))
        names.update((name, None) for name in used if name not in own)
    return [name for name in names if name]


def _defined_names(graph: GraphProto) -> list[str]:
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.initializer]
    named += [tensor.values for tensor in graph.sparse_initializer]
    return [*(one.name for one in named), *(name for node in graph.node for name in node.output if name)]


def all_names(graph: GraphProto) -> list[str]:
    """Of every value, at any depth."""
    return [name for inner in all_graphs(graph) for name in _defined_names(inner)]


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The topological order that is closest to the given one."""
    producer = {name: place for place, node in enumerate(nodes) for name in node.output}
    sorter = graphlib.TopologicalSorter(
        {place: [producer[name] for name in reads(node) if name in producer] for place, node in enumerate(nodes)}
    )
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        place = heapq.heappop(ready)
        ordered.append(nodes[place])
        sorter.done(place)
    return ordered


def renamed(node: NodeProto, names: Mapping[str, str]) -> NodeProto:
    """A copy in which values have other names, within its subgraphs too."""
    result = copy.deepcopy(node)
    _rename_node(result, names)
    return result


def _rename_node(node: NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    for graph in subgraphs(node):
        rename_values(graph, names)


def rename_values(graph: GraphProto, names: Mapping[str, str]) -> None:
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for one in (*named, *(tensor.values for tensor in graph.sparse_initializer)):
        one.name = names.get(one.name, one.name)
    for node in graph.node:
        _rename_node(node, names)


def store(graph: GraphProto, tensor: Stored, name: str) -> None:
    if isinstance(tensor, TensorProto):
        graph.initializer.add().CopyFrom(tensor)
        graph.initializer[-1].name = name
    else:
        graph.sparse_initializer.add().CopyFrom(tensor)
        graph.sparse_initializer[-1].values.name = name


def named_port(port: ValueInfoProto, name: str) -> ValueInfoProto:
    result = copy.deepcopy(port)
    result.name = name
    return result


def empty_like(proto: ModelProto) -> ModelProto:
    """With the model's opsets, functions and metadata, and nothing in its graph."""
    result = ModelProto(**{field.name: value for field, value in proto.ListFields() if field.name != "graph"})
    result.graph.name = proto.graph.name
    result.graph.metadata_props.extend(proto.graph.metadata_props)
    if proto.graph.doc_string:
        result.graph.doc_string = proto.graph.doc_string
    return result
