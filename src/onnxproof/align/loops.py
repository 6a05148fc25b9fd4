"""Relates the recurrences of a right node to left ones, by an invariant that says which state is which.

An induction step cannot be taken back, so each invariant is first tried on one round of sampled states.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from onnxproof.align.alignment import Alignment
from onnxproof.align.fingerprints import agree
from onnxproof.align.views import candidate_views
from onnxproof.analysis.values import Recurrence, Value, tensors_of
from onnxproof.goals.limits import MOST_INVARIANTS, MOST_LOOPS_TRIED
from onnxproof.kernel.steps import Induct, Pairing, Refused, View


class _Invariant(NamedTuple):
    other: Recurrence
    states: tuple[Pairing, ...]
    emitted: tuple[Pairing, ...]
    misses: int  # The states and emitted tensors that are not seen to agree after one round.


def relate_loops(alignment: Alignment, right: int) -> None:
    """Takes an induction step for each loop of a node that has a likely partner."""
    kernel = alignment.kernel
    analysed = kernel.entered[right]
    for own in reversed(analysed.recurrences):  # From the outside in.
        if own in kernel.related or right not in kernel.opaque:
            continue
        best = _best_invariant(alignment, own)
        if best is None:
            continue
        # An invariant that fails still keeps a fault within the body to one region. But the fault may lie upstream.
        is_fed_alike = not any(v.symbols and alignment.flow.is_pending(v) for v in tensors_of(analysed.operands))
        if best.misses and not is_fed_alike:
            continue
        try:
            kernel.apply(Induct(right, own.origin.id, best.other.origin.id, best.states, best.emitted))
        except Refused:
            continue
        alignment.fingerprints.forget(analysed.values)
        for _, theirs, _ in best.states:
            alignment.note_cut(best.other.states[theirs].current)
            alignment.note_cut(best.other.states[theirs].final)
        for _, theirs, _ in best.emitted:
            alignment.note_cut(best.other.emitted[theirs].stacked)


def _best_invariant(alignment: Alignment, own: Recurrence) -> _Invariant | None:
    best = None
    for other in islice(_partners(alignment, own), MOST_LOOPS_TRIED):
        for states in islice(_state_pairings(alignment, own, other), MOST_INVARIANTS):
            tried = _after_one_round(alignment, own, other, states)
            if tried is not None and not tried.misses:
                return tried
            if tried is not None and (best is None or tried.misses < best.misses):
                best = tried
    return best


def _partners(alignment: Alignment, own: Recurrence) -> Iterator[Recurrence]:
    """Left loops that lie as deep and seem to make as many rounds. Those without a partner come first."""
    kernel, extents = alignment.kernel, alignment.fingerprints.extents
    taken = set(kernel.related.values())
    loops = [loop for loop in kernel.context.recurrences.values() if loop.origin.side == "left"]
    for other in sorted(
        loops, key=lambda loop: loop in taken or any(map(alignment.flow.shared.__contains__, _results(loop)))
    ):
        if len(own.origin.loops) == len(other.origin.loops) and (own.limit is None) == (other.limit is None):
            if own.limit is None or other.limit is None or extents([own.limit]) == extents([other.limit]):
                yield other


def _results(loop: Recurrence) -> list[Value]:
    return [*(state.final for state in loop.states), *(emitted.stacked for emitted in loop.emitted)]


def _state_pairings(alignment: Alignment, own: Recurrence, other: Recurrence) -> Iterator[tuple[Pairing, ...]]:
    """Ways to give each right state a left one that starts alike. A state that has none is left out."""
    options: list[list[Pairing]] = []
    for mine, state in enumerate(own.states):
        found = [
            (mine, theirs, view)
            for theirs, partner in enumerate(other.states)
            for view in _views(alignment, state.initial, partner.initial)
            if _agree(alignment, state.initial, partner.initial, view)
        ]
        if found:
            options.append(found)
    if own.states and not options:
        return
    yield from _one_to_one(options, ())
    # The right loop may carry one left state twice.
    yield from (pairs for pairs in product(*options) if len({theirs for _, theirs, _ in pairs}) < len(pairs))


def _one_to_one(options: Sequence[Sequence[Pairing]], chosen: tuple[Pairing, ...]) -> Iterator[tuple[Pairing, ...]]:
    if not options:
        yield chosen
        return
    taken = {theirs for _, theirs, _ in chosen}
    for pairing in options[0]:
        if pairing[1] not in taken:
            yield from _one_to_one(options[1:], (*chosen, pairing))


def _after_one_round(
    alignment: Alignment, own: Recurrence, other: Recurrence, states: tuple[Pairing, ...]
) -> _Invariant | None:
    """None if a tensor that the right loop emits has the form of none that the left emits."""
    producer = _results(own)[0].producer if _results(own) else None
    supposed = [(own.states[mine].current, other.states[theirs].current, view) for mine, theirs, view in states]
    emitted: list[Pairing] = []
    with alignment.fingerprints.supposing(supposed, producer.values if producer else ()):
        ends = ((own.states[mine].following, other.states[theirs].following, view) for mine, theirs, view in states)
        misses = sum(not _agree(alignment, *pair) for pair in ends)
        for mine, one in enumerate(own.emitted):
            fitting = [
                (mine, theirs, view)
                for theirs, partner in enumerate(other.emitted)
                for view in _views(alignment, one.each, partner.each)
            ]
            if not fitting:
                return None
            seen = (pair for pair in fitting if _agree(alignment, one.each, other.emitted[pair[1]].each, pair[2]))
            agreeing = next(seen, None)
            misses += agreeing is None
            emitted.append(agreeing or min(fitting, key=lambda pair: pair[1] != mine))
    return _Invariant(other, states, tuple(emitted), misses)


def _views(alignment: Alignment, value: Value, partner: Value) -> Iterator[View | None]:
    if alignment.same_form(value, partner):
        yield None
    yield from candidate_views(value, partner, alignment.kernel.context.block_size)


def _agree(alignment: Alignment, value: Value, partner: Value, view: View | None) -> bool:
    fingerprints = alignment.fingerprints
    return agree(fingerprints.of(partner), fingerprints.rearranged(value, partner, view))
