"""Cancels inverses, roots and sines with sympy, whose quotients become hints that leave the solver linear work."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from onnxproof.algebra.ranges import signs
from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import NEGATIVE, ZERO, Term
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, Ring, as_term, atoms, minus, product
from onnxproof.prover.search import Case, Progress, Search

Relation = tuple[Term, Term, Premises]  # Two equal terms, of which the first is to be replaced by the second.


def divide(ring: Ring, dividend: Poly, divisors: Sequence[Poly]) -> tuple[list[Poly], Poly]:
    """Quotients and a remainder, with dividend = Σ quotient·divisor + remainder. Outer functions go first."""
    from sympy import QQ, lex
    from sympy.polys.rings import ring as polynomial_ring

    symbols = sorted(
        atoms({m: c for poly in (dividend, *divisors) for m, c in poly.items()}), key=_nesting, reverse=True
    )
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


def _nesting(atom: Term) -> int:
    return (atom.op == "apply") + max(map(_nesting, atom.args), default=0) if atom.op in ("apply", "add", "mul") else 0


def _provided(search: Search, condition: Term, excluded_signs: int, operand: Term, case: Case) -> Premises | None:
    if not signs(operand) & excluded_signs:
        return ()
    return search.holds(condition, case) if False not in case.points.truths(condition) else None


def _inverse_relation(search: Search, atom: Term, case: Case) -> Relation | None:
    (operand,) = atom.args
    nonzero = _provided(search, ~equal(operand, 0), ZERO, operand, case)
    if nonzero is None:
        return None
    return (
        operand * atom,
        ONE,
        search.lemma(equal(operand * atom, ONE), case, (*nonzero, search.book.axiom("inv", operand))),
    )


def _relations(search: Search, difference: Poly, case: Case) -> list[Relation]:
    """Only those that some term of the difference could use."""
    found: list[Relation | None] = []
    for atom in atoms(difference):
        if atom.op != "apply" or atom.data not in ("inv", "sqrt", "cos"):
            continue
        (operand,) = atom.args
        squared = any(monomial.count(atom) > 1 for monomial in difference)
        inner = atoms(search.ring.expand(operand))
        if atom.data == "inv" and any(atom in m and any(a in m for a in inner) for m in difference):
            found.append(_inverse_relation(search, atom, case))
        if atom.data == "cos":
            if squared and (sine := apply("sin", operand)) in atoms(difference):
                found.append((sine * sine + atom * atom, ONE, (search.book.axiom("pythagoras", operand),)))
            continue
        root = atom if atom.data == "sqrt" else operand
        if squared and root.op == "apply" and root.data == "sqrt":
            (radicand,) = root.args
            real = _provided(search, radicand >= 0, NEGATIVE, radicand, case)
            if real is not None:
                square = radicand if root is atom else apply("inv", radicand)
                laws = [search.book.axiom("sqrt", radicand)]
                if root is not atom:
                    laws += [search.book.axiom("inv_product", root, root), search.book.axiom("inv", root * root)]
                found.append((atom * atom, square, search.lemma(equal(atom * atom, square), case, (*real, *laws))))
    return [relation for relation in found if relation is not None]


def _reduce(search: Search, poly: Poly, relations: Sequence[Relation]) -> Progress:
    ring = search.ring
    quotients, remainder = divide(ring, poly, [minus(ring.expand(a), ring.expand(b)) for a, b, _ in relations])
    support: Premises = ()
    for (a, b, why), quotient in zip(relations, quotients, strict=True):
        if quotient:
            support += (*why, search.book.axiom("multiple", a, b, as_term(quotient)))
    return Progress(remainder, support)


def cancel(search: Search, difference: Poly, case: Case) -> Progress | None:
    relations = _relations(search, difference, case)
    return _reduce(search, difference, relations) if relations else None


def clear_denominator(search: Search, difference: Poly, case: Case) -> Progress | None:
    """A difference is 0 if its product with a denominator is."""
    inverses = [atom for atom in atoms(difference) if atom.op == "apply" and atom.data == "inv"]
    atom = max(inverses, key=_nesting, default=None)
    relation = None if atom is None else _inverse_relation(search, atom, case)
    if atom is None or relation is None:
        return None
    multiplier = product([atom.args[0]] * max(monomial.count(atom) for monomial in difference))
    cleared = _reduce(search, search.ring.times(difference, search.ring.expand(multiplier)), [relation])
    vanishes = None if atom in atoms(cleared.rest) else search.zero(cleared.rest, case)
    if vanishes is None:
        return None
    same = search.lemma(equal(as_term(difference) * multiplier, as_term(cleared.rest)), case, cleared.support)
    nothing = search.lemma(equal(as_term(difference) * multiplier, NOUGHT), case, same + vanishes)
    nonzero = _provided(search, ~equal(atom.args[0], 0), ZERO, atom.args[0], case) or ()
    return Progress({}, (*nothing, *nonzero, search.book.axiom("no_zero_divisors", as_term(difference), multiplier)))
