"""The first validator: did training change only trainable weights?"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxproof.assurance import evidence
from onnxproof.assurance.architecture.enforcement import Enforcement, Parameter, tensors_of
from onnxproof.assurance.architecture.flow import Flow
from onnxproof.assurance.architecture.interface import Interface
from onnxproof.assurance.architecture.matching import Matching
from onnxproof.assurance.architecture.policy import Policy
from onnxproof.assurance.architecture.summary import summarise
from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.evidence import VALIDATION_KEY, Record
from onnxproof.assurance.protos import read_whole
from onnxproof.assurance.tensors import type_text
from onnxproof.model.graph import Model
from onnxproof.output.models import stage_model
from onnxproof.output.writer import Writer


@dataclass(frozen=True)
class ArchitectureResult:
    trained: Model
    earlier: Record | None  # The reference's own validation record.
    discrepancies: Sequence[Discrepancy]
    weights: Sequence[Record]  # Each trainable or frozen tensor, and how far it moved.
    tolerated: Sequence[str]  # Differences between the files that honest training causes.
    warnings: Sequence[str]
    accounts: tuple[Record, Record]
    record: Record

    @property
    def holds(self) -> bool:
        return not self.discrepancies


def validate_architecture(reference: Model, trained: Model, policy: Policy | None = None) -> ArchitectureResult:
    """Raises InputError for a policy that does not fit the reference."""
    policy = policy or Policy()
    before, after = Flow(reference.graph), Flow(trained.graph)
    interface = Interface(before, after)
    matching = Matching(before, after, interface.inputs, interface.outputs)
    enforced = Enforcement(policy, before, matching.uses)
    earlier = evidence.validation_of(reference)
    broken = [earlier.broken]
    if trained.metadata.get(VALIDATION_KEY) != reference.metadata.get(VALIDATION_KEY):  # Else training passed it on.
        broken.append(evidence.validation_of(trained).broken)
    found = [*filter(None, broken), *interface.discrepancies, *matching.discrepancies, *enforced.discrepancies]
    weights = _weights(enforced.parameters)
    record = evidence.new_record(
        "validation",
        holds=not found,
        reference=evidence.files_of(reference),
        trained=evidence.files_of(trained),
        policy=policy.record(),
        previous=earlier.link,
        weights={"compared": len(weights), "changed": sum(weight["changed_elements"] > 0 for weight in weights)},
    )
    roles = dict.fromkeys(matching.uses) | {parameter.use: parameter.role for parameter in enforced.parameters}
    accounts = (
        summarise(reference, before, {(use.place.before, use.place.slot): role for use, role in roles.items()}),
        summarise(trained, after, {(use.place.after, use.place.slot): role for use, role in roles.items()}),
    )
    warnings = [*reference.warnings, *trained.warnings, *interface.warnings, *enforced.warnings]
    if policy.sha256 and not (policy.frozen or policy.trainable or policy.pinned):
        warnings.append(f"{policy.label} holds no rule, so the defaults apply")
    tolerated = [*_export_effects(matching), *dict.fromkeys(matching.tolerated)]
    discrepancies = list(dict.fromkeys(found))
    warnings = list(dict.fromkeys(warnings))
    return ArchitectureResult(trained, earlier.record, discrepancies, weights, tolerated, warnings, accounts, record)


def write_validated(result: ArchitectureResult, path: Path, writer: Writer) -> Record:
    """Writes the trained model, as one file, with the sealed record in its metadata. Returns that record."""
    if not result.holds:
        raise ValueError("only a model that passed can be written as validated")
    record = evidence.sealed(result.record, result.trained)
    proto = read_whole(result.trained)
    for earlier in [entry for entry in proto.metadata_props if entry.key == VALIDATION_KEY]:
        proto.metadata_props.remove(earlier)
    proto.metadata_props.add(key=VALIDATION_KEY, value=evidence.canonical(record))
    stage_model(writer, path, proto)
    return record


def _weights(parameters: Sequence[Parameter]) -> list[Record]:
    rows: dict[object, Record] = {}
    for parameter in parameters:
        use, change = parameter.use, parameter.change
        names = [operand and operand.name for operand in (use.before, use.after)]
        rows.setdefault(
            (*names, parameter.frozen),
            {
                "name": names[0],
                "trained_name": names[1],
                "node": use.place.before and use.place.before.id,
                "role": parameter.role,
                "frozen": parameter.frozen,
                "type": type_text(tensors_of(use)[0]),
                "changed_elements": change.elements,
                "largest_change": _finite(change.largest),
                "relative_change": _finite(change.relative),
            },
        )
    return list(rows.values())


def _finite(number: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return number if number is not None and math.isfinite(number) else None


def _export_effects(matching: Matching) -> list[str]:
    both = [(use.before, use.after) for use in matching.uses if use.before and use.after]
    layers = {(old, new) for old, new in matching.pairs if old.id != new.id}
    effects = {
        "renamed nodes": len(layers),
        "renamed tensors": len({(old.name, new.name) for old, new in both if old.name != new.name}),
        "Identity aliases that became tensors": sum(bool(old.alias_of and not new.alias_of) for old, new in both),
        "zero biases that one file leaves out": len(matching.uses) - len(both),
    }
    return [f"{effect}: {number:,}" for effect, number in effects.items() if number]
