"""Puts what the search found into the Result: statuses, reasons, the witness and the conclusion."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import read
from onnxproof.diagnose.causes import cause
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.confirm import Counterexample, relative_gap
from onnxproof.refute.differential import DifferentialRunner
from onnxproof.refute.hints import steps_of
from onnxproof.refute.precision import PrecisionChange, change_between, change_within
from onnxproof.refute.refutation import GIVING_UP, Refutation
from onnxproof.refute.search import axis_sizes
from onnxproof.result import Difference, Region

_MOST_EXPERIMENTED = 4  # Regions.
_LISTED = 8  # Elements of an input that is written out.


def told(
    kernel: Kernel, group: NodeRegion, region: Region, found: Refutation | None, change: PrecisionChange | None
) -> Region:
    """The region, with its cause if it is to blame."""
    details = region.proof_details
    if not group.failures:
        return region
    if found is None or found.finding is None or group not in found.blamed:
        change = change or change_between(*steps_of(kernel, group)) or change_within(*steps_of(kernel, group))
        return region if change is None else replace(region, proof_details=replace(details, reason=change.text))
    blame = found.blamed[group]
    if blame.gap is None and blame.finding.failure is not None:
        reason = _failure(found.pair, blame.finding, group)
    elif change is not None:
        reason = change.text
    else:
        runs = (seen.run for seen in (found.search.ordinary, blame.finding, found.search.finding) if seen is not None)
        own = [run for run in dict.fromkeys(runs) if run.kernel is kernel]
        is_early = list(found.blamed).index(group) < _MOST_EXPERIMENTED
        reason = cause(found.pair, group, own if is_early else [])
    details = replace(details, reason=reason, difference=blame.gap.difference if blame.gap else None)
    return replace(region, status="rejected", proof_details=details)


def summary(found: Refutation, regions: Mapping[NodeRegion, Region], change: PrecisionChange | None) -> list[str]:
    """Sentences on the cause, and on what the witness shows."""
    finding = found.finding
    assert finding is not None
    reasons = [regions[group].proof_details.reason for group in found.blamed]
    lead = [reasons[0] + (f" (one of {len(reasons)} rejected regions)" if len(reasons) > 1 else "")] if reasons else []
    if finding.gap is None:
        failure = _failure(found.pair, finding)
        return lead if reasons[:1] == [failure] else [*lead, failure]
    if found.random_side:
        return [*lead, f"the output {finding.gap.sides.name} is random in the {found.random_side} model alone"]
    if change is not None and found.search.ordinary is not None:
        share = max(map(relative_gap, found.search.ordinary.compared), default=0.0)
        if 0 < share < np.inf:
            return [*lead, f"on an ordinary input, the outputs differ by {share:.2g} of their largest value"]
    if found.faint is not None and found.faint.entry is not None:
        return [
            *lead,
            f"it is less than rounding on the inputs tried, and shows once {found.faint.entry.name} is small",
        ]
    return [*lead, f"{_where(found.pair, finding)}, the output {_difference(finding.gap.difference)}"]


def _difference(difference: Difference) -> str:
    place = f"{list(difference.index)}" if difference.index else ""
    return f"{difference.value}{place} is {difference.left} on the left and {difference.right} on the right"


def _where(pair: DifferentialRunner, finding: Counterexample) -> str:
    """The input itself if it is short, or else the sizes of its dynamic axes."""
    feeds = finding.run.trial.feeds
    if feeds and sum(array.size for array in feeds.values()) <= _LISTED:
        texts = {name: np.array2string(x, separator=", ", formatter={"all": str}) for name, x in feeds.items()}
        return "on " + ", ".join(f"{name} = {' '.join(text.split())}" for name, text in texts.items())
    sizes = ", ".join(f"{axis.label} = {size}" for axis, size in axis_sizes(pair, feeds).items())
    return f"on a witness with {sizes}" if sizes else "on the witness"


def _failure(pair: DifferentialRunner, finding: Counterexample, group: NodeRegion | None = None) -> str:
    failure = finding.failure
    assert failure is not None
    when = _threshold(pair, finding) or _where(pair, finding)
    if failure.node is None:
        return f"the right model fails {when}: {failure.text}"
    nodes = pair.kernel.right.graph.nodes
    own = [outcome.node for outcome in group.failures if outcome.node is not None] if group else []
    alike = [place for place in own if nodes[place].operator == nodes[failure.node].operator]
    node = nodes[alike[0] if alike and failure.node not in alike else failure.node]
    return f"the right model fails {when}: its {node.op_type} node {node.id} runs only if {failure.text}"


def _threshold(pair: DifferentialRunner, finding: Counterexample) -> str:
    """When the failing condition fails, if the solver shows that to hang on the size of one axis."""
    condition = finding.failure.condition if finding.failure else None
    if condition is None or condition.variables:
        return ""
    known = pair.context.sizes.known
    with suppress(*GIVING_UP):
        if known(~condition.claim):
            return "on every input"
        for axis, size in axis_sizes(pair, finding.run.trial.feeds).items():
            if known(~condition.claim | (read(axis) < size)):
                return f"when {axis.label} > {size - 1}"
            if known(~condition.claim | ~equal(read(axis), size)):
                return f"when {axis.label} = {size}"
    return ""
