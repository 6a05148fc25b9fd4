"""Moves on sums: combine them over a common index, split them into products, and re-index one onto another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, permutations

from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.rewriting import parts_at, substitute, sum_over
from onnxproof.algebra.scalars import all_of, equal, in_range, ite, maximum, to_real
from onnxproof.algebra.terms import TRUE, Term, lift
from onnxproof.kernel.rules import MOST_UNROLLED, body_of, reindexed
from onnxproof.prover import indices
from onnxproof.prover.congruence import shared_indices
from onnxproof.prover.functions import Rewritten, normal_form
from onnxproof.prover.proof_builder import Instance, Premises
from onnxproof.prover.ring import (
    NOUGHT,
    ONE,
    Monomial,
    Poly,
    as_term,
    atoms,
    grouped,
    is_data,
    minus,
    partition,
    product,
)
from onnxproof.prover.search import Case, Progress, Search

_MOST_PAIRINGS = 24


def _is_data_sum(atom: Term) -> bool:
    return atom.op == "sum" and is_data(atom)


def cancel_over(
    search: Search, parts: Sequence[tuple[Term, Term]], variables: Sequence[Term], case: Case
) -> Instance | None:
    """Shows that a linear combination of sums is 0, since that of their bodies is."""
    (lead, first), *others = parts
    bodies = sum((-c * body_of(total, variables) for c, total in others), NOUGHT)
    support = search.equal(lead * body_of(first, variables), bodies, case)
    if support is None:
        return None
    pairs = [term for c, total in others for term in (-c, total)]
    return search.book.add("linear", case.guard, NOUGHT, lead, first, *pairs, bound=variables, support=support)


def combine_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Sums over the same range whose bodies cancel as they stand."""
    is_sum = _is_data_sum if any(map(_is_data_sum, atoms(difference))) else lambda atom: atom.op == "sum"
    groups = grouped(difference, is_sum)
    rest = groups.pop((), {})
    if not groups or any(len(totals) > 1 for totals in groups) or not case.vanishes(minus(difference, rest)):
        return None
    parts = [(as_term(coefficient), total) for (total,), coefficient in groups.items()]
    variables = shared_indices([total for _, total in parts], case.guard, as_term(difference))
    found = cancel_over(search, parts, variables, case) if variables else None
    return None if found is None else Progress(rest, (found,))


def _indicator(condition: Term) -> Term:
    return product(map(_indicator, condition.args)) if condition.op == "and" else ite(condition, ONE, NOUGHT)


def _is_indicator(atom: Term) -> bool:
    return atom.op == "ite" and {*atom.args[1:]} == {ONE, NOUGHT} and not is_data(atom)


def _with_indicators(search: Search, term: Term) -> Term:
    """Writes each choice between data, that indices make, as a sum of products with 0 or 1."""
    poly = search.ring.expand(term)
    values = {}
    for atom in atoms(poly):
        if atom.op == "ite" and is_data(atom) and not is_data(atom.args[0]):
            condition, a, b = atom.args
            values[atom] = _indicator(condition) * _with_indicators(search, a)
            values[atom] += _indicator(~condition) * _with_indicators(search, b)
    return as_term(search.ring.substitute(poly, values)) if values else term


def split_sum(search: Search, total: Term) -> Rewritten | None:
    """A sum as a combination of sums of single products, from which all that can be has been pulled out."""
    if ("split", total) not in search.remembered:
        search.remembered["split", total] = None
        k = indices.fresh(total.args[0], total)
        (body,) = parts_at(total, k)
        plain = _with_indicators(search, body)
        poly, support = normal_form(search, plain)
        support += search.lemma(equal(body, plain), search.anywhere, ())
        groups = grouped(poly, lambda atom: k in atom.free)
        rest = as_term(groups.pop((), {}))
        parts = [(as_term(coefficient), sum_over([k], product(factors))) for factors, coefficient in groups.items()]
        value = sum((c * part for c, part in parts), to_real(maximum(k.args[0], 0)) * rest)
        if value is not total:
            for _, part in parts:
                search.remembered.setdefault(("split", part), None)
            pairs = [term for pair in parts for term in pair]
            lemma = search.book.add("linear", TRUE, rest, ONE, total, *pairs, bound=[k], support=support)
            search.remembered["split", total] = value, (lemma,)
    found: Rewritten | None = search.remembered["split", total]
    return found


def split_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    totals = [atom for atom in atoms(difference) if _is_data_sum(atom)] or [
        a for a in atoms(difference) if a.op == "sum"
    ]
    found = {total: result for total in totals if (result := split_sum(search, total)) is not None}
    values = {atom: value for atom, (value, _) in found.items()}
    return (
        Progress(search.ring.substitute(difference, values), sum((s for _, s in found.values()), ())) if found else None
    )


@dataclass(frozen=True)
class _Piece:
    """A term of the difference, with all its sums moved to the front: Σ variables: if support then Π factors."""

    monomial: Monomial
    coefficient: Fraction
    variables: tuple[Term, ...]
    support: Term
    factors: Monomial
    why: Premises

    @property
    def data(self) -> Monomial:
        return tuple(filter(is_data, self.factors))

    @property
    def driving(self) -> list[Term]:
        """The variables on which the data depend."""
        return [v for v in self.variables if any(v in atom.free for atom in self.data)]

    @property
    def total(self) -> Term:
        return sum_over(self.variables, ite(self.support, product(self.factors), NOUGHT))


def _to_front(search: Search, monomial: Monomial, avoid: Sequence[Term]) -> _Piece:
    total = next(filter(_is_data_sum, monomial), None)
    if total is not None:
        k = indices.fresh(total.args[0], *monomial, *avoid)
        body = search.ring.expand(parts_at(total, k)[0])
        if len(body) == 1 and 1 in body.values():
            others = list(monomial)
            others.remove(total)
            inner = _to_front(search, search.ring.monomial([*others, *next(iter(body))]), [*avoid, k])
            terms = (TRUE, NOUGHT, product(others), total, ONE, sum_over([k], inner.total))
            lemma = search.book.add("linear", *terms, bound=[k], support=inner.why)
            return _Piece(monomial, Fraction(1), (k, *inner.variables), inner.support, inner.factors, (lemma,))
    indicators, factors = partition(monomial, _is_indicator)
    support = all_of(a.args[0] if a.args[1] is ONE else ~a.args[0] for a in indicators)
    return _Piece(monomial, Fraction(1), (), support, factors, ())


def _kind(atom: Term) -> tuple[str, ...]:
    return atom.op, *sorted(symbol.name for symbol in atom.symbols if symbol.kind == "value")


def _pairings(first: Monomial, second: Monomial) -> Iterator[list[tuple[Term, Term]]]:
    candidates = (list(zip(first, arranged, strict=True)) for arranged in islice(permutations(second), 720))
    return islice((pairs for pairs in candidates if all(_kind(a) == _kind(b) for a, b in pairs)), _MOST_PAIRINGS)


def _embeddings(search: Search, piece: _Piece, space: Sequence[Term], data: Monomial, case: Case) -> Iterator[Instance]:
    """Ways of re-indexing a piece over `space`, after which it holds the same elements of data as `data` does."""
    idle = [v for v in piece.variables if v not in piece.driving]
    for pairs in _pairings(piece.data, data):
        found = [indices.read_equations(a, b) for a, b in pairs]
        equations = [equation for some in found for equation in some or ()]
        yield from _embedding(search, piece, space, equations, idle, case)
        if crowded := indices.crowded(piece.driving, equations):
            yield from _embedding(search, piece, space, equations, idle + crowded, case)


def _embedding(
    search: Search,
    piece: _Piece,
    space: Sequence[Term],
    equations: Sequence[indices.Equation],
    kept: Sequence[Term],
    case: Case,
) -> Iterator[Instance]:
    """The `kept` variables stay, as inner sums. The equations give the others."""
    taken = (*piece.variables, *space, *piece.monomial, *(b for _, b in equations), case.guard)
    spare = indices.fresh_for((v.args[0] for v in kept), *taken)
    renamed = dict(zip(kept, spare, strict=True))
    sought = [v for v in piece.variables if v not in kept]
    backward = indices.solve(sought, [(substitute(a, renamed), b) for a, b in equations]) | renamed
    forward = indices.solve(space, [(b, a) for a, b in equations]) | dict(zip(spare, kept, strict=True))
    onto = [*space, *spare]
    if len(backward) < len(piece.variables) or len(forward) < len(onto):
        return
    within = case.where(piece.support)
    returns = all_of(in_range(forward[v], v.args[0]) for v in onto)
    returns &= all_of(equal(substitute(backward[u], forward), u) for u in piece.variables)
    same_data = all_of(equal(a, substitute(b, forward)) for a, b in equations)
    support = None if False in within.points.truths(returns & same_data) else search.holds(returns, within)
    if support is not None:
        maps = [*(backward[u] for u in piece.variables), *(forward[v] for v in onto)]
        terms = (case.guard, piece.support, product(piece.factors), *maps)
        yield search.book.add("reindex", *terms, bound=piece.variables, onto=onto, support=support)


def align_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Brings the terms that hold the same data under one sum, in which their coefficients must cancel."""
    if not any(map(_is_data_sum, atoms(difference))):
        return None
    avoid = [case.guard, *atoms(difference)]
    groups: dict[object, list[_Piece]] = {}
    for monomial, coefficient in difference.items():
        front = _to_front(search, monomial, avoid)
        piece = _Piece(monomial, coefficient, front.variables, front.support, front.factors, front.why)
        groups.setdefault(tuple(sorted(map(_kind, piece.data))), []).append(piece)
    rest, support = difference, Premises()
    for pieces in groups.values():
        widest = sorted(pieces, key=lambda p: (-len(p.driving), -sum(bounds(v.args[0])[1] for v in p.driving)))
        for model in widest[:4]:
            waiting = [piece for piece in pieces if piece.monomial in rest]
            found = _cancel_around(search, model, waiting, avoid, case) if model in waiting and model.driving else None
            if found is not None:
                rest, support = minus(rest, found[0]), support + found[1]
    return Progress(rest, support)


def _cancel_around(
    search: Search, model: _Piece, pieces: Sequence[_Piece], avoid: Sequence[Term], case: Case
) -> tuple[Poly, Premises] | None:
    taken = [*avoid, *(v for piece in pieces for v in piece.variables)]
    space = indices.fresh_for((v.args[0] for v in model.driving), *taken)
    renamed = dict(zip(model.driving, space, strict=True))
    data = tuple(substitute(atom, renamed) for atom in model.data)
    embedded = {piece: next(_embeddings(search, piece, space, data, case), None) for piece in pieces}
    chosen = {piece: use for piece, use in embedded.items() if use is not None}
    part = {piece.monomial: piece.coefficient for piece in chosen}
    if not part or not case.vanishes(part):
        return None
    totals = {piece: reindexed(use.entry.lemma) for piece, use in chosen.items()}
    parts = [(product((), piece.coefficient), total) for piece, total in totals.items() if total is not NOUGHT]
    found = cancel_over(search, parts, space, case) if parts else None
    if parts and found is None:
        return None
    support = Premises([found] if found else [])
    for piece, use in chosen.items():
        support += search.lemma(equal(product(piece.monomial), totals[piece]), case, (*piece.why, use))
    return part, search.lemma(equal(as_term(part), NOUGHT), case, support)


def unroll_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    short = [a for a in atoms(difference) if a.op == "sum" and a.args[0].is_const and a.args[0].data <= MOST_UNROLLED]
    if not search.unroll or not short:
        return None
    values = {a: sum((parts_at(a, lift(k))[0] for k in range(a.args[0].data)), NOUGHT) for a in short}
    return Progress(search.ring.substitute(difference, values), tuple(search.book.add("unroll_sum", a) for a in short))
