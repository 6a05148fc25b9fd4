import pickle
import runpy
import sys
from pathlib import Path

import pytest
from report_samples import layered

import onnxproof

ROOT = Path(__file__).parents[2]


def test_public_surface():
    results = "Boundary Conclusion CrossCheck Difference ExactPair LlmCall LlmUsage ProofDetails Region Result Rounding"
    others = "Witness InputError RejectedError UndecidedError compare assert_equivalent"
    remedies = "optimize Optimization ToolRun Blame repair Repair reduce Reduction Rearrangement"
    conversions = "Conversion RoundedWeight RoundingPoint"
    names = f"{results} {others} {remedies} {conversions}".split()
    assert sorted(onnxproof.__all__) == sorted([*names, "__version__"])
    assert [getattr(onnxproof, name).__name__ for name in names] == names
    assert not hasattr(onnxproof, "Model")
    manual = (ROOT / "docs" / "python-api.md").read_text()
    assert [name for name in names if name not in manual] == []


def test_models_in_memory_stay_unchanged_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right = layered(1, False), layered(1, True)
    result = onnxproof.assert_equivalent(left, right, dims={"batch": 2})
    assert result
    assert result.assumptions
    assert (left, right) == (layered(1, False), layered(1, True))
    assert list(tmp_path.iterdir()) == []
    assert result.write_report().certificate == Path("reports/before__vs__after.certificate")


@pytest.mark.parametrize(
    ("right", "kind", "other"),
    [
        ("wrong.onnx", onnxproof.RejectedError, onnxproof.UndecidedError),
        ("unknown.onnx", onnxproof.UndecidedError, onnxproof.RejectedError),
    ],
)
def test_rejected_and_undecided_are_told_apart(models, right, kind, other):
    with pytest.raises(kind, match="gemm1") as caught:
        onnxproof.assert_equivalent("left.onnx", right, report="r.md")
    assert isinstance(caught.value, AssertionError)
    assert not isinstance(caught.value, other)
    assert not caught.value.result
    assert Path("r.md").exists()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_onnxruntime_example_proves_its_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    assert runpy.run_path(str(ROOT / "examples" / "optimize_and_prove.py"))["main"]() == 0
    assert "FusedConv" in capsys.readouterr().out
