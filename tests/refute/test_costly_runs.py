"""A run costs little enough, and the inputs come early enough, for a witness to be found within the limits."""

import numpy as np
import pytest
from refute_samples import model, normal, pair, rejected, run

from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.registry import built_in
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.load import load_model
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import Trial
from onnxproof.smt.solver import Solver

IMAGE = "(float[1, 8, 32, 32] x) => (float[1, 8, 28, 28] y)"


def work_of(proto, **feeds):
    """Of one run, which must agree with onnxruntime."""
    kernel = Kernel(load_model(proto), load_model(proto), Claim(), built_in(), Solver())
    runner = ReferenceRunner(kernel, Effort(np.inf, lambda: None))
    computed = runner.run(Trial(feeds)).value(kernel.left_outputs["y"])
    np.testing.assert_allclose(computed, run(proto, feeds)[0], rtol=1e-3, atol=1e-3)
    return runner.effort.spent


@pytest.mark.parametrize("rows", [1, 3])
def test_a_scatter_finds_the_last_update_of_each_place(rows):
    signature = f"(float[{rows}, 9] x, int64[{rows}, 6] i, float[{rows}, 6] u) => (float[{rows}, 9] y)"
    proto = model(signature, "y = ScatterElements <axis = 1> (x, i, u)")
    places = np.array([[7, 2, -2, 2, 1, 4], [0, 8, 8, 3, -9, 5], [1, 1, 1, 1, 1, 1]])
    work_of(proto, x=normal(0, rows, 9), i=places[:rows], u=normal(1, rows, 6))


def test_a_scatter_does_not_compare_each_place_with_each_index():
    signature = "(float[20000] x, int64[1000] i, float[1000] u) => (float[20000] y)"
    proto = model(signature, "y = ScatterElements (x, i, u)")
    assert work_of(proto, x=normal(0, 20000), i=np.arange(1000) * 17, u=normal(1, 1000)) < 2000


def test_no_infinity_is_searched_for_where_the_operands_have_none():
    x, w = np.abs(normal(0, 1, 8, 32, 32)), normal(1, 8, 8, 5, 5)
    finite, unsure = (model(IMAGE, f"a = {function} (x) y = Conv (a, w)", w=w) for function in ("Tanh", "Log"))
    assert work_of(unsure, x=x) < 2 * work_of(finite, x=x)
    x[0, 1, 9, 9], x[0, 2, 11, 11], x[0, 3, 25, 25] = 0, 0, -1
    work_of(unsure, x=x)


def test_a_clear_gap_is_confirmed_though_its_input_took_most_of_the_work(monkeypatch):
    bodies = (f"a = LeakyRelu <alpha = {alpha}> (x) y = Conv (a, w)" for alpha in (0.1, 0.2))
    left, right = pair(IMAGE, *bodies, w=normal(1, 8, 8, 5, 5))
    monkeypatch.setattr(limits, "WORK_TO_SEARCH", 3 * work_of(left, x=normal(0, 1, 8, 32, 32)))
    rejected(left, right)


def test_with_large_tensors_an_epsilon_is_tried_on_a_quiet_input_first(monkeypatch):
    for name, value in {"LARGE_TENSOR": 100, "FIRST_TRIALS": 1, "FURTHER_TRIALS": 1}.items():
        monkeypatch.setattr(limits, name, value)
    power = "s = Conv (x, w) q = Mul (s, s) p = ReduceMean (q, channels) "
    left, right = power + "a = Add (p, epsilon) y = Log (a)", power + "y = Log (p)"
    signature = "(float[1, 8, 32, 32] x) => (float[1, 1, 28, 28] y)"
    rejected(*pair(signature, left, right, w=normal(1, 8, 8, 5, 5), channels=[1], epsilon=1e-8))
