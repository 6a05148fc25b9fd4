import json
import shlex
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxproof
from onnxproof.remedy.optimize.blame import minimal
from onnxproof.remedy.optimize.tools import TOOLS, Tool
from onnxproof.remedy.optimize.trials import Trials
from onnxproof.remedy.session import OutOfTime

ITEMS = [f"p{number}" for number in range(40)]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def outcomes(outcome):
    return {blame.name: blame.outcome for run in outcome.runs for blame in run.blamed}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sets(st.sampled_from(ITEMS), min_size=1, max_size=4), min_size=1, max_size=3), st.sampled_from(ITEMS)
)
def test_the_set_found_suffices_and_has_nothing_to_spare(remedies, harmful):
    def suffices(off):
        return len(off) == len(ITEMS) or (harmful not in off and any(remedy <= set(off) for remedy in remedies))

    found = minimal(ITEMS, suffices)
    assert suffices(found)
    assert not any(suffices([other for other in found if other != item]) for item in found)


def test_one_pass_among_many_takes_few_trials():
    asked = []
    assert minimal(ITEMS, lambda off: asked.append(off) or "p33" in off) == ["p33"]
    assert len(asked) <= 13


def test_a_right_tool_runs_once_and_the_printed_check_accepts_its_result(cli, folder, scripted):
    status, out, err = cli(
        "optimize", "model.onnx", "--with", scripted("cleanup"), "--output", "a b.onnx", "--dim", "batch=2"
    )
    assert (status, err) == (0, "")
    assert "every pass on" in out and "4 → 3 nodes" in out and "Blamed" not in out
    assert operators("a b.onnx") == ["MatMul", "Relu", "Tanh"]
    assert cli(*shlex.split(out[out.index("onnxproof check") :])[1:])[0] == 0


def test_a_wrong_pass_is_told_from_one_that_is_not_proven(cli, folder, scripted):
    tool = scripted("cleanup wrong opaque")
    status, out, _ = cli("optimize", "model.onnx", "--with", tool, "--output", "out.onnx", "--json")
    summary = json.loads(out)
    assert (status, summary["blamed"], summary["restored"]) == (0, ["wrong", "opaque"], [])
    assert [one["outcome"] for one in summary["tools"][0]["blamed"]] == ["wrong", "unproven"]
    assert summary["after"] == {"nodes": 3, "bytes": Path("out.onnx").stat().st_size}
    assert cli("check", summary["certificate"], "model.onnx", summary["output"])[0] == 0


def test_a_pass_that_only_prepares_the_ground_is_not_blamed(folder, scripted):
    outcome = onnxproof.optimize("model.onnx", scripted("cleanup wrong-after-cleanup"), "out.onnx")
    assert outcomes(outcome) == {"wrong-after-cleanup": "wrong"}
    assert operators("out.onnx") == ["MatMul", "Relu", "Tanh"]


def test_a_pipeline_repairs_what_has_no_switch(folder, scripted):
    proto = onnx.load("model.onnx")
    outcome = onnxproof.optimize(proto, [scripted("cleanup"), scripted("always-wrong")], "out.onnx")
    assert proto == onnx.load("model.onnx")
    assert (outcome.blamed, [len(run.restored) for run in outcome.runs]) == ((), [0, 1])
    assert operators("out.onnx") == ["MatMul", "Relu", "Tanh"]
    assert outcome.comparison.proven and outcome.comparison.right.path == "out.onnx"


def test_passes_that_throw_or_write_a_malformed_model_are_turned_off(folder, scripted):
    outcome = onnxproof.optimize("model.onnx", scripted("cleanup throw malformed"), "out.onnx")
    assert outcomes(outcome) == {"throw": "fails", "malformed": "wrong"}
    details = [blame.detail for blame in outcome.runs[0].blamed]
    assert "RuntimeError: no such luck" in details[0] and "'y' is undefined" in details[1]


@pytest.mark.parametrize(
    ("passes", "said"), [("always-crash", "exit code 9: last words"), ("always-hang", "no result within")]
)
def test_a_tool_that_always_crashes_or_hangs_is_reported(cli, folder, scripted, passes, said):
    limit = ["--tool-timeout", "0.2"] if "hang" in passes else []
    status, out, _ = cli("optimize", "model.onnx", "--with", scripted(passes), "--output", "out.onnx", "--json", *limit)
    summary = json.loads(out)
    assert (status, summary["output"]) == (3, None)
    assert said in summary["conclusion"]["detail"]
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "wrong.onnx"]


def test_out_of_time_in_the_search_writes_what_is_proven_so_far(folder, scripted, monkeypatch):
    trial = Trials._trial

    def limited(self, *arguments):
        if self.count == 2:
            raise OutOfTime
        return trial(self, *arguments)

    monkeypatch.setattr(Trials, "_trial", limited)
    outcome = onnxproof.optimize("model.onnx", scripted("cleanup wrong"), "out.onnx")
    assert outcome and not outcome.completed
    assert set(outcomes(outcome).values()) == {"untested"}
    assert onnxproof.compare("model.onnx", "out.onnx").proven


def test_an_unknown_or_missing_tool_is_bad_usage(cli, folder, monkeypatch):
    monkeypatch.setitem(TOOLS, "absent", Tool("absent", "absent_optimizer", "absent_optimizer"))
    for name, said in ("absent", "pip install absent_optimizer"), ("onnxsin", "onnxsim"):
        status, _, err = cli("optimize", "model.onnx", "--with", name, "--output", "out.onnx")
        assert status == 2 and said in err
