"""Three faults of today's optimizers, from the corpus beside the checkout."""

from pathlib import Path

import pytest

import onnxproof

ZOO = Path(__file__).parents[3] / "shared" / "corpus" / "zoo"


@pytest.mark.skipif(not ZOO.is_dir(), reason="the corpus is not beside the checkout")
@pytest.mark.parametrize(
    ("name", "optimizer", "sentence"),
    [
        ("vit", "onnxscript", "Epsilon is 1e-12 on the left and absent on the right"),
        ("llama-sdpa", "onnxsim", "The right model fails when batch > 1: its RotaryEmbedding node"),
        ("bert-dynamic", "ort-transformers", "The right model reads attention_mask as a length"),
    ],
)
def test_it_is_rejected_with_its_cause(name, optimizer, sentence):
    result = onnxproof.compare(ZOO / name / "original.onnx", ZOO / name / f"{optimizer}.onnx", suggest=False)
    assert result.conclusion.detail.startswith(sentence)
    assert (result.conclusion.code, result.witness.scope) == ("rejected", "model")
