"""Normalisation layers. Statistics are over the reals, so the type that they are stashed in changes nothing."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import (
    DType,
    Element,
    Float,
    Tensor,
    Term,
    absolute,
    as_float,
    broadcast_to,
    cast,
    count_of,
    encoding,
    exp,
    f32,
    given_all,
    in_range,
    lift,
    log,
    replaced,
    require,
    reshape,
    simplify,
    sqrt,
    total,
    where,
)
from onnxproof_encodings.operand_checks import along, expect, expect_floats, flag, is_positive, require_shape


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The summed axes stay, with size 1."""

    def element(*index: Term) -> Element:
        def entry(*k: Term) -> Element:
            bound = dict(zip(axes, k, strict=True))
            return x[[bound.get(axis, i) for axis, i in enumerate(index)]]

        return total([x.shape[axis] for axis in axes], entry)

    return Tensor(x.dtype, [1 if axis in axes else n for axis, n in enumerate(x.shape)], element)


def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    return _sum(x, axes) / as_float(count_of([x.shape[axis] for axis in axes]))


def _deviation(x: Tensor, axes: Sequence[int], epsilon: Float) -> Tensor:
    """The root of the mean square."""
    return (mean(x * x, axes) + epsilon).map(sqrt)


def standardised(x: Tensor, axes: Sequence[int], epsilon: Float) -> Tensor:
    centred = x - mean(x, axes)
    return centred / _deviation(centred, axes, epsilon)


def retyped(x: Tensor, dtype: DType) -> Tensor:
    expect_floats(x)
    return x.map(lambda v: v, dtype)


def _stash(stash_type: int, x: Tensor) -> DType:
    expect(stash_type in (DType.FLOAT32, DType.FLOAT64, x.dtype), f"the stash type {stash_type}")
    return DType(stash_type)


def _per_channel(y: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    for name, vector in (("the scale", scale), ("the bias", bias)):
        require_shape(vector, [y.shape[1]], name)
    return y * along(retyped(scale, y.dtype), 1, y) + along(retyped(bias, y.dtype), 1, y)


@encoding("BatchNormalization", since=7)
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    average: Tensor,
    variance: Tensor,
    *,
    epsilon: Float = f32(1e-5),
    momentum: Float = f32(0.9),
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> Tensor | tuple[Tensor, ...]:
    expect_floats(x)
    expect(x.rank >= 2, "an input with no channel axis")
    expect(flag(spatial), "statistics per activation")
    expect(outputs == (3 if flag(training_mode) else 1), "these outputs")
    for name, vector in (("the mean", average), ("the variance", variance)):
        require_shape(vector, [x.shape[1]], name)
    if not training_mode:
        centre, spread = (along(retyped(vector, x.dtype), 1, x) for vector in (average, variance))
        return _per_channel((x - centre) / (spread + epsilon).map(sqrt), scale, bias)

    others = [0, *range(2, x.rank)]
    centred = x - mean(x, others)

    def running(old: Tensor, new: Tensor) -> Tensor:
        return old * momentum + retyped(reshape(new, old.shape), old.dtype) * (1 - momentum)

    y = _per_channel(standardised(x, others, epsilon), scale, bias)
    return y, running(average, mean(x, others)), running(variance, mean(centred * centred, others))


@encoding("InstanceNormalization", since=6)
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: Float = f32(1e-5)) -> Tensor:
    expect_floats(x, scale, bias)
    expect(x.rank >= 3, "an input with no spatial axis")
    require(count_of(x.shape[2:]) >= 1, "no spatial axis is empty, which crashes onnxruntime", necessary=False)
    return _per_channel(standardised(x, range(2, x.rank), epsilon), scale, bias)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    expect(x.rank >= 2 and groups >= 1, "these groups")
    require(count_of(x.shape) >= 1, "the input is not empty")
    return reshape(x, [x.shape[0], groups, simplify(x.shape[1] // groups), *x.shape[2:]])


@encoding("GroupNormalization", since=18, until=20)
def group_norm_scaled_per_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: Float = f32(1e-5)
) -> Tensor:
    with given_all():  # onnxruntime runs the standard's definition, which broadcasts.
        return reshape(instance_norm(_in_groups(x, num_groups), scale, bias, epsilon=epsilon), x.shape)


@encoding("GroupNormalization", since=21)
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: Float = f32(1e-5), stash_type: int = 1
) -> Tensor:
    expect_floats(x, scale, bias)
    _stash(stash_type, x)
    with given_all():
        grouped = _in_groups(x, num_groups)
        return _per_channel(reshape(standardised(grouped, range(2, grouped.rank), epsilon), x.shape), scale, bias)


def _trailing_axes(x: Tensor, axis: int) -> range:
    expect_floats(x)
    axes = range(x.axis(axis), x.rank)
    require(count_of(x.shape[axes[0] :]) >= 1, "the normalised axes are not empty")
    return axes


# onnxruntime had it in the default domain before the standard did.
@encoding("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: Float = f32(1e-5),
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    expect_floats(x, scale, bias)
    expect(bias is None or lift(0) not in bias.shape, "an empty bias, which onnxruntime takes for none")
    axes, stash = _trailing_axes(x, axis), _stash(stash_type, x)
    y = standardised(x, axes, epsilon) * broadcast_to(scale, x.shape)
    if bias is not None:
        y = y + broadcast_to(bias, x.shape)
    average = mean(x, axes)
    stashed = average.map(lambda v: cast(v, x.dtype, stash), stash)  # Over one element, this is no more than a Cast.
    return y, stashed, retyped(1 / _deviation(x - average, axes, epsilon), stash)


@encoding("SimplifiedLayerNormalization")
def simplified_layer_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: Float = f32(1e-5), stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    expect_floats(x, scale)
    stash = _stash(stash_type, x)
    deviation = _deviation(x, _trailing_axes(x, axis), epsilon)
    return x / deviation * broadcast_to(scale, x.shape), retyped(1 / deviation, stash)


@encoding("RMSNormalization", since=23)
def rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: Float = f32(1e-5), stash_type: int = 1) -> Tensor:
    return simplified_layer_norm(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)[0]


@encoding("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    """A row of zeros stays one."""
    expect_floats(x)
    expect(p in (1, 2), f"the order {p}")
    axes = [x.axis(axis)]
    norm = _sum(x.map(absolute), axes) if p == 1 else _sum(x * x, axes).map(sqrt)
    return x * norm.map(lambda n: Float((1 / n).real, n.nan))  # The real part of 1/0 is 0.


@encoding("MeanVarianceNormalization", since=9)
def mean_variance_norm(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: Float = f32(1e-9), opset: int) -> Tensor:
    """onnxruntime's kernel, which is for float32, adds no epsilon: a constant slice gives NaN."""
    expect_floats(x)
    expect(all(-x.rank <= axis < x.rank for axis in axes), "an axis that the input lacks, which onnxruntime ignores")
    require(bool(axes), "there are axes to normalise", necessary=False)
    chosen = sorted({x.axis(axis) for axis in axes or range(x.rank)})
    centred = x - mean(x, chosen)
    deviation = _deviation(centred, chosen, as_float(0))
    if x.dtype is DType.FLOAT32 and opset < 29:
        return centred / deviation
    expect(opset >= 13, f"operands of type {x.dtype.label}")
    return centred / (deviation + epsilon)


@encoding("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: Float = f32(1e-4), beta: Float = f32(0.75), bias: Float = f32(1)
) -> Tensor:
    expect_floats(x)
    expect(x.rank == 4 and size >= 1 and size % 2, "an even size, or an input that is no image")
    expect(all(map(is_positive, (alpha, beta, bias))), "coefficients that are not positive")

    def element(*index: Term) -> Element:
        def square(k: Term) -> Element:
            channel = index[1] + k - size // 2
            value = x[replaced(index, 1, channel)]
            return where(in_range(channel, x.shape[1]), value * value, 0)

        return x[index] * exp(-beta * log(bias + alpha / size * total([size], square)))

    return Tensor(x.dtype, x.shape, element)
