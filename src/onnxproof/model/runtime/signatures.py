"""Holds a node's operands and attributes against its operator's schema."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from onnxproof.errors import quote
from onnxproof.model.graph import Attribute, Graph, Node, Weight
from onnxproof.model.opsets import signature
from onnxproof.model.runtime.kernels import takes_any_attribute
from onnxproof.model.schemas import Formal, Schema

Label = str | None  # Of a type: None if it is not known, and "" for an omitted operand.

_KINDS = {int: "int", float: "float", str: "string", bytes: "type_proto", Weight: "tensor", Graph: "graph"}


def check_signature(schema: Schema, node: Node, inputs: Sequence[Label]) -> tuple[list[str], dict[str, str]]:
    """What is wrong, and the types to which the inputs bind the schema's variables."""
    bound: dict[str, str] = {}
    problems = [*_check_attributes(schema, node)]
    problems += _check_operands("input", schema.inputs, [*inputs, *[""] * node.omitted_inputs], bound)
    # onnxruntime does not hold the types of results against the schema.
    problems += _check_operands("output", schema.outputs, [None if name else "" for name in node.outputs], bound)
    counts = signature(node.domain, node.op_type, node.opset)
    if counts and not problems and len(inputs) + node.omitted_inputs < counts.inputs.start:
        problems.append(f"needs input {len(inputs) + node.omitted_inputs}")
    return problems, bound


def formal_at(formals: Sequence[Formal], place: int) -> Formal | None:
    if place < len(formals):
        return formals[place]
    return formals[-1] if formals and formals[-1].repeats else None


def _check_attributes(schema: Schema, node: Node) -> Iterator[str]:
    yield from (f"needs the attribute {quote(name)}" for name in schema.required if name not in node.attributes)
    for name, value in node.attributes.items():
        expected, kind = schema.attributes.get(name), _kind(value)
        if expected is None:
            # Two underscores mark a private one.
            if not name or not (name.startswith("__") or takes_any_attribute(node)):
                yield f"has no attribute {quote(name)}"
        elif not expected.endswith(kind):
            yield f"takes {quote(name)} as {expected}, not {kind if kind != 's' else 'a list'}"


def _check_operands(
    role: str, formals: Sequence[Formal], types: Sequence[Label], bound: dict[str, str]
) -> Iterator[str]:
    for place, (_, given) in enumerate(zip_longest(formals, types, fillvalue="")):
        formal = formal_at(formals, place)
        if formal is None:
            yield f"has no {role} {place}"
        elif given == "":
            if formal.is_required:
                yield f"needs {role} {place}"
        elif given and given not in formal.allowed:
            yield f"allows no {given} as {role} {place}"
        elif given and formal.variable and bound.setdefault(formal.variable, str(given)) != given:
            yield f"needs {bound[formal.variable]} as {role} {place}, like an earlier input, not {given}"


def _kind(value: Attribute) -> str:
    """Of an empty list, only the "s" that ends every kind of list."""
    if isinstance(value, tuple):
        return (_kind(value[0]) if value else "") + "s"
    return _KINDS[type(value)]
