"""Chooses the clamp as which each quantiser is read: a first guess, and others where the proof fails under that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import inf, prod

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value
from onnxproof.conversion.places import Places, family
from onnxproof.conversion.summary import Translation, at_edges
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Node, Weight
from onnxproof.reading.codes import is_mover
from onnxproof.reading.findings import Point
from onnxproof.result import Region

Clamps = dict[str, tuple[float, float]]
_LARGEST_FLOAT = 3.4e38  # A limit of a Clip from here on is no limit.
_FIXED_LIMITS = {"Relu": (0.0,), "HardSigmoid": (0.0, 1.0), "HardSwish": (0.0, 1.0, 6.0)}
_ARITHMETIC: dict[str, np.ufunc] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_LIMITING = {"Clip", "Min", "Max", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def _limits(places: Places, node: Node) -> tuple[float, float] | None:
    """Of a Relu or a Clip."""
    if node.op_type == "Relu":
        return 0.0, inf
    if node.op_type != "Clip":
        return None
    ends = []
    for slot, attribute, default in ((1, "min", -inf), (2, "max", inf)):
        name = node.inputs[slot] if slot < len(node.inputs) else ""
        while (source := places.producers.get(name)) and name and source.op_type in ("Cast", "Identity"):
            name = source.inputs[0]
        if name and (name not in places.weights or prod(places.weights[name].shape) != 1):
            return None
        end = float(places.weights[name].read().item()) if name else float(str(node.attributes.get(attribute, default)))
        ends.append(default if abs(end) >= _LARGEST_FLOAT or end != end else end)
    return ends[0], ends[1]


def first_clamps(left: Places, right: Places, points: list[Point]) -> Clamps:
    """A quantiser takes over the limits of a left Clip that the right model lacks. A Relu needs no choice."""

    def labels(places: Places, name: str) -> tuple[Hashable, Hashable]:
        source, _ = places.origin(name)
        return ("place", places.anchored.get(name)), (places.latest.get(name), source and family(source))

    def shifts(places: Places, name: str) -> int:
        return sum(
            node.op_type in ("BatchNormalization", "Add", "Sub", "Mul", "Div") for node in places.origin(name)[1]
        )

    at: dict[Hashable, list[Point]] = {}
    for point in points:
        if point.kind == "quantiser" and point.zero is not None:
            for label in labels(right, point.read_as):
                at.setdefault(label, []).append(point)
    retained = Counter(
        label for node in right.nodes if node.op_type == "Clip" for label in labels(right, node.inputs[0])
    )
    clamps: Clamps = {}
    for node in left.nodes:
        ends = _limits(left, node) if node.op_type == "Clip" else None
        label = (
            next((one for one in labels(left, node.inputs[0]) if one in at or one in retained), None) if ends else None
        )
        if ends is None or label is None:
            continue
        if retained[label] > 0:
            retained[label] -= 1
            continue
        most = shifts(left, node.inputs[0])
        able = [p for p in at.get(label, ()) if _saturates(p, ends) and shifts(right, p.read_as) <= most]
        if able := [point for point in able if point.name not in clamps]:
            point = max(able, key=lambda one: shifts(right, one.read_as))
            forced = point.clamp or (-inf, inf)
            clamps[point.name] = max(ends[0], forced[0]), min(ends[1], forced[1])
    return clamps


def _saturates(point: Point, ends: tuple[float, float]) -> bool:
    with np.errstate(all="ignore"):
        low, high = np.rint(np.array(ends, np.float32) / np.float32(point.step or 0)) + (point.zero or 0)
    return bool(low <= point.dtype.limits[0] and high >= point.dtype.limits[1])


def other_clamps(translation: Translation, kernel: Kernel, region: Region) -> list[Clamps]:
    """Changes to the plan that may close a region. While there is one, a counterexample may only refute the guess."""
    reading = translation.reading
    nodes = reading.model.graph.nodes
    near = _with_moved(nodes, filter(None, (*translation.values_of(region), *at_edges(kernel, region))))
    points = [point for point in reading.builder.points if point.kind == "quantiser" and point.zero is not None]
    left = [node for node in kernel.left.graph.nodes if node.id in region.left_node_ids]
    if any(_is_constant(kernel.baseline.scope.get(node.outputs[0])) for node in left if node.outputs):
        near.update(point.read_as for point in points if reading.builder.is_constant(point.read_as))
    own = [p for p in points if p.read_as in near or reading.builder.shaped_as.get(p.name) in near]
    lacking = Counter(_ends(kernel, kernel.baseline.scope, left))
    lacking -= Counter(_ends(kernel, kernel.scope, (node for node in nodes if node.id in region.right_node_ids)))
    each: Clamps = {}
    for point in own:
        shared = [end for other in points if other.read_as == point.read_as for end in other.clamp or ()]
        if clamp := _tightest(point, [*lacking, *shared]) or _tightest(point, [*_carried(kernel, left, lacking)]):
            each[point.name] = clamp
    singles = [{name: clamp} for name, clamp in reversed(each.items())]
    return [*singles[:1], each, *singles[1:]] if len(each) > 1 else singles


def _with_moved(nodes: Sequence[Node], names: Iterable[str]) -> set[str]:
    """A clamp may stand on either side of a node that only moves or picks elements."""
    found, movers = set(names), [node for node in nodes if is_mover(node)]
    for node in movers:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    for node in reversed(movers):
        if not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return found


def _ends(kernel: Kernel, scope: Mapping[str, Value | Weight], nodes: Iterable[Node]) -> Iterator[float]:
    """The numbers at which nodes limit a value, however they are computed."""
    for node in nodes:
        yield from _FIXED_LIMITS.get(node.op_type, ())
        if node.op_type not in _LIMITING:
            continue
        yield from (number for number in node.attributes.values() if isinstance(number, float))
        numbers = (_number(kernel, scope.get(name)) for name in node.inputs)
        yield from (number for number in numbers if number is not None)


def _is_constant(held: Value | Weight | None) -> bool:
    return isinstance(held, Weight) or (isinstance(held, Value) and held.is_constant)


def _number(kernel: Kernel, held: Value | Weight | None) -> float | None:
    """The one number that a constant holds."""
    if held is not None and _is_constant(held):
        with suppress(Unknowable, TooLarge):
            array = held.read() if isinstance(held, Weight) else Execution(kernel.context).value(held)
            if (numbers := np.unique(np.asarray(array, np.float32))).size == 1:
                return float(numbers[0])
    return None


def _carried(kernel: Kernel, left: Sequence[Node], lacking: Collection[float]) -> Iterator[float]:
    """What the limits that the right model lacks become in the arithmetic with numbers that follows them."""
    scope = kernel.baseline.scope
    limits = {node.outputs[0]: [end for end in _ends(kernel, scope, [node]) if end in lacking] for node in left}
    for node in kernel.left.graph.nodes:
        if node.operator in _ARITHMETIC and any(map(limits.get, node.inputs)):
            numbers = (
                [_number(kernel, scope.get(name))] if not limits.get(name) else limits[name] for name in node.inputs
            )
            pairs = [pair for pair in product(*numbers) if None not in pair]
            with np.errstate(all="ignore"):
                limits[node.outputs[0]] = [float(_ARITHMETIC[node.operator](*pair, dtype=np.float32)) for pair in pairs]
            yield from limits[node.outputs[0]]


def _tightest(point: Point, ends: Sequence[float]) -> tuple[float, float] | None:
    """The narrowest clamp with these ends that the quantiser implies, unless that is the one it has."""
    low, high = own = point.clamp or (-inf, inf)
    low = max([low, *(end for end in ends if _saturates(point, (end, inf)))])
    high = min([high, *(end for end in ends if _saturates(point, (-inf, end)))])
    return None if (low, high) == own else (low, high)
