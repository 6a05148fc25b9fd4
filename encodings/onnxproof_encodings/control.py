"""Branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxproof.encoding import (
    FALSE,
    TRUE,
    Body,
    DType,
    Tensor,
    Term,
    Unsupported,
    encoding,
    equal,
    given,
    known,
    lift,
    narrow,
    require,
    settle,
    unknown_size,
    where,
)
from onnxproof_encodings.sequences import stack
from onnxproof_encodings.shapes import squeeze

_MOST_UNROLLED = 16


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


def _any_round(body: Body, inputs: Sequence[Any], carried: slice, results: slice) -> list[Tensor]:
    """The body's outputs after any round, without values. A carried tensor may change its sizes; no other may."""
    if not all(isinstance(x, Tensor) for x in inputs):
        raise Unsupported("a sequence in a loop that is not unrolled")
    forms: list[tuple[DType, tuple[Term | None, ...]]] = [(x.dtype, x.shape) for x in inputs]
    while True:
        outputs, widened = body.any_round(forms), []
        for (dtype, before), (other, after) in zip(forms[carried], outputs[results], strict=True):
            if dtype is not other or len(before) != len(after):
                raise Unsupported("a carried value whose type or rank changes")
            widened.append((dtype, tuple(m if m is n else None for m, n in zip(before, after, strict=True))))
        if widened == forms[carried]:
            break
        forms[carried] = widened
    if any(n is None for _, shape in outputs[results.stop :] for n in shape):
        raise Unsupported("shapes that depend on the round")
    outputs[results] = widened
    return [Tensor(dtype, [unknown_size() if n is None else n for n in shape]) for dtype, shape in outputs]


@encoding("Loop")
def loop(limit: Tensor | None = None, condition: Tensor | None = None, *state: Any, body: Body) -> tuple[Any, ...]:
    rounds = None if limit is None else settle(limit.item())
    going = TRUE if condition is None else _truth(condition)
    ranks = _fed_ranks(body, condition)
    if rounds is not None and rounds.is_const and rounds.data <= _MOST_UNROLLED:
        return _unrolled_loop(rounds.data, going, list(state), body, ranks, obeys=condition is not None)
    inputs = [_single(DType.INT64, 0, ranks[0]), _single(DType.BOOL, going, ranks[1]), *state]
    outputs = _any_round(body, inputs, slice(1, None), slice(1 + len(state)))[1:]
    if len(outputs) > len(state):
        given(going & (TRUE if rounds is None else rounds >= 1), "scan outputs of a loop that may run no round")
    count = unknown_size() if len(outputs) > len(state) else lift(0)
    return (*outputs[: len(state)], *(Tensor(x.dtype, [count, *x.shape]) for x in outputs[len(state) :]))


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
            raise Unsupported("a body that ends a counted loop, on which ONNX and onnxruntime disagree")
    return (*state, *(stack(column, 0) for column in zip(*history, strict=True)))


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
    given(length >= 1, "a scan that may be empty")

    def slices(step: int) -> list[Tensor]:
        ways = zip(scanned, axes, scan_input_directions or [0] * len(scanned), strict=True)
        return [squeeze(narrow(x, a, length - 1 - step if back else step, 1), axes=[a]) for x, a, back in ways]

    out_axes = scan_output_axes or [0] * (outputs - held)
    if not length.is_const or length.data > _MOST_UNROLLED:
        results = _any_round(body, state + slices(0), slice(held), slice(held))
        stacked = [stack([x], axis) for x, axis in zip(results[held:], out_axes, strict=True)]
        return (*results[:held], *(narrow(x, x.axis(a), 0, length) for x, a in zip(stacked, out_axes, strict=True)))
    history = []
    for step in range(length.data):
        results = body.run(state + slices(step))
        if any(before.shape != after.shape for before, after in zip(state, results, strict=False)):
            raise Unsupported("a carried value whose shape changes")
        state = results[:held]
        history.append(results[held:])
    ways = zip(zip(*history, strict=True), out_axes, scan_output_directions or [0] * len(out_axes), strict=True)
    return (*state, *(stack(column[::-1] if back else column, axis) for column, axis, back in ways))
