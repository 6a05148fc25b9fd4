"""Computes a node a second time, and compares the two results."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import onnx
from onnx import ModelProto, NodeProto, TensorProto

from onnxproof.assurance.partitioner.claims import bodies
from onnxproof.assurance.partitioner.declarations import Declarations
from onnxproof.assurance.plan import Plan
from onnxproof.assurance.protos import node_ids, stored_names
from onnxproof.errors import quote
from onnxproof.model import opsets
from onnxproof.model.dtypes import DType
from onnxproof.model.protos import domain_of
from onnxproof.model.schemas import schema_of
from onnxproof.model.scopes import FreshNames

_OLDEST_OPSET = 7  # Before it, Cast and the elementwise operators had other attributes.


class Duplicator:
    def __init__(self, proto: ModelProto, opset: int, declarations: Declarations, plan: Plan) -> None:
        self._proto, self._opset, self._declarations, self._plan = proto, opset, declarations, plan
        self._values = _value_names(proto.graph)
        self._fresh = FreshNames([*self._values, *node_ids(proto.graph)])

    def duplicate(self, id: str, node: NodeProto) -> tuple[list[NodeProto], str]:
        """The nodes to add, and the name of the boolean scalar that is true if the two results are equal."""
        flag = f"{id}/agrees"
        if obstacle := self._obstacle(node, flag):
            raise self._plan.error(f"the node {quote(id)} cannot be redundant: {obstacle}")
        twin = NodeProto()
        twin.CopyFrom(node)
        twin.name = self._fresh(f"{id}/copy")
        twin.output[:] = [name and self._fresh(f"{id}/copy/{slot}") for slot, name in enumerate(node.output)]
        added = [twin]

        def apply(operator: str, *inputs: str, **attributes: Any) -> str:
            name = self._fresh(f"{id}/compare/{operator}")
            added.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
            return name

        counts = []
        for first, second in zip(node.output, twin.output, strict=True):
            if not first:
                continue
            if self._takes("Equal", first):
                differs = apply("Not", apply("Equal", first, second))
            elif self._takes("Sub", first):  # Equal has taken floats only since opset 11.
                differs = apply("Cast", apply("Sub", first, second), to=TensorProto.BOOL)
            else:
                reason = f"opset {self._opset} cannot compare values of the type of {quote(first)}"
                raise self._plan.error(f"the node {quote(id)} cannot be redundant: {reason}")
            # A sum, since the least element of an empty tensor is undefined.
            counts.append(apply("ReduceSum", apply("Cast", differs, to=TensorProto.FLOAT), keepdims=0))
        apply("Not", apply("Cast", reduce(partial(apply, "Add"), counts), to=TensorProto.BOOL))
        added[-1].output[0] = flag
        return added, flag

    def _obstacle(self, node: NodeProto, flag: str) -> str | None:
        if flag in self._values:
            return f"the model already has a value named {quote(flag)}"
        if self._opset < _OLDEST_OPSET:
            return f"the comparison needs opset {_OLDEST_OPSET} or later of the default domain"
        if not any(node.output):
            return "it has no output"
        return "it draws random numbers, so its two results would differ" if self._draws(node) else None

    def _draws(self, node: NodeProto) -> bool:
        called = [f for f in self._proto.functions if (f.domain, f.name) == (node.domain, node.op_type)]
        is_standard = opsets.since_version(domain_of(node.domain), node.op_type, self._opset)
        inner = [n for body in bodies(node) for n in body.node] + [n for f in called if not is_standard for n in f.node]
        return opsets.is_random(domain_of(node.domain), node.op_type) or any(map(self._draws, inner))

    def _takes(self, operator: str, name: str) -> bool:
        element = self._declarations.type_of(name).tensor_type.elem_type  # 0 if it is no tensor.
        schema = schema_of("", operator, self._opset)
        return schema is not None and element != 0 and DType(element).label in schema.inputs[0].allowed


def _value_names(graph: onnx.GraphProto) -> set[str]:
    names = {*stored_names(graph), *(port.name for port in graph.input)}
    for node in graph.node:
        names.update(node.output, *map(_value_names, bodies(node)))
    return names
