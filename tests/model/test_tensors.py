import hashlib
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from model_samples import holding, unary
from onnx import TensorProto, helper, numpy_helper

from onnxproof.errors import InputError
from onnxproof.model import storage
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Weight
from onnxproof.model.load import load_model

LARGE = np.arange(100_000, dtype=np.float32).reshape(100, -1)


def external(name="w", dims=(2,), **entries):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def saved(folder, model):
    (path := folder / "m.onnx").write_bytes(model.SerializeToString())
    return path


def sparse(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)


@pytest.mark.parametrize("shape", [(), (0, 2), (7, 3)])
@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype is not DType.STRING], ids=lambda d: d.label)
def test_every_type_reads_as_onnx_wrote_it(dtype, shape):
    if dtype not in TensorProto.DataType.values():
        pytest.skip("the installed onnx cannot write this type")
    values = np.random.default_rng(0).uniform(-100 if dtype.label.startswith(("i", "fl")) else 0, 100, shape)
    values = np.asarray(values > 50 if dtype is DType.BOOL else np.abs(values) if "e8m0" in dtype.label else values)
    array = (values.astype(np.int64) if dtype.is_integral else values / 16).astype(dtype.numpy)
    listed = helper.make_tensor("listed", dtype, shape, array.ravel())
    constants = load_model(holding(numpy_helper.from_array(np.asarray(array), "raw"), listed)).graph.constants
    for weight in constants.values():
        assert (weight.dtype, weight.read().shape, weight.read().dtype) == (dtype, shape, dtype.numpy)
        assert np.array_equal(weight.read(), array)
        assert not weight.read().flags.writeable
    assert constants["raw"].digest == constants["listed"].digest


def test_integer_limits():
    assert [DType.INT4.limits, DType.UINT8.limits, DType.INT64.limits] == [(-8, 7), (0, 255), (-(2**63), 2**63 - 1)]


def test_strings_keep_their_bytes():
    tensor = TensorProto(name="w", data_type=TensorProto.STRING, dims=[3], string_data=["é".encode(), b"\xff", b"a\0"])
    assert load_model(holding(tensor)).graph.constants["w"].read().tolist() == ["é", "\udcff", "a\0"]


def test_any_byte_but_zero_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[2], raw_data=b"\x02\x00")
    assert load_model(holding(tensor)).graph.constants["w"].read().tobytes() == b"\x01\x00"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"raw_data": bytes(7)}, "holds 7 bytes"),
        ({"raw_data": bytes(9)}, "holds 9 bytes"),
        ({"float_data": [1]}, "length 1"),
        ({}, "no data"),
        ({"float_data": [1, 2], "raw_data": bytes(8)}, "both in"),
        ({"int64_data": [1, 2]}, "cannot be stored in int64_data"),
        ({"data_type": TensorProto.STRING, "raw_data": b"ab"}, "cannot be stored in raw_data"),
        ({"data_type": 99}, "unknown element type"),
        ({"dims": [-1, -2], "raw_data": bytes(8)}, "impossible size"),
        ({"dims": [0, 2**62, 2**62]}, "impossible size"),
        ({"dims": [1] * 65, "raw_data": bytes(4)}, "limit of 64"),
        ({"raw_data": bytes(8), "segment": {"begin": 0, "end": 2}}, "segments"),
    ],
)
def test_bad_data_is_refused(fields, cause):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2]} | fields)
    with pytest.raises(InputError, match=f"initializer 'w'.*{cause}"):
        load_model(holding(tensor))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_becomes_dense(indices):
    weight = load_model(holding(sparse=[sparse(indices)])).graph.constants["w"]
    assert weight.read().tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (sparse([1, 6]), "outside"),
        (sparse([-1, 2]), "outside"),
        (sparse([[0, 3], [1, 2]]), "outside"),
        (sparse([1, 1]), "more than once"),
        (sparse([1, 2, 3]), "cannot place"),
        (sparse([1.0, 2.0]), "cannot place"),
        (sparse([1, 2], dims=[10**6, 10**6]), "limit"),
    ],
)
def test_bad_sparse_is_refused(tensor, cause):
    with pytest.raises(InputError, match=cause):
        load_model(holding(sparse=[tensor]))


@pytest.mark.parametrize(
    ("attribute", "dtype", "value"),
    [
        ("value_float = 1.5", DType.FLOAT32, 1.5),
        ("value_floats = [1.5]", DType.FLOAT32, [1.5]),
        ("value_int = 3", DType.INT64, 3),
        ("value_ints = [3, 4]", DType.INT64, [3, 4]),
        ('value_string = "a"', DType.STRING, "a"),
        ('value_strings = ["a"]', DType.STRING, ["a"]),
        ("value = int32[1] {3}", DType.INT32, [3]),
    ],
)
def test_constant_nodes(attribute, dtype, value):
    graph = load_model(unary(f"y = Constant <{attribute}> ()")).graph
    assert (graph.nodes, graph.constants["y"].dtype, graph.constants["y"].read().tolist()) == ((), dtype, value)


@pytest.mark.parametrize(
    "rest",
    [
        "()",
        "<value_int = 1.5> ()",
        "<value_ints = 1> ()",
        "<value_int = 1, value_float = 1.0> ()",
        "<value_int = 1> (x)",
    ],
)
def test_bad_constant_nodes(rest):
    with pytest.raises(InputError, match="Constant"):
        load_model(unary(f"y = Constant {rest}"))


def test_embedded_weights_are_views_of_the_file(tmp_path):
    model = holding(numpy_helper.from_array(LARGE, "w"))
    model.graph.node.append(helper.make_node("Constant", [], ["k"], value=numpy_helper.from_array(LARGE + 1)))
    constants = load_model(saved(tmp_path, model)).graph.constants
    for name, array in [("w", LARGE), ("k", LARGE + 1)]:
        weight = constants[name]
        assert np.array_equal(weight.read(), array)
        assert weight.span.length == array.nbytes
        assert np.shares_memory(weight.read(), weight.read())
        assert weight.digest == Weight.of(DType.FLOAT32, array).digest


def test_digest_tells_type_shape_and_content_apart():
    zeros = np.zeros(4, np.float32)
    weights = [(DType.FLOAT32, zeros), (DType.FLOAT32, -zeros), (DType.FLOAT32, zeros.reshape(2, 2))]
    weights.append((DType.INT32, zeros.view(np.int32)))
    assert len({Weight.of(*weight).digest for weight in weights}) == 4


def test_files_and_weights_are_hashed_once(tmp_path, monkeypatch):
    path = tmp_path / "m.onnx"
    onnx.save(holding(numpy_helper.from_array(LARGE, "w")), path, save_as_external_data=True, location="d")
    fed, chunks = [], storage.Span.chunks
    monkeypatch.setattr(storage, "HASH_CHUNK", 70_001)
    monkeypatch.setattr(storage.Span, "chunks", lambda span, size: fed.append(span) or chunks(span, size))
    model = load_model(path)
    threads = model.prefetch()
    expected = {key: hashlib.sha256(file.read_bytes()).hexdigest() for key, file in [("", path), ("d", tmp_path / "d")]}
    assert model.digests == expected
    assert model.graph.constants["w"].digest == Weight.of(DType.FLOAT32, LARGE).digest
    for thread in threads:
        thread.join()
    assert len(fed) == 3


def test_external_data_beyond_four_gigabytes(tmp_path):
    with (tmp_path / "d").open("wb") as file:
        file.seek(2**32 + 1)  # A hole, which takes no disk space.
        file.write(np.array([3, 4], np.float32).tobytes())
    model = load_model(saved(tmp_path, holding(external(location="d", offset=2**32 + 1))))
    assert model.graph.constants["w"].read().tolist() == [3, 4]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../d"}, "outside"),
        ({"location": "sub/../../d"}, "outside"),
        ({"location": "link/../d"}, "outside"),
        ({"location": "/d"}, "absolute"),
        ({"location": "C:\\d"}, "absolute"),
        ({}, "not a file name"),
        ({"location": "sub"}, "folder"),
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "d", "offset": 1}, "too short"),
        ({"location": "d", "offset": -1}, "not a number"),
        ({"location": "d", "length": 4}, "holds 4 bytes"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, cause):
    (folder := tmp_path / "model").mkdir()
    (folder / "sub").mkdir()
    (tmp_path / "other").mkdir()
    (folder / "link").symlink_to(tmp_path / "other")
    os.mkfifo(folder / "pipe")
    for place in (tmp_path, folder):
        (place / "d").write_bytes(bytes(8))
    assert load_model(saved(folder, holding(external(location="sub/../d")))).graph.constants
    with pytest.raises(InputError, match=f"m.onnx: .*{cause}"):
        load_model(saved(folder, holding(external(**entries))))


def test_a_proto_has_no_folder_for_external_data():
    with pytest.raises(InputError, match="pass the model's path"):
        load_model(holding(external(location="d")))


def test_more_data_files_than_file_descriptors(tmp_path):
    for index in range(200):
        (tmp_path / str(index)).write_bytes(np.full(20_000, index, np.float32).tobytes())
    path = saved(tmp_path, holding(*(external(str(index), [20_000], location=index) for index in range(200))))
    script = (
        "import resource, sys; from onnxproof.model.load import load_model\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))\n"
        "print(sum(int(w.read()[0]) for w in 2 * [*load_model(sys.argv[1]).graph.constants.values()]))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) == 2 * sum(range(200))


def test_a_file_that_is_overwritten_in_use_is_refused(tmp_path):
    path = saved(tmp_path, holding(numpy_helper.from_array(LARGE, "w")))
    model = load_model(path)
    path.write_bytes(b"shorter")
    for read in (model.graph.constants["w"].read, model.read_digests):
        with pytest.raises(InputError, match="changed while it was in use"):
            read()
