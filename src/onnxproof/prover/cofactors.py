"""Cancels inverses, roots and sines with sympy, whose quotients become hints that leave the solver linear work."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from onnxproof.algebra.polynomials import without
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import TRUE, ZERO, Term
from onnxproof.prover.proof_builder import Instance, Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, Ring, as_term, atoms, is_call, minus, plus, product
from onnxproof.prover.search import Case, Progress, Search

Relation = tuple[Term, Term, Premises]  # Two equal terms, of which the first is to be replaced by the second.


def divide(ring: Ring, dividend: Poly, divisors: Sequence[Poly]) -> tuple[list[Poly], Poly]:
    """Quotients and a remainder, with dividend = Σ quotient·divisor + remainder. Outer functions go first."""
    from sympy import QQ, lex
    from sympy.polys.rings import ring as polynomial_ring

    present = dict.fromkeys(atom for poly in (dividend, *divisors) for atom in atoms(poly))
    # Among equals the order is the ring's, which never changes: else one division could undo the last.
    symbols = sorted(ring.monomial(present), key=nesting, reverse=True)
    algebra = polynomial_ring([f"a{place}" for place in range(len(symbols))], QQ, lex)[0]

    def there(poly: Poly) -> Any:
        return algebra({tuple(map(m.count, symbols)): QQ(c.numerator, c.denominator) for m, c in poly.items()})

    def back(element: Any) -> Poly:
        return {
            ring.monomial(a for a, n in zip(symbols, powers, strict=True) for _ in range(n)): Fraction(
                int(c.numerator), int(c.denominator)
            )
            for powers, c in element.terms()
        }

    quotients, remainder = there(dividend).div([there(divisor) for divisor in divisors])
    return [back(quotient) for quotient in quotients], back(remainder)


def _replace_factors(ring: Ring, poly: Poly, rules: Sequence[tuple[Poly, Poly]]) -> tuple[list[Poly], Poly]:
    """The same where each relation only puts one product for another, as in `s·inv(s) = 1`.

    The scales in the usual fusions need no more, and are not worth the time that sympy takes to import.
    """
    quotients = []
    for old, new in rules:
        ((factors, c),) = old.items()
        quotient: Poly = {}
        while part := {rest: d / c for m, d in poly.items() if (rest := without(m, factors)) is not None}:
            quotient, poly = plus(quotient, part), minus(poly, ring.times(part, minus(old, new)))
        quotients.append(quotient)
    return quotients, poly


def nesting(atom: Term) -> int:
    """How many functions lie within each other in an atom: 2 for `inv(1 + exp(x))`."""
    if atom.op not in ("apply", "add", "mul", "max", "min"):
        return 0
    inner = max(map(nesting, atom.args), default=0)
    return inner if atom.op in ("add", "mul") else inner + 1


def _provided(search: Search, condition: Term, case: Case) -> Premises | None:
    """Shows a side condition, unless a sample already contradicts it."""
    if condition is TRUE:
        return ()
    return None if False in case.points.truths(condition) else search.holds(condition, case)


def _relation(search: Search, a: Term, b: Term, condition: Term, case: Case, *laws: Instance) -> Relation | None:
    holds = _provided(search, condition, case)
    return None if holds is None else (a, b, search.lemma(equal(a, b), case, (*holds, *laws)))


def _inverse_relation(search: Search, atom: Term, case: Case) -> Relation | None:
    (operand,) = atom.args
    return _relation(search, operand * atom, ONE, ~equal(operand, 0), case, search.proof.axiom("inv", operand))


def _meets_its_operand(search: Search, poly: Poly, inverse: Term) -> bool:
    inner = atoms(search.ring.expand(inverse.args[0]))
    return any(inverse in monomial and any(atom in monomial for atom in inner) for monomial in poly)


def _square_relation(search: Search, atom: Term, case: Case) -> Relation | None:
    """What the square of a root, of the inverse of a root, of a cosine or of an absolute value is."""
    axiom, operand = search.proof.axiom, atom.args[0]
    if is_call(atom, "sqrt"):
        return _relation(search, atom * atom, operand, operand >= 0, case, axiom("sqrt", operand))
    if is_call(atom, "inv") and is_call(operand, "sqrt"):
        (radicand,) = operand.args
        laws = axiom("sqrt", radicand), axiom("inv_product", operand, operand), axiom("inv", operand * operand)
        return _relation(search, atom * atom, apply("inv", radicand), radicand >= 0, case, *laws)
    if is_call(atom, "cos"):
        sine = apply("sin", operand)
        return sine * sine + atom * atom, ONE, (axiom("pythagoras", operand),)
    if atom.op == "max" and atom.args[1] is -operand:
        return _relation(search, atom * atom, operand * operand, TRUE, case)
    return None


def _power_relation(search: Search, atom: Term, case: Case) -> Relation | None:
    """`exp(log(a) / n)` to the power n is `a`, where that is positive."""
    exponent = search.ring.expand(atom.args[0])
    if len(exponent) != 1:
        return None
    ((monomial, share),) = exponent.items()
    if len(monomial) != 1 or not is_call(monomial[0], "log") or share not in (1, Fraction(1, 2)):
        return None
    (base,), unit = monomial[0].args, atom.args[0]
    laws = [search.proof.axiom("log", base)]
    if share == 1:
        return _relation(search, atom, base, base > 0, case, *laws)
    laws += [search.proof.axiom("exp_sum", unit, unit), search.proof.axiom("sqrt_square", atom)]
    return _relation(search, atom, apply("sqrt", base), base > 0, case, *laws)


def _relations(search: Search, difference: Poly, case: Case) -> list[Relation]:
    """The equations between atoms that some term of the difference could use."""
    found: list[Relation | None] = []
    present = atoms(difference)
    for atom in present:
        if is_call(atom, "inv") and _meets_its_operand(search, difference, atom):
            found.append(_inverse_relation(search, atom, case))
        if is_call(atom, "exp"):
            found.append(_power_relation(search, atom, case))
        if is_call(atom, "cos") and apply("sin", atom.args[0]) not in present:
            continue
        if atom.args and any(monomial.count(atom) > 1 for monomial in difference):
            found.append(_square_relation(search, atom, case))
    return [relation for relation in found if relation is not None]


def _reduce(search: Search, poly: Poly, relations: Sequence[Relation]) -> Progress:
    """The remainder of a polynomial by the relations. Each quotient becomes an instance of the axiom `multiple`."""
    ring = search.ring
    sides = [(ring.expand(a), ring.expand(b)) for a, b, _ in relations]
    if all(len(a) == len(b) == 1 for a, b in sides):
        quotients, remainder = _replace_factors(ring, poly, sides)
    else:
        quotients, remainder = divide(ring, poly, [minus(a, b) for a, b in sides])
    premises: Premises = ()
    for (a, b, why), quotient in zip(relations, quotients, strict=True):
        if quotient:
            premises += (*why, search.proof.axiom("multiple", a, b, as_term(quotient)))
    return Progress(remainder, premises)


def cancel(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Reduces the difference by `a·inv(a) = 1`, `sqrt(a)² = a`, `sin² + cos² = 1` and their like."""
    relations = _relations(search, difference, case)
    return _reduce(search, difference, relations) if relations else None


def cancel_everywhere(search: Search, poly: Poly) -> Progress | None:
    """Cancels each atom that is never 0 against its inverse, as when a block's maximum is taken out and put back."""
    inverses = [atom for atom in atoms(poly) if is_call(atom, "inv") and not signs(atom.args[0]) & ZERO]
    paired = [atom for atom in inverses if any(atom in monomial and atom.args[0] in monomial for monomial in poly)]
    relations = [found for atom in paired if (found := _inverse_relation(search, atom, search.anywhere))]
    return _reduce(search, poly, relations) if relations else None


def clear_denominator(search: Search, difference: Poly, case: Case) -> Progress | None:
    """A difference is 0 if its product with the outermost denominator is: `a·inv(d) - b` becomes `a - b·d`."""
    atom = max((atom for atom in atoms(difference) if is_call(atom, "inv")), key=nesting, default=None)
    relation = None if atom is None else _inverse_relation(search, atom, case)
    if atom is None or relation is None:
        return None
    whole, multiplier = as_term(difference), product([atom.args[0]] * max(m.count(atom) for m in difference))
    cleared = _reduce(search, search.ring.times(difference, search.ring.expand(multiplier)), [relation])
    vanishes = None if atom in atoms(cleared.rest) else search.zero(cleared.rest, case)
    if vanishes is None:
        return None
    same = search.equation(whole * multiplier, as_term(cleared.rest), case, cleared.premises)
    link = search.proof.axiom("transitive", whole * multiplier, as_term(cleared.rest), NOUGHT)
    nothing = search.lemma(equal(whole * multiplier, NOUGHT), case, (*same, *vanishes, link))
    nonzero = search.lemma(~equal(multiplier, 0), case, _provided(search, ~equal(atom.args[0], 0), case) or ())
    law = search.proof.axiom("no_zero_divisors", whole, multiplier)
    return Progress({}, search.lemma(equal(whole, NOUGHT), case, (*nothing, *nonzero, law)))
