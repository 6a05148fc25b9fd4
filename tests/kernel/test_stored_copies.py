"""A fact that two stored tensors are copies is checked by their bits, and only where it reads both."""

import numpy as np
import pytest

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import equal, implies
from onnxproof.algebra.terms import lift, read, var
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


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("changed", range(12))
def test_a_packed_copy_is_compared_in_just_the_columns_that_are_claimed(changed, turned):
    part = np.random.default_rng(1).normal(size=(5, 8)).astype(np.float32)
    packed = np.concatenate([part[:, :3] + 1, part, part[:, :1] + 1], axis=1)
    packed[4, changed] += 1
    a, b = symbols(part, packed.T.copy() if turned else packed)
    row, head, place = var("r", lift(5)), var("h", lift(2)), var("p", lift(4))
    column = 4 * head + place + 2
    index = (column + 3, row) if turned else (row, column + 3)
    claim = implies(place <= 1, equal(read(a, (row, column)), read(b, index)))
    if changed in (5, 6, 9, 10):
        with pytest.raises(Refused, match="differ"):
            check_fact([row, head, place], claim)
    else:
        check_fact([row, head, place], claim)


def test_what_only_looks_like_a_copy_of_columns_is_refused():
    a, b = symbols(SQUARE, np.concatenate([SQUARE, SQUARE[:, :1]], axis=1))
    i, j = axes(a.shape)
    beyond = var("k", lift(4))
    check_fact([i, j], equal(read(a, (i, j)), read(b, (i, j))))
    for variables, claim in [
        ([i, j], equal(read(a, (i, j)), read(b, (i, j + 1)))),
        ([i, j], equal(read(a, (i, j)), read(b, (i, i)))),
        ([i, beyond], equal(read(a, (i, beyond)), read(b, (i, beyond)))),
        ([i], equal(read(a, (i, lift(-1))), read(b, (i, lift(2))))),
        ([i, j], implies(i >= 1, equal(read(a, (i, j)), read(b, (i, j + 1))))),
    ]:
        with pytest.raises(Refused, match="differ"):
            check_fact(variables, claim)
    with pytest.raises(Refused, match="not its own"):
        check_fact([i], equal(read(a, (i, j)), read(b, (i, j))))
