"""The stored proofs. After a change to the queries, run scripts/regenerate_proofs.py."""

import json

import numpy as np
import pytest
from certificate_samples import PROOFS, run_json

from onnxproof.certificate.check import SolverBackend, require_unsat
from onnxproof.certificate.manifest import read_certificate
from onnxproof.model.rewrite_file import read_rewrites

REWRITES, WRONG = (sorted(PROOFS.glob(f"{kind}/*.onnxtxt")) for kind in ("rewrites", "wrong"))


def each(files):
    return pytest.mark.parametrize("file", files, ids=lambda file: file.stem)


def outputs(proto, feeds):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def agree(a, b):
    return all(x.shape == y.shape and np.allclose(x, y, 1e-4, 1e-4, equal_nan=True) for x, y in zip(a, b, strict=True))


def test_the_library_is_complete():
    assert len(REWRITES) >= 40 and len(WRONG) >= 5
    assert sorted(PROOFS.glob("rewrites/*.certificate")) == [file.with_suffix(".certificate") for file in REWRITES]


@each([*REWRITES, *(folder.with_suffix(".onnxtxt") for folder in sorted(PROOFS.glob("families/*.certificate")))])
@pytest.mark.parametrize("solver", ["z3", "cvc5"])
def test_each_certificate_is_valid(file, solver):
    pytest.importorskip(solver)
    status, outcome = run_json("check", file.with_suffix(".certificate"), file, "--solver", solver)
    assert status == 0, f"{outcome} (if queries have changed, run scripts/regenerate_proofs.py)"


def test_a_later_release_could_solve_each_stored_query():
    asked = []
    for file in REWRITES:
        certificate = read_certificate(file.with_suffix(".certificate"))
        require_unsat(certificate, SolverBackend("a listener", lambda text: asked.append(text) or "unsat"))
    assert len(asked) == len(list(PROOFS.glob("rewrites/*/*.smt2")))


@each(REWRITES)
def test_onnxruntime_agrees_with_each_proof(file):
    rewrite, random, sizes, feeds = read_rewrites(file)[0], np.random.default_rng(0), {}, {}
    for port in rewrite.left.graph.inputs:
        shape = [n if isinstance(n, int) else sizes.setdefault(n, 3 + len(sizes)) for n in port.shape]
        values = random.standard_normal(shape) if port.dtype.is_float else random.integers(0, 2, shape)
        positive = any(text.startswith(f"{port.name} >") for text in rewrite.assume)
        feeds[port.name] = np.array(np.abs(values) if positive else values, port.dtype.numpy)
    assert agree(*(outputs(proto, feeds) for proto in rewrite.protos))


@each(WRONG)
def test_each_wrong_rewrite_is_rejected_and_its_stored_counterexample_shows_it(file):
    assert run_json("rule", file)[0] == 1
    stored = json.loads(file.with_suffix(".counterexample.json").read_text())
    assert stored["scope"] == "model"
    feeds = {name: np.array(x["values"], x["type"]).reshape(x["shape"]) for name, x in stored["inputs"].items()}
    assert not agree(*(outputs(proto, feeds) for proto in read_rewrites(file)[0].protos))
