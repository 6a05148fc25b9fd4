"""Changes to a graph: rewrites that keep its function, and mutations that may not."""

from __future__ import annotations

import copy
from collections.abc import Callable
from math import sqrt

import numpy as np
from onnx import TensorProto

from fuzzing.graphs import END, FLOAT, INT32, Graph, Node, Tensor

# Appends nodes that compute what the given one does, and returns their result; None if it does not apply.
Expansion = Callable[[Graph, Node], str | None]
_EXPANSIONS: dict[str, Expansion] = {}


def expands(*ops: str) -> Callable[[Expansion], Expansion]:
    def register(expansion: Expansion) -> Expansion:
        _EXPANSIONS.update(dict.fromkeys(ops, expansion))
        return expansion

    return register


@expands("Add", "Mul", "Max", "Min")
def _commuted(g: Graph, node: Node) -> str:
    if node.op in ("Max", "Min") and node.outputs[0] in g.floats:
        return g.op("Neg", g.op("Min" if node.op == "Max" else "Max", *(g.op("Neg", x) for x in node.inputs)))
    return g.op(node.op, *node.inputs[::-1])


@expands("Sub")
def _sub(g: Graph, node: Node) -> str:
    return g.op("Add", node.inputs[0], g.op("Neg", node.inputs[1]))


@expands("Div")
def _div(g: Graph, node: Node) -> str | None:
    divisor = g.constants.get(node.inputs[1])
    is_float = divisor is not None and divisor.dtype.kind == "f"
    return g.op("Mul", node.inputs[0], g.constant(1 / divisor)) if is_float else None


@expands("Relu", "Abs", "Neg", "LeakyRelu", "Clip", "Ceil")
def _piecewise(g: Graph, node: Node) -> str:
    x, *limits = node.inputs
    match node.op:
        case "Relu":
            return g.op("Max", x, g.constant(0))
        case "Abs":
            return g.op("Where", g.op("Less", x, g.constant(0)), g.op("Neg", x), x)
        case "Neg":
            return g.op("Mul", x, g.constant(-1))
        case "LeakyRelu":
            return g.op("PRelu", x, g.constant([node.attributes["alpha"]]))
        case "Clip":
            return g.op("Min", g.op("Max", x, limits[0]), limits[1])
    return g.op("Neg", g.op("Floor", g.op("Neg", x)))


@expands("Sigmoid", "Tanh", "Erf", "Gelu", "HardSigmoid", "Softsign", "HardSwish")
def _smooth(g: Graph, node: Node) -> str:
    (x,), one, half = node.inputs, g.constant(1), g.constant(0.5)
    match node.op:
        case "Sigmoid":
            return g.op("Mul", half, g.op("Add", one, g.op("Tanh", g.op("Mul", x, half))))
        case "Gelu":
            return g.op("Mul", g.op("Mul", x, half), g.op("Add", one, g.op("Erf", g.op("Div", x, g.constant(sqrt(2))))))
        case "HardSigmoid":
            return g.op("Clip", g.op("Add", g.op("Mul", x, g.constant(0.2)), half), g.constant(0), one)
        case "Softsign":
            return g.op("Div", x, g.op("Add", one, g.op("Abs", x)))
        case "HardSwish":
            return g.op("Mul", x, g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
    return g.op("Neg", g.op(node.op, g.op("Neg", x)))


@expands("Where")
def _where(g: Graph, node: Node) -> str:
    test, a, b = node.inputs
    return g.op("Where", g.op("Not", test), b, a)


@expands("Less", "Greater", "LessOrEqual")
def _comparison(g: Graph, node: Node) -> str:
    return g.op({"Less": "Greater", "Greater": "Less", "LessOrEqual": "GreaterOrEqual"}[node.op], *node.inputs[::-1])


@expands("Transpose")
def _transpose(g: Graph, node: Node) -> str:
    perm = node.attributes["perm"]
    first = g.random.sample(range(len(perm)), len(perm))
    return g.op("Transpose", g.op("Transpose", node.inputs[0], perm=first), perm=[first.index(axis) for axis in perm])


@expands("Slice")
def _slice(g: Graph, node: Node) -> str | None:
    start, stop, axis, step = (int(g.constants[name][0]) for name in node.inputs[1:])
    size = g.floats[node.inputs[0]].shape[axis] if node.inputs[0] in g.floats else None
    if not isinstance(size, int):
        return None
    return g.op("Gather", node.inputs[0], g.ints(list(range(size)[start:stop:step])), axis=axis)


@expands("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare")
def _reduction(g: Graph, node: Node) -> str:
    x, axes = node.inputs
    if node.op == "ReduceMean":
        count = g.op("Cast", g.op("Gather", g.op("Shape", x), axes), to=FLOAT)
        return g.op("Div", g.op("ReduceSum", x, axes, **node.attributes), count)
    if node.op in ("ReduceL1", "ReduceSumSquare"):
        return g.op(
            "ReduceSum", g.op("Abs", x) if node.op == "ReduceL1" else g.op("Mul", x, x), axes, **node.attributes
        )
    dual = {"ReduceMax": "ReduceMin", "ReduceMin": "ReduceMax"}.get(node.op, node.op)
    return g.op("Neg", g.op(dual, g.op("Neg", x), axes, **node.attributes))


@expands("Softmax", "LogSoftmax")
def _softmax(g: Graph, node: Node) -> str:
    (x,), axes = node.inputs, g.ints([node.attributes["axis"]])
    shifted = g.op("Sub", x, g.op("ReduceMax", x, axes))
    powers = g.op("Exp", shifted)
    total = g.op("ReduceSum", powers, axes)
    return g.op("Div", powers, total) if node.op == "Softmax" else g.op("Sub", shifted, g.op("Log", total))


@expands("Gemm")
def _gemm(g: Graph, node: Node) -> str:
    x, w, b = node.inputs
    product = g.op("MatMul", x, g.constant(g.constants[w].T * node.attributes["alpha"]))
    return g.op("Add", product, g.constant(g.constants[b] * node.attributes["beta"]))


@expands("MatMul")
def _matmul(g: Graph, node: Node) -> str | None:
    x, w = node.inputs
    if w not in g.constants or g.constants[w].shape[1] < 2:
        return None
    halves = (g.op("MatMul", x, g.constant(half)) for half in np.array_split(g.constants[w], 2, axis=1))
    return g.op("Concat", *halves, axis=-1)


@expands("LayerNormalization")
def _layer_norm(g: Graph, node: Node) -> str:
    (x, scale, bias), last = node.inputs, g.ints([-1])
    centred = g.op("Sub", x, g.op("ReduceMean", x, last))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), last)
    root = g.op("Sqrt", g.op("Add", variance, g.constant(node.attributes["epsilon"])))
    return g.op("Add", g.op("Mul", g.op("Div", centred, root), scale), bias)


@expands("Conv")
def _conv(g: Graph, node: Node) -> str | None:
    if "pads" not in node.attributes:
        return None
    x, w, b = node.inputs
    padded = g.op("Pad", x, g.ints(node.attributes["pads"]), "", g.ints([2]))
    return g.op("Add", g.op("Conv", padded, w), g.constant(g.constants[b][:, None]))


@expands("BatchNormalization")
def _batch_norm(g: Graph, node: Node) -> str:
    scale, bias, mean, variance = (g.constants[name][:, None].astype(float) for name in node.inputs[1:])
    factor = scale / np.sqrt(variance + float(np.float32(1e-5)))
    return g.op("Add", g.op("Mul", node.inputs[0], g.constant(factor)), g.constant(bias - mean * factor))


def _detour(g: Graph, x: Tensor) -> str:
    """The same tensor, by a longer way."""
    axis = g.random.randrange(len(x.shape))
    axes = g.ints([axis])
    match g.random.randrange(7):
        case 0:
            return g.op("Dropout", x.name)
        case 1:
            return g.op("Squeeze", g.op("Unsqueeze", x.name, axes), axes)
        case 2:
            return g.op("Reshape", g.op("Flatten", x.name, axis=axis), g.op("Shape", x.name))
        case 3:
            return g.op("Cast", g.op("Cast", x.name, to=TensorProto.DOUBLE), to=FLOAT)
        case 4:
            return g.op("Mul", g.op("Mul", x.name, g.constant(4)), g.constant(0.25))
        case 5:
            parts = (g.op("Slice", x.name, g.ints([a]), g.ints([b]), axes) for a, b in ((0, 1), (1, END)))
            return g.op("Concat", *parts, axis=axis)
    return g.op("Transpose", g.op("Transpose", x.name))


def _trap(g: Graph, x: Tensor) -> str:
    """What looks like the same tensor, and is so for most inputs or sizes."""
    axes = g.ints([g.random.randrange(len(x.shape))])
    match g.random.randrange(9):
        case 0:
            return g.op("Sqrt", g.op("Mul", x.name, x.name))
        case 1:
            return g.op("Exp", g.op("Log", x.name))
        case 2:
            return g.op("Div", g.op("Mul", x.name, x.name), x.name)
        case 3:
            return g.op("Cast", g.op("Cast", x.name, to=g.random.choice([TensorProto.FLOAT16, INT32])), to=FLOAT)
        case 4:
            return g.op("Min", x.name, g.constant(g.random.choice([6, 50])))
        case 5:
            return g.op("Slice", x.name, g.ints([0]), g.ints([g.random.choice([3, 4, 8])]), axes)
        case 6:
            return g.op("Reshape", x.name, g.ints([n if isinstance(n, int) else 2 for n in x.shape]))
        case 7:
            return g.op("Add", x.name, g.op("Mul", g.op("Log", x.name), g.constant(0)))
    return g.op("Where", g.op("Equal", x.name, g.weight()), g.constant(0), x.name)


def _replace(g: Graph, place: int, build: Callable[[Node], str | None]) -> bool:
    """Puts what `build` appends in the place of a node."""
    node, rest = g.nodes[place], g.nodes[place + 1 :]
    g.nodes = g.nodes[:place]
    result = build(node)
    if result is None:
        g.nodes[place:] = [node]
    else:
        g.nodes[-1].outputs = node.outputs
    g.nodes += rest
    return result is not None


def _insert(g: Graph, through: Callable[[Graph, Tensor], str]) -> bool:
    place = g.random.choice([place for place, node in enumerate(g.nodes) if g.floats.keys() & node.inputs])

    def build(node: Node) -> str:
        slot = g.random.choice([slot for slot, name in enumerate(node.inputs) if name in g.floats])
        x = g.floats[node.inputs[slot]]
        node.inputs[slot] = g.known(through(g, x), x.shape, x.exact).name
        return g.op(node.op, *node.inputs, **node.attributes)

    return _replace(g, place, build)


def rewritten(graph: Graph, count: int) -> Graph:
    """A copy that computes the same function. Each of the original's nodes is expanded at most once."""
    g = copy.deepcopy(graph)
    places = [place for place, node in enumerate(g.nodes) if node.op in _EXPANSIONS]
    for place in sorted(g.random.sample(places, min(count, len(places))), reverse=True):
        count -= _replace(g, place, lambda node: _EXPANSIONS[node.op](g, node))
    if count:
        _insert(g, _detour)
    return g


_LOOKALIKES = (
    ("Add", "Sub", "Mul", "Max", "Min"),
    ("Relu", "Abs", "Neg", "Identity", "Sign"),
    ("Floor", "Ceil", "Round"),
    ("Sigmoid", "Tanh", "Erf", "Softplus", "Gelu", "Softsign", "HardSwish"),
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1"),
    ("Softmax", "LogSoftmax"),
    ("ArgMax", "ArgMin"),
)


def _other_operator(g: Graph, node: Node) -> bool:
    family = next((family for family in _LOOKALIKES if node.op in family), ())
    if family:
        node.op = g.random.choice([op for op in family if op != node.op])
    return bool(family)


def _other_attribute(g: Graph, node: Node) -> bool:
    unset = {"Mod": {"fmod": 1}, "Gelu": {"approximate": "tanh"}, "CumSum": {"exclusive": 1}, "Elu": {"alpha": 1.1}}
    names = [name for name in node.attributes if name != "to"]
    if node.op in unset or not names:
        node.attributes |= unset.get(node.op, {})
        return node.op in unset
    name = g.random.choice(names)
    value = node.attributes[name]
    if isinstance(value, str):
        node.attributes[name] = "edge" if value != "edge" else "reflect"
    elif isinstance(value, list):
        node.attributes[name] = g.random.sample(value, len(value))
    elif isinstance(value, float):
        node.attributes[name] = value * g.random.choice([0.5, 1.01, 2])
    else:
        node.attributes[name] = value - 1 if value else 1
    return node.attributes[name] != value


def _other_constant(g: Graph, node: Node) -> bool:
    names = [name for name in node.inputs if name in g.constants]
    if names:
        name = g.random.choice(names)
        array = g.constants[name] = g.constants[name].copy()
        place = np.unravel_index(g.random.randrange(array.size), array.shape)
        old = array[place].item()
        choices = [-old, old + 0.25, old * 1.01, 0] if array.dtype.kind == "f" else [old - 1, min(old + 1, END)]
        array[place] = g.random.choice(choices)
    return bool(names)


def _other_wiring(g: Graph, node: Node) -> bool:
    if len(node.inputs) == 2 and node.op in ("Sub", "Concat", "Less", "Greater"):
        node.inputs.reverse()
        return True
    x = g.floats.get(node.inputs[0])
    earlier = {*g.inputs, *(name for other in g.nodes[: g.nodes.index(node)] for name in other.outputs)}
    others = [y.name for y in g.floats.values() if x and y != x and y.shape == x.shape and y.name in earlier]
    if others:
        node.inputs[0] = g.random.choice(others)
    return bool(others)


def mutated(graph: Graph) -> Graph:
    """A copy with one fault, which need not change its function."""
    g = copy.deepcopy(graph)
    for _ in range(20 if g.random.random() < 0.75 else 0):
        mutation = g.random.choice([_other_operator, _other_attribute, _other_constant, _other_wiring])
        if mutation(g, g.random.choice(g.nodes)):
            return g
    _insert(g, _trap)
    return g
