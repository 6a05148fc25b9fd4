"""RNN, GRU and LSTM."""

import numpy as np

from operator_cases import case, floats, pick

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PLAIN = ["Relu", "Sigmoid", "Tanh", "Softsign", "Softplus"]
WITH_PARAMETERS = ["Elu", "LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Affine", "ScaledTanh"]


def layer(op_type, *, steps=3, lengths=None, whole=True, seed=0, **attributes):
    """With `whole`, it has a bias, initial states and peepholes."""
    ways, rows = 2 if attributes.get("direction") == "bidirectional" else 1, 2 * GATES[op_type]
    shapes = [(steps, 2, 3), (ways, rows, 3), (ways, rows, 2), (ways, 2 * rows), (ways, 2, 2)]
    if op_type == "LSTM":
        shapes += [(ways, 2, 2), (ways, 6)]
    operands = [floats(*shape, low=-1, high=1, seed=8 * seed + slot) for slot, shape in enumerate(shapes)]
    if not whole:
        operands[3:] = [None]
    operands.insert(4, None if lengths is None else np.int32(lengths))
    return case(op_type, *operands, hidden_size=2, outputs=3 if op_type == "LSTM" else 2, **attributes)


CASES = [
    layer("RNN", opset=7, whole=False),
    layer("RNN", direction="bidirectional", lengths=[2, 0], activations=["Relu", "Tanh"], clip=0.5),
    layer("GRU", direction="reverse", lengths=[3, 1]),
    layer("GRU", direction="bidirectional", linear_before_reset=1, clip=0.75),
    layer("GRU", steps=17, whole=False, activations=["HardSigmoid", "Softsign"], activation_beta=[0.25]),
    layer("LSTM", direction="bidirectional", whole=False),
    layer("LSTM", direction="bidirectional", lengths=[0, 2], clip=0.5),
    layer("LSTM", input_forget=1, activations=["HardSigmoid", "LeakyRelu", "Elu"], activation_alpha=[0.25, 0.5]),
]


def any_attributes(rng):
    op_type, direction = pick(rng, list(GATES)), pick(rng, ["forward", "reverse", "bidirectional"])
    count, steps = ACTIVATIONS[op_type] * (2 if direction == "bidirectional" else 1), pick(rng, [1, 2])
    attributes = {"direction": direction, "clip": pick(rng, [None, 0.75])}
    if rng.random() < 0.7:
        attributes["activations"] = [pick(rng, PLAIN + WITH_PARAMETERS) for _ in range(count)]
        for name in ("activation_alpha", "activation_beta"):
            attributes[name] = rng.uniform(0.1, 0.9, pick(rng, [0, 1, count, count])).tolist() or None
    if op_type != "RNN":
        attributes["linear_before_reset" if op_type == "GRU" else "input_forget"] = pick(rng, [0, 1])
    lengths = pick(rng, [None, rng.integers(0, steps + pick(rng, [1, 1, 2]), 2)])
    return layer(op_type, steps=steps, lengths=lengths, whole=rng.random() < 0.7, seed=rng.integers(99), **attributes)


GENERATORS = [any_attributes]
