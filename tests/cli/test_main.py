import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import onnxproof
from onnxproof.cli.main import COMMANDS


def imported_by(*words):
    """The modules that a fresh process has loaded by the end of the command."""
    program = "import sys\nfrom onnxproof.cli.main import main\ntry: main()\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "onnxproof.cli.diff" in modules
    assert modules.isdisjoint({"onnx", "sympy", "z3", "numpy", "rich", "openai"})


def test_a_diff_imports_only_what_it_uses(models):
    modules = imported_by("diff", "left.onnx", "same.onnx", "--report-format", "json")
    assert "onnxproof.report.files" in modules
    assert modules.isdisjoint({"onnx", "onnxruntime", "rich", "openai", "onnxproof.batch"})


def test_a_diff_with_its_page_imports_no_more(models):
    modules = imported_by("diff", "left.onnx", "same.onnx")
    assert modules.isdisjoint({"onnx", "sympy", "z3", "rich", "importlib.metadata", "onnxproof.refute.refutation"})


def test_check_loads_no_search_no_writer_and_no_other_encoding(cli, models):
    assert cli("diff", "left.onnx", "same.onnx", "--report", "r.json")[0] == 0
    modules = imported_by("check", "r.certificate", "left.onnx", "same.onnx")
    own = {name.removeprefix("onnxproof.") for name in modules if name.startswith("onnxproof.")}
    trusted = {"certificate", "kernel", "smt", "encoding", "analysis", "algebra", "model", "files", "errors"}
    assert {name for name in own if name.split(".")[0] not in trusted} == {
        "cli",
        "cli.main",
        "cli.check",
        "cli.options",
    }
    assert own.isdisjoint({"model.rewrite_file", "analysis.text_functions", "smt.second_solver"})
    # Those of MatMul, Gemm, Add and Relu, with the helpers that they import.
    program = (
        "import sys; from onnxproof_encodings import matrix_products, arithmetic, activations; print(*sys.modules)"
    )
    allowed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    encodings = {name for name in modules if name.startswith("onnxproof_encodings.")}
    assert encodings and encodings <= set(allowed)
    assert modules.isdisjoint({"onnx", "sympy", "z3"})


def test_the_manual_has_a_row_for_each_command():
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)[ `]", page.partition("## Exit codes")[0])) == sorted(COMMANDS)


def test_version(cli):
    assert cli("--version") == (0, f"onnxproof {version('onnxproof')}\n", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_json(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert out.startswith(f"usage: onnxproof {command}")
    assert "--json" in out


def test_no_command_prints_the_help(cli):
    status, out, err = cli()
    assert (status, out) == (2, "")
    assert "examples:" in err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("dif a b", "'dif'"),
        ("diff left.onnx", "RIGHT"),
        ("diff left.onnx missing.onnx", "missing.onnx"),
        ("diff left.onnx same.onnx --dim batch", "NAME=SIZE"),
        ("diff left.onnx same.onnx --dim batch=-1", "NAME=SIZE"),
        ("diff left.onnx same.onnx --dim batch=1 --dim batch=2", "twice"),
        ("diff left.onnx same.onnx --map h2", "LEFT=RIGHT"),
        ("diff left.onnx same.onnx --outputs h2,", "list of names"),
        ("diff left.onnx same.onnx --time-limit nan", "seconds"),
        ("diff left.onnx same.onnx --jobs 0", "positive"),
        ("diff left.onnx same.onnx --no-report --report r.html", "not allowed"),
        ("diff left.onnx same.onnx --report same.onnx", "is an input"),
        ("diff left.onnx same.onnx --report - --report-format all", "one report format"),
        ("diff left.onnx missing.onnx --fail-on never", "missing.onnx"),
    ],
)
def test_bad_usage_is_one_line_and_with_json_one_object(cli, models, words, named):
    before = sorted(models.iterdir())
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err
    status, out, _ = cli(*words.split(), "--json")
    assert status == 2
    assert named in json.loads(out)["error"]["message"]
    assert sorted(models.iterdir()) == before


@pytest.mark.parametrize(("failure", "expected"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 70)])
def test_a_run_that_ends_early_is_no_verdict_and_keeps_the_earlier_one(cli, models, monkeypatch, failure, expected):
    def fail(*_, **__):
        raise failure

    assert cli("diff", "left.onnx", "same.onnx")[0] == 0
    monkeypatch.setattr(onnxproof, "compare", fail)
    assert cli("diff", "left.onnx", "same.onnx", "--fail-on", "never")[0] == expected
    assert sorted(os.listdir("reports")) == [f"left__vs__same.{end}" for end in ("certificate", "html", "json")]
