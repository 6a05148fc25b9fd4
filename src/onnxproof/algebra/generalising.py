"""Makes a claim more general and smaller, by putting an unknown for each part whose structure may not matter."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from math import inf

from onnxproof.algebra.polynomials import collect, expand
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import polynomial_of
from onnxproof.algebra.terms import ANY_SIGN, BINDERS, Sort, Symbol, Term, make, subterms

_ARITHMETIC = ("const", "poly", "add", "mul", "real", "le", "eq", "not")


def is_linear(claim: Term) -> bool:
    """Whether it is in a fragment that solvers decide at once."""
    for term in subterms([claim], under_binders=False):
        if term.op == "poly" and any(sum(not atom.is_const for atom in monomial) > 1 for monomial in expand(term)):
            return False
        if term.op == "mul" and not any(arg.is_const for arg in term.args):
            return False
        if term.op in ("div", "mod") and not term.args[1].is_const:
            return False
    return True


def symbolic_divisors(claims: Iterable[Term]) -> int:
    """How many divisions by something other than a number the claims hold."""
    divisions = (term for term in subterms(claims, under_binders=False) if term.op in ("div", "mod"))
    return len({term.args for term in divisions if not term.args[1].is_const})


def is_ring_identity(claim: Term) -> bool:
    """Whether an equation seems to hold whatever its atoms are. This only chooses how the solver is asked."""
    if claim.op != "eq" or claim.args[0].sort == "bool":
        return False
    return claim.args[0].op in ("add", "mul") or _multiplied_out(claim.args[0]) == _multiplied_out(claim.args[1])


def _multiplied_out(term: Term) -> object:
    if term.op != "poly":
        return expand(term) if term.sort == "int" else term
    return polynomial_of([_flat(arg) for arg in term.args], term.data)


def _flat(term: Term) -> Term:
    return collect(polynomial_of([_flat(arg) for arg in term.args], term.data)) if term.op == "poly" else term


@lru_cache(maxsize=1 << 12)
def _unknown(number: int, sort: Sort, limits: tuple[float, float], known_signs: int) -> Term:
    return make("read", sort, (), Symbol(f"u{number}", "value", sort, (), limits, known_signs, label=f"u{number}"))


def generalised(claim: Term, depth: int, *, with_ranges: bool = True) -> Term:
    """The claim with unknowns for the atoms that lie `depth` atoms deep. If it holds of those, it holds of these."""
    kept: set[Term] = set()
    asked = claim.args[0] if claim.op == "eq" else claim  # Atoms that only the result has were made by the constructor.
    level = _atoms([asked] if asked.op in (*_ARITHMETIC, "read", "var", *BINDERS) else list(asked.args))
    for _ in range(depth):
        kept.update(level)
        level = _atoms([arg for atom in level if atom.op not in ("read", *BINDERS) for arg in atom.args])
    replaced = {atom for atom in level if atom not in kept and not (with_ranges and atom.op == "var")}
    done: dict[Term, Term] = {}
    unknowns = count()

    def visit(term: Term) -> Term:
        if term not in done:
            if term in replaced or term.op in ("read", *BINDERS):
                limits = bounds(term) if with_ranges and term.sort == "int" else (-inf, inf)
                known_signs = signs(term) if with_ranges and term.sort == "real" else ANY_SIGN
                done[term] = _unknown(next(unknowns), term.sort, limits, known_signs)
            else:
                done[term] = make(term.op, term.sort, tuple(map(visit, term.args)), term.data)
        return done[term]

    return visit(claim)


def _atoms(terms: list[Term]) -> list[Term]:
    """The parts of which the terms are arithmetic."""
    seen = dict.fromkeys(terms)
    waiting = list(terms)
    for term in waiting:
        if term.op in _ARITHMETIC:
            waiting += [arg for arg in dict.fromkeys(term.args) if arg not in seen]
            seen |= dict.fromkeys(term.args)
    return [term for term in waiting if term.op not in _ARITHMETIC]
