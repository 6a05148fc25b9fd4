import dataclasses
import io
import shlex
import sys
from pathlib import Path

import pytest
from report_samples import CODES, MARKUP, full_result, region, result

from onnxproof.report import terminal
from onnxproof.report.terminal import Screen, progress_bar, summary_text, warning_text
from onnxproof.report.verdict import next_steps
from onnxproof.result import Conclusion, ProofDetails, Written


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(built, screen):
    written = Written({"html": Path("reports/a__vs__b.html")}, witness=Path("reports/a__vs__b.witness.npz"))
    return warning_text(list(built.warnings), screen) + summary_text(built.to_dict(), written, screen)


@pytest.mark.parametrize("code", CODES)
def test_fits_one_screen_whatever_the_result(code):
    many = tuple(f"text {number} " * 40 for number in range(50))
    status = "proven" if code == "identical" else code
    regions = tuple(region(layer, status, f"{layer} long" * 50) for layer in range(50))
    built = result(code, tag=" wordy" * 50, regions=regions, warnings=many, assumptions=many, suggestions=many)
    lines = shown(built, Screen(80)).split("\n")
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("Assumes") for line in lines)


def test_a_rejection_says_where_and_why():
    text = shown(result("rejected"), Screen())
    assert text.startswith("REJECTED  before vs after")
    for part in "MatMul, Add → Gemm", "the reason in layer 2", "s2[0, 2] is 1.5 on the left", "gemm2", ".witness.npz":
        assert part in text


def test_an_explanation_is_marked_as_no_evidence():
    assert "LLM says  (not evidence) The explanation" in shown(full_result("proven"), Screen())


def test_a_proof_gives_its_groups_grade_and_worst_deviation():
    text = shown(result("proven", layers=12), Screen())
    assert "12 × MatMul, Add → Gemm" in text
    assert "rounded-constants: 12 constants, off by at most 11.5 units" in text


@pytest.mark.parametrize("code", CODES)
def test_escape_codes_in_names_are_spelt_out(code):
    text = shown(full_result(code, "\x1b[2J\r" + MARKUP), Screen())
    assert text.replace("\n", "").isprintable()
    assert "\\x1b[2J" in text


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[32mPROVEN" in shown(result(), Screen.of(Terminal()))
    assert "\x1b" not in shown(result(), Screen.of(io.StringIO()))
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in shown(result(), Screen.of(Terminal()))


def test_plain_signs_where_the_encoding_lacks_arrows():
    text = shown(result(), Screen.of(io.TextIOWrapper(io.BytesIO(), "ascii")))
    assert "3 x MatMul, Add -> Gemm" in text


def test_the_check_command_repeats_the_claim():
    built = result(configuration={"dims": {"batch": 1}, "assume": ["a b >= 0"], "mapping": {"-y": "z"}})
    paths = {side: dataclasses.replace(getattr(built, side), path=f"{side} 1.onnx") for side in ("left", "right")}
    (step,) = next_steps(dataclasses.replace(built, **paths).to_dict(), Written(certificate=Path("c")))
    flags = ["--dim", "batch=1", "--assume", "a b >= 0", "--map=-y=z"]
    assert shlex.split(step.command) == ["onnxproof", "check", "c", "left 1.onnx", "right 1.onnx", *flags]


@pytest.mark.parametrize(("patience", "drawn"), [(-1, True), (3600, False)])
def test_progress_appears_only_on_long_work(patience, drawn, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(terminal, "PATIENCE", patience)
    with progress_bar() as advance:
        advance("[red]proving", 3, 7)
    assert ("[red]proving" in screen.getvalue() and "3/7" in screen.getvalue()) == drawn


def test_no_progress_in_a_log(capsys):
    with progress_bar() as advance:
        assert advance is None


def test_a_long_region_keeps_both_sides_and_a_reason_is_said_once():
    chains = {"left_op_chain": ("Add", "Div") * 48, "right_op_chain": ("FusedActivation", "LayerNormalization") * 9}
    long = dataclasses.replace(region(0, "rejected"), **chains, proof_details=ProofDetails(reason="the axis moved"))
    told = Conclusion("rejected", "Rejected", "The axis moved.")
    report = dataclasses.replace(result("rejected", 1, regions=(long,)), conclusion=told).to_dict()
    text = summary_text(report, Written(), Screen())
    assert "(96 nodes) → " in text and "(18 nodes)" in text and text.count("axis moved") == 1
