import argparse
import logging
import re
import subprocess
import sys
from dataclasses import fields

import onnx
import pytest
from chat_server import KEY, error, match
from llm_samples import fusion

from onnxproof import compare
from onnxproof.cli import diff
from onnxproof.cli.main import main
from onnxproof.llm import LlmSettings


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in zip(("left.onnx", "right.onnx"), fusion(), strict=True):
        onnx.save(model, name)
    return ["diff", "left.onnx", "right.onnx"]


def local(url):
    return ["--provider", "openai-compatible", "--model", "scripted", "--base-url", url]


def test_the_default_route_imports_no_llm_code(pair):
    script = f"""
import sys
from onnxproof.cli.main import main
assert main({[*pair, "--no-report"]!r}) == 0
assert not [name for name in sys.modules if name.startswith(("openai", "onnxproof.llm"))]"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_missing_key_is_one_line_before_any_model_is_read(capsys):
    assert main(["diff", "no.onnx", "such.onnx", "--method", "llm", "--no-report"]) == 2
    assert re.fullmatch(r"onnxproof: API key is required .* DASHSCOPE_API_KEY\n", capsys.readouterr().err)


def test_the_help_states_the_defaults_that_apply():
    parser = argparse.ArgumentParser()
    diff.configure(parser)
    helps = {action.dest: action.help for action in parser._actions}
    stated = [field for field in fields(LlmSettings) if type(field.default) in (int, float, str)]
    assert len(stated) == 15
    for field in stated:
        assert re.search(rf"(default:|one prompt,) {field.default}\b", helps[field.name]), field.name


@pytest.mark.parametrize(
    ("flags", "calls"),
    [(["--method", "llm"], 2), (["--method", "llm-agent", "--no-explain"], 1), (["--explain"], 1), ([], 0)],
)
def test_explain_is_on_for_the_llm_methods_and_works_on_any(server, pair, flags, calls):
    server.script(match("L2", "R1"))
    assert main([*pair, "--no-report", *flags, *local(server.url)]) == 0
    assert len(server.requests) == calls


def test_the_explanation_is_marked_and_no_key_is_written(server, pair, tmp_path, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    server.script(error(500, f"bad {KEY}"), match("L2", "R1", rule=KEY), f"<script>It is rejected. {KEY}")
    assert main([*pair, "--method", "llm", "--report-format", "all", *local(server.url)]) == 0
    reports = {path.suffix: path.read_text() for path in (tmp_path / "reports").iterdir() if path.is_file()}
    out, err = capsys.readouterr()
    assert all("It is rejected" in text and "evidence" in text for text in (out, reports[".html"], reports[".md"]))
    assert "<script>It" not in reports[".html"]
    assert not any(KEY in text for text in (out, err, caplog.text, *reports.values()))


def test_a_password_in_the_base_url_stays_out_of_the_report(server):
    server.script("An account.")
    result = compare(*fusion(), llm=server.settings(explain=True, base_url=server.url.replace("//", "//me:hunter2@")))
    assert result.configuration["llm"]["base_url"] == server.url and "hunter2" not in str(result.to_dict())


def test_a_failed_explanation_leaves_the_verdict(server):
    server.script(error(401, "no"))
    result = compare(*fusion(), llm=server.settings(explain=True))
    assert result.proven and result.llm.final_explanation is None
    assert "the language model gave no explanation" in result.warnings
