"""Do the pieces make up the model, as planned?

`examine` compares them node by node and rebuilds the whole. Finding a proof that this equals the model is left to the
caller; `conclude` believes only what the kernel replays.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.assurance import evidence
from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.evidence import Record
from onnxproof.assurance.partition_check import nodes
from onnxproof.assurance.partition_check.boundaries import Declared, check_wiring
from onnxproof.assurance.partition_check.comparator import Comparators, Guard
from onnxproof.assurance.partition_check.delivery import Opened, Piece, read_allocation, read_pieces, structure_of
from onnxproof.assurance.partition_check.expectation import demands
from onnxproof.assurance.partition_check.reconstruction import CannotJoin, reconstruct
from onnxproof.assurance.partition_check.records import Origin, check_records
from onnxproof.assurance.plan import Plan
from onnxproof.assurance.shapes import derive
from onnxproof.assurance.tensors import port_text
from onnxproof.certificate.certificate import MANIFEST, Certificate
from onnxproof.certificate.check import Outdated, SolverBackend, check, z3_answers
from onnxproof.certificate.replay_solver import Unconfirmed
from onnxproof.errors import printable
from onnxproof.kernel.steps import Refused
from onnxproof.model.graph import Model


@dataclass(frozen=True)
class Examination:
    whole: Opened
    plan: Plan
    validation: Record | None
    allocation: Record
    pieces: Sequence[Piece]  # Those that could be read, in running order.
    additions: Sequence[Guard]  # The authorised ones.
    discrepancies: Sequence[Discrepancy]
    assumptions: Sequence[str]
    warnings: Sequence[str]
    reconstruction: Model | None
    obstacle: str  # Why there is no reconstruction.


@dataclass(frozen=True)
class Verdict:
    examination: Examination
    code: Literal["holds", "fails", "undecided"]
    certificate: Certificate | None  # That the reconstruction equals the model, whatever else is wrong.
    refusal: str  # Why the kernel did not accept the certificate that it was offered.
    record: Record


def examine(
    model: Model, folder: Path, plan: Plan, encodings: LoadedEncodings, draft: Path, *, require_validation: bool = False
) -> Examination:
    """Writes the reconstruction to `draft`. Raises InputError for an unreadable file, or a plan that does not fit."""
    validation, warnings = evidence.admit(model, require_validation=require_validation)
    allocation = read_allocation(folder)
    whole = Opened(model, structure_of(model))
    demanded = demands(plan, whole.nodes)
    pieces, absent = read_pieces(folder, plan, allocation["order"])
    flags = [f"{id}/agrees" for id, demand in demanded.items() if demand.redundant]
    declared = Declared(whole, derive(model, encodings.registry), flags)

    found = [*filter(None, [validation.broken]), *absent]
    guards: list[Guard] = []
    for piece in pieces:
        comparators = Comparators(piece, whole.nodes)
        own = [comparators.guard(id) for id in piece.nodes if id in demanded and demanded[id].redundant]
        found += [guard.fault for guard in own if guard.fault]
        found += nodes.check_nodes(whole, piece, demanded, {id for guard in own for id in guard.added})
        found += [*nodes.check_stored(whole, piece), *nodes.check_definitions(whole, piece), *declared.check(piece)]
        guards += own
    found += nodes.check_coverage(pieces, demanded)
    found += () if absent else check_wiring(whole, pieces, flags)
    found += check_records(allocation, pieces, Origin(model, plan, validation.link), demanded)

    reconstruction, obstacle = None, "a piece is missing or malformed" if absent else ""
    try:
        added = {(guard.piece, id) for guard in guards for id in guard.added}
        reconstruction = None if absent else reconstruct(pieces, whole.outputs, added, draft)
    except CannotJoin as cause:
        obstacle = f"the pieces cannot be joined: {cause}"
        found = found or [Discrepancy("boundary", obstacle)]
    assumptions = [f"{name} is {port_text(port)}, as the pieces declare" for name, port in declared.believed.items()]
    warnings += [*model.warnings, *_strays(folder, plan, model)]
    sound = [guard for guard in guards if not guard.fault]
    found = list(dict.fromkeys(found))
    return Examination(
        whole,
        plan,
        validation.record,
        allocation,
        pieces,
        sound,
        found,
        assumptions,
        warnings,
        reconstruction,
        obstacle,
    )


def _strays(folder: Path, plan: Plan, model: Model) -> list[str]:
    known = {Path(model.path or "").resolve(), *((folder / part.file).resolve() for part in plan.partitions)}
    others = [path.name for path in sorted(folder.glob("*.onnx")) if path.resolve() not in known]
    return [f"{printable(folder)} also holds {listed(others)}, which this check does not cover"] if others else []


def conclude(examination: Examination, offered: Certificate | None, encodings: LoadedEncodings) -> Verdict:
    """`offered` should show that the reconstruction computes what the model does, with no option narrowing that."""
    model, reconstruction = examination.whole.model, examination.reconstruction
    certificate, refusal = None, ""
    if offered is not None and reconstruction is not None:
        try:
            judge = SolverBackend("Z3", z3_answers())
            certificate = check(offered, model, reconstruction, Claim(), encodings, judge)
        except (Refused, Outdated, Unconfirmed) as cause:
            refusal = f"the kernel did not accept the certificate: {cause}"
    code: Literal["holds", "fails", "undecided"]
    code = "fails" if examination.discrepancies else "holds" if certificate else "undecided"
    proof = None
    if certificate and code == "holds":
        manifest = hashlib.sha256(certificate.files()[MANIFEST]).hexdigest()
        proof = {"reconstruction": certificate.manifest["right"][""], "manifest": manifest}
    record = evidence.new_record(
        "partition-check",
        holds=code == "holds",
        model=evidence.files_of(model),
        plan=examination.plan.record(),
        pieces={piece.partition.name: evidence.files_of(piece.model) for piece in examination.pieces},
        proof=proof,
        previous=evidence.hash_of(examination.allocation),
    )
    return Verdict(examination, code, certificate, refusal, record)
