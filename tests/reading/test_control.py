"""The condition of an If or a Loop is no way round the rule on integers and sizes."""

import numpy as np
import pytest
from conversion_samples import FULL, HALF, W, code

NUMBERS = {"W": W, "W16": W.astype("e"), "one": 1.0, "first": [1], "second": [2], "nine": 9, "yes": np.array(True)}
NUMBERS |= {"short": W[0, :2], "long": W[1], "other": W[2]}
NARROW = "m = ReduceMax<keepdims = 0>(p) c = Greater(m, one)"
EXACT = ["m = ReduceMax<keepdims = 0>(x) c = Greater(m, one)", "m = Size(p) c = Greater(m, nine)"]


def choice(kind, then, otherwise, condition="c", name="y"):
    branches = f"""then_branch = a () => ({kind} {name}1) {{ {name}1 = {then} }},
        else_branch = b () => ({kind} {name}2) {{ {name}2 = {otherwise} }}"""
    return f"{name} = If({condition})<{branches}>"


def loop(inputs, state, result, body):
    return f"y = Loop({inputs})<body = b (int64 i, bool go{state}) => (bool on, {result}) {{ {body} }}>"


def judged(condition, rest):
    left, right = "p = MatMul(x, W)", f"h = {HALF}(x) n = MatMul(h, W16) p = {FULL}(n)"
    return code(f"{left} {condition} {rest}", f"{right} {condition} {rest}", "(float[N, 8] x) => (y, p)", **NUMBERS)


INTEGER = choice("int64[1]", "Identity(first)", "Identity(second)", name="k")
FLOAT = choice("float[8]", "Identity(long)", "Identity(other)", name="k")
COUNT = ", int64[1] s", "int64[1] t"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (f"{INTEGER} y = Tile(long, k)", "rejected"),
        (choice("float[?]", "Identity(short)", "Identity(long)"), "rejected"),
        (choice("float[?, 8]", "Neg(x)", "Concat<axis = 0>(x, x)"), "unresolved"),
        (f"{FLOAT} y = Neg(k)", "faithful"),
        (f"{FLOAT} y = Cast<to = 7>(k)", "rejected"),
        (choice("bool", "Identity(yes)", "Not(yes)", name="k") + " y = Cast<to = 7>(k)", "rejected"),
        (loop("nine, c", "", "float t", "on = Identity(go) t = Identity(one)"), "rejected"),
        (loop("nine, c, first", *COUNT, "on = Identity(go) t = Add(s, first)"), "rejected"),
        (loop("nine, yes, first", *COUNT, "on = Identity(c) t = Add(s, first)"), "rejected"),
        ("r = Cast<to = 7>(c) " + loop("r, yes", "", "float t", "on = Identity(go) t = Identity(one)"), "rejected"),
        (loop("nine, c, long", ", float[8] s", "float[8] t", "on = Identity(go) t = Neg(s)"), "unresolved"),
        (loop("nine, yes, first", *COUNT, f"on = Identity(go) {INTEGER} t = Add(s, k)"), "rejected"),
        (
            f"y = Scan<num_scan_inputs = 1, body = s (float e) => (int64[1] t) {{ {INTEGER} t = Neg(k) }}>(long)",
            "rejected",
        ),
        (
            "r = Reshape(c, first) k = Cast<to = 7>(r) t = Cast<to = 7>(x) u = ReduceSum(t, k) y = Less(u, nine)",
            "rejected",
        ),
        ("r = Reshape(c, first) k = Cast<to = 7>(r) y = Expand(yes, k)", "rejected"),
    ],
)
def test_narrow_arithmetic_decides_no_integer_or_size_through_a_condition(rest, expected):
    assert judged(NARROW, rest) == expected
    assert [judged(condition, rest) for condition in EXACT] == ["faithful"] * len(EXACT)
