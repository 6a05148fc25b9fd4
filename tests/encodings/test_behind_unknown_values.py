"""What an optimizer changes behind an operator whose values are not stated."""

from unittest.mock import patch

import numpy as np
import pytest
from proof_samples import model, normal

from onnxproof import compare
from onnxproof.goals import limits

CODES = np.arange(-16, 16, dtype=np.int8).reshape(1, 4, 8)
WEIGHTS = {"w": CODES, "r": CODES[:, :2], "scale": [0.1], "zero": np.zeros(1, np.int8), "v": CODES[0, :2], "unit": 0.5}
STEPS = "(float[2, 1, 4] x) => (float[?, ?, ?, ?] y)"
LSTM = (
    'h = com.microsoft.DynamicQuantizeLSTM <hidden_size = 2> ({}, w, r, "", "", "", "", "", scale, zero, scale, zero)'
)
SPELLED = """q, s, z = DynamicQuantizeLinear (h) p = MatMulInteger (q, v, z) f = Cast <to = 1> (p)
    u = Mul (s, unit) y = Mul (f, u)"""
FUSED = "y = com.microsoft.DynamicQuantizeMatMul (h, v, unit)"


def verdict(left, right, signature, **weights):
    models = [model(signature, body, **weights) for body in (left, right)]
    for proto in models:
        proto.opset_import.add(domain="ai.onnx.ml", version=1)
    with patch.multiple(limits, WORK_TO_SEARCH=5000, FURTHER_TRIALS=2):
        return compare(*models, suggest=False).conclusion


@pytest.mark.parametrize(("before", "is_finite"), [("a = Neg (x)", True), ("a = Log (x)", False)])
def test_a_quantised_recurrence_is_finite_if_its_operands_are(before, is_finite):
    start = f"{before} {LSTM.format('a')} "
    assert (verdict(start + SPELLED, start + FUSED, STEPS, **WEIGHTS).code == "proven") == is_finite


def test_its_values_are_still_unknown():
    twice = f"a = Add (x, x) {LSTM.format('a')} y = Neg (h)"
    assert verdict(f"{LSTM.format('x')} y = Neg (h)", twice, STEPS, **WEIGHTS).code in ("structural", "unresolved")
    plain = "h = LSTM <hidden_size = 2> (x, fw, fr) y = Neg (h)"
    found = verdict(plain, twice, STEPS, **WEIGHTS, fw=normal(0, 1, 8, 4), fr=normal(1, 1, 8, 2))
    assert found.code in ("structural", "unresolved")


@pytest.mark.parametrize(("cast", "code"), [(1, "proven"), (6, "structural")])
def test_a_fusion_behind_a_scaler(cast, code):
    start = "s = ai.onnx.ml.Scaler <offset = [1.0], scale = [2.0]> (x) "
    left = start + f"c = Cast <to = {cast}> (s) d = Cast <to = 1> (c) p = MatMul (d, w) y = Add (p, b)"
    weights = {"w": normal(0, 4, 3), "b": normal(1, 3)}
    assert verdict(left, start + "y = Gemm (s, w, b)", "(float[N, 4] x) => (float[?, ?] y)", **weights).code == code


def test_an_undecided_pair_names_the_node_at_which_a_rank_was_lost():
    start = "u = custom.Unknown (x) t = Transpose (u) "
    found = verdict(
        start + "y = Flatten (t)", start + "y = Reshape (t, s)", "(float[N, 4] x) => (float[?, ?] y)", s=[0, -1]
    )
    assert "unknown rank" in found.detail and "(at Unknown#0)" in found.detail
