"""A table that the left model computes from constants, and that the right one stores."""

import numpy as np
import pytest
from proof_samples import compared, normal

from onnxproof.goals import limits

ROWS = "(float[N, 16] x) => (float[?, ?] y)"
ANGLES = np.outer(np.arange(16), np.arange(16)).astype("f") % 16
STEP = np.float32(np.pi / 8)
WAVES = "a = Mul (angles, step) t = Cos (a) y = MatMul (x, t)"
PLACES, BANDS = np.arange(7, 4096, 512), normal(0, 8)
SCATTERED = "z = ConstantOfShape (size) s = ScatterElements (z, places, bands) t = Reshape (s, shape) y = MatMul (x, t)"


@pytest.mark.parametrize("right", ["y = MatMul (x, table)", "y = Gemm <transB = 1> (x, table)"])
@pytest.mark.parametrize("error", [0, 1e-2])
def test_a_table_of_cosines_with_zeros(right, error):
    table = np.cos(ANGLES * STEP) + np.float32(error) * (ANGLES == 4)
    result = compared(WAVES, right, ROWS, options={"suggest": False}, angles=ANGLES, step=STEP, table=table)
    assert result.conclusion.code == ("rejected" if error else "proven")


@pytest.mark.parametrize("moved", [0, 1])
def test_a_table_that_is_nearly_all_zeros(moved):
    table = np.zeros(4096, "f")
    table[PLACES + moved * (PLACES == 519)] = BANDS
    weights = {"size": [4096], "shape": [16, 256], "places": PLACES, "bands": BANDS, "table": table.reshape(16, 256)}
    result = compared(SCATTERED, "y = MatMul (x, table)", ROWS, options={"suggest": False}, **weights)
    assert result.conclusion.code == ("rejected" if moved else "proven")


def test_the_reason_for_which_the_kernel_refuses_a_table_is_given_for_its_reader(monkeypatch):
    for name, value in {"FURTHER_TRIALS": 1, "MOST_SOLVER_MISSES": 3}.items():
        monkeypatch.setattr(limits, name, value)
    steps = np.arange(-32, 32, dtype="f").reshape(16, 4)
    angles = steps * STEP
    table = np.divide(np.sin(angles), angles, out=np.ones_like(angles), where=angles != 0)
    left = "a = Mul (steps, step) z = Equal (a, zero) s = Sin (a) q = Div (s, a) t = Where (z, one, q) u = Mul (t, t)"
    weights = {"steps": steps, "step": STEP, "zero": 0.0, "one": 1.0, "table": table * table}
    result = compared(f"{left} y = MatMul (x, u)", "y = MatMul (x, table)", ROWS, options={"suggest": False}, **weights)
    assert result.proven or "what table should be" in result.conclusion.detail
