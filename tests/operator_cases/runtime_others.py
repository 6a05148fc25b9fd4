"""onnxruntime's own forms of standard operators, and those of its operators of which only shapes are stated."""

import numpy as np
from random_operands import MICROSOFT

from operator_cases import case, fed, floats, stored

X = floats(2, 3, 4)
EXPERTS = fed(floats(3, 4), dynamic=(0,)), floats(3, 2), stored(floats(2, 4, 4)), None, stored(floats(2, 4, 4, seed=1))
CODES, UNITS = stored(np.full((2, 4, 4), 130), np.uint8), stored(floats(2, 4))

CASES = [
    *(case(op, X) for op in ("MemcpyFromHost", "MemcpyToHost")),
    case("Trilu", X, np.array(1), upper=0, **MICROSOFT),
    case("GatherND", X, fed([[1, -1], [0, 0]], dynamic=(0,)), **MICROSOFT),
    case(
        "CausalConvWithState",
        fed(X, dynamic=(0, 2)),
        stored(floats(3, 1, 2)),
        stored(floats(3)),
        activation="silu",
        outputs=2,
        **MICROSOFT,
    ),
    case(
        "CausalConvWithState",
        fed(X, dynamic=(2,)),
        stored(floats(3, 1, 2)),
        None,
        fed(floats(2, 3, 2), dynamic=()),
        dilation=2,
        outputs=2,
        name="state",
        **MICROSOFT,
    ),
    case(
        "DynamicQuantizeLSTM",
        X,
        *(stored(np.ones((1, n, 8), np.int8)) for n in (4, 2)),
        *[None] * 5,
        *[stored([0.1]), stored([0], np.int8)] * 2,
        hidden_size=2,
        outputs=3,
        **MICROSOFT,
    ).but(values=False),
    case("Inverse", floats(2, 2), **MICROSOFT).but(values=False),
    case(
        "CropAndResize",
        floats(1, 2, 3, 4),
        np.float32([[0, 0, 1, 0.5]]),
        np.int32([0]),
        stored([2, 3], np.int32),
        **MICROSOFT,
    ).but(values=False),
    case("MoE", *EXPERTS, k=1, **MICROSOFT).but(values=False),
    case(
        "QMoE",
        *EXPERTS[:2],
        stored(np.full((2, 8, 4), 130), np.uint8),
        stored(floats(2, 8)),
        None,
        CODES,
        UNITS,
        k=1,
        expert_weight_bits=8,
        activation_type="swiglu",
        swiglu_fusion=1,
        **MICROSOFT,
    ).but(values=False),
]
