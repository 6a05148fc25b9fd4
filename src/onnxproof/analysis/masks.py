"""What `masks saturate` takes for a mask: constants that sum to -10000 or less on one score of a Softmax."""

from __future__ import annotations

from fractions import Fraction
from itertools import product
from math import inf
from typing import NamedTuple

from onnxproof.algebra.constant_elements import constant_elements
from onnxproof.algebra.evaluation import Evaluator, read_stored
from onnxproof.algebra.exactness import at_run_time, exactly, is_constant
from onnxproof.algebra.rewriting import at
from onnxproof.algebra.scalars import any_of, equal
from onnxproof.algebra.scope import current
from onnxproof.algebra.terms import BINDERS, FALSE, TRUE, Symbol, Term, subterms
from onnxproof.algebra.trace import traced

SATURATES_AT = -10000
# An entry is clear of masks from here up. A masked one then lies thousands below it, and exp(-104) is 0 in float32.
_CLEAR_FROM = -1000
_SLIGHT = 100  # A constant below this is a bias. It does not count, as long as all of them stay within the next limit.
_MOST_IGNORED = 1000
_LARGE_FACTOR = 1000  # A product with such a number is a constant that the other factor switches on or off.
_DEEPEST = 40  # Nodes between a mask and the Softmax that it feeds. Further ones are rare, and count as data.
_MOST_CASES = 32
_BOUNDED = ("inv", "erf", "sin", "cos", "atan", "asin")  # They make nothing large of a large number.
_ALGEBRAIC = ("const", "add", "mul", "inv", "sqrt")


class _Sum(NamedTuple):
    """Bounds on the sum of the constants on a score, without the slight ones, whose magnitudes are summed apart."""

    low: float | Fraction = 0
    high: float | Fraction = 0
    ignored: float = 0


_Cases = dict[_Sum, Term]  # When each applies. Exactly one always does.
_DATA: _Cases = {_Sum(): TRUE}
_UNKNOWN = _Sum(-inf, inf)


class Masks:
    """No mask is seen through a function of data. What a sum makes of one is unknown."""

    def __init__(self) -> None:
        self._found: dict[tuple[Term, Fraction], tuple[_Cases, tuple[Symbol, ...]]] = {}
        self._magnitudes: dict[tuple[Term, bool], float] = {}
        self._compared: list[Symbol] = []

    @traced(None)
    def read(self, score: Term) -> tuple[Term, Term]:
        """Where the score holds a mask, and where it is clear of any. Elsewhere it is neither, as beside -9999."""
        self._compared = []
        cases = self._cases(score, Fraction(1), _DEEPEST)
        current().require_exact(self._compared)
        sure = {total: when for total, when in cases.items() if total.ignored <= _MOST_IGNORED}
        masked = [when for total, when in sure.items() if total.high <= SATURATES_AT]
        clear = [when for total, when in sure.items() if total.low >= _CLEAR_FROM]
        return any_of(masked), ~any_of(masked) if len(masked) + len(clear) == len(cases) else any_of(clear)

    def _cases(self, term: Term, scale: Fraction, depth: int) -> _Cases:
        """Of `scale` times the term."""
        if (term, scale) not in self._found:
            outer, self._compared = self._compared, []
            cases = self._derive(term, scale, depth)
            if len(cases) > _MOST_CASES:
                cases = {_UNKNOWN: TRUE}
            self._found[term, scale], self._compared = (cases, tuple(dict.fromkeys(self._compared))), outer
        cases, compared = self._found[term, scale]
        self._compared += compared
        return cases

    def _exactly(self, term: Term) -> Term:
        """A later Softmax that finds these cases in the table must make the same floats exact."""
        self._compared += (symbol for symbol in term.symbols if symbol.sort == "real")
        return exactly(term)

    def _derive(self, term: Term, scale: Fraction, depth: int) -> _Cases:
        op, args, number = term.op, term.args, _number(term)
        if number is not None:
            number *= scale
            return {_Sum(ignored=float(abs(number))) if abs(number) < _SLIGHT else _Sum(number, number): TRUE}
        if op == "ite":
            branches = zip((args[0], ~args[0]), (self._cases(arg, scale, depth) for arg in args[1:]), strict=True)
            return _merged([(total, taken & when) for taken, cases in branches for total, when in cases.items()])
        if op in ("add", "max", "min"):
            pairs = product(*(self._cases(arg, scale, depth).items() for arg in args))
            return _merged([(_combined(op, scale, a, b), first & second) for (a, first), (b, second) in pairs])
        if op == "mul":
            for factor, other in (args, args[::-1]):
                if number := _number(factor):
                    return self._multiple(other, number * scale, depth)
            if not is_constant([term]) and any(self._holds_a_large_constant(arg, depth) for arg in args):
                return {_UNKNOWN: TRUE}  # A factor that is not one number may make anything of it.
        if op == "read" and term.data.kind == "value":
            if term.data.definition is None and term.data.origin.node is not None:
                return {_UNKNOWN: TRUE}  # A loop or an opaque node may give anything, a constant too.
            if term.data.definition is None or not depth:
                return _DATA
            cases = self._cases(term.data.definition, scale, depth - 1)
            return _merged([(total, at(when, term.data.shape, args)) for total, when in cases.items()])
        if is_constant([term]):
            return self._table(term, scale)
        # A function may make a large number of a small one that data switches on.
        if not all(part.is_const and abs(part.data * scale) < _SLIGHT for part in constant_elements(term)):
            return {_UNKNOWN: TRUE}
        return {_UNKNOWN: TRUE} if self._magnitude(term, depth) * abs(scale) >= -_CLEAR_FROM else _DATA

    def _magnitude(self, term: Term, depth: int, *, in_log: bool = False) -> float:
        """Of the largest number, weights aside, that reaches a term through arithmetic, choices, casts and sums.

        An exponential is how an earlier Softmax has used its mask up, unless a logarithm brings that back.
        """
        if (term, in_log) not in self._magnitudes:
            if (number := _number(term)) is not None:
                found = float(min(abs(number), Fraction(2**64)))
            elif term.op in ("var", "bound", "best") or (term.sort == "int" and is_constant([term])):
                found = 0.0  # A position.
            elif term.op == "read" and term.data.definition is None:
                largest = max(map(abs, term.data.stored.bounds)) if term.data.stored else 0
                found = float(largest) if largest >= -SATURATES_AT else 0.0  # A table of masks is no weight.
            elif term.op == "read":
                found = self._magnitude(term.data.definition, depth - 1, in_log=in_log) if depth else 0.0
            elif term.op == "apply" and (term.data in _BOUNDED or (term.data == "exp" and not in_log)):
                found = 0.0
            else:
                is_call = term.op == "apply"  # Its further operands only tell calls apart.
                parts = term.args[:1] if is_call else [a for a in term.args[term.op in BINDERS :] if a.sort != "bool"]
                within = in_log or (is_call and term.data == "log")
                factors = [float(min(abs(c), 2**64)) for _, c in term.data] if term.op == "poly" else []
                found = max([0.0, *factors, *(self._magnitude(part, depth, in_log=within) for part in parts)])
            self._magnitudes[term, in_log] = found
        return self._magnitudes[term, in_log]

    def _holds_a_large_constant(self, term: Term, depth: int) -> bool:
        return any(total.low or total.high for total in self._cases(term, Fraction(1), depth))

    def _multiple(self, other: Term, factor: Fraction, depth: int) -> _Cases:
        if abs(factor) < _LARGE_FACTOR:
            return self._cases(other, factor, depth)
        switch = self._exactly(other)  # As in (1 - mask) * -10000, and in (mask - 1) * 10000.
        on, off = equal(switch, 1 if factor < 0 else -1), equal(switch, 0)
        return _merged([(_Sum(-abs(factor), -abs(factor)), on), (_Sum(), off), (_UNKNOWN, ~on & ~off)])

    def _table(self, term: Term, scale: Fraction) -> _Cases:
        """A constant that differs from element to element."""
        low, high = -inf, inf
        if term.op == "read":
            low, high = sorted(end * float(scale) for end in (term.data.stored or term.data).bounds)
        if max(-low, high) < _SLIGHT:
            return {_Sum(ignored=max(-low, high)): TRUE}
        value = self._exactly(term) * scale
        masked = value <= SATURATES_AT if low <= SATURATES_AT else FALSE
        slight = (value > -_SLIGHT) & (value < _SLIGHT)
        between = _Sum(max(low, SATURATES_AT), high)
        return _merged(
            [(_Sum(low, SATURATES_AT), masked), (_Sum(ignored=_SLIGHT), slight), (between, ~masked & ~slight)]
        )


def _combined(op: str, scale: Fraction, a: _Sum, b: _Sum) -> _Sum:
    if op == "add":
        return _Sum(a.low + b.low, a.high + b.high, a.ignored + b.ignored)
    choose = max if (op == "max") == (scale > 0) else min
    return _Sum(choose(a.low, b.low), choose(a.high, b.high), max(a.ignored, b.ignored))


def _merged(cases: list[tuple[_Sum, Term]]) -> _Cases:
    """Joins the cases that have the same bounds, and drops those that never apply."""
    joined: dict[tuple[float | Fraction, float | Fraction], tuple[float, Term]] = {}
    for total, when in cases:
        if when is not FALSE:
            ignored, so_far = joined.get(total[:2], (0, FALSE))
            joined[total[:2]] = max(ignored, total.ignored), so_far | when
    return {_Sum(*ends, ignored): TRUE if len(joined) == 1 else when for ends, (ignored, when) in joined.items()}


def _number(term: Term) -> Fraction | None:
    """The value of a term that is a single number."""
    value = at_run_time(term) if is_constant([term]) else term
    while value.op == "apply" and value.data.startswith(("round_", "approximate")):
        value = value.args[0]  # The last bits do not matter here.
    if value.is_const:
        return Fraction(value.data)
    # Such as the default scale of an attention, 1/√d. Far from every threshold, it is as good as its float64.
    is_closed = all((part.data if part.op == "apply" else part.op) in _ALGEBRAIC for part in subterms([value]))
    number = float(Evaluator(read_stored)(value)) if is_closed else inf
    return Fraction(number) if abs(number) < _SLIGHT / 2 else None
