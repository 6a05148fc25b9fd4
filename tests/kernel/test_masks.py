"""`masks saturate` reads a mask as minus infinity only where the constants on a score really bury it."""

import numpy as np
import pytest
from proof_samples import compared, normal

ROWS = "(float[N, 2] x) => (float[?, ?] y)"
SATURATE = {"assume": ["masks saturate"]}


def saturates(*masks):
    """Whether adding these constants to the scores, one after another, is proven to shut out the second key."""
    adds = " ".join(f"s{n + 1} = Add (s{n}, m{n})" for n in range(len(masks)))
    left = f"s0 = Identity (x) {adds} y = Softmax (s{len(masks)})"
    weights = {f"m{n}": np.array(mask, "f") for n, mask in enumerate(masks)}
    shut = np.array([sum(mask[0] for mask in masks), -np.inf], "f")
    result = compared(left, "s = Add (x, shut) y = Softmax (s)", ROWS, options=SATURATE, shut=shut, **weights)
    return result.certificate is not None


@pytest.mark.parametrize("masks", [[[0, -10000]], [[0, -1e9]], [[0, -10000], [0, -10000]], [[0, -10000], [1, 2]]])
def test_a_mask_saturates(masks):
    assert saturates(*masks)


@pytest.mark.parametrize(
    "masks",
    [
        [[0, -9999]],
        [[-9999, -10000]],
        [[0, -10000], [0, 10000]],
        [[0, -10000], [-9999, 0]],
        [[0, -10000], [0, 5000], [0, 5000]],
        [[-10000, -10001]],
    ],
)
def test_a_mask_that_is_taken_back_or_has_a_near_neighbour_does_not(masks):
    assert not saturates(*masks)


@pytest.mark.parametrize(("back", "proven"), [(-10000.0, True), (9999.0, False), (10000.0, False)])
def test_a_mask_that_data_switches(back, proven):
    signature = "(float[N, 2] x, bool[N, 2] drop) => (float[?, ?] y)"
    left = "m = Where (drop, low, zero) b = Where (drop, back, zero) h = Add (x, m) s = Add (h, b) y = Softmax (s)"
    right = "m = Where (drop, low, zero) s = Add (x, m) t = Add (s, m) y = Softmax (t)"
    result = compared(left, right, signature, options=SATURATE, low=-10000.0, back=back, zero=0.0)
    assert (result.certificate is not None) == proven


@pytest.mark.parametrize(
    ("function", "kept", "dropped"), [("Reciprocal", 1.0, 1e-4), ("Exp", 0.0, 9.21), ("Tan", 0.0, 1.5706963)]
)
def test_a_mask_that_is_taken_back_by_a_function_of_small_numbers(function, kept, dropped):
    signature = "(float[N, 2] x, bool[N, 2] any) => (float[?, ?] y)"
    body = f"drop = And (any, second) m = Where (drop, dropped, kept) b = {function} (m) n = Where (drop, {{}}, zero)"
    left, right = (body.format(mask) + " h = Add (x, n) s = Add (h, b) y = Softmax (s)" for mask in ("low", "lower"))
    weights = {"low": -1e4, "lower": -1e9, "zero": 0.0, "kept": kept, "dropped": dropped, "second": [False, True]}
    assert compared(left, right, signature, options=SATURATE, **weights).certificate is None


def test_a_mask_that_a_loop_takes_back():
    signature = "(float[N, 2] x, bool[N, 2] any) => (float[?, ?] y)"
    body = "g (int64 i, bool go, float[?, ?] a) => (bool on, float[?, ?] sum) { on = Identity (go) sum = Add (a, m) }"
    start = "drop = And (any, second) m = Where (drop, share, zero) none = Mul (m, zero)"
    start += f' b = Loop (rounds, "", none) <body = {body}>'
    ending = "h = Add (x, n) s = Add (h, b) y = Softmax (s)"
    left, right = (f"{start} n = Where (drop, {mask}, zero) {ending}" for mask in ("low", "lower"))
    weights = {"low": -1e4, "lower": -1e9, "zero": 0.0, "share": 500.0, "rounds": 20, "second": [False, True]}
    assert compared(left, right, signature, options=SATURATE, **weights).certificate is None


@pytest.mark.parametrize(
    "back", ["w = Where (drop, whole, nought) b = Cast <to = 1> (w)", "q = Mul (m, m) b = Sqrt (q)"]
)
def test_a_mask_that_is_taken_back_by_way_of_integers_or_a_root(back):
    signature = "(float[N, 2] x, bool[N, 2] any) => (float[?, ?] y)"
    body = "drop = And (any, second) m = Where (drop, low, zero) {} n = Where (drop, {}, zero) h = Add (x, n)"
    left, right = (body.format(back, mask) + " s = Add (h, b) y = Softmax (s)" for mask in ("low", "lower"))
    weights = {"low": -1e4, "lower": -1e9, "zero": 0.0, "whole": 10000, "nought": 0, "second": [False, True]}
    assert compared(left, right, signature, options=SATURATE, **weights).certificate is None


def test_no_counterexample_outweighs_a_mask_that_is_not_recognised():
    signature = "(float[N, 2] x, bool[N, 2] any) => (float[?, ?] y)"
    left = (
        "drop = And (any, second) w = Where (drop, whole, nought) m = Cast <to = 1> (w) s = Add (x, m) y = Softmax (s)"
    )
    right = "drop = And (any, second) s = Where (drop, shut, x) y = Softmax (s)"
    weights = {"whole": -10000, "nought": 0, "shut": -np.inf, "second": [False, True]}
    assert compared(left, right, signature, options=SATURATE, **weights).conclusion.code != "rejected"


def test_a_mask_that_a_table_scales_is_not_clear():
    weights = {"b": [0, -2e4], "k": [1, 1.5], "a": [-1e4, 0], "shut": [-np.inf, 0]}
    body = "t = Add (x, b) u = Mul (t, k) s = Add (u, {}) y = Softmax (s)"
    assert compared(body.format("a"), body.format("shut"), ROWS, options=SATURATE, **weights).certificate is None


@pytest.mark.parametrize("total", ["ReduceSum (column, last)", "ReduceMean (column, last)"])
def test_a_mask_that_a_sum_takes_back(total):
    signature = "(float[N, 2, 1] x, bool[N, 2, 1] drop) => (float[?, ?, ?] y)"
    kept = "d = And (drop, second) "
    body = kept + "column = Where (d, high, zero) b = {} m = Where (d, {}, zero) h = Add (x, m) s = Add (h, b) "
    left, right = (body.format(total, mask) + "y = Softmax <axis = 1> (s)" for mask in ("low", "lower"))
    weights = {"low": -1e4, "lower": -1e9, "high": 1e4, "zero": 0.0, "last": [-1], "second": [[False], [True]]}
    assert compared(left, right, signature, options=SATURATE, **weights).certificate is None
    assert compared(left, right, signature, options=SATURATE, **weights | {"high": 1.0}).certificate is not None


@pytest.mark.parametrize("bound", [("S <= 512",), ()])
def test_a_fused_attention_with_an_irrational_scale_and_a_counted_mask(bound):
    """Its count of keys is an int32, so the sequence needs a bound. Without one, that is what is suggested."""
    signature = "(float[B, S, 2] x, int64[B, S] mask) => (float[?, ?, ?] y)"
    left = """
        q = MatMul (x, wq) k = MatMul (x, wk) v = MatMul (x, wv) t = Transpose <perm = [0, 2, 1]> (k)
        p = MatMul (q, t) s = Mul (p, scale) keep = Cast <to = 9> (mask) row = Unsqueeze (keep, one)
        m = Where (row, zero, low) h = Add (s, m) a = Softmax (h) y = MatMul (a, v)"""
    right = """
        keep = Cast <to = 9> (mask) flags = Cast <to = 6> (keep) count = ReduceSum <keepdims = 0> (flags, one)
        y = com.microsoft.Attention <num_heads = 1> (x, packed, bias, count)"""
    parts = {name: normal(seed, 2, 2) for seed, name in enumerate(("wq", "wk", "wv"))}
    weights = {"packed": np.hstack([*parts.values()]), "bias": [0.0] * 6, "scale": 2**-0.5, "one": [1]} | parts
    options = {"assume": ["masks saturate", "mask is right-padded", *bound]}
    result = compared(left, right, signature, options=options, zero=0.0, low=-1e30, **weights)
    assert result.proven if bound else "S <= 2147483647" in result.suggestions[0]


@pytest.mark.parametrize(
    ("between", "proven"),
    [
        ("c = Identity (a)", True),
        ("c = LogSoftmax <axis = 0> (a)", False),
        ("n = ReduceMean (a, first) c = Sub (a, n)", False),
        ("n = Neg (a) s = Softplus (n) c = Add (a, s)", False),
    ],
)
def test_a_mask_that_a_function_of_the_scores_cancels(between, proven):
    left, right = (f"a = Add (x, m) {between} {end}" for end in ("y = Softmax (c)", "e = Add (c, m) y = Softmax (e)"))
    result = compared(left, right, ROWS, options=SATURATE, m=np.array([0, -10000], "f"), first=[0])
    assert (result.certificate is not None) == proven


@pytest.mark.parametrize(("entry", "proven"), [(-1, True), (-10000, False)])
def test_a_mask_that_data_looks_up_in_a_table_may_lie_on_the_entry_that_is_kept(entry, proven):
    body = "p = Gather (table, i) a = Add (x, p) s = Add (a, {}) y = Softmax (s)"
    weights = {"table": np.array([entry, 0], "f"), "near": np.array([0, -1e4], "f"), "far": np.array([0, -3e4], "f")}
    signature = "(float[N, 2] x, int64[2] i) => (float[?, ?] y)"
    result = compared(body.format("near"), body.format("far"), signature, options=SATURATE, **weights)
    assert (result.certificate is not None) == proven
