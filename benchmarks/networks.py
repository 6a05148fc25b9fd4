"""Networks with random weights, written out in elementary operators as an exporter leaves them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
EPSILON = 1e-5
POSITIONS = 512


class Network:
    """A graph under construction. Given a data file, it writes weights there at once and keeps none in memory."""

    def __init__(self, opset: int = OPSET, data: BinaryIO | None = None) -> None:
        graph = helper.make_graph([], "network", [], [])
        self.model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
        self._graph, self._data = self.model.graph, data
        self._rng = np.random.default_rng(0)
        self._literals: dict[str, str] = {}

    def input(self, name: str, element: int, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def node(self, op_type: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        name = f"{op_type}_{len(self._graph.node)}"
        names = [operand if isinstance(operand, str) else self._literal(operand) for operand in inputs]
        self._graph.node.append(helper.make_node(op_type, names, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def _literal(self, value: float | list[int]) -> str:
        if repr(value) not in self._literals:
            name = self._literals[repr(value)] = f"literal_{len(self._literals)}"
            array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
            self._graph.initializer.append(numpy_helper.from_array(array, name))
        return self._literals[repr(value)]

    def draw(self, *shape: int, centre: float = 0.0, spread: float = 0.1) -> NDArray[np.float32]:
        values = self._rng.random(shape, np.float32)
        values *= 2 * spread
        values += centre - spread
        return values

    def store(self, array: NDArray[np.float32]) -> str:
        name = f"weight_{len(self._graph.initializer)}"
        if self._data is None:
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        tensor = self._graph.initializer.add(name=name, dims=array.shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=Path(self._data.name).name)
        tensor.external_data.add(key="offset", value=str(self._data.tell()))
        tensor.external_data.add(key="length", value=str(self._data.write(array.astype("<f4").tobytes())))
        return name

    def weight(self, *shape: int, centre: float = 0.0, spread: float = 0.1) -> str:
        return self.store(self.draw(*shape, centre=centre, spread=spread))

    def finish(self, shape: Sequence[int | str]) -> onnx.ModelProto:
        """The last node gives the output."""
        self._graph.node[-1].output[0] = "output"
        self._graph.output.append(helper.make_tensor_value_info("output", TensorProto.FLOAT, shape))
        return self.model


def _linear(net: Network, x: str, inputs: int, outputs: int, *, fused: bool = False) -> str:
    matrix, bias = net.draw(inputs, outputs, spread=(3 / inputs) ** 0.5), net.weight(outputs)
    if fused:
        return net.node("Gemm", x, net.store(matrix.T), bias, transB=1)
    return net.node("Add", net.node("MatMul", x, net.store(matrix)), bias)


def _layer_norm(net: Network, x: str, width: int, *, fused: bool = False) -> str:
    gain, shift = net.weight(width, centre=1.0), net.weight(width)
    if fused:
        return net.node("LayerNormalization", x, gain, shift, epsilon=EPSILON)
    centred = net.node("Sub", x, net.node("ReduceMean", x, axes=[-1]))
    variance = net.node("ReduceMean", net.node("Pow", centred, 2.0), axes=[-1])
    normal = net.node("Div", centred, net.node("Sqrt", net.node("Add", variance, EPSILON)))
    return net.node("Add", net.node("Mul", normal, gain), shift)


def _gelu(net: Network, x: str) -> str:
    gate = net.node("Add", net.node("Erf", net.node("Div", x, 2**0.5)), 1.0)
    return net.node("Mul", net.node("Mul", x, gate), 0.5)


def _tanh_gelu(net: Network, x: str) -> str:
    cubic = net.node("Add", x, net.node("Mul", net.node("Pow", x, 3.0), 0.044715))
    gate = net.node("Add", net.node("Tanh", net.node("Mul", cubic, (2 / np.pi) ** 0.5)), 1.0)
    return net.node("Mul", net.node("Mul", x, 0.5), gate)


def _reshaped_tokens(net: Network, x: str, trailing: list[int]) -> str:
    """Keeps the first two axes, by the chain of shape operators that tracing gives."""
    leading = [net.node("Unsqueeze", net.node("Gather", net.node("Shape", x), axis), [0]) for axis in (0, 1)]
    return net.node("Reshape", x, net.node("Concat", *leading, trailing, axis=0))


def _attention(net: Network, x: str, bias: str, width: int, heads: int) -> str:
    query, key, value = (
        net.node("Transpose", _reshaped_tokens(net, _linear(net, x, width, width), [heads, width // heads]), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = net.node("Div", net.node("MatMul", query, key), (width // heads) ** 0.5)
    mixed = net.node("MatMul", net.node("Softmax", net.node("Add", scores, bias), axis=-1), value)
    return _linear(net, _reshaped_tokens(net, net.node("Transpose", mixed, perm=[0, 2, 1, 3]), [width]), width, width)


def transformer(layers: int, width: int, heads: int, vocabulary: int, *, decoder: bool = False) -> onnx.ModelProto:
    """Shaped like BERT, or like GPT-2: causal, with its norms first and the tanh form of Gelu."""
    net = Network()
    ids, mask = (net.input(name, TensorProto.INT64, ["batch", "sequence"]) for name in ("input_ids", "attention_mask"))
    positions = net.node("Range", 0, net.node("Gather", net.node("Shape", ids), 1), 1)
    words = net.node("Gather", net.weight(vocabulary, width), ids)
    x = net.node("Add", words, net.node("Gather", net.weight(POSITIONS, width), positions))
    visible = net.node("Cast", net.node("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)
    if decoder:
        is_earlier = net.node("LessOrEqual", positions, net.node("Unsqueeze", positions, [1]))
        visible = net.node("Where", is_earlier, visible, 0.0)
    bias = net.node("Mul", net.node("Sub", 1.0, visible), float(np.finfo(np.float32).min))

    def feed_forward(x: str) -> str:
        hidden = (_tanh_gelu if decoder else _gelu)(net, _linear(net, x, width, 4 * width))
        return _linear(net, hidden, 4 * width, width)

    for _ in range(layers):
        for branch in (lambda x: _attention(net, x, bias, width, heads), feed_forward):
            normal = _layer_norm(net, x, width)
            x = net.node("Add", branch(normal), x if decoder else normal)
    _layer_norm(net, x, width)
    return net.finish(["batch", "sequence", width])


def _conv_norm(net: Network, x: str, inputs: int, outputs: int, kernel: int, stride: int = 1) -> str:
    filters = net.weight(outputs, inputs, kernel, kernel, spread=(3 / inputs) ** 0.5 / kernel)
    x = net.node("Conv", x, filters, kernel_shape=[kernel] * 2, pads=[kernel // 2] * 4, strides=[stride] * 2)
    gain, shift, mean, variance = (net.weight(outputs, centre=centre) for centre in (1.0, 0.0, 0.0, 1.0))
    return net.node("BatchNormalization", x, gain, shift, mean, variance, epsilon=EPSILON)


def resnet(stages: Sequence[int], width: int, image: int) -> onnx.ModelProto:
    """Bottleneck blocks. `resnet([3, 4, 6, 3], 64, 224)` is shaped like ResNet-50."""
    net = Network()
    x = net.input("image", TensorProto.FLOAT, ["batch", 3, image, image])
    x = net.node("Relu", _conv_norm(net, x, 3, width, 7, 2))
    x, channels = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]), width
    for stage, blocks in enumerate(stages):
        narrow = width << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            branch = net.node("Relu", _conv_norm(net, x, channels, narrow, 1))
            branch = net.node("Relu", _conv_norm(net, branch, narrow, narrow, 3, stride))
            branch = _conv_norm(net, branch, narrow, 4 * narrow, 1)
            shortcut = x if block else _conv_norm(net, x, channels, 4 * narrow, 1, stride)
            x, channels = net.node("Relu", net.node("Add", branch, shortcut)), 4 * narrow
    _linear(net, net.node("Flatten", net.node("GlobalAveragePool", x)), channels, 1000, fused=True)
    return net.finish(["batch", 1000])


def residual_stack(layers: int, width: int, *, fused: bool, data: BinaryIO | None = None) -> onnx.ModelProto:
    """Residual MLP blocks of 19 nodes each, or fused into 5 with transposed weights. Both draw the same weights."""
    net = Network(20 if fused else OPSET, data)
    x = net.input("x", TensorProto.FLOAT, ["batch", width])
    for _ in range(layers):
        hidden = _linear(net, x, width, width, fused=fused)
        hidden = net.node("Gelu", hidden) if fused else _gelu(net, hidden)
        x = _layer_norm(net, net.node("Add", x, _linear(net, hidden, width, width, fused=fused)), width, fused=fused)
    return net.finish(["batch", width])
