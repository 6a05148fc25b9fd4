"""The choices that a certificate makes about how the right model is read. None of them is believed."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onnxproof.algebra.functions import ROUNDED_TYPES
from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType
from onnxproof.reading.recipes import Recipe

Use = tuple[str, str]  # The first output of a node, and the position of an input or the name of an attribute.
FLOATS = {dtype.label: dtype for dtype in ROUNDED_TYPES}


@dataclass(frozen=True)
class Plan:
    """A node is named by its first output."""

    wide: DType = DType.FLOAT32  # The left model's float type.
    # The type in which a Cast's result or a subgraph's port is read. None reads a Cast as the identity.
    types: Mapping[str, DType | None] = field(default_factory=dict)
    kept: frozenset[str] = frozenset()  # Quantised nodes that keep their meaning, as partners of the left's own.
    clamps: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    exact: Mapping[Use, Recipe] = field(default_factory=dict)  # The value that each use of a constant rounds.

    def to_json(self) -> dict[str, Any]:
        return {
            "wide": self.wide.label,
            "types": {name: dtype.label if dtype else None for name, dtype in sorted(self.types.items())},
            "kept": sorted(self.kept),
            "clamps": {name: [repr(end) for end in ends] for name, ends in sorted(self.clamps.items())},
            "exact": [[*use, self.exact[use]] for use in sorted(self.exact)],
        }

    @classmethod
    def from_json(cls, data: Any) -> Plan:
        try:
            plan = cls(
                FLOATS[data["wide"]],
                {name: None if label is None else FLOATS[label] for name, label in data["types"].items()},
                frozenset(map(str, data["kept"])),
                {name: (float(low), float(high)) for name, (low, high) in data["clamps"].items()},
                {(str(name), str(slot)): recipe for name, slot, recipe in data["exact"]},
            )
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as cause:
            raise Refused(f"the field 'faithful' is malformed ({type(cause).__name__}: {cause})") from None
        if any(math.isnan(end) for ends in plan.clamps.values() for end in ends):
            raise Refused("the field 'faithful' is malformed (a clamp is not a number)")
        return plan
