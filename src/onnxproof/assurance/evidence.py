"""Records, and the hashes that chain them. They show a change; they are no signatures."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnxproof import __version__
from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.errors import InputError, printable
from onnxproof.model.graph import Attribute, Graph, Model, Port, Weight

Record: TypeAlias = dict[str, Any]

FORMAT_VERSION = 1
VALIDATION_KEY = "onnxproof.validation"  # In a model's metadata.
PIECE_KEY = "onnxproof.piece"
ALLOCATION_FILE = "allocation.json"


def new_record(kind: str, **fields: Any) -> Record:
    return {"format": f"onnxproof-{kind}", "format_version": FORMAT_VERSION, "release": __version__, **fields}


def parse_record(kind: str, text: str, label: str) -> Record | None:
    """None if the text is no such record. One of another format version is an error, not a sign of tampering."""
    try:
        record = json.loads(text, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or record.get("format") != f"onnxproof-{kind}":
        return None
    if (version := record.get("format_version")) != FORMAT_VERSION:
        found = f"its {kind} record has format version {version!r:.20}"
        raise InputError(f"{label}: {found}, but this release reads only {FORMAT_VERSION}")
    return record


def _unique_keys(pairs: list[tuple[str, Any]]) -> Record:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def hash_of(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def files_of(model: Model) -> Record:
    external = {location: digest for location, digest in model.digests.items() if location}
    return {"sha256": model.digests[""], "external_data": external}


def label_of(model: Model) -> str:
    return printable(model.path or model.name)


def sealed(record: Record, model: Model) -> Record:
    """The seal covers the record and the model that carries it, so a change to either shows."""
    fields = {key: value for key, value in record.items() if key != "seal"}
    metadata = {key: value for key, value in model.metadata.items() if key != VALIDATION_KEY}
    content = [model.ir_version, dict(model.opsets), metadata, _graph(model.graph)]
    return fields | {"seal": hash_of([fields, content])}


@dataclass(frozen=True)
class Validation:
    """What a model's metadata says of it."""

    record: Record | None = None
    broken: Discrepancy | None = None

    @property
    def link(self) -> str | None:
        """What the next record holds as `previous`."""
        return hash_of(self.record) if self.record else None


def validation_of(model: Model) -> Validation:
    if VALIDATION_KEY not in model.metadata:
        return Validation()
    label = label_of(model)
    record = parse_record("validation", model.metadata[VALIDATION_KEY], label)
    if record is None:
        return Validation(None, Discrepancy("evidence", f"the validation record of {label} is damaged"))
    if sealed(record, model) != record:
        message = f"{label} was changed after it was validated: its content no longer matches its validation record"
        return Validation(record, Discrepancy("evidence", message))
    return Validation(record)


def admit(model: Model, *, require_validation: bool) -> tuple[Validation, list[str]]:
    """The model's validation as the later steps judge it, and what they warn of."""
    validation = validation_of(model)
    if validation.record or validation.broken:
        return validation, []
    lack = f"{label_of(model)} has no validation record, so nothing links it to a reference"
    if require_validation:
        return Validation(None, Discrepancy("evidence", lack)), []
    return validation, [f"{lack}; `onnxproof architecture --output` writes one"]


def _graph(graph: Graph) -> list[Any]:
    """What the graph means and how it names things, however its tensors are stored."""
    nodes = [
        [node.id, node.domain, node.op_type, node.opset, node.inputs, node.outputs, _named(node.attributes)]
        for node in graph.nodes
    ]
    ports = [[_port(port) for port in group] for group in (graph.inputs, graph.outputs, graph.hints.values())]
    return [ports, nodes, _named(graph.constants), _named(graph.defaults)]


def _port(port: Port) -> list[Any]:
    return [port.name, port.dtype and port.dtype.label, port.shape, port.container]


def _named(values: Mapping[str, Attribute]) -> Record:
    return {name: _attribute(value) for name, value in values.items()}


def _attribute(value: Attribute) -> object:
    if isinstance(value, Weight):
        return {"tensor": value.digest}
    if isinstance(value, Graph):
        return {"graph": _graph(value)}
    if isinstance(value, tuple):
        return [_attribute(item) for item in value]
    if isinstance(value, float | bytes):
        return {type(value).__name__: value.hex()}
    return value
