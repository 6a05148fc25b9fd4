"""The blocked layouts, element for element, under this machine's block size."""

import numpy as np
import pytest
from operator_cases import case, check, fed, floats, stored
from operator_cases.blocked import NCHWC, block_size
from proof_samples import model
from random_operands import maybe, normal, pick, size, sizes, window

from onnxproof import compare
from onnxproof.analysis.context import AnalysisContext
from onnxproof.conformance import evaluate

BLOCK = block_size()
DRAWS = 12
pytestmark = pytest.mark.skipif(BLOCK is None, reason="onnxruntime has no NCHWc kernels for this processor")


def assume_block_size(monkeypatch, block):
    monkeypatch.setattr(
        evaluate, "AnalysisContext", lambda registry, facts, *_, **__: AnalysisContext(registry, facts, block)
    )


def image(rng, channels, least=1):
    return fed(normal(rng, size(rng, 1, 2), channels, *sizes(rng, 2, least, 6)), dynamic=(0, 2, 3))


def reorder_input(rng):
    channels, last = pick(rng, 4, 6, BLOCK, BLOCK + 4), size(rng, 0, 1)
    x = fed(normal(rng, 2, 3, 2, channels), dynamic=(0, 1, 2)) if last else image(rng, channels)
    return case("ReorderInput", x, channels_last=last, **NCHWC)


def reorder_output(rng):
    channels = pick(rng, 3, BLOCK + 1, 2 * BLOCK)
    return case("ReorderOutput", image(rng, 2 * BLOCK), channels=channels, channels_last=size(rng, 0, 1), **NCHWC)


def conv(rng):
    depth, group = pick(rng, (3, 1), (1, 1), (BLOCK, 1), (2 * BLOCK, 1), (BLOCK, 2), (1, 2 * BLOCK))
    w = stored(normal(rng, 2 * BLOCK, depth, *pick(rng, [1, 1], sizes(rng, 2), sizes(rng, 2))) / 4)
    bias, activation = maybe(rng, normal(rng, 2 * BLOCK)), pick(rng, None, "Relu", "Sigmoid")
    x = image(rng, depth * group, 3)
    return case("Conv", x, w, bias, group=group, activation=activation, **window(rng, 2), **NCHWC)


def pool(rng):
    """The window always fits: with an empty result, onnxruntime ends the process."""
    op_type, attributes = pick(rng, ("MaxPool", {}), *(("AveragePool", {"count_include_pad": n}) for n in (0, 1)))
    attributes |= {"kernel_shape": sizes(rng, 2, 2, 3), "ceil_mode": size(rng, 0, 1), **window(rng, 2)}
    return case(op_type, image(rng, 2 * BLOCK, 5), **attributes, **NCHWC)


def global_pool(rng):
    return case(pick(rng, "GlobalMaxPool", "GlobalAveragePool"), image(rng, 2 * BLOCK), **NCHWC)


def upsample(rng):
    mode, coordinates = pick(
        rng, ("nearest", None), *(("linear", name) for name in (None, "align_corners", "half_pixel"))
    )
    attributes = {"scales": [1, 1, *sizes(rng, 2)], "mode": mode, "coordinate_transformation_mode": coordinates}
    return case("Upsample", image(rng, 2 * BLOCK), **attributes, **NCHWC)


@pytest.mark.parametrize("generator", [reorder_input, reorder_output, conv, pool, global_pool, upsample])
def test_agrees_with_onnxruntime(generator, monkeypatch):
    assume_block_size(monkeypatch, BLOCK)
    outcomes = [check(generator(np.random.default_rng(seed)), may_fail=True) for seed in range(DRAWS)]
    assert outcomes.count("ran") >= DRAWS // 3


def test_another_block_size_gives_other_values(monkeypatch):
    assume_block_size(monkeypatch, BLOCK // 2)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        check(case("ReorderInput", fed(floats(1, BLOCK, 2, 2), dynamic=()), **NCHWC))


@pytest.mark.parametrize(
    ("image_shape", "pool", "code"),
    [
        ("3, 3", "GlobalMaxPool", "proven"),
        ("4, W", "MaxPool<kernel_shape=[2, 2]>", "proven"),
        ("H, 4", "MaxPool<kernel_shape=[2, 2]>", "rejected"),
    ],
)
def test_a_pool_in_blocks_may_give_the_output(image_shape, pool, code, tmp_path):
    import onnxruntime

    filters = np.random.default_rng(0).standard_normal((BLOCK, BLOCK, 1, 1)).astype("f")
    left = model(
        f"(float[1, {BLOCK}, {image_shape}] x) => (float[?,?,?,?] y)", f"c = Conv(x, w) y = {pool}(c)", w=filters
    )
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "blocked.onnx"), 4
    onnxruntime.InferenceSession(left.SerializeToString(), options, ["CPUExecutionProvider"])
    assert compare(left, tmp_path / "blocked.onnx", suggest=False).conclusion.code == code
