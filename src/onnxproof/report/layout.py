"""Coordinates for a small acyclic graph, top to bottom, by Sugiyama's layered method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_ACROSS, _DOWN, _BORDER = 14.0, 22.0, 4.0  # Gaps, in pixels.
_SWEEPS = 4  # Passes up and down that pull boxes towards their neighbours. A small picture settles in a few.

Point = tuple[float, float]


@dataclass(eq=False)
class Box:
    width: float
    height: float
    x: float = 0.0  # Of the centre.
    y: float = 0.0
    above: list[Box] = field(default_factory=list, repr=False)
    below: list[Box] = field(default_factory=list, repr=False)


class Layout(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    routes: list[list[Point]]  # For each edge, where it enters and leaves each layer that it touches.


@lru_cache(256)  # Repeated layers differ only in their labels.
def lay_out(sizes: tuple[Point, ...], edges: tuple[tuple[int, int], ...]) -> Layout:
    """`sizes` are (width, height) in topological order: every edge goes from a lower number to a higher one."""
    boxes = [Box(*size) for size in sizes]
    depths = _depths(len(boxes), edges)
    layers: list[list[Box]] = [[] for _ in range(max(depths) + 1)]
    for box, depth in zip(boxes, depths, strict=True):
        layers[depth].append(box)
    lanes: dict[tuple[int, int], Box] = {}  # Long edges from one source share a lane until they part.
    paths = []
    for source, target in edges:
        passed = range(depths[source] + 1, depths[target])
        for depth in passed:
            if (source, depth) not in lanes:
                lanes[source, depth] = Box(0, 0)
                layers[depth].append(lanes[source, depth])
        paths.append([boxes[source], *(lanes[source, depth] for depth in passed), boxes[target]])
        for upper, lower in pairwise(paths[-1]):
            if lower not in upper.below:
                upper.below.append(lower)
                lower.above.append(upper)

    for layer in layers:
        _place(layer, [0.0] * len(layer))
    for _ in range(_SWEEPS):
        for layer in layers[-2::-1]:
            _place(layer, [_middle(box.below, box.x) for box in layer])
        for layer in layers[1:]:
            _place(layer, [_middle(box.above, box.x) for box in layer])

    everything = [box for layer in layers for box in layer]
    shift = _BORDER - min(box.x - box.width / 2 for box in everything)
    top, bands = _BORDER, {}
    for layer in layers:
        height = max(box.height for box in layer)
        for box in layer:
            box.x, box.y, bands[box] = box.x + shift, top + height / 2, height
        top += height + _DOWN
    routes = [[(box.x, box.y + side * bands[box] / 2) for box in path for side in (-1, 1)] for path in paths]
    for path, route in zip(paths, routes, strict=True):
        route[0] = path[0].x, path[0].y + path[0].height / 2
        route[-1] = path[-1].x, path[-1].y - path[-1].height / 2
    return Layout(max(box.x + box.width / 2 for box in everything) + _BORDER, top - _DOWN + _BORDER, boxes, routes)


def _depths(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """By longest path; then each node sinks to just above its first reader, which keeps edges short."""
    depths = [0] * count
    readers: dict[int, list[int]] = {}
    for source, target in sorted(edges):
        depths[target] = max(depths[target], depths[source] + 1)
        readers.setdefault(source, []).append(target)
    for source in sorted(readers, reverse=True):
        depths[source] = min(depths[target] for target in readers[source]) - 1
    return depths


def _middle(neighbours: list[Box], otherwise: float) -> float:
    """A lane counts for little, so that chains of nodes stay straight and long edges bend around them."""
    weights = [1.0 if box.width else 0.05 for box in neighbours]
    return sum(w * box.x for w, box in zip(weights, neighbours, strict=True)) / sum(weights) if weights else otherwise


def _place(layer: list[Box], wishes: list[float]) -> None:
    """As near to the wishes as the boxes' widths allow: weighted isotonic regression, by pooling neighbours."""
    order = sorted(zip(wishes, layer, strict=True), key=lambda entry: (round(entry[0], 3), entry[1].x))
    layer[:] = [box for _, box in order]
    pools: list[tuple[float, float, int]] = []  # Weighted sum of the wished shifts, weight, number of boxes.
    edge = 0.0
    for wish, box in order:
        box.x = edge + box.width / 2
        edge += box.width + _ACROSS
        weight = 1.0 if box.width else 0.05
        total, count = weight * (wish - box.x), 1
        while pools and pools[-1][0] / pools[-1][1] > total / weight:
            earlier = pools.pop()
            total, weight, count = total + earlier[0], weight + earlier[1], count + earlier[2]
        pools.append((total, weight, count))
    shifts = [total / weight for total, weight, count in pools for _ in range(count)]
    for box, shift in zip(layer, shifts, strict=True):
        box.x += shift
