"""Real processes that are interrupted, killed or out of space leave the earlier result whole, and no process."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import onnx
import pytest
from certificate_samples import merged_branches, two_branches

from onnxproof.smt.process import CVC5, Z3

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are listed through /proc")

# As --encodings, this holds a run once its solver has started.
HOLD = "import os, time\nos.write(2, b'held\\n')\ntime.sleep(600)\n"
DIFF = ("diff", "left.onnx", "same.onnx")
CHECK = ("check", "reports/left__vs__same.certificate", "left.onnx", "same.onnx")


@pytest.fixture
def models(models):
    """A pair whose proof needs the solver."""
    onnx.save(two_branches(), models / "left.onnx")
    onnx.save(merged_branches(), models / "same.onnx")
    return models


def members(session):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own, *_ = status.read_text().rpartition(")")[2].split()
            found += [int(status.parent.name)] * (int(own) == session and state != "Z")
    return found


def all_gone(session):
    for _ in range(600):
        if not members(session):
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def start(models):
    """Starts a command in a session of its own, as a shell's job is a group of its own."""
    started = []

    def launch(*words, prelude="pass", stdout=subprocess.DEVNULL):
        program = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        program += f"from onnxproof.cli.main import main; {prelude}; sys.exit(main())"
        command = [sys.executable, "-B", "-c", program, *words]
        started.append(subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, start_new_session=True))
        return started[-1]

    (models / "hold.py").write_text(HOLD)
    yield launch
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "send", "number", "status"),
    [
        (DIFF, os.killpg, signal.SIGINT, 130),
        (DIFF, os.kill, signal.SIGTERM, 143),
        (DIFF, os.kill, signal.SIGKILL, -9),
        (("batch", "pairs.jsonl"), os.killpg, signal.SIGINT, 130),
        (("batch", "pairs.jsonl"), os.kill, signal.SIGKILL, -9),
    ],
)
def test_a_signal_leaves_the_earlier_result_and_no_process(cli, models, start, words, send, number, status):
    (models / "pairs.jsonl").write_text(json.dumps({"left": "left.onnx", "right": "same.onnx"}))
    place = "reports/pairs/" if "batch" in words else "reports/"
    assert cli(*DIFF, "--report", place)[0] == 0 and (before := files_in(models / "reports"))
    process = start(*words, "--encodings", "hold.py")
    assert process.stderr.readline() == b"held\n" and len(members(process.pid)) >= 2
    send(process.pid, number)
    assert process.wait() == status and all_gone(process.pid)
    assert files_in(models / "reports") == before
    assert status < 0 or process.stderr.read() == b"onnxproof: interrupted\n"


@pytest.mark.parametrize("room", [100, 5000], ids=["within the certificate", "within the report"])
def test_a_full_disk_leaves_the_earlier_result(cli, models, start, room):
    assert cli(*DIFF)[0] == 0
    before = files_in(models / "reports")
    process = start(*DIFF, prelude=f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    said = process.communicate()[1].decode()
    assert process.returncode == 2 and said.count("\n") == 1 and "cannot be written" in said
    assert files_in(models / "reports") == before


def test_a_full_stdout_is_one_line(start):
    with open("/dev/full", "w") as full:
        process = start("lint", "left.onnx", stdout=full)
    assert process.communicate()[1] == b"onnxproof: stdout: cannot be written: No space left on device\n"
    assert process.returncode == 2


def killing(process):
    process.kill()
    process.wait()
    return process


def test_a_solver_killed_between_queries_is_started_again(cli, models):
    killing(Z3.start())
    assert cli(*DIFF)[0] == 0
    killing(Z3.start())
    assert cli(*CHECK)[0] == 0


def test_a_solver_killed_in_each_query_proves_nothing(cli, models, monkeypatch):
    assert cli(*DIFF)[0] == 0 and list(models.glob("reports/*/*.smt2"))
    begin = Z3.start
    monkeypatch.setattr(Z3, "start", lambda: killing(begin()))
    status, out, _ = cli(*CHECK)
    assert status == 3 and "was killed" in out
    assert cli(*DIFF)[0] == 3
    assert sorted(files_in(models / "reports")) == ["left__vs__same.html", "left__vs__same.json"]


def test_a_killed_cvc5_confirms_nothing(cli, models, monkeypatch):
    pytest.importorskip("cvc5")
    assert cli(*DIFF)[0] == 0
    begin = CVC5.start
    monkeypatch.setattr(CVC5, "start", lambda: killing(begin()))
    assert cli(*CHECK, "--proof-objects", "cpc")[0] == 3
    assert not (models / "cpc").exists()
