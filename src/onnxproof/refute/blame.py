"""Finds the regions that a counterexample is due to."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Counterexample
from onnxproof.refute.differential import DifferentialRunner, Failure
from onnxproof.refute.gaps import Gap
from onnxproof.refute.local import region_gap
from onnxproof.refute.runs import NOT_EVALUATED


@dataclass(frozen=True)
class Blame:
    counterexample: Counterexample  # The one on which the region is at fault.
    gap: Gap | None = None  # At the region's exit. None if its own node fails, or it cannot be evaluated.


def add_blame(
    blamed: dict[NodeRegion, Blame],
    runner: DifferentialRunner,
    counterexample: Counterexample,
    regions: Sequence[NodeRegion],
    *,
    arithmetic: bool = True,
) -> None:
    """Adds the regions that hold the failing node; or else those that differ, given the left values that enter."""
    failure = counterexample.failure
    failing = [region for region in regions if failure and _holds_the_failure(runner.kernel, region, failure)]
    for region in failing:
        blamed.setdefault(region, Blame(counterexample))
    if failing:
        return
    for region in (region for region in regions if region not in blamed):
        with suppress(*NOT_EVALUATED):
            if gap := region_gap(runner, counterexample.run, region, arithmetic=arithmetic):
                blamed[region] = Blame(counterexample, gap)


def _holds_the_failure(kernel: Kernel, region: NodeRegion, failure: Failure) -> bool:
    """Whether it has the node that fails, or a like one that needs the very same of the sizes."""
    if failure.node is None:
        return False
    places = [attempt.node for attempt in region.failures if attempt.node is not None]
    if failure.node in places:
        return True
    nodes = kernel.right.graph.nodes
    alike = (place for place in places if nodes[place].operator == nodes[failure.node].operator)
    needed = {condition.claim for place in alike for condition in kernel.not_known_to_run.get(place, ())}
    return failure.condition is not None and failure.condition.claim in needed
