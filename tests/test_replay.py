import gc
import json
import sys
from pathlib import Path

import onnx
import pytest
from refute_samples import model

from onnxproof.cli.main import main

ROW = "(float[N, 4] x) => (float[N, 4] y)"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(ROW, "y = Relu (x)"), "left.onnx")
    onnx.save(model(ROW, "y = Abs (x)"), "right.onnx")

    def run(*words):
        status = main(words)
        gc.unfreeze()
        return status, *capsys.readouterr()

    return run


def diff(cli, right=None, *flags):
    if right is not None:
        onnx.save(right, "right.onnx")
    return cli("diff", "left.onnx", "right.onnx", "--report", "out/r.html", "--no-suggestions", *flags)[0]


def test_replay_shows_the_gap_that_the_report_states(cli):
    assert diff(cli) == 1
    status, out, _ = cli("replay", "out/r.json", "--json")
    (gap,) = json.loads(out)["outputs"]
    stated = json.loads(Path("out/r.json").read_text())["regions"][0]["proof_details"]["difference"]
    assert (status, gap["name"], gap["index"], gap["within_tolerance"]) == (1, "y", stated["index"], False)
    assert gap["largest_gap"] == pytest.approx(float(stated["right"]))
    status, out, _ = cli("replay", "out/r.html")
    assert status == 1 and "output y: 1 of 4 elements differ" in out


def test_replay_shows_a_failure_and_another_shape(cli):
    diff(cli, model(ROW, "r = Reshape (x, shape) y = Relu (r)", shape=[1, 4]))
    status, out, _ = cli("replay", "out/r.json")
    assert status == 1 and "the right one fails" in out and "Reshape" in out
    diff(cli, model(ROW, "r = Relu (x) y = ReduceMax (r, first)", first=[0]))
    assert "float32[2, 4] on the left and float32[1, 4] on the right" in cli("replay", "out/r.json")[1]


def test_replay_follows_the_claims_names(cli):
    renamed = model("(float[N, 4] a) => (float[N, 4] b, float[N, 4] more)", "b = Abs (a) more = Neg (a)")
    assert diff(cli, renamed, "--map", "x=a", "--map", "y=b", "--outputs", "y") == 1
    found = json.loads(cli("replay", "out/r.json", "--json")[1])
    assert (found["right_failure"], [gap["differing"] for gap in found["outputs"]]) == (None, [1])


def test_a_fix_can_be_tried_but_is_never_taken_for_the_original(cli):
    diff(cli)
    onnx.save(model(ROW, "y = Max (x, zero)", zero=0.0), "right.onnx")
    status, _, err = cli("replay", "out/r.json")
    assert status == 2 and "right.onnx: changed since the report" in err
    status, out, _ = cli("replay", "out/r.json", "--right", "right.onnx")
    assert status == 0 and "agree exactly" in out


def test_models_are_found_beside_the_report(cli):
    diff(cli)
    Path("left.onnx").rename("out/left.onnx")
    assert cli("replay", "out/r.json")[0] == 1


def _edit(**changes):
    Path("out/r.json").write_text(json.dumps(json.loads(Path("out/r.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("out/r.json").unlink(), "r.json: No such file"),
        (lambda: Path("out/r.json").write_text("[]"), "not a JSON report"),
        (lambda: Path("out/r.json").write_bytes(b"\xff\x00"), "not a JSON report"),
        (lambda: _edit(schema_version=99), "schema version 99"),
        (lambda: _edit(witness=None), "no witness"),
        (lambda: _edit(witness={"path": "r.witness.npz", "scope": "region"}), "a region's entries"),
        (lambda: Path("out/r.witness.npz").unlink(), "r.witness.npz: No such file"),
        (lambda: Path("out/r.witness.npz").write_text("text"), "not a readable .npz"),
        (lambda: Path("left.onnx").unlink(), "give --left PATH"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(cli, damage, message):
    diff(cli)
    damage()
    status, out, err = cli("replay", "out/r.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_without_onnxruntime_it_says_what_to_install(cli, monkeypatch):
    diff(cli)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, _, err = cli("replay", "out/r.json")
    assert status == 2 and "pip install onnxruntime" in err
