"""Solves for several rounded constants at once, where choosing them one by one leaves an equation false.

Winograd's four filter values, say, must satisfy eight equations in the three taps. Each equation is written out at
every value of its short indices. That leaves a linear system in a few slices of each tensor, which sympy solves.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from onnxproof.algebra.rewriting import Rewriter, axes, parts_at, substitute, unfolder
from onnxproof.algebra.scalars import all_of, equal, ite
from onnxproof.algebra.terms import Symbol, Term, lift, order, read, subterms, var
from onnxproof.goals import limits
from onnxproof.kernel.allowance import check_rounding
from onnxproof.kernel.steps import Refused
from onnxproof.prover.ring import NOUGHT, Monomial, Poly, as_term, is_data, product
from onnxproof.prover.search import Case, Search
from onnxproof.prover.tables import exact_table
from onnxproof.prover.unknowns import resolver

Equation = tuple[Poly, Case]
Axis = tuple[Symbol, int]


def chosen_constants(search: Search) -> dict[Symbol, Term]:
    """The exact values for the constants of a first search that has ended."""
    chosen, equations = search.unknowns.replacements(), search.unknowns.equations
    unsolved = _unsolved(equations, chosen)
    if not unsolved:
        return chosen
    linked = _linked(search, unsolved, equations)
    uses = sorted({use for equation in linked for use in _uses(search, equation)}, key=lambda use: use.name)
    kept = {use: value for use, value in chosen.items() if use not in uses}
    tables = {use: exact for use in uses if (exact := exact_table(search, use)) is not None}
    # A weight of simple numbers looks like a table, so the second try takes none for one.
    for known in [tables, {}] if tables else [tables]:
        rows = _rows(search, linked, known)
        if rows is None:
            continue
        for side in ("right", "left"):
            solved = known | _solve(rows, side)
            if not _unsolved(linked, kept | solved) and _are_roundings(search, solved):
                return kept | solved
    return chosen


def _unsolved(equations: Sequence[Equation], chosen: Mapping[Symbol, Term]) -> list[Equation]:
    resolve = resolver(chosen)
    return [
        (poly, case)
        for poly, case in equations
        if not case.points.cancel([resolve(product(m, c)) for m, c in poly.items()], limits.SOLVED_TOLERANCE)
    ]


def _are_roundings(search: Search, solved: Mapping[Symbol, Term]) -> bool:
    try:
        for use, exact in solved.items():
            check_rounding(use, exact, search.kernel.solver.check_time)
    except Refused:
        return False
    return True


def _uses(search: Search, equation: Equation) -> frozenset[Symbol]:
    return as_term(equation[0]).symbols & search.unknowns.uses


def _linked(search: Search, some: list[Equation], equations: Sequence[Equation]) -> list[Equation]:
    """The equations that share a constant with some, or with one that does, and so on."""
    uses = {use for equation in some for use in _uses(search, equation)}
    more = [equation for equation in equations if not uses.isdisjoint(_uses(search, equation))]
    return _linked(search, more, equations) if len(more) > len(some) else some


def _without_short_sums(term: Term) -> Term:
    def write_out(part: Term) -> Term:
        is_short = part.op == "sum" and part.args[0].is_const and part.args[0].data <= limits.LONGEST_TABLE_AXIS
        if not is_short or part.loose_bound_depth:
            return part
        return sum((rewrite(parts_at(part, lift(k))[0]) for k in range(part.args[0].data)), NOUGHT)

    rewrite = Rewriter(write_out, skip=lambda part: part.sort != "real")
    return rewrite(term)


def _places(term: Term) -> Iterator[tuple[Axis, Term]]:
    """Each axis of a tensor that the term reads, with the index there."""
    for part in subterms([term]):
        if part.op == "read":
            yield from (((part.data, axis), index) for axis, index in enumerate(part.args))


def _rows(search: Search, equations: Sequence[Equation], tables: Mapping[Symbol, Term]) -> list[Poly] | None:
    """The equations at each value of their short indices. A variable over whole axes stays, under one name."""
    terms = [_without_short_sums(unfolder(tables.get)(as_term(poly))) for poly, _ in equations]
    sliced = {axis for term in terms for axis, index in _places(term) if index.op not in ("var", "bound")}
    names: dict[Axis, Term] = {}
    rows: dict[Term, None] = {}
    for term, (_, case) in zip(terms, equations, strict=True):
        short = {v for condition in case.conditions if not is_data(condition) for v in condition.free}
        for axis, index in _places(term):
            if axis in sliced or (axis[0].kind == "stored" and exact_table(search, axis[0]) is not None):
                short |= index.free
        renamed = {}
        for variable in sorted(term.free - short, key=order):
            own = [axis for axis, index in _places(term) if index is variable]
            name = next((names[axis] for axis in own if axis in names), var(f"w{len(names)}", variable.args[0]))
            names |= dict.fromkeys(own, name)
            renamed[variable] = name
        varied = sorted(term.free & short, key=order)
        for values in case.points.assignments(varied):
            rows[substitute(term, renamed | dict(zip(varied, map(lift, values), strict=True)))] = None
        if len(rows) > limits.MOST_LINEAR_EQUATIONS:
            return None
    return [poly for row in rows if (poly := search.ring.expand(row))]


def _is_slice(monomial: Monomial) -> bool:
    """Whether it is one read of a constant, at fixed indices and distinct variables."""
    if len(monomial) != 1 or monomial[0].op != "read" or monomial[0].data.kind != "constant_use":
        return False
    varying = [index for index in monomial[0].args if not index.is_const]
    return len(varying) == len(monomial[0].free) and all(index.op == "var" for index in varying)


def _solve(rows: Sequence[Poly], side: str) -> dict[Symbol, Term]:
    """Gaussian elimination, with a column for each product. It solves for the slices of one side's constants first."""
    from sympy import QQ
    from sympy.polys.matrices import DomainMatrix

    products = dict.fromkeys(monomial for row in rows for monomial in row)
    columns = sorted(products, key=lambda m: (not _is_slice(m), _is_slice(m) and m[0].data.side != side))
    number = {monomial: place for place, monomial in enumerate(columns)}
    entries = {i: {number[m]: QQ(c.numerator, c.denominator) for m, c in row.items()} for i, row in enumerate(rows)}
    reduced, pivots = DomainMatrix(entries, (len(rows), len(columns)), QQ).rref()
    solved: dict[Symbol, Term] = {}
    for i, row in sorted(reduced.to_dod().items()):
        if not _is_slice(columns[pivots[i]]):
            continue
        (unknown,) = columns[pivots[i]]
        others = {columns[j]: -Fraction(int(c.numerator), int(c.denominator)) for j, c in sorted(row.items())}
        del others[columns[pivots[i]]]
        use, standard = unknown.data, axes(unknown.data.shape)
        places = list(zip(unknown.args, standard, strict=True))
        if as_term(others).free <= unknown.free:
            value = substitute(as_term(others), {index: axis for index, axis in places if not index.is_const})
            where = all_of(equal(axis, index) for index, axis in places if index.is_const)
            solved[use] = ite(where, value, solved.get(use, read(use, standard)))
    return solved
