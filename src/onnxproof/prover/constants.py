"""Equations between constants: exact ones become constant facts, and the others define a rounded constant."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import lcm, prod
from operator import is_

from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.layout import flatten
from onnxproof.algebra.rewriting import axes, substitute
from onnxproof.algebra.scalars import all_of, apply, equal, implies, in_range
from onnxproof.algebra.terms import POSITIVE, Term, lift, order, subterms, var
from onnxproof.goals.effort import GaveUp
from onnxproof.kernel.rules import replace
from onnxproof.prover import indices
from onnxproof.prover.givens import relevant_givens
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import Poly, as_term, atoms, grouped, is_data, product, scaled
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


def stored_fact(search: Search, claim: Term, case: Case) -> Premises | None:
    """Shows a claim about stored tensors by a fact over their whole range, which the kernel evaluates."""
    values: dict[Term, Term] = {}  # For each variable of the fact, the index that it stands for in the claim.
    general, *conditions = _over_whole_axes(_over_remainders([claim, *case.conditions], values), values)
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


def choose_constant(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Solves an equation between constants for one that may be rounded. Only the first search does this."""
    unknowns, equation = search.unknowns, as_term(difference)
    involved = [t.data for t in subterms([equation]) if t.op == "read" and t.data in unknowns.uses]
    if not involved or is_data(equation):
        return None
    if search.ring.expand(unknowns.resolve(equation)):
        solutions = sorted(_solutions(search, difference), key=lambda solution: solution[0])
        barred = [
            s for s in solutions if s[1].data in unknowns.exact and not case.points.alike(s[1], s[2], tolerance=0)
        ]
        solutions = [solution for solution in solutions if solution not in barred]
        if barred and not solutions:
            raise GaveUp(f"{barred[0][1].data.label} is rounded, and reaches an operator that makes rounding matter")
        if not any(_define(search, read, value, case) for _, read, value in solutions):
            if any(map(unknowns.is_open, involved)) and not _is_linear(difference):
                return None
            unknowns.equations.append((difference, case))  # If the choices do not fit, all are solved for at once.
            return Progress({})
    unknowns.equations.append((difference, case))
    for use in involved:
        if use.stored.uniform is not None and unknowns.is_open(use):
            unknowns.keep(use)
    return Progress({})


def _is_linear(difference: Poly) -> bool:
    """Whether it is a sum of reads at several places of one tensor, and of other reads, with numbers for factors."""
    if any(len(monomial) > 1 for monomial in difference) or any(atom.op != "read" for atom in atoms(difference)):
        return False
    return len({atom.data for atom in atoms(difference)}) < len(atoms(difference))


def _solutions(search: Search, difference: Poly) -> Iterator[tuple[tuple[int, ...], Term, Term]]:
    """Each unknown read that can be isolated, with its value, and a rank: the likelier to be computed, the lower."""
    reads = [t for t in subterms(atoms(difference)) if t.op == "read" and t.data.kind == "constant_use"]
    for atom in atoms(difference):
        read = atom
        while read.op == "apply" and read.data in ("inv", "sqrt"):
            read = read.args[0]
        if read.op != "read" or not search.unknowns.is_open(read.data):
            continue
        powers = grouped(difference, partial(is_, atom))
        rest = powers.pop((), {})
        (power, coefficient), *more = powers.items()
        if more or len(power) > 2 or any(read.data in other.symbols for other in (*atoms(rest), *atoms(coefficient))):
            continue
        sign = 1 if next(iter(coefficient.values())) > 0 else -1
        value = as_term(scaled(rest, -sign)) * inverse(scaled(coefficient, sign))
        if len(power) == 2:
            value = apply("sqrt", value) * (1 if read.data.signs & POSITIVE else -1)
        while atom is not read:
            value, atom = inverse(search.ring.expand(value)) if atom.data == "inv" else value * value, atom.args[0]
        side = read.data.side
        on_its_side = sum(other.data.side == side for other in reads)
        size = prod(n.data for n in read.data.shape)
        # A folded constant has all the equation's indices, stands alone on its side, and is mostly the right model's.
        yield (-len(read.free), on_its_side, side == "left", sum(map(len, coefficient)), -size), read, value


def inverse(poly: Poly) -> Term:
    """1 over a polynomial. That of a single product is taken factor by factor."""
    if len(poly) != 1:
        return apply("inv", as_term(poly))
    ((monomial, coefficient),) = poly.items()
    inverses = (a.args[0] if a.op == "apply" and a.data == "inv" else apply("inv", a) for a in monomial)
    return product(inverses, 1 / coefficient)


def _define(search: Search, read: Term, value: Term, case: Case) -> bool:
    """Records that a read of a use has this value in this case, written over the use's own index."""
    use = read.data
    place = [
        var(f"j{axis}", n) if i.op == "var" else i
        for axis, (i, n) in enumerate(zip(axes(use.shape), use.shape, strict=True))
    ]
    index, conditions = list(read.args), list(case.conditions)
    for axis, i in enumerate(index):
        is_gathered = not only_stored(i) and any(part.op == "read" and part.args for part in subterms([i]))
        if i.op != "var" and is_gathered:  # An index that is data, such as a token id, can be any.
            value, *conditions = (replace(term, i, place[axis]) for term in (value, *conditions))
            index[axis] = place[axis]
    sought = list({v: None for i in index for v in subterms([i]) if v.op == "var" and v not in place})
    flat = [(flatten(index, use.shape), flatten(place, use.shape))]
    is_divided = any(part.op in ("div", "mod") for part in subterms(index))
    solved = indices.solve(sought, flat if is_divided else list(zip(index, place, strict=True)))
    if len(solved) < len(sought):
        return False
    covered = [equal(substitute(i, solved), j) for i, j in zip(index, place, strict=True)]
    if is_divided:
        covered = [equal(substitute(flat[0][0], solved), flat[0][1])]
    covered += [in_range(j, v.args[0]) for v, j in solved.items() if v.args[0].is_const]
    narrowing = (substitute(c, solved) for c in conditions)
    covered += [c for c in narrowing if c.free and c.free <= set(place) and only_stored(c)]
    chosen = search.unknowns.replacements()
    for part in [t for t in subterms([value]) if t.op == "read" and t.data in chosen and not t.free]:
        value = replace(value, part, substitute(chosen[part.data], _pairs(axes(part.data.shape), part.args)))
    standard = _pairs(place, axes(use.shape))
    where, value = all_of(covered), substitute(value, solved)
    if not (only_stored(value) and only_stored(where) and value.free | where.free <= set(place)):
        return False
    search.unknowns.define(use, substitute(where, standard), substitute(value, standard))
    for symbol in sorted(value.symbols - {use, *chosen}, key=lambda symbol: symbol.name):
        if search.unknowns.is_open(symbol):
            search.unknowns.keep(symbol)  # The value speaks of it as stored.
    return True


def _pairs(variables: tuple[Term, ...] | list[Term], values: tuple[Term, ...]) -> dict[Term, Term]:
    return {v: lift(x) for v, x in zip(variables, values, strict=True) if v.op == "var"}
