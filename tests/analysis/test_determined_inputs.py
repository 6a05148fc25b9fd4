"""Inputs that follow from sizes, and axes that are named by their place or after a sum."""

import pytest
from proof_samples import model

from onnxproof import compare
from onnxproof.errors import InputError

NUMBERS = {"zero": 0, "one": 1, "first": [0], "last": [1], "six": 6}
CACHE = "float[B, P] cache, float[B, S] x"
SIZES = """
    old = Shape (cache)  past = Gather (old, one)
    new = Shape (x)  count = Gather (new, one)
    total = Add (past, count)
"""


def is_proven(left, right, *assume, **options):
    return compare(left, right, assume=assume, suggest=False, **options).certificate is not None


def positions(start="past", element="int64"):
    """A model that returns the positions that it is given, and one that counts for itself."""
    left = model(f"({CACHE}, {element}[B, S] at) => (int64[B, S] y)", "y = Cast <to = 7> (at)")
    counting = f"{SIZES} stop = Add ({start}, count)  row = Range ({start}, stop, one)  y = Expand (row, new)"
    return left, model(f"({CACHE}) => (int64[B, S] y)", counting, **NUMBERS)


@pytest.mark.parametrize(
    ("start", "text", "holds"),
    [
        ("past", "at counts from P", True),
        ("past", "at counts from cache.shape[1]", True),
        ("six", "at counts from 6", True),
        ("total", "at counts from P + S", True),
        ("past", "at counts from P + 1", False),
        ("past", "at counts from S", False),
        ("past", "at >= 0", False),
    ],
)
def test_an_input_that_counts_may_be_dropped(start, text, holds):
    assert is_proven(*positions(start), text, "P >= 0", "P + S <= 1000") == holds


@pytest.mark.parametrize(("text", "holds"), [("at < 6", True), ("at <= 5.5", True), ("at < 7", False)])
def test_a_range_of_a_counting_input_bounds_the_sizes(text, holds):
    signature = f"({CACHE}, int64[B, S] at) => (int64 y)"
    left = model(signature, f"{SIZES} y = Identity (total)", **NUMBERS)
    right = model(signature, f"{SIZES} y = Min (total, six)", **NUMBERS)
    assert is_proven(left, right, "at counts from P", text) == holds
    assert not is_proven(left, right, "at counts from P", text, "S >= 0")  # An empty input meets any range.


@pytest.mark.parametrize(
    ("element", "assume", "message"),
    [
        ("int64", ["at counts from Q"], "the dynamic axes are B, P, S$"),
        ("int64", ["at counts from P", "at counts from S"], "already counts from P"),
        ("int64", ["at counts from P", "at < 1"], "runs at no sizes"),
        ("int64", ["at counts from 3", "at > 3"], "runs at no sizes"),
        ("int8", ["at counts from 128"], "runs at no sizes"),
        ("uint8", ["at counts from -1"], "runs at no sizes"),
        ("int64", ["at counts from P", "at != 3"], "only a range"),
        ("int64", ["at counts from P", "at in {1,2}"], "only a range"),
        ("int64", ["at counts from P", "at is right-padded"], "only a range"),
        ("float", ["at counts from P"], "not a tensor of integers"),
        ("int64", ["P counts from 0"], "is an axis"),
        ("int64", ["at == 1", "at != 1"], "no element"),
        ("int64", ["at.shape[2] <= 4"], "no axis"),
    ],
)
def test_no_claim_is_made_about_nothing(element, assume, message):
    with pytest.raises(InputError, match=message):
        is_proven(*positions(element=element), *assume)


def lengths(axis):
    """A model that sums a mask, and one that adds up the lengths that the mask should have."""
    left = model(f"({CACHE}, int64[1, {axis}] mask) => (int64 y)", "y = ReduceSum <keepdims = 0> (mask)")
    return left, model(f"({CACHE}) => (int64 y)", f"{SIZES} y = Identity (total)", **NUMBERS)


@pytest.mark.parametrize(
    ("axis", "assume", "holds"),
    [
        ("T", ["mask == 1", "T == P + S"], True),
        ("T", ["mask in {1}", "T == P + S"], True),
        ("?", ["mask == 1", "mask.shape[1] == P + S"], True),
        ('"P + S"', ["mask == 1", "mask.shape[1] == P + S"], True),
        ('"P + S"', ["mask == 1", "P + S == mask.shape[1]"], True),
        ('"P + S"', ["mask == 1", "P + S == P + S"], True),
        ('"P + S"', ["mask == 1"], False),
        ('"P + S"', ["mask == 1", "P + S <= 64"], False),
        ("T", ["mask == 2", "T == P + S"], False),
        ("T", ["1 <= mask <= 2", "T == P + S"], False),
        ("T", ["mask is right-padded", "T == P + S"], False),
    ],
)
def test_a_mask_of_ones_may_be_dropped(axis, assume, holds):
    assert is_proven(*lengths(axis), *assume) == holds


def test_a_constant_input_that_the_left_model_refuses_gives_no_proof():
    lookup = model("(int64[N] ids) => (float[N] y)", "y = Gather (table, ids)", table=[1.0, 2.0])
    assert is_proven(lookup, lookup, "ids == 1")
    for text in ("ids == 2", "ids counts from 2"):
        with pytest.raises(InputError, match="runs at no sizes"):
            is_proven(lookup, lookup, text)


@pytest.mark.parametrize("axis", ["N", "?"])
@pytest.mark.parametrize("text", ["x.shape[0] >= 0", "0 <= x.shape[0]"])
def test_an_axis_named_by_its_place_may_be_empty(axis, text):
    signature = f"(float[{axis}] x) => (int64[1] y)"
    left, right = (model(signature, f"n = Shape (x)  y = {op}", last=[1]) for op in ("Identity (n)", "Max (n, last)"))
    assert is_proven(left, right)
    assert not is_proven(left, right, text)
