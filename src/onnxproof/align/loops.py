"""Relates the recurrences of a right node to left ones, by an invariant that says which state is which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxproof.algebra.terms import TRUE
from onnxproof.align.fingerprints import Fingerprints, agree
from onnxproof.align.flow import Flow
from onnxproof.analysis.values import Recurrence, Value
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Induct, Pairing, Refused


def may_stand_for(kernel: Kernel, value: Value, representative: Value) -> bool:
    """Whether a left value seems to be computed wherever the other is. One in a branch or a round need not be."""
    if representative.guard is TRUE:
        return True
    partners = {kernel.related[loop].origin.id for loop in kernel.related if loop.origin.id in value.origin.loops}
    return value.guard is not TRUE and partners.union(value.origin.loops).issuperset(representative.origin.loops)


def relate_loops(kernel: Kernel, prints: Fingerprints, flow: Flow, right: int) -> Iterator[Value]:
    """Takes an induction step for each loop that has a likely partner. Gives the left values that become cuts."""
    for own in reversed(kernel.entered[right].recurrences):  # From the outside in.
        if own in kernel.related or right not in kernel.opaque:
            continue
        taken = set(kernel.related.values())
        others = [loop for loop in kernel.context.recurrences.values() if loop.origin.side == "left"]
        for other in sorted(others, key=lambda loop: loop in taken):
            step = _invariant(prints, right, own, other)
            if step is None:
                continue
            try:
                kernel.apply(step)
            except Refused:
                continue
            for _, theirs, _ in step.states:
                yield from (other.states[theirs].current, other.states[theirs].final)
            yield from (other.emitted[theirs].stacked for _, theirs, _ in step.emitted)
            break


def _invariant(prints: Fingerprints, right: int, own: Recurrence, other: Recurrence) -> Induct | None:
    if len(own.origin.loops) != len(other.origin.loops):
        return None
    states = _pairings(prints, *([state.initial for state in loop.states] for loop in (own, other)), by_value=True)
    emitted = _pairings(prints, *([one.each for one in loop.emitted] for loop in (own, other)), by_value=False)
    if len(states) < len(own.states) or len(emitted) < len(own.emitted):
        return None
    return Induct(right, own.origin.id, other.origin.id, states, emitted)


def _pairings(
    prints: Fingerprints, values: Sequence[Value], others: Sequence[Value], *, by_value: bool
) -> tuple[Pairing, ...]:
    found: dict[int, int] = {}
    for mine, value in enumerate(values):
        for theirs, other in enumerate(others):
            if theirs not in found and value.dtype is other.dtype and len(value.shape or ()) == len(other.shape or ()):
                if not by_value or agree(prints.of(value), prints.of(other)):
                    found[theirs] = mine
                    break
    return tuple((mine, theirs, None) for theirs, mine in found.items())
