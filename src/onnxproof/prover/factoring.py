"""Factors rational functions with sympy, to split a logarithm or to show a sign."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from onnxproof.algebra.ranges import signs
from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, Term, const
from onnxproof.goals.limits import MOST_FACTORED, MOST_FACTORED_TERMS
from onnxproof.prover.functions import log_of_product, normal_form
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import ONE, Poly, as_term, atoms, is_call, is_data, product
from onnxproof.prover.search import Case, Progress, Search


def _quotient_of_polynomials(search: Search, term: Term) -> tuple[Any, list[Term]]:
    """The term over one denominator, as an element of sympy's field of fractions, and the atoms that generate it."""
    from sympy import QQ, field

    forms: dict[Term, Poly] = {}
    generators: dict[Term, None] = {}
    waiting = [term]
    while waiting:
        part = waiting.pop()
        if part not in forms:
            forms[part] = normal_form(search, part)[0]
            waiting += [atom.args[0] for atom in atoms(forms[part]) if is_call(atom, "inv")]
            generators |= {atom: None for atom in atoms(forms[part]) if not is_call(atom, "inv")}
    if not generators or sum(map(len, forms.values())) > MOST_FACTORED_TERMS:
        return None, []
    fractions, *symbols = field([f"a{place}" for place in range(len(generators))], QQ)
    named = dict(zip(generators, symbols, strict=True))

    def convert(part: Term) -> Any:
        total = fractions.zero
        for monomial, c in forms[part].items():
            summand = fractions(QQ(c.numerator, c.denominator))
            for atom in monomial:
                summand *= named[atom] if atom in named else 1 / convert(atom.args[0])
            total += summand
        return total

    try:
        return convert(term), list(generators)
    except ZeroDivisionError:
        return None, []


def factors_of(search: Search, term: Term, case: Case) -> list[Term] | None:
    """A number, irreducible polynomials and inverses of them, whose product is the term where no denominator is 0.

    `1 - inv(1 + e)` gives `e` and `inv(1 + e)`. A factor that is negative at all samples is negated.
    """
    quotient, generators = _quotient_of_polynomials(search, term)
    if not quotient:
        return None
    number, factors = Fraction(1), []
    for polynomial, exponent in ((quotient.numer, 1), (quotient.denom, -1)):
        content, irreducibles = polynomial.factor_list()
        number *= Fraction(int(content.numerator), int(content.denominator)) ** exponent
        for irreducible, multiplicity in irreducibles:
            factor: Poly = {}
            for powers, c in irreducible.terms():
                repeated = (atom for atom, n in zip(generators, powers, strict=True) for _ in range(n))
                factor[search.ring.monomial(repeated)] = Fraction(int(c.numerator), int(c.denominator))
            if case.points.truths(as_term(factor) > 0) == {False}:
                factor = {monomial: -c for monomial, c in factor.items()}
                number *= (-1) ** multiplicity
            factors += [as_term(factor) if exponent > 0 else apply("inv", as_term(factor))] * multiplicity
    return factors if number == 1 else [const(number, "real"), *factors]


def factor_logarithms(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The logarithm of what factors into positive parts: `log(1 - sigmoid x)` is `-x - log(1 + exp(-x))`."""
    for atom in atoms(difference):
        if not (is_call(atom, "log") and is_data(atom)):
            continue
        factors = factors_of(search, atom.args[0], case) or []
        varying = [factor for factor in factors if not factor.is_const]
        if len(varying) < 2 and not any(is_call(factor, "inv", "exp") for factor in varying):
            continue
        operands = [factor.args[0] if is_call(factor, "inv") else factor for factor in factors]
        if any(False in case.points.truths(operand > 0) for operand in operands):
            continue
        prefixes = [product(factors[:end]) for end in range(2, len(factors))]
        positive = search.all_hold((part > 0 for part in (*factors, *prefixes)), case)
        same = None if positive is None else search.equal(atom.args[0], product(factors), case)
        if positive is not None and same is not None:
            value, laws = log_of_product(search, factors)
            split = search.lemma(equal(apply("log", product(factors)), value), case, positive + laws)
            return search.substituted(difference, {atom: (value, search.lemma(equal(atom, value), case, same + split))})
    return None


def factored_comparisons(search: Search, seen: Sequence[Term], case: Case) -> Premises:
    """For each comparison of reals, the difference of its sides as a product, from which the solver reads its sign."""
    comparisons = [part for part in seen if part.op in ("le", "eq") and part.args[0].sort == "real"]
    gaps = dict.fromkeys(-b if a.is_const and not a.data else a - b for a, b in (part.args for part in comparisons))
    nonlinear = [gap for gap in gaps if any(atom.op == "apply" for atom in atoms(search.ring.expand(gap)))]
    premises = Premises()
    for gap in nonlinear[:MOST_FACTORED]:
        factors = None if case.vanishes(search.ring.expand(gap)) else factors_of(search, gap, case)
        if factors is None:
            continue
        signed = [factor for factor in factors if signs(factor) in (POSITIVE, NEGATIVE)]
        scale, rest = product(signed), product(factor for factor in factors if factor not in signed)
        found = search.equal(gap, scale * rest, case) if scale is not ONE or len(factors) > 1 else None
        if found is not None:
            rest = rest if signs(scale) == POSITIVE else -rest
            same_sign = equal(gap >= 0, rest >= 0) & equal(gap <= 0, rest <= 0)
            premises += search.ask(same_sign, case, found) or ()
    return premises
