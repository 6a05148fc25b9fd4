"""Quantisation. Rounding to an integer is part of the meaning, so a quantised model never equals a float one."""

from __future__ import annotations

from fractions import Fraction

from onnxproof.encoding import (
    DType,
    Element,
    Float,
    Tensor,
    Term,
    as_computed,
    as_float,
    broadcast_to,
    cast,
    elementwise,
    encoding,
    equal,
    floor,
    given,
    given_all,
    intermediate,
    largest,
    lift,
    maximum,
    reciprocal,
    replaced,
    require,
    require_each,
    reshape,
    where,
)
from onnxproof_encodings.activations import clamp
from onnxproof_encodings.convolution import conv
from onnxproof_encodings.matrix_products import matmul
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    along,
    expect,
    expect_floats,
    is_finite,
    may_be_empty,
    require_shape,
)
from onnxproof_encodings.runtime_fused import with_last_axis_bias
from onnxproof_encodings.windows import Ints

_BYTES = (DType.INT8, DType.UINT8)


def nearest_even(x: Float) -> Term:
    raised = Float(x.real) + Fraction(1, 2)
    up = floor(raised)
    nearest: Term = where(equal(raised, as_float(up)), up - up % 2, up)
    return nearest


def _saturated(x: Float, zero: Element, dtype: DType) -> Element:
    """NaN becomes the least value, as in onnxruntime on x86."""
    # A fixed zero point is added last, so that signed and unsigned codes of one value differ only by a number.
    last = zero.data if isinstance(zero, Term) and zero.is_const else 0
    low, high = (end - last for end in dtype.limits)
    steps = clamp(nearest_even(x) + (zero - last), low, high)
    return where(x.nan | x.minus_inf, low, where(x.plus_inf, high, steps)) + last


def _is_data(x: Float) -> bool:
    return any(symbol.depends_on_data for symbol in x.real.symbols)


def _steps(x: Float, scale: Float) -> Float:
    """`x / scale` in float32, to which the kernel widens a narrow float.

    A scale computed from the data causes ties, which the rounding of both decides.
    """
    if not _is_data(scale):
        return x / scale if _is_data(x) else as_computed(x / scale, DType.FLOAT32)
    # Doubling is exact. Without it, the rounding of a value that is already of this type would be dropped.
    rounded = cast(2 * scale, DType.FLOAT64, DType.FLOAT32) / 2
    steps: Float = cast(x / rounded, DType.FLOAT64, DType.FLOAT32)
    return steps


def is_single(x: Tensor) -> bool:
    return x.shape in ((), (lift(1),))


def _spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point at each element: one for all, one for each slice along an axis, or one a block."""
    if block:
        axis = x.axis(axis)
        expect(block > 0, f"blocks of {block}")
        require_shape(parameter, replaced(x.shape, axis, (x.shape[axis] + block - 1) // block), "the scale")
        require(x.rank > 1 or parameter.shape[0] > 1, "a vector has more than one block", necessary=False)
        return Tensor(parameter.dtype, x.shape, lambda *i: parameter[replaced(i, axis, i[axis] // block)])
    if is_single(parameter):
        return Tensor(parameter.dtype, x.shape, lambda *_: parameter.item())
    expect(parameter.rank == 1, f"a scale or zero point of rank {parameter.rank}")
    if not -x.rank <= axis < x.rank:
        given(parameter.shape[0] > 1, "an axis that the input lacks, which is not read if there is only one scale")
    shape = [n if other == x.axis(axis) else 1 for other, n in enumerate(x.shape)]
    return broadcast_to(reshape(broadcast_to(parameter, [x.shape[axis]]), shape), x.shape)


def _zero_point(zero: Tensor | None, scale: Tensor, dtype: DType) -> Tensor:
    if zero is None:
        return Tensor(dtype, scale.shape, lambda *_: 0)
    expect(zero.dtype is dtype, "a zero point of another type")
    if not (is_single(zero) and is_single(scale)):
        require_shape(zero, scale.shape, "the zero point", necessary=False)
    return zero


@encoding("QuantizeLinear", since=10)
@encoding("QuantizeLinear", domain=MICROSOFT)
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    """`saturate` concerns only float types, of which the values are not stated."""
    expect_floats(x, scale)
    expect(precision in (0, x.dtype), "a division in another type")
    dtype = DType(output_dtype) if output_dtype else DType.UINT8 if zero is None else zero.dtype
    zeros, scales = (_spread(p, x, axis, block_size) for p in (_zero_point(zero, scale, dtype), scale))
    if dtype.is_float:
        return Tensor(dtype, x.shape)
    steps = elementwise(_steps, x, scales, dtype=DType.FLOAT32)
    if not steps.is_constant:  # Some elements may still be constants, as after a Pad, and those are rounded.
        steps = intermediate(steps)
    return elementwise(lambda v, offset: _saturated(v, offset, dtype), steps, zeros, dtype=dtype)


@encoding("DequantizeLinear", since=10, correctly_rounded=True)
@encoding("DequantizeLinear", domain=MICROSOFT, correctly_rounded=True)
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    expect_floats(scale)
    expect(output_dtype in (0, scale.dtype), "a result of another type than the scale")
    zeros, scales = (_spread(p, x, axis, block_size) for p in (_zero_point(zero, scale, x.dtype), scale))
    if zero is not None and (x.dtype.is_float or x.dtype is DType.INT32):
        require_each(zero.shape, lambda *i: equal(zero[i], 0), "this type has no zero point", necessary=False)
    if x.dtype.is_float:
        return elementwise(lambda v, offset, unit: (v - offset) * unit, x, zeros, scales, dtype=scale.dtype)
    # The kernel subtracts in int32, and multiplies in float32. With a scale of 1 it is a Cast, and loses as much.
    steps = _as_float32(elementwise(lambda v, offset: v - offset, x, zeros, dtype=DType.INT32))
    source = DType.FLOAT32 if scale.dtype.precision < x.dtype.bits else scale.dtype
    return elementwise(lambda v, unit: cast(v * unit, source, scale.dtype), steps, scales, dtype=scale.dtype)


@encoding("DynamicQuantizeLinear", since=11)
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A tensor of zeros gets the scale 1."""
    expect(x.dtype is DType.FLOAT32, f"operands of type {x.dtype.label}")
    if not is_finite(x):
        return Tensor(DType.UINT8, x.shape), Tensor(x.dtype, []), Tensor(DType.UINT8, [])
    above = maximum(largest(x.shape, lambda *i: x[i], empty=0.0), 0)
    below = maximum(largest(x.shape, lambda *i: -x[i], empty=0.0), 0)
    spread = above + below
    # Data decides that it is 1, so it is written as data. A constant element would pin every product with it.
    unit = where(equal(spread, 0), spread + 1, as_computed(as_computed(spread, x.dtype) / 255, x.dtype))
    zero = _saturated(as_computed(below * Float(reciprocal(unit).real), x.dtype), 0, DType.UINT8)
    y = x.map(lambda v: _saturated(Float(_steps(v, unit).real), zero, DType.UINT8), DType.UINT8)
    return y, Tensor(x.dtype, [], lambda: unit), Tensor(DType.UINT8, [], lambda: zero)


def _centred(x: Tensor, zero: Tensor | None, axis: int | None = None) -> Tensor:
    """As int32. Without an axis, there is only one zero point."""
    expect(x.dtype in _BYTES and (zero is None or zero.dtype is x.dtype), "operands of these types")
    if zero is None:
        return x.map(lambda v: v, DType.INT32)
    expect(axis is not None or is_single(zero), "several zero points")
    return elementwise(lambda v, offset: v - offset, x, _spread(zero, x, axis or 0), dtype=DType.INT32)


def _as_float32(x: Tensor) -> Tensor:
    return x.map(lambda v: cast(v, x.dtype, DType.FLOAT32), DType.FLOAT32)


def as_real_sums(sums: Tensor, bias: Tensor | None) -> Tensor:
    """Sums that include a bias, as floats. The bias loses its low bits on the way, as it does in DequantizeLinear.

    That the products' share is rounded too is rounding at run time, as in the float operator.
    """

    def element(total: Term, addend: Term) -> Float:
        rounded: Float = cast(addend, DType.INT32, DType.FLOAT32)
        return as_float(total) if rounded.real is as_float(addend).real else as_float(total - addend) + rounded

    if bias is None:
        return sums.map(as_float, DType.FLOAT32)
    return elementwise(element, sums, bias, dtype=DType.FLOAT32)


def _requantised(sums: Tensor, units: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    expect(zero.dtype in _BYTES, f"a result of type {zero.dtype.label}")
    unit, offset = scale.item(), zero.item()
    reals = elementwise(lambda v, u: v * u, sums, units, dtype=DType.FLOAT32)
    if not reals.is_constant:  # A value of its own, so that a proof can meet the float product before it is rounded.
        reals = intermediate(reals)
    return intermediate(reals / unit).map(lambda v: _saturated(v, offset, zero.dtype), zero.dtype)


@encoding("MatMulInteger", since=10)
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    given(a.shape[-1] >= 1, "a product that may have no terms, whose result onnxruntime leaves unwritten")
    if b_zero is None or is_single(b_zero) or (b.rank, b_zero.rank) == (2, 1):
        return matmul(_centred(a, a_zero), _centred(b, b_zero, -1))
    expect(b.rank >= 2 and b_zero.dtype is b.dtype, "these zero points")
    with given_all():
        require_shape(b_zero, replaced(b.shape, b.rank - 2, 1), "the zero points")
    return matmul(_centred(a, a_zero), _centred(b, None) - _centred(b_zero, None))


@encoding("QLinearMatMul", since=10)
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    expect_floats(a_scale, b_scale, scale)
    sums = matmul_integer(a, b, a_zero, _zero_point(b_zero, b_scale, b.dtype))
    return _requantised(as_real_sums(sums, None), _spread(b_scale, sums, -1) * a_scale.item(), scale, zero)


@encoding("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    expect_floats(a_scale, b_scale, bias)
    expect(a_scale.dtype is DType.FLOAT32 and b.rank >= 2, "scales of this type, or weights of this rank")
    # Scales of any other shape are not refused: the kernel applies them last, also to the bias.
    expect(is_single(b_scale) or (b.rank, b_scale.rank) == (2, 1), "scales of this rank")
    given(is_single(b_scale) or equal(b_scale.shape[0], b.shape[1]), "other than one scale a column")
    sums = _as_float32(matmul_integer(a, b, a_zero, b_zero))
    y = sums * (a_scale.item() * _spread(b_scale, sums, -1))
    with given_all(may_be_empty(y)):
        return with_last_axis_bias(y, bias)


@encoding("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    quantised, a_scale, a_zero = dynamic_quantize(a)
    if not is_finite(a):
        return Tensor(a.dtype, matmul_integer(quantised, b).shape)
    return matmul_integer_to_float(quantised, b, a_scale, b_scale, a_zero, b_zero, bias)


@encoding("ConvInteger", since=10)
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    require(w_zero is None or is_single(w_zero), "all filters share a zero point", necessary=False)
    return conv(
        _centred(x, x_zero),
        _centred(w, w_zero, 0),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )


@encoding("QLinearConv", since=10)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    expect_floats(x_scale, w_scale, scale)
    sums = conv(
        _centred(x, x_zero),
        _centred(w, w_zero, 0),
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    reals = as_real_sums(sums, None if bias is None else along(bias, 1, sums))
    return _requantised(reals, _spread(w_scale, sums, 1) * x_scale.item(), scale, zero)
