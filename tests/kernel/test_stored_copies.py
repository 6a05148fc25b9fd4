"""A fact that two stored tensors are copies is checked by their bits, and only if it reads both in full."""

import numpy as np
import pytest

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import read
from onnxproof.analysis.constants import Constants
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.stored import check_fact
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Weight

SQUARE = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)


def symbols(*arrays):
    constants = Constants()
    weights = [Weight.of(DType.FLOAT32, array) for array in arrays]
    values = [constants.use(Origin.of_node("left", place), "w", weight) for place, weight in enumerate(weights)]
    return [value.element[0].data for value in values]


def test_the_order_of_the_axes_counts():
    a, same, turned = symbols(SQUARE, SQUARE.copy(), SQUARE.T.copy())
    i, j = axes(a.shape)
    check_fact([i, j], equal(read(a, (i, j)), read(turned, (j, i))))
    for other in (read(same, (j, i)), read(turned, (i, j)), read(same, (i, i))):
        with pytest.raises(Refused, match="differ"):
            check_fact([i, j], equal(read(a, (i, j)), other))


def test_one_element_counts():
    a, other = symbols(SQUARE, SQUARE.T + np.float32(np.arange(9).reshape(3, 3) == 5))
    i, j = axes(a.shape)
    with pytest.raises(Refused, match=r"index \[2, 1\]"):
        check_fact([i, j], equal(read(a, (i, j)), read(other, (j, i))))
