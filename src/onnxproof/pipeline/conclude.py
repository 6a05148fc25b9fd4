"""From a finished sweep to a Result. Only a certificate makes it `proven` or `identical`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from onnxproof.align.regions import group, joined
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.branches import CaseGraph
from onnxproof.certificate.certificate import certify
from onnxproof.diagnose.absorption import absorption_warnings
from onnxproof.diagnose.region_summary import describe_region, exact_pairs
from onnxproof.errors import counted
from onnxproof.goals.attempt import NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.graph import Model
from onnxproof.pipeline.comparison import Comparison, Swept
from onnxproof.result import Conclusion, Region, Result

if TYPE_CHECKING:
    from onnxproof.refute.precision import PrecisionChange
    from onnxproof.refute.refutation import Refutation

_MISMATCHES_NAMED = 3


@dataclass(frozen=True)
class Concluded:
    """The result before any search for a counterexample, and what that search starts from."""

    result: Result
    sweep: Sweep
    regions: Sequence[NodeRegion]  # One for each of `result.regions`.
    obligations: Sequence[str]  # What a proof still lacks. Empty exactly if the pair, or this case of it, is proven.
    precision_change: PrecisionChange | None
    refutation: Refutation | None  # As far as it got during the sweep.


def out_of_budget(left: Model, right: Model, resource: str) -> Result:
    """What is known if not even the analysis was completed. `resource` is "time" or "memory"."""
    left_ids, right_ids = (tuple(node.id for node in model.graph.nodes) for model in (left, right))
    return Result(
        left, right, _cut_short(resource), unmatched_left=left_ids, unmatched_right=right_ids, completed=False
    )


def _cut_short(resource: str) -> Conclusion:
    detail = f"The {resource or 'time'} limit was reached before the comparison was complete."
    return Conclusion("unresolved", "Undecided", detail)


def conclude(comparison: Comparison, swept: Swept) -> Concluded:
    sweep, kernel, encodings = swept.sweep, swept.sweep.kernel, comparison.encodings
    regions = group(sweep, completed=swept.completed and swept.refutation is None)
    obligations = kernel.open_obligations()
    if not obligations:
        # The kernel's word is enough. But a search that believes otherwise has a bug, and the report would be false.
        obligations = [failure.reason or "a goal was not shown" for region in regions for failure in region.failures]
    change = _precision_change(kernel) if obligations else None
    if change is not None:
        regions = joined(regions)
    described = _described(sweep, regions, structural=comparison.options.structural)
    covered_left = {*sweep.exact.pairs.values(), *(place for region in regions for place in region.left)}
    covered_right = {*sweep.exact.pairs, *(place for region in regions for place in region.right)}
    rounded = any(not deviation.exact for step in kernel.accepted for deviation in step.deviations.values())
    warnings = [*kernel.left.warnings, *kernel.right.warnings, *absorption_warnings(kernel, regions)]
    is_certified = not obligations and not isinstance(kernel.left.graph, CaseGraph)
    verdict = conclusion(kernel, described, obligations)
    if not swept.completed and verdict.code in ("structural", "unresolved"):
        verdict = _cut_short(comparison.options.budget.exceeded)
    result = Result(
        kernel.left,
        kernel.right,
        verdict,
        described,
        exact_pairs(sweep),
        tuple(node.id for place, node in enumerate(kernel.left.graph.nodes) if place not in covered_left),
        tuple(node.id for place, node in enumerate(kernel.right.graph.nodes) if place not in covered_right),
        swept.completed,
        assumptions=(*kernel.assumptions, *encodings.assumptions),
        grade="rounded-constants" if rounded else "exact",
        warnings=tuple(dict.fromkeys(warnings)),
        certificate=certify(kernel, encodings.digest, encodings.assumptions) if is_certified else None,
    )
    return Concluded(result, sweep, regions, obligations, change, swept.refutation)


def _precision_change(kernel: Kernel) -> PrecisionChange | None:
    from onnxproof.refute.precision import precision_change

    return precision_change(kernel)


def _described(sweep: Sweep, regions: Sequence[NodeRegion], *, structural: bool) -> tuple[Region, ...]:
    described = []
    follows_a_failure = False
    for index, region in enumerate(regions):
        described.append(describe_region(sweep, region, index, relative=follows_a_failure, structural=structural))
        follows_a_failure = follows_a_failure or bool(region.failures)
    return tuple(described)


def pointing_to_faithful(result: Result) -> Result:
    """A converted model never equals its original, so whoever compares the two needs the other claim."""
    from onnxproof.conversion.detection import looks_converted

    if not looks_converted(result.left, result.right):
        return result
    detail = f"{result.conclusion.detail} To check a conversion to float16 or to integers, add --faithful."
    return replace(result, conclusion=replace(result.conclusion, detail=detail))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def rejected(*reasons: str) -> Conclusion:
    return Conclusion("rejected", "Rejected", " ".join(map(sentence, reasons)))


def proven(regions: Sequence[Region]) -> Conclusion:
    if not regions:
        return Conclusion("identical", "Identical", "Every node has a partner that does the same to the same inputs.")
    detail = f"The models agree for all inputs and sizes; their graphs differ in {counted(len(regions), 'region')}."
    return Conclusion("proven", "Proven equivalent", detail)


def conclusion(kernel: Kernel, regions: Sequence[Region], obligations: Sequence[str]) -> Conclusion:
    """What can be said without a counterexample."""
    if kernel.interface.mismatches:
        return rejected("; ".join(kernel.interface.mismatches[:_MISMATCHES_NAMED]))
    if not obligations:
        return proven(regions)
    count = counted(len(regions), "region")
    still_open = [region for region in regions if region.status != "proven"]
    if not still_open:
        return Conclusion("unresolved", "Undecided", sentence(obligations[0]))
    detail = sentence(f"{len(still_open)} of {count} neither proven nor refuted: {still_open[0].proof_details.reason}")
    if all(region.status == "structural" for region in still_open):
        return Conclusion("structural", "Undecided", detail)
    return Conclusion("unresolved", "Undecided", detail)
