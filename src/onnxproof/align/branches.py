"""Chooses the cases in which to compare two models that hold Ifs: where to split the left, and what the right takes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.origin import Origin, Side
from onnxproof.algebra.scope import Unsupported
from onnxproof.algebra.terms import Term
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.branches import Choice, Inliner, branch_condition, is_if
from onnxproof.analysis.constants import Constants
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.nodes import Names, analyse_graph, analyse_node, computation, read_operands
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import AnalysedNode
from onnxproof.goals.limits import MOST_CASES
from onnxproof.kernel.interface import Interface
from onnxproof.model.graph import Graph, Model, Node, Weight
from onnxproof.model.scopes import all_graphs
from onnxproof.smt.solver import Solver


@dataclass(frozen=True)
class Case:
    left: Model
    right: Model  # The whole model, if the left one was seen to fail in this case.


def ifs_are_alike(left: Model, right: Model) -> bool:
    """Whether the models hold the very same Ifs, which then need no case to be matched."""
    ours, theirs = ({_text(n, m.graph.constants) for n in m.graph.nodes if is_if(n)} for m in (left, right))
    return ours == theirs


def _text(node: Node, constants: Mapping[str, Weight]) -> Hashable:
    """Equal for Ifs that are written alike, and seem to capture the same stored tensors."""
    weights = (constants[name] for name in node.captures if name in constants)
    return written_meaning(node), *(weight.shape if weight.is_large else weight.digest for weight in weights)


def find_cases(left: Model, right: Model, claim: Claim, registry: Registry, solver: Solver) -> list[Case]:
    """Empty if no If is worth replacing by a branch."""
    search = _Search(Interface(left, right, claim), registry, solver)
    cases = list(search.cases())
    return cases if search.takes_a_branch else []


class _Walk:
    """Analyses a case while it is written, and only as far as a choice needs."""

    def __init__(self, context: AnalysisContext, side: Side, graph: Graph, inputs: Names) -> None:
        self.context, self._side, self.inliner = context, side, Inliner(graph)
        self.computed: dict[Hashable, AnalysedNode] = {}
        self.fails = False
        self._names, self._analysed = dict(inputs), 0
        self._unknowable: set[str] = set()  # What depends on an opaque node.

    def catch_up(self) -> None:
        first, nodes = self._analysed, tuple(self.inliner.nodes[self._analysed :])
        self._analysed += len(nodes)
        self._names |= self.inliner.constants
        rest = Graph((), (), nodes, {}, hints=self.inliner.hints)
        analyses = analyse_graph(
            self.context, rest, self._names, lambda at: Origin.of_node(self._side, first + at), known=self.computed
        )
        for node, (analysed, _) in zip(nodes, analyses, strict=False):
            self.fails |= analysed.fails
            if not analysed.random:
                self.computed[computation(analysed.node, analysed.operands)] = analysed
            if not analysed.encoded or analysed.random or not self._unknowable.isdisjoint(node.inputs + node.captures):
                self._unknowable.update(filter(None, node.outputs))
            if self._side == "left":
                for condition in analysed.conditions:
                    if condition.necessary and not condition.variables:
                        self.context.sizes.assume(condition.claim)

    def condition(self, node: Node) -> Term | None:
        """What an If tests, if that is a single boolean."""
        self.catch_up()
        name = node.inputs[0]
        value = self.context.operand(self._next.operand(0), name, self._names[name])
        if value.shape is None or value.any_rank:
            return None
        try:
            return self.context.sizes.simplify(branch_condition(value.tensor()))
        except Unsupported:
            return None

    def known_branch(self, condition: Term) -> Choice | None:
        if self.context.sizes.known(condition):
            return "known then"
        return "known else" if self.context.sizes.known(~condition) else None

    def can_be_evaluated(self, node: Node) -> bool:
        """If an If's condition cannot, no input is shown to lie in a case, and so none is a counterexample."""
        return node.inputs[0] not in self._unknowable

    def is_opaque(self, node: Node) -> bool:
        self.catch_up()
        operands = read_operands(self.context, self._next, node, self._names)
        return bool(analyse_node(self.context, self._next, node, operands, self.inliner.hints).opaque)

    @property
    def _next(self) -> Origin:
        return Origin.of_node(self._side, self._analysed)


class _Search:
    def __init__(self, interface: Interface, registry: Registry, solver: Solver) -> None:
        self._interface, self._registry, self._solver = interface, registry, solver
        self.takes_a_branch = False
        self._waiting: list[Sequence[Choice]] = [()]  # The first choices of each case that is yet to be written.
        self._count = 1
        graphs = list(all_graphs(interface.right.graph))
        constants = {name: weight for graph in graphs for name, weight in graph.constants.items()}
        self._right_ifs = {_text(node, constants) for graph in graphs for node in graph.nodes if is_if(node)}

    def cases(self) -> Iterator[Case]:
        while self._waiting:
            yield self._case(self._waiting.pop())

    def _case(self, first_choices: Sequence[Choice]) -> Case:
        interface = self._interface
        left, right = interface.left, interface.right
        sizes, constants = SizeFacts(self._solver), Constants([left.graph, right.graph])
        context = AnalysisContext(self._registry, sizes, interface.claim.block_size, constants=constants)
        inputs = Baseline(context, replace(left.graph, nodes=(), outputs=()), interface.left_claim, interface.fixed)
        left_walk = _Walk(inputs.context, "left", left.graph, inputs.scope)
        choices: list[Choice] = []
        kept: set[Hashable] = set()
        on_floats: list[Choice] = []

        def choose_left(node: Node) -> Choice:
            is_given = len(choices) < len(first_choices)
            choice = first_choices[len(choices)] if is_given else self._left_choice(left_walk, node, choices)
            choices.append(choice)
            if choice == "keep":
                kept.add(_text(node, left_walk.inliner.constants))
            elif choice in ("then", "else") and _tests_a_result(left_walk.condition(node)):
                on_floats.append(choice)
            return choice

        left_graph = left_walk.inliner.run(choose_left)
        self.takes_a_branch |= any(choice != "keep" for choice in choices)
        if left_walk.fails:
            return Case(replace(left, graph=left_graph), right)
        fed: Names = {**right.graph.defaults, **interface.determined}
        fed |= {name: inputs.inputs[partner] for name, partner in interface.inputs.items()}
        right_walk = _Walk(inputs.context, "rerun", right.graph, fed)
        right_walk.computed = left_walk.computed

        def choose_right(node: Node) -> Choice:
            if _text(node, right_walk.inliner.constants) in kept:
                return "keep"
            return _right_choice(left_walk, right_walk, node, on_floats)

        try:
            right_graph = right_walk.inliner.run(choose_right)
        except KeyError:  # It reads an input that the left model lacks, which no choice can mend.
            right_graph = Inliner(right.graph).run(lambda _: "keep")
        self.takes_a_branch |= any(choice != "keep" for choice in right_graph.choices)
        return Case(replace(left, graph=left_graph), replace(right, graph=right_graph))

    def _left_choice(self, walk: _Walk, node: Node, earlier: Sequence[Choice]) -> Choice:
        condition = walk.condition(node)
        if condition is None or walk.fails:
            return "keep"
        if _text(node, walk.inliner.constants) in self._right_ifs and not walk.is_opaque(node):
            return "keep"
        if known := walk.known_branch(condition):
            return known
        if self._count == MOST_CASES or not walk.can_be_evaluated(node):
            return "keep"
        self._count += 1
        self._waiting.append([*earlier, "else"])
        return "then"


def _right_choice(left: _Walk, right: _Walk, node: Node, on_floats: list[Choice]) -> Choice:
    """The branch that the left model's case implies. `on_floats` are its splits on results, not yet met here."""
    condition = right.condition(node)
    if condition is None:
        return "keep"
    known = right.known_branch(condition)
    if known is None:
        left.catch_up()  # What the rest of the left model needs in order to run may decide it.
        known = right.known_branch(condition)
    if known is not None:
        return "then" if known == "known then" else "else"
    # A condition that is computed in another way is guessed by its order. The guess is a goal like any other.
    is_own = any(symbol.side == "rerun" for symbol in condition.symbols)
    return on_floats.pop(0) if is_own and on_floats else "keep"


def _tests_a_result(condition: Term | None) -> bool:
    return condition is not None and any(symbol.side == "left" for symbol in condition.symbols)
