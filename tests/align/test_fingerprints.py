"""Wide layers must have fingerprints, or each is found only by a costly search for where the models rejoin."""

import numpy as np
from proof_samples import compared, kernel_for, normal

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


def test_rows_that_only_seem_alike_since_every_sampled_input_is_the_same_token():
    start, count = "i = Cast <to = 7> (x) e = Gather (table, i) ", 6
    ends = {f"at{n}": [n] for n in range(count + 1)}
    names = ", ".join(f"y{n}" for n in range(count))
    left = " ".join(
        f"s{n} = Slice (e, at{n}, at{n + 1}) t{n} = Neg (s{n}) y{n} = MatMul (t{n}, w)" for n in range(count)
    )
    right = " ".join(f"y{n} = Gemm (s{n}, w)" for n in range(count))
    split = f"n = Neg (e) {names.replace('y', 's')} = Split <num_outputs = {count}> (n) "
    left, right = (f"{start}{body} y = Concat <axis = 0> ({names})" for body in (left, split + right))
    signature = f"(float[{count}] x) => (float[?, ?] y)"
    result = compared(left, right, signature, table=normal(0, 9, 4), w=normal(1, 4, 4), **ends)
    assert result.proven and [len(region.left_node_ids) for region in result.regions] == [2 * count] + [1] * count
