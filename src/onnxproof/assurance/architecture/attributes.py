"""A node's hyperparameters: what its attributes say, and whether two nodes say the same."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Iterator

import numpy as np

from onnxproof.assurance.tensors import SHOWN_IN_FULL, type_text, values_text
from onnxproof.model import opsets
from onnxproof.model.graph import Attribute, Graph, Node, Weight
from onnxproof.model.schemas import schema_of

# Lists whose default ONNX gives only in prose: this value for each axis.
_FILLED_WITH = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")


def differences(before: Node, after: Node) -> Iterator[str]:
    """For two nodes of one operator. What their subgraphs compute is not compared here."""
    versions = [opsets.since_version(n.domain, n.op_type, n.opset) or f"opset {n.opset}" for n in (before, after)]
    if versions[0] != versions[1]:
        yield f"its definition is that of opset {before.opset} in the reference, and of opset {after.opset} now"
        return
    if len(before.outputs) != len(after.outputs):
        yield f"the number of outputs was {len(before.outputs)} and is {len(after.outputs)}"
    for name in sorted({*before.attributes, *after.attributes}):
        old, new = before.attributes.get(name), after.attributes.get(name)
        if _key(old) == _key(new):
            continue
        if (old is None and _is_default(after, name)) or (new is None and _is_default(before, name)):
            continue
        yield f"{name} was {attribute_text(old)} and is {attribute_text(new)}"


def attribute_text(value: Attribute | None) -> str:
    if isinstance(value, Weight):
        return values_text(value.read()) if math.prod(value.shape) <= SHOWN_IN_FULL else type_text(value)
    if isinstance(value, Graph):
        return f"a subgraph of {len(value.inputs)} inputs and {len(value.outputs)} outputs"
    if isinstance(value, tuple):
        return f"[{', '.join(map(attribute_text, value[:16]))}{', ...' * (len(value) > 16)}]"
    return "not set" if value is None else str(np.float32(value) if isinstance(value, float) else value)


def _key(value: Attribute | None) -> Hashable:
    if isinstance(value, Weight):
        return "tensor", value.digest
    if isinstance(value, Graph):
        defaults = [value.defaults[port.name].digest if port.name in value.defaults else "" for port in value.inputs]
        return "graph", tuple(defaults), len(value.outputs)
    if isinstance(value, tuple):
        return "list", *map(_key, value)
    return ("float", struct.pack("<f", value)) if isinstance(value, float) else value


def _is_default(node: Node, name: str) -> bool:
    value = node.attributes[name]
    if node.operator in _WINDOWED and name in _FILLED_WITH:
        return isinstance(value, tuple) and all(item == _FILLED_WITH[name] for item in value)
    schema = schema_of(node.domain, node.op_type, node.opset)
    return schema is not None and name in schema.defaults and _key(value) == _key(schema.defaults[name])
