"""Wide layers must have fingerprints, or each is found only by a costly search for where the models rejoin."""

from proof_samples import kernel_for, normal

from onnxproof.align.fingerprints import Fingerprints


def test_a_mean_within_a_variance_counts_once():
    body, signature = "y = LayerNormalization (x, g)", "(float[N, 4096] x) => (float[?, ?] y)"
    kernel = kernel_for(body, body, signature, g=normal(0, 4096))
    assert Fingerprints(kernel, {}).of(kernel.left_outputs["y"]) is not None
