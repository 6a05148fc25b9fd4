"""All that the solver is told of the named functions, beside their signs. Each holds for all real operands."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial

from onnxproof.algebra.functions import ROUNDED_TYPES
from onnxproof.algebra.scalars import absolute, apply, equal, floor, implies, ite, to_real
from onnxproof.algebra.terms import Term, const

inv, sqrt, exp, log, erf, sin, cos, atan, asin = (
    partial(apply, name) for name in ("inv", "sqrt", "exp", "log", "erf", "sin", "cos", "atan", "asin")
)
_PI = apply("pi")
_HALF_PI, _QUARTER_PI = _PI * Fraction(1, 2), _PI * Fraction(1, 4)
_ROOT_HALF = sqrt(const(Fraction(1, 2), "real"))


def _increasing(function: Callable[[Term], Term], a: Term, b: Term) -> Term:
    return equal(a <= b, function(a) <= function(b)) & equal(b <= a, function(b) <= function(a))


def _rounding(name: str, whole: int) -> dict[str, Callable[..., Term]]:
    rounded = partial(apply, name)
    return {
        f"{name}_whole": lambda a: implies(
            equal(to_real(floor(a)), a) & (a >= -whole) & (a <= whole), equal(rounded(a), a)
        ),
        f"{name}_odd": lambda a: equal(rounded(-a), -rounded(a)),
    }


AXIOMS: dict[str, Callable[..., Term]] = {
    "multiple": lambda a, b, c: implies(equal(a, b), equal(c * a, c * b)),
    "transitive": lambda a, b, c: implies(equal(a, b) & equal(b, c), equal(a, c)),
    "no_zero_divisors": lambda a, b: implies(equal(a * b, 0), equal(a, 0) | equal(b, 0)),
    "pi": lambda: (apply("pi") > Fraction(314159265, 10**8)) & (apply("pi") < Fraction(314159266, 10**8)),
    "inv": lambda a: ite(equal(a, 0), equal(inv(a), 0), equal(a * inv(a), 1)),
    "inv_product": lambda a, b: equal(inv(a * b), inv(a) * inv(b)),
    "inv_inv": lambda a: equal(inv(inv(a)), a),
    "sqrt": lambda a: ite(a >= 0, equal(sqrt(a) * sqrt(a), a), equal(sqrt(a), 0)),
    "sqrt_product": lambda a, b: implies((a >= 0) | (b >= 0), equal(sqrt(a * b), sqrt(a) * sqrt(b))),
    "sqrt_square": lambda a: equal(sqrt(a * a), absolute(a)),
    "sqrt_inv": lambda a: equal(sqrt(inv(a)), inv(sqrt(a))),
    "sqrt_increasing": lambda a, b: implies((a >= 0) & (b >= 0), _increasing(sqrt, a, b)),
    "exp": lambda a: equal(log(exp(a)), a) & (exp(a) >= a + 1) & equal(a <= 0, exp(a) <= 1),
    "exp_sum": lambda a, b: equal(exp(a + b), exp(a) * exp(b)),
    "exp_negative": lambda a: equal(exp(-a), inv(exp(a))),
    "exp_increasing": partial(_increasing, exp),
    "log": lambda a: ite(
        a > 0, equal(exp(log(a)), a) & (log(a) <= a - 1) & equal(a >= 1, log(a) >= 0), equal(log(a), 0)
    ),
    "log_product": lambda a, b: implies((a > 0) & (b > 0), equal(log(a * b), log(a) + log(b))),
    "log_inv": lambda a: equal(log(inv(a)), -log(a)),
    "log_increasing": lambda a, b: implies((a > 0) & (b > 0), _increasing(log, a, b)),
    "erf": lambda a: (erf(a) > -1) & (erf(a) < 1),
    "erf_odd": lambda a: equal(erf(-a), -erf(a)),
    "erf_increasing": partial(_increasing, erf),
    "atan": lambda a: (absolute(atan(a)) < _HALF_PI) & equal(a >= 0, atan(a) >= 0) & equal(a <= 0, atan(a) <= 0),
    "atan_sine": lambda a: equal(sin(atan(a)), a * inv(sqrt(1 + a * a))) & equal(cos(atan(a)), inv(sqrt(1 + a * a))),
    "asin": lambda a: (absolute(asin(a)) <= _HALF_PI) & implies(a >= 0, asin(a) >= 0) & implies(a <= 0, asin(a) <= 0),
    "asin_sine": lambda a: implies(absolute(a) <= 1, equal(sin(asin(a)), a) & equal(cos(asin(a)), sqrt(1 - a * a))),
    "atan_odd": lambda a: equal(atan(-a), -atan(a)),
    "atan_increasing": partial(_increasing, atan),
    "sin": lambda a: (absolute(sin(a)) <= 1) & implies((absolute(a) < _PI) & equal(sin(a), 0), equal(a, 0)),
    "cos": lambda a: absolute(cos(a)) <= 1,
    "half_pi": lambda: equal(sin(_HALF_PI), 1) & equal(cos(_HALF_PI), 0),
    "quarter_pi": lambda: equal(sin(_QUARTER_PI), _ROOT_HALF) & equal(cos(_QUARTER_PI), _ROOT_HALF),
    "sin_odd": lambda a: equal(sin(-a), -sin(a)),
    "cos_even": lambda a: equal(cos(-a), cos(a)),
    "pythagoras": lambda a: equal(sin(a) * sin(a) + cos(a) * cos(a), 1),
    "sin_sum": lambda a, b: equal(sin(a + b), sin(a) * cos(b) + cos(a) * sin(b)),
    "cos_sum": lambda a, b: equal(cos(a + b), cos(a) * cos(b) - sin(a) * sin(b)),
}
for _dtype in ROUNDED_TYPES:
    AXIOMS |= _rounding(f"round_{_dtype.label}", 2**_dtype.precision)
