"""Finds positions and sizes that pass through a narrow float, which holds only the first few thousand integers."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import holds_at, size_symbols
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node

_COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


@dataclass(frozen=True)
class LostPosition:
    cast: Node
    dtype: DType
    axis: str
    size: int  # Of that axis. The left model runs at it.
    exact: int
    rounded: float
    assumption: str  # Under which nothing is lost.


def lost_positions(kernel: Kernel, among: Collection[str]) -> Iterator[LostPosition]:
    """`among` holds the ids of the right nodes to look at."""
    nodes = kernel.right.graph.nodes
    compared = {name for node in nodes if node.op_type in _COMPARISONS for name in node.inputs}
    for node in nodes:
        target = node.attributes.get("to")
        if node.id not in among or node.op_type != "Cast" or target not in (DType.FLOAT16, DType.BFLOAT16):
            continue
        results = {node.outputs[0], *(n.outputs[0] for n in nodes if n.op_type == "Cast" and n.inputs == node.outputs)}
        held = kernel.scope[node.inputs[0]]
        is_of_sizes = isinstance(held, Value) and held.is_constant and held.dtype is not None and held.dtype.is_integral
        # A comparison may well come out the same for a rounded position.
        is_only_compared = all(name in compared or name == node.outputs[0] for name in results) and results & compared
        if isinstance(held, Value) and isinstance(target, int) and is_of_sizes and not is_only_compared:
            yield from _at_large_sizes(kernel, node, held, DType(target))


def _at_large_sizes(kernel: Kernel, cast: Node, value: Value, dtype: DType) -> Iterator[LostPosition]:
    hypotheses, limit = list(kernel.context.sizes.hypotheses), 2**dtype.precision
    axes = sorted(size_symbols([*value.element, *(value.shape or ())]), key=lambda axis: axis.label)
    example = kernel.example_sizes or {}
    for axis in axes:
        for size in (limit + 1, limit + 2, 2 * limit + 2):
            sizes = {one: example.get(one.label, 1) for one in (*size_symbols(hypotheses), *axes)} | {axis: size}
            execution = Execution(kernel.context)
            execution.arrays |= {one: np.asarray(n) for one, n in sizes.items()}
            try:
                exact = np.ravel(execution.value(value)) if holds_at(hypotheses, sizes) else np.zeros(0)
            except (Unknowable, TooLarge):
                return
            with np.errstate(over="ignore"):
                rounded = exact.astype(np.float32).astype(dtype.numpy).astype(np.float64)
            for place in np.flatnonzero(rounded != exact)[:1]:
                assumption = f"{' + '.join(one.label for one in axes)} <= {limit}"
                yield LostPosition(cast, dtype, axis.label, size, int(exact[place]), float(rounded[place]), assumption)
                return
