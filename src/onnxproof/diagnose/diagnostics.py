"""Puts what the search found into the Result: statuses, reasons, the witness and the conclusion."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import read
from onnxproof.diagnose.causes import cause
from onnxproof.errors import counted
from onnxproof.goals import limits
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Counterexample
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.gaps import relative_gap
from onnxproof.refute.hints import sides_of
from onnxproof.refute.precision import PrecisionChange, change_between, change_within
from onnxproof.refute.refutation import Refutation
from onnxproof.refute.runs import GIVING_UP, Feeds
from onnxproof.refute.runtime import RuntimeCounterexample, RuntimeSearch
from onnxproof.refute.shrinking import axis_sizes
from onnxproof.result import Difference, Region

_LISTED = 8  # Elements of an input that is written out.


def with_diagnosis(
    kernel: Kernel, node_region: NodeRegion, region: Region, found: Refutation | None, change: PrecisionChange | None
) -> Region:
    """The region, with its cause if it is to blame."""
    details = region.proof_details
    if not node_region.failures:
        return region
    if found is None or found.counterexample is None or node_region not in found.blamed:
        change = (
            change or change_between(*sides_of(kernel, node_region)) or change_within(*sides_of(kernel, node_region))
        )
        return region if change is None else replace(region, proof_details=replace(details, reason=change.text))
    blame = found.blamed[node_region]
    if blame.gap is None and blame.counterexample.failure is not None:
        reason = _failure(found.runner, blame.counterexample, node_region)
    elif change is not None:
        reason = change.text
    else:
        runs = (
            seen.run
            for seen in (found.search.ordinary, blame.counterexample, found.search.counterexample)
            if seen is not None
        )
        own = [run for run in dict.fromkeys(runs) if run.kernel is kernel]
        is_early = list(found.blamed).index(node_region) < limits.MOST_REGIONS_IN_EXPERIMENTS
        reason = cause(found.runner, node_region, own if is_early else [])
    details = replace(details, reason=reason, difference=blame.gap.difference if blame.gap else None)
    return replace(region, status="rejected", proof_details=details)


def summary(found: Refutation, regions: Mapping[NodeRegion, Region], change: PrecisionChange | None) -> list[str]:
    """Sentences on the cause, and on what the witness shows."""
    counterexample = found.counterexample
    assert counterexample is not None
    reasons = [regions[node_region].proof_details.reason for node_region in found.blamed]
    lead = reasons[:1]
    if len(reasons) > 1:
        lead = [f"{reasons[0]} (one of {len(reasons)} rejected regions)"]
    if counterexample.gap is None:
        failure = _failure(found.runner, counterexample)
        return lead if reasons[:1] == [failure] else [*lead, failure]
    if found.random_side:
        return [*lead, f"the output {counterexample.gap.sides.name} is random in the {found.random_side} model alone"]
    if change is not None and found.search.ordinary is not None:
        share = max(map(relative_gap, found.search.ordinary.compared), default=0.0)
        if limits.EXCUSABLE_GAP < share < np.inf:
            return [*lead, f"on an ordinary input, the outputs differ by {share:.2g} of their largest value"]
    if found.sub_tolerance is not None and (entry := found.sub_tolerance.entry) is not None:
        return [*lead, f"it is less than rounding on the inputs tried, and shows once {entry.name} is small"]
    return [
        *lead,
        f"{_where(found.runner, counterexample)}, the output {_difference(counterexample.gap.difference)}",
    ]


def runtime_summary(kernel: Kernel, found: RuntimeCounterexample) -> str:
    if found.feeds is None:
        return f"onnxruntime loads the left model, but not the right: {found.failure}"
    where = _input(kernel, found.feeds)
    if found.gap is None:
        return f"the right model fails in onnxruntime {where}: {found.failure.rstrip('.')}"
    return f"in onnxruntime, {where}, the output {_difference(found.gap.difference)}"


def runtime_note(search: RuntimeSearch) -> str:
    """What came of running the models, if no counterexample did."""
    if not search.compared:
        return f"the models were not compared in onnxruntime: {search.obstacle.rstrip('.') or 'a limit was reached'}"
    return f"on {counted(search.compared, 'input')} in onnxruntime, no difference was found that counts as evidence"


def _difference(difference: Difference) -> str:
    place = f"{list(difference.index)}" if difference.index else ""
    return f"{difference.value}{place} is {difference.left} on the left and {difference.right} on the right"


def _where(runner: DifferentialRunner, counterexample: Counterexample) -> str:
    return _input(runner.kernel, counterexample.run.trial.feeds)


def _input(kernel: Kernel, feeds: Feeds) -> str:
    """The input itself if it is short, or else the sizes of its dynamic axes."""
    if feeds and sum(array.size for array in feeds.values()) <= _LISTED:
        texts = {name: np.array2string(x, separator=", ", formatter={"all": str}) for name, x in feeds.items()}
        return "on " + ", ".join(f"{name} = {' '.join(text.split())}" for name, text in texts.items())
    sizes = ", ".join(f"{axis.label} = {size}" for axis, size in axis_sizes(kernel, feeds).items())
    return f"on a witness with {sizes}" if sizes else "on the witness"


def _failure(runner: DifferentialRunner, counterexample: Counterexample, node_region: NodeRegion | None = None) -> str:
    failure = counterexample.failure
    assert failure is not None
    when = _threshold(runner, counterexample) or _where(runner, counterexample)
    if failure.node is None:
        return f"the right model fails {when}: {failure.text}"
    nodes = runner.kernel.right.graph.nodes
    own = [attempt.node for attempt in node_region.failures if attempt.node is not None] if node_region else []
    alike = [place for place in own if nodes[place].operator == nodes[failure.node].operator]
    node = nodes[alike[0] if alike and failure.node not in alike else failure.node]
    return f"the right model fails {when}: its {node.op_type} node {node.id} runs only if {failure.text}"


def _threshold(runner: DifferentialRunner, counterexample: Counterexample) -> str:
    """When the failing condition fails, if the solver shows that to hang on the size of one axis."""
    condition = counterexample.failure.condition if counterexample.failure else None
    if condition is None or condition.variables:
        return ""
    known = runner.context.sizes.known
    with suppress(*GIVING_UP):
        if known(~condition.claim):
            return "on every input"
        for axis, size in axis_sizes(runner.kernel, counterexample.run.trial.feeds).items():
            if known(~condition.claim | (read(axis) < size)):
                return f"when {axis.label} > {size - 1}"
            if known(~condition.claim | ~equal(read(axis), size)):
                return f"when {axis.label} = {size}"
    return ""
