"""Rules for several nodes that become one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.model.contents import have_equal_bits
from onnxproof.model.graph import Node, Weight
from onnxproof.rules.eliminations import NUMPY_BROADCASTING
from onnxproof.rules.pattern import NoMatch, Rewrite, Side, require, rule

_FOLDING_ERROR = 6  # Units of roundoff, of the size of the terms: one for each operation of the folding.

_MOST_BYTES = 1 << 24  # Of a transposed weight. A rule decides nothing, and must not double the time of a large model.


def _require_modern(*nodes: Node) -> None:
    require(all(node.domain or node.opset >= NUMPY_BROADCASTING for node in nodes) or None, "the opsets are 7 or later")


def _stored(side: Side, name: str, role: str) -> Weight:
    weight = side.graph.constant(name)
    require(weight is not None or None, f"{role} is a constant")
    assert weight is not None
    return weight


@rule
def matmul_add_to_gemm(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    add, gemm = before.node(before.exit, "Add", inputs=[2]), after.node(after.exit, "Gemm", inputs=[3])
    product, bias = add.inputs if before.producer(add.inputs[0]) else add.inputs[::-1]
    matmul = before.node(product, "MatMul", inputs=[2])
    before.consists_of(matmul, add)
    after.consists_of(gemm)
    _require_modern(add, gemm)
    require(gemm.attributes.get("alpha", 1.0) == 1.0, "alpha is 1")
    require(gemm.attributes.get("beta", 1.0) == 1.0, "beta is 1")
    for old, new, flag in zip(matmul.inputs, gemm.inputs, ("transA", "transB"), strict=False):
        if gemm.attributes.get(flag, 0):
            require(
                _are_transposed(before.graph.constant(old), after.graph.constant(new)), f"{flag} undoes a transpose"
            )
        else:
            require(rewrite.same(old, new), "the factors are the same, in the same order")
    require(rewrite.same(bias, gemm.inputs[2]), "the bias is the same")
    dtype = next(filter(None, map(before.graph.dtype, (*matmul.inputs, bias))), None)
    always_taken = None if dtype is None else dtype.label in ("float16", "float32", "float64")
    require(gemm.opset >= 13 or always_taken, "Gemm takes the type")
    for name in matmul.inputs:
        rank = before.graph.rank(name)
        require(None if rank is None else rank == 2, "both factors are matrices")
    _require_bias_fits(before, matmul, bias)


def _are_transposed(a: Weight | None, b: Weight | None) -> bool | None:
    if not (a and b and a.dtype is b.dtype and a.shape[::-1] == b.shape):
        return False
    return have_equal_bits(a.read().T, b.read()) if a.byte_count <= _MOST_BYTES else None


def _require_bias_fits(side: Side, matmul: Node, bias: str) -> None:
    """Add broadcasts both ways, and Gemm only the bias."""
    a, b, shape = (side.graph.shape(name) for name in (*matmul.inputs, bias))
    condition = "the bias broadcasts to the product's shape"
    require(None if shape is None else len(shape) <= 2, condition)
    for own, size in zip(reversed(shape or ()), (b and b[1], a and a[0]), strict=False):
        fits = own == 1 or (own is not None and own == size)
        require(fits or (False if isinstance(own, int) and isinstance(size, int) else None), condition)


@rule
def erf_gelu_fusion(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    gelu = after.node(after.exit, "Gelu", "com.microsoft.Gelu", inputs=[1])
    outer = before.node(before.exit, "Mul", inputs=[2])
    inner, first = _split(before, outer, "Mul")
    computed = [name for name in (first, *inner.inputs) if before.producer(name)]
    others = [name for name in (first, *inner.inputs) if not before.producer(name)]
    if len(computed) != 1:
        raise NoMatch
    add = before.node(computed[0], "Add", inputs=[2])
    erf, one = _split(before, add, "Erf")
    scale = before.node(erf.inputs[0], "Div", "Mul", inputs=[2])
    before.consists_of(outer, inner, add, erf, scale)
    after.consists_of(gelu)
    _require_modern(outer)
    require(bool(gelu.domain) or gelu.opset >= 20, "the opset has Gelu")
    require(dict(gelu.attributes) in ({}, {} if gelu.domain else {"approximate": "none"}), "Gelu is not approximated")
    x, half = others[::-1] if before.graph.constant(others[0]) else others
    swapped = scale.op_type == "Mul" and before.graph.constant(scale.inputs[0])
    scaled, root = scale.inputs[::-1] if swapped else scale.inputs
    require(rewrite.same(x, gelu.inputs[0]) and rewrite.same(scaled, gelu.inputs[0]), "all read the same input")
    numbers = (half, 0.5), (one, 1.0), (root, math.sqrt(2 if scale.op_type == "Div" else 0.5))
    for name, number in numbers:
        weight, rank = _stored(before, name, f"{number:.4g}"), before.graph.rank(x)
        require(weight.dtype.is_float and set(weight.shape) <= {1}, f"{number:.4g} is a float scalar")
        require(not weight.shape or (None if rank is None else len(weight.shape) <= rank), "a scalar adds no axis")
        require(bool(weight.read() == np.array(number).astype(weight.dtype.numpy)), f"the constant is {number:.9g}")


def _split(side: Side, node: Node, operator: str) -> tuple[Node, str]:
    """Of two operands in either order: the node of this kind that computes one, and the other."""
    for own, other in (node.inputs, node.inputs[::-1]):
        producer = side.producer(own)
        if producer is not None and producer.operator == operator:
            return side.node(own, operator, inputs=[1 if operator == "Erf" else 2]), other
    raise NoMatch


@rule
def conv_batchnorm_fusion(rewrite: Rewrite) -> None:
    before, after = rewrite.before, rewrite.after
    norm = before.node(before.exit, "BatchNormalization", inputs=[5])
    conv, folded = before.node(norm.inputs[0], "Conv", inputs=[2, 3]), after.node(after.exit, "Conv", inputs=[2, 3])
    before.consists_of(conv, norm)
    after.consists_of(folded)
    _require_modern(norm)
    require(not norm.attributes.get("training_mode"), "BatchNormalization is in inference mode")
    require(norm.attributes.get("spatial", 1) == 1, "BatchNormalization has one value a channel")
    require(rewrite.same(conv.inputs[0], folded.inputs[0]), "both read the same input")
    old, new = _stored(before, conv.inputs[1], "the weight"), _stored(after, folded.inputs[1], "the folded weight")
    require(old.dtype.is_float and (old.dtype, old.shape) == (new.dtype, new.shape), "the weights have one form")
    require(_window(conv, old) == _window(folded, new), "both convolutions have the same attributes")
    gamma, beta, mean, variance = (_per_channel(before, name, old) for name in norm.inputs[1:])
    bias, new_bias = (
        _per_channel(side, node.inputs[2], old) if len(node.inputs) == 3 else np.zeros(old.shape[:1])
        for side, node in ((before, conv), (after, folded))
    )
    variance = variance + np.array(norm.attributes.get("epsilon", np.float32(1e-5)), np.float64)
    require(bool(np.all(variance > 0)), "variance + epsilon is positive")
    scale, info = gamma / np.sqrt(variance), old.dtype.float_info

    def is_close(stored: NDArray[Any], exact: NDArray[Any], terms: NDArray[Any]) -> bool:
        allowed = _FOLDING_ERROR * float(info.eps) / 2 * np.maximum(terms, float(info.smallest_normal))
        return bool(np.all(np.abs(stored - exact) <= allowed))

    terms = (np.abs(bias) + np.abs(mean)) * np.abs(scale) + np.abs(beta)
    require(is_close(new_bias, (bias - mean) * scale + beta, terms), "the bias is (b - mean) * scale + beta")
    weights, new_weights, rows = old.read(), new.read(), max((1 << 16) // max(math.prod(old.shape[1:]), 1), 1)
    for start in range(0, len(scale), rows):  # In pieces, which stay in the processor's cache.
        part = slice(start, start + rows)
        exact = (weights[part].astype(np.float64).T * scale[part]).T
        require(is_close(new_weights[part].astype(np.float64), exact, np.abs(exact)), "the weight is W * scale")


def _per_channel(side: Side, name: str, weight: Weight) -> NDArray[np.float64]:
    stored = _stored(side, name, "each bias and statistic")
    require(stored.dtype.is_float and stored.shape == weight.shape[:1], "there is one float for each channel")
    return stored.read().astype(np.float64)


def _window(conv: Node, weight: Weight) -> dict[str, object]:
    """The attributes, with their defaults."""
    ones = (1,) * (len(weight.shape) - 2)
    defaults = {"auto_pad": "NOTSET", "group": 1, "dilations": ones, "strides": ones, "pads": (0, 0) * len(ones)}
    return {**defaults, "kernel_shape": weight.shape[2:], **conv.attributes}
