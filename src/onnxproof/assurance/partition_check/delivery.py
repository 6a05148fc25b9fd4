"""Reads what was delivered: the allocation, and the piece of each partition."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from onnx import ModelProto, NodeProto

from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.evidence import ALLOCATION_FILE, Record, label_of, parse_record
from onnxproof.assurance.plan import Partition, Plan
from onnxproof.assurance.protos import node_ids, read_whole, require_text_names, stored_names
from onnxproof.errors import InputError, printable, quote
from onnxproof.files import read_text
from onnxproof.model.graph import Model, Weight
from onnxproof.model.load import inspect_model


@dataclass(frozen=True)
class Opened:
    """A model as it is understood, and as its file has it, but for the data of its initializers."""

    model: Model
    proto: ModelProto

    @cached_property
    def nodes(self) -> dict[str, NodeProto]:
        return dict(zip(node_ids(self.proto.graph), self.proto.graph.node, strict=True))

    @cached_property
    def stored(self) -> dict[str, Weight]:
        """Its initializers."""
        weights = {**self.model.graph.constants, **self.model.graph.defaults}
        return {name: weights[name] for name in stored_names(self.proto.graph)}

    @cached_property
    def inputs(self) -> list[str]:
        """Those that a caller must give."""
        return [port.name for port in self.model.graph.inputs if port.name not in self.model.graph.defaults]

    @cached_property
    def outputs(self) -> list[str]:
        return [port.name for port in self.model.graph.outputs]


@dataclass(frozen=True)
class Piece(Opened):
    partition: Partition

    def __str__(self) -> str:
        return f"piece {quote(self.partition.name)}"


def structure_of(model: Model) -> ModelProto:
    proto = read_whole(model, weights=False)
    require_text_names(proto.graph, label_of(model))
    return proto


def read_allocation(folder: Path) -> Record:
    if not folder.is_dir():
        raise InputError(f"{printable(folder)}: is not a folder; give the one that `onnxproof partition` wrote")
    label = printable(folder / ALLOCATION_FILE)
    allocation = parse_record("allocation", read_text(folder / ALLOCATION_FILE), label)
    if allocation is None:
        raise InputError(f"{label}: is damaged, or not an allocation that `onnxproof partition` wrote")
    if not _is_list_of(allocation.get("order"), str):
        raise InputError(f"{label}: 'order' must be a list of names")
    entries = allocation.get("pieces")
    if not (_is_list_of(entries, dict) and all(type(entry.get("name")) is str for entry in allocation["pieces"])):
        raise InputError(f"{label}: 'pieces' must be a list of objects, each with a 'name'")
    return allocation


def _is_list_of(value: Any, kind: type) -> bool:
    return type(value) is list and all(type(item) is kind for item in value)


def read_pieces(folder: Path, plan: Plan, order: list[str]) -> tuple[list[Piece], list[Discrepancy]]:
    """In running order. The plan names the files, so that an allocation cannot point at others."""
    pieces, problems = [], []
    for partition in sorted(plan.partitions, key=lambda p: order.index(p.name) if p.name in order else len(order)):
        path = folder / partition.file
        if not path.is_file():
            message = f"the piece {quote(partition.name)} is missing: there is no file {printable(path)}"
            problems.append(Discrepancy("missing piece", message))
        elif (inspection := inspect_model(path)).model is None:
            message = f"the piece {quote(partition.name)} cannot run: {inspection.findings[0].message}"
            problems.append(Discrepancy("malformed piece", message))
        else:
            pieces.append(Piece(inspection.model, structure_of(inspection.model), partition))
    return pieces, problems
