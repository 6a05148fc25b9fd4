"""Quantisation."""

import numpy as np
from random_operands import INF, MICROSOFT, maybe, normal, pick, size, sizes, spoiled, window

from operator_cases import case, floats, graph_case, integers, stored

X = floats(2, 4, low=-9, high=9)
UNSIGNED, SIGNED = integers(2, 3, low=0, high=99, dtype=np.uint8), integers(3, 2, low=-50, high=50, dtype=np.int8)
IMAGE, FILTER = integers(1, 2, 3, low=0, high=99, dtype=np.uint8), integers(2, 2, 2, dtype=np.int8)
UNIT, UNITS, ZERO = stored(0.3), stored([0.11, 0.7]), stored(7, np.uint8)

CASES = [
    case("QuantizeLinear", X, UNIT, opset=10),
    case(
        "QuantizeLinear",
        np.float32([0.5, 1.5, 2.5, -0.5, 300, INF, -INF]),
        stored(1.0),
        stored(1, np.int8),
        name="ties",
    ),
    case("QuantizeLinear", X, UNITS, stored([1, -3], np.int16), axis=0, name="per_axis"),
    case("QuantizeLinear", X, floats(2, 2, low=0.1), block_size=3, output_dtype=3, name="blocks"),
    case("QuantizeLinear", X, UNIT, ZERO, **MICROSOFT),
    case("DequantizeLinear", UNSIGNED, UNIT, ZERO, opset=10),
    case("DequantizeLinear", SIGNED, UNITS, stored([1, -3], np.int8), name="per_axis"),
    case("DequantizeLinear", SIGNED, floats(2, 2), axis=0, block_size=2, name="blocks"),
    case("DequantizeLinear", integers(3, dtype=np.int32), UNIT, name="int32"),
    case("DequantizeLinear", UNSIGNED, UNIT, ZERO, **MICROSOFT),
    case("DynamicQuantizeLinear", X, outputs=3, opset=11),
    case("DynamicQuantizeLinear", -np.abs(X), outputs=3, name="negative"),
    case("DynamicQuantizeLinear", 0 * X, outputs=3, name="zeros"),
    graph_case(
        "tie_of_a_computed_scale",
        "s = Div(span, steps) y = QuantizeLinear(x, s, zero)",
        "y",
        x=np.float32([-2.5, 0.5]),
        span=np.float32(5),
        steps=stored(255.0),
        zero=stored(153, np.uint8),
    ),
    case("MatMulInteger", UNSIGNED, SIGNED, ZERO, stored([1, -3], np.int8), opset=10),
    case("QLinearMatMul", UNSIGNED, UNIT, ZERO, SIGNED, UNITS, stored([1, -3], np.int8), stored(7.3), ZERO, opset=10),
    case("MatMulIntegerToFloat", UNSIGNED, SIGNED, UNIT, UNITS, ZERO, None, floats(2), **MICROSOFT),
    case("DynamicQuantizeMatMul", floats(2, 3), SIGNED, UNIT, stored(2, np.int8), floats(2), **MICROSOFT),
    case("ConvInteger", IMAGE, FILTER.view(np.uint8), ZERO, stored(3, np.uint8), pads=[1, 0], opset=10),
    case(
        "QLinearConv",
        IMAGE,
        UNIT,
        ZERO,
        FILTER,
        UNITS,
        stored([0, 0], np.int8),
        stored(1.3),
        ZERO,
        np.int32([40, -9]),
        pads=[0, 1],
        opset=10,
    ),
]


def _bytes(rng, dtype, *shape):
    """Small enough that no processor saturates a sum of two products."""
    return rng.integers(0 if dtype is np.uint8 else -60, 60, shape).astype(dtype)


def quantise(rng):
    shape, dtype = sizes(rng, size(rng), 1, 4), pick(rng, np.uint8, np.int8)
    axis, block = size(rng, -len(shape), len(shape) - 1), pick(rng, 0, 0, 2)
    blocked = [-(-n // 2) if other == axis % len(shape) else n for other, n in enumerate(shape)]
    scale = 0.01 + np.abs(spoiled(rng, *(blocked if block else pick(rng, [], [1], [shape[axis]])), chance=0.2))
    op_type, x = pick(
        rng, ("QuantizeLinear", 30 * normal(rng, *shape)), ("DequantizeLinear", _bytes(rng, dtype, *shape))
    )
    zero = maybe(rng, _bytes(rng, dtype, *scale.shape))
    return case(op_type, x, stored(scale), zero if zero is None else stored(zero), axis=axis, block_size=block or None)


def dynamic_quantise(rng):
    return case("DynamicQuantizeLinear", normal(rng, *sizes(rng, size(rng, 0, 2), 1, 4)), outputs=3)


def integer_matmul(rng):
    rows, inner, columns = sizes(rng, 3)
    dtype = pick(rng, np.uint8, np.int8)
    a, b = _bytes(rng, np.uint8, *sizes(rng, size(rng, 0, 1)), rows, inner), _bytes(rng, dtype, inner, columns)
    zeros = stored(_bytes(rng, np.uint8)), stored(_bytes(rng, dtype, *pick(rng, [], [1], [columns], [2])))
    return case("MatMulInteger", a, b, *(maybe(rng, zero) for zero in zeros))


def integer_conv(rng):
    group, depth, per_group = sizes(rng, 3, 1, 2)
    x = _bytes(rng, np.uint8, 1, group * depth, *sizes(rng, 2, 2, 5))
    w = _bytes(rng, np.uint8, group * per_group, depth, *sizes(rng, 2))
    zero = stored(_bytes(rng, np.uint8, *pick(rng, [], [], [len(w)])))
    attributes = {"group": group, **window(rng, 2)}
    return pick(
        rng,
        case("ConvInteger", x, w, maybe(rng, ZERO), maybe(rng, zero), **attributes),
        case("QLinearConv", x, UNIT, ZERO, w, stored(0.117), zero, stored(3.71), ZERO, **attributes),
    )


GENERATORS = [quantise, dynamic_quantise, integer_matmul, integer_conv]
