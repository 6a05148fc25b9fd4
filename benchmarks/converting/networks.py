"""Random float32 networks of three families, each with inputs to calibrate it on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_SAMPLES = 4


@dataclass(frozen=True)
class Network:
    model: onnx.ModelProto
    samples: list[dict[str, np.ndarray]]
    masked: tuple[str, ...] = ()  # The nodes that hold a mask, which must not be quantised.


class _Builder:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        self.tensors.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.tensors)}"))
        return self.tensors[-1].name

    def weight(self, *shape: int, spread: float = 0.3, mean: float = 0) -> str:
        return self.constant(self.rng.normal(mean, spread, shape))

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.rng.random() < share)

    def activation(self, x: str) -> str:
        kind = self.rng.choice(["Relu", "Relu", "Clip", "Tanh", "LeakyRelu", "Swish"])
        if kind == "Clip":
            return self.add("Clip", x, self.constant(0), self.constant(self.rng.choice([1, 6])))
        return self.add("Mul", x, self.add("Sigmoid", x)) if kind == "Swish" else self.add(str(kind), x)

    def batch_norm(self, x: str, width: int) -> str:
        positive = [self.constant(self.rng.uniform(0.5, 1.5, width)) for _ in range(2)]
        return self.add("BatchNormalization", x, positive[0], self.weight(width), self.weight(width), positive[1])

    def linear(self, x: str, width: int, *, bias: bool = True) -> str:
        y = self.add("MatMul", x, self.weight(width, width))
        return self.add("Add", y, self.weight(width)) if bias else y

    def model(self, inputs: dict[str, list[Any]], y: str, shape: list[Any]) -> onnx.ModelProto:
        self.nodes[-1].output[0] = "y"
        assert self.nodes[-1].name == y
        kinds = {"x": TensorProto.FLOAT, "keep": TensorProto.BOOL}
        ports = [helper.make_tensor_value_info(name, kinds[name], dims) for name, dims in inputs.items()]
        output = helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "network", ports, [output], self.tensors)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    def samples(self, *shape: int) -> list[dict[str, np.ndarray]]:
        return [{"x": self.rng.standard_normal(shape, np.float32)} for _ in range(_SAMPLES)]


def _perceptron(net: _Builder) -> Network:
    x, width = "x", 16
    for _ in range(net.rng.integers(2, 4)):
        if net.chance():
            y = net.add("Gemm", x, net.weight(width, width), net.weight(width), transB=int(net.chance()))
        else:
            y = net.linear(x, width)
        y = net.activation(net.batch_norm(y, width) if net.chance(0.3) else y)
        x = net.add("Add", x, y) if net.chance(0.3) else y
    y = net.linear(x, width)
    return Network(net.model({"x": ["batch", width]}, y, ["batch", width]), net.samples(8, width))


def _convolutional(net: _Builder) -> Network:
    x, width = "x", 4
    for _ in range(net.rng.integers(2, 4)):
        group = int(net.rng.choice([1, 1, width]))
        bias = [net.weight(width)] if net.chance() else []
        y = net.add("Conv", x, net.weight(width, width // group, 3, 3), *bias, pads=[1] * 4, group=group)
        y = net.activation(net.batch_norm(y, width) if net.chance() else y)
        x = net.add("Add", x, y) if net.chance(0.3) else y
        if net.chance(0.3):
            x = net.add(str(net.rng.choice(["MaxPool", "AveragePool"])), x, kernel_shape=[2, 2])
    pooled = net.add("Flatten", net.add("GlobalAveragePool", x))
    y = net.add("Gemm", pooled, net.weight(8, width), net.weight(8), transB=1)
    return Network(net.model({"x": ["batch", width, 6, 6]}, y, ["batch", 8]), net.samples(4, width, 6, 6))


def _attention(net: _Builder) -> Network:
    """The keys have no bias, since that changes no output, and so no bug in it would be one."""
    width, length = 16, 5
    q, k, v = net.linear("x", width), net.linear("x", width, bias=False), net.linear("x", width)
    scores = net.add("Mul", net.add("MatMul", q, net.add("Transpose", k, perm=[0, 2, 1])), net.constant(width**-0.5))
    mask = net.add("Where", "keep", net.constant(0), net.constant(-10000))
    masked = net.add("Add", scores, mask)
    shares = net.add("Softmax", masked)
    x = net.add("Add", "x", net.add("MatMul", shares, v))
    x = net.add("LayerNormalization", x, net.weight(width, mean=1), net.weight(width))
    y = net.linear(net.activation(net.linear(x, width)), width)
    shape = ["batch", length, width]
    keep = np.arange(length) < np.array([3, length]).reshape(2, 1, 1)
    samples = [sample | {"keep": keep} for sample in net.samples(2, length, width)]
    return Network(net.model({"x": shape, "keep": ["batch", 1, length]}, y, shape), samples, (mask, masked, shares))


def network_of(rng: np.random.Generator) -> Network:
    return (_perceptron, _convolutional, _attention)[rng.integers(3)](_Builder(rng))
