"""Recognises two training runs of one architecture, which is a comparison that users try by mistake."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from onnxproof.goals import limits
from onnxproof.model.graph import Graph, Weight

_FEWEST = 4  # Weights. Fewer that differ are a fault in a small model.


def retraining_note(left: Graph, right: Graph) -> str:
    """What to tell the user if the graphs have the same nodes and nearly all weights differ. Otherwise empty."""
    if [node.operator for node in left.nodes] != [node.operator for node in right.nodes]:
        return ""
    changed: dict[Weight, bool] = {}
    for ours, theirs in zip(left.nodes, right.nodes, strict=True):
        for name, other in zip(ours.inputs, theirs.inputs, strict=False):
            a, b = _trainable(left, name), _trainable(right, other)
            if a is not None and b is not None:
                if (a.dtype, a.shape) != (b.dtype, b.shape):
                    return ""
                changed[b] = a.digest != b.digest
    if not _nearly_all(changed):
        return ""
    count = sum(changed.values())
    return (
        f"this looks like another training run: the nodes are the same, and {count:,} of {len(changed):,} weights "
        "differ; to check that training changed nothing else, use `onnxproof architecture`"
    )


def share_hardly_a_weight(left: Graph, right: Graph) -> bool:
    ours = {weight.digest for weight in _all_trainable(left)}
    return _nearly_all({weight: weight.digest not in ours for weight in _all_trainable(right)})


def _nearly_all(differs: Mapping[Weight, bool]) -> bool:
    differing = [prod(weight.shape) for weight in differs if differs[weight]]
    total = sum(prod(weight.shape) for weight in differs)
    return len(differing) >= _FEWEST and sum(differing) >= limits.RETRAINED_SHARE * total


def _all_trainable(graph: Graph) -> list[Weight]:
    return [weight for name in (*graph.constants, *graph.defaults) if (weight := _trainable(graph, name))]


def _trainable(graph: Graph, name: str) -> Weight | None:
    weight = graph.constants.get(name) or graph.defaults.get(name)
    return weight if weight is not None and weight.dtype.is_float and prod(weight.shape) > 1 else None
