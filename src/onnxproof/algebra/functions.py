"""The named real functions. Each is total: outside its domain it is 0, and `floats` tracks the NaN or infinity."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from onnxproof.algebra.terms import ANY_SIGN, NEGATIVE, POSITIVE, ZERO
from onnxproof.model.dtypes import DType

_OVERFLOWED = 2.0**400  # A real must stand for the infinity, and must not be one that a model could hold.


@dataclass(frozen=True)
class Function:
    arity: int
    evaluate: Callable[..., Any]
    sign: Callable[..., int] = lambda *_: ANY_SIGN  # From one sign of each operand.
    exact: Callable[..., Fraction | None] = lambda *_: None  # The value at rationals, where it is known to be one.


def _within(domain: Callable[[Any], Any], function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.where(domain(x), function(x), 0.0)


def _at(point: int, value: int) -> Callable[[Fraction], Fraction | None]:
    return lambda x: Fraction(value) if x == point else None


def _exact_root(x: Fraction) -> Fraction | None:
    if x <= 0:
        return Fraction(0)
    root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
    return root if root * root == x else None


def _round_to(dtype: DType, x: Any) -> Any:
    rounded = np.asarray(x, np.float64).astype(dtype.numpy).astype(np.float64)
    return np.where(np.isinf(rounded), np.copysign(_OVERFLOWED, x), rounded)


def nearest(dtype: DType, x: Fraction) -> Fraction | None:
    """The number of a float type that is nearest, with a tie going to the even one. None if it overflows."""
    if not x:
        return x
    info = dtype.float_info
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    if abs(x) < Fraction(2) ** exponent:
        exponent -= 1
    spacing = Fraction(2) ** int(max(exponent, info.minexp) - info.nmant)
    rounded = round(x / spacing) * spacing
    return rounded if abs(rounded) <= float(info.max) else None


def _erf(x: Any) -> Any:
    values = np.asarray(x, np.float64)
    return np.fromiter(map(math.erf, values.ravel().tolist()), np.float64, values.size).reshape(values.shape)


def _same(sign: int) -> int:
    return sign


ROUNDED_TYPES = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)

FUNCTIONS: dict[str, Function] = {
    "pi": Function(0, lambda: np.pi, lambda: POSITIVE),
    "inv": Function(1, _within(lambda x: x != 0, np.reciprocal), _same, lambda x: 1 / x if x else x),
    "sqrt": Function(1, _within(lambda x: x > 0, np.sqrt), lambda s: ZERO if s == NEGATIVE else s, _exact_root),
    "exp": Function(1, np.exp, lambda _: POSITIVE, _at(0, 1)),
    "log": Function(1, _within(lambda x: x > 0, np.log), exact=_at(1, 0)),
    "erf": Function(1, _erf, _same, _at(0, 0)),
    "sin": Function(1, np.sin, exact=_at(0, 0)),
    "cos": Function(1, np.cos, exact=_at(0, 1)),
    "atan": Function(1, np.arctan, _same, _at(0, 0)),
    "asin": Function(1, _within(lambda x: np.abs(x) <= 1, np.arcsin), exact=_at(0, 0)),
    # What a runtime makes of a real that it need not round correctly. Not even its sign is known, since it may cancel
    # or underflow. The other operands name the node and the element, as no two computations of it need agree.
    "approximate": Function(3, lambda x, node, element: x),
    **{
        f"round_{dtype.label}": Function(1, partial(_round_to, dtype), lambda s: s | ZERO, partial(nearest, dtype))
        for dtype in ROUNDED_TYPES
    },
}
