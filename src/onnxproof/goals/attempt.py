"""What came of a goal, and the regions into which goals are grouped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.kernel.kernel import Accepted
from onnxproof.kernel.steps import Refused, View

ROUNDING_MATTERS = "is rounded, and reaches an operator that makes rounding matter"  # As the kernel words it too.


def why_opaque(analysed: AnalysedNode | None) -> str:
    """Why no definition gives a node's values. Empty if one does."""
    if analysed is not None and analysed.recurrences and not analysed.opaque:
        return f"{analysed.node.operator} is not unrolled, and is not shown to do in each round what a left loop does"
    if analysed is not None and not analysed.opaque:
        if any(value.symbols and not value.definition and value.weight is None for value in analysed.values):
            return f"the values of {analysed.node.operator} have no encoding"
    return "" if analysed is None else analysed.opaque


@dataclass
class GoalAttempt:
    """What came of trying to show that two values are equal, or that a right node runs."""

    value: Value | None = None
    representative: Value | None = None
    view: View | None = None
    node: int | None = None  # The right node whose run conditions were the goal.
    through: Sequence[Value] = ()  # The narrowest cones that were tried, or those that succeeded.
    accepted: Accepted | None = None
    reason: str = ""
    refusals: list[Refused] = field(default_factory=list)
    source: str = "fingerprint"
    confidence: float = 1.0


@dataclass(eq=False)
class NodeRegion:
    """The nodes of one region, by position, and the goals that were posed for it."""

    left: set[int] = field(default_factory=set)
    right: set[int] = field(default_factory=set)
    exits: list[tuple[str, str]] = field(default_factory=list)  # Names of left and right values.
    outcomes: list[GoalAttempt] = field(default_factory=list)

    @property
    def failures(self) -> list[GoalAttempt]:
        return [outcome for outcome in self.outcomes if outcome.accepted is None]
