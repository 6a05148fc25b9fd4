"""Conversions between element types."""

from __future__ import annotations

from onnxproof.encoding import DType, Float, Tensor, Term, Unsupported, as_float, cast, encoding, floor, where

_USUAL_FLOATS = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)


def truncated(x: Float) -> Term:
    """Rounded towards zero. Means something only where `x` is finite."""
    down = floor(x)
    return down if as_float(down).real is x.real else where(Float(x.real) < 0, -floor(-x), down)


def float_to_integer(x: Float, target: DType) -> Term:
    """ONNX leaves NaN and values out of range undefined. They convert as on x86, which onnxruntime shows.

    Wrapping them around instead would make a conversion by way of int64 equal to a direct one, which it is not.
    """
    low, high = (DType.INT32 if target.bits <= 32 else DType.INT64).limits
    whole = truncated(x)
    fits = x.finite & (whole >= low) & (whole <= max(high, target.limits[1]))
    if target is DType.UINT64:  # The top bit is converted apart, and cancels that of `low`.
        return where(fits, whole, where(x > 0, 0, low))  # type: ignore[no-any-return]
    return where(fits, whole, low)  # type: ignore[no-any-return]


def through_float64(value: Term) -> Term:
    """An integer that a kernel holds in a double for a while, which loses its low bits beyond 2^53.

    Arithmetic on sizes is taken to stay exact, since no memory holds a tensor of 2^53 elements.
    """
    return value if _is_of_sizes(value) else floor(cast(value, DType.INT64, DType.FLOAT64))


def _is_of_sizes(value: Term) -> bool:
    return bool(value.symbols) and all(symbol.kind == "size" for symbol in value.symbols)


def converted(x: Tensor, target: DType) -> Tensor:
    source = x.dtype
    if source is target and (source in _USUAL_FLOATS or not source.is_float):
        return x
    # Out of the range of uint32, onnxruntime's result depends on the element's position. No value is stated for it.
    if source.is_float and target.is_integral and target.bits >= 8 and target is not DType.UINT32:
        return x.map(lambda value: float_to_integer(value, target), target)
    exact = not source.is_float and target.is_integral
    if source.is_numeric and (exact or target is DType.BOOL or target in _USUAL_FLOATS):
        return x.map(lambda value: cast(value, source, target), target)
    return Tensor(target, x.shape)


@encoding("Cast", since=6, any_rank=True)
def cast_(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The options are for narrow floats, whose values are not stated. With other targets, onnxruntime refuses them."""
    target = DType(to)
    if (saturate, round_mode) != (1, "up") and not (target.is_float and target.bits <= 8):
        raise Unsupported(f"saturate or round_mode in a cast to {target.label}")
    return converted(x, target)


@encoding("CastLike", since=15)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast_(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@encoding("BitCast", since=26)
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    target = DType(to)
    if x.dtype.is_integral and target.is_integral and x.dtype.bits == target.bits:
        return converted(x, target)
    return x if target is x.dtype else Tensor(target, x.shape)
