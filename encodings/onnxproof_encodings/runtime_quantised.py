"""onnxruntime's quantised operators. Most are the float operator between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Callable

from onnxproof.encoding import (
    DType,
    Element,
    Float,
    Tensor,
    Term,
    as_float,
    broadcast_to,
    concatenate,
    encoding,
    equal,
    f32,
    lift,
    require,
    reshape,
    size_of,
    where,
)
from onnxproof_encodings.activations import leaky_relu, logistic
from onnxproof_encodings.logic import where_
from onnxproof_encodings.matrix_products import matmul, swap_last_axes
from onnxproof_encodings.operand_checks import MICROSOFT, expect, expect_floats, flag, require_shape
from onnxproof_encodings.pooling import average_pool, global_average_pool
from onnxproof_encodings.quantisation import dequantize, is_single, matmul_integer, qlinear_conv, quantize
from onnxproof_encodings.runtime_fused import to_channels_first, to_channels_last, with_last_axis_bias
from onnxproof_encodings.windows import Ints


def _expect_per_tensor(dtype: DType, scale: Tensor, zero: Tensor) -> None:
    expect(dtype in (DType.INT8, DType.UINT8) and scale.dtype is DType.FLOAT32, "operands of these types")
    expect(is_single(scale) and zero is not None and is_single(zero), "other than one scale and one zero point")


def _real(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    _expect_per_tensor(x.dtype, scale, zero)
    return dequantize(x, scale, zero)


def _quantised(y: Tensor, scale: Tensor, zero: Tensor, dtype: DType) -> Tensor:
    _expect_per_tensor(dtype, scale, zero)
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
    return _quantised(where_(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a.dtype)


@encoding("QLinearSigmoid", domain=MICROSOFT)
def qlinear_sigmoid(x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return _quantised(logistic(_real(x, x_scale, x_zero)), scale, zero, x.dtype)


@encoding("QLinearLeakyRelu", domain=MICROSOFT)
def qlinear_leaky_relu(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, alpha: Float = f32(0.01)
) -> Tensor:
    return _quantised(leaky_relu(_real(x, x_scale, x_zero), alpha=alpha), scale, zero, x.dtype)


@encoding("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    expect(len(triples) % 3 == 0 and all(x.dtype is zero.dtype for x in triples[::3]), "these operands")
    parts = [_real(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return _quantised(concatenate(parts, parts[0].axis(axis)), scale, zero, zero.dtype)


@encoding("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, channels_last: int = 0
) -> Tensor:
    require(size_of(x.shape) >= 1, "the image is not empty", necessary=False)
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
    sums = sums if c is None else sums + broadcast_to(c, sums.shape)
    y = sums.map(as_float, DType.FLOAT32) * broadcast_to(b_scale, sums.shape) * (alpha * a_scale.item())
    return y if scale is None or zero is None else _quantised(y, scale, zero, zero.dtype)


def _unpacked(x: Tensor, bits: int, row: Term, place: Term) -> Term:
    """A number of so many bits from a row of bytes, each of which is filled from its low end."""
    per_byte = 8 // bits
    byte = x[row, place // per_byte]
    value: Term = byte % (1 << bits)
    for slot in range(1, per_byte):
        value = where(equal(place % per_byte, slot), byte // (1 << bits * slot) % (1 << bits), value)
    return value


def _rows(x: Tensor, rows: int, columns: int, name: str) -> Tensor:
    if x.rank != 1:
        require_shape(x, [rows, columns], name)
    return reshape(x, [rows, columns])


@encoding("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    """Each column of the weight is cut into blocks with a scale and a zero point of their own."""
    expect_floats(x, scales, bias)
    is_plain = groups is None and not weight_prepacked and (zeros is None or zeros.dtype is DType.UINT8)
    # From level 2 on, the kernel rounds the input.
    if not (is_plain and accuracy_level in (0, 1) and bits in (4, 8) and block_size in (16, 32, 64, 128, 256)):
        return Tensor(x.dtype, [*x.shape[:-1], N])
    expect(packed.dtype is DType.UINT8 and min(K, N) > 0, "weights of this type or size")
    blocks = -(-K // block_size)
    require_shape(packed, [N, blocks, block_size * bits // 8], "the weights")
    columns = reshape(packed, [N, blocks * block_size * bits // 8])
    units = _rows(scales, N, blocks, "the scales")
    offsets = zeros and _rows(zeros, N, -(-blocks * bits // 8), "the zero points")

    def weight(k: Term, n: Term) -> Element:
        zero = lift(1 << bits - 1) if offsets is None else _unpacked(offsets, bits, n, k // block_size)
        return as_float(_unpacked(columns, bits, n, k) - zero) * units[n, k // block_size]

    return with_last_axis_bias(matmul(x, Tensor(x.dtype, [K, N], weight)), bias)
