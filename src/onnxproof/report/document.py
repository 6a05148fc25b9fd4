"""The JSON report and the summary. report.schema.json describes the first; the other formats render it."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from onnxproof import __version__

if TYPE_CHECKING:
    from onnxproof.model.graph import Model, Port
    from onnxproof.result import LlmUsage, Result, Written

SCHEMA_VERSION = 1
STATUSES = ("rejected", "unresolved", "structural", "proven")  # The worst first.
_AS_IT_IS, _SEQUENCES = (str, int), (tuple, list)

Json: TypeAlias = dict[str, Any]


def document(result: Result, written: Written) -> Json:
    witness = result.witness
    counts = Counter(str(region.status) for region in result.regions)
    return {
        "schema_version": SCHEMA_VERSION,
        "generator": f"onnxproof {__version__}",
        "stamp": stamp(result),
        "conclusion": _plain(result.conclusion),
        "grade": result.grade,
        "assumptions": list(result.assumptions),
        "warnings": list(result.warnings),
        "suggestions": list(result.suggestions),
        "certificate": written.certificate.name if written.certificate else None,
        "witness": {"path": written.witness.name, "scope": witness.scope} if witness and written.witness else None,
        "comparison": {
            "method": result.method,
            "completed": result.completed,
            "configuration": _plain(result.configuration),
            "exact_pair_count": len(result.exact_pairs),
            "region_count": len(result.regions),
            "region_status_counts": {status: counts[status] for status in STATUSES},
            "unmatched_left_count": len(result.unmatched_left),
            "unmatched_right_count": len(result.unmatched_right),
            "seconds": {phase: round(seconds, 3) for phase, seconds in result.seconds.items()},
        },
        "left_model": _model(result.left),
        "right_model": _model(result.right),
        "regions": _plain(result.regions),
        "exact_pairs": [dict(vars(pair)) for pair in result.exact_pairs],
        "unmatched": {"left": list(result.unmatched_left), "right": list(result.unmatched_right)},
        "llm": _llm(result.llm),
        **({"conversion": _plain(result.conversion)} if result.conversion else {}),
    }


def summary(result: Result, written: Written) -> Json:
    """What `diff --json` prints."""
    return {
        "conclusion": _plain(result.conclusion),
        "completed": result.completed,
        "regions": len(result.regions),
        "unmatched_left": len(result.unmatched_left),
        "unmatched_right": len(result.unmatched_right),
        "grade": result.grade,
        "assumptions": list(result.assumptions),
        "warnings": list(result.warnings),
        "suggestions": list(result.suggestions),
        "reports": {kind: str(path) for kind, path in written.reports.items()},
        "certificate": _plain(written.certificate),
        "witness": _plain(written.witness),
    }


def stamp(result: Result) -> str:
    """Equal for two runs that reach the same verdict on the same claim, so that an outdated report can be told."""
    models = [sorted(model.digests.items()) for model in (result.left, result.right)]
    claim = [__version__, models, _plain(result.conclusion), result.assumptions, _plain(result.configuration)]
    return hashlib.sha256(json.dumps(claim).encode()).hexdigest()[:16]


def to_json(report: Json) -> str:
    """A line for each region and each pair: easy to search, and far quicker to write than indented text."""
    members = []
    for key, value in report.items():
        if key in ("regions", "exact_pairs") and value:
            text = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        else:
            text = json.dumps(value, indent=2).replace("\n", "\n  ")
        members.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def _model(model: Model) -> Json:
    graph = model.graph
    histogram = Counter(node.operator for node in graph.nodes)
    return {
        "name": model.name,
        "path": model.path,
        "absolute_path": model.path and os.path.abspath(model.path),
        "sha256": model.digests[""],
        "external_data": {location: digest for location, digest in sorted(model.digests.items()) if location},
        "ir_version": model.ir_version,
        "node_count": len(graph.nodes),
        "initializer_count": len(graph.constants) + len(graph.defaults),
        "inputs": [_port(port) | {"has_default": port.name in graph.defaults} for port in graph.inputs],
        "outputs": [_port(port) for port in graph.outputs],
        "opsets": {domain or "ai.onnx": version for domain, version in sorted(model.opsets.items())},
        "op_histogram": dict(sorted(histogram.items(), key=lambda entry: (-entry[1], entry[0]))),
    }


def _port(port: Port) -> Json:
    kind = port.container or (port.dtype.label if port.dtype else None)
    return {"name": port.name, "type": kind, "shape": _plain(port.shape)}


def _llm(usage: LlmUsage) -> Json:
    return {
        "call_count": len(usage.calls),
        "total_tokens": sum((call.prompt_tokens or 0) + (call.completion_tokens or 0) for call in usage.calls),
        "total_latency_seconds": round(sum(call.latency_seconds for call in usage.calls), 3),
        "parse_failures": usage.parse_failures,
        "calls": _plain(usage.calls),
        "final_explanation": usage.final_explanation,
    }


def _plain(value: Any) -> Any:
    """As JSON can hold it. It has no NaN or infinity, so those become null."""
    if value is None or isinstance(value, _AS_IT_IS):
        return value
    if isinstance(value, _SEQUENCES):
        return [item if type(item) is str else _plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "__dataclass_fields__"):
        fields = value.__dataclass_fields__.values()
        return {f.name: _plain(getattr(value, f.name)) for f in fields if f.metadata.get("reported", True)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return os.fspath(value)
