"""How each form of conversion is read, and what is not read."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from conversion_samples import FULL, HALF, ROWS, V, W, code, models, pair, quantised, reading, refusal, verdict
from proof_samples import normal

from onnxproof import compare
from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType
from onnxproof.reading.plan import Plan

PRODUCT = "y = MatMul(x, W)"
CODES, SCALE = quantised(W)
NARROW = "(float16[N, 8] x) => (float16[N, 8] y)"


def test_narrow_inputs_and_outputs_are_listed():
    result = verdict(PRODUCT, "y = MatMul(x, W16)", right_signature=NARROW, W=W, W16=W.astype("e"))
    assert (result.conclusion.code, result.proven, result.holds, bool(result)) == ("faithful", False, True, True)
    assert [(point.kind, point.left_value) for point in result.conversion.points] == [("input", "x"), ("output", "y")]


def test_an_interface_is_never_wider_and_never_integer():
    assert code("y = MatMul(x, W16)", PRODUCT, NARROW, right_signature=ROWS, W=W, W16=W.astype("e")) == "rejected"
    given = {"right_signature": "(float[N, 8] x) => (uint8[N, 8] y)", "s": 0.1, "z": np.uint8(9)}
    assert not verdict("y = Identity(x)", "y = QuantizeLinear(x, s, z)", **given).holds


def test_a_model_in_bfloat16_is_faithful_though_no_cpu_runs_it():
    right = f"h = Cast<to = 16>(x) p = MatMul(h, narrow) y = {FULL}(p)"
    result = verdict(PRODUCT, right, W=W, narrow=W.astype(ml_dtypes.bfloat16))
    assert result.holds
    assert "no CPU kernel" in result.warnings[0]


def test_a_float32_that_holds_narrow_numbers_is_a_narrow_constant():
    assert code(PRODUCT, PRODUCT.replace("W", "V"), W=W, V=W.astype("e").astype("f")) == "faithful"
    assert code(PRODUCT, PRODUCT.replace("W", "V"), W=W, V=W * np.float32(1.0001)) != "faithful"
    assert not verdict("y = Mul(x, a)", "y = Mul(x, b)", a=1.0002, b=1.0).holds


def test_an_equivalent_pair_stays_proven():
    assert code("y = Add(x, x)", "y = Mul(x, two)", two=2.0) == "proven"


def test_the_left_model_is_never_reread():
    own = f"h = {HALF}(x) a = {FULL}(h)"
    left, given = f"{own} y = MatMul(a, W)", {"W": W, "W16": W.astype("e")}
    assert verdict(left, f"{own} w = {FULL}(W16) y = MatMul(a, w)", **given).conversion.points == ()
    assert "dropped" in refusal(left, f"w = {FULL}(W16) y = MatMul(x, w)", **given)
    left, given = f"{pair('x', 'a')} y = MatMul(a, W)", {**given, "s": 0.1, "s2": 0.11, "z": np.uint8(9)}
    assert code(left, f"{pair('x', 'a')} w = {FULL}(W16) y = MatMul(a, w)", **given) == "faithful"
    assert code(left, f"{pair('x', 'a', 's2')} w = {FULL}(W16) y = MatMul(a, w)", **given) == "rejected"


def test_a_plan_cannot_invent_a_rounding_or_drop_one_of_integers():
    with pytest.raises(Refused, match="rounding more"):
        reading("y = Neg(x)", f"y = {FULL}(x)", plan=Plan(types={"y": DType.FLOAT16}))
    with pytest.raises(Refused, match="not the identity"):
        reading("y = Neg(x)", f"i = Cast<to = 7>(x) h = {HALF}(i) y = {FULL}(h)", plan=Plan(types={"h": None}))


def test_cast_like_is_a_listed_point():
    right = f"h = CastLike(x, like) a = {FULL}(h) y = Floor(a)"
    assert "reaches Floor" in refusal("y = Floor(x)", right, like=np.float16(0))


@pytest.mark.parametrize("detour", ["v = Identity(W)", "t = Transpose(W) v = Transpose(t)"])
@pytest.mark.parametrize(("share", "expected"), [(1, "faithful"), (0.5, "rejected")])
def test_a_constant_that_is_quantised_at_run_time_is_held_to_the_allowance(detour, share, expected):
    right = f"{detour} {pair('v', 'w')} y = MatMul(x, w)"
    assert code(PRODUCT, right, W=W, s=SCALE * np.float32(share), z=np.int8(0)) == expected


def test_a_constant_that_is_cast_at_run_time_stays_finite():
    right = f"h = {HALF}(c) w = {FULL}(h) y = Mul(x, w)"
    assert code("y = Mul(x, c)", right, c=65519.0) == "faithful"
    assert "overflows float16" in refusal("y = Mul(x, c)", right, c=65520.0)


def test_a_second_rounding_is_judged_on_what_the_first_left():
    plan = Plan(types={"h": None, "w": None}, exact={("h", "0"): ["left", "c", 0]})
    right = f"h = {HALF}(b) w = {FULL}(h) y = Mul(x, w)"
    for exact, holds in ((65300.0, True), (65500.0, False)):  # In bfloat16 the second is 65536, beyond float16.
        found = reading("y = Mul(x, c)", right, plan=plan, c=exact, b=ml_dtypes.bfloat16(exact))
        assert (not found.obligations()) == holds


@pytest.mark.parametrize(("largest", "expected"), [(60000, "faithful"), (70000, "rejected")])
def test_codes_that_are_decoded_into_float16_stay_finite(largest, expected):
    weight = W * np.float32(largest / np.abs(W).max())
    codes, scale = quantised(weight)
    right = f"d = DequantizeLinear(codes, scale) w = {FULL}(d) y = MatMul(x, w)"
    assert code(PRODUCT, right, W=weight, codes=codes, scale=scale.astype("e")) == expected


@pytest.mark.parametrize(("last", "expected"), [(8, "faithful"), (np.inf, "unresolved")])
def test_a_dynamic_scale_comes_from_finite_numbers(last, expected):
    right = "q, s, z = DynamicQuantizeLinear(c) w = DequantizeLinear(q, s, z) y = Min(x, w)"
    assert code("y = Min(x, c)", right, c=np.array([*range(7), last], "f")) == expected


@pytest.mark.parametrize(("step", "expected"), [(0.01, "faithful"), (1e-6, "unresolved")])
def test_a_pooling_has_steps_with_which_it_runs(step, expected):
    right = """q = QuantizeLinear(x, s, z) p = com.microsoft.QLinearGlobalAveragePool(q, s, z, step, z)
        y = DequantizeLinear(p, step, z)"""
    signature = "(float[1, 2, 5, 5] x) => (float[1, 2, 1, 1] y)"
    assert code("y = GlobalAveragePool(x)", right, signature, s=0.1, z=np.uint8(9), step=step) == expected


def test_blocks_of_four_bits():
    scale = (np.abs(W).reshape(2, 4, 8).max(1) / 7).astype("f")
    codes = np.rint(W / np.repeat(scale, 4, 0)).astype(ml_dtypes.int4)
    right = "w = DequantizeLinear<axis = 0, block_size = 4>(codes, scale) y = MatMul(x, w)"
    assert code(PRODUCT, right, W=W, codes=codes, scale=scale) == "faithful"
    assert code(PRODUCT, right, W=W, codes=codes, scale=scale[::-1].copy()) == "rejected"


@pytest.mark.parametrize("is_swapped", [False, True])
def test_matmul_n_bits_fills_each_byte_from_its_low_end(is_swapped):
    weight = normal(3, 16, 8)
    scales = (np.abs(weight).max(0) / 7).astype("f")
    low, high = (np.rint(weight / scales).T + 8).astype(np.uint8).reshape(8, 1, 8, 2).transpose(3, 0, 1, 2)
    packed = high | low << 4 if is_swapped else low | high << 4
    right = (
        "y = com.microsoft.MatMulNBits<K = 16, N = 8, bits = 4, block_size = 16, accuracy_level = 4>(x, packed, scales)"
    )
    result = verdict(PRODUCT, right, "(float[N, 16] x) => (float[N, 8] y)", W=weight, packed=packed, scales=scales)
    assert "halves of each byte" in result.conclusion.detail if is_swapped else result.holds
    assert [point.kind for point in result.conversion.points] == ["dynamic quantiser"]


DYNAMIC = """n = Neg(x) other, other_scale, other_zero = DynamicQuantizeLinear(n)
    q, own_scale, own_zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(q, codes{zero}) f = Cast<to = 1>(sums) {scaling}"""


@pytest.mark.parametrize(
    ("zero", "scaling", "expected"),
    [
        (", own_zero", "both = Mul(own_scale, scale) y = Mul(f, both)", "faithful"),
        (", own_zero", "g = Mul(scale, f) y = Mul(g, own_scale)", "faithful"),
        (", own_zero", "both = Mul(other_scale, scale) y = Mul(f, both)", "rejected"),
        (", own_zero", "twice = Mul(own_scale, own_scale) both = Mul(twice, scale) y = Mul(f, both)", "rejected"),
        (", other_zero", "both = Mul(own_scale, scale) y = Mul(f, both)", "rejected"),
        ("", "both = Mul(own_scale, scale) y = Mul(f, both)", "rejected"),
        (", own_zero", "y = Mul(f, scale)", "unresolved"),
        (", own_zero", "both = Mul(own_scale, scale) g = Relu(f) y = Mul(g, both)", "unresolved"),
    ],
)
def test_a_dynamic_product_uses_its_own_scale_and_zero_point_once(zero, scaling, expected):
    assert code(PRODUCT, DYNAMIC.format(zero=zero, scaling=scaling), W=W, codes=CODES, scale=SCALE) == expected


def test_scales_of_a_dynamic_product_run_along_its_columns():
    codes, scales = quantised(W, 1)
    right = DYNAMIC.format(zero=", own_zero", scaling="both = Mul(own_scale, scale) y = Mul(f, both)")
    square = "(float[8, 8] x) => (float[8, 8] y)"
    assert code(PRODUCT, right, square, W=W, codes=codes, scale=scales) == "faithful"
    assert code(PRODUCT, right, square, W=W, codes=codes, scale=scales.reshape(8, 1)) == "unresolved"


@pytest.mark.parametrize(
    "right",
    [
        "q = QuantizeLinear(x, s, z) f = Cast<to = 1>(q) y = Mul(f, s)",
        "q = QuantizeLinear(x, s, z) d = Add(q, z) y = DequantizeLinear(d, s, z)",
        "m = ReduceMax<keepdims = 0>(x) q = QuantizeLinear(x, m, z) y = DequantizeLinear(q, m, z)",
    ],
)
def test_an_unknown_form_is_undecided(right):
    conclusion = verdict("y = Identity(x)", right, s=0.1, z=np.uint8(9)).conclusion
    assert conclusion.code == "unresolved"
    assert "is not read" in conclusion.detail


def test_a_huge_step_of_a_dead_channel_does_not_excuse_its_bias():
    weight, bias = W * (np.arange(8) > 0).astype("f"), np.full(8, 3, "f")
    codes, scale = quantised(weight)
    right = "q = QuantizeLinear(x, s, z) y = com.microsoft.QGemm(q, s, z, codes, scales, zeros, bias)"
    for first, expected in ((scale, "faithful"), (1000, "rejected")):
        scales = np.array([first, *[scale] * 7], "f")
        given = {"codes": codes, "scales": scales, "zeros": np.zeros(8, np.int8), "s": 0.1, "z": np.uint8(9)}
        whole = np.rint(bias / (np.float32(0.1) * scales)).astype(np.int32)
        assert code("y = Gemm(x, W, b)", right, W=weight, b=bias, bias=whole, **given) == expected


@pytest.mark.parametrize(("second", "expected"), [(V, "faithful"), (V * 1.01, "rejected")])
def test_branches_are_converted_too(second, expected):
    branches = """{} = If(c)<then_branch = a () => ({kind}[N, 8] t) {{ t = MatMul({x}, {W}) }},
        else_branch = b () => ({kind}[N, 8] t) {{ t = MatMul({x}, {V}) }}>"""
    left = branches.format("y", kind="float", x="x", W="W", V="V")
    right = f"h = {HALF}(x) {branches.format('p', kind='float16', x='h', W='W16', V='V16')} y = {FULL}(p)"
    signature = "(float[N, 8] x, bool c) => (float[N, 8] y)"
    assert code(left, right, signature, W=W, V=V, W16=W.astype("e"), V16=second.astype("e")) == expected


def test_a_float16_original_is_quantised():
    weight = W.astype("e")
    codes, scale = quantised(weight.astype("f"))
    right = "w = DequantizeLinear(codes, scale) y = MatMul(x, w)"
    assert code(PRODUCT, right, NARROW, W=weight, codes=codes, scale=scale.astype("e")) == "faithful"


def test_the_right_model_itself_has_to_load():
    left, right = models(PRODUCT, f"{pair('x', 'a')} y = MatMul(a, W)", W=W, s=0.1, z=np.uint8(9))
    right.graph.value_info.append(onnx.helper.make_tensor_value_info("a_q", onnx.TensorProto.INT8, None))
    assert compare(left, right, faithful=True).conclusion.code == "rejected"


def test_what_is_declared_of_a_dropped_value_has_to_hold():
    left, right = models(PRODUCT, f"{pair('x', 'a')} y = MatMul(a, W)", W=W, s=0.1, z=np.uint8(9))
    right.graph.value_info.append(onnx.helper.make_tensor_value_info("a_q", onnx.TensorProto.UINT8, [3, 8]))
    assert "declares axis 0 of 'a_q'" in compare(left, right, faithful=True).conclusion.detail


def test_a_name_on_a_sequence_ties_only_the_tensors_that_inherit_it():
    body = """parts = SplitToSequence<axis = 1>(x, sizes)
        a = SequenceAt(parts, i) b = SequenceAt(parts, j) y = Concat<axis = 1>(b, a)"""
    left, right = models(body, body, sizes=[3, 5], i=0, j=1)
    right.graph.value_info.append(onnx.helper.make_tensor_sequence_value_info("parts", 1, ["N", "some"]))
    for name, width in (("a", 3), ("b", 5)):
        assert not compare(left, right, suggest=False).proven
        right.graph.value_info.append(onnx.helper.make_tensor_value_info(name, 1, ["N", width]))
    assert compare(left, right).proven


@pytest.mark.parametrize(("zero", "expected"), [(8, "faithful"), (7, "rejected")])
def test_a_table_in_four_bits(zero, expected):
    table = normal(7, 4, 32)
    scale = np.abs(table).reshape(4, 2, 16).max(-1) / np.float32(7)
    codes = (np.rint(table / scale.repeat(16, 1)) + 8).astype(ml_dtypes.uint4)
    right = "y = com.microsoft.GatherBlockQuantized<block_size = 16>(codes, i, scale, zero)"
    given = {"table": table, "codes": codes, "scale": scale, "zero": np.full((4, 2), zero, ml_dtypes.uint4)}
    assert code("y = Gather(table, i)", right, "(int64[N] i) => (float[N, 32] y)", **given) == expected


def test_a_quantised_operator_without_a_reading_is_undecided():
    weights, lstm = normal(8, 1, 8, 2), "y = {}<hidden_size = 2>(x, {})"
    codes, scale = quantised(weights.transpose(0, 2, 1))
    right = lstm.format("com.microsoft.DynamicQuantizeLSTM", 'c, c, "", "", "", "", "", s, z, s, z')
    given = {"w": weights, "c": codes, "s": scale.reshape(1), "z": np.zeros(1, np.int8)}
    result = verdict(lstm.format("LSTM", "w, w"), right, "(float[3, 1, 2] x) => (float[3, 1, 1, 2] y)", **given)
    assert "quantised in a form that is not read" in result.conclusion.detail


@pytest.mark.parametrize(
    ("change", "is_softmax"),
    [
        (("", ""), True),
        (("(x, last) d", "(x, first) d"), False),
        (("ReduceSum", "ReduceSum<keepdims = 0>"), False),
        (("last", "both"), False),
        (("Sub(x, m)", "Sub(m, x)"), False),
        (("ReduceMax(x", "ReduceMax(W"), False),
        (("ReduceSum(e", "ReduceSum(x"), False),
    ],
)
def test_only_the_body_of_a_softmax_is_read_as_one(change, is_softmax):
    body = "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) t = ReduceSum(e, last) y = Div(e, t)".replace(*change)
    body = body.replace(" e =", " e_inlfunc_Softmax =").replace("(e,", "(e_inlfunc_Softmax,")
    found = reading("y = Softmax(x)", body, ROWS.replace("N", "8"), W=W, first=[0], last=[1], both=[0, 1])
    assert (found.model.graph.nodes[-1].op_type == "Softmax") == is_softmax


@pytest.mark.parametrize(
    "narrowed",
    [
        "q = QuantizeLinear(c, s, z) d = DequantizeLinear(q, s16, z)",
        f"{pair('c', 'w')} d = {HALF}(w)",
        f"w = DequantizeLinear(codes, s, z) n = Abs(w) d = {HALF}(n)",
        f"b = Cast<to = 16>(c) w = {FULL}(b) d = {HALF}(w)",
    ],
)
@pytest.mark.parametrize(("largest", "step", "holds"), [(65500.0, 1024, False), (16375.0, 256, True)])
def test_a_constant_that_was_rounded_up_does_not_overflow_later(narrowed, largest, step, holds):
    given = {"c": largest, "codes": np.int8(64), "s": float(step), "s16": np.float16(step), "z": np.int8(0)}
    left = "e = Abs(c) y = Mul(x, e)" if "Abs" in narrowed else "y = Mul(x, c)"
    assert verdict(left, f"{narrowed} e = {FULL}(d) y = Mul(x, e)", **given).holds == holds


@pytest.mark.parametrize(("depth", "holds"), [(16, True), (32, False)])
def test_packed_weights_are_read_in_a_branch(depth, holds):
    weight = np.tile(np.float32([-7, 7]), (8, 8)).T
    given = {"w": weight, "packed": np.full((8, 1, 8), 0xF1, np.uint8), "scales": np.ones(8, "f")}
    branches = """y = If(c) <then_branch = a () => (float[] p) {{ p = {} }},
        else_branch = b () => (float[] q) {{ q = MatMul(x, w) }}>"""
    packed = f"com.microsoft.MatMulNBits<K = {depth}, N = 8, bits = 4, block_size = 16>(x, packed, scales)"
    left, right = branches.format("MatMul(x, w)"), branches.format(packed)
    assert verdict(left, right, "(float[N, 16] x, bool c) => (float[] y)", **given).holds == holds


@pytest.mark.parametrize(("zero", "expected"), [("z", "faithful"), ("z2", "rejected")])
def test_dynamic_codes_may_be_transposed(zero, expected):
    right = f"""q, s, z = DynamicQuantizeLinear(x) n = Neg(x) q2, s2, z2 = DynamicQuantizeLinear(n) t = Transpose(q)
        p = MatMulInteger(q, t, z, {zero}) c = {FULL}(p) m = Mul(s, s) y = Mul(c, m)"""
    assert code("t = Transpose(x) y = MatMul(x, t)", right, "(float[N, 8] x) => (float[N, N] y)") == expected
