"""The auditor's pages list all that the kernel has, and their examples work."""

import re

import onnx
from certificate_samples import PROOFS, model, run, run_json

from onnxproof.kernel.axioms import AXIOMS
from onnxproof.kernel.rules import RULES

AUDITING, CERTIFICATES, REWRITES = (
    (PROOFS.parent / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for name in ("auditing", "certificates", "rewrites")
)


def listed(page, heading):
    """The names in the first column of a section's table."""
    section = page.split(f"# {heading}\n")[1].split("\n#")[0]
    return {name for cell in re.findall(r"(?m)^\|([^|]*)\|", section) for name in re.findall(r"`(\w+)`", cell)}


def block(language):
    return re.search(rf"(?s)\n\n```{language}\n(.*?)```", REWRITES)[1]


def test_every_axiom_and_rule_is_listed():
    assert listed(AUDITING, "Axioms") == {re.sub(r"^round_[a-z0-9]+", "round_T", name) for name in AXIOMS}
    assert listed(AUDITING, "Rules of inference") == {*RULES, "given", "stored"}


def test_every_field_of_the_manifest_is_listed(merged):
    assert listed(CERTIFICATES, "The manifest") == {*merged.read()[0], "cases", "faithful"}


def test_the_library_is_as_large_as_stated():
    stated = [int(count) for count in re.findall(r"/\) holds (\d+) ", REWRITES)]
    assert stated == [len(list(PROOFS.glob(f"{kind}/*.onnxtxt"))) for kind in ("rewrites", "wrong")]


def test_the_example_rewrite_needs_its_assumption(tmp_path):
    path = tmp_path / "smooth.onnxtxt"
    path.write_text(block(""))
    assert run("rule", path)[1] == block("console").partition("\n")[2]
    path.write_text(block("").replace("assume:", ""))
    status, summary = run_json("rule", path)
    assert status == 1 and 0 in summary["counterexample"]["inputs"]["s"]["values"]


def test_the_example_rule_names_its_region(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    signature, names = "(float[N] x) => (float[N] y)", {}
    onnx.save(model(signature, "a = Neg (x) b = Neg (a) y = Tanh (b)"), "model.onnx")
    onnx.save(model(signature, "y = Tanh (x)"), "optimized.onnx")
    exec(block("python"), names)
    assert [(r.rule_id, r.cross_check.outcome) for r in names["result"].regions] == [("double_negation", "agree")]
