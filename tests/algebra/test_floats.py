"""The kinds of floats follow IEEE 754, as numpy computes it."""

import operator
from itertools import product

import numpy as np
import pytest

from onnxproof.algebra import floats
from onnxproof.algebra.evaluation import Evaluator

NUMBERS = [np.nan, -np.inf, -2.5, -1.0, 0.0, 0.5, 3.0, np.inf]
ARITHMETIC = [(op, op) for op in (operator.add, operator.sub, operator.mul, operator.truediv)]
COMPARISONS = [(operator.lt, operator.lt), (operator.le, operator.le), (floats.equals, operator.eq)]
FUNCTIONS = ["sqrt", "exp", "log", "sin", "cos", "atan", "asin", "tanh", "absolute", "reciprocal"]


def value(x):
    real, *flags = map(Evaluator(None), x.parts)
    return float(np.select(flags, [np.nan, np.inf, -np.inf], real))


@pytest.mark.parametrize(("ours", "numpys"), [*ARITHMETIC, (floats.maximum, np.maximum), (floats.minimum, np.minimum)])
def test_arithmetic(ours, numpys):
    for a, b in product(NUMBERS, repeat=2):
        with np.errstate(all="ignore"):
            expected = numpys(np.float64(a), np.float64(b))
        np.testing.assert_allclose(value(ours(floats.as_float(a), floats.as_float(b))), expected, err_msg=f"{a} {b}")


@pytest.mark.parametrize(("ours", "pythons"), COMPARISONS)
def test_comparisons(ours, pythons):
    for a, b in product(NUMBERS, repeat=2):
        assert ours(floats.as_float(a), floats.as_float(b)).data is pythons(a, b), (a, b)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(np.array(NUMBERS))
    np.testing.assert_allclose([value(getattr(floats, name)(floats.as_float(x))) for x in NUMBERS], expected)


def test_what_is_proven_takes_nan_for_itself_and_tells_all_else_apart():
    for (i, a), (j, b) in product(enumerate(NUMBERS), repeat=2):
        assert floats.same(floats.as_float(a), floats.as_float(b)).data is (i == j)
