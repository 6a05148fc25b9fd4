"""Changes to an honest conversion, each of which breaks the claim by construction. Each says whether it applied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Rng = np.random.Generator
_Item = TypeVar("_Item")
_LOW_PRECISION = (TensorProto.INT8, TensorProto.UINT8, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _one_of(items: Sequence[_Item], rng: Rng) -> _Item | None:
    return items[rng.integers(len(items))] if items else None


def _weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    read = {name for node in graph.node for name in node.input}
    matrices = [one for one in graph.initializer if len(one.dims) > 1 and np.prod(one.dims) >= 32]
    return [one for one in matrices if one.data_type in _LOW_PRECISION and one.name in read]


def _store(tensor: onnx.TensorProto, array: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def one_element(graph: onnx.GraphProto, rng: Rng) -> bool:
    """Two codes or two floats further on, which is at least one and a half steps from the exact value."""
    if (tensor := _one_of(_weights(graph), rng)) is None:
        return False
    array = numpy_helper.to_array(tensor).copy()
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    bits[np.argmax(np.abs(array.astype(np.float32))) if array.itemsize > 1 else rng.integers(bits.size)] ^= 2
    _store(tensor, array)
    return True


def transposed(graph: onnx.GraphProto, rng: Rng) -> bool:
    if (tensor := _one_of([one for one in _weights(graph) if one.dims[0] == one.dims[1]], rng)) is None:
        return False
    _store(tensor, np.swapaxes(numpy_helper.to_array(tensor), 0, 1))
    return True


def swapped(graph: onnx.GraphProto, rng: Rng) -> bool:
    first = _one_of(_weights(graph), rng)
    alike = [one for one in _weights(graph) if first and one.name != first.name and one.dims == first.dims]
    if first is None or (second := _one_of(alike, rng)) is None:
        return False
    a, b = numpy_helper.to_array(first), numpy_helper.to_array(second)
    _store(first, b)
    _store(second, a)
    return True


def _changed_input(graph: onnx.GraphProto, node: onnx.NodeProto, slot: int, change: Callable[..., np.ndarray]) -> None:
    """For this node alone."""
    (old,) = (numpy_helper.to_array(one) for one in graph.initializer if one.name == node.input[slot])
    node.input[slot] = f"{node.output[0]}_changed{slot}"
    graph.initializer.append(numpy_helper.from_array(np.asarray(change(old), old.dtype), node.input[slot]))


def _activation_readers(graph: onnx.GraphProto) -> list[tuple[onnx.NodeProto, onnx.NodeProto]]:
    """Each DequantizeLinear of a computed value, with its QuantizeLinear."""
    stored = {one.name for one in graph.initializer}
    writers = {n.output[0]: n for n in graph.node if n.op_type == "QuantizeLinear" and n.input[0] not in stored}
    return [(writers[n.input[0]], n) for n in graph.node if n.op_type == "DequantizeLinear" and n.input[0] in writers]


def scale_mismatch(graph: onnx.GraphProto, rng: Rng) -> bool:
    if (pair := _one_of(_activation_readers(graph), rng)) is None:
        return False
    _changed_input(graph, pair[1], 1, lambda scale: scale * rng.choice([0.9, 1.03, 2]))
    return True


def absurd_step(graph: onnx.GraphProto, rng: Rng) -> bool:
    if (pair := _one_of(_activation_readers(graph), rng)) is None:
        return False
    step = rng.choice([2.0**-25, 17])
    for node in (node for node in graph.node if node is pair[0] or node.input[:1] == pair[0].output[:1]):
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            _changed_input(graph, node, 1, lambda _: step)
    return True


def implied_relu(graph: onnx.GraphProto, rng: Rng) -> bool:
    """The quantiser of the input, which has both signs, gets the lowest zero point."""
    pairs = [pair for pair in _activation_readers(graph) if pair[0].input[0] == "x"]
    for node in [writer for writer, _ in pairs[:1]] + [reader for _, reader in pairs]:
        _changed_input(graph, node, 2, lambda zero: np.iinfo(zero.dtype).min)
    return bool(pairs)


def lost_activation(graph: onnx.GraphProto, rng: Rng) -> bool:
    if (node := _one_of([node for node in graph.node if node.op_type in ("Tanh", "LeakyRelu")], rng)) is None:
        return False
    node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name))
    return True


def foreign_scale(graph: onnx.GraphProto, rng: Rng) -> bool:
    scales = [node.output[1] for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    users = [node for node in graph.node if node.op_type == "Mul" and node.input[0] in scales[1:]]
    if (node := _one_of(users, rng)) is None:
        return False
    node.input[0] = scales[0]
    return True


BUGS = [
    one_element,
    one_element,
    transposed,
    swapped,
    scale_mismatch,
    absurd_step,
    implied_relu,
    lost_activation,
    foreign_scale,
]
