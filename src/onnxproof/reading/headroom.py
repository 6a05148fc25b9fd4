"""Finds the constants that are rounded, and then put into a narrow float in which they may overflow.

The reading has their exact value, which may fit where the rounded one does not.
"""

from __future__ import annotations

from collections.abc import Container, Iterator

from onnxproof.algebra.elements import holds_all_of
from onnxproof.errors import quote
from onnxproof.reading.allowance import largest_of
from onnxproof.reading.codes import Codes
from onnxproof.reading.findings import Breach, Unread
from onnxproof.reading.flow import CONVERTERS, Flow, first_output

_HEADROOM = 2  # A rounding adds at most a quarter of the largest magnitude, so this leaves room for three.


def near_overflow(flow: Flow, rounded: Container[str]) -> Iterator[Breach]:
    """`rounded` has the right values that follow from a rounded constant."""
    builder = flow.builder
    for node in (node for node in flow.steps if node.op_type in CONVERTERS):
        name, result = node.inputs[0], first_output(node)
        source, target = builder.float_type(name), builder.float_type(result)
        if target is None or target.bits >= 32 or (source and holds_all_of(target, source)):
            continue
        # A stored tensor is measured as the model decodes it, so it needs no room.
        constant = flow.constant(name) if source else flow.constant(result)
        if isinstance(constant, str) and (name in rounded or isinstance(builder.held.get(name), Codes)):
            try:
                fits = _HEADROOM * largest_of(builder.value_of(constant)) <= float(target.float_info.max)
            except Unread:
                fits = False
            if not fits:
                text = f"{quote(node.id)} puts a rounded constant into {target.label}, in which it may overflow"
                yield Breach("overflow", (node.id,), text, is_certain=False)
