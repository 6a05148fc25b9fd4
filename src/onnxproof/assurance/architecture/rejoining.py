"""Where two models that have parted look alike again. This shapes the report of a discrepancy, never the verdict."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from onnxproof.assurance.architecture.flow import Layer, Value

_FURTHEST = 200  # Layers. It is more than any one block has, and keeps the search after each discrepancy short.
_ALIKE_FOR = 3  # Layers in a row that must look alike. One or two also do by chance, in a repeated block.


@dataclass(frozen=True)
class Rejoined:
    layers: tuple[list[Layer], list[Layer]]  # Those that each side has in between, in running order.
    before: Value
    after: Value


def outline(value: Value) -> Hashable:
    if value.layer is None:
        return value.varies
    weight = value.layer.source(1)
    return value.layer.operator, weight.weight.shape if weight and weight.weight else None


def rejoin(before: Value, after: Value) -> Rejoined | None:
    """None also if the same operators lie in between, so that only their sizes differ."""
    paths = _main_path(before), _main_path(after)
    old, new = (_windows(path) for path in paths)
    candidates = [(old[window], new[window]) for window in old if window in new]
    if not candidates:
        return None
    steps = min(candidates, key=sum)
    gone, come = ([v.layer for v in path[:n] if v.layer][::-1] for path, n in zip(paths, steps, strict=True))
    if [layer.operator for layer in gone] == [layer.operator for layer in come]:
        return None
    return Rejoined((gone, come), paths[0][steps[0]], paths[1][steps[1]])


def _main_path(value: Value) -> list[Value]:
    path = [value]
    while (layer := path[-1].layer) and len(path) < _FURTHEST:
        sources = [operand.value for operand in layer.operands.values() if operand.value.varies]
        if not sources:
            break
        path.append(max(sources, key=lambda source: source.layer.position if source.layer else -1))
    return path


def _windows(path: list[Value]) -> dict[Hashable, int]:
    outlines = [outline(value) for value in path]
    return {tuple(outlines[start : start + _ALIKE_FOR]): start for start in reversed(range(len(path)))}
