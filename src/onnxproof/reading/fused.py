"""The operators that take codes with their scales. Each is read as: dequantise, a float operator, quantise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.reading.allowance import Numbers
from onnxproof.reading.biases import Steps
from onnxproof.reading.builder import Builder, Real, Stored, attributes_of, padded
from onnxproof.reading.codes import Grid, as_bias, decode, grid_of, move, steps_of, write
from onnxproof.reading.demands import check_average, check_parameters, check_softmax
from onnxproof.reading.findings import Breach, Point, SizeCondition, Unread
from onnxproof.reading.recipes import Array

ANY_BYTE = (-255, 255)  # A code less a zero point that the data decides.
_INT32 = 2**31 - 1
WINDOW: dict[str, Any] = dict.fromkeys(("auto_pad", "kernel_shape", "pads", "strides"))
CONVOLUTION: dict[str, Any] = {**WINDOW, "dilations": None, "group": None}
# The float operator, and the attributes that it takes over.
_UNARY: dict[str, tuple[str, dict[str, Any]]] = {
    "QLinearSigmoid": ("Sigmoid", {}),
    "QLinearLeakyRelu": ("LeakyRelu", {"alpha": None}),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", {"channels_last": 0}),
    "QLinearAveragePool": ("AveragePool", {**WINDOW, "ceil_mode": 0, "count_include_pad": 0, "channels_last": 0}),
}


def _grid(builder: Builder, node: Node, codes: str, scale: str, zero: str, axis: int = 0) -> Grid:
    check_parameters(builder, node, codes, scale, zero)
    return grid_of(builder, codes, scale, zero, axis)


def _single_grid(builder: Builder, node: Node, codes: str, scale: str, zero: str) -> Grid:
    grid = _grid(builder, node, codes, scale, zero)
    if not grid.is_single:
        raise Unread("it has several scales where the operator takes one")
    return grid


def _scales(builder: Builder, node: Node, inputs: list[str]) -> tuple[float, float]:
    """Of the operand and the result of a unary operator."""
    before, after = _single_grid(builder, node, *inputs[:3]), _single_grid(builder, node, node.outputs[0], *inputs[3:])
    return float(before.scale), float(after.scale)


def _operand(builder: Builder, node: Node, codes: str, scale: str, zero: str) -> Real:
    return decode(builder, node, codes, _single_grid(builder, node, codes, scale, zero))


def _finish(builder: Builder, node: Node, value: str, scale: str, zero: str) -> None:
    write(builder, node, value, _single_grid(builder, node, node.outputs[0], scale, zero))


def _result(node: Node) -> str:
    return f"{node.outputs[0]}/float"


def _in_layout(builder: Builder, node: Node, x: Real, rank: int, last: int, apply: Callable[[Real], str]) -> str:
    """`last` says that the channels are on the last axis."""
    if not last:
        return apply(x)
    name = f"{node.outputs[0]}/transposed"
    y = apply(builder.compute(node, "Transpose", [x], name, perm=(0, rank - 1, *range(1, rank - 1))))
    return builder.compute(node, "Transpose", [y], name, perm=(0, *range(2, rank), 1))


def unary(builder: Builder, node: Node) -> None:
    op_type, defaults = _UNARY[node.op_type]
    given = attributes_of(node, **defaults)
    last, inputs = given.pop("channels_last", 0), padded(node, 5)
    if given.get("ceil_mode") and given.get("count_include_pad"):
        raise Unread("with both ceil_mode and count_include_pad, it divides otherwise than AveragePool")
    rank = len(given["kernel_shape"]) + 2 if "kernel_shape" in given else len(builder.types[inputs[0]].shape or "nhwc")
    x = _operand(builder, node, *inputs[:3])
    before, after = _scales(builder, node, inputs)

    def apply(operand: Real) -> str:
        y = builder.compute(node, op_type, [operand], _result(node), **given)
        if op_type.endswith("Pool"):
            check_average(builder, node, operand, y, given, before / after if after else 0.0)
        return y

    _finish(builder, node, _in_layout(builder, node, x, rank, last, apply), *inputs[3:])


def softmax(builder: Builder, node: Node) -> None:
    given, inputs = attributes_of(node, axis=-1, opset=0), padded(node, 5)
    if "opset" not in node.attributes or (given["opset"] < 13) != (builder.opset < 13):
        raise Unread("it follows another opset than the model")
    x = _operand(builder, node, *inputs[:3])
    check_softmax(builder, node, x, *_scales(builder, node, inputs))
    y = builder.compute(node, "Softmax", [x], _result(node), axis=given["axis"])
    _finish(builder, node, y, *inputs[3:])


def binary(builder: Builder, node: Node) -> None:
    """QLinearAdd, QLinearMul, and QLinearWhere, which has a condition before the same operands."""
    attributes_of(node)
    *condition, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = padded(node, 8 + (node.op_type == "QLinearWhere"))
    operands = [*map(builder.real, condition), _operand(builder, node, a, a_scale, a_zero)]
    operands.append(_operand(builder, node, b, b_scale, b_zero))
    y = builder.compute(node, node.op_type.removeprefix("QLinear"), operands, _result(node))
    _finish(builder, node, y, scale, zero)


def concat(builder: Builder, node: Node) -> None:
    if len(node.inputs) % 3 != 2:
        raise Unread("its inputs do not come in threes")
    parts = [_operand(builder, node, *node.inputs[at : at + 3]) for at in range(2, len(node.inputs), 3)]
    y = builder.compute(node, "Concat", parts, _result(node), **attributes_of(node, axis=None))
    _finish(builder, node, y, *node.inputs[:2])


def max_pool(builder: Builder, node: Node) -> None:
    """NhwcMaxPool, as the three standard operators that move its codes in the same way."""
    given = attributes_of(node, **WINDOW, ceil_mode=None, dilations=None)
    rank, name = len(given["kernel_shape"]) + 2, node.inputs[0]
    if name not in builder.held:
        raise Unread("its codes come from no quantiser")
    for op_type, attributes, output in (
        ("Transpose", {"perm": (0, rank - 1, *range(1, rank - 1))}, builder.fresh(_result(node))),
        ("MaxPool", given, builder.fresh(_result(node))),
        ("Transpose", {"perm": (0, *range(2, rank), 1)}, node.outputs[0]),
    ):
        move(builder, Node(node.id, op_type, "", builder.opset, (name,), (output,), attributes))
        name = output


def reach_of(grid: Grid) -> tuple[int, int]:
    """The least and the greatest code, less the zero point."""
    low, high = grid.dtype.limits
    return low - int(grid.zero.max()), high - int(grid.zero.min())


def check_accumulator(
    builder: Builder, node: Node, reach: tuple[int, int], weight: Stored, summed: tuple[int, ...], bias: str = ""
) -> None:
    """The products of stored codes with any codes in `reach` are summed over some axes, in int32, which wraps."""
    start = builder.parameter(bias) if bias else np.zeros(())
    terms = int(np.prod([weight.shape[axis] for axis in summed]))
    if not terms:
        raise Unread("it sums no products, and onnxruntime then leaves its result unwritten")
    if terms * 2**weight.dtype.bits * max(map(abs, reach)) + np.abs(start).max(initial=0) <= _INT32:
        return
    numbers = weight.numbers()
    codes = numbers.held.astype(np.float64) - numbers.zero
    plus, minus = np.maximum(codes, 0).sum(summed), np.minimum(codes, 0).sum(summed)
    if start.size > 1 and start.shape[-1:] != plus.shape:
        start = np.array([start.min(), start.max()])[:, None]
    # All terms of a sum share one zero point, and the sum is linear in it.
    reaches = [(0, 255), (-255, 0)] if reach == ANY_BYTE else [reach]
    least = min(np.min(plus * low + minus * high + start) for low, high in reaches)
    greatest = max(np.max(plus * high + minus * low + start) for low, high in reaches)
    if (worst := max(-least - 1, greatest)) > _INT32:
        cause = "with its bias, " if bias else ""
        text = f"the integer sums of {quote(node.id)} overflow int32: {cause}they can reach {worst:.4g}"
        builder.breaches.append(Breach("accumulator", (node.id,), text))


def check_product(
    builder: Builder,
    node: Node,
    a: Real,
    b: Real,
    reaches: tuple[tuple[int, int], ...],
    axes: tuple[int, int],
    bias: str,
) -> None:
    """Of a matrix product. `axes` are those that are summed over."""
    if isinstance(b, Stored):
        check_accumulator(builder, node, reaches[0], b, (axes[1] if len(b.shape) > 1 else 0,), bias)
    elif isinstance(a, Stored):
        if bias:
            raise Unread("it has a bias, and its stored operand comes first")
        check_accumulator(builder, node, reaches[1], a, (axes[0],))
    else:
        room = _INT32 - int(np.abs(builder.parameter(bias)).max(initial=0)) if bias else _INT32
        most = room // (max(map(abs, reaches[0])) * max(map(abs, reaches[1])))
        builder.conditions.append(SizeCondition(node.id, a, axes[0], 1, most, "its integer sums must fit int32"))


def _bias(builder: Builder, node: Node, name: str, step: Array, judged_by: Steps) -> list[Real]:
    if not name:
        return []
    if name not in builder.raw or builder.raw[name].dtype is not DType.INT32:
        raise Unread("its bias is not a stored tensor of int32")
    step = np.asarray(step)
    return [as_bias(decode(builder, node, name, Grid(DType.INT32, step, np.zeros_like(step), -1)), judged_by)]


def conv(builder: Builder, node: Node) -> None:
    given = attributes_of(node, **CONVOLUTION, channels_last=0)
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias = padded(node, 9)
    x_grid, w_grid = _single_grid(builder, node, x, x_scale, x_zero), _grid(builder, node, w, w_scale, w_zero, 0)
    image, weight = decode(builder, node, x, x_grid), decode(builder, node, w, w_grid)
    if not isinstance(weight, Stored) or np.ptp(w_grid.zero):
        raise Unread("its filters are not stored, or do not share a zero point")
    rank, last = len(weight.shape), given.pop("channels_last")
    check_accumulator(builder, node, reach_of(x_grid), weight, tuple(range(1, rank)), bias)
    judged_by = steps_of(builder, image, x_grid).of_products(steps_of(builder, weight, w_grid))
    rest = [weight, *_bias(builder, node, bias, x_grid.scale * w_grid.scale, judged_by)]
    y = _in_layout(
        builder, node, image, rank, last, lambda v: builder.compute(node, "Conv", [v, *rest], _result(node), **given)
    )
    _finish(builder, node, y, scale, zero)


def matmul(builder: Builder, node: Node) -> None:
    attributes_of(node)
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = padded(node, 8)
    a_grid, b_grid = _single_grid(builder, node, a, a_scale, a_zero), _grid(builder, node, b, b_scale, b_zero, -1)
    first, second = decode(builder, node, a, a_grid), decode(builder, node, b, b_grid)
    if not b_grid.is_single and not (isinstance(second, Stored) and len(second.shape) == 2):
        raise Unread("it has a scale for each column of what is not a stored matrix")
    check_product(builder, node, first, second, (reach_of(a_grid), reach_of(b_grid)), (-1, -2), "")
    _finish(builder, node, builder.compute(node, "MatMul", [first, second], _result(node)), scale, zero)


def gemm(builder: Builder, node: Node) -> None:
    """Its bias is in units of the products, and so is multiplied by alpha too."""
    given = attributes_of(node, alpha=1.0, transA=0, transB=0)
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = padded(node, 9)
    a_grid = _single_grid(builder, node, a, a_scale, a_zero)
    b_grid = _grid(builder, node, b, b_scale, b_zero, 0 if given["transB"] else 1)
    first, second = decode(builder, node, a, a_grid), decode(builder, node, b, b_grid)
    axes = 0 if given["transA"] else 1, 1 if given["transB"] else 0
    check_product(builder, node, first, second, (reach_of(a_grid), reach_of(b_grid)), axes, bias)
    judged_by = steps_of(builder, first, a_grid).of_products(steps_of(builder, second, b_grid))
    judged_by = judged_by.times(abs(given["alpha"]))
    addend = _bias(builder, node, bias, given["alpha"] * a_grid.scale * b_grid.scale, judged_by)
    y = builder.compute(node, "Gemm", [first, second, *addend], _result(node), **given)
    if scale and zero:
        _finish(builder, node, y, scale, zero)
    elif scale or zero:
        raise Unread("its result has only one of a scale and a zero point")
    else:
        builder.bind(node.outputs[0], y, y)


def _unpacked(packed: Array, bits: int, rows: int, columns: int) -> Array:
    """Each byte is filled from its low end."""
    packed = packed.reshape(rows, -1)
    if bits == 4:
        packed = np.stack([packed & 15, packed >> 4], -1).reshape(rows, -1)
    return packed[:, :columns]


def matmul_n_bits(builder: Builder, node: Node) -> None:
    given = attributes_of(node, K=0, N=0, bits=4, block_size=0, accuracy_level=0, weight_prepacked=0)
    x, packed, scale, zero, groups, bias = padded(node, 6)
    depth, width, bits, block = (given[name] for name in ("K", "N", "bits", "block_size"))
    if given["weight_prepacked"]:
        raise Unread("its weights are packed for one processor")
    if groups or bits not in (4, 8) or block not in (16, 32, 64, 128, 256) or min(depth, width) < 1:
        raise Unread("it has group indices, or this number of bits or block size")
    blocks = -(-depth // block)
    for name, columns in ((scale, blocks), (zero, -(-blocks * bits // 8))):
        if name and (name not in builder.raw or builder.raw[name].shape not in ((width * columns,), (width, columns))):
            raise Unread("its scales or zero points are not stored in the usual shape")
    weight = builder.raw.get(packed)
    if weight is None or (weight.dtype, weight.shape) != (DType.UINT8, (width, blocks, block * bits // 8)):
        raise Unread("its weights are not stored in the usual shape")
    if zero and builder.raw[zero].dtype is not DType.UINT8:
        raise Unread("its zero points are not packed")
    dtype = DType.UINT4 if bits == 4 else DType.UINT8

    def numbers() -> Numbers:
        rows = np.arange(depth) // block
        scales = builder.raw[scale].read().astype(np.float32).reshape(width, blocks).T[rows]
        zeros = _unpacked(builder.raw[zero].read(), bits, width, blocks).T[rows] if zero else 2.0 ** (bits - 1)
        codes = np.ascontiguousarray(_unpacked(weight.read(), bits, width, depth).T)
        float_type = builder.raw[scale].dtype
        return Numbers(dtype, codes, scales, zeros, float_type, result_type=float_type)

    value, name = builder.real(x), node.outputs[0]
    level = given["accuracy_level"]
    if level not in (0, 1):  # The kernel may round its input.
        rounds_to = {2: DType.FLOAT16, 3: DType.BFLOAT16}.get(level, DType.INT8)
        value = builder.named(value, node, (name, "0"))
        point = Point("dynamic quantiser", node.id, name, value, rounds_to)
        builder.points.append(point if rounds_to.is_integral else replace(point, kind="cast"))
    decoded = Stored(packed, dtype, (depth, width), numbers, builder.homes[packed], node.id)
    builder.stand_for_reals.add(packed)
    finish_product(builder, node, builder.compute(node, "MatMul", [value, decoded], _result(node)), bias, width)


def gather_blocks(builder: Builder, node: Node) -> None:
    """Of a table of 4-bit codes. It gives zeros for an index out of range, where the reading would not even run."""
    given = attributes_of(node, bits=4, block_size=128, gather_axis=0, quantize_axis=1)
    table, indices, scale, zero = padded(node, 4)
    block = given["block_size"]
    if table not in builder.raw or builder.raw[table].dtype not in (DType.INT4, DType.UINT4) or given["bits"] != 4:
        raise Unread("its table is not a stored tensor of int4 or uint4")
    if block < 16 or block.bit_count() != 1:
        raise Unread("it has this block size")
    rows = decode(builder, node, table, grid_of(builder, table, scale, zero, given["quantize_axis"], block))
    y = builder.compute(node, "Gather", [rows, builder.real(indices)], _result(node), axis=given["gather_axis"])
    builder.bind(node.outputs[0], y, y)


def finish_product(builder: Builder, node: Node, product: str, bias: str, width: int | None) -> None:
    """A fused bias has to be a vector with one element for each column. Add would take more."""
    if bias:
        if bias not in builder.raw or builder.raw[bias].shape != (width,):
            raise Unread("its bias is not a stored vector")
        product = builder.compute(node, "Add", [product, builder.real(bias)], f"{node.outputs[0]}/biased")
    builder.bind(node.outputs[0], product, product)


READERS: dict[str, Callable[[Builder, Node], None]] = {
    "QLinearConv": conv,
    "QLinearMatMul": matmul,
    **{f"com.microsoft.{name}": unary for name in _UNARY},
    **{f"com.microsoft.QLinear{name}": binary for name in ("Add", "Mul", "Where")},
    "com.microsoft.QLinearSoftmax": softmax,
    "com.microsoft.QLinearConcat": concat,
    "com.microsoft.QLinearConv": conv,
    "com.microsoft.NhwcMaxPool": max_pool,
    "com.microsoft.QGemm": gemm,
    "com.microsoft.GatherBlockQuantized": gather_blocks,
    "com.microsoft.MatMulNBits": matmul_n_bits,
}
