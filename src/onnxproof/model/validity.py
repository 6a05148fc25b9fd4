"""Finds the nodes that keep a model from loading: operands or attributes that its opset does not allow.

An encoding states one meaning for a range of opsets and types, and a matched node is never run through its encoding.
So this is checked apart, over the whole model, from a frozen table. A type that is not known passes every check.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from weakref import WeakKeyDictionary

from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Graph, Node, Port, Weight
from onnxproof.model.schemas import Formal, Schema, schema_of

Type = str | None  # Such as "float32" or "seq(int64)".

_KINDS = {int: "int", float: "float", str: "string", bytes: "type_proto", Weight: "tensor", Graph: "graph"}
_LABELS = {int(dtype): dtype.label for dtype in DType}
_NAME_THE_RESULT = ("to", "dtype", "output_dtype", "output_datatype")  # Attributes.
_RESULT_BY_DEFAULT = {"ConstantOfShape": "float32", "QuantizeLinear": "uint8"}


@dataclass(frozen=True)
class Misfit:
    text: str  # Names no node, so that it is equal for the same mistake in two models.
    is_certain: bool  # Not so for onnxruntime's own operators, whose rules change between its releases.


def new_misfits(left: Graph, right: Graph) -> list[Misfit]:
    """The mistakes that only the right model makes. If the left has its own, the runtime in use must be lenient."""
    found = misfits(right)
    inherited = misfits(left) if found else {}
    return [
        Misfit(
            f"the right model is invalid at {quote(nodes[0].id)}: {misfit.text}", misfit.is_certain and not inherited
        )
        for misfit, nodes in found.items()
        if misfit not in inherited
    ]


def misfits(graph: Graph) -> Mapping[Misfit, Sequence[Node]]:
    """Each mistake, with the nodes that make it."""
    if graph not in _known:
        found: dict[Misfit, list[Node]] = {}
        _check_graph(graph, {}, found)
        _known[graph] = found
    return _known[graph]


_known: WeakKeyDictionary[Graph, dict[Misfit, list[Node]]] = WeakKeyDictionary()


def _check_graph(graph: Graph, outer: Mapping[str, Type], found: dict[Misfit, list[Node]]) -> list[Type]:
    """Gives the types of its outputs."""
    types: dict[str, Type] = {name: _LABELS[weight.dtype] for name, weight in graph.constants.items()}
    types |= {port.name: _declared(port) for port in graph.inputs}
    scope = ChainMap(types, outer) if outer else types  # type: ignore[arg-type]
    ports = {**graph.hints, **{port.name: port for port in graph.outputs}}
    for node in graph.nodes:
        bodies = [_check_graph(body, scope, found) for body in node.attributes.values() if isinstance(body, Graph)]
        declared = [_declared(ports[name]) if name in ports else None for name in node.outputs]
        results: Sequence[Type] = declared
        if schema := schema_of(node.domain, node.op_type, node.opset):
            inputs = tuple(scope.get(name) if name else "" for name in node.inputs)
            problems, results = _check_node(schema, node, inputs, bodies)
            for result, stated in zip(results, declared, strict=True):
                if result and stated and result != stated:
                    problems += (f"gives {result}, which is declared as {stated}",)
            for problem in problems:
                found.setdefault(Misfit(f"{schema.subject} {problem}", schema.is_standard), []).append(node)
        for name, result, stated in zip(node.outputs, results, declared, strict=True):
            types[name] = result or stated
    return [scope.get(port.name) for port in graph.outputs]


def _check_node(
    schema: Schema, node: Node, inputs: tuple[Type, ...], bodies: Sequence[Sequence[Type]]
) -> tuple[tuple[str, ...], Sequence[Type]]:
    kinds = tuple((name, _kind(value)) for name, value in node.attributes.items())
    problems, results = _check_form(schema, inputs, tuple(map(bool, node.outputs)), kinds, _result(node, inputs))
    if bodies and schema.is_standard and node.op_type in ("If", "Loop", "Scan"):
        given = bodies[0][node.op_type == "Loop" :]
        results = given if len(given) == len(results) else results
    return problems, results


@cache
def _check_form(
    schema: Schema, inputs: Sequence[Type], wanted: Sequence[bool], kinds: Sequence[tuple[str, str]], result: Type
) -> tuple[tuple[str, ...], Sequence[Type]]:
    """What is wrong, and the types of the outputs. An omitted input has the type ""."""
    bound: dict[str, str] = {}
    problems = [*_check_attributes(schema, dict(kinds)), *_check_operands("input", schema.inputs, inputs, bound)]
    outputs: list[Type] = []
    for place, is_wanted in enumerate(wanted):
        formal = _formal_at(schema.outputs, place)
        only = min(formal.allowed) if formal and len(formal.allowed) == 1 else None
        tied = bound.get(formal.variable) if formal else None
        outputs.append((tied or only or (None if place else result)) if is_wanted else "")
    # onnxruntime does not hold the types of results against the schema.
    problems += _check_operands("output", schema.outputs, [None if is_wanted else "" for is_wanted in wanted], bound)
    return tuple(problems), outputs


def _check_attributes(schema: Schema, kinds: Mapping[str, str]) -> Iterator[str]:
    yield from (f"needs the attribute {quote(name)}" for name in schema.required if name not in kinds)
    for name, kind in kinds.items():
        expected = schema.attributes.get(name)
        if name in schema.of_other_versions:
            yield f"has no attribute {quote(name)}"
        elif expected and not expected.endswith(kind):
            yield f"takes {quote(name)} as {expected}, not {kind if kind != 's' else 'a list'}"


def _check_operands(
    role: str, formals: Sequence[Formal], types: Sequence[Type], bound: dict[str, str]
) -> Iterator[str]:
    for place, (_, given) in enumerate(zip_longest(formals, types, fillvalue="")):
        formal = _formal_at(formals, place)
        if formal is None:
            yield f"has no {role} {place}"
        elif given == "" and formal.is_required:
            yield f"needs {role} {place}"
        elif given and given not in formal.allowed:
            yield f"allows no {given} as {role} {place}"
        elif given and formal.variable and bound.setdefault(formal.variable, str(given)) != given:
            yield f"needs {bound[formal.variable]} as {role} {place}, like an earlier input, not {given}"


def _formal_at(formals: Sequence[Formal], place: int) -> Formal | None:
    if place < len(formals):
        return formals[place]
    return formals[-1] if formals and formals[-1].repeats else None


def _result(node: Node, inputs: Sequence[Type]) -> Type:
    """The type of the first output, for the operators whose schema leaves it open."""
    for name in _NAME_THE_RESULT:
        if isinstance(number := node.attributes.get(name), int) and number and node.op_type != "SequenceEmpty":
            return _LABELS.get(number)
    first = inputs[0] if inputs else None
    if node.op_type == "ConstantOfShape" and isinstance(value := node.attributes.get("value"), Weight):
        return value.dtype.label
    if first and node.op_type in ("SequenceConstruct", "SplitToSequence"):
        return f"seq({first})"
    if first and first.startswith("seq(") and node.op_type in ("SequenceAt", "ConcatFromSequence"):
        return first[4:-1]
    if node.op_type == "DequantizeLinear" and len(inputs) > 1:
        return inputs[1] or None
    has_zero_point = node.op_type == "QuantizeLinear" and len(inputs) > 2
    return None if has_zero_point else _RESULT_BY_DEFAULT.get(node.op_type)


def _declared(port: Port) -> Type:
    if not port.container:
        return None if port.dtype is None else _LABELS[port.dtype]
    plain = re.fullmatch(r"(seq|optional)\(([a-z]+\d*)(\[[^()]*\])?\)", port.container)
    return f"{plain[1]}({plain[2]})" if plain and plain[2] in _LABELS.values() else None


def _kind(value: Attribute) -> str:
    """Of an empty list, only the "s" that ends every kind of list."""
    if isinstance(value, tuple):
        return (_kind(value[0]) if value else "") + "s"
    return _KINDS[type(value)]
