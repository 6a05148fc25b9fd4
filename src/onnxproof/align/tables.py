"""Pairs a stored operand of the right model with the table that the left model computes from constants."""

from __future__ import annotations

from itertools import islice

from onnxproof.algebra.terms import BINDERS, Term, subterms
from onnxproof.align.alignment import Alignment
from onnxproof.analysis.values import Value, tensors_of
from onnxproof.goals.closeness import largest_size, relative_error
from onnxproof.goals.limits import CLOSE, MOST_CANDIDATES


class FoldedTables:
    """Within the goal of its reader, such a table misleads the samples: it may be nearly all zeros, or hide a 0/0."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._by_shape: dict[tuple[Term, ...] | None, dict[Value, None]] = {}
        is_table: dict[Value, bool] = {}
        for analysed in alignment.kernel.baseline.nodes:
            read = [value for value in tensors_of(analysed.operands) if is_table.get(value)]
            for value in tensors_of(analysed.outputs):
                if value.is_constant and value.definition:
                    is_table[value] = bool(read) or _is_more_than_arithmetic(value.definition[0])
                else:
                    for table in read:
                        self._by_shape.setdefault(table.shape, {})[table] = None

    def relate(self, right: int) -> bool:
        """Makes cuts of a right node's stored operands. Tells whether there was one."""
        alignment, kernel, found = self._alignment, self._alignment.kernel, False
        for value in tensors_of(kernel.operands(right)):
            is_new = value.weight and value.weight.dtype.is_float and not alignment.exact.consumers(value)
            if is_new and value.shape and value.shape in self._by_shape and not kernel.cuts.is_cut(value):
                readers = (kernel.baseline.nodes[left] for left in alignment.exact.near_misses(right))
                near = {operand for reader in readers for operand in reader.operands}
                tables = sorted(self._by_shape[value.shape], key=lambda table: table not in near)
                likely = islice((table for table in tables if self._seems_to_be(value, table)), MOST_CANDIDATES)
                found |= any(alignment.prove(value, table).accepted for table in likely)
        return found

    def _seems_to_be(self, value: Value, table: Value) -> bool:
        if value.dtype is not table.dtype:
            return False
        stored, computed = map(self._alignment.fingerprints.of, (value, table))
        return stored is not None and relative_error(stored, computed, largest_size(stored)) <= CLOSE


def _is_more_than_arithmetic(term: Term) -> bool:
    return any(
        part.op in BINDERS or (part.op == "apply" and part.data in ("sin", "cos"))
        for part in subterms([term])
        if part.op != "sum"
    )
