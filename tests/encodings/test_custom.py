"""A user's own encodings. The worked example is read from docs/encodings.md."""

import hashlib
import json
import re
from pathlib import Path

import onnx
import onnx.parser
import onnx.printer
import pytest

from onnxproof.analysis.custom import load_registry
from onnxproof.cli.main import main
from onnxproof.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs" / "encodings.md").read_text(encoding="utf-8")
FILES = {name: text for text, name in re.findall(r"```\w*\n(# (\S+)\n.*?)```", PAGE, re.DOTALL)}
HEAD = "from onnxproof.encoding import *\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def _diff(capsys, *options, right="fused.txt"):
    status = main(["diff", "plain.txt", right, "--json", "--report", "report.html", *options])
    return status, json.loads(capsys.readouterr().out)


def test_without_an_encoding_the_fusion_is_undecided(folder, capsys):
    status, summary = _diff(capsys)
    assert (status, summary["conclusion"]["code"]) == (3, "structural")


@pytest.mark.parametrize("name", ["acme.py", "acme.txt"])
def test_with_one_it_is_proven_under_that_assumption(name, folder, capsys):
    status, summary = _diff(capsys, "--encodings", name)
    assert (status, summary["conclusion"]["code"]) == (0, "proven")
    (assumption,) = summary["assumptions"]
    assert "acme.GatedResidual" in assumption
    assert hashlib.sha256(FILES[name].encode()).hexdigest() in assumption
    certificate = json.loads((folder / "report.json").read_text(encoding="utf-8"))["certificate"]
    check = ["check", certificate, "plain.txt", "fused.txt"]
    assert main([*check, "--encodings", name]) == 0
    assert main(check) != 0


@pytest.mark.parametrize("name", ["acme.py", "acme.txt"])
@pytest.mark.parametrize(("attribute", "code"), [("scale = 0.25", "rejected"), ("other = 0.5", "structural")])
def test_attributes_are_never_ignored(name, attribute, code, folder, capsys):
    (folder / "wrong.txt").write_text(FILES["fused.txt"].replace("scale = 0.5", attribute), encoding="utf-8")
    assert _diff(capsys, "--encodings", name, right="wrong.txt")[1]["conclusion"]["code"] == code


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.py", "x = (\n", "a.py, line 1: SyntaxError"),
        ("a.py", "\nimport no_such_module\n", "a.py, line 2: ModuleNotFoundError"),
        ("a.py", "raise SystemExit(0)", "a.py, line 1: SystemExit"),
        ("a.py", "from onnxproof_encodings.arithmetic import add", "a.py: defines no encoding"),
        ("a.py", HEAD + "@encoding('Add', since=14)\ndef f(a, b): return a", "already has an encoding"),
        ("a.py", HEAD + "@encoding('F', since=3, until=2)\ndef f(a): return a", "since <= until"),
        ("a.txt", "", "a.txt: defines no ONNX function"),
        ("a.txt", "import os", "a.txt: .*must end in .py"),
        ("a.txt", FILES["acme.txt"].replace("Sigmoid(", "Sigmoid(("), "a.txt: .*not valid ONNX text"),
        ("a.txt", FILES["acme.txt"].replace("Sigmoid(gate", "Sigmoid(nothing"), "a.txt: .*'nothing'"),
        ("a.txt", FILES["acme.txt"].replace("Sigmoid", "Sigmoidal"), "a.txt: .*'Sigmoidal'"),
        ("a.txt", FILES["acme.txt"] * 2, "defined twice"),
        ("absent.py", None, "absent.py: cannot be read"),
    ],
    ids=range(13),
)
def test_a_broken_file_gives_one_clear_line(name, text, complaint, folder):
    if text is not None:
        (folder / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=complaint) as error:
        load_registry([name])
    assert "\n" not in str(error.value)


def test_a_mistake_that_shows_only_on_a_node_names_its_line(folder, capsys):
    (folder / "typo.py").write_text(FILES["acme.py"].replace("sigmoid(g)", "sigmiod(g)"), encoding="utf-8")
    status, summary = _diff(capsys, "--encodings", "typo.py")
    assert status == 2
    assert re.match(r"typo.py, line \d+: NameError", summary["error"]["message"])


def test_functions_may_come_with_a_model_and_from_windows(folder):
    model = onnx.parser.parse_model(FILES["fused.txt"] + FILES["acme.txt"])
    (folder / "whole.txt").write_text(onnx.printer.to_text(model), encoding="utf-16", newline="\r\n")
    assert load_registry(["whole.txt", "whole.txt"]).assumptions[0].startswith("acme.GatedResidual (opset 1 on)")


def test_an_entry_point_counts_like_its_file(folder, monkeypatch):
    as_file = load_registry([folder / "acme.py"])
    (folder / "acme-1.dist-info").mkdir()
    (folder / "acme-1.dist-info" / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (folder / "acme-1.dist-info" / "entry_points.txt").write_text("[onnxproof.encodings]\nacme = acme\n")
    assert load_registry([]).assumptions == ()
    monkeypatch.syspath_prepend(folder)
    assert load_registry([]).assumptions == as_file.assumptions


def test_the_reference_lists_every_public_name():
    from onnxproof import encoding

    first_cells = re.findall(r"(?m)^\|([^|]*)\|", PAGE.partition("## Reference")[2])
    assert {name for cell in first_cells for name in re.findall(r"`(\w+)[(`]", cell)} == set(encoding.__all__)
