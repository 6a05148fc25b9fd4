"""One region on the page: both subgraphs, the algebra, and the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report.legend import Legend, reads_alike, two_lines
from onnxproof.report.markup import Html, and_more, fill, link, passage
from onnxproof.report.pictures import MOST_NODES, Gallery
from onnxproof.report.text import chain, clip, sentence
from onnxproof.report.verdict import difference_text

if TYPE_CHECKING:
    from onnxproof.report.document import Json

_SIDES = ("left", "right")
# How many of each a region shows, so that it fits a screen or two. The rest is counted.
_IDENTITIES, _CONDITIONS, _ROUNDINGS, _EDGES, _NODE_IDS, _QUERIES = 6, 8, 8, 24, 40, 16
_REGION = """\
<details class="region" id="region-{index}"{open}>
<summary><b>Region {index}</b> <code>{anchor}</code></summary>
{callout}<div class="sides">
{figures}</div>
<dl>
{facts}</dl>
</details>
"""
_PICTURE = (
    '<svg role="img" aria-label="{side} subgraph" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    '<use href="#{id}"/></svg>'
)
_ROUNDING = "<div><code>{}</code> ({}) stands for <code>{}</code>, off by {:.3g} units of roundoff ({:.3g})</div>"

Facts = Iterator[tuple[str, object]]  # A term of the list, and what `fill` shows for it.


def region_html(region: Json, report: Json, gallery: Gallery, queries: Mapping[str, int], *, unfolded: bool) -> Html:
    """`queries` numbers those whose text is on the page."""
    constants = (name for side in _SIDES for name in gallery.constants(side, region[f"{side}_node_ids"]))
    legend = Legend(region["boundary_mapping"], constants)
    facts = [*_algebra(region, legend), *_standing(region), *_boundary(legend), *_nodes(region)]
    facts += _evidence(region, report["certificate"], queries)
    return fill(
        _REGION,
        index=region["index"],
        open=" open" if unfolded else "",
        anchor=clip(region["left_anchor"] or region["right_anchor"] or "", 100),
        callout=_callout(region, report["witness"]),
        figures=[_figure(region, side, gallery, legend) for side in _SIDES],
        facts=[fill('<dt>{}<dd class="queries">{}\n' if f[0] == "Queries" else "<dt>{}<dd>{}\n", *f) for f in facts],
    )


def _callout(region: Json, witness: Json | None) -> Html | None:
    details, lines = region["proof_details"], []
    if details["reason"]:
        lines.append(fill("<p>{}</p>", sentence(details["reason"])))
    if details["difference"]:
        lines.append(fill("<p><b>First difference:</b> <code>{}</code></p>", difference_text(details["difference"])))
    if not lines:
        return None
    if witness and region["status"] == "rejected":
        scope = "an input of the whole model" if witness["scope"] == "model" else "values at a region's entries"
        line = '<p><b>Counterexample:</b> <a href="{}">{}</a>, {}</p>'
        lines.append(fill(line, link(witness["path"]), witness["path"], scope))
    return fill('<div class="callout">{}</div>\n', lines)


def _figure(region: Json, side: str, gallery: Gallery, legend: Legend) -> Html:
    node_ids, anchor = region[f"{side}_node_ids"], region[f"{side}_anchor"]
    exits = legend.labels(side, "exit") or ({anchor: anchor} if anchor else {})
    caption, content = counted(len(node_ids), "node"), None
    if len(node_ids) > MOST_NODES:
        caption += f", the first {MOST_NODES} drawn"
    if picture := gallery.draw(side, node_ids, legend.labels(side, "entry"), exits):
        content = fill(_PICTURE, side=side, width=picture.width, height=picture.height, id=picture.id)
    elif not node_ids:
        content = Html('<p class="faint">This side needs no node for it.</p>')
    return fill("<figure><figcaption><b>{}</b> {}</figcaption>\n{}</figure>\n", side.capitalize(), caption, content)


def _algebra(region: Json, legend: Legend) -> Facts:
    details = region["proof_details"]
    if details["identities"]:
        identities = [clip(legend.shorten(line), 2500) for line in details["identities"][:_IDENTITIES]]
        parts: list[object] = [fill('<div class="formula">{}</div>', passage(two_lines(line))) for line in identities]
        parts.append(and_more(details["identities"], _IDENTITIES))
        if region["status"] != "proven" and any(map(reads_alike, identities)):
            note = "The sides read alike here, but each name stands for that model's own value."
            parts.append(fill('<div class="faint">{}</div>', note))
        yield {"proven": "Identity", "rejected": "Does not hold"}.get(region["status"], "To be shown"), parts
    if conditions := details["side_conditions"]:
        shown = [fill("<div><code>{}</code></div>", clip(legend.shorten(c), 300)) for c in conditions[:_CONDITIONS]]
        yield "Side conditions", [shown, and_more(conditions, _CONDITIONS)]
    if roundings := details["roundings"]:
        shown = [_rounding(rounding, legend) for rounding in roundings[:_ROUNDINGS]]
        yield "Rounding", [shown, and_more(roundings, _ROUNDINGS)]


def _rounding(rounding: Json, legend: Legend) -> Html:
    constant, exact = clip(legend.label(rounding["constant"]), 100), clip(legend.shorten(rounding["expression"]), 400)
    return fill(_ROUNDING, constant, rounding["side"], exact, rounding["deviation"] or 0, rounding["absolute"] or 0)


def _standing(region: Json) -> Facts:
    if region["proof_details"]["relative"]:
        yield "Relative", "It takes an earlier region as given, and that one is not proven."
    if region["proof_details"]["unrolled"]:
        yield "Unrolled", "Expanded to scalars at these fixed sizes."
    if check := region["cross_check"]:
        style = "tag rejected" if check["outcome"] == "conflict" else "tag"
        yield "Cross-check", fill('<span class="{}">{}</span> {}', style, check["outcome"], clip(check["detail"], 500))


def _boundary(legend: Legend) -> Facts:
    """Comes after the algebra, since the legend lists only the constants that a formula has mentioned."""
    if legend.boundary:
        yield "Boundary", [[_edge(edge) for edge in legend.boundary[:_EDGES]], and_more(legend.boundary, _EDGES)]
    if legend.constants:
        row = '<div><span class="tag">{}</span> <code>{}</code></div>'
        yield "Constants", [fill(row, label, clip(name, 120)) for name, label in legend.constants.items()]


def _edge(edge: Json) -> Html:
    parts = [fill('<span class="faint">{}</span> ', edge["role"])]
    if edge["label"] != edge["left"]:
        parts.append(fill('<span class="tag">{}</span> ', edge["label"]))
    parts.append(fill("<code>{}</code>", clip(edge["left"] or edge["right"], 120)))
    if edge["left"] and edge["right"] and edge["right"] != edge["left"]:
        parts.append(fill(" ↔ <code>{}</code>", clip(edge["right"], 120)))
    if edge["layout"]:
        parts.append(fill(", as <code>{}</code>", clip(edge["layout"], 200)))
    return fill("<div>{}</div>", parts)


def _nodes(region: Json) -> Facts:
    yield "Operators", fill("{} <b>→</b> {}", *(chain(region[f"{side}_op_chain"], 600) for side in _SIDES))
    for side in _SIDES:
        if ids := region[f"{side}_node_ids"]:
            names = passage(", ".join(clip(name, 80) for name in ids[:_NODE_IDS]))
            yield f"{side.capitalize()} nodes", fill("<code>{}</code>{}", names, and_more(ids, _NODE_IDS))
    if region["left_anchor"] or region["right_anchor"]:
        left, right = (clip(region[f"{side}_anchor"] or "none", 120) for side in _SIDES)
        source = region["source"]
        if region["confidence"] is not None:
            source += f", confidence {region['confidence']:.2f}"
        yield "Anchor", fill("<code>{}</code> ↔ <code>{}</code>, by {}", left, right, source)


def _evidence(region: Json, certificate: str | None, on_page: Mapping[str, int]) -> Facts:
    def query(name: str) -> Html:
        if name in on_page:
            return fill('<a href="#query-{}">{}</a> ', on_page[name], name)
        if certificate:
            return fill('<a href="{}">{}</a> ', link(f"{certificate}/{name}"), name)
        return fill("<code>{}</code> ", name)

    if names := region["proof_details"]["queries"]:
        yield "Queries", [[query(name) for name in names[:_QUERIES]], and_more(names, _QUERIES)]
    elif reason := region["proof_details"].get("without_query"):
        yield "Evidence", f"No query: {reason}."
