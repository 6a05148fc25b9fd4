"""Pairs whose verdict turns on a detail of one encoding."""

import onnx.parser
import pytest

from onnxproof import compare

FLOATS, INTEGERS = "(float[n,3] x) => (float[?,?] y)", "(int32[n] x) => (int32[?] y)"
ROW = "(float[1,1,1,10] x) => (float[?,?,?,?] y)"
SHAPE_OF_RESIZED = (
    '<float[4] s = {1, 1, 1, 0.7}> { r = Resize<mode="linear">(x, "", s) h = Shape(r) y = ConstantOfShape(h) }'
)
QUANTISED = "(uint8[n,4] a, uint8[n,4] b) => (uint8[?,?] y) <float s = {0.3}, float t = {0.11}, uint8 z = {7}>"
UNFUSED_ADD = (
    "{ c = DequantizeLinear(a, s, z) d = DequantizeLinear(b, t, z) e = Add(c, d) y = QuantizeLinear(e, s, z) }"
)


def clipped(low, high):
    limits = f"<float a = {{{low}}}, float b = {{{high}}}>"
    return FLOATS, f"{limits} {{ r = Max(x, a) y = Min(r, b) }}", f"{{ y = Clip<min={low}, max={high}>(x) }}", 9


def divided(by):
    return INTEGERS, f"<int32 m = {{{by}}}> {{ y = Mul(x, m) }}", f"<int32 m = {{{by}}}> {{ y = Div(x, m) }}", 18


def resized_to(width):
    return ROW, SHAPE_OF_RESIZED, f"<int64[4] h = {{1, 1, 1, {width}}}> {{ y = ConstantOfShape(h) }}", 18


def flattened(opset):
    return FLOATS, "{ y = Flatten<axis=1>(x) }", "{ y = Flatten<axis=-1>(x) }", opset


def cast(saturate):
    return FLOATS, "{ y = Identity(x) }", f"{{ y = Cast<to=1, saturate={saturate}>(x) }}", 19


def fused_add(scale):
    return QUANTISED, UNFUSED_ADD, f"{{ y = com.microsoft.QLinearAdd(a, s, z, b, {scale}, z, s, z) }}", 18


def unencoded(metric):
    return FLOATS, "{ y = com.microsoft.CDist(x, x) }", f'{{ y = com.microsoft.CDist<metric="{metric}">(x, x) }}', 18


def dequantised(source):
    signature = f"({source}[n] x) => (int32[?] y) <float s = {{1}}>"
    return signature, "{ y = Cast<to=6>(x) }", "{ r = DequantizeLinear(x, s) y = Cast<to=6>(r) }", 21


def summed_alone(source):
    signature = f"({source}[n,1] x) => ({source}[?] y) <int64[1] a = {{1}}>"
    return signature, "{ y = Squeeze(x, a) }", "{ y = ReduceSum<keepdims=0>(x, a) }", 18


def squared(length):
    signature = f"(int32[{length}] x) => (int32[?] y) <int32 two = {{2}}>"
    return signature, "{ y = Mul(x, x) }", "{ y = Pow(x, two) }", 18


def quantised_constant(code):
    signature = "(float[1] x) => (uint8 y) <float c = {0.35}, float s = {0.1}>"
    return signature, "{ y = QuantizeLinear(c, s) }", f"{{ y = Constant<value = uint8 {{{code}}}>() }}", 18


def quantised_padding(value, scale):
    stored = f"float c = {{{value}}}, float s = {{{scale}}}, uint8 k = {{7}}, int64[2] p = {{1, 0}}"
    left, right = "a = Pad(x, p, c) y = QuantizeLinear(a, s)", "a = QuantizeLinear(x, s) y = Pad(a, p, k)"
    return f"(float[n] x) => (uint8[?] y) <{stored}>", f"{{ {left} }}", f"{{ {right} }}", 18


def quantised_pool(image, scale, operator="AveragePool<kernel_shape=[2,2]>"):
    stored = f"float s = {{1.0}}, float t = {{{scale}}}, uint8 z = {{128}}"
    left = f"{{ a = DequantizeLinear(x, s, z) b = {operator}(a) y = QuantizeLinear(b, t, z) }}"
    right = f"{{ y = com.microsoft.QLinear{operator}(x, s, z, t, z) }}"
    return f"(uint8[n,2,{image}] x) => (uint8[?,?,?,?] y) <{stored}>", left, right, 18


def quantised_halves(quotient):
    left = f"{{ a = Cast<to=1>(x) b = Cast<to=1>(v) {quotient} }}"
    return "(float16[n] x, float16 v) => (uint8[n] y) <float16 one = {15360}>", left, "{ y = QuantizeLinear(x, v) }", 21


def attention_without_bias(bias):
    weights = "float[1,3] w = {0.3, 0.7, 1.1}"
    signature = f"(float[b,s,1] x) => (float[?,?,?] y) <{weights}, float[3] z = {{0, 0, {bias}}}>"
    return signature, *(f"{{ y = com.microsoft.Attention<num_heads=1>(x, w{more}) }}" for more in (", z", "")), 18


# A pair that holds, and a near miss.
TWINS = {
    "DequantizeLinear rounds an int32 to float32": (dequantised("int16"), dequantised("int32")),
    "a reduction rounds an int64 to a double": (summed_alone("int32"), summed_alone("int64")),
    "the square of a lone integer does not wrap around": (squared(2), squared(1)),
    "a constant is divided by its scale in float32": (quantised_constant(4), quantised_constant(3)),
    "so is a constant beside data": (quantised_padding(0.875, 0.125), quantised_padding(0.75, 0.1)),
    "a pool over the whole image limits its scales": (quantised_pool("3,3", 0.0005), quantised_pool("2,2", 0.0005)),
    "a global pool of codes sums in int32": (
        quantised_pool("2048,2048", 1.0, "GlobalAveragePool"),
        quantised_pool("3000,3000", 1.0, "GlobalAveragePool"),
    ),
    "a float16 is divided by its scale in float32": (
        quantised_halves("y = QuantizeLinear(a, b)"),
        quantised_halves("q = Div(a, b) h = Cast<to=10>(q) y = QuantizeLinear(h, one)"),
    ),
    "Attention without a bias adds none": (attention_without_bias(0), attention_without_bias(1)),
    "Clip's attributes must not cross": (clipped(0.3, 0.7), clipped(0.7, 0.3)),
    "the least integer cannot be divided by -1": (divided(1), divided(-1)),
    "a scaled size is rounded to float32 before its floor": (resized_to(7), resized_to(6)),
    "Flatten has negative axes from opset 11": (flattened(11), flattened(9)),
    "only a cast to float8 may turn saturation off": (cast(1), cast(0)),
    "each operand of QLinearAdd has its own scale": (fused_add("t"), fused_add("s")),
    "an operator without an encoding may spell out its default": (unencoded("sqeuclidean"), unencoded("euclidean")),
}


def is_proven(interface, left, right, opset):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g {interface}'
    models = (onnx.parser.parse_model(f"{header} {body}") for body in (left, right))
    return compare(*models).conclusion.code in ("proven", "identical")


@pytest.mark.parametrize("detail", TWINS)
def test_only_the_pair_that_holds_is_proven(detail):
    assert [is_proven(*pair) for pair in TWINS[detail]] == [True, False]


def test_a_node_that_is_not_known_to_run_pairs_with_its_like_but_bears_no_counterexample():
    header = '<ir_version: 10, opset_import: ["": 21]> g (float[1,1,2,2] x, float[1,5] r) => (y, z)'
    left, same, other = (
        onnx.parser.parse_model(f"{header} {{ z = MaxRoiPool<pooled_shape=[1,1]>(x, r) {body} }}")
        for body in ("y = Add(x, x)", "t = Neg(x) y = Sub(x, t)", "y = Mul(x, x)")
    )
    assert compare(left, same).proven
    assert compare(left, other, suggest=False).conclusion.code == "structural"


def test_a_power_of_a_constant_may_have_a_rounded_factor_in_its_exponent():
    powered = "<float two = {2}, float log2e = {1.44269504}> { t = Mul(x, log2e) y = Pow(two, t) }"
    assert is_proven(FLOATS, "{ y = Exp(x) }", powered, 18)


def test_a_scale_that_the_model_computes_may_be_folded():
    resize = 'y = Resize<mode="linear">(x, "", s)'
    computed = f"<float[4] a = {{1, 1, 1, 7}}, float[4] b = {{1, 1, 1, 10}}> {{ s = Div(a, b) {resize} }}"
    folded = [f"<float[4] s = {{1, 1, 1, {scale}}}> {{ {resize} }}" for scale in (0.7, 0.71)]
    assert [is_proven(ROW, computed, right, 18) for right in folded] == [True, False]


@pytest.mark.parametrize(("last", "code"), [("int8", "structural"), ("int32", "rejected")])
def test_a_chain_of_casts_is_refuted_only_within_the_range_of_the_last(last, code):
    to = onnx.TensorProto.DataType.Value(last.upper())
    header = f'<ir_version: 9, opset_import: ["": 20]> g (int32[n] x) => ({last}[?] y)'
    left, right = (f"{header} {{ f = {first}(x) y = Cast<to={to}>(f) }}" for first in ("Identity", "Cast<to=1>"))
    assert compare(*map(onnx.parser.parse_model, (left, right))).conclusion.code == code


def code_of(interface, left, right):
    header = f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g {interface}'
    models = (onnx.parser.parse_model(f"{header} {{ {body} }}") for body in (left, right))
    return compare(*models, suggest=False).conclusion.code


def test_a_float_that_onnxruntime_skips_between_two_casts_bears_no_counterexample():
    through = "f = Cast<to=1>(x) y = Cast<to={}>(f)"
    assert code_of("(double[n] x) => (y)", "y = Cast<to=5>(x)", through.format(5)) == "structural"
    assert code_of("(double[n] x) => (y)", "y = Cast<to=6>(x)", through.format(6)) == "rejected"


@pytest.mark.parametrize(("first", "code"), [("Neg", "proven"), ("Reciprocal", "structural")])
def test_the_order_of_an_einsum_shows_beside_an_infinity(first, code):
    left = f'r = {first}(z) y = Einsum<equation="i,j->">(r, x)'
    right = f"r = {first}(z) m = Mul(x, r) y = ReduceSum<keepdims=0>(m)"
    assert code_of("(float[2] x, float[1] z) => (y)", left, right) == code


@pytest.mark.parametrize(("kind", "code"), [("float", "proven"), ("int32", "structural")])
def test_an_einsum_of_three_integers_may_saturate(kind, code):
    left, right = 'm = Mul(z, u) y = Einsum<equation="i,i">(x, m)', 'y = Einsum<equation="i,i,i">(x, z, u)'
    assert code_of(f"({kind}[2] x, {kind}[2] z, {kind}[1] u) => (y)", left, right) == code


@pytest.mark.parametrize(("second", "code"), [(1, "proven"), (-1, "rejected")])
def test_a_window_that_misses_the_image_points_before_its_channel(second, code):
    pool = "p, y = MaxPool<kernel_shape=[2], dilations=[3], pads=[1, 1]>(x)"
    assert code_of("(float[1,2,2] x) => (y)", pool, f"y = Constant<value=int64[1,2,1] {{-1, {second}}}>()") == code


@pytest.mark.parametrize(("bias", "code"), [("1", "proven"), ("inf", "structural")])
def test_a_gate_is_clipped_whichever_operand_is_infinite(bias, code):
    gru = (
        f"w = Constant<value=float[1,3,1] {{1, 1, 1}}>() b = Constant<value=float[1,6] {{0, 0, {bias}, 0, 0, 0}}>() "
        'y = GRU<hidden_size=1, activations=["Sigmoid", "Relu"]{}>(x, w, w, b)'
    )
    left, right = (gru.replace("{}", more) for more in ("", ', direction="reverse"'))
    assert code_of("(float[1,1,1] x) => (y)", left, right) == code


@pytest.mark.parametrize(("first", "holds"), [("Neg", True), ("Reciprocal", False)])
def test_peepholes_of_zero_show_beside_an_infinite_cell(first, holds):
    start = (
        f"w = Constant<value=float[1,4,1] {{1, 1, 1, 1}}>() p = Constant<value=float[1,3] {{0, 0, 0}}>() c = {first}(z)"
    )
    left, right = (f'{start} y = LSTM<hidden_size=1>(x, w, w, "", "", "", c{last})' for last in (", p", ""))
    assert (code_of("(float[1,1,1] x, float[1,1,1] z) => (y)", left, right) == "proven") == holds


@pytest.mark.parametrize(("to", "code"), [(11, "proven"), (17, "structural")])
def test_a_rounded_constant_does_not_reach_a_float_of_eight_bits(to, code):
    left = f"c = Constant<value_float=41.0>() m = Div(x, c) y = Cast<to={to}>(m)"
    right = f"c = Constant<value_float=0.024390243>() m = Mul(x, c) y = Cast<to={to}>(m)"
    assert code_of("(float[n] x) => (y)", left, right) == code


@pytest.mark.parametrize(("opset", "holds"), [(27, True), (28, False)])
def test_a_log_sum_exp_of_constants_has_a_value_only_where_a_kernel_computes_it(opset, holds):
    given = "<float[2] c = {2, 1}, float[1] folded = {2.3132617}>"
    left, right = (f"{given} {{ s = {s} y = Add(x, s) }}" for s in ("ReduceLogSumExp(c)", "Identity(folded)"))
    assert is_proven(FLOATS, left, right, opset) == holds


def test_a_left_model_that_overwrites_a_statistic_is_not_proven():
    start = "m = Neg(u) t, a, b = BatchNormalization<training_mode=1>(x, s, s, m, v)"
    interface = "(float[2,1] x, float[1] s, float[1] u, float[1] v) => (y)"
    assert code_of(interface, f"{start} y = Add(t, m)", f"{start} y = Sub(t, u)") not in ("proven", "rejected")


@pytest.mark.parametrize(("divisor", "holds"), [(4, True), (41, False)])
def test_a_rounded_constant_does_not_reach_the_quantiser_within_an_lstm(divisor, holds):
    lstm = (
        "w = Constant<value=int8[1,1,4] {1, 2, 3, 4}>() s = Constant<value=float[1] {0.1}>() "
        "z = Constant<value=int8[1] {0}>() "
        'y = com.microsoft.DynamicQuantizeLSTM<hidden_size=1>(m, w, w, "", "", "", "", "", s, z, s, z)'
    )
    left = f"c = Constant<value_float={divisor}.0>() m = Div(x, c) {lstm}"
    right = f"c = Constant<value_float={1 / divisor}>() m = Mul(x, c) {lstm}"
    assert (code_of("(float[2,1,1] x) => (y)", left, right) == "proven") == holds


@pytest.mark.parametrize(
    ("roi", "picked", "code"), [("0.25, 0.75", "2, 3, 4", "proven"), ("0.2, 0.8", "1, 3, 4", "structural")]
)
def test_a_crop_that_float32_rounds_decides_no_position(roi, picked, code):
    left = (
        f"r = Constant<value_floats=[{roi}]>() n = Constant<value_ints=[3]>() "
        'y = Resize<coordinate_transformation_mode="tf_crop_and_resize", nearest_mode="ceil">(x, r, "", n)'
    )
    assert code_of("(float[6] x) => (y)", left, f"i = Constant<value_ints=[{picked}]>() y = Gather(x, i)") == code


@pytest.mark.parametrize(("policy", "code"), [("stretch", "proven"), ("not_smaller", "structural")])
def test_negative_axes_of_a_resize_keep_no_aspect_ratio(policy, code):
    resize = (
        f'n = Constant<value_ints=[4, 4]>() y = Resize<keep_aspect_ratio_policy="{policy}", axes=AXES>(x, "", "", n)'
    )
    left, right = (resize.replace("AXES", axes) for axes in ("[2, 3]", "[-2, -1]"))
    assert code_of("(float[1,1,2,4] x) => (y)", left, right) == code


@pytest.mark.parametrize(
    ("ports", "left", "right"),
    [
        (
            "float[1,1,{}] x",
            "MaxPool<kernel_shape=[1], strides=[2]>(x)",
            "MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x)",
        ),
        ("float[{},2] x, float[3,2] z", "Mul(x, z)", 'Einsum<equation="ij,ij->ij">(x, z)'),
    ],
)
def test_a_shape_that_onnxruntime_infers_wrongly_blocks_a_proof(ports, left, right):
    sides = [f"r = {node} y = Sin(r)" for node in (left, right)]
    assert code_of(f"({ports.format(3)}) => (y)", *sides) == "proven"
    assert code_of(f"({ports.format(1 if 'z' in ports else 4)}) => (y)", *sides) == "unresolved"


def test_the_sizes_of_a_resize_may_come_from_a_fused_operator():
    end = 'n = Shape(t) y = Resize(x, "", "", n)'
    left, right = (f"t = {gelu}(z) {end}" for gelu in ("Gelu", "com.microsoft.Gelu"))
    assert code_of("(float[1,1,H,W] x, float[1,1,A,B] z) => (y)", left, right) == "proven"


def test_a_concat_that_may_leave_room_unwritten_has_a_shape_and_no_values_there():
    def halves(end):
        slices = "a = Slice(x, zero, last, one, two) b = Slice(x, one, last, one, two) c = Concat<axis=0>(a, b)"
        numbers = {"zero": 0, "one": 1, "two": 2, "last": 2**63 - 1}
        return " ".join([*(f"{name} = Constant<value_ints=[{n}]>()" for name, n in numbers.items()), slices, end])

    ports = "(float[1, n] x) => (y)"
    assert code_of(ports, halves("y = Add(c, c)"), halves("d = Neg(c) y = Sub(c, d)")) == "proven"
    assert code_of(ports, halves("y = Slice(c, zero, one)"), halves("y = Identity(a)")) == "structural"


@pytest.mark.parametrize(("first", "holds"), [("0", True), ("-1e-30", False)])
def test_a_folded_sine_may_start_at_zero(first, holds):
    left = "<float[2] p = {0, 1}> { t = Sin(p) y = Mul(x, t) }"
    right = f"<float[2] t = {{{first}, 0.84147096}}> {{ y = Mul(x, t) }}"
    assert is_proven("(float[2] x) => (y)", left, right, 18) == holds


@pytest.mark.parametrize(("order", "holds"), [("0, 1, 2", True), ("1, 0, 2", False)])
def test_sizes_that_pass_through_int32_give_a_reshape_the_shape_that_they_had(order, holds):
    start = (
        f"<int64[2] flat = {{-1, 8}}, int64[3] order = {{{order}}}> {{ s = Shape(x) n = Cast<to=6>(s) w = Cast<to=7>(n)"
    )
    left = f"{start} v = Gather(w, order) f = Reshape(x, flat) y = Reshape(f, v) }}"
    right = "{ y = Identity(x) }"
    assert is_proven("(float[B, T, 8] x) => (float[?, ?, 8] y)", left, right, 18) == holds
    assert not is_proven("(float[B, T, 8] x) => (float[?, ?, 8] y)", right, left, 18)  # It fails from 2^31 on.


@pytest.mark.parametrize(("to", "is_rejected"), [(10, False), (1, True)])
def test_only_a_window_that_has_a_kernel_fails_on_a_negative_size(to, is_rejected):
    right = f"w = HannWindow<output_datatype={to}>(n) y = Neg(x)"
    assert (code_of("(int64 n, float[1] x) => (y)", "y = Neg(x)", right) == "rejected") == is_rejected


def test_a_norm_with_an_empty_bias_is_no_error():
    left = "b = Constant<value=float[0] {}>() y = LayerNormalization(x, s, b)"
    assert code_of("(float[2,4] x, float[4] s) => (y)", left, "y = LayerNormalization(x, s)") == "structural"


@pytest.mark.parametrize(("folded", "is_rejected"), [(2.2e-6, False), (0.01, True)])
def test_the_tail_of_a_folded_sigmoid_has_an_absolute_error(folded, is_rejected):
    left, right = "c = Constant<value_float=-13.0>() y = Sigmoid(c)", f"y = Constant<value_float={folded}>()"
    assert (code_of("(float[1] x) => (y)", left, right) == "rejected") == is_rejected


@pytest.mark.parametrize(("first", "holds"), [("Neg", True), ("Reciprocal", False)])
def test_a_resize_by_unknown_scales_keeps_finite_values_finite(first, holds):
    start = f't = {first}(x) r = Resize(t, "", s) d = Sub(r, r)'
    right = f"{start} n = Shape(r) y = ConstantOfShape(n)"
    assert (code_of("(float[1,1,2,2] x, float[4] s) => (y)", f"{start} y = Identity(d)", right) == "proven") == holds


@pytest.mark.parametrize(("width", "holds"), [(3, True), (4, False)])
def test_a_wrongly_inferred_shape_counts_though_no_node_reads_it(width, holds):
    right = "p = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x) y = Neg(x)"
    assert (code_of(f"(float[1,1,{width}] x) => (y)", "y = Neg(x)", right) == "proven") == holds


def test_a_loop_whose_rounds_need_data_is_no_error():
    body = (
        "b (int64 i, bool c, int32 t, float[3] h) => (bool d, int32 u, float[3] n) "
        "{{ g = Gather(x, t) n = {} u = Add(t, one) d = Less(u, length) }}"
    )
    start = (
        "one = Constant<value=int32 {1}>() zero = Constant<value=int32 {0}>() s = Shape<end=1>(x) w = Squeeze(s) "
        "length = Cast<to=6>(w) most = Cast<to=7>(length) go = Less(zero, length)"
    )
    left, right = (
        f"{start} e, y = Loop<body = {body.format(n)}>(most, go, zero, z)" for n in ("Add(g, h)", "Add(h, g)")
    )
    assert code_of("(float[T,3] x, float[3] z) => (y)", left, right) == "proven"


@pytest.mark.parametrize(("pads", "holds"), [("1, 1", True), ("0, 0", False)])
def test_a_size_that_floats_compute_keeps_the_conditions_of_the_left_model(pads, holds):
    start = (
        "s = Shape<start=2>(x) f = Cast<to=1>(s) two = Constant<value_float=2.0>() m = Mul(f, two) l = Floor(m) "
        'i = Cast<to=7>(l) b = Shape<end=2>(x) n = Concat<axis=0>(b, i) u = Resize(x, "", "", n) '
        "w = Constant<value=float[1,1,3] {1, 2, 3}>() c = Conv<pads=[1, 1]>(u, w)"
    )
    right = f"{start} v = Neg(w) d = Conv<pads=[{pads}]>(u, v) y = Identity(c)"
    assert (code_of("(float[1,1,W] x) => (y)", f"{start} y = Identity(c)", right) == "proven") == holds


@pytest.mark.parametrize(("zero", "holds"), [(-128, True), (-100, False)])
def test_a_fused_product_drops_a_relu_only_where_its_quantiser_saturates(zero, holds):
    """The right model has unsigned codes for the left's signed ones, as onnxruntime makes them."""
    stored = (
        "<float s = {0.02}, float t = {0.05}, int8[2,2] w = {3, -70, 22, 9}, int8 nought = {0}, uint8 middle = {128}, "
        f"int8 end = {{{zero}}}, uint8 shifted = {{{zero + 128}}}>"
    )
    left = (
        "q = QuantizeLinear(x, s, nought) a = DequantizeLinear(q, s, nought) b = DequantizeLinear(w, s, nought) "
        "p = MatMul(a, b) r = Relu(p) c = QuantizeLinear(r, t, end) y = DequantizeLinear(c, t, end)"
    )
    right = (
        "q = QuantizeLinear(x, s, middle) c = QLinearMatMul(q, s, middle, w, s, nought, t, shifted) "
        "y = DequantizeLinear(c, t, shifted)"
    )
    assert is_proven("(float[n,2] x) => (y)", f"{stored} {{ {left} }}", f"{stored} {{ {right} }}", 20) == holds


def test_a_branch_with_operands_of_a_rank_on_which_its_node_fails_is_a_counterexample():
    start = "s = Constant<value_ints=[1]>() e = Constant<value_ints=[3]>() a = Constant<value_ints=[0]>()"
    branches = (
        "y = If(c) <then_branch = t () => (float[?] u) {{ {} }}, else_branch = f () => (float[?] v) {{ v = Neg(x) }}>"
    )
    left = f"{start} {branches.format('u = Slice(x, s, e)')}"
    right = f"{start} {branches.format('p = Unsqueeze(s, a) u = Slice(x, p, e)')}"
    assert code_of("(float[n] x, bool c) => (y)", left, right) == "rejected"


def test_a_loop_whose_count_passes_through_int32_and_float32_is_proven_within_int32():
    def looping(step):
        body = f"""b (int64 i, bool go, int32 k) => (bool on, int32 next, float[2] e) {{
            row = Gather(x, k) {step} next = Add(k, one) f = Cast<to=1>(next) on = Less(f, count) }}"""
        text = f"""<ir_version: 10, opset_import: ["": 18]> g (float[T, 2] x) => (float[?, 2] y)
            <int32 one = {{1}}, int32 start = {{0}}, int64 first = {{0}}, float nought = {{0}}, float two = {{2}}> {{
            s = Shape(x) t = Gather(s, first) n = Cast<to=6>(t) count = Cast<to=1>(n) any = Less(nought, count)
            last, y = Loop("", any, start) <body = {body}> }}"""
        return onnx.parser.parse_model(text)

    left, within = looping("e = Add(row, row)"), {"assume": ["T <= 2147483647"]}
    assert compare(left, looping("e = Mul(row, two)"), **within).proven
    assert not compare(left, looping("e = Mul(row, row)"), **within).proven
    assert not compare(left, looping("e = Mul(row, two)"), suggest=False).proven


@pytest.mark.parametrize(("element", "code"), [("int32", "proven"), ("int64", "structural")])
def test_the_sum_of_a_scalar_may_pass_through_a_double(element, code):
    assert code_of(f"({element} x) => (y)", "y = Identity(x)", "y = ReduceSum(x)") == code


@pytest.mark.parametrize(("axes", "code"), [("int64[2] {0, 2}", "proven"), ("int64[0] {}", "unresolved")])
def test_a_squeeze_of_no_axes_fails_in_a_branch(axes, code):
    start = f"a = Constant<value={axes}>() c = Constant<value=bool {{1}}>()"
    branches = (f"{name}_branch = g () => (float[] {name}) {{ {name} = Squeeze(x, a) }}" for name in ("then", "else"))
    right = f"{start} y = If(c) <{', '.join(branches)}>"
    assert code_of("(float[1,3,1] x) => (y)", f"{start} y = Squeeze(x, a)", right) == code


def test_the_least_integer_divided_by_minus_one_does_not_always_fail():
    right = "d = Constant<value=int32[4] {-3, -1, 2, 5}>() q = Div(x, d) y = Shape(q)"
    assert code_of("(int32[5,1] x) => (y)", "y = Constant<value_ints=[5, 4]>()", right) in ("structural", "unresolved")


def test_a_pool_of_nothing_but_nan_bears_no_counterexample():
    pool = "l = Log(v) y = MaxPool<kernel_shape=[1]>(l)"
    left, right = f"s = Sign(x) a = Abs(s) v = Div(a, a) {pool}", f"s = Sign(x) v = Abs(s) {pool}"
    assert code_of("(float[1,1,1] x) => (y)", left, right) == "structural"
