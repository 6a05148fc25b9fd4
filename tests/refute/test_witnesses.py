"""Each way of finding a counterexample, judged by onnxruntime; and what must not count as one."""

import numpy as np
import pytest
from refute_samples import model, normal, pair, rejected, run

import onnxproof
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.registry import built_in
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.load import load_model
from onnxproof.refute.confirm import confirm, run_trial
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.runs import Trial
from onnxproof.smt.solver import Solver

ROW = "(float[N, 4] x) => (float[N, 4] y)"
IDS = "(int64[batch, seq] ids) => (float[batch, seq, 2] y)"
NORM = "m = ReduceMean (h, last) c = Sub (h, m) q = Mul (c, c) v = ReduceMean (q, last) {} y = Div (c, s)"
WITH_EPSILON, WITHOUT = NORM.format("e = Add (v, epsilon) s = Sqrt (e)"), NORM.format("s = Sqrt (v)")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("y = Identity (x)", "y = Min (x, fifty)"),
        ("y = Identity (x)", "s = Mul (x, x) y = Div (s, x)"),
        ("y = Relu (x)", "l = Log (x) y = Exp (l)"),
        ("y = Round (x)", "h = Add (x, half) y = Floor (h)"),
        ("c = Less (x, fifty) y = Cast <to = 1> (c)", "c = LessOrEqual (x, fifty) y = Cast <to = 1> (c)"),
    ],
    ids=["extreme", "zero", "negative", "halfway", "boundary"],
)
def test_special_values_are_tried(left, right):
    rejected(*pair(ROW, left, right, fifty=50.0, half=0.5))


def test_ties_are_tried():
    bodies = (f"y = ArgMax <axis = 1, select_last_index = {last}> (x)" for last in (0, 1))
    rejected(*pair("(float[N, 4] x) => (int64[N, 1] y)", *bodies))


def test_the_solver_finds_the_one_input_that_meets_an_inner_threshold():
    left = "a = Mul (x, three) y = Add (a, five)"
    right = "a = Mul (x, three) b = Add (a, five) e = Equal (b, magic) y = Where (e, five, b)"
    result = rejected(*pair("(int64[2] x) => (int64[2] y)", left, right, three=3, five=5, magic=370_370_372))
    assert 123_456_789 in result.witness.arrays["x"]


def test_the_embedding_row_that_differs_is_looked_up():
    table = normal(0, 5000, 2)
    changed = table.copy()
    changed[4321, 1] += 0.5
    result = rejected(*(model(IDS, "y = Gather (table, ids)", table=t) for t in (table, changed)))
    assert result.witness.arrays["ids"].tolist() == [[4321]]
    assert "table[4321, 1]" in result.conclusion.detail


def test_a_late_position_is_reached_and_the_witness_is_no_longer():
    body = "n = Shape <end = 1> (x) p = Slice (table, zero, n) y = Add (x, p)"
    table = normal(0, 100, 4)
    changed = table.copy()
    changed[70] = 0
    result = rejected(*(model(ROW, body, table=t, zero=[0]) for t in (table, changed)))
    assert result.witness.arrays["x"].shape == (71, 4)


def test_a_witness_is_shrunk():
    result = rejected(*pair("(float[N, M] x) => (float[N, M] y)", "y = Relu (x)", "y = Abs (x)"))
    assert result.witness.arrays["x"].shape == (1, 1)
    (region,) = result.regions
    difference = region.proof_details.difference
    assert (difference.index, float(difference.left)) == ((0, 0), 0)
    assert float(difference.right) == pytest.approx(-result.witness.arrays["x"].item())


def test_a_witness_meets_the_assumptions():
    left, right = pair(ROW, "y = Relu (x)", "y = Abs (x)")
    witness = rejected(left, right, assume=["x <= -7", "x > -8", "N >= 5"]).witness.arrays["x"]
    assert witness.shape == (5, 4)
    assert ((witness <= -7) & (witness > -8)).all()


def test_a_faint_epsilon_is_lifted_to_an_input():
    first = "p = MatMul (x, w) h = Add (p, b) "
    weights = {"w": normal(0, 4, 4), "b": normal(1, 4), "last": [-1], "epsilon": 1e-11}
    result = rejected(*pair(ROW, first + WITH_EPSILON, first + WITHOUT, **weights))
    assert result.conclusion.detail.startswith("Epsilon is 1e-11 on the left and absent on the right")


def test_a_faint_epsilon_that_no_input_reaches_has_a_witness_at_its_region():
    first = "h = Gather (table, ids) "
    weights = {"table": normal(0, 9, 2), "last": [-1], "epsilon": 1e-12}
    result = onnxproof.compare(*pair(IDS, first + WITH_EPSILON, first + WITHOUT, **weights), suggest=False)
    assert (result.conclusion.code, result.witness.scope) == ("rejected", "region")
    assert 0 < result.witness.arrays["v"].max() < 1e-8


def test_a_rank_that_hangs_on_a_size():
    signature = "(float[N, 1, 4] x) => (int64[R] y)"
    left, right = pair(signature, "t = Squeeze (x) y = Shape (t)", "t = Squeeze (x, one) y = Shape (t)", one=[1])
    assert rejected(left, right).witness.arrays["x"].shape == (1, 1, 4)


DRAWS = "a = RandomUniformLike (x) b = RandomUniformLike (x) d = Sub (a, b) y = Add (x, d)"


def test_merged_draws_are_rejected():
    result = rejected(*pair(ROW, DRAWS, "a = RandomUniformLike (x) d = Sub (a, a) y = Add (x, d)"))
    assert "random in the left model alone" in result.conclusion.detail


def test_a_dropout_in_training_is_not_the_identity():
    result = onnxproof.compare(*pair(ROW, "y = Identity (x)", "y = Dropout (x, r, t)", r=0.5, t=True))
    assert "random in the right model alone" in result.conclusion.detail


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (DRAWS, "a = RandomUniformLike (x) b = RandomUniformLike (x) d = Add (a, b) e = Sub (d, one) y = Add (x, e)"),
        (DRAWS.replace("Like (", "Like <seed = 1.0> ("), "y = Identity (x)"),
        ("y = Relu (x)", "y = acme.Relu (x)"),
        ("u = acme.Positive (x) y = Abs (u)", "y = acme.Positive (x)"),
        ("s = Sigmoid (x) t = Add (s, one) y = Min (t, two)", "s = Sigmoid (x) y = Add (s, one)"),
        ("y = Sin (x)", "h = Mul (x, half) s = Sin (h) c = Cos (h) p = Mul (s, c) y = Mul (p, two)"),
        ("a = Add (x, large) y = Sub (a, large)", "y = Identity (x)"),
        (
            "a = Mul (x, zero) r = Div (one, a) y = Abs (r)",
            "a = Mul (x, zero) n = Neg (a) r = Div (one, n) y = Abs (r)",
        ),
    ],
    ids=["same-law", "same-seed", "opaque", "opaque-input", "excluded", "true-identity", "rounding", "sign-of-zero"],
)
def test_these_are_no_counterexamples(left, right):
    models = pair(ROW, left, right, zero=0.0, half=0.5, one=1.0, two=2.0, large=1e8)
    assert onnxproof.compare(*models, suggest=False).conclusion.code != "rejected"


@pytest.mark.parametrize(
    "node",
    [
        "Softmax <axis = {}> (x)",
        "Concat <axis = {}> (x, x)",
        "Gather <axis = {}> (x, first)",
        "LayerNormalization <axis = {}> (x, scale)",
        "ReduceMax (x, axes{})",
        "Slice (x, first, axes1, axes{})",
    ],
)
def test_a_node_that_names_a_missing_axis_fails(node):
    weights = {"first": [0], "axes1": [1], "axes2": [2], "scale": [1.0] * 4}
    valid, invalid = pair("(float[N, 4] x) => (float[] y)", *(f"y = {node.format(axis)}" for axis in (1, 2)), **weights)
    assert onnxproof.compare(valid, invalid).conclusion.code == "rejected"
    assert onnxproof.compare(invalid, valid).conclusion.code != "rejected"


def assert_seen_but_not_confirmed(models, x):
    kernel = Kernel(*map(load_model, models), Claim(), built_in(), Solver())
    runner = DifferentialRunner(kernel, Effort(np.inf, lambda: None))
    candidate = run_trial(runner, Trial({"x": np.float32(x)}))
    assert candidate.tolerance_ratio >= 1
    assert confirm(runner, candidate) is None


@pytest.mark.parametrize("fill", [-3000.0, 100.0], ids=["underflow", "saturation"])
@pytest.mark.parametrize("seed", range(8))
def test_a_ranking_of_values_that_only_rounding_makes_equal_is_no_counterexample(fill, seed):
    signature = "(float[1, 3] x) => (int64[1, 1] y)"
    middle = "v, i = TopK ({}, three) y = Gather <axis = 1> (i, one)"
    left = f"s = Sigmoid (x) {middle.format('s')}"
    # Each place in the graph draws other perturbations. Were they few, the middle of three would stay put for one.
    padding = " ".join(f"p{n} = Neg (x)" for n in range(seed))
    models = pair(signature, f"{padding} {left}", middle.format("x"), three=[3], one=[1])
    assert_seen_but_not_confirmed(models, [[fill + 2, fill + 3, fill + 1]])


@pytest.mark.parametrize(
    ("left", "right", "x"),
    [
        ("d = Div (x, three) m = Mul (d, three) c = Equal (m, x)", "c = Equal (x, x)", 0.104900114),
        ("a = Pow (x, eight) b = Pow (a, eight) c = Greater (b, zero)", "a = Abs (x) c = Greater (a, zero)", 1e-10),
    ],
    ids=["rounding", "underflow"],
)
def test_a_truth_value_that_only_float64_changes_is_no_counterexample(left, right, x):
    bodies = (f"{side} y = Cast <to = 1> (c)" for side in (left, right))
    assert_seen_but_not_confirmed(pair("(float[1] x) => (float[1] y)", *bodies, three=3.0, eight=8.0, zero=0.0), [x])


def test_a_nan_that_a_runtime_may_pass_over_is_no_witness():
    left = "l = Log (x) e = Exp (l) m = ReduceMax (e, last) y = Sub (x, m)"
    right = "m = ReduceMax (x, last) y = Sub (x, m)"
    witness = rejected(*pair(ROW, left, right, last=[1])).witness.arrays["x"]
    assert np.all(witness < 0)


def test_an_input_on_which_the_left_model_fails_is_no_counterexample():
    signature = "(int64[3] i) => (float[3] y)"
    table = normal(0, 4)
    left = model(signature, "y = Gather (table, i)", table=table)
    right = model(signature, "c = Min (i, three) y = Gather (table, c)", table=table, three=3)
    assert run(right, {"i": np.array([9, 0, 0])})
    assert onnxproof.compare(left, right).conclusion.code != "rejected"


def test_the_same_pair_gives_the_same_witness():
    models = pair(ROW, "y = Softmax <axis = 1> (x)", "y = Softmax <axis = 0> (x)")
    first, second = (rejected(*models) for _ in range(2))
    assert first.conclusion == second.conclusion
    assert np.array_equal(first.witness.arrays["x"], second.witness.arrays["x"])
