"""Computes the tables that a model scatters or searches from constants, where that is exact and quick."""

from __future__ import annotations

from math import inf, prod

import numpy as np

from onnxproof.algebra.evaluation import Evaluator, TooLarge, grid, read_stored
from onnxproof.algebra.float64 import Types, is_decidable
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.terms import BINDERS, Term, subterms
from onnxproof.analysis.values import Value
from onnxproof.model.graph import Weight

_MOST_WORK = 1 << 24  # Elements, times the indices searched for each.


def _indices_searched(term: Term) -> float:
    extents = [part.args[0] for part in subterms([term]) if part.op in BINDERS]
    return prod(n.data if n.is_const else inf for n in extents) if extents else 0


def folded(value: Value, types: Types) -> Weight | None:
    """An integer or boolean value as a stored tensor, which an optimizer's own folding of it then equals."""
    if len(value.definition) != 1 or value.dtype is None or value.shape is None:
        return None
    (body,) = value.definition
    if any(symbol.kind != "stored" for symbol in body.symbols) or not all(n.is_const for n in value.shape):
        return None
    extents = [n.data for n in value.shape]
    if not 0 < prod(max(n, 0) for n in extents) * _indices_searched(body) <= _MOST_WORK or not is_decidable(
        body, types
    ):
        return None
    index = {axis: i for axis, i in zip(axes(value.shape), grid(extents), strict=True) if axis.op == "var"}
    try:
        array = np.broadcast_to(Evaluator(read_stored, index)(body), extents)
    except TooLarge:
        return None
    return Weight.of(value.dtype, array.astype(value.dtype.numpy))
