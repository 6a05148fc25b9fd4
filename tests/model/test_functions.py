import numpy as np
import pytest
from model_samples import assert_consistent, findings, function, unary
from onnx import helper, numpy_helper

from onnxproof.errors import InputError
from onnxproof.model.graph import Graph
from onnxproof.model.load import load_model
from onnxproof.model.validity import misfits

LEAKY = function("Leaky <a: float = 0.5> (u) => (r) { r = LeakyRelu <alpha: float = @a> (u) }")
TRUE = "c = Constant <value = bool {1}> ()"

MODELS = {
    "default": unary("y = local.Leaky(x)", LEAKY),
    "argument": unary("t = local.Leaky <a = 0.25> (x) y = local.Leaky(t)", LEAKY),
    "absent": unary("y = local.F(x)", function("F <a> (u) => (r) { r = LeakyRelu <alpha: float = @a> (u) }")),
    "absent, then a default": unary(
        "y = local.F(x)", function("F <b> (u) => (r) { r = local.Leaky <a: float = @b> (u) }") + LEAKY
    ),
    "constant": unary(
        "y = local.F <k = 3.0> (x)",
        function("F <k> (u) => (r) { c = Constant <value_float: float = @k> () r = Mul(u, c) }"),
    ),
    "crossed names": unary("t = Exp(x) y = local.F(t, x)", function("F (x, y) => (t) { u = Sub(x, y) t = Mul(u, x) }")),
    "omitted input": unary("y = local.F(x)", function("F (u, low) => (r) { r = Clip(u, low) }")),
    "overloads": unary(
        "t = local.F:one(x) y = local.F:two(t)",
        function("F (u) => (r) { r = Neg(u) }", extra=', overload: "one"')
        + function("F (u) => (r) { r = Exp(u) }", extra=', overload: "two"'),
    ),
    "subgraph that reuses a caller's name": unary(
        "y = local.F(x)",
        function(
            f"F (u) => (r) {{ {TRUE} r = If (c) <then_branch = t () => (float[2] o) {{ x = Exp(u) o = Add(x, u) }},"
            " else_branch = e () => (float[2] p) { p = Neg(u) }> }"
        ),
    ),
    "call in a subgraph": unary(
        f"{TRUE} y = If (c) <then_branch = t () => (float[2] o) {{ o = local.Leaky(x) }},"
        " else_branch = e () => (float[2] p) { p = Neg(x) }>",
        LEAKY,
    ),
    "named like a standard operator": unary("y = Relu(x)", function("Relu (u) => (r) { r = Neg(u) }", domain="")),
}


def to_proto(graph):
    def ports(declared):
        return [helper.make_tensor_value_info(port.name, port.dtype, port.shape) for port in declared]

    nodes = []
    for node in graph.nodes:
        attributes = {
            key: to_proto(value) if isinstance(value, Graph) else value for key, value in node.attributes.items()
        }
        nodes.append(helper.make_node(node.op_type, node.inputs, node.outputs, node.id, **attributes))
    weights = [numpy_helper.from_array(weight.read(), name) for name, weight in graph.constants.items()]
    return helper.make_graph(nodes, "g", ports(graph.inputs), ports(graph.outputs), weights)


def run(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.array([-1, 2], np.float32)})[0]


@pytest.mark.parametrize("name", MODELS)
def test_inlining_computes_what_onnxruntime_does(name):
    graph = load_model(MODELS[name]).graph
    assert_consistent(graph)
    inlined = helper.make_model(to_proto(graph), ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    np.testing.assert_allclose(run(inlined), run(MODELS[name]), rtol=1e-6)


def test_outputs_that_are_passed_on_repeated_or_unused():
    body = function("F (u) => (u, r, r, s) { r = Neg(u) s = Abs(u) }")
    graph = load_model(unary("a, b, y = local.F(x)", body)).graph
    assert_consistent(graph)
    copies = [(node.inputs, node.outputs) for node in graph.nodes if node.op_type == "Identity"]
    assert copies == [(("x",), ("a",)), (("b",), ("y",))]


def test_a_graph_argument_may_read_nothing_of_its_caller():
    body = function("F <b> (c) => (r) { t = Not(c) r = If (t) <then_branch: graph = @b, else_branch: graph = @b> }")
    call = "t = Exp(x) y = local.F <b = g () => (float[2] o) {{ {} }}> (x)"
    assert_consistent(load_model(unary(call.format("o = Constant <value = float[2] {1, 2}> ()"), body)).graph)
    assert findings(unary(call.format("o = Neg(t)"), body)) == [("error", "bad-call")]


def branch_of(size):
    branches = f"then_branch = t () => (float[{size}] o) {{ o = Neg(u) }}, else_branch = e () => (float[2] p)"
    return function(f"F (u) => (r) {{ {TRUE} r = If (c) <{branches} {{ p = Neg(u) }}> }}")


NEGATES = function("F (u) => (r) { t = Exp(u) r = Neg(t) }")


@pytest.mark.parametrize(
    ("wrong", "twin"),
    [
        (unary("y = local.F(x)", branch_of(3)), unary("y = local.F(x)", branch_of(2))),
        (
            unary("y = Neg(x)", function("F (u) => (r) { r = Add(u) }")),
            unary("y = Neg(x)", function("F (u) => (r) { r = Add(u, u) }")),
        ),
        (
            unary("_inlfunc_F_t = Abs(x) y = local.F(_inlfunc_F_t)", NEGATES),
            unary("t = Abs(x) y = local.F(t)", NEGATES),
        ),
    ],
    ids=["a stale shape in a branch", "a bad node that is never called", "a name that inlining makes"],
)
def test_what_onnxruntime_refuses_of_functions(wrong, twin):
    assert misfits(load_model(wrong).graph) and not misfits(load_model(twin).graph)


def test_a_function_is_read_under_the_opset_of_the_model():
    model = load_model(unary("y = local.F(x)", function("F (u) => (r) { r = Relu(u) }", opset=13)))
    assert (model.graph.nodes[0].opset, model.graph.nodes[0].function_opset) == (17, 13)
    assert "written for opset 13" in model.warnings[0]


@pytest.mark.parametrize(
    ("call", "functions", "code"),
    [
        ("y = local.F(x)", function("F (u) => (r) { r = Neg(x) }"), "undefined-value"),
        ("y = local.F(x)", function("F (u) => (r) { r = Neg(u) r = Abs(u) }"), "duplicate-node-output"),
        ("y = local.F(x, x)", function("F (u, u) => (r) { r = Neg(u) }"), "duplicate-input"),
        ("y = local.Leaky(x)", LEAKY + LEAKY, "duplicate-function"),
        ("y = local.Leaky(x, x)", LEAKY, "bad-call"),
        ("y, z = local.Leaky(x)", LEAKY, "bad-call"),
        ("y = local.F(x)", function("F (u, v) => (v) {}"), "bad-call"),
        ("y = local.F(x)", function("F <k> (u) => (r) { r = Constant <value_int: int = @k> () }"), "bad-constant"),
    ],
)
def test_bad_functions(call, functions, code):
    assert findings(unary(call, functions)) == [("error", code)]


def test_recursion_through_another_function():
    pair = function("F (u) => (r) { r = local.G(u) }") + function("G (u) => (r) { r = local.F(u) }")
    with pytest.raises(InputError, match=r"'[FG]' is recursive: it calls itself through '[FG]'"):
        load_model(unary("y = local.F(x)", pair))
