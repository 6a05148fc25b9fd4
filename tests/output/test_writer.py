import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_samples import unary
from onnx import TensorProto, helper, numpy_helper

from onnxproof import InputError, compare
from onnxproof.model.load import load_model
from onnxproof.output.kinds import MODEL, Kind, head_matches
from onnxproof.output.models import stage_copy, stage_model
from onnxproof.output.witness import WITNESS
from onnxproof.output.writer import Writer

NOTE = Kind("a note", head_matches(b"^note"))
FAILURES = [(OSError(errno.ENOSPC, "No space left on device"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tree():
    return {path.as_posix(): path.is_dir() or path.read_bytes() for path in Path().rglob("*")}


def write(path, content=b"note", kind=NOTE, inputs=()):
    with Writer(inputs) as writer:
        writer.file(Path(path), content, kind)


def certificate(number):
    query = f"{number:024x}.smt2"
    return {"manifest.json": f'{{"format": "onnxproof-certificate", "q": "{query}"}}'.encode(), query: b"(check-sat)"}


def write_result(number):
    with Writer() as writer:
        writer.certificate(Path("out/c"), certificate(number))
        writer.file(Path("out/report"), b"note %d" % number, NOTE)


def result_tree(number):
    files = {f"out/c/{name}": content for name, content in certificate(number).items()}
    return {"out": True, "out/c": True, "out/report": b"note %d" % number, **files}


def biased(value):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1024]) for name in "xy")
    bias = numpy_helper.from_array(np.full(1024, value, np.float32), "b")
    graph = helper.make_graph([helper.make_node("Add", ["x", "b"], ["y"])], "g", [x], [y], [bias])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_folders_are_made_and_modes_and_links_are_kept():
    write("new/f")
    Path("new/f").chmod(0o640)
    Path("link").symlink_to("new/f")
    write("link", b"note 2")
    assert tree() == {"new": True, "new/f": b"note 2", "link": b"note 2"}
    assert Path("link").is_symlink() and Path("new/f").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
@pytest.mark.parametrize("earlier", [True, False])
@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize(("owner", "step"), [(os, "fsync"), (Path, "replace")])
def test_a_failure_at_any_step_changes_nothing(monkeypatch, owner, step, number, earlier, failure, raised):
    if earlier:
        write_result(1)
    before, calls, original = tree(), [], getattr(owner, step)

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            raise failure
        return original(*arguments)

    monkeypatch.setattr(owner, step, failing)
    with pytest.raises(raised):
        write_result(2)
    assert tree() == before


def test_only_the_earlier_certificate_leaves_its_folder():
    write_result(1)
    mine = {"out/c/notes.txt": b"mine"}
    for name, content in mine.items():
        Path(name).write_bytes(content)
    write_result(2)
    assert tree() == result_tree(2) | mine
    with Writer() as writer:
        writer.remove_certificate(Path("out/c"))
        writer.remove(Path("out/c/notes.txt"), NOTE)
        writer.remove(Path("out/report"), NOTE)
    assert tree() == {"out": True, "out/c": True, **mine}


def test_a_certificate_does_not_join_queries_that_are_not_its_own():
    write("out/c/lemma.smt2")
    with pytest.raises(InputError, match="lemma"):
        write_result(1)
    assert tree() == {"out": True, "out/c": True, "out/c/lemma.smt2": b"note"}


def test_writers_of_one_place_leave_the_whole_result_of_one():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_result, range(40)))
    assert tree() == result_tree(int(Path("out/report").read_text().split()[1]))


@pytest.mark.parametrize("name", ["input", "symlink", "hardlink", "here/input"])
def test_an_input_is_neither_replaced_nor_deleted_under_any_name(name):
    write("input")
    Path("symlink").symlink_to("input")
    Path("hardlink").hardlink_to("input")
    Path("here").symlink_to(".")
    with pytest.raises(InputError, match="is an input"):
        write(name, b"", MODEL, inputs=["symlink"])
    with Writer(["symlink"]) as writer:
        writer.remove(Path(name), NOTE)
    assert Path(name).read_bytes() == b"note"


@pytest.mark.parametrize(("name", "format"), [("m.npz", "protobuf"), ("m.json", "json"), ("m.txt", "onnxtxt")])
def test_a_named_output_replaces_any_file_but_a_model(name, format):
    onnx.save(biased(1), name, format=format)
    with pytest.raises(InputError, match="holds a model"):
        write(name, kind=WITNESS)
    Path(name).write_text("mine")
    write(name, kind=WITNESS)
    assert tree() == {name: b"note"}


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda writer: writer.file(Path("mine"), b"", NOTE), "is a folder"),
        (lambda writer: writer.file(Path("mine/manifest.json/f"), b"", NOTE), "is not a folder"),
        (lambda writer: writer.file(Path("mine/manifest.json"), b"", NOTE), "exists and is not a note"),
        (lambda writer: writer.file(Path("new/first"), b"", MODEL), "both a note and a model"),
        (lambda writer: writer.file(Path("new/first/second"), b"", NOTE), "cannot be written"),
        (lambda writer: writer.file(Path("a\0b"), b"", NOTE), "not a valid file name"),
        (lambda writer: writer.certificate(Path("mine"), certificate(1)), "is not the manifest"),
        (lambda writer: writer.certificate(Path("c"), {"../a": b""}), "outside"),
        (lambda writer: stage_model(writer, Path("d/m"), unary("y = Neg(nowhere)")), "m: not written.*nowhere"),
    ],
)
def test_a_refusal_writes_nothing_and_loses_nothing(add, cause):
    write("mine/manifest.json", b"kept")
    with pytest.raises(InputError, match=cause), Writer() as writer:
        writer.file(Path("new/first"), b"note", NOTE)
        add(writer)
    assert tree() == {"mine": True, "mine/manifest.json": b"kept"}


def test_a_model_with_external_data_and_its_certificate_arrive_together():
    for value in 1, 2:
        before = tree()
        with Writer() as writer:
            result = compare(biased(value), stage_model(writer, Path("m.onnx"), biased(value), external=True))
            writer.certificate(Path("c"), result.certificate.files())
            assert {name: content for name, content in tree().items() if not name.startswith(".")} == before
        assert sorted(path.name for path in Path().iterdir()) == ["c", "m.onnx", "m.onnx.data"]
        assert load_model("m.onnx").digests == result.certificate.manifest["right"]


def test_a_cancelled_model_leaves_nothing():
    with Writer() as writer:
        stage_model(writer, Path("new/m.onnx"), biased(1), external=True)
        writer.cancel()
    assert tree() == {}


def test_the_external_data_of_another_model_is_not_replaced():
    onnx.save(biased(1), "a.onnx", save_as_external_data=True, location="m.onnx.data")
    before = tree()
    with pytest.raises(InputError, match="is not the external data of m"), Writer() as writer:
        stage_model(writer, Path("m.onnx"), biased(2), external=True)
    with pytest.raises(InputError, match="is an input"), Writer() as writer:
        writer.protect_models(load_model("a.onnx"))
        stage_model(writer, Path("m.onnx.data"), biased(2))
    assert tree() == before
    with Writer() as writer:
        stage_copy(writer, Path("copy/b.onnx"), "a.onnx")
    assert load_model("copy/b.onnx").digests == load_model("a.onnx").digests
