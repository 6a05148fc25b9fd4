"""onnxruntime's quantised operators. No scale divides another, since rounding at run time would decide the ties."""

import ml_dtypes
import numpy as np
from onnx import helper
from random_operands import MICROSOFT, maybe, pick, size, sizes, spoiled, window

from operator_cases import case, fed, floats, integers, stored

A, B = (integers(2, 3, low=0, high=99, dtype=np.uint8, seed=seed) for seed in range(2))
IMAGE, SIGNED = integers(1, 2, 3, 2, low=0, high=99, dtype=np.uint8), integers(3, 2, low=-50, high=50, dtype=np.int8)
ZERO, NOUGHT = stored(7, np.uint8), stored(0, np.int8)
FIRST, SECOND, RESULT = ((stored(scale), ZERO) for scale in (0.3137, 0.1171, 0.7019))
FILTER = stored(integers(3, 2, 2, 1, dtype=np.int8)), stored(0.1171), NOUGHT
BY_COLUMN = SIGNED, stored([0.1171, 0.0313]), stored([1, -3], np.int8)


def runtime(op_type, *inputs, **attributes):
    return case(op_type, *inputs, **attributes, **MICROSOFT)


def octets(*shape):
    return stored(integers(*shape, low=0, high=255, dtype=np.uint8))


def nibbles(*shape):
    return stored(integers(*shape, low=-8, high=7), ml_dtypes.int4)


def softmax(opset, scale):
    """`case` takes a keyword `opset` for itself, so the attribute of that name is added afterwards."""
    made = runtime("QLinearSoftmax", IMAGE, stored(0.0313), ZERO, stored(scale), ZERO, axis=-2, name=str(opset))
    made.model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    return made


def n_bits(name, *inputs, **attributes):
    operands = floats(2, 20), octets(3, 2, 8), stored(floats(3, 2))
    return runtime("MatMulNBits", *operands, *inputs, K=20, N=3, block_size=16, name=name, **attributes)


CASES = [
    *(runtime(op, A, *FIRST, B[:1], *SECOND, *RESULT) for op in ("QLinearAdd", "QLinearMul")),
    runtime("QLinearWhere", A > B, A, *FIRST, B, *SECOND, *RESULT),
    runtime("QLinearSigmoid", SIGNED, stored(0.1171), NOUGHT, stored(0.004133), stored(-128, np.int8)),
    runtime("QLinearLeakyRelu", A, stored(0.3137), stored(60, np.uint8), *RESULT, alpha=0.2),
    runtime("QLinearConcat", *RESULT, A, *FIRST, B, *SECOND, axis=-1),
    runtime("QLinearGlobalAveragePool", IMAGE, *FIRST, *RESULT, channels_last=1),
    runtime("QLinearAveragePool", IMAGE, *FIRST, *RESULT, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
    runtime("QLinearConv", IMAGE, *FIRST, *FILTER, *RESULT, np.int32([40, -9, 0]), channels_last=1),
    runtime("QGemm", A, *FIRST, *BY_COLUMN, np.int32([40, -9]), *RESULT, alpha=0.5),
    runtime("QGemm", A.T.copy(), *FIRST, *BY_COLUMN, transA=1, name="float"),
    *(softmax(opset, scale) for opset, scale in ((11, 1 / 256), (13, 0.0065))),
    runtime(
        "MatMulIntegerToFloat", IMAGE, integers(2, 2, 3, dtype=np.int8), stored(0.3), stored(0.11), ZERO, name="batch"
    ),
    case(
        "MatMulInteger",
        IMAGE[0],
        integers(2, 2, 3, dtype=np.int8),
        ZERO,
        stored(integers(2, 1, 3, dtype=np.int8)),
        name="batch",
    ).but(dynamic={}),
    case(
        "QLinearConv",
        IMAGE,
        *FIRST,
        FILTER[0],
        stored([0.1171, 0.0313, 0.2]),
        stored([1, -3, 0], np.int8),
        *RESULT,
        name="zero_points",
    ),
    runtime("QGemm", A, *FIRST, *BY_COLUMN, np.int32([2**24 + 1, -9]), name="large_bias"),
    runtime(
        "QEmbedLayerNormalization",
        np.int32([[0, 2], [1, 1]]),
        None,
        octets(3, 4),
        octets(2, 4),
        None,
        octets(4),
        octets(4),
        np.int32([[1, 1], [1, 0]]),
        *(stored(0.01), stored(0.02), None, stored(0.03), stored(0.04)),
        *(ZERO, ZERO, None, ZERO, ZERO),
        outputs=2,
    ),
    runtime(
        "GatherBlockQuantized", octets(3, 24), np.int64([[2, -3, 3]]), stored(floats(3, 3)), octets(3, 2), block_size=16
    ),
    runtime(
        "GatherBlockQuantized", octets(3, 20), np.int32([1]), stored(floats(3, 2)), bits=8, block_size=16, name="bytes"
    ),
    runtime(
        "GatherBlockQuantized",
        nibbles(20, 3),
        np.int64([2, 0]),
        stored(floats(2, 3)),
        nibbles(2, 3),
        block_size=16,
        gather_axis=1,
        quantize_axis=0,
        name="int4",
    ),
    runtime("MatMulBnb4", floats(2, 16), octets(24), stored(floats(3)), K=16, N=3, block_size=16, quant_type=1).but(
        values=False
    ),
    runtime(
        "MatMulNBits",
        floats(2, 20),
        octets(3, 2, 4),
        stored(floats(3, 2)),
        octets(3, 1),
        K=20,
        N=3,
        block_size=16,
        bits=2,
        name="two",
    ),
    n_bits("float_zeros", stored(floats(3, 2, seed=1) + 8)),
    n_bits(""),
    n_bits("zeros", octets(3, 1), None, floats(3)),
    n_bits("rounding", accuracy_level=4).but(values=False),
]


def _bytes(rng, *shape):
    return rng.integers(0, 60, spoiled(rng, *shape).shape).astype(np.uint8)


def binary(rng):
    shape = sizes(rng, size(rng, 0, 3), 0, 4)
    a, b = _bytes(rng, *shape), _bytes(rng, *shape[size(rng, 0, len(shape)) :])
    return runtime(pick(rng, "QLinearAdd", "QLinearMul"), a, *FIRST, b, *SECOND, *RESULT)


def average_pool(rng):
    """The window always fits: with an empty result, onnxruntime ends the process."""
    count, last = size(rng, 1, 2), size(rng, 0, 1)
    x = rng.integers(0, 60, [size(rng, 1, 2), *sizes(rng, count + 1, 3, 5)]).astype(np.uint8)
    if rng.random() < 0.2:
        return runtime("QLinearGlobalAveragePool", x, *FIRST, *RESULT, channels_last=last)
    attributes = {name: size(rng, 0, 1) for name in ("ceil_mode", "count_include_pad")}
    attributes |= {"kernel_shape": sizes(rng, count), **window(rng, count, dilated=False)}
    return runtime("QLinearAveragePool", x, *FIRST, *RESULT, channels_last=last, **attributes)


def gemm(rng):
    (rows, inner, columns), turn_a, turn_b = sizes(rng, 3), size(rng, 0, 1), size(rng, 0, 1)
    a, b = _bytes(rng, *[rows, inner][:: 1 - 2 * turn_a]), _bytes(rng, *[inner, columns][:: 1 - 2 * turn_b])
    shape = pick(rng, [], [1], [columns])
    by_column = stored(np.float32(0.1 + rng.random(shape))), stored(_bytes(rng, *shape))
    c = maybe(rng, _bytes(rng, *pick(rng, [], [columns], [rows, 1], [rows, columns])).astype(np.int32))
    return runtime("QGemm", a, *FIRST, b, *by_column, c, *pick(rng, (), RESULT), transA=turn_a, transB=turn_b)


def matmul_n_bits(rng):
    inner, columns, bits, block = size(rng, 1, 50), size(rng), pick(rng, 2, 4, 8), pick(rng, 16, 32)
    blocks = -(-inner // block)
    per_block = [pick(rng, [columns, n], [columns * n]) for n in (blocks, -(-blocks * bits // 8))]
    return runtime(
        "MatMulNBits",
        fed(spoiled(rng, *sizes(rng, size(rng, 0, 2), 1, 2), inner), dynamic=()),
        octets(columns, blocks, block * bits // 8),
        stored(spoiled(rng, *per_block[0]) / 50),
        maybe(rng, octets(*per_block[1])),
        None,
        maybe(rng, spoiled(rng, columns)),
        K=inner,
        N=columns,
        bits=bits,
        block_size=block,
    )


GENERATORS = [binary, average_pool, gemm, matmul_n_bits]
