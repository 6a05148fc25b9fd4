"""A JSON report laid out as lists and tables of plain text, which each format then escapes in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

from onnxproof.errors import counted

if TYPE_CHECKING:
    from onnxproof.report.document import Json


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()  # Without one, it is a list, with one cell a row.
    folded: bool = False


def subject(report: Json) -> str:
    if report["command"] == "architecture":
        paths = [str(report[side]["path"]) for side in ("reference", "trained")]
        names = [PurePath(path).name for path in paths]
        return " → ".join(paths if names[0] == names[1] else names)
    return f"{PurePath(report['model']['path']).name} with {PurePath(report['plan']).name}"


def sections(report: Json) -> list[Section]:
    found = [
        Section("Discrepancies", [(d["kind"], d["message"]) for d in report["discrepancies"]], ("Kind", "Finding")),
        _listing("Warnings", report["warnings"]),
        _listing("Assumptions", report.get("assumptions", ())),
        _listing("What this does not establish", report["not_established"]),
        *(_architecture(report) if report["command"] == "architecture" else _pieces(report)),
        _chain(report),
    ]
    return [section for section in found if section.rows]


def _listing(title: str, lines: Sequence[str]) -> Section:
    return Section(title, [(line,) for line in lines])


def by_change(weights: Sequence[Json]) -> list[Json]:
    """The changed ones, the largest change first."""
    changed = [weight for weight in weights if weight["changed_elements"]]
    return sorted(changed, key=lambda weight: -(weight["largest_change"] or float("inf")))


def weight_name(weight: Json) -> str:
    return " → ".join(dict.fromkeys(filter(None, (weight["name"], weight["trained_name"]))))


def amount(number: float | None) -> str:
    return "not finite" if number is None else f"{number:.3g}"


def _architecture(report: Json) -> list[Section]:
    changed = [
        (
            weight_name(weight),
            _role(weight),
            weight["type"],
            f"{weight['changed_elements']:,}",
            amount(weight["largest_change"]),
            "–" if weight["relative_change"] is None else f"{100 * weight['relative_change']:.3g}%",
        )
        for weight in by_change(report["weights"])
    ]
    same = [(weight_name(w), _role(w), w["type"]) for w in report["weights"] if not w["changed_elements"]]
    columns = ("Tensor", "Role", "Type")
    models = report["reference"], report["trained"]
    overview = [
        ("File", *(model["path"] or model["name"] for model in models)),
        ("SHA-256", *(model["sha256"] for model in models)),
        ("Opsets", *(", ".join(f"{domain} {v}" for domain, v in model["opsets"].items()) for model in models)),
        ("Inputs", *(_ports(model["inputs"]) for model in models)),
        ("Outputs", *(_ports(model["outputs"]) for model in models)),
        ("Layers", *(f"{len(model['layers']):,}" for model in models)),
    ]
    return [
        Section("Models", overview, ("", "Reference", "Trained")),
        _listing("Policy", _policy(report["records"][-1]["policy"])),
        _listing("Tolerated effects of exporting", report["tolerated"]),
        Section("Changed weights", changed, (*columns, "Changed elements", "Largest change", "Relative change")),
        Section("Unchanged weights", same, columns, folded=True),
        _layers("Layers of the reference", models[0]),
        _layers("Layers of the trained model", models[1]),
    ]


def _role(weight: Json) -> str:
    return f"{weight['role']}{', frozen' * weight['frozen']}"


def _ports(ports: Sequence[Json]) -> str:
    return "; ".join(f"{port['name']}: {port['type']}" for port in ports)


def _policy(policy: Json) -> list[str]:
    rules = [f"{key}: {', '.join(policy[key])}" for key in ("frozen", "trainable") if policy[key]]
    for pin in policy["pinned"]:
        name = pin.get("initializer") or f"input {pin['input']} of {pin['node']}"
        source = "the policy's" if "values" in pin else "the reference's"
        rules.append(f"pinned: {name} at {list(pin['indices'])} of axis {pin['axis']}, to {source} values")
    return rules


def _layers(title: str, model: Json) -> Section:
    rows = []
    for layer in model["layers"]:
        fixed = [f"{name} = {value}" for name, value in layer["attributes"].items()]
        sources, parameters = [], []
        for operand in layer["inputs"]:
            if operand["kind"] == "parameter":
                parameters.append(f"{operand['name']}: {operand['type']}")
            elif "type" in operand:
                fixed.append(f"{operand['name']} = {operand['value'] or operand['type']}")
            elif operand["kind"] == "layer":
                sources.append(operand["layer"] + (f" ({operand['output']})" if operand["output"] else ""))
            else:
                sources.append(operand["name"])
        rows.append((layer["id"], layer["operator"], ", ".join(sources), "; ".join(fixed), "; ".join(parameters)))
    return Section(title, rows, ("Layer", "Operator", "Reads", "Fixed", "Parameters"), folded=True)


def _pieces(report: Json) -> list[Section]:
    pieces = report["pieces"]
    overview = [
        (p["file"], p["platform"], f"{len(p['nodes']):,}", ", ".join(p["inputs"]), ", ".join(p["outputs"]))
        for p in pieces
    ]
    additions = [
        (added["node"], added["piece"], added["copy"], counted(len(added["comparison"]), "node"), added["output"])
        for added in report.get("additions", ())
    ]
    nodes = [(id, p["name"], p["platform"], "yes" if id in p["redundant"] else "") for p in pieces for id in p["nodes"]]
    hashes = [(report["model"]["path"], report["model"]["sha256"]), *((p["file"], p["sha256"]) for p in pieces)]
    proof = report.get("proof", {})
    kinds = filter(proof.get, ("certificate", "reconstruction"))
    kept = [f"The {kind} is {proof[kind]}, beside this report." for kind in kinds]
    return [
        Section("Pieces, in running order", overview, ("File", "Platform", "Nodes", "Inputs", "Outputs")),
        Section("Authorised additions", additions, ("Redundant node", "Piece", "Copy", "Comparison", "Output")),
        _listing("Proof", [proof["detail"], *kept] if proof else []),
        Section("Nodes", nodes, ("Node", "Piece", "Platform", "Redundant"), folded=True),
        Section("Files", hashes, ("File", "SHA-256"), folded=True),
    ]


def _chain(report: Json) -> Section:
    rows = [
        (link["format"].removeprefix("onnxproof-"), link["sha256"][:16], str(link["previous"] or "none")[:16])
        for link in report["chain"]
    ]
    return Section("Chain of evidence", rows, ("Record", "SHA-256", "Previous record"))
