"""Large tensors are compared and bounded in chunks, and never hashed."""

import gc
import os
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_samples import parse
from onnx import numpy_helper

from onnxproof import compare
from onnxproof.errors import InputError
from onnxproof.model import graph, storage
from onnxproof.model.contents import Contents, have_equal_bits
from onnxproof.model.dtypes import DType
from onnxproof.model.extremes import extremes_of
from onnxproof.model.graph import Graph, Weight
from onnxproof.model.load import load_model

LARGE = np.random.default_rng(0).normal(size=400_000).astype(np.float32)


def nudged(place):
    array = LARGE.copy()
    array[place] += 1
    return array


def saved(path, array, **options):
    model = parse(f"g (float[{array.size}] x) => (float[{array.size}] y) {{ y = Add(x, w) }}")
    model.graph.initializer.append(numpy_helper.from_array(array, "w"))
    onnx.save(model, path, **options)
    return path


def test_equal_tensors_are_one_however_they_are_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(Weight, "_hash", None)
    left = saved(tmp_path / "left", LARGE, save_as_external_data=True, location="data")
    assert compare(left, saved(tmp_path / "right", LARGE)).conclusion.code == "identical"
    assert compare(left, onnx.load(left)).conclusion.code == "identical"


@pytest.mark.parametrize("place", [0, 1000, 300_000, -1])
def test_one_element_tells_them_apart_wherever_it_lies(tmp_path, place):
    assert (
        compare(saved(tmp_path / "left", LARGE), saved(tmp_path / "right", nudged(place))).conclusion.code == "rejected"
    )


@pytest.mark.parametrize("listed", [0, 1, 2, 4])
def test_names_do_not_depend_on_the_order_of_use(listed):
    weights = [Weight.of(DType.FLOAT32, array) for array in (LARGE, LARGE.copy(), nudged(1000), nudged(1000))]
    graphs = [Graph((), (), (), dict(enumerate(weights[:listed])))]
    forwards, backwards = Contents(graphs), Contents(graphs)
    found = [forwards.identify(weight) for weight in weights]
    assert found[0] == found[1] != found[2] == found[3]
    assert found[0][0] != found[2][0]
    assert [backwards.identify(weight)[0] for weight in weights[::-1]] == [name for name, _ in found[::-1]]


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32])
@pytest.mark.parametrize(
    "values", [[1, 3, 2], [-1, -3, -2], [-2, 0, 5, -0.5], [1, np.inf, -7], [-np.inf, -1], [1, np.nan], [-np.nan, 1, -1]]
)
def test_extremes(dtype, values):
    array = np.array(values, dtype.numpy)
    for chunks in ([array], [array[:1], array[1:], array[:0]]):
        np.testing.assert_array_equal([*map(float, extremes_of(chunks))], [np.min(values), np.max(values)])


@pytest.mark.parametrize("cores", [1, 8])
def test_a_stored_tensor_is_bounded_without_being_kept(tmp_path, monkeypatch, cores):
    monkeypatch.setattr(storage.Span, "view", None)
    monkeypatch.setattr(graph.os, "cpu_count", lambda: cores)
    model = load_model(saved(tmp_path / "m", LARGE))
    threads = model.prefetch()
    assert model.graph.constants["w"].extremes == (LARGE.min(), LARGE.max())
    assert len(threads) == min(cores, 2)


def test_what_was_read_is_forgotten_once_enough_else_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_kept_spans", storage._Recent(1))
    file = storage.StoredFile(saved(tmp_path / "m", LARGE))
    spans = [storage.Span(file, start, 100) for start in range(3)]
    buffers = [weakref.ref(span.view().obj) for span in spans]
    assert [buffer() is not None for buffer in buffers] == [False, True, True]


def test_a_file_that_is_truncated_between_two_chunks_is_refused(tmp_path):
    chunks = load_model(path := saved(tmp_path / "m", LARGE)).graph.constants["w"].chunks(4096)
    first = next(chunks)
    os.truncate(path, 0)
    assert np.array_equal(first, LARGE[:1024])
    with pytest.raises(InputError, match="m: the file changed while it was in use"):
        next(chunks)


def test_a_file_that_is_replaced_is_still_read_as_it_was(tmp_path):
    model = load_model(path := saved(tmp_path / "m", LARGE))
    saved(tmp_path / "new", -LARGE).replace(path)
    assert np.array_equal(model.graph.constants["w"].read(), LARGE)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists the open files")
def test_files_are_closed_once_the_result_is_dropped(tmp_path):
    def open_files():
        found = []
        for entry in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                found.append(entry.readlink())
        return found

    result = compare(path := saved(tmp_path / "m", LARGE), path, jobs=1)
    assert path.resolve() in open_files()
    del result
    gc.collect()
    assert path.resolve() not in open_files()


@pytest.mark.parametrize("size", [4, 400_000])
def test_a_git_lfs_pointer_is_never_read_as_weights(tmp_path, size):
    path = saved(tmp_path / "m", LARGE[:size], save_as_external_data=True, location="data", size_threshold=0)
    (tmp_path / "data").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 16\n")
    with pytest.raises(InputError, match="'data' is a Git LFS pointer"):
        load_model(path)


@pytest.mark.parametrize("place", [(0, 0), (499, 799), (250, 399), (249, 400)])
def test_a_transposed_copy_is_compared_at_every_element(place):
    matrix = LARGE.reshape(500, 800)
    copy = matrix.T.copy().T
    assert have_equal_bits(matrix, copy)
    assert not have_equal_bits(matrix, copy.view(np.int32))
    copy[place] = np.nextafter(copy[place], np.float32(9))
    assert not have_equal_bits(matrix, copy)
    assert not have_equal_bits(copy, matrix)
