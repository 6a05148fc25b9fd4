"""The rule on rounded exponents.

A negative base has a power only for a whole exponent, and its sign turns on whether that is even.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from onnxproof.algebra.elements import holds_all_of
from onnxproof.model.graph import Node
from onnxproof.reading.builder import Stored
from onnxproof.reading.findings import Constant, Unread
from onnxproof.reading.flow import Flow

_SAME_ELEMENTS = {
    *("Identity", "Reshape", "Squeeze", "Unsqueeze", "Expand"),
    *("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"),
}


@dataclass(frozen=True)
class Exponents:
    flow: Flow
    constants: Mapping[str, Sequence[Constant]]  # The rounded ones. A shared tensor has one for each reading.
    rounded: Container[str]

    def is_harmless(self, power: Node) -> bool:
        """Of a Pow whose exponent is rounded."""
        if self._is_never_negative(power.inputs[0]):
            return True
        # Any reading of the tensor may be the one that arrives here, so each has to pass.
        readings = self._copied(power.inputs[1])
        return bool(readings) and all(map(_keeps_whole_numbers, readings))

    def _copied(self, name: str) -> Sequence[Constant]:
        """The readings of the tensor whose elements a value holds, if nothing else has rounded or changed them."""
        flow = self.flow
        while writers := flow.writers.get(name):
            node = writers[0]
            # What leaves a subgraph may have several sources, and a point rounds what no constant has measured.
            if not node.id or name in flow.points or name in flow.builder.plan.kept:
                return ()
            if name in self.constants:
                # It was measured from an exact operand. And a rounded attribute is the result only if it is a filling.
                is_whole_result = node.op_type in (*_SAME_ELEMENTS, "ConstantOfShape")
                is_first = not any(operand in self.rounded for operand in flow.inputs(node))
                return self.constants[name] if is_whole_result and is_first else ()
            if not self._keeps_elements(node):
                return ()
            name = node.inputs[0]
        return () if name in flow.points else self.constants.get(name, ())

    def _keeps_elements(self, node: Node) -> bool:
        builder = self.flow.builder
        if node.op_type not in _SAME_ELEMENTS or any(one.node == node.id for one in builder.mismatches):
            return False
        if isinstance(builder.held.get(node.outputs[0]), Stored):  # It is measured as this node gives it.
            return True
        # A second rounding may make a whole number of what the first has moved.
        source, target = builder.float_type(node.inputs[0]), builder.float_type(node.outputs[0])
        return source is None or (target is not None and holds_all_of(target, source))

    def _is_never_negative(self, name: str) -> bool:
        builder = self.flow.builder
        held = builder.held.get(name, name)
        with suppress(Unread):
            return (
                isinstance(held, str | Stored)
                and builder.is_constant(held)
                and bool(np.all(builder.value_of(held) >= 0))
            )
        return False


def _keeps_whole_numbers(constant: Constant) -> bool:
    exact, stored = constant.exact(), constant.numbers().decoded().astype(np.float32)
    return bool(np.all(np.where((np.rint(exact) == exact) | (np.rint(stored) == stored), exact == stored, True)))
