"""How far the evaluation of a term over stored tensors, which is in float64, can be from its real value."""

from __future__ import annotations

from fractions import Fraction
from math import inf, prod

from onnxproof.algebra.evaluation import as_quotient
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.representable import is_representable
from onnxproof.algebra.rewriting import build
from onnxproof.algebra.scalars import absolute, apply, equal, is_number, ite, maximum
from onnxproof.algebra.terms import FALSE, Term, const, subterms
from onnxproof.model.dtypes import DType

_BITS, _SINGLE_BITS = 53, 24
_UNKNOWN = const(2**1100, "real")  # Evaluates to infinity.
_FLOOR = Fraction(1, 2**60)  # With at most `_MOST_FACTORS` factors, no product of sizes underflows.
_MOST_FACTORS = 16
_MOST_CANCELLED = 2**24  # In a function's operand. With `_MOST_OPERATIONS`, its error stays a small part of it.
_MOST_OPERATIONS = 2**20


def _whole_up_to(term: Term) -> float:
    """A bound on a real term, and on all its parts, if they are whole numbers."""
    if term.op == "const":
        return max(abs(int(term.data)), 1) if term.data.denominator == 1 and abs(term.data) < 2**_BITS else inf
    if term.op == "real":
        return min(max(*map(abs, bounds(term.args[0])), 1), 2 << _BITS)
    if term.op not in ("add", "mul", "ite", "max", "min"):
        return inf
    parts = [_whole_up_to(arg) for arg in term.args[-2:]]
    return min(sum(parts) if term.op == "add" else prod(parts) if term.op == "mul" else max(parts), 2 << _BITS)


def _bits(term: Term) -> float:
    """A bound on the significant bits of a real term's values."""
    if term.op == "const":
        top, bottom = abs(term.data.numerator), term.data.denominator
        is_dyadic = bottom & (bottom - 1) == 0 and max(top, bottom) < 2**300
        return (top // (top & -top or 1)).bit_length() if is_dyadic else inf
    if term.op == "read":
        dtype = (term.data.stored or term.data).dtype
        return dtype.precision if dtype else inf
    if term.op in ("ite", "max", "min"):
        return max(_bits(arg) for arg in term.args[-2:])
    if term.op == "apply" and term.data.startswith("round_"):
        is_single = term.data == "round_float32" and _is_one_operation(term.args[0])
        return _SINGLE_BITS if is_single else _bits(term.args[0])
    if (whole := _whole_up_to(term)) < 2**_BITS:
        return int(whole).bit_length()
    if term.op == "mul" and term.args[1].is_const and term.args[1].data == -1:
        return _bits(term.args[0])
    if term.op == "mul" and _factors(term) == 2:  # Two factors cannot underflow.
        return sum(_bits(arg) for arg in term.args)
    return inf


def _is_single(term: Term) -> bool:
    """Whether its values are float32 numbers: by their exponents too, or a result could lie near a subnormal tie."""
    if term.op == "const":
        return is_representable(term.data, DType.FLOAT32)
    if term.op in ("ite", "max", "min"):
        return all(map(_is_single, term.args[-2:]))
    if term.op == "mul" and is_number(term.args[1], -1):
        return _is_single(term.args[0])
    if term.op == "apply":
        return term.data.startswith("round_") and term.data != "round_float64" and is_exact(term)
    return _bits(term) <= _SINGLE_BITS if term.op == "read" else _whole_up_to(term) < 2**_SINGLE_BITS


def _is_one_operation(term: Term) -> bool:
    """Whether it is one operation on float32 numbers. To round that to float64 first changes no float32 result."""
    if term.op == "mul":
        return all(map(_is_single, as_quotient(term) or term.args))
    is_operation = term.op == "add" or (term.op == "apply" and term.data in ("inv", "sqrt"))
    return is_operation and all(map(_is_single, term.args))


def is_exact(term: Term) -> bool:
    """Whether a real term is evaluated without rounding, given that its conditions are."""
    return _bits(term) <= _BITS


def is_decidable(term: Term) -> bool:
    """Whether every real that is compared, floored or ranked is evaluated without rounding."""
    deciding = (part for part in subterms([term]) if part.sort != "real")
    return all(is_exact(arg) for part in deciding for arg in part.args if arg.sort == "real")


def _factors(term: Term) -> int:
    """The most factors in any product, were the term multiplied out."""
    counts = [_factors(arg) for arg in term.args if arg.sort == "real"]
    return sum(counts) if term.op == "mul" else max(counts, default=1)


def _operations(term: Term) -> float:
    """How many roundings reach one term of the result, at most."""
    counts = [_operations(arg) for arg in term.args if arg.sort == "real"]
    own = bounds(term.args[0])[1] if term.op == "sum" else 4 if term.op == "apply" else 1
    return own + (sum(counts) if term.op == "mul" else max(counts, default=0))


def error_bound(term: Term, *, roughly: bool = True) -> Term:
    """A term that evaluates to at least the error of evaluating this one; to infinity or NaN if that is not known."""
    operations = _operations(term)
    if _factors(term) > _MOST_FACTORS or operations > _MOST_OPERATIONS:
        return _UNKNOWN
    return _size(term, roughly=roughly) * Fraction(int(operations), 2 ** (_BITS - 1))


def _size(term: Term, *, roughly: bool) -> Term:
    """What each rounding is relative to. `roughly` takes a tensor's largest element for all, which is quick."""
    op, args = term.op, term.args
    if op in ("add", "mul", "max", "min"):
        return build("max" if op == "min" else op, [_size(arg, roughly=roughly) for arg in args], None)
    if op == "sum":
        return build("sum", [args[0], _size(args[1], roughly=roughly)], None)
    if op == "ite":
        return ite(args[0], *(_size(arg, roughly=roughly) for arg in args[1:]))
    if op == "read" and roughly:
        return const(max(*(abs(Fraction(end)) for end in (term.data.stored or term.data).bounds), _FLOOR), "real")
    own = maximum(absolute(term), _FLOOR)
    if op != "apply" or not args or is_exact(args[0]):
        return own
    operand = _size(args[0], roughly=False)
    if term.data in ("sin", "cos", "erf", "atan"):
        return own + 2 * operand
    if term.data == "exp":
        return ite(operand <= _MOST_CANCELLED, 2 * own * (1 + operand), _UNKNOWN)
    if term.data in ("inv", "sqrt", "log"):
        cancelled = operand * apply("inv", absolute(args[0]))
        grown = 2 * cancelled * (own + 1 if term.data == "log" else own)
        return ite(operand <= _MOST_CANCELLED * absolute(args[0]), grown, _UNKNOWN)
    if term.data.startswith("round_"):  # The result can jump, if the operand is near a tie.
        error = operand * Fraction(int(_operations(term)), 2 ** (_BITS - 1))
        jump = apply(term.data, args[0] + error) - apply(term.data, args[0] - error)
        return own + jump * Fraction(2 ** (_BITS - 1), int(_operations(term)))
    return _UNKNOWN


def certainly_zero(term: Term) -> Term:
    """A condition, evaluated without rounding, under which the term is 0."""
    if term.op in ("read", "const", "real"):
        return equal(term, 0)
    if term.op == "ite":
        return ite(term.args[0], *map(certainly_zero, term.args[1:]))
    if term.op == "apply" and term.data in ("sin", "erf", "atan", "asin", "sqrt"):  # Each is 0 at 0.
        return certainly_zero(term.args[0])
    if term.op in ("add", "mul"):
        return build("and" if term.op == "add" else "or", [certainly_zero(arg) for arg in term.args], None)
    return FALSE
