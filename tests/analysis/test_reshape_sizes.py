"""A target size that may be -1, such as one that went through int32, follows from the number of elements."""

import pytest
from proof_samples import compared, kernel_for

THROUGH_INT32 = (
    "s = Shape <start = 1, end = 2> (x) c = Cast <to = 6> (s) n = Cast <to = 7> (c) "
    "t = Concat <axis = 0> (zero, n, rest) y = Reshape (x, t)"
)
WEIGHTS = {"zero": [0], "rest": [2, 3]}


def test_the_size_is_that_of_the_operand():
    kernel = kernel_for(THROUGH_INT32, THROUGH_INT32, "(float[N, T, 6] x) => (float[] y)", **WEIGHTS)
    assert kernel.left_outputs["y"].shape[:2] == kernel.baseline.inputs["x"].shape[:2]


@pytest.mark.parametrize(("sides", "is_proven"), [((0, 1), True), ((1, 0), False)])
def test_the_given_size_must_still_fit(sides, is_proven):
    bodies = "t = Concat <axis = 0> (n, two) y = Reshape (x, t)", "y = Reshape (x, inferred)"
    signature = "(float[N, 6] x, int64[1] n) => (float[] y)"
    result = compared(*(bodies[side] for side in sides), signature, two=[2], inferred=[-1, 2])
    assert (result.conclusion.code == "proven") == is_proven


def test_next_to_an_empty_axis_the_size_is_the_one_given():
    body = "t = Concat <axis = 0> (zero, n) y = Reshape (x, t)"
    kernel = kernel_for(body, body, "(float[0, 6] x, int64[1] n) => (float[] y)", zero=[0])
    assert not kernel.left_outputs["y"].shape[1].is_const
