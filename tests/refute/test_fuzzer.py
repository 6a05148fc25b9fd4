"""A seeded slice of the differential fuzzer, and proof that its judge can say no."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import onnxproof
from onnxproof.result import Conclusion, Witness


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from fuzzing import judge

    return judge


def test_a_slice_gives_no_wrong_verdict(judge):
    outcomes = {seed: judge.judged(seed)[1] for seed in range(150)}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome in judge.WRONG} == {}
    counts = Counter(outcomes.values())
    assert counts["proven"] >= 60 and counts["rejected"] >= 55


def test_the_judge_catches_each_wrong_verdict(judge):
    pairs = [judge.pair_of(seed) for seed in range(20)]
    results = [(pair, onnxproof.compare(pair.left, pair.right, suggest=False)) for pair in pairs]
    wrong, refusal = next(both for both in results if judge.outcome_of(*both) == "rejected")
    right, proof = next(both for both in results if both[0].kind == "rewritten" and both[1].proven)
    assert judge.outcome_of(wrong, replace(refusal, conclusion=proof.conclusion)) == "unsound"
    assert judge.outcome_of(right, replace(proof, conclusion=Conclusion("rejected", "", ""))) == "false-alarm"
    other = next(pair for pair, result in results if result.proven and pair is not right)
    assert judge.outcome_of(other, proof) == "bad-certificate"
    unusable = Witness("model", {name: np.zeros((1,) * 5) for name in refusal.witness.arrays})
    assert judge.outcome_of(wrong, replace(refusal, witness=unusable)) == "bad-witness"
