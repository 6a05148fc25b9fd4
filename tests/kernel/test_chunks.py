"""A constant fact is evaluated in pieces, which must cover its whole range."""

import numpy as np

from onnxproof.algebra.reductions import first_where
from onnxproof.algebra.terms import lift, var
from onnxproof.kernel.stored import chunks


def test_the_pieces_of_a_long_search_are_small_and_leave_out_no_index():
    i = var("i", lift(5000))
    pieces = [chunk[i] for chunk in chunks([i], [first_where(lift(4096), lambda k: k >= i)], lambda: None)]
    assert max(map(len, pieces)) <= 512
    assert np.array_equal(np.concatenate(pieces), np.arange(5000))
