"""Models as protobuf messages that can be edited: read whole, made plain, and saved."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto

from onnxproof.assurance.protos import read_whole
from onnxproof.model.graph import Model
from onnxproof.model.load import Source, load_model
from onnxproof.output.models import stage_model
from onnxproof.output.writer import Writer

_LARGEST_INLINE = 2**31 - 2**27  # Bytes of weights. Protobuf stops at 2 GiB, and the nodes need room too.
_RUNTIME_DOMAINS = ("", "ai.onnx", "com.microsoft")  # onnxruntime runs its own operator, not a function of its name.


def read_proto(source: Source, model: Model | None = None) -> ModelProto:
    """A copy with all its data inside. `model` is the source as it was loaded, if it was."""
    if isinstance(source, ModelProto):
        copy = ModelProto()
        copy.CopyFrom(source)  # `deepcopy` merges, which protobuf does by serializing, and that stops at 2 GiB.
        return copy
    return read_whole(model or load_model(source), any_size=True)


def has_external_data(model: Model) -> bool:
    return len(model.digests) > 1


def is_large(proto: ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in proto.graph.initializer) > _LARGEST_INLINE


def save(proto: ModelProto, path: Path, *, external: bool) -> Path:
    """Raises InputError if the model is malformed. External weights are moved out of `proto`."""
    with Writer() as writer:
        stage_model(writer, path, proto, external=external or is_large(proto))
    return path


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def default_opset(proto: ModelProto) -> int | None:
    return next((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), None)


def drop_stored_inputs(proto: ModelProto) -> None:
    """Before IR version 4, each initializer had to be listed as an input. From then on, that makes it one."""
    if proto.ir_version < 4:
        proto.ir_version = 4
        for graph in all_graphs(proto.graph):
            stored = {tensor.name for tensor in graph.initializer}
            for port in [port for port in graph.input if port.name in stored]:
                graph.input.remove(port)


def inlinable_functions(proto: ModelProto) -> list[tuple[str, str]]:
    return [(one.domain, one.name) for one in proto.functions if one.domain not in _RUNTIME_DOMAINS]


def inlined(proto: ModelProto) -> ModelProto:
    """With the calls of local functions replaced by their bodies, so that each value can be cut at. Takes `proto`."""
    if not inlinable_functions(proto):
        return proto
    _spell_out_defaults(proto)
    weights = _without_weights(proto)
    try:
        result = onnx.inliner.inline_selected_functions(proto, inlinable_functions(proto))
    except (RuntimeError, ValueError, onnx.checker.ValidationError):  # Calls then stay, and are cut at whole.
        result = proto
    return _with_weights(result, weights)


def _spell_out_defaults(proto: ModelProto) -> None:
    """onnx's inliner forgets the default of an attribute that a call leaves out."""
    functions = {(one.domain, one.name, one.overload): one for one in proto.functions}
    outermost = [*proto.graph.node, *(node for one in proto.functions for node in one.node)]
    inner = [node for outer in outermost for body in subgraphs(outer) for g in all_graphs(body) for node in g.node]
    for node in (*outermost, *inner):
        if function := functions.get((node.domain, node.op_type, node.overload)):
            given = {attribute.name for attribute in node.attribute}
            node.attribute.extend(default for default in function.attribute_proto if default.name not in given)


def in_opset(proto: ModelProto, opset: int) -> ModelProto:
    """Under another opset of the default domain, or as it is if onnx cannot convert it. Takes `proto`."""
    weights = _without_weights(proto)
    try:
        result = onnx.version_converter.convert_version(proto, opset)
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        result = proto
    return _with_weights(result, weights)


def _without_weights(proto: ModelProto) -> list[onnx.TensorProto]:
    """Turns the larger initializers into inputs, since onnx's tools take a model as one message of under 2 GiB."""
    graph, declared = proto.graph, {port.name for port in proto.graph.input}
    taken = []
    for place in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[place]
        if len(tensor.raw_data) >= 1024 and tensor.name not in declared:
            graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            taken.append(graph.initializer.pop(place))
    return taken[::-1]


def _with_weights(proto: ModelProto, weights: list[onnx.TensorProto]) -> ModelProto:
    names = {tensor.name for tensor in weights}
    for port in [port for port in proto.graph.input if port.name in names]:
        proto.graph.input.remove(port)
    proto.graph.initializer.extend(weights)
    return proto
