"""One side of a region as SVG. Regions that look alike, as in repeated layers, share one drawing."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from onnxproof.model.graph import Attribute, Graph, Node, Weight
from onnxproof.model.places import places
from onnxproof.model.scopes import all_graphs
from onnxproof.report.layout import Box, Point, lay_out
from onnxproof.report.markup import escape
from onnxproof.report.text import clip, short_operator

MOST_NODES = 48  # In one picture. A larger one cannot be read, and its layout takes long.
_MOST_VALUES = 24  # Entries and exits in one picture.
_NOTE_LINES, _NOTE_WIDTH = 3, 34  # What fits in a box. A tooltip has the rest.


class _Shape(NamedTuple):
    kind: str  # The CSS class: "op" or "value".
    title: str
    notes: tuple[str, ...] = ()


_Sketch = tuple[tuple[_Shape, ...], tuple[tuple[int, int], ...]]


class Picture(NamedTuple):
    id: str
    width: int
    height: int
    svg: str  # Every text in it is escaped.


class Gallery:
    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        self._graphs: dict[str, Graph] = {}
        self._nodes: dict[str, dict[str, tuple[int, Node]]] = {}
        for side, graph in graphs.items():
            stored = {name: weight for inner in all_graphs(graph) for name, weight in inner.constants.items()}
            self._graphs[side] = replace(graph, constants={**stored, **graph.constants})
            self._nodes[side] = {id: (at, place.node) for at, (id, place) in enumerate(places(graph).items())}
        self._pictures: dict[_Sketch, Picture] = {}
        self.size = 0  # Characters of SVG so far.

    @property
    def pictures(self) -> list[Picture]:
        return list(self._pictures.values())

    def node(self, side: str, node_id: str) -> Node | None:
        found = self._nodes[side].get(node_id)
        return found and found[1]

    def constants(self, side: str, node_ids: Sequence[str]) -> list[str]:
        nodes = filter(None, (self.node(side, node_id) for node_id in node_ids))
        return [name for node in nodes for name in node.inputs if name in self._graphs[side].constants]

    def draw(
        self, side: str, node_ids: Sequence[str], entries: Mapping[str, str], exits: Mapping[str, str]
    ) -> Picture | None:
        """`entries` and `exits` label values. Of a large region, only the start is drawn, where the sides part."""
        known = self._nodes[side]
        nodes = [node for _, node in sorted(known[name] for name in set(node_ids) if name in known)]
        beyond = {name for node in nodes[MOST_NODES:] for name in node.outputs}
        reached = {name: label for name, label in exits.items() if name not in beyond}
        sketch = _sketch(self._graphs[side], nodes[:MOST_NODES], entries, reached)
        if not sketch[0]:
            return None
        if sketch not in self._pictures:
            self._pictures[sketch] = _paint(f"picture-{len(self._pictures)}", sketch)
            self.size += len(self._pictures[sketch].svg)
        return self._pictures[sketch]


def _sketch(graph: Graph, nodes: list[Node], entries: Mapping[str, str], exits: Mapping[str, str]) -> _Sketch:
    shapes: list[_Shape] = []
    edges: dict[tuple[int, int], None] = {}
    sources: dict[str, int] = {}

    def add(shape: _Shape, reads: Sequence[str]) -> int:
        for name in reads:
            if name not in sources and len(shapes) < MOST_NODES + _MOST_VALUES:
                weight = graph.constants.get(name)
                sources[name] = len(shapes)
                shapes.append(_Shape("value", clip(_constant(weight) if weight else entries.get(name, name), 24)))
        edges.update({(sources[name], len(shapes)): None for name in reads if name in sources})
        shapes.append(shape)
        return len(shapes) - 1

    for node in nodes:
        reads = [name for name in (*node.inputs, *node.captures) if name and name not in graph.constants]
        number = add(_Shape("op", clip(short_operator(node.operator), 36), _notes(node, graph)), reads)
        sources.update(dict.fromkeys(node.outputs, number))
    for name, label in list(exits.items())[:_MOST_VALUES]:
        add(_Shape("value", clip(label, 24)), [name])
    return tuple(shapes), tuple(edges)


def _notes(node: Node, graph: Graph) -> tuple[str, ...]:
    """Its inputs if any is a constant, with a dot for the others; then its attributes."""
    lines = []
    if any(name in graph.constants for name in node.inputs):
        operands = [_constant(graph.constants[name]) if name in graph.constants else "•" for name in node.inputs[:8]]
        lines.append(", ".join(operands))
    settings = [f"{name}={_attribute(value)}" for name, value in sorted(node.attributes.items())]
    for position, setting in enumerate(settings):
        if position and len(lines[-1]) + len(setting) < _NOTE_WIDTH:
            lines[-1] += f" {setting}"
        else:
            lines.append(setting)
    return tuple(clip(line, 200) for line in lines[:20])


def _constant(weight: Weight) -> str:
    if math.prod(weight.shape) > 4 or len(weight.shape) > 1:
        return f"⟨{'×'.join(map(str, weight.shape))}⟩"
    values = ",".join(map(_attribute, weight.read().reshape(-1).tolist()))
    return f"[{values}]" if weight.shape else values


def _attribute(value: Attribute) -> str:
    if isinstance(value, Weight):
        return _constant(value)
    if isinstance(value, Graph):
        return f"graph of {len(value.nodes)}"
    if isinstance(value, tuple):
        return f"[{','.join(map(_attribute, value[:12]))}{',…' if len(value) > 12 else ''}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:80]


def _shown_notes(shape: _Shape) -> list[str]:
    lines = [clip(line, _NOTE_WIDTH) for line in shape.notes[:_NOTE_LINES]]
    return [*lines[:-1], f"{lines[-1]} …"] if len(shape.notes) > _NOTE_LINES else lines


def _size(shape: _Shape) -> Point:
    """From the character widths of report.css's monospace font."""
    notes = _shown_notes(shape)
    if shape.kind == "value":
        return len(shape.title) * 6.7 + 20, 20
    return max([len(shape.title) * 7.3, *(len(line) * 6.1 for line in notes)]) + 20, 26 + 13 * len(notes)


def _paint(name: str, sketch: _Sketch) -> Picture:
    shapes, edges = sketch
    layout = lay_out(tuple(map(_size, shapes)), edges)
    parts = [f'<path class="edge" d="{_route(route)}"/>' for route in layout.routes]
    parts += [_box(shape, box) for shape, box in zip(shapes, layout.boxes, strict=True)]
    return Picture(name, math.ceil(layout.width), math.ceil(layout.height), "".join(parts))


def _route(points: list[Point]) -> str:
    path = f"M{points[0][0]:.0f} {points[0][1]:.0f}"
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += (
            f"V{y1:.0f}" if abs(x0 - x1) < 0.5 else f"C{x0:.0f} {middle:.0f} {x1:.0f} {middle:.0f} {x1:.0f} {y1:.0f}"
        )
    return path + "m-3-5l3 5 3-5"


def _box(shape: _Shape, box: Box) -> str:
    top, notes = box.y - box.height / 2, _shown_notes(shape)
    radius, baseline = (10, 14) if shape.kind == "value" else (5, 17)
    parts = [
        f'<g class="{shape.kind}" transform="translate({box.x:.0f} {top:.0f})">',
        f"<title>{escape(' '.join(shape.notes))}</title>" if tuple(notes) != shape.notes else "",
        f'<rect x="{-box.width / 2:.0f}" width="{box.width:.0f}" height="{box.height:.0f}" rx="{radius}"/>',
        f'<text y="{baseline}">{escape(shape.title)}</text>',
        *(f'<text class="note" y="{31 + 13 * row}">{escape(line)}</text>' for row, line in enumerate(notes)),
    ]
    return "".join(parts) + "</g>"
