"""Stored tensors, in every form that ONNX allows, as weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.errors import quote
from onnxproof.model import limits
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Weight
from onnxproof.model.once import Once
from onnxproof.model.protos import text
from onnxproof.model.storage import DataFolder, Span
from onnxproof.model.wire import TICKET_BYTES

if TYPE_CHECKING:
    from onnx import SparseTensorProto, TensorProto

_EXTERNAL = 1
_EXTERNAL_KEYS = ("location", "offset", "length", "checksum")
_LIST_FIELDS = ("float_data", "int32_data", "string_data", "int64_data", "double_data", "uint64_data")
# Where each type is listed when it has no raw data, and as what. The rest use int32_data, for their bits.
_LISTED_AS = {
    DType.FLOAT32: ("float_data", "<f4"),
    DType.COMPLEX64: ("float_data", "<f4"),
    DType.FLOAT64: ("double_data", "<f8"),
    DType.COMPLEX128: ("double_data", "<f8"),
    DType.INT64: ("int64_data", "<i8"),
    DType.UINT32: ("uint64_data", "<u8"),
    DType.UINT64: ("uint64_data", "<u8"),
    DType.STRING: ("string_data", "O"),
}
_CONSTANT_FORMS = {
    "value_float": (float, DType.FLOAT32),
    "value_int": (int, DType.INT64),
    "value_string": (str, DType.STRING),
}


class TensorError(Exception):
    """The message goes on from the tensor's name."""


class TensorReader:
    def __init__(self, folder: DataFolder, tickets: Mapping[bytes, Span]) -> None:
        self.folder = folder
        self.tickets = tickets
        self.refusals: dict[str, None] = {}  # What has one clear meaning, but keeps onnxruntime from loading.

    def dense(self, tensor: TensorProto) -> Weight:
        try:
            dtype = DType(tensor.data_type)
        except ValueError:
            raise TensorError(f"has the unknown element type {tensor.data_type}") from None
        shape = _shape(tensor.dims, dtype)
        if tensor.HasField("segment"):
            raise TensorError("is stored in segments, which no runtime reads")
        raw = tensor.raw_data
        places = [field for field in _LIST_FIELDS if getattr(tensor, field)]
        places += ["raw_data"] * bool(raw) + ["an external file"] * (tensor.data_location == _EXTERNAL)
        if len(places) > 1:
            raise TensorError(f"has data both in {places[0]} and in {places[1]}")
        field = _LISTED_AS.get(dtype, ("int32_data",))[0]
        if not places or places == [field]:
            if dtype.is_float and dtype.bits == 16 and not all(0 <= bits < 1 << 16 for bits in tensor.int32_data):
                self.refusals["a 16-bit float is listed as a number beyond 16 bits"] = None
            return _from_list(dtype, shape, getattr(tensor, field))
        if dtype is DType.STRING or places[0] in _LIST_FIELDS:
            raise TensorError(f"is of type {dtype.label}, which cannot be stored in {places[0]}")
        if not raw:
            return _from_bytes(dtype, shape, self._external(tensor, _byte_count(dtype, shape)))
        return _from_bytes(dtype, shape, self.tickets.get(raw, raw) if len(raw) == TICKET_BYTES else raw)

    def sparse(self, tensor: SparseTensorProto) -> Weight:
        values = self.dense(tensor.values)
        dtype, shape = values.dtype, _shape(tensor.dims, values.dtype)
        size = math.prod(shape)
        if size * dtype.numpy.itemsize > limits.MAX_SPARSE_BYTES:
            raise TensorError(f"has {size:,} elements, over the limit of {limits.MAX_SPARSE_BYTES:,} bytes once dense")
        if len(values.shape) != 1:
            raise TensorError(f"is sparse, but its values have shape {list(values.shape)}, not one axis")
        if tensor.indices.data_type in (DType.UINT8, DType.UINT16, DType.UINT32, DType.UINT64):
            self.refusals["a sparse tensor has unsigned indices"] = None
        if dtype is DType.STRING:
            self.refusals["a sparse tensor holds strings"] = None
        listed = values.shape[0] or tensor.HasField("indices")
        offsets = _offsets(self.dense(tensor.indices), values.shape[0], shape) if listed else np.zeros(0, np.int64)

        def expand() -> NDArray[Any]:
            dense = np.full(size, "", object) if dtype is DType.STRING else np.zeros(size, dtype.numpy)
            dense[offsets] = values.read()
            return _frozen(dense.reshape(shape))

        return Weight(dtype, shape, Once(expand))

    def _external(self, tensor: TensorProto, needed: int) -> Span:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        if any(entries[text(entry.key)] != text(entry.value) for entry in tensor.external_data):
            raise TensorError("has external data entries that contradict each other")
        for key, value in entries.items():
            if key not in _EXTERNAL_KEYS and not key.startswith("prepacked"):
                self.refusals[f"external data has the key {quote(key)}, which onnxruntime refuses"] = None
            elif not value or (key in ("offset", "length") and value != value.strip()):
                self.refusals[f"external data has blanks, or nothing, as its {key}, which onnxruntime refuses"] = None
        location = entries.get("location", "")
        try:
            file = self.folder.open(location)
        except ValueError as error:
            raise DataFileError(str(error)) from None
        offset, length = _whole_number(entries, "offset"), _whole_number(entries, "length") or needed
        if offset + length > file.size:
            raise TensorError(
                f"ends at byte {offset + length:,} of {quote(location)}, which is too short: it has {file.size:,} bytes"
            )
        return Span(file, offset, length)


class DataFileError(TensorError):
    """The message stands alone, and holds for every tensor in that file."""


def constant_value(attributes: Mapping[str, Attribute]) -> Weight:
    """What a Constant node with these attributes gives."""
    if len(attributes) != 1:
        raise TensorError(f"has {len(attributes)} attributes, but a Constant has exactly one")
    ((name, value),) = attributes.items()
    if name in ("value", "sparse_value") and isinstance(value, Weight):
        return value
    if name.removesuffix("s") in _CONSTANT_FORMS and isinstance(value, tuple) == name.endswith("s"):
        kind, dtype = _CONSTANT_FORMS[name.removesuffix("s")]
        if all(isinstance(item, kind) for item in (value if isinstance(value, tuple) else [value])):
            return Weight.of(dtype, _frozen(np.array(value, dtype.numpy)))
    raise TensorError(f"has the attribute {quote(name)}, which a Constant does not take with that type")


def _shape(dims: Iterable[int], dtype: DType) -> tuple[int, ...]:
    shape = tuple(dims)
    if len(shape) > limits.MAX_RANK:
        raise TensorError(f"has {len(shape):,} axes, over the limit of {limits.MAX_RANK}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * dtype.numpy.itemsize >= 2**63:
        raise TensorError(f"has the impossible size {list(shape)}")
    return shape


def _byte_count(dtype: DType, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) * dtype.bits + 7) // 8


def _whole_number(entries: Mapping[str, str], key: str) -> int:
    digits = entries.get(key, "").strip() or "0"
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise TensorError(f"has the external data {key} {quote(digits)}, which is not a number of bytes")
    return int(digits)


def _from_bytes(dtype: DType, shape: tuple[int, ...], data: bytes | Span) -> Weight:
    held, needed = len(data) if isinstance(data, bytes) else data.length, _byte_count(dtype, shape)
    if held != needed:
        raise TensorError(f"holds {held:,} bytes, but {dtype.label}{list(shape)} needs {needed:,}")
    view: Callable[[], bytes | memoryview] = (lambda: data) if isinstance(data, bytes) else data.view
    if dtype.bits < 8:
        return Weight(dtype, shape, Once(lambda: _unpack(np.frombuffer(view(), np.uint8), dtype, shape)))
    if dtype is DType.BOOL:  # A byte other than 0 and 1 would be true without being equal to True.
        return Weight(dtype, shape, Once(lambda: _frozen((np.frombuffer(view(), np.uint8) != 0).reshape(shape))))
    element = dtype.numpy
    span = data if isinstance(data, Span) else None
    return Weight(dtype, shape, lambda: np.frombuffer(view(), element).reshape(shape), span)


def _from_list(dtype: DType, shape: tuple[int, ...], entries: Any) -> Weight:
    size = math.prod(shape)
    packed = dtype.bits in (2, 4)  # An entry is then a byte of several elements.
    needed = _byte_count(dtype, shape) if packed else size * (2 if dtype.numpy.kind == "c" else 1)
    if len(entries) != needed:
        held = f"a list of length {len(entries):,}" if entries else "no data"
        raise TensorError(f"holds {held}, but {dtype.label}{list(shape)} has {size:,} elements")
    if dtype is DType.STRING:
        array = np.array([entry.decode(errors="surrogateescape") for entry in entries], object)
        return Weight.of(dtype, _frozen(array.reshape(shape)))
    array = np.array(entries, _LISTED_AS.get(dtype, ("", "<i4"))[1])
    if dtype is DType.BOOL:
        array = array != 0
    elif array.dtype.kind != "f":
        array = array.astype(f"<u{dtype.numpy.itemsize}")
    if packed:
        return Weight.of(dtype, _unpack(array, dtype, shape))
    if dtype.bits < 8:
        array &= (1 << dtype.bits) - 1
    return Weight.of(dtype, _frozen(array.view(dtype.numpy).reshape(shape)))


def _unpack(packed: NDArray[Any], dtype: DType, shape: tuple[int, ...]) -> NDArray[Any]:
    """A byte for each element, from a stream of bits that begins at the low end of each byte."""
    bits = dtype.bits
    group_bytes, group_size = math.lcm(bits, 8) // 8, math.lcm(bits, 8) // bits
    groups = np.pad(packed, (0, -len(packed) % group_bytes)).reshape(-1, group_bytes)
    elements = np.empty((len(groups), group_size), np.uint8)
    for index in range(group_size):
        byte, shift = divmod(index * bits, 8)
        elements[:, index] = groups[:, byte] >> shift
        if shift + bits > 8:
            elements[:, index] |= groups[:, byte + 1] << (8 - shift)
    elements &= (1 << bits) - 1
    return _frozen(elements.reshape(-1)[: math.prod(shape)].view(dtype.numpy).reshape(shape))


def _offsets(indices: Weight, count: int, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """The flat positions of a sparse tensor's values."""
    if not indices.dtype.is_integral or indices.shape not in ((count,), (count, len(shape))):
        found = f"{indices.dtype.label}{list(indices.shape)}"
        raise TensorError(f"has {count:,} sparse values, which indices of type {found} cannot place")
    given = indices.read().astype(np.int64)
    bounds = np.array(shape if given.ndim == 2 else math.prod(shape), np.int64)
    if ((given < 0) | (given >= bounds)).any():
        raise TensorError(f"has a sparse index outside its shape {list(shape)}")
    if given.ndim == 2:
        given = given @ np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
    if len(np.unique(given)) < count:
        raise TensorError("lists a sparse index more than once")
    return given


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
