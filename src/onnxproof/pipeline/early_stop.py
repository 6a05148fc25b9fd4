"""Ends the sweep of a pair that is plainly wrong, once its first faults are located."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.branches import CaseGraph
from onnxproof.analysis.values import Value
from onnxproof.diagnose.retraining import retraining_note, share_hardly_a_weight
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.kernel.kernel import Kernel

if TYPE_CHECKING:
    from onnxproof.refute.refutation import Refutation


class PlainlyWrong(Exception):
    """An input shows a clear difference, so the rest of the sweep cannot change the verdict."""

    def __init__(self, refutation: Refutation) -> None:
        self.refutation = refutation


class EarlyStop:
    """A goal that fails costs far more than one that is proven, and a wrong pair may have one in every layer.

    Both methods raise PlainlyWrong, unless it is not `enabled`.
    """

    def __init__(self, kernel: Kernel, *, enabled: bool) -> None:
        self._kernel = kernel
        # Only a whole sweep shows that the right model takes the branches of a case.
        self._may_try = enabled and not kernel.interface.mismatches and not isinstance(kernel.right.graph, CaseGraph)
        self._fruitless = 0  # Searches for an anchor that found none.

    def between_nodes(self, sweep: Sweep) -> None:
        kernel = self._kernel
        if not self._may_try or len(kernel.right.graph.nodes) - kernel.next_node < limits.NODES_WORTH_SKIPPING:
            return
        # Between two training runs no values agree, so there is no anchor to find. But each node has its partner.
        first = _in_the_same_place(sweep, kernel.next_node - 1) if kernel.entered and self._is_retrained else None
        if first is None and not self._has_many_failures(sweep):
            return
        from onnxproof.refute.refutation import early_refutation

        self._may_try = False
        refutation = early_refutation(kernel, sweep.sizes, [*sweep.not_running.values(), *sweep.goals])
        if refutation is None:
            return
        if first is not None and (attempt := sweep.prove(*first)).accepted is None:
            sweep.goals.append(attempt)
        raise PlainlyWrong(refutation)

    def rejoin(self, sweep: Sweep, diverged: Value) -> GoalAttempt | None:
        """As `by_fingerprint`, which takes longest where there is no anchor."""
        self.between_nodes(sweep)
        attempt = by_fingerprint(sweep, diverged)
        self._fruitless += attempt is None
        return attempt

    def _has_many_failures(self, sweep: Sweep) -> bool:
        """One is enough for models that seem unrelated."""
        failures = len(self._kernel.admitted) + len(sweep.not_running) + self._fruitless
        if failures >= limits.FAILURES_BEFORE_A_WHOLE_TRIAL:
            return True
        if not failures or any(attempt.accepted and attempt.value for attempt in sweep.goals):
            return False
        return self._share_hardly_a_weight

    @cached_property
    def _is_retrained(self) -> bool:
        return bool(retraining_note(self._kernel.left.graph, self._kernel.right.graph))

    @cached_property
    def _share_hardly_a_weight(self) -> bool:
        return share_hardly_a_weight(self._kernel.left.graph, self._kernel.right.graph)


def _in_the_same_place(sweep: Sweep, place: int) -> tuple[Value, Value] | None:
    """An output of a right node that has no partner, and that of the left node at the same position."""
    kernel = sweep.kernel
    if place not in kernel.entered or place in sweep.exact.matched:
        return None
    for value, partner in zip(kernel.entered[place].outputs, kernel.baseline.nodes[place].outputs, strict=False):
        if value and partner and value.symbols and sweep.flow.is_pending(value) and sweep.same_form(value, partner):
            return value, kernel.cuts.find(partner)
    return None
