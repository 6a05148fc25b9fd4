"""A report as HTML, as Markdown, and on one screen of a terminal."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report.assurance.sections import Section, amount, by_change, sections, subject, weight_name
from onnxproof.report.markup import Html, each, fill, fitting, page, the_rest, verdict_header
from onnxproof.report.terminal import ROWS, Screen, warning_text
from onnxproof.report.text import clip, code, markdown

if TYPE_CHECKING:
    from onnxproof.report.document import Json

# The verdict of `diff` whose colour and exit code each one shares.
OUTCOMES = {"holds": "proven", "fails": "rejected", "undecided": "undecided"}
_SIGNS = {"holds": "✅", "fails": "❌", "undecided": "⚠️"}
_SECTION_ROOM = 5000  # Characters. All sections together stay under the 65,536 of a comment on GitHub.
_TABLE_ROOM = 400_000  # Characters of one table on the page: the layers of any common model, and no more.
_MARGIN = 10
_STYLE = """
.scroll { overflow-x: auto; }
td { min-width: 7em; }
thead th { position: sticky; top: -14px; background: var(--card); }
details.card { margin-top: 14px; }
details thead th { top: 0; }
"""
_BODY = """\
<nav><div><b>onnxproof {command}</b></div></nav>
<main>
<section id="verdict" class="card {outcome}">
{header}<p class="detail">{detail}</p>
</section>
{sections}<footer>{generator}</footer>
</main>
"""


def render(kind: str, report: Json) -> str:
    if kind == "html":
        return _html(report)
    return _markdown(report) if kind == "markdown" else f"{json.dumps(report, indent=1)}\n"


def _html(report: Json) -> str:
    conclusion = report["conclusion"]
    outcome = OUTCOMES[conclusion["code"]]
    body = fill(
        _BODY,
        command=report["command"],
        outcome=outcome,
        header=verdict_header(outcome, conclusion["label"], fill("<code>{}</code>", clip(subject(report), 240))),
        detail=conclusion["detail"],
        sections=[_html_section(section) for section in sections(report)],
        generator=report["generator"],
    )
    title = f"{conclusion['label']}: {clip(subject(report), 160)}"
    return page(report["generator"], report["stamp"], title, body, style=_STYLE)


def _html_section(section: Section) -> Html:
    shown = fitting(section.rows, _TABLE_ROOM)
    if section.header:
        rows = [fill("<tr>{}\n", each("<td>{}", row)) for row in shown]
        body = fill("<table>\n<thead><tr>{}</thead>\n<tbody>\n{}</table>", each("<th>{}", section.header), rows)
    else:
        body = fill("<ul>{}</ul>", each("<li>{}", (row[0] for row in shown)))
    content = [body, the_rest(len(section.rows), len(shown))]
    if not section.folded:
        return fill('<section><h2>{}</h2><div class="card scroll">{}</div></section>\n', section.title, content)
    summary = fill('<b class="title">{}</b><span class="tag">{:,}</span>', section.title, len(section.rows))
    return fill('<details class="card"><summary>{}</summary><div class="scroll">{}</div></details>\n', summary, content)


def _markdown(report: Json) -> str:
    conclusion = report["conclusion"]
    blocks = [
        f"<!-- {report['generator']}, stamp {report['stamp']} -->",
        f"## {_SIGNS[conclusion['code']]} {conclusion['label']}: {code(subject(report), 240)}",
        markdown(conclusion["detail"], 1500),
        *map(_markdown_section, sections(report)),
    ]
    return "\n\n".join(blocks) + "\n"


def _markdown_section(section: Section) -> str:
    lines = [f"| {' | '.join(section.header)} |", "|---" * len(section.header) + "|"] if section.header else []
    room = _SECTION_ROOM
    for shown, row in enumerate(section.rows):
        cells = " | ".join(markdown(cell, 800) for cell in row)
        room -= len(cells) + 5
        if room < 0:
            lines.append(f"\nAnd {len(section.rows) - shown:,} more in the JSON report.")
            break
        lines.append(f"| {cells} |" if section.header else f"- {cells}")
    body = "\n".join(lines)
    if section.folded:
        return f"<details><summary>{section.title}</summary>\n\n{body}\n\n</details>"
    return f"### {section.title}\n\n{body}"


def warnings_text(report: Json, screen: Screen) -> str:
    """The first may be the one about merged redundancy, which needs more than two rows."""
    first, others = report["warnings"][:1], report["warnings"][1:]
    lines = _block("warning:", [screen.wrap(text, 4) for text in first], 4, screen, "warning")
    return "".join(f"{line}\n" for line in lines) + warning_text(others, screen)


def terminal_text(report: Json, reports: Mapping[str, Path], command: str | None, screen: Screen) -> str:
    """`command` is what to run next. It and the paths are never cut, so that they can be copied."""
    conclusion = report["conclusion"]
    word = conclusion["code"].upper() if report["command"] != "partition" else conclusion["label"].upper()
    title = screen.wrap(clip(subject(report), screen.width - len(word) - 4), 1, len(word) + 2)
    detail = conclusion["detail"] if report["command"] == "partition" else "{label}. {detail}".format(**conclusion)
    head = [f"{screen.paint(word, OUTCOMES[conclusion['code']])}  {''.join(title)}", *screen.wrap(detail, 3, 0), ""]
    closing = {
        "Limits": ["this establishes neither accuracy, timing nor safety qualification"],
        "Output": [report["output"]] if report.get("output") else [],
        "Report": [str(path) for path in reports.values()][:1],
        "Next": [command] if command else [],
    }
    tail = [line for key, texts in closing.items() for line in _block(key, [[clip(t, 9999)] for t in texts], 1, screen)]
    room = ROWS - len(head) - len(tail) - warnings_text(report, screen).count("\n")
    body: list[str] = []
    for label, texts, rows in _findings(report):
        body += _block(label, [screen.wrap(text, rows) for text in texts], room - len(body), screen)
    return "\n".join([*head, *body, *tail])


def _findings(report: Json) -> list[tuple[str, list[str], int]]:
    """A label, its entries, and the most rows that one may take."""
    if report["discrepancies"]:
        return [("Found", [f"{found['kind']}: {found['message']}" for found in report["discrepancies"]], 7)]
    if report["command"] == "architecture":
        changed = by_change(report["weights"])
        moved = [f"{weight_name(weight)} by up to {amount(weight['largest_change'])}" for weight in changed[:5]]
        if len(changed) > len(moved):
            moved.append(f"and {len(changed) - len(moved):,} more, which a report lists")
        return [("Changed", moved, 1), ("Tolerated", report["tolerated"], 2)]
    pieces = [
        f"{piece['file']} on {piece['platform']}: {counted(len(piece['nodes']), 'node')}"
        + (f", redundant: {', '.join(piece['redundant'])}" if piece["redundant"] else "")
        for piece in report["pieces"]
    ]
    added = [
        f"{added['copy']}, and {counted(len(added['comparison']), 'node')} that give the output {added['output']}"
        for added in report.get("additions", ())
    ]
    return [("Assumes", report.get("assumptions", []), 2), ("Pieces", pieces, 1), ("Added", added, 1)]


def _block(label: str, entries: Sequence[list[str]], room: int, screen: Screen, meaning: str = "label") -> list[str]:
    lines: list[str] = []
    for shown, entry in enumerate(entries):
        if shown and len(lines) + len(entry) + (shown + 1 < len(entries)) > room:
            lines.append(f"and {len(entries) - shown:,} more, which a report lists")
            break
        lines += entry
    margins = [screen.paint(label.ljust(_MARGIN), meaning), *[" " * _MARGIN] * len(lines)]
    return [margin + line for margin, line in zip(margins, lines, strict=False)]
