"""`onnxproof conformance` and `onnxproof ops`."""

import io
import json
import os
import tarfile
from pathlib import Path

import frozen_vectors
import pytest

from onnxproof.cli.main import main

VECTORS = frozen_vectors.read_archive()
ADD, RANDOM = "elementwise/Add_12", "structure/RandomUniform_21"
NODE_TESTS = Path(__file__).parents[3] / "shared" / "corpus" / "onnx-node-tests.tar.gz"


def _folder(tmp_path, *names):
    return frozen_vectors.unpack({name: VECTORS[name] for name in names}, tmp_path / "vectors")


def _json(capsys, *words):
    status = main([*map(str, words), "--json"])
    return status, json.loads(capsys.readouterr().out)


def test_counts_by_operator_and_opset(tmp_path, capsys):
    status, report = _json(capsys, "conformance", _folder(tmp_path, ADD, RANDOM))
    assert (status, report["passed"], report["failed"], report["unsupported"]) == (0, 1, 0, 1)
    assert report["operators"] == [
        {"operator": "Add", "opset": 12, "passed": 1, "failed": 0, "unsupported": 0},
        {"operator": "RandomUniform", "opset": 21, "passed": 0, "failed": 0, "unsupported": 1},
    ]


def test_nothing_passed_is_undecided(tmp_path, capsys):
    assert main(["conformance", str(_folder(tmp_path, RANDOM)), "--verbose"]) == 3
    assert "RandomUniform is random" in capsys.readouterr().out


def test_the_digest_names_the_bytes_however_they_are_packed(tmp_path, capsys):
    folder = _folder(tmp_path, ADD)
    with tarfile.open(tmp_path / "packed.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")
    digest = _json(capsys, "conformance", folder)[1]["digest"]
    assert _json(capsys, "conformance", tmp_path / "packed.tar.gz")[1]["digest"] == digest
    (folder / "note").write_text("")
    assert _json(capsys, "conformance", folder)[1]["digest"] != digest


@pytest.mark.parametrize(
    ("path", "content", "complaint"),
    [
        ("model.onnx", b"", "empty"),
        ("test_data_set_0/output_0.pb", b"\xff\xff", "output_0.pb is truncated"),
        ("test_data_set_0/input_1.pb", None, "2 inputs, but the data set 1"),
        ("test_data_set_0/input_0.pb", VECTORS[ADD]["test_data_set_0/input_1.pb"], "declared type and shape"),
        ("data.json", b"[]", "data.json"),
    ],
    ids=["model", "output", "missing", "shape", "tolerances"],
)
def test_a_damaged_vector_fails(path, content, complaint, tmp_path, capsys):
    folder = _folder(tmp_path, ADD)
    (folder / ADD / path).unlink() if content is None else (folder / ADD / path).write_bytes(content)
    assert main(["conformance", str(folder)]) == 1
    assert complaint in capsys.readouterr().out


def test_what_is_no_set_of_vectors_is_bad_input(tmp_path, capsys):
    (tmp_path / "text").write_text("not an archive")
    with tarfile.open(tmp_path / "outside.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("a/../model.onnx"), io.BytesIO())
    complaints = {"absent": "cannot be read", ".": "holds no vector", "text": "neither", "outside.tar": "not a plain"}
    for name, complaint in complaints.items():
        assert main(["conformance", str(tmp_path / name)]) == 2
        assert complaint in capsys.readouterr().err


def test_ops_joins_the_opset_ranges_of_an_operator(capsys):
    status, report = _json(capsys, "ops", "unsqueeze")
    assert (status, report["operators"]) == (0, [{"domain": "", "op_type": "Unsqueeze", "since": 1, "until": 29}])
    assert main(["ops", "no such operator"]) == 1


@pytest.mark.skipif(not NODE_TESTS.exists(), reason="ONNX's node tests are not in ../shared/corpus")
@pytest.mark.skipif(not os.environ.get("ONNXPROOF_SLOW_TESTS"), reason="takes minutes: set ONNXPROOF_SLOW_TESTS=1")
def test_onnx_node_tests(capsys):
    _, report = _json(capsys, "conformance", NODE_TESTS)
    assert [vector for vector in report["vectors"] if vector["status"] == "failed"] == []
    assert report["passed"] >= 1200
