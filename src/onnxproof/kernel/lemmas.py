"""Checks the lemmas of one step, and then its goals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from onnxproof.algebra.generalising import generalised, is_linear, is_ring_identity, symbolic_divisors
from onnxproof.algebra.terms import TRUE, Term, expect, order
from onnxproof.algebra.unsimplified import conjunction, written
from onnxproof.analysis.context import AnalysisContext
from onnxproof.kernel.rules import RULES, instance
from onnxproof.kernel.steps import Citation, Fact, Lemma, Refused
from onnxproof.kernel.stored import check_fact
from onnxproof.smt.smtlib import script
from onnxproof.smt.solver import Solver

_MOST_DIVISIONS = 2  # By a size, in a query about a simplification. With more, solvers time out.


def query(context: AnalysisContext, goal: Fact, hypotheses: Sequence[Term]) -> str | None:
    """The query that is `unsat` if the goal follows. None if it is trivially true, or one of the hypotheses."""
    if goal.claim is TRUE or goal.claim in hypotheses:
        return None
    assertions = [*dict.fromkeys(h for h in hypotheses if h is not TRUE), ~goal.claim]
    sizes = context.sizes.relevant([*assertions, *goal.variables])
    return script([*sizes, *assertions], goal.variables).text


def _on_its_own(claim: Term, hypotheses: Sequence[Term]) -> tuple[str, Fact]:
    variables = tuple(sorted(claim.free.union(*(term.free for term in hypotheses)), key=order))
    return script([*hypotheses, written("not", claim)], variables).text, Fact(variables, claim)


class Lemmas:
    """`given(name)` is a run condition of the left model, or an assumption."""

    def __init__(self, context: AnalysisContext, solver: Solver, given: Callable[[str], Fact]) -> None:
        self._context, self._solver, self._given = context, solver, given
        self._facts: list[Fact] = []
        self.queries: dict[str, Fact] = {}  # Each with what it shows.
        self.stored_facts: list[Fact] = []
        self.undecided = 0  # Simplifications that the solver neither confirms nor refutes.

    def add(self, lemma: Lemma) -> None:
        try:
            self._facts.append(self._given(lemma.name) if lemma.rule == "given" else self._infer(lemma))
        except Refused as refusal:
            refusal.args = (f"lemma {len(self._facts)} ({lemma.rule}): {refusal}",)
            raise

    def _infer(self, lemma: Lemma) -> Fact:
        indices = (*lemma.variables, *lemma.bound, *lemma.onto)
        if any(index.op != "var" for index in indices) or len(set(indices)) < len(indices):
            raise Refused("the indices of a lemma must be distinct variables")
        if any(term.loose_bound_depth for term in lemma.terms):
            raise Refused("a term refers to a binder outside it")
        if lemma.rule == "stored":
            (conclusion,) = lemma.terms
            expect("bool", conclusion)
            if any(symbol.kind != "stored" for symbol in conclusion.symbols):
                raise Refused("a constant fact mentions something other than stored tensors")
            check_fact(lemma.variables, conclusion, self._solver.check_time)
            self.stored_facts.append(Fact(lemma.variables, conclusion))
        else:
            inference = RULES[lemma.rule](lemma)
            self.show(Fact((*lemma.variables, *lemma.bound), inference.premise), lemma.citations)
            conclusion = inference.conclusion
        # Terms are simplified on the understanding that their variables are in range, so all must be declared.
        if any(not term.free <= set(indices) for term in lemma.terms) or not conclusion.free <= set(lemma.variables):
            raise Refused("a lemma mentions a variable that it does not declare")
        if lemma.rule not in ("linear", "reindex", "dominate", "count", "whole") and (lemma.bound or lemma.onto):
            raise Refused(f"the rule {lemma.rule} binds no variable")
        return Fact(lemma.variables, conclusion)

    def show(self, goal: Fact, citations: Sequence[Citation]) -> None:
        hypotheses = []
        for citation in citations:
            if not 0 <= citation.lemma < len(self._facts):
                raise Refused("only an earlier lemma can be cited")
            if any(value.loose_bound_depth or not value.free <= set(goal.variables) for value in citation.values):
                raise Refused("a citation mentions a variable that the goal does not have")
            hypotheses.append(instance(self._facts[citation.lemma], citation.values))
        self._ask(query(self._context, goal, hypotheses), goal)

    def confirm(self, claims: Sequence[Term]) -> None:
        """Has the solver confirm what the simplifying constructors did. It is told nothing of the models."""
        easy: dict[Term, None] = {}
        for claim in claims:
            if is_linear(claim):
                easy[claim] = None
            elif is_ring_identity(claim):
                easy[generalised(claim, 0, with_ranges=False)] = None
            else:
                # A solver manages such a claim on its own, with as little of its surroundings as it needs.
                self.attempt(chain((generalised(claim, depth) for depth in (0, 1)), [claim]))
        if easy:
            self._ask(*_on_its_own(conjunction(list(easy)), ()))

    def attempt(self, forms: Iterable[Term], hypotheses: Sequence[Term] = ()) -> None:
        """Asks ever more particular forms of one claim. If the solver decides none, that is counted and stated."""
        answer = "unknown"
        for claim in forms:
            if symbolic_divisors([claim, *hypotheses]) > _MOST_DIVISIONS:
                answer = "unknown"
                break
            text, goal = _on_its_own(claim, hypotheses)
            answer = self._solver.attempt(text)
            if answer == "unsat":
                self.queries.setdefault(text, goal)
                return
        if answer == "sat":
            raise Refused(f"the solver refutes the claim {claim}")
        self.undecided += 1

    def _ask(self, text: str | None, goal: Fact) -> None:
        if text is not None:
            answer = self._solver.answer(text)
            if answer != "unsat":
                outcome = "refutes" if answer == "sat" else "reached its limit on"
                raise Refused(f"the solver {outcome} the claim {goal.claim}")
            self.queries.setdefault(text, goal)
