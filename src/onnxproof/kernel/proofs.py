"""The steps that come with a proof: two values are equal, or a right node runs."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from onnxproof.algebra.exactness import at_run_time
from onnxproof.algebra.rewriting import Rewriter
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term, subterms
from onnxproof.analysis.constant_arithmetic import is_approximate
from onnxproof.analysis.values import Value
from onnxproof.kernel.allowance import Deviation, check_rounding
from onnxproof.kernel.goals import equality
from onnxproof.kernel.ledger import uses_in
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.state import ProofState
from onnxproof.kernel.steps import Equal, Fact, Proof, ProofStep, Refused, Runs


@dataclass(frozen=True)
class Accepted:
    """A step, with what the kernel relied on for it."""

    step: ProofStep
    queries: Mapping[str, Fact] = field(default_factory=dict)
    deviations: Mapping[Symbol, Deviation] = field(default_factory=dict)


@dataclass(frozen=True)
class _Checked:
    """A proof that holds. What it chose for the constants does not count until the ledger is told."""

    queries: Mapping[str, Fact]
    deviations: Mapping[Symbol, Deviation]
    read: Collection[Symbol]
    replaced: Mapping[Symbol, Term]
    rounded: Collection[Symbol]


@dataclass(frozen=True)
class _Union:
    parts: Sequence[Container[Symbol]]

    def __contains__(self, symbol: object) -> bool:
        return any(symbol in part for part in self.parts)


def rewritten(condition: Condition | Fact, rewrite: Rewriter) -> Fact:
    return Fact(tuple(map(rewrite, condition.variables)), rewrite(condition.claim))


def is_assumed_folded(state: ProofState, value: Value, representative: Value) -> bool:
    """Whether `constants fold alike` applies: a stored tensor, against arithmetic that runtimes may round apart.

    It says that the optimizer has stored just what the runtime computes, so the rounding between them cannot matter.
    """
    if not (state.context.constants_fold_alike and value.weight is not None and len(representative.element) > 1):
        return False
    return representative.is_constant and is_approximate(at_run_time(representative.element[0]))


def exact_in(state: ProofState, value: Value, representative: Value) -> Container[Symbol]:
    """The floats in which a proof that two values are equal may excuse no rounding."""
    if is_assumed_folded(state, value, representative):
        return ()
    more = state.ledger.made_exact_by_merging(value, representative)
    return _Union((state.ledger.exact, more)) if more else state.ledger.exact


def prove_equal(state: ProofState, step: Equal) -> Accepted:
    value, representative = state.pair(step.value, step.representative)
    goals = equality(value, representative, step.view).goals
    checked = _check(state, goals, step.proof, exact_in(state, value, representative))
    if is_assumed_folded(state, value, representative):
        if step.view is not None or not uses_in(value.element).issuperset(checked.replaced):
            raise Refused("only the stored tensor itself is assumed to be folded alike")
        state.merged[value] = representative
    else:
        state.ledger.check(state.ledger.made_exact_by_merging(value, representative), checked.rounded)
        state.ledger.note_proof(checked.read, checked.replaced, checked.rounded)
        state.merge(value, representative, step.view)
    return Accepted(step, checked.queries, checked.deviations)


def prove_runs(state: ProofState, step: Runs) -> Accepted:
    if step.right in state.opaque:
        raise Refused("an opaque node is known to run only if it is congruent to a left node")
    checked = _check(state, state.not_known_to_run[step.right], step.proof, state.ledger.exact)
    state.ledger.check((), checked.rounded)
    state.ledger.note_proof(checked.read, checked.replaced, checked.rounded)
    del state.not_known_to_run[step.right]
    return Accepted(step, checked.queries, checked.deviations)


def _check(state: ProofState, goals: Sequence[Condition | Fact], proof: Proof, exact: Container[Symbol]) -> _Checked:
    context, cuts = state.context, state.cuts
    through = [context.values[id] for id in proof.through]
    unfold = cuts.unfolding(through, exact)
    posed = [rewritten(goal, unfold) for goal in goals]
    replaced = {context.symbols[id]: value for id, value in proof.replacements}
    deviations = {}
    for use, value in replaced.items():
        if use in cuts.chosen:
            raise Refused(f"an earlier step relies on the value of {use.label}")
        # Whether there is a sine is asked of the models, not of the replacement, which the certificate writes.
        periodic = bool(use.shape) and _is_periodic(posed, value)
        deviations[use] = check_rounding(use, value, state.solver.check_time, periodic=periodic)
    resolve = cuts.resolving(replaced)
    read: set[Symbol] = set()

    def resolved(fact: Fact) -> Fact:
        read.update(uses_in([*fact.variables, fact.claim]))
        return rewritten(fact, resolve)

    lemmas = Lemmas(context, state.solver, lambda name: resolved(rewritten(state.givens[int(name)], unfold)))
    for number, lemma in enumerate(proof.lemmas):
        try:
            lemmas.add(lemma)
        except Refused as refusal:
            refusal.args = (f"lemma {number} ({lemma.rule}): {refusal}",)
            raise
    for goal, citations in zip(posed, proof.citations, strict=True):
        lemmas.show(resolved(goal), citations)
    rounded = {use for use, deviation in deviations.items() if not deviation.exact}
    rounded.update(s for value in through for s in value.symbols if s.computed is not None and s not in exact)
    return _Checked(MappingProxyType(lemmas.queries), MappingProxyType(deviations), read, replaced, rounded)


def _is_periodic(goals: Sequence[Fact], replacement: Term) -> bool:
    def has_sine(terms: Sequence[Term]) -> bool:
        return any(term.op == "apply" and term.data in ("sin", "cos") for term in subterms(terms))

    return has_sine([replacement]) and has_sine([goal.claim for goal in goals])
