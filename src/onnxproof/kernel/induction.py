"""The step that relates two recurrences by an invariant: in every round, each right state is a view of a left one.

The right states, and the results, are read as the left ones at once. The right node then owes these goals: both loops
start alike, and a round that begins alike ends alike, emits alike, and goes on or stops alike. A round's goals speak
only of that round and of what comes before the loop, so by induction on the rounds they give what was taken.
"""

from __future__ import annotations

from onnxproof.algebra.scalars import equal, implies
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import TRUE, Term, read
from onnxproof.analysis.values import Recurrence, State, Value
from onnxproof.kernel.goals import equality
from onnxproof.kernel.state import ProofState
from onnxproof.kernel.steps import Induct, Refused, View, terms_of


def induction_goals(own: Recurrence, other: Recurrence, step: Induct) -> list[Condition]:
    if (own.limit is None) != (other.limit is None):
        raise Refused("only one of the loops has a limit")
    same_limit = TRUE if own.limit is None or other.limit is None else equal(own.limit, other.limit)
    begins = other.guard & same_limit & equal(own.start, other.start)
    goals = [
        Condition((), implies(own.guard, begins), "the loops begin alike"),
        Condition((), implies(own.in_round, equal(own.again, other.again)), "the loops stop alike"),
    ]

    def owe(value: Value, representative: Value, view: View | None, when: Term, text: str) -> None:
        facts = equality(value, representative, view, when).goals
        goals.extend(Condition(fact.variables, fact.claim, f"{value.name} {text}") for fact in facts)

    for mine, theirs, view in step.states:
        a, b = own.states[mine], other.states[theirs]
        owe(a.initial, b.initial, view, own.guard, "starts as the left state does")
        owe(a.following, b.following, view, own.in_round, "ends a round as the left state does")
    for mine, theirs, view in step.emitted:
        owe(own.emitted[mine].each, other.emitted[theirs].each, view, own.in_round, "is what the left round emits")
    return [goal for goal in goals if goal.claim is not TRUE]


def induct(state: ProofState, step: Induct) -> None:
    own, other = state.context.recurrences[step.own], state.context.recurrences[step.other]
    entered = state.entered[step.right]
    if own not in entered.recurrences or other.origin.side != "left" or step.right not in state.opaque:
        raise Refused("an induction relates a loop of an open right node to a loop of the left model")
    # Two loops, of which one holds the other, would otherwise be compared only in rounds of the same number.
    if own in state.related or any(state.related.get(loop) is other for loop in entered.recurrences):
        raise Refused("each loop of a node has one partner, which is its own")
    for pairs in (step.states, step.emitted):
        if len({mine for mine, _, _ in pairs}) < len(pairs) or any(min(pair[:2]) < 0 for pair in pairs):
            raise Refused("an invariant names each right tensor once")
    if own.varies(terms_of(step)) or other.varies(terms_of(step)):
        raise Refused("a view must be the same in every round")
    merges, sizes = [], {own.counter: read(other.counter)}
    if own.stops_early:
        sizes[own.rounds.data] = other.rounds
    for mine, theirs, view in step.states:
        a, b = own.states[mine], other.states[theirs]
        if view is not None and (_changes_size(a) or _changes_size(b)):
            raise Refused("a state whose size changes has no view")
        for value, representative in ((a.current, b.current), (a.final, b.final)):
            merges.append((value, representative, view))
            axes = zip(value.shape or (), a.initial.shape or (), representative.shape or (), strict=False)
            sizes |= {size.data: its for size, first, its in axes if size is not first}
    for mine, theirs, view in step.emitted:
        merges.append((own.emitted[mine].stacked, other.emitted[theirs].stacked, view and _in_rounds(view, own.rounds)))
    goals = induction_goals(own, other, step)
    if any(state.cuts.is_cut(value) for value, _, _ in merges):
        raise Refused("a state of the loop is a cut already")
    state.is_midway = True
    state.not_known_to_run[step.right] += tuple(goals)
    state.related[own] = other
    state.rebound |= sizes
    for merge in merges:
        state.merge(*merge)
    if not entered.opaque and all(loop in state.related for loop in entered.recurrences):
        del state.opaque[step.right]


def _changes_size(carried: State) -> bool:
    return carried.current.shape != carried.initial.shape


def _in_rounds(view: View, rounds: Term) -> View:
    """The same view of each item along a new first axis."""
    return View((rounds, *view.split), (0, *(axis + 1 for axis in view.permutation)), (rounds, *view.merged))
