import pytest
from model_samples import assert_consistent, findings, parse, unary, varied
from onnx import AttributeProto, helper

from onnxproof.errors import InputError
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Port
from onnxproof.model.load import inspect_model, load_model


def branches(then, otherwise="o = Neg(x)", then_constants=""):
    return (
        f"If (x) <then_branch = t () => (float[2] o) {then_constants} {{ {then} }},"
        f" else_branch = e () => (float[2] o) {{ {otherwise} }}>"
    )


def test_a_proto_is_left_unchanged_and_not_relied_on():
    proto = varied()
    before = proto.SerializeToString()
    model = load_model(proto)
    assert proto.SerializeToString() == before
    proto.graph.initializer[0].float_data[0] = 9
    assert model.graph.constants["w"].read().tolist() == [1.5, -2]
    assert model.digests == load_model(varied()).digests != load_model(proto).digests
    assert model.warnings == ()
    assert_consistent(model.graph)


def test_sorting_keeps_file_order_where_it_can():
    model = load_model(unary("a = Neg(x) y = Sum(a, b, c) c = Abs(x) b = Exp(x) d = Sin(x)"))
    assert [node.op_type for node in model.graph.nodes] == ["Neg", "Abs", "Exp", "Sum", "Sin"]
    assert "topological" in model.warnings[0]


def test_captures_order_nodes_and_pass_through_levels():
    graph = load_model(unary(f"y = {branches('o = ' + branches('o = Abs(late)'))} late = Exp(x)")).graph
    assert [(node.op_type, set(node.captures)) for node in graph.nodes] == [("Exp", set()), ("If", {"x", "late"})]
    assert_consistent(graph)


def test_a_subgraph_may_return_an_outer_value():
    model = unary("y = If (x) <then_branch = t () => (float[2] x) {}, else_branch = e () => (float[2] x) {}>")
    assert load_model(model).graph.nodes[0].captures == ("x",)


def test_node_ids_are_names_where_those_are_unique():
    model = unary("a = Neg(x) b = Neg(a) c = Neg(b) y = Neg(c)")
    for node, name in zip(model.graph.node, ["same", "same", "", "Neg#2"], strict=True):
        node.name = name
    assert [node.id for node in load_model(model).graph.nodes] == ["same#0", "same#1", "Neg#2~2", "Neg#2"]


def test_omitted_inputs_and_outputs():
    model = unary("y = Neg(x)")
    model.graph.node[0].CopyFrom(helper.make_node("Dropout", ["x", "", "x", ""], ["y", ""]))
    (node,) = load_model(model).graph.nodes
    assert (node.inputs, node.outputs) == (("x", "", "x"), ("y", ""))


@pytest.mark.parametrize(
    ("ir_version", "inputs", "constants", "defaults"), [(3, ["x"], ["w"], []), (4, ["x", "w"], [], ["w"])]
)
def test_an_initializer_that_is_an_input(ir_version, inputs, constants, defaults):
    text = "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Add(x, w) }"
    graph = load_model(parse(text, ir_version=ir_version)).graph
    assert ([port.name for port in graph.inputs], [*graph.constants], [*graph.defaults]) == (
        inputs,
        constants,
        defaults,
    )


def test_ports():
    model = parse("g (float[N, 3, ?, 1] a, int64 b, bool[] c, seq(float[2, M]) d, map(int64, float) e) => () {}")
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_value = -1
    assert load_model(model).graph.inputs == (
        Port("a", DType.FLOAT32, ("N", 3, None, None)),
        Port("b", DType.INT64, ()),
        Port("c", DType.BOOL, None),
        Port("d", None, None, "seq(float32[2,M])", "seq(float32)", (2, "M")),
        Port("e", None, None, "map(int64,float32[])"),
    )


def test_attributes():
    model = unary('y = local.Op <i = 0, f = 0.5, s = "é", is = [1, 2], ss = ["a"]> (x)')
    assert load_model(model).graph.nodes[0].attributes == {"i": 0, "f": 0.5, "s": "é", "is": (1, 2), "ss": ("a",)}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (unary("y = Neg(x) y = Abs(x)"), ("error", "duplicate-node-output")),
        (unary("x = Neg(y) y = Abs(x)"), ("error", "redefined-value")),
        (unary("a = Neg(x)"), ("error", "undefined-value")),
        (unary("y = Neg(y)"), ("error", "cycle")),
        (unary("y = Elu <alpha = 1.0, alpha = 2.0> (x)"), ("error", "duplicate-attribute")),
        (unary("y = Elu <alpha: float = @a> (x)"), ("error", "bad-attribute")),
        (unary("y = local.F:other (x)"), ("error", "undefined-function")),
        (unary("y = " + branches("o = Neg(x) o = Abs(x)")), ("error", "duplicate-node-output")),
        (unary("y = " + branches("o = Neg(nowhere)")), ("error", "undefined-value")),
        (unary("y = " + branches("o = Neg(y)")), ("error", "cycle")),
        (unary("a = " + branches("hidden = Neg(x) o = Neg(x)") + " y = Neg(hidden)"), ("error", "undefined-value")),
        (unary("a = Abs(x) y = " + branches("a = Neg(x) o = Neg(a)")), ("error", "shadowed-value")),
        (unary("y = " + branches("o = Neg(x)", "o = Abs(x)", "<float[1] x = {1}>")), ("error", "shadowed-value")),
        (unary("y = Add(x)"), ("defect", "bad-node")),
        (unary("y, z = Neg(x)"), ("defect", "bad-node")),
        (unary("y = Cast(x)"), ("defect", "bad-node")),
        (unary("y = ReduceMean <axes = [0]> (x)", opsets='"": 18'), ("defect", "bad-node")),
        (unary("[n] a = Neg(x) [n] y = Neg(a)"), ("note", "duplicate-node-name")),
        (unary("y = Gelu(x)"), ("defect", "unknown-operator")),
        (unary("y = LayerNormalization(x, x)", opsets='"": 16'), ("note", "runtime-operator")),
        (unary("y = Neg(x)", opsets='"": 900'), ("note", "newer-opset")),
        (unary("y = Neg(x)", opsets='"": 0, "local": 1'), ("error", "bad-opset")),
        (unary("y = Neg(x)", opsets='"local": 1'), ("error", "missing-opset")),
        (unary("y = com.microsoft.Gelu(x)"), ("defect", "missing-opset")),
        (unary("y = Softmax(x)", opsets='"": 13, "ai.onnx": 11'), ("error", "duplicate-opset")),
        (unary("y = Softmax(x)", opsets='"": 11, "ai.onnx": 13'), ("defect", "duplicate-opset")),
        (unary("y = Neg(x)", ir_version=0), ("error", "no-ir-version")),
    ],
)
def test_findings(model, expected):
    assert findings(model)[0] == expected
    assert (inspect_model(model).model is None) == (expected[0] == "error")


def test_a_subgraph_may_reuse_the_name_of_its_own_result():
    assert (
        findings(unary("c = IsNaN(x) o = " + branches("o = Abs(x)").replace("If (x)", "If (c)") + " y = Neg(o)")) == []
    )


def test_an_attribute_must_hold_its_declared_type():
    model = unary("y = Elu <alpha = 1> (x)")
    model.graph.node[0].attribute[0].type = AttributeProto.FLOAT
    assert findings(model) == [("error", "bad-attribute")]


def test_the_last_value_info_of_a_name_holds():
    model = unary("a = Neg(x) y = Neg(a)")
    for name, size in [("a", 2), ("a", 3), ("y", 2), ("y", 2)]:
        model.graph.value_info.append(helper.make_tensor_value_info(name, 1, [size]))
    assert {name: port.shape for name, port in load_model(model).graph.hints.items()} == {"a": (3,), "y": (2,)}


@pytest.mark.parametrize("copies", [2, 3])
def test_a_graph_appended_to_itself(copies):
    model = varied()
    for _ in range(copies - 1):
        model.graph.MergeFrom(varied().graph)
    whole = f"every input, output and node appears {copies} times: the graph was appended to itself"
    with pytest.raises(InputError, match=whole):
        load_model(model)
    del model.graph.node[-1]
    assert ("error", "appended-graph") not in findings(model)


def test_names_that_are_not_text_or_hold_control_characters(tmp_path):
    data = unary("AAAA = Neg(x) y = Add(AAAA, BBBB)").SerializeToString().replace(b"AAAA", b"\xff\xfeab")
    (path := tmp_path / "m.onnx").write_bytes(data.replace(b"BBBB", b"\x1b[m\n"))
    (finding,) = inspect_model(path).findings
    assert finding.message == r"node 'Add#1' reads '\x1b[m\n', which is undefined"


def test_a_long_reversed_chain_needs_no_recursion():
    model = unary("")
    names = ["x", *map(str, range(5000)), "y"]
    model.graph.node.extend(helper.make_node("Neg", [names[i - 1]], [names[i]]) for i in range(len(names) - 1, 0, -1))
    assert [node.outputs[0] for node in load_model(model).graph.nodes] == names[1:]
    model.graph.node[-1].input[0] = "y"
    with pytest.raises(InputError, match="a cycle of 5,001 nodes"):
        load_model(model)
