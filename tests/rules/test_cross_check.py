"""A rule's verdict beside the solver's, through `compare`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from certificate_samples import merged_branches, model, normal, run, two_branches
from rewrite_samples import gemm

from onnxproof import InputError, compare
from onnxproof.rules import NoMatch, require, rule

VECTOR = "(float[N] x) => (float[N] y)"


@rule
def abs_is_relu(rewrite):
    """Wrong for negative inputs."""
    before, after = rewrite.before, rewrite.after
    old, new = before.node(before.exit, "Abs"), after.node(after.exit, "Relu")
    require(rewrite.same(old.inputs[0], new.inputs[0]), "both read the same input")


def abs_and_relu():
    return model(VECTOR, "y = Abs (x)"), model(VECTOR, "y = Relu (x)")


def opaque_and_abs():
    opaque = model(VECTOR, "y = mine.Magnitude (x)")
    opaque.opset_import.add(domain="mine", version=1)
    return opaque, model(VECTOR, "y = Abs (x)")


def outcome(pair, **options):
    result = compare(*pair, **options)
    (region,) = result.regions
    assert result.conclusion.code == region.status
    return region.status, region.rule_id, region.cross_check.outcome, region.cross_check.rule_verdict


def test_they_agree_on_a_proof_and_on_a_rejection():
    assert outcome(gemm()) == ("proven", "matmul_add_to_gemm", "agree", "holds")
    assert outcome(gemm("<alpha = 2.0>")) == ("rejected", "matmul_add_to_gemm", "agree", "fails")


def test_the_rule_is_too_strict_for_beta_2_and_a_halved_bias():
    pair = gemm("<beta = 2.0>", b=normal(1, 4) * 3 / np.float32(2))
    assert outcome(pair) == ("proven", "matmul_add_to_gemm", "rule-too-strict", "fails")


def test_only_the_solver_has_an_answer():
    assert outcome((two_branches(), merged_branches())) == ("proven", None, "solver-only", None)


def test_a_rule_that_holds_proves_nothing():
    @rule
    def anything_goes(rewrite):
        pass

    assert outcome(opaque_and_abs()) == ("structural", None, "neither", None)
    assert outcome(opaque_and_abs(), rules=[anything_goes]) == ("structural", "anything_goes", "rule-only", "holds")


def test_the_solver_exposes_a_wrong_rule():
    assert outcome(abs_and_relu(), rules=[abs_is_relu]) == ("rejected", "abs_is_relu", "conflict", "holds")
    assert outcome(abs_and_relu()[::-1], rules=[abs_is_relu])[2] == "conflict"
    assert outcome(abs_and_relu(), rules=[abs_is_relu], assume=["x >= 0"])[2] == "agree"


def test_a_rule_that_fails_hides_no_conflict():
    @rule
    def never(rewrite):
        require(False, "pigs fly")

    assert outcome(abs_and_relu(), rules=[never, abs_is_relu])[1:3] == ("abs_is_relu", "conflict")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs a package that has an object as its entry point."""

    def install(value):
        (tmp_path / "mine-1.dist-info").mkdir()
        (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text(f"[onnxproof.rules]\nmine = {value}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_a_conflict_is_prominent_everywhere(installed, tmp_path):
    installed(f"{__name__}:abs_is_relu")
    paths = tmp_path / "left.onnx", tmp_path / "right.onnx"
    for proto, path in zip(abs_and_relu(), paths, strict=True):
        onnx.save(proto, path)
    status, _, err = run("diff", *paths, "--report", tmp_path / "r", "--report-format", "all")
    assert status == 1 and "CONFLICT in region 0" in err
    for suffix in ("html", "md", "json"):
        assert "CONFLICT in region 0" in (tmp_path / f"r.{suffix}").read_text()


@pytest.mark.parametrize(("value", "message"), [("no_such_module:x", "entry point mine"), ("os:sep", "not a pattern")])
def test_a_bad_entry_point_is_named(installed, value, message):
    installed(value)
    with pytest.raises(InputError, match=message):
        compare(*gemm())


def test_a_rule_that_raises_costs_no_verdict():
    @rule
    def broken(rewrite):
        raise KeyError("oops")

    @rule
    def modest(rewrite):
        raise NoMatch

    result = compare(*gemm(), rules=[broken, modest])
    assert result.proven and result.regions[0].rule_id == "matmul_add_to_gemm"
    assert result.warnings == ("the pattern rule broken raised KeyError('oops'), and gave no verdict",)


def test_the_rules_share_no_reasoning_with_the_prover():
    program = "import sys, onnxproof.rules.cross_check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    own = {name.split(".")[1] for name in loaded if name.startswith("onnxproof.")}
    assert own == {"errors", "files", "model", "result", "rules"} and "onnxproof_encodings" not in loaded
