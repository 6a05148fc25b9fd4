"""The whole left model, analysed. Its run conditions are the hypotheses of everything else."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping

from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.scalars import all_of, implies
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.tensors import size_of
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.inputs import Inputs
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.nodes import analyse_node
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.model.graph import Graph, Port, Weight

# Analysis starts afresh on news about sizes, until it has done this many more than twice the nodes.
_SPARE_NODES = 4000


def declared_types(graph: Graph) -> Mapping[str, Port]:
    return {**graph.hints, **{port.name: port for port in graph.outputs}}


class Baseline:
    """`fixed` names the inputs that are taken to keep their defaults.

    If `tight`, a condition that an axis be large enough may end up in that axis's bounds, and in no step.
    """

    inputs: dict[str, Value]
    scope: dict[str, Value | Weight]
    nodes: list[AnalysedNode]  # One a node. A node that repeats an earlier one has the same outputs.
    givens: list[Condition]

    def __init__(
        self, context: AnalysisContext, graph: Graph, claim: Claim, fixed: Collection[str] = (), *, tight: bool = False
    ) -> None:
        self.context, self.graph = context, graph
        self._stored = {**graph.constants, **{name: graph.defaults[name] for name in fixed}}
        self.declared = Inputs(
            context, [port for port in graph.inputs if port.name not in fixed], claim, graph.defaults
        )
        self._budget = len(graph.nodes) + _SPARE_NODES
        while not self._analyse():
            context.sizes.keep_only(self.declared.size_symbols)
            if tight:
                self.declared.raise_lower_bounds()

    def _analyse(self) -> bool:
        """False if it learned something that simplifies what it has already analysed."""
        self.inputs, self.givens = self.declared.values()
        self.scope, self.nodes = {**self._stored, **self.inputs}, []
        for value in self.inputs.values():
            self._note_size(value)
        hints = declared_types(self.graph)
        earlier: dict[Hashable, AnalysedNode] = {}
        for place, node in enumerate(self.graph.nodes):
            self.context.sizes.check_time()
            id = f"L{place}"
            operands = tuple(
                self.context.operand(f"{id}<{slot}", name, self.scope[name]) if name else None
                for slot, name in enumerate((*node.inputs, *node.captures))
            )
            key = (written_meaning(node), len(node.inputs), *(value and value.identity for value in operands))
            if key in earlier:
                step = earlier[key]
            else:
                step = analyse_node(self.context, id, node, operands, hints)
                if not step.random:
                    earlier[key] = step
                if self._learn(step) and place < self._budget:
                    self._budget -= place + 1
                    return False
            self.nodes.append(step)
            self.scope |= {name: value for name, value in zip(node.outputs, step.outputs, strict=True) if value}
        return True

    def _learn(self, step: AnalysedNode) -> bool:
        news = False
        for condition in step.conditions:
            if condition.necessary:
                self.givens.append(condition)
                # What holds at every index holds at the last, which often speaks of sizes alone.
                last = {variable: variable.args[0] - 1 for variable in condition.variables}
                claim = implies(all_of(index >= 0 for index in last.values()), substitute(condition.claim, last))
                if not last or all(symbol.kind == "size" for symbol in claim.symbols):
                    news |= self.context.sizes.assume(claim) and claim.symbols <= self.declared.size_symbols
        for value in step.outputs:
            news |= value is not None and self._note_size(value)
        return news

    def _note_size(self, value: Value) -> bool:
        return value.shape is not None and self.context.sizes.note_tensor(size_of(value.shape))

    def output(self, name: str) -> Value:
        id = f"L>{[port.name for port in self.graph.outputs].index(name)}"
        return self.context.operand(id, name, self.scope[name])
