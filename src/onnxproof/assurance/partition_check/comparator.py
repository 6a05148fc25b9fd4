"""Finds the redundancy that the plan demands, by reading back from the output that reports it.

The only additions that it authorises are a copy of the node, and this comparison of all their results:

    agrees  = Not(Cast<bool>(count))
    count   = Add(count, count)  or  ReduceSum(Cast<float>(differs))
    differs = Not(Equal(result, copy))  or  Cast<bool>(Sub(result, copy))
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from onnx import AttributeProto, TensorProto

from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.partition_check.delivery import Piece
from onnxproof.assurance.partition_check.nodes import computation_changes
from onnxproof.errors import quote

_MERGED = "as when an optimizer merges equal nodes; deploy the piece as `onnxproof partition` wrote it"


@dataclass(frozen=True)
class Guard:
    """What a piece has in the place of one node's redundancy. It is authorised only if there is no `fault`."""

    node: str
    piece: str
    output: str
    added: tuple[str, ...]  # The nodes that feed the output and are not the model's.
    copy: str | None
    fault: Discrepancy | None


class _Fault(Exception):
    pass


class Comparators:
    def __init__(self, piece: Piece, model_ids: Collection[str]) -> None:
        self._piece, self._model_ids = piece, model_ids
        self._makers = {name: id for id, node in piece.nodes.items() for name in node.output if name}

    def guard(self, id: str) -> Guard:
        """For a node that the piece has."""
        output, copy, fault = f"{id}/agrees", None, None
        added = self._added_for(output)
        try:
            if output not in self._piece.outputs:
                raise _Fault(f"there is no output {quote(output)}")
            results = [[name, name] for name in self._piece.nodes[id].output]
            if any(self._piece.nodes[other].input in results for other in added):
                raise _Fault(f"its result is compared with itself, {_MERGED}")
            copy = self._copy(id, self._compared(output))
        except _Fault as cause:
            message = f"the plan makes {quote(id)} redundant, but in {self._piece} {cause}"
            fault = Discrepancy("redundancy", message, (id,))
        return Guard(id, self._piece.partition.name, output, added, copy, fault)

    def _added_for(self, output: str) -> tuple[str, ...]:
        waiting, found = [output], set()
        while waiting:
            id = self._makers.get(waiting.pop())
            if id is not None and id not in self._model_ids and id not in found:
                found.add(id)
                waiting += self._piece.nodes[id].input
        return tuple(id for id in self._piece.nodes if id in found)

    def _operands(self, value: str, operator: str, arity: int = 1, **attributes: int) -> list[str] | None:
        """The inputs of the added node that gives the value, if that is exactly this operator."""
        id = self._makers.get(value)
        if id is None or id in self._model_ids:
            return None
        node = self._piece.nodes[id]
        given = {a.name: a.i if a.type == AttributeProto.INT else None for a in node.attribute}
        form = (node.domain, node.op_type, len(node.input), len(node.output), given)
        return list(node.input) if form == ("", operator, arity, 1, attributes) else None

    def _compared(self, output: str) -> list[tuple[str, ...]]:
        """The pairs of values that must be equal for the output to be true."""
        negated = self._operands(output, "Not")
        waiting = negated and self._operands(negated[0], "Cast", to=TensorProto.BOOL)
        if not waiting:
            raise _Fault(f"{quote(output)} does not come from a comparison, {_MERGED}")
        pairs, seen = [], set()
        while waiting:
            count = waiting.pop()
            if count not in seen and (terms := self._operands(count, "Add", 2)):
                waiting += terms
            elif count not in seen and (pair := self._counted(count)):
                pairs.append(tuple(pair))
            else:
                raise _Fault(f"the comparison behind {quote(output)} was changed at {quote(count)}")
            seen.add(count)
        return pairs

    def _counted(self, count: str) -> list[str] | None:
        numbers = self._operands(count, "ReduceSum", keepdims=0)
        differs = numbers and self._operands(numbers[0], "Cast", to=TensorProto.FLOAT)
        if not differs:
            return None
        if same := self._operands(differs[0], "Not"):
            return self._operands(same[0], "Equal", 2)
        gap = self._operands(differs[0], "Cast", to=TensorProto.BOOL)
        return gap and self._operands(gap[0], "Sub", 2)

    def _copy(self, id: str, pairs: list[tuple[str, ...]]) -> str:
        copy = self._makers.get(pairs[0][1])
        if copy is None or copy in self._model_ids:
            raise _Fault("its result is not compared with that of a copy")
        node, twin = self._piece.nodes[id], self._piece.nodes[copy]
        for _, change in computation_changes(node, twin):
            raise _Fault(f"its copy {quote(copy)} {change}")
        results = [pair for pair in zip(node.output, twin.output, strict=False) if any(pair)]
        if len(node.output) != len(twin.output) or sorted(pairs) != sorted(results):
            raise _Fault("not each of its results is compared with the same result of its copy")
        return copy
