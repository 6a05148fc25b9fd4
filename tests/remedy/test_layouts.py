import numpy as np
import pytest
from onnx import TensorProto, helper
from refute_samples import model, normal, run

from onnxproof import Boundary, Rearrangement
from onnxproof.model.scopes import FreshNames
from onnxproof.remedy.layouts import Converter

SIZES = {"n": 2, "m": 3, "n·m": 6}
WAYS = [
    Rearrangement(("n", 4, 5), ("n", 4, 5), (2, 0, 1), (5, "n", 4), (5, "n", 4)),
    Rearrangement(("n·m", 4), ("n", "m", 4), (0, 1, 2), ("n", "m", 4), ("n", "m", 4)),
    Rearrangement(("n", 8, "m"), ("n", 2, "m", 4), (0, 1, 3, 2), ("n", 8, "m"), ("n", 8, "m")),
]


def converter():
    target = model("(float[n, m] other, float[] right) => (float[n, m] unused)", "unused = Neg (other)")
    target.graph.input[1].type.tensor_type.ClearField("shape")
    return Converter(target, FreshNames([]))


@pytest.mark.parametrize("way", WAYS)
def test_a_conversion_does_what_the_rearrangement_says_and_can_be_undone(way):
    made, pair = converter(), Boundary("exit", "left", "right", "rearranged", way)
    there = made.to_left(pair, "right")
    names = there, made.to_right(pair, there)
    graph = made.target.graph
    graph.node.extend(made.nodes)
    graph.initializer.extend(made.constants)
    graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    shape, split, merged = ([SIZES.get(n, n) for n in one] for one in (way.right_shape, way.split, way.merged))
    right = normal(0, *shape)
    _, left, again = run(made.target, {"other": normal(1, 2, 3), "right": right})
    np.testing.assert_array_equal(left, right.reshape(split).transpose(way.permutation).reshape(merged))
    np.testing.assert_array_equal(again, right)


@pytest.mark.parametrize(
    "way",
    [
        None,  # A layout that is only described.
        Rearrangement(("a·b",), ("a", "b"), (0, 1), ("a", "b"), ("a", "b")),  # No input has these sizes.
        Rearrangement((8,), (8,), (0,), (8,), (6,)),  # Padding.
    ],
)
def test_a_layout_that_cannot_be_converted_is_no_place_to_cut(way):
    assert not converter().can_convert(Boundary("exit", "left", "right", "rearranged", way))
