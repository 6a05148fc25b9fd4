"""Each allowance for a stored constant, with a value just inside it and one just outside."""

import ml_dtypes
import numpy as np
import pytest

from onnxproof.model.dtypes import DType
from onnxproof.reading.allowance import Numbers, measure

TINY = 2.0**-24


def half(stored, exact, dtype=DType.FLOAT16):
    return measure(Numbers(dtype, np.array([3, stored], dtype.numpy)), np.array([3, exact], np.float64))


def coded(code, exact, *, dtype=DType.INT8, scale=0.01, largest=1.0, **more):
    held = np.array([round(largest / scale), code])
    return measure(Numbers(dtype, held, np.array(scale), **more), np.array([held[0] * scale, exact]))


@pytest.mark.parametrize(
    ("stored", "exact", "passes"),
    [
        (1, 1 + 2**-11, True),  # A tie goes either way.
        (1 + 2**-10, 1 + 2**-11, True),
        (1, 1 + 2**-11 + 2**-20, False),
        (1, 1 - 2**-12, True),  # Below a power of two, the spacing is half as wide.
        (1, 1 - 2**-12 - 2**-20, False),
        (1 - 2**-11, 1, False),
        (5 * TINY, 5.5 * TINY, True),
        (5 * TINY, 5.6 * TINY, False),
        (0, 0.5 * TINY, True),
        (0, 0.6 * TINY, False),
        (65504, 65519, True),
        (65504, 65521, False),
        (np.inf, 65521, False),
        (-65504, -np.inf, False),
        (-np.inf, -np.inf, True),
        (np.inf, -np.inf, False),
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.nan, np.nan, True),
    ],
)
def test_a_narrow_float_is_within_half_an_ulp(stored, exact, passes):
    assert (half(stored, exact).offence is None) == passes


def test_bfloat16_has_its_own_spacing():
    assert half(1, 1 + 2**-8, DType.BFLOAT16).offence is None
    assert half(1, 1 + 2**-8 + 2**-16, DType.BFLOAT16).offence is not None


def test_whatever_numpy_rounds_passes_and_its_neighbour_does_not():
    exact = (np.random.default_rng(0).standard_normal(70_000) * 10.0 ** np.linspace(-3, 3, 70_000)).astype("f")
    for dtype, kind in ((DType.FLOAT16, np.float16), (DType.BFLOAT16, ml_dtypes.bfloat16)):
        held = exact.astype(kind)
        assert measure(Numbers(dtype, held), exact).offence is None
        held.view(np.uint16)[69_000] += 2
        found = measure(Numbers(dtype, held), exact)
        assert (found.offences, found.offence.index) == (1, (69_000,))


@pytest.mark.parametrize(
    ("stored", "exact", "passes"),
    [(TINY, 1e-12, True), (2 * TINY, 1e-12, True), (3 * TINY, 1e-12, False), (-TINY, 1e-12, False), (TINY, 0, False)],
)
def test_only_a_tiny_number_is_raised(stored, exact, passes):
    found = half(stored, exact)
    assert (found.offence is None, found.raised) == (passes, int(passes))


def test_elements_may_underflow_but_not_all_of_them():
    assert half(0, 1e-9).flushed == 1
    assert measure(Numbers(DType.FLOAT16, np.zeros((), np.float16)), np.array(1e-9)).offence.exact == 1e-9
    assert measure(Numbers(DType.FLOAT16, np.zeros(2, np.float16)), np.zeros(2)).offence is None


@pytest.mark.parametrize(
    ("code", "exact", "passes", "clipped"),
    [
        (50, 0.505, True, 0),
        (50, 0.50501, False, 0),
        (127, 1.28, True, 1),
        (127, 1.2801, False, 0),
        (-128, -1.29, True, 1),
        (127, 1.263, False, 0),  # The last code earns nothing on the side where there is a nearer one.
        (126, 1.268, False, 0),
        (50, np.inf, False, 0),
        (50, np.nan, False, 0),
    ],
)
def test_a_code_is_within_half_a_step(code, exact, passes, clipped):
    found = coded(code, exact)
    assert (found.offence is None, found.clipped) == (passes, clipped)


@pytest.mark.parametrize(("dtype", "cap"), [(DType.INT8, 1 / 64), (DType.INT16, 1 / 64), (DType.INT4, 1 / 4)])
def test_a_huge_step_earns_no_more_than_the_cap(dtype, cap):
    assert coded(0, cap, dtype=dtype, scale=1).offence is None
    assert coded(0, cap * 1.01, dtype=dtype, scale=1).offence is not None


def test_a_bias_may_use_half_the_step_of_the_products():
    assert coded(0, 0.4, dtype=DType.INT32, scale=1, uncapped=0.4).offence is None
    assert coded(0, 0.41, dtype=DType.INT32, scale=1, uncapped=0.4).offence is not None
    assert coded(0, 0.51, dtype=DType.INT32, scale=1, uncapped=9.0).offence is not None


def test_a_narrow_scale_adds_its_own_rounding():
    step = 2.0**-7
    assert coded(100, 100.54 * step, scale=step, scale_type=DType.FLOAT16).offence is None
    assert coded(100, 100.54 * step, scale=step).offence is not None
    assert coded(100, 100.56 * step, scale=step, scale_type=DType.FLOAT16).offence is not None
