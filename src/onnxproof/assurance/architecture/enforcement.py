"""Holds the stored tensors of a matched pair to the policy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.assurance.architecture.flow import Flow
from onnxproof.assurance.architecture.matching import Use
from onnxproof.assurance.architecture.naming import Names, is_generated
from onnxproof.assurance.architecture.policy import Pin, Policy
from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.tensors import Change, difference_text, differing, measure, type_text, zeros_like
from onnxproof.errors import InputError, counted, quote
from onnxproof.model.graph import Weight

EXPORT_UNFOLDED = (
    "export without folding: torch.onnx.export(..., do_constant_folding=False), or optimize=False with dynamo"
)


@dataclass(frozen=True)
class Parameter:
    """A tensor that training may change, or could if the policy did not freeze it."""

    use: Use
    role: str
    frozen: bool
    change: Change


def name_of(use: Use) -> str:
    operand = use.before or use.after
    assert operand
    return operand.name


def tensors_of(use: Use) -> tuple[Weight, Weight]:
    """A missing bias is one of zeros."""
    old, new = (operand.value.weight if operand else None for operand in (use.before, use.after))
    present = old or new
    assert present
    return old or zeros_like(present), new or zeros_like(present)


class Enforcement:
    def __init__(self, policy: Policy, reference: Flow, uses: list[Use]) -> None:
        self.discrepancies: list[Discrepancy] = []
        self.parameters: list[Parameter] = []
        self.warnings: list[str] = []
        self._policy, self._reference, self._names = policy, reference, Names(reference, uses)
        for key, patterns in (("frozen", policy.frozen), ("trainable", policy.trainable)):
            for pattern in patterns:
                if not self._names.matching(pattern):
                    raise self._unknown(f"{policy.label}: {key}", pattern)
        frozen = {use for pattern in policy.frozen for use in self._names.protected(pattern)}
        allowed = {use for pattern in policy.trainable for use in self._allowed(pattern)}
        for use in uses:
            role = use.role.name if use.role else "by policy" if use in allowed else None
            self._check(use, role, use in frozen)
        for pin in policy.pinned:
            self.discrepancies += self._check_pin(pin)
        self.discrepancies += self._names.swapped()
        self.discrepancies += self._names.tied()
        self.warnings += self._names.untied()
        self._warn()

    def _unknown(self, where: str, name: str) -> InputError:
        import difflib

        known = sorted(self._names.known)
        close = difflib.get_close_matches(name, known, 1, 0.8)
        advice = [f"did you mean {quote(close[0])}?"] if close else []
        if any(map(is_generated, known)):
            advice.append(f"folding renames weights, so if this one was folded, {EXPORT_UNFOLDED}")
        return InputError("; ".join([f"{where}: {quote(name)} matches no constant of the reference", *advice]))

    def _allowed(self, pattern: str) -> list[Use]:
        """Sizes, axes and indices are not weights, whatever a glob happens to match."""
        uses = self._names.all_uses(self._names.matching(pattern))
        dtypes = [tensors_of(use)[0].dtype for use in uses]
        allowed = [
            use
            for use, dtype in zip(uses, dtypes, strict=True)
            if dtype.is_float or (dtype.is_integral and dtype.bits < 64)
        ]
        if uses and not allowed:
            raise InputError(f"{self._policy.label}: trainable: {quote(pattern)} matches only sizes, indices or flags")
        return allowed

    def _check(self, use: Use, role: str | None, frozen: bool) -> None:
        old, new = tensors_of(use)
        subject = f"{quote(name_of(use))}, {use.place},"
        if role is not None:
            self.parameters.append(Parameter(use, role, frozen, measure(old, new)))
            if frozen and self.parameters[-1].change.elements:
                difference = difference_text(old.read(), new.read())
                advice = _cause(use, old.read(), new.read())
                self._note("frozen", f"{subject} is frozen, but changed: {difference}{advice}", use)
        elif old.digest != new.digest:
            advice = "; if it is learned, list it as trainable in a policy" if old.dtype.is_float and old.shape else ""
            self._note(
                "constant", f"{subject} is not trainable: {difference_text(old.read(), new.read())}{advice}", use
            )

    def _note(self, kind: str, message: str, use: Use) -> None:
        self.discrepancies.append(Discrepancy(kind, message, use.place.nodes))

    def _check_pin(self, pin: Pin) -> Iterator[Discrepancy]:
        name, weight, uses = self._pinned(pin)
        wanted = _expected(pin, name, weight)
        subject = f"{quote(name)} is pinned at {list(pin.indices)} of axis {pin.axis}"
        original = np.take(weight.read(), pin.indices, pin.axis)
        if differing(wanted, original).any():
            difference = difference_text(wanted, original) + (_cause(uses[0], wanted, original) if uses else "")
            yield Discrepancy("pinned", f"{subject}, but the reference itself lacks the policy's values: {difference}")
        if not uses:
            yield Discrepancy("pinned", f"{subject}, but no tensor of the trained model could be paired with it")
        for use in uses:
            old, new = tensors_of(use)
            if old.shape != weight.shape:
                continue  # Another tensor, which took this name in training. The one that had it is among the uses.
            found = np.take(new.read(), pin.indices, pin.axis)
            if differing(wanted, found).any():
                advice = _cause(use, wanted, found) or _moved(pin, wanted, new.read())
                message = f"{subject}, but that slice changed: {difference_text(wanted, found)}{advice}"
                yield Discrepancy("pinned", message, use.place.nodes)

    def _pinned(self, pin: Pin) -> tuple[str, Weight, list[Use]]:
        if pin.initializer is not None:
            name = pin.initializer
            read = (operand for layer in self._reference.layers for operand in layer.operands.values())
            weight = next((o.value.weight for o in read if o.value.weight and name in o.names()), None)
            if weight is None:
                raise self._unknown(pin.where, name)
            return name, weight, self._names.protected(name)
        layer = next((layer for layer in self._reference.layers if layer.id == pin.node), None)
        if layer is None:
            raise InputError(f"{pin.where}: the reference has no node {quote(pin.node or '')}")
        operand = layer.operands.get(-1 if pin.input is None else pin.input)
        if operand is None or operand.value.weight is None:
            stored = [str(slot) for slot, operand in layer.operands.items() if operand.value.weight]
            advice = f"those are at {', '.join(stored)}" if stored else "name the initializer that it is computed from"
            raise InputError(f"{pin.where}: input {pin.input} of {quote(layer.id)} is not a stored tensor; {advice}")
        uses = [use for use in self._names.uses if use.place.before is layer and use.place.slot == pin.input]
        return operand.name, operand.value.weight, uses

    def _warn(self) -> None:
        changed = [parameter for parameter in self.parameters if parameter.change.elements]
        if diverged := [name_of(p.use) for p in changed if not np.isfinite(p.change.largest)]:
            self.warnings.append(f"training left NaN or infinity in {listed(diverged)}")
        nameless = [name_of(p.use) for p in changed if not p.frozen and is_generated(name_of(p.use))]
        if self._policy.frozen and nameless:
            self.warnings.append(
                f"{counted(len(nameless), 'changed weight')} ({listed(nameless, 2)}) got names from the exporter, "
                f"so `frozen` cannot match them by their own; to be sure, {EXPORT_UNFOLDED}"
            )
        if self.parameters and not changed:
            self.warnings.append("no weight changed: is this the trained model?")


def _expected(pin: Pin, name: str, weight: Weight) -> NDArray[Any]:
    """The pinned slice: the policy's values, rounded to the tensor's type, or else the reference's."""
    subject = f"{quote(name)}, which is {type_text(weight)}"
    if not -len(weight.shape) <= pin.axis < len(weight.shape):
        raise InputError(f"{pin.where}: there is no axis {pin.axis} in {subject}")
    for index in pin.indices:
        if not -weight.shape[pin.axis] <= index < weight.shape[pin.axis]:
            raise InputError(f"{pin.where}: there is no index {index} on axis {pin.axis} of {subject}")
    original = np.take(weight.read(), pin.indices, pin.axis)
    if pin.values is None:
        return original
    values = np.array(pin.values)
    if values.shape != (original.size,) and values.squeeze().shape != original.squeeze().shape:
        shapes = f"'values' has the shape {list(values.shape)}, but the slice has {list(original.shape)}"
        raise InputError(f"{pin.where}: {shapes}; give that, or a flat list of {original.size:,} numbers")
    with np.errstate(all="ignore"):
        stored = values.astype(original.dtype) if weight.dtype.is_numeric and values.dtype != object else None
    if stored is None or not (np.isfinite(stored) if weight.dtype.is_float else stored == values).all():
        raise InputError(f"{pin.where}: 'values' holds a number that does not fit {subject}")
    return stored.reshape(original.shape)


def _cause(use: Use, old: NDArray[Any], new: NDArray[Any]) -> str:
    """Folded BatchNorm and weight decay both scale a filter, though its gradient is held at zero."""
    layer = use.place.before
    if layer is None or old.ndim < 2 or old[0].size < 2 or old.dtype.kind != "f":
        return ""
    first, second = (array.reshape(len(array), -1).astype(np.float64) for array in (old, new))
    with np.errstate(all="ignore"):
        factors = (first * second).sum(1) / (first * first).sum(1)
        if not np.allclose(first * factors[:, None], second, rtol=32 * np.finfo(old.dtype).eps, atol=0):
            return ""
    factor = f"; each filter is a multiple of what it was (the first by {factors[0]:.6g})"
    decay = "weight decay does this even where the gradient is zero, so restore the values after each step"
    if any(reader.operator == "BatchNormalization" for reader in layer.readers):
        return f"{factor}: {decay}"
    folded = f"{factor}, as when a BatchNorm is folded into the weight: {EXPORT_UNFOLDED}"
    return f"{folded}. Or else {decay}" if (factors < 1).all() else folded


def _moved(pin: Pin, wanted: NDArray[Any], trained: NDArray[Any]) -> str:
    first = np.take(wanted, 0, pin.axis)
    for index, candidate in enumerate(np.moveaxis(trained, pin.axis, 0)):
        if first.any() and index != pin.indices[0] % trained.shape[pin.axis] and np.array_equal(candidate, first):
            return f"; what was at index {pin.indices[0]} is now at index {index}"
    return ""
