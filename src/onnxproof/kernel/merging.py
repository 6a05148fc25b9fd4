"""The steps that come with a proof: two values are equal, or a right node runs."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from onnxproof.algebra.exactness import at_run_time
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.constant_arithmetic import is_approximate
from onnxproof.analysis.values import Value
from onnxproof.kernel.goals import equality
from onnxproof.kernel.ledger import uses_in
from onnxproof.kernel.proofs import Checked, check_proof
from onnxproof.kernel.state import ProofState
from onnxproof.kernel.steps import Equal, Refused, Runs


@dataclass(frozen=True)
class _Union:
    parts: Sequence[Container[Symbol]]

    def __contains__(self, symbol: object) -> bool:
        return any(symbol in part for part in self.parts)


def _is_assumed_folded(state: ProofState, value: Value, representative: Value) -> bool:
    """Whether `constants fold alike` applies: a stored tensor, against arithmetic that runtimes may round apart.

    It says that the optimizer has stored just what the runtime computes, so the rounding between them cannot matter.
    """
    if not (state.context.constants_fold_alike and value.weight is not None and len(representative.element) > 1):
        return False
    return representative.is_constant and is_approximate(at_run_time(representative.element[0]))


def exact_in(state: ProofState, value: Value, representative: Value) -> Container[Symbol]:
    """The floats in which a proof that two values are equal may excuse no rounding."""
    if _is_assumed_folded(state, value, representative):
        return ()
    more = state.ledger.made_exact_by_merging(value, representative)
    return _Union((state.ledger.exact, more)) if more else state.ledger.exact


def _rely_on(state: ProofState, checked: Checked, newly_exact: Iterable[Symbol]) -> None:
    state.ledger.check(newly_exact, checked.rounded)
    state.is_midway = True
    state.ledger.note_proof(checked.read, checked.replaced, checked.rounded)
    state.shown[checked.form] = checked.shown
    state.undecided += checked.shown.undecided


def prove_equal(state: ProofState, step: Equal) -> Checked:
    value, representative = state.pair(step.value, step.representative)
    equal = equality(value, representative, step.view)
    sides = equal.representative[0], equal.value[0]
    checked = check_proof(state, equal.goals, step.proof, exact_in(state, value, representative), sides)
    if _is_assumed_folded(state, value, representative):
        if step.view is not None or not uses_in(value.element).issuperset(checked.replaced):
            raise Refused("only the stored tensor itself is assumed to be folded alike")
        state.merged[value] = representative
        state.undecided += checked.shown.undecided
    else:
        _rely_on(state, checked, state.ledger.made_exact_by_merging(value, representative))
        state.merge(value, representative, step.view)
    return checked


def prove_runs(state: ProofState, step: Runs) -> Checked:
    if step.right in state.opaque:
        raise Refused("an opaque node is known to run only if it is congruent to a left node")
    checked = check_proof(state, state.not_known_to_run[step.right], step.proof, state.ledger.exact)
    _rely_on(state, checked, ())
    del state.not_known_to_run[step.right]
    return checked
