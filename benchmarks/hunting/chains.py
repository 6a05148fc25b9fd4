"""Short chains of operators that optimizers look for, with the attributes and constants that their tests forget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod, sqrt
from random import Random
from typing import Any

import numpy as np
import onnx
from fuzzing.fragments import Fragment
from onnx import TensorProto, helper

END = 2**63 - 1
Shape = list[int]


class Chain:
    def __init__(self, random: Random) -> None:
        self.random, self.opset = random, random.choice([13, 13, 17, 18, 20, 21])
        self.fragment = Fragment([], {}, [], {"": self.opset})
        self.dtype = np.dtype(np.float32)

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = f"c{len(self.fragment.operands)}"
        self.fragment.operands[name] = np.asarray(value).astype(dtype or self.dtype)
        return name

    def ints(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def weight(self, *shape: int, positive: bool = False) -> str:
        steps = [self.random.randint(1, 8) * self.pick(1, 1 if positive else -1) for _ in range(prod(shape))]
        return self.constant(np.reshape(steps, shape) / (4 if self.dtype.kind == "f" else 1))

    def input(self, shape: Sequence[int]) -> str:
        name = self.weight(*shape)
        self.fragment.inputs[name] = list(shape)
        return name

    def op(self, op_type: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"v{len(self.fragment.nodes)}{'abc'[slot]}" for slot in range(outputs)]
        self.fragment.nodes.append(helper.make_node(op_type, inputs, names, names[0], **attributes))
        return names[0]

    def axis(self, rank: int) -> int:
        return self.random.randrange(-rank, rank)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.sample(range(rank), self.random.randint(1, min(rank, 2)))
        return [axis - self.pick(0, 0, rank) for axis in chosen]

    def reduced(self, op_type: str, x: str, axes: list[int], keepdims: int = 1) -> str:
        if self.opset >= 18 or op_type == "ReduceSum":
            return self.op(op_type, x, self.ints(axes), keepdims=keepdims)
        return self.op(op_type, x, axes=axes, keepdims=keepdims)

    def broadcast(self, shape: Shape) -> Shape:
        """A shape that broadcasts with this one, and may make the result larger."""
        one_axis = [n if axis == self.random.randrange(len(shape)) else 1 for axis, n in enumerate(shape)]
        channels = [shape[1], *[1] * (len(shape) - 2)] if len(shape) > 1 else []
        wider = [2 if n == 1 else 1 for n in shape]
        return self.pick([], [], [1], shape[-1:], one_axis, channels, channels, shape, wider, [1] * (len(shape) + 1))

    def form(self, name: str) -> tuple[Shape, np.dtype]:
        """Raises ValueError if the chain is not valid so far."""
        inferred = onnx.shape_inference.infer_shapes(self.fragment.model(outputs=[name]), data_prop=True)
        tensor = inferred.graph.output[0].type.tensor_type
        shape = [size.dim_value for size in tensor.shape.dim]
        if not tensor.HasField("shape") or min(shape, default=1) < 1:
            raise ValueError(name)
        return shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type)


Link = Callable[[Chain, str, Shape], str]
LINKS: dict[str, Link] = {}


def link(make: Link) -> Link:
    LINKS[make.__name__] = make
    return make


@link
def pad(c: Chain, x: str, shape: Shape) -> str:
    lead = c.pick(2, 2, 2, 0)
    pads = [c.pick(0, 1, 1, 2, -1) * (axis >= lead) for _ in range(2) for axis in range(len(shape))]
    if c.random.random() < 0.2:
        pads = [0] * len(pads)
    value = c.pick([], [], [c.constant(0)], [c.constant(1)])
    if c.opset >= 18 and c.random.random() < 0.3:
        axes = c.random.sample(range(len(shape)), len(shape))
        return c.op("Pad", x, c.ints(pads), "", c.ints(axes))
    return c.op("Pad", x, c.ints(pads), *value, mode=c.pick("constant", "constant", "constant", "edge", "reflect"))


def _window(c: Chain, axes: int) -> dict[str, Any]:
    padding = c.pick({}, {}, {"pads": [c.pick(0, 1) for _ in range(2 * axes)]}, {"auto_pad": "SAME_UPPER"})
    return {"strides": [c.pick(1, 1, 2)] * axes, **c.pick(padding, padding, padding, {"auto_pad": "VALID"})}


@link
def conv(c: Chain, x: str, shape: Shape) -> str:
    groups, kernel = c.pick(1, 1, shape[1]), [c.pick(1, 2, 3)] * (len(shape) - 2)
    out = groups * c.pick(1, 2, shape[-1])
    bias = c.pick([], [c.weight(out)], [c.constant(np.zeros(out))])
    return c.op("Conv", x, c.weight(out, shape[1] // groups, *kernel), *bias, group=groups, **_window(c, len(kernel)))


@link
def deconv(c: Chain, x: str, shape: Shape) -> str:
    groups, kernel = c.pick(1, 1, shape[1]), [c.pick(1, 2)] * (len(shape) - 2)
    out = c.pick(1, 2, shape[1])
    bias = c.pick([], [c.weight(out * groups)])
    return c.op("ConvTranspose", x, c.weight(shape[1], out, *kernel), *bias, group=groups)


@link
def pool(c: Chain, x: str, shape: Shape) -> str:
    op_type, axes = c.pick("MaxPool", "AveragePool"), len(shape) - 2
    counting = {"count_include_pad": c.pick(0, 1)} if op_type == "AveragePool" else {}
    return c.op(
        op_type, x, kernel_shape=[c.pick(2, 3)] * axes, ceil_mode=c.pick(0, 0, 1), **counting, **_window(c, axes)
    )


@link
def batch_norm(c: Chain, x: str, shape: Shape) -> str:
    weights = [c.weight(shape[1], positive=slot == 3) for slot in range(4)]
    return c.op("BatchNormalization", x, *weights, **c.pick({}, {"epsilon": 0.25}))


@link
def gemm(c: Chain, x: str, shape: Shape) -> str:
    a, b, out = c.pick(0, 0, 1), c.pick(0, 1), c.pick(1, 3, shape[0])
    inner, rows = shape[1 - a], shape[a]
    bias = c.pick([], [c.weight(out)], [c.weight(*c.pick([], [rows, 1], [1, out], [rows, out]))])
    weight = c.pick(c.weight, c.weight, lambda *sizes: c.input(sizes))(*([out, inner] if b else [inner, out]))
    return c.op("Gemm", x, weight, *bias, transA=a, transB=b, alpha=c.pick(1.0, 1.0, 0.5), beta=c.pick(1.0, 2.0, 0.0))


@link
def matmul(c: Chain, x: str, shape: Shape) -> str:
    out = c.pick(1, 3, shape[0], shape[-1])
    if c.random.random() < 0.2:
        return c.op("MatMul", c.weight(out, shape[-2]), x)
    sizes = c.pick([shape[-1], out], [shape[-1], out], [shape[-1]], [*shape[:-2], shape[-1], out])
    return c.op("MatMul", x, c.pick(c.weight(*sizes), c.weight(*sizes), c.input(sizes)))


def _either_order(c: Chain, op_type: str, x: str, other: str) -> str:
    return c.op(op_type, *c.pick((x, other), (x, other), (other, x)))


@link
def add(c: Chain, x: str, shape: Shape) -> str:
    sizes = c.broadcast(shape)
    return _either_order(
        c, c.pick("Add", "Add", "Add", "Sub"), x, c.pick(c.weight(*sizes), c.weight(*sizes), c.input(sizes))
    )


@link
def scale(c: Chain, x: str, shape: Shape) -> str:
    return _either_order(c, c.pick("Mul", "Mul", "Div"), x, c.weight(*c.broadcast(shape)))


@link
def unit(c: Chain, x: str, shape: Shape) -> str:
    op_type, value = c.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Pow", 1), ("Mul", 0), ("Pow", 2))
    return _either_order(c, op_type, x, c.constant(np.full(c.broadcast(shape), value)))


@link
def reciprocal_product(c: Chain, x: str, shape: Shape) -> str:
    return _either_order(c, "Mul", c.op("Div", c.constant(np.ones(c.broadcast(shape))), x), c.input(shape))


@link
def clamp(c: Chain, x: str, shape: Shape) -> str:
    low, high = (c.pick("", c.constant(c.pick(-2, -1, 0, 1, 2))) for _ in range(2))
    op_type = c.pick("Relu", "Clip", "Clip", "Min", "Max")
    if op_type in ("Min", "Max"):
        return _either_order(c, op_type, x, c.constant(np.full(c.broadcast(shape), c.pick(-1, 0, 1))))
    return c.op(op_type, x, *([low, high] if op_type == "Clip" else []))


@link
def unary(c: Chain, x: str, shape: Shape) -> str:
    names = "Abs Neg Exp Log Sqrt Sigmoid Tanh Floor Ceil Round Sign Reciprocal Identity LeakyRelu HardSigmoid Softplus"
    return c.op(c.pick(*names.split()), x)


@link
def cast(c: Chain, x: str, shape: Shape) -> str:
    kinds = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.UINT8
    return c.op("Cast", x, to=c.pick(*kinds, TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT8))


@link
def transpose(c: Chain, x: str, shape: Shape) -> str:
    rank = len(shape)
    swapped = [*range(rank - 2), rank - 1, rank - 2][-rank:]
    return c.op("Transpose", x, **c.pick({}, {"perm": swapped}, *[{"perm": c.random.sample(range(rank), rank)}] * 3))


@link
def reshape(c: Chain, x: str, shape: Shape) -> str:
    cut = c.random.randint(0, len(shape))
    forms = shape, shape[::-1], [prod(shape[:cut]), prod(shape[cut:])], [*shape[:cut], 1, *shape[cut:]]
    sizes = list(c.pick(*forms, [*shape[: cut - 1], prod(shape[cut - 1 :])]))
    sizes = [0 if shape[axis : axis + 1] == [n] and c.pick(0, 1) else n for axis, n in enumerate(sizes)]
    if c.pick(0, 1):
        sizes[c.random.randrange(len(sizes))] = -1
    return c.op("Reshape", x, c.ints(sizes))


@link
def flatten(c: Chain, x: str, shape: Shape) -> str:
    return c.op("Flatten", x, axis=c.random.randint(-len(shape), len(shape)))


@link
def unsqueeze(c: Chain, x: str, shape: Shape) -> str:
    count = c.pick(1, 1, 2)
    rank = len(shape) + count
    return c.op("Unsqueeze", x, c.ints([axis - c.pick(0, 0, rank) for axis in c.random.sample(range(rank), count)]))


@link
def squeeze(c: Chain, x: str, shape: Shape) -> str:
    ones = [axis - c.pick(0, 0, len(shape)) for axis, n in enumerate(shape) if n == 1]
    return c.op("Squeeze", x, *([c.ints(c.random.sample(ones, c.random.randint(1, len(ones))))] if ones else []))


@link
def slicing(c: Chain, x: str, shape: Shape) -> str:
    axes = c.axes(len(shape))
    ranges = (0, END, 1), (1, END, 1), (0, -1, 1), (0, END, 2), (-1, -END, -1), (0, 2, 1), (-2, END, 1), (0, 4, 1)
    starts, ends, steps = zip(*(c.pick(*ranges) for _ in axes), strict=True)
    return c.op("Slice", x, *map(c.ints, (starts, ends, axes, steps)[: c.pick(2, 3, 4, 4, 4)]))


@link
def halves(c: Chain, x: str, shape: Shape) -> str:
    axis = c.pick(-1, c.axis(len(shape)))
    middle = shape[axis] // 2
    parts = [
        c.op("Slice", x, c.ints([a]), c.ints([b]), c.ints([axis])) for a, b in ((0, middle), (middle, shape[axis]))
    ]
    c.fragment.outputs.append(parts[0])
    return c.op("Concat", *c.pick(parts, parts[::-1]), axis=axis)


@link
def concat(c: Chain, x: str, shape: Shape) -> str:
    others = c.pick([], [x], [c.input(shape)], [c.input(shape), x])
    return c.op("Concat", *c.pick([x, *others], [*others, x]), axis=c.axis(len(shape)))


@link
def split(c: Chain, x: str, shape: Shape) -> str:
    axis = c.axis(len(shape))
    first = c.op("Split", x, c.ints([1, shape[axis] - 1]), outputs=2, axis=axis)
    parts = [first, f"{first[:-1]}b"]
    return c.op("Concat", *c.pick(parts, parts[::-1]), axis=axis)


@link
def gather(c: Chain, x: str, shape: Shape) -> str:
    axis = c.axis(len(shape))
    n = shape[axis]
    if c.random.random() < 0.3:
        start, limit, step = c.pick((0, n, 1), (-2, 0, 1), (-1, 1, 1), (n - 1, -1, -1), (0, n, 2))
        return c.op("Gather", x, c.op("Range", c.ints(start), c.ints(limit), c.ints(step)), axis=axis)
    return c.op("Gather", x, c.ints(c.pick(0, -1, [0], [-1], list(range(n)), [[0, -1]])), axis=axis)


@link
def expand(c: Chain, x: str, shape: Shape) -> str:
    if c.random.random() < 0.3:
        return c.op("Tile", x, c.ints([c.pick(1, 1, 2) for _ in shape]))
    return c.op("Expand", x, c.ints(c.broadcast(shape) or [1]))


@link
def reduction(c: Chain, x: str, shape: Shape) -> str:
    op_type = c.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceProd")
    return c.reduced(op_type, x, c.axes(len(shape)), c.pick(0, 0, 1))


@link
def softmax(c: Chain, x: str, shape: Shape) -> str:
    made = c.op(c.pick("Softmax", "Softmax", "LogSoftmax"), x, **c.pick({}, {"axis": c.axis(len(shape))}))
    return c.op("Log", made) if c.random.random() < 0.3 else made


@link
def argmax(c: Chain, x: str, shape: Shape) -> str:
    return c.op(c.pick("ArgMax", "ArgMax", "ArgMin"), x, axis=c.axis(len(shape)), keepdims=c.pick(0, 1))


@link
def where(c: Chain, x: str, shape: Shape) -> str:
    test = c.op("Less", c.input(c.broadcast(shape)), c.constant(0))
    for _ in range(c.pick(0, 1, 1, 2)):
        test = c.op("Not", test)
    return c.op("Where", test, x, c.pick(x, c.weight(*c.broadcast(shape))))


@link
def dropout(c: Chain, x: str, shape: Shape) -> str:
    return c.op("Dropout", x, *c.pick([], [c.constant(0)], [c.constant(0.5), c.constant(False, bool)]))


@link
def sizes(c: Chain, x: str, shape: Shape) -> str:
    part = {"start": c.axis(len(shape))} if c.opset >= 15 and c.pick(0, 1) else {}
    return c.op("Shape", x, **part)


@link
def reshape_by_sizes(c: Chain, x: str, shape: Shape) -> str:
    kept = c.random.sample(range(len(shape)), c.random.randint(1, len(shape)))
    parts = [c.op("Gather", c.op("Shape", x), c.ints([axis])) for axis in c.pick(kept, sorted(kept))]
    return c.op("Reshape", x, c.op("Concat", *parts, *([c.ints([-1])] if len(kept) < len(shape) else []), axis=0))


@link
def norm(c: Chain, x: str, shape: Shape) -> str:
    axes = c.pick([-1], [-1], c.axes(len(shape)))
    keep = c.pick(1, 1, 1, 1, 0)
    centred = c.pick(x, c.op("Sub", x, c.reduced("ReduceMean", x, c.pick(axes, axes, [-1]), keep)))
    variance = c.reduced("ReduceMean", c.op("Pow", centred, c.constant(c.pick(2, 2, 2, 4))), axes, keep)
    root = c.op("Sqrt", c.op("Add", variance, c.constant(c.pick(1e-5, 0.25))))
    normal = c.pick(c.op("Div", centred, root), c.op("Mul", centred, c.op("Reciprocal", root)))
    made = _either_order(c, "Mul", normal, c.weight(*c.pick(shape[-1:], shape[-1:], c.broadcast(shape))))
    return c.pick(made, c.op("Add", made, c.weight(*c.pick(shape[-1:], shape[-1:], c.broadcast(shape)))))


@link
def layer_norm(c: Chain, x: str, shape: Shape) -> str:
    axis = c.pick(-1, c.axis(len(shape)))
    return c.op("LayerNormalization", x, c.weight(*shape[axis:]), c.weight(*shape[axis:]), axis=axis, epsilon=0.25)


@link
def gelu(c: Chain, x: str, shape: Shape) -> str:
    if c.pick(0, 1):
        return c.op(
            "Mul", x, c.op("Sigmoid", c.op("Mul", x, c.constant(np.full(c.broadcast(shape), c.pick(1.702, 2)))))
        )
    root, one, half = (c.constant(np.full(c.pick([], [], c.broadcast(shape)), n)) for n in (sqrt(2), 1, 0.5))
    curve = c.op("Add", c.op("Erf", _either_order(c, "Div", x, root)), one)
    return c.op("Mul", c.op("Mul", x, curve), half)


@link
def scatter(c: Chain, x: str, shape: Shape) -> str:
    rows = c.pick(list(range(shape[0])), list(range(shape[0]))[::-1])
    how = {"reduction": c.pick("none", "add", "mul")} if c.opset >= 16 else {}
    return c.op("ScatterND", x, c.ints([[row] for row in rows]), c.input(shape), **how)


# The rank of the input, then the links. A bar separates the alternatives for one place.
_PATTERNS = """
    4 pad conv|pool|pool, 4 conv|deconv batch_norm|add|scale|clamp add|scale|clamp|unary, 4 scale|batch_norm conv,
    3 conv|deconv batch_norm|add|scale, 2 gemm|matmul batch_norm|add|scale|transpose clamp|add|scale,
    3 matmul add|scale|batch_norm clamp|gelu, 2 transpose|scale gemm|matmul transpose|scale,
    3 transpose|scale matmul scale,
    3 transpose softmax|reduction|pad|slicing|squeeze|unsqueeze|concat|gather|argmax|split|reshape|expand|add transpose,
    4 transpose reshape|transpose|flatten transpose|reshape, 3 reshape|flatten reshape|flatten|squeeze|unsqueeze,
    3 reshape unary|add|scale|matmul|softmax reshape, 3 slicing slicing, 2 concat concat|slicing|split,
    3 unsqueeze|squeeze unsqueeze|squeeze, 3 reduction unsqueeze, 3 softmax|unary argmax|softmax|unary,
    2 cast cast cast, 2 clamp clamp, 2 unary|unit|dropout unit|expand, 2 scale|add scale|add,
    2 expand add|expand|where, 2 halves, 2 where, 3 cast|unary|transpose|reshape sizes gather|slicing,
    3 reshape_by_sizes reshape, 3 norm, 2 norm, 3 add layer_norm, 3 add gelu, 2 reciprocal_product, 2 scatter,
    3 gather gather, 2 cast clamp|scale|unit scale|clamp
"""


def random_chain(random: Random) -> Fragment | None:
    """None if the links do not fit each other. One that is returned may still be invalid."""
    c = Chain(random)
    rank, *places = random.choice(_PATTERNS.split(",")).split()
    names = [random.choice(place.split("|")) for place in places]
    if random.random() < 0.25:
        names.insert(random.randint(0, len(names)), random.choice(list(LINKS)))
    side = random.randint(2, 4)  # Equal sizes let a wrong axis pass a check of shapes.
    shape = [c.pick(1, 2, 3, 4, side, side, side) for _ in range(int(rank))]
    x = first = c.input(shape)
    try:
        for place, name in enumerate(names):
            if place and random.random() < 0.1:  # A value within the pattern has another reader.
                c.fragment.outputs.append(c.pick(x, c.op("Neg", x)))
            before, x = (x, shape), LINKS[name](c, x, shape)
            if random.random() < 0.05:  # A near twin, which must not be merged with it.
                c.fragment.outputs.append(c.op("Neg", LINKS[name](c, *before)))
            shape, c.dtype = c.form(x) if place < len(names) - 1 else (shape, c.dtype)
    except (ValueError, IndexError, ZeroDivisionError, onnx.shape_inference.InferenceError):
        return None
    c.fragment.outputs.append(c.pick(x, c.op("Identity", x), c.op("Concat", x, x, axis=0)))
    if random.random() < 0.3:
        c.fragment.inputs[first][c.pick(0, 0, -1)] = "n"
    return c.fragment
