"""onnxruntime's quantised operators. Most are the float operator between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

import math
from collections.abc import Callable

from onnxproof.encoding import (
    FALSE,
    TRUE,
    DType,
    Float,
    Tensor,
    Term,
    all_of,
    as_float,
    broadcast_to,
    concatenate,
    encoding,
    equal,
    f32,
    intermediate,
    require,
    size_of,
)
from onnxproof_encodings.activations import leaky_relu, logistic
from onnxproof_encodings.logic import where_
from onnxproof_encodings.matrix_products import swap_last_axes
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    expect,
    flag,
    may_be_empty,
    require_shape,
)
from onnxproof_encodings.pooling import average_pool, global_average_pool
from onnxproof_encodings.quantisation import as_real_sums, dequantize, is_single, matmul_integer, qlinear_conv, quantize
from onnxproof_encodings.runtime_fused import to_channels_first, to_channels_last
from onnxproof_encodings.softmax import softmax, softmax_from_axis
from onnxproof_encodings.windows import Ints


def _expect_per_tensor(dtype: DType, scale: Tensor, zero: Tensor) -> None:
    expect(dtype in (DType.INT8, DType.UINT8) and scale.dtype is DType.FLOAT32, "operands of these types")
    # The schemas let a zero point be omitted, but onnxruntime then refuses the model or crashes.
    expect(is_single(scale) and zero is not None and is_single(zero), "other than one scale and one zero point")


def _real(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    _expect_per_tensor(x.dtype, scale, zero)
    return dequantize(x, scale, zero)


def _one(like: Tensor) -> Tensor:
    return like.map(lambda _: 1)


def _quantised(y: Tensor, scale: Tensor, zero: Tensor, dtype: DType) -> Tensor:
    _expect_per_tensor(dtype, scale, zero)
    # The kernels divide the scales by each other first, and each has its own way with an infinite quotient.
    expect((1 / scale.item()).finite is TRUE, "a result whose scale may be 0")
    if y.is_constant:  # The kernel computes in no fixed order, so the last bits of the quotient are unknown.
        y, scale = intermediate(y / scale.item()), _one(scale)
    else:  # A value of its own, so that a proof can meet the float result before it is rounded.
        y = intermediate(y)
    return quantize(y, scale, zero, output_dtype=dtype)


def _in_layout(channels_last: int, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return to_channels_last(function(to_channels_first(x))) if flag(channels_last) else function(x)


@encoding("QLinearAdd", domain=MICROSOFT)
def qlinear_add(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    expect(a.dtype is b.dtype, "operands of different types")
    return _quantised(_real(a, a_scale, a_zero) + _real(b, b_scale, b_zero), scale, zero, a.dtype)


@encoding("QLinearMul", domain=MICROSOFT)
def qlinear_mul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    expect(a.dtype is b.dtype, "operands of different types")
    return _quantised(_real(a, a_scale, a_zero) * _real(b, b_scale, b_zero), scale, zero, a.dtype)


@encoding("QLinearWhere", domain=MICROSOFT)
def qlinear_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    expect(a.dtype is b.dtype, "operands of different types")
    # The kernel crashes if only some of these are stored.
    parameters = (x.map(as_float, DType.FLOAT32) for x in (a_scale, a_zero, b_scale, b_zero, scale, zero))
    expect(all(p.is_constant for p in parameters), "scales or zero points that are not constants")
    return _quantised(where_(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a.dtype)


@encoding("QLinearSigmoid", domain=MICROSOFT)
def qlinear_sigmoid(x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return _quantised(logistic(_real(x, x_scale, x_zero)), scale, zero, x.dtype)


@encoding("QLinearLeakyRelu", domain=MICROSOFT)
def qlinear_leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    *,
    alpha: Float = f32(0.01),
) -> Tensor:
    return _quantised(leaky_relu(_real(x, x_scale, x_zero), alpha=alpha), scale, zero, x.dtype)


@encoding("QLinearSoftmax", domain=MICROSOFT)
def qlinear_softmax(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, axis: int = -1, **others: int
) -> Tensor:
    """The kernel multiplies by the whole part of 1 / scale. `others` holds `opset`, a name that encodings reserve."""
    expect(others.keys() == {"opset"}, "these attributes")
    (before,), (after,) = x_scale.numbers(), scale.numbers()
    expect(before > 0 and 2**-20 < after <= 1, "these scales")
    expect(-x.rank <= axis < x.rank and not may_be_empty(x), "this axis, or an input that may be empty")
    shares = (softmax if others["opset"] >= 13 else softmax_from_axis)(_real(x, x_scale, x_zero), axis=axis)
    steps = math.floor(f32(1 / after).real.data)
    return _quantised(shares * steps, _one(scale), zero, x.dtype)


@encoding("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    expect(len(triples) % 3 == 0 and all(x.dtype is zero.dtype for x in triples[::3]), "these operands")
    parts = [_real(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return _quantised(concatenate(parts, parts[0].axis(axis)), scale, zero, zero.dtype)


def _require_global_kernel(pixels: Term, x_scale: Tensor, scale: Tensor, is_used: Term = TRUE) -> None:
    """It sums bytes in int32, and needs the ratio of the scales, divided by the pixels, between 2^-32 and 256."""
    (before,), (after,) = x_scale.numbers(), scale.numbers()
    expect(0 < after <= 256 * before < math.inf, "scales that are not positive, or far apart")
    fits = (pixels > int(before / after * 1.0001) // 256) & (pixels <= 2**23)
    require(fits | ~is_used, "the image fits the scales, and has at most 2^23 pixels", necessary=False)


@encoding("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, channels_last: int = 0
) -> Tensor:
    expect(not may_be_empty(x), "an image that may be empty")
    _require_global_kernel(size_of(x.shape[1:-1] if flag(channels_last) else x.shape[2:]), x_scale, scale)
    return _quantised(_in_layout(channels_last, global_average_pool, _real(x, x_scale, x_zero)), scale, zero, x.dtype)


@encoding("QLinearAveragePool", domain=MICROSOFT)
def qlinear_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    expect(not (ceil_mode and count_include_pad), "both ceil_mode and count_include_pad")

    def pool(image: Tensor) -> Tensor:
        y = average_pool(
            image,
            kernel_shape=kernel_shape,
            auto_pad=auto_pad,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            pads=pads,
            strides=strides,
            opset=11,
        )
        require(size_of([*x.shape, *y.shape]) >= 1, "the image and the result are not empty", necessary=False)
        is_whole = all_of(equal(n, width) for n, width in zip(image.shape[2:], kernel_shape, strict=True))
        if not any(pads or ()) and is_whole is not FALSE:
            _require_global_kernel(size_of(image.shape[2:]), x_scale, scale, is_whole)
        return y

    return _quantised(_in_layout(channels_last, pool, _real(x, x_scale, x_zero)), scale, zero, x.dtype)


@encoding("QLinearConv", domain=MICROSOFT)
def qlinear_conv_in_either_layout(
    x: Tensor,
    *operands: Tensor,
    auto_pad: str = "NOTSET",
    channels_last: int = 0,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    """The filter has its channels first in both."""

    def convolve(image: Tensor) -> Tensor:
        return qlinear_conv(
            image,
            *operands,
            auto_pad=auto_pad,
            dilations=dilations,
            group=group,
            kernel_shape=kernel_shape,
            pads=pads,
            strides=strides,
        )

    return _in_layout(channels_last, convolve, x)


@encoding("QGemm", domain=MICROSOFT)
def quantised_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: Float = f32(1),
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """`c` is in units of the products. Without a scale, the result stays a float."""
    _expect_per_tensor(a.dtype, a_scale, a_zero)
    expect(a.rank == b.rank == 2 and b_scale.rank <= 1 and (scale is None) == (zero is None), "these operands")
    require_shape(b_zero, b_scale.shape, "the zero point")
    sums = matmul_integer(swap_last_axes(a) if transA else a, swap_last_axes(b) if transB else b, a_zero, b_zero)
    bias = None if c is None else broadcast_to(c, sums.shape)
    y = (
        as_real_sums(sums if bias is None else sums + bias, bias)
        * broadcast_to(b_scale, sums.shape)
        * (alpha * a_scale.item())
    )
    return y if scale is None or zero is None else _quantised(y, scale, zero, zero.dtype)
