"""One case of a model: its graph with a chosen branch in place of an If, and an assertion that the branch is taken.

Wherever its assertions hold, the case computes what the model does, and elsewhere it does not run. So an assertion
is a hypothesis on the left and a goal on the right. The search makes the choices; `certificate.cases` checks that the
left model's cases leave no input out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scope import Unsupported, require
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import BINDERS, Symbol, Term, subterms
from onnxproof.analysis.meaning import nodes_within
from onnxproof.analysis.registry import NEWEST_REVIEWED, Encoding
from onnxproof.errors import InputError
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Graph, Model, Node, Port, Weight
from onnxproof.model.places import places
from onnxproof.model.runtime.aliasing import shared_result
from onnxproof.model.scopes import FreshNames, captures_of, defined_names

# What becomes of an If. `known then` says that the other branch needs no case, which the analysis must confirm.
Choice: TypeAlias = Literal["keep", "then", "else", "known then", "known else"]
CHOICES: tuple[Choice, ...] = get_args(Choice)
# No node of a file has this domain, since the reader turns it into "".
INTERNAL = "ai.onnx"
_JOINS_BRANCHES_SINCE = 11  # Before this opset, what one branch declares is believed of the other's results too.


class BadChoice(InputError):
    """A choice does not fit its If."""


class CaseFails(InputError):
    """In this case, the left model has a node that fails on any input."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CaseGraph(Graph):
    whole: Graph  # What a runtime loads. The names of its values are the same here.
    choices: tuple[Choice, ...]  # For each If of the main graph, in order, with those of a branch after their own.
    known: frozenset[Node]  # The assertions that must follow from the nodes before them.
    lifted: tuple[tuple[Node, tuple[str, ...]], ...]  # Nodes of the chosen branches, with their outputs' names here.
    originals: Mapping[Node, Node]  # Of each node that is a copy, at any depth.
    dropped: frozenset[Node]  # Nodes of the other branches, which have no effect on a run in this case.


def whole_of(graph: Graph) -> Graph:
    return graph.whole if isinstance(graph, CaseGraph) else graph


def branch_condition(condition: Tensor) -> Term:
    """What an If tests. Integers and booleans are written out, so that `c` and `Not(c)` are seen to be related."""
    if condition.dtype is not DType.BOOL:
        raise Unsupported("a condition that is not boolean")
    claim = condition.item()
    assert isinstance(claim, Term)
    return unfolder(_discrete_definition)(claim)


def _discrete_definition(symbol: Symbol) -> Term | None:
    if symbol.definition is None or any(t.sort == "real" or t.op in BINDERS for t in subterms([symbol.definition])):
        return None
    return symbol.definition


def _assertion(condition: Tensor, *, branch: str) -> tuple[()]:
    claim = branch_condition(condition)
    require(claim if branch == "then" else ~claim, f"the {branch} branch is taken")
    return ()


ASSERTION = Encoding(INTERNAL, "If", 1, 1, _assertion, any_rank=False)


def is_if(node: Node) -> bool:
    """Whether it is an If that means what is assumed here: one condition, and two branches without inputs."""
    if (node.domain, node.op_type, len(node.inputs)) != ("", "If", 1) or node.opset > NEWEST_REVIEWED[""]:
        return False
    if shared_result(node) or not all(node.outputs):
        return False
    return node.attributes.keys() == {"then_branch", "else_branch"} and all(
        isinstance(branch, Graph) and not branch.inputs and len(branch.outputs) == len(node.outputs)
        for branch in node.attributes.values()
    )


def in_case(model: Model, choices: Iterable[Choice]) -> Model:
    """Raises BadChoice unless there is exactly one choice for each If."""
    remaining = list(choices)[::-1]

    def choose(_: Node) -> Choice:
        if not remaining:
            raise BadChoice("an If has no choice")
        return remaining.pop()

    graph = Inliner(model.graph).run(choose)
    if remaining:
        raise BadChoice("a choice has no If")
    return replace(model, graph=graph)


class Inliner:
    """Writes a case node by node. Whoever chooses may look at the `nodes`, `constants` and `hints` so far."""

    def __init__(self, whole: Graph) -> None:
        self._whole = whole
        self.nodes: list[Node] = []
        self.constants: dict[str, Weight] = dict(whole.constants)
        self.hints: dict[str, Port] = dict(whole.hints)
        # Every name within a chosen branch becomes unique, so that none hides another or inherits its declaration.
        self._fresh = FreshNames([*defined_names(whole), *whole.hints])
        self._ids = {place.node: place.id for place in places(whole).values()}
        self._choices: list[Choice] = []
        self._known: set[Node] = set()
        self._lifted: list[tuple[Node, tuple[str, ...]]] = []
        self._originals: dict[Node, Node] = {}
        self._copied_graphs: set[Graph] = set()
        self._dropped: set[Node] = set()

    def run(self, choose: Callable[[Node], Choice]) -> CaseGraph:
        whole = self._whole
        waiting = list(whole.nodes[::-1])
        while waiting:
            node = waiting.pop()
            choice: Choice = "keep"
            if is_if(node):
                choice = choose(node)
                self._choices.append(choice)
            if choice == "keep":
                self.nodes.append(node)
            else:
                waiting += self._take_branch(node, choice)[::-1]
        # Two Ifs may share a graph that a function was given, and then one may drop what the other keeps.
        kept = {self._originals.get(inner, inner) for node in self.nodes for inner in nodes_within(node)}
        return CaseGraph(
            whole.inputs,
            whole.outputs,
            tuple(self.nodes),
            self.constants,
            whole.defaults,
            self.hints,
            whole.refusals,
            is_as_written=False,
            whole=whole,
            choices=tuple(self._choices),
            known=frozenset(self._known),
            lifted=tuple(self._lifted),
            originals=self._originals,
            dropped=frozenset(self._dropped.difference(kept, (node for node, _ in self._lifted))),
        )

    def _take_branch(self, node: Node, choice: Choice) -> list[Node]:
        """Writes the assertion, and gives the nodes that follow it."""
        if choice not in CHOICES:
            raise BadChoice(f"there is no choice {choice!r}")
        taken, other = ("then", "else") if choice.endswith("then") else ("else", "then")
        branch, unused = node.attributes[f"{taken}_branch"], node.attributes[f"{other}_branch"]
        assert isinstance(branch, Graph) and isinstance(unused, Graph)
        self.nodes.append(Node(node.id, "If", INTERNAL, 1, node.inputs, (), {"branch": taken}))
        if choice.startswith("known"):
            self._known.add(self.nodes[-1])
        if node.opset >= _JOINS_BRANCHES_SINCE:
            self._dropped.update(self._originals.get(n, n) for outer in unused.nodes for n in nodes_within(outer))
        # A value that the branch computes and returns takes the name of the If's output. Any other gets an Identity.
        returned = [(port.name, name) for port, name in zip(branch.outputs, node.outputs, strict=True)]
        computed = {name for inner in branch.nodes for name in inner.outputs}
        direct = {own: name for own, name in returned if own in computed}
        names = self._unique_names(branch) | direct
        copies = [self._renamed(inner, names) for inner in branch.nodes]
        self._lifted += [(self._originals[copy], copy.outputs) for copy in copies]
        self.constants |= {names[own]: weight for own, weight in branch.constants.items()}
        for port in (*branch.outputs, *branch.hints.values()):
            if port.name in names:
                self.hints.setdefault(names[port.name], port)
        for own, name in returned:
            if direct.get(own) != name:
                copies.append(
                    Node(f"{node.id}/{name}", "Identity", "", node.opset, (names.get(own, own),), (name,), {})
                )
        return copies

    def _renamed(self, node: Node, names: Mapping[str, str]) -> Node:
        original = self._originals.get(node, node)
        attributes = {key: self._renamed_attribute(value, names) for key, value in node.attributes.items()}
        copy = replace(
            node,
            id=self._ids[original],
            inputs=tuple(names.get(name, name) for name in node.inputs),
            outputs=tuple(names.get(name, name) for name in node.outputs),
            attributes=attributes,
            captures=captures_of(attributes),
        )
        self._originals[copy] = original
        return copy

    def _renamed_attribute(self, value: Attribute, outer: Mapping[str, str]) -> Attribute:
        if isinstance(value, tuple):
            return tuple(self._renamed_attribute(item, outer) for item in value)
        if not isinstance(value, Graph):
            return value
        names = {**outer, **self._unique_names(value)}

        def port(old: Port) -> Port:
            return replace(old, name=names.get(old.name, old.name))

        copy = replace(
            value,
            inputs=tuple(map(port, value.inputs)),
            outputs=tuple(map(port, value.outputs)),
            nodes=tuple(self._renamed(node, names) for node in value.nodes),
            constants={names[name]: weight for name, weight in value.constants.items()},
            defaults={names[name]: weight for name, weight in value.defaults.items()},
            hints={names[name]: port(hint) for name, hint in value.hints.items() if name in names},
        )
        self._copied_graphs.add(copy)
        return copy

    def _unique_names(self, graph: Graph) -> dict[str, str]:
        """A name for each value that the graph defines. Those of a copy are unique already."""
        return {own: own if graph in self._copied_graphs else self._fresh(own) for own in defined_names(graph)}
