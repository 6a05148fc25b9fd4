"""Large tensors are compared in windows, and only the cones of those are computed."""

import tracemalloc

import numpy as np
import pytest
from refute_samples import model, normal, pair, rejected, run

import onnxproof
from onnxproof.algebra.terms import lift
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.registry import built_in
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import View
from onnxproof.model.load import load_model
from onnxproof.refute.cones import Focus
from onnxproof.refute.local import _behind_the_view
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import Trial
from onnxproof.smt.solver import Solver

WEIGHTS = {"v": normal(0, 4, 3, 3, 3), "w": normal(1, 3, 4, 3, 3)}


def convolutions(size, alpha=0.1):
    body = f"""a = Conv <pads = [1, 1, 1, 1]> (x, v) b = LeakyRelu <alpha = {alpha}> (a)
        c = Conv <pads = [1, 1, 1, 1]> (b, w) y = Add (c, x)"""
    return model(f"(float[1, 3, {size}, {size}] x) => (float[1, 3, {size}, {size}] y)", body, **WEIGHTS)


def runner_of(proto):
    kernel = Kernel(load_model(proto), load_model(proto), Claim(), built_in(), Solver())
    return ReferenceRunner(kernel, Effort(np.inf, lambda: None))


@pytest.mark.parametrize("turn", range(5))
def test_a_window_has_the_values_that_the_runtime_computes_there(turn, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW_ELEMENTS", 800)
    proto, feeds = convolutions(80), {"x": normal(2, 1, 3, 80, 80)}
    runner = runner_of(proto)
    evaluation, y = runner.run(Trial(feeds, focus=Focus(turn))), runner.kernel.left_outputs["y"]
    window = evaluation.window(y, y)
    np.testing.assert_allclose(evaluation.sample(y, window), run(proto, feeds)[0][np.ix_(*window)], 1e-4, 1e-4)
    assert 0 < max(part.array.size for part in evaluation.parts.values()) < 4 * 80 * 80 / 2


def test_a_chain_deeper_than_the_recursion_limit_is_evaluated_in_parts():
    body = " ".join(f"h{n + 1} = Neg (h{n})" for n in range(300))
    runner, x = runner_of(model("(float[400, 400] h0) => (float[400, 400] h300)", body)), normal(0, 400, 400)
    evaluation, y = runner.run(Trial({"h0": x}, focus=Focus())), runner.kernel.left_outputs["h300"]
    window = evaluation.window(y, y)
    assert np.array_equal(evaluation.sample(y, window), x[np.ix_(*window)])


def test_the_index_behind_a_view():
    right = np.arange(2 * 8 * 5).reshape(2, 8, 5)
    split, merged = (2, 2, 5, 4), (2, 8, 5)
    view = View(tuple(map(lift, split)), (0, 1, 3, 2), tuple(map(lift, merged)))
    window = np.ix_([1], [0, 3, 6], [2, 4])
    index = _behind_the_view(runner_of(convolutions(4)).run(Trial({})), view, window, right.shape)
    assert np.array_equal(right[index], right.reshape(split).transpose(view.permutation).reshape(merged)[window])


def test_a_fault_in_a_huge_image_takes_little_memory():
    models = convolutions(4096), convolutions(4096, alpha=0.2)
    tracemalloc.start()
    try:
        result = onnxproof.compare(*models)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.conclusion.detail.startswith("The attribute alpha of LeakyRelu is 0.1 on the left and 0.2")
    assert result.witness.arrays["x"].shape == (1, 3, 4096, 4096)
    assert peak < 4 * 3 * 4096 * 4096


def test_the_element_that_is_named_differs_in_the_runtime():
    signature = "(float[1, 2, 900, 900] x) => (float[1, 2, 900, 900] y)"
    pool = "y = AveragePool <kernel_shape = [2, 2], pads = [0, 0, 1, 1], count_include_pad = {}> (x)"
    left, right = pair(signature, pool.format(0), pool.format(1))
    result = rejected(left, right)
    difference = result.regions[0].proof_details.difference
    assert 899 in difference.index
    for proto, said in ((left, difference.left), (right, difference.right)):
        assert run(proto, result.witness.arrays)[0][difference.index] == pytest.approx(float(said), rel=1e-4)


def test_one_wrong_pixel_of_a_stored_image_is_found():
    bias = np.zeros((800, 800), np.float32) + normal(0, 800)
    changed = bias.copy()
    changed[345, 456] += 1
    signature = "(float[800, 800] x) => (float[800, 800] y)"
    result = rejected(*(model(signature, "y = Add (x, b)", b=b) for b in (bias, changed)))
    assert result.regions[0].proof_details.difference.index == (345, 456)


def test_many_dynamic_axes_make_no_huge_input():
    shape = ", ".join(f"d{n}" for n in range(14))
    bodies = (f"y = Softmax <axis = {axis}> (x)" for axis in (-1, -2))
    assert rejected(*pair(f"(float[{shape}] x) => (float[{shape}] y)", *bodies)).witness.arrays["x"].size == 2


@pytest.mark.parametrize("size", [2**31, 2**61])
def test_nothing_is_allocated_from_a_size_in_the_data(size):
    body = "s = Concat <axis = 0> (n, n) e = Expand (x, s) y = {} (e)"
    models = pair("(float[1] x, int64[1] n) => (float[A, B] y)", body.format("Relu"), body.format("Abs"))
    assert onnxproof.compare(*models, assume=[f"n >= {size}"]).witness is None


def test_an_input_too_large_to_write_is_not_searched():
    models = pair("(float[100000, 100000] x) => (float[100000, 100000] y)", "y = Relu (x)", "y = Abs (x)")
    assert onnxproof.compare(*models).conclusion.code == "structural"
