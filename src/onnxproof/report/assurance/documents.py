"""The JSON report of each step. The other formats show nothing that is not in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from onnxproof import __version__
from onnxproof.assurance.evidence import Record, files_of, hash_of
from onnxproof.errors import counted

if TYPE_CHECKING:
    from pathlib import Path

    from onnxproof.assurance.architecture.validator import ArchitectureResult
    from onnxproof.assurance.discrepancy import Discrepancy
    from onnxproof.assurance.partition_check.validator import Verdict
    from onnxproof.assurance.partitioner.pieces import Split
    from onnxproof.model.graph import Model
    from onnxproof.report.document import Json
    from onnxproof.result import Conclusion

SCHEMA_VERSION = 1

_NEVER_ESTABLISHED = (
    "Accuracy: no data was run, so nothing is known of how well the model does its task.",
    "Timing: nothing is known of latency, memory, or whether a platform can run its share.",
    "Safety qualification: onnxproof is not a qualified tool, and this report is no safety case.",
    "Authorship: the hashes show a change, but they are no signatures.",
)
_OF_TRAINING = "Which tensors were learned: a file does not say, so that is judged by their use and by the policy."
_OF_DEPLOYMENT = "Deployment: that each piece runs on its platform, and that the runtime keeps redundant nodes apart."
_IN_SUMMARY = ("schema_version", "command", "holds", "conclusion", "discrepancies", "warnings", "chain")
_ALSO_IN_SUMMARY = ("output", "order", "additions", "proof", "assumptions", "not_established")


def architecture_document(result: ArchitectureResult, record: Record, output: str | None) -> Json:
    """`record` is the sealed one if the validated model was written."""
    reference, trained = result.accounts
    if result.holds:
        moved = f"{record['weights']['changed']:,} of {counted(len(result.weights), 'parameter tensor')} changed"
        detail = f"The layers, connections, hyperparameters and fixed constants are the reference's; {moved}."
        conclusion = "holds", "Only trainable weights changed", detail
    else:
        conclusion = "fails", "More than trainable weights changed", _tally(result.discrepancies)
    return _document(
        "architecture",
        conclusion,
        result.discrepancies,
        result.warnings,
        _OF_TRAINING,
        [result.earlier, record],
        output=output,
        tolerated=list(result.tolerated),
        weights=list(result.weights),
        reference=reference,
        trained=trained,
    )


def partition_document(result: Split, folder: Path) -> Json:
    allocation = result.allocation or {"order": [], "pieces": []}
    if result.allocation:
        detail = f"Wrote {counted(len(result.files), 'piece')}, which `onnxproof partition-check` has yet to check."
        conclusion = "holds", "Split as planned", detail
    else:
        conclusion = "fails", "Not split", f"{_tally(result.discrepancies)} No piece was written."
    return _document(
        "partition",
        conclusion,
        result.discrepancies,
        result.warnings,
        _OF_DEPLOYMENT,
        [result.validation, result.allocation],
        model=_model(result.model),
        plan=result.plan.label,
        output=str(folder) if result.allocation else None,
        order=allocation["order"],
        pieces=allocation["pieces"],
    )


def check_document(verdict: Verdict, folder: Path, search: Conclusion | None, files: Mapping[str, Path]) -> Json:
    """`search` is what the prover said of the reconstruction, and `files` are where its proof is kept."""
    found, proof = verdict.examination, _proof(verdict, search)
    conclusions = {
        "holds": ("The pieces make up the model, as planned", "Each node is unchanged and on its platform."),
        "fails": ("The pieces do not make up the model as planned", _tally(found.discrepancies)),
        "undecided": ("No discrepancy, but no proof either", "Each node is unchanged and on its platform."),
    }
    label, detail = conclusions[verdict.code]
    pieces = [
        {
            "name": piece.partition.name,
            "platform": piece.partition.platform,
            "file": piece.partition.file,
            "sha256": piece.model.digests[""],
            "inputs": piece.inputs,
            "outputs": piece.outputs,
            "nodes": [id for id in piece.nodes if id in found.whole.nodes],
            "redundant": [guard.node for guard in found.additions if guard.piece == piece.partition.name],
        }
        for piece in found.pieces
    ]
    additions = [
        {
            "node": guard.node,
            "piece": guard.piece,
            "copy": guard.copy,
            "comparison": [id for id in guard.added if id != guard.copy],
            "output": guard.output,
        }
        for guard in found.additions
    ]
    return _document(
        "partition-check",
        (verdict.code, label, f"{detail} {proof['detail']}"),
        found.discrepancies,
        found.warnings,
        _OF_DEPLOYMENT,
        [found.validation, found.allocation, verdict.record],
        model=_model(found.whole.model),
        plan=found.plan.label,
        folder=str(folder),
        order=[piece["name"] for piece in pieces],
        pieces=pieces,
        additions=additions,
        proof=proof | {kind: files[kind].name if files else None for kind in ("certificate", "reconstruction")},
        assumptions=[*found.assumptions, *(verdict.certificate.manifest["assumptions"] if verdict.certificate else ())],
    )


def _proof(verdict: Verdict, search: Conclusion | None) -> Json:
    if verdict.certificate:
        still = "" if verdict.code == "holds" else "nevertheless "
        return {"values": "equal", "detail": f"The reconstruction is {still}proven equal to the model."}
    if search is None:
        return {"values": "not compared", "detail": f"No values were compared, as {verdict.examination.obstacle}."}
    if search.code == "rejected" and verdict.code == "fails":
        return {"values": "different", "detail": f"The reconstruction differs from the model. {search.detail}"}
    reason = f"{verdict.refusal}." if verdict.refusal else search.detail
    return {"values": "undecided", "detail": f"The reconstruction is not proven equal to the model: {reason}"}


def _document(
    command: str,
    conclusion: tuple[str, str, str],
    discrepancies: Sequence[Discrepancy],
    warnings: Sequence[str],
    limit: str,
    records: Sequence[Record | None],
    **parts: Any,
) -> Json:
    chain = list(filter(None, records))
    body = {
        "command": command,
        "holds": conclusion[0] == "holds",
        "conclusion": dict(zip(("code", "label", "detail"), conclusion, strict=True)),
        "discrepancies": [asdict(discrepancy) for discrepancy in discrepancies],
        "warnings": list(warnings),
        "not_established": [*_NEVER_ESTABLISHED, limit],
        "chain": [{"format": r["format"], "sha256": hash_of(r), "previous": r.get("previous")} for r in chain],
        "records": chain,
        **parts,
    }
    stamp = hash_of([body["chain"], conclusion])[:16]
    return {"schema_version": SCHEMA_VERSION, "generator": f"onnxproof {__version__}", "stamp": stamp, **body}


def summary(report: Json, reports: Mapping[str, Path], files: Mapping[str, Path]) -> Json:
    """What `--json` prints. Its paths start from the current folder."""
    kept = {key: report[key] for key in (*_IN_SUMMARY, *_ALSO_IN_SUMMARY) if key in report}
    if "weights" in report:
        kept["changed_weights"] = [weight for weight in report["weights"] if weight["changed_elements"]]
    if "proof" in report:
        kept["proof"] = {key: report["proof"][key] for key in ("values", "detail")}
        kept |= {kind: str(files[kind]) if files else None for kind in ("certificate", "reconstruction")}
    return kept | {"reports": {kind: str(path) for kind, path in reports.items()}}


def _model(model: Model) -> Json:
    return {"name": model.name, "path": model.path, **files_of(model)}


def _tally(discrepancies: Sequence[Discrepancy]) -> str:
    number = f"{len(discrepancies):,} {'discrepancy' if len(discrepancies) == 1 else 'discrepancies'}"
    return f"{number}: {', '.join(dict.fromkeys(discrepancy.kind for discrepancy in discrepancies))}."
