"""RNN, GRU and LSTM: one recurrence a direction, over states of the shape [batch, hidden]."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from onnxproof.encoding import (
    TRUE,
    DType,
    Fails,
    Float,
    Tensor,
    Term,
    encoding,
    f32,
    in_range,
    intermediate,
    narrow,
    require,
    require_each,
    simplify,
    total,
    transpose,
    where,
)
from onnxproof_encodings import activations as functions
from onnxproof_encodings.control import iterate
from onnxproof_encodings.operand_checks import expect, expect_floats, flag, is_finite, is_positive, require_shape
from onnxproof_encodings.sequences import stack

Activation = Callable[[Tensor], Tensor]
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# Each activation, with the default of each parameter that it takes. None where ONNX and onnxruntime disagree on it.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float | None]]] = {
    "relu": (functions.relu, {}),
    "sigmoid": (functions.logistic, {}),
    "tanh": (functions.hyperbolic_tangent, {}),
    "softsign": (functions.softsign, {}),
    "softplus": (functions.softplus, {}),
    "elu": (functions.elu, {"alpha": 1.0}),
    "leakyrelu": (functions.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (functions.thresholded_relu, {"alpha": None}),
    "hardsigmoid": (functions.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": None, "beta": None}),
    "scaledtanh": (
        lambda x, alpha, beta: functions.hyperbolic_tangent(x * beta) * alpha,
        {"alpha": None, "beta": None},
    ),
}


def _activations(names: Sequence[str], alphas: Sequence[Float], betas: Sequence[Float]) -> list[Activation]:
    """The parameters go, in order, to the activations that take them."""
    unused = {"alpha": iter(alphas), "beta": iter(betas)}
    return [_activation(name.lower(), unused) for name in names]


def _activation(name: str, unused: dict[str, Iterator[Float]]) -> Activation:
    expect(name in _ACTIVATIONS, f"the activation {name!r}")
    function, defaults = _ACTIVATIONS[name]
    parameters = {key: next(unused[key], None if number is None else f32(number)) for key, number in defaults.items()}
    expect(all(value is not None for value in parameters.values()), f"the activation {name!r} without its parameters")
    return lambda x: function(x, **parameters)


@dataclass(frozen=True)
class _Layer:
    """The operands that the three operators share, with time as the first axis."""

    x: Tensor
    w: Tensor
    r: Tensor
    bias: Tensor | None
    lengths: Tensor | None
    clip: Float | None


@dataclass(frozen=True)
class _Round:
    """One time step of one direction. A gate is named by its position in the weights."""

    layer: _Layer
    way: int
    time: Term

    def from_input(self, gate: int) -> Tensor:
        x = self.layer.x
        row = Tensor(x.dtype, x.shape[1:], lambda b, k: x[self.time, b, k])
        return self._affine(row, self.layer.w, gate, bias_from=0)

    def from_state(self, gate: int, state: Tensor) -> Tensor:
        return self._affine(state, self.layer.r, gate, bias_from=self.layer.r.shape[1])

    def _affine(self, x: Tensor, weights: Tensor, gate: int, bias_from: Term | int) -> Tensor:
        hidden, bias = self.layer.r.shape[2], self.layer.bias

        def element(b: Term, j: Term) -> Float:
            row = gate * hidden + j
            product: Float = total([x.shape[1]], lambda k: x[b, k] * weights[self.way, row, k])
            return product if bias is None else product + bias[self.way, bias_from + row]

        return Tensor(x.dtype, [x.shape[0], hidden], element)

    def activated(self, function: Activation, net_input: Tensor) -> Tensor:
        named, clip = intermediate(net_input), self.layer.clip
        return intermediate(function(named if clip is None else functions.clip_between(named, -clip, clip)))


Cell = Callable[[_Round, list[Tensor]], list[Tensor]]  # From the states to the next ones. The first is the output.


def _recur(
    cell: Cell,
    gates: int,
    operands: Sequence[Tensor | None],
    direction: str,
    hidden_size: int | None,
    layout: int,
    clip: Float | None,
) -> tuple[Tensor, ...]:
    """The output of every time step, then each final state."""
    x, w, r, bias, lengths, *initial = operands
    assert x is not None and w is not None and r is not None
    if any(operand is not None and operand.rank != 3 for operand in (x, w, r, *initial)):
        raise Fails("operands of these ranks")
    expect(direction in _BACKWARDS, f"the direction {direction!r}")
    expect(clip is None or is_positive(clip), "a clip that is not positive")
    expect_floats(x, w, r, bias, *initial)
    require(x.dtype is not DType.FLOAT64, "it is not of float64, which onnxruntime refuses", necessary=False)
    if flag(layout):
        x = transpose(x, [1, 0, 2])
        initial = [state and transpose(state, [1, 0, 2]) for state in initial]
    ways, hidden = len(_BACKWARDS[direction]), r.shape[2] if hidden_size is None else hidden_size
    steps, batch, width = x.shape
    require((steps >= 1) & (batch >= 1) & (width >= 1), "the input is not empty", necessary=False)
    require_shape(w, [ways, gates * hidden, width], "the input weights")
    require_shape(r, [ways, gates * hidden, hidden], "the recurrent weights")
    require_shape(bias, [ways, 2 * gates * hidden], "the bias")
    require_shape(lengths, [batch], "the lengths")
    if lengths is not None:
        require_each([batch], lambda b: in_range(lengths[b], steps + 1), "lengths are within the sequence")
    for state in initial:
        require_shape(state, [ways, batch, hidden], "an initial state")
    layer = _Layer(x, w, r, bias, lengths, clip)
    results = [_one_way(cell, layer, initial, way, backwards) for way, backwards in enumerate(_BACKWARDS[direction])]
    histories, *finals = zip(*results, strict=True)
    history = transpose(stack(histories, 1), [2, 0, 1, 3]) if layout else stack(histories, 1)
    return history, *(stack(states, layout) for states in finals)


def _one_way(cell: Cell, layer: _Layer, initial: Sequence[Tensor | None], way: int, backwards: bool) -> list[Tensor]:
    dtype, lengths = layer.x.dtype, layer.lengths
    steps, shape = layer.x.shape[0], [layer.x.shape[1], layer.r.shape[2]]
    zeros = Tensor(dtype, shape, lambda *_: 0)

    def choose(condition: Callable[[Term], Term], a: Tensor, b: Tensor) -> Tensor:
        return Tensor(dtype, shape, lambda row, j: where(condition(row), a[row, j], b[row, j]))

    def first(state: Tensor | None) -> Tensor:
        return zeros if state is None else Tensor(dtype, shape, lambda row, j: state[way, row, j])

    def step(number: Term, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        time = steps - 1 - number if backwards else number
        following = [intermediate(state) for state in cell(_Round(layer, way, time), states)]
        if lengths is None:
            return following, following[:1]

        def is_within(row: Term) -> Term:
            within: Term = time < lengths[row]
            return within

        # Beyond its length, a row keeps its states and gives zeros.
        kept = [choose(is_within, new, old) for new, old in zip(following, states, strict=True)]
        return kept, [choose(is_within, following[0], zeros)]

    finals, (history,) = iterate([first(state) for state in initial], step, steps)
    # A row without a time step ends in zeros, and not in its initial state.
    if lengths is not None:
        finals = [choose(lambda row: lengths[row] >= 1, state, zeros) for state in finals]
    elif simplify(steps >= 1) is not TRUE:
        finals = [choose(lambda _: steps >= 1, state, zeros) for state in finals]
    return [narrow(history, 0, steps - 1, steps, -1) if backwards else history, *finals]


def _per_way(
    names: Sequence[str], usual: Sequence[str], direction: str, alphas: Sequence[Float], betas: Sequence[Float]
) -> list[list[Activation]]:
    count, ways = len(usual), 2 if direction == "bidirectional" else 1
    expect(len(names) in (0, count * ways), "this number of activations")
    found = _activations(names or [*usual] * ways, alphas, betas)
    return [found[way * count : (way + 1) * count] for way in range(ways)]


@encoding("RNN", since=7, zero_if_omitted=(3, 5))
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    activation_alpha: Sequence[Float] = (),
    activation_beta: Sequence[Float] = (),
    activations: Sequence[str] = (),
    clip: Float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    names = activations[:1] if direction != "bidirectional" and len(activations) == 2 else activations
    by_way = _per_way(names, ["Tanh"], direction, activation_alpha, activation_beta)
    # Without an initial state, onnxruntime skips the first product with R, which would give NaN for an infinity.
    expect(is_finite(r), "recurrent weights that may be infinite")
    # Here onnxruntime takes a parameter by the direction's position, and has no default for it.
    for key, given in (("alpha", activation_alpha), ("beta", activation_beta)):
        takers = [way for way, name in enumerate(names) if key in _ACTIVATIONS[name.lower()][1]]
        expect(takers == list(range(len(takers))) and len(takers) <= len(given), f"this 'activation_{key}'")

    def cell(now: _Round, states: list[Tensor]) -> list[Tensor]:
        return [now.activated(by_way[now.way][0], now.from_input(0) + now.from_state(0, states[0]))]

    return _recur(cell, 1, [x, w, r, bias, lengths, initial], direction, hidden_size, layout, clip)


def _expect_finite_gates(activations: Sequence[str], *operands: Tensor | None) -> None:
    """onnxruntime clips a gate's input to the finite floats, and only its Sigmoid and Tanh then act as on the reals."""
    if not {name.lower() for name in activations} <= {"sigmoid", "tanh"}:
        given = list(filter(None, operands))
        expect_floats(*given)
        expect(all(map(is_finite, given)), "an operand that may not be finite, with these activations")


@encoding("GRU", since=7, zero_if_omitted=(3, 5))
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    activation_alpha: Sequence[Float] = (),
    activation_beta: Sequence[Float] = (),
    activations: Sequence[str] = (),
    clip: Float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, ...]:
    _expect_finite_gates(activations, x, w, r, bias, initial)
    by_way = _per_way(activations, ["Sigmoid", "Tanh"], direction, activation_alpha, activation_beta)

    def cell(now: _Round, states: list[Tensor]) -> list[Tensor]:
        (h,), (f, g) = states, by_way[now.way]
        update, reset = (now.activated(f, now.from_input(gate) + now.from_state(gate, h)) for gate in (0, 1))
        if flag(linear_before_reset):
            recalled = reset * intermediate(now.from_state(2, h))
        else:
            recalled = now.from_state(2, intermediate(reset * h))
        return [(1 - update) * now.activated(g, now.from_input(2) + recalled) + update * h]

    return _recur(cell, 3, [x, w, r, bias, lengths, initial], direction, hidden_size, layout, clip)


# Peepholes of zero are not as good as none: they turn an infinite cell into NaN.
@encoding("LSTM", since=7, zero_if_omitted=(3, 5, 6))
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
    activation_alpha: Sequence[Float] = (),
    activation_beta: Sequence[Float] = (),
    activations: Sequence[str] = (),
    clip: Float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    _expect_finite_gates(activations, x, w, r, bias, initial, initial_cell, peepholes)
    by_way = _per_way(activations, ["Sigmoid", "Tanh", "Tanh"], direction, activation_alpha, activation_beta)
    expect_floats(x, peepholes)
    if r.rank == 3:
        require_shape(peepholes, [r.shape[0], 3 * r.shape[2]], "the peepholes")

    def cell(now: _Round, states: list[Tensor]) -> list[Tensor]:
        (h, c), (f, g, squash) = states, by_way[now.way]

        def gate(position: int, seen: Tensor) -> Tensor:
            net_input = now.from_input(position) + now.from_state(position, h)
            if peepholes is not None:
                first = position * r.shape[2]
                net_input += Tensor(x.dtype, seen.shape, lambda b, j: peepholes[now.way, first + j] * seen[b, j])
            return now.activated(f, net_input)

        enter = gate(0, c)
        forget = 1 - enter if flag(input_forget) else gate(2, c)
        memory = intermediate(forget * c + enter * now.activated(g, now.from_input(3) + now.from_state(3, h)))
        return [gate(1, memory) * squash(memory), memory]

    return _recur(cell, 4, [x, w, r, bias, lengths, initial, initial_cell], direction, hidden_size, layout, clip)
