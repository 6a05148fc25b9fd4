"""A constant is checked as one, however it comes to be rounded."""

import numpy as np
import pytest
from conversion_samples import FULL, HALF, ROWS, W, code, pair, refusal

FIXED = ROWS.replace("N", "2")


@pytest.mark.parametrize(
    ("shaped", "signature"),
    [
        ("e = Expand(v, n)", ROWS),
        ("c = Expand(v, n) e = Transpose<perm = [0, 1]>(c)", ROWS),
        ("c = Expand(v, n) e = Neg(c)", FIXED),
    ],
)
@pytest.mark.parametrize(("step", "expected"), [(0.03, "faithful"), (10.0, "rejected")])
def test_a_constant_in_the_shape_of_an_input(shaped, signature, step, expected):
    left, right = f"n = Shape(x) {shaped} y = Mul(x, e)", f"n = Shape(x) {shaped} {pair('e', 'd')} y = Mul(x, d)"
    assert code(left, right, signature, v=W[0], s=step, z=np.int8(0)) == expected


@pytest.mark.parametrize(("number", "expected"), [(1000.1, "faithful"), (1e6, "rejected")])
def test_a_filling_that_is_cast(number, expected):
    filled = f"n = Shape(x) c = ConstantOfShape<value = float[1] {{{number}}}>(n)"
    assert code(f"{filled} y = Add(x, c)", f"{filled} h = {HALF}(c) d = {FULL}(h) y = Add(x, d)") == expected


def test_no_code_stands_for_nan():
    given = {"v": np.array([np.nan] + [1] * 7, "f"), "s": 0.01, "z": np.int8(0)}
    assert "in place of NaN" in refusal("y = Add(x, v)", f"{pair('v', 'd')} y = Add(x, d)", **given)


@pytest.mark.parametrize(("scale", "expected"), [(8000, "faithful"), (10000, "rejected")])
def test_four_bit_weights_stay_finite_in_float16(scale, expected):
    right = f"""h = {HALF}(x) p = com.microsoft.MatMulNBits<K = 16, N = 1, bits = 4, block_size = 16>(h, packed, scale)
        y = {FULL}(p)"""
    given = {
        "V": np.full((16, 1), -8 * scale, "f"),
        "packed": np.zeros((1, 1, 8), np.uint8),
        "scale": np.array([scale], "e"),
    }
    assert code("y = MatMul(x, V)", right, "(float[N, 16] x) => (float[N, 1] y)", **given) == expected


@pytest.mark.parametrize(("bias", "expected"), [(0.01, "faithful"), (0.5, "rejected")])
def test_the_step_before_a_norm_does_not_excuse_its_bias(bias, expected):
    right = f"""{pair("x", "a")} g = DequantizeLinear(ones, one) b = DequantizeLinear(zeros, s)
        y = LayerNormalization(a, g, b)"""
    given = {"ones": np.ones(8, np.int8), "zeros": np.zeros(8, np.int32), "one": 1.0, "s": 8.0, "z": np.int8(0)}
    left = "y = LayerNormalization(x, G, B)"
    assert code(left, right, G=np.ones(8, "f"), B=np.full(8, bias, "f"), **given) == expected
