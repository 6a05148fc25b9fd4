"""A readable summary of one model: its inputs and outputs, and each layer with its connections and settings."""

from __future__ import annotations

import math
from collections.abc import Mapping

from onnxproof.assurance.architecture.attributes import attribute_text
from onnxproof.assurance.architecture.flow import Flow, Layer, Operand, Slot
from onnxproof.assurance.evidence import Record, files_of
from onnxproof.assurance.tensors import SHOWN_IN_FULL, port_text, type_text, values_text
from onnxproof.model.graph import Model

RolesFound = Mapping[tuple[Layer | None, Slot], str | None]


def summarise(model: Model, flow: Flow, roles: RolesFound) -> Record:
    """`roles` has each stored operand that was compared: its role, or None for a fixed constant."""
    return {
        "name": model.name,
        "path": model.path,
        **files_of(model),
        "opsets": {domain or "ai.onnx": version for domain, version in model.opsets.items()},
        "inputs": [{"name": port.name, "type": port_text(port)} for port in flow.inputs],
        "outputs": [{"name": port.name, "type": port_text(port)} for port in model.graph.outputs],
        "layers": [_layer(layer, roles) for layer in flow.layers],
    }


def _layer(layer: Layer, roles: RolesFound) -> Record:
    return {
        "id": layer.id,
        "operator": layer.operator,
        "attributes": {name: attribute_text(value) for name, value in sorted(layer.node.attributes.items())},
        "inputs": [{"slot": slot, **_operand(o, (layer, slot), roles)} for slot, o in layer.operands.items()],
        "outputs": [name for name in layer.node.outputs if name],
    }


def _operand(operand: Operand, place: tuple[Layer, Slot], roles: RolesFound) -> Record:
    value, weight = operand.value, operand.value.weight
    if weight is None:
        origin = {"kind": "layer", "layer": value.layer.id, "output": value.slot} if value.layer else {"kind": "input"}
        return {"name": value.name, **origin}
    stored = {"name": operand.name, "type": type_text(weight)}
    if roles.get(place):
        return stored | {"kind": "parameter", "role": roles[place]}
    shown = values_text(weight.read()) if math.prod(weight.shape) <= SHOWN_IN_FULL else None
    return stored | {"kind": "constant" if place in roles else "unpaired", "value": shown}
