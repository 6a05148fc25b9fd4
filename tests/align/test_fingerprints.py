"""Wide layers must have fingerprints, or each is found only by a costly search for where the models rejoin."""

import numpy as np
from proof_samples import kernel_for, normal

from onnxproof.align import fingerprints
from onnxproof.align.fingerprints import Fingerprints


def test_a_mean_within_a_variance_counts_once():
    body, signature = "y = LayerNormalization (x, g)", "(float[N, 4096] x) => (float[?, ?] y)"
    kernel = kernel_for(body, body, signature, g=normal(0, 4096))
    assert Fingerprints(kernel, {}).of(kernel.left_outputs["y"]) is not None


def test_a_large_product_is_computed_in_part_with_the_same_result(monkeypatch):
    body, signature = "h = MatMul (x, w) y = Relu (h)", "(float[64, 256] x) => (float[?, ?] y)"
    kernel = kernel_for(body, body, signature, w=normal(0, 256, 256))
    in_part, whole = Fingerprints(kernel, {}), Fingerprints(kernel, {})
    found = in_part.of(kernel.left_outputs["y"])
    monkeypatch.setattr(fingerprints, "MOST_PARTIAL_READS", 0)
    assert np.allclose(found, whole.of(kernel.left_outputs["y"]))
    assert whole._arrays and not in_part._arrays
