"""RNN, GRU and LSTM. The algebra has no recurrence, so only types and shapes are stated."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import Tensor, Term, Unsupported, encoding, in_range, require_each
from onnxproof_encodings.operand_checks import expect_floats, flag, require_shape

_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def _shapes(
    gates: int, operands: Sequence[Tensor | None], hidden_size: int | None, direction: str, layout: int
) -> tuple[Tensor, Tensor]:
    """The whole history, and a final state."""
    x, w, r, bias, lengths, *states = operands
    if x is None or r is None or direction not in _DIRECTIONS or not x.rank == r.rank == 3:
        raise Unsupported("this direction, or operands of these ranks")
    expect_floats(x, w, r, bias, *states)
    ways, hidden = _DIRECTIONS[direction], r.shape[2] if hidden_size is None else hidden_size
    steps, batch = x.shape[1::-1] if flag(layout) else x.shape[:2]
    require_shape(w, [ways, gates * hidden, x.shape[2]], "the input weights")
    require_shape(r, [ways, gates * hidden, hidden], "the recurrent weights")
    require_shape(bias, [ways, 2 * gates * hidden], "the bias")
    require_shape(lengths, [batch], "the lengths")
    if lengths is not None:
        require_each([batch], lambda b: in_range(lengths[b], steps + 1), "lengths are within the sequence")
    state: list[Term | int] = [batch, ways, hidden] if layout else [ways, batch, hidden]
    for initial in states:
        require_shape(initial, state, "an initial state")
    history: list[Term | int] = [batch, steps, ways, hidden] if layout else [steps, ways, batch, hidden]
    return Tensor(x.dtype, history), Tensor(x.dtype, state)


@encoding("RNN", since=7, zero_if_omitted=(3, 5))
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Tensor, Tensor]:
    return _shapes(1, [x, w, r, bias, lengths, initial], hidden_size, direction, layout)


@encoding("GRU", since=7, zero_if_omitted=(3, 5))
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, Tensor]:
    return _shapes(3, [x, w, r, bias, lengths, initial], hidden_size, direction, layout)


@encoding("LSTM", since=7, zero_if_omitted=(3, 5, 6, 7))
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    initial_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    history, state = _shapes(4, [x, w, r, bias, lengths, initial, initial_cell], hidden_size, direction, layout)
    require_shape(peepholes, [r.shape[0], 3 * r.shape[2]], "the peepholes")
    return history, state, Tensor(state.dtype, state.shape)
