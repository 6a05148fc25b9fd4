"""A dynamically quantised product whose result is quantised again."""

import numpy as np
import pytest
from proof_samples import compared, normal

START, END = "q, s, z = DynamicQuantizeLinear (x) ", " r = Relu (p) u, y, v = DynamicQuantizeLinear (r)"
SPELLED = "i = MatMulInteger (q, w, z) f = Cast <to = 1> (i) both = Mul (s, units) p = Mul (f, both)"
WEIGHTS = {
    "w": np.arange(-6, 6, dtype=np.int8).reshape(4, 3),
    "units": np.abs(normal(0, 3)),
    "other": np.abs(normal(1, 3)),
}


@pytest.mark.parametrize("units", ["units", "other"])
def test_with_one_scale_a_column(units):
    fused = f"p = com.microsoft.MatMulIntegerToFloat (q, w, s, {units}, z)"
    signature, options = "(float[N, 4] x) => (float y)", {"suggest": False}
    result = compared(START + SPELLED + END, START + fused + END, signature, options=options, **WEIGHTS)
    assert result.proven == (units == "units")
