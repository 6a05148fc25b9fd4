"""Rewrites that need each of the prover's moves, without unrolling. Each is spoiled in one place too."""

import numpy as np
import pytest
from proof_samples import is_proven, normal

IMAGE = "(float[N, 4, H, W] x) => (float[] y)"
ROWS = "(float[N, T, 8] x) => (float[] y)"
W, U, V = normal(0, 6, 4, 3, 3), normal(1, 8, 12), normal(2, 12, 8)
MLP = "h = MatMul (x, {}) r = Relu (h) y = MatMul (r, {})"
POOL = "MaxPool <kernel_shape = [{0}, {0}], pads = [{1}, {1}, {1}, {1}]>"


def holds(signature, left, right, **weights):
    return is_proven(left, right, signature, options={"unroll": False}, **weights)


def two_convolutions():
    second, merged = normal(3, 5, 6, 3, 3), np.zeros((5, 4, 5, 5), "f")
    for i, j in np.ndindex(3, 3):
        merged[:, :, i : i + 3, j : j + 3] += np.einsum("om,mihw->oihw", second[:, :, i, j], W)
    return IMAGE, "h = Conv (x, w) y = Conv (h, v)", "y = Conv (x, m)", {"w": W, "v": second, "m": merged}


def sharded():
    shard = "h{0} = MatMul (x, u{0}) r{0} = Relu (h{0}) p{0} = MatMul (r{0}, {1}) "
    weights = {"u": U, "v": V, "u0": U[:, :5], "v0": V[:5], "u1": U[:, 5:], "m": V[5:]}
    return ROWS, MLP.format("u", "v"), shard.format(0, "v0") + shard.format(1, "m") + "y = Add (p0, p1)", weights


def permuted():
    order = np.random.default_rng(0).permutation(12)
    return ROWS, MLP.format("u", "v"), MLP.format("p", "m"), {"u": U, "v": V, "p": U[:, order], "m": V[order]}


def pruned():
    kept = np.isin(np.arange(12), [2, 7, 8], invert=True)
    weights = {"u": U, "v": V * kept[:, None], "p": U[:, kept], "m": V[kept]}
    return ROWS, MLP.format("u", "v"), MLP.format("p", "m"), weights


def centred_weights():
    left = "h = MatMul (x, u) y = LayerNormalization <epsilon = 0.5> (h, one)"
    right = "h = MatMul (x, m) s = Mul (h, h) v = ReduceMean (s, last) e = Add (v, half) r = Sqrt (e) y = Div (h, r)"
    return ROWS, left, right, {"u": U, "m": U - U.mean(1, keepdims=True), "one": [1.0] * 12, "half": 0.5, "last": [-1]}


def scale_before_a_norm():
    left = "h = Mul (x, m) y = LayerNormalization <epsilon = 1.0> (h, g)"
    return ROWS, left, "y = LayerNormalization <epsilon = 0.25> (x, g)", {"m": np.float32(2), "g": V[0]}


def two_classes():
    left = "h = MatMul (x, u) p = Softmax (h) y = Slice (p, one, two, two)"
    weights = {"u": U[:, :2], "m": U[:, 1:2] - U[:, :1], "one": [1], "two": [2]}
    return ROWS, left, "h = MatMul (x, m) y = Sigmoid (h)", weights


def stable_softplus():
    right = "a = Abs (x) n = Neg (a) e = Exp (n) p = Add (e, m) l = Log (p) r = Relu (x) y = Add (r, l)"
    return ROWS, "y = Softplus (x)", right, {"m": np.float32(1)}


def pixel_shuffle():
    w = normal(4, 4, 3, 4, 4)
    small = w.reshape(4, 3, 2, 2, 2, 2)[:, :, ::-1, :, ::-1].transpose(1, 3, 5, 0, 2, 4).reshape(12, 4, 2, 2)
    right = 'h = Conv <pads = [1, 1, 1, 1]> (x, m) y = DepthToSpace <blocksize = 2, mode = "CRD"> (h)'
    return IMAGE, "y = ConvTranspose <strides = [2, 2]> (x, w)", right, {"w": w, "m": small}


def whole_number_mask():
    left = "c = Cast <to = 1> (ids) d = Add (c, c) e = Equal (d, four) m2 = Where (e, zero, low) y = Add (x, m2)"
    ids = np.arange(8) ** 2 % 7
    weights = {"ids": ids, "four": 4.0, "zero": 0.0, "low": -100.0, "m": np.where(ids == 2, 0, -100).astype("f")}
    return ROWS, left, "y = Add (x, m)", weights


def groups_as_zeros():
    dense = np.zeros_like(W)
    dense[:3, :2], dense[3:, 2:] = W[:3, :2], W[3:, :2]
    conv = "y = Conv <pads = [1, 1, 1, 1], group = {}> (x, {})"
    return IMAGE, conv.format(2, "w"), conv.format(1, "m"), {"w": W[:, :2], "m": dense}


def double_angle():
    right = "d = Add (x, x) c = Cos (d) h = Mul (c, half) y = Sub (m, h)"
    return ROWS, "s = Sin (x) y = Mul (s, s)", right, {"half": 0.5, "m": np.float32(0.5)}


REWRITES = [
    groups_as_zeros,
    double_angle,
    two_convolutions,
    sharded,
    permuted,
    pruned,
    centred_weights,
    scale_before_a_norm,
    two_classes,
    stable_softplus,
    pixel_shuffle,
    whole_number_mask,
]


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewrite_is_proven_unless_one_number_is_off(rewrite):
    signature, left, right, weights = rewrite()
    assert holds(signature, left, right, **weights)
    spoiled = np.array(weights["m"])
    spoiled.flat[-1] *= 1.001
    assert not holds(signature, left, right, **{**weights, "m": spoiled})


def test_a_table_that_is_scattered_from_constants():
    places, table = np.random.default_rng(0).permutation(40)[:25], np.arange(40) ** 2 % 8
    left = "a = ScatterElements (t, p, u) b = ScatterElements (a, u, q) y = Gather <axis = 2> (x, b)"
    weights = {"t": table.copy(), "p": places, "u": np.arange(25) * 3 % 8, "q": places % 5}
    table[places] = weights["u"]
    table[weights["u"]] = weights["q"]
    assert holds(ROWS, left, "y = Gather <axis = 2> (x, m)", m=table, **weights)
    assert not holds(ROWS, left, "y = Gather <axis = 2> (x, m)", m=np.roll(table, 1), **weights)


def test_a_long_chain_of_folded_convolutions_on_a_large_image():
    layers = range(7)
    weights = {f"w{n}": normal(n, 8, 8, 3, 3) / 8 for n in layers} | {f"s{n}": normal(n, 8, 1, 1) for n in layers}
    weights |= {f"m{n}": weights[f"w{n}"] * weights[f"s{n}"][..., None] for n in layers}
    ends = "h0 = Identity (x) {} y = Neg (h7)"
    left = " ".join(f"c{n} = Conv (h{n}, w{n}) d{n} = Mul (c{n}, s{n}) h{n + 1} = Tanh (d{n})" for n in layers)
    right = " ".join(f"d{n} = Conv (h{n}, m{n}) h{n + 1} = Tanh (d{n})" for n in layers)
    assert holds("(float[N, 8, 70, 70] x) => (float[] y)", ends.format(left), ends.format(right), **weights)


def test_a_window_of_windows():
    twice = f"h = {POOL.format(3, 1)} (x) y = {POOL.format(3, 1)} (h)"
    assert holds(IMAGE, f"y = {POOL.format(5, 2)} (x)", twice)
    assert not holds(IMAGE, f"y = {POOL.format(7, 3)} (x)", twice)


def test_a_maximum_in_two_stages():
    axes = {"rows": [2], "columns": [3]}
    assert holds(IMAGE, "y = GlobalMaxPool (x)", "h = ReduceMax (x, columns) y = ReduceMax (h, rows)", **axes)
    assert not holds(IMAGE, "y = GlobalMaxPool (x)", "h = ReduceMax (x, columns) y = ReduceMin (h, rows)", **axes)


@pytest.mark.parametrize(("reduce", "join", "wrong"), [("ReduceMax", "Max", "Min"), ("ReduceSum", "Add", "Max")])
def test_a_reduction_over_a_concatenation(reduce, join, wrong):
    signature = "(float[N, S] a, float[N, T] b) => (float[] y)"
    left = f"c = Concat <axis = 1> (a, b) e = Erf (c) y = {reduce} (e, one)"
    right = f"e = Erf (a) f = Erf (b) p = {reduce} (e, one) q = {reduce} (f, one) y = "
    assert holds(signature, left, right + f"{join} (p, q)", one=[1])
    assert not holds(signature, left, right + f"{wrong} (p, q)", one=[1])


def test_a_norm_over_a_dynamic_image_cancels_a_bias():
    weights = {"w": W, "b": normal(5, 6), "g": normal(6, 6)}
    left, right = "h = Conv (x, w, b) y = {}", "h = Conv (x, w) y = {}"
    assert holds(IMAGE, *(side.format("InstanceNormalization (h, g, g)") for side in (left, right)), **weights)
    assert not holds(IMAGE, *(side.format("LpNormalization (h)") for side in (left, right)), **weights)


def test_the_cosine_of_a_difference():
    signature = "(float[N] a, float[N] b) => (float[] y)"
    right = "p = Sin (a) q = Sin (b) u = Cos (a) v = Cos (b) s = Mul (p, q) c = Mul (u, v) y = {} (c, s)"
    assert holds(signature, "d = Sub (a, b) y = Cos (d)", right.format("Add"))
    assert not holds(signature, "d = Sub (a, b) y = Cos (d)", right.format("Sub"))


def test_a_ranking_is_the_same_through_an_increasing_function():
    left = "s = Softmax (x) t, i = TopK (s, two) m = ReduceSum (t, two) y = Div (t, m)"
    right = "t, i = TopK <largest = {}> (x, two) y = Softmax (t)"
    assert holds(ROWS, left, right.format(1), two=[2])
    assert not holds(ROWS, left, right.format(0), two=[2])


def test_a_threshold_is_moved_through_an_increasing_function():
    left = "s = Sigmoid (x) c = Greater (s, half) y = Cast <to = 1> (c)"
    right = "c = {} (x, zero) y = Cast <to = 1> (c)"
    assert holds(ROWS, left, right.format("Greater"), half=0.5, zero=0.0)
    assert not holds(ROWS, left, right.format("GreaterOrEqual"), half=0.5, zero=0.0)


def test_the_sign_of_an_infinity_follows_from_a_reshaped_copy_of_a_weight():
    signature = "(float[N, 8, T] x, float[N, 8, T] z) => (float[] y)"
    norm = (
        "m = ReduceMean (t, {0}) s = Sub (t, m) p = Mul (s, s) v = ReduceMean (p, {0}) e = Add (v, epsilon) "
        "r = Sqrt (e) d = Div (s, r) "
    )
    turn = "Transpose <perm = [0, 2, 1]>"
    left = f"q = Div (x, z) t = {turn} (q) {norm.format('two')} u = Mul (d, g) y = {turn} (u)"
    right = f"t = Div (x, z) {norm.format('one')} y = Mul (d, h)"
    g = normal(0, 8)
    weights = {"one": [1], "two": [2], "epsilon": 1e-5, "g": g}
    assert holds(signature, left, right, h=g.reshape(8, 1), **weights)
    assert not holds(signature, left, right, h=-g.reshape(8, 1), **weights)
