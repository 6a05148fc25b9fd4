"""Writes sines and cosines over as few angles as possible, after which sin² + cos² = 1 is all that relates them."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from onnxproof.algebra.scalars import absolute, apply, equal
from onnxproof.algebra.terms import Term, const
from onnxproof.goals.limits import HIGHEST_MULTIPLE
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.relations import Split, as_summands, simplest_first
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms, is_call, product
from onnxproof.prover.search import Case, Progress, Rewritten, Search

HALF_PI, QUARTER_PI = apply("pi") * Fraction(1, 2), apply("pi") * Fraction(1, 4)

Waves = dict[Term, Rewritten]  # The sine and then the cosine of one angle, each with a term that equals it.


def _waves(search: Search, angle: Term, values: Sequence[Term], case: Case, premises: Premises) -> Waves:
    calls = (apply("sin", angle), apply("cos", angle))
    return {call: (v, search.lemma(equal(call, v), case, premises)) for call, v in zip(calls, values, strict=True)}


def _known_waves(search: Search, angle: Term, case: Case) -> Waves:
    """The closed forms, for π/2, π/4, an arctangent and an arcsine. Any other angle's waves stay as they are."""
    axiom = search.proof.axiom
    if angle is HALF_PI:
        return _waves(search, angle, (ONE, NOUGHT), case, (axiom("half_pi"),))
    if angle is QUARTER_PI or angle is HALF_PI * Fraction(1, 2):
        return _waves(search, angle, [apply("sqrt", const(Fraction(1, 2), "real"))] * 2, case, (axiom("quarter_pi"),))
    if is_call(angle, "atan"):
        (a,) = angle.args
        cosine = apply("inv", apply("sqrt", 1 + a * a))
        return _waves(search, angle, (a * cosine, cosine), case, (axiom("atan_sine", a),))
    if is_call(angle, "asin") and (inside := search.holds(absolute(angle.args[0]) <= 1, case)) is not None:
        (a,) = angle.args
        return _waves(search, angle, (a, apply("sqrt", 1 - a * a)), case, (*inside, axiom("asin_sine", a)))
    return {call: (call, ()) for call in (apply("sin", angle), apply("cos", angle))}


def _from_laws(search: Search, angle: Term, laws: Sequence[Rewritten], known: Waves, case: Case) -> Waves:
    """The angle's waves, given each as a polynomial in known ones."""
    found = {}
    changed = {call: rewritten for call, rewritten in known.items() if rewritten[0] is not call}
    for name, (value, law) in zip(("sin", "cos"), laws, strict=True):
        call, expanded = apply(name, angle), search.substituted(search.ring.expand(value), changed)
        result = as_term(expanded.rest)
        found[call] = result, search.equation(call, result, case, law + expanded.premises)
    return found


def _waves_of_sum(search: Search, summands: Sequence[tuple[Term, int]], case: Case) -> Waves:
    """The waves of a sum of angles with signs, by the addition formulas."""
    axiom = search.proof.axiom
    total, waves = NOUGHT, Waves()
    for unit, sign in summands:
        angle, own = unit * sign, _known_waves(search, unit, case)
        if sign < 0:
            sine, cosine = own
            laws = [(-sine, (axiom("sin_odd", unit),)), (cosine, (axiom("cos_even", unit),))]
            own = _from_laws(search, angle, laws, own, case)
        if waves:
            (sin_a, cos_a), (sin_b, cos_b) = waves, own
            laws = [
                (sin_a * cos_b + cos_a * sin_b, (axiom("sin_sum", total, angle),)),
                (cos_a * cos_b - sin_a * sin_b, (axiom("cos_sum", total, angle),)),
            ]
            own = _from_laws(search, total + angle, laws, waves | own, case)
        total, waves = total + angle, own
    return waves


def _over_arcs(search: Search, angle: Term, case: Case) -> Split | None:
    """An angle that holds whole multiples of arcs, as those, its multiple of π/4, and the rest."""
    summands, rest = [], {}
    for monomial, c in search.ring.expand(angle).items():
        unit, times = product(monomial), c
        if is_call(unit, "pi"):
            unit, times = (HALF_PI, 2 * c) if (2 * c).denominator == 1 else (QUARTER_PI, 4 * c)
        is_known = is_call(unit, "atan", "asin") or unit is HALF_PI or unit is QUARTER_PI
        if is_known and times.denominator == 1 and abs(times) <= HIGHEST_MULTIPLE:
            summands += [(unit, 1 if times > 0 else -1)] * abs(times.numerator)
        else:
            rest[monomial] = c
    if not summands:
        return None
    if rest:
        summands.append((as_term(rest), 1))
    return summands, search.lemma(equal(angle, sum((unit * sign for unit, sign in summands), NOUGHT)), case, ())


def _over_terms(search: Search, angle: Term, others: Sequence[Term], case: Case) -> Split | None:
    """An angle that shares a term with another, as its terms: `x + p` beside `x`."""
    terms = search.ring.expand(angle)
    if len(terms) < 2 or all(terms.keys().isdisjoint(search.ring.expand(other)) for other in others):
        return None
    summands = [(product(monomial, abs(c)), 1 if c > 0 else -1) for monomial, c in terms.items()]
    return summands, search.lemma(equal(angle, sum((unit * sign for unit, sign in summands), NOUGHT)), case, ())


def expand_angles(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Expands an angle that is a combination of simpler ones: `cos(3x)` becomes a polynomial in `sin x` and `cos x`."""
    present = [atom for atom in atoms(difference) if is_call(atom, "sin", "cos")]
    angles = simplest_first(search, [wave.args[0] for wave in present], case)
    for place, angle in reversed(list(enumerate(angles))):
        found = _over_arcs(search, angle, case) or as_summands(search, angle, [*angles[:place], HALF_PI], case)
        found = found or _over_terms(search, angle, angles[:place], case)
        if found is None:
            continue
        values = {}
        for name, (value, premises) in zip(("sin", "cos"), _waves_of_sum(search, found[0], case).values(), strict=True):
            call = apply(name, angle)
            if call in present and value is not call:
                values[call] = value, search.lemma(equal(call, value), case, found[1] + premises)
        if values:
            return search.substituted(difference, values)
    return None
