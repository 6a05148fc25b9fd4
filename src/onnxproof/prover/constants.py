"""Claims about stored tensors that hold exactly, which the kernel checks with numpy at every index."""

from __future__ import annotations

from math import lcm

from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.scalars import all_of, equal, implies, in_range
from onnxproof.algebra.terms import Term, lift, order, subterms, var
from onnxproof.kernel.rules import replace
from onnxproof.prover.givens import relevant_givens
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import Poly, as_term, atoms, is_data, product, scaled
from onnxproof.prover.search import Case, Progress, Search


def only_stored(term: Term) -> bool:
    """Whether the term mentions no data and no dynamic size, so that numpy can evaluate it at every index."""
    return all(symbol.kind in ("stored", "constant_use") for symbol in term.symbols)


def _stored_reads(term: Term) -> list[Term]:
    return [t for t in subterms([term]) if t.op == "read" and t.args and t.data.kind in ("stored", "constant_use")]


def _over_remainders(terms: list[Term], values: dict[Term, Term]) -> list[Term]:
    """Where the first term reads a dynamic index only as `i mod 4`, puts a variable below 4 for that."""
    claim = terms[0]
    for index in sorted((v for v in claim.free if not only_stored(v)), key=order):
        divisors = (t.args[1] for t in subterms([claim]) if t.op in ("div", "mod") and index in t.free)
        period = lcm(*(divisor.data for divisor in divisors if divisor.is_const))
        if period > 1:
            remainder = var(f"j{len(values)}", lift(period))
            shifted = [substitute(term, {index: index * period + remainder}) for term in terms]
            if index not in shifted[0].free:
                values[remainder] = index % period
                terms = [term for term in shifted if index not in term.free]
    return terms


def _over_whole_axes(terms: list[Term], values: dict[Term, Term]) -> list[Term]:
    """Where the first term reads a stored tensor at a dynamic index, puts a variable over the whole axis for that."""
    while dynamic := [
        (i, n)
        for found in _stored_reads(terms[0])
        for i, n in zip(found.args, found.data.shape, strict=True)
        if not i.loose_bound_depth and not only_stored(i)
    ]:
        i, extent = dynamic[0]
        if i.op == "poly" and all(atom.op == "var" for atom in i.args):
            i = next(atom for atom in i.args if not only_stored(atom))
        variable = var(f"j{len(values)}", extent)
        values[variable] = i
        terms = [replace(term, i, variable) for term in terms]
    return terms


def _over_quotients(terms: list[Term], values: dict[Term, Term]) -> list[Term]:
    """Where only the quotient of an index matters, as for the head of a feature, the fact ranges over that alone."""
    for quotient in [part for part in subterms(terms[:1]) if part.op == "div" and part.args[0].op == "var"]:
        index, divisor = quotient.args
        if index.args[0].is_const and divisor.is_const and divisor.data > 1 and index not in values:
            variable = var(f"j{len(values)}", lift(-(-index.args[0].data // divisor.data)))
            coarser = [replace(term, quotient, variable) for term in terms]
            if not any(index in term.free for term in coarser if only_stored(term)):
                values[variable], terms = quotient, coarser
    return terms


def stored_fact(search: Search, claim: Term, case: Case) -> Premises | None:
    """Shows a claim about stored tensors by a fact over their whole range, which the kernel evaluates."""
    values: dict[Term, Term] = {}  # For each variable of the fact, the index that it stands for in the claim.
    terms = _over_whole_axes(_over_remainders([claim, *case.conditions], values), values)
    general, *conditions = _over_quotients(terms, values)
    reads = _stored_reads(general)
    if not reads or not only_stored(general):
        return None
    guard = all_of(c for c in conditions if only_stored(c) and c.free <= general.free and c.free)
    inside = all_of(
        in_range(i, n) for r in reads if not r.loose_bound_depth for i, n in zip(r.args, r.data.shape, strict=True)
    )
    fact = implies(guard & inside, general)
    if not is_decidable(fact) or False in search.anywhere.points.truths(fact):
        return None
    cited = search.proof.add("stored", fact).at(values)
    if claim.op == "eq" and claim.args[0].sort == "real" and not search.unknowns.uses.isdisjoint(claim.symbols):
        # It holds as stored, and must still hold with whatever values are chosen for other parts of these tensors.
        search.unknowns.equations.append((search.ring.expand(claim.args[0] - claim.args[1]), case))
    if search.unknowns.uses or (not values and fact is claim):
        return (cited,)
    return search.ask(claim, case, (cited, *relevant_givens(search, [claim])))


def exact_constants(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Shows by evaluation that a stored tensor is, to the bit, a number or a product of two stored numbers."""
    if len(difference) > 2 or any(is_data(atom) for atom in atoms(difference)):
        return None
    (monomial, coefficient), *others = difference.items()
    a, b = product(monomial, coefficient), as_term(scaled(dict(others), -1))
    found = stored_fact(search, equal(a, b), case) if case.points.alike(a, b, tolerance=0) else None
    return None if found is None else Progress({}, found)
