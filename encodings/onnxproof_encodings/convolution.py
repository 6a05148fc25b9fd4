"""Conv and ConvTranspose."""

from __future__ import annotations

from onnxproof.encoding import (
    Element,
    Fails,
    Tensor,
    Term,
    all_of,
    concatenate,
    encoding,
    equal,
    given,
    given_all,
    in_range,
    lift,
    maximum,
    narrow,
    require,
    simplify,
    size_of,
    static,
    total,
    where,
)
from onnxproof_encodings.activations import swish
from onnxproof_encodings.operand_checks import MICROSOFT, along, expect, require_shape
from onnxproof_encodings.windows import Ints, Window, padded_read, per_axis, windows


def _check(x: Tensor, w: Tensor, group: int, kernel_shape: Ints | None) -> None:
    expect(x.dtype is w.dtype, "operands of different types")
    expect(x.rank == w.rank >= 3, "an image and a filter of these ranks")
    expect(group >= 1, f"{group} groups")
    require(equal(w.shape[0] % group, 0), "the filters divide into the groups")
    given(size_of(w.shape[2:]) >= 1, "a kernel that may be empty, whose result onnxruntime leaves unwritten")
    if kernel_shape is not None:
        require_shape(w, [*w.shape[:2], *kernel_shape], "the filter")


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    require_shape(bias, [y.shape[1]], "the bias")
    return y if bias is None else y + along(bias, 1, y)


@encoding("Conv")
def conv(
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
    if x.rank != w.rank:
        raise Fails("an image and a filter of different ranks")
    _check(x, w, group, kernel_shape)
    filters, depth, *kernel = w.shape
    require(equal(x.shape[1], depth * group), "the image has the channels that the filter expects")
    axes = windows(x.shape[2:], kernel, auto_pad, pads, strides, dilations)
    for axis in axes:
        require(axis.slack >= 0, "the kernel fits the padded image")
    per_group = simplify(filters // group)

    def element(n: Term, m: Term, *place: Term) -> Element:
        first = m // per_group * depth if group > 1 else lift(0)
        return total(
            [depth, *kernel], lambda c, *taps: padded_read(x, n, first + c, axes, place, taps) * w[[m, c, *taps]]
        )

    shape = [x.shape[0], filters, *(axis.slack // axis.stride + 1 for axis in axes)]
    return _with_bias(Tensor(x.dtype, shape, element), bias)


@encoding("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    _check(x, w, group, kernel_shape)
    channels, per_group, *kernel = w.shape
    require(equal(x.shape[1], channels), "the image has the channels that the filter expects")
    same = auto_pad in ("SAME_UPPER", "SAME_LOWER")
    axes = windows(x.shape[2:], kernel, "VALID" if same else auto_pad, pads, strides, dilations)
    extras = per_axis(output_padding, len(axes), 0, "output_padding")
    wanted = per_axis(output_shape, len(axes), 1, "output_shape")
    crops, sizes = [], []
    for axis, extra, size in zip(axes, extras, wanted, strict=True):
        expect(extra < axis.stride, "an output_padding beyond the stride")
        full = (axis.size - 1) * axis.stride + axis.span + extra
        if output_shape is not None:
            require(full + axis.stride > size, "the output shape fits the image")
            require(full - extra + axis.stride > size, "it does so without the output padding", necessary=False)
            cut = simplify(maximum(full - size, 0))
        else:
            cut = simplify(maximum(full - axis.size * axis.stride, 0)) if same else axis.before + axis.after
        explicit = output_shape is None and not same
        crops.append(axis.before if explicit else simplify((cut + int(auto_pad != "SAME_UPPER")) // 2))
        sizes.append(full - cut if output_shape is None else lift(size))
        require(sizes[-1] >= 1, "the result is not empty")
    depth = simplify(channels // group)

    def element(n: Term, m: Term, *place: Term) -> Element:
        first, own = (m // per_group * depth, m % per_group) if group > 1 else (lift(0), m)

        def product(c: Term, *taps: Term) -> Element:
            found = [_origin(axis, i + crop, k) for axis, i, crop, k in zip(axes, place, crops, taps, strict=True)]
            pixel = x[[n, first + c, *(source for source, _ in found)]]
            return where(all_of(hit for _, hit in found), pixel * w[[first + c, own, *taps]], 0)

        return total([depth, *kernel], product)

    return _with_bias(Tensor(x.dtype, [x.shape[0], per_group * group, *sizes], element), bias)


def _origin(axis: Window, place: Term, tap: Term) -> tuple[Term, Term]:
    """The input position that a tap carries to a place of the uncropped result, and whether there is one."""
    offset = place - tap * axis.dilation
    source = offset // axis.stride
    return source, equal(offset % axis.stride, 0) & in_range(source, axis.size)


@encoding("CausalConvWithState", domain=MICROSOFT)
def runtime_causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    input_channel_offset: int = 0,
    input_channels: int = 0,
    ndim: int = 1,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    state_window: int = 0,
) -> tuple[Tensor, Tensor]:
    expect(ndim == 1, f"{ndim} spatial axes")
    layouts = (channels_last, input_channel_offset, input_channels, state_length, state_update_capacity, state_window)
    expect(not any(layouts) and state_channels_last == -1, "another layout of the input or the state")
    return causal_conv(x, w, bias, state, activation=activation, dilation=dilation)


@encoding("CausalConvWithState", since=27)
def causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    expect(x.rank == w.rank == 3 and activation in ("none", "silu", "swish"), "these ranks or this activation")
    channels = static(w.shape[0], "a dynamic number of channels")
    remembered = [*x.shape[:2], (w.shape[2] - 1) * dilation]
    given(x.shape[2] >= 1, "a possibly empty input")
    with given_all():  # onnxruntime runs the standard's definition, which takes other shapes too.
        require_shape(state, remembered, "the state")
        require_shape(w, [x.shape[1], 1, w.shape[2]], "the filter")
        history = concatenate([state or Tensor(x.dtype, remembered, lambda *_: 0), x], 2)
        y = conv(history, w, bias, dilations=[dilation], group=channels)
    return y if activation == "none" else swish(y), narrow(history, 2, x.shape[2], remembered[2])
