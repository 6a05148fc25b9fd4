"""Seeded slices of the differential fuzzers, and proof that their judge can say no."""

import os
import signal
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import onnxproof
from onnxproof.result import Conclusion, Witness

pytest.importorskip("onnxruntime")
pytest.importorskip("resource", reason="the fuzzers need a POSIX system")
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import load_rules
from fuzzing import graph_pairs, runtime, schema_pairs
from fuzzing.judge import WRONG, FuzzedPair, judged, outcome_of
from fuzzing.runtime import RUNTIME, Failure

FEEDS = {"x": np.float32([1, -2, 3])}


@pytest.fixture(autouse=True)
def stop_the_runtime():
    yield
    RUNTIME.stop()


def model(body):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    return onnx.parser.parse_model(f"{header} g (float[3] x) => (y) {{ {body} }}")


def compared(left, right, **options):
    pair = FuzzedPair("written", model(left), model(right), [FEEDS], **options)
    return pair, onnxproof.compare(pair.left, pair.right, suggest=False)


def test_a_slice_of_random_graphs_gives_no_wrong_verdict():
    outcomes = {
        seed: judged(graph_pairs.pair_of(seed), recheck=seed % 4 == 0, suggest=seed % 8 == 0)[0] for seed in range(150)
    }
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome in WRONG} == {}
    counts = Counter(outcomes.values())
    assert counts["proven"] >= 60 and counts["rejected"] >= 55


def test_a_seed_always_gives_the_same_pair():
    for seed in range(20):
        first, again = schema_pairs.pair_of(seed), schema_pairs.pair_of(seed)
        assert (first.left, first.right) == (again.left, again.right)


def test_the_judge_catches_each_wrong_verdict():
    wrong, refusal = compared("y = Relu(x)", "y = Abs(x)")
    right, proof = compared("y = Add(x, x)", "t = Neg(x) y = Sub(x, t)", is_equivalent=True)
    other, _ = compared("y = Abs(x)", "t = Neg(x) y = Max(x, t)")
    unloadable = replace(right, right=model("y = Not(x)"))
    harmless = Witness("model", {"x": np.float32([1, 2, 3])})
    unusable = Witness("model", {"x": np.float32([[-1]])})
    outcomes = [
        outcome_of(wrong, refusal),
        outcome_of(right, proof),
        outcome_of(wrong, replace(refusal, conclusion=proof.conclusion)),
        outcome_of(unloadable, proof),
        outcome_of(right, replace(proof, conclusion=Conclusion("rejected", "", ""))),
        outcome_of(other, proof),
        outcome_of(wrong, replace(refusal, witness=harmless)),
        outcome_of(wrong, replace(refusal, witness=unusable)),
    ]
    assert [outcome for outcome, _ in outcomes] == [
        "rejected",
        "proven",
        "unsound",
        "unsound",
        "false-alarm",
        "bad-certificate",
        "bad-witness",
        "bad-witness",
    ]


def test_the_judge_excuses_rounding_unless_the_pair_is_exact():
    pair, proof = compared("y = Identity(x)", "c = Constant<value_float=1000.1>() t = Add(x, c) y = Sub(t, c)")
    pair = replace(pair, samples=[{"x": np.float32([0.1, 0.2, 0.3])}])
    assert proof.proven
    assert outcome_of(pair, proof, recheck=False)[0] == "proven"
    assert outcome_of(replace(pair, is_exact=True), proof, recheck=False)[0] == "unsound"


@pytest.mark.parametrize(("harm", "stage"), [(signal.SIGSEGV, "crash"), (signal.SIGSTOP, "no answer")])
def test_the_fuzzer_outlives_its_runtime(harm, stage, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "_SECONDS_TO_ANSWER", 1)
        patch.setattr(runtime, "_run_here", lambda *_: os.kill(os.getpid(), harm))
        (result,) = RUNTIME.run(model("y = Neg(x)"), [FEEDS])
    assert isinstance(result, Failure) and result.stage == stage
    assert RUNTIME.run(model("y = Neg(x)"), [FEEDS])[0][0].tolist() == [-1, 2, -3]


def test_the_load_rules_agree_with_the_runtime():
    found = Counter(map(load_rules.outcome, range(200)))
    assert not found.keys() & {load_rules.MISSED, load_rules.FALSE_ALARM}
    assert min(found["runs"], found["does not load, and the rules object"]) > 40


def test_a_model_that_loads_counts_as_proven_to_run():
    assert load_rules.is_proven_to_run(model("y = Neg(x)"))
