"""A bias that is the whole result of its node is excused by no sum and no step."""

import numpy as np
import pytest
from conversion_samples import FULL, W, code, pair, quantised


@pytest.mark.parametrize(
    ("norm", "one", "several"),
    [
        ("LayerNormalization(x, g, b)", "2, 1", "1, 2"),
        ("LayerNormalization<axis = 1>(x, g, b)", "2, 1, 1", "2, 3, 1"),
        ("InstanceNormalization(x, g, b)", "2, 1, 1", "2, 1, 3"),
        ("GroupNormalization<num_groups = 1>(x, g, b)", "2, 1, 1", "2, 1, 3"),
    ],
)
def test_a_norm_of_one_element_does_not_hide_its_bias(norm, one, several):
    given = {"g": np.ones(1, "f"), "B": np.array([0.9999], "f"), "h": np.ones(1, "e")}
    left, right = (f"b = {bias} n = {norm} y = Floor(n)" for bias in ("Identity(B)", f"{FULL}(h)"))
    found = [code(left, right, f"(float[{shape}] x) => (y)", **given) for shape in (one, several)]
    assert found == ["rejected", "faithful"]


@pytest.mark.parametrize(
    "product",
    [
        "w = DequantizeLinear<axis = 1>(q, t) b = DequantizeLinear<axis = 0>(c, u) y = Gemm(a, w, b)",
        "y = com.microsoft.QGemm(a_q, s, z, q, t, zeros, c)",
    ],
)
@pytest.mark.parametrize(("dead", "axis"), [(slice(None), None), (slice(None), 1), (slice(1), 1)])
@pytest.mark.parametrize("gain", [0.01, 1.0])
@pytest.mark.parametrize(("step", "expected"), [(0.03, "faithful"), (0.5, "rejected")])
def test_a_weight_of_zeros_does_not_erase_its_bias(product, dead, axis, gain, step, expected):
    weight, bias = W * np.float32(gain), np.linspace(0.2, -0.1, 8, dtype="f")
    codes, scale = quantised(weight, axis)
    weight[:, dead] = codes[:, dead] = 0
    scale = np.where(codes.any(None if axis is None else 0), scale, 1).astype("f")
    given = {"V": weight, "B": bias, "q": codes, "t": scale, "zeros": np.zeros(scale.shape, np.int8)}
    given |= {"s": step, "z": np.int8(0), "u": scale * np.float32(step), "c": np.rint(bias / scale / step).astype("i")}
    assert code("y = Gemm(x, V, B)", f"{pair('x', 'a')} {product}", **given) == expected
