"""The values of small tensors that are computed from shapes, which onnxruntime follows on loading."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.model import limits
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node, Weight
from onnxproof.model.runtime.facts import Operand, Type

_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
_KEEP_THE_ELEMENTS = ("Cast", "Squeeze", "Unsqueeze")


def followed(node: Node, operands: Sequence[Operand | None], result: Type) -> Operand:
    """The node's result, with its elements as far as they follow from known sizes."""
    shape = [size for size in result.shape or () if isinstance(size, int)]
    is_small = result.shape is not None and len(shape) == len(result.shape) <= 1 and sum(shape) <= limits.MAX_RANK
    if node.domain or result.label != "int64" or not is_small:
        return Operand(result)
    try:
        elements = _elements(node, [x for x in operands if x]).reshape(shape)
    except (LookupError, ValueError, TypeError):  # It is not such a node, or its operands do not fit.
        return Operand(result)
    is_known = bool((np.abs(elements) < 2**53).all())
    return Operand(
        result, Weight.of(DType.INT64, elements.astype(np.int64)) if is_known else None, tuple(elements.flat)
    )


def _elements(node: Node, operands: Sequence[Operand]) -> NDArray[Any]:
    """As floats, with NaN for a size that is not known. Raises LookupError for a node that is not followed."""
    if node.op_type in ("Shape", "Size") and operands[0].type.shape is not None:
        sizes = np.array([size if isinstance(size, int) else np.nan for size in operands[0].type.shape], float)
        ends: list[Any] = [node.attributes.get(name) for name in ("start", "end")]
        return sizes[slice(*ends)] if node.op_type == "Shape" else np.array(sizes.prod())
    if not any(x.elements for x in operands):
        raise LookupError
    arrays = [_listed(x) for x in operands]
    if node.op_type in _KEEP_THE_ELEMENTS:
        return arrays[0]
    if node.op_type == "Gather" and operands[1].constant:
        return arrays[0][arrays[1].astype(np.int64)]
    return np.asarray(np.concatenate(arrays) if node.op_type == "Concat" else _ARITHMETIC[node.op_type](*arrays))


def _listed(operand: Operand) -> NDArray[Any]:
    if operand.elements:
        return np.array(operand.elements)
    if operand.constant is None or operand.constant.shape > (limits.MAX_RANK,) or len(operand.constant.shape) > 1:
        raise LookupError
    return operand.constant.read().astype(float).ravel()
