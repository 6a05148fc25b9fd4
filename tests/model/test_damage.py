"""Whatever is done to a valid model, it is refused in one line, or loads as a consistent graph."""

import os
import random

import numpy as np
import onnx
import pytest
from model_samples import assert_consistent, varied
from onnx import helper, numpy_helper

from onnxproof.errors import InputError
from onnxproof.model.load import load_model

ROUNDS = int(os.environ.get("ONNXPROOF_DAMAGE_ROUNDS", 600))
WORDS = ["", "x", "y", "a", "w", "u", "r", "local", "Scaled", "Constant", "If", "alpha", "value", "..", "\n"]
NUMBERS = [-1, 0, 1, 2, 3, 5, 8, 9, 11, 22, 27, 2**31 - 1, 2**62]


def sample():
    model = varied()
    values, indices = (numpy_helper.from_array(np.array([1, 4]), name) for name in ("sparse", ""))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    return model


def messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in value if hasattr(value, "add") else [value]:
                yield from messages(item)


def damage_field(model, rng):
    everything = list(messages(model))
    message = rng.choice(everything)
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.7 else list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    repeated = hasattr(value, "append")
    if rng.random() < 0.15:
        message.ClearField(field.name)
    elif repeated and value and rng.random() < 0.3:
        del value[rng.randrange(len(value))]
    elif field.message_type:
        donors = [other for other in everything if other.DESCRIPTOR is field.message_type]
        content = rng.choice(donors).SerializeToString() if donors else b""
        (value.add() if repeated else value).MergeFromString(content)
    else:
        choices = {field.TYPE_STRING: WORDS, field.TYPE_BYTES: [b"", b"\xff", bytes(8), bytes(16)]}
        new = rng.choice(choices.get(field.type, NUMBERS))
        try:
            if repeated:
                value[rng.randint(0, len(value)) :] = [new]
            else:
                setattr(message, field.name, new)
        except ValueError:  # Protobuf refuses a number outside the range of the field.
            message.ClearField(field.name)


def damage_bytes(data, rng):
    start = rng.randrange(min(len(data), 1500))
    end = start + rng.choice([0, 1, 1, 1, 5, 10**6])
    source = rng.randrange(len(data))
    return data[:start] + rng.choice([b"", rng.randbytes(1), data[source : source + max(end - start, 3)]]) + data[end:]


def loads(path, data):
    path.write_bytes(data)
    try:
        model = load_model(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and str(error).isprintable()
        return False
    assert_consistent(model.graph)
    assert all(warning.isprintable() for warning in model.warnings)
    return True


def test_damaged_fields(tmp_path):
    outcomes = set()
    for seed in range(2 * ROUNDS):
        rng, model = random.Random(seed), sample()
        for _ in range(rng.randint(1, 4)):
            damage_field(model, rng)
        outcomes.add(loads(tmp_path / "m", model.SerializeToString()))
    assert outcomes == {True, False}


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("form", ["protobuf", "onnxtxt", "textproto", "json"])
def test_damaged_bytes(tmp_path, form):
    model = sample()
    if form == "protobuf":  # Large enough to be cut out before parsing.
        model.graph.initializer.insert(0, numpy_helper.from_array(np.zeros(1100, np.float32), "large"))
    onnx.save(model, path := tmp_path / "m", format=form)
    data = path.read_bytes()
    assert {loads(path, damage_bytes(data, random.Random(seed))) for seed in range(ROUNDS)} == {True, False}
