"""Whether the allocation and the pieces' own records tell the truth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnxproof.assurance import evidence
from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.evidence import ALLOCATION_FILE, PIECE_KEY, Record
from onnxproof.assurance.partition_check.delivery import Piece
from onnxproof.assurance.partition_check.expectation import Demand
from onnxproof.assurance.plan import Plan
from onnxproof.errors import quote
from onnxproof.model.graph import Model


@dataclass(frozen=True)
class Origin:
    """What the records must name as the source of the pieces."""

    model: Model
    plan: Plan
    previous: str | None

    def problems(self, record: Record) -> Iterator[str]:
        label, stated = evidence.label_of(self.model), record.get("plan")
        if record.get("model") != evidence.files_of(self.model):
            yield f"was made from another model than {label}: the SHA-256 differs"
        elif record.get("previous", "") != self.previous:
            yield f"does not follow the validation record of {label}"
        if not isinstance(stated, dict) or stated.get("sha256") != self.plan.sha256:
            yield f"was made with another plan than {self.plan.label}: the SHA-256 differs"


def check_records(
    allocation: Record, pieces: Sequence[Piece], origin: Origin, demands: Mapping[str, Demand]
) -> Iterator[Discrepancy]:
    plan, problems = origin.plan, list(origin.problems(allocation))
    if not problems and allocation["plan"] != plan.record():
        problems.append(f"does not hold the rules of {plan.label}")
    planned = sorted(partition.name for partition in plan.partitions)
    for key, names in ("order", allocation["order"]), ("pieces", [entry["name"] for entry in allocation["pieces"]]):
        if sorted(names) != planned:
            problems.append(f"has {listed(names, 8)} as its {key!r}, but the plan has {listed(planned, 8)}")
    yield from (Discrepancy("evidence", f"{ALLOCATION_FILE} {problem}") for problem in problems)
    for piece in pieces:
        yield from _check_own_record(piece, origin, problems)
        for entry in allocation["pieces"]:
            if entry["name"] == piece.partition.name:
                yield from _check_entry(entry, piece, demands)


def _check_own_record(piece: Piece, origin: Origin, already_said: Sequence[str]) -> Iterator[Discrepancy]:
    record = evidence.parse_record("piece", piece.model.metadata.get(PIECE_KEY, ""), evidence.label_of(piece.model))
    if record is None:
        yield Discrepancy("evidence", f"{piece} has no record of its origin, or a damaged one")
        return
    for problem in origin.problems(record):
        if problem not in already_said:
            yield Discrepancy("evidence", f"{piece} {problem}")
    if record.get("name") != piece.partition.name:
        yield Discrepancy("evidence", f"{piece} calls itself {quote(str(record.get('name')))}")
    yield from _check_platform(record, piece, "its own record")


def _check_platform(record: Record, piece: Piece, source: str) -> Iterator[Discrepancy]:
    if (stated := record.get("platform")) != (planned := piece.partition.platform):
        yield Discrepancy("platform", f"{source} puts {piece} on {quote(str(stated))}, the plan on {quote(planned)}")


def _check_entry(entry: Record, piece: Piece, demands: Mapping[str, Demand]) -> Iterator[Discrepancy]:
    yield from _check_platform(entry, piece, ALLOCATION_FILE)
    if evidence.files_of(piece.model) != {"sha256": entry.get("sha256"), "external_data": {}}:
        yield Discrepancy("evidence", f"{piece} was changed after partitioning: its SHA-256 is not the recorded one")
        return
    own = [id for id, demand in demands.items() if demand.home == piece.partition]
    truth = {
        "file": piece.partition.file,
        "inputs": piece.inputs,
        "outputs": piece.outputs,
        "nodes": own,
        "redundant": [id for id in own if demands[id].redundant],
    }
    if wrong := [key for key, value in truth.items() if entry.get(key) != value]:
        yield Discrepancy("evidence", f"{ALLOCATION_FILE} is wrong about {piece}: see its {listed(wrong, 5)}")
