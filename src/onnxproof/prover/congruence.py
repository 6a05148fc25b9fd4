"""Moves that pair atoms which are equal because their parts are, and that split a difference into cases or parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import combinations

from onnxproof.algebra.rewriting import parts_at
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.terms import Term, const, subterms
from onnxproof.kernel.rules import body_of, replace
from onnxproof.prover.constants import only_stored, stored_fact
from onnxproof.prover.indices import fresh
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import (
    NOUGHT,
    ONE,
    Poly,
    atoms,
    grouped,
    is_call,
    is_data,
    terms_with,
)
from onnxproof.prover.search import Case, Progress, Rewritten, Search


def _head(atom: Term) -> object:
    """What two atoms must share to be compared part by part."""
    if atom.op == "read":
        return ("stored", atom.sort) if atom.data.kind in ("stored", "constant_use") else atom.data
    return atom.op, atom.data, atom.sort


def equal_pairs(
    search: Search, candidates: Iterable[Term], case: Case, may_pair: Callable[[Term, Term], bool] = lambda a, b: True
) -> dict[Term, Rewritten]:
    """For each atom that is shown to equal an earlier one, that one and why."""
    classes: dict[object, list[Term]] = {}
    found = {}
    for atom in candidates:
        earlier = classes.setdefault(_head(atom), [])
        for other in earlier:
            is_likely = case.points.alike(other, atom) and may_pair(other, atom)
            premises = _same(search, other, atom, case) if is_likely else None
            if premises is not None:
                found[atom] = other, premises
                break
        else:
            earlier.append(atom)
    return found


def _differ_in_scale(search: Search, difference: Poly, a: Term, b: Term) -> bool:
    """Whether two atoms with constants still to choose are multiplied by the same data, but by other constants.

    Then they only seem equal, because those are close: `Σ x·w` against `Σ x·w'` where `w'` is `w / sqrt(1 + ε)`.
    """
    if a.op != "sum" or search.unknowns.uses.isdisjoint(a.symbols | b.symbols):
        return False
    first = search.ring.substitute(terms_with(difference, a), {a: ONE})
    second = search.ring.substitute(terms_with(difference, b), {b: -ONE})
    return first != second and grouped(first, is_data).keys() == grouped(second, is_data).keys()


def merge_atoms(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts one atom for another that equals it part by part: `exp(a)` for `exp(b)`, once a = b is shown."""
    pairs = equal_pairs(search, atoms(difference), case, lambda a, b: not _differ_in_scale(search, difference, a, b))
    values = {atom: other for atom, (other, _) in pairs.items()}
    premises = tuple(use for _, why in pairs.values() for use in why)
    return Progress(search.ring.substitute(difference, values), premises) if pairs else None


def merge_mirrored(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts `-f(a)` for `f(-a)`, where f is odd and `f(a)` is met too."""
    odd = [atom for atom in atoms(difference) if is_call(atom, "erf", "atan")]
    for b, a in combinations(odd, 2):
        premises = search.equal(a.args[0], -b.args[0], case) if a.data == b.data else None
        if premises is not None:
            premises = search.lemma(equal(a, -b), case, (*premises, search.proof.axiom(f"{a.data}_odd", b.args[0])))
            return search.substituted(difference, {a: (-b, premises)})
    return None


def _same(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    key = ("same", a, b, case)
    if key in search.cache:
        return None
    found = _same_parts(search, a, b, case)
    if found is None:
        search.cache[key] = None
    return found


def _same_parts(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    if a.op == "sum":
        return same_sums(search, a, b, case)
    if a.op == "best":
        return _same_argmax(search, a, b, case)
    if a.op == "ite":
        condition = a.args[0]
        for other, (then, otherwise) in ((b.args[0], b.args[1:]), (~b.args[0], b.args[:0:-1])):
            steps = [(condition, other, case), (a.args[1], then, case.where(condition))]
            premises = _all_equal(search, [*steps, (a.args[2], otherwise, case.where(~condition))])
            if premises is not None:
                return search.lemma(equal(a, b), case, premises)
        return None
    if a.op == "read":
        premises = None
        if a.data is b.data:
            same_place = all_of(map(equal, a.args, b.args))
            premises = search.holds(same_place, case) if False not in case.points.truths(same_place) else None
        if premises is None and a.data.kind != "value" and case.points.alike(a, b, tolerance=0):
            premises = stored_fact(search, equal(a, b), case)
        return premises
    for args in (b.args, b.args[::-1]) if a.op in ("max", "min") else (b.args,):
        premises = _all_equal(search, [(x, y, case) for x, y in zip(a.args, args, strict=True)])
        if premises is not None:
            return search.lemma(equal(a, b), case, premises)
    return None


def _all_equal(search: Search, pairs: Sequence[tuple[Term, Term, Case]]) -> Premises | None:
    if not all(a is b or case.points.alike(a, b) for a, b, case in pairs):
        return None
    premises: Premises = ()
    for a, b, case in pairs:
        found = search.equal(a, b, case)
        if found is None:
            return None
        premises += found
    return premises


def shared_indices(totals: Sequence[Term], *avoid: Term) -> list[Term]:
    """Variables for as many outer sums as all the terms have over the same ranges."""
    variables: list[Term] = []
    inner = list(totals)
    while all(total.op == "sum" and total.args[0] is inner[0].args[0] for total in inner):
        variables.append(fresh(inner[0].args[0], *totals, *avoid, *variables))
        inner = [total.args[1] for total in inner]
    return variables


def same_sums(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    """Two sums over the same ranges are equal if their bodies are."""
    variables = shared_indices([a, b], case.guard)
    premises = _all_equal(search, [(body_of(a, variables), body_of(b, variables), case)]) if variables else None
    if premises is None:
        return None
    return (search.proof.add("linear", case.guard, NOUGHT, ONE, a, ONE, b, bound=variables, premises=premises),)


def _same_argmax(search: Search, a: Term, b: Term, case: Case) -> Premises | None:
    """Two argmaxes agree if they look at the same indices and rank them alike."""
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
    cited += [search.proof.add("best", a, b), search.proof.add("best", b, a)]
    return search.ask(equal(a, b), case, (*same_range, *cited))


def closed_parts(terms: Iterable[Term], op: str) -> list[Term]:
    """The subterms with this operation that depend on no enclosing binder, innermost first."""
    return [part for part in subterms(terms) if part.op == op and not part.loose_bound_depth][::-1]


def put(search: Search, difference: Poly, old: Term, new: Term, premises: Premises) -> Progress:
    """Puts `new` for `old` throughout the atoms, given premises for their being equal."""
    values = {atom: replace(atom, old, new) for atom in atoms(difference)}
    values = {atom: value for atom, value in values.items() if value is not atom}
    steps = tuple(search.proof.add("substitution", old, new, atom) for atom in values)
    return Progress(search.ring.substitute(difference, values), premises + steps)


def merge_argmaxes(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts one argmax for an equal one, at any depth: that of `2·x` is that of `x`."""
    pairs = equal_pairs(search, closed_parts(atoms(difference), "best"), case)
    if not pairs:
        return None
    argmax = next(iter(pairs))
    return put(search, difference, argmax, *pairs[argmax])


def uniform_reads(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Puts a number for a read of a stored tensor that always gives it, such as the diagonal of an identity block."""
    for part in subterms(atoms(difference), under_binders=False):
        if part.op != "read" or part.sort != "real" or part.data.kind == "value":
            continue
        values = case.points.values(part)
        if values is not None and values[0].size > 1 and values[0].min() == values[0].max():
            number = const(Fraction(float(values[0].min())), "real")
            premises = stored_fact(search, equal(part, number), case)
            if premises is not None:
                return put(search, difference, part, number, premises)
    return None


def simplify_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Takes the branch that the case decides."""
    values: dict[Term, Term] = {}
    premises: Premises = ()
    for atom in atoms(difference):
        decided = search.decide(atom.args[0], case) if atom.op == "ite" else None
        if decided is not None:
            values[atom] = atom.args[1 if decided[0] else 2]
            premises += decided[1]
    return Progress(search.ring.substitute(difference, values), premises) if values else None


def by_cases(search: Search, difference: Poly, condition: Term, case: Case) -> Progress | None:
    """Shows that the difference is 0 where the condition holds, and where it does not."""
    premises: Premises = ()
    for branch in (condition, ~condition):
        found = search.zero(difference, case.where(branch))
        if found is None:
            return None
        premises += found
    return Progress({}, premises)


def split_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Splits on the condition of the first if-then-else."""
    atom = next((atom for atom in atoms(difference) if atom.op == "ite"), None)
    if atom is None:
        return None
    condition = atom.args[0]
    if any(symbol.kind in ("stored", "constant_use") and symbol.shape for symbol in atom.symbols):
        # A fact about stored tensors can rest only on conditions of static indices, so those are split off first.
        static = [c for c in _conjuncts(condition) if only_stored(c) and c not in case.conditions]
        condition = all_of(static) if static else condition
    return by_cases(search, difference, condition, case)


def _conjuncts(condition: Term) -> list[Term]:
    return [part for arg in condition.args for part in _conjuncts(arg)] if condition.op == "and" else [condition]


def split_inner_branches(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Splits on a condition within a function's operand or a reduction's body."""
    if any(atom.op == "ite" for atom in atoms(difference)):
        return None
    inner = (part.args[0] for part in subterms(atoms(difference)) if part.op == "ite" and part.sort == "real")
    condition = next((c for c in inner if not c.loose_bound_depth), None)
    if condition is None:
        return None
    decided = search.decide(condition, case)
    if decided is None:
        return by_cases(search, difference, condition, case)
    return put(search, difference, condition, const(decided[0], "bool"), decided[1])
