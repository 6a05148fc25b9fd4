"""Activation functions. The continuous ones use no comparison, which would pin the constants before them."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from onnxproof.encoding import (
    FALSE,
    PI,
    TRUE,
    DType,
    Element,
    Float,
    Tensor,
    absolute,
    as_float,
    elementwise,
    encoding,
    erf,
    exp,
    f32,
    is_stored_as,
    log,
    maximum,
    minimum,
    require,
    sigmoid,
    sqrt,
    tanh,
    where,
)
from onnxproof_encodings.operand_checks import expect, expect_finite, expect_floats, require_shape

_GREATEST_FLOAT32 = 3.4028234663852886e38


def _mapped(x: Tensor, function: Callable[[Float], Float]) -> Tensor:
    expect_floats(x)
    return x.map(function)


@encoding("Relu", since=6, any_rank=True)
def relu(x: Tensor) -> Tensor:
    return x.map(lambda v: maximum(v, 0))


def _leaky(x: Element, slope: Element) -> Element:
    if isinstance(slope, Float) and slope.finite is not TRUE:
        return where(x >= 0, x, slope * x)
    return maximum(x, 0) + slope * minimum(x, 0)


@encoding("LeakyRelu", since=6, any_rank=True)
def leaky_relu(x: Tensor, *, alpha: Float = f32(0.01)) -> Tensor:
    expect_finite(alpha)
    return _mapped(x, lambda v: _leaky(v, alpha))


@encoding("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """onnxruntime also broadcasts `x` to the slope."""
    return elementwise(_leaky, x, slope)


def clamp(x: Element, low: Element | None, high: Element | None) -> Element:
    """If the limits cross, the upper one wins."""
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


@encoding("Clip", since=6, until=10, any_rank=True)
def clip_by_attributes(x: Tensor, *, min: Float | None = None, max: Float | None = None) -> Tensor:
    expect_floats(x)
    if min is not None and max is not None:  # By the reals alone: a comparison of Floats would pin them.
        require(
            min.minus_inf | max.plus_inf | (min.finite & max.finite & (min.real <= max.real)),
            "the limits do not cross",
            necessary=False,
        )
    return clip_between(x, min, max)


@encoding("Clip", since=11, any_rank=True)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    expect(all(limit is None or limit.dtype is x.dtype for limit in (low, high)), "operands of different types")
    expect(all(limit is None or limit.rank <= 1 for limit in (low, high)), "a limit that is not a scalar")
    return clip_between(x, *(None if limit is None else limit.item() for limit in (low, high)))


def clip_between(x: Tensor, low: Element | None, high: Element | None) -> Tensor:
    if not x.dtype.is_float:
        return x.map(lambda v: clamp(v, low, high))
    greatest = greatest_float(x.dtype)
    return x.map(lambda v: _limited(_limited(v, low, -greatest, maximum), high, greatest, minimum))


def _limited(x: Float, limit: Float | None, default: float, extreme: Callable[[Float, Float], Float]) -> Float:
    """A limit that is NaN does nothing. An omitted one is the type's last number, which only an infinity passes."""
    if limit is None or is_stored_as(limit, default):
        beyond = x.plus_inf if default > 0 else x.minus_inf
        real = where(beyond, default, x).real
        return Float(real, x.nan, x.plus_inf & (default < 0), x.minus_inf & (default > 0))
    result: Float = where(limit.nan, x, extreme(x, Float(limit.real, FALSE, limit.plus_inf, limit.minus_inf)))
    return result


def greatest_float(dtype: DType) -> float:
    known = {
        DType.FLOAT16: 65504.0,
        DType.BFLOAT16: 3.3895313892515355e38,
        DType.FLOAT32: _GREATEST_FLOAT32,
        DType.FLOAT64: 1.7976931348623157e308,
    }
    expect(dtype in known, f"operands of type {dtype.label}")
    return known[dtype]


@encoding("Sigmoid", since=6, any_rank=True)
def logistic(x: Tensor) -> Tensor:
    return _mapped(x, sigmoid)


@encoding("Tanh", since=6, any_rank=True)
def hyperbolic_tangent(x: Tensor) -> Tensor:
    return _mapped(x, tanh)


@encoding("HardSigmoid", since=6, any_rank=True)
def hard_sigmoid(x: Tensor, *, alpha: Float = f32(0.2), beta: Float = f32(0.5)) -> Tensor:
    return _mapped(x, lambda v: clamp(alpha * v + beta, 0, 1))


@encoding("HardSwish", since=14, any_rank=True)
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=as_float(Fraction(1, 6)))


@encoding("Swish", since=24, any_rank=True)
def swish(x: Tensor, *, alpha: Float = f32(1)) -> Tensor:
    return _mapped(x, lambda v: v * sigmoid(alpha * v))


@encoding("Softplus", any_rank=True)
def softplus(x: Tensor) -> Tensor:
    return _mapped(x, lambda v: log(1 + exp(v)))


@encoding("Softsign", any_rank=True)
def softsign(x: Tensor) -> Tensor:
    return _mapped(x, lambda v: v / (1 + absolute(v)))


@encoding("Mish", since=18, any_rank=True)
def mish(x: Tensor) -> Tensor:
    return x * hyperbolic_tangent(softplus(x))


@encoding("Elu", since=6, any_rank=True)
def elu(x: Tensor, *, alpha: Float = f32(1)) -> Tensor:
    expect_finite(alpha)
    return _mapped(x, lambda v: maximum(v, 0) + alpha * (exp(minimum(v, 0)) - 1))


@encoding("Selu", since=6, any_rank=True)
def selu(x: Tensor, *, alpha: Float = f32(1.6732631921768188), gamma: Float = f32(1.0507010221481323)) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@encoding("Celu", since=12, any_rank=True)
def celu(x: Tensor, *, alpha: Float = f32(1)) -> Tensor:
    expect_finite(alpha)
    expect((1 / alpha).finite is TRUE, "an alpha of 0")
    return _mapped(x, lambda v: maximum(v, 0) + minimum(alpha * (exp(v / alpha) - 1), 0))


@encoding("ThresholdedRelu", since=10, any_rank=True)
def thresholded_relu(x: Tensor, *, alpha: Float = f32(1)) -> Tensor:
    return _mapped(x, lambda v: where(v > alpha, v, 0))


@encoding("Shrink", since=9, any_rank=True)
def shrink(x: Tensor, *, bias: Float = f32(0), lambd: Float = f32(0.5)) -> Tensor:
    return _mapped(x, lambda v: where(v < -lambd, v + bias, where(v > lambd, v - bias, 0)))


@encoding("Gelu", since=20, any_rank=True)
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    expect(approximate in ("none", "tanh"), f"the approximation {approximate!r}")
    if approximate == "none":
        return _mapped(x, lambda v: v * Fraction(1, 2) * (1 + erf(v / sqrt(as_float(2)))))
    cubic = Fraction("0.044715")
    return _mapped(x, lambda v: v * Fraction(1, 2) * (1 + tanh(sqrt(2 / PI) * (v + cubic * (v * v * v)))))


@encoding("SwiGLU", since=28)
def swiglu(gate: Tensor, x: Tensor, *, alpha: Float = f32(1)) -> Tensor:
    require_shape(x, gate.shape, "the linear input", necessary=False)
    return swish(gate, alpha=alpha) * x


@encoding("GeGLU", since=29)
def geglu(gate: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    require_shape(x, gate.shape, "the linear input", necessary=False)
    return gelu(gate, approximate=approximate) * x
