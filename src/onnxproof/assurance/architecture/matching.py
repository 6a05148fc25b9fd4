"""Walks two models back from their outputs in step, and notes wherever they part. Names play no part in it.

If nothing is noted, both apply the same operators in the same way, and only the stored tensors in `uses` can differ.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

from onnxproof.assurance.architecture import attributes
from onnxproof.assurance.architecture.flow import Flow, Layer, Operand, Slot, Value, upstream
from onnxproof.assurance.architecture.rejoining import outline, rejoin
from onnxproof.assurance.architecture.roles import OPTIONAL_BIAS, Role, Roles
from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.tensors import is_uniform, type_text
from onnxproof.errors import quote


@dataclass(frozen=True)
class Place:
    """An operand of a pair of layers; or an output of both models, which has no layers."""

    before: Layer | None
    after: Layer | None
    slot: Slot

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(layer.id for layer in (self.before, self.after) if layer))

    def __str__(self) -> str:
        if self.before is None:
            return f"the output {quote(str(self.slot))}"
        return f"{f'input {self.slot}' if isinstance(self.slot, int) else self.slot} of {title(self.before)}"


@dataclass(frozen=True, eq=False)
class Use:
    """Stored tensors of one type and shape in the same place. An optional bias may be missing on one side."""

    place: Place
    before: Operand | None
    after: Operand | None
    role: Role | None


def title(layer: Layer) -> str:
    return f"{layer.operator} {quote(layer.id)}"


class Matching:
    def __init__(self, before: Flow, after: Flow, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        """`inputs` and `outputs` lead from the reference's names to the trained model's."""
        self.discrepancies: list[Discrepancy] = []
        self.tolerated: list[str] = []
        self.uses: list[Use] = []
        self.roles = Roles(before), Roles(after)
        self.partners: dict[Layer, Layer] = {}  # In both directions.
        self._inputs = inputs
        self.pairs: set[tuple[Layer, Layer]] = set()
        self._followed: set[tuple[Layer, Layer, Role | None]] = set()
        self._waiting: list[tuple[int, int, Place, Value, Value, Role | None]] = []
        self._skipped: set[tuple[str, ...]] = set()
        self._serial = count()
        for old, new in outputs.items():
            self._meet(Place(None, None, old), before.outputs[old], after.outputs[new], None)
        while self._waiting:
            self._results(*heapq.heappop(self._waiting)[2:])
        self._unused(before, after)
        self.discrepancies.reverse()
        self.uses.sort(key=lambda use: use.place.before.position if use.place.before else len(before.layers))

    def _note(self, kind: str, message: str, nodes: tuple[str, ...]) -> None:
        self.discrepancies.append(Discrepancy(kind, message, nodes))

    def _rewired(self, place: Place, old: Value | None, new: Value | None) -> None:
        message = f"{place} was {_origin(old)} and is {_origin(new)}"
        if _origin(old) == _origin(new):
            message = f"{place} is {_origin(old)} in both models, but that name now stands for another layer"
        self._note("connection", message, place.nodes)

    def _meet(self, place: Place, before: Operand, after: Operand, role: Role | None) -> None:
        old, new = before.value, after.value
        if not (old.weight and new.weight):
            self._enqueue(place, old, new, role)
        elif (old.weight.dtype, old.weight.shape) != (new.weight.dtype, new.weight.shape):
            sizes = f"was {type_text(old.weight)} and is {type_text(new.weight)}"
            self._note("shape", f"{quote(before.name)}, {place}, {sizes}", place.nodes)
        elif new.overridable and not old.overridable:
            self._note("interface", f"{quote(after.name)} is now an input, so a caller can replace it", place.nodes)
        elif role is None or role.is_read:
            fits = role and role.fits(old.weight)
            self.uses.append(Use(place, before, after, role if fits else None))

    def _enqueue(self, place: Place, old: Value, new: Value, role: Role | None) -> None:
        # Later layers first: a wire that leads to the wrong layer then finds the right pair already made.
        depth = sum(value.layer.position if value.layer else -1 for value in (old, new))
        heapq.heappush(self._waiting, (-depth, next(self._serial), place, old, new, role))

    def _results(self, place: Place, old: Value, new: Value, role: Role | None) -> None:
        first, second = old.layer, new.layer
        if first is None and second is None:
            if old.weight or new.weight or self._inputs.get(old.name) != new.name:
                self._rewired(place, old, new)
        elif first and second and (first, second) in self.pairs:
            self._follow(place, old, new, role)
        elif first in self.partners or second in self.partners:
            if first and second and second not in self.partners and self._were_merged(first, second):
                both = listed([self.partners[first].id, second.id])
                self.tolerated.append(f"{title(first)} stands for {both}, whose weights were equal before training")
                self._follow(place, old, new, role)
            else:
                self._rewired(place, old, new)
        elif outline(old) == outline(new) or not self._skip(place, old, new):
            if first and second and first.operator == second.operator:
                self._follow(place, old, new, role)
            else:
                self._rewired(place, old, new)

    def _skip(self, place: Place, old: Value, new: Value) -> bool:
        """Notes the layers that only one side has, and goes on behind them."""
        found = rejoin(old, new)
        if found is None:
            return False
        gone, come = (", ".join(map(title, some[:6])) + (", ..." if len(some) > 6 else "") for some in found.layers)
        change = f"removed: {gone}" if gone else f"added: {come}"
        if gone and come:
            change = f"{gone} became {come}"
        ids = tuple(dict.fromkeys(layer.id for layers in found.layers for layer in layers))
        if ids not in self._skipped:  # Several layers may read the one that changed.
            self._skipped.add(ids)
            self._note("layers", f"{change}, before {place}", ids)
        self._enqueue(place, found.before, found.after, None)
        return True

    def _follow(self, place: Place, old: Value, new: Value, role: Role | None) -> None:
        first, second = old.layer, new.layer
        assert first and second
        if old.slot != new.slot:
            self._rewired(place, old, new)
        is_new = (first, second) not in self.pairs
        if is_new:
            self.pairs.add((first, second))
            for difference in attributes.differences(first.node, second.node):
                self._note("attribute", f"{title(first)}: {difference}", Place(first, second, 0).nodes)
        if first.varies or second.varies:  # What is computed from constants is shared at an exporter's will.
            self.partners.setdefault(first, second)
            self.partners.setdefault(second, first)
            role = None
        if (first, second, role) not in self._followed:
            self._followed.add((first, second, role))
            for slot in {**first.operands, **second.operands}:
                self._operands(Place(first, second, slot), role)

    def _operands(self, place: Place, inherited: Role | None) -> None:
        first, second, slot = place.before, place.after, place.slot
        assert first and second
        before, after = first.operands.get(slot), second.operands.get(slot)
        roles = self.roles[0].of(first, slot, inherited), self.roles[1].of(second, slot, inherited)
        if before and after:
            self._meet(place, before, after, roles[0] if roles[1] else None)
            return
        present, role = (before, roles[0]) if before else (after, roles[1])
        bias = present.value.weight if present and not present.value.overridable else None
        is_bias = bias and role and role.fits(bias) and OPTIONAL_BIAS.get(first.operator) == slot
        # Exporters leave out a bias of zeros. Training makes one appear, but brings none back to exactly zero.
        if is_bias and bias and (after or not bias.read().any()):
            self.uses.append(Use(place, before, after, role))
        else:
            self._rewired(place, first.source(slot), second.source(slot))

    def _were_merged(self, merged: Layer, second: Layer) -> bool:
        """Whether an exporter may have taken `second` for an earlier partner, while their weights were all 0 or 1."""
        waiting, seen, has_parameters = [(merged, self.partners[merged], second)], set(), False
        while waiting:
            original, one, other = triple = waiting.pop()
            if one is other or triple in seen:
                continue
            seen.add(triple)
            if not original.operator == one.operator == other.operator:
                return False
            for slot, operand in original.operands.items():
                value, left, right = operand.value, one.source(slot), other.source(slot)
                if self.roles[0].of(original, slot):
                    stored = [v.weight for v in upstream([value]) if v.weight and v.weight.dtype.is_float]
                    has_parameters = True
                    if not all(map(is_uniform, stored)):
                        return False
                elif value.varies and left is not right:
                    if not (value.layer and left and left.layer and right and right.layer):
                        return False
                    waiting.append((value.layer, left.layer, right.layer))
        return has_parameters

    def _unused(self, before: Flow, after: Flow) -> None:
        unused = before.unused_layers(), after.unused_layers()
        old, new = (Counter(layer.operator for layer in layers) for layers in unused)
        for layers, surplus, change in ((unused[0], old - new, "removed"), (unused[1], new - old, "added")):
            for operator, number in surplus.items():
                ids = tuple(layer.id for layer in layers if layer.operator == operator)
                subject = f"{number} {operator} that no output depends on {'was' if number == 1 else 'were'} {change}"
                self._note("layers", f"{subject}: {'among ' * (len(ids) > number)}{listed(ids)}", ids)


def _origin(value: Value | None) -> str:
    if value is None:
        return "absent"
    if value.layer is None:
        return f"the {'stored tensor' if value.weight else 'input'} {quote(value.name)}"
    slot = "the result" if value.slot == 0 else f"output {value.slot}" if isinstance(value.slot, int) else value.slot
    return f"{slot} of {title(value.layer)}"
