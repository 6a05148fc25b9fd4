"""A pair that is plainly wrong is rejected once its first faults are located."""

from refute_samples import model, normal, open_regions, rejected

import onnxproof

LAYERS = 14


def network(seed=0, activation="Tanh", slope=""):
    body = " ".join(f"g{n} = Gemm (h{n}, w{n}) h{n + 1} = {activation} {slope} (g{n})" for n in range(LAYERS))
    weights = {f"w{n}": normal(seed + n, 4, 4) / 2 for n in range(LAYERS)}
    return model(f"(float[N, 4] h0) => (float[N, 4] h{LAYERS})", body, **weights)


def residual(slope):
    layer = "g# = Gemm (h#, w#) a# = LeakyRelu <alpha = {}> (g#) k# = Gemm (a#, v#) t# = Tanh (k#) h@ = Add (t#, h#)"
    body = " ".join(layer.format(slope).replace("#", str(n)).replace("@", str(n + 1)) for n in range(LAYERS))
    weights = {f"{name}{n}": normal(n + ord(name) * 100, 4, 4) / 2 for n in range(LAYERS) for name in "wv"}
    return model(f"(float[N, 4] h0) => (float[N, 4] h{LAYERS})", body, **weights)


def test_another_training_run_is_called_that():
    result = rejected(network(), network(seed=100))
    assert open_regions(result) == [("rejected", ("g0",))]
    assert "14 of 14 weights differ" in result.conclusion.detail
    assert "`onnxproof architecture`" in result.conclusion.detail
    assert result.completed
    assert len(result.unmatched_right) == 2 * LAYERS - 1


def test_a_fault_in_every_layer_is_located_in_the_first_ones():
    result = rejected(residual(0.1), residual(0.3))
    assert open_regions(result) == [("rejected", (f"a{n}",)) for n in range(4)]
    assert "--locate-all" in result.conclusion.detail
    assert "training run" not in result.conclusion.detail


def test_all_faults_are_located_on_request():
    result = rejected(residual(0.1), residual(0.3), locate_all=True)
    assert {("rejected", (f"a{n}",)) for n in range(LAYERS)} <= set(open_regions(result))
    assert result.unmatched_right == ()


def test_a_right_pair_in_which_every_weight_differs_is_not_rejected():
    left, right = (network(activation="Relu") for _ in range(2))
    for place, tensor in enumerate(right.graph.initializer):
        tensor.raw_data = (normal(place, 4, 4) / 2 * (0.5 if place % 2 else 2)).tobytes()
    result = onnxproof.compare(left, right)
    assert result.conclusion.code != "rejected"
    assert "training run" not in result.conclusion.detail
