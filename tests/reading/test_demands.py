"""A node on codes is read only where onnxruntime runs it as it does the float operator."""

import numpy as np
import onnx
import pytest
from conversion_samples import ROWS, code, models, verdict

from onnxproof import compare

GRID = {"s": 0.1, "z": np.uint8(128)}


def on_codes(middle, scale="s"):
    return f"q = QuantizeLinear(x, s, z) p = {middle} y = DequantizeLinear(p, {scale}, z)"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Sigmoid(x)", "QLinearSigmoid(q, s, z, s, {})"),
        ("Sigmoid(x)", "QLinearSigmoid(q, s, {}, s, z)"),
        ("LeakyRelu(x)", "QLinearLeakyRelu(q, s, z, s, {})"),
        ("Add(x, x)", "QLinearAdd(q, s, z, q, s, {}, s, z)"),
        ("Mul(x, x)", "QLinearMul(q, s, z, q, s, z, s, {})"),
        ("Concat<axis = 0>(x, x)", "QLinearConcat<axis = 0>(s, z, q, s, {}, q, s, z)"),
    ],
)
@pytest.mark.parametrize("zero", ["z", '""'])
def test_no_zero_point_is_omitted(left, right, zero):
    right = on_codes(f"com.microsoft.{right.format(zero)}")
    assert verdict(f"y = {left}", right, "(float[N, 8] x) => (float[] y)", s=0.1, z=np.int8(0)).holds == (zero == "z")


@pytest.mark.parametrize("is_input", [False, True])
def test_the_scales_of_a_choice_are_plain_initializers(is_input):
    right = on_codes("com.microsoft.QLinearWhere(c, q, s, z, q, same, z, s, z)")
    left, right = models("y = Where(c, x, x)", right, c=np.arange(8) < 4, same=0.1, **GRID)
    if is_input:
        right.graph.input.append(onnx.helper.make_tensor_value_info("same", onnx.TensorProto.FLOAT, []))
    assert compare(left, right, faithful=True).holds != is_input


@pytest.mark.parametrize(("step", "expected"), [(1 / 256, "faithful"), (1.01, "unresolved"), (2.0**-21, "unresolved")])
def test_a_softmax_has_a_step_with_which_it_is_one(step, expected):
    right = on_codes("com.microsoft.QLinearSoftmax<opset = 21>(q, s, z, step, z)", "step")
    assert code("y = Softmax(x)", right, ROWS, step=step, **GRID) == expected


@pytest.mark.parametrize(("step", "expected"), [(1e-3, "faithful"), (1e-7, "unresolved"), (16.0, "unresolved")])
def test_the_scales_of_an_average_are_not_far_apart(step, expected):
    right = on_codes("com.microsoft.QLinearAveragePool<kernel_shape = [2]>(q, s, z, step, z)", "step")
    left, signature = "y = AveragePool<kernel_shape = [2]>(x)", "(float[N, 3, 2] x) => (float[N, 3, 1] y)"
    assert code(left, right, signature, step=step, s=1e-3, z=np.uint8(128)) == expected


def test_the_sum_of_an_image_fits_int32():
    left, right = "y = GlobalAveragePool(x)", on_codes("com.microsoft.QLinearGlobalAveragePool(q, s, z, s, z)")
    signature = "(float[N, 3, {}] x) => (float[N, 3, 1, 1] y)"
    assert code(left, right, signature.format("2048, 4096"), **GRID) == "faithful"
    assert code(left, right, signature.format("2049, 4096"), **GRID) == "unresolved"
    result = verdict(left, right, signature.format("H, W"), **GRID)
    assert result.suggestions == ("--assume 'H <= 2896' --assume 'W <= 2896'",)
    assert code(left, right, signature.format("H, W"), assume=["H <= 2896", "W <= 2896"], **GRID) == "faithful"


@pytest.mark.parametrize(("size", "expected"), [(3, "faithful"), (2, "unresolved")])
def test_a_window_that_counts_its_padding_fits_the_image(size, expected):
    window = "<kernel_shape = [3], strides = [2], count_include_pad = 1>"
    right = on_codes(f"com.microsoft.QLinearAveragePool{window}(q, s, z, s, z)")
    assert code(f"y = AveragePool{window}(x)", right, f"(float[N, 3, {size}] x) => (float[] y)", **GRID) == expected


@pytest.mark.parametrize(("size", "expected"), [(3, "faithful"), (2, "unresolved")])
@pytest.mark.parametrize("padding", ["pads = [1, 1]", 'auto_pad = "SAME_LOWER"', 'auto_pad = "SAME_UPPER"'])
def test_a_window_of_codes_is_not_all_padding(padding, size, expected):
    pool = f"MaxPool<kernel_shape = [2], dilations = [3], {padding}>"
    assert code(f"y = {pool}(x)", on_codes(f"{pool}(q)"), f"(float[N, 3, {size}] x) => (float[] y)", **GRID) == expected


@pytest.mark.parametrize(("size", "expected"), [(1, "faithful"), (0, "unresolved")])
def test_a_maximum_of_codes_is_not_of_none(size, expected):
    signature = f"(float[N, {size}] x) => (float[] y)"
    assert code("y = ReduceMax(x)", on_codes("ReduceMax(q)"), signature, **GRID) == expected
