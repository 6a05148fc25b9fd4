"""onnxruntime's fused operators, each as the composition that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import (
    TRUE,
    DType,
    Float,
    Tensor,
    Unsupported,
    as_float,
    broadcast_to,
    encoding,
    equal,
    f32,
    given,
    given_all,
    known,
    lift,
    narrow,
    require,
    transpose,
)
from onnxproof_encodings import activations
from onnxproof_encodings.convolution import conv
from onnxproof_encodings.matrix_products import gemm, matmul, swap_last_axes
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    along,
    expect,
    expect_floats,
    flag,
    may_be_empty,
    require_shape,
)
from onnxproof_encodings.pooling import max_pool
from onnxproof_encodings.softmax import softmax_from_axis
from onnxproof_encodings.windows import Ints


def with_last_axis_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    require_shape(bias, [x.shape[-1]], "the bias")
    return x if bias is None else x + along(bias, -1, x)


@encoding("Gelu", domain=MICROSOFT, any_rank=True)
def gelu(x: Tensor) -> Tensor:
    return activations.gelu(x)


@encoding("BiasGelu", domain=MICROSOFT)
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return activations.gelu(with_last_axis_bias(x, bias))


@encoding("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    with given_all(x.dtype is not DType.FLOAT32):  # Other types run as a function, which broadcasts the bias.
        return activations.gelu(with_last_axis_bias(x, bias), approximate="tanh")


@encoding("QuickGelu", domain=MICROSOFT, any_rank=True)
def quick_gelu(x: Tensor, *, alpha: Float = f32(1.702)) -> Tensor:
    return activations.swish(x, alpha=alpha)


def activated(x: Tensor, name: str | None, parameters: Sequence[Float]) -> Tensor:
    """The activations that a convolution can have built in."""
    match name, [as_float(parameter) for parameter in parameters]:
        case None, []:
            return x
        case "Relu", []:
            return activations.relu(x)
        case "Tanh", []:
            return activations.hyperbolic_tangent(x)
        case "Sigmoid", []:
            return activations.logistic(x)
        case "HardSwish", []:
            return activations.hard_swish(x)
        case "LeakyRelu", [alpha]:
            return activations.leaky_relu(x, alpha=alpha)
        case "Clip", [low, high]:
            return activations.clip_between(x, low, high)
        case "HardSigmoid", [alpha, beta]:
            return activations.hard_sigmoid(x, alpha=alpha, beta=beta)
    raise Unsupported(f"the activation {name!r} with {len(parameters)} parameters")


@encoding("FusedConv", domain=MICROSOFT)
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[Float] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    expect_floats(x, w, bias, addend)
    y = conv(
        x,
        w,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    with given_all(addend is not None and may_be_empty(y)):
        require_shape(addend, y.shape, "the addend")
    return activated(y if addend is None else y + addend, activation, activation_params)


@encoding("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str,
    activation_alpha: Float | None = None,
    activation_beta: Float | None = None,
    activation_gamma: Float | None = None,
    alpha: Float = f32(1),
    beta: Float = f32(1),
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """The activation's attributes have no defaults here."""
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    match activation, activation_alpha, activation_beta, activation_gamma:
        case "Softplus", None, None, None:
            return activations.softplus(y)
        case "Softsign", None, None, None:
            return activations.softsign(y)
        case "Elu", Float() as first, None, None:
            return activations.elu(y, alpha=first)
        case "ThresholdedRelu", Float() as first, None, None:
            return activations.thresholded_relu(y, alpha=first)
        case "Selu", Float() as first, None, Float() as gamma:
            return activations.selu(y, alpha=first, gamma=gamma)
        case "Relu" | "Tanh" | "Sigmoid", None, None, None:
            return activated(y, activation, [])
        case "LeakyRelu", Float() as first, None, None:
            return activations.leaky_relu(y, alpha=first)
        case "HardSigmoid", Float() as first, Float() as second, None:
            return activations.hard_sigmoid(y, alpha=first, beta=second)
    raise Unsupported(f"the activation {activation!r} with these attributes")


def _turned(x: Tensor, matrix: int, batch: int) -> Tensor:
    if batch:
        x = transpose(x, [*range(1, x.rank - 1), 0, x.rank - 1])
    return swap_last_axes(x) if matrix and x.rank > 1 else x


@encoding("FusedMatMul", domain=MICROSOFT)
@encoding("TransposeMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: Float = f32(1),
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    expect_floats(a, b)
    expect(alpha.finite is TRUE, "a factor that is not finite")  # A sum of no terms is never multiplied by it.
    expect(not (transBatchA or transBatchB) or a.rank == b.rank >= 3, "transposed batches of these ranks")
    expect(not (transA and a.rank > b.rank == 1), "a transposed matrix times a vector, which the kernel gets wrong")
    return matmul(_turned(a, transA, transBatchA), _turned(b, transB, transBatchB)) * alpha


@encoding("GemmFastGelu", domain=MICROSOFT)
def gemm_fast_gelu(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(matmul(x, w), bias)


@encoding("BiasAdd", domain=MICROSOFT)
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    require_shape(skip, x.shape, "the skip")
    return with_last_axis_bias(x, bias) + skip


@encoding("BiasSplitGelu", domain=MICROSOFT)
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    biased, half = with_last_axis_bias(x, bias), x.shape[-1] // 2
    require(equal(x.shape[-1], 2 * half), "the last axis splits in two")
    return narrow(biased, x.rank - 1, 0, half) * activations.gelu(narrow(biased, x.rank - 1, half, half))


@encoding("BiasSoftmax", domain=MICROSOFT)
def bias_softmax(x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1) -> Tensor:
    """Rows of the bias either each serve a run of the input's rows (inner), or repeat as a whole."""
    expect_floats(x, bias)
    first = x.axis(axis)
    aligned = broadcast_to(bias, x.shape)
    leading = [n is not lift(1) for n in [*[lift(1)] * (x.rank - bias.rank), *bias.shape][:first]]
    expect(leading == sorted(leading, reverse=flag(is_inner_broadcast)), "a bias that repeats in another pattern")
    for have, want in zip(bias.shape[::-1], x.shape[::-1], strict=False):
        given(have is lift(1) or known(equal(have, want)), "a bias that may or may not repeat")
    expect(bias.shape[first - x.rank :] == x.shape[first:], "a bias that repeats within a row")
    return softmax_from_axis(x + aligned, axis=axis)


def to_channels_first(x: Tensor) -> Tensor:
    return transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def to_channels_last(x: Tensor) -> Tensor:
    return transpose(x, [0, *range(2, x.rank), 1])


@encoding("NhwcConv", domain=MICROSOFT)
def nhwc_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    """The filter has its channels last too."""
    y = conv(
        to_channels_first(x),
        to_channels_first(w),
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return to_channels_last(y)


@encoding("NhwcMaxPool", domain=MICROSOFT)
def nhwc_max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    y, _ = max_pool(
        to_channels_first(x),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        strides=strides,
    )
    return to_channels_last(y)
