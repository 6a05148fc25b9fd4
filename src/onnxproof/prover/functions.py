"""The normal form of a real term, by those laws of inv, sqrt, exp and log that hold in every case."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from onnxproof.algebra.ranges import signs
from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, Term, const
from onnxproof.goals.limits import HIGHEST_MULTIPLE, HIGHEST_SPLIT_POWER, LONGEST_CHAIN_OF_LAWS
from onnxproof.prover.cofactors import cancel_everywhere
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import (
    NOUGHT,
    ONE,
    Poly,
    as_term,
    atoms,
    common_factor,
    is_call,
    is_data,
    partition,
    product,
    scaled,
)
from onnxproof.prover.search import Case, Progress, Rewritten, Search


def normal_form(search: Search, term: Term) -> tuple[Poly, Premises]:
    """The term expanded, with its functions rewritten, its sums split and its inverses cancelled, and why."""
    from onnxproof.prover.sums import split_sum  # Sums hold functions, and functions sums.

    poly, premises = search.ring.expand(term), Premises()
    found = {
        atom: split_sum(search, atom) if atom.op == "sum" and is_data(atom) else rewrite(search, atom)
        for atom in atoms(poly)
    }
    changed = {atom: result for atom, result in found.items() if result is not None}
    if changed:
        progress = search.substituted(poly, changed)
        poly, premises = (
            progress.rest,
            search.equation(term, as_term(progress.rest), search.anywhere, progress.premises),
        )
    cancelled = cancel_everywhere(search, poly)
    if cancelled is not None:
        before, after = as_term(poly), as_term(cancelled.rest)
        premises = search.equation(term, before, search.anywhere, premises)
        premises += search.equation(before, after, search.anywhere, cancelled.premises)
        premises += (search.proof.axiom("transitive", term, before, after),)
        poly, premises = cancelled.rest, search.lemma(equal(term, after), search.anywhere, premises)
    return poly, premises


def rewrite(search: Search, atom: Term) -> Rewritten | None:
    """A function of a product or sum, as a product or sum of functions: `exp(a - b)` is `exp(a)·inv(exp(b))`."""
    if not is_call(atom, *_LAWS):
        return None
    key = ("rewrite", atom)
    if key not in search.cache:
        operand, premises = normal_form(search, atom.args[0])
        result = _LAWS[atom.data](search, operand) if operand else (apply(atom.data, NOUGHT), ())
        if result is None or result[0] is atom:
            search.cache.setdefault(key, None)
        else:
            value, laws = result
            for part in atoms(search.ring.expand(value)):
                search.cache.setdefault(("rewrite", part), None)
            search.cache[key] = value, search.lemma(equal(atom, value), search.anywhere, premises + laws)
    found: Rewritten | None = search.cache[key]
    return found


def _factors(operand: Poly) -> list[Term]:
    """A number, the atoms that all terms share, and what is left."""
    shared, rest = common_factor(operand)
    number = next(iter(rest.values())) if len(rest) == 1 else Fraction(1)
    return [f for f in (const(number, "real"), *shared, as_term(scaled(rest, 1 / number))) if f is not ONE]


def _over_product(search: Search, law: str, factors: Sequence[Term]) -> Premises:
    """The instances of a law for two factors that carry it over a whole product."""
    return tuple(search.proof.axiom(law, product(factors[:end]), factors[end]) for end in range(1, len(factors)))


def _inv(search: Search, operand: Poly) -> Rewritten | None:
    factors = _factors(operand)
    if len(factors) == 1 and not is_call(factors[0], "inv"):
        return None
    done, value, premises = ONE, ONE, Premises()
    for factor in factors:
        if done is not ONE:
            premises += (search.proof.axiom("inv_product", done, factor),)
        if is_call(factor, "inv"):
            premises += (search.proof.axiom("inv_inv", factor.args[0]),)
        done, value = done * factor, value * (factor.args[0] if is_call(factor, "inv") else apply("inv", factor))
        if len(factors) > LONGEST_CHAIN_OF_LAWS:
            premises = search.lemma(equal(apply("inv", done), value), search.anywhere, premises)
    return value, premises


def _sqrt(search: Search, operand: Poly) -> Rewritten | None:
    unsure, sure = partition(tuple(_factors(operand)), lambda factor: bool(signs(factor) & NEGATIVE))
    factors = [product(unsure), *sure] if unsure else list(sure)
    if len(factors) == 1 and not is_call(factors[0], "inv"):
        return None
    premises = _over_product(search, "sqrt_product", factors)
    premises += tuple(search.proof.axiom("sqrt_inv", f.args[0]) for f in factors if is_call(f, "inv"))
    roots = (apply("inv", apply("sqrt", f.args[0])) if is_call(f, "inv") else apply("sqrt", f) for f in factors)
    return product(roots), premises


def log_of_product(search: Search, factors: Sequence[Term]) -> Rewritten:
    """The logarithm of a product of positive factors, as a sum."""
    premises, total = _over_product(search, "log_product", factors), NOUGHT
    for factor in factors:
        sign, operand = 1, factor
        if is_call(factor, "inv"):
            sign, operand = -1, factor.args[0]
            premises += (search.proof.axiom("log_inv", operand),)
        if is_call(operand, "sqrt") and signs(operand) == POSITIVE:
            premises += (
                search.proof.axiom("sqrt", operand.args[0]),
                search.proof.axiom("log_product", operand, operand),
            )
            total += apply("log", operand.args[0]) * Fraction(sign, 2)
        elif is_call(operand, "exp"):
            premises += (search.proof.axiom("exp", operand.args[0]),)
            total += sign * operand.args[0]
        else:
            total += sign * apply("log", operand)
    return total, premises


def _log(search: Search, operand: Poly) -> Rewritten | None:
    factors = _factors(operand)
    return log_of_product(search, factors) if all(signs(factor) == POSITIVE for factor in factors) else None


def exp_of_sum(search: Search, summands: Sequence[tuple[Term, int]]) -> Rewritten:
    """The exponential of a sum of terms with signs, as a product."""
    total, value, premises = NOUGHT, ONE, Premises()
    for unit, sign in summands:
        power, summand = apply("exp", unit), unit * sign
        if is_call(unit, "log") and signs(unit.args[0]) == POSITIVE:
            power = unit.args[0]
            premises += (search.proof.axiom("log", power),)
        if sign < 0:
            power = apply("inv", power)
            premises += (search.proof.axiom("exp_negative", unit),)
        if total is not NOUGHT:
            premises += (search.proof.axiom("exp_sum", total, summand),)
        total, value = total + summand, value * power
        if len(summands) > LONGEST_CHAIN_OF_LAWS:
            premises = search.lemma(equal(apply("exp", total), value), search.anywhere, premises)
    return value, premises


def _exp(search: Search, operand: Poly) -> Rewritten | None:
    summands = []
    for monomial, coefficient in operand.items():
        size, repeats = abs(coefficient), 1
        if (len(monomial) == 1 and is_call(monomial[0], "log") and size.numerator <= HIGHEST_MULTIPLE) or (
            monomial and size.denominator == 1 and size <= HIGHEST_SPLIT_POWER
        ):
            repeats = size.numerator
        summands += [(product(monomial, size / repeats), 1 if coefficient > 0 else -1)] * repeats
    return exp_of_sum(search, summands)


_LAWS = {"inv": _inv, "sqrt": _sqrt, "log": _log, "exp": _exp}


def rewrite_functions(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Rewrites each function in the difference, as `rewrite` does."""
    found = {atom: result for atom in atoms(difference) if (result := rewrite(search, atom)) is not None}
    return search.substituted(difference, found) if found else None
