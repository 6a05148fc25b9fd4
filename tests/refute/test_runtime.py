"""--use-runtime: which differences in onnxruntime count. Scaler stands for an operator without an encoding."""

import json

import onnx
import pytest
from refute_samples import model, pair, rejected

import onnxproof
from onnxproof.cli.main import main

ROW = "(float[N, 4] x) => (float[N, 4] y)"
SCALER = "y = ai.onnx.ml.Scaler <offset = [0.0], scale = [{}]> (x)"


def ml_pair(left, right, signature=ROW, **weights):
    models = pair(signature, left, right, **weights)
    for proto in models:
        proto.opset_import.add(domain="ai.onnx.ml", version=1)
    return models


def undecided(left, right, **options):
    result = onnxproof.compare(left, right, use_runtime=True, suggest=False, **options)
    assert (result.conclusion.code, result.witness) == ("structural", None), result.conclusion.detail
    return result.conclusion.detail


def test_a_difference_between_opaque_operators_is_rejected_only_with_it():
    models = ml_pair(SCALER.format(2.0), SCALER.format(3.0))
    assert onnxproof.compare(*models, suggest=False).conclusion.code == "structural"
    result = rejected(*models, use_runtime=True)
    assert result.conclusion.detail.startswith("In onnxruntime, on ")
    assert [region.status for region in result.regions] == ["rejected"]


def test_agreement_is_no_proof():
    detail = undecided(*ml_pair(SCALER.format(2.0), "y = Add (x, x)"))
    assert "inputs in onnxruntime, no difference was found" in detail


def test_a_witness_meets_the_assumptions():
    models = ml_pair(SCALER.format(1.0), "y = Relu (x)")
    undecided(*models, assume=["x >= 0"])
    assert (rejected(*models, use_runtime=True, assume=["x <= -2"]).witness.arrays["x"] <= -2).all()


def test_what_the_last_bit_of_the_input_changes_as_much_does_not_count():
    left = "s = ai.onnx.ml.Scaler <offset = [0.0], scale = [3e7]> (x) y = Sin (s)"
    undecided(
        *ml_pair(left, "a = Mul (x, three) s = Mul (a, large) y = Sin (s)", three=3.0, large=1e7), assume=["x > 1"]
    )


def test_a_difference_that_does_not_repeat_does_not_count():
    noisy = "r = RandomUniformLike (x) s = Add (x, r) " + SCALER.format(2.0).replace("(x)", "(s)")
    undecided(*ml_pair(noisy, noisy.replace("Add (x, r)", "Sub (x, r)")))


def test_a_right_model_that_fails_is_rejected():
    right = "y = ai.onnx.ml.Scaler <offset = [0.0, 0.0, 0.0], scale = [2.0, 2.0, 2.0]> (x)"
    result = rejected(*ml_pair(SCALER.format(2.0), right), use_runtime=True)
    assert "fails in onnxruntime" in result.conclusion.detail


@pytest.mark.parametrize("sides", [slice(None), slice(None, None, -1)])
def test_an_operator_that_the_runtime_lacks_says_nothing(sides):
    detail = undecided(*pair(ROW, "y = Relu (x)", "y = acme.Relu (x)")[sides])
    assert "not compared in onnxruntime" in detail


def test_it_shows_that_the_left_model_runs():
    models = ml_pair(SCALER.format(1.0).replace("y =", "unread =") + " y = Relu (x)", "y = Abs (x)")
    assert onnxproof.compare(*models, suggest=False).witness is None
    rejected(*models, use_runtime=True)


def test_a_batch_passes_it_on_with_the_names_that_are_mapped(tmp_path, capsys):
    left, _ = ml_pair(SCALER.format(2.0), SCALER.format(2.0))
    onnx.save(left, tmp_path / "left.onnx")
    onnx.save(model("(float[N, 4] a) => (float[N, 4] b)", "b = Neg (a)"), tmp_path / "right.onnx")
    listing = tmp_path / "pairs.jsonl"
    listing.write_text(json.dumps({"left": "left.onnx", "right": "right.onnx", "expect": "different"}))
    words = ["batch", str(listing), "--no-report", "--jobs=1", "--map=x=a", "--map=y=b", "--json"]
    assert main([*words, "--use-runtime"]) == 0
    assert "In onnxruntime" in capsys.readouterr().out
