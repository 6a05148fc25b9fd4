"""The page's section on a conversion: a plot of the weights' error, the worst weights, and the rounding points."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import TYPE_CHECKING

from onnxproof.errors import counted
from onnxproof.report import conversion as rows
from onnxproof.report.markup import Html, bullets, each, fill, fitting, the_rest
from onnxproof.report.text import clip

if TYPE_CHECKING:
    from onnxproof.report.document import Json

_WIDTH, _HEIGHT, _MARGIN = 1000, 150, 60
_MOST_BARS = 400  # Beyond this, one bar stands for several neighbours, and shows the worst.
_MOST_DECADES = 6
_IN_VIEW = 8  # Rows of the worst weights. The rest are folded away.
_TABLE_ROOM = 150_000
_SECTION = """\
<section id="conversion">
<h2>Conversion <small>all that the right model rounds</small></h2>
<div class="card">
{overview}{plot}</div>
{tables}</section>
"""


def conversion_html(conversion: Json) -> Html:
    weights = [rows.weight_row(weight) for weight in rows.worst_first(conversion)]
    points = [rows.point_row(point) for point in conversion["points"]]
    tables = [
        _table("The worst weights", rows.WEIGHT_COLUMNS, weights[:_IN_VIEW], is_open=True),
        _table(counted(len(weights[_IN_VIEW:]), "other rounded constant"), rows.WEIGHT_COLUMNS, weights[_IN_VIEW:]),
        _table(counted(len(points), "rounding point"), rows.POINT_COLUMNS, points),
    ]
    overview = bullets([line[:1].upper() + line[1:] for line in rows.overview(conversion)])
    return fill(_SECTION, overview=overview, plot=_plot(conversion["weights"]), tables=tables)


def _table(title: str, columns: Sequence[str], body: list[list[str]], *, is_open: bool = False) -> Html | None:
    if not body:
        return None
    shown = [fill("<tr>{}\n", each("<td>{}", (clip(cell, 90) for cell in row))) for row in fitting(body, _TABLE_ROOM)]
    return fill(
        '<details class="card"{}><summary><span class="title">{}</span></summary>\n'
        '<div class="scroll"><table>\n<tr>{}\n{}</table></div>\n{}</details>\n',
        " open" if is_open else "",
        title,
        each("<th>{}", columns),
        shown,
        the_rest(len(body), len(shown)),
    )


def _plot(weights: list[Json]) -> Html | None:
    """A bar for each tensor, from the inputs to the outputs, on a logarithmic scale."""
    tensors = [one for one in weights if one["relative_error"] and (one["elements"] > 1 or one["beyond_allowance"])]
    if not tensors:
        return None
    group = ceil(len(tensors) / _MOST_BARS)
    groups = (tensors[start : start + group] for start in range(0, len(tensors), group))
    bars = [max(some, key=lambda one: (bool(one["beyond_allowance"]), one["relative_error"])) for some in groups]
    logarithms = [log10(one["relative_error"]) for one in bars]
    top = ceil(max(logarithms))
    bottom = max(floor(min(logarithms) - 0.2), top - _MOST_DECADES)

    def height(logarithm: float) -> float:
        return max(_HEIGHT * (logarithm - bottom) / (top - bottom), 1)

    parts = []
    for decade in range(bottom, top + 1):
        y = _HEIGHT - height(decade)
        line = '<path d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}">{4}</text>\n'
        parts.append(fill(line, _MARGIN, y, _WIDTH, _MARGIN - 6, f"{100 * 10.0**decade:g}%"))
    pitch = min((_WIDTH - _MARGIN) / len(bars), 40)
    for place, (weight, logarithm) in enumerate(zip(bars, logarithms, strict=True)):
        title = f"{clip(weight['name'], 90)} ({weight['type']}): {rows.share(weight['relative_error'])}"
        kind = "rejected" if weight["beyond_allowance"] else "faithful"
        x, tall = _MARGIN + (place + 0.1) * pitch, height(logarithm)
        bar = '<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>\n'
        parts.append(fill(bar, kind, x, _HEIGHT - tall, 0.8 * pitch, tall, title))
    return fill(
        '<svg class="errors" role="img" aria-label="The error of each weight" viewBox="0 -10 {} {}">\n{}</svg>\n'
        '<p class="faint">Each tensor\'s error, as a share of its norm, from the first layer to the last.</p>\n',
        _WIDTH,
        _HEIGHT + 20,
        parts,
    )
