"""What onnxruntime refuses beyond the operators' schemas. Each case has a twin that runs, and onnxruntime is asked."""

import numpy as np
import onnx
import onnxruntime
import pytest
from model_samples import function, parse
from onnx import AttributeProto, helper

from onnxproof import compare
from onnxproof.model.load import load_model
from onnxproof.model.validity import misfits, new_misfits

FEEDS = {"x": np.ones((1, 1, 4), np.float32), "k": np.array([4]), "c": np.array(True)}
STORED = "int64 first = {0}, int64[1] firsts = {0}, int64[1] two = {2}, float[3] w = {1, 2, 3}, bool yes = {1}"


def model(body, functions="", opset=18, ir_version=10, edit=None):
    graph = f"g (float[1,1,4] x, int64[1] k, bool c) => (y) <{STORED}> {{ {body} }} {functions}"
    proto = parse(graph, f'"": {opset}, "local": 1, "com.microsoft": 1', ir_version)
    if edit:
        edit(proto)
    return proto


def dead(body, **options):
    branches = f"then_branch = a () => (t) {{ t = Neg(x) }}, else_branch = b () => (e) {{ {body} }}"
    return model(f"y = If <{branches}> (yes)", **options)


def loop(operands, counter="int64 i", **options):
    body = f"b ({counter}, bool go) => (bool again, s) {{ again = Identity(go) s = Neg(x) }}"
    return model(f"y = Loop <body = {body}> ({operands})", **options)


def edited(edit, make=lambda **options: model("t = Elu<alpha=2.0>(x) y = Transpose(t)", **options)):
    return make(edit=edit), make()


def branch(proto):
    return proto.graph.node[0].attribute[1].g


def either(make, text, wrong, right):
    return make(text.replace("#", wrong)), make(text.replace("#", right))


def runs(proto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        onnxruntime.InferenceSession(proto.SerializeToString(), options, enable_fallback=0).run(None, FEEDS)
    except Exception:
        return False
    return True


def plain_branch(**options):
    return dead("e = Abs(x)", **options)


NEGATES = function("F (u) => (r) { r = Neg(u) }", opset=18)
SEQUENCES = """y = If <then_branch = a () => (t) { t = SplitToSequence(x) },
                       else_branch = b () => (e) { e = SplitToSequence(x) }> (c)"""
CERTAIN = {
    "no IR version above": tuple(model("y = Neg(x)", ir_version=version) for version in (15, 14)),
    "no opset of the default domain above": tuple(model("y = Neg(x)", opset=opset) for opset in (29, 28)),
    "the same name": edited(lambda m: [setattr(node, "name", "n") for node in m.graph.node]),
    "does not state its type": edited(lambda m: m.graph.node[0].attribute[0].ClearField("type")),
    "empty list": edited(lambda m: m.graph.node[1].attribute.add(name="perm", type=AttributeProto.FLOATS)),
    "no known type": edited(lambda m: m.graph.value_info.append(helper.make_tensor_value_info("t", 0, None))),
    "declared as sparse": edited(lambda m: m.graph.value_info.append(helper.make_sparse_tensor_value_info("t", 1, []))),
    "an input has no type": edited(lambda m: m.graph.input.add(name="unused")),
    "a subgraph has no name": edited(lambda m: branch(m).ClearField("name"), plain_branch),
    "'ai.onnx'": edited(lambda m: setattr(branch(m).node[0], "domain", "ai.onnx"), plain_branch),
    "not imported": (
        model("y = local.F(x)", NEGATES, edit=lambda m: m.opset_import.pop(1)),
        model("y = local.F(x)", NEGATES),
    ),
    "more inputs than its function": (model('y = local.F(x, "")', NEGATES), model("y = local.F(x)", NEGATES)),
    "no CPU kernel in onnxruntime for bfloat16": either(
        model, "t = Cast<to=#>(x) y = MatMul(t, u) u = Transpose<perm=[0,2,1]>(t)", "16", "10"
    ),
    "either 'auto_pad' or 'pads'": either(dead, 'e = Conv<auto_pad="#", pads=[0,0]>(x, x)', "VALID", "NOTSET"),
    "smaller than its kernel": either(dead, "e = MaxPool<kernel_shape=[2], pads=[#,0]>(x)", "2", "1"),
    "allows no 3 for 'p'": either(dead, "e = LpNormalization<p=#>(x)", "3", "1"),
    "by a stored 0": either(dead, "q = Div(k, #) e = Cast<to=1>(q)", "firsts", "two"),
    "Incompatible dimensions": either(dead, "e = Add(x, #)", "w", "x"),
    "one branch gives float32 and the other int64": either(dead, "e = Abs(#)", "k", "x"),
    "do not agree": tuple(dead("e = Neg(w)", opset=opset) for opset in (10, 11)),
    "cannot return seq(float32)": tuple(model(SEQUENCES, opset=opset) for opset in (12, 13)),
    "needs input 2": tuple(loop('two, ""', opset=opset) for opset in (10, 11)),
    "omits one of the values": (loop('two, "", ""'), loop('two, ""')),
    "shapes of its counter and condition": (loop('two, ""', "int64[] i"), loop('two, ""')),
    "allows no rank 0 for input 1": either(model, "y = ReduceSum(x, #)", "first", "firsts"),
}


@pytest.mark.parametrize("complaint", CERTAIN)
def test_a_model_that_fails_is_rejected_and_its_twin_passes(complaint):
    wrong, right = CERTAIN[complaint]
    assert [runs(wrong), runs(right)] == [False, True]
    assert not misfits(load_model(right).graph)
    conclusion = compare(right, wrong).conclusion
    assert conclusion.code == "rejected"
    assert complaint in conclusion.detail


UNCERTAIN = {
    "Incompatible dimensions": either(dead, "s = Shape(x) z = ConstantOfShape(s) e = Add(z, #)", "w", "x"),
    "what onnxruntime demands of com.microsoft.FusedMatMul": (
        dead("e = com.microsoft.FusedMatMul(x, x)"),
        dead("e = MatMul(w, w)"),
    ),
    "what onnxruntime demands of com.microsoft.FusedGemm": either(
        dead, 'm = Flatten(x) e = com.microsoft.FusedGemm<activation="Relu", transB=1>(m, #)', "w", "m"
    ),
    "Swish of opset 25 has no CPU kernel": tuple(model("y = Swish(x)", opset=opset) for opset in (25, 24)),
}


@pytest.mark.parametrize("complaint", UNCERTAIN)
def test_a_model_that_may_fail_is_undecided(complaint):
    wrong, right = UNCERTAIN[complaint]
    assert [runs(wrong), runs(right)] == [False, True]
    conclusion = compare(right, wrong).conclusion
    assert conclusion.code == "unresolved"
    assert complaint in conclusion.detail


@pytest.mark.parametrize("wrong", [wrong for wrong, _ in (*UNCERTAIN.values(), CERTAIN["the same name"])])
def test_what_the_left_model_shares_is_no_obstacle(wrong):
    assert compare(wrong, wrong).conclusion.code == "identical"


def test_an_operator_of_the_runtime_is_proven_in_a_branch_that_runs():
    branches = "y = If <then_branch = a () => (t) {{ t = {} }}, else_branch = b () => (e) {{ e = Neg(x) }}> (c)"
    left, right = (model(branches.format(call), opset=20) for call in ("Gelu(x)", "com.microsoft.Gelu(x)"))
    assert compare(left, right).conclusion.code == "proven"


@pytest.mark.parametrize("entry", [("basepath", "."), ("offset", " 0"), ("length", "")])
def test_external_data_that_onnxruntime_refuses(tmp_path, entry):
    paths = [tmp_path / "left.onnx", tmp_path / "right.onnx"]
    (tmp_path / "w").write_bytes(np.float32([1, 2, 3]).tobytes())
    for path, entries in zip(paths, [[], [entry]], strict=True):
        proto = model("y = Neg(w)")
        (weight,) = (tensor for tensor in proto.graph.initializer if tensor.name == "w")
        weight.ClearField("float_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in [("location", "w"), *entries]:
            weight.external_data.add(key=key, value=value)
        path.write_bytes(proto.SerializeToString())
    onnxruntime.InferenceSession(paths[0])
    with pytest.raises(Exception, match="FAIL"):
        onnxruntime.InferenceSession(paths[1], enable_fallback=0)
    result = compare(*paths)
    assert result.conclusion.code == "rejected"
    assert entry[0] in result.conclusion.detail


def test_a_left_model_for_another_provider_excuses_only_a_missing_kernel():
    narrow = "t = Cast<to=16>(w) y = {}"
    left, right = (load_model(model(narrow.format(last))).graph for last in ("MatMul(t, t)", "Mul(t, t)"))
    assert misfits(right)
    assert new_misfits(left, right) == []
    assert [misfit.is_certain for misfit in new_misfits(left, load_model(CERTAIN["the same name"][0]).graph)] == [False]
