"""Moves that relate applications of a function whose operands are not equal, but proportional or add up."""

from __future__ import annotations

from fractions import Fraction
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import Term, const
from onnxproof.prover.functions import is_call
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, Monomial, Poly, as_term, atoms, is_data, minus, partition, product, scaled
from onnxproof.prover.search import Case, Progress, Search

_LARGEST_DENOMINATOR = 4096
_MOST_ANGLES = 6


def _ratio(a: Term, b: Term, case: Case) -> Term | None:
    """The positive number by which `a` seems to be a multiple of `b`."""
    values = case.points.values(a, b)
    with np.errstate(all="ignore"):
        ratios = np.ravel(np.nan if values is None else values[0] / values[1])
    if not (0 < ratios[0] < np.inf and np.allclose(ratios, ratios[0], rtol=1e-5, atol=0)):
        return None
    ratio = Fraction(float(ratios[0])).limit_denominator(_LARGEST_DENOMINATOR)
    return const(ratio, "real") if ratio not in (0, 1) else None


def merge_proportional(search: Search, difference: Poly, case: Case) -> Progress | None:
    """f(r·a) = f(r)·f(a), for inverses and roots."""
    calls = [atom for atom in atoms(difference) if (is_call(atom, "inv") or is_call(atom, "sqrt")) and is_data(atom)]
    for a, b in combinations(calls, 2):
        ratio = _ratio(a.args[0], b.args[0], case) if a.data == b.data else None
        found = None if ratio is None else search.equal(a.args[0], ratio * b.args[0], case)
        if ratio is not None and found is not None:
            value = apply(a.data, ratio) * b
            support = search.lemma(
                equal(a, value), case, (*found, search.book.axiom(f"{a.data}_product", ratio, b.args[0]))
            )
            return Progress(search.ring.substitute(difference, {a: value}), support)
    return None


def _as_one_power(search: Search, powers: Monomial) -> tuple[Term, Premises]:
    """The exponent of a product of exponentials."""
    exponent, support = NOUGHT, Premises()
    for power in powers:
        support += (search.book.axiom("exp_sum", exponent, power.args[0]),)
        exponent += power.args[0]
    return exponent, search.lemma(equal(product(powers), apply("exp", exponent)), search.anywhere, support)


def merge_powers(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Two products of exponentials, whose exponents add up to the same."""
    split = {monomial: partition(monomial, lambda atom: is_call(atom, "exp")) for monomial in difference}
    for first, second in combinations(difference, 2):
        (powers, rest), (others, other_rest) = split[first], split[second]
        if rest == other_rest and max(len(powers), len(others)) > 1:
            if case.points.alike(product(powers), product(others)):
                (a, why_a), (b, why_b) = _as_one_power(search, powers), _as_one_power(search, others)
                found = search.equal(a, b, case)
                if found is not None:
                    same = search.lemma(equal(product(powers), product(others)), case, (*found, *why_a, *why_b))
                    law = search.book.axiom("multiple", product(powers), product(others), product(rest))
                    change = scaled({first: Fraction(1), second: Fraction(-1)}, difference[first])
                    return Progress(minus(difference, change), (*same, law))
    return None


def split_angles(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The sine or cosine of an angle that is the sum or the difference of two that are met on their own."""
    waves = [atom for atom in atoms(difference) if is_call(atom, "sin") or is_call(atom, "cos")]
    angles = list(dict.fromkeys(wave.args[0] for wave in waves))[:_MOST_ANGLES]
    for wave in sorted(waves, key=lambda wave: -sum(map(abs, search.ring.expand(wave.args[0]).values()))):
        others = [angle for angle in angles if angle is not wave.args[0]]
        for a, b in [*combinations_with_replacement(others, 2), *((a, -b) for a, b in permutations(others, 2))]:
            found = search.equal(wave.args[0], a + b, case) if case.points.alike(wave.args[0], a + b) else None
            if found is not None:
                (sin_a, cos_a), (sin_b, cos_b) = ((apply("sin", x), apply("cos", x)) for x in (a, b))
                value = sin_a * cos_b + cos_a * sin_b if wave.data == "sin" else cos_a * cos_b - sin_a * sin_b
                support = search.lemma(equal(wave, value), case, (*found, search.book.axiom(f"{wave.data}_sum", a, b)))
                return Progress(search.ring.substitute(difference, {wave: value}), support)
    return None


def exponentiate(search: Search, difference: Poly, case: Case) -> Progress | None:
    """An equation between logarithms holds if that between their exponentials does."""
    if not any(len(monomial) == 1 and is_call(monomial[0], "log") for monomial in difference):
        return None
    a, b = (as_term({m: abs(c) for m, c in difference.items() if (c > 0) == side}) for side in (True, False))
    found = search.equal(apply("exp", a), apply("exp", b), case)
    return None if found is None else Progress({}, (*found, search.book.axiom("exp_increasing", a, b)))
