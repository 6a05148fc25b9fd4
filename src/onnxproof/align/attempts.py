"""Tries to get one step past the kernel, over ever wider cones, and keeps what came of it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from onnxproof.algebra.terms import Symbol
from onnxproof.align.flow import Flow
from onnxproof.analysis.values import Value
from onnxproof.goals.attempt import GoalAttempt, why_opaque
from onnxproof.goals.effort import Effort
from onnxproof.goals.limits import MOST_WORK, ORDINARY_WORK
from onnxproof.kernel.goals import equality
from onnxproof.kernel.kernel import Accepted, Kernel
from onnxproof.kernel.steps import Equal, Fact, Proof, ProofStep, Refused, Repeat, Runs, View
from onnxproof.prover.prove import NotFound, Prover

_MOST_WASTED = 4 * ORDINARY_WORK


class Attempts:
    def __init__(
        self,
        kernel: Kernel,
        flow: Flow,
        sizes: Mapping[Symbol, int],
        refutes: Callable[[GoalAttempt, Sequence[Value]], bool],
        *,
        unroll: bool,
    ) -> None:
        self._kernel, self._flow, self._refutes, self._unroll = kernel, flow, refutes, unroll
        self._prover = Prover(kernel, sizes)
        self._wasted: dict[Value, float] = {}  # The work that failed to give each value a partner.
        self.has_been_stuck = False  # Whether a long search has failed.

    def forget(self, values: Iterable[Value]) -> None:
        """For values whose operands have changed their meaning, so that their goals are new."""
        for value in values:
            self._wasted.pop(value, None)

    def equal(self, later: Value, earlier: Value, view: View | None = None) -> GoalAttempt:
        outcome = GoalAttempt(later, earlier, view)
        try:
            goals = equality(later, earlier, view).goals
        except Refused as refusal:
            opaque = (value.producer.opaque for value in (later, earlier) if value.producer and value.producer.opaque)
            outcome.reason = next(opaque, str(refusal))
            return outcome
        sides = self._flow.read_by(later.element), self._flow.read_by(earlier.element)
        return self._try(outcome, goals, sides, lambda proof: Equal(later.id, earlier.id, view, proof))

    def as_before(self, later: Value, earlier: Value) -> GoalAttempt | None:
        """Proves two values equal if an earlier proof carries over. There is no search."""
        through = self._flow.cones(self._flow.read_by(later.element), self._flow.read_by(earlier.element))
        try:
            accepted = self._kernel.apply(Equal(later.id, earlier.id, None, Repeat(tuple(v.id for v in through))))
        except (Refused, RecursionError):
            return None
        return GoalAttempt(later, earlier, through=through, accepted=accepted)

    def runs(self, right: int) -> GoalAttempt:
        outcome = GoalAttempt(node=right)
        conditions = self._kernel.not_known_to_run[right]
        goals = [Fact(condition.variables, condition.claim) for condition in conditions]
        read = self._flow.read_by(term for goal in goals for term in (goal.claim, *goal.variables))
        ends = self._flow.pending_cone(read)[1]
        self._try(outcome, goals, (read, ends), lambda proof: Runs(right, proof))
        if outcome.accepted is None:
            node = self._kernel.right.graph.nodes[right]
            needs = "; ".join(f"{condition.text} ({condition.claim})" for condition in conditions[:3])
            outcome.reason = f"{node.operator} runs only if {needs}, which was not shown"
        return outcome

    def _cones(self, sides: tuple[list[Value], list[Value]]) -> Iterator[tuple[list[Value], bool]]:
        tried: list[list[Value]] = []
        for level in range(3):
            through = self._flow.cones(*sides, level)
            if through not in tried:
                tried.append(through)
                yield through, False
        if self._unroll:
            yield tried[0], True

    def _try(
        self,
        outcome: GoalAttempt,
        goals: list[Fact],
        sides: tuple[list[Value], list[Value]],
        step: Callable[[Proof | Repeat], ProofStep],
    ) -> GoalAttempt:
        effort = Effort(MOST_WORK, self._kernel.solver.check_time)
        exact: Container[Symbol] = self._kernel.cuts.exact
        if outcome.value is not None and outcome.representative is not None:
            exact = self._kernel.exact_in(outcome.value, outcome.representative)
        for through, unroll in self._cones(sides):
            effort.limit = min(effort.limit, self._allowance(through))
            if self._refutes(outcome, through):
                break
            if effort.spent >= effort.limit:
                outcome.reason = outcome.reason or "it rests on a value for which a long search found no proof"
                break
            try:
                proofs = self._prover.proofs(goals, through, exact, effort, unroll=unroll)
                outcome.accepted = self._first_accepted(map(step, proofs))
            except (NotFound, Refused, RecursionError) as cause:
                if isinstance(cause, Refused):
                    outcome.refusals.append(cause)
                if not outcome.reason:
                    outcome.through, outcome.reason = through, self._explain(cause, through, sides)
            else:
                outcome.through, outcome.reason = through, ""
                break
        if outcome.accepted is None and outcome.value is not None:
            self._wasted[outcome.value] = self._wasted.get(outcome.value, 0) + effort.spent
            self.has_been_stuck |= effort.spent > ORDINARY_WORK
        return outcome

    def _allowance(self, cone: Sequence[Value]) -> float:
        """A goal that unfolds a value on which the search was stuck mostly gets stuck there again, at more cost."""
        wasted = sum(self._wasted.get(value, 0) for value in cone)
        return MOST_WORK if wasted <= ORDINARY_WORK else ORDINARY_WORK if wasted <= _MOST_WASTED else 0

    def _first_accepted(self, steps: Iterator[ProofStep]) -> Accepted:
        refusal = Refused("no step was offered")
        for step in steps:
            try:
                return self._kernel.apply(step)
            except Refused as cause:
                refusal = cause
        raise refusal

    def _explain(self, cause: Exception, through: Sequence[Value], sides: tuple[list[Value], list[Value]]) -> str:
        """An operator without an encoding, if one side stops at it; else where the search stopped."""
        ends = (end for value in (*sides[0], *sides[1], *through) for end in (value, *self._flow.operands(value)))
        lone = (end for end in ends if not end.definition and end not in self._flow.shared)
        opaque = next(filter(None, (why_opaque(end.producer) for end in lone)), "")
        return opaque or ("the terms nest too deeply" if type(cause) is RecursionError else str(cause))
