"""No command harms a file, whatever becomes of its run."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from onnxproof.output import transaction

COMMANDS = ("optimize", "repair", "reduce")
each_command = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture
def words(scripted):
    def of(command, output="out"):
        inputs = ["--with", scripted("cleanup")] if command == "optimize" else ["wrong.onnx"]
        return [command, "model.onnx", *inputs, "--output", output]

    return of


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def with_external_data(name, location):
    onnx.save(onnx.load(name), name, save_as_external_data=True, location=location)


@pytest.mark.parametrize("command", COMMANDS[:2])
@pytest.mark.parametrize("output", ["model.onnx", "link.onnx", "weights"])
def test_an_input_is_never_replaced(cli, folder, words, command, output):
    with_external_data("model.onnx", "weights")
    Path("link.onnx").symlink_to("model.onnx")
    before = contents(folder)
    status, _, err = cli(*words(command, output))
    assert status == 2 and "is an input" in err
    assert contents(folder) == before


def test_the_outputs_data_does_not_replace_an_inputs(cli, folder, words):
    with_external_data("wrong.onnx", "out.data")
    before = contents(folder)
    assert cli(*words("repair"))[0] == 2
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["left.onnx", "witness.npz", "reproduce.py"])
def test_reduce_replaces_no_file_that_it_did_not_write(cli, folder, words, name):
    Path(name).write_bytes(Path("model.onnx").read_bytes())
    before = contents(folder)
    status, _, err = cli(*words("reduce", "."))
    assert status == 2 and name in err
    assert contents(folder) == before


@each_command
def test_a_second_run_replaces_the_first_and_a_failed_one_changes_nothing(cli, folder, words, command):
    with_external_data("model.onnx", "weights")
    with_external_data("wrong.onnx", "other weights")
    notes = folder / ("out" if command == "reduce" else "out.certificate") / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    inputs = contents(folder)
    assert cli(*words(command))[0] == cli(*words(command))[0] == 0
    result = contents(folder)
    assert inputs.items() <= result.items()
    assert not [path for path in result if ".tmp" in str(path.relative_to(folder))]
    if command == "reduce":
        assert cli("reduce", "out/left.onnx", "out/right.onnx", "--output", "out")[0] == 2
    else:
        assert folder / "out.data" in result
        assert cli("check", "out.certificate", "model.onnx", "out")[0] == 0

    assert cli(*words(command), "--dim", "no_such_axis=1")[0] == 2
    status, out, _ = cli(*words(command), "--time-limit", "1e-9", "--json")
    assert (status, json.loads(out)["completed"]) == (3, False)
    assert contents(folder) == result


def test_a_full_disk_leaves_no_part_of_the_output(cli, folder, words, monkeypatch):
    swap = transaction._swap

    def failing(target, *rest):
        if target.name == "manifest.json":
            raise OSError(28, "No space left on device")
        swap(target, *rest)

    monkeypatch.setattr(transaction, "_swap", failing)
    before = contents(folder)
    status, _, err = cli(*words("repair"))
    assert status == 2 and "no space left" in err
    assert contents(folder) == before


def test_the_time_limit_ends_a_tool_that_hangs(cli, folder, scripted):
    before = contents(folder)
    status, out, _ = cli("optimize", "model.onnx", "--with", scripted("hang"), "--output", "out", "--time-limit", "1.5")
    assert status == 3 and "time limit" in out
    assert contents(folder) == before


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGTERM")
def test_a_terminated_run_leaves_no_draft(folder):
    Path("hold.py").write_text("import os, time\nos.write(2, b'held\\n')\ntime.sleep(600)\n")
    before = contents(folder)
    command = [
        "-B",
        "-m",
        "onnxproof",
        "repair",
        "model.onnx",
        "wrong.onnx",
        "--output",
        "new/out",
        "--encodings",
        "hold.py",
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, env=environment) as process:
        assert process.stderr.readline() == b"held\n"
        assert contents(folder) != before
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert contents(folder) == before


def test_a_rejection_prints_the_remedies_and_they_run(cli, folder):
    _, out, _ = cli("diff", "model.onnx", "wrong.onnx", "--dim", "batch=2")
    printed = {command: shlex.split(out[out.index(f"onnxproof {command} ") :].splitlines()[0]) for command in COMMANDS}
    assert all(line[-2:] == ["--dim", "batch=2"] for line in printed.values())
    assert cli(*printed["repair"][1:])[0] == 0


def test_a_summary_without_room_for_the_remedies_still_names_them(cli, folder):
    names = [Path(name).rename(f"{'long' * 50}{name}") for name in ("model.onnx", "wrong.onnx")]
    _, out, _ = cli("diff", *names)
    assert "Also: " in out and all(f"onnxproof {command}" in out for command in COMMANDS)
