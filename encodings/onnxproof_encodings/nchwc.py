"""onnxruntime's operators on blocked images.

A blocked image declares the shape [N, C, H, W], with C padded to whole blocks, but its elements lie in the order
of [N, C / block, H, W, block]. Each operator is the ordinary one, between taking the blocks apart and forming them.
Its plain operands and result are values of their own, so that no proof meets a window's offsets within a blocked index.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import prod

from onnxproof.encoding import (
    DType,
    Float,
    Tensor,
    Term,
    encoding,
    equal,
    intermediate,
    narrow,
    replaced,
    require,
    reshape,
    static,
    transpose,
    where,
)
from onnxproof_encodings import pooling
from onnxproof_encodings.operand_checks import expect, flag
from onnxproof_encodings.resizing import Method, Stretch, resampled
from onnxproof_encodings.runtime_fused import fused_conv
from onnxproof_encodings.windows import Ints

NCHWC = "com.microsoft.nchwc"


def _expect_image(x: Tensor) -> None:
    expect(x.rank == 4 and x.dtype is DType.FLOAT32, "an operand that is not a float32 image")


def _blocks(x: Tensor, axis: int, block: int) -> int:
    _expect_image(x)
    channels = static(x.shape[axis], "a dynamic number of channels")
    expect(channels % block == 0, f"{channels} channels in blocks of {block}")
    return channels // block


def _blocked(x: Tensor, block: int) -> Tensor:
    """Blocks are split off first, so that only the place within a block is divided by the sizes of the image."""
    blocks = _blocks(x, 1, block)
    split: list[Term | int] = [x.shape[0], blocks, block, *x.shape[2:]]
    return reshape(reshape(transpose(reshape(x, split), [0, 1, 3, 4, 2]), split), x.shape)


def _plain(x: Tensor, block: int) -> Tensor:
    blocks = _blocks(x, 1, block)
    laid_out = reshape(reshape(x, [x.shape[0], blocks, block, *x.shape[2:]]), [x.shape[0], blocks, *x.shape[2:], block])
    return reshape(transpose(laid_out, [0, 1, 4, 2, 3]), x.shape)


def _operand(x: Tensor, block: int) -> Tensor:
    return intermediate(_plain(x, block))


def _result(y: Tensor, block: int) -> Tensor:
    return _blocked(intermediate(y), block)


def _plain_filter(w: Tensor, block: int) -> Tensor:
    """Output channels are always in blocks, and input channels if there are enough for one."""
    outer, depth = _blocks(w, 0, block), static(w.shape[1], "a dynamic number of channels")
    if depth < block:
        return reshape(transpose(reshape(w, [outer, depth, *w.shape[2:], block]), [0, 4, 1, 2, 3]), w.shape)
    laid_out = reshape(w, [outer, _blocks(w, 1, block), *w.shape[2:], block, block])
    return reshape(transpose(laid_out, [0, 5, 1, 4, 2, 3]), w.shape)


@encoding("ReorderInput", domain=NCHWC)
def reorder_input(x: Tensor, *, channels_last: int = 0, block_size: int) -> Tensor:
    _expect_image(x)
    image = transpose(x, [0, 3, 1, 2]) if flag(channels_last) else x
    channels = static(image.shape[1], "a dynamic number of channels")
    require(channels % 4 == 0, "the channels are a multiple of 4")
    shape = replaced(image.shape, 1, channels + -channels % block_size)
    return _blocked(Tensor(x.dtype, shape, lambda *index: where(index[1] < channels, image[index], 0)), block_size)


@encoding("ReorderOutput", domain=NCHWC)
def reorder_output(x: Tensor, *, channels: int, channels_last: int = 0, block_size: int) -> Tensor:
    image = _plain(x, block_size)
    expect(channels > 0, f"{channels} channels")
    require(equal(x.shape[1], channels + -channels % block_size), "the blocks hold the stated channels")
    image = narrow(image, 1, 0, channels)
    return transpose(image, [0, 2, 3, 1]) if flag(channels_last) else image


@encoding("Conv", domain=NCHWC)
def conv(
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
    block_size: int,
) -> Tensor:
    """An input with fewer channels than a block is an ordinary image."""
    _expect_image(x)
    filters, depth = _blocks(w, 0, block_size) * block_size, static(w.shape[1], "a dynamic number of channels")
    is_depthwise = depth == 1 and group == filters
    in_whole_blocks = group >= 1 and depth >= block_size and filters % (group * block_size) == 0
    expect(group == 1 or is_depthwise or in_whole_blocks, "groups that cut through blocks")
    y = fused_conv(
        x if depth * group < block_size else _operand(x, block_size),
        _plain_filter(w, block_size),
        bias,
        None if addend is None else _operand(addend, block_size),
        activation=activation,
        activation_params=activation_params,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _result(y, block_size)


def _pooled(y: Tensor, block: int) -> Tensor:
    height, width = y.shape[2:]  # The kernel divides by the height, and gives an empty result for a width of 0.
    require((height >= 1) | equal(width, 0), "a pooled image has a row")
    require(height >= 1, "a pooled image has a row", necessary=False)
    return _result(y, block)


@encoding("MaxPool", domain=NCHWC)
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
    block_size: int,
) -> Tensor:
    y, _ = pooling.max_pool(
        _operand(x, block_size),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        storage_order=storage_order,
        strides=strides,
    )
    return _pooled(y, block_size)


@encoding("AveragePool", domain=NCHWC)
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
    block_size: int,
) -> Tensor:
    """Unlike the standard operator, it counts the taps beyond the padding as padding too."""
    image = _operand(x, block_size)
    axes, shape = pooling.layout(image, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    if flag(count_include_pad):
        return _pooled(pooling.window_sums(image, axes, shape) / prod(kernel_shape), block_size)
    return _pooled(pooling.averages(image, axes, shape, with_pads=False), block_size)


@encoding("GlobalAveragePool", domain=NCHWC)
def global_average_pool(x: Tensor, *, block_size: int) -> Tensor:
    return _result(pooling.global_average_pool(_operand(x, block_size)), block_size)


@encoding("GlobalMaxPool", domain=NCHWC)
def global_max_pool(x: Tensor, *, block_size: int) -> Tensor:
    return _result(pooling.global_max_pool(_operand(x, block_size)), block_size)


@encoding("Upsample", domain=NCHWC)
def upsample(
    x: Tensor,
    *,
    scales: Ints,
    coordinate_transformation_mode: str = "asymmetric",
    mode: str = "nearest",
    block_size: int,
) -> Tensor:
    expect(len(scales) == 4 and scales[0] == scales[1] == 1 <= min(scales), f"the scales {scales}")
    allowed = {"nearest": ["asymmetric"], "linear": ["asymmetric", "align_corners", "half_pixel"]}
    expect(coordinate_transformation_mode in allowed.get(mode, ()), "these modes")
    image = _operand(x, block_size)
    stretches = [Stretch.by(size, Fraction(scale)) for size, scale in zip(x.shape, scales, strict=True)]
    return _result(resampled(image, stretches, Method(mode, coordinate_transformation_mode, "floor")), block_size)
