"""The report as a pull-request comment: the verdict and the problems in view, the rest folded away."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report import conversion, verdict
from onnxproof.report.groups import Group, group_regions
from onnxproof.report.identities import identity_entry
from onnxproof.report.text import code, markdown

if TYPE_CHECKING:
    from onnxproof.report.document import Json
    from onnxproof.result import Written

_SECTION_ROOM = 7000  # Characters. All sections together stay under the 65,536 of a comment on GitHub.
_SIGNS = {"proven": "✅", "faithful": "☑️", "rejected": "❌", "undecided": "⚠️"}


def to_markdown(report: Json, written: Written) -> str:
    conclusion = report["conclusion"]
    outcome = verdict.outcome(conclusion["code"])
    left, right = (code(label, 120) for label in verdict.model_labels(report))
    groups = group_regions(report["regions"])
    steps = verdict.next_steps(report, written)
    blocks = [
        f"<!-- {report['generator']}, stamp {report['stamp']} -->",
        f"## {_SIGNS[outcome]} {outcome.capitalize()}: {left} vs {right}",
        f"**{markdown(conclusion['label'])}.** {markdown(conclusion['detail'], 1500)}",
        f"{verdict.tally(report)}.",
        _section("Problems", (_problem(group) for group in groups if group.status != "proven")),
        _section("Warnings", (f"- {markdown(text)}" for text in report["warnings"])),
        _section("What it rests on", (f"- {markdown(text)}" for text in verdict.grounds(report))),
        _section("Assumptions", (f"- {markdown(text)}" for text in report["assumptions"])),
        _section(
            "Next", (f"- {step.text} {code(step.command, 4000) if step.command else ''}".rstrip() for step in steps)
        ),
        *(_folded(title, _fitting(rows)) for title, rows in conversion.tables(report.get("conversion"))),
        _proven([group for group in groups if group.status == "proven"]),
        _algebra(groups, report["certificate"]),
        _folded("Models", _models(report)),
        _llm(report["llm"]),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _fitting(lines: Iterable[str]) -> str:
    kept, room, left_out = [], _SECTION_ROOM, 0
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            left_out += 1
        else:
            kept.append(line)
    return "\n".join(kept) + (f"\n\nAnd {left_out:,} more in the JSON report." if left_out else "")


def _section(title: str, lines: Iterable[str]) -> str:
    body = _fitting(lines)
    return body and f"### {title}\n\n{body}"


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _problem(group: Group) -> str:
    region, details = group.first, group.first["proof_details"]
    lines = [f"- **{group.status.capitalize()}**, region {region['index']}: {code(group.title())}"]
    if details["reason"]:
        lines.append(f"  - {markdown(details['reason'])}")
    if details["difference"]:
        lines.append(f"  - {markdown(verdict.difference_text(details['difference']))}")
    for side in "left", "right":
        if nodes := region[f"{side}_node_ids"]:
            more = f" and {len(nodes) - 6:,} more" if len(nodes) > 6 else ""
            lines.append(f"  - {side.capitalize()} nodes: {', '.join(code(node, 80) for node in nodes[:6])}{more}")
    return "\n".join(lines)


def _proven(groups: list[Group]) -> str:
    if not groups:
        return ""
    rows = ["| Count | Left | Right | Pattern rule |", "|--:|---|---|---|"]
    for group in groups:
        left, right = (markdown(text) for text in group.chains())
        rows.append(f"| {len(group.regions):,} | {left} | {right} | {markdown(group.first['rule_id'] or '')} |")
    return _folded(counted(sum(len(group.regions) for group in groups), "proven region"), _fitting(rows))


def _algebra(groups: list[Group], certificate: str | None) -> str:
    body = _fitting(entry for group in groups if (entry := identity_entry(group, certificate)))
    return body and _folded("The algebra", body)


def _models(report: Json) -> str:
    left, right = models = report["left_model"], report["right_model"]
    opsets = [", ".join(f"{domain} {version}" for domain, version in model["opsets"].items()) for model in models]
    rows = [
        "| | Left | Right |",
        "|---|---|---|",
        f"| File | {markdown(left['path'] or left['name'])} | {markdown(right['path'] or right['name'])} |",
        f"| SHA-256 | `{left['sha256'][:16]}` | `{right['sha256'][:16]}` |",
        f"| Opsets | {markdown(opsets[0])} | {markdown(opsets[1])} |",
        f"| Nodes | {left['node_count']:,} | {right['node_count']:,} |",
    ]
    for operator in left["op_histogram"] | right["op_histogram"]:
        before, after = (model["op_histogram"].get(operator, 0) for model in models)
        if before != after:
            rows.append(f"| {markdown(operator, 80)} | {before:,} | {after:,} |")
    return _fitting(rows)


def _llm(usage: Json) -> str:
    if not (usage["call_count"] or usage["final_explanation"]):
        return ""
    cost = f"{counted(usage['call_count'], 'call')}, {usage['total_tokens']:,} tokens"
    lines = [f"> {markdown(line, 2000)}" for line in (usage["final_explanation"] or "").splitlines()]
    body = f"{cost}, {usage['total_latency_seconds']:.1f} s.\n\n{_fitting(lines)}".rstrip()
    return _folded("The language model's account, which is not evidence", body)
