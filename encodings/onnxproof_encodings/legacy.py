"""Experimental operators that early converters wrote. ONNX has withdrawn them, but onnxruntime runs them to opset 9."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import Float, Tensor, encoding, equal, f32, lift, narrow, require, vector
from onnxproof_encodings.activations import hyperbolic_tangent, softplus
from onnxproof_encodings.operand_checks import along, expect, expect_finite, expect_floats
from onnxproof_encodings.slicing import slice_


@encoding("Affine", until=9, any_rank=True)
def affine(x: Tensor, *, alpha: Float = f32(1), beta: Float = f32(0)) -> Tensor:
    expect_floats(x)
    return x * alpha + beta


@encoding("Scale", until=9, any_rank=True)
def scale_(x: Tensor, *, scale: Float = f32(1)) -> Tensor:
    expect_floats(x)
    return x * scale


@encoding("ScaledTanh", until=9, any_rank=True)
def scaled_tanh(x: Tensor, *, alpha: Float, beta: Float) -> Tensor:
    return hyperbolic_tangent(x * beta) * alpha


@encoding("ParametricSoftplus", until=9, any_rank=True)
def parametric_softplus(x: Tensor, *, alpha: Float, beta: Float) -> Tensor:
    expect_finite(alpha, beta)
    return softplus(x * beta) * alpha


@encoding("ImageScaler", until=9)
def image_scaler(x: Tensor, *, bias: Sequence[Float], scale: Float = f32(1)) -> Tensor:
    expect_floats(x)
    expect(x.rank == 4 and bias, "an input that is no image, or an empty bias")
    require(equal(x.shape[1], len(bias)), "there is one bias a channel")
    return x * scale + along(vector(x.dtype, bias), 1, x)


@encoding("Crop", until=9)
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] | None = None) -> Tensor:
    """The border is left, top, right and bottom. `scale` is a height and a width, which replace the last two."""
    expect_floats(x)
    expect(
        x.rank == 4 and (scale is None or len(scale) == 2) and min(*border, *scale or ()) >= 0,
        "this rank, border or scale",
    )
    left, top, right, bottom = border
    for axis, before, after in ((2, top, bottom), (3, left, right)):
        length = lift(scale[axis - 2]) if scale else x.shape[axis] - before - after
        require((length >= 0) & (before + length <= x.shape[axis]), "the crop fits the image")
        x = narrow(x, axis, before, length)
    return x


@encoding("DynamicSlice", until=9)
def dynamic_slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None) -> Tensor:
    return slice_(x, starts, ends, axes)
