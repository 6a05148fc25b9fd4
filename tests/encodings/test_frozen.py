"""The encodings against the frozen vectors, which come from onnxruntime. It is not needed to run these."""

import hashlib
import subprocess
import sys
from dataclasses import replace
from inspect import Parameter
from pathlib import Path

import frozen_vectors
import onnx
import pytest

from onnxproof.analysis.meaning import nodes_within
from onnxproof.analysis.registry import Registry, built_in
from onnxproof.conformance.run import run_conformance
from onnxproof.encoding import Float
from onnxproof.model.load import load_model
from onnxproof.model.schemas import schema_of

VECTORS, MANIFEST = frozen_vectors.read_archive(), frozen_vectors.read_manifest()


def _among(prefix):
    return {name: files for name, files in VECTORS.items() if name.startswith(prefix)}


def test_the_bytes_are_those_of_the_manifest():
    assert MANIFEST["format_version"] == frozen_vectors.FORMAT_VERSION
    assert hashlib.sha256(frozen_vectors.ARCHIVE.read_bytes()).hexdigest() == MANIFEST["archive_sha256"]
    listed = {name: entry["sha256"] for name, entry in MANIFEST["vectors"].items()}
    assert {name: frozen_vectors.digest(files) for name, files in VECTORS.items()} == listed


def test_every_encoding_has_a_vector():
    models = [load_model(onnx.load_from_string(files["model.onnx"])) for files in VECTORS.values()]
    used = {built_in().find(node) for model in models for outer in model.graph.nodes for node in nodes_within(outer)}
    assert [(found.domain, found.op_type, found.since) for found in built_in() if found not in used] == []


@pytest.mark.parametrize("family", sorted({name.split("/")[0] for name in VECTORS}))
def test_the_encodings_agree_with_the_vectors(family, tmp_path):
    vectors = _among(f"{family}/")
    outcomes = run_conformance(frozen_vectors.unpack(vectors, tmp_path), built_in()).outcomes
    assert {outcome.vector for outcome in outcomes} == set(vectors)
    for outcome in outcomes:
        if MANIFEST["vectors"][outcome.vector]["values"]:
            assert outcome.status == "passed", outcome
        else:
            assert outcome.shapes_agree, outcome


@pytest.mark.parametrize(
    ("op_type", "wrong", "complaint"),
    [
        ("Sub", lambda a, b: b - a, "elements differ"),
        ("Max", lambda a, b, *_: a, "has the shape"),
        ("Equal", lambda a, b: a * b, "not bool"),
    ],
)
def test_a_wrong_encoding_is_caught(op_type, wrong, complaint, tmp_path):
    registry = Registry(replace(found, meaning=wrong) if found.op_type == op_type else found for found in built_in())
    folder = frozen_vectors.unpack(_among(f"elementwise/{op_type}_12"), tmp_path)
    (outcome,) = run_conformance(folder, registry).outcomes
    assert outcome.status == "failed"
    assert complaint in outcome.detail


def test_a_spoiled_vector_is_caught_by_its_hash_and_by_its_values(tmp_path):
    name, path = "elementwise/Add_12", "test_data_set_0/output_0.pb"
    expected = onnx.numpy_helper.to_array(onnx.TensorProto.FromString(VECTORS[name][path])).copy()
    expected[1, 0, 2] += 0.01
    spoiled = VECTORS[name] | {path: onnx.numpy_helper.from_array(expected).SerializeToString()}
    assert frozen_vectors.digest(spoiled) != MANIFEST["vectors"][name]["sha256"]
    (outcome,) = run_conformance(frozen_vectors.unpack({name: spoiled}, tmp_path), built_in()).outcomes
    assert outcome.status == "failed"
    assert outcome.detail.startswith("y0[1, 0, 2] is")


def test_the_operator_table_is_up_to_date():
    script = Path(__file__).parents[2] / "scripts" / "operator_table.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_a_default_in_an_encoding_is_that_of_the_schema():
    compared = 0
    for found in built_in():
        for schema in filter(
            None, {schema_of(found.domain, found.op_type, n) for n in range(found.since, found.until + 1)}
        ):
            for name in schema.defaults.keys() & found.keywords.keys():
                own = found.keywords[name].default
                if own not in (None, (), Parameter.empty):  # The encoding then works the default out itself.
                    assert (float(own.real.data) if isinstance(own, Float) else own) == schema.defaults[name], found
                    compared += 1
    assert compared > 500
