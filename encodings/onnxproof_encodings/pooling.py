"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from operator import mul

from onnxproof.encoding import (
    DType,
    Element,
    Float,
    Tensor,
    Term,
    absolute,
    as_float,
    encoding,
    equal,
    exp,
    flatten,
    known,
    largest,
    lift,
    log,
    maximum,
    minimum,
    position_of_largest,
    require,
    size_of,
    sqrt,
    total,
    unflatten,
    where,
)
from onnxproof_encodings.activations import greatest_float
from onnxproof_encodings.normalisation import mean
from onnxproof_encodings.operand_checks import expect, expect_floats, flag, inverse_of_count
from onnxproof_encodings.windows import Ints, Window, inside, padded_read, sources, windows


def _require_image(x: Tensor) -> None:
    expect(x.rank >= 3, "an input with no spatial axis")
    require(x.rank <= 5, "it pools at most three axes, as onnxruntime does", necessary=False)
    require((size_of(x.shape[1:]) >= 1) | equal(x.shape[0], 0), "only the batch of a pooled image may be empty")


def layout(
    x: Tensor, kernel: Ints, auto_pad: str, pads: Ints | None, strides: Ints | None, dilations: Ints | None, ceil: int
) -> tuple[list[Window], list[Term]]:
    """The windows, and the shape of the result."""
    _require_image(x)
    expect(min(kernel) >= 1, f"a kernel of {kernel}")
    expect(all(pad < taps for pad, taps in zip(pads or (), [*kernel, *kernel], strict=False)), "pads beyond the kernel")
    expect(not auto_pad.startswith("SAME") or max(dilations or [1]) == 1, "dilation with SAME padding")
    axes, shape = [], list(x.shape[:2])
    for axis in windows(x.shape[2:], kernel, auto_pad, pads, strides, dilations):
        if auto_pad.startswith("SAME"):
            require(
                axis.slack % axis.stride <= 0, "SAME padding leaves no pixel beyond the last window", necessary=False
            )
        rounds_up, fits = flag(ceil) and axis.stride > 1, known(axis.slack >= 0)
        if rounds_up:  # But no window starts beyond the image.
            last = minimum(axis.slack + axis.stride - 1, axis.size + axis.before - 1) // axis.stride
        elif fits or known(axis.slack > -axis.stride):
            last = maximum(axis.slack, 0) // axis.stride
        else:  # onnxruntime rounds towards 0, so a kernel that is a little too large still gets one place.
            last = where(axis.slack >= 0, axis.slack, axis.slack + axis.stride - 1) // axis.stride
        require(last >= -1, "the kernel is not much larger than the padded image")
        axes.append(replace(axis, overhangs=rounds_up or (axis.stride > 1 and not fits)))
        shape.append(last + 1)
    return axes, shape


def _lowest(dtype: DType) -> Element:
    """Where onnxruntime starts its search, and so what it gives for a window of nothing but -inf."""
    if dtype.is_float:
        return as_float(-greatest_float(dtype) if dtype is DType.FLOAT32 else float("-inf"))
    return lift(dtype.limits[0])


@encoding("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: int = 0,
    strides: Ints | None = None,
) -> tuple[Tensor, Tensor]:
    axes, shape = layout(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    kernel, order = [axis.kernel for axis in axes], -1 if flag(storage_order) else 1

    def greatest(n: Term, c: Term, *place: Term) -> Element:
        return largest(
            kernel,
            lambda *taps: x[[n, c, *sources(axes, place, taps)]],
            among=lambda *taps: inside(axes, place, taps),
            empty=_lowest(x.dtype),
        )

    def position(n: Term, c: Term, *place: Term) -> Term:
        tap = position_of_largest(
            size_of(kernel),
            lambda k: x[[n, c, *sources(axes, place, unflatten(k, kernel))]],
            lambda k: inside(axes, place, unflatten(k, kernel)),
        )
        found = sources(axes, place, unflatten(tap, kernel))
        if max(dilations or [1]) > 1:  # A window may miss the image. onnxruntime then takes -1 on each axis.
            found = [where(tap >= 0, at, -1) for at in found]
        return flatten([n, c, *found[::order]], [*x.shape[:2], *x.shape[2:][::order]])

    return Tensor(x.dtype, shape, greatest), Tensor(DType.INT64, shape, position)


def window_sums(x: Tensor, axes: Sequence[Window], shape: Sequence[Term]) -> Tensor:
    expect_floats(x)
    kernel = [axis.kernel for axis in axes]
    return Tensor(
        x.dtype, shape, lambda n, c, *place: total(kernel, lambda *taps: padded_read(x, n, c, axes, place, taps))
    )


def _counted(axis: Window, place: Term, with_pads: bool) -> Term:
    """How many taps an average divides by. If none counts, the sum is 0, and so is the average."""
    low, high = (-axis.before, axis.size + axis.after) if with_pads else (lift(0), axis.size)
    start, step = axis.source(place, lift(0)), axis.dilation
    skipped = 0 if with_pads or axis.before is lift(0) else maximum((low - start + step - 1) // step, 0)
    reaches_out = axis.overhangs or not (with_pads or axis.after is lift(0))
    stop = minimum((high - start + step - 1) // step, axis.kernel) if reaches_out else axis.kernel
    count: Term = maximum(stop - skipped, 1)
    return count


def averages(x: Tensor, axes: Sequence[Window], shape: Sequence[Term], *, with_pads: bool) -> Tensor:
    def share(_n: Term, _c: Term, *place: Term) -> Float:
        count = size_of([_counted(axis, i, with_pads) for axis, i in zip(axes, place, strict=True)])
        return inverse_of_count(count)

    return window_sums(x, axes, shape) * Tensor(x.dtype, shape, share)


@encoding("AveragePool", since=7)
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    opset: int,
) -> Tensor:
    axes, shape = layout(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    if (
        opset < 19 and flag(count_include_pad) and not ceil_mode
    ):  # Even a kernel too large for the image counts in full.
        return window_sums(x, axes, shape) / prod(kernel_shape)
    return averages(x, axes, shape, with_pads=flag(count_include_pad))


def _powers(x: Tensor, p: int) -> Tensor:
    expect_floats(x)
    expect(1 <= p <= 16, f"the order {p}")
    return x.map(lambda v: reduce(mul, [v if p == 2 else absolute(v)] * p))


def _root(x: Float, p: int) -> Float:
    return x if p == 1 else sqrt(x) if p == 2 else exp(log(x) / p)


@encoding("LpPool", since=2)
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes, shape = layout(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    return window_sums(_powers(x, p), axes, shape).map(lambda v: _root(v, p))


def _one_per_channel(x: Tensor) -> list[Term | int]:
    _require_image(x)
    return [*x.shape[:2], *[1] * (x.rank - 2)]


@encoding("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    expect_floats(x)
    _require_image(x)
    return mean(x, range(2, x.rank))


@encoding("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    expect_floats(x)
    return Tensor(
        x.dtype,
        _one_per_channel(x),
        lambda n, c, *_: largest(x.shape[2:], lambda *k: x[[n, c, *k]], empty=_lowest(x.dtype)),
    )


@encoding("GlobalLpPool", since=2)
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    powers = _powers(x, p)
    return Tensor(
        x.dtype, _one_per_channel(x), lambda n, c, *_: _root(total(x.shape[2:], lambda *k: powers[[n, c, *k]]), p)
    )
