"""Loops of any length are proven equal by an invariant that relates their states."""

import numpy as np
import pytest
from proof_samples import compared, normal

WEIGHTS = {"w": normal(0, 4, 4), "b": normal(1, 4), "wt": normal(0, 4, 4).T.copy(), "other": normal(2, 4)}
LOOP = "(float[B, 4] x, int64 n) => (float[?, ?] y)"
SCAN = "(float[B, 4] x, float[T, B, 4] xs) => (float[B, 4] y, float[T, B, 4] ys)"
PLAIN = "m = MatMul (h, w) a = Add (m, b) next = Tanh (a)"
FUSED = "a = Gemm <transB = 1> (h, wt, b) next = Tanh (a)"


def is_proven(left, right, signature, **weights):
    """A bound on the rounds keeps the search for a counterexample short."""
    options = {"assume": ["n <= 20"] if signature == LOOP else [], "suggest": False}
    return compared(left, right, signature, options=options, **weights).proven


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
    assert [(region.left_node_ids, region.right_node_ids) for region in result.regions] == [
        (("Loop#0", "Loop#0/body/MatMul#1", "Loop#0/body/Add#2"), ("Loop#0", "Loop#0/body/Gemm#1"))
    ]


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


def test_a_fault_within_a_body_is_located():
    result = compared(scan(PLAIN), scan(PLAIN.replace("(m, b)", "(m, other)")), SCAN, **WEIGHTS)
    assert result.conclusion.code == "rejected"
    assert [region.right_node_ids for region in result.regions] == [("Scan#0", "Scan#0/body/Add#2")]


def test_a_fault_before_a_loop_is_not_blamed_on_it():
    body = "m = MatMul (h, w) a = Add (m, t) next = Tanh (a)"
    result = compared("t = Sigmoid (x) " + scan(body), "t = Tanh (x) " + scan(body), SCAN, **WEIGHTS)
    assert [region.right_op_chain for region in result.regions] == [("Tanh",)]


def test_states_in_another_order_and_layout():
    def pair(states, step):
        ports = ", ".join(f"float[?, ?] {name}" for name in states)
        results = ", ".join(f"float[?, ?] {name}2" for name in states)
        body = f"step ({ports}, float[B, 4] row) => ({results}) {{ {step} }}"
        return f"{', '.join(name + '_end' for name in states)} = Scan ({{}}, xs) <num_scan_inputs = 1, body = {body}>"

    left = pair("pq", "p2 = Add (q, row) q2 = Mul (p, row)").replace("{}", "x, x") + " y = Sub (p_end, q_end)"
    step = "q = Transpose (t) p2 = Add (q, row) m = Mul (p, row) t2 = Transpose (m)"
    right = (
        "xt = Transpose (x) " + pair("tp", step).replace("{}", "xt, x") + " u = Transpose (t_end) y = Sub (p_end, u)"
    )
    signature = "(float[B, 4] x, float[T, B, 4] xs) => (float[B, 4] y)"
    assert is_proven(left, right, signature)
    assert not is_proven(left, right.replace("Sub (p_end, u)", "Sub (u, p_end)"), signature)


def test_a_scan_against_a_loop():
    step = f"d = Identity (c) row = Gather (xs, i) h = Add (s, row) {FUSED} out = Neg (next)"
    body = f"step (int64 i, bool c, float[B, 4] s) => (bool d, float[B, 4] next, float[B, 4] out) {{ {step} }}"
    right = f'sizes = Shape (xs) n = Gather (sizes, zero) y, ys = Loop (n, "", x) <body = {body}>'
    assert is_proven(scan(PLAIN), right, SCAN, zero=0, **WEIGHTS)


def test_work_hoisted_out_of_a_scan_for_all_rounds_at_once():
    inside = scan("m = MatMul (row, w) a = Add (m, s) next = Tanh (a)")
    hoisted = "all = MatMul (xs, w) " + scan("next = Tanh (h)").replace("(x, xs)", "(x, all)")
    assert is_proven(inside, hoisted, SCAN, **WEIGHTS)


CELL = """
    p = Gemm <transB = 1> (row, w2) q = Gemm <transB = 1> (h, r2) gates = Add (p, q)
    gi, go, gf, gc = Split <axis = 1, num_outputs = 4> (gates)
    i = Sigmoid (gi) o = Sigmoid (go) f = Sigmoid (gf) g = Tanh (gc)
    kept = Mul (f, c) new = Mul (i, g) c2 = Add (kept, new) t = Tanh (c2) h2 = Mul (o, t) out = Identity (h2)
"""


@pytest.mark.parametrize("steps", ["T", "2"])
def test_a_cell_that_is_written_out_against_the_fused_operator(steps):
    w, r = normal(3, 1, 12, 4), normal(4, 1, 12, 3)
    weights = {"w": w, "r": r, "w2": w[0], "r2": r[0], "first": [0], "second": [1]}
    signature = f"(float[B, 3] x, float[{steps}, B, 4] xs) => (float[{steps}, B, 3] ys)"
    body = "step (float[B, 3] c, float[B, 3] h, float[B, 4] row) => (float[B, 3] c2, float[B, 3] h2, float[B, 3] out)"
    written = f"c_end, h_end, ys = Scan (x, x, xs) <num_scan_inputs = 1, body = {body} {{ {CELL} }}>"
    fused = (
        'x3 = Unsqueeze (x, first) all = LSTM <hidden_size = 3> (xs, w, r, "", "", x3, x3) ys = Squeeze (all, second)'
    )
    assert is_proven(written, fused, signature, **weights)
    assert is_proven(fused, written, signature, **weights)
    assert not is_proven(written.replace("gi, go, gf", "gi, gf, go"), fused, signature, **weights)


def test_a_weight_that_is_carried_through_the_rounds():
    def carrying(body):
        step = (
            f"step (float[B, 4] h, float[4, 4] v, float[B, 4] row) => (float[B, 4] next, float[4, 4] v2) {{ {body} }}"
        )
        return f"y, same = Scan (x, w, xs) <num_scan_inputs = 1, body = {step}>"

    left = carrying("m = MatMul (h, v) next = Add (m, row) v2 = Identity (v)")
    right = carrying("next = Gemm (h, v, row) v2 = Identity (v)")
    assert is_proven(left, right, "(float[B, 4] x, float[T, B, 4] xs) => (float[B, 4] y)", **WEIGHTS)


def test_a_scan_whose_length_is_not_known_to_be_positive_has_a_meaning():
    """onnxruntime refuses an empty one, so the right model may scan only what the left does."""
    cut = "rest = Slice (xs, one, end) "
    signature, bounds = SCAN.replace("[T, B, 4] ys", "[?, B, 4] ys"), {"one": [1], "end": [2**62]}
    left = cut + scan(PLAIN).replace("(x, xs)", "(x, rest)")
    assert is_proven(
        left, left.replace("y, ys =", "y, z =") + " ys = Cast <to = 1> (z)", signature, **WEIGHTS, **bounds
    )
    unused = cut + scan(PLAIN).replace("y, ys = Scan (x, xs)", "u, us = Scan (x, rest)")
    assert not is_proven(scan(PLAIN), f"{unused} {scan(PLAIN)}", SCAN, **WEIGHTS, **bounds)
