"""A model whose nodes do not fit their opset does not load, whatever their encodings would compute."""

import onnx.parser
import pytest
from operator_cases import Case, RuntimeFails, modules, run_in_onnxruntime

from onnxproof import compare
from onnxproof.model.load import load_model
from onnxproof.model.validity import misfits, new_misfits

INPUTS = "float[2,3] x, int32[2] n, int64[1] k, uint8[2] u, bool c, seq(int32[2]) s"
BRANCH = "y = If <then_branch = a () => (float[2] t) {{ {0} }}, else_branch = b () => (float[2] t) {{ {0} }}> (c)"


def graph(signature, body, opset):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")


def model(body, opset=18, output=""):
    return graph(f"({INPUTS}) => ({output} y)", body, opset)


def complaints(proto):
    return [misfit.text for misfit in misfits(load_model(proto).graph)]


def loads(proto):
    try:
        run_in_onnxruntime(Case("", proto, {}, {}))
    except RuntimeFails as failure:
        return "missing from input feed" in str(failure)
    return True


NEAR_MISSES = {
    "allows no int32 as input 1": (model("y = Reshape(x, n)"), model("y = Reshape(x, k)")),
    "allows no int32 as input 0": (model("y = Relu(n)", 13), model("y = Relu(n)", 14)),
    "allows no uint8": (model("y = Neg(u)"), model("y = Abs(u)")),
    "needs int64 as input 2": (model("y = Slice(x, k, n)"), model("y = Slice(x, k, k)")),
    "needs float32 as input 2": (model("y = Concat<axis=0>(x, x, n)"), model("y = Concat<axis=0>(x, x, x)")),
    "no attribute 'allowzero'": tuple(model("y = Reshape<allowzero=0>(x, k)", opset) for opset in (13, 14)),
    "needs input 2": tuple(model("y = Gemm<transB=1>(x, x)", opset) for opset in (9, 11)),
    "needs input 1": (model('y = Slice(x, "", k)'), model('y = Slice(x, k, k, "", k)')),
    "has no input 1": tuple(model("y = ReduceMean(x, k)", opset) for opset in (17, 18)),
    "needs output 1": (model("y = TopK(x, k)"), model("y, i = TopK(x, k)")),
    "needs the attribute 'axis'": (model("y = Concat(x, x)"), model("y = Concat<axis=0>(x, x)")),
    "'alpha' as float, not int": (model("y = Elu<alpha=2>(x)"), model("y = Elu<alpha=2.0>(x)")),
    "'perm' as ints, not int": (model("y = Transpose<perm=0>(n)"), model("y = Transpose<perm=[0]>(n)")),
    "declared as float64": (model("y = Relu(x)", output="double[2,3]"), model("y = Relu(x)", output="float[2,3]")),
    "com.microsoft.Gelu allows no int32": tuple(model(f"y = com.microsoft.Gelu({name})") for name in "nx"),
    # Types are followed through the graph.
    "Sqrt of opset 18 allows no int64": tuple(model(f"t = Cast<to={to}>(x) y = Sqrt(t)") for to in (7, 1)),
    "Exp of opset 18 allows no int64": (model("t = Shape(x) y = Exp(t)"), model("t = ConstantOfShape(k) y = Exp(t)")),
    "Log of opset 18 allows no int32": tuple(model(f"t = SequenceAt(s, k) y = {op}(t)") for op in ("Log", "Abs")),
    "Not of opset 18 allows no int32": (
        model(BRANCH.format("b = Not(n) t = Cast<to=1>(b)")),
        model(BRANCH.format("t = Cast<to=1>(n)")),
    ),
}


@pytest.mark.parametrize("complaint", NEAR_MISSES)
def test_a_misfit_is_found_and_its_twin_passes(complaint):
    wrong, right = NEAR_MISSES[complaint]
    (found,) = complaints(wrong)
    assert complaint in found
    assert complaints(right) == []


@pytest.mark.parametrize("complaint", NEAR_MISSES)
def test_onnxruntime_agrees(complaint):
    pytest.importorskip("onnxruntime")
    assert [*map(loads, NEAR_MISSES[complaint])] == [False, True]


def test_no_operator_case_misfits():
    cases = [case for module in modules().values() for case in getattr(module, "CASES", ())]
    found = {case.name: misfits(load_model(case.model).graph) for case in cases}
    assert [(name, misfit.text) for name in found for misfit in found[name] if misfit.is_standard] == []


@pytest.mark.parametrize(
    ("left", "right", "certain"),
    [
        ("y = Abs(u)", "y = Neg(u)", [True]),
        ("y = Neg(u)", "t = Neg(u) y = Abs(t)", []),
        ("y = Sqrt(u)", "y = Neg(u)", [False]),
        ("y = Abs(n)", "y = com.microsoft.Gelu(n)", [True]),
    ],
)
def test_only_a_new_mistake_counts(left, right, certain):
    found = new_misfits(load_model(model(left)).graph, load_model(model(right)).graph)
    assert [misfit.is_certain for misfit in found] == certain


def test_a_right_model_that_cannot_load_is_rejected_with_its_node():
    conclusion = compare(model("y = Relu(n)", 14), model("y = Relu(n)", 13)).conclusion
    assert conclusion.code == "rejected"
    assert "'Relu#0': Relu of opset 13 allows no int32 as input 0" in conclusion.detail


@pytest.mark.parametrize(("length", "count"), [("3", 0), ("n", 1), ("?", 1)])
def test_a_product_of_blocks_needs_the_length_of_its_bias(length, count):
    node = 'y = com.microsoft.MatMulNBits<K=16, N=3, block_size=16>(x, w, s, "", "", b)'
    signature = f"(float[2,16] x, uint8[3,1,8] w, float[3] s, float[{length}] b) => (float[] y)"
    assert len(complaints(graph(signature, node, 18))) == count


@pytest.mark.parametrize(("last", "count"), [("", 0), (", z", 0), (', ""', 1)])
def test_a_product_of_codes_may_lack_its_last_zero_point_but_not_name_it_empty(last, count):
    node = f"y = com.microsoft.QLinearMul(x, s, z, x, s, z, s{last})"
    signature = "(uint8[3] x, float s, uint8 z) => (uint8[] y)"
    assert len(complaints(graph(signature, node, 21))) == count


@pytest.mark.parametrize(
    ("node", "count"),
    [
        ("a = Unsqueeze<axes=[0]>(x) u = Squeeze<axes=[0]>(a)", 0),
        ("u = Unsqueeze<axes=[-2]>(x)", 1),
        ("s = Constant<value=int64[1] {1}>() u = Expand(x, s)", 0),
        ("s = Constant<value=int64[1] {-1}>() u = Expand(x, s)", 1),
        ("u = com.microsoft.Attention<num_heads=1>(x, w, fixed)", 0),
        ("u = com.microsoft.Attention<num_heads=1>(x, w, free)", 1),
    ],
)
def test_a_branch_gets_the_shape_that_is_inferred_for_it_even_if_that_is_wrong(node, count):
    signature = "(float[1,1,1] x, float[1,3] w, float[3] fixed, float[n] free, bool c) => (float[] y)"
    branches = f"then_branch = t () => (float[] u) {{ {node} }}, else_branch = e () => (float[] v) {{ v = Neg(x) }}"
    assert len(complaints(graph(signature, f"y = If(c) <{branches}>", 9))) == count


@pytest.mark.parametrize(("rows", "count"), [("2", 0), ("n", 1), ("?", 1)])
def test_a_table_of_blocks_with_zero_points_needs_the_shape_of_its_scales(rows, count):
    node = "y = com.microsoft.GatherBlockQuantized<block_size=16, quantize_axis=0, gather_axis=1>(w, i, s, z)"
    signature = f"(int4[20,3] w, int64[2] i, float[{rows},3] s, int4[2,3] z) => (float[] y)"
    assert len(complaints(graph(signature, node, 21))) == count


@pytest.mark.parametrize(("declared", "count"), [("float", 0), ("int64", 1)])
def test_a_cache_that_no_input_gives_a_type_has_that_of_the_query(declared, count):
    node = 'y, p, c = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, "", "", n, t)'
    signature = f"(float[1,3,8] x, int32[1] n, int32 t) => (float[] y, float[] p, {declared}[] c)"
    assert len(complaints(graph(signature, node, 18))) == count


@pytest.mark.parametrize(
    ("table", "outputs", "count"),
    [("float[5,4]", "y, m", 0), ("float[5,4]", "y", 1), ("float[5,D]", "y, m", 1), ("float[5,?]", "y, m", 1)],
)
def test_an_embedding_layer_needs_known_widths_and_its_second_output(table, outputs, count):
    node = f'{outputs} = com.microsoft.EmbedLayerNormalization(ids, "", w, p, "", g, g)'
    signature = f"(int32[1,2] ids, {table} w, float[3,4] p, float[4] g) => (float[] y)"
    assert len(complaints(graph(signature, node, 18))) == count


@pytest.mark.parametrize(
    ("version", "extra", "body", "count"),
    [
        (3, "", "y = Neg(x)", 1),
        (3, ", float[2] w", "y = Neg(x)", 1),
        (3, "", "y = Add(x, w)", 0),
        (4, "", "y = Neg(x)", 0),
    ],
)
def test_an_old_model_may_not_store_what_it_never_reads(version, extra, body, count):
    header = f'<ir_version: {version}, opset_import: ["": 9]>'
    proto = onnx.parser.parse_model(
        f"{header} g (float[2] x) => (float[2] y) <float[2] w = {{1, 2}}{extra}> {{ {body} }}"
    )
    assert len(complaints(proto)) == count
    pytest.importorskip("onnxruntime")
    assert loads(proto) == (not count)


def of_inputs(inputs, body):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> g ({inputs}) => (float[] y) {{ {body} }}')


@pytest.mark.parametrize(("name", "count"), [("Tanh", 0), ("tanh", 1)])
def test_an_rnn_minds_the_case_of_its_activation(name, count):
    proto = of_inputs("float[1,1,1] x", f'y = RNN<hidden_size=1, activations=["{name}"]>(x, x, x)')
    assert len(complaints(proto)) == count


@pytest.mark.parametrize(("other", "count"), [("s", 0), ("m", 1)])
def test_training_overwrites_the_statistics(other, count):
    body = f"t, a, b = BatchNormalization<training_mode=1>(x, s, s, m, v) y = Add(t, {other})"
    assert len(complaints(of_inputs("float[2,1] x, float[1] s, float[1] m, float[1] v", body))) == count


@pytest.mark.parametrize(("other", "count"), [("s", 0), ("m", 1)])
def test_training_overwrites_what_shares_a_buffer_with_a_statistic(other, count):
    body = f"i = Identity(m) t, a, b = BatchNormalization<training_mode=1>(x, s, s, i, v) y = Add(t, {other})"
    assert len(complaints(of_inputs("float[2,1] x, float[1] s, float[1] m, float[1] v", body))) == count


@pytest.mark.parametrize(("shape", "count"), [("6", 0), ("1", 1)])
def test_a_slope_in_a_subgraph_does_not_widen_its_input(shape, count):
    branches = "then_branch = t () => (a) { a = PRelu(x, s) }, else_branch = e () => (b) { b = Neg(x) }"
    assert len(complaints(of_inputs(f"bool c, float[{shape}] x, float[6] s", f"y = If<{branches}>(c)"))) == count


@pytest.mark.parametrize(("kind", "count"), [("uint32", 0), ("int32", 1)])
def test_an_attribute_decides_the_type_of_a_hash(kind, count):
    header = f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]> g (float[2] x) => ({kind}[2] y)'
    assert len(complaints(onnx.parser.parse_model(header + "{ y = com.microsoft.MurmurHash3(x) }"))) == count


@pytest.mark.parametrize(("width", "count"), [(5, 0), (4, 1)])
def test_a_pool_in_a_subgraph_has_no_window_beyond_its_image(width, count):
    pool = "MaxPool<kernel_shape=[2], strides=[2], pads=[0, 1], ceil_mode=1>(x)"
    branches = f"then_branch = t () => (a) {{ a = {pool} }}, else_branch = e () => (b) {{ b = Neg(x) }}"
    assert len(complaints(of_inputs(f"bool c, float[1,1,{width}] x", f"y = If<{branches}>(c)"))) == count


@pytest.mark.parametrize(("kind", "count"), [("float", 0), ("float8e5m2", 1), ("optional(float)", 1)])
def test_an_input_that_a_function_ignores_has_an_older_type(kind, count):
    text = f"""<ir_version: 10, opset_import: ["": 21, "local": 1]> g (float x, {kind} z) => (y) {{ y = local.f(x, z) }}
        <domain: "local", opset_import: ["": 21]> f (a, b) => (c) {{ c = Neg(a) }}"""
    assert len(complaints(onnx.parser.parse_model(text))) == count


@pytest.mark.parametrize(("size", "is_certain"), [("3", True), ("n", False)])
def test_the_count_of_a_top_k_is_checked_on_loading_only_along_a_known_axis(size, is_certain):
    proto = of_inputs(f"float[{size}] x", "k = Constant<value_ints=[1, 1]>() y, i = TopK(x, k)")
    assert [misfit.is_certain for misfit in misfits(load_model(proto).graph)] == [is_certain]


@pytest.mark.parametrize(("kind", "count"), [("float", 0), ("float16", 1)])
def test_a_norm_within_a_function_has_one_type(kind, count):
    text = f"""<ir_version: 10, opset_import: ["": 23, "local": 1]> g (float[2] x, {kind}[2] s) => (y)
        {{ y = local.f(x, s) }}
        <domain: "local", opset_import: ["": 23]> f (a, b) => (c) {{ c = RMSNormalization(a, b) }}"""
    assert sum("within a function" in text for text in complaints(onnx.parser.parse_model(text))) == count


@pytest.mark.parametrize(("axes", "count"), [("<axes=[0, 2, 3]>", 0), ("", 1)])
def test_a_norm_within_a_function_states_its_axes(axes, count):
    text = f"""<ir_version: 10, opset_import: ["": 13, "local": 1]> g (float[2,2,2,2] x) => (y) {{ y = local.f(x) }}
        <domain: "local", opset_import: ["": 13]> f (a) => (c) {{ c = MeanVarianceNormalization{axes}(a) }}"""
    assert len(complaints(onnx.parser.parse_model(text))) == count


@pytest.mark.parametrize(
    ("dead", "fails"),
    [
        ("ConstantOfShape<value = float[1] {1}>(n)", False),
        ('ConstantOfShape<value = string[1] {"1"}>(n)', True),
        ("MaxPool<kernel_shape = [2], ceil_mode = 1>()", True),
        ("PRelu(x)", True),
        ("GatherND<batch_dims = -1>(x, n)", False),
    ],
)
def test_a_branch_that_is_never_taken_fails_only_what_onnxruntime_checks(dead, fails):
    branches = f"then_branch = t () => (a) {{ a = {dead} }}, else_branch = e () => (b) {{ b = Neg(x) }}"
    proto = of_inputs("float[2,2] x, int64[2] n", f"c = Constant<value = bool {{0}}>() y = If<{branches}>(c)")
    assert any(misfit.is_certain for misfit in misfits(load_model(proto).graph)) == fails


@pytest.mark.parametrize(("kind", "count"), [("float16", 0), ("float", 1)])
def test_only_the_kernel_of_a_fast_gelu_refuses_a_scalar(kind, count):
    header = f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]> g ({kind} x) => (y)'
    found = complaints(onnx.parser.parse_model(header + "{ y = com.microsoft.FastGelu(x) }"))
    assert sum("rank" in text for text in found) == count


@pytest.mark.parametrize(("bits", "count"), [(0xBC00, 0), (-17408, 1)])
def test_a_listed_half_float_has_sixteen_bits(bits, count):
    proto = of_inputs("float x", "y = Cast<to=1>(h)")
    proto.graph.initializer.add(name="h", data_type=onnx.TensorProto.FLOAT16, int32_data=[bits])
    assert len(complaints(proto)) == count
