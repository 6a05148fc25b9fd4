"""Seeded slices of the differential fuzzers, and proof that their judge can say no."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import onnxproof
from onnxproof.analysis.registry import Registry, built_in
from onnxproof.conformance import evaluate
from onnxproof.encoding import Tensor, equal, require
from onnxproof.result import Conclusion, Witness

pytest.importorskip("onnxruntime")
pytest.importorskip("resource", reason="the fuzzers need a POSIX system")
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import fuzz
import load_rules
from fuzzing import audit, graph_pairs, runtime, schema_pairs
from fuzzing.fragments import Fragment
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


def test_a_slice_of_the_schema_fuzzer_gives_no_wrong_verdict():
    pairs = {seed: schema_pairs.pair_of(seed) for seed in range(200)}
    outcomes = {seed: judged(pair, recheck=seed % 20 == 0, time_limit=2) for seed, pair in pairs.items()}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome[0] in WRONG} == {}
    counts = Counter(outcome for outcome, _ in outcomes.values())
    assert counts["proven"] >= 60 and counts["rejected"] >= 50


def test_a_slice_of_nodes_runs_as_their_encodings_say():
    outcomes = {seed: audit.audited(audit.fragment_of(seed)) for seed in range(400)}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome[0] in WRONG} == {}
    counts = Counter(outcome for outcome, _ in outcomes.values())
    assert counts["runs"] >= 120 and counts["fails"] >= 15


def _too_strict(a, b):
    require(equal(a.shape[0], b.shape[0]), "the operands are equally long")
    return a - b


def _too_lax(a, b):
    return Tensor(a.dtype, a.shape, lambda i: a[i] - b[i])


def _wrong_beyond_its_condition(a, b):
    require(equal(a.shape[0], b.shape[0]), "the operands are equally long", necessary=False)
    return a


@pytest.mark.parametrize(
    ("meaning", "length", "fault"),
    [(_too_strict, 1, "not needed"), (_too_lax, 2, "not enough"), (_wrong_beyond_its_condition, 1, "wrong result")],
)
def test_the_audit_catches_each_wrong_encoding(meaning, length, fault, monkeypatch):
    operands = {"a": FEEDS["x"], "b": np.ones(length, np.float32)}
    nodes = [onnx.helper.make_node("Sub", ["a", "b"], ["y"])]
    fragment = Fragment(nodes, operands, ["y"], {"": 21}, {"a": ["n"], "b": ["m"]})
    assert audit.audited(fragment)[0] not in WRONG
    registry = Registry(replace(found, meaning=meaning) for found in built_in() if found.op_type == "Sub")
    monkeypatch.setattr(evaluate, "built_in", lambda: registry)
    assert audit.audited(fragment)[0] == fault


def test_a_killed_run_goes_on_where_its_log_ends(tmp_path):
    log = tmp_path / "log.jsonl"
    earlier = {"fuzzer": "schemas", "seed": 0, "kind": "folded", "outcome": "unsound", "seconds": 0, "said": "so"}
    log.write_text(json.dumps(earlier) + '\n{"fuzzer": "schemas", "se')
    command = [sys.executable, fuzz.__file__, "0", "3", "--fuzzer", "schemas", "--log", log]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "seed 0: folded: unsound: so" in result.stdout and "3 seeds, 1 wrong" in result.stdout
    assert [json.loads(line)["seed"] for line in log.read_text().splitlines()] == [0, 1, 2]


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
