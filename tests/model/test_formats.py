import gzip
import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import onnx
import pytest
from model_samples import assert_consistent, outline, varied

from onnxproof.cli.main import main
from onnxproof.errors import InputError
from onnxproof.model.load import load_model

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared test files are not beside the repository")


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_text_reads_as_binary_does_whatever_its_name(tmp_path, form, newline, encoding):
    onnx.save(varied(), path := tmp_path / "model.onnx", format=form)
    path.write_text(path.read_text(), encoding, newline=newline)
    assert outline(load_model(path)) == outline(load_model(varied()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (b"\x08\x08", "no graph"),
        (b"{}", "no graph"),
        (varied().SerializeToString()[:200], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html>", "HTML"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (pickle.dumps({}), "pickle"),
        (b'{"hidden_size": 8}', "not valid ONNX as JSON.*hidden_size"),
        (b"<ir_version: 99999999999999999999999> g () => () {}", "not valid ONNX text"),
        (b"<ir_version: 8> g (", "not valid ONNX text"),
        (b"Entry not found", "not valid ONNX as text protobuf"),
    ],
)
def test_other_files_are_named(tmp_path, content, cause):
    (path := tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=f"m.onnx: .*{cause}"):
        load_model(path)


@pytest.mark.parametrize("source", [None, b"bytes", varied().graph, "nul\0"])
def test_other_arguments_are_refused(source):
    with pytest.raises(InputError):
        load_model(source)


def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[varied().SerializeToString()], daemon=True).start()
    assert outline(load_model(path)) == outline(load_model(varied()))


def test_a_binary_file_needs_no_slow_import_and_onnx_still_works_afterwards(tmp_path):
    onnx.save(varied(), path := tmp_path / "m.onnx")
    script = (
        "import sys; from onnxproof.model.load import load_model\n"
        "first = load_model(sys.argv[1]); print({'onnx', 'ml_dtypes'} & set(sys.modules))\n"
        "import onnx; print(load_model(onnx.load(sys.argv[1])).digests == first.digests)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == ["set()", "True"]


@needs_shared
def test_the_forms_that_users_have(tmp_path):
    pytest.importorskip("onnxruntime")
    subprocess.run([sys.executable, SHARED / "tools/make_input_cases.py", tmp_path], check=True, capture_output=True)
    cases = [json.loads(line) for line in (tmp_path / "cases.jsonl").read_text().splitlines()]
    weights = set()
    for case in cases:
        path = tmp_path / case["right"]
        assert main(["diff", str(tmp_path / case["left"]), str(path), "--no-report"]) == case["exit"], case["id"]
        if case["exit"] == 0:
            weights.add(frozenset(weight.digest for weight in load_model(path).graph.constants.values()))
            continue
        with pytest.raises(InputError) as error:
            load_model(path)
        assert any(word in str(error.value).removeprefix(str(path)).lower() for word in case["mentions"]), case["id"]
    assert len(weights) == 1 < len(cases)


@needs_shared
def test_every_model_of_the_corpus_loads():
    paths = sorted((SHARED / "corpus").rglob("*.onnx"))
    assert paths
    for path in paths:
        assert_consistent(load_model(path).graph)
