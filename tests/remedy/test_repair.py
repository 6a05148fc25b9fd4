import json

import numpy as np
import onnx
import onnxruntime
import pytest
from refute_samples import model, normal, run, stack

import onnxproof

VECTOR = "(float[n, 4] x) => (float[n, 4] y)"


@pytest.fixture
def repaired(tmp_path):
    """The operators of the repaired model, once onnxruntime has shown that it agrees with the left one."""

    def repair(left, right, *, keeps_nothing=False, **options):
        outcome = onnxproof.repair(left, right, tmp_path / "out.onnx", **options)
        assert outcome and outcome.comparison.proven
        assert keeps_nothing or "the output is the left model" not in outcome.detail
        result = onnx.load(outcome.output)
        shapes = {port.name: [n.dim_value or 3 for n in port.type.tensor_type.shape.dim] for port in left.graph.input}
        feeds = {name: normal(7, *shape) for name, shape in shapes.items()}
        mapping = options.get("mapping", {})
        actual = run(result, {mapping.get(name, name): array for name, array in feeds.items()})
        for a, b in zip(run(left, feeds), actual, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)
        return [node.op_type for node in result.graph.node]

    return repair


def test_only_the_wrong_region_gets_its_nodes_back(repaired):
    right = stack(3, fused=True, spoil=(1, "transB = 0", "transB = 1"))
    layer = ["Gemm", "Gelu", "Add", "LayerNormalization"]
    assert repaired(stack(3, fused=False), right) == [*layer, "MatMul", "Add", *layer[1:], *layer]


def test_a_weight_that_changed_under_its_old_name_comes_back(repaired):
    left, right = (model(VECTOR, "p = MatMul (x, w) y = MatMul (p, w)", w=normal(seed, 4, 4)) for seed in (0, 1))
    assert repaired(left, right) == ["MatMul", "MatMul"]


def test_the_summary_says_what_was_restored_and_a_proven_pair_needs_nothing(cli, folder):
    status, out, _ = cli("repair", "model.onnx", "wrong.onnx", "--output", "out.onnx")
    assert status == 0 and "Restored  Tanh for Sigmoid (wrong)" in out and "4 → 3 nodes" in out
    status, out, _ = cli("repair", "model.onnx", "out.onnx", "--output", "again.onnx", "--certificate", "c", "--json")
    summary = json.loads(out)
    assert (status, summary["restored"], summary["certificate"]) == (0, [], "c")
    assert cli("check", "c", "model.onnx", "again.onnx")[0] == 0


@pytest.mark.parametrize("end", ["c = Sin (a) y = Tanh (c)", "y = Identity (a)", "y = acme.Mystery (a)"])
def test_nodes_that_were_added_dropped_or_are_unknown(repaired, end):
    left = model(VECTOR, "i = Identity (x) a = Relu (i) y = Tanh (a)")
    assert repaired(left, model(VECTOR, f"a = Relu (x) {end}"))[-2:] == ["Relu", "Tanh"]


@pytest.mark.parametrize(
    ("middle", "skipping"),
    [
        ("t = Tanh (a) i = Identity (t) e = Exp (i)", "u = Exp (r)"),
        ("t = Tanh (a) p = MatMul (t, w) e = Add (p, b)", "u = Gemm (r, w, b)"),
    ],
)
def test_a_skipped_node_comes_back_for_its_reader_alone(repaired, middle, skipping):
    weights = {"w": normal(0, 4, 4), "b": normal(1, 4)}
    left = model(VECTOR, f"h = MatMul (x, w) a = Add (h, b) {middle} s = Sin (e) y = Mul (s, a)", **weights)
    right = model(VECTOR, f"r = Gemm (x, w, b) {skipping} v = Sin (u) y = Mul (v, r)", **weights)
    first, *rest = repaired(left, right)
    assert first == "Gemm" and rest.count("Tanh") == 1


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ("(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)", "z = Sin (a) y = Cos (a)"),  # Crossed.
        ("(float[n, 4] x) => (float[n, 4] y)", "y = Sin (a)"),  # Missing.
        ("(float[2, 4] x) => (float[2, 4] y, float[2, 4] z)", "y = Sin (a) z = Cos (a)"),  # An axis was fixed.
    ],
)
def test_the_interface_is_restored_and_the_rest_is_kept(repaired, signature, body):
    left = model(
        "(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)", "i = Identity (x) a = Erf (i) y = Sin (a) z = Cos (a)"
    )
    operators = repaired(left, model(signature, f"a = Erf (x) {body}"))
    assert sorted(name for name in operators if name != "Identity") == ["Cos", "Erf", "Sin"]


def test_renamed_inputs_and_outputs_keep_the_rights_names(repaired):
    right = model("(float[n, 4] u) => (float[n, 4] v)", "a = Relu (u) v = Sigmoid (a)")
    left = model(VECTOR, "i = Identity (x) a = Relu (i) y = Tanh (a)")
    assert repaired(left, right, mapping={"x": "u", "y": "v"}) == ["Relu", "Tanh"]


def test_nodes_are_converted_to_the_rights_opset(repaired):
    signature = "(float[n, 4] x) => (float[n, 1] y)"
    left = model(signature, "i = Identity (x) a = Relu (i) y = ReduceMean <axes = [1]> (a)", opset=13)
    right = model(signature, "a = Relu (x) y = ReduceMax (a, axes)", opset=18, axes=[1])
    assert [name for name in repaired(left, right) if name != "Constant"] == ["Relu", "ReduceMean"]


def test_a_subgraph_captures_the_rights_values(repaired):
    def choosing(source, operator):
        then = f"then () => (float[n, 4] t) {{ t = {operator} ({source}) }}"
        otherwise = f"otherwise () => (float[n, 4] e) {{ e = Neg ({source}) }}"
        test = "s = ReduceSum <keepdims = 0> (x) c = Less (s, far)"
        return f"{test} y = If <then_branch = {then}, else_branch = {otherwise}> (c)"

    left = model(VECTOR, f"i = Identity (x) t0 = Relu (i) {choosing('t0', 'Sin')}", far=1e3)
    right = model(VECTOR, f"other = Relu (x) {choosing('other', 'Cos')}", far=1e3)
    assert repaired(left, right) == ["Relu", "ReduceSum", "Less", "If"]


def test_a_fault_within_a_function_with_a_default_attribute(repaired):
    def calling(body, operator):
        header = '<ir_version: 10, opset_import: ["": 20, "local": 1]>'
        function = (
            f"f <slope: float = 0.5> (a) => (b) {{ c = LeakyRelu <alpha: float = @slope> (a) b = {operator} (c) }}"
        )
        return onnx.parser.parse_model(
            f'{header} g {VECTOR} {{ {body} }} <domain: "local", opset_import: ["": 20]> {function}'
        )

    left, right = calling("i = Identity (x) y = local.f (i)", "Sin"), calling("y = local.f (x)", "Cos")
    assert repaired(left, right) == ["LeakyRelu", "Sin"]


def test_a_region_within_a_transposed_stretch_is_converted_at_its_edges(repaired):
    signature = "(float[n, 4, 5] x) => (float[n, 4, 5] y)"
    there, back = "t = Transpose <perm = [2, 0, 1]> (x)", "y = Transpose <perm = [1, 2, 0]> (c)"
    left = model(signature, f"{there} a = Softmax <axis = 0> (t) b = Softmax <axis = 2> (a) c = Erf (b) {back}")
    right = model(signature, "a = Softmax <axis = 2> (x) b = Softmax <axis = 0> (a) y = Erf (b)")
    assert repaired(left, right).count("Softmax") == 2


def test_a_region_among_blocked_convolutions_keeps_its_neighbours_blocked(repaired, tmp_path):
    body = " ".join(f"c{n} = Conv <pads = [1, 1, 1, 1]> (h{n}, w{n}) h{n + 1} = Relu (c{n})" for n in range(3))
    weights = {f"w{n}": normal(n, 16, 16, 3, 3) / 8 for n in range(3)}
    left = model("(float[1, 16, 4, 4] h0) => (float[1, 16, 4, 4] h3)", body, **weights)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "blocked.onnx"), 4
    onnxruntime.InferenceSession(left.SerializeToString(), options)
    right = onnx.load(tmp_path / "blocked.onnx")
    blocked = [node for node in right.graph.node if (node.domain, node.op_type) == ("com.microsoft.nchwc", "Conv")]
    if not blocked:
        pytest.skip("onnxruntime has no blocked convolution for this processor")
    next(one for one in blocked[1].attribute if one.name == "pads").ints[:] = [0, 0, 2, 2]
    middle = ["ReorderOutput", "Conv", "Relu", "ReorderInput"]
    assert repaired(left, right) == ["ReorderInput", "Conv", *middle, "Conv", "ReorderOutput"]


def test_unrelated_models_give_the_left_one(repaired):
    right = model("(int64[2] other) => (int64[2] thing)", "thing = Neg (other)")
    assert repaired(model(VECTOR, "a = Relu (x) y = Tanh (a)"), right, keeps_nothing=True) == ["Relu", "Tanh"]
