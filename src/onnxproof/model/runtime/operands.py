"""What onnxruntime's kernels refuse when they run, whatever the sizes and values of their inputs."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np

from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Shape
from onnxproof.model.runtime.facts import Operand

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_SCALED = ("QLinearConv", "QLinearMatMul", "com.microsoft.QLinearConv")
_VECTOR, _SINGLE, _NOT_SCALAR, _IMAGE = (1,), (0, 1), range(1, 2**63), range(3, 2**63)
_SKIP_NORMS = ("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")

# The ranks that each input may have, by its position.
_RANKS: dict[str, Mapping[int, Container[int]]] = {
    **{f"Reduce{name}": {1: _VECTOR} for name in _REDUCTIONS},
    **{f"Global{name}Pool": {0: _IMAGE} for name in ("Average", "Lp", "Max")},
    **{name: {1: _VECTOR} for name in ("Reshape", "Split", "Squeeze")},
    **{name: {0: _NOT_SCALAR, 1: _SINGLE} for name in ("CumProd", "CumSum")},
    **{name: {2: _VECTOR} for name in ("Conv", "ConvTranspose", "com.microsoft.FusedConv")},
    **{name: {1: (3,), 2: (3,), 3: (2,), 4: _VECTOR, 5: (3,)} for name in ("GRU", "LSTM", "RNN")},
    **{name: {0: (2, 3), 1: (2, 3), 2: _VECTOR, 3: _VECTOR, 4: _VECTOR} for name in _SKIP_NORMS},
    "Clip": {1: _SINGLE, 2: _SINGLE},
    "Gemm": {2: (0, 1, 2)},
    "InstanceNormalization": {0: _IMAGE, 1: _VECTOR, 2: _VECTOR},
    "LRN": {0: (4,)},
    "Pad": {3: _VECTOR},
    "QLinearConv": {4: _SINGLE, 5: _SINGLE},
    "Slice": {0: _NOT_SCALAR, 1: _VECTOR, 2: _VECTOR, 3: _VECTOR, 4: _VECTOR},
    "Trilu": {1: _SINGLE},
    "Unsqueeze": {1: _SINGLE},
    "com.microsoft.BiasGelu": {0: _NOT_SCALAR, 1: _VECTOR},
    "com.microsoft.FastGelu": {0: _NOT_SCALAR, 1: _VECTOR},
    "com.microsoft.GroupQueryAttention": {5: _NOT_SCALAR, 6: _SINGLE},
}


def refused_operands(node: Node, attributes: Mapping[str, Any], operands: Sequence[Operand | None]) -> Iterator[str]:
    """Each text goes on from the name of the operator."""
    operator = node.operator
    shapes = {slot: x.type.shape for slot, x in enumerate(operands) if x and x.type.shape is not None}
    # For float16, it is expanded into standard operators, which take any rank.
    is_expanded = node.op_type == "FastGelu" and operands[0] is not None and operands[0].type.label == "float16"
    for slot, allowed in () if is_expanded else _RANKS.get(operator, {}).items():
        if slot in shapes and len(shapes[slot]) not in allowed:
            yield f"allows no rank {len(shapes[slot])} for input {slot}"
    if operator in _SCALED and not all(_may_be_single(shapes.get(slot, ())) for slot in (1, 2, 6, 7)):
        yield "needs one scale and one zero point for its input, and for its output"
    if operator in ("Concat", "Max", "Mean", "Min", "Sum", "Einsum", "SequenceConstruct"):
        if node.omitted_inputs or None in operands:
            yield "has a gap in its list of inputs"
    elif operator in ("Squeeze", "MaxUnpool"):
        if node.omitted_inputs:
            yield "lists its last input as omitted, and its kernel reads it all the same"
    elif operator == "MeanVarianceNormalization":
        if attributes.get("axes") == ():
            yield "needs at least one axis"
    elif operator == "Gelu":
        if attributes["approximate"] not in ("none", "tanh"):
            yield "has no such approximation"
    elif operator == "Mod":
        is_float = "float" in ((operands[0] and operands[0].type.label) or "")
        if is_float and not attributes["fmod"] and node.opset < 28:
            yield "needs 'fmod' for floats"
    elif operator == "BatchNormalization":
        if attributes.get("training_mode") and not all(node.outputs):
            yield "has a gap in its list of outputs"
    elif operator == "Split":
        if not all(node.outputs):
            yield "has a gap in its list of outputs"
    elif operator in ("ScatterElements", "ScatterND"):
        label = operands[0] and operands[0].type.label
        if label in ("float16", "bfloat16") and attributes.get("reduction") in ("add", "mul"):
            yield f"has no such reduction for {label}"
    elif operator == "com.microsoft.GroupQueryAttention":
        if sum(map(bool, node.outputs[1:3])) == 1:
            yield "gives both 'present_key' and 'present_value', or neither"


def is_misinferred(node: Node, operands: Sequence[Operand | None]) -> bool:
    """Whether the kernel is known to give another shape than ONNX's inference."""
    if node.operator == "Slice" and len(operands) == 5:
        ends, steps = (x and x.constant for x in operands[2::2])
        pairs = zip(ends.read().flat, steps.read().flat, strict=False) if ends and steps else ()
        return any(int(end) in (2**31 - 1, 2**63 - 1) and step < 0 for end, step in pairs)
    if node.operator == "Attention" and any(node.outputs[3:]):  # Inference takes an unknown number of keys for 0.
        return not all(isinstance(size, int) for x in operands if x for size in x.type.shape or [None])
    if node.op_type.endswith("Pool") and node.attributes.get("ceil_mode") and (node.domain or node.opset < 22):
        return _has_window_beyond_image(node, operands[0].type.shape if operands[0] else None)
    if node.operator == "Squeeze":  # The kernel takes an empty list for all axes, and inference for none.
        listed = operands[1].type.shape if len(operands) > 1 and operands[1] else None
        return listed == (0,) or node.attributes.get("axes") == ()
    if node.operator == "Unsqueeze" and node.opset < 11:  # Inference of that opset passes over a negative axis.
        axes = node.attributes.get("axes")
        return isinstance(axes, tuple) and any(isinstance(axis, int) and axis < 0 for axis in axes)
    if node.operator == "Expand":  # Inference hands on a negative size as it is.
        target = operands[1] and operands[1].constant
        return target is not None and bool(np.any(target.read() < 0))
    if node.operator in ("com.microsoft.Attention", "com.microsoft.QAttention"):  # It takes an unknown length for 0.
        return not all(isinstance(size, int) for bias in operands[2:3] if bias for size in bias.type.shape or ())
    if node.operator == "PRelu":  # The kernel broadcasts the input to the slope as well.
        x, slope = (operand.type.shape if operand else None for operand in operands)
        aligned = zip((*reversed(x or ()), *[0] * len(slope or ())), reversed(slope or ()), strict=False)
        return x is not None and any(own == 0 or (own == 1 and other != 1) for own, other in aligned)
    if node.operator in ("Resize", "Upsample"):  # The kernel rounds a size times its scale to float32 first.
        stored = [x.constant for x in operands[1:] if x and x.constant and x.constant.dtype is DType.FLOAT32]
        sizes = [size for size in (operands[0] and operands[0].type.shape) or () if isinstance(size, int)]
        products = (size * float(scale) for weight in stored for scale in weight.read().flat for size in sizes)
        return any(abs(product) < 2**24 and int(product) != int(np.float32(product)) for product in products)
    return node.attributes.get("noop_with_empty_axes", 0) not in (0, 1)


def _has_window_beyond_image(node: Node, shape: Shape) -> bool:
    """Inference counts a last window that starts beyond the image, and the kernel does not."""
    given: Mapping[str, Any] = node.attributes
    kernel = given.get("kernel_shape", ())
    count = len(kernel)
    strides, dilations = (given.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = given.get("pads") or (0,) * 2 * count
    axes = zip((shape or ())[2:], kernel, strides, dilations, pads, pads[count:], strict=False)
    return any(
        ceil((size + before + after - (taps - 1) * dilation - 1) / stride) * stride >= size + before
        for size, taps, stride, dilation, before, after in axes
        if isinstance(size, int) and stride > 0
    )


def _may_be_single(shape: Sequence[int | str | None]) -> bool:
    return len(shape) <= 1 and all(size == 1 for size in shape if isinstance(size, int))
