"""ONNX's type and shape inference for one node. onnxruntime runs it on loading, and refuses the model if it fails."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod
from typing import Any

from onnxproof.errors import printable
from onnxproof.model import limits
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Node, Weight
from onnxproof.model.protos import new_message, onnx_extension
from onnxproof.model.runtime.facts import UNKNOWN, Conflict, Operand, Type
from onnxproof.model.schemas import Schema

_LONGEST_CONSTANT = 256  # Elements. Shapes, axes and pads are shorter, and a weight must not be read.
_READ_ANY_TYPE = ("Resize", "Upsample", "Range", "OneHot")  # The inference of the others reads only integers.
# These make an axis for each element of a list of which only the length is known.
_TAKE_A_SHAPE = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Col2Im": 1}
# Checks that are newer than the onnx within onnxruntime, by operator: a pattern of their messages.
_NOT_CHECKED = {
    "GatherND": "must be greater than 0|must not be negative",
    "GroupNormalization": "",
    "STFT": "",
    "TopK": "single positive value",
}
_KEEP_THE_RANK = {
    *("FusedConv", "FusedGemm", "Gelu", "BiasGelu", "FastGelu", "QuickGelu", "QuantizeLinear", "DequantizeLinear"),
    *("LayerNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization", "QLinearConv", "NhwcMaxPool"),
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool"),
    "MatMulNBits",
}
_TAKE_THE_HIGHEST_RANK = {"FusedMatMul", "QLinearAdd", "QLinearMul", "QLinearConcat"}  # Unless an operand is a vector.
_BY_LABEL = {dtype.label: dtype for dtype in DType}
_LABELS = {int(dtype): dtype.label for dtype in DType}
_CONTAINERS = {"seq": "sequence_type", "optional": "optional_type"}
_FIELDS = {"int": "i", "float": "f", "string": "s", "tensor": "t", "type_proto": "tp"}


def is_read(node: Node, weight: Weight) -> bool:
    """Whether the values of a constant operand can bear on loading."""
    if prod(weight.shape) > _LONGEST_CONSTANT:
        return False
    if weight.dtype in (DType.INT64, DType.INT32) or (weight.dtype.is_integral and node.op_type in ("Div", "Mod")):
        return True
    return node.op_type in _READ_ANY_TYPE and weight.dtype.is_numeric and weight.dtype < DType.BFLOAT16


def infer(schema: Schema, node: Node, operands: Sequence[Operand | None]) -> list[Type] | None:
    """The types of the outputs of a node that fits its schema, or None if ONNX cannot say. Raises Conflict."""
    onnx = onnx_extension()
    if node.op_type in ("Expand", "Resize"):  # onnxruntime reads a stored shape of any rank as a list.
        operands = [*operands[:-1], _as_list(operands[-1])]
    types = {f"x{slot}": _type_proto(operand.type) for slot, operand in enumerate(operands) if operand}
    if not schema.is_standard or not all(types.values()) or _takes_a_long_shape(node, operands):
        return None
    try:
        definition = onnx.defs.get_schema(node.op_type, node.opset, node.domain)
    except onnx.defs.SchemaError:
        return None
    # An installed onnx that is older than the frozen table would answer for an earlier definition.
    if definition.since_version != schema.since or not definition.has_type_and_shape_inference_function:
        return None
    data = {
        f"x{slot}": _tensor_proto(new_message("TensorProto"), operand.constant).SerializeToString()
        for slot, operand in enumerate(operands)
        if operand and operand.constant
    }
    try:
        results = definition._infer_node_outputs(_node_proto(schema, node), types, data, {}, {})
    except onnx.checker.ValidationError:  # From checks that onnxruntime does not make, such as of a result's type.
        return None
    except (onnx.shape_inference.InferenceError, RuntimeError, ValueError, IndexError) as error:
        if node.op_type in _NOT_CHECKED and re.search(_NOT_CHECKED[node.op_type], str(error)):
            return None
        raise Conflict(printable(re.sub(r"^\[\w+\] ", "", str(error)).strip().rstrip("."))) from None
    return [_type(results.get(f"y{slot}", b"")) for slot in range(len(node.outputs))]


def own_ranks(node: Node, operands: Sequence[Operand | None]) -> list[Type]:
    """What is known of the runtime's inference for its own operators: the rank of the first result, for some."""
    ranks = [len(x.type.shape) if x.type.shape is not None else None for x in operands if x]
    rank = None
    if node.op_type in _KEEP_THE_RANK or node.domain == "com.microsoft.nchwc":
        rank = ranks[0]
    elif node.op_type in _TAKE_THE_HIGHEST_RANK and None not in ranks and 1 not in ranks:
        rank = max(filter(None, ranks), default=0)
    return [Type(None, None if rank is None else (None,) * rank), *[UNKNOWN] * (len(node.outputs) - 1)]


def _as_list(operand: Operand | None) -> Operand | None:
    if operand is None or operand.constant is None or operand.constant.dtype is not DType.INT64:
        return operand
    listed = Weight.of(DType.INT64, operand.constant.read().ravel())
    return Operand(Type(operand.type.label, listed.shape), listed)


def _takes_a_long_shape(node: Node, operands: Sequence[Operand | None]) -> bool:
    operand = operands[_TAKE_A_SHAPE[node.op_type]] if node.op_type in _TAKE_A_SHAPE and node.opset >= 5 else None
    shape = operand.type.shape if operand else None
    return any(isinstance(size, int) and size > limits.MAX_RANK for size in shape or ())


def _node_proto(schema: Schema, node: Node) -> bytes:
    proto = new_message("NodeProto")
    proto.op_type, proto.domain = node.op_type, node.domain
    proto.input.extend([name and f"x{slot}" for slot, name in enumerate(node.inputs)] + [""] * node.omitted_inputs)
    proto.output.extend(name and f"y{slot}" for slot, name in enumerate(node.outputs))
    for name, value in {**schema.defaults, **node.attributes}.items():  # onnxruntime fills in the defaults first.
        if name in schema.attributes:
            _set_attribute(proto.attribute.add(name=name), schema.attributes[name], value)
    return bytes(proto.SerializeToString())


def _set_attribute(proto: Any, kind: str, value: Attribute) -> None:
    proto.type = proto.AttributeType.Value(kind.upper())
    if isinstance(value, Weight):
        _tensor_proto(proto.t, value)
    elif isinstance(value, bytes):
        proto.tp.ParseFromString(value)
    elif isinstance(value, tuple):
        getattr(proto, kind).extend(map(_encoded, value))
    else:
        setattr(proto, _FIELDS[kind], _encoded(value))


def _encoded(value: Attribute) -> Any:
    # As ASCII, since a message may quote it, and must then be valid text.
    return value.encode("ascii", "replace") if isinstance(value, str) else value


def _tensor_proto(proto: Any, weight: Weight) -> Any:
    proto.data_type = int(weight.dtype)
    proto.dims.extend(weight.shape)
    if prod(weight.shape) <= _LONGEST_CONSTANT and weight.dtype.is_numeric and weight.dtype < DType.BFLOAT16:
        proto.raw_data = weight.read().tobytes()
    return proto


def _type_proto(type: Type) -> bytes:
    """Empty for a type that is not known, or is no tensor, sequence or optional."""
    inner = proto = new_message("TypeProto")
    *containers, element = (type.label or "").rstrip(")").split("(")
    if element not in _BY_LABEL or not set(containers) <= _CONTAINERS.keys():
        return b""
    for container in containers:
        inner = getattr(inner, _CONTAINERS[container]).elem_type
    inner.tensor_type.elem_type = int(_BY_LABEL[element])
    if type.shape is not None:
        inner.tensor_type.shape.SetInParent()
    for size in type.shape or ():
        inner.tensor_type.shape.dim.add(**{"dim_value" if isinstance(size, int) else "dim_param": size})
    return bytes(proto.SerializeToString())


def _type(serialized: bytes) -> Type:
    proto, containers = new_message("TypeProto"), []
    proto.ParseFromString(serialized)
    while container := next((name for name, field in _CONTAINERS.items() if proto.HasField(field)), None):
        containers.append(container)
        proto = getattr(proto, _CONTAINERS[container]).elem_type
    tensor = proto.tensor_type
    if tensor.elem_type not in _LABELS:
        return UNKNOWN
    label = "(".join([*containers, _LABELS[tensor.elem_type]]) + ")" * len(containers)
    if "seq" in containers or not tensor.HasField("shape"):  # onnxruntime drops the shapes within a sequence.
        return Type(label)
    return Type(label, tuple(map(_size, tensor.shape.dim)))


def _size(dim: Any) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return dim.dim_param or None
