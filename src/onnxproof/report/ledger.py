"""The page's lists of regions and of queries, and which of them get the room."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onnxproof.report.groups import Group, group_regions
from onnxproof.report.markup import LONGEST_PASSAGE, Html, fill, passage, the_rest
from onnxproof.report.pictures import Gallery
from onnxproof.report.region_html import region_html
from onnxproof.report.text import clip

if TYPE_CHECKING:
    from onnxproof.report.document import Json

_REGION_ROOM, _QUERY_ROOM = 1_300_000, 400_000  # Characters. With the other lists, they keep a page under 3 MB.
_MOST_GROUPS = 300  # Kinds of region. Each takes a line on the page, even if there is no room for its regions.
_MOST_REPEATS = 150  # Proven regions after the first of their kind. They add little, and each takes time to draw.
_OPEN_PROBLEMS = 3  # The first groups are unfolded, if they are problems: about one screen each.
_FILTERS = """\
<div class="filters" hidden>
<button data-status="" aria-pressed="true">All {total:,}</button>
{buttons}
<input id="region-search" type="search" placeholder="Operator, node or value" aria-label="Search the regions">
</div>
"""
_GROUP = """\
<details class="group card {status}" data-status="{status}"{open}>
<summary><span class="tag {status}">{status}</span> <span class="title">{count}{left} <b>→</b> {right}</span>{rule}\
</summary>
{bodies}{rest}</details>
"""
_QUERIES = """\
<section id="queries">
<h2>Solver queries <small>each was answered unsat: {shown:,} of the certificate's {total:,}</small></h2>
<details class="card"><summary><span class="title">SMT-LIB text</span></summary>
{queries}</details>
</section>
"""
_QUERY = (
    '<details id="query-{}"><summary><code>{}</code> <span class="faint">{}</span></summary><pre>{}</pre></details>\n'
)


class Ledger:
    """Draws one region of each group, then the other problems, then the other proven regions, while there is room."""

    def __init__(self, report: Json, gallery: Gallery, evidence: Mapping[str, bytes]) -> None:
        self._report = report
        self._groups = group_regions(report["regions"])[:_MOST_GROUPS]
        self.query_count = sum(name.endswith(".smt2") for name in evidence)
        order = _by_priority(self._groups)
        self._queries = _fitting_queries([region for _, region in order], evidence)
        numbers = {name: number for number, name in enumerate(self._queries)}
        self._bodies: list[dict[int, Html]] = [{} for _ in self._groups]
        size = repeats = 0
        for number, region in order:
            bodies = self._bodies[number]
            if bodies and region["status"] == "proven":
                repeats += 1
            if size + gallery.size > _REGION_ROOM or repeats > _MOST_REPEATS:
                break
            bodies[region["index"]] = region_html(region, report, gallery, numbers, unfolded=not bodies)
            size += len(bodies[region["index"]])
        # For each region: the one on the page that shows it or its like, and what they rewrite.
        self.places: dict[int, tuple[int, str]] = {}
        for group, bodies in zip(self._groups, self._bodies, strict=True):
            if bodies:
                summary, first = " → ".join(group.chains(40)), group.first["index"]
                for index in (region["index"] for region in group.regions):
                    self.places[index] = index if index in bodies else first, summary

    @property
    def first_problem(self) -> int | None:
        if self._groups and self._groups[0].status != "proven":
            return int(self._groups[0].first["index"])
        return None

    def regions_section(self) -> Html:
        comparison = self._report["comparison"]
        total = comparison["region_count"]
        body: list[Html | None] = [Html('<p class="faint">None.</p>\n')]
        if self._groups:
            button = '<button class="{0}" data-status="{0}" aria-pressed="false"><i></i>{0} {1:,}</button>'
            buttons = [fill(button, *entry) for entry in comparison["region_status_counts"].items() if entry[1]]
            body = [
                fill(_FILTERS, total=total, buttons=buttons),
                *map(self._group, range(len(self._groups))),
                the_rest(total, sum(len(group.regions) for group in self._groups)),
                Html('<p id="no-region" class="faint" hidden>No region matches.</p>\n'),
            ]
        order = "" if self.first_problem is None else ", problems first"
        heading = fill("<h2>Regions <small>where the graphs differ: {:,}{}</small></h2>", total, order)
        return fill('<section id="regions">\n{}\n{}</section>\n', heading, body)

    def _group(self, number: int) -> Html:
        group, bodies = self._groups[number], self._bodies[number]
        is_open = len(self._groups) == 1 or (number < _OPEN_PROBLEMS and group.status != "proven")
        left, right = group.chains(70)
        return fill(
            _GROUP,
            status=group.status,
            open=" open" if is_open else "",
            count=fill("<b>{:,} ×</b> ", len(group.regions)) if len(group.regions) > 1 else None,
            left=left,
            right=right,
            rule=group.first["rule_id"] and fill(' <span class="tag">{}</span>', group.first["rule_id"]),
            bodies=list(bodies.values()),
            rest=the_rest(len(group.regions), len(bodies)),
        )

    def queries_section(self) -> Html | None:
        if not self._queries:
            return None
        queries = []
        for number, (name, text) in enumerate(self._queries.items()):
            purpose = clip(text.partition("\n")[0][2:], 130) if text.startswith("; ") else ""
            queries.append(fill(_QUERY, number, name, purpose, passage(text)))
        return fill(_QUERIES, shown=len(queries), total=self.query_count, queries=queries)


def _by_priority(groups: list[Group]) -> list[tuple[int, Json]]:
    """Each region with the number of its group. Within one priority, the groups take turns."""
    turns = [(turn, number, region) for number, group in enumerate(groups) for turn, region in enumerate(group.regions)]
    turns.sort(key=lambda entry: (entry[0] > 0, entry[2]["status"] == "proven", entry[0], entry[1]))
    return [(number, region) for _, number, region in turns]


def _fitting_queries(regions: list[Json], evidence: Mapping[str, bytes]) -> dict[str, str]:
    """The text of the regions' queries by name, for as many as there is room."""
    found: dict[str, str] = {}
    room = _QUERY_ROOM
    for region in regions:
        for name in region["proof_details"]["queries"]:
            if name in evidence and name not in found and room > 0:
                found[name] = evidence[name][:LONGEST_PASSAGE].decode(errors="replace")
                if len(evidence[name]) > LONGEST_PASSAGE:
                    found[name] += "\n; … the certificate has the rest"
                room -= len(found[name]) + len(_QUERY)
    return found
