"""Chooses the clamp as which each quantiser is read: a first guess, and others where the proof fails under that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import inf, prod

from onnxproof.conversion.limits import carried, ends_of, is_constant
from onnxproof.conversion.places import Places, family
from onnxproof.conversion.summary import Translation, at_edges
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Node
from onnxproof.reading.codes import is_mover, saturates
from onnxproof.reading.findings import Point
from onnxproof.result import Region

Clamps = dict[str, tuple[float, float]]
_LARGEST_FLOAT = 3.4e38  # A limit of a Clip from here on is no limit.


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
    """Also where only the rounding of a narrow scale may be in the way. The reading then says so."""
    return saturates(point, ends, narrow_scale=True)


def other_clamps(translation: Translation, kernel: Kernel, region: Region, *, far: bool = True) -> list[Clamps]:
    """Changes to the plan that may close a region. While there is one, a counterexample may only refute the guess.

    With `far`, a quantiser may also stand for a limit that other nodes have changed on the way to it.
    """
    reading = translation.reading
    nodes = reading.model.graph.nodes
    near = _with_moved(nodes, filter(None, (*translation.values_of(region), *at_edges(kernel, region))))
    points = [point for point in reading.builder.points if point.kind == "quantiser" and point.zero is not None]
    left = [node for node in kernel.left.graph.nodes if node.id in region.left_node_ids]
    if any(is_constant(kernel.baseline.scope.get(node.outputs[0])) for node in left if node.outputs):
        near.update(point.read_as for point in points if reading.builder.is_constant(point.read_as))
    own = {p for p in points if p.read_as in near or reading.builder.shaped_as.get(p.name) in near}
    right = [node for node in nodes if node.id in region.right_node_ids]
    clamped = {reading.builder.shaped_as.get(point.name) for point in points if point.clamp}
    ends = Counter(ends_of(kernel, kernel.baseline.scope, left))
    lacking = ends - Counter(ends_of(kernel, kernel.scope, right))
    dropped = ends - Counter(
        ends_of(kernel, kernel.scope, (node for node in right if clamped.isdisjoint(node.outputs)))
    )
    later = carried(kernel, left, dropped) if far else {}
    changed = [end for listed in later.values() for end in listed if end not in dropped]
    each: Clamps = {}
    for point in points:
        clamp, arriving = None, later.get(translation.left_value(point, kernel) or "", [])
        if point in own:
            shared = [end for other in points if other.read_as == point.read_as for end in other.clamp or ()]
            clamp = _tightest(point, [*lacking, *shared]) or _tightest(point, changed)
            arriving = arriving or [end for node in left[-1:] for end in later.get(node.outputs[0], ())]
        if clamp := clamp or _tightest(point, arriving) or _looser(point, arriving):
            each[point.name] = clamp
    singles = [{name: clamp} for name, clamp in reversed(each.items())]
    return [*singles[:1], each, *singles[1:]] if len(each) > 1 else singles


def without_idle_relus(translation: Translation, regions: Sequence[Region]) -> Clamps:
    """For the quantisers in some regions whose zero end cuts off a sign that their value is known not to have."""
    builder = translation.reading.builder
    nodes = {translation.reading.sources.get(id) for region in regions for id in region.right_node_ids}
    lifted: Clamps = {}
    for point in builder.points:
        if point.clamp and point.node in nodes:
            low, high = point.clamp
            if low == 0 and builder.signs.is_never_negative(point.read_as):
                lifted[point.name] = -inf, high
            elif high == 0 and builder.signs.is_never_positive(point.read_as):
                lifted[point.name] = low, inf
    return lifted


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


def _tightest(point: Point, ends: Sequence[float]) -> tuple[float, float] | None:
    """The narrowest clamp with these ends that the quantiser implies, unless that is the one it has."""
    low, high = own = point.clamp or (-inf, inf)
    low = max([low, *(end for end in ends if _saturates(point, (end, inf)))])
    high = min([high, *(end for end in ends if _saturates(point, (-inf, end)))])
    return None if (low, high) == own else (low, high)


def _looser(point: Point, ends: Sequence[float]) -> tuple[float, float] | None:
    """A limit may have moved outwards on its way, so that the clamp which the quantiser was given is too narrow."""
    low, high = own = point.clamp or (-inf, inf)
    lowest, highest = point.dtype.limits
    low = low if point.zero == lowest else min([low, *ends])
    high = high if point.zero == highest else max([high, *ends])
    return None if (low, high) == own else (low, high)
