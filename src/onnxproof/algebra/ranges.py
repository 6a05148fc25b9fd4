"""What a term's structure shows of its value: bounds of integers, signs of reals."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from math import inf

from onnxproof.algebra.functions import FUNCTIONS
from onnxproof.algebra.polynomials import Polynomial, expand, long_division, plus, times
from onnxproof.algebra.terms import ANY_SIGN, NEGATIVE, POSITIVE, ZERO, Term

Bounds = tuple[float, float]  # Exact integers, or infinities.
_HUGE = 2**400  # Keeps bounds clear of the float overflow that meeting an infinity would cause.
_MOST_FACTORS = 8  # Each doubles the terms of a shifted monomial. A tensor's size has one an axis.
_SIGNS = (NEGATIVE, ZERO, POSITIVE)


def bounds(term: Term) -> Bounds:
    result: Bounds | None = term.cache.get("bounds")
    if result is None:
        result = term.cache["bounds"] = _bounds(term)
    return result


def _bounds(term: Term) -> Bounds:
    op, args = term.op, term.args
    if op == "const":
        return term.data, term.data
    if op == "read":
        return term.data.bounds  # type: ignore[no-any-return]
    if op == "wrap":
        return term.data  # type: ignore[no-any-return]
    if op in ("var", "bound"):
        return 0, max(bounds(args[0])[1] - 1, 0)
    if op == "best":
        always_found = args[1].is_const and args[1].data and bounds(args[0])[0] >= 1
        return 0 if always_found else -1, max(bounds(args[0])[1] - 1, 0)
    if op == "poly":
        low, high = polynomial_bounds(expand(term))
        is_product = low < 1 and any(len(places) > 1 for places, _ in term.data)  # As (H - 2)·(W - 2), multiplied out.
        return max(low, _least_value(expand(term))) if is_product else low, high
    if op == "floor":
        return -inf if signs(args[0]) & NEGATIVE else 0, inf if signs(args[0]) & POSITIVE else 0
    (a, b), (c, d) = bounds(args[-2]), bounds(args[-1])
    if op == "ite":
        return min(a, c), max(b, d)
    if op in ("max", "min"):
        return (max(a, c), max(b, d)) if op == "max" else (min(a, c), min(b, d))
    if op == "mod":
        return (0, min(b, d - 1) if a >= 0 else d - 1) if c >= 1 else (min(a, 0), max(b, d))
    if c < 1 or d == inf or a == -inf or b == inf:
        return min(a, 0), max(b, 0)
    return min(a // c, a // d), max(b // c, b // d)


def polynomial_bounds(polynomial: Polynomial) -> Bounds:
    total_low: float = 0
    total_high: float = 0
    for monomial, coefficient in polynomial.items():
        low, high = _tame(coefficient, coefficient)
        for atom in monomial:
            corners = [x * y if x and y else 0 for x in (low, high) for y in _tame(*bounds(atom))]
            low, high = _tame(min(corners), max(corners))
        total_low, total_high = total_low + low, total_high + high
    return total_low, total_high


def _tame(low: float, high: float) -> Bounds:
    return -inf if low < -_HUGE else min(low, _HUGE), inf if high > _HUGE else max(high, -_HUGE)


def never_negative(polynomial: Polynomial, depth: int = 8) -> bool:
    """True only if the polynomial is at least 0. Knows symbolic bounds, such as `b*S + s < B*S`."""
    low, high = polynomial_bounds(polynomial)
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    for monomial, coefficient in polynomial.items():
        for place, atom in enumerate(monomial):
            others = monomial[:place] + monomial[place + 1 :]
            if coefficient > 0 or any(bounds(other)[0] < 0 for other in others):
                continue
            ceilings = list(_ceilings(atom))
            if ceilings:
                rest = plus(polynomial, {monomial: coefficient}, -1)
                return any(never_negative(plus(rest, times({others: coefficient}, c)), depth - 1) for c in ceilings)
    return _least_value(polynomial) >= 0


def _ceilings(atom: Term) -> Iterator[Polynomial]:
    """Polynomials that the atom never exceeds."""
    if atom.op in ("var", "bound") or (atom.op == "best" and bounds(atom.args[0])[0] >= 0):
        yield plus(expand(atom.args[0]), {(): -1})
    elif atom.op == "min":
        yield from map(expand, atom.args)
    elif atom.op == "mod" and bounds(atom.args[1])[0] >= 1:
        yield plus(expand(atom.args[1]), {(): -1})
    elif atom.op == "div" and bounds(atom.args[1])[0] >= 1 and atom.args[0].op in ("var", "bound"):
        quotient, rest = long_division(expand(atom.args[0].args[0]), expand(atom.args[1]))
        if not rest:
            yield plus(quotient, {(): -1})


def _least_value(polynomial: Polynomial) -> float:
    """Writes each atom as its lower bound plus a surplus. If no surplus then lowers the value, it is least at 0."""
    shifted: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        if len(monomial) > _MOST_FACTORS:
            return -inf
        part: Polynomial = {(): coefficient}
        for atom in monomial:
            low = bounds(atom)[0]
            if low == -inf:
                return -inf
            part = times(part, plus({(atom,): 1}, {(): int(low)}))
        shifted = plus(shifted, part)
    grows = all(coefficient >= 0 for monomial, coefficient in shifted.items() if monomial)
    return _tame(shifted.get((), 0), inf)[0] if grows else -inf


def signs(term: Term) -> int:
    """The signs that a real term can take, as a set of bits."""
    result: int | None = term.cache.get("signs")
    if result is None:
        result = term.cache["signs"] = _signs(term)
    return result


def signs_between(low: float | Fraction, high: float | Fraction) -> int:
    return NEGATIVE * (low < 0) | ZERO * (low <= 0 <= high) | POSITIVE * (high > 0)


def _signs(term: Term) -> int:
    op, args = term.op, term.args
    if op == "const":
        return signs_between(term.data, term.data)
    if op == "read":
        return term.data.signs  # type: ignore[no-any-return]
    if op == "real":
        return signs_between(*bounds(args[0]))
    if op == "ite":
        return signs(args[1]) | signs(args[2])
    if op == "sum":
        body = signs(args[1])
        return ANY_SIGN if body & NEGATIVE and body & POSITIVE else body | ZERO * (bounds(args[0])[0] < 1)
    if op == "mul" and args[0] is args[1]:
        return signs(args[0]) & ZERO | POSITIVE
    if op == "max" and _is_negative_of(args[1], args[0]):
        return signs(args[0]) & ZERO | POSITIVE
    if op == "apply" and term.data.startswith("round_") and args[0].op == "real":
        return signs(args[0])  # A whole number does not underflow.
    rule = FUNCTIONS[term.data].sign if op == "apply" else _SIGN_RULES[op]
    result = 0
    for case in product(*([sign for sign in _SIGNS if signs(arg) & sign] for arg in args)):
        result |= rule(*case)
    return result


def _is_negative_of(term: Term, other: Term) -> bool:
    return term.op == "mul" and term.args[0] is other and term.args[1].is_const and term.args[1].data == -1


def _sum_sign(a: int, b: int) -> int:
    return b if a == ZERO else a if b in (ZERO, a) else ANY_SIGN


def _product_sign(a: int, b: int) -> int:
    return ZERO if ZERO in (a, b) else POSITIVE if a == b else NEGATIVE


_SIGN_RULES: dict[str, Callable[..., int]] = {"add": _sum_sign, "mul": _product_sign, "max": max, "min": min}
