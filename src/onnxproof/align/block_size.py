"""Reads off the stored filters for which block size a model in a blocked layout was made. The file does not say."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.analysis.assumptions import BLOCK_SIZES
from onnxproof.analysis.registry import Registry
from onnxproof.goals.limits import FEWEST_TELLING_TAPS, MOST_FILTERS_COMPARED, ROUNDING_ERROR
from onnxproof.kernel.interface import all_nodes
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Model, Node, Weight
from onnxproof.model.scopes import all_graphs


def possible_block_sizes(left: Model, right: Model, registry: Registry) -> tuple[int, ...]:
    """The one size under which a blocked filter is a multiple of a plain one of the other model, or else all sizes."""

    def is_blocked(node: Node) -> bool:
        encoding = registry.find(node)
        return encoding is not None and encoding.needs_block_size

    for ours, theirs in ((right, left), (left, right)):
        blocked = [weight for node, weight in _filters(ours) if is_blocked(node)]
        plain = [weight for node, weight in _filters(theirs) if not is_blocked(node)]
        for weight in islice(blocked, MOST_FILTERS_COMPARED):
            others = [_profile(_first_channel(other, 1)) for other in plain if _may_become(other, weight)]
            fitting = [size for size in BLOCK_SIZES if _is_among(_profile(_first_channel(weight, size)), others)]
            if len(fitting) == 1:
                return tuple(fitting)
    return BLOCK_SIZES


def _filters(model: Model) -> Iterator[tuple[Node, Weight]]:
    graphs = list(all_graphs(model.graph))
    stored = {name: weight for graph in graphs for name, weight in (*graph.constants.items(), *graph.defaults.items())}
    for node in all_nodes(model):
        for weight in filter(None, map(stored.get, node.inputs)):
            if len(weight.shape) == 4 and weight.dtype is DType.FLOAT32 and all(weight.shape):
                yield node, weight


def _may_become(plain: Weight, blocked: Weight) -> bool:
    padding = (m - n for n, m in zip(plain.shape[:2], blocked.shape, strict=False))
    return plain.shape[2:] == blocked.shape[2:] and all(0 <= extra < max(BLOCK_SIZES) for extra in padding)


def _first_channel(weight: Weight, block: int) -> Array:
    """The taps of the first output channel, in some order. The channels of a block lie next to each other."""
    return weight.read().reshape(-1)[: block * prod(weight.shape[1:]) : block]


def _profile(taps: Array) -> Array:
    """What stays the same if taps are reordered, padded with zeros, or multiplied by one number."""
    sizes = np.sort(np.abs(taps[np.isfinite(taps) & (taps != 0)]).astype(float))
    return sizes / sizes[-1] if len(np.unique(sizes)) >= FEWEST_TELLING_TAPS else sizes[:0]


def _is_among(profile: Array, others: list[Array]) -> bool:
    alike = (other for other in others if len(other) == len(profile) > 0)
    return any(np.allclose(profile, other, rtol=0, atol=ROUNDING_ERROR) for other in alike)
