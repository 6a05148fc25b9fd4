"""Tries to get one step past the kernel, over ever wider cones, and keeps what came of it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from onnxproof.algebra.terms import Symbol
from onnxproof.align.analogies import Analogies, Outline
from onnxproof.align.flow import Flow
from onnxproof.align.simulation_filter import SimulationFilter
from onnxproof.analysis.values import Value
from onnxproof.goals.attempt import GoalAttempt, why_opaque
from onnxproof.goals.effort import Effort
from onnxproof.goals.limits import (
    DEEPEST_ELEMENTWISE_CONE,
    LARGEST_ELEMENTWISE_CONE,
    MOST_LEVELS_UNFOLDED,
    MOST_WASTED_WORK,
    MOST_WORK,
    ORDINARY_WORK,
)
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.goals import equality
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Equal, Fact, Proof, ProofStep, Refused, Repeat, Runs, View
from onnxproof.kernel.stored import FailsAt
from onnxproof.prover.prove import NotFound, Prover


class Attempts:
    def __init__(
        self,
        kernel: Kernel,
        flow: Flow,
        sizes: Mapping[Symbol, int],
        simulation: SimulationFilter,
        *,
        unroll: bool,
    ) -> None:
        self._kernel, self._flow, self._simulation, self._unroll = kernel, flow, simulation, unroll
        self._prover = Prover(kernel, sizes)
        self._analogies = Analogies(kernel)
        self._wasted: dict[Value, float] = {}  # The work that failed to give each value a partner.
        self._refused_tables: list[GoalAttempt] = []  # Of stored tensors that may not stand for a left table.
        self.has_been_stuck = False  # Whether a long search has failed.

    def forget(self, values: Iterable[Value]) -> None:
        """For values whose operands have changed their meaning, so that their goals are new."""
        for value in values:
            self._wasted.pop(value, None)

    def equal(self, value: Value, representative: Value, view: View | None = None) -> GoalAttempt:
        attempt = GoalAttempt(value, representative, view)
        try:
            goals = equality(value, representative, view).goals
        except Refused as refusal:
            opaque = (one.producer.opaque for one in (value, representative) if one.producer and one.producer.opaque)
            attempt.reason = next(opaque, str(refusal))
            return attempt
        sides = self._flow.read_by(value.element), self._flow.read_by(representative.element)
        return self._try(attempt, goals, sides, lambda proof: Equal(value.id, representative.id, view, proof))

    def as_before(self, value: Value, representative: Value) -> GoalAttempt | None:
        """Proves two values equal if an earlier proof carries over. There is no search."""
        through = self._flow.cones(self._flow.read_by(value.element), self._flow.read_by(representative.element))
        through, attempt = self._flow.with_masks(through), GoalAttempt(value, representative)
        step = partial(Equal, value.id, representative.id, None)
        if not self._repeats(attempt, through, step):
            with suppress(Refused, RecursionError):
                goals, exact = equality(value, representative, None).goals, self._kernel.exact_in(value, representative)
                self._is_analogous(attempt, self._analogies.outline(goals, through, exact), through, step)
        return attempt if attempt.accepted else None

    def runs(self, right: int) -> GoalAttempt:
        attempt = GoalAttempt(node=right)
        conditions = self._kernel.not_known_to_run[right]
        goals = [Fact(condition.variables, condition.claim) for condition in conditions]
        read = self._flow.read_by(term for goal in goals for term in (goal.claim, *goal.variables))
        ends = self._flow.pending_cone(read).ends
        self._try(attempt, goals, (read, ends), lambda proof: Runs(right, proof))
        if attempt.accepted is None:
            node = self._kernel.right.graph.nodes[right]
            needs = "; ".join(f"{condition.text} ({condition.claim})" for condition in conditions[:3])
            attempt.reason = f"{node.operator} runs only if {needs}, which was not shown"
        return attempt

    def _cones(self, sides: tuple[list[Value], list[Value]]) -> Iterator[tuple[list[Value], bool]]:
        tried: list[list[Value]] = []
        if (masked := self._flow.with_masks(nearest := self._flow.cones(*sides))) != nearest:
            yield masked, False
        for level in range(MOST_LEVELS_UNFOLDED + 1):
            through = self._flow.cones(*sides, level)
            if through not in tried:
                tried.append(through)
                yield through, False
        through = self._flow.cones(*sides, DEEPEST_ELEMENTWISE_CONE)
        if through not in tried and len(through) <= LARGEST_ELEMENTWISE_CONE and not any(map(is_heavy, through)):
            yield through, False
        if self._unroll:
            yield tried[0], True

    def _try(
        self,
        attempt: GoalAttempt,
        goals: list[Fact],
        sides: tuple[list[Value], list[Value]],
        step: Callable[[Proof | Repeat], ProofStep],
    ) -> GoalAttempt:
        exact: Container[Symbol] = self._kernel.cuts.exact
        if attempt.value is not None and attempt.representative is not None:
            exact = self._kernel.exact_in(attempt.value, attempt.representative)
        nearest, _ = next(self._cones(sides))
        if self._repeats(attempt, nearest, step):
            return attempt
        outline = None
        with suppress(RecursionError):
            outline = self._analogies.outline(goals, nearest, exact)
        if outline is not None and self._is_analogous(attempt, outline, nearest, step):
            return attempt
        self._search(attempt, goals, sides, step, exact)
        if outline is not None and attempt.accepted and attempt.accepted.proof and attempt.through == nearest:
            self._analogies.remember(outline, attempt.accepted.proof)
        return attempt

    def _is_analogous(
        self, attempt: GoalAttempt, outline: Outline, through: list[Value], step: Callable[[Proof], ProofStep]
    ) -> bool:
        """Whether an earlier proof holds here, once it is given these tensors and sizes."""
        if (proof := self._analogies.proof(outline, through)) is None:
            return False
        try:
            attempt.accepted = self._kernel.apply(step(proof))
        except (Refused, RecursionError):
            self._analogies.forget(outline)
            return False
        attempt.through = through
        return True

    def _search(
        self,
        attempt: GoalAttempt,
        goals: list[Fact],
        sides: tuple[list[Value], list[Value]],
        step: Callable[[Proof | Repeat], ProofStep],
        exact: Container[Symbol],
    ) -> None:
        effort = Effort(MOST_WORK, self._kernel.solver.check_time)
        nearest, _ = next(self._cones(sides))
        if self._simulation.has_no_evidence(attempt, nearest) and self._allowance(nearest) == MOST_WORK:
            brief = Effort(ORDINARY_WORK, self._kernel.solver.check_time)
            with suppress(NotFound, Refused, RecursionError):  # The full search below says why.
                attempt.accepted = self._kernel.apply(step(self._prover.proof(goals, nearest, exact, brief)))
                attempt.through = nearest
                return
        for through, unroll in self._cones(sides):
            if through != nearest and self._repeats(attempt, through, step):
                break
            effort.limit = min(effort.limit, self._allowance(through))
            if self._simulation.refutes(attempt, through):
                break
            if effort.spent >= effort.limit:
                attempt.reason = attempt.reason or "it rests on a value for which a long search found no proof"
                break
            try:
                proof = self._prover.proof(goals, through, exact, effort, unroll=unroll)
                attempt.accepted = self._kernel.apply(step(proof))
            except (NotFound, Refused, RecursionError) as cause:
                if isinstance(cause, Refused):
                    attempt.refusals.append(cause)
                if not attempt.reason:
                    attempt.through, attempt.reason = through, self._explain(cause, through, sides)
            else:
                attempt.through, attempt.reason = through, ""
                break
        if attempt.accepted is None and not attempt.refusals and (table := self._refused_table(nearest)):
            attempt.reason = table.reason  # It says more than the place at which this search stopped.
        if attempt.accepted is None and attempt.value is not None:
            if attempt.value.weight is not None and any(isinstance(cause, FailsAt) for cause in attempt.refusals):
                self._refused_tables.append(attempt)
            self._wasted[attempt.value] = self._wasted.get(attempt.value, 0) + effort.spent
            self.has_been_stuck |= effort.spent > ORDINARY_WORK

    def _refused_table(self, cone: Sequence[Value]) -> GoalAttempt | None:
        """The attempt at a table that the cone computes on the left, and reads as stored on the right."""
        for attempt in self._refused_tables:
            stored = attempt.value
            if stored is not None and attempt.representative in cone and not self._kernel.cuts.is_cut(stored):
                if any(value.producer is not None and stored in value.producer.operands for value in cone):
                    return attempt
        return None

    def _repeats(self, attempt: GoalAttempt, through: list[Value], step: Callable[[Repeat], ProofStep]) -> bool:
        """Whether an earlier proof carries over. That costs less than any search, and than any run on real inputs."""
        try:
            attempt.accepted = self._kernel.apply(step(Repeat(tuple(value.id for value in through))))
        except (Refused, RecursionError):
            return False
        attempt.through, attempt.reason = through, ""
        return True

    def _allowance(self, cone: Sequence[Value]) -> float:
        """A goal that unfolds a value on which the search was stuck mostly gets stuck there again, at more cost."""
        wasted = sum(self._wasted.get(value, 0) for value in cone)
        if wasted <= ORDINARY_WORK:
            return MOST_WORK
        return ORDINARY_WORK if wasted <= MOST_WASTED_WORK else 0

    def _explain(self, cause: Exception, through: Sequence[Value], sides: tuple[list[Value], list[Value]]) -> str:
        """An operator without an encoding, if one side stops at it; else where the search stopped."""
        ends = (end for value in (*sides[0], *sides[1], *through) for end in (value, *self._flow.operands(value)))
        lone = (end for end in ends if not end.definition and end not in self._flow.shared)
        opaque = next(filter(None, (why_opaque(end.producer) for end in lone)), "")
        return opaque or ("the terms nest too deeply" if type(cause) is RecursionError else str(cause))
