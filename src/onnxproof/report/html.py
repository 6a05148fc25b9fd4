"""The report as one page that needs no network, and no script but for its filters.

Each list has a budget of characters, so that the page stays small for any model. The JSON report has the rest.
"""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from onnxproof.errors import counted
from onnxproof.report import text, verdict
from onnxproof.report.groups import Group, group_regions
from onnxproof.report.legend import Legend, reads_alike, two_lines
from onnxproof.report.model_map import WIDTH, map_models
from onnxproof.report.pictures import MOST_NODES, Gallery

if TYPE_CHECKING:
    from onnxproof.model.graph import Graph
    from onnxproof.report.document import Json
    from onnxproof.result import Result, Written

_HERE = Path(__file__).parent
_REGION_ROOM, _PAIR_ROOM, _QUERY_ROOM, _LIST_ROOM = 1_300_000, 500_000, 400_000, 40_000
_LONGEST_QUERY = 12_000
_MOST_GROUPS = 300

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Entry:
    """A group in the ledger, with those of its regions for which there was room."""

    group: Group
    bodies: list[Markup]


def to_html(report: Json, result: Result, written: Written, evidence: Mapping[str, bytes]) -> str:
    """`evidence` is the content of the certificate's folder."""
    gallery = Gallery({"left": result.left.graph, "right": result.right.graph})
    groups = group_regions(report["regions"])
    queries = _queries(groups, evidence)
    entries, drawn = _ledger(groups[:_MOST_GROUPS], gallery, report, queries)
    script = (_HERE / "static" / "report.js").read_text(encoding="utf-8")
    left, right = report["left_model"]["op_histogram"], report["right_model"]["op_histogram"]
    operators = [(name, left.get(name, 0), right.get(name, 0)) for name in left | right]
    pairs = ((pair, gallery.node("left", pair["left_node_id"])) for pair in report["exact_pairs"])
    return (
        environment()
        .get_template("report.html")
        .render(
            report=report,
            outcome=verdict.outcome(report["conclusion"]["code"]),
            labels=verdict.model_labels(report),
            grounds=verdict.grounds(report),
            steps=verdict.next_steps(report, written),
            json_report=written.reports["json"].name if "json" in written.reports else None,
            map=map_models(report, result.left.graph, result.right.graph),
            map_width=WIDTH,
            opsets=[
                _opsets(report["left_model"], result.left.graph),
                _opsets(report["right_model"], result.right.graph),
            ],
            operators=sorted(operators, key=lambda row: (row[1] == row[2], -max(row[1:]), row[0])),
            entries=entries,
            drawn=drawn,
            pictures=[(picture.id, Markup(picture.svg)) for picture in gallery.pictures],
            pairs=_fitting(
                ((node.operator if node else "", *pair.values()) for pair, node in pairs), _PAIR_ROOM, overhead=30
            ),
            reasons=Counter(pair["match_reason"] for pair in report["exact_pairs"]).most_common(6),
            queries=queries,
            query_count=sum(name.endswith(".smt2") for name in evidence),
            style=Markup((_HERE / "static" / "report.css").read_text(encoding="utf-8")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache
def environment() -> Environment:
    """Whatever a template prints is escaped, and its control characters are spelt out."""
    found = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: text.clip(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Folding constants takes longer than it saves in one rendering.
    )
    found.filters.update(
        clip=text.clip,
        counted=counted,
        difference=verdict.difference_text,
        fitting=_fitting,
        number="{:,}".format,
        operator=text.short_operator,
        sentence=text.sentence,
        shape=text.shape_text,
        lines=_lines,
        link=lambda name: "./" + quote(name, errors="surrogateescape"),
    )
    return found


def _lines(passage: str) -> Markup:
    return Markup("\n").join(text.clip(line, _LONGEST_QUERY) for line in passage.expandtabs().splitlines())


def _fitting(items: Iterable[_Item], room: int = _LIST_ROOM, overhead: int = 40) -> list[_Item]:
    kept = []
    for item in items:
        room -= len(Markup.escape(str(item)[:2000])) + overhead
        if room < 0:
            break
        kept.append(item)
    return kept


def _queries(groups: list[Group], evidence: Mapping[str, bytes]) -> dict[str, tuple[int, str]]:
    """A number and the text for those that fit, the first region of each group before any second."""
    found: dict[str, tuple[int, str]] = {}
    room = _QUERY_ROOM
    for _, region in _by_turns(groups):
        for name in region["proof_details"]["queries"]:
            if name in evidence and name not in found and room > 0:
                query = evidence[name][:_LONGEST_QUERY].decode(errors="replace")
                query += "\n; … the certificate has the rest" * (len(evidence[name]) > _LONGEST_QUERY)
                found[name] = len(found), query
                room -= len(Markup.escape(query)) + 150
    return found


def _by_turns(groups: list[Group]) -> list[tuple[int, Json]]:
    """One region of each group, then the other problems, then the other proven ones."""
    turns = [(turn, number, region) for number, group in enumerate(groups) for turn, region in enumerate(group.regions)]
    turns.sort(key=lambda entry: (entry[0] > 0, entry[2]["status"] == "proven", entry[0], entry[1]))
    return [(number, region) for _, number, region in turns]


def _ledger(
    groups: list[Group], gallery: Gallery, report: Json, queries: Mapping[str, tuple[int, str]]
) -> tuple[list[_Entry], dict[int, str]]:
    """The entries, and the title of each region that is on the page."""
    entries = [_Entry(group, []) for group in groups]
    titles = [group.title(40).split(" × ", 1)[-1] for group in groups]
    drawn: dict[int, str] = {}
    size = 0
    for number, region in _by_turns(groups):
        if size + gallery.size > _REGION_ROOM:
            break
        body = (
            environment()
            .get_template("region.html")
            .render(
                _view(region, gallery),
                region=region,
                details=region["proof_details"],
                first=not entries[number].bodies,
                certificate=report["certificate"],
                witness=report["witness"],
                queries=queries,
            )
        )
        entries[number].bodies.append(Markup(body))
        drawn[region["index"]] = titles[number]
        size += len(body)
    return entries, drawn


def _view(region: Json, gallery: Gallery) -> dict[str, Any]:
    constants = (name for side in ("left", "right") for name in gallery.constants(side, region[f"{side}_node_ids"]))
    legend = Legend(region["boundary_mapping"], constants)
    sides = []
    for side in "left", "right":
        node_ids, anchor = region[f"{side}_node_ids"], region[f"{side}_anchor"]
        exits = legend.labels(side, "exit") or ({anchor: anchor} if anchor else {})
        picture = gallery.draw(side, node_ids, legend.labels(side, "entry"), exits)
        chain = text.chain(region[f"{side}_op_chain"], 600)
        sides.append({"name": side, "ids": node_ids, "chain": chain, "picture": picture})
    identities = [text.clip(legend.shorten(line), 2500) for line in region["proof_details"]["identities"][:6]]
    return {
        "legend": legend,
        "sides": sides,
        "identities": map(two_lines, identities),
        "reads_alike": region["status"] != "proven" and any(map(reads_alike, identities)),
        "most_nodes": MOST_NODES,
    }


def _opsets(model: Json, graph: Graph) -> str:
    """onnxruntime declares every domain that it knows, so those without a node are only counted."""
    used = {"ai.onnx", *(node.domain for node in graph.nodes)}
    shown = [f"{domain} {version}" for domain, version in model["opsets"].items() if domain in used]
    others = len(model["opsets"]) - len(shown)
    return ", ".join(shown) + f" (and {others} more declared)" * bool(others)
