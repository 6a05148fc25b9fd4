import json
import os
import subprocess
import sys

import onnx
import pytest
from certificate_samples import Proven, conv_then_norm, folded_conv, merged_branches, model, run

from onnxproof import compare
from onnxproof.model.load import load_model
from onnxproof.smt import second_solver
from onnxproof.smt.solver import Solver, query_name

MATRIX = "(float[A, B] x) => (float[A, B] y)"


def test_it_says_what_was_assumed_and_trusted(tmp_path):
    pair = Proven.of(tmp_path, conv_then_norm(), folded_conv(), dims={"N": 1})
    status, out, err = run("check", pair.folder / "manifest.json", pair.left, pair.right, "--dim", "N=1")
    assert (status, err) == (0, "")
    assert out.startswith("Valid:") and "Grade: rounded-constants" in out
    assert "Assumed:\n  N = 1\nTrusted:" in out and "Z3 " in out


def test_it_gives_the_worst_deviation_of_a_rounded_constant(tmp_path):
    third = model(MATRIX, "c = Constant <value_float = 3.0> () y = Div (x, c)")
    rounded = Proven.of(tmp_path, third, model(MATRIX, "c = Constant <value_float = 0.33333334> () y = Mul (x, c)"))
    _, out, _ = run("check", rounded.folder, rounded.left, rounded.right, "--json")
    assert json.loads(out)["worst_deviation"] == pytest.approx(0.5)  # float32(1/3) is 1/3 times 1 + 2^-25.
    assert "off by 0.5 units" in run("check", rounded.folder, rounded.left, rounded.right)[1]


def test_it_imports_nothing_untrusted(folded):
    program = "import sys, json; from onnxproof.cli.main import main; assert main(sys.argv[1:]) == 0; "
    program += "print(json.dumps(list(sys.modules)))"
    command = [sys.executable, "-c", program, "check", folded.folder, folded.left, folded.right]
    loaded = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    own = {name.split(".")[1] for name in loaded if name.startswith("onnxproof.")}
    assert own <= {"algebra", "analysis", "certificate", "cli", "encoding", "errors", "files", "kernel", "model", "smt"}
    assert not {"sympy", "onnxruntime", "openai"} & set(loaded)


def test_external_data_is_covered(tmp_path):
    left, right = tmp_path / "left.onnx", tmp_path / "right.onnx"
    onnx.save(conv_then_norm(), left)
    onnx.save(folded_conv(), right, save_as_external_data=True, location="right.data", size_threshold=0)
    pair = Proven(compare(left, right).write_certificate(tmp_path / "c"), left, right)
    assert set(pair.read()[0]["right"]) == {"", "right.data"} and pair.check()[0] == 0
    with (tmp_path / "right.data").open("ab") as data:
        data.write(b"\0")
    assert pair.check()[0] == 1


@pytest.mark.parametrize(
    ("assume", "least"),
    [
        ([], {"A": 1, "B": 1}),
        (["A >= 0"], {"A": 0, "B": 1}),
        (["A + B >= 5000"], {"A": 1, "B": 4999}),
        (["A * B == 35", "A != 1"], {"A": 5, "B": 7}),
        (["A == 3 * B + 2", "B % 7 == 4"], {"A": 14, "B": 4}),
    ],
)
def test_the_example_sizes_are_the_least(tmp_path, assume, least):
    pair = Proven.of(tmp_path, *[model(MATRIX, "y = Relu (x)")] * 2, assume=assume)
    assert pair.read()[0]["example_sizes"] == least
    assert pair.check(*(f"--assume={text}" for text in assume))[0] == 0


@pytest.fixture
def sized(tmp_path):
    """Its analysis asks the solver about sizes, and for examples of them."""
    signature, ends = "(float[A, B] x, float[C, B] z) => (float[?, B] y)", "a = Constant <value_ints = [0]> () "
    left = model(
        signature, ends + "b = Constant <value_ints = [9]> () s = Slice (x, a, b) y = Concat <axis = 0> (s, z)"
    )
    pair = Proven.of(tmp_path, left, model(signature, "y = Concat <axis = 0> (x, z)"), assume=["A + C == 9"])
    assert pair.read()[0]["size_queries"]
    return pair


def test_the_replay_needs_no_model_and_no_limit_of_z3(sized, monkeypatch):
    """cvc5 alone confirms it, so nothing that Z3 happened to return was needed."""
    pytest.importorskip("cvc5")
    for method in ("answer", "example"):
        monkeypatch.setattr(Solver, method, lambda *_, **__: pytest.fail("Z3 was asked"))
    assert sized.check("--assume", "A + C == 9", "--solver", "cvc5")[0] == 0


def test_a_stronger_solver_checks_what_a_weaker_one_wrote(tmp_path, monkeypatch):
    signature = "(float[A, B] x) => (float[?, B] y)"
    body = "a = Constant <value_ints = [0]> () b = Constant <value_ints = [9]> () y = Slice (x, a, b)"
    with monkeypatch.context() as patch:
        patch.setattr(Solver, "follows", lambda *_: False)
        weak = Proven.of(tmp_path, *[model(signature, body)] * 2, assume=["A + B <= 9"])
    strong = compare(weak.left, weak.right, assume=["A + B <= 9"]).certificate
    assert strong.manifest["size_queries"] and not weak.read()[0]["size_queries"]
    assert weak.check("--assume", "A + B <= 9")[0] == 0


def test_a_solver_at_its_limit_refutes_nothing(merged, monkeypatch):
    monkeypatch.setattr(Solver, "answer", lambda *_, **__: "unknown")
    status, outcome = merged.check()
    assert (status, outcome["status"]) == (3, "unconfirmed")
    assert "(s equals s)" in outcome["reason"]


def test_proof_objects(merged, tmp_path):
    pytest.importorskip("cvc5")
    status, outcome = merged.check("--proof-objects", tmp_path / "cpc")
    assert status == 0 and outcome["solver"].startswith("cvc5")
    proofs = {file.stem: file.read_text() for file in (tmp_path / "cpc").iterdir()}
    assert set(proofs) == {name.removesuffix(".smt2") for name in merged.read()[1]}
    assert all(" false :rule " in proof for proof in proofs.values())


def test_proof_objects_need_cvc5_and_a_folder(merged):
    assert merged.check("--solver", "z3", "--proof-objects", merged.folder.with_name("cpc"))[0] == 2
    assert merged.check("--proof-objects", merged.left)[0] == 2


def test_without_cvc5(merged, monkeypatch):
    monkeypatch.setattr(second_solver.util, "find_spec", lambda _: None)
    status, outcome = merged.check("--solver", "cvc5")
    assert status == 2 and "pip install cvc5" in outcome["error"]["message"]


def as_an_earlier_release(pair, text="(set-logic ALL)\n(declare-fun a () Int)\n(assert (< a a))\n(check-sat)\n"):
    """One query is as today's kernel does not write it."""
    manifest, queries = pair.read()
    step = next(step for step in manifest["steps"] if step.get("queries"))
    del queries[step["queries"][0]]
    step["queries"][0] = query_name(text)
    pair.write({**manifest, "release": "0.0.9"}, {**queries, query_name(text): text})


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_an_earlier_release_is_no_forgery_and_can_be_upgraded(merged):
    current = files(merged.folder)
    as_an_earlier_release(merged)
    earlier = files(merged.folder)
    status, out, _ = run("check", merged.folder, merged.left, merged.right)
    assert status == 3 and "an earlier release, 0.0.9" in out and "--upgrade" in out
    status, outcome = merged.check("--upgrade")
    assert status == 0 and outcome["upgraded"] == f"{merged.folder}.upgraded"
    assert files(merged.folder) == earlier
    assert files(merged.folder.with_name("pair.certificate.upgraded")) == current


def test_an_earlier_release_that_still_replays_is_valid(merged):
    manifest, queries = merged.read()
    merged.write({**manifest, "release": "0.0.9"}, queries)
    status, outcome = merged.check()
    assert (status, outcome["reason"]) == (0, "written by an earlier release, 0.0.9")


def test_a_current_certificate_needs_no_upgrade(merged):
    assert merged.check("--upgrade")[1]["upgraded"] is None
    assert sorted(os.listdir(merged.folder.parent)) == ["left.onnx", "pair.certificate", "right.onnx"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("(assert true)", "refutes"),
        ('(echo "unsat")', "more than declarations"),
        ("(assert true) (set-option :verbosity 0)", "more than declarations"),
    ],
)
def test_an_upgrade_solves_the_stored_queries(merged, body, reason):
    as_an_earlier_release(merged, f"(set-logic ALL)\n{body}\n(check-sat)\n")
    status, outcome = merged.check("--upgrade")
    assert status == 1 and reason in outcome["reason"] and outcome["reason"].startswith("step ")


def test_an_upgrade_does_not_pass_a_false_claim(merged):
    as_an_earlier_release(merged)
    (manifest, queries), pair = merged.read(), merged.with_right(merged_branches(join="Sub"))
    pair.write({**manifest, "right": load_model(pair.right).digests}, queries)
    status, outcome = pair.check("--upgrade")
    assert (status, outcome["status"]) == (1, "refused") and "does not prove the claim" in outcome["reason"]
    assert not pair.folder.with_name("pair.certificate.upgraded").exists()


def test_an_upgrade_replaces_no_other_files(merged):
    as_an_earlier_release(merged)
    notes = merged.folder.with_name("pair.certificate.upgraded") / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    assert merged.check("--upgrade")[0] == 0 and notes.read_text() == "mine"
