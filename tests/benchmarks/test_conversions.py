"""Seeded slices of the fuzzer, the forger and the benchmark for conversions, and proof that each can say no."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from onnxproof.reading import reading

pytest.importorskip("onnxruntime")
pytest.importorskip("onnx_ir", reason="onnxruntime's 4-bit quantiser needs it")
pytest.importorskip("resource", reason="the fuzzers need a POSIX system")
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import cosine
import forge_faithful
from converting import cases


@pytest.fixture
def no_allowance_is_checked(monkeypatch):
    measure = reading.measure
    monkeypatch.setattr(reading, "measure", lambda *given: replace(measure(*given), offence=None))


def test_honest_conversions_are_faithful_and_broken_ones_rejected():
    counts = Counter(cases.judged(cases.case_of(seed), recheck=seed < 8)[0] for seed in range(24))
    assert set(counts) == {"faithful", "rejected"}


def test_the_fuzzer_notices_a_reading_that_checks_no_constant(no_allowance_is_checked):
    assert any(cases.judged(cases.case_of(seed), recheck=False)[0] == "unsound" for seed in range(1, 60, 2))


def test_no_forgery_is_accepted():
    counts = Counter(outcome for seed in range(4) for outcome, _ in forge_faithful.outcomes(seed))
    assert set(counts) == {"proven, and refused by a rule", "not proven, and refused"}


def test_the_forger_gets_past_a_reading_that_checks_no_constant(no_allowance_is_checked):
    assert any(outcome == "ACCEPTED" for seed in range(20) for outcome, _ in forge_faithful.outcomes(seed))


def test_the_benchmark_counts_each_conversion_once_for_each_check(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["cosine.py", "--seeds", "4"])
    assert cosine.main() == 0
    rows = [line.split("|")[2:-1] for line in capsys.readouterr().out.splitlines()[2:]]
    assert [sum(map(int, row)) for row in rows] == [4] * (1 + len(cosine.THRESHOLDS))
