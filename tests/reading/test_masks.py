"""No quantiser reads a mask. One that is shown is rejected, and one that is only possible is undecided."""

from math import inf

import numpy as np
import pytest
from conversion_samples import FULL, HALF, W, code, models, pair, quantised, refusal, verdict

from onnxproof import compare

MASKED = "(float[N, 8] x, bool[N, 8] keep) => (float[N, 8] y)"


@pytest.mark.parametrize(
    ("mask", "holds"),
    [
        ("m = Where(keep, nought, large)", False),
        ("m = Where(keep, nought, minus_inf)", False),
        ("k = Cast<to = 1>(keep) t = Mul(k, hundred) m = Mul(t, hundred)", False),
        ("m = Where(keep, nought, hundred)", True),
        ("k = Cast<to = 1>(keep) m = Log(k)", False),
        ("k = Where(keep, hundred, nought) t = Div(hundred, k) m = Neg(t)", False),
        ("m = Log(nought)", False),
        ("k = Abs(x) t = Add(k, hundred) m = Log(t)", True),
    ],
)
def test_no_quantiser_reads_a_mask(mask, holds):
    numbers = {"nought": 0.0, "large": -10000.0, "hundred": 100.0, "minus_inf": -inf, "s": 0.1, "z": np.uint8(128)}
    left = f"{mask} t2 = Add(x, m) y = Softmax(t2)"
    result = verdict(left, f"{mask} t2 = Add(x, m) {pair('t2', 'a')} y = Softmax(a)", MASKED, **numbers)
    assert result.holds == holds
    assert holds or "the mask of" in result.conclusion.detail
    assert code(left, f"{mask} {pair('x', 'a')} t2 = Add(a, m) y = Softmax(t2)", MASKED, **numbers) == "faithful"


SELECTED = "m = Where(keep, nought, c) t = Add(x, m)"


@pytest.mark.parametrize(
    ("scores", "holds"),
    [
        (f"n = Shape(x) c = ConstantOfShape<value = float[1] {{-10000}}>(n) {SELECTED}", False),
        (f"n = Shape(x) c = ConstantOfShape<value = float[1] {{-100}}>(n) {SELECTED}", True),
        (f"c = Cast<to = 1>(whole) {SELECTED}", False),
        (f"c = Pow(ten, five) {SELECTED}", False),
        (f"a = Abs(large) c = Sqrt(a) {SELECTED}", True),
        ("m = Where(keep, nought, large) t = Gemm(x, W, m)", False),
        ("t = Min(x, large)", False),
        ("t = Max(x, large)", True),
        ("t = Slice(x, start, end)", True),
    ],
)
def test_a_mask_is_found_however_it_is_written(scores, holds):
    numbers = {"nought": 0.0, "large": -1e4, "whole": -10000, "ten": -10.0, "five": 5.0, "start": [0], "end": [2**62]}
    left, right = f"{scores} y = Softmax(t)", f"{scores} {pair('t', 'r')} y = Softmax(r)"
    result = verdict(left, right, MASKED, W=W, s=0.1, z=np.uint8(128), **numbers)
    assert result.holds if holds else "the mask of" in result.conclusion.detail


def test_a_table_of_codes_holds_no_mask():
    table = np.array([0.3, -0.2, 0, 1, 2, 0.5, -12700, -12700], "f")
    codes, scale = quantised(table)
    right = "m = DequantizeLinear(codes, scale) t = Add(x, m) y = Softmax(t)"
    assert "the mask of" in refusal("t = Add(x, table) y = Softmax(t)", right, table=table, codes=codes, scale=scale)


def test_a_mask_that_is_clamped_needs_the_assumption():
    signature = "(float[N, 8] x, int64[N, 8] kept) => (float[N, 8] y)"
    left = "keep = Cast<to = 9>(kept) m = Where(keep, nought, lowest) t = Add(x, m) y = Softmax(t)"
    right = f"""keep = Cast<to = 9>(kept) m = Where(keep, nought16, cut)
        h = {HALF}(x) t = Add(h, m) p = Softmax(t) y = {FULL}(p)"""
    numbers = {"nought": 0.0, "lowest": -3e38, "nought16": np.float16(0), "cut": np.float16(-65504)}
    assert "masks saturate" in refusal(left, right, signature, **numbers)
    assert code(left, right, signature, assume=["masks saturate", "kept is right-padded"], **numbers) == "faithful"


NUMBERS = {
    "nought": 0.0,
    "one": 1.0,
    "large": -1e4,
    "root": 128**0.5,
    "c255": 255.0,
    "up": 1024.0,
    "twenty": 20.0,
    "W": W,
    "heavy": W * 2000,
    "ones": np.ones(8, "f"),
    "zeros": np.zeros(8, "f"),
    "first": [0],
    "last": [1],
    "ends": np.array([0] * 6 + [-1e4] * 2, "f"),
    "tiny": np.array([1] * 6 + [-1e-9] * 2, "f"),
    "diagonal": np.diag([1] * 6 + [-1e4] * 2).astype("f"),
    "square": np.ones((8, 8), "f"),
    "s": 0.1,
    "z": np.uint8(128),
}
ADDED = "m = Where(keep, nought, large) t = Add(x, m)"
KEPT = "k = Cast<to = 1>(keep)"


def quantised_between(before, after="u = Identity(r)"):
    """The verdict on a quantiser of `t`, where a Softmax reads `u`."""
    left, right = (f"{before} {middle} {after} y = Softmax(u)" for middle in ("r = Identity(t)", pair("t", "r")))
    conclusion = verdict(left, right, "(float[8, 8] x, bool[8, 8] keep) => (float[] y)", **NUMBERS).conclusion
    assert conclusion.code == "faithful" or "mask of" in conclusion.detail
    return conclusion.code


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (ADDED, "u = Div(r, root)", "rejected"),
        (ADDED, "e = Abs(x) i = Reciprocal(e) u = Mul(r, i)", "rejected"),
        (ADDED, "u = Div(r, large)", "unresolved"),
        (ADDED, "u = ReduceMean(r, first)", "unresolved"),
        ("m = Where(keep, nought, large) a = Add(x, m) t = Div(a, up)", "u = Mul(r, up)", "unresolved"),
        (ADDED, "u = Tanh(r)", "faithful"),
        (ADDED, "u = MatMul(r, W)", "faithful"),
        ("t = Identity(x)", "u = Mul(r, up)", "faithful"),
    ],
)
def test_a_quantiser_stays_a_cause_whatever_scales_its_result(before, after, expected):
    assert quantised_between(before, after) == expected


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ("t = LayerNormalization(x, ones, ends)", "rejected"),
        ("t = Gemm<beta = -10000.0>(x, W, ones)", "rejected"),
        ("m = Where(keep, nought, large) a = Add(x, m) t = LogSoftmax(a)", "rejected"),
        ("m = Where(keep, nought, large) a = ReduceSum(m, first) t = Add(x, a)", "unresolved"),
        ("m = Where(keep, nought, large) t = Gemm(m, W, x)", "unresolved"),
        (f"{KEPT} m = MatMul(k, diagonal) t = Add(x, m)", "unresolved"),
        ("t = MatMul(x, heavy)", "faithful"),
        ("a = Mul(x, up) t = MatMul(a, W)", "faithful"),
        ("a = Mul(x, up) t = LayerNormalization(a, ones, ones)", "faithful"),
    ],
)
def test_a_sum_does_not_hide_a_mask_that_it_adds(scores, expected):
    assert quantised_between(scores) == expected


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (f"{KEPT} m = Div(k, tiny)", "rejected"),
        ("e = Exp(twenty) m = Where(keep, nought, e)", "rejected"),
        ("c = Trilu(square) m = Log(c)", "rejected"),
        ("c = Unsqueeze(zeros, first) m = Log(c)", "rejected"),
        (f"{KEPT} d = Div(k, c255) m = Mul(d, large)", "unresolved"),
        (f"{KEPT} n = Neg(k) m = LeakyRelu<alpha = 10000.0>(n)", "unresolved"),
        (f"{KEPT} m = BatchNormalization(k, ends, zeros, zeros, ones)", "unresolved"),
        (f"{KEPT} n = Mul(k, twenty) m = Exp(n)", "unresolved"),
        (f"{KEPT} m = BatchNormalization(k, ones, zeros, zeros, ones)", "faithful"),
        ("c = Unsqueeze(ones, first) m = Log(c)", "faithful"),
        ("a = Mul(x, c255) b = Sub(a, twenty) m = Div(b, c255)", "faithful"),
        ("m = Clip(x, large, up)", "faithful"),
    ],
)
def test_every_factor_counts_and_constants_are_evaluated(mask, expected):
    assert quantised_between(f"{mask} t = Add(x, m)") == expected


@pytest.mark.parametrize(
    "mask",
    [
        "k = Cast<to = 1>(unsigned) m = Neg(k)",
        "k = Where(keep, nought, ten) m = Sinh(k)",
        "k = Where(keep, zero_code, low_code) m = DequantizeLinear(k, ten)",
        "k = Cast<to = 1>(keep) p = MatMul(k, diagonal) m = Mul(p, ten)",
    ],
)
def test_a_mask_may_be_made_from_small_numbers_or_any_type(mask):
    numbers = {"nought": 0.0, "ten": 10.0, "s": 0.1, "z": np.uint8(128), "diagonal": np.eye(8, dtype="f") * -500}
    numbers |= {
        "zero_code": np.int8(0),
        "low_code": np.int8(-125),
        "unsigned": np.arange(8, dtype=np.uint16) % 2 * 9999,
    }
    left = f"{mask} t = Add(x, m) y = Softmax(t)"
    result = verdict(left, f"{mask} t = Add(x, m) {pair('t', 'a')} y = Softmax(a)", MASKED, **numbers)
    assert not result.holds and "mask of" in result.conclusion.detail
    assert code(left, f"{mask} {pair('x', 'a')} t = Add(a, m) y = Softmax(t)", MASKED, **numbers) == "faithful"


@pytest.mark.parametrize(
    "mask",
    [
        "k = ai.onnx.ml.Scaler<offset = [1.0], scale = [10000.0]>(m)",
        "g = Gather(words, m) k = Cast<to = 1>(g)",
        "g = MatMul(m, whole) k = Cast<to = 1>(g)",
        "g = Div(f, one) k = Log(g)",
        "g = Sum(f, f) k = Reciprocal(g)",
        "g = Sqrt(f) k = Pow(g, minus)",
        "g = MatMul(f, square) k = Log(g)",
        "e = Exp(x) g = Mul(e, f) k = Log(g)",
        "g = Sum(f, f) h = Mul(g, ten) k = Exp(h)",
        "n = Size(x) i = Range(start, n, step) h = Cast<to = 1>(i) g = Min(h, one) k = Log(g)",
    ],
)
def test_what_is_not_known_to_stay_small_may_be_a_mask(mask):
    given = {"one": 1.0, "ten": 10.0, "minus": -1.0, "start": 0, "step": 1, "s": 0.1, "z": np.uint8(128)}
    given |= {"whole": np.eye(8, dtype=np.int64) * -10000, "square": np.eye(8, dtype="f")}
    start = f'words = Constant<value = string[2] {{"-10000", "0"}}>() f = {FULL}(m) {mask}'
    left = f"{start} t = Add(x, k) y = Softmax(t)"

    def conclusion(right):
        sides = models(left, f"{start} {right}", "(float[1, 8] x, int64[1, 8] m) => (float[1, 8] y)", **given)
        for side in sides:
            side.opset_import.add(domain="ai.onnx.ml", version=3)
        return compare(*sides, faithful=True).conclusion

    assert "mask of" in conclusion(f"t = Add(x, k) {pair('t', 'a')} y = Softmax(a)").detail
    assert conclusion(f"{pair('x', 'a')} t = Add(a, k) y = Softmax(t)").code == "faithful"
