"""Splits a model into runnable pieces, as a plan says."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from onnx import GraphProto, ModelProto, TensorProto, helper

from onnxproof import __version__
from onnxproof.analysis.registry import Registry
from onnxproof.assurance import evidence
from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.evidence import PIECE_KEY, VALIDATION_KEY, Record
from onnxproof.assurance.partitioner.claims import Share, allot
from onnxproof.assurance.partitioner.declarations import Declarations
from onnxproof.assurance.partitioner.redundancy import Duplicator
from onnxproof.assurance.plan import Plan
from onnxproof.assurance.protos import read_whole, require_text_names, stored_names
from onnxproof.errors import InputError, printable, quote
from onnxproof.model.findings import Severity
from onnxproof.model.graph import Model
from onnxproof.model.load import inspect_model

_MERGING = (
    "optimizers merge a redundant node with its copy, after which `agrees` detects nothing: onnxruntime (by default, "
    "as it loads a model), onnxsim and onnxslim all do. Run {} with graph optimizations off"
)


@dataclass(frozen=True)
class Split:
    model: Model
    plan: Plan
    validation: Record | None
    warnings: Sequence[str]
    discrepancies: Sequence[Discrepancy] = ()  # Why the model was not split.
    allocation: Record | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # The pieces, by file name.


def split(model: Model, plan: Plan, registry: Registry, *, require_validation: bool = False) -> Split:
    """Writes nothing. Raises InputError for a plan that does not fit the model."""
    validation, warnings = evidence.admit(model, require_validation=require_validation)
    warnings += model.warnings
    if validation.broken:
        return Split(model, plan, validation.record, warnings, [validation.broken])
    proto = read_whole(model)
    require_text_names(proto.graph, evidence.label_of(model))
    shares = allot(proto.graph, plan)
    declarations = Declarations(model, proto, registry)
    cutter = _Cutter(proto, shares, declarations, Duplicator(proto, model.opsets.get("", 0), declarations, plan))
    origin = {"model": evidence.files_of(model), "previous": validation.link}
    files, entries = {}, []
    for share in shares:
        partition, piece = share.partition, _empty_like(proto)
        cutter.fill(piece.graph, share)
        if not piece.graph.output:
            raise plan.error(f"partition {quote(partition.name)} would have no output: nothing uses what it computes")
        place = {"name": partition.name, "platform": partition.platform}
        record = evidence.new_record("piece", **place, plan={"sha256": plan.sha256}, **origin)
        piece.metadata_props.add(key=PIECE_KEY, value=evidence.canonical(record))
        graph = _require_well_formed(piece, model, partition.file).graph
        files[partition.file] = piece.SerializeToString(deterministic=True)
        entry = {
            "file": partition.file,
            "sha256": hashlib.sha256(files[partition.file]).hexdigest(),
            "inputs": [port.name for port in graph.inputs if port.name not in graph.defaults],
            "outputs": [port.name for port in graph.outputs],
            "nodes": list(share.nodes),
            "redundant": share.redundant,
        }
        entries.append(place | entry)
    if guarded := [share.partition.file for share in shares if share.redundant]:
        warnings.insert(0, _MERGING.format(listed(guarded)))
    if declarations.shapeless:
        cause = "which follows an operator that has no encoding; `onnx.checker` asks for one"
        warnings.append(f"no shape is declared for {listed(declarations.shapeless)}, {cause}")
    order = [share.partition.name for share in shares]
    allocation = evidence.new_record("allocation", order=order, pieces=entries, plan=plan.record(), **origin)
    return Split(model, plan, validation.record, warnings, (), allocation, files)


def _require_well_formed(proto: ModelProto, source: Model, label: str) -> Model:
    """Loads and lints a model that is about to be written. It may have only the kinds of defect that its source has."""
    inspection = inspect_model(proto)
    subject = f"{printable(label)}: not written, as the model would be malformed"
    model = inspection.require_model(subject)
    defects = [finding for finding in inspection.findings if finding.severity is Severity.DEFECT]
    if defects and source.path:
        inherited = {finding.code for finding in inspect_model(source.path).findings}
        defects = [finding for finding in defects if finding.code not in inherited]
    if defects:
        raise InputError(f"{subject}: {defects[0].message}")
    return model


def _empty_like(proto: ModelProto) -> ModelProto:
    return ModelProto(
        ir_version=proto.ir_version,
        producer_name="onnxproof",
        producer_version=__version__,
        opset_import=proto.opset_import,
        functions=proto.functions,
        metadata_props=[entry for entry in proto.metadata_props if entry.key not in (VALIDATION_KEY, PIECE_KEY)],
    )


@dataclass
class _Cutter:
    proto: ModelProto
    shares: list[Share]
    declarations: Declarations
    duplicator: Duplicator

    def fill(self, graph: GraphProto, share: Share) -> None:
        whole, results = self.proto.graph, share.results()
        given = {*stored_names(whole), *(port.name for port in whole.input)}
        # An output that no node computes comes from the last piece.
        handed_on = {port.name for port in whole.output} & given if share is self.shares[-1] else set()
        read = share.reads()
        needed = {*read, *handed_on}
        graph.name = share.partition.name
        graph.input.extend(port for port in whole.input if port.name in needed)
        graph.input.extend(self.declarations.of(name) for name in read if name not in given and name not in results)
        graph.initializer.extend(tensor for tensor in whole.initializer if tensor.name in needed)
        graph.sparse_initializer.extend(tensor for tensor in whole.sparse_initializer if tensor.values.name in needed)

        outputs = {port.name: port for port in whole.output if port.name in results or port.name in handed_on}
        wanted = {name for other in self.shares if other is not share for name in other.reads()}
        outputs |= {name: self.declarations.of(name) for name in results if name in wanted and name not in outputs}
        graph.output.extend(outputs.values())
        graph.value_info.extend(port for port in whole.value_info if port.name in results and port.name not in outputs)

        for id, node in share.nodes.items():
            graph.node.append(node)
            graph.node[-1].name = id
            if id in share.redundant:
                added, flag = self.duplicator.duplicate(id, node)
                graph.node.extend(added)
                graph.output.append(helper.make_tensor_value_info(flag, TensorProto.BOOL, []))
