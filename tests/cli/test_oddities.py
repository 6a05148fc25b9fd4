"""Odd names and odd consoles give the same result as plain ones."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnxproof import compare
from onnxproof.output.commands import claim_words, command_line

NAMES = ["age<=30", "file", "-x", "a, b=c\\ ", "it's\n$HOME", "x.npy", "入力"]


def save(path, op_type, x="x", y="y"):
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"])] for name in (x, y)]
    graph = helper.make_graph([helper.make_node(op_type, [x], [y])], "g", *ports)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def as_bash_reads(command):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*NAMES, pytest.param("long" * 20_000, id="long")])
def test_any_input_name_gives_a_witness_that_replays(cli, name):
    pytest.importorskip("onnxruntime")
    assert cli("diff", save("a.onnx", "Relu", name), save("b.onnx", "Identity", name), "--report", "r.json")[0] == 1
    with np.load("r.witness.npz") as witness:
        assert witness.files == [name] or len(name) > 1000
    status, out, _ = cli("replay", "r.json", "--json")
    assert status == 1 and json.loads(out)["outputs"][0]["differing"]


def test_an_input_whose_name_holds_a_sign_can_be_assumed():
    pair = save("a.onnx", "Relu", "age<=30"), save("b.onnx", "Identity", "age<=30")
    assert compare(*pair, assume="age<=30 >= 0").proven


@pytest.mark.parametrize("name", NAMES)
def test_the_printed_check_command_works_for_any_name(cli, name):
    left, right = save("./-a\n.onnx", "Relu", name, f"{name}!"), save("b c.onnx", "Relu", f"{name}=", "y")
    claim = command_line(claim_words(mapping={name: f"{name}=", f"{name}!": "y"}, outputs=[f"{name}!"]))
    status, out, _ = cli("diff", left, right, *as_bash_reads(claim))
    assert status == 0
    assert cli(*as_bash_reads(out[out.index("onnxproof check") :].strip())[1:])[0] == 0


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", ">&-", "<&- >&- 2>&-"])
def test_a_closed_stream_changes_no_exit_code(redirection):
    save("a.onnx", "Relu")
    command = command_line([sys.executable, "-m", "onnxproof", "diff", "a.onnx"])
    script = f"{command} a.onnx --report r.json {redirection} && {command} missing.onnx {redirection}"
    assert subprocess.run(script, shell=True, capture_output=True).returncode == 2
    with open("r.json") as report:
        assert json.load(report)["conclusion"]["code"] == "identical"


def test_a_console_that_is_not_utf8_gets_the_summary_in_its_own_signs_and_a_report_as_utf8():
    words = [sys.executable, "-m", "onnxproof", "diff", save("入力.onnx", "Relu"), save("b.onnx", "Abs")]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    summary = subprocess.run([*words, "--no-report"], env=environment, capture_output=True)
    assert summary.returncode == 1 and "Relu -> Abs" in summary.stdout.decode("ascii")
    report = subprocess.run([*words, "--report", "-"], env=environment, capture_output=True)
    assert "<code>入力</code>" in report.stdout.decode()


@pytest.mark.parametrize(("version", "warns"), [("1.20.1", True), ("1.4.0", True), ("1.32.0", False), ("2.0", False)])
def test_replay_warns_of_a_runtime_older_than_the_encodings(cli, monkeypatch, version, warns):
    monkeypatch.setattr(pytest.importorskip("onnxruntime"), "__version__", version)
    cli("diff", save("a.onnx", "Relu"), save("b.onnx", "Abs"), "--report", "r.json")
    status, out, err = cli("replay", "r.json", "--json")
    assert (status, "older than 1.32" in err, bool(json.loads(out)["warnings"])) == (1, warns, warns)
