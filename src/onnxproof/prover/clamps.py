"""Moves on the maximum or minimum of two reals, as in Relu, Clip and Abs."""

from __future__ import annotations

import numpy as np

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import build, parts_at, substitute, unfolder
from onnxproof.algebra.scalars import equal, ite
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, ZERO, Term, const, lift, subterms, var
from onnxproof.goals.limits import MOST_SPLIT_CLAMPS
from onnxproof.prover.congruence import put
from onnxproof.prover.constants import stored_fact
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, Poly, as_term, atoms, is_call, is_data, partition, product
from onnxproof.prover.rounded import inverse
from onnxproof.prover.search import Case, Progress, Search


def _clamps_in(terms: list[Term]) -> list[Term]:
    return [part for part in subterms(terms, under_binders=False) if part.op in ("max", "min") and part.sort == "real"]


def _as_branch(search: Search, difference: Poly, clamp: Term) -> Progress:
    a, b = clamp.args
    chosen = ite(a <= b, b, a) if clamp.op == "max" else ite(a <= b, a, b)
    return put(search, difference, clamp, chosen, search.lemma(equal(clamp, chosen), search.anywhere, ()))


def split_inner_clamps(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Writes a clamp within a function's operand as a branch, which is then split: `exp(min(x, 0))`."""
    clamps = _clamps_in([atom for atom in atoms(difference) if atom.op == "apply"])
    return _as_branch(search, difference, clamps[0]) if clamps else None


def split_outer_clamps(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The same for any other clamp, where the solver alone will not do: `max(x, 0.1·x)` against `0.55·x + 0.45·|x|`."""
    clamps, parts = _clamps_in(atoms(difference)), list(subterms(atoms(difference), under_binders=False))
    needs_algebra = any(part.op in ("apply", "sum") for part in parts)
    if any(part.op == "best" for part in parts):
        return None  # The solver compares maxima best when it has the claim whole.
    has_unknowns = not search.unknowns.uses.isdisjoint(as_term(difference).symbols)
    if not 0 < len(clamps) <= MOST_SPLIT_CLAMPS or not (needs_algebra or has_unknowns):
        return None
    branched = _as_branch(search, difference, clamps[-1])
    found = search.zero(branched.rest, case)
    if found is None:
        return None
    return Progress({}, found + search.equation(as_term(difference), as_term(branched.rest), case, branched.premises))


def weigh_extremes(search: Search, difference: Poly, case: Case) -> Progress | None:
    """c·max(a, b) against d·max(a', b'), for numbers of one sign: the operands are in that ratio too."""
    if len(difference) != 2 or any(len(monomial) != 1 for monomial in difference):
        return None
    ((first,), c), ((second,), d) = difference.items()
    if first.op != second.op or first.op not in ("max", "min") or c * d > 0:
        return None
    for operands in (second.args, second.args[::-1]):
        claims = [equal(a * c, b * -d) for a, b in zip(first.args, operands, strict=True)]
        premises = search.all_hold(claims, case)
        if premises is not None:
            return Progress({}, premises)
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
            leads = [first_coefficient(search, operand) for operand in (a, b)]
            if leads[0] is None or leads[1] is None:
                continue
            ratio = unfolder(stored_value)(leads[1] * inverse(search.ring.expand(leads[0])))
            scaling = search.equal(b, ratio * a, case)
            positive = _is_positive(search, ratio, case) if scaling is not None else None
            if scaling is not None and positive is not None:
                law = equal(build(first.op, [ratio * a, NOUGHT], None), ratio * first)
                homogeneous = search.lemma(law, case, positive)
                premises = search.lemma(equal(second, ratio * first), case, scaling + homogeneous)
                return Progress(search.ring.substitute(difference, {second: ratio * first}), premises)
    return None


def first_coefficient(search: Search, term: Term) -> Term | None:
    """The constant factor of the term's first product of data, at the first index of any sums."""
    for monomial, coefficient in search.ring.expand(term).items():
        data, constant = partition(monomial, is_data)
        total = next((atom for atom in data if atom.op == "sum"), None)
        if total is not None:
            k = var("first", total.args[0])
            inner = first_coefficient(search, parts_at(total, k)[0])
            return None if inner is None else product(constant, coefficient) * substitute(inner, {k: lift(0)})
        if data:
            return product(constant, coefficient)
    return None


def _is_positive(search: Search, ratio: Term, case: Case) -> Premises | None:
    """Shows that a product of stored numbers is positive, since an even count of them is negative."""
    if signs(ratio) == POSITIVE:
        return ()
    reads = [t for t in subterms([ratio]) if t.op == "read" and signs(t) & (NEGATIVE | ZERO)]
    even = const(True, "bool")
    for read in reads:
        even = equal(even, read > 0)
    fact = stored_fact(search, even, case) if len(reads) > 1 else ()
    inverses = tuple(search.proof.axiom("inv", t.args[0]) for t in subterms([ratio]) if is_call(t, "inv"))
    return search.ask(ratio > 0, case, (fact or ()) + inverses)
