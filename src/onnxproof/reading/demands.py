"""What a kernel on codes demands beyond the float operator as which it is read.

The proof shows only that the float operator runs. Outside these conditions onnxruntime refuses the node, crashes, or
computes something else.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.reading.builder import Builder, Real
from onnxproof.reading.findings import SizeCondition, Unread

_MOST_PIXELS = 2**23  # So many bytes have a sum that fits int32.
_WIDEST_RATIO = 256
_ALL = slice(None)


def check_parameters(builder: Builder, node: Node, codes: str, scale: str, zero: str) -> None:
    """Of an operand or the result of a fused operator."""
    # The schemas let a zero point be omitted, but the kernels read it all the same.
    if not zero:
        raise Unread("it lacks a zero point, without which onnxruntime refuses it or crashes")
    if builder.types[codes].label not in ("int8", "uint8"):
        raise Unread("its codes are not bytes")
    if node.domain and builder.float_type(scale) is not DType.FLOAT32:
        raise Unread("its scale is not a float32")
    if node.op_type == "QLinearConcat" and builder.types[codes].label != builder.types[node.outputs[0]].label:
        raise Unread("its codes are of different types")
    if node.op_type == "QLinearWhere" and not builder.initialisers.issuperset((scale, zero)):
        raise Unread("a scale or a zero point is no plain initializer, on which onnxruntime may crash")


def _demand(builder: Builder, node: Node, value: Real, axes: int | slice, least: int, reason: str) -> None:
    builder.conditions.append(SizeCondition(node.id, value, axes, least, None, reason, is_certain=False))


def not_empty(builder: Builder, node: Node, value: Real) -> None:
    _demand(builder, node, value, _ALL, 1, "it treats empty codes otherwise than empty floats")


def check_average(builder: Builder, node: Node, x: Real, y: str, given: Mapping[str, Any], ratio: float) -> None:
    """`x` and `y` have their channels first. `ratio` is that of the input's scale to the result's."""
    # The global kernel, which also takes a window as large as the image, needs ratio / pixels in [2^-32, 256).
    if not 1 / _WIDEST_RATIO <= ratio < _WIDEST_RATIO:
        raise Unread("its two scales are so far apart that onnxruntime may refuse to run it")
    not_empty(builder, node, x)
    not_empty(builder, node, y)
    window = given.get("kernel_shape")
    if window is None:
        reason = "its integer sums must fit int32"
        builder.conditions.append(SizeCondition(node.id, x, slice(2, None), 0, _MOST_PIXELS, reason, is_certain=False))
    elif prod(window) > _MOST_PIXELS:
        raise Unread("the integer sums of its window may not fit int32")
    elif given["count_include_pad"] and builder.opset >= 19 and not given.get("auto_pad", "").startswith("SAME"):
        # From this opset on, AveragePool does not count the part of a window that is beyond the padding.
        pads = given.get("pads", ())
        for axis, extent in enumerate(window):
            least = extent - sum(pads[axis :: len(window)])
            _demand(builder, node, x, 2 + axis, least, "it counts a window in full, even if that is too large")


def check_softmax(builder: Builder, node: Node, x: Real, before: float, after: float) -> None:
    """The kernel multiplies the shares by the whole part of 1 / `after`, which errs by less than a step."""
    if not (before > 0 and 2**-20 < after <= 1):
        raise Unread("onnxruntime computes no Softmax with these scales")
    not_empty(builder, node, x)


def check_choice(builder: Builder, node: Node, x: Real) -> None:
    """Of an operator that moves codes. With none to choose from it gives an end of their type, which is no value."""
    if node.op_type in ("ReduceMax", "ReduceMin"):
        not_empty(builder, node, x)
    gaps, pads = node.attributes.get("dilations"), node.attributes.get("pads")
    if node.op_type == "MaxPool" and isinstance(gaps, tuple):
        # With auto_pad, the size of the image decides the pads, so any axis may have some.
        is_automatic = str(node.attributes.get("auto_pad")).startswith("SAME")
        # Pads are shorter than the window, so one misses the image only if that fits between two of its taps.
        for axis, gap in enumerate(gaps):
            is_padded = is_automatic or (isinstance(pads, tuple) and any(pads[axis :: len(gaps)]))
            if isinstance(gap, int) and gap > 1 and is_padded:
                _demand(builder, node, x, 2 + axis, gap, "a window may hold nothing but padding")
