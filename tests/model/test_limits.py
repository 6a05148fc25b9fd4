import subprocess
import sys

import pytest
from model_samples import function, unary
from onnx import AttributeProto

from onnxproof.errors import InputError
from onnxproof.model import limits
from onnxproof.model.load import load_model


def nested(depth):
    model = unary("")
    graph = model.graph
    for _ in range(depth):
        graph = (
            graph.node.add(op_type="If", input=["x"], output=["y"]).attribute.add(name="b", type=AttributeProto.GRAPH).g
        )
        graph.output.add(name="y")
    graph.node.add(op_type="Neg", input=["x"], output=["y"])
    return model


def chain(depth, body, attributes=""):
    """Each function calls the one before it."""
    functions = [
        function(f"F{level} {attributes} (u) => (r) {{ {body.replace('#', str(level - 1))} }}")
        for level in range(1, depth)
    ]
    return unary(f"y = local.F{depth - 1}(x)", "".join([function("F0 (u) => (r) { r = Neg(u) }"), *functions]))


def test_nesting(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(nested(limits.MAX_NESTING).SerializeToString())
    assert load_model(path).graph.nodes[0].captures == ("x",)
    for depth in (limits.MAX_NESTING + 1, 40, 1000):
        path.write_bytes(nested(depth).SerializeToString())
        with pytest.raises(InputError, match="nested deeper than the limit"):
            load_model(path)


@pytest.mark.parametrize("opening", ["<ir_version: 8> g (", '{"graph": ', "graph "])
def test_nesting_in_text(tmp_path, opening):
    (path := tmp_path / "m.txt").write_text(opening + "seq({" * 100_000)
    with pytest.raises(InputError, match="nested deeper than the limit"):
        load_model(path)


def test_call_depth():
    assert len(load_model(chain(limits.MAX_CALL_DEPTH, "r = local.F#(u)")).graph.nodes) == 1
    with pytest.raises(InputError, match="deeper than the limit"):
        load_model(chain(limits.MAX_CALL_DEPTH + 1, "r = local.F#(u)"))


def test_node_count(monkeypatch):
    model = unary("a = Neg(x) b = Neg(a) y = Neg(b)")
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    assert len(load_model(model).graph.nodes) == 3
    monkeypatch.setattr(limits, "MAX_NODES", 2)
    with pytest.raises(InputError, match="more nodes than the limit"):
        load_model(model)


def test_graph_arguments_that_double_at_each_call(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 10_000)
    twice = "c = Constant <value = bool {1}> () o = If (c) <then_branch: graph = @b, else_branch: graph = @b>"
    body = f"r = local.F# <b = g () => (float[2] o) {{ {twice} }}> (u)"
    with pytest.raises(InputError, match="more nodes than the limit"):
        load_model(chain(20, body, "<b>"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size of the process from /proc")
def test_huge_models_under_a_cap_on_memory(tmp_path):
    huge = unary("s = Constant <value_ints = [1000000, 1000000]> () y = ConstantOfShape(s)")
    (tmp_path / "symbolic").write_bytes(huge.SerializeToString())
    (tmp_path / "doubling").write_bytes(chain(60, "t = local.F#(u) r = local.F#(t)").SerializeToString())
    script = """
import resource, sys
from onnxproof.model.load import InputError, load_model
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(load_model(path).graph.nodes[0].op_type)
    except InputError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script, "symbolic", "doubling"], cwd=tmp_path, text=True)
    assert output.splitlines() == [
        "ConstantOfShape",
        "doubling: the model has more nodes than the limit of 2,000,000 once its functions are inlined",
    ]


def test_declared_rank():
    model = unary("y = Neg(x)")
    shape = model.graph.input[0].type.tensor_type.shape
    shape.dim.extend([shape.dim[0]] * (limits.MAX_RANK - 1))
    assert len(load_model(model).graph.inputs[0].shape) == limits.MAX_RANK
    shape.dim.add()
    with pytest.raises(InputError, match="more axes than the limit"):
        load_model(model)
