"""Solves an equation between constants for the exact value of one that is stored rounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from operator import is_

from onnxproof.algebra.layout import flatten
from onnxproof.algebra.rewriting import at, axes, substitute
from onnxproof.algebra.scalars import all_of, apply, equal, in_range
from onnxproof.algebra.terms import POSITIVE, Term, subterms, var
from onnxproof.goals.attempt import ROUNDING_MATTERS
from onnxproof.goals.effort import GaveUp
from onnxproof.kernel.rules import replace
from onnxproof.prover import indices
from onnxproof.prover.constants import only_stored
from onnxproof.prover.ring import Poly, as_term, atoms, grouped, is_data, product, scaled
from onnxproof.prover.search import Case, Progress, Search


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
            raise GaveUp(f"{barred[0][1].data.label} {ROUNDING_MATTERS}")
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


def _inverted(
    index: Sequence[Term], place: Sequence[Term], shape: Sequence[Term]
) -> tuple[dict[Term, Term], Term] | None:
    """Values for the variables of an index that make it a given place, and the condition under which they do.

    For the index `k + 8` with `k < 4`, and the place `j`, that is `k = j - 8`, where `8 ≤ j < 12`.
    """
    sought = list({v: None for i in index for v in subterms([i]) if v.op == "var" and v not in place})
    equations = list(zip(index, place, strict=True))
    if any(part.op in ("div", "mod") for part in subterms(index)):  # A reshape, which the flat offset undoes.
        equations = [(flatten(index, shape), flatten(place, shape))]
    solved = indices.solve(sought, equations)
    if len(solved) < len(sought):
        return None
    reached = [equal(substitute(i, solved), j) for i, j in equations]
    return solved, all_of([*reached, *(in_range(j, v.args[0]) for v, j in solved.items() if v.args[0].is_const)])


def _define(search: Search, read: Term, value: Term, case: Case) -> bool:
    """Records that a read of a use has this value in this case. Tells whether that can be said of the use alone."""
    use, standard = read.data, axes(read.data.shape)
    place = [var(f"j{axis}", i.args[0]) if i.op == "var" else i for axis, i in enumerate(standard)]
    index, conditions = list(read.args), list(case.conditions)
    for axis, i in enumerate(index):
        is_gathered = not only_stored(i) and any(part.op == "read" and part.args for part in subterms([i]))
        if i.op != "var" and is_gathered:  # An index that is data, such as a token id, can be any.
            value, *conditions = (replace(term, i, place[axis]) for term in (value, *conditions))
            index[axis] = place[axis]
    found = _inverted(index, place, use.shape)
    if found is None:
        return False
    solved, where = found
    for condition in (substitute(c, solved) for c in conditions):
        if condition.free and condition.free <= set(place) and only_stored(condition):
            where &= condition
    chosen = search.unknowns.replacements()
    for part in [t for t in subterms([value]) if t.op == "read" and t.data in chosen and not t.free]:
        value = replace(value, part, at(chosen[part.data], part.data.shape, part.args))
    value = substitute(value, solved)
    if not (only_stored(value) and only_stored(where) and value.free | where.free <= set(place)):
        return False
    renamed = {j: i for j, i in zip(place, standard, strict=True) if j.op == "var"}
    search.unknowns.define(use, substitute(where, renamed), substitute(value, renamed))
    for symbol in sorted(value.symbols - {use, *chosen}, key=lambda symbol: symbol.name):
        if search.unknowns.is_open(symbol):
            search.unknowns.keep(symbol)  # The value speaks of it as stored.
    return True
