"""Both models as bars, in the left one's order, with a band from each part to what became of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from onnxproof.model.graph import Graph
from onnxproof.model.places import places
from onnxproof.report.document import STATUSES, Json

WIDTH = 1000
KINDS = ("rejected", "unresolved", "structural", "unmatched", "proven", "exact")  # The worst first.
_MOST_BANDS = 500  # Each is then two units wide, the least that can be pointed at.
_THINNEST_PROBLEM = 4.0  # So that one wrong node among thousands can be seen.
_NUMBER_ROOM = 26  # The width of a region's number above the bar.


@dataclass
class _Part:
    kind: str
    region: int | None
    left: int = 0  # Its number of nodes on each side.
    right: int = 0
    position: float | None = None


class Band(NamedTuple):
    kind: str
    region: int | None
    left: tuple[float, float]  # Start and width.
    right: tuple[float, float]
    nodes: tuple[int, int]
    numbered: bool  # It is a problem, and there is room for its number.


class ModelMap(NamedTuple):
    bands: list[Band]  # The worst last, so that it is drawn on top.
    legend: list[tuple[str, int, int]]  # A kind, and its number of nodes on each side.


def map_models(report: Json, left: Graph, right: Graph) -> ModelMap:
    parts = _parts(report, left, right)
    counts: Counter[tuple[str, str]] = Counter()
    for part in parts:
        counts[part.kind, "left"] += part.left
        counts[part.kind, "right"] += part.right
    legend = [(kind, counts[kind, "left"], counts[kind, "right"]) for kind in KINDS]
    bands = _bands(_condense(parts), sum(part.left for part in parts), sum(part.right for part in parts))
    return ModelMap(bands, [row for row in legend if any(row[1:])])


def _parts(report: Json, left: Graph, right: Graph) -> list[_Part]:
    """Regions may overlap. A node counts once, for the worst region that holds it."""
    owners: dict[str, dict[str, _Part]] = {"left": {}, "right": {}}
    for region in sorted(report["regions"], key=lambda region: STATUSES.index(region["status"])):
        part = _Part(region["status"], region["index"])
        for side, owner in owners.items():
            for node_id in region[f"{side}_node_ids"]:
                owner.setdefault(node_id, part)
    for pair in report["exact_pairs"]:
        part = _Part("exact", None)
        for side, owner in owners.items():
            owner.setdefault(pair[f"{side}_node_id"], part)

    parts: dict[int, _Part] = {}
    for position, node_id in enumerate(_shown(left, owners["left"])):
        part = owners["left"].get(node_id) or _Part("unmatched", None)
        part.left, part.position, parts[id(part)] = part.left + 1, position, part
    reached = -1.0
    for node_id in _shown(right, owners["right"]):
        part = owners["right"].get(node_id) or _Part("unmatched", None)
        if part.position is None:
            part.position = reached + 0.5
        else:
            reached = int(part.position) if part.left else reached
        part.right, parts[id(part)] = part.right + 1, part
    return sorted(parts.values(), key=lambda part: part.position or 0)


def _shown(graph: Graph, named: Container[str]) -> list[str]:
    """The nodes of the main graph, and those inner ones that the report names."""
    return [id for id, place in places(graph).items() if place.graph is graph or id in named]


def _condense(parts: list[_Part]) -> list[_Part]:
    """Join runs of one kind; then, for a huge model, neighbours, which take the colour of the worst among them."""
    runs = [_joined(list(run)) for _, run in groupby(parts, key=lambda part: (part.kind, part.region))]
    step = -(-len(runs) // _MOST_BANDS) or 1
    return [_joined(runs[start : start + step]) for start in range(0, len(runs), step)]


def _joined(parts: list[_Part]) -> _Part:
    if len(parts) == 1:
        return parts[0]
    worst = min(parts, key=lambda part: KINDS.index(part.kind))
    return _Part(worst.kind, worst.region, sum(part.left for part in parts), sum(part.right for part in parts))


def _bands(parts: list[_Part], left_count: int, right_count: int) -> list[Band]:
    """Both bars have one scale, so the shorter shows how much the optimizer removed."""
    scale = WIDTH / max(left_count, right_count, 1)
    left, right = (WIDTH - left_count * scale) / 2, (WIDTH - right_count * scale) / 2
    placed = []
    for part in parts:
        placed.append((part, left, right))
        left, right = left + part.left * scale, right + part.right * scale
    bands: list[Band] = []
    numbers: list[float] = []
    for part, left, right in sorted(placed, key=lambda entry: KINDS.index(entry[0].kind)):
        problem = part.region is not None and part.kind != "proven"
        middle = left + part.left * scale / 2
        numbered = problem and all(abs(middle - other) >= _NUMBER_ROOM for other in numbers)
        if numbered:
            numbers.append(middle)
        least = _THINNEST_PROBLEM if problem else 0.0
        spans = _span(left, part.left * scale, least), _span(right, part.right * scale, least)
        bands.append(Band(part.kind, part.region, *spans, (part.left, part.right), numbered))
    return bands[::-1]


def _span(start: float, width: float, least: float) -> tuple[float, float]:
    return round(start - max(least - width, 0) / 2, 1), round(max(width, least), 1)
