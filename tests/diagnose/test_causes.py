"""One fault costs one region, and its cause is told in plain words."""

import pytest
from refute_samples import attention, model, normal, open_regions, pair, rejected, stack

import onnxproof
from onnxproof.align.sweep import Sweep

ROW = "(float[batch, 4] x) => (float[batch, 4] y)"


@pytest.mark.parametrize(
    ("old", "new", "nodes", "cause"),
    [
        ("transB = 0", "transB = 1", ("a1",), "the attribute transB of Gemm is 1 on the right, and should be 0"),
        ("Gelu", 'Gelu <approximate = "tanh">', ("g1",), "approximate of Gelu is tanh on the right"),
        ("Gelu", "Relu", ("g1",), "the right model has Relu in place of Div(1.414214), Erf"),
        ("1e-5", "1e-2", ("h2",), "epsilon is 1e-05 on the left and 0.01 on the right"),
        ("Add (g#, h#)", "Add (g#, h0)", ("r1",), "the Add node reads h1 on the left and h0 on the right"),
        ("w#, b#", "w#", ("a1", "g1"), "the right model has Gemm, Gelu in place of MatMul, Add"),
    ],
)
def test_a_fault_in_one_layer_costs_one_region(old, new, nodes, cause):
    result = rejected(stack(4, fused=False), stack(4, fused=True, spoil=(1, old, new)))
    assert open_regions(result) == [("rejected", nodes)]
    (place,) = (region.index for region in result.regions if region.status == "rejected")
    assert cause in result.regions[place].proof_details.reason
    assert result.regions[place].proof_details.difference is not None
    assert [region.proof_details.relative for region in result.regions] == [r.index > place for r in result.regions]
    assert result.regions[-1].status == "proven"


def test_a_deep_model_rejoins_long_before_its_output():
    weight = normal(2, 6, 6) / 2
    weight[4, 1] *= -1
    result = rejected(stack(20, fused=False), stack(20, fused=True, w2=weight))
    assert open_regions(result) == [("rejected", ("a2",))]
    assert "The stored w2[4, 1] is" in result.conclusion.detail


def test_two_faults_cost_two_regions():
    result = rejected(stack(6, fused=False), stack(6, fused=True, spoil=(1, "Gelu", "Relu"), b4=normal(0, 6)))
    assert open_regions(result) == [("rejected", ("g1",)), ("rejected", ("a4",))]
    assert "one of 2 rejected regions" in result.conclusion.detail


def test_two_nodes_that_trade_places_are_one_region():
    models = pair(ROW, "m = Mul (x, c) y = Relu (m)", "r = Relu (x) y = Mul (r, c)", c=-2.0)
    assert open_regions(rejected(*models)) == [("rejected", ("r", "y"))]


def test_a_wrong_index_tensor_is_blamed_once_with_its_consumers():
    signature = "(float[seq, 2] x) => (float[seq, 2] y, float[seq, 2] z)"
    body = """s = Shape (x) n = Gather (s, zero) r = Range (zero, n, one) p = {}
        a = Gather (first, p) b = Gather (second, p) y = Add (x, a) z = Mul (x, b)"""
    weights = {"first": normal(0, 30, 2), "second": normal(1, 30, 2), "zero": 0, "one": 1, "most": 15}
    result = rejected(*pair(signature, body.format("Identity (r)"), body.format("Min (r, most)"), **weights))
    ((status, nodes),) = open_regions(result)
    assert status == "rejected" and "p" in nodes


def test_a_fault_in_a_network_of_another_layout_stays_local():
    def network(*, channels_last, third="Relu"):
        turn = "Transpose <perm = [0, 2, 1]>" if channels_last else "Identity"
        body, weights = f"h0 = {turn} (x) ", {}
        for i in range(8):
            weights[f"w{i}"] = (normal(i, 5, 5) / 2).T if channels_last else normal(i, 5, 5) / 2
            operands = f"h{i}, w{i}" if channels_last else f"w{i}, h{i}"
            body += f"p{i} = MatMul ({operands}) h{i + 1} = {third if i == 3 else 'Tanh'} (p{i}) "
        body += f"y = {turn} (h8)"
        return model("(float[2, 5, 3] x) => (float[2, 5, 3] y)", body, **weights)

    result = rejected(network(channels_last=False), network(channels_last=True, third="Abs"))
    ((status, nodes),) = open_regions(result)
    assert status == "rejected" and "h4" in nodes and len(nodes) <= 2


def test_a_size_at_which_the_right_model_fails_is_named():
    result = rejected(*pair(ROW, "y = Identity (x)", "y = Reshape (x, shape)", shape=[1, 4]))
    assert result.conclusion.detail.startswith("The right model fails when batch > 1: its Reshape node y runs only if")


def test_a_mask_that_is_read_as_a_length():
    result = rejected(attention(fused=False), attention(fused=True))
    assert "reads mask as a length, so it is wrong unless padding is on the right" in result.conclusion.detail


def test_float16_is_one_change_of_precision():
    body = "a = MatMul ({}, w) r = Relu (a) {} = MatMul (r, w)"
    weight = normal(0, 4, 4)
    narrow = "h = Cast <to = 10> (x) " + body.format("h", "o") + " y = Cast <to = 1> (o)"
    left, right = model(ROW, body.format("x", "y"), w=weight), model(ROW, narrow, w=weight.astype("float16"))
    result = onnxproof.compare(left, right)
    ((_, nodes),) = open_regions(result)
    assert not result.proven and {"h", "y"} <= set(nodes)
    expected = "the right model uses float16 where the left has float32; the conversions are Cast (h), Cast (y)"
    assert expected in result.conclusion.detail


def test_a_converted_model_is_not_searched_layer_by_layer(monkeypatch):
    def layers(dtype):
        body = "".join(f"m{i} = MatMul (h{i}, w{i}) h{i + 1} = Tanh (m{i}) " for i in range(40))
        return body, {f"w{i}": normal(i, 4, 4).astype(dtype) for i in range(40)}

    (body, wide), (_, narrow) = layers("float32"), layers("float16")
    left = model(ROW, f"h0 = Identity (x) {body} y = Identity (h40)", **wide)
    right = model(ROW, f"h0 = Cast <to = 10> (x) {body} y = Cast <to = 1> (h40)", **narrow)
    sought, choose = [], Sweep.choose_anchor
    monkeypatch.setattr(Sweep, "choose_anchor", lambda sweep, value: sought.append(value.name) or choose(sweep, value))
    result = onnxproof.compare(left, right)
    ((_, nodes),) = open_regions(result)
    assert {"m0", "m39", "y"} <= set(nodes) and "weights stored as float16: 40" in result.conclusion.detail
    assert sought and "m20" not in sought


def test_narrow_weights_that_were_widened_are_proven():
    narrow = {f"w{i}": normal(i, 4, 4).astype("float16") for i in range(6)}
    body = "h0 = Identity (x) " + "".join(f"h{i + 1} = MatMul (h{i}, v{i}) " for i in range(6)) + "y = Identity (h6)"
    casts = "".join(f"v{i} = Cast <to = 1> (w{i}) " for i in range(6))
    wide = {f"v{i}": weight.astype("float32") for i, weight in enumerate(narrow.values())}
    assert onnxproof.compare(model(ROW, casts + body, **narrow), model(ROW, body, **wide)).proven


def test_quantisation_is_a_change_of_precision():
    right = "q = QuantizeLinear (x, scale) y = DequantizeLinear (q, scale)"
    result = rejected(*pair(ROW, "y = Identity (x)", right, scale=0.125))
    assert "the right model quantises to uint8" in result.conclusion.detail


def test_a_dropped_upcast_is_a_change_of_precision():
    left = "w = Cast <to = 1> (x) s = Softmax (w) y = Cast <to = 10> (s)"
    result = onnxproof.compare(*pair(ROW.replace("float", "float16"), left, "y = Softmax (x)"), suggest=False)
    assert result.conclusion.code == "structural"
    assert "the right model uses float16 where the left has float32" in result.conclusion.detail


def test_a_detour_through_a_wider_type_is_no_change_of_precision():
    right = "w = Cast <to = 11> (x) a = Abs (w) y = Cast <to = 1> (a)"
    assert "precision" not in rejected(*pair(ROW, "y = Identity (x)", right)).conclusion.detail


def test_an_unknown_operator_costs_one_region_and_is_named():
    result = onnxproof.compare(stack(3, fused=False), stack(3, fused=True, spoil=(0, "Gelu", "acme.Gelu")))
    assert open_regions(result) == [("structural", ("g0",))]
    assert result.conclusion.detail.endswith(
        "neither proven nor refuted: acme.Gelu has no encoding (the right node g0)."
    )


def test_an_undecided_region_names_its_step_briefly():
    right = "h = Mul (x, half) s = Sinh (h) c = Cosh (h) t = Div (s, c) a = Atanh (t) y = Mul (a, two)"
    result = onnxproof.compare(*pair(ROW, "a = Atan (x) y = Tan (a)", right, half=0.5, two=2.0), suggest=False)
    reasons = [region.proof_details.reason for region in result.regions if region.status != "proven"]
    assert result.conclusion.code == "structural"
    assert all(" is not shown to equal " in reason and len(reason) < 260 for reason in reasons)


@pytest.mark.parametrize(
    ("left", "right", "warned"),
    [
        ("a = Add (x, large) y = Sub (a, large)", "y = Identity (x)", "the left model adds at a"),
        ("y = Softmax (x)", "a = Sub (x, large) y = Softmax (a)", "the right model adds at a"),
        ("a = Add (x, small) y = Sub (a, small)", "y = Identity (x)", None),
        ("a = Mul (x, large) y = Div (a, large)", "y = Identity (x)", None),
        ("a = Add (x, large) y = Add (a, x)", "a = Add (x, x) y = Add (a, large)", None),
    ],
    ids=["cancelled", "shift", "small", "factor", "kept"],
)
def test_a_proof_that_cancels_an_absorbing_constant_warns(left, right, warned):
    result = onnxproof.compare(*pair(ROW, left, right, large=1e8, small=100.0))
    assert result.proven
    warnings = [text for text in result.warnings if "cancels the constant" in text]
    assert [warned in text for text in warnings] == [True] * bool(warned)


@pytest.mark.parametrize(
    "rest",
    ["y = MatMul (a, w)", "s = Shape (a) t = Neg (s) u = Neg (t) r = Relu (a) y = Reshape (r, u)"],
    ids=["before-a-weight", "whose-shape-is-read"],
)
def test_a_fusion_that_drops_its_bias_is_blamed(rest):
    weights = {"w": normal(0, 4, 4), "b": normal(1, 4)}
    left = model(ROW, f"m = MatMul (x, w) a = Add (m, b) {rest}", **weights)
    result = rejected(left, model(ROW, f"a = Gemm (x, w) {rest}", **weights))
    ((status, blamed),) = open_regions(result)
    assert status == "rejected" and "a" in blamed


def test_a_shape_that_is_wrong_only_at_some_sizes():
    signature = "(float[2, S, T] x) => (float[A, B, C] y)"
    left = "s = Shape <start = 1, end = 2> (x) c = Concat <axis = 0> (head, s) y = Reshape (x, c)"
    result = rejected(*pair(signature, left, "y = Reshape (x, copying)", head=[-1, 2], copying=[-1, 2, 0]))
    assert "on the left and float32[" in result.conclusion.detail
