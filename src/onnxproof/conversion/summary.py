"""Turns what was found about a reading into the terms of the right model itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value, is_right
from onnxproof.conversion.causes import mismatch_text
from onnxproof.conversion.weights import Choice
from onnxproof.errors import quote
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.model.places import places
from onnxproof.reading.findings import Constant, Point
from onnxproof.reading.plan import Use
from onnxproof.reading.reading import Reading
from onnxproof.result import Conversion, Difference, ProofDetails, Region, Result, RoundedWeight, RoundingPoint, Witness

_MOST_BLAMED = 12  # Nodes in a region, beyond which no converter beside it is added.


@dataclass(frozen=True)
class Fault:
    text: str
    nodes: Sequence[str]
    difference: Difference | None = None
    left_nodes: Sequence[str] = ()


class Translation:
    """`is_suspect` tells whether the reading has the constants that are expected, and not those that fit."""

    def __init__(self, reading: Reading, choices: Mapping[Use, Choice], *, is_suspect: bool) -> None:
        self.reading, self._choices, self._is_suspect = reading, choices, is_suspect
        self._right = reading.pair.right
        self._nodes = {id: place.node for id, place in places(self._right.graph).items()}
        self._order = {id: place for place, id in enumerate(self._nodes)}
        self._holders: dict[str, str] = {}  # For the id of an inner node that is not unique, a place that has it.
        for id, node in self._nodes.items():
            self._holders.setdefault(node.id, id)
        read = places(reading.model.graph)
        self._read = {id: place.node for id, place in read.items()}
        self._sources = {id: id if id in self._nodes else reading.sources[one.top.id] for id, one in read.items()}
        self._sources |= reading.sources
        self._names: dict[str, list[str]] = {}  # The right values that each value of the reading stands for.
        for name, value in reading.builder.shaped_as.items():
            if isinstance(value, str):
                self._names.setdefault(value, []).append(name)

    def with_clamps(self, clamps: Mapping[str, tuple[float, float]]) -> Translation:
        plan = replace(self.reading.plan, clamps={**self.reading.plan.clamps, **clamps})
        return Translation(Reading(self.reading.pair, plan), self._choices, is_suspect=self._is_suspect)

    def choice(self, constant: Constant) -> Choice | None:
        return next((self._choices[use] for use in constant.uses if use in self._choices), None)

    def exact_name(self, constant: Constant) -> str | None:
        choice = self.choice(constant)
        candidate = choice and ((self._is_suspect and choice.expected) or choice.fitting)
        return candidate.text if candidate else None

    def conversion(self, kernel: Kernel | None) -> Conversion:
        reading = self.reading
        points = tuple(_described(point, self.left_value(point, kernel)) for point in reading.builder.points)
        weights = []
        for constant, found in reading.measures.items():
            if found.worst or found.offence:
                node = constant.nodes[-1] if constant.nodes else ""
                counts = found.clipped, found.raised, found.flushed, found.offences
                errors = found.largest, found.worst, found.relative
                about = constant.name, node, self.exact_name(constant), found.dtype.label, found.size
                weights.append(RoundedWeight(*about, *errors, *counts))
        weights.sort(key=lambda weight: self._order.get(self._holders.get(weight.node_id, ""), -1))
        narrow = {cause.node for cause in reading.discontinuities.narrow.values()}
        return Conversion(points, tuple(weights), len(narrow))

    def left_value(self, point: Point, kernel: Kernel | None) -> str | None:
        name = self.reading.builder.shaped_as.get(point.name) if point.clamp else point.read_as
        held = kernel.scope.get(name) if kernel and isinstance(name, str) else None
        if kernel is None or not isinstance(held, Value):
            return None
        found = kernel.cuts.find(held)
        return None if is_right(found) else found.name

    def _ids(self, ids: Iterable[str]) -> tuple[str, ...]:
        """In the order of the right model."""
        own = (id if id in self._nodes else self._holders.get(id) for id in ids)
        return tuple(sorted({id for id in own if id is not None}, key=self._order.__getitem__))

    def _with_nodes(self, region: Region, ids: Iterable[str]) -> Region:
        ids = self._ids(ids)
        return replace(region, right_node_ids=ids, right_op_chain=tuple(self._nodes[id].op_type for id in ids))

    def region_of(self, fault: Fault, index: int) -> Region:
        left = {node.id: node for node in self.reading.pair.left.graph.nodes if node.id in fault.left_nodes}
        details = ProofDetails(fault.text, difference=fault.difference)
        chain = tuple(node.op_type for node in left.values())
        return self._with_nodes(
            Region(index, "rejected", tuple(left), (), chain, (), None, None, (), details), fault.nodes
        )

    def values_of(self, region: Region) -> list[str]:
        """The reading's values in and around a region of the reading, the last first."""
        nodes = [self._read[id] for id in reversed(region.right_node_ids)]
        names = [name for node in nodes for name in (*node.outputs, *node.inputs)]
        return list(dict.fromkeys([*names, *(boundary.right for boundary in region.boundary_mapping)]))

    def translated(self, result: Result, kernel: Kernel) -> Result:
        sources = self._sources
        pairs = (replace(pair, right_node_id=sources[pair.right_node_id]) for pair in result.exact_pairs)
        return replace(
            result,
            right=self._right,
            regions=tuple(self._region(region, kernel, result.witness) for region in result.regions),
            exact_pairs=tuple(pair for pair in pairs if pair.right_node_id in self._nodes),
            unmatched_right=self._ids(sources[id] for id in result.unmatched_right),
        )

    def _region(self, region: Region, kernel: Kernel, witness: Witness | None) -> Region:
        ids = [self._sources[id] for id in region.right_node_ids]
        if region.status != "proven":
            # The converters that the reading has dropped belong to the place too.
            values = (*self.values_of(region), *at_edges(kernel, region))
            names = {name for value in values for name in self._names.get(value, ())}
            beside = [node for node in self._nodes.values() if not names.isdisjoint(node.outputs)]
            if cause := self._cause(region, ids, beside, kernel, witness):
                details = region.proof_details
                region = replace(region, proof_details=replace(details, reason=cause))
            ids += [node.id for node in beside if node.id not in ids][: max(_MOST_BLAMED - len(set(ids)), 0)]
        return self._with_nodes(region, ids)

    def _cause(
        self, region: Region, ids: list[str], beside: list[Node], kernel: Kernel, witness: Witness | None
    ) -> str:
        """What the converter did wrong in a region of the reading, if it is a usual mistake."""
        builder = self.reading.builder
        for mismatch in builder.mismatches:
            if mismatch.node in ids:
                return mismatch_text(mismatch)
        if region.status != "rejected":
            return ""
        left, right = (
            [op for op in chain if op in ("Relu", "Clip")] for chain in (region.left_op_chain, region.right_op_chain)
        )
        left_nodes = [node for node in self.reading.pair.left.graph.nodes if node.id in region.left_node_ids]
        near = {*ids, *(node.id for node in beside)}
        points = [point for point in builder.points if point.node in near and point.kind == "quantiser"]
        ends = (point for point in points if point.zero in point.dtype.limits and point.node in ids)
        if len(right) > len(left) and (point := next(filter(partial(_cuts_a_sign, kernel, witness), ends), None)):
            end = "lowest" if point.zero == point.dtype.limits[0] else "highest"
            return (
                f"the zero point of {quote(point.node)} is its {end} code, which cuts off a sign that the left keeps. "
                "Calibrate on data that shows both signs, or give quantize_static the extra option "
                "ActivationSymmetric=True"
            )
        if len(left) > len(right):
            lost = f"the left model's {left[0]} is lost"
            entries = {boundary.right for boundary in region.boundary_mapping if boundary.role == "entry"}
            limited = {node.inputs[0] for node in left_nodes if node.op_type in ("Relu", "Clip")}
            free = [one for one in reversed(points) if not one.clamp]
            in_its_place = [one for one in free if self.left_value(one, kernel) in limited]
            if point := next(iter(in_its_place or [one for one in free if one.read_as in entries]), None):
                low, high = _range(point) or (0, 0)
                return (
                    f"{lost}: {quote(point.node)} passes values from {low:.3g} to {high:.3g}, and so cannot replace it"
                )
            return lost
        narrowing = any(node.attributes.get("to") in (DType.FLOAT16, DType.BFLOAT16) for node in left_nodes)
        if own := [
            op for op in region.left_op_chain if op in ("QuantizeLinear", "Round") or (op == "Cast" and narrowing)
        ]:
            if not set(own) & set(region.right_op_chain):
                return f"the left model rounds here, by a {own[0]} of its own, and the right model has dropped that"
        return ""


def at_edges(kernel: Kernel, region: Region) -> list[str]:
    """The reading's values that equal a left one at a region's edge, whether or not the region reads them."""
    edges = {boundary.left for boundary in region.boundary_mapping}
    return [n for n, held in kernel.scope.items() if isinstance(held, Value) and kernel.cuts.find(held).name in edges]


def _cuts_a_sign(kernel: Kernel, witness: Witness | None, point: Point) -> bool:
    """Of a quantiser whose zero point is an end of its range. False if the witness shows that it is idle there."""
    held, execution = kernel.scope.get(point.read_as), Execution(kernel.context)
    if witness is not None and witness.scope == "model" and isinstance(held, Value):
        with suppress(Unknowable, TooLarge), np.errstate(all="ignore"):
            execution.feed(kernel.baseline, witness.arrays)
            values = execution.value(held)
            return bool(np.any(values < 0 if point.zero == point.dtype.limits[0] else values > 0))
    return True


def _range(point: Point) -> tuple[float, float] | None:
    if not point.quantises:
        greatest = float(point.dtype.float_info.max)
        return -greatest, greatest
    if point.step is None or point.zero is None:
        return None
    low, high = point.dtype.limits
    return (low - point.zero) * point.step, (high - point.zero) * point.step


def _described(point: Point, left: str | None) -> RoundingPoint:
    about = point.kind, point.node, point.name, left, point.dtype.label
    return RoundingPoint(*about, point.step, point.zero, _range(point), point.clamp)
