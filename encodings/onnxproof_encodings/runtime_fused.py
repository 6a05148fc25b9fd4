"""onnxruntime's fused operators, each as the composition that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import Float, Tensor, Unsupported, as_float, broadcast_to, encoding, f32, transpose
from onnxproof_encodings import activations
from onnxproof_encodings.convolution import conv
from onnxproof_encodings.matrix_products import gemm, matmul, swap_last_axes
from onnxproof_encodings.normalisation import layer_norm, simplified_layer_norm
from onnxproof_encodings.operand_checks import along, expect, expect_floats, require_shape
from onnxproof_encodings.windows import Ints

MICROSOFT = "com.microsoft"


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
    expect(not (transBatchA or transBatchB) or a.rank == b.rank >= 3, "transposed batches of these ranks")
    return matmul(_turned(a, transA, transBatchA), _turned(b, transB, transBatchB)) * alpha


def _skip_sum(x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None) -> Tensor:
    expect(x.rank in (2, 3) and 2 <= skip.rank <= x.rank, "an input and a skip of these ranks")
    require_shape(gamma, [x.shape[-1]], "the scale")
    require_shape(skip, [*skip.shape[:-2], *x.shape[-2:]], "the skip")
    return with_last_axis_bias(x + broadcast_to(skip, x.shape), bias)


@encoding("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: Float = f32(1e-12),
) -> tuple[Tensor, None, None, Tensor]:
    summed = _skip_sum(x, skip, gamma, bias)
    require_shape(beta, [x.shape[-1]], "the shift")
    return layer_norm(summed, gamma, beta, epsilon=epsilon)[0], None, None, summed


@encoding("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: Float = f32(1e-12)
) -> tuple[Tensor, None, None, Tensor]:
    summed = _skip_sum(x, skip, gamma, bias)
    return simplified_layer_norm(summed, gamma, epsilon=epsilon)[0], None, None, summed
