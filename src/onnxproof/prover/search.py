"""The search for one step's proof: splits a claim, and drives the difference of two reals to 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from onnxproof.algebra.scalars import all_of, equal, implies
from onnxproof.algebra.terms import FALSE, TRUE, Symbol, Term
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.goals.samples import Points
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.lemmas import query
from onnxproof.kernel.steps import Fact
from onnxproof.prover.proof_builder import Instance, Premises, ProofBuilder, variables_of
from onnxproof.prover.ring import NOUGHT, ONE, Poly, Ring, as_term, atoms, is_call, is_data, minus, partition, product
from onnxproof.prover.unknowns import Unknowns
from onnxproof.smt.solver import FULL_EFFORT


class Case:
    """The conditions under which a claim is to be shown."""

    def __init__(self, conditions: tuple[Term, ...], sizes: Mapping[Symbol, int], effort: Effort) -> None:
        self.conditions, self._sizes, self._effort = conditions, sizes, effort
        self.guard = all_of(conditions)
        self._narrower: dict[Term, Case] = {}

    @cached_property
    def points(self) -> Points:
        return Points(self._sizes, self.conditions, self._effort)

    def where(self, condition: Term) -> Case:
        """This case, narrowed by one more condition."""
        if condition.op == "and":
            return self.where(condition.args[0]).where(condition.args[1])
        if condition is TRUE or condition in self.conditions:
            return self
        if condition not in self._narrower:
            self._narrower[condition] = Case((*self.conditions, condition), self._sizes, self._effort)
        return self._narrower[condition]

    def vanishes(self, poly: Poly) -> bool:
        """Whether the polynomial seems to be 0 here."""
        if len(poly) == 1 and any(is_call(atom, "sin", "cos", "log") for atom in atoms(poly)):
            # No other term sets a scale, and rounding keeps such a function from being exactly 0.
            return self.points.alike(as_term(poly) + ONE, ONE)
        return not poly or self.points.cancel([product(monomial, c) for monomial, c in poly.items()])


@dataclass(frozen=True)
class Progress:
    """The difference equals `rest`, given the premises."""

    rest: Poly
    premises: Premises = ()


Rewritten: TypeAlias = tuple[Term, Premises]  # A term that equals a given one, and why.
Move: TypeAlias = Callable[["Search", Poly, Case], Progress | None]
Finisher: TypeAlias = Callable[["Search", Term, Case], Premises | None]


def _is_guarded_equality(claim: Term) -> bool:
    """Whether it says that, within a branch or a round, two floats have the same kind and the same real."""
    while claim.op in ("and", "or"):
        claim = claim.args[1]
    return claim.op == "eq" and claim.args[0].sort == "real"


def _conclusion(claim: Term) -> Term:
    """The last alternative of a claim, which is what an implication concludes."""
    while claim.op == "or":
        claim = claim.args[1]
    return claim


def _factors(term: Term) -> tuple[Term, ...]:
    return (*_factors(term.args[0]), *_factors(term.args[1])) if term.op == "mul" else (term,)


class Search:
    """`moves` are tried in order on a difference of reals; `finish` hands any other claim to the solver."""

    def __init__(
        self,
        kernel: Kernel,
        sizes: Mapping[Symbol, int],
        givens: Sequence[Instance],
        unknowns: Unknowns,
        moves: Sequence[Move],
        finish: Finisher,
        effort: Effort,
        *,
        unroll: bool = False,
    ) -> None:
        self.kernel, self.givens, self.unknowns, self.unroll = kernel, givens, unknowns, unroll
        self._moves, self._finish, self._effort = moves, finish, effort
        self.proof, self.ring = ProofBuilder(), Ring(effort)
        self.anywhere = Case((), sizes, effort)
        self.stuck = ""  # The first thing that could not be shown.
        self.results: dict[tuple[Term, Case], Premises | None] = {}
        self.cache: dict[object, Any] = {}  # For moves, which have no state of their own.
        self._made = self._misses = self._depth = 0

    def lemma(self, claim: Term, case: Case, premises: Iterable[Instance]) -> Premises:
        """A lemma for a claim that is expected to follow."""
        guarded, cited = implies(case.guard, claim), tuple(premises)
        if guarded is TRUE:
            return ()
        if len(cited) == 1 and cited[0].derived.lemma.rule == "solve" and cited[0].claim is guarded:
            return cited
        return (self.proof.add("solve", guarded, premises=cited),)

    def equation(self, a: Term, b: Term, case: Case, premises: Iterable[Instance]) -> Premises:
        """A lemma for an equation that follows from the premises once their products are multiplied out.

        Where that is much work, each product gets a lemma of its own, and what is left for the solver is linear.
        """
        claim, cited = equal(a, b), tuple(premises)
        stated = [_conclusion(use.claim) for use in cited]
        if not cited or claim in stated:
            return self.lemma(claim, case, cited)
        sides = [side for eq in (claim, *stated) if eq.op == "eq" for side in eq.args if side.sort == "real"]
        products = {found: self.ring.expand(found) for side in sides for found in self.ring.unexpanded(side)}
        if sum(len(poly) for poly in products.values() if len(poly) > 1) > limits.MOST_MONOMIALS_UNAIDED:
            for folded, expanded in products.items():
                cited += self.lemma(equal(folded, as_term(expanded)), self.anywhere, ())
        return self.lemma(claim, case, cited)

    def substituted(self, poly: Poly, rewritten: Mapping[Term, Rewritten]) -> Progress:
        """The polynomial with equals put for some atoms. Unless that is easy, the premises include each cofactor."""
        values = {atom: value for atom, (value, _) in rewritten.items()}
        premises = tuple(use for _, why in rewritten.values() for use in why)
        rest = self.ring.substitute(poly, values)
        is_linear = all(sum(atom in values for atom in monomial) <= 1 for monomial in poly)
        if is_linear and len(poly) + len(rest) <= limits.MOST_MONOMIALS_UNAIDED:
            return Progress(rest, premises)
        for atom, value in values.items():
            cofactor = as_term(self.ring.cofactor(poly, atom, value))
            if not cofactor.is_const:
                premises += (self.proof.axiom("multiple", atom, value, cofactor),)
            poly = self.ring.substitute(poly, {atom: value})
        return Progress(poly, premises)

    def ask(self, claim: Term, case: Case, premises: Iterable[Instance] = ()) -> Premises | None:
        """A lemma for the claim if the solver shows it now, with a share of its full effort."""
        guarded, cited = implies(case.guard, claim), tuple(dict.fromkeys(premises))
        as_it_stands = self.unknowns.resolve
        goal = Fact(variables_of([guarded], cited), as_it_stands(guarded))
        text = query(self.kernel.context, goal, [as_it_stands(use.claim) for use in cited])
        answer = "unsat" if text is None else self.kernel.solver.answer(text, FULL_EFFORT // limits.SOLVER_SHARE)
        self._effort.spend(limits.WORK_OF_NO_ANSWER if answer == "unknown" else limits.WORK_OF_AN_ANSWER)
        if answer == "unsat":
            return self.lemma(claim, case, cited)
        self._misses += 1 if answer == "sat" else limits.MISSES_OF_NO_ANSWER
        if self._misses > limits.MOST_SOLVER_MISSES:
            raise GaveUp(f"the solver showed too little, last not that {claim}")
        return None

    def holds(self, claim: Term, case: Case) -> Premises | None:
        """Premises from which the solver shows the claim in this case. None if the search finds none."""
        if claim is TRUE or claim in case.conditions:
            return ()
        if (claim, case) not in self.results:
            self.results[claim, case] = None  # A claim that leads back to itself is not shown.
            self._depth += 1
            before = self.unknowns.mark()
            try:
                if self._depth > limits.MOST_NESTED_CLAIMS:
                    raise GaveUp(f"the search nested more than {limits.MOST_NESTED_CLAIMS} levels deep")
                self.results[claim, case] = self._holds(claim, case)
            finally:
                self._depth -= 1
            if self.results[claim, case] is None:
                self.take_back(before)
        return self.results[claim, case]

    def take_back(self, mark: tuple[int, int]) -> None:
        """Undoes the choices of constants since a mark, and forgets the results that may rest on them."""
        if self.unknowns.undo(mark):
            self.results = {key: result for key, result in self.results.items() if result is None}

    def equal(self, a: Term, b: Term, case: Case) -> Premises | None:
        return self.holds(equal(a, b), case)

    def all_hold(self, claims: Iterable[Term], case: Case) -> Premises | None:
        premises: Premises = ()
        for claim in claims:
            found = self.holds(claim, case)
            if found is None:
                return None
            premises += found
        return premises

    def _holds(self, claim: Term, case: Case) -> Premises | None:
        if case.conditions and case.points.empty and self.holds(~case.guard, self.anywhere) is not None:
            return self.holds(~case.guard, self.anywhere)
        if case.conditions and case.points.empty and self.unknowns.decide(case.guard):
            return ()  # A sliver between two rounded thresholds. The second search, with exact ones, has no such case.
        if claim is FALSE:
            return None
        if claim.op == "eq" and claim.args[0].sort == "real":
            return self._equal_reals(claim.args[0], claim.args[1], case)
        if claim.op == "and" and any(symbol.sort == "real" for symbol in claim.symbols):
            return self.all_hold(claim.args[::-1], case)  # A float's real comes last, and may explain its kind.
        if claim.op == "or" and claim.args[1].op == "eq" and claim.args[1].args[0].sort == "real":
            found = self.holds(claim.args[1], case)
            return self.holds(claim.args[1], case.where(~claim.args[0])) if found is None else found
        if claim.op == "or" and _is_guarded_equality(claim):
            return self.holds(claim.args[1], case.where(~claim.args[0]))
        return self._finish(self, claim, case)

    def _equal_reals(self, a: Term, b: Term, case: Case) -> Premises | None:
        difference = minus(self.ring.expand(a), self.ring.expand(b))
        if not case.vanishes(difference):
            self.stuck = self.stuck or f"{a} and {b} differ at a sample point"
            return None
        if difference and (found := self._equal_factors(a, b, case)) is not None:
            return self.lemma(equal(a, b), case, found)
        steps: list[tuple[Poly, Progress]] = []
        while difference:
            progress = self._move(difference, case, [earlier for earlier, _ in steps])
            if progress is None:
                found = self._finish(self, equal(as_term(difference), NOUGHT), case)
                if found is None:
                    self.stuck = self.stuck or f"no step shows that {as_term(difference)} is 0"
                    return None
                progress = Progress({}, found)
            steps.append((difference, progress))
            difference = progress.rest
        return self.equation(a, b, case, self._chained(steps, case))

    def _chained(self, steps: Sequence[tuple[Poly, Progress]], case: Case) -> Premises:
        """Premises for the first difference being 0. One lemma for each move keeps each query small."""
        if not steps:
            return ()
        is_long = any(len(difference) > limits.MOST_MONOMIALS_UNAIDED for difference, _ in steps)
        if len(steps) == 1 and not is_long:
            return steps[0][1].premises
        premises = Premises()
        for difference, progress in steps:
            before, after = as_term(difference), as_term(progress.rest)
            premises += self.equation(before, after, case, progress.premises)
            if is_long and progress.rest:  # Z3 factors each equation its own way, and then misses that they link up.
                premises += (self.proof.axiom("transitive", before, after, NOUGHT),)
        return self.lemma(equal(as_term(steps[0][0]), NOUGHT), case, premises) if is_long else premises

    def _equal_factors(self, a: Term, b: Term, case: Case) -> Premises | None:
        """Two products of data are compared factor by factor first, since multiplying out hides what is linear."""
        if a.op == b.op == "mul" and all(map(is_data, (*a.args, *b.args))):
            for factors in (b.args, b.args[::-1]):
                if all(map(case.points.alike, a.args, factors)):
                    return self._factor_by_factor(a.args, factors, case)
        return self._equal_scaled_factors(a, b, case)

    def _equal_scaled_factors(self, a: Term, b: Term, case: Case) -> Premises | None:
        """The same where constants are spread over the products in other ways: `(x·c)·(y·c)` against `x·y·d`."""
        (data, constants), (other_data, other_constants) = (partition(_factors(side), is_data) for side in (a, b))
        if len(data) != 2 or len(other_data) != 2 or all(c.is_const for c in (*constants, *other_constants)):
            return None
        alike = (pair for pair in (other_data, other_data[::-1]) if all(map(case.points.alike, data, pair)))
        ours, theirs = [*data, product(constants)], [*next(alike, ()), product(other_constants)]
        return self._factor_by_factor(ours, theirs, case) if len(theirs) == len(ours) else None

    def _factor_by_factor(self, ours: Sequence[Term], theirs: Sequence[Term], case: Case) -> Premises | None:
        """Exchanges one factor at a time, so that the solver is left with nothing but a chain of equations."""
        premises: Premises = ()
        for place, (x, y) in enumerate(zip(ours, theirs, strict=True)):
            found = self.equal(x, y, case)
            if found is None:
                return None
            if x is not y:
                rest = product([*theirs[:place], *ours[place + 1 :]])
                law = self.proof.axiom("multiple", x, y, rest)
                premises += self.lemma(equal(rest * x, rest * y), case, (*self.lemma(equal(x, y), case, found), law))
        return premises

    def _move(self, difference: Poly, case: Case, earlier: Sequence[Poly]) -> Progress | None:
        """The first move that leads to a difference which has not been met on the way here."""
        self._effort.spend(limits.WORK_OF_A_MOVE)
        self._made += 1
        if self._made > limits.MOST_MOVES:
            raise GaveUp(f"the search made {limits.MOST_MOVES} moves")
        for move in self._moves:
            progress = move(self, difference, case)
            if progress is not None and progress.rest != difference and progress.rest not in earlier:
                return progress
        return None

    def zero(self, poly: Poly, case: Case) -> Premises | None:
        return self.equal(as_term(poly), NOUGHT, case)

    def decide(self, condition: Term, case: Case) -> tuple[bool, Premises] | None:
        """The condition's value, if it is the same throughout the case."""
        for truth in (True, False):
            if (condition if truth else ~condition) in case.conditions:
                return truth, ()
        seen = case.points.truths(condition)
        for truth in (True, False):
            if seen <= {truth}:
                found = self.holds(condition if truth else ~condition, case)
                if found is not None:
                    return truth, found
        return None
