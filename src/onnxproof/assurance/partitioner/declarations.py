"""How a piece declares a value that the model only computed."""

from __future__ import annotations

from functools import cached_property

import onnx
from onnx import ModelProto, TypeProto, ValueInfoProto

from onnxproof.analysis.registry import Registry
from onnxproof.assurance.evidence import label_of
from onnxproof.assurance.shapes import derive
from onnxproof.errors import InputError, quote
from onnxproof.model.graph import Model


class Declarations:
    """Shapes are derived, never inferred or copied from hints: a runtime enforces what an input declares."""

    def __init__(self, model: Model, proto: ModelProto, registry: Registry) -> None:
        self._label, self._proto = label_of(model), proto
        self._derived = derive(model, registry)
        self.shapeless: dict[str, None] = {}

    def of(self, name: str) -> ValueInfoProto:
        declared = ValueInfoProto(name=name, type=self.type_of(name))
        if declared.type.HasField("tensor_type") and not declared.type.tensor_type.HasField("shape"):
            self.shapeless[name] = None
        return declared

    def type_of(self, name: str) -> TypeProto:
        port = self._derived[name]
        if port.dtype is not None:
            return onnx.helper.make_tensor_type_proto(port.dtype, port.shape)
        if (found := _without_shapes(self._inferred.get(name, TypeProto()))) is None:
            advice = "declare it in the model's value_info, or give its operator a meaning with --encodings"
            raise InputError(f"{self._label}: the type of {quote(name)} is needed, but unknown; {advice}")
        return found

    @cached_property
    def _inferred(self) -> dict[str, TypeProto]:
        try:
            graph = onnx.shape_inference.infer_shapes(self._proto).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = self._proto.graph
        return {port.name: port.type for port in (*graph.value_info, *graph.output)}


def _without_shapes(declared: TypeProto) -> TypeProto | None:
    """None if the type is incomplete."""
    bare = inner = TypeProto()
    bare.CopyFrom(declared)
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else getattr(inner, kind).elem_type
    if kind != "tensor_type" or not inner.tensor_type.elem_type:
        return None
    inner.tensor_type.ClearField("shape")
    return bare
