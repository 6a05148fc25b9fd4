"""numpy must round as the constructors do. A stored fact on which they differ would be a contradiction."""

from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.scalars import apply, equal, ite
from onnxproof.algebra.terms import FALSE, const, lift, var
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.stored import check_fact

K = var("k", lift(2))
TINY = Fraction(1, 2**149)


def real(number):
    return const(Fraction(number), "real")


def rounded(operation, a, b, dtype="float32"):
    """The first operand is chosen by an index, so that nothing is folded until that is given."""
    first = ite(K <= 0, real(a), real(0))
    result = {"add": first + real(b), "mul": first * real(b), "div": first * apply("inv", real(b))}[operation]
    return apply(f"round_{dtype}", result)


def is_accepted_though_false(term, bound):
    for claim in (term <= bound, ~(term <= bound) | (K >= 1)):
        with suppress(Refused):
            check_fact([K], claim)
            if substitute(claim, {K: lift(0)}) is FALSE:
                return True
    return False


@pytest.mark.parametrize(
    ("term", "bound"),
    [
        (rounded("add", TINY / 2, TINY / 2**101), 0),
        (rounded("div", 3 * 49, 49 * 2**150), TINY),
        (rounded("div", 3 * 49 * TINY, 2 * 49), TINY),
        (rounded("add", 1 + Fraction(1, 2**8) + Fraction(1, 2**30), 0, "bfloat16"), 1),
    ],
)
def test_a_result_near_a_tie(term, bound):
    assert not is_accepted_though_false(term, real(bound))


singles = st.builds(
    lambda m, e: m * Fraction(2) ** e, st.integers(1, 200), st.sampled_from([-149, -148, -140, -1, 0, 1])
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(["add", "mul", "div"]), singles, singles)
def test_one_operation_on_float32_numbers_is_evaluated_as_that_type_computes_it(operation, a, b):
    with np.errstate(all="ignore"):
        result = {"add": np.add, "mul": np.multiply, "div": np.divide}[operation](np.float32(a), np.float32(b))
    if np.isfinite(result):
        check_fact([K], equal(rounded(operation, a, b), real(float(result))) | (K >= 1))
