"""Concrete values of LSTM, GRU and RNN, whose encodings give only shapes since the algebra has no recurrence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.analysis.execution import Unknowable
from onnxproof.model.graph import Node

_DEFAULT_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "Tanh": np.tanh,
    "Relu": lambda x: np.maximum(x, 0),
}
_COVERED = {"hidden_size", "direction", "activations", "layout", "input_forget", "linear_before_reset"}


def covers(node: Node) -> bool:
    attributes: Any = node.attributes
    plain = set(attributes) <= _COVERED and not attributes.get("layout") and node.opset >= 7
    known = plain and all(name in _ACTIVATIONS for name in attributes.get("activations", ()))
    return known and not node.domain and node.op_type in _DEFAULT_ACTIVATIONS


def outputs(node: Node, operands: Sequence[Array | None]) -> list[Array]:
    """Y, Y_h and Y_c. Raises Unknowable for operands on which runtimes disagree."""
    if not all(operand is None or (operand.size and np.isfinite(operand).all()) for operand in operands):
        raise Unknowable(f"{node.operator} on operands that are empty or not finite")
    given: list[Any] = [*operands, *[None] * 8]
    x, w, r, bias, lengths, first_h, first_c, peepholes = given[:8]
    (steps, batch, _), (directions, rows, hidden) = x.shape, r.shape
    if lengths is not None and not np.all(lengths == steps):
        raise Unknowable(f"{node.operator} on sequences of several lengths")
    bias = np.zeros((directions, 2 * rows)) if bias is None else bias
    peepholes = np.zeros((directions, 3 * hidden)) if peepholes is None else peepholes
    h, c = (np.zeros((directions, batch, hidden)) if s is None else np.array(s, float) for s in (first_h, first_c))
    y = np.zeros((steps, directions, batch, hidden))
    count = len(_DEFAULT_ACTIVATIONS[node.op_type])
    names: Any = node.attributes.get("activations") or _DEFAULT_ACTIVATIONS[node.op_type] * directions
    for d in range(directions):
        functions = [_ACTIVATIONS[name] for name in names[d * count : (d + 1) * count]]
        backwards = d == 1 or node.attributes.get("direction") == "reverse"
        for t in range(steps)[:: -1 if backwards else 1]:
            fed = x[t] @ w[d].T + bias[d, :rows]
            if node.op_type == "GRU":
                h[d] = _gru(node, functions, fed, h[d], r[d], bias[d, rows:])
            elif node.op_type == "LSTM":
                h[d], c[d] = _lstm(node, functions, fed + h[d] @ r[d].T + bias[d, rows:], c[d], peepholes[d])
            else:
                h[d] = functions[0](fed + h[d] @ r[d].T + bias[d, rows:])
            y[t, d] = h[d]
    return [y, h, c]


def _lstm(node: Node, functions: Sequence[Any], gates: Array, c: Array, peepholes: Array) -> tuple[Array, Array]:
    f, g, h = functions
    enter, out, forget, cell = np.split(gates, 4, axis=-1)
    peep_enter, peep_out, peep_forget = np.split(peepholes, 3)
    enter = f(enter + peep_enter * c)
    forget = 1 - enter if node.attributes.get("input_forget") else f(forget + peep_forget * c)
    c = forget * c + enter * g(cell)
    return f(out + peep_out * c) * h(c), c


def _gru(node: Node, functions: Sequence[Any], fed: Array, h: Array, r: Array, bias: Array) -> Array:
    f, g = functions
    fed_update, fed_reset, fed_new = np.split(fed, 3, axis=-1)
    own_update, own_reset, own_new = np.split(h @ r.T + bias, 3, axis=-1)
    update, reset = f(fed_update + own_update), f(fed_reset + own_reset)
    if node.attributes.get("linear_before_reset"):
        new = g(fed_new + reset * own_new)
    else:
        new = g(fed_new + (reset * h) @ np.split(r, 3)[2].T + np.split(bias, 3)[2])
    return (1 - update) * new + update * h
