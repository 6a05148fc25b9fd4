"""Activation functions, Softmax and losses."""

import numpy as np
from random_operands import INF, MICROSOFT, NAN, maybe, normal, pick, size, sizes, spoiled

from operator_cases import case, floats, graph_case, integers, stored

X = floats(2, 4, low=-4, high=4)
SPECIAL = np.float32([NAN, INF, -INF, 0, 1.5, -1.5])
ROWS = np.float32([[NAN, 0, 1], [INF, 0, 1], [-INF, 0, 1], [-INF, -INF, -INF], [-1e4, -1e4, 1e4]])
SIMPLE = {
    "Relu": {},
    "LeakyRelu": {"alpha": 1.5},
    "Sigmoid": {},
    "Tanh": {},
    "HardSigmoid": {"alpha": -0.25, "beta": 0.125},
    "HardSwish": {},
    "Softplus": {},
    "Softsign": {},
    "Mish": {},
    "Elu": {"alpha": -0.5},
    "Selu": {"alpha": 2.0, "gamma": 3.0},
    "Celu": {"alpha": 2.0},
    "ThresholdedRelu": {"alpha": -1.5},
    "Shrink": {"bias": 0.25, "lambd": 1.5},
    "Gelu": {"approximate": "tanh"},
    "Clip": {},
}
LABELS = np.int64([[0, 2], [1, 2]])


def _gated(op_type, opset, activation, **attributes):
    oracle = graph_case("", f"a = {activation}(x0) y0 = Mul(a, x1)", "y0", opset=24, x0=X, x1=X[::-1].copy())
    return case(op_type, X, X[::-1].copy(), opset=opset, **attributes).but(oracle=oracle)


CASES = [
    *(case(op_type, X) for op_type in SIMPLE),
    *(case(op_type, SPECIAL, name="special") for op_type in SIMPLE),
    *(case(op_type, X, name="attributes", **attributes) for op_type, attributes in SIMPLE.items() if attributes),
    case("Relu", integers(5, dtype=np.int32), name="integers"),
    case("Celu", X, alpha=-2.0, name="negative"),
    case("Swish", X, opset=24, alpha=0.5),
    _gated("SwiGLU", 28, "Swish<alpha=0.5>", alpha=0.5),
    _gated("GeGLU", 29, 'Gelu<approximate="tanh">', approximate="tanh"),
    case("PRelu", X, floats(4)),
    case("PRelu", np.float32([1, -1, 0, 2, -2]), np.float32([INF, INF, INF, NAN, NAN]), name="special_slope"),
    case("Clip", X, opset=7, min=-1.0, max=0.5),
    case("Clip", SPECIAL, opset=10, min=0.0, name="special"),
    case("Clip", X, stored(-1.0), stored(0.5), opset=11),
    case("Clip", X, np.float32(1), np.float32(-1), name="crossed"),
    case("Clip", SPECIAL, None, stored(1.0), name="upper"),
    case("Clip", SPECIAL, stored(NAN), stored(INF), name="special_limits"),
    case("Clip", SPECIAL, stored(0.0), stored(np.finfo(np.float32).max), name="greatest"),
    case("Clip", integers(6), stored(-3), stored(4), name="integers"),
    *(
        made
        for op_type in ("Softmax", "LogSoftmax")
        for made in (
            case(op_type, floats(2, 2, 3), opset=11),
            case(op_type, floats(2, 2, 3), opset=7, axis=0),
            case(op_type, floats(2, 2, 3), opset=13, axis=1),
            case(op_type, ROWS, name="special"),
        )
    ),
    case("Gelu", SPECIAL, **MICROSOFT),
    case("BiasGelu", X, floats(4), **MICROSOFT),
    case("FastGelu", X, floats(4), **MICROSOFT),
    case("FastGelu", SPECIAL, name="special", **MICROSOFT),
    case("QuickGelu", SPECIAL, **MICROSOFT),
    case("QuickGelu", X, alpha=1.0, name="silu", **MICROSOFT),
    case("NegativeLogLikelihoodLoss", floats(2, 3, 2), LABELS, floats(3, low=0.5), ignore_index=1),
    case("NegativeLogLikelihoodLoss", floats(2, 3, 2), LABELS, reduction="none", name="none"),
    case("NegativeLogLikelihoodLoss", floats(1, 3), np.int64([1]), ignore_index=1, name="nothing"),
    case("SoftmaxCrossEntropyLoss", floats(2, 3, 2), LABELS, floats(3, low=0.5), outputs=2, reduction="sum"),
]


def softmax(rng):
    x = normal(rng, *sizes(rng, size(rng), pick(rng, 0, 1, 1, 1)))
    op_type = pick(rng, "Softmax", "LogSoftmax")
    return case(op_type, x, opset=pick(rng, 11, 13), axis=size(rng, -x.ndim, x.ndim - 1))


def prelu(rng):
    shape = sizes(rng, size(rng))
    return case("PRelu", normal(rng, *shape), spoiled(rng, *shape[size(rng, 0, 2) :], chance=0.5))


def biased_gelu(rng):
    shape = sizes(rng, size(rng))
    op_type = pick(rng, "BiasGelu", "FastGelu")
    return case(op_type, normal(rng, *shape), spoiled(rng, shape[-1], chance=0.3), **MICROSOFT)


def loss(rng):
    shape = sizes(rng, size(rng, 2, 4))
    return case(
        pick(rng, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
        normal(rng, *shape),
        rng.integers(pick(rng, 0, 0, -1), shape[1] + pick(rng, 0, 0, 1), [shape[0], *shape[2:]]),
        maybe(rng, 1 + np.abs(normal(rng, shape[1]))),
        ignore_index=maybe(rng, size(rng, -1, 2)),
        reduction=pick(rng, "none", "sum", "mean"),
    )


GENERATORS = [softmax, prelu, biased_gelu, loss]
