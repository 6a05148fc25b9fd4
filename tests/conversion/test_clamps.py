"""Finding the clamp for which a quantiser stands, and blaming the right quantiser."""

from math import inf

import numpy as np
import pytest
from conversion_samples import W, code, pair, quantised, reading, refusal, verdict

from onnxproof.pipeline import faithful
from onnxproof.reading.plan import Plan

NUMBERS = {"nought": 0.0, "six": 6.0, "ten": 10.0, "z": np.uint8(0)}
TWO_STEPS = "r = Relu(x) y = Min(r, six)"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (TWO_STEPS, pair("x", "y")),
        ("r = Clip(x, nought, ten) y = Clip(r, nought, six)", pair("x", "y")),
        ("top = Abs(six) y = Clip(x, nought, top)", pair("x", "y")),
        (
            "r = Clip(x, nought, six) a = Sin(r) b = Cos(r) y = Add(a, b)",
            f"{pair('x', 'r')} {pair('x', 'p')} a = Sin(r) b = Cos(p) y = Add(a, b)",
        ),
    ],
)
def test_a_limit_is_found_however_it_is_written(left, right):
    assert code(left, right, s=6 / 255, **NUMBERS) == "faithful"
    assert code(left, right, s=8 / 255, **NUMBERS) == "rejected"


def test_a_limit_is_carried_through_arithmetic():
    left, right = "r = Clip(x, nought, six) y = Mul(r, ten)", f"m = Mul(x, ten) {pair('m', 'y')}"
    assert code(left, right, s=60 / 255, **NUMBERS) == "faithful"
    assert code(left, right, s=80 / 255, **NUMBERS) == "rejected"


@pytest.mark.parametrize(("first", "holds"), [("Relu", True), ("Identity", False)])
def test_the_quantiser_of_a_constant_may_stand_for_a_relu(first, holds):
    left, right = f"r = {first}(w) y = MatMul(x, r)", f"{pair('w', 'r')} y = MatMul(x, r)"
    assert code(left, right, w=W, s=W.max() / 255, **NUMBERS) == ("faithful" if holds else "rejected")


def test_a_clamp_that_was_not_tried_is_no_refutation(monkeypatch):
    monkeypatch.setattr(faithful, "_CLAMP_TRIALS", 0)
    result = verdict(TWO_STEPS, pair("x", "y"), s=6 / 255, **NUMBERS)
    assert (result.conclusion.code, result.witness) == ("unresolved", None)


def test_a_quantiser_whose_zero_end_is_idle_is_not_blamed():
    start = "e = Exp(x) n = Neg(x) f = Exp(n) t = Add(e, f) a = Sub(t, one) b = Sub(x, one)"
    right = f"{start} {pair('a', 'p')} {pair('b', 'q')} y = Concat<axis = 1>(p, q)"
    given = {"signature": "(float[2, 8] x) => (float[2, 16] y)", "one": 1.0, "s": 0.1, "z": np.uint8(0)}
    detail = refusal(f"{start} y = Concat<axis = 1>(a, b)", right, **given)
    assert "'QuantizeLinear#8' is its lowest code" in detail
    assert "ActivationSymmetric=True" in detail


@pytest.mark.parametrize(
    ("zero", "most", "warns"), [(np.uint8(9), 127, True), (np.uint8(9), 63, False), (np.int8(9), 127, False)]
)
def test_products_that_some_processors_saturate_are_a_warning(zero, most, warns):
    scale = np.abs(W).max() / np.float32(most)
    right = f"{pair('x', 'a')} w = DequantizeLinear(codes, scale) y = MatMul(a, w)"
    result = verdict(
        "y = MatMul(x, W)", right, W=W, codes=np.rint(W / scale).astype(np.int8), scale=scale, s=0.1, z=zero
    )
    assert result.holds
    assert ["VNNI" in text for text in result.warnings] == [True] * warns


def test_a_sign_that_is_cut_off_does_not_hide_a_wrong_weight():
    codes, scale = quantised(W)
    right = f"w = DequantizeLinear(codes, scale) a = MatMul(x, w) {pair('a', 'y')}"
    detail = refusal("y = MatMul(x, W)", right, W=W, codes=codes, scale=scale * np.float32(1.25), s=0.1, z=np.uint8(0))
    assert "wrong scale, 1.25" in detail


@pytest.mark.parametrize(
    ("op", "top", "zero"),
    [("Neg", 6, 255), ("Sqrt", 6**0.5, 0), ("Softsign", 6 / 7, 0), ("Exp", np.exp(6), 0), ("Log", np.log(6), 128)],
)
def test_a_limit_that_a_later_quantiser_absorbs_is_not_lost(op, top, zero):
    left, right = f"r = Relu(x) c = Min(r, six) y = {op}(c)", f"r = Relu(x) g = {op}(r) {pair('g', 'y')}"
    given, step = {**NUMBERS, "z": np.uint8(zero)}, float(top) / max(zero, 255 - zero)
    assert code(left, right, s=step, **given) != "rejected"
    assert code(left, right, s=step * 1.1, **given) == "rejected"


def test_a_limit_for_each_channel_is_not_lost_if_all_are_absorbed():
    left, right = "c = Min(x, six) y = Mul(c, each)", f"g = Mul(x, each) {pair('g', 'y')}"
    given = {**NUMBERS, "z": np.uint8(128), "each": np.arange(1, 9, dtype="f")}
    assert code(left, right, s=5 / 127, **given) == "unresolved"
    assert code(left, right, s=60 / 127, **given) == "rejected"


@pytest.mark.parametrize(("step", "expected"), [(2 / 255, "faithful"), (2.0001 / 255, "rejected")])
@pytest.mark.parametrize("zero", [0, -1])
def test_a_limit_at_a_tie_is_absorbed(step, zero, expected):
    assert code("y = Clip(x, low, high)", pair("x", "y"), low=-1.0, high=1.0, s=step, z=np.int8(zero)) == expected


def test_a_tie_that_a_narrow_scale_misses_is_undecided():
    signature = "(float16[N, 8] x) => (float16[N, 8] y)"
    for limit in (np.float16(n) for n in range(1, 20)):
        step = np.float16(2 * float(limit) / 255)
        found = verdict(
            "y = Clip(x, low, high)", pair("x", "y"), signature, low=-limit, high=limit, s=step, z=np.int8(0)
        )
        assert found.holds if float(step) * 127.5 <= float(limit) else "tie" in found.conclusion.detail
        assert found.conclusion.code != "rejected"


@pytest.mark.parametrize(
    ("rest", "holds"),
    [
        ("v = AveragePool<kernel_shape = [3], pads = [1, 1]>(r)", True),
        ("v = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)", False),
        ("t = Tanh(r) v = Pad(t, pads)", True),
        ("t = Tanh(r) v = Pad(t, pads, minus)", False),
        ("t = Tanh(r) v = Concat<axis = 1>(t, r)", True),
        ("t = Tanh(r) v = Concat<axis = 1>(t, x)", False),
        ("t = Tanh(r) v = Mul(t, six)", True),
        ("t = Tanh(r) v = Mul(t, minus)", False),
        ("t = Tanh(r) v = Clip(t, minus, six)", True),
        ("t = Tanh(r) v = Clip(t, nought, minus)", False),
        ("v = MaxPool<kernel_shape = [2], pads = [1, 1]>(r)", True),
        ("v = MaxPool<kernel_shape = [2], pads = [1, 1], dilations = [5]>(r)", False),
    ],
)
def test_a_zero_end_is_idle_behind_operators_that_keep_a_sign(rest, holds):
    left, right = f"r = Relu(x) {rest} y = Identity(v)", f"r = Relu(x) {rest} {pair('v', 'y')}"
    given = {"signature": "(float[N, 2, 4] x) => (float[] y)", "pads": [0, 0, 1, 0, 0, 1], "minus": -1.0, "s": 0.1}
    assert verdict(left, right, **given, **NUMBERS).holds == holds
    lifted = reading(left, right, plan=Plan(clamps={"y_q": (-inf, inf)}), **given, **NUMBERS)
    assert [one.rule for one in lifted.breaches] == ([] if holds else ["clamp"])
