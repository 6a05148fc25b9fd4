"""Moves that pair atoms which are equal because their parts are, and that split a difference into cases or parts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnxproof.algebra.rewriting import parts_at
from onnxproof.algebra.scalars import all_of, equal, ite
from onnxproof.algebra.terms import TRUE, Symbol, Term, const, subterms
from onnxproof.kernel.rules import body_of, replace
from onnxproof.prover.constants import only_stored, stored_fact
from onnxproof.prover.indices import fresh
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, ONE, Poly, as_term, atoms, common_factor, grouped, is_data, minus
from onnxproof.prover.search import Case, Progress, Search

_SYMMETRIES = {"erf": "erf_odd", "sin": "sin_odd", "atan": "atan_odd", "cos": "cos_even"}


def _head(atom: Term) -> object:
    if atom.op == "read":
        return ("stored", atom.sort) if atom.data.kind in ("stored", "constant_use") else atom.data
    return atom.op, atom.data, atom.sort


def equal_pairs(search: Search, candidates: Iterable[Term], case: Case) -> dict[Term, tuple[Term, Premises]]:
    """For each atom that is shown to equal an earlier one, that one and why."""
    classes: dict[object, list[Term]] = {}
    found = {}
    for atom in candidates:
        earlier = classes.setdefault(_head(atom), [])
        for other in earlier:
            support = _same(search, other, atom, case) if case.points.alike(other, atom) else None
            if support is not None:
                found[atom] = other, support
                break
        else:
            earlier.append(atom)
    return found


def merge_atoms(search: Search, difference: Poly, case: Case) -> Progress | None:
    pairs = equal_pairs(search, atoms(difference), case)
    values = {atom: other for atom, (other, _) in pairs.items()}
    return (
        Progress(search.ring.substitute(difference, values), sum((s for _, s in pairs.values()), ())) if pairs else None
    )


def merge_mirrored(search: Search, difference: Poly, case: Case) -> Progress | None:
    """f(-a) against f(a), for odd and even functions."""
    symmetric = [atom for atom in atoms(difference) if atom.op == "apply" and atom.data in _SYMMETRIES]
    for place, a in enumerate(symmetric):
        for b in symmetric[:place]:
            support = search.equal(a.args[0], -b.args[0], case) if a.data == b.data else None
            if support is not None:
                rest = search.ring.substitute(difference, {a: b if a.data == "cos" else -b})
                return Progress(rest, (*support, search.book.axiom(_SYMMETRIES[a.data], b.args[0])))
    return None


def _same(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    key = ("same", a, b, case)
    if key in search.remembered:
        return None
    found = _same_parts(search, a, b, case)
    if found is None:
        search.remembered[key] = None
    return found


def _same_parts(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    if a.op == "sum":
        return same_sums(search, a, b, case)
    if a.op == "best":
        return _same_best(search, a, b, case)
    if a.op == "ite":
        condition = a.args[0]
        for other, (then, otherwise) in ((b.args[0], b.args[1:]), (~b.args[0], b.args[:0:-1])):
            steps = [(condition, other, case), (a.args[1], then, case.where(condition))]
            support = _all_equal(search, [*steps, (a.args[2], otherwise, case.where(~condition))])
            if support is not None:
                return search.lemma(equal(a, b), case, support)
        return None
    if a.op == "read":
        support = None
        if a.data is b.data:
            same_place = all_of(map(equal, a.args, b.args))
            support = search.holds(same_place, case) if False not in case.points.truths(same_place) else None
        if support is None and a.data.kind != "value" and case.points.alike(a, b, tolerance=0):
            support = stored_fact(search, equal(a, b), case)
        return support
    for args in (b.args, b.args[::-1]) if a.op in ("max", "min") else (b.args,):
        support = _all_equal(search, [(x, y, case) for x, y in zip(a.args, args, strict=True)])
        if support is not None:
            return search.lemma(equal(a, b), case, support)
    return None


def _all_equal(search: Search, pairs: Sequence[tuple[Term, Term, Case]]) -> Premises | None:
    if not all(a is b or case.points.alike(a, b) for a, b, case in pairs):
        return None
    support: Premises = ()
    for a, b, case in pairs:
        found = search.equal(a, b, case)
        if found is None:
            return None
        support += found
    return support


def shared_indices(totals: Sequence[Term], *avoid: Term) -> list[Term]:
    """Variables for as many outer sums as all the terms have over the same ranges."""
    variables: list[Term] = []
    inner = list(totals)
    while all(total.op == "sum" and total.args[0] is inner[0].args[0] for total in inner):
        variables.append(fresh(inner[0].args[0], *totals, *avoid, *variables))
        inner = [total.args[1] for total in inner]
    return variables


def same_sums(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    variables = shared_indices([a, b], case.guard)
    support = _all_equal(search, [(body_of(a, variables), body_of(b, variables), case)]) if variables else None
    if support is None:
        return None
    return (search.book.add("linear", case.guard, NOUGHT, ONE, a, ONE, b, bound=variables, support=support),)


def _same_best(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    """Two searches agree if they look at the same indices and rank them alike."""
    same_range = search.equal(a.args[0], b.args[0], case)
    if same_range is None:
        return None
    k = fresh(a.args[0], a, b, case.guard)
    (guard, score), (other_guard, other_score) = parts_at(a, k), parts_at(b, k)
    same_guard = _all_equal(search, [(guard, other_guard, case)])
    if same_guard is None:
        return None
    facts = list(search.lemma(equal(guard, other_guard), case, same_guard))
    same_score = _all_equal(search, [(score, other_score, case.where(guard))])
    if same_score is not None:
        facts += search.lemma(equal(score, other_score), case.where(guard), same_score)
    cited = [fact.at({k: chosen}) for fact in facts for chosen in (a, b)]
    if same_score is None:
        j = fresh(a.args[0], a, b, case.guard, k)
        (second_guard, second), (_, other_second) = parts_at(a, j), parts_at(b, j)
        both = case.where(guard).where(second_guard)
        same_order = _all_equal(search, [(score <= second, other_score <= other_second, both)])
        if same_order is None:
            return None
        ranking = search.lemma(equal(score <= second, other_score <= other_second), both, same_order)
        cited += [fact.at(places) for fact in ranking for places in ({k: a, j: b}, {k: b, j: a})]
    cited += [search.book.add("best", a, b), search.book.add("best", b, a)]
    return search.ask(equal(a, b), case, (*same_range, *cited))


def closed_parts(terms: Iterable[Term], op: str) -> list[Term]:
    """The subterms with this operation that depend on no enclosing binder, innermost first."""
    return [part for part in subterms(terms) if part.op == op and not part.loose_bound_depth][::-1]


def _put(search: Search, difference: Poly, old: Term, new: Term, support: Premises) -> Progress:
    """Puts `new` for `old` throughout the atoms, given support for their being equal."""
    values = {atom: replace(atom, old, new) for atom in atoms(difference)}
    values = {atom: value for atom, value in values.items() if value is not atom}
    steps = tuple(search.book.add("substitution", old, new, atom) for atom in values)
    return Progress(search.ring.substitute(difference, values), support + steps)


def merge_searches(search: Search, difference: Poly, case: Case) -> Progress | None:
    for atom, (other, support) in equal_pairs(search, closed_parts(atoms(difference), "best"), case).items():
        return _put(search, difference, atom, other, support)
    return None


def settle_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Takes the branch that the case decides."""
    values: dict[Term, Term] = {}
    support: Premises = ()
    for atom in atoms(difference):
        decided = search.decide(atom.args[0], case) if atom.op == "ite" else None
        if decided is not None:
            values[atom] = atom.args[1 if decided[0] else 2]
            support += decided[1]
    return Progress(search.ring.substitute(difference, values), support) if values else None


def _by_cases(search: Search, difference: Poly, condition: Term, case: Case) -> Progress | None:
    support: Premises = ()
    for branch in (condition, ~condition):
        found = search.zero(difference, case.where(branch))
        if found is None:
            return None
        support += found
    return Progress({}, support)


def split_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    atom = next((atom for atom in atoms(difference) if atom.op == "ite"), None)
    if atom is None:
        return None
    condition = atom.args[0]
    if any(symbol.kind in ("stored", "constant_use") and symbol.shape for symbol in atom.symbols):
        # A fact about stored tensors can rest only on conditions of static indices, so those are split off first.
        static = [c for c in _conjuncts(condition) if only_stored(c) and c not in case.conditions]
        condition = all_of(static) if static else condition
    return _by_cases(search, difference, condition, case)


def _conjuncts(condition: Term) -> list[Term]:
    return [part for arg in condition.args for part in _conjuncts(arg)] if condition.op == "and" else [condition]


def split_inner_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The same for a condition within a function's operand or a reduction's body."""
    if any(atom.op == "ite" for atom in atoms(difference)):
        return None
    inner = (part.args[0] for part in subterms(atoms(difference)) if part.op == "ite" and part.sort == "real")
    condition = next((c for c in inner if not c.loose_bound_depth), None)
    if condition is None:
        return None
    decided = search.decide(condition, case)
    if decided is None:
        return _by_cases(search, difference, condition, case)
    return _put(search, difference, condition, const(decided[0], "bool"), decided[1])


def split_clamps(search: Search, difference: Poly, case: Case) -> Progress | None:
    """The same for a maximum or minimum within a function's operand."""
    calls = [atom for atom in atoms(difference) if atom.op == "apply"]
    inner = (part for part in subterms(calls, under_binders=False) if part.op in ("max", "min") and part.sort == "real")
    clamp = next(inner, None)
    if clamp is None:
        return None
    a, b = clamp.args
    chosen = ite(a <= b, b, a) if clamp.op == "max" else ite(a <= b, a, b)
    return _put(search, difference, clamp, chosen, search.lemma(equal(clamp, chosen), search.anywhere, ()))


def separate(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Shows that the constant coefficient of a product of data vanishes, or what multiplies a common factor."""
    rest, support = difference, Premises()
    # An equation with fewer constants to choose is solved first, since it may settle one of the next.
    unknowns = as_term(difference).symbols & search.unknowns.uses
    only_numbers = bool(unknowns) and all(use.stored and use.stored.uniform is not None for use in unknowns)
    groups = grouped(difference, lambda atom: is_data(atom) or (only_numbers and _varies(atom, unknowns))).items()
    for factors, coefficient in sorted(groups, key=lambda group: len(as_term(group[1]).symbols & search.unknowns.uses)):
        if coefficient != difference and case.vanishes(coefficient):
            found = search.zero(coefficient, case)
            if found is not None:
                part = search.ring.times({factors: const(1, "real").data}, coefficient)
                rest, support = minus(rest, part), support + _times(search, coefficient, factors, found)
    if rest != difference:
        return Progress(rest, support)
    factors, quotient = common_factor(difference)
    found = search.zero(quotient, case) if factors and () not in (quotient if len(quotient) == 1 else ()) else None
    return None if found is None else Progress({}, _times(search, quotient, factors, found))


def _varies(atom: Term, unknowns: frozenset[Symbol]) -> bool:
    return bool(atom.free) and atom.symbols.isdisjoint(unknowns)


def _times(search: Search, zero: Poly, factors: Sequence[Term], support: Premises) -> Premises:
    cofactor = as_term({tuple(factors): ONE.data})
    if cofactor is ONE or equal(as_term(zero), NOUGHT) is TRUE:
        return support
    return (*support, search.book.axiom("multiple", as_term(zero), NOUGHT, cofactor))
