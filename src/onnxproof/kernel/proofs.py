"""Checks the proof of some goals: anew, or by showing that they repeat goals which were proven before."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.patterns import Form, Renaming
from onnxproof.algebra.rewriting import Rewriter, unfolder
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.algebra.trace import Trace, tracing
from onnxproof.algebra.unsimplified import Equations, conjunction, simplifications, written
from onnxproof.kernel.allowance import Deviation, Leeway, check_rounding
from onnxproof.kernel.cuts import Definition
from onnxproof.kernel.ledger import uses_in
from onnxproof.kernel.lemmas import Lemmas
from onnxproof.kernel.state import ProofState, Shown
from onnxproof.kernel.steps import Fact, Proof, Refused, Repeat
from onnxproof.kernel.stored import check_fact


@dataclass(frozen=True)
class Checked:
    """A proof that holds. What it chose for the constants does not count until the ledger is told."""

    form: Hashable
    shown: Shown
    deviations: Mapping[Symbol, Deviation]
    read: Collection[Symbol]
    replaced: Mapping[Symbol, Term]
    rounded: Collection[Symbol]


def rewritten(condition: Condition | Fact, rewrite: Rewriter | Renaming) -> Fact:
    return Fact(tuple(map(rewrite, condition.variables)), rewrite(condition.claim))


def check_proof(
    state: ProofState,
    goals: Sequence[Condition | Fact],
    proof: Proof | Repeat,
    exact: Container[Symbol],
    sides: Sequence[Term] = (),
) -> Checked:
    """`sides` are the two elements that the goals equate, if they are those of an equality."""
    through = [state.context.values[id] for id in proof.through]
    definition = state.cuts.definitions(through, exact)
    # The form of the goals holds all that their proof can depend on: each definition that is unfolded, how these are
    # wired, what each constant stands for, and the facts about every symbol. The list grows as it is walked.
    form = Form(state.context.sizes.mentioned)
    for term in (*sides, *(term for goal in goals for term in (goal.claim, *goal.variables))):
        form.add(term)
    for symbol in form.symbols:
        body = definition(symbol) if symbol.stored is None else state.cuts.chosen.get(symbol)
        form.rows.append((body is None, symbol.stored and form.number(symbol.stored)))
        if body is not None:
            form.add(body)
    key = len(sides), *(len(goal.variables) for goal in goals), form.key
    if isinstance(proof, Proof):
        shown, deviations = _show(state, goals, proof, definition, form, sides)
        rename, replaced = Renaming({}), shown.replaced
    else:
        if key not in state.shown:
            raise Refused("no earlier step has goals of this form")
        shown = state.shown[key]
        rename = Renaming(dict(zip(shown.symbols, form.symbols, strict=True)))
        if not rename.symbols.keys().isdisjoint(shown.particular):
            raise Refused("the earlier proof rests on a fact about tensors of its own")
        # No layer inherits a fact about another's weights: each is checked again, on this one's.
        replaced = {rename.symbol(use): rename(value) for use, value in shown.replaced.items()}
        deviations = _check_replacements(state, replaced, shown.leeway)
        for fact in (rewritten(fact, rename) for fact in shown.stored_facts):
            check_fact(fact.variables, fact.claim, state.solver.check_time)
    rounded = {use for use, deviation in deviations.items() if not deviation.exact}
    rounded.update(s for value in through for s in value.symbols if s not in exact)
    return Checked(
        key, shown, MappingProxyType(deviations), [*map(rename.symbol, shown.read)], MappingProxyType(replaced), rounded
    )


def _check_replacements(state: ProofState, replaced: Mapping[Symbol, Term], leeway: Leeway) -> dict[Symbol, Deviation]:
    deviations = {}
    for use, value in replaced.items():
        if use in state.cuts.chosen:
            raise Refused(f"an earlier step relies on the value of {use.label}")
        question = use.stored, value, leeway
        if question not in state.deviations:
            state.deviations[question] = check_rounding(use, value, state.solver.check_time, leeway)
        deviations[use] = state.deviations[question]
        # Storing a constant in a type that the other model never rounds to is a conversion, and no optimization.
        if (
            not deviations[use].exact
            and use.stored
            and use.stored.dtype
            and use.stored.dtype.precision < state.precision
        ):
            raise Refused(f"{use.label} is rounded to a narrower type than any that the other model has")
    return deviations


def _show(
    state: ProofState,
    goals: Sequence[Condition | Fact],
    proof: Proof,
    definition: Definition,
    form: Form,
    sides: Sequence[Term],
) -> tuple[Shown, dict[Symbol, Deviation]]:
    trace, read, assumed = Trace(), set[Symbol](), set[Symbol]()
    with tracing(trace, calls=False):
        replaced = {state.context.symbols[id]: unfolder(stored_value)(value) for id, value in proof.replacements}
        unfold, resolve = unfolder(definition), state.cuts.resolving(replaced)

        def posed(fact: Condition | Fact) -> Fact:
            with tracing(trace):
                unfolded = rewritten(fact, unfold)
                read.update(uses_in([*unfolded.variables, unfolded.claim]))
                return rewritten(unfolded, resolve)

        def given(name: str) -> Fact:
            fact = posed(state.givens[int(name)])
            assumed.update(*(term.symbols for term in (fact.claim, *fact.variables)))
            return fact

        stated = [posed(goal) for goal in goals]
        # How large a sine's argument gets is asked of the models, not of a replacement, which the certificate writes.
        leeway = Leeway.of([unfold(goal.claim) for goal in goals])
        deviations = _check_replacements(state, replaced, leeway)
        lemmas = Lemmas(state.context, state.solver, given)
        for lemma in proof.lemmas:
            lemmas.add(lemma)
        for goal, citations in zip(stated, proof.citations, strict=True):
            lemmas.show(goal, citations)
        if sides:
            meaning = state.cuts.meanings(replaced)
            _show_as_given(
                lemmas, sides, lambda s: (meaning if s.stored else definition)(s), lambda t: resolve(unfold(t))
            )
        lemmas.confirm(simplifications(trace))
    particular = frozenset(trace.read | assumed)
    queries, facts = MappingProxyType(lemmas.queries), tuple(lemmas.stored_facts)
    return Shown(
        proof, queries, lemmas.undecided, tuple(form.symbols), particular, replaced, facts, tuple(read), leeway
    ), deviations


def _show_as_given(
    lemmas: Lemmas, sides: Sequence[Term], definition: Definition, unfold: Callable[[Term], Term]
) -> None:
    """Where no algebra was left to show, the solver gets both sides as the encodings gave them, node by node."""
    a, b = map(unfold, sides)
    if a is not b and lemmas.queries:
        return
    equations = Equations(definition, unfold)
    first, second = (equations.state(side, {}) for side in sides)
    defined = {claim.args[0]: claim.args[1] for claim in equations.hypotheses}
    if equations.claims or defined.get(first, first) is not defined.get(second, second):
        algebra = [] if a is b else [written("eq", a, b)]
        lemmas.attempt(
            [conjunction([written("eq", first, second), *equations.claims])], [*equations.hypotheses, *algebra]
        )
