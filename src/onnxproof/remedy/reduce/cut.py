"""A cut through both models, and the two small models that it leaves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from onnxproof.model.scopes import FreshNames
from onnxproof.remedy.layouts import Converter
from onnxproof.remedy.protos import all_graphs
from onnxproof.remedy.reduce.runtime import Arrays
from onnxproof.remedy.reduce.trace import Trace
from onnxproof.remedy.wiring import Cone, all_names, empty_like, renamed, store
from onnxproof.result import Boundary

FEW_NODES = 8  # More than this are hard to read in a bug report.


@dataclass(frozen=True)
class Cut:
    exit: Boundary  # The one output.
    feeds: Arrays  # The inputs, under the left model's names, with the values that they had.
    left_entries: Mapping[str, str]  # The input that stands for a left value.
    right_entries: Mapping[str, Boundary]  # Likewise, with the input as its `left`.
    left_frozen: Arrays  # Values that become constants.
    right_frozen: Arrays

    def left_cone(self, left: Trace) -> Cone:
        return left.wiring.cone([self.exit.left], {*self.left_entries, *self.left_frozen})

    def right_cone(self, right: Trace) -> Cone:
        return right.wiring.cone([self.exit.right], {*self.right_entries, *self.right_frozen})

    @property
    def output(self) -> str:
        return FreshNames(self.feeds)(self.exit.left)


def left_model(cut: Cut, left: Trace) -> ModelProto:
    side = _Side(cut, left, cut.left_cone(left), cut.left_frozen)
    side.add_nodes(cut.left_entries, identities=len(side.cone.places) <= FEW_NODES)
    expected = left.get(cut.exit.left)
    assert expected is not None
    return side.finished(side.names[cut.exit.left], _port(cut.output, expected))


def right_model(cut: Cut, left: Trace, right: Trace) -> ModelProto:
    """It takes and gives values in the left model's layout and precision."""
    cone = cut.right_cone(right)
    side = _Side(cut, right, cone, cut.right_frozen)
    converter, entries = side.converter, {}
    for name, pair in cut.right_entries.items():
        if name in cone.leaves:
            entries[name] = _as_float(
                converter, converter.to_right(pair, pair.left), cut.feeds[pair.left], right.get(name)
            )
    side.add_nodes(entries)
    expected, actual = left.get(cut.exit.left), right.get(cut.exit.right)
    assert expected is not None
    result, port = converter.to_left(cut.exit, side.names[cut.exit.right]), _port(cut.output, expected)
    if actual is not None and cut.exit.left not in left.wiring.outputs and _differ_in_precision(actual, expected):
        result = _as_float(converter, result, actual, expected)
    elif actual is not None and not cut.exit.layout:
        port = _port(cut.output, actual)
    if right.failure is not None:  # A stale declaration may be the reason.
        made = {
            name for place in cone.places for name in right.wiring.nodes[place].output if side.names.get(name) == name
        }
        hints = (one for one in right.wiring.proto.graph.value_info if one.name in made - {result})
        side.built.graph.value_info.extend(hints)
    return side.finished(result, port)


def _differ_in_precision(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.dtype != b.dtype and a.dtype.kind == b.dtype.kind == "f"


def _as_float(converter: Converter, name: str, given: NDArray[Any], wanted: NDArray[Any] | None) -> str:
    if wanted is None or not _differ_in_precision(given, wanted):
        return name
    return converter.node("Cast", [name], to=helper.np_dtype_to_tensor_dtype(wanted.dtype))


def _port(name: str, array: NDArray[Any]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class _Side:
    """One small model while it is built. A value keeps its name, unless an input or the output needs it."""

    def __init__(self, cut: Cut, trace: Trace, cone: Cone, frozen: Arrays) -> None:
        self.wiring, self.cone, self.frozen = trace.wiring, cone, frozen
        self.reserved = {*cut.feeds, cut.output}
        self.fresh = FreshNames([*all_names(self.wiring.proto.graph), *self.reserved])
        self.built = empty_like(self.wiring.proto)
        self.built.graph.input.extend(_port(name, array) for name, array in cut.feeds.items())
        self.converter = Converter(self.built, self.fresh)
        self.names: dict[str, str] = {}
        self.nodes: list[NodeProto] = []

    def add_nodes(self, entries: Mapping[str, str], *, identities: bool = True) -> None:
        for name in self.cone.leaves:
            if name in entries:
                self.names[name] = entries[name]
            else:
                self.names[name] = self.fresh(name) if name in self.reserved else name
                tensor = numpy_helper.from_array(self.frozen[name]) if name in self.frozen else self.wiring.stored[name]
                store(self.built.graph, tensor, self.names[name])
        self.nodes += self.converter.nodes
        self.converter.nodes = []
        for node in (self.wiring.nodes[place] for place in self.cone.places):
            if not identities and (node.domain, node.op_type) == ("", "Identity"):
                self.names[node.output[0]] = self.names[node.input[0]]
                continue
            # A node that stays for one output may have another at which the model is cut.
            made = {one: self.fresh(one) if one in self.reserved or one in self.names else one for one in node.output}
            self.nodes.append(renamed(node, self.names | made))
            self.names = made | self.names

    def finished(self, result: str, port: ValueInfoProto) -> ModelProto:
        graph, nodes = self.built.graph, [*self.nodes, *self.converter.nodes]
        if not any(result in node.output for node in nodes):
            nodes.append(helper.make_node("Identity", [result], [port.name]))
            result = port.name
        graph.node.extend(renamed(node, {result: port.name}) for node in nodes)
        graph.initializer.extend(self.converter.constants)
        graph.output.append(port)
        drop_unused_imports(self.built)
        return self.built


def drop_unused_imports(proto: ModelProto) -> None:
    nodes = [node for graph in all_graphs(proto.graph) for node in graph.node]
    called = {(node.domain, node.op_type) for node in nodes}
    if not any((one.domain, one.name) in called for one in proto.functions):
        del proto.functions[:]
        used = {"", "ai.onnx", *(node.domain for node in nodes)}
        for entry in [entry for entry in proto.opset_import if entry.domain not in used]:
            proto.opset_import.remove(entry)


def lift_constants(proto: ModelProto) -> None:
    """Makes initializers of the Constant nodes, which would count as nodes and say nothing."""
    graph, kept = proto.graph, []
    types = {"value_int": np.int64, "value_ints": np.int64, "value_float": np.float32, "value_floats": np.float32}
    for node in graph.node:
        kind = node.attribute[0].name if (node.domain, node.op_type) == ("", "Constant") else ""
        if kind == "value":
            store(graph, node.attribute[0].t, node.output[0])
        elif kind in types:
            array = np.array(helper.get_attribute_value(node.attribute[0]), types[kind])
            store(graph, numpy_helper.from_array(array), node.output[0])
        else:
            kept.append(node)
    del graph.node[:]
    graph.node.extend(kept)
