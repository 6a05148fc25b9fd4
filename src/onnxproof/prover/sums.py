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
from onnxproof.goals.limits import MOST_ORDERINGS, MOST_PAIRINGS, MOST_TARGET_SUMS
from onnxproof.kernel.rules import MOST_UNROLLED, body_of, reindexed
from onnxproof.prover import indices
from onnxproof.prover.congruence import shared_indices
from onnxproof.prover.functions import normal_form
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
from onnxproof.prover.search import Case, Progress, Rewritten, Search


def _is_data_sum(atom: Term) -> bool:
    return atom.op == "sum" and is_data(atom)


def cancel_over(
    search: Search, parts: Sequence[tuple[Term, Term]], variables: Sequence[Term], case: Case
) -> Instance | None:
    """Shows that a linear combination of sums is 0, since that of their bodies is."""
    (lead, first), *others = parts
    bodies = sum((-c * body_of(total, variables) for c, total in others), NOUGHT)
    premises = search.equal(lead * body_of(first, variables), bodies, case)
    if premises is None:
        return None
    pairs = [term for c, total in others for term in (-c, total)]
    return search.proof.add("linear", case.guard, NOUGHT, lead, first, *pairs, bound=variables, premises=premises)


def combine_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Drops sums over the same range whose bodies cancel as they stand: `s·Σ x·w - Σ x·w'`."""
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
    if ("split", total) not in search.cache:
        search.cache["split", total] = None
        k = indices.fresh(total.args[0], total)
        (body,) = parts_at(total, k)
        plain = _with_indicators(search, body)
        poly, premises = normal_form(search, plain)
        premises += search.lemma(equal(body, plain), search.anywhere, ())
        groups = grouped(poly, lambda atom: k in atom.free)
        rest = as_term(groups.pop((), {}))
        parts = [(as_term(coefficient), sum_over([k], product(factors))) for factors, coefficient in groups.items()]
        value = sum((c * part for c, part in parts), to_real(maximum(k.args[0], 0)) * rest)
        if value is not total:
            for _, part in parts:
                search.cache.setdefault(("split", part), None)
            pairs = [term for pair in parts for term in pair]
            lemma = search.proof.add("linear", TRUE, rest, ONE, total, *pairs, bound=[k], premises=premises)
            search.cache["split", total] = value, (lemma,)
    found: Rewritten | None = search.cache["split", total]
    return found


def split_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Splits each sum over data, or if there is none each sum of constants: `Σ c·(a + b)` is `c·Σ a + c·Σ b`."""
    totals = [atom for atom in atoms(difference) if atom.op == "sum"]
    totals = list(filter(is_data, totals)) or totals
    found = {total: result for total in totals if (result := split_sum(search, total)) is not None}
    return search.substituted(difference, found) if found else None


@dataclass(frozen=True)
class _Piece:
    """A term of the difference, with all its sums moved to the front: Σ variables: if condition then Π factors."""

    monomial: Monomial
    coefficient: Fraction
    variables: tuple[Term, ...]
    condition: Term
    factors: Monomial
    premises: Premises

    @property
    def data(self) -> Monomial:
        return tuple(filter(is_data, self.factors))

    @property
    def data_variables(self) -> list[Term]:
        """The variables on which the data depend."""
        return [v for v in self.variables if any(v in atom.free for atom in self.data)]

    @property
    def total(self) -> Term:
        return sum_over(self.variables, ite(self.condition, product(self.factors), NOUGHT))


def _to_front(search: Search, monomial: Monomial, avoid: Sequence[Term]) -> _Piece:
    """Moves every factor under the sums: `c·Σ[k] a·Σ[l] b` is `Σ[k] Σ[l] c·a·b`."""
    total = next(filter(_is_data_sum, monomial), None)
    if total is not None:
        k = indices.fresh(total.args[0], *monomial, *avoid)
        body = search.ring.expand(parts_at(total, k)[0])
        if len(body) == 1 and 1 in body.values():
            others = list(monomial)
            others.remove(total)
            inner = _to_front(search, search.ring.monomial([*others, *next(iter(body))]), [*avoid, k])
            terms = (TRUE, NOUGHT, product(others), total, ONE, sum_over([k], inner.total))
            lemma = search.proof.add("linear", *terms, bound=[k], premises=inner.premises)
            return _Piece(monomial, Fraction(1), (k, *inner.variables), inner.condition, inner.factors, (lemma,))
    indicators, factors = partition(monomial, _is_indicator)
    condition = all_of(a.args[0] if a.args[1] is ONE else ~a.args[0] for a in indicators)
    return _Piece(monomial, Fraction(1), (), condition, factors, ())


def _kind(atom: Term) -> tuple[str, ...]:
    """An atom's operation and the tensors that it reads, whatever the indices."""
    return atom.op, *sorted(symbol.name for symbol in atom.symbols if symbol.kind == "value")


def _pairings(first: Monomial, second: Monomial) -> Iterator[list[tuple[Term, Term]]]:
    candidates = (list(zip(first, arranged, strict=True)) for arranged in islice(permutations(second), MOST_ORDERINGS))
    return islice((pairs for pairs in candidates if all(_kind(a) == _kind(b) for a, b in pairs)), MOST_PAIRINGS)


def _embeddings(search: Search, piece: _Piece, space: Sequence[Term], data: Monomial, case: Case) -> Iterator[Instance]:
    """Ways of re-indexing a piece over `space`, after which it holds the same elements of data as `data` does."""
    idle = [v for v in piece.variables if v not in piece.data_variables]
    for pairs in _pairings(piece.data, data):
        found = [indices.read_equations(a, b) for a, b in pairs]
        equations = [equation for some in found for equation in some or ()]
        yield from _embedding(search, piece, space, equations, idle, case)
        if crowded := indices.underdetermined(piece.data_variables, equations):
            yield from _embedding(search, piece, space, equations, idle + crowded, case)


def _embedding(
    search: Search,
    piece: _Piece,
    space: Sequence[Term],
    equations: Sequence[indices.Equation],
    kept: Sequence[Term],
    case: Case,
) -> Iterator[Instance]:
    """One re-indexing, if there is one. The `kept` variables stay, as inner sums, and the equations give the others."""
    taken = (*piece.variables, *space, *piece.monomial, *(b for _, b in equations), case.guard)
    spare = indices.fresh_for((v.args[0] for v in kept), *taken)
    renamed = dict(zip(kept, spare, strict=True))
    sought = [v for v in piece.variables if v not in kept]
    backward = indices.solve(sought, [(substitute(a, renamed), b) for a, b in equations]) | renamed
    forward = indices.solve(space, [(b, a) for a, b in equations]) | dict(zip(spare, kept, strict=True))
    onto = [*space, *spare]
    if len(backward) < len(piece.variables) or len(forward) < len(onto):
        return
    within = case.where(piece.condition)
    returns = all_of(in_range(forward[v], v.args[0]) for v in onto)
    returns &= all_of(equal(substitute(backward[u], forward), u) for u in piece.variables)
    same_data = all_of(equal(a, substitute(b, forward)) for a, b in equations)
    premises = None if False in within.points.truths(returns & same_data) else search.holds(returns, within)
    if premises is not None:
        maps = [*(backward[u] for u in piece.variables), *(forward[v] for v in onto)]
        terms = (case.guard, piece.condition, product(piece.factors), *maps)
        yield search.proof.add("reindex", *terms, bound=piece.variables, onto=onto, premises=premises)


def align_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Brings the terms that hold the same data under one sum, in which their coefficients must cancel."""
    if not any(map(_is_data_sum, atoms(difference))):
        return None
    avoid = [case.guard, *atoms(difference)]
    groups: dict[object, list[_Piece]] = {}
    for monomial, coefficient in difference.items():
        front = _to_front(search, monomial, avoid)
        piece = _Piece(monomial, coefficient, front.variables, front.condition, front.factors, front.premises)
        groups.setdefault(tuple(sorted(map(_kind, piece.data))), []).append(piece)
    rest, premises = difference, Premises()
    for pieces in groups.values():
        widest = sorted(
            pieces, key=lambda p: (-len(p.data_variables), -sum(bounds(v.args[0])[1] for v in p.data_variables))
        )
        for target in widest[:MOST_TARGET_SUMS]:
            waiting = [piece for piece in pieces if piece.monomial in rest]
            if target not in waiting or not target.data_variables:
                continue
            found = _cancel_onto(search, target, waiting, avoid, case)
            if found is not None:
                rest, premises = minus(rest, found[0]), premises + found[1]
    return Progress(rest, premises)


def _cancel_onto(
    search: Search, target: _Piece, pieces: Sequence[_Piece], avoid: Sequence[Term], case: Case
) -> tuple[Poly, Premises] | None:
    """The pieces that cancel once all are re-indexed onto the target's variables, and why."""
    taken = [*avoid, *(v for piece in pieces for v in piece.variables)]
    space = indices.fresh_for((v.args[0] for v in target.data_variables), *taken)
    renamed = dict(zip(target.data_variables, space, strict=True))
    data = tuple(substitute(atom, renamed) for atom in target.data)
    embedded = {piece: next(_embeddings(search, piece, space, data, case), None) for piece in pieces}
    chosen = {piece: use for piece, use in embedded.items() if use is not None}
    part = {piece.monomial: piece.coefficient for piece in chosen}
    if not part or not case.vanishes(part):
        return None
    totals = {piece: reindexed(use.derived.lemma) for piece, use in chosen.items()}
    parts = [(product((), piece.coefficient), total) for piece, total in totals.items() if total is not NOUGHT]
    found = cancel_over(search, parts, space, case) if parts else None
    if parts and found is None:
        return None
    premises = Premises([found] if found else [])
    for piece, use in chosen.items():
        premises += search.lemma(equal(product(piece.monomial), totals[piece]), case, (*piece.premises, use))
    return part, search.lemma(equal(as_term(part), NOUGHT), case, premises)


def unroll_sums(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The last resort, where it is allowed: writes out every sum of a fixed length."""
    short = [a for a in atoms(difference) if a.op == "sum" and a.args[0].is_const and a.args[0].data <= MOST_UNROLLED]
    if not search.unroll or not short:
        return None
    values = {a: sum((parts_at(a, lift(k))[0] for k in range(a.args[0].data)), NOUGHT) for a in short}
    return Progress(search.ring.substitute(difference, values), tuple(search.proof.add("unroll_sum", a) for a in short))
