"""The report as one page that needs no network, and no script but for its filters.

Each list has a budget, so that the page stays small and quick to write for any model. The JSON report has the rest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report import verdict
from onnxproof.report.ledger import Ledger
from onnxproof.report.markup import (
    Html,
    bullets,
    each,
    fill,
    fitting,
    link,
    page,
    passage,
    static,
    the_rest,
    verdict_header,
)
from onnxproof.report.model_map import WIDTH, Band, map_models
from onnxproof.report.pictures import Gallery
from onnxproof.report.text import clip, shape_text, short_operator

if TYPE_CHECKING:
    from onnxproof.model.graph import Graph
    from onnxproof.report.document import Json
    from onnxproof.result import Result, Written

# Characters for each of these lists. With the regions' share, they keep a page under 3 MB.
_PAIR_ROOM, _PORT_ROOM, _OPERATOR_ROOM, _EXPLANATION_ROOM = 200_000, 12_000, 15_000, 20_000
_BODY = """\
<nav><div>
<b>onnxproof</b>
<a href="#verdict">Verdict</a><a href="#map">Map</a><a href="#models">Models</a><a href="#regions">Regions</a>\
<a href="#matches">Exact matches</a>
<button id="theme" hidden>Light / dark</button>
</div></nav>
<main>
{sections}</main>
<svg class="gallery" aria-hidden="true"><defs>{pictures}</defs></svg>
"""
_VERDICT = """\
<section id="verdict" class="card {outcome}">
{header}<p class="detail">{detail}</p>
{warnings}<div class="columns">
<div>
<h2>What it rests on</h2>
{grounds}{assumptions}
</div>
<div>
<h2>What to do next</h2>
<ul>{steps}</ul>
<p class="files">
{links}</p>
</div>
</div>
</section>
"""
_MAP = """\
<section id="map">
<h2>Map <small>each model from its inputs to its outputs; a band leads to its region</small></h2>
<div class="card">
<p class="bar-label"><b>Left</b> {left}</p>
<svg class="map" role="img" aria-label="Both models, coloured by status" viewBox="-4 {top} {width} {height}">
{bands}</svg>
<p class="bar-label"><b>Right</b> {right}</p>
<p class="legend">{legend}</p>
</div>
</section>
"""
_MODELS = """\
<section id="models">
<h2>Models</h2>
<div class="columns">
<div class="card scroll">
<table class="overview">
<tr><th><th>Left<th>Right
{overview}</table>
</div>
<div class="card scroll">
{histogram}</div>
</div>
</section>
"""
_PAIRS = """\
<details class="card">
<summary><span class="title">{reasons}</span></summary>
<div class="filters" hidden>\
<input id="pair-search" type="search" placeholder="Operator or node" aria-label="Search the exact matches"></div>
<div class="scroll"><table id="pairs">
<thead><tr><th>Operator<th>Left node<th>Right node<th>Reason
<tbody>
{rows}</table></div>
{rest}</details>
"""
_LLM = """\
<section id="llm">
<h2>Language model <small>it proposes and explains; nothing here is evidence</small></h2>
<div class="card">
{explanation}<p>{calls}, {tokens}, {seconds:.1f} s, {unreadable}</p>
<div class="scroll"><table>
<tr><th>Purpose<th>Prompt tokens<th>Completion tokens<th>Latency<th>Outcome
{rows}</table></div>
{rest}</div>
</section>
"""


def to_html(report: Json, result: Result, written: Written, evidence: Mapping[str, bytes]) -> str:
    """`evidence` is the content of the certificate's folder."""
    graphs = result.left.graph, result.right.graph
    gallery = Gallery({"left": graphs[0], "right": graphs[1]})
    ledger = Ledger(report, gallery, evidence)
    sections = [
        _verdict(report, written, ledger),
        _conversion(report),
        _map(report, graphs, ledger),
        fill(_MODELS, overview=_overview(report, graphs), histogram=_histogram(report)),
        ledger.regions_section(),
        _matches(report, gallery),
        _unmatched(report["unmatched"]),
        _llm(report["llm"]),
        ledger.queries_section(),
        _footer(report),
    ]
    pictures = [fill('<g id="{}">{}</g>', picture.id, Html(picture.svg)) for picture in gallery.pictures]
    left, right = (clip(label, 80) for label in verdict.model_labels(report))
    title = f"{verdict.outcome(report['conclusion']['code']).capitalize()}: {left} vs {right}"
    body = fill(_BODY, sections=sections, pictures=pictures)
    return page(report["generator"], report["stamp"], title, body, script=static("report.js"))


def _verdict(report: Json, written: Written, ledger: Ledger) -> Html:
    conclusion = report["conclusion"]
    outcome, heading = verdict.outcome(conclusion["code"]), [conclusion["label"]]
    if conclusion["code"] not in conclusion["label"].lower():
        heading.append(fill(' <span class="tag {}">{}</span>', outcome, conclusion["code"]))
    subject = fill("<code>{}</code> vs <code>{}</code>", *(clip(label, 120) for label in verdict.model_labels(report)))
    warnings = assumptions = None
    if report["warnings"]:
        count = counted(len(report["warnings"]), "warning")
        warnings = fill('<div class="callout undecided"><b>{}</b>{}</div>\n', count, bullets(report["warnings"]))
    if report["assumptions"]:
        assumptions = fill("<h2>Assumptions</h2>{}", bullets(report["assumptions"]))
    return fill(
        _VERDICT,
        outcome=outcome,
        header=verdict_header(outcome, heading, subject),
        detail=conclusion["detail"],
        warnings=warnings,
        grounds=bullets(verdict.grounds(report)),
        assumptions=assumptions,
        steps=[_step(step) for step in verdict.next_steps(report, written)],
        links=[fill('<a href="{}">{}</a>\n', *entry) for entry in _links(report, written, ledger)],
    )


def _conversion(report: Json) -> Html | None:
    if not report.get("conversion"):
        return None
    from onnxproof.report.conversion_html import conversion_html

    return conversion_html(report["conversion"])


def _step(step: verdict.Step) -> Html:
    if not step.command:
        return fill("<li>{}", step.text)
    return fill('<li>{}<pre class="command">{}</pre>', step.text, passage(step.command, verdict.LONGEST_COMMAND))


def _links(report: Json, written: Written, ledger: Ledger) -> list[tuple[str, str]]:
    links = []
    if ledger.first_problem is not None:
        links.append((f"#region-{ledger.first_problem}", "Go to the first problem"))
    if report["certificate"]:
        queries = "1 query" if ledger.query_count == 1 else f"{ledger.query_count:,} queries"
        links.append((link(f"{report['certificate']}/manifest.json"), f"Certificate ({queries})"))
    if report["witness"]:
        links.append((link(report["witness"]["path"]), "Counterexample (.npz)"))
    if "json" in written.reports:
        links.append((link(written.reports["json"].name), "JSON report"))
    return links


def _map(report: Json, graphs: tuple[Graph, Graph], ledger: Ledger) -> Html:
    found = map_models(report, *graphs)
    left, right = (
        f"{clip(label, 80)}, {counted(len(graph.nodes), 'node')}"
        for label, graph in zip(verdict.model_labels(report), graphs, strict=True)
    )
    top = -20 if any(band.numbered for band in found.bands) else 0
    key = '<span class="{}"><i></i>{} <span class="faint">{:,} → {:,} nodes</span></span>'
    legend = [fill(key, kind, "exact match" if kind == "exact" else kind, *nodes) for kind, *nodes in found.legend]
    bands = [_band(band, ledger) for band in found.bands]
    return fill(_MAP, left=left, right=right, top=top, width=WIDTH + 8, height=96 - top, bands=bands, legend=legend)


def _band(band: Band, ledger: Ledger) -> Html:
    (a, w), (b, v) = band.left, band.right
    title, target, number = f"{band.kind}: {band.nodes[0]} → {band.nodes[1]} nodes", None, None
    if band.region in ledger.places:
        shown, summary = ledger.places[band.region]
        title, target = f"{band.kind}: {summary}", fill(' href="#region-{}"', shown)
    if band.region is not None:
        title = f"Region {band.region}, {title}"
    if band.numbered:
        number = fill('<text x="{:.1f}" y="-6">{}</text>', a + w / 2, band.region)
    flow = Html(f'<path class="flow" d="M{a} 26h{w}L{b + v:.1f} 70H{b}z"/>')
    bars = Html(f'<path d="M{a} 0h{w}v26H{a}zM{b} 70h{v}v26H{b}z"/>')
    return fill('<a class="{}"{}><title>{}</title>{}{}{}</a>\n', band.kind, target, title, flow, bars, number)


def _overview(report: Json, graphs: tuple[Graph, Graph]) -> list[Html]:
    left, right = _facts(report["left_model"], graphs[0]), _facts(report["right_model"], graphs[1])
    return [fill("<tr><th>{}<td>{}<td>{}\n", name, left[name], right[name]) for name in left]


def _facts(model: Json, graph: Graph) -> dict[str, str]:
    return {
        "File": fill("<code>{}</code>", model["path"] or model["name"]),
        "SHA-256": fill('<code title="{}">{}…</code>', model["sha256"], model["sha256"][:16]),
        "Size": f"{counted(model['node_count'], 'node')}, {counted(model['initializer_count'], 'constant')}",
        "Opsets": _opsets(model, graph),
        "Inputs": _ports(model["inputs"]),
        "Outputs": _ports(model["outputs"]),
    }


def _opsets(model: Json, graph: Graph) -> str:
    """onnxruntime declares every domain that it knows, so those without a node are only counted."""
    used = {"ai.onnx", *(node.domain for node in graph.nodes)}
    shown = [f"{domain} {version}" for domain, version in model["opsets"].items() if domain in used]
    others = len(model["opsets"]) - len(shown)
    return ", ".join(shown) + (f" (and {others} more declared)" if others else "")


def _ports(ports: list[Json]) -> Html:
    rows = []
    for port in fitting(ports, _PORT_ROOM):
        kind = port["type"] or ""
        shape = "" if "(" in kind else shape_text(port["shape"])  # A sequence or an optional has no shape of its own.
        rows.append(fill('<div><code>{}</code> <span class="faint type">{}{}</span></div>', port["name"], kind, shape))
    return fill("{}{}", rows, the_rest(len(ports), len(rows)))


def _histogram(report: Json) -> Html:
    left, right = report["left_model"]["op_histogram"], report["right_model"]["op_histogram"]
    operators = [(name, left.get(name, 0), right.get(name, 0)) for name in left | right]
    operators.sort(key=lambda row: (row[1] == row[2], -max(row[1:]), row[0]))
    most = max([1, *left.values(), *right.values()])

    def bar(count: int) -> Html:
        drawn = fill('<i style="width:{:.1f}%"></i>', 100 * count / most) if count else None
        return fill("<td>{:,}<td>{}", count, drawn)

    rows = []
    for name, before, after in fitting(operators, _OPERATOR_ROOM):
        start = Html('<tr class="same">' if before == after else "<tr>")
        label = clip(short_operator(name), 40)
        rows.append(fill('{}<td title="{}">{}{}{}\n', start, name, label, bar(before), bar(after)))
    table = '<table class="histogram">\n<tr><th>Operator<th colspan="2">Left<th colspan="2">Right\n{}</table>\n{}'
    return fill(table, rows, the_rest(len(operators), len(rows)))


def _matches(report: Json, gallery: Gallery) -> Html:
    pairs = report["exact_pairs"]
    body = Html('<p class="faint">None.</p>\n')
    if pairs:
        nodes = (gallery.node("left", pair["left_node_id"]) for pair in pairs)
        operators = (short_operator(node.operator) if node else "" for node in nodes)
        cells = ((operator, *pair.values()) for operator, pair in zip(operators, pairs, strict=True))
        rows = [fill("<tr><td>{}<td>{}<td>{}<td>{}\n", *row) for row in fitting(cells, _PAIR_ROOM, overhead=30)]
        commonest = Counter(pair["match_reason"] for pair in pairs).most_common(6)
        reasons = Html("; ".join(fill("<b>{:,} ×</b> {}", count, clip(reason, 120)) for reason, count in commonest))
        body = fill(_PAIRS, reasons=reasons, rows=rows, rest=the_rest(len(pairs), len(rows)))
    heading = "<h2>Exact matches <small>the same operator on equal inputs: {:,}</small></h2>\n"
    return fill('<section id="matches">\n{}{}</section>\n', fill(heading, len(pairs)), body)


def _unmatched(unmatched: Mapping[str, list[str]]) -> Html | None:
    if not any(unmatched.values()):
        return None
    card = '<div class="card scroll"><b>{}</b> {}{}</div>'
    cards = [fill(card, side.capitalize(), counted(len(ids), "node"), bullets(ids)) for side, ids in unmatched.items()]
    heading = Html("<h2>Unmatched nodes <small>in no exact match and no region</small></h2>")
    return fill('<section id="unmatched">\n{}\n<div class="columns">\n{}\n</div>\n</section>\n', heading, cards)


def _llm(usage: Json) -> Html | None:
    if not (usage["call_count"] or usage["final_explanation"]):
        return None
    explanation, rows = None, []
    if usage["final_explanation"]:
        explanation = fill("<blockquote>{}</blockquote>\n", passage(usage["final_explanation"][:_EXPLANATION_ROOM]))
    for call in fitting(usage["calls"]):
        counts = call["prompt_tokens"], call["completion_tokens"]
        tokens = each("<td>{}", ("not given" if count is None else f"{count:,}" for count in counts))
        row = "<tr><td>{}{}<td>{:.2f} s<td>{}\n"
        rows.append(fill(row, call["purpose"], tokens, call["latency_seconds"], call["outcome"]))
    return fill(
        _LLM,
        explanation=explanation,
        calls=counted(usage["call_count"], "call"),
        tokens=counted(usage["total_tokens"], "token"),
        seconds=usage["total_latency_seconds"],
        unreadable=counted(usage["parse_failures"], "unreadable answer"),
        rows=rows,
        rest=the_rest(usage["call_count"], len(rows)),
    )


def _footer(report: Json) -> Html:
    comparison = report["comparison"]
    line = f"{report['generator']}, method {comparison['method']}"
    if comparison["seconds"]:
        line += "; " + ", ".join(f"{phase} {seconds:.2f} s" for phase, seconds in comparison["seconds"].items())
    options = [
        fill("<dt>{}<dd><code>{}</code>", name, str(value)) for name, value in comparison["configuration"].items()
    ]
    footer = "<footer>\n<p>{}</p>\n<details><summary>Configuration</summary><dl>{}</dl></details>\n</footer>\n"
    return fill(footer, line, options)
