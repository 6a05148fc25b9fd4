"""Spares the prover the goals that are false, on which it would spend the longest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING

from onnxproof.algebra.terms import Symbol
from onnxproof.align.fingerprints import Fingerprints
from onnxproof.analysis.values import Value
from onnxproof.goals.attempt import ROUNDING_MATTERS, GoalAttempt
from onnxproof.goals.closeness import largest_size, relative_error
from onnxproof.goals.limits import LARGE_MODEL, RISKY_CONE, ROUNDING_ERROR
from onnxproof.goals.samples import is_large_weight
from onnxproof.kernel.kernel import Kernel

if TYPE_CHECKING:
    from onnxproof.refute.probe import Probe


class SimulationFilter:
    """A goal is tried on real inputs once there is cause for doubt, so a pair that is proven at once pays nothing."""

    def __init__(self, kernel: Kernel, fingerprints: Fingerprints, sizes: Mapping[Symbol, int]) -> None:
        self._kernel, self._fingerprints, self._sizes = kernel, fingerprints, sizes
        self._probe: Probe | None = None
        self._searched: GoalAttempt | None = None
        self._cleared: set[tuple[str, ...]] = set()  # Cones in which no input showed a fault. Layers repeat.
        self._is_large = sum(prod(weight.shape) for weight in kernel.left.graph.constants.values()) > LARGE_MODEL
        self._off_by_rounding: dict[Value, str] = {}  # With the reason.

    def refutes(self, attempt: GoalAttempt, through: Sequence[Value]) -> bool:
        """To be asked before each search for the attempt's proof. If so, the attempt is given its reason."""
        if not attempt.reason:
            attempt.through = through
        if self._is_off_by_rounding(attempt, through):
            return True
        operators = tuple(value.producer.node.op_type for value in through if value.producer)
        thorough = bool(attempt.reason) or (operators not in self._cleared and self._is_risky(through))
        # Past a last bit, the sides may differ by any amount, so that new inputs tell nothing about this goal.
        thorough &= not any(value is not attempt.value for value in self._still_off(through))
        if attempt is self._searched or not (thorough or self._is_doubtful(attempt)):
            return False
        if self._probe is None:
            from onnxproof.refute.probe import Probe

            self._probe = Probe(self._kernel, self._sizes)
        if thorough:
            self._searched = attempt
        refusal = self._probe.refusal(attempt, thorough=thorough)
        if refusal is None and thorough:
            self._cleared.add(operators)
        if refusal is not None:
            self._cleared.discard(operators)
            attempt.refusals.append(refusal)
            if attempt.value is not None or not attempt.reason:  # A run condition's own text says more.
                attempt.reason = str(refusal)
        return refusal is not None

    def _is_off_by_rounding(self, attempt: GoalAttempt, through: Sequence[Value]) -> bool:
        """Whether a last bit bars this goal or one upstream. In a large model, to insist is costly and in vain."""
        if attempt.value is not None and attempt.reason.endswith(ROUNDING_MATTERS):
            self._off_by_rounding[attempt.value] = attempt.reason
            return self._is_large
        upstream = next((value for value in self._still_off(through) if value is not attempt.value), None)
        if upstream is None or not self._is_large:
            return False
        attempt.reason = attempt.reason or self._off_by_rounding[upstream]
        return True

    def _still_off(self, cone: Sequence[Value]) -> list[Value]:
        return [value for value in cone if value in self._off_by_rounding and not self._kernel.cuts.is_cut(value)]

    def has_no_evidence(self, attempt: GoalAttempt, through: Sequence[Value]) -> bool:
        """Whether the only cause for doubt is a missing fingerprint. Such values are costly on real inputs too."""
        value, representative = attempt.value, attempt.representative
        if value is None or representative is None or attempt.view is not None:
            return False
        if self._probe is not None and self._probe.is_downstream_of_a_fault(through):
            return False
        if self._is_large and not self._off_by_rounding.keys().isdisjoint(through):
            return False
        return self._fingerprints.of(value) is None or self._fingerprints.of(representative) is None

    def _is_risky(self, cone: Sequence[Value]) -> bool:
        """Whether it is large, and has a right node that may refuse some data: such nodes treat rare data their way."""
        if len(cone) < RISKY_CONE:
            return False
        nodes = {value.producer for value in cone}
        doubted = self._kernel.not_known_to_run.items()
        conditions = (c for place, own in doubted if self._kernel.entered[place] in nodes for c in own)
        return any(symbol.kind == "value" for condition in conditions for symbol in condition.claim.symbols)

    def _is_doubtful(self, attempt: GoalAttempt) -> bool:
        value, representative = attempt.value, attempt.representative
        if self._probe is not None and self._probe.is_downstream_of_a_fault(attempt.through):
            return True
        if value is None or representative is None or attempt.view is not None:
            return False
        a, b = self._fingerprints.of(value), self._fingerprints.of(representative)
        if a is None or b is None:
            # With large weights, a run on real inputs takes longer than a proof, and so waits for a first failure.
            symbols = (symbol for one in attempt.through for part in one.definition for symbol in part.symbols)
            return self._probe is not None or not any(map(is_large_weight, symbols))
        return relative_error(a, b, largest_size(a)) > ROUNDING_ERROR
