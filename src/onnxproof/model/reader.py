"""Protobuf graphs and functions as immutable graphs, with everything that is wrong with them noted on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from onnxproof.errors import quote
from onnxproof.model import limits, scopes
from onnxproof.model.findings import Findings
from onnxproof.model.graph import Attribute, Graph, Node, Port, Weight
from onnxproof.model.imports import Imports
from onnxproof.model.ports import PortReader
from onnxproof.model.protos import domain_of, text, texts
from onnxproof.model.schemas import Schema, schema_of
from onnxproof.model.tensors import DataFileError, TensorError, TensorReader, constant_value

if TYPE_CHECKING:
    from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

FunctionKey = tuple[str, str, str]  # Domain, name and overload.

# The field that holds the value, by AttributeProto.type.
_VALUE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 11: "sparse_tensor", 13: "tp"}
_VALUE_FIELDS |= {6: "floats", 7: "ints", 8: "strings", 9: "tensors", 10: "graphs"}
_VALUE_FIELDS |= {12: "sparse_tensors", 14: "type_protos"}
_VALUE_FIELD_NAMES = frozenset(_VALUE_FIELDS.values())


class Reference(str):
    """Within a function, stands for the attribute of this name at the call. None is left after inlining."""


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A node that calls a local function. None is left after inlining."""

    function: FunctionKey = ("", "", "")


@dataclass(frozen=True)
class Function:
    body: Graph
    defaults: Mapping[str, Attribute]


@dataclass(frozen=True)
class _Scope:
    where: str  # For messages: empty, or " in ...".
    imports: Imports
    in_function: bool = False
    # For each graph around this one: where its values are defined, and the index of the node that we are within.
    outer: tuple[tuple[Mapping[str, int], int], ...] = ()

    def sees(self, name: str) -> bool:
        return any(positions.get(name, index) < index for positions, index in self.outer)


class GraphReader:
    """Once `findings` holds an error, the graphs that it returns are incomplete."""

    def __init__(self, tensors: TensorReader, ir_version: int, functions: set[FunctionKey], findings: Findings) -> None:
        self.tensors = tensors
        self.ir_version = ir_version
        self.functions = functions
        self.findings = findings
        self.port = PortReader()
        self.node_count = 0
        self.unreadable_files: Counter[str] = Counter()
        self.refusals: dict[str, None] = {}  # Of the graph that is being read, as in `Graph.refusals`.

    def main_graph(self, proto: GraphProto, imports: Imports) -> Graph:
        graph = self._graph(proto, _Scope("", imports))
        first_of_each: dict[str, Port] = {}
        for port in graph.outputs:
            first_of_each.setdefault(port.name, port)
        return replace(graph, outputs=tuple(first_of_each.values()))

    def function(self, proto: FunctionProto, imports: Imports) -> Function:
        scope = _Scope(f" in function {quote(text(proto.name))}", imports, in_function=True)
        inputs, outputs = ([Port(name, None, None) for name in texts(names)] for names in (proto.input, proto.output))
        body = self._body(proto, inputs, outputs, [], scope)
        outside = replace(scope, in_function=False, outer=(({}, 0),))
        defaults = self._attributes(proto.attribute_proto, f"the defaults{scope.where}", outside)
        for name in scopes.captures_of(defaults):
            self.findings.error("undefined-value", f"a default{scope.where} reads {quote(name)}, which is undefined")
        return Function(body, defaults)

    def _graph(self, proto: GraphProto, scope: _Scope) -> Graph:
        limits.check_nesting(len(scope.outer))
        stored: list[tuple[str, Any]] = [(text(tensor.name), tensor) for tensor in proto.initializer]
        stored += [(text(tensor.values.name), tensor) for tensor in proto.sparse_initializer]
        weights = [(name, self._tensor(tensor, f"initializer {quote(name)}{scope.where}")) for name, tensor in stored]
        inputs = [*map(self.port, proto.input)]
        if scope.outer and not proto.name:
            self.refusals["a subgraph has no name"] = None
        if scope.outer and self.ir_version < 4 and dict(stored).keys() - {port.name for port in inputs}:
            self.refusals["a subgraph has an initializer that is no input, which IR version 3 forbids"] = None
        return self._body(proto, inputs, [*map(self.port, proto.output)], weights, scope)

    def _body(
        self,
        proto: GraphProto | FunctionProto,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        initializers: Sequence[tuple[str, Weight | None]],
        scope: _Scope,
    ) -> Graph:
        outer_refusals, self.refusals = self.refusals, {}
        self.node_count += len(proto.node)
        limits.check_node_count(self.node_count)
        written, hints = list(proto.node), [*map(self.port, proto.value_info)]
        names = scopes.Names(
            inputs=[port.name for port in inputs],
            initializers=[name for name, _ in initializers],
            node_outputs=[texts(node.output) for node in written],
            outputs=[port.name for port in outputs],
            hints=[port.name for port in hints],
        )
        definitions = scopes.check_definitions(names, scope.where, positional_outputs=bool(scope.where))
        self.findings += definitions
        positions = names.positions()
        nodes = [
            self._node(node, node_id, tuple(names.node_outputs[index]), scope, (positions, index))
            for index, (node, node_id) in enumerate(
                zip(written, _node_ids(written, scope.where, self.findings), strict=True)
            )
        ]
        if scope.outer:
            self._check_shadowing(positions, scope)
        else:
            scopes.check_uses(nodes, names.outputs, positions, scope.where, self.findings)
        as_written = nodes
        if not definitions.errors:
            nodes = scopes.sort_nodes(nodes, positions, scope.where, self.findings)
        is_sorted = nodes is as_written

        constants = {name: weight or _UNREADABLE for name, weight in initializers}
        refusals = (*self.refusals, *_refusals(written, inputs, constants, is_sorted=is_sorted or not scope.where))
        self.refusals = outer_refusals
        if self.ir_version < 4 and not scope.where:
            listed = {
                *names.inputs,
                *names.outputs,
                *(name for node in nodes for name in node.inputs),
            }
            if not listed.issuperset(constants):
                refusals += (
                    "an initializer is no input and no node of its graph reads it, which IR version 3 forbids",
                )
        defaults = {}
        if self.ir_version >= 4:
            defaults = {name: constants.pop(name) for name in names.inputs if name in constants}
        inputs = [port for port in inputs if port.name not in constants]
        nodes = [node for node in nodes if not take_constant(node, constants, scope.where, self.findings)]
        last_hints = {port.name: port for port in hints}  # As in onnxruntime.
        return Graph(tuple(inputs), tuple(outputs), tuple(nodes), constants, defaults, last_hints, refusals, is_sorted)

    def _node(
        self,
        proto: NodeProto,
        node_id: str,
        outputs: tuple[str, ...],
        scope: _Scope,
        place: tuple[Mapping[str, int], int],
    ) -> Node:
        op_type, domain, inputs = text(proto.op_type), domain_of(proto.domain), texts(proto.input)
        while inputs and not inputs[-1]:
            inputs = inputs[:-1]
        if not op_type:
            self.findings.error("no-operator", f"node {quote(node_id)}{scope.where} names no operator")
        attributes: dict[str, Attribute] = {}
        captures: tuple[str, ...] = ()
        if proto.attribute:
            within = _Scope(scope.where, scope.imports, scope.in_function, (*scope.outer, place))
            attributes = self._attributes(proto.attribute, f"node {quote(node_id)}{scope.where}", within)
            captures = scopes.captures_of(attributes)
        if captures:
            self._check_overridden(attributes, captures, f"node {quote(node_id)}{scope.where}")
        key = (domain, op_type, text(proto.overload))
        omitted = len(proto.input) - len(inputs)
        if scope.outer and proto.domain == "ai.onnx":
            self.refusals["a node of a subgraph calls the default domain 'ai.onnx'"] = None
        if key in self.functions:
            return Call(node_id, op_type, domain, 0, inputs, outputs, attributes, captures, omitted, function=key)
        if key[2]:
            subject = f"node {quote(node_id)}{scope.where} calls the overload {quote(key[2])} of {quote(op_type)}"
            self.findings.error("undefined-function", f"{subject}, which the model does not define")
        opset, function_opset = scope.imports.use(domain, op_type, (len(proto.input), len(outputs), tuple(attributes)))
        if () in attributes.values() and _mistypes_an_empty_list(proto, schema_of(domain, op_type, opset)):
            self.refusals["an attribute is an empty list of the wrong type"] = None
        return Node(node_id, op_type, domain, opset, inputs, outputs, attributes, captures, omitted, function_opset)

    def _attributes(self, protos: Sequence[AttributeProto], owner: str, scope: _Scope) -> dict[str, Attribute]:
        attributes: dict[str, Attribute] = {}
        for proto in protos:
            name = text(proto.name)
            if name in attributes:
                self.findings.error("duplicate-attribute", f"{owner} has the attribute {quote(name)} more than once")
            attributes[name] = self._attribute(proto, f"attribute {quote(name)} of {owner}", scope)
        return attributes

    def _attribute(self, proto: AttributeProto, subject: str, scope: _Scope) -> Attribute:
        if proto.ref_attr_name:
            if not scope.in_function:
                self.findings.error("bad-attribute", f"{subject} refers to a function's attribute, outside a function")
            return Reference(text(proto.ref_attr_name))
        filled = [field.name for field, _ in proto.ListFields() if field.name in _VALUE_FIELD_NAMES]
        field = _VALUE_FIELDS.get(proto.type) or (filled[0] if filled else None)  # IR version 1 had no types.
        if field is None or filled not in ([], [field]):
            self.findings.error("bad-attribute", f"{subject} does not hold one value of its declared type")
            return _UNREADABLE
        if not proto.type and self.ir_version > 1:
            self.refusals["an attribute does not state its type"] = None
        value = getattr(proto, field)
        if field in ("ints", "floats"):
            return tuple(value)
        if field.endswith("s") and field != "s":
            return tuple(self._value(field, item, subject, scope) for item in value)
        return self._value(field, value, subject, scope)

    def _value(self, field: str, value: Any, subject: str, scope: _Scope) -> Attribute:
        if isinstance(value, int | float):
            return value
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if field in ("g", "graphs"):
            return self._graph(value, replace(scope, where=f" in {subject}"))
        if field in ("tp", "type_protos"):
            return bytes(value.SerializeToString(deterministic=True))
        return self._tensor(value, subject) or _UNREADABLE

    def _tensor(self, proto: Any, subject: str) -> Weight | None:
        try:
            return self.tensors.sparse(proto) if hasattr(proto, "indices") else self.tensors.dense(proto)
        except DataFileError as error:
            self.unreadable_files[str(error)] += 1
        except TensorError as error:
            self.findings.error("bad-tensor", f"{subject} {error}")
        return None

    def _check_shadowing(self, positions: Mapping[str, int], scope: _Scope) -> None:
        """A subgraph's inputs and initializers may hide an outer value; its nodes may not."""
        for name, index in positions.items():
            if index >= 0 and scope.sees(name):
                message = f"node output {quote(name)}{scope.where} is already defined in an outer graph"
                self.findings.error("shadowed-value", message, 2)

    def _check_overridden(self, attributes: Mapping[str, Attribute], captures: Sequence[str], owner: str) -> None:
        """onnxruntime feeds what a node captures to all its subgraphs, over their own constants of that name."""
        for graph in scopes.subgraphs(attributes):
            for name in filter(graph.constants.__contains__, captures):
                message = f"{quote(name)} is a constant in one subgraph of {owner}, and an outer value in another"
                self.findings.error("shadowed-value", f"{message}: runtimes disagree on which is meant", 2)


# Stands in for a tensor whose error is already noted, so that it causes no second one.
_UNREADABLE = constant_value({"value_ints": ()})


def take_constant(node: Node, constants: dict[str, Weight], where: str, findings: Findings) -> bool:
    """Move a Constant node's value to `constants`, unless it still depends on a function's attribute."""
    if node.op_type != "Constant" or node.domain or isinstance(node, Call):
        return False
    if any(isinstance(value, Reference) for value in node.attributes.values()):
        return False
    try:
        if node.inputs or len(node.outputs) != 1:
            raise TensorError("is a Constant, which has no input and one output")
        value = constant_value(node.attributes)
    except TensorError as error:
        findings.error("bad-constant", f"node {quote(node.id)}{where} {error}")
        value = _UNREADABLE
    constants.update((name, value) for name in node.outputs if name)
    return True


def _node_ids(nodes: Sequence[NodeProto], where: str, findings: Findings) -> list[str]:
    names = [text(node.name) for node in nodes]
    counts = Counter(names)
    for name, count in scopes.repeated(counts):
        message = f"{count} nodes{where} are named {quote(name)}, which onnxruntime refuses unless they are Constants"
        findings.note("duplicate-node-name", message, count)
    fresh = scopes.FreshNames(counts)
    return [
        name if name and counts[name] == 1 else fresh(f"{name or text(nodes[index].op_type)}#{index}")
        for index, name in enumerate(names)
    ]


def _refusals(
    nodes: Sequence[NodeProto], inputs: Sequence[Port], initializers: Mapping[str, Weight], *, is_sorted: bool
) -> Iterator[str]:
    """What onnxruntime refuses in a graph as it is written, and reading it smooths over."""
    # It turns Constants into initializers first, so their names do not count.
    if scopes.repeated(Counter(text(node.name) for node in nodes if node.op_type != "Constant")):
        yield "two nodes of one graph have the same name"
    if not is_sorted:
        yield "the nodes of a subgraph or function are not in topological order"
    for port in inputs:
        if (weight := initializers.get(port.name)) is not None and not _admits(port, weight):
            yield "an initializer has another type or shape than the input of its name"


def _mistypes_an_empty_list(node: NodeProto, schema: Schema | None) -> bool:
    """Once it is read, an empty list has no type."""
    kinds = {text(attribute.name): _VALUE_FIELDS.get(attribute.type) for attribute in node.attribute}
    expected = schema.attributes if schema else {}
    return any(
        kind in ("ints", "floats", "strings") and expected.get(name, kind) != kind for name, kind in kinds.items()
    )


def _admits(port: Port, weight: Weight) -> bool:
    shape = weight.shape if port.shape is None else port.shape
    if port.container or port.dtype not in (None, weight.dtype) or len(shape) != len(weight.shape):
        return False
    return all(size == held for size, held in zip(shape, weight.shape, strict=True) if isinstance(size, int))
