"""What is known of a name holds for each of its writers and readings."""

import numpy as np
import pytest
from conversion_samples import FULL, HALF, W, code, pair, verdict

GRID = {"s": 0.05, "z": np.int8(0)}
CAST = f"h16 = {HALF}(a) p = {FULL}(h16)"
THEN, ELSE = "then_branch = t () => (float[2] p) { @ }", "else_branch = e () => (float[2] q) { q = Neg(a) }"
STATE = "w = IsNaN(h) a = Sqrt(x) @"


@pytest.mark.parametrize(
    "body",
    [
        f"a = Sqrt(x) u = If(c)<{THEN}, {ELSE}> y = IsNaN(u)",
        f"a = Sqrt(x) u = If(c)<{ELSE}, {THEN}> y = IsNaN(u)",
        f"""f, y = Loop(two, yes, x)<body = b (int64 i, bool go, float[2] h) => (bool on, float[2] p, bool[2] w)
            {{ on = Identity(go) {STATE} }}>""",
        f"""f, y = Scan(x, x)<num_scan_inputs = 1, body = b (float[2] h, float e) => (float[2] p, bool[2] w)
            {{ {STATE} }}>""",
    ],
)
@pytest.mark.parametrize(("rounding", "expected"), [(pair("a", "p"), "rejected"), (CAST, "faithful")])
def test_no_quantiser_reaches_isnan_out_of_a_subgraph(body, rounding, expected):
    left, right = (body.replace("@", text) for text in ("p = Identity(a)", rounding))
    assert code(left, right, "(float[2] x, bool c) => (y)", two=2, yes=np.array(True), **GRID) == expected


@pytest.mark.parametrize("body", ["p = Pow(x, e) y = Mul(p, g)", "p = Mul(x, g) y = Pow(p, e)"])
@pytest.mark.parametrize(("exact", "expected"), [(3.0, "unresolved"), (2.98, "faithful")])
def test_each_reading_of_shared_codes_keeps_the_rule_on_exponents(body, exact, expected):
    right = f"e = DequantizeLinear(q, s) g = DequantizeLinear(q, t) {body}"
    given = {"q": np.int8(127), "s": 2.99 / 127, "t": 0.499 / 127, "E": exact, "G": 0.5}
    assert code(body.replace("e)", "E)").replace("g)", "G)"), right, **given) == expected


@pytest.mark.parametrize(("rest", "holds"), [(f"h = {HALF}(d) e = {FULL}(h)", False), ("e = Identity(d)", True)])
def test_an_exponent_is_rounded_only_once(rest, holds):
    """Float16 makes 3 of the stored exponent, and not of the exact one."""
    left, right = f"d = Identity(E) {rest} y = Pow(x, e)", f"d = DequantizeLinear(q, s) {rest} y = Pow(x, e)"
    assert verdict(left, right, q=np.int8(127), s=2.9995 / 127, E=2.99).holds == holds


@pytest.mark.parametrize(("other", "expected"), [("Identity(k)", "unresolved"), ("Mul(x, k)", "faithful")])
def test_a_sum_hides_a_rounding_only_if_it_is_over_data_in_each_branch(other, expected):
    body = f"""u = If(c)<then_branch = t () => (float[2] p) {{ p = Neg(x) }},
        else_branch = e () => (float[2] q) {{ q = {other} }}> v = ReduceSum(u) y = Floor(v)"""
    exact = np.array([0.9999, 1], "f")
    left, right = f"k = Identity(K) {body}", f"k = {FULL}(h) {body}"
    assert code(left, right, "(float[2] x, bool c) => (y)", K=exact, h=exact.astype("e")) == expected


@pytest.mark.parametrize(
    ("other", "entry", "expected"),
    [("Identity(learned)", -1e4, "unresolved"), ("Neg(x)", -1e4, "unresolved"), ("Neg(x)", -1.0, "faithful")],
)
def test_one_branch_does_not_excuse_the_mask_of_another(other, entry, expected):
    start = f"""u = If(c)<then_branch = t () => (float[8, 8] p) {{ p = {other} }},
        else_branch = e () => (float[8, 8] q) {{ q = Identity(table) }}> m = MatMul(x, u)"""
    given = {"learned": W * 1000, "table": np.triu(np.full((8, 8), entry, "f"), 1), **GRID}
    left, right = f"{start} y = Softmax(m)", f"{start} {pair('m', 'a')} y = Softmax(a)"
    assert code(left, right, "(float[8, 8] x, bool c) => (y)", **given) == expected


def narrow(rest, **given):
    left, right = "p = MatMul(x, W)", f"h = {HALF}(x) n = MatMul(h, W16) p = {FULL}(n)"
    given |= {"W": W, "W16": W.astype("e"), "one": 1.0, "nought": 0.0}
    return code(f"{left} {rest}", f"{right} {rest}", "(float[2, 8] x) => (y, p)", **given)


@pytest.mark.parametrize(
    "decision",
    [
        f"g = Greater(@, one) d = {FULL}(g)",
        f"g = Greater(@, one) i = Cast<to = 7>(g) d = {FULL}(i)",
        "g = Greater(@, one) d = Where(g, one, nought)",
        "d = Sign(@)",
        """m = ReduceMax<keepdims = 0>(@) g = Greater(m, one) d = If(g)<
            then_branch = t () => (float[2, 8] a) { a = Abs(x) },
            else_branch = e () => (float[2, 8] b) { b = Neg(x) }>""",
    ],
)
@pytest.mark.parametrize(
    ("decider", "end", "expected"),
    [
        ("p", "Cast<to = 7>(r)", "rejected"),
        ("p", "Range(nought, r, one)", "rejected"),
        ("p", "Greater(r, one)", "faithful"),
        ("x", "Cast<to = 7>(r)", "faithful"),
    ],
)
def test_a_sum_of_floats_does_not_hide_a_decision(decision, decider, end, expected):
    assert narrow(f"{decision.replace('@', decider)} r = ReduceSum<keepdims = 0>(d) y = {end}") == expected


@pytest.mark.parametrize(("end", "expected"), [("Gather(d, k)", "unresolved"), ("Neg(d)", "faithful")])
def test_codes_that_are_integers_too_are_not_decided(end, expected):
    choice = "g = Greater(p, one) k = Where(g, first, second)"
    left = f"p = MatMul(x, W) {choice} d = Where(g, nought, one) y = {end}"
    right = f"h = {HALF}(x) n = MatMul(h, W16) p = {FULL}(n) {choice} d = DequantizeLinear(k, one) y = {end}"
    given = {"W": W, "W16": W.astype("e"), "one": 1.0, "nought": 0.0, "first": np.int32(0), "second": np.int32(1)}
    assert code(left, right, "(float[2, 8] x) => (y)", **given) == expected


@pytest.mark.parametrize(("step", "expected"), [(10.0, "unresolved"), (0.01, "faithful")])
def test_one_reading_of_shared_codes_does_not_excuse_the_mask_of_another(step, expected):
    codes = np.triu(np.full((8, 8), -127, np.int8), 1) + 9 * np.eye(8, dtype=np.int8)
    body = "m = MatMul(x, a) y = Softmax(m) o = MatMul(x, b)"
    left = f"a = Identity(A) b = Identity(B) {body}"
    right = f"a = DequantizeLinear(q, s) b = DequantizeLinear(q, t) {body}"
    given = {"q": codes, "s": step, "t": 20.0, "A": codes * np.float32(step), "B": codes * np.float32(20)}
    assert code(left, right, "(float[2, 8] x) => (y, o)", **given) == expected
