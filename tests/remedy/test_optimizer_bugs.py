"""Each file of proofs/optimizer-bugs is wrong, in onnxruntime too, and is what its tool's pass does."""

import json
import re

import numpy as np
import pytest
from certificate_samples import PROOFS
from refute_samples import run

import onnxproof
from onnxproof.child import Child
from onnxproof.model.rewrite_file import read_rewrites
from onnxproof.remedy.optimize.tools import installed_tool
from onnxproof.remedy.optimize.trials import Runner, Trials
from onnxproof.remedy.reduce.runtime import Shown, difference
from onnxproof.remedy.session import Session

BUGS = sorted(PROOFS.glob("optimizer-bugs/*.onnxtxt"))
TOOLS = ["onnxruntime", "onnxsim", "onnxslim", "onnxoptimizer", "onnxscript"]


def noted(file, key):
    return re.search(f"(?m)^# {key}: (.*)", file.read_text())[1]


@pytest.mark.parametrize("file", BUGS, ids=lambda file: file.stem)
def test_the_rewrite_is_rejected_and_onnxruntime_shows_why(file):
    before, after = read_rewrites(file)[0].protos
    assert onnxproof.compare(before, after, suggest=False).conclusion.code == "rejected"
    stored = json.loads(file.with_suffix(".counterexample.json").read_text())["inputs"]
    feeds = {name: np.array(x["values"], x["type"]).reshape(x["shape"]) for name, x in stored.items()}
    expected = run(before, feeds)
    try:
        shown = difference(expected, run(after, feeds))
    except Exception as error:
        assert "ONNXRuntimeError" in str(error) and "NOT_IMPLEMENTED" not in str(error)
    else:
        assert shown is Shown.CLEAR


@pytest.mark.parametrize("name", TOOLS)
def test_the_tool_goes_wrong_with_the_pass_and_not_without_it(name, tmp_path):
    pytest.importorskip(name)
    session, files = (
        Session(tmp_path, "model.onnx", {}),
        [file for file in BUGS if noted(file, "tool").split()[0] == name],
    )
    assert files
    with Child(tmp_path) as child:
        runner = Runner(session, child, installed_tool(name), 600)
        for file in files:
            if noted(file, "tool") != f"{name} {runner.version}":
                pytest.skip(f"{file.name} is about {noted(file, 'tool')}, and {runner.version} is installed")
            source = session.save(read_rewrites(file)[0].protos[0])
            trials, guilty = Trials(session, runner, source, source), noted(file, "pass").split(", ")
            assert set(guilty) <= set(runner.passes)
            assert (trials.verdict(()).outcome, trials.verdict(guilty).outcome) == ("wrong", "proven"), file.name


def test_the_results_page_counts_them():
    page = (PROOFS.parent / "docs" / "results.md").read_text()
    for name in TOOLS:
        count = sum(noted(file, "tool").split()[0] == name for file in BUGS)
        assert re.search(rf"(?m)^\| {name} [\d.]+ \|.* \| {count} \|$", page), name
