"""Integer products that are cast to a float and scaled afterwards, as dynamic quantisation writes them.

They are read as the float product only once each operand's own scale has been multiplied in, exactly once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from onnxproof.errors import quote
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.reading.builder import Builder, Real, Stored, attributes_of, padded, placeholder
from onnxproof.reading.codes import Codes, Grid, code_type, decode
from onnxproof.reading.findings import Breach, Point, Unread
from onnxproof.reading.fused import ANY_BYTE, CONVOLUTION, check_accumulator, check_product, finish_product, reach_of
from onnxproof.reading.recipes import Array

_WIDEST_END = 2.0**127  # The distance between two numbers below this is a finite float32.
_REARRANGING = {"Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_ONE = np.ones(())


@dataclass(frozen=True)
class Dynamic:
    """The codes or the zero point of a DynamicQuantizeLinear. Two such nodes on one value give the same."""

    source: str  # The right value that it quantises.
    value: str = field(compare=False)  # The codes may have been rearranged since, which changes no range.
    is_zero_point: bool = False


@dataclass(frozen=True)
class Factor:
    """A product of dynamic scales and of stored numbers."""

    sources: tuple[str, ...]
    stored: Array
    nodes: tuple[str, ...] = ()  # The ids of the nodes that multiply it together.
    has_stored: bool = False

    def times(self, other: Factor, node: Node) -> Factor:
        if min(self.stored.size, other.stored.size) != 1:
            raise Unread("it multiplies two vectors of scales")
        nodes = (*self.nodes, *other.nodes, node.id)
        return Factor(
            self.sources + other.sources,
            np.asarray(self.stored * other.stored),
            nodes,
            self.has_stored or other.has_stored,
        )


@dataclass(frozen=True)
class Sums:
    """The result of an integer product, times a factor."""

    node: Node
    operands: tuple[tuple[str, str], ...]  # The codes and the zero point of each.
    names: tuple[str, ...]  # The right values on the way, which all have the shape of the product.
    factor: Factor | None = None  # None while the sums are integers.


def quantize(builder: Builder, node: Node) -> None:
    attributes_of(node)
    (x,), (codes, scale, zero) = padded(node, 1), node.outputs
    value = _at_point(builder, node, x)
    builder.bind(codes, Dynamic(x, value), value)
    builder.bind(scale, Factor((x,), _ONE), placeholder(()))
    builder.bind(zero, Dynamic(x, value, is_zero_point=True), placeholder(()))
    builder.stand_for_reals |= {codes, zero}


def _at_point(builder: Builder, node: Node, x: str) -> str:
    value = builder.named(builder.real(x), node, (node.outputs[0], "input"))
    constant = builder.repeated.get(value, value)
    if builder.is_constant(constant) and not np.all(np.abs(builder.value_of(constant)) < _WIDEST_END):
        raise Unread("it takes its scale from a constant whose range is not finite")
    builder.points.append(Point("dynamic quantiser", node.id, node.outputs[0], value, DType.UINT8))
    return value


def dequantize(builder: Builder, node: Node) -> None:
    """A DequantizeLinear that is given all three results of one DynamicQuantizeLinear."""
    attributes_of(node, axis=1)
    codes, scale, zero = (builder.held.get(name) for name in padded(node, 3))
    if not (isinstance(codes, Dynamic) and isinstance(scale, Factor)) or scale.has_stored or codes.is_zero_point:
        raise Unread("its scale is computed")
    if scale.sources != (codes.source,) or zero != replace(codes, is_zero_point=True):
        _foreign(builder, (node.id,), f"{quote(node.id)} decodes {quote(codes.source)} with another tensor's range")
    builder.bind(node.outputs[0], codes.value, codes.value)


def _foreign(builder: Builder, nodes: tuple[str, ...], text: str) -> None:
    builder.breaches.append(Breach("dynamic scale", tuple(dict.fromkeys(nodes)), text))


def integer_product(builder: Builder, node: Node) -> None:
    a, b, a_zero, b_zero = padded(node, 4)
    name = node.outputs[0]
    builder.held[name], builder.unfinished[name] = Sums(node, ((a, a_zero), (b, b_zero)), (name,)), node
    builder.stand_for_reals.add(name)
    builder.scope.products.add(name)


def takes_part(builder: Builder, node: Node) -> bool:
    return any(isinstance(builder.held.get(name), Factor | Sums | Dynamic) for name in node.inputs)


def _factor(builder: Builder, name: str) -> Factor:
    held = builder.held.get(name)
    return held if isinstance(held, Factor) else Factor((), builder.parameter(name), has_stored=True)


def scale(builder: Builder, node: Node) -> None:
    """A node that is given integer sums, or what a dynamic quantiser gives."""
    name, held = node.outputs[0], [builder.held.get(operand) for operand in node.inputs]
    sums = next((one for one in held if isinstance(one, Sums)), None)
    if node.operator == "Cast" and sums and sums.factor is None and node.attributes["to"] == DType.FLOAT32:
        builder.held[name] = replace(sums, names=(*sums.names, name), factor=Factor((), _ONE))
    elif node.operator == "Mul" and sums is None:
        factor = _factor(builder, node.inputs[0]).times(_factor(builder, node.inputs[1]), node)
        builder.bind(name, factor, placeholder(factor.stored.shape))
    elif node.operator == "Mul" and sums and sums.factor is not None:
        other = _factor(builder, node.inputs[1] if held[0] is sums else node.inputs[0])
        sums = replace(sums, names=(*sums.names, name), factor=sums.factor.times(other, node))
        builder.held[name] = sums
        if _is_complete(builder, sums):
            if sums.names[0] not in builder.scope.products:  # The float product must run whenever the integer one does.
                raise Unread("it scales sums from outside its subgraph")
            product = _product(builder, sums)
            builder.shaped_as |= dict.fromkeys(sums.names, product)
            builder.held[name] = product
            builder.unfinished.pop(sums.names[0], None)
    elif node.operator == "Shape" and isinstance(held[0], Dynamic) and not held[0].is_zero_point:
        builder.emit(node, [held[0].value])
    elif node.operator in _REARRANGING and isinstance(held[0], Dynamic) and not held[0].is_zero_point:
        value = builder.emit(
            node, [held[0].value, *map(builder.real, node.inputs[1:])], [builder.fresh(f"{name}/decoded")]
        )
        builder.bind(name, replace(held[0], value=value), value)
        builder.stand_for_reals.add(name)
    else:
        raise Unread("it computes with the codes, the scale or the sums of a dynamic quantiser")


def _is_complete(builder: Builder, sums: Sums) -> bool:
    assert sums.factor is not None
    dynamic = sum(isinstance(builder.held.get(codes), Dynamic) for codes, _ in sums.operands)
    return len(sums.factor.sources) >= dynamic and (dynamic == 2 or sums.factor.has_stored)


def _product(builder: Builder, sums: Sums) -> str:
    node, factor = sums.node, sums.factor
    assert factor is not None
    held = [builder.held.get(codes) for codes, _ in sums.operands]
    own = [one.source for one in held if isinstance(one, Dynamic)]
    if Counter(own) != Counter(factor.sources):
        used, wanted = (" and ".join(map(quote, names)) or "no tensor" for names in (factor.sources, own))
        text = f"the product {quote(node.id)} is rescaled with the dynamic scale of {used}, not of {wanted}"
        _foreign(builder, (*factor.nodes, node.id), text)
    # A stored operand gets what is left of the factor, once each quantiser's own scale is taken out.
    rest = factor.stored
    for one in held:
        if isinstance(one, Codes):
            if not one.grid.is_single or one.grid.scale <= 0:
                raise Unread("an operand has a scale for each channel")
            rest = np.asarray(rest / one.grid.scale)
    if not any(isinstance(one, Dynamic | Codes) for one in held):
        raise Unread("it is not known which part of its scale belongs to which of its two stored operands")
    carrier = max((slot for slot, one in enumerate(held) if not isinstance(one, Dynamic | Codes)), default=None)
    if not np.isfinite(rest).all():
        raise Unread("its scale is not finite")
    (a, a_reach), (b, b_reach) = (
        _operand(builder, sums, slot, rest if slot == carrier else _ONE) for slot in range(len(held))
    )
    name = f"{node.outputs[0]}/float"
    if node.op_type == "ConvInteger":
        if not isinstance(b, Stored):
            raise Unread("its filters are not stored")
        check_accumulator(builder, node, a_reach, b, tuple(range(1, len(b.shape))))
        return builder.compute(node, "Conv", [a, b], name, **attributes_of(node, **CONVOLUTION))
    check_product(builder, node, a, b, (a_reach, b_reach), (-1, -2), "")
    product = builder.compute(node, "MatMul", [a, b], name)
    if carrier is None and rest.shape != ():
        raise Unread("it scales a product of two computed values by a vector")
    if carrier is None and np.float32(rest) != 1:
        by = builder.number(f"{name}/by", float(rest), builder.plan.wide)
        product = builder.compute(node, "Mul", [product, by], f"{name}/scaled")
    return product


def _operand(builder: Builder, sums: Sums, slot: int, scales: Array) -> tuple[Real, tuple[int, int]]:
    node, (codes, zero) = sums.node, sums.operands[slot]
    held = builder.held.get(codes)
    if isinstance(held, Dynamic):
        if held.is_zero_point:
            raise Unread("it multiplies a zero point")
        if builder.held.get(zero) != replace(held, is_zero_point=True):
            _foreign(builder, (node.id,), f"{quote(node.id)} does not use the zero point of {quote(held.source)}")
        return held.value, ANY_BYTE
    zeros = builder.parameter(zero) if zero else np.zeros(())
    rank = len(builder.raw[codes].shape) if codes in builder.raw else 0
    is_conv = node.op_type == "ConvInteger"
    # The factor must not change the product's shape, and may vary only with the column or the filter.
    along = (scales.size, *[1] * (rank - 2)) if is_conv else (scales.size,)
    if scales.shape not in ((), along, (1, *along) if is_conv else (), (1,) if rank > 1 else ()):
        raise Unread("its scales do not run along the columns or the filters")
    if zeros.ndim > 1 or (is_conv and zeros.size != 1) or (scales.ndim and rank < 2):
        raise Unread("its scales or zero points do not have the usual shape")
    if isinstance(held, Codes):
        scales = held.grid.scale
    if scales.size == zeros.size == 1:
        grid = Grid(code_type(builder, codes), scales.reshape(()), zeros.reshape(()))
    elif slot == 1 and (is_conv or rank == 2) and (min(scales.size, zeros.size) == 1 or scales.size == zeros.size):
        scales, zeros = np.broadcast_arrays(scales.reshape(-1), zeros.reshape(-1))
        grid = Grid(code_type(builder, codes), scales, zeros, 0 if is_conv else -1)
    else:
        raise Unread("it has several scales or zero points for what is not a stored matrix")
    return decode(builder, node, codes, grid), reach_of(grid)


def _to_float(builder: Builder, sums: Sums, bias: str) -> None:
    attributes_of(sums.node)
    weight = builder.raw.get(sums.operands[1][0])
    if len(builder.types[sums.operands[1][0]].shape or "??") < 2:
        raise Unread("its second operand is a vector")
    width = weight.shape[-1] if weight else None
    finish_product(builder, sums.node, _product(builder, sums), bias, width)


def matmul_integer_to_float(builder: Builder, node: Node) -> None:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = padded(node, 7)
    first = _factor(builder, a_scale)
    if first.stored.size != 1:
        raise Unread("its first operand has several scales")
    factor = first.times(_factor(builder, b_scale), node)
    _to_float(builder, Sums(node, ((a, a_zero), (b, b_zero)), (), factor), bias)


def quantize_and_multiply(builder: Builder, node: Node) -> None:
    x, b, b_scale, b_zero, bias = padded(node, 5)
    value = _at_point(builder, node, x)
    codes, zero = (builder.fresh(f"{node.outputs[0]}/{part}") for part in ("codes", "zero"))
    builder.held |= {codes: Dynamic(x, value), zero: Dynamic(x, value, is_zero_point=True)}
    factor = Factor((x,), _ONE).times(_factor(builder, b_scale), node)
    _to_float(builder, Sums(node, ((codes, zero), (b, b_zero)), (), factor), bias)


READERS: dict[str, Callable[[Builder, Node], None]] = {
    "DynamicQuantizeLinear": quantize,
    "MatMulInteger": integer_product,
    "ConvInteger": integer_product,
    "com.microsoft.MatMulIntegerToFloat": matmul_integer_to_float,
    "com.microsoft.DynamicQuantizeMatMul": quantize_and_multiply,
}
