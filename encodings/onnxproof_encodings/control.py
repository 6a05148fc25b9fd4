"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from onnxproof.encoding import (
    FALSE,
    TRUE,
    Body,
    DType,
    Tensor,
    Term,
    Unsupported,
    all_of,
    encoding,
    equal,
    given,
    intermediate,
    known,
    lift,
    narrow,
    recurrence,
    require,
    simplify,
    size_of,
    transpose,
    where,
)
from onnxproof_encodings.sequences import stack
from onnxproof_encodings.shapes import squeeze

# Rounds. Up to here, a loop can be proven equal to its cells written out. Each round costs an analysis of the body.
_MOST_UNROLLED = 16
_ENDS_A_COUNTED_LOOP = "a body that ends a counted loop, on which ONNX and onnxruntime disagree"
Step = Callable[[Term, list[Tensor]], tuple[list[Tensor], list[Tensor]]]


def _truth(condition: Tensor) -> Term:
    if condition.dtype is not DType.BOOL:
        raise Unsupported("a condition that is not boolean")
    claim = condition.item()
    return TRUE if known(claim) else FALSE if known(~claim) else claim


def _either(condition: Term, a: Any, b: Any) -> Any:
    if condition.is_const:
        return a if condition is TRUE else b
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return [_either(condition, *pair) for pair in zip(a, b, strict=True)]
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype and a.rank == b.rank):
        raise Unsupported("branches of different types, ranks or lengths")
    shape = [where(condition, m, n) for m, n in zip(a.shape, b.shape, strict=True)]
    return Tensor(a.dtype, shape, lambda *index: where(condition, a[index], b[index]))


@encoding("If")
def if_(condition: Tensor, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    taken = _truth(condition)
    if taken.is_const:
        return tuple((then_branch if taken is TRUE else else_branch).run())
    return tuple(_either(taken, then_branch.run(when=taken), else_branch.run(when=~taken)))


def _single(dtype: DType, value: Term | int, rank: int) -> Tensor:
    return Tensor(dtype, [1] * rank, lambda *_: value)


def _fed_ranks(body: Body, condition: Tensor | None) -> tuple[int, int]:
    """Of the counter and the first condition. onnxruntime feeds a scalar where one is declared, and else a vector."""
    counter, flag = (None if port.shape is None else len(port.shape) for port in body.declared_inputs[:2])
    if flag is None and condition is not None:
        flag = condition.rank
    if counter is None or flag is None:
        raise Unsupported("a body that does not declare the rank of its counter and its condition")
    return min(counter, 1), min(flag, 1)


@encoding("Loop")
def loop(limit: Tensor | None = None, condition: Tensor | None = None, *state: Any, body: Body) -> tuple[Any, ...]:
    rounds = None if limit is None else simplify(limit.item())
    going = TRUE if condition is None else _truth(condition)
    counter_rank, flag_rank = ranks = _fed_ranks(body, condition)
    if rounds is not None and rounds.is_const and rounds.data <= _MOST_UNROLLED:
        return _unrolled_loop(rounds.data, going, list(state), body, ranks, obeys=condition is not None)

    def step(number: Term, carried: list[Tensor]) -> tuple[Term, list[Tensor], list[Tensor]]:
        fed = [_single(DType.INT64, number, counter_rank), _single(DType.BOOL, TRUE, flag_rank), *carried]
        again, *results = body.run(fed)
        if again.rank != flag_rank:
            raise Unsupported("a condition whose rank changes")  # The next round gets it as it was returned.
        if condition is None and _truth(again) is not TRUE:
            raise Unsupported(_ENDS_A_COUNTED_LOOP)
        return _truth(again), results[: len(carried)], results[len(carried) :]

    finals, stacked = recurrence(state, step, limit=rounds, start=going)
    if stacked:
        given(going & (TRUE if rounds is None else rounds >= 1), "scan outputs of a loop that may run no round")
    return (*finals, *stacked)


def _unrolled_loop(
    rounds: int, going: Term, state: list[Any], body: Body, ranks: tuple[int, int], *, obeys: bool
) -> tuple[Any, ...]:
    history = []
    counter_rank, flag_rank = ranks
    for number in range(rounds):
        if going is FALSE:
            break
        fed = [_single(DType.INT64, number, counter_rank), _single(DType.BOOL, TRUE, flag_rank), *state]
        again, *results = body.run(fed, when=going)
        history.append(results[len(state) :])
        if history[-1] and going is not TRUE:
            raise Unsupported("scan outputs whose length depends on the data")
        state = _either(going, results[: len(state)], state)
        going, flag_rank = going & _truth(again), again.rank  # The next round gets the condition as it was returned.
        if not obeys and going is not TRUE:
            raise Unsupported(_ENDS_A_COUNTED_LOOP)
    return (*state, *_stacked(history))


def _stacked(history: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """What the rounds emit. onnxruntime compares only their sizes in bytes, so it may run where their shapes differ."""
    columns = list(zip(*history, strict=True))
    for first, *others in columns:
        for other in others:
            given(all_of(map(equal, first.shape, other.shape)), "shapes that depend on the round")
    return [stack(column, 0) for column in columns]


@encoding("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Body,
    outputs: int,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    held = len(inputs) - num_scan_inputs
    if not 0 <= held < len(inputs) or not {*scan_input_directions, *scan_output_directions} <= {0, 1}:
        raise Unsupported("these attributes")
    state, scanned = list(inputs[:held]), inputs[held:]
    axes = [x.axis(axis) for x, axis in zip(scanned, scan_input_axes or [0] * len(scanned), strict=True)]
    length = scanned[0].shape[axes[0]]
    for x, axis in zip(scanned, axes, strict=True):
        require(equal(x.shape[axis], length), "the scanned inputs are equally long")
        if axis or any(scan_output_axes):
            require(size_of(x.shape) >= 1, "what it transposes is not empty, which can crash it", necessary=False)
    require(length >= 1, "the scanned inputs are not empty, which onnxruntime refuses", necessary=False)

    def step(number: Term, carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        ways = zip(scanned, axes, scan_input_directions or [0] * len(scanned), strict=True)
        slices = [squeeze(narrow(x, a, length - 1 - number if back else number, 1), axes=[a]) for x, a, back in ways]
        results = body.run(carried + slices)
        if any(before.shape != after.shape for before, after in zip(carried, results, strict=False)):
            raise Unsupported("a carried value whose shape changes")
        return results[:held], results[held:]

    finals, stacked = iterate(state, step, length)
    none = [0] * (outputs - held)
    ways = zip(stacked, scan_output_axes or none, scan_output_directions or none, strict=True)
    return (*finals, *(_along(x, x.axis(axis), backwards=bool(back)) for x, axis, back in ways))


def _along(stacked: Tensor, axis: int, *, backwards: bool) -> Tensor:
    """With the rounds, which are along the first axis, moved to another."""
    length = stacked.shape[0]
    ordered = narrow(stacked, 0, length - 1, length, -1) if backwards else stacked
    return transpose(ordered, [*range(1, axis + 1), 0, *range(axis + 1, stacked.rank)])


def iterate(initial: Sequence[Tensor], step: Step, length: Term) -> tuple[list[Tensor], list[Tensor]]:
    """The states after `length` rounds, and what the rounds emit, stacked. A few rounds are written out."""
    if not (length.is_const and 1 <= length.data <= _MOST_UNROLLED):
        return recurrence(initial, lambda number, states: (TRUE, *step(number, states)), limit=length)
    states, history = list(initial), []
    for number in range(length.data):
        following, emitted = step(lift(number), states)
        states = [intermediate(state) for state in following]
        history.append(emitted)
    return states, _stacked(history)
