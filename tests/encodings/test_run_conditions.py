"""Nodes at the edge of what runs. One that onnxruntime runs is never said to fail, nor one that it refuses to run."""

import numpy as np
import pytest
from operator_cases import case, check, floats, stored
from random_operands import MICROSOFT

pytest.importorskip("onnxruntime")

HEADS, ONE_HEAD = floats(2, 2, 3, 2), floats(1, 2, 3, 2)
LENGTHS = np.int32([1]), stored(2, np.int32)


def rotary(angles):
    caches = stored(floats(4, angles)), stored(floats(4, angles, seed=1))
    return case(
        "RotaryEmbedding",
        floats(1, 3, 8),
        np.int64([[3, 0, 1]]),
        *caches,
        num_heads=1,
        rotary_embedding_dim=4,
        **MICROSOFT,
    )


def grouped(last, longest):
    operands = floats(1, 2, 24), *[None] * 4, last, longest
    return case("GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, outputs=3, **MICROSOFT)


EDGES = {
    "rotary caches as wide as the rotated part": (rotary(2), "ran"),
    "rotary caches as wide as a head": (rotary(4), "ran"),
    "rotary caches of another width": (rotary(3), "failed"),
    "axes as a list": (case("ReduceSum", floats(2, 3), stored([1])), "ran"),
    "axes as a scalar": (case("ReduceSum", floats(2, 3), stored(1)), "failed"),
    "lengths as a list": (grouped(*LENGTHS), "ran"),
    "lengths as a scalar": (grouped(np.int32(1), LENGTHS[1]), "failed"),
    "a kernel refuses keys of another batch": (case("Attention", HEADS, ONE_HEAD, ONE_HEAD, opset=24), "failed"),
    "a function may broadcast them": (case("Attention", HEADS, ONE_HEAD, ONE_HEAD, opset=25), "declined"),
    "a kernel refuses a short bias": (case("FastGelu", floats(2, 3), floats(1), **MICROSOFT), "failed"),
    "a function broadcasts it": (
        case("FastGelu", floats(2, 3, dtype=np.float16), floats(1, dtype=np.float16), **MICROSOFT),
        "declined",
    ),
    "a pool over four axes": (case("AveragePool", floats(1, 1, 2, 2, 2, 2), kernel_shape=[1] * 4), "failed"),
    "a sum that is scattered into half floats": (
        case("ScatterND", floats(2, dtype=np.float16), stored([[0]]), floats(1, dtype=np.float16), reduction="add"),
        "failed",
    ),
    "a global pool over four axes": (case("GlobalAveragePool", floats(1, 1, 2, 1, 2, 1)), "failed"),
    "a maximum that is scattered into half floats": (
        case("ScatterND", floats(2, dtype=np.float16), stored([[0]]), floats(1, dtype=np.float16), reduction="max"),
        "failed",
    ),
    "an output shape that needs the output padding": (
        case("ConvTranspose", floats(1, 1, 3), floats(1, 1, 2), strides=[2], output_shape=[8], output_padding=[1]),
        "failed",
    ),
    "SAME padding that leaves one pixel over": (
        case("Conv", floats(1, 1, 8), floats(1, 1, 1), strides=[2], auto_pad="SAME_UPPER"),
        "ran",
    ),
    "SAME padding that leaves three": (
        case("Conv", floats(1, 1, 8), floats(1, 1, 1), strides=[4], auto_pad="SAME_UPPER"),
        "declined",
    ),
    "a transposed convolution of nothing": (case("ConvTranspose", floats(1, 1, 0), stored(floats(1, 1, 2))), "ran"),
    "a constant slice is normalised to NaN": (case("MeanVarianceNormalization", floats(1, 2), axes=[0]), "ran"),
}


@pytest.mark.parametrize("edge", EDGES)
def test_a_node_runs_where_onnxruntime_runs_it(edge):
    node, outcome = EDGES[edge]
    assert check(node.but(dynamic={}), may_fail=True) == outcome
