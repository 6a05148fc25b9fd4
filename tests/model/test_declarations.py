"""onnxruntime relies on declared shapes, so a false one in the right model stands in the way of a proof."""

import numpy as np
import onnxruntime
import pytest
from model_samples import parse

from onnxproof import compare
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.registry import built_in
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Match
from onnxproof.model.load import load_model
from onnxproof.smt.solver import Solver

DOUBLES = "p = Exp(x) e = Neg(p) d = Concat<axis=0>(e, e) q = Sin(d) y = Cos(q)"
JOINS = "p = Exp(x) s = ReduceSum(p) b = Add(z, s) q = Sin(b) y = Cos(q)"
BRANCHES = """y = If <then_branch = a () => (float[{}] t) {{ t = Concat<axis=0>(x, x) }},
                      else_branch = b () => (e) {{ e = Neg(x) }}> (c)"""


def model(body, declared="", z="k"):
    hints = f"<{declared}>" if declared else ""
    return parse(f"g (float[n] x, float[{z}] z, bool c) => (float[?] y) {hints} {{ {body} }}", '"": 18, "local": 1')


def runs(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, enable_fallback=0)
    try:
        session.run(None, dict(feeds))
    except Exception:
        return False
    return True


@pytest.mark.parametrize(("body", "change"), [(DOUBLES, {"declared": "float[n] d"}), (JOINS, {"z": "n"})])
def test_a_buffer_that_is_too_small_is_rejected_with_a_witness(body, change):
    left, right = model(body), model(body, **change)
    result = compare(left, right)
    assert result.conclusion.code == "rejected"
    assert [runs(side, result.witness.arrays) for side in (left, right)] == [True, False]


@pytest.mark.parametrize(
    ("body", "declared"),
    [
        (DOUBLES, "float[m] d"),  # A new name.
        (DOUBLES, "float[m] d, float[j] q"),
        (DOUBLES, "float[n, 2] d"),  # The runtime drops what contradicts its own inference.
        ("a = Concat<axis=0>(x, z) b = Concat<axis=0>(z, x) y = Add(a, b)", "float[m] a, float[m] b"),
    ],
)
def test_a_declaration_that_holds_or_is_dropped_is_no_obstacle(body, declared):
    assert compare(model(body), model(body, declared)).conclusion.code == "identical"


@pytest.mark.parametrize(
    ("body", "declared"),
    [
        (DOUBLES, "float[6] d"),
        ("p = Exp(x) d = Concat<axis=0>(p, p) y = Neg(d)", "float[n] d"),  # No buffer is free in time.
        ("p = Exp(x) e = Neg(p) d = Concat<axis=0>(e, e) y = Neg(x)", "float[n] d"),  # Nothing reads it.
        ("p = Exp(x) e = Softmax(p) d = Concat<axis=0>(e, e) y = Neg(d)", "float[n] d"),  # Softmax works in place.
    ],
)
def test_a_false_declaration_is_not_rejected_where_the_model_runs(body, declared):
    right = model(body, declared)
    assert runs(right, {"x": np.ones(2, np.float32), "z": np.ones(1, np.float32), "c": np.array(True)})
    conclusion = compare(model(body), right).conclusion
    assert conclusion.code == "unresolved"
    assert "axis 0 of 'd'" in conclusion.detail


def test_a_size_that_nothing_shows_is_not_believed():
    body = "u = local.Unknown(x) y = Neg(u)"
    assert compare(model(body, "float[] u"), model(body, "float[n] u")).conclusion.code == "unresolved"
    assert compare(model(body, "float[n] u"), model(body, "float[n] u")).conclusion.code == "identical"


def test_what_the_left_model_declares_too_is_no_obstacle():
    assert (
        compare(model(DOUBLES, "float[n] d"), model(DOUBLES, "float[n] d, float[n] q")).conclusion.code == "identical"
    )


def test_an_assumption_can_make_a_declaration_true():
    assert compare(model(JOINS), model(JOINS, z="n"), assume=["n == k"]).conclusion.code == "identical"


def test_declarations_in_a_branch_count():
    left, right = model(BRANCHES.format("?")), model(BRANCHES.format("2"))
    assert not runs(right, {"x": np.ones(2, np.float32), "z": np.ones(1, np.float32), "c": np.array(True)})
    assert compare(left, right).conclusion.code == "unresolved"
    assert compare(left, right, dims={"n": 1}).conclusion.code == "identical"


@pytest.mark.parametrize(("declared", "is_proven"), [("float[n] d", False), ("float[m] d", True)])
def test_the_kernel_itself_holds_the_declarations(declared, is_proven):
    left, right = load_model(model(DOUBLES)), load_model(model(DOUBLES, declared))
    kernel = Kernel(left, right, Claim(), built_in(), Solver())
    for place in range(len(right.graph.nodes)):
        kernel.apply(Match(left=place, right=place))
    assert (kernel.open_obligations() == []) == is_proven
