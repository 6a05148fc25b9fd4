"""Where in the two models a value or a symbol comes from."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

# A search for counterexamples analyses the right model again, with no cuts (`rerun`), and changed nodes (`trial`).
Side: TypeAlias = Literal["input", "left", "right", "rerun", "trial"]
_PREFIXES: dict[Side, str] = {"input": "in", "left": "L", "right": "R", "rerun": "T", "trial": "X"}


class Origin(NamedTuple):
    """The `id` depends on position alone, so certificates can cite it. It is only a name: nothing parses it."""

    id: str
    side: Side
    node: int | None = None  # The position of the top-level node. None for the graph's own inputs and outputs.
    slot: int | None = None  # Which operand or output it is.
    is_operand: bool = False  # It is one node's use of a stored tensor.
    in_body: bool = False  # It lies in a subgraph of that node.
    loops: tuple[str, ...] = ()  # The ids of the recurrences around it, outermost first. It differs by their rounds.

    @classmethod
    def of_node(cls, side: Side, position: int) -> Origin:
        return cls(f"{_PREFIXES[side]}{position}", side, position)

    @classmethod
    def of_input(cls, position: int) -> Origin:
        return cls(f"in{position}", "input", slot=position)

    @classmethod
    def of_own_input(cls, side: Side, position: int) -> Origin:
        """An input that the left model does not have."""
        return cls(f"{_PREFIXES[side]}-in{position}", side, slot=position)

    @classmethod
    def of_output(cls, side: Side, position: int) -> Origin:
        """A stored tensor that is an output of the graph."""
        return cls(f"{_PREFIXES[side]}>{position}", side, slot=position, is_operand=True)

    def operand(self, slot: int) -> Origin:
        return Origin(f"{self.id}<{slot}", self.side, self.node, slot, True, self.in_body, self.loops)

    def output(self, slot: int) -> Origin:
        return Origin(f"{self.id}.{slot}", self.side, self.node, slot, False, self.in_body, self.loops)

    def part(self, suffix: str) -> Origin:
        """Something that belongs to this, such as an attribute, a size or an item of a sequence."""
        return self._replace(id=self.id + suffix)

    def inner(self, number: int) -> Origin:
        """One of the things that a node's subgraphs hold."""
        return Origin(f"{self.id}/{number}", self.side, self.node, None, False, True, self.loops)

    def each_round(self) -> Origin:
        """The inside of the recurrence that has this origin."""
        return self._replace(loops=(*self.loops, self.id))
