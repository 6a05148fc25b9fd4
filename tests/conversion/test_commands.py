"""`--faithful` on the command line, its certificate and its reports."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from conversion_samples import W, models, pair, quantised

import onnxproof

CERTIFICATE = "r.certificate"
NAME = "<b>codes"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A float model, an honest conversion, and one whose weight is two steps off in one element."""
    monkeypatch.chdir(tmp_path)
    codes, scale = quantised(W)
    left = "p = MatMul(x, W) y = Relu(p)"
    right = f"w = DequantizeLinear(codes, scale) p = MatMul(x, w) {pair('p', 'y')}"
    for name, held in (("int8", codes), ("broken", codes ^ (np.arange(64).reshape(8, 8) == 5).astype(np.int8) * 2)):
        sides = models(left, right, W=W, codes=held, scale=scale, s=0.05, z=np.uint8(0))
        sides[1].graph.initializer[0].name = sides[1].graph.node[0].input[0] = NAME
        onnx.save(sides[0], "float.onnx")
        onnx.save(sides[1], f"{name}.onnx")


@pytest.fixture
def proof(files, cli):
    status, out, _ = cli("diff", "float.onnx", "int8.onnx", "--faithful", "--report", "r", "--report-format", "all")
    assert status == 0
    return out


def test_the_verdict_is_faithful_and_never_proven(proof):
    assert proof.startswith("FAITHFUL")
    assert "onnxproof check r.certificate float.onnx int8.onnx --faithful" in proof
    assert all("Proven equivalent" not in Path(f"r.{suffix}").read_text() for suffix in ("html", "md", "json"))


def test_the_reports_list_the_points_and_the_weights(proof):
    jsonschema = pytest.importorskip("jsonschema")
    report = json.loads(Path("r.json").read_text())
    jsonschema.validate(report, json.loads((Path(onnxproof.__file__).parent / "report/report.schema.json").read_text()))
    (point,), (weight,) = report["conversion"]["points"], report["conversion"]["weights"]
    assert (point["left_value"], point["type"], point["clamp"]) == ("y", "uint8", [0, None])
    assert point["range"] == pytest.approx([0, 12.75])
    codes, scale = quantised(W)
    assert (weight["exact"], weight["worst_error"]) == ("W", pytest.approx(np.abs(codes * scale - W).max(), rel=1e-3))
    page = Path("r.html").read_text()
    assert page.count('<rect class="faithful"') == 1
    assert NAME not in page
    assert "1 rounding point" in Path("r.md").read_text()


def test_check_needs_the_option_repeated(proof, cli):
    status, out, _ = cli("check", CERTIFICATE, "float.onnx", "int8.onnx")
    assert (status, "repeat --faithful" in out) == (1, True)
    assert cli("check", CERTIFICATE, "float.onnx", "int8.onnx", "--upgrade")[0] == 1
    status, out, _ = cli("check", CERTIFICATE, "float.onnx", "int8.onnx", "--faithful", "--json")
    assert (status, json.loads(out)["claim"]) == (0, "faithful")


def edited(change):
    path = Path(CERTIFICATE) / "manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def test_a_certificate_without_its_plan_proves_nothing(proof, cli):
    edited(lambda manifest: manifest.pop("faithful"))
    assert cli("check", CERTIFICATE, "float.onnx", "int8.onnx")[0] == 1


def test_the_certificate_does_not_carry_over_to_a_broken_model(proof, cli):
    digests = onnxproof.compare("float.onnx", "broken.onnx", faithful=True).right.digests
    edited(lambda manifest: manifest.update(right=dict(digests)))
    status, out, _ = cli("check", CERTIFICATE, "float.onnx", "broken.onnx", "--faithful")
    assert (status, "not a rounding" in out) == (1, True)


@pytest.mark.parametrize(
    "change",
    [
        {"wide": "int8"},
        {"types": []},
        {"clamps": {"y_q": ["nan", "inf"]}},
        {"clamps": {"y_q": ["-inf", "inf"]}},
        {"exact": []},
        {"exact": [["p", "1", []]]},
        {"exact": [["p", "1", ["left", "missing", 0]]]},
        {"exact": [["p", "1", ["reshape", ["left", "W", 0], [64]]]]},
        {"exact": [["p", "1", ["mul", ["numbers", [1] * 50_000, [-1, 1]], ["numbers", [1] * 50_000, [-1]]]]]},
        {"kept": ["w"]},
        {"more": 1},
    ],
    ids=lambda change: str(change)[:50],
)
def test_a_changed_plan_is_refused(proof, cli, change):
    edited(lambda manifest: manifest["faithful"].update(change))
    status, out, _ = cli("check", CERTIFICATE, "float.onnx", "int8.onnx", "--faithful")
    assert (status, out[:8]) == (1, "Refused:")


def tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "diff float.onnx int8.onnx --report int8.onnx",
        "diff float.onnx int8.onnx --report broken.onnx",
        "diff float.onnx missing.onnx --report r",
        f"check {CERTIFICATE} float.onnx int8.onnx --proof-objects float.onnx",
    ],
)
def test_a_run_that_is_refused_changes_no_file(proof, cli, words):
    before = tree()
    status, _, err = cli(*words.split(), "--faithful")
    assert (status, err.count("\n")) == (2, 1) and tree() == before


def test_a_users_file_in_a_certificate_survives(proof, cli):
    edited(lambda manifest: manifest.update(release="0.0.1"))
    Path(f"{CERTIFICATE}.upgraded").mkdir()
    for folder in (CERTIFICATE, f"{CERTIFICATE}.upgraded"):
        Path(folder, "notes.txt").write_text("mine")
    before = tree()
    cli("check", CERTIFICATE, "float.onnx", "int8.onnx", "--faithful", "--upgrade")
    assert before.items() <= tree().items()
    for right, status in (("int8.onnx", 0), ("broken.onnx", 1)):
        assert cli("diff", "float.onnx", right, "--faithful", "--report", "r")[0] == status
        assert all(path.read_bytes() == data for path, data in before.items() if path.suffix in (".onnx", ".txt"))


@pytest.mark.parametrize("command", ["diff --no-report", f"check {CERTIFICATE}"])
def test_the_time_limit_leaves_the_claim_undecided(proof, cli, command):
    words = [*command.split(), "float.onnx", "int8.onnx", "--faithful", "--time-limit"]
    before = tree()
    status, out, _ = cli(*words, "1e-9")
    assert (status, "time limit" in out) == (3, True) and tree() == before
    assert cli(*words, 600)[0] == 0


def test_without_the_option_the_message_points_to_it(files, cli):
    status, out, _ = cli("diff", "float.onnx", "int8.onnx", "--no-report")
    assert status != 0
    assert "--faithful" in out
    assert "--faithful" not in cli("diff", "int8.onnx", "float.onnx", "--no-report")[1]


def test_a_batch_takes_the_option_or_what_a_pair_expects(files, cli):
    lines = [{"right": "int8.onnx"}, {"right": "int8.onnx", "expect": "faithful"}]
    lines.append({"right": "broken.onnx", "expect": "unfaithful"})
    Path("pairs.jsonl").write_text("".join(json.dumps({"left": "float.onnx", **line}) + "\n" for line in lines))
    for flags, first in ((["--faithful"], True), ([], False)):
        out = cli("batch", "pairs.jsonl", "--json", "--no-report", "--jobs", 1, *flags)[1]
        assert [pair["status"] == "passed" for pair in json.loads(out)["pairs"]] == [first, True, True]


def test_assert_equivalent_accepts_a_conversion_only_if_asked(files):
    assert onnxproof.assert_equivalent("float.onnx", "int8.onnx", faithful=True).conclusion.code == "faithful"
    with pytest.raises(AssertionError):
        onnxproof.assert_equivalent("float.onnx", "int8.onnx", suggest=False)
    with pytest.raises(onnxproof.RejectedError):
        onnxproof.assert_equivalent("float.onnx", "broken.onnx", faithful=True)
