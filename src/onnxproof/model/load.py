"""From a file or a ModelProto to a checked, immutable model."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from onnxproof.errors import InputError, counted, printable, quote
from onnxproof.model.findings import Finding, Findings, Severity, summarize
from onnxproof.model.formats import open_model, parse_model
from onnxproof.model.graph import Graph, Model
from onnxproof.model.imports import Imports, describe
from onnxproof.model.inline import check_calls, inline
from onnxproof.model.limits import LimitError
from onnxproof.model.once import Once
from onnxproof.model.opsets import since_version
from onnxproof.model.protos import domain_of, text
from onnxproof.model.reader import FunctionKey, GraphReader
from onnxproof.model.runtime.kernels import newest_ir_version, newest_loaded_opset
from onnxproof.model.scopes import all_graphs
from onnxproof.model.storage import DataFolder
from onnxproof.model.tensors import TensorReader
from onnxproof.model.validity import misfits

if TYPE_CHECKING:
    from onnx import FunctionProto, ModelProto

Source: TypeAlias = "str | os.PathLike[str] | ModelProto"


@dataclass(frozen=True)
class Inspection:
    label: str  # Names the source in messages.
    findings: tuple[Finding, ...]  # The worst first.
    model: Model | None  # None if a finding is an error.

    @property
    def well_formed(self) -> bool:
        return all(finding.severity is Severity.NOTE for finding in self.findings)

    def require_model(self, label: str | None = None) -> Model:
        if self.model is None:
            first, *others = Findings(self.findings).errors
            more = f" (and {counted(len(others), 'more error')}; `onnxproof lint` lists all)" if others else ""
            raise InputError(f"{label or self.label}: {first.message}{more}")
        return self.model


def load_model(source: Source) -> Model:
    """Raises InputError unless the model has one clear meaning. Lesser findings become its warnings."""
    return inspect_model(source).require_model()


def inspect_model(source: Source) -> Inspection:
    """Everything that is wrong with a model. Raises InputError only if it cannot be read, or exceeds a limit."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        label, file = printable(path), open_model(path)
        proto, tickets = parse_model(file, label)
        tensors = TensorReader(DataFolder(path.parent), tickets)
        return _inspect(proto, tensors, label, path, file.digest)
    if getattr(getattr(source, "DESCRIPTOR", None), "name", "") != "ModelProto":
        raise InputError(f"a model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    label = f"ModelProto {quote(text(source.graph.name))}"
    if not source.HasField("graph"):
        raise InputError(f"{label}: the model is empty: it holds no graph")
    return _inspect(source, TensorReader(DataFolder(None), {}), label, None, _proto_digest(source, label))


def _proto_digest(proto: ModelProto, label: str) -> Callable[[], str]:
    """Taken at once, since the caller may change the proto later."""
    try:
        digest = hashlib.sha256(proto.SerializeToString()).hexdigest()
    except Exception:  # Protobuf's implementations raise different types.
        raise InputError(f"{label}: too large for protobuf; save it with external data, and pass the path") from None
    return lambda: digest


def _inspect(
    proto: ModelProto, tensors: TensorReader, label: str, path: Path | None, digest: Callable[[], str]
) -> Inspection:
    findings = Findings()
    try:
        graph, opsets = _read(proto, tensors, findings)
    except LimitError as error:
        raise InputError(f"{label}: {error}") from None
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    if findings.errors:
        return Inspection(label, tuple(findings), None)
    files = tensors.folder.files
    model = Model(
        name=path.stem if path else text(proto.graph.name) or "model",
        path=str(path) if path else None,
        graph=graph,
        opsets=opsets,
        ir_version=proto.ir_version,
        read_digests=Once(lambda: {"": digest()} | {location: files[location].digest() for location in sorted(files)}),
        metadata={text(entry.key): text(entry.value) for entry in proto.metadata_props},
        warnings=summarize(findings),
    )
    return Inspection(label, tuple(findings), model)


def _read(proto: ModelProto, tensors: TensorReader, findings: Findings) -> tuple[Graph, Mapping[str, int]]:
    if proto.ir_version < 1:
        findings.error("no-ir-version", "the model states no IR version")
    imports = Imports(proto.opset_import, findings)
    if 1 <= proto.ir_version < 3:  # Opsets came with IR version 3.
        imports.versions.setdefault("", 1)
    definitions = _local_functions(proto, imports, findings)
    reader = GraphReader(tensors, proto.ir_version, set(definitions), findings)
    graph = reader.main_graph(proto.graph, imports)
    imports.check()
    opsets = dict(imports.versions)
    functions = {}
    for key, definition in definitions.items():
        own = Imports(definition.opset_import, findings, f" in function {quote(key[1])}", imports)
        functions[key] = reader.function(definition, own)
        own.check()
        if own.has_wrong_arity:  # onnxruntime checks this even of a function that nothing calls.
            tensors.refusals["a node of a function has the wrong number of inputs or outputs"] = None
        opsets = own.run_under | opsets
    for message, count in reader.unreadable_files.items():
        findings.error("external-data", f"{message} ({counted(count, 'tensor')})", count)
    used = {node.domain for inner in all_graphs(graph) for node in inner.nodes}
    if functions:
        check_calls(graph, functions, findings)
        if not findings.errors:
            graph = inline(graph, functions, opsets.get("", 1), findings)
    graph = replace(graph, refusals=(*_refused_versions(proto, used), *tensors.refusals, *graph.refusals))
    if not findings.errors:
        _report_misfits(graph, findings)
    return graph, opsets


def _refused_versions(proto: ModelProto, used: set[str]) -> Iterator[str]:
    """`used` holds the domains of the nodes outside functions, calls included."""
    if proto.ir_version > newest_ir_version():
        yield f"onnxruntime loads no IR version above {newest_ir_version()}"
    for entry in (entry for owner in (proto, *proto.functions) for entry in owner.opset_import):
        newest = newest_loaded_opset(text(entry.domain))  # It does not check the alias "ai.onnx".
        if newest is not None and entry.version > newest:
            yield f"onnxruntime loads no opset of {describe(domain_of(entry.domain))} above {newest}"
    for function in proto.functions:
        if {node.domain for node in function.node} - {entry.domain for entry in function.opset_import}:
            yield "a function uses a domain that it does not import"
    imported = {domain_of(entry.domain) for entry in proto.opset_import}
    if not imported:
        yield "the model imports no opset"
    for domain in sorted(used - imported):
        if newest_loaded_opset(domain) is None:  # onnxruntime imports its own domains by itself.
            yield f"{describe(domain)} is used, but not imported"


def _report_misfits(graph: Graph, findings: Findings) -> None:
    reported = [finding.message for finding in findings if finding.code == "bad-node"]
    for misfit, nodes in misfits(graph).items():
        if not any(message.startswith(f"operator {quote(misfit.text.partition(' ')[0])} ") for message in reported):
            where = "node" if len(nodes) == 1 else f"{counted(len(nodes), 'node')}, the first"
            message = f"{misfit.text} ({where} {quote(nodes[0])})" if nodes else misfit.text
            if misfit.is_standard and misfit.is_certain:
                findings.defect("invalid-node", message, len(nodes))
            else:
                findings.note("runtime-limit", message, len(nodes) or 1)


def _local_functions(proto: ModelProto, imports: Imports, findings: Findings) -> dict[FunctionKey, FunctionProto]:
    keys = [(domain_of(function.domain), text(function.name), text(function.overload)) for function in proto.functions]
    functions = dict(zip(keys, proto.functions, strict=True))
    for key, count in Counter(keys).items():
        domain, name, _ = key
        if count > 1:
            findings.error("duplicate-function", f"duplicate function: {quote(name)} is defined {count} times", count)
        if since_version(domain, name, imports.versions.get(domain, 1)):
            del functions[key]
            message = f"function {quote(name)} is ignored: onnxruntime runs its own operator of that name instead"
            findings.note("shadowed-function", message)
    return functions
