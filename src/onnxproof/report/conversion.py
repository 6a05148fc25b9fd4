"""What a converted model rounds, in words and in rows that every format shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report.text import markdown

if TYPE_CHECKING:
    from onnxproof.report.document import Json

WEIGHT_COLUMNS = ("Constant", "Rounds", "Type", "Error", "Worst element", "Largest", "Remarks")
POINT_COLUMNS = ("Node", "Kind", "Left value", "Type", "Step", "Range", "Read as")
_WORST_LISTED = 10


def overview(conversion: Json) -> list[str]:
    weights, points, lines = conversion["weights"], conversion["points"], []
    if weights:
        types = ", ".join(f"{count:,} {label}" for label, count in Counter(one["type"] for one in weights).items())
        worst = worst_first(conversion)[0]
        lines.append(f"constants: {types}; the worst, {worst['name']}, is off by {share(worst['relative_error'])}")
    if points:
        kinds = Counter(f"{point['type']} {point['kind']}" for point in points)
        lines.append("values: " + ", ".join(counted(count, kind) for kind, count in kinds.items()))
    if conversion["narrow_nodes"]:
        lines.append(f"arithmetic: {counted(conversion['narrow_nodes'], 'node')} in a narrower float type")
    return lines


def share(fraction: float | None) -> str:
    return f"{100 * (fraction or 0):.2g}%" if (fraction or 0) < 0.995 else f"{100 * (fraction or 0):,.0f}%"


def worst_first(conversion: Json) -> list[Json]:
    """An epsilon that is raised is off by many times itself, and says little, so single numbers come last."""

    def rank(weight: Json) -> tuple[bool, bool, float]:
        return not weight["beyond_allowance"], weight["elements"] == 1, -(weight["relative_error"] or 0)

    return sorted(conversion["weights"], key=rank)


def weight_row(weight: Json) -> list[str]:
    counts = ((weight[key], key.replace("_", " ")) for key in ("beyond_allowance", "clipped", "raised", "flushed"))
    remarks = ", ".join(f"{count:,} {label}" for count, label in counts if count)
    numbers = share(weight["relative_error"]), _number(weight["worst_error"]), _number(weight["largest"])
    return [weight["name"], weight["exact"] or "its own float", weight["type"], *numbers, remarks]


def point_row(point: Json) -> list[str]:
    clamp = f"a clamp to {_interval(point['clamp'])}" if point["clamp"] else "exact"
    held = _interval(point["range"]) if point["range"] else "from the data" if "dynamic" in point["kind"] else ""
    step = "" if point["step"] is None else _number(point["step"])
    left = point["left_value"] or "none"
    return [point["node_id"] or point["value"], point["kind"], left, point["type"], step, held, clamp]


def _number(value: float | None) -> str:
    return "inf" if value is None else f"{value:.3g}"


def _interval(ends: list[float | None]) -> str:
    return f"[{'-inf' if ends[0] is None else f'{ends[0]:.5g}'}, {'inf' if ends[1] is None else f'{ends[1]:.5g}'}]"


def tables(conversion: Json | None) -> Iterator[tuple[str, list[str]]]:
    """A title and the lines of a Markdown table, for the worst weights and for the points."""
    if conversion is None:
        return
    weights, points = worst_first(conversion), conversion["points"]
    for title, columns, rows in (
        (
            f"The worst of {counted(len(weights), 'rounded constant')}",
            WEIGHT_COLUMNS,
            map(weight_row, weights[:_WORST_LISTED]),
        ),
        (counted(len(points), "rounding point"), POINT_COLUMNS, map(point_row, points)),
    ):
        if lines := [f"| {' | '.join(markdown(cell, 80) for cell in row)} |" for row in rows]:
            yield title, [f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *lines]
