"""Declared values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnxproof.model import limits
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import UNDEFINED, Port, Shape
from onnxproof.model.protos import text

if TYPE_CHECKING:
    from onnx import TensorShapeProto, TypeProto, ValueInfoProto

_DTYPES = {int(dtype): dtype for dtype in DType}
# What exporters write for any dynamic axis. Taken as a name, it would limit a proof for `[1, 3, ?, ?]` to squares.
_NO_NAMES = ("", "?", "*", "-1", "None")


class PortReader:
    """Reads each distinct type once: a large model repeats a few of them thousands of times."""

    def __init__(self) -> None:
        self._types: dict[bytes, tuple[DType | None, Shape, str, str, Shape]] = {}

    def __call__(self, value: ValueInfoProto) -> Port:
        declared = value.type
        key = declared.SerializeToString()
        if key not in self._types:
            if declared.WhichOneof("value") in ("tensor_type", None):
                tensor = declared.tensor_type
                shape, spelled = _shape(tensor), _shape(tensor, no_names=("",))
                dtype = _DTYPES.get(tensor.elem_type)
                kind = UNDEFINED if dtype is None and declared.HasField("tensor_type") else ""
                self._types[key] = dtype, shape, "", kind, None if spelled == shape else spelled
            else:
                self._types[key] = None, None, _describe(declared, 0), *_contained(declared)
        return Port(text(value.name), *self._types[key])


def _contained(declared: TypeProto) -> tuple[str, Shape]:
    """The type of a sequence or optional of tensors, and the shape of those. Empty for any other type."""
    field = declared.WhichOneof("value")
    if field == "tensor_type" and declared.tensor_type.elem_type in _DTYPES:
        return _label(declared.tensor_type.elem_type), _shape(declared.tensor_type, no_names=("",))
    if field not in ("sequence_type", "optional_type"):
        return "", None
    kind, shape = _contained(getattr(declared, field).elem_type)
    return kind and f"{'seq' if field == 'sequence_type' else 'optional'}({kind})", shape


def _shape(tensor: TypeProto.Tensor | TypeProto.SparseTensor, no_names: tuple[str, ...] = _NO_NAMES) -> Shape:
    if len(tensor.shape.dim) > limits.MAX_RANK:
        raise limits.LimitError(f"a declared shape has more axes than the limit of {limits.MAX_RANK}")
    return tuple(_axis(dim, no_names) for dim in tensor.shape.dim) if tensor.HasField("shape") else None


def _axis(dim: TensorShapeProto.Dimension, no_names: tuple[str, ...]) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None  # Some exporters write -1 for a dynamic axis.
    name = text(dim.dim_param)
    return None if name in no_names else name


def _describe(declared: TypeProto, depth: int) -> str:
    limits.check_nesting(depth)
    match declared.WhichOneof("value"):
        case "tensor_type":
            return _describe_tensor(declared.tensor_type)
        case "sparse_tensor_type":
            return f"sparse({_describe_tensor(declared.sparse_tensor_type)})"
        case "sequence_type":
            return f"seq({_describe(declared.sequence_type.elem_type, depth + 1)})"
        case "optional_type":
            return f"optional({_describe(declared.optional_type.elem_type, depth + 1)})"
        case "map_type":
            return f"map({_label(declared.map_type.key_type)},{_describe(declared.map_type.value_type, depth + 1)})"
        case "opaque_type":
            return f"opaque({text(declared.opaque_type.domain)},{text(declared.opaque_type.name)})"
    return "?"


def _describe_tensor(tensor: TypeProto.Tensor | TypeProto.SparseTensor) -> str:
    shape = _shape(tensor)
    axes = "" if shape is None else f"[{','.join('?' if axis is None else str(axis) for axis in shape)}]"
    return _label(tensor.elem_type) + axes


def _label(number: int) -> str:
    return _DTYPES[number].label if number in _DTYPES else f"type{number}"
