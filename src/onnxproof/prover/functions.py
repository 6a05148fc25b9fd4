"""Moves that use the laws of inv, sqrt, exp and log, and that carry a positive factor through a maximum."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import build, parts_at, substitute, unfolder
from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, ZERO, Term, const, lift, subterms, var
from onnxproof.prover.constants import inverse, stored_fact
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms, common_factor, is_data, partition, product, scaled
from onnxproof.prover.search import Case, Progress, Search

Rewritten = tuple[Term, Premises]  # A term that equals the given one everywhere, and why.
_HIGHEST_POWER = 4


def normal_form(search: Search, term: Term) -> tuple[Poly, Premises]:
    """The term expanded, with its functions rewritten and its sums split."""
    from onnxproof.prover.sums import split_sum  # Sums hold functions, and functions sums.

    poly, support = search.ring.expand(term), Premises()
    found = {
        atom: split_sum(search, atom) if atom.op == "sum" and is_data(atom) else rewrite(search, atom)
        for atom in atoms(poly)
    }
    changed = {atom: result for atom, result in found.items() if result is not None}
    if changed:
        poly = search.ring.substitute(poly, {atom: value for atom, (value, _) in changed.items()})
        support = search.lemma(equal(term, as_term(poly)), search.anywhere, (u for _, s in changed.values() for u in s))
    return poly, support


def rewrite(search: Search, atom: Term) -> Rewritten | None:
    if atom.op != "apply" or atom.data not in _LAWS:
        return None
    if ("rewrite", atom) not in search.remembered:
        operand, support = normal_form(search, atom.args[0])
        result = _LAWS[atom.data](search, operand) if operand else None
        if result is not None and result[0] is not atom:
            for part in atoms(search.ring.expand(result[0])):
                search.remembered.setdefault(("rewrite", part), None)
            result = result[0], search.lemma(equal(atom, result[0]), search.anywhere, support + result[1])
        search.remembered.setdefault(("rewrite", atom), None)
        if result is not None and result[0] is not atom:
            search.remembered["rewrite", atom] = result
    found: Rewritten | None = search.remembered["rewrite", atom]
    return found


def _factors(operand: Poly) -> list[Term]:
    """A number, the atoms that all terms share, and what is left."""
    shared, rest = common_factor(operand)
    number = next(iter(rest.values())) if len(rest) == 1 else Fraction(1)
    return [f for f in (const(number, "real"), *shared, as_term(scaled(rest, 1 / number))) if f is not ONE]


def _over_product(search: Search, law: str, factors: list[Term]) -> Premises:
    return tuple(search.book.axiom(law, product(factors[:end]), factors[end]) for end in range(1, len(factors)))


def is_call(term: Term, name: str) -> bool:
    return term.op == "apply" and term.data == name


def _inv(search: Search, operand: Poly) -> Rewritten | None:
    factors = _factors(operand)
    if len(factors) == 1 and not is_call(factors[0], "inv"):
        return None
    support = _over_product(search, "inv_product", factors)
    support += tuple(search.book.axiom("inv_inv", f.args[0]) for f in factors if is_call(f, "inv"))
    return product(f.args[0] if is_call(f, "inv") else apply("inv", f) for f in factors), support


def _sqrt(search: Search, operand: Poly) -> Rewritten | None:
    unsure, sure = partition(tuple(_factors(operand)), lambda factor: bool(signs(factor) & NEGATIVE))
    factors = [product(unsure)] * bool(unsure) + list(sure)
    if len(factors) == 1 and not is_call(factors[0], "inv"):
        return None
    support = _over_product(search, "sqrt_product", factors)
    support += tuple(search.book.axiom("sqrt_inv", f.args[0]) for f in factors if is_call(f, "inv"))
    roots = (apply("inv", apply("sqrt", f.args[0])) if is_call(f, "inv") else apply("sqrt", f) for f in factors)
    return product(roots), support


def _log(search: Search, operand: Poly) -> Rewritten | None:
    factors = _factors(operand)
    if any(signs(f) != POSITIVE for f in factors):
        return None
    support, logs = _over_product(search, "log_product", factors), []
    for factor in factors:
        sign = -1 if is_call(factor, "inv") else 1
        if sign < 0:
            factor = factor.args[0]
            support += (search.book.axiom("log_inv", factor),)
        if is_call(factor, "exp"):
            support += (search.book.axiom("exp", factor.args[0]),)
        logs.append(sign * (factor.args[0] if is_call(factor, "exp") else apply("log", factor)))
    return sum(logs, NOUGHT), support


def _exp(search: Search, operand: Poly) -> Rewritten | None:
    summands, powers, support = [], [], Premises()
    for monomial, coefficient in operand.items():
        repeats = (
            abs(coefficient) if monomial and coefficient.denominator == 1 and abs(coefficient) <= _HIGHEST_POWER else 1
        )
        unit = product(monomial, abs(coefficient) / repeats)
        power = apply("exp", unit)
        if is_call(unit, "log") and signs(unit.args[0]) == POSITIVE:
            power = unit.args[0]
            support += (search.book.axiom("log", power),)
        if coefficient < 0:
            support += (search.book.axiom("exp_negative", unit),)
        summands += [unit if coefficient > 0 else -unit] * int(repeats)
        powers += [power if coefficient > 0 else apply("inv", power)] * int(repeats)
    support += tuple(
        search.book.axiom("exp_sum", sum(summands[:end], NOUGHT), summands[end]) for end in range(1, len(summands))
    )
    return product(powers), support


_LAWS = {"inv": _inv, "sqrt": _sqrt, "log": _log, "exp": _exp}


def rewrite_functions(search: Search, difference: Poly, case: Case) -> Progress | None:
    found = {atom: result for atom in atoms(difference) if (result := rewrite(search, atom)) is not None}
    values = {atom: value for atom, (value, _) in found.items()}
    return (
        Progress(search.ring.substitute(difference, values), sum((s for _, s in found.values()), ())) if found else None
    )


def weigh_extremes(search: Search, difference: Poly, case: Case) -> Progress | None:
    """c·max(a, b) against d·max(a', b'), for numbers of one sign: the operands are in that ratio too."""
    if len(difference) != 2 or any(len(monomial) != 1 for monomial in difference):
        return None
    ((first,), c), ((second,), d) = difference.items()
    if first.op != second.op or first.op not in ("max", "min") or c * d > 0:
        return None
    for operands in (second.args, second.args[::-1]):
        claims = [equal(a * c, b * -d) for a, b in zip(first.args, operands, strict=True)]
        support = search.all_hold(claims, case)
        if support is not None:
            return Progress({}, support)
    return None


def scale_extremes(search: Search, difference: Poly, case: Case) -> Progress | None:
    """max(r·a, 0) = r·max(a, 0) for a constant r > 0, which is read off the operands' first coefficients."""
    clamps = [atom for atom in atoms(difference) if atom.op in ("max", "min") and NOUGHT in atom.args]
    for place, second in enumerate(clamps):
        for first in clamps[:place]:
            a, b = (next(arg for arg in atom.args if arg is not NOUGHT) for atom in (first, second))
            values = case.points.values(a, b)
            if first.op != second.op or values is None or np.any(values[0] * values[1] < 0):
                continue
            leads = [_first_coefficient(search, operand) for operand in (a, b)]
            if leads[0] is None or leads[1] is None:
                continue
            ratio = unfolder(stored_value)(leads[1] * inverse(search.ring.expand(leads[0])))
            scaling = search.equal(b, ratio * a, case)
            positive = _is_positive(search, ratio, case) if scaling is not None else None
            if scaling is not None and positive is not None:
                law = equal(build(first.op, [ratio * a, NOUGHT], None), ratio * first)
                homogeneous = search.lemma(law, case, positive)
                support = search.lemma(equal(second, ratio * first), case, scaling + homogeneous)
                return Progress(search.ring.substitute(difference, {second: ratio * first}), support)
    return None


def _first_coefficient(search: Search, term: Term) -> Term | None:
    """The constant factor of the term's first product of data, at the first index of any sums."""
    for monomial, coefficient in search.ring.expand(term).items():
        data, constant = partition(monomial, is_data)
        total = next((atom for atom in data if atom.op == "sum"), None)
        if total is not None:
            k = var("first", total.args[0])
            inner = _first_coefficient(search, parts_at(total, k)[0])
            return None if inner is None else product(constant, coefficient) * substitute(inner, {k: lift(0)})
        if data:
            return product(constant, coefficient)
    return None


def _is_positive(search: Search, ratio: Term, case: Case) -> Premises | None:
    """From the signs of the stored numbers in a product, which must hold an even count of negative ones."""
    if signs(ratio) == POSITIVE:
        return ()
    reads = [t for t in subterms([ratio]) if t.op == "read" and signs(t) & (NEGATIVE | ZERO)]
    even = const(True, "bool")
    for read in reads:
        even = equal(even, read > 0)
    fact = stored_fact(search, even, case) if len(reads) > 1 else ()
    inverses = tuple(search.book.axiom("inv", t.args[0]) for t in subterms([ratio]) if is_call(t, "inv"))
    return search.ask(ratio > 0, case, (fact or ()) + inverses)
