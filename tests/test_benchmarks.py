"""The benchmark commands, on toy pairs. Nothing is asserted about time."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("onnxruntime")
pytest.importorskip("resource")

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def run(script, *words):
    return subprocess.run([sys.executable, BENCHMARKS / script, *words], capture_output=True, text=True, check=False)


def rows(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:] if line[:1] == "|"]


@pytest.fixture(scope="module")
def rewrites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewrites")
    assert run("literature_rewrites.py", folder).returncode == 0
    return folder


def test_onnxruntime_confirms_the_label_of_every_identity(tmp_path):
    done = run("identities.py", tmp_path)
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "cases.jsonl").read_text().splitlines()) == 300


def test_timing_measures_each_tool_on_pairs_that_it_generates(tmp_path):
    done = run("timing.py", "--tiny", "--only=bert", "--repeats=1", "--without=certify", "--json", tmp_path / "runs")
    assert done.returncode == 0, done.stderr
    clean, faulty = rows(done.stdout)
    assert clean[:2] == ["bert-base", "proven"]
    assert faulty[1].startswith("refuted (located")
    runs = json.loads((tmp_path / "runs").read_text())["runs"]
    assert [(run["tool"], run["verdict"]) for run in runs] == [
        *[("diff", "proven"), ("check", "proven"), ("onnxruntime", "passed"), ("hashing", "hashed")],
        *[("diff", "refuted"), ("onnxruntime", "refuted"), ("hashing", "hashed")],
    ]
    ratio = runs[0]["seconds"] / runs[2]["seconds"]
    assert clean[-3:] == [f"{ratio:.2f} × onnxruntime", "2", "yes" if ratio <= 2 else "no"]
    assert f"The mean of bert-base is {ratio:.2f}" in done.stdout
    first = runs[0]
    assert "load" in first["phases"]
    assert 1 << 20 < first["peak_bytes"] < 1 << 32


def test_verdicts_counts_a_rewrite_and_its_wrong_twin(rewrites):
    done = run("verdicts.py", rewrites, "--only=sequential-convs", "--without=certify")
    assert done.returncode == 0, done.stderr
    assert [row[1:] for row in rows(done.stdout)] == [
        ["onnxproof", "1 of 1", "1 of 1", "0", "0", "0", "0"],
        ["onnxruntime", "0 of 1", "1 of 1", "0", "0", "0", "0"],
    ]


def test_a_contradicted_label_is_a_failure(rewrites, tmp_path):
    model = str(rewrites / "winograd.left.onnx")
    (tmp_path / "cases.jsonl").write_text(json.dumps({"id": "a", "left": model, "right": model, "expect": "different"}))
    done = run("verdicts.py", tmp_path, "--without=certify", "--without=onnxruntime")
    assert (done.returncode, rows(done.stdout)[0][4]) == (1, "1")


@pytest.mark.parametrize("script", ["timing.py", "verdicts.py"])
def test_a_folder_without_cases_is_bad_usage(script, tmp_path):
    done = run(script, tmp_path, "--without=certify", "--without=onnxruntime")
    assert done.returncode == 2
    assert "cases.jsonl" in done.stderr


def test_wrong_pairs_are_measured_beside_a_right_one():
    done = run("wrong_pairs.py", "--tiny", "--repeats=1")
    assert done.returncode == 0, done.stderr
    assert [row[1] for row in rows(done.stdout)] == ["proven", *["refuted"] * 4]


@pytest.mark.parametrize(("name", "verdict"), [("SIGXCPU", "timeout"), ("SIGKILL", "error")])
def test_a_run_that_the_cpu_limit_ends_is_a_timeout_whatever_time_is_reported(monkeypatch, name, verdict):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from tool_runs import _measure

    ending = [sys.executable, "-c", f"import signal; signal.raise_signal(signal.{name})"]
    assert _measure(ending, 60)[0].verdict == verdict


def test_the_cpu_limit_ends_a_run_with_its_own_signal(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from tool_runs import _measure

    assert _measure([sys.executable, "-c", "while True: pass"], 1)[1] == -signal.SIGXCPU
