"""A model as its file has it, with Constant nodes and function calls as nodes, for copying and for comparing copies."""

from __future__ import annotations

import math
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxproof.assurance.evidence import label_of
from onnxproof.errors import InputError, quote
from onnxproof.model.dtypes import DType
from onnxproof.model.formats import open_model, parse_model
from onnxproof.model.graph import Model
from onnxproof.model.protos import text
from onnxproof.model.scopes import FreshNames
from onnxproof.model.storage import DataFolder, Span
from onnxproof.model.wire import TICKET_BYTES

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, TensorProto

_EXTERNAL = 1  # TensorProto.EXTERNAL, without importing onnx.
_LARGEST_FILE = 2**31 - 1  # Bytes. Protobuf reads and writes no more.
_HOLD_NO_TENSOR = frozenset({"input", "output", "value_info", "metadata_props", "opset_import"})


def read_whole(model: Model, *, weights: bool = True, any_size: bool = False) -> ModelProto:
    """The file that the model was loaded from, with all its data inside.

    Without `weights`, only the names of the main graph's initializers can be used.
    `any_size` is for a caller that will save the weights as external data.
    """
    label = label_of(model)
    if model.path is None or not os.path.isfile(model.path):
        raise InputError(f"{label}: must be a regular file, since it is read twice")
    file, folder = open_model(Path(model.path)), DataFolder(Path(model.path).parent)
    try:
        files = {"": file} | {location: folder.open(location) for location in model.digests if location}
    except ValueError as error:
        raise InputError(f"{label}: {error}") from None
    if not any_size and sum(part.size for part in set(files.values())) > _LARGEST_FILE:
        raise InputError(f"{label}: with its data it is over 2 GiB, and this command needs it to fit in one file")
    if {location: part.digest() for location, part in files.items()} != model.digests:
        raise InputError(f"{label}: the file changed while it was in use")
    proto, tickets = parse_model(file, label)
    graph = proto.graph
    waiting: list[Any] = [proto]
    while waiting:
        message = waiting.pop()
        if message.DESCRIPTOR.name == "TensorProto":
            _embed(message, tickets, folder, label)
            continue
        for field, value in message.ListFields():
            if not weights and message is graph and field.name == "initializer":
                continue
            if field.message_type and field.name not in _HOLD_NO_TENSOR:
                waiting += [value] if hasattr(value, "DESCRIPTOR") else value
    return proto


def _embed(tensor: TensorProto, tickets: dict[bytes, Span], folder: DataFolder, label: str) -> None:
    if tensor.data_location == _EXTERNAL:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        try:
            length = (math.prod(tensor.dims) * DType(tensor.data_type).bits + 7) // 8
            span = Span(folder.open(entries.get("location", "")), int(entries.get("offset", "").strip() or 0), length)
        except ValueError as error:  # Loading does not look at every tensor, such as those kept for training.
            raise InputError(f"{label}: {error}") from None
        tensor.raw_data = bytes(span.view())
    elif len(raw := tensor.raw_data) == TICKET_BYTES and raw in tickets:
        tensor.raw_data = bytes(tickets[raw].view())
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def node_ids(graph: GraphProto) -> list[str]:
    """The ids that reports use, in the order of the file."""
    counts = Counter(text(node.name) for node in graph.node)
    fresh = FreshNames(counts)
    return [
        name if name and counts[name] == 1 else fresh(f"{name or text(node.op_type)}#{index}")
        for index, node in enumerate(graph.node)
        for name in [text(node.name)]
    ]


def stored_names(graph: GraphProto) -> list[str]:
    return [tensor.name for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))]


def require_text_names(graph: GraphProto, label: str) -> None:
    """Protobuf reads a name that is not UTF-8, but does not let it be written."""
    names: list[object] = [*stored_names(graph), *(port.name for port in (*graph.input, *graph.output))]
    names += [name for node in graph.node for name in (node.name, node.op_type, *node.output)]
    for name in names:
        if isinstance(name, bytes):
            raise InputError(f"{label}: the name {quote(text(name))} is not valid UTF-8")
