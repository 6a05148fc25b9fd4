"""Random small graphs.

Inputs and constants are multiples of a quarter, so sums and products of them are exact in float32. An operator with
a step or a pole reads only such exact tensors: rounding then cannot look like a difference between two graphs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Shape = tuple[int | str, ...]
FLOAT, INT32, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
END = 2**63 - 1


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    exact: bool = True


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    random: Random
    inputs: dict[str, tuple[int, Shape]] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    floats: dict[str, Tensor] = field(default_factory=dict)  # The float tensors whose shapes are known.
    outputs: list[str] = field(default_factory=list)
    names: int = 0

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def input(self, shape: Shape, dtype: int = FLOAT) -> str:
        name = self.name("x")
        self.inputs[name] = dtype, shape
        return name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = self.name("c")
        self.constants[name] = np.asarray(value, dtype)
        return name

    def ints(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def weight(self, *shape: int, positive: bool = False) -> str:
        steps = [self.random.randint(1, 8) * self.random.choice([1, 1 if positive else -1]) for _ in range(prod(shape))]
        return self.constant(np.reshape(steps, shape) / 4)

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, inputs, 1, **attributes)[0]

    def several(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        self.nodes.append(Node(op, list(inputs), [self.name("v") for _ in range(count)], attributes))
        return self.nodes[-1].outputs

    def known(self, name: str, shape: Sequence[int | str], exact: bool) -> Tensor:
        self.floats[name] = Tensor(name, tuple(shape), exact)
        return self.floats[name]

    def model(self) -> onnx.ModelProto:
        """Without the nodes and constants that no output needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(helper.make_node(node.op, node.inputs, node.outputs, node.outputs[0], **node.attributes))
        graph = helper.make_graph(
            nodes[::-1],
            "fuzzed",
            [helper.make_tensor_value_info(name, *declared) for name, declared in self.inputs.items()],
            [helper.make_tensor_value_info(name, FLOAT, None) for name in self.outputs],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in needed],
        )
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


Layer = Callable[[Graph, Tensor], Tensor | None]  # None if it does not apply to the tensor.
LAYERS: list[Layer] = []


def layer(build: Layer) -> Layer:
    LAYERS.append(build)
    return build


def _with(shape: Shape, axis: int, *sizes: int | str) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _fixed_axis(g: Graph, x: Tensor, least: int = 1) -> tuple[int, int] | None:
    fixed = [(axis, n) for axis, n in enumerate(x.shape) if isinstance(n, int) and n >= least]
    return g.random.choice(fixed) if fixed else None


def _partner(g: Graph, x: Tensor) -> Tensor:
    """A tensor of the same shape: an earlier one, or a new input."""
    if g.random.random() < 0.6:
        return g.random.choice([other for other in g.floats.values() if other.shape == x.shape])
    return g.known(g.input(x.shape), x.shape, True)


@layer
def _piecewise_linear(g: Graph, x: Tensor) -> Tensor:
    op = g.random.choice(["Relu", "Abs", "Neg", "LeakyRelu", "Clip"])
    limits = [g.constant(g.random.choice([-1, 0])), g.constant(g.random.choice([0.5, 6]))] if op == "Clip" else []
    return g.known(g.op(op, x.name, *limits, **({"alpha": 0.25} if op == "LeakyRelu" else {})), x.shape, x.exact)


@layer
def _smooth(g: Graph, x: Tensor) -> Tensor:
    op = g.random.choice(["Sigmoid", "Tanh", "Erf", "Softplus", "Gelu", "Elu", "HardSigmoid", "Softsign", "HardSwish"])
    return g.known(g.op(op, x.name), x.shape, False)


@layer
def _stepped(g: Graph, x: Tensor) -> Tensor | None:
    op = g.random.choice(["Floor", "Ceil", "Round", "Sign", "Sqrt", "Log"])
    return g.known(g.op(op, x.name), x.shape, op not in ("Sqrt", "Log")) if x.exact else None


@layer
def _binary(g: Graph, x: Tensor) -> Tensor:
    y = _partner(g, x)
    op = g.random.choice(["Add", "Sub", "Mul", "Max", "Min"])
    return g.known(g.op(op, x.name, y.name), x.shape, x.exact and y.exact)


@layer
def _affine(g: Graph, x: Tensor) -> Tensor:
    shape = [n if isinstance(n, int) and g.random.random() < 0.6 else 1 for n in x.shape[g.random.randint(0, 4) :]]
    op = g.random.choice(["Add", "Sub", "Mul", "Div"])
    return g.known(g.op(op, x.name, g.weight(*shape)), x.shape, x.exact and op != "Div")


@layer
def _selection(g: Graph, x: Tensor) -> Tensor | None:
    y = _partner(g, x)
    if not (x.exact and y.exact):
        return None
    test = g.op(g.random.choice(["Less", "LessOrEqual", "Greater", "Equal"]), x.name, g.weight())
    return g.known(g.op("Where", test, x.name, y.name), x.shape, True)


@layer
def _integers(g: Graph, x: Tensor) -> Tensor:
    whole = g.input(x.shape, INT32)
    for _ in range(g.random.randint(1, 2)):
        op = g.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Max"])
        whole = g.op(op, whole, g.constant(g.random.choice([2, 3, 4, -2, -3]), np.int32))
    return g.known(g.op("Add", x.name, g.op("Cast", whole, to=FLOAT)), x.shape, x.exact)


@layer
def _transpose(g: Graph, x: Tensor) -> Tensor:
    perm = g.random.sample(range(len(x.shape)), len(x.shape))
    return g.known(g.op("Transpose", x.name, perm=perm), [x.shape[axis] for axis in perm], x.exact)


@layer
def _reshape(g: Graph, x: Tensor) -> Tensor | None:
    *lead, last = x.shape
    if not isinstance(last, int):
        return None
    if last % 2 == 0 and len(lead) < 3:
        tail = g.random.choice([[2, last // 2], [last // 2, 2]])
    elif lead and isinstance(lead[-1], int):
        tail = [int(lead.pop()) * last]
    else:
        return None
    written = [0] * len(lead) + [*tail[:-1], g.random.choice([-1, tail[-1]])]
    return g.known(g.op("Reshape", x.name, g.ints(written)), [*lead, *tail], x.exact)


@layer
def _slice(g: Graph, x: Tensor) -> Tensor | None:
    axis = g.random.randrange(len(x.shape))
    size = x.shape[axis]
    start, stop, step = g.random.choice([(1, END, 1), (0, -1, 1), (0, END, 2), (-1, -END, -1), (0, 2, 1), (-2, END, 1)])
    if isinstance(size, str) and (start, stop) in ((1, END), (0, -1)):
        return None  # It could be empty.
    length = len(range(size)[start:stop:step]) if isinstance(size, int) else g.name("s")
    sliced = g.op("Slice", x.name, *(g.ints([n]) for n in (start, stop, axis, step)))
    shape = _with(x.shape, axis, length)
    return g.known(sliced, shape, x.exact) if length else None


@layer
def _concat(g: Graph, x: Tensor) -> Tensor | None:
    if not (found := _fixed_axis(g, x)) or found[1] > 4:
        return None
    y = _partner(g, x)
    shape = _with(x.shape, found[0], 2 * found[1])
    return g.known(g.op("Concat", x.name, y.name, axis=found[0]), shape, x.exact and y.exact)


@layer
def _gather(g: Graph, x: Tensor) -> Tensor | None:
    if not (found := _fixed_axis(g, x, 2)):
        return None
    axis, size = found
    places = [g.random.randrange(-size, size) for _ in range(g.random.randint(1, 3))]
    indices = g.ints(places) if g.random.random() < 0.7 else g.input((len(places),), INT64)
    return g.known(g.op("Gather", x.name, indices, axis=axis), _with(x.shape, axis, len(places)), x.exact)


@layer
def _pad(g: Graph, x: Tensor) -> Tensor | None:
    if not (found := _fixed_axis(g, x, 2)):
        return None
    axis, size = found
    before, after = g.random.choice([(1, 0), (0, 1), (1, 1)])
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    padded = g.op("Pad", x.name, g.ints([before, after]), "", g.ints([axis]), mode=mode)
    return g.known(padded, _with(x.shape, axis, size + before + after), x.exact)


@layer
def _reduce(g: Graph, x: Tensor) -> Tensor:
    op = g.random.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare"])
    axis = g.random.randrange(len(x.shape))
    keep = int(len(x.shape) == 1 or g.random.random() < 0.6)
    reduced = g.op(op, x.name, g.ints([axis]), keepdims=keep)
    return g.known(reduced, _with(x.shape, axis, *[1] * keep), x.exact and op != "ReduceMean")


@layer
def _along_an_axis(g: Graph, x: Tensor) -> Tensor | None:
    axis, op = g.random.randrange(len(x.shape)), g.random.choice(["Softmax", "LogSoftmax", "CumSum", "ArgMax"])
    if op == "CumSum":
        return g.known(g.op(op, x.name, g.ints(axis), reverse=g.random.randint(0, 1)), x.shape, x.exact)
    if op != "ArgMax":
        return g.known(g.op(op, x.name, axis=axis), x.shape, False)
    place = g.op(op, x.name, axis=axis, select_last_index=0)
    return g.known(g.op("Cast", place, to=FLOAT), _with(x.shape, axis, 1), True) if x.exact else None


@layer
def _linear(g: Graph, x: Tensor) -> Tensor | None:
    *lead, width = x.shape
    if not isinstance(width, int):
        return None
    out = g.random.randint(2, 4)
    if len(lead) == 1 and g.random.random() < 0.5:
        made = g.op("Gemm", x.name, g.weight(out, width), g.weight(out), transB=1, alpha=0.5, beta=2.0)
    else:
        made = g.op("MatMul", x.name, g.weight(width, out))
        made = g.op("Add", made, g.weight(out)) if g.random.random() < 0.5 else made
    return g.known(made, [*lead, out], x.exact)


@layer
def _layer_norm(g: Graph, x: Tensor) -> Tensor | None:
    width = x.shape[-1]
    if not isinstance(width, int):
        return None
    normal = g.op("LayerNormalization", x.name, g.weight(width), g.weight(width), axis=-1, epsilon=0.125)
    return g.known(normal, x.shape, False)


@layer
def _windows(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 3 or not isinstance(x.shape[1], int):
        return None
    batch, channels, length = x.shape
    op, pads = g.random.choice(["Conv", "Conv", "MaxPool", "AveragePool"]), g.random.choice([[1, 0], [0, 1]])
    if op != "Conv":
        counting = {"count_include_pad": g.random.randint(0, 1)} if op == "AveragePool" else {}
        return g.known(g.op(op, x.name, kernel_shape=[2], pads=pads, **counting), x.shape, x.exact)
    made = g.op("Conv", x.name, g.weight(2, int(channels), 2), g.weight(2), pads=pads)
    if g.random.random() < 0.5:
        return g.known(made, (batch, 2, length), x.exact)
    made = g.op("BatchNormalization", made, g.weight(2), g.weight(2), g.weight(2), g.weight(2, positive=True))
    return g.known(made, (batch, 2, length), False)


def random_graph(random: Random) -> Graph:
    g = Graph(random)
    names = iter("nmk")
    shape = tuple(next(names) if random.random() < 0.3 else random.randint(1, 4) for _ in range(random.randint(1, 3)))
    x = g.known(g.input(shape), shape, True)
    layers = random.randint(1, 4)
    while layers:
        before = dict(g.inputs), len(g.nodes), dict(g.floats)
        made = random.choice(LAYERS)(g, x)
        if made is None:
            g.inputs, g.nodes, g.floats = before[0], g.nodes[: before[1]], before[2]
            continue
        x, layers = made, layers - 1
        if not layers or random.random() < 0.1:
            g.outputs.append(g.op("Identity", x.name))
        if any(isinstance(n, str) and n.startswith("s") for n in x.shape):
            # No input can be declared to have the length of a slice, so nothing more is built on it.
            g.outputs += [g.op("Identity", x.name)] * bool(layers)
            break
    return g
