"""Which operators sum, and whether a node's sums have several terms.

Each operator has its own test on shapes and attributes. An axis whose size is not fixed counts as several entries.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from math import gcd
from typing import Any

from onnxproof.model.graph import Node

Shape = Sequence[int | None]


@dataclass(frozen=True)
class Form:
    """A node, with what is known of its values."""

    node: Node
    shape_of: Callable[[str], Shape | None]
    number_of: Callable[[str], int | None]  # Of a stored integer.

    def operand(self, slot: int = 0) -> Shape | None:
        return self.shape_of(self.node.inputs[slot]) if any(self.node.inputs[slot : slot + 1]) else None

    def given(self, name: str, default: Any) -> Any:
        return self.node.attributes.get(name, default)

    def along(self, axis: int, slot: int = 0) -> bool:
        """Whether an axis of an operand is other than 1."""
        shape = self.operand(slot)
        return shape is None or (-len(shape) <= axis < len(shape) and shape[axis] != 1)

    def image(self) -> Shape | None:
        shape = self.operand()
        is_last = self.given("channels_last", 0) or self.node.op_type == "NhwcConv"
        return shape and (shape[1:-1] if is_last else shape[2:])


def _several(sizes: Iterable[int | None] | None) -> bool:
    return sizes is None or any(n != 1 for n in sizes)


def _reduction(form: Form) -> bool:
    if form.given("noop_with_empty_axes", 0) and not all(form.operand(1) or [0]):
        return False
    before, after = form.operand(), form.shape_of(form.node.outputs[0])
    if before is None or after is None:
        return _several(before)
    if list(after).count(None) > list(before).count(None):  # The axes are computed.
        return _several(before)
    return sum(n != 1 for n in before) > sum(n != 1 for n in after)


def _running_sum(form: Form) -> bool:
    axis = form.number_of(form.node.inputs[1])
    return 1 not in (form.operand() or ()) if axis is None else form.along(axis)


def _window(form: Form, extents: Shape | None) -> bool:
    if extents is None:
        return _several(form.image())
    return any(1 not in sizes for sizes in zip(extents, form.image() or extents, strict=False))


def _pool(form: Form) -> bool:
    return _window(form, form.given("kernel_shape", None))


def _convolution(form: Form) -> bool:
    filters = form.operand(3 if form.node.op_type == "QLinearConv" else 1)
    if filters and form.node.op_type == "NhwcConv":
        filters = filters[0], filters[-1], *filters[1:-1]
    return not filters or _several(filters[1:2]) or _window(form, filters[2:])


def _transposed_convolution(form: Form) -> bool:
    filters = form.operand(1)
    if not filters or filters[0] != form.given("group", 1):
        return True
    # Two pixels reach one place only if the window has taps that lie a whole number of strides apart.
    strides, gaps = (form.given(name, (1,) * len(filters)) for name in ("strides", "dilations"))
    axes = zip(filters[2:], strides, gaps, strict=False)
    return _window(form, [n and -(-n * gcd(stride, gap) // max(stride, 1)) for n, stride, gap in axes])


def _matrix_product(form: Form) -> bool:
    if form.node.op_type == "MatMulNBits":
        return bool(form.given("K", 1) != 1)
    second = 3 if form.node.op_type in ("QLinearMatMul", "QGemm") else 1
    ends = (0, form.given("transA", 0)), (second, not form.given("transB", 0))
    return all(form.along(-2 if is_row and len(form.operand(slot) or "??") > 1 else -1, slot) for slot, is_row in ends)


def _einsum(form: Form) -> bool:
    return any(_einsum_sums(form, slot) for slot in range(len(form.node.inputs)))


def _einsum_sums(form: Form, slot: int) -> bool:
    """Whether an axis of this operand is summed."""
    given, arrow, kept = str(form.given("equation", "")).replace(" ", "").replace("...", ".").partition("->")
    for term in given.split(",")[slot : slot + 1]:
        for place, label in enumerate(term):
            is_summed = label != "." and (label not in kept if arrow else given.count(label) > 1)
            if is_summed and form.along(place - len(term) if "." in term[:place] else place, slot):
                return True
    return False


def _recurrence_sums(form: Form, slot: int) -> bool:
    """The input meets W at once, and R only from the second step on. The first state meets R alone."""
    is_wide, has_states = form.along(-1, 1), form.along(-1, 2)
    if slot in (0, 1):
        return is_wide or (has_states and form.along(1 if form.given("layout", 0) else 0))
    return has_states and slot in (2, 5)


def _layer_norm(form: Form) -> bool:
    shape = form.operand()
    return _several(shape and shape[form.given("axis", -1) :])


def _group_norm(form: Form) -> bool:
    shape, is_standard = form.operand(), form.node.op_type == "GroupNormalization"
    if not shape or len(shape) < 2:
        return shape is None
    is_last = not is_standard and form.given("channels_last", 1)
    channels, image = (shape[-1], shape[1:-1]) if is_last else (shape[1], shape[2:])
    return channels != form.given("num_groups" if is_standard else "groups", 1) or _several(image)


def _always(form: Form) -> bool:
    """Of a single term it makes 0 or 1, which hides a rounding as well. Not so a norm with a bias, which it returns."""
    return True


_Test = Callable[[Form], bool]
# Sums in which every term has about the same weight.
PLAIN_SUMS: dict[str, _Test] = {
    **{f"Reduce{name}": _reduction for name in ("Sum", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")},
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "LpPool", "GlobalLpPool"), _pool),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), _pool),
    "CumSum": _running_sum,
    "LogSoftmax": _always,
}
# Products with weights, and norms.
WEIGHTED_SUMS: dict[str, _Test] = {
    **dict.fromkeys(("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "MatMulNBits", "MatMulInteger"), _matrix_product),
    **dict.fromkeys(("QLinearMatMul", "QGemm", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"), _matrix_product),
    **dict.fromkeys(("Conv", "DeformConv", "FusedConv", "NhwcConv", "ConvInteger", "QLinearConv"), _convolution),
    **dict.fromkeys(("Softmax", "QLinearSoftmax", "BiasSoftmax", "MeanVarianceNormalization"), _always),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"), _layer_norm),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), _layer_norm),
    **dict.fromkeys(("GroupNormalization", "GroupNorm"), _group_norm),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), lambda form: form.along(-1, 1) or form.along(-1, 2)),
    # The second operand has the keys or, in onnxruntime's Attention, the weights.
    **dict.fromkeys(("Attention", "MultiHeadAttention", "GroupQueryAttention"), lambda form: form.along(-2, 1)),
    "ConvTranspose": _transposed_convolution,
    "Einsum": _einsum,
    "InstanceNormalization": lambda form: _several(form.image()),
    "EmbedLayerNormalization": lambda form: form.along(-1, 2),
    "LpNormalization": lambda form: form.along(form.given("axis", -1)),
    "LRN": lambda form: form.given("size", 1) > 1 and form.along(1),
    "Det": lambda form: form.along(-1),
    "DFT": lambda form: 1 not in (form.operand() or ())[1:-1],
    "STFT": lambda form: _several((form.shape_of(form.node.outputs[0]) or (None, None))[-2:-1]),
}
# What a product or a norm adds to each of its results.
ADDENDS = {
    **dict.fromkeys(("Gemm", "FusedGemm", "Conv", "NhwcConv", "ConvTranspose"), (2,)),
    **dict.fromkeys(("LayerNormalization", "InstanceNormalization", "GroupNormalization", "GroupNorm"), (2,)),
    **dict.fromkeys(("QGemm", "MatMulIntegerToFloat", "EmbedLayerNormalization"), (6,)),
    **dict.fromkeys(("DeformConv", "SkipLayerNormalization"), (3,)),
    "FusedConv": (2, 3),
    "DynamicQuantizeMatMul": (4,),
    "MatMulNBits": (5,),
    "QLinearConv": (8,),
}
# The operands that have the summed axis, where that is not the first alone. A scale, a bias or a length does not.
_TERMS = {
    **dict.fromkeys(("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "MatMulInteger", "MatMulIntegerToFloat"), (0, 1)),
    **dict.fromkeys(("Conv", "DeformConv", "FusedConv", "NhwcConv", "ConvInteger", "ConvTranspose"), (0, 1)),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "BiasSoftmax"), (0, 1)),
    **dict.fromkeys(("QLinearMatMul", "QGemm", "QLinearConv"), (0, 3)),
    **dict.fromkeys(("MultiHeadAttention", "GroupQueryAttention"), (0, 1, 2)),
    "Attention": (0, 1),
    "EmbedLayerNormalization": (0, 1, 2, 3),
}


def has_several_terms(form: Form) -> bool:
    test = PLAIN_SUMS.get(form.node.op_type) or WEIGHTED_SUMS.get(form.node.op_type)
    return test is not None and test(form)


def sums_over(form: Form, names: Container[str]) -> bool:
    """Whether a node sums several elements of one of these values. To multiply a finished sum by them is not enough."""
    op_type = form.node.op_type
    slots = [slot for slot, name in enumerate(form.node.inputs) if name in names]
    if op_type == "Einsum":
        return any(_einsum_sums(form, slot) for slot in slots)
    if op_type in ("LSTM", "GRU", "RNN"):
        return any(_recurrence_sums(form, slot) for slot in slots)
    return any(slot in _TERMS.get(op_type, (0,)) for slot in slots) and has_several_terms(form)
