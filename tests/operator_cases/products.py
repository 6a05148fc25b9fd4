"""Matrix products and convolutions, with onnxruntime's fused forms."""

import numpy as np
from random_operands import INF, MICROSOFT, NAN, maybe, pick, size, sizes, spoiled, window

from operator_cases import case, fed, floats, graph_case

A, B, C = floats(2, 3), floats(3, 4), floats(4)
IMAGE, FILTER, BIAS = floats(1, 2, 4, 3), floats(2, 2, 2, 2), floats(2)
SEQUENCE = floats(1, 2, 3)
CONV_ACTIVATIONS = {
    "Relu": None,
    "Tanh": None,
    "Sigmoid": None,
    "HardSwish": None,
    "LeakyRelu": [0.25],
    "Clip": [-1.0, 0.5],
    "HardSigmoid": [0.25, 0.375],
}
GEMM_ACTIVATIONS = {
    **{name: {} for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")},
    **{name: {"activation_alpha": 0.25} for name in ("LeakyRelu", "Elu", "ThresholdedRelu")},
    "HardSigmoid": {"activation_alpha": 0.25, "activation_beta": 0.375},
    "Selu": {"activation_alpha": 0.25, "activation_gamma": 2.0},
}


def as_composed(made, body, outputs="y0"):
    """For an operator that has no CPU kernel: onnxruntime runs the composition that its schema describes."""
    return made.but(oracle=graph_case("", body, outputs, **made.feeds))


CASES = [
    case("MatMul", A, B, opset=7),
    case("MatMul", floats(2, 1, 2, 3), floats(3, 3, 1), name="batches"),
    case("MatMul", floats(3), floats(2, 3, 2), name="row"),
    case("MatMul", floats(3), floats(3, seed=1), name="vectors"),
    case("MatMul", floats(2, 0), floats(0, 2), name="empty"),
    case("MatMul", np.int32([[2**30, 2**30, 5]]), np.int32([[3], [2], [1]]), name="wraps"),
    case("MatMul", np.float32([[INF, 1], [INF, -INF]]), np.float32([[0, 1, -1], [1, 1, 1]]), name="special"),
    case("Gemm", A, B, C, opset=7),
    case("Gemm", floats(3, 2), floats(4, 3), floats(2, 1), transA=1, transB=1, alpha=0.3, beta=-2.0),
    case("Gemm", A, B, np.float32([NAN]), beta=0.0, name="unread"),
    as_composed(case("Gemm", floats(2, 2, 3), B, C, opset=29), "p = MatMul(x0, x1) y0 = Add(p, x2)"),
    as_composed(
        case("GroupedMatMul", A, floats(3, 3, 2), np.int64([[2], [0]]), floats(3, 2), opset=29),
        'w = Gather(x1, x2) p = Einsum<equation="mk,mskn->msn">(x0, w) b = Gather(x3, x2) y0 = Add(p, b)',
    ),
    case("Einsum", A, B, equation="ij, jk", opset=12),
    case("Einsum", floats(2, 3, 3), equation="...ii->...i", name="diagonal"),
    case("Einsum", A, equation="aB->Ba", name="capitals"),
    case("Einsum", floats(2, 2, 3), floats(1, 3, 2), floats(2), equation="...ij,...jk,k->i...", name="three"),
    case("FusedMatMul", floats(3, 2), floats(2, 4, 3), transA=1, transB=1, alpha=0.3, **MICROSOFT),
    case("FusedMatMul", floats(2, 4, 3), floats(3, 4, 2), transBatchA=1, transBatchB=1, name="batch", **MICROSOFT),
    case("TransposeMatMul", floats(3, 2), B, transA=1, **MICROSOFT),
    *(
        case("FusedGemm", A, B, C, activation=name, name=name, **attributes, **MICROSOFT)
        for name, attributes in GEMM_ACTIVATIONS.items()
    ),
    as_composed(
        case("GemmFastGelu", A, B, C, **MICROSOFT), 'p = MatMul(x0, x1) s = Add(p, x2) y0 = Gelu<approximate="tanh">(s)'
    ),
    as_composed(case("BiasAdd", SEQUENCE, floats(3), -SEQUENCE, **MICROSOFT), "y0 = Sum(x0, x1, x2)"),
    as_composed(
        case("BiasSplitGelu", floats(1, 2, 4), C, **MICROSOFT),
        "s = Add(x0, x1) a, b = Split<axis=2, num_outputs=2>(s) g = Gelu(b) y0 = Mul(a, g)",
    ),
    as_composed(
        case(
            "BiasSoftmax",
            fed(floats(2, 2, 3), dynamic=()),
            fed(floats(2, 1, 3), dynamic=()),
            axis=2,
            is_inner_broadcast=1,
            **MICROSOFT,
        ),
        "s = Add(x0, x1) y0 = Softmax(s)",
    ),
    case("Conv", IMAGE, FILTER, BIAS, opset=7),
    case("Conv", IMAGE, floats(4, 1, 2, 2), group=2, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]),
    case("Conv", floats(1, 1, 5), floats(1, 1, 2), auto_pad="SAME_LOWER", strides=[2], name="same"),
    case("Conv", floats(1, 1, 2), np.float32([[[INF, 1]]]), pads=[1, 0], name="padding_times_infinity"),
    *(
        case(
            "FusedConv",
            IMAGE,
            FILTER,
            BIAS,
            floats(1, 2, 3, 2),
            activation=name,
            activation_params=parameters,
            name=name,
            **MICROSOFT,
        )
        for name, parameters in CONV_ACTIVATIONS.items()
    ),
    as_composed(
        case("NhwcConv", floats(1, 3, 3, 2), floats(3, 2, 1, 2), strides=[1, 2], **MICROSOFT),
        "x = Transpose<perm=[0,3,1,2]>(x0) w = Transpose<perm=[0,3,1,2]>(x1) c = Conv<strides=[1,2]>(x, w)"
        " y0 = Transpose<perm=[0,2,3,1]>(c)",
    ),
    case("ConvTranspose", floats(1, 2, 2, 2), FILTER, BIAS, opset=7),
    case("ConvTranspose", SEQUENCE, floats(2, 2, 3), group=2, strides=[2], pads=[1, 2], output_padding=[1]),
    case("ConvTranspose", SEQUENCE, floats(2, 1, 3), strides=[2], output_shape=[6], name="output_shape"),
    case("ConvTranspose", SEQUENCE, floats(2, 1, 3), strides=[2], auto_pad="SAME_UPPER", name="same"),
    as_composed(
        case(
            "CausalConvWithState",
            SEQUENCE,
            fed(floats(2, 1, 2), dynamic=()),
            BIAS,
            floats(1, 2, 1),
            opset=27,
            outputs=2,
            activation="silu",
        ),
        "p = Concat<axis=2>(x3, x0) z = Conv<group=2>(p, x1, x2) s = Sigmoid(z) y0 = Mul(z, s)"
        " last = Constant<value_ints=[3]>() y1 = Gather<axis=2>(p, last)",
        "y0 y1",
    ),
]


def matmul(rng):
    rows, inner, columns = sizes(rng, 3, pick(rng, 0, 1, 1, 1))
    a = pick(rng, [inner], *[[*sizes(rng, size(rng, 0, 2), 1, 2), rows, inner]] * 3)
    b = pick(rng, [inner], *[[*sizes(rng, size(rng, 0, 2)), inner, columns]] * 3)
    return case("MatMul", spoiled(rng, *a), spoiled(rng, *b))


def fused_matmul(rng):
    flags = {name: size(rng, 0, 1) for name in ("transA", "transB")}
    flags |= {name: maybe(rng, 1, 0.3) for name in ("transBatchA", "transBatchB")}
    rank = size(rng, 1, 4)
    a, b = (spoiled(rng, *[2] * pick(rng, rank, rank, 2), chance=0.3) for _ in range(2))
    return case("FusedMatMul", a, b, alpha=0.3, **flags, **MICROSOFT)


def gemm(rng):
    rows, inner, columns = sizes(rng, 3, pick(rng, 0, 1, 1, 1))
    a, b = size(rng, 0, 1), size(rng, 0, 1)
    c = spoiled(rng, *pick(rng, [], [1], [columns], [rows, 1], [rows, columns]), chance=0.2)
    left, right = spoiled(rng, *[rows, inner][:: 1 - 2 * a]), spoiled(rng, *[inner, columns][:: 1 - 2 * b])
    return case("Gemm", left, right, maybe(rng, c, 0.8), transA=a, transB=b, alpha=0.7, beta=pick(rng, 0.0, 1.0, 0.3))


def einsum(rng):
    extents = dict(zip("abC.", sizes(rng, 4), strict=True))
    terms = ["".join(rng.choice(list("abC"), size(rng))) + pick(rng, "", "", ".") for _ in range(size(rng))]
    labels = sorted(set("".join(terms)))
    kept = "".join(label for label in rng.permutation(labels) if label == "." or rng.random() < 0.5)
    equation = (",".join(terms) + pick(rng, "", "->" + kept)).replace(".", "...")
    return case("Einsum", *(spoiled(rng, *map(extents.get, term), chance=0.15) for term in terms), equation=equation)


def conv(rng):
    count, (group, depth, per_group) = size(rng), sizes(rng, 3, 1, 2)
    w = spoiled(rng, group * per_group, depth, *sizes(rng, count))
    x = spoiled(rng, size(rng, 1, 2), group * depth, *sizes(rng, count, 2, 6))
    bias, kernel = maybe(rng, spoiled(rng, len(w))), maybe(rng, w.shape[2:])
    return case("Conv", x, w, bias, group=group, kernel_shape=kernel, **window(rng, count))


def conv_transpose(rng):
    count, (group, depth, per_group) = size(rng, 1, 2), sizes(rng, 3, 1, 2)
    return case(
        "ConvTranspose",
        spoiled(rng, size(rng, 1, 2), group * depth, *sizes(rng, count)),
        spoiled(rng, group * depth, per_group, *sizes(rng, count)),
        maybe(rng, spoiled(rng, group * per_group)),
        opset=pick(rng, 10, 11, 22),
        group=group,
        output_padding=maybe(rng, sizes(rng, count, 0, 1), 0.3),
        output_shape=maybe(rng, sizes(rng, count, 1, 7), 0.3),
        **window(rng, count),
    )


GENERATORS = [matmul, fused_matmul, gemm, einsum, conv, conv_transpose]
