"""Integer arithmetic, simplified so that an index that is split and joined again comes back as itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import permutations
from math import gcd
from typing import Any, TypeVar, cast

from onnxproof.algebra.polynomials import Polynomial, collect, expand, long_division, plus, times
from onnxproof.algebra.ranges import bounds, never_negative
from onnxproof.algebra.terms import FALSE, TRUE, Term, const, expect, make, order, subterms
from onnxproof.algebra.trace import traced

_Function = TypeVar("_Function", bound=Callable[..., Any])
_remembering: list[Any] = []


def _remember(function: _Function) -> _Function:
    _remembering.append(lru_cache(maxsize=1 << 16)(function))
    return cast(_Function, _remembering[-1])


def _digits(polynomial: Polynomial) -> set[Term]:
    return {atom for monomial in polynomial for atom in monomial if atom.op in ("div", "mod")}


def _without_remainders(polynomial: Polynomial) -> Polynomial:
    """Writes each `x mod d` as `x - d*(x div d)`."""
    total: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        part: Polynomial = {(): coefficient}
        for atom in monomial:
            part = times(part, _remainder(*atom.args) if atom.op == "mod" else {(atom,): 1})
        total = plus(total, part)
    return total


def _remainder(x: Term, d: Term) -> Polynomial:
    return _without_remainders(plus(expand(x), times(expand(d), expand(divide(x, d))), -1))


def _with_remainders(polynomial: Polynomial) -> Polynomial:
    """Writes `x - d*(x div d)` as `x mod d`, whose bounds are visible."""
    for monomial in sorted(polynomial, key=lambda monomial: [order(atom) for atom in monomial]):
        for place, atom in enumerate(monomial):
            if atom.op == "div":
                x, d = atom.args
                factor, _ = long_division({monomial[:place] + monomial[place + 1 :]: -polynomial[monomial]}, expand(d))
                spelled = times(factor, _remainder(x, d))
                if spelled and all(polynomial.get(part) == c for part, c in spelled.items()):
                    return plus(plus(polynomial, spelled, -1), times(factor, expand(modulo(x, d))))
    return polynomial


def _with_indices_split(polynomial: Polynomial) -> Polynomial:
    """Writes an index that stands beside its own quotient as its two digits, whose bounds are visible."""
    for quotient in sorted((atom for atom in _digits(polynomial) if atom.op == "div"), key=order):
        x, d = quotient.args
        if x.op in ("var", "bound") and d.is_const and (x,) in polynomial:
            both = plus({(quotient,): d.data}, expand(modulo(x, d)))
            polynomial = plus(polynomial, plus(both, {(x,): 1}, -1), polynomial[x,])
    return polynomial


def _with_a_number_joined(polynomial: Polynomial) -> Polynomial | None:
    """Writes `d*(x div (a*d)) + y mod d` as `y`, if `y` is `x div a`, and leaves the digits within it as they are."""
    digits = sorted((atom for atom in _digits(polynomial) if bounds(atom.args[1])[0] >= 1), key=order)
    for low, high in permutations(digits, 2):
        if (low.op, high.op) != ("mod", "div"):
            continue
        (y, d), (x, divisor) = low.args, high.args
        factor = _cofactor(polynomial, low)
        pair = times(factor, plus(times(expand(d), {(high,): 1}), {(low,): 1}))
        if pair and all(polynomial.get(monomial) == c for monomial, c in pair.items()):
            a, left_over = long_division(expand(divisor), expand(d))
            if not left_over and divide(x, collect(a)) is y:
                return plus(plus(polynomial, pair, -1), times(factor, expand(y)))
    return None


def _cofactor(polynomial: Polynomial, atom: Term) -> Polynomial:
    """What the atom is multiplied by, in the monomials that have it once."""
    return {tuple(a for a in m if a is not atom): c for m, c in polynomial.items() if m.count(atom) == 1}


def _with_a_pair_joined(polynomial: Polynomial) -> Polynomial | None:
    """Writes `d*((x div d + y) mod n) + x mod d` as `(x + d*y) mod (d*n)`, however deep the digits within x are."""
    digits = sorted(
        (atom for atom in _digits(polynomial) if atom.op == "mod" and bounds(atom.args[1])[0] >= 1), key=order
    )
    for low, high in permutations(digits, 2):
        (x, d), (above, n) = low.args, high.args
        quotient = divide(x, d)
        y = plus(expand(above), expand(quotient), -1)
        factor = _cofactor(polynomial, low)
        pair = times(factor, plus(times(expand(d), {(high,): 1}), {(low,): 1}))
        if _digits(expand(quotient)) & _digits(y) or not _digits(expand(quotient)):
            continue
        if all(polynomial.get(monomial) == c for monomial, c in pair.items()):
            whole = modulo(collect(plus(expand(x), times(expand(d), y))), multiply(d, n))
            joined = plus(plus(polynomial, pair, -1), times(factor, expand(whole)))
            if _nesting(joined) < _nesting(polynomial):
                return joined
    return None


def _nesting(polynomial: Polynomial) -> int:
    """The number of digits at any depth."""
    return sum(term.op in ("div", "mod") for term in subterms(_digits(polynomial)))


@traced(None)
def from_polynomial(polynomial: Polynomial) -> Term:
    """The polynomial as a term, with digits joined where they make up a number: `d*(x div d) + x mod d` is `x`."""
    digits = _digits(polynomial)
    if len(digits) > 1 and any(atom.op == "mod" for atom in digits):
        if (number_joined := _with_a_number_joined(polynomial)) is not None:
            return from_polynomial(number_joined)
        if (pair_joined := _with_a_pair_joined(polynomial)) is not None:
            return from_polynomial(pair_joined)
        joined = _with_remainders(_without_remainders(polynomial))
        left = _digits(joined)
        # A remainder that is only written out beside its quotient would hide that it is a digit.
        if len(left) < len(digits) and not any(a.op == "mod" and divide(*a.args) in left for a in digits - left):
            return from_polynomial(joined)
    return collect(polynomial)


@_remember
def add(a: Term, b: Term) -> Term:
    return from_polynomial(plus(expand(a), expand(b)))


@_remember
def multiply(a: Term, b: Term) -> Term:
    return collect(times(expand(a), expand(b)))


def divide(x: Term, d: Term) -> Term:
    return _divide_with_rest(x, d)[0]


def modulo(x: Term, d: Term) -> Term:
    return _divide_with_rest(x, d)[1]


def _is_digit(x: Polynomial, base: Polynomial) -> bool:
    return never_negative(x) and never_negative(plus(plus(base, x, -1), {(): -1}))


@traced("div")
@_remember
def _divide_with_rest(x: Term, d: Term) -> tuple[Term, Term]:
    expect("int", x, d)
    if bounds(d)[1] <= 0:
        return const(0, "int"), x
    divisor = expand(d)
    quotient, rest = long_division(_with_indices_split(expand(x)), divisor)
    if d.is_const:
        carry: Polynomial = {(): rest.get((), 0) // d.data} if not 0 <= rest.get((), 0) < d.data else {}
        quotient, rest = plus(quotient, carry), plus(rest, carry, -d.data)
    for shift in (0, 1, -1):
        digit = plus(rest, divisor, shift)
        if _is_digit(digit, divisor):
            return collect(plus(quotient, {(): -shift})), collect(digit)
    if bounds(d)[0] < 1:
        return make("div", "int", (x, d)), make("mod", "int", (x, d))
    high, low = _divide_rest(rest, d)
    return collect(plus(quotient, expand(high))), low


def _divide_rest(rest: Polynomial, d: Term) -> tuple[Term, Term]:
    x, divisor = collect(rest), expand(d)
    # x = unit*coarse + fine, where unit divides d and fine is a digit: only coarse reaches the quotient.
    for unit in sorted({gcd(c, *divisor.values()) for monomial, c in rest.items() if monomial} - {1}, reverse=True):
        coarse = {monomial: c // unit for monomial, c in rest.items() if c % unit == 0 or not monomial}
        fine = plus(rest, coarse, -unit)
        if _is_digit(fine, {(): unit}):
            smaller = collect({monomial: c // unit for monomial, c in divisor.items()})
            high, low = _divide_with_rest(collect(plus({}, coarse)), smaller)
            return high, collect(plus(fine, expand(low), unit))
    # The same for a unit that is symbolic: d = count*unit.
    count = gcd(*divisor.values())
    if count > 1 and not d.is_const:
        symbolic_unit = {monomial: c // count for monomial, c in divisor.items()}
        coarse, fine = long_division(rest, symbolic_unit)
        if coarse and _is_digit(fine, symbolic_unit):
            high, low = _divide_with_rest(collect(coarse), const(count, "int"))
            return high, collect(plus(fine, times(expand(low), symbolic_unit)))
    if x.op == "mod" and bounds(x.args[1])[0] >= 1:
        blocks, left_over = long_division(expand(x.args[1]), divisor)
        if not left_over and bounds(collect(blocks))[0] >= 1:
            high, low = _divide_with_rest(x.args[0], d)
            return modulo(high, collect(blocks)), low
    remainder = make("mod", "int", (x, d))
    inner = [m[0] for m, c in rest.items() if c == 1 and len(m) == 1 and m[0].op == "div"]
    if len(inner) == 1 and bounds(inner[0].args[1])[0] >= 1:
        # (y div a + q) div d = (y + a*q) div (a*d)
        y, a = inner[0].args
        q = plus(rest, {(inner[0],): 1}, -1)
        return divide(collect(plus(expand(y), times(expand(a), q))), multiply(a, d)), remainder
    return make("div", "int", (x, d)), remainder


@traced("wrap")
def wrap(x: Term, low: int, high: int) -> Term:
    """Two's-complement overflow into [low, high]."""
    expect("int", x)
    if low > high:
        raise TypeError("an empty range to wrap into")
    if low <= bounds(x)[0] and bounds(x)[1] <= high:
        return x
    if x.is_const:
        return const((x.data - low) % (high - low + 1) + low, "int")
    return make("wrap", "int", (x,), (low, high))


def _sides(difference: Polynomial) -> tuple[Term, Term]:
    """Polynomials with positive coefficients and no common factor, the second minus the first being a multiple."""
    factor = gcd(*difference.values())
    return (
        collect({monomial: -c // factor for monomial, c in difference.items() if c < 0}),
        collect({monomial: c // factor for monomial, c in difference.items() if c > 0}),
    )


@_remember
def at_most(a: Term, b: Term) -> Term:
    gap = plus(expand(b), expand(a), -1)
    if never_negative(gap):
        return TRUE
    if never_negative(plus({(): -1}, gap, -1)):
        return FALSE
    return make("le", "bool", _sides(gap))


@_remember
def equal(a: Term, b: Term) -> Term:
    up, down = at_most(a, b), at_most(b, a)
    if up is FALSE or down is FALSE:
        return FALSE
    if up is TRUE and down is TRUE:
        return TRUE
    gap = plus(expand(b), expand(a), -1)
    # A size that is not 0 and divides both sides is cancelled: solvers do not find `b = 1` from `b*n = n`.
    for size in next(iter(gap)):
        if size.op == "read" and not size.args and bounds(size)[0] >= 1 and all(size in monomial for monomial in gap):
            return equal(collect(long_division(gap, expand(size))[0]), const(0, "int"))
    return make("eq", "bool", tuple(sorted(_sides(gap), key=order)))


def forget() -> None:
    """Lets go of remembered terms, and with them of the models that they read."""
    for function in _remembering:
        function.cache_clear()
