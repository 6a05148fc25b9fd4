"""Identities that need sympy's algebra or a table, without unrolling. The search must not prove their wrong twins."""

import sys
from pathlib import Path

import numpy as np
import pytest
from proof_samples import compared, is_proven, normal

from onnxproof import compare
from onnxproof.certificate.certificate import without_comment
from onnxproof.pipeline import unproven
from onnxproof.smt.second_solver import ask_cvc5

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from identity_rounds import fifth, first, fourth, second, third
from identity_rounds.formulas import model

ROWS = "(float[N, 8] x) => (float[] y)"
# One for each move or mechanism that the other tests do not need.
IDENTITIES = [
    first.cross_entropy_with_logits,
    first.half_angle_tanh,
    first.snake_activation,
    first.rotary_scores_are_relative,
    first.cosine_as_shifted_sine,
    first.gudermannian,
    first.leaky_relu_by_abs,
    first.squareplus_rationalised,
    first.winograd_four_outputs,
    first.split_key_decoding,
    first.hadamard_rotation,
    first.nearest_centroid,
    second.additive_angular_margin,
    second.attention_sink,
    third.scaled_hypotenuse,
    third.phase_and_amplitude,
    third.geometric_mean,
    fourth.widened_layer,
    fourth.sign_flip_through_tanh,
    fourth.gated_mlp_scales,
    fourth.embedding_by_one_hot,
    fourth.logits_centred,
    fifth.smooth_maximum,
    fifth.residual_removed,
]


@pytest.fixture(autouse=True)
def no_refutation(monkeypatch):
    """Only the proof search is under test."""
    monkeypatch.setattr(unproven, "refute", lambda *_: None)
    monkeypatch.setattr(unproven, "diagnose", lambda comparison, concluded, evidence: concluded.result)


def result_of(identity, right):
    return compare(model(identity, identity.left), model(identity, right), unroll=False)


@pytest.mark.parametrize("make", IDENTITIES)
def test_an_identity_is_proven_and_its_twin_is_not(make):
    identity = make()
    assert result_of(identity, identity.right).proven
    assert not result_of(identity, identity.twin).proven


@pytest.mark.parametrize("make", [first.half_angle_tanh, second.chebyshev_by_recurrence])
def test_cvc5_confirms_every_query(make):
    pytest.importorskip("cvc5")
    queries = result_of(make(), make().right).certificate.queries
    assert {ask_cvc5(without_comment(text)).answer for text in queries.values()} == {"unsat"}


def test_a_solved_system_excuses_no_more_than_rounding():
    identity = first.winograd_four_outputs()
    identity.constants["u"][2, 1, 3] *= 1.001
    assert not result_of(identity, identity.right).proven


def test_a_fold_by_a_factor_near_one_is_not_taken_for_a_copy():
    w, ones, zeros = normal(0, 4, 4, 3, 3), np.ones(4, "f"), np.zeros(4, "f")
    left, image = (
        "c = Conv (x, w) y = BatchNormalization (c, one, zero, zero, one)",
        "(float[N, 4, 6, 6] x) => (float[] y)",
    )
    weights = {"w": w, "one": ones, "zero": zeros}
    assert is_proven(left, "y = Conv (x, m)", image, m=w / np.sqrt(np.float32(1) + np.float32(1e-5)), **weights)
    assert not is_proven(left, "y = Conv (x, m)", image, m=w * np.float32(1.0001), **weights)


@pytest.mark.parametrize(("channels", "holds"), [(24, True), (70_000, False)])
def test_an_integer_product_is_the_real_one_unless_it_can_wrap_around(channels, holds):
    signature = f"(uint8[N, {channels}] a, uint8[{channels}, M] b) => (float[] y)"
    left = "p = Cast <to = 11> (a) q = Cast <to = 11> (b) r = MatMul (p, q) y = Cast <to = 1> (r)"
    right = "i = MatMulInteger (a, b) r = Cast <to = 11> (i) y = Cast <to = 1> (r)"
    assert compared(left, right, signature, options={"unroll": False}).proven == holds


NORM = "u = ReduceMean (x, last) d = Sub (x, u) q = Mul (d, d) v = ReduceMean (q, last) e = Add (v, small) r = Sqrt (e)"
FUSIONS = {
    "batch norm": ("h = MatMul (x, w) y = BatchNormalization (h, g, g, g, g)", "y = Gemm (x, folded, shift)"),
    "gelu": ("a = Div (x, root) e = Erf (a) p = Add (e, one) q = Mul (x, p) y = Mul (q, half)", "y = Gelu (x)"),
    "tanh gelu": (
        "q = Mul (x, x) c = Mul (q, x) k = Mul (c, cubic) s = Add (x, k) a = Mul (s, slope) t = Tanh (a)"
        " p = Add (t, one) h = Mul (x, half) y = Mul (h, p)",
        'y = Gelu <approximate = "tanh"> (x)',
    ),
    "layer norm": (f"{NORM} n = Div (d, r) y = Mul (n, g)", "y = LayerNormalization (x, g)"),
    "attention": (
        "t = Transpose (x) s = MatMul (x, t) c = Div (s, root) p = Softmax (c) y = MatMul (p, x)",
        "c = Gemm <transB = 1, alpha = 0.70710677> (x, x) p = Softmax (c) y = MatMul (p, x)",
    ),
}


@pytest.mark.parametrize("name", FUSIONS)
def test_a_common_fusion_does_not_import_sympy(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "sympy", None)  # Any import of it now raises.
    w, g = normal(0, 8, 8), 1 + np.abs(normal(1, 8))
    scale = g / np.sqrt(g + np.float32(1e-5))
    weights = {"w": w, "g": g, "folded": w * scale, "shift": g - g * scale, "last": [-1]}
    weights |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}
    assert is_proven(*FUSIONS[name], ROWS, root=2**0.5, one=1.0, half=0.5, small=1e-5, **weights)
