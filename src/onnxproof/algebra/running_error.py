"""A running bound on the error of computing an expression over stored tensors, which are themselves exact."""

from __future__ import annotations

from collections import Counter
from fractions import Fraction
from math import prod

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.float64 import is_exact
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.representable import is_power_of_two, is_representable
from onnxproof.algebra.rewriting import build, with_args
from onnxproof.algebra.scalars import absolute, apply, ite, maximum
from onnxproof.algebra.terms import Term, const, order
from onnxproof.model.dtypes import DType

_Polynomial = dict[tuple[Term, ...], Fraction]
_NOUGHT, _ONE = const(0, "real"), const(1, "real")
_MOST_TERMS = 4096  # A fold has a handful. This only keeps multiplying out from taking forever.
_LONGEST = 50_000  # Operations in a term that is written out. A table of sines has some dozens.
_LIBRARY = 4  # Units that a function such as exp may be off by. Common libraries promise two ulps at most.
_FOLDED = 4  # Units for a number that the type lacks: it is what is left of a few operations on single numbers.


def collected(term: Term) -> Term:
    """The same real, multiplied out and with like terms collected: `(b + 1e9) - 1e9` is `b`, and so earns nothing."""
    monomials = sorted(_expanded(unless_huge(term)).items(), key=lambda item: [order(atom) for atom in item[0]])
    return unless_huge(sum((prod(atoms, start=_ONE) * c for atoms, c in monomials), _NOUGHT))


def unless_huge(term: Term) -> Term:
    """Its error is derived part by part, however often a part is shared. Raises TooLarge."""
    if _written_length(term) > _LONGEST:
        raise TooLarge
    return term


def _written_length(term: Term) -> int:
    if "written length" not in term.cache:
        term.cache["written length"] = 1 + sum(_written_length(arg) for arg in term.args if arg.sort != "int")
    return int(term.cache["written length"])


def _expanded(term: Term) -> _Polynomial:
    if term.is_const:
        return {(): term.data}
    if term.op not in ("add", "mul"):
        atom = with_args(term, [collected(arg) if arg.sort == "real" else arg for arg in term.args])
        return {(atom,): Fraction(1)} if atom.op == term.op else _expanded(atom)
    a, b = map(_expanded, term.args)
    if len(a) * len(b) > _MOST_TERMS:
        raise TooLarge
    total: Counter[tuple[Term, ...]] = Counter()
    if term.op == "add":
        total.update(a)
        total.update(b)
    else:
        for first, c in a.items():
            total.update({tuple(sorted(first + second, key=order)): c * d for second, d in b.items()})
    return {atoms: Fraction(c) for atoms, c in total.items() if c}


def _summands(term: Term) -> list[Term]:
    return [*_summands(term.args[0]), term.args[1]] if term.op == "add" else [term]


def running_error(term: Term, dtype: DType) -> tuple[float, Term]:
    """To first order, the error is at most `relative * |term| + absolute` units of roundoff. `dtype` stores it."""

    def whole(part: Term) -> Term:
        relative, rest = running_error(part, dtype)
        return absolute(part) * Fraction(relative) + rest

    op, args = term.op, term.args
    if op == "const":
        return 0 if is_representable(term.data, dtype) else _FOLDED, _NOUGHT
    if op in ("read", "real"):  # A conversion that can round is a function of its own.
        return 0, _NOUGHT
    if op == "mul":
        (first, a), (second, b) = (running_error(arg, dtype) for arg in args)
        own = 0 if is_power_of_two(args[1]) and abs(args[1].data) >= 1 else 1
        return first + second + own, a * absolute(args[1]) + b * absolute(args[0])
    if op == "add":
        parts = _summands(term)
        inherited = sum(map(whole, parts), _NOUGHT)
        # One addition rounds its result. Of more, the order is unknown, so a partial sum may be as large as all terms.
        return (1, inherited) if len(parts) == 2 else (0, inherited + sum(map(absolute, parts)) * (len(parts) - 1))
    if op == "sum":
        additions = max(int(bounds(args[0])[1]) - 1, 0)
        return 0, build("sum", [args[0], whole(args[1]) + absolute(args[1]) * additions], None)
    if op == "ite":
        return 0, ite(args[0], whole(args[1]), whole(args[2]))
    if op in ("max", "min"):
        return 0, maximum(*map(whole, args))
    if not args:
        return 1, _NOUGHT
    name, x = term.data, args[0]
    relative, rest = running_error(x, dtype)
    if name == "inv":
        return relative + 1, rest * term * term
    if name == "sqrt":
        return relative / 2 + 1, rest * apply("inv", term * 2)
    if name.startswith("round_"):  # An operand that is off at all may round to the neighbour.
        ulp = 2.0 ** (max(dtype.precision, 24) - DType[name.removeprefix("round_").upper()].precision + 1)
        return (0, _NOUGHT) if is_exact(term) else (relative + ulp, rest)
    slopes = {"exp": term, "log": absolute(apply("inv", x)), "asin": apply("inv", apply("sqrt", 1 - x * x))}
    inherited = absolute(x) * Fraction(relative) + rest
    return _LIBRARY, inherited * slopes.get(name, const(2, "real") if name == "erf" else _ONE)
