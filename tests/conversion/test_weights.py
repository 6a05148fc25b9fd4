"""Finding the exact value of each constant, and saying why one is wrong."""

import numpy as np
import pytest
from conversion_samples import FULL, HALF, V, W, code, quantised, refusal, verdict
from proof_samples import normal

PRODUCT, DECODED = "y = MatMul(x, W)", "w = DequantizeLinear<axis = 1>(codes, scale, zero) y = MatMul(x, w)"
CODES, SCALE = quantised(W)
BY_ROW = quantised(W, 0)


@pytest.mark.parametrize(
    ("codes", "scale", "zero", "cause"),
    [
        (*BY_ROW, np.zeros(8, np.int8), "has its scales on the wrong axis"),
        (CODES, SCALE, np.int8(2), "has a wrong zero point, by 2 codes"),
        (CODES, SCALE * np.float32(1.25), np.int8(0), "has a wrong scale, 1.25"),
        (np.clip(CODES, -63, 63), SCALE, np.int8(0), "is clipped to the codes from -63 to 63"),
        (np.trunc(W / SCALE).astype(np.int8), SCALE, np.int8(0), "is rounded towards zero"),
        (np.rint(W / SCALE / 16).astype(np.int8), SCALE * 16, np.int8(0), "has so large a step"),
        (CODES.T.copy(), SCALE, np.int8(0), "is transposed"),
        (*quantised(V), np.int8(0), "is not made from these values"),
    ],
)
def test_a_rejection_names_the_cause_the_node_and_the_element(codes, scale, zero, cause):
    result = verdict(PRODUCT, DECODED, W=W, codes=codes, scale=scale, zero=zero)
    (region,) = (region for region in result.regions if region.status == "rejected")
    difference = region.proof_details.difference
    assert cause in result.conclusion.detail
    assert "rounding allows" in result.conclusion.detail
    assert region.right_op_chain == ("DequantizeLinear", "MatMul")
    assert float(difference.left) == pytest.approx(W[difference.index])
    assert result.certificate is None


def test_swapped_weights_are_both_named():
    left, right = (
        "a = MatMul(x, W) y = MatMul(a, V)",
        f"h = {HALF}(x) a = MatMul(h, V16) b = MatMul(a, W16) y = {FULL}(b)",
    )
    detail = refusal(left, right, W=W, V=V, W16=W.astype("e"), V16=V.astype("e"))
    assert "'V16' holds another weight, 'V'" in detail
    assert "'W16' holds another weight, 'W'" in detail


def test_an_epsilon_is_raised_but_not_flushed():
    left = "a = Abs(x) d = Add(a, eps) y = Div(x, d)"
    right = f"h = {HALF}(x) a = Abs(h) d = Add(a, eps16) q = Div(h, d) y = {FULL}(q)"
    assert verdict(left, right, eps=1e-12, eps16=np.float16(6e-8)).conversion.weights[0].raised == 1
    assert "flushed to zero" in refusal(left, right, eps=1e-12, eps16=np.float16(0))


def test_one_stored_number_may_round_two_exact_ones():
    right = f"h = {HALF}(x) t = Mul(h, c) u = Tanh(t) v = Mul(u, c) y = {FULL}(v)"
    assert code("t = Mul(x, a) u = Tanh(t) y = Mul(u, b)", right, a=0.7, b=0.70001, c=np.float16(0.7)) == "faithful"


def test_factors_in_another_order_are_no_fault():
    right = f"h = {HALF}(x) t = Mul(h, b16) v = Mul(t, a16) y = {FULL}(v)"
    numbers = {"a": 0.7, "b": 0.3, "a16": np.float16(0.7), "b16": np.float16(0.3)}
    assert code("t = Mul(x, a) y = Mul(t, b)", right, **numbers) == "faithful"


def test_packed_weights():
    signature, packed = "(float[N, 8] x) => (float[N, 16] y)", np.concatenate([W, V], 1)
    apart = "a = MatMul(x, {}) b = MatMul(x, {}) y = Concat<axis = 1>(a, b)"
    right = f"w = {FULL}(both) y = MatMul(x, w)"
    assert code(apart.format("W", "V"), right, signature, W=W, V=V, both=packed.astype("e")) == "faithful"
    right = f"w = {FULL}(W16) v = {FULL}(V16) {apart.format('w', 'v')}"
    assert code(PRODUCT, right, signature, W=packed, W16=W.astype("e"), V16=V.astype("e")) == "faithful"


def test_a_fold_in_float32_may_round_a_tie_the_other_way():
    weight, first, second = normal(4, 512, 512), normal(5, 512), normal(6, 512)
    folded = (weight * first * second).astype("e")
    assert np.any(folded != (weight.astype("d") * first * second).astype("f").astype("e"))
    left, right = "p = MatMul(x, W) t = Mul(p, f) y = Mul(t, g)", f"w = {FULL}(folded) y = MatMul(x, w)"
    signature = "(float[N, 512] x) => (float[N, 512] y)"
    assert code(left, right, signature, W=weight, f=first, g=second, folded=folded) == "faithful"


def test_a_constant_that_only_analysis_can_fold():
    table = np.linspace(1, 3, 8, dtype="f")
    right = f"t = {FULL}(roots) y = Mul(x, t)"
    assert code("t = Sqrt(table) y = Mul(x, t)", right, table=table, roots=np.sqrt(table).astype("e")) == "faithful"


def test_a_weight_of_unknown_origin_is_undecided_and_not_rejected():
    factor = np.linspace(1, 3, 8, dtype="f")
    codes, scale = quantised(W * factor[:, None])
    right = "a = Div(x, factor) w = DequantizeLinear(codes, scale) y = MatMul(a, w)"
    conclusion = verdict(PRODUCT, right, W=W, factor=factor, codes=codes, scale=scale).conclusion
    assert conclusion.code == "unresolved"
    assert "No tensor of the left model was found that 'codes' rounds" in conclusion.detail


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ("t = Mul(v, v) r = ReduceSum(t) o = Div(v, r)", "squares values in float16"),
        ("t = Exp(v) r = ReduceSum(t) o = Div(t, r)", "sums exponentials in float16"),
        ("m = ReduceMax(v) d = Sub(v, m) t = Exp(d) r = ReduceSum(t) o = Div(t, r)", None),
        ("o = Mul(v, v)", None),
    ],
)
def test_overflow_is_a_warning_beside_the_verdict(body, warning):
    result = verdict(f"v = Identity(x) {body} y = Identity(o)", f"v = {HALF}(x) {body} y = {FULL}(o)")
    assert result.conclusion.code == "faithful"
    assert [warning in text for text in result.warnings] == ([True] if warning else [])


def test_a_choice_among_rounded_values_is_a_warning():
    signature = "(float[N, 8] x) => (int64[N, 1] y)"
    result = verdict("y = ArgMax<axis = 1>(x)", f"h = {HALF}(x) y = ArgMax<axis = 1>(h)", signature)
    assert result.holds
    assert "near tie" in result.warnings[0]


@pytest.mark.parametrize(
    ("left", "factor"),
    [("a = MatMul(x, W) r = Relu(a) y = Mul(r, half)", 0.5), ("a = MatMul(x, W) n = Neg(a) y = Relu(n)", -1)],
)
def test_a_weight_is_blamed_only_by_a_proof_of_the_whole_reading(left, factor):
    codes, scale = quantised(W * np.float32(factor))
    right = "w = DequantizeLinear(codes, scale) a = MatMul(x, w) y = Relu(a)"
    assert code(left, right, W=W, half=0.5, codes=codes, scale=scale) == "unresolved"


def test_a_reshape_does_not_hide_a_factor_that_is_not_folded():
    right = "w = DequantizeLinear(codes, scale) a = MatMul(x, w) r = Reshape(a, same) y = Mul(r, half)"
    given = {"W": W, "half": 0.5, "same": [-1, 8], "codes": CODES, "scale": SCALE * np.float32(1.05)}
    assert "wrong scale, 1.05" in refusal("a = MatMul(x, W) y = Mul(a, half)", right, **given)


@pytest.mark.parametrize(("factor", "expected"), [(1.0002, "unresolved"), (1.02, "rejected")])
def test_a_difference_that_one_rounding_explains_is_no_refutation(factor, expected):
    left, right = "m = Mul(x, a) y = Mul(m, b)", "c = Cast<to = 1>(h) y = Mul(x, c)"
    assert code(left, right, a=0.3, b=factor, h=np.float16(0.3)) == expected
