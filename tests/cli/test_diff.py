import json
import shlex
from importlib.resources import files

import jsonschema
import pytest

from onnxproof.cli import graph_diff

SCHEMA = json.loads(files("onnxproof.report").joinpath("report.schema.json").read_text())


@pytest.mark.parametrize(
    ("right", "code", "exit_codes"),
    [
        ("left", "identical", [0, 0, 0]),
        ("same", "proven", [0, 0, 0]),
        ("wrong", "rejected", [1, 1, 0]),
        ("unknown", "structural", [3, 0, 0]),
    ],
)
def test_verdicts_reports_and_exit_codes(cli, models, right, code, exit_codes):
    words = "diff", "left.onnx", f"{right}.onnx"
    status, out, _ = cli(*words, "--json", "--report-format", "all")
    summary = json.loads(out)
    assert summary["conclusion"]["code"] == code
    assert list(summary["reports"].values()) == [f"reports/left__vs__{right}.{end}" for end in ("html", "md", "json")]
    report = json.loads((models / summary["reports"]["json"]).read_text())
    jsonschema.validate(report, SCHEMA)
    assert len(report["regions"]) == summary["regions"]
    assert (report["certificate"] is not None, report["witness"] is not None) == (status == 0, status == 1)
    lenient = [cli(*words, "--no-report", "--fail-on", choice)[0] for choice in ("rejected", "never")]
    assert [status, *lenient] == exit_codes


def test_no_report_writes_nothing(cli, models):
    before = sorted(models.iterdir())
    status, out, _ = cli("diff", "left.onnx", "same.onnx", "--no-report")
    assert (status, out.split()[0]) == (0, "PROVEN")
    assert sorted(models.iterdir()) == before


def test_a_report_on_stdout_comes_alone(cli, models):
    status, out, _ = cli("diff", "left.onnx", "same.onnx", "--report", "-", "--report-format", "json")
    assert (status, json.loads(out)["certificate"]) == (0, None)
    assert not (models / "reports").exists()


def test_unknown_transformations_can_be_left_unresolved(cli, models):
    status, out, _ = cli("diff", "left.onnx", "unknown.onnx", "--json", "--reject-structural-unknown")
    assert (status, json.loads(out)["conclusion"]["code"]) == (3, "unresolved")


@pytest.mark.parametrize(("right", "command"), [("same.onnx", "check"), ("wrong.onnx", "replay")])
def test_the_printed_next_command_runs(cli, models, right, command):
    _, out, _ = cli("diff", "left.onnx", right, "--dim", "batch=2", "--assume", "h0 >= 0", "--outputs", "h2")
    words = shlex.split(out[out.index(f"onnxproof {command} ") :].splitlines()[0])
    status, out, err = cli(*words[1:])
    assert status in ((0,) if command == "check" else (0, 1)), err
    assert "h0 >= 0" in out if command == "check" else "h2" in out


def test_graph_diff_prints_json_and_fails_only_on_bad_input(cli, models):
    status, out, _ = cli("left.onnx", "wrong.onnx", entry=graph_diff.main)
    summary = json.loads(out)
    assert (status, summary["conclusion"]["code"]) == (0, "rejected")
    assert summary["reports"] == {"html": "reports/left__vs__wrong.html", "json": "reports/left__vs__wrong.json"}
    assert {"completed", "regions", "unmatched_left", "unmatched_right", "grade", "assumptions"} < set(summary)
    assert cli("left.onnx", "missing.onnx", entry=graph_diff.main)[0] == 2


def test_demo_proves_some_pairs_and_rejects_one(cli, models):
    status, out, _ = cli("demo", "--json")
    assert status == 0
    assert [pair["conclusion"]["code"] for pair in json.loads(out)["pairs"]] == ["proven"] * 3 + ["rejected"]


def test_demo_fails_on_a_verdict_that_it_does_not_expect(cli, models, monkeypatch):
    from onnxproof.cli import demo_pairs as demo

    wrong = demo.examples()[-1]
    monkeypatch.setattr(demo, "examples", lambda: [demo.Example("bad", "", "proven", wrong.left, wrong.right)])
    status, out, _ = cli("demo")
    assert status == 1
    assert out.endswith("should get: bad.\n")
