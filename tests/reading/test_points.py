"""The rules for rounding points. Each has a conversion that keeps it, and a near miss that breaks it."""

from math import inf

import numpy as np
import pytest
from conversion_samples import FULL, HALF, ROWS, W, code, pair, quantised, reading, refusal, verdict

from onnxproof.reading.plan import Plan

THROUGH = f"{pair('x', 'a')} y = Tanh(a)"
ROUNDED = f"h = {HALF}(x) a = {FULL}(h)"


def breaches(clamp, scale, zero):
    plan = Plan(clamps={"a_q": clamp})
    return [one.rule for one in reading("y = Tanh(x)", THROUGH, plan=plan, s=scale, z=np.uint8(zero)).breaches]


@pytest.mark.parametrize(
    ("clamp", "zero", "holds"),
    [
        ((-inf, inf), 100, True),
        ((-9.96, 15.46), 100, True),
        ((-9.94, inf), 100, False),
        ((-inf, 15.44), 100, False),
        ((0, inf), 0, True),
        ((0, inf), 1, False),
        ((-inf, inf), 0, False),
        ((-0.001, inf), 0, False),
        ((-inf, 0), 255, True),
        ((-inf, 0.001), 255, False),
        ((inf, -inf), 100, False),
    ],
)
def test_a_clamp_lies_where_the_quantiser_saturates_and_has_its_zero_end(clamp, zero, holds):
    assert breaches(clamp, 0.1, zero) == ([] if holds else ["clamp"])


def test_a_relu_may_go_only_into_a_quantiser_that_implies_it():
    left = "r = Relu(x) y = Tanh(r)"
    assert code(left, THROUGH, s=0.1, z=np.uint8(0)) == "faithful"
    assert "Relu is lost" in refusal(left, THROUGH, s=0.1, z=np.uint8(1))


def test_a_clip_may_go_only_into_a_quantiser_that_stays_within_it():
    left, limits = "r = Clip(x, low, high) y = Tanh(r)", {"low": 0.0, "high": 6.0, "z": np.int8(-128)}
    assert verdict(left, THROUGH, s=6 / 255, **limits).conversion.points[0].clamp == (0, 6)
    assert code(left, THROUGH, s=6.1 / 255, **limits) == "rejected"


def test_a_zero_end_needs_a_relu_or_a_sign():
    assert "cuts off a sign" in refusal("y = Tanh(x)", THROUGH, s=0.1, z=np.uint8(0))
    assert (
        code("e = Abs(x) y = Tanh(e)", f"e = Abs(x) {pair('e', 'a')} y = Tanh(a)", s=0.1, z=np.uint8(0)) == "faithful"
    )


@pytest.mark.parametrize("step", [2.0**-24, 16.0, 2.0**-24 * 0.99, 16.1, 0.0, -0.1, inf, float("nan")])
def test_a_step_is_not_absurd(step):
    expected = "faithful" if step in (2.0**-24, 16) else "rejected"
    assert code("y = Tanh(x)", THROUGH, s=step, z=np.uint8(9)) == expected


@pytest.mark.parametrize(("scale", "zero", "cause"), [(0.11, 9, "the scale 0.11"), (0.1, 10, "the zero point 10")])
def test_codes_are_read_as_they_were_written(scale, zero, cause):
    right = "q = QuantizeLinear(x, s, z) t = Identity(q) a = DequantizeLinear(t, s2, z2) y = Tanh(a)"
    assert cause in refusal("y = Tanh(x)", right, s=0.1, z=np.uint8(9), s2=scale, z2=np.uint8(zero))


def test_another_zero_point_is_rejected_even_where_the_shift_cancels():
    right = "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z2) y = Softmax(a)"
    assert code("y = Softmax(x)", right, s=0.1, z=np.uint8(9), z2=np.uint8(10)) == "rejected"


def test_another_scale_is_a_product_that_the_left_may_have():
    right = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s2, z)"
    assert code("y = Mul(x, two)", right, two=2.0, s=0.125, s2=0.25, z=np.uint8(9)) == "faithful"


@pytest.mark.parametrize(("padding", "expected"), [(", z", "faithful"), ("", "rejected")])
def test_the_code_of_a_pad_is_decoded(padding, expected):
    right = f"q = QuantizeLinear(x, s, z) p = Pad(q, pads{padding}) y = DequantizeLinear(p, s, z)"
    signature = "(float[N] x) => (float[?] y)"
    assert code("y = Pad(x, pads)", right, signature, pads=[1, 1], s=0.1, z=np.uint8(9)) == expected


@pytest.mark.parametrize(
    "jump",
    [
        "y = Floor(v)",
        "y = Round(v)",
        "y = Sign(v)",
        "g = Greater(v, one) y = Cast<to = 1>(g)",
        "i = Cast<to = 6>(v) y = Cast<to = 1>(i)",
        "r = Sqrt(v) n = IsNaN(r) y = Cast<to = 1>(n)",
    ],
)
def test_no_point_reaches_a_discontinuity_but_through_a_sum(jump):
    numbers = {"one": 1.0, "W": W}
    assert "reaches" in refusal(f"v = Neg(x) {jump}", f"{ROUNDED} v = Neg(a) {jump}", **numbers)
    assert code(f"v = MatMul(x, W) {jump}", f"{ROUNDED} v = MatMul(a, W) {jump}", **numbers) == "faithful"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("y = Unique(a)", "rejected"),
        ('v = Einsum<equation = "ij,ij->ij">(a, a) y = Floor(v)', "rejected"),
        ('v = Einsum<equation = "ij,ij->i">(a, a) y = Floor(v)', "faithful"),
        ("v = ReduceSum<noop_with_empty_axes = 1>(a) y = Floor(v)", "rejected"),
        ("v = ReduceSum<noop_with_empty_axes = 1>(a, axes) y = Floor(v)", "faithful"),
    ],
)
def test_only_a_real_sum_hides_a_rounding(rest, expected):
    signature = "(float[N, 8] x) => (float[] y)"
    assert code(f"a = Identity(x) {rest}", f"{ROUNDED} {rest}", signature, axes=[1]) == expected


def test_a_value_may_be_rounded_on_one_path_and_compared_on_another():
    left = "g = Greater(x, one) y = Where(g, x, one)"
    assert code(left, f"{ROUNDED} g = Greater(x, one) y = Where(g, a, one)", one=1.0) == "faithful"


def test_a_cast_keeps_a_nan_and_a_quantiser_does_not():
    guard = "n = IsNaN(a) y = Where(n, one, a)"
    left, numbers = f"a = Log(x) {guard}", {"one": 1.0, "s": 0.1, "z": np.uint8(9)}
    assert code(left, f"g = Log(x) h = {HALF}(g) a = {FULL}(h) {guard}", **numbers) == "faithful"
    assert "reaches IsNaN" in refusal(left, f"g = Log(x) {pair('g', 'a')} {guard}", **numbers)


@pytest.mark.parametrize(("factor", "expected"), [(0.7, "rejected"), (0.75, "faithful")])
def test_no_rounded_constant_reaches_a_discontinuity(factor, expected):
    right = f"c = {FULL}(narrow) t = Mul(x, c) y = Floor(t)"
    assert code("t = Mul(x, wide) y = Floor(t)", right, wide=factor, narrow=np.float16(factor)) == expected


def test_narrow_arithmetic_may_be_compared_but_gives_no_integer():
    left, right = "v = MatMul(x, W)", f"h = {HALF}(x) v = MatMul(h, W16)"
    numbers = {"W": W, "W16": W.astype("e"), "one": 1.0, "one16": np.float16(1)}
    compared = "g = Greater(v, {}) y = Cast<to = 1>(g)"
    assert code(f"{left} {compared.format('one')}", f"{right} {compared.format('one16')}", **numbers) == "faithful"
    whole = "i = Cast<to = 6>(v) y = Cast<to = 1>(i)"
    assert "Float16 arithmetic" in refusal(f"{left} {whole}", f"{right} {whole}", **numbers)


def test_a_rounding_is_followed_round_a_loop():
    loop = """y, other = Loop(two, "", x, {start})<body = b (int64 i, bool c, float[N, 8] p, float[N, 8] q)
        => (bool c2, float[N, 8] p2, float[N, 8] q2) {{ c2 = Identity(c) p2 = {op}(q) q2 = Neg(q) }}>"""
    for op, expected in (("Abs", "faithful"), ("Floor", "rejected")):
        assert code(loop.format(start="x", op=op), f"{ROUNDED} {loop.format(start='a', op=op)}", two=2) == expected


def test_positions_in_float16_need_a_bound():
    positions = "n = Size(x) i = Range(nought, n, one)"
    left, right = f"{positions} p = {FULL}(i) y = Add(x, p)", f"{positions} h = {HALF}(i) p = {FULL}(h) y = Add(x, p)"
    given = {"signature": "(float[N] x) => (float[N] y)", "nought": 0, "one": 1}
    result = verdict(left, right, **given)
    assert "turns 2049 into 2048" in result.conclusion.detail
    assert (result.conclusion.code, result.suggestions) == ("rejected", ("--assume 'N <= 2048'",))
    assert code(left, right, assume=["N <= 2049"], **given) == "faithful"
    assert code(left, right, assume=["N <= 2050"], **given) == "rejected"


@pytest.mark.parametrize(("room", "expected"), [(0, "faithful"), (-1, "rejected")])
def test_an_accumulator_holds_its_products_and_its_bias(room, expected):
    codes, step = np.full((8, 8), 100, np.int8), 2.0**-7
    bias = np.full(8, 2**31 - 1 - 8 * 100 * (255 - 9) - room, np.int32)
    numbers = {"W": codes * np.float32(step), "b": (bias * step * step).astype("f"), "codes": codes, "bias": bias}
    right = "q = QuantizeLinear(x, s, z) y = com.microsoft.QGemm(q, s, z, codes, s, none, bias)"
    assert code("y = Gemm(x, W, b)", right, s=step, z=np.uint8(9), none=np.int8(0), **numbers) == expected


def test_a_product_of_two_activations_needs_a_bound_on_its_length():
    signature = "(float[2, K] x, float[K, 2] v) => (float[2, 2] y)"
    right = """a = QuantizeLinear(x, s, z) b = QuantizeLinear(v, s, z)
        p = QLinearMatMul(a, s, z, b, s, z, s, z) y = DequantizeLinear(p, s, z)"""
    given = {"s": 0.1, "z": np.uint8(128)}
    result = verdict("y = MatMul(x, v)", right, signature, **given)
    assert (result.conclusion.code, result.suggestions) == ("unresolved", ("--assume 'K <= 131071'",))
    assert code("y = MatMul(x, v)", right, signature, assume=["K <= 131071"], **given) == "faithful"
    assert code("y = MatMul(x, v)", right, signature, assume=["K <= 131072"], **given) == "unresolved"
    assert code("y = MatMul(x, v)", right, signature.replace("K", "131072"), **given) == "rejected"


@pytest.mark.parametrize(("count", "expected"), [(8, "faithful"), (7, "rejected")])
def test_a_quantiser_by_channel_has_a_scale_for_each(count, expected):
    assert code("y = Tanh(x)", THROUGH, ROWS, s=np.full(count, 0.1, "f"), z=np.full(count, 9, np.uint8)) == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("v = ReduceSum<noop_with_empty_axes = 1>(a, none)", "rejected"),
        ("u = Unsqueeze(a, axes) v = ReduceSum(u, axes)", "rejected"),
        ("u = Unsqueeze(a, axes) v = AveragePool<kernel_shape = [1]>(u)", "rejected"),
        ("u = Unsqueeze(a, axes) v = AveragePool<kernel_shape = [2]>(u)", "faithful"),
        ("v = CumSum(a, one)", "faithful"),
        ("u = Unsqueeze(a, axes) v = GlobalLpPool(u)", "faithful"),
    ],
)
def test_a_sum_has_more_than_one_term(rest, expected):
    left, right = (f"{start} {rest} y = Floor(v)" for start in ("a = Identity(x)", ROUNDED))
    numbers = {"axes": [1], "none": np.zeros(0, np.int64), "one": 1}
    assert code(left, right, "(float[2, 8] x) => (float[] y)", **numbers) == expected


@pytest.mark.parametrize(
    ("summed", "one", "several"),
    [
        ("ReduceSum({}, axes)", "?, 1", "?, 2"),
        ("CumSum({}, axis)", "3, 1", "3, 2"),
        ('Einsum<equation = "ij,ij">({0}, {0})', "1, 1", "1, 2"),
        ('Einsum<equation = "...j->...">({})', "3, 1", "3, 2"),
        ("AveragePool<kernel_shape = [3], pads = [1, 1]>({})", "3, 3, 1", "3, 3, 2"),
        ("LRN<size = 3>({})", "1, 1, 2, 2", "1, 2, 2, 2"),
        ("LpNormalization({})", "3, 1", "3, 2"),
        ("Det({})", "3, 1, 1", "3, 2, 2"),
    ],
)
def test_terms_are_counted_along_the_axes_that_are_summed(summed, one, several):
    left, right = f"v = {summed.format('x')} y = Floor(v)", f"{ROUNDED} v = {summed.format('a')} y = Floor(v)"
    assert "reaches Floor" in refusal(left, right, f"(float[{one}] x) => (y)", axes=[1], axis=1)
    assert code(left, right, f"(float[{several}] x) => (y)", axes=[1], axis=1) == "faithful"


@pytest.mark.parametrize(
    ("summed", "holds"),
    [
        ("ConvTranspose<strides = [2]>(a, taps)", False),
        ("ConvTranspose<strides = [3], dilations = [2]>(a, taps)", False),
        ("ConvTranspose<strides = [1]>(a, taps)", True),
        ("Conv(taps, taps, a1)", False),
        ("Conv(a, taps, a1)", True),
    ],
)
def test_a_sum_hides_only_if_data_meets_in_it(summed, holds):
    rest = f"a1 = ReduceMax<keepdims = 0>(a, axes) v = {summed} y = Floor(v)"
    given = {"signature": "(float[1, 1, 3] x) => (y)", "taps": np.ones((1, 1, 2), "f"), "axes": [1, 2]}
    assert verdict(f"a = Identity(x) {rest}", f"{ROUNDED} {rest}", **given).holds == holds


@pytest.mark.parametrize(("terms", "holds"), [(1, False), (2, True)])
def test_terms_are_counted_in_a_shape_that_is_computed(terms, holds):
    rest = "n = Shape(x) m = Abs(n) r = Reshape(a, m) v = CumSum(r, axis) y = Floor(v)"
    given = {"signature": f"(float[N, {terms}] x) => (y)", "axis": 1}
    assert verdict(f"a = Identity(x) {rest}", f"{ROUNDED} {rest}", **given).holds == holds


def test_a_dynamic_scale_carries_no_rounding_round_its_product():
    codes, scale = quantised(W)
    right = f"""q, step, zero = DynamicQuantizeLinear(x) p = MatMulInteger(q, codes, zero) c = {FULL}(p)
        m = Mul(step, scale) a = Mul(c, m) y = Floor(a)"""
    assert code("a = MatMul(x, W) y = Floor(a)", right, W=W, codes=codes, scale=scale) == "faithful"


@pytest.mark.parametrize(
    ("rest", "result", "expected"),
    [
        ("y = Not(g)", "bool", "faithful"),
        ("i = Cast<to = 7>(g) n = ReduceSum(i) y = Greater(n, nought)", "bool", "faithful"),
        ("y = Cast<to = 7>(g)", "int64", "rejected"),
        ("y = NonZero(g)", "int64", "rejected"),
        ("f = Cast<to = 1>(g) y = Cast<to = 7>(f)", "int64", "rejected"),
        ("i = Cast<to = 7>(g) y = Gather(table, i)", "float", "rejected"),
        ("y = Compress(table, g)", "float", "rejected"),
    ],
)
def test_a_boolean_does_not_take_narrow_arithmetic_to_an_integer(rest, result, expected):
    body = "c = Cast<to = {0}>(x) a = Add(c, {1}) g = Greater(a, {1}) " + rest
    numbers = {"b": 4096.0, "b16": np.float16(4096), "nought": 0, "table": W[0]}
    assert code(body.format(1, "b"), body.format(10, "b16"), f"(uint8[8] x) => ({result}[] y)", **numbers) == expected


def test_a_dequantiser_that_keeps_its_meaning_is_narrow_arithmetic():
    body, signature = "c = DequantizeLinear(x, {}) y = Cast<to = 7>(c)", "(int16[4] x) => (int64[4] y)"
    plan = Plan(kept=frozenset("c"))
    for scale, rules in ((np.float16(1), ["discontinuity"]), (1.0, [])):
        found = reading(body.format("s"), body.format("t"), signature, plan=plan, s=1.0, t=scale)
        assert [one.rule for one in found.breaches] == rules


@pytest.mark.parametrize(("exact", "stored", "expected"), [(3.0, 3.01, "unresolved"), (2.5, 2.505, "faithful")])
def test_a_whole_exponent_stays_whole(exact, stored, expected):
    right = "d = DequantizeLinear(c, s) y = Pow(x, d)"
    assert code("y = Pow(x, e)", right, e=exact, c=np.int8(127), s=stored / 127) == expected


@pytest.mark.parametrize(("step", "expected"), [(16.0, "faithful"), (32.0, "rejected")])
def test_the_step_with_which_codes_are_read_is_not_absurd_either(step, expected):
    right = "b = Div(x, step) q = QuantizeLinear(b, one, z) y = DequantizeLinear(q, step, z)"
    assert code("y = Identity(x)", right, step=step, one=1.0, z=np.int8(0)) == expected


@pytest.mark.parametrize(("antialias", "expected"), [(0, "faithful"), (1, "unresolved")])
def test_codes_are_not_resized_with_antialias(antialias, expected):
    resize = f'Resize<mode = "linear", antialias = {antialias}>'
    right = f'q = QuantizeLinear(x, s, z) r = {resize}(q, "", by) y = DequantizeLinear(r, s, z)'
    given = {"by": np.array([1, 0.5], "f"), "s": 0.1, "z": np.int8(0)}
    assert code(f'y = {resize}(x, "", by)', right, "(float[2, 8] x) => (float[2, 4] y)", **given) == expected


@pytest.mark.parametrize(("terms", "holds"), [(8, True), (1, False)])
def test_a_product_of_one_term_is_no_sum(terms, holds):
    weights = {"w": W[:terms], "h": W[:terms].astype(np.float16)}
    left, right = "p = MatMul(x, w) y = Floor(p)", f"v = {FULL}(h) p = MatMul(x, v) y = Floor(p)"
    assert verdict(left, right, f"(float[N, {terms}] x) => (float[N, 8] y)", **weights).holds == holds


@pytest.mark.parametrize(("carried", "expected"), [("x", "faithful"), ("w", "unresolved")])
def test_a_constant_is_no_data_for_passing_through_a_loop(carried, expected):
    body = "b (int64 i, bool c, float[8, 8] a) => (bool d, float[8, 8] n) {{ d = Identity(c) {} }}"
    loop = f'r = Loop<body = {body}>(two, "", {carried}) y = Add(x, r)'
    left, right = loop.format("n = Neg(a)"), loop.format(f"{pair('a', 'p')} n = Neg(p)")
    given = {"w": W, "two": np.int64(2), "s": 10.0, "z": np.uint8(128)}
    assert code(left, right, "(float[8, 8] x) => (float[8, 8] y)", **given) == expected


@pytest.mark.parametrize("between", ["k = Dropout(e)", f"{pair('e', 'k', 'fine', 'end')}"])
def test_an_expanded_constant_stays_one(between):
    start, given = "n = Shape(x) e = Expand(w, n)", {"w": np.abs(W[0]), "z": np.uint8(128), "end": np.uint8(0)}
    right = f"{start} {between} {pair('k', 'a')} y = Add(x, a)"
    assert "step" in refusal(f"{start} y = Add(x, e)", right, s=10.0, fine=0.02, **given)
    assert code(f"{start} y = Add(x, e)", right, s=0.02, fine=0.02, **given) == "faithful"


@pytest.mark.parametrize(("terms", "holds"), [(130_000, True), (140_000, False)])
def test_the_terms_of_a_dynamic_sum_share_one_zero_point(terms, holds):
    codes = np.where(np.arange(terms) % 2, 127, -127).astype(np.int8)[:, None]
    right = "y = com.microsoft.DynamicQuantizeMatMul(x, codes, s)"
    given = {"codes": codes, "w": codes / np.float32(128), "s": 1 / 128}
    assert verdict("y = MatMul(x, w)", right, f"(float[N, {terms}] x) => (float[N, 1] y)", **given).holds == holds


@pytest.mark.parametrize(("power", "holds"), [("Pow(x, e)", False), ("Pow(positive, e)", True)])
def test_an_exponent_that_is_computed_from_rounded_constants_needs_a_base_that_is_not_negative(power, holds):
    end, given = f"e = Add(a, b) p = {power} y = Add(x, p)", {"a": 0.3, "b": 2.7, "positive": 5.0}
    right = f"r = {FULL}(h) {end.replace('Add(a, b)', 'Add(r, b)')}"
    assert code(end, right, h=np.float16(0.3), **given) == ("faithful" if holds else "unresolved")


@pytest.mark.parametrize(("exponent", "holds"), [(2047.0, True), (2049.0, False)])
def test_a_whole_exponent_stays_what_it_is(exponent, holds):
    assert verdict("y = Pow(x, e)", f"r = {FULL}(h) y = Pow(x, r)", e=exponent, h=np.float16(exponent)).holds == holds


@pytest.mark.parametrize(("size", "holds"), [(2, True), (1, False)])
@pytest.mark.parametrize("summed", ["GlobalAveragePool({})", 'Einsum<equation = "ijk->ij">({})'])
def test_a_pool_over_one_element_is_no_sum(summed, size, holds):
    left, right = (
        f"{start} p = {summed.format(name)} y = Floor(p)" for start, name in (("", "x"), (pair("x", "a"), "a"))
    )
    assert verdict(left, right, f"(float[N, 8, {size}] x) => (y)", s=0.1, z=np.uint8(128)).holds == holds


@pytest.mark.parametrize(("factor", "holds"), [(-2.0, True), (-1024.0, False)])
def test_a_negative_step_is_limited_too(factor, holds):
    right = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, read, z)"
    assert verdict("y = Mul(x, factor)", right, factor=factor, s=0.5, read=factor / 2, z=np.uint8(128)).holds == holds


@pytest.mark.parametrize(("end", "holds"), [(3.0, True), (3e38, False)])
def test_a_dynamic_quantiser_of_a_constant_needs_a_finite_range(end, holds):
    right = "n = Neg(c) q, s, z = DynamicQuantizeLinear(n) d = DequantizeLinear(q, s, z) y = Add(x, d)"
    assert verdict("d = Neg(c) y = Add(x, d)", right, c=np.float32([end, -end] * 4)).holds == holds


def test_a_weight_that_arithmetic_decodes_is_undecided():
    codes, scale = quantised(W)
    right = f"f = {FULL}(codes) v = Mul(f, s) y = MatMul(x, v)"
    assert code("y = MatMul(x, w)", right, w=W, codes=codes, s=scale) == "unresolved"


def test_an_integer_product_of_two_stored_operands_is_undecided():
    codes, scale = quantised(W)
    right = "p = com.microsoft.MatMulIntegerToFloat(codes, codes, s, s) y = MatMul(x, p)"
    assert code("p = MatMul(w, w) y = MatMul(x, p)", right, w=W, codes=codes, s=scale) == "unresolved"


@pytest.mark.parametrize(
    ("product", "shape", "holds"),
    [
        ('Einsum<equation = "i,j->j">(w, x)', "2", False),
        ('Einsum<equation = "i,i->">(w, x)', "2", True),
        ('Einsum<equation = "i,ij->j">(w, x)', "1, 3", False),
        ('Einsum<equation = "i,ij->j">(w, x)', "2, 3", True),
        ("MatMul(w, x)", "2, 3", True),
    ],
)
def test_data_has_the_axis_that_is_summed(product, shape, holds):
    rest, w = f"v = {product} y = Floor(v)", np.float32([0.1, 0.9])
    result = verdict(
        rest, f"w = {FULL}(h) {rest}".replace("w", "c"), f"(float[{shape}] x) => (y)", w=w, h=w.astype("e")
    )
    assert result.conclusion.code == ("faithful" if holds else "rejected")


@pytest.mark.parametrize(("steps", "holds"), [(1, False), (2, True)])
def test_a_narrow_input_of_a_recurrence_is_summed_from_the_second_step_on(steps, holds):
    rest, given = "v = RNN<hidden_size = 8>(a, w, r) y = Floor(v)", {"w": W[None, :, :1], "r": W[None]}
    signature = f"(float[{steps}, 1, 1] x) => (y)"
    assert verdict(f"a = Identity(x) {rest}", f"{ROUNDED} {rest}", signature, **given).holds == holds


@pytest.mark.parametrize(("results", "warns"), [("m, y", True), ("y", False)])
def test_the_indices_of_a_maximum_come_with_a_warning(results, warns):
    rest = f"{results} = MaxPool<kernel_shape = [2]>(a)"
    result = verdict(f"a = Identity(x) {rest}", f"{ROUNDED} {rest}", "(float[N, 1, 2] x) => (y)")
    assert result.holds
    assert any("near tie" in warning for warning in result.warnings) == warns
