"""Loops of any length are congruent if their bodies are proven equal."""

import numpy as np
import pytest
from proof_samples import compared, is_proven, normal

WEIGHTS = {"w": normal(0, 4, 4), "b": normal(1, 4), "wt": normal(0, 4, 4).T.copy(), "other": normal(2, 4)}
LOOP = "(float[B, 4] x, int64 n) => (float[?, ?] y)"
SCAN = "(float[B, 4] x, float[T, B, 4] xs) => (float[B, 4] y, float[T, B, 4] ys)"
PLAIN = "m = MatMul (h, w) a = Add (m, b) next = Tanh (a)"
FUSED = "a = Gemm <transB = 1> (h, wt, b) next = Tanh (a)"


def loop(body, start="x", again="Identity (c)"):
    signature = "(int64 i, bool c, float[?, ?] h) => (bool d, float[?, ?] next)"
    return f'y = Loop (n, "", {start}) <body = step {signature} {{ d = {again} {body} }}>'


def scan(body, attributes=""):
    signature = "(float[B, 4] s, float[B, 4] row) => (float[B, 4] next, float[B, 4] out)"
    step = f"step {signature} {{ h = Add (s, row) {body} out = Neg (next) }}"
    return f"y, ys = Scan (x, xs) <num_scan_inputs = 1, {attributes} body = {step}>"


def test_a_fusion_inside_a_loop_is_one_region():
    result = compared(loop(PLAIN), loop(FUSED), LOOP, **WEIGHTS)
    assert result.conclusion.code == "proven"
    assert [(region.left_op_chain, region.right_op_chain) for region in result.regions] == [(("Loop",), ("Loop",))]


def test_a_fusion_inside_a_scan():
    assert is_proven(scan(PLAIN), scan(FUSED), SCAN, **WEIGHTS)


def test_work_hoisted_out_of_the_body():
    inside = loop("t = Sigmoid (x) next = Mul (h, t)")
    assert is_proven(inside, "t = Sigmoid (x) " + loop("next = Mul (t, h)"), LOOP)


def test_a_carried_value_that_grows():
    grow = " next = Concat <axis = 0> (h, a)"
    assert is_proven(
        loop("m = MatMul (h, w) a = Add (m, b)" + grow), loop("a = Gemm (h, w, b)" + grow), LOOP, **WEIGHTS
    )


@pytest.mark.parametrize(
    "right",
    [
        loop(FUSED.replace("wt, b", "wt, other")),
        loop(FUSED.replace("transB = 1", "transB = 0")),
        "z = Neg (x) " + loop(FUSED, start="z"),
        loop(FUSED, again="Not (c)"),
    ],
)
def test_any_other_loop_is_not_proven(right):
    assert not is_proven(loop(PLAIN), right, LOOP, **WEIGHTS)


def test_a_scan_in_the_other_direction_is_not_proven():
    assert not is_proven(scan(PLAIN), scan(FUSED, "scan_input_directions = [1],"), SCAN, **WEIGHTS)


def test_a_later_round_may_get_an_infinity():
    left = loop("z = Sub (h, h) l = Log (h) next = Add (l, z)")
    assert not is_proven(left, loop("next = Log (h)"), LOOP)


def test_the_right_body_must_run_whenever_the_left_one_does():
    lookup = " unused = Gather (b, i)"
    assert is_proven(loop(PLAIN + lookup), loop(FUSED + lookup), LOOP, **WEIGHTS)
    assert not is_proven(loop(PLAIN), loop(FUSED + lookup), LOOP, **WEIGHTS)


def test_rounding_is_not_excused_where_the_next_round_floors_it():
    weights = {"k": 41.0, "r": np.float32(1) / np.float32(41)}
    left, right = "f = {} (h) next = Div (f, k)", "f = {} (h) next = Mul (f, r)"
    assert is_proven(loop(left.format("Abs")), loop(right.format("Abs")), LOOP, **weights)
    assert not is_proven(loop(left.format("Floor")), loop(right.format("Floor")), LOOP, **weights)
