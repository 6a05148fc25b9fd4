"""The whole left model, analysed. Its run conditions are the hypotheses of everything else."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.scalars import all_of, implies
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.tensors import size_of
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import INTERNAL, BadChoice, CaseFails, CaseGraph
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.inputs import Inputs
from onnxproof.analysis.masks import Masks
from onnxproof.analysis.nodes import Names, analyse_graph
from onnxproof.analysis.values import AnalysedNode, Value, tensors_of
from onnxproof.model.graph import Graph

# Analysis starts afresh on news about sizes, until it has done this many more than twice the nodes. Such news
# mostly comes from the first nodes, and a model that gave it at every node would otherwise cost their square.
_SPARE_NODES = 4000


class Baseline:
    """`fixed` names the inputs that are taken to keep their defaults. `context` ends up with all of the model.

    If `tight`, a condition that an axis be large enough may end up in that axis's bounds, and in no step.
    """

    inputs: dict[str, Value]
    scope: Names
    nodes: list[AnalysedNode]  # One a node. A node that repeats an earlier one has the same outputs.
    givens: list[Condition]

    def __init__(
        self, context: AnalysisContext, graph: Graph, claim: Claim, fixed: Collection[str] = (), *, tight: bool = False
    ) -> None:
        self.graph = graph
        self._stored = {**graph.constants, **{name: graph.defaults[name] for name in fixed}}
        ports = [port for port in graph.inputs if port.name not in fixed]
        self.declared = Inputs(context.sizes, ports, claim, graph.defaults)
        assumed = self.declared.assumptions
        self.context = replace(
            context,
            masks=Masks() if assumed.masks_saturate else None,
            constants_fold_alike=assumed.constants_fold_alike,
        )
        self._budget = len(graph.nodes) + _SPARE_NODES
        while not self._analyse():
            context.sizes.keep_only(self.declared.size_symbols)
            if tight:
                self.declared.raise_lower_bounds()
        context.declare(self.declared.size_symbols)
        for value in self.inputs.values():
            context.add(value)
        for analysed in dict.fromkeys(self.nodes):
            context.record(analysed)
        self.outputs = {
            port.name: context.add(context.operand(Origin.of_output("left", place), port.name, self.scope[port.name]))
            for place, port in enumerate(graph.outputs)
        }

    def _analyse(self) -> bool:
        """False if it learned something that simplifies what it has already analysed."""
        self.inputs, self.givens = self.declared.values()
        self.scope, self.nodes = {**self._stored, **self.inputs}, []
        for value in self.inputs.values():
            self._note_size(value)
        for given in self.givens:
            if not given.variables:  # What is assumed of a single number may select a branch.
                self.context.sizes.assume(given.claim)
        for analysed, is_new in analyse_graph(self.context, self.graph, self.scope, partial(Origin.of_node, "left")):
            if is_new and self._learn(analysed) and len(self.nodes) < self._budget:
                self._budget -= len(self.nodes) + 1
                return False
            self.nodes.append(analysed)
        return True

    def _learn(self, analysed: AnalysedNode) -> bool:
        if isinstance(self.graph, CaseGraph):
            self._check_case(self.graph, analysed)
        news = False
        for condition in analysed.conditions:
            if condition.necessary:
                self.givens.append(condition)
                # What holds at every index holds at the last, which often speaks of sizes alone.
                last = {variable: variable.args[0] - 1 for variable in condition.variables}
                claim = implies(all_of(index >= 0 for index in last.values()), substitute(condition.claim, last))
                if not last or all(symbol.kind == "size" for symbol in claim.symbols):
                    news |= self.context.sizes.assume(claim) and claim.symbols <= self.declared.size_symbols
        for value in analysed.outputs:
            news |= value is not None and self._note_size(value)
        return news

    def _check_case(self, graph: CaseGraph, analysed: AnalysedNode) -> None:
        if analysed.fails:
            raise CaseFails(analysed.opaque)
        # The first pass to reach an assertion has learned nothing from its branch, which would argue in a circle.
        if analysed.node in graph.known:
            if analysed.opaque or not all(self.context.sizes.known(one.claim) for one in analysed.conditions):
                raise BadChoice(f"it is not known which branch {analysed.node.id} takes")
        elif analysed.node.domain == INTERNAL and _follows_a_draw(analysed):
            # Each case pairs the draws anew, so they could be paired by how they have fallen.
            raise BadChoice(f"the condition of {analysed.node.id} is random")

    def _note_size(self, value: Value) -> bool:
        return value.shape is not None and self.context.sizes.note_tensor(size_of(value.shape))


def _follows_a_draw(analysed: AnalysedNode) -> bool:
    seen, waiting = {analysed}, [analysed]
    while waiting:
        operands = tensors_of(waiting.pop().operands)
        producers = {value.producer for value in operands if value.producer is not None} - seen
        seen |= producers
        waiting += producers
    return any(node.random for node in seen)
