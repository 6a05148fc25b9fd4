"""Concrete values of the random operators, whose encodings give only shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.model.graph import Node

_GENERATORS = ("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike", "Bernoulli")


def covers(node: Node) -> bool:
    """A generator with a seed may rightly be folded into a constant, or merged with its twin."""
    return not node.domain and (
        node.op_type == "Dropout" or (node.op_type in _GENERATORS and "seed" not in node.attributes)
    )


def outputs(node: Node, operands: Sequence[Any], shape: tuple[int, ...], random: np.random.Generator) -> list[Array]:
    attributes: Any = node.attributes
    if node.op_type == "Dropout":
        x, ratio, training = operands
        share = (0.5 if ratio is None else float(ratio.item())) if training.item() else 0.0
        kept = random.random(shape) >= share
        return [x * kept / (1 - share), kept]
    if node.op_type == "Bernoulli":
        return [random.random(shape) < operands[0]]
    if node.op_type.startswith("RandomUniform"):
        low, high = attributes.get("low", 0.0), attributes.get("high", 1.0)
        return [low + (high - low) * random.random(shape)]
    return [attributes.get("mean", 0.0) + attributes.get("scale", 1.0) * random.standard_normal(shape)]
