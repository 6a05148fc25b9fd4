"""Turns formulas in Python's syntax into ONNX models: `s = Sigmoid(x); x * s + 1`.

A call is the operator of that name, with keywords as attributes. A number is a float32 constant, and a list of
integers an int64 one. `x[0:4, 2]` is a Slice, in which 2 stands for `2:3`. The last expression is the output.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow", ast.MatMult: "MatMul"}
_COMPARISONS = {ast.Lt: "Less", ast.LtE: "LessOrEqual", ast.Gt: "Greater", ast.GtE: "GreaterOrEqual", ast.Eq: "Equal"}
_END = 2**63 - 1


@dataclass(frozen=True)
class Identity:
    """Two formulas that are equal. `mistake` is a text in the right one, and what the wrong twin has in its place."""

    inputs: str  # In ONNX's text syntax.
    left: str
    right: str
    mistake: tuple[str, str]
    constants: Mapping[str, Any] = field(default_factory=dict)

    @property
    def twin(self) -> str:
        if self.mistake[0] not in self.right:
            raise ValueError(f"the formula has no {self.mistake[0]!r}")
        return self.right.replace(*self.mistake, 1)


def draw(seed: int, *shape: int) -> np.ndarray:
    """Random float32 weights."""
    return 0.3 * np.random.default_rng(seed).standard_normal(shape, np.float32)


class _Builder:
    def __init__(self, graph: onnx.GraphProto, constants: Mapping[str, Any]) -> None:
        self.graph, self.constants = graph, constants
        self.names = {value.name: value.name for value in graph.input}

    def stored(self, value: Any, name: str = "") -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = name or f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, operands: list[str], outputs: int = 1, **attributes: Any) -> list[str]:
        name = f"{operator}_{len(self.graph.node)}"
        results = [f"{name}_{place}" for place in range(outputs)]
        self.graph.node.append(helper.make_node(operator, operands, results, name, **attributes))
        return results

    def call(self, tree: ast.Call, outputs: int = 1) -> list[str]:
        attributes = {keyword.arg: ast.literal_eval(keyword.value) for keyword in tree.keywords}
        return self.node(tree.func.id, [self.value(arg) for arg in tree.args], outputs, **attributes)

    def sliced(self, tree: ast.Subscript) -> str:
        rows = []
        for axis, part in enumerate(tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]):
            if not isinstance(part, ast.Slice):
                place = ast.literal_eval(part)
                rows.append((place, place + 1 or _END, axis, 1))
            elif part.lower or part.upper or part.step:
                start, end, step = (ast.literal_eval(x) if x else None for x in (part.lower, part.upper, part.step))
                first, last = (-1, -_END) if step and step < 0 else (0, _END)
                rows.append((first if start is None else start, last if end is None else end, axis, step or 1))
        return self.node("Slice", [self.value(tree.value), *map(self.stored, zip(*rows, strict=True))])[0]

    def value(self, tree: ast.expr) -> str:
        match tree:
            case ast.Name(name):
                if name not in self.names:
                    self.names[name] = self.stored(self.constants[name], name)
                return self.names[name]
            case ast.Constant(None):
                return ""
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return self.stored(float(ast.literal_eval(tree)))
            case ast.List():
                return self.stored(ast.literal_eval(tree))
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", [self.value(operand)])[0]
            case ast.BinOp(a, operator, b):
                return self.node(_OPERATORS[type(operator)], [self.value(a), self.value(b)])[0]
            case ast.Compare(a, [operator], [b]):
                return self.node(_COMPARISONS[type(operator)], [self.value(a), self.value(b)])[0]
            case ast.Subscript():
                return self.sliced(tree)
            case ast.Call():
                return self.call(tree)[0]
        raise ValueError(f"no operator for {ast.unparse(tree)}")


def model(identity: Identity, formula: str) -> onnx.ModelProto:
    """One side of an identity as a model."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> formula ({identity.inputs}) => () {{}}')
    builder = _Builder(proto.graph, identity.constants)
    *assignments, result = ast.parse("\n".join(line.strip() for line in formula.splitlines())).body
    for assignment in assignments:
        (target,) = assignment.targets
        if isinstance(target, ast.Tuple):
            names = [name.id for name in target.elts]
            builder.names |= dict(zip(names, builder.call(assignment.value, len(names)), strict=True))
        else:
            builder.names[target.id] = builder.value(assignment.value)
    builder.value(result.value)
    proto.graph.node[-1].output[0] = "y"
    proto.graph.output.add(name="y")
    inferred = onnx.shape_inference.infer_shapes(proto, strict_mode=True).graph.output[0].type.tensor_type
    rank = len(inferred.shape.dim)
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", inferred.elem_type, [None] * rank))
    return proto
