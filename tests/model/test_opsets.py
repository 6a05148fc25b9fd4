import pytest

from onnxproof.model.opsets import availability, is_random, newest_opset, since_version


@pytest.mark.parametrize(
    ("domain", "op_type", "opset", "since", "status"),
    [
        ("", "Softmax", 12, 11, "standard"),
        ("", "Softmax", 13, 13, "standard"),
        ("", "Gelu", 19, None, "missing"),
        ("", "Gelu", 20, 20, "standard"),
        ("", "Upsample", 9, 9, "standard"),
        ("", "Upsample", 10, None, "missing"),
        ("", "GroupNormalization", 18, 18, "standard"),
        ("", "LayerNormalization", 16, 1, "runtime"),
        ("", "LayerNormalization", 17, 17, "standard"),
        ("", "SimplifiedLayerNormalization", 21, 1, "runtime"),
        ("", "ImageScaler", 10, None, "missing"),
        ("", "Relu", newest_opset("") + 1, None, "unknown"),
        ("ai.onnx.ml", "Relu", 1, None, "missing"),
        ("com.microsoft", "Gelu", 1, 1, "unknown"),
        ("com.example", "Relu", 1, None, "unknown"),
    ],
)
def test_table(domain, op_type, opset, since, status):
    assert (since_version(domain, op_type, opset), availability(domain, op_type, opset)) == (since, status)


def test_random_operators():
    assert is_random("", "Bernoulli") and is_random("com.microsoft", "BiasDropout")
    assert not is_random("", "Dropout") and not is_random("com.example", "Bernoulli")
