"""Moves that apply one function to both sides of an equation, to free it of logarithms, roots or arcs."""

from __future__ import annotations

from math import lcm

from onnxproof.algebra.scalars import absolute, apply, equal
from onnxproof.goals.limits import HIGHEST_MULTIPLE
from onnxproof.prover.angles import QUARTER_PI
from onnxproof.prover.cofactors import nesting
from onnxproof.prover.relations import seeming_combinations
from onnxproof.prover.ring import NOUGHT, Poly, as_term, atoms, is_call, is_data, minus, scaled, terms_with
from onnxproof.prover.search import Case, Progress, Search


def _with_whole_multiples(difference: Poly, *names: str) -> Poly | None:
    """The difference, scaled so that each of its terms that is one of these functions has a whole coefficient."""
    coefficients = [c for monomial, c in difference.items() if len(monomial) == 1 and is_call(monomial[0], *names)]
    if not coefficients:
        return None
    least = min(map(abs, coefficients))
    scale = lcm(*((c / least).denominator for c in coefficients)) / least
    return scaled(difference, scale) if max(map(abs, coefficients)) * scale <= HIGHEST_MULTIPLE else None


def exponentiate(search: Search, difference: Poly, case: Case) -> Progress | None:
    """a = b if exp(a) = exp(b): `log u + log v = log w` becomes `u·v = w`."""
    whole = _with_whole_multiples(difference, "log")
    if whole is None:
        return None
    a = as_term({monomial: c for monomial, c in whole.items() if c > 0})
    b = as_term({monomial: -c for monomial, c in whole.items() if c < 0})
    found = search.equal(apply("exp", a), apply("exp", b), case)
    return None if found is None else Progress({}, (*found, search.proof.axiom("exp_increasing", a, b)))


def square(search: Search, difference: Poly, case: Case) -> Progress | None:
    """a = b if a² = b² and their signs agree. One side is the terms with the outermost root, which squaring removes."""
    root = max((atom for atom in atoms(difference) if is_call(atom, "sqrt")), key=nesting, default=None)
    if root is None or any(monomial.count(root) > 1 for monomial in difference):
        return None
    rooted = terms_with(difference, root)
    if rooted == difference:
        return None
    a, b = as_term(rooted), as_term(minus(rooted, difference))
    same_square = search.zero(search.ring.expand(a * a - b * b), case)
    if same_square is None:
        return None
    same_sign = search.holds(((a >= 0) & (b >= 0)) | ((a <= 0) & (b <= 0)), case)
    if same_sign is None:
        return None
    laws = (search.proof.axiom("sqrt_square", a), search.proof.axiom("sqrt_square", b))
    squares = search.equation(a * a, b * b, case, same_square)
    same_size = search.lemma(equal(absolute(a), absolute(b)), case, (*squares, *laws))
    return Progress({}, same_size + same_sign)


def take_sine(search: Search, difference: Poly, case: Case) -> Progress | None:
    """A sum of arcs is 0 if its sine is, and it lies between -π and π: `asin x - atan(x / sqrt(1 - x²))`."""
    angle = _with_whole_multiples(difference, "atan", "asin")
    if angle is None:
        return None
    constant = as_term({monomial: c for monomial, c in angle.items() if not any(map(is_data, monomial))})
    if not constant.symbols.isdisjoint(search.unknowns.uses):
        for combination in seeming_combinations(constant, [QUARTER_PI], case):
            search.equal(constant, QUARTER_PI * combination[QUARTER_PI], case)  # Chooses the constant's exact value.
    a = as_term(angle)
    no_sine = search.equal(apply("sin", a), NOUGHT, case)
    is_small = None if no_sine is None else search.holds(absolute(a) < apply("pi"), case)
    if no_sine is None or is_small is None:
        return None
    return Progress({}, (*no_sine, *is_small, search.proof.axiom("sin", a)))
