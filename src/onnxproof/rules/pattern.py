"""How a pattern rule is written: a function that matches the two sides of a region, then states its conditions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onnxproof.model.graph import Node
from onnxproof.rules.graphs import GraphIndex, is_standard


class NoMatch(Exception):
    """The region is not of the rule's form."""


class _Unmet(Exception):
    def __init__(self, condition: str, known: bool) -> None:
        self.condition, self.known = condition, known


def require(holds: bool | None, condition: str) -> None:
    """States a side condition. With None, the rule cannot tell, and gives no verdict."""
    if not holds:
        raise _Unmet(condition, holds is not None)


class Side:
    """One model's nodes in a region, and the value at which they end."""

    def __init__(self, graph: GraphIndex, nodes: Sequence[Node], exit: str) -> None:
        self.graph, self.nodes, self.exit = graph, tuple(nodes), exit
        self.operators = tuple(node for node in nodes if not is_standard(node, "Identity"))
        self._producers = {name: node for node in self.operators for name in node.outputs}

    def producer(self, name: str) -> Node | None:
        """The region's node that computes a value, through any Identity nodes."""
        return self._producers.get(self.graph.origin(name))

    def node(self, name: str, *operators: str, inputs: Sequence[int] = ()) -> Node:
        """The producer, which must be one of the operators, with one of these numbers of inputs and one output."""
        node = self.producer(name)
        if node is None or node.operator not in operators:
            raise NoMatch
        if (inputs and len(node.inputs) not in inputs) or not node.outputs[0] or any(node.outputs[1:]):
            raise NoMatch
        return node

    def consists_of(self, *nodes: Node) -> None:
        """A rule must account for every node but Identity."""
        if set(nodes) != set(self.operators):
            raise NoMatch


@dataclass(frozen=True)
class Rewrite:
    """A region in one direction. Each rule is tried in both."""

    before: Side
    after: Side
    same: Callable[[str, str], bool]  # Whether a value before and a value after are equal on entry to the region.


class Opinion(NamedTuple):
    verdict: Literal["holds", "fails"] | None
    condition: str = ""  # The first that fails, or of which the rule cannot tell.


@dataclass(frozen=True)
class Rule:
    id: str
    check: Callable[[Rewrite], None]

    def opinion(self, rewrite: Rewrite) -> Opinion | None:
        """None if the rule does not match."""
        try:
            self.check(rewrite)
        except NoMatch:
            return None
        except _Unmet as unmet:
            return Opinion("fails" if unmet.known else None, unmet.condition)
        return Opinion("holds")


def rule(check: Callable[[Rewrite], None]) -> Rule:
    """Makes a rule, named as the function is. It holds wherever the function returns."""
    return Rule(check.__name__, check)
