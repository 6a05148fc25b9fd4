import numpy as np
import pytest

from onnxproof.goals.closeness import relative_error
from onnxproof.goals.limits import CLOSE

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1, 2, 3], [1.001, 2, 3], True),
        ([1, 2, 3], [1.01, 2, 3], False),
        ([1, 2, 0], [1, 2, 1e-4], True),
        ([1, 2, -1e30], [1.1, 2, -1e30], False),
        ([1, NAN, -INF], [1, NAN, -INF], True),
        ([1, 2, -INF], [1, 2, INF], False),
        ([1, 2, NAN], [1, 2, 3], False),
        ([1, 2, 3], [1, 2, INF], False),
    ],
)
def test_an_error_counts_beside_the_element_and_a_typical_one(a, b, expected):
    assert (relative_error(np.array(a, float), np.array(b, float)) <= CLOSE) is expected


def test_a_missing_sample_is_close_to_nothing():
    assert relative_error(None, np.ones(2)) == INF
