"""From a finished sweep to a Result. Only a certificate makes it `proven` or `identical`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from onnxproof.align.regions import group, joined
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.certificate.certificate import certify
from onnxproof.diagnose.absorption import absorption_warnings
from onnxproof.diagnose.region_summary import describe_region, exact_pairs
from onnxproof.goals.attempt import NodeRegion
from onnxproof.model.graph import Model
from onnxproof.result import Conclusion, Region, Result

if TYPE_CHECKING:
    from onnxproof.refute.precision import PrecisionChange
    from onnxproof.refute.refutation import Refutation

_TIMED_OUT = Conclusion("unresolved", "Undecided", "The time limit was reached before the comparison was complete.")


@dataclass(frozen=True)
class Advice:
    """How narrower claims are tried."""

    unroll: bool
    seconds: float


def out_of_time(left: Model, right: Model) -> Result:
    left_ids, right_ids = (tuple(node.id for node in model.graph.nodes) for model in (left, right))
    return Result(left, right, _TIMED_OUT, unmatched_left=left_ids, unmatched_right=right_ids, completed=False)


def result_of(
    sweep: Sweep, encodings: LoadedEncodings, *, completed: bool, structural: bool, advice: Advice | None = None
) -> Result:
    kernel = sweep.kernel
    groups = group(sweep, completed=completed)
    outstanding = kernel.open_obligations()
    if not outstanding:
        # The kernel's word is enough. But a search that believes otherwise has a bug, and the report would be false.
        outstanding = [outcome.reason or "a goal was not shown" for found in groups for outcome in found.failures]
    certificate = None if outstanding else certify(kernel, encodings.digest, encodings.assumptions)
    change = None
    if outstanding:
        from onnxproof.refute.precision import precision_change

        if change := precision_change(kernel):
            groups = joined(groups)
    regions: list[Region] = []
    relative = False
    for index, found in enumerate(groups):
        regions.append(describe_region(sweep, found, index, relative=relative, structural=structural))
        relative = relative or bool(found.failures)
    covered_left = {*sweep.exact.pairs.values(), *(place for found in groups for place in found.left)}
    covered_right = {*sweep.exact.pairs, *(place for found in groups for place in found.right)}
    rounded = any(not deviation.exact for step in kernel.accepted for deviation in step.deviations.values())
    result = Result(
        kernel.left,
        kernel.right,
        _conclusion(sweep, regions, outstanding, completed),
        tuple(regions),
        exact_pairs(sweep),
        tuple(node.id for place, node in enumerate(kernel.left.graph.nodes) if place not in covered_left),
        tuple(node.id for place, node in enumerate(kernel.right.graph.nodes) if place not in covered_right),
        completed,
        assumptions=(*kernel.assumptions, *encodings.assumptions),
        grade="rounded-constants" if rounded else "exact",
        warnings=tuple(
            dict.fromkeys([*kernel.left.warnings, *kernel.right.warnings, *absorption_warnings(kernel, groups)])
        ),
        certificate=certificate,
    )
    if not outstanding or not completed:
        return result
    refutation = None
    if not kernel.interface.mismatches:
        result, refutation = _refuted(result, sweep, groups, outstanding, change)
    if advice is None or change is not None:
        return result
    from onnxproof.diagnose.suggestions import suggestions

    still_open = [one for one in groups if one.failures]
    flags = suggestions(kernel, still_open, refutation, unroll=advice.unroll, seconds=advice.seconds)
    return replace(result, suggestions=flags)


def _refuted(
    result: Result,
    sweep: Sweep,
    groups: Sequence[NodeRegion],
    outstanding: Sequence[str],
    change: PrecisionChange | None,
) -> tuple[Result, Refutation | None]:
    """The result of an unproven pair, after a search for a counterexample. A proven pair never imports this search."""
    from onnxproof.diagnose.diagnostics import summary, told
    from onnxproof.refute.buffers import overflow
    from onnxproof.refute.refutation import refute

    if not any(one.failures for one in groups) and (failure := overflow(sweep.kernel)):
        conclusion = Conclusion("rejected", "Rejected", _sentence(failure.text))
        return replace(result, conclusion=conclusion, witness=failure.witness), None
    found = refute(sweep.kernel, sweep.sizes, groups)
    regions = {
        one: told(sweep.kernel, one, old, found, change) for one, old in zip(groups, result.regions, strict=True)
    }
    result = replace(result, regions=tuple(regions.values()))
    if found is None or found.finding is None:
        return replace(result, conclusion=_conclusion(sweep, result.regions, outstanding, result.completed)), found
    detail = " ".join(map(_sentence, summary(found, regions, change)))
    return replace(result, conclusion=Conclusion("rejected", "Rejected", detail), witness=found.witness), found


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _conclusion(sweep: Sweep, regions: Sequence[Region], outstanding: Sequence[str], completed: bool) -> Conclusion:
    mismatches = sweep.kernel.interface.mismatches
    if mismatches:
        return Conclusion("rejected", "Rejected", _sentence("; ".join(mismatches[:3])))
    if not outstanding and not regions:
        return Conclusion("identical", "Identical", "Every node has a partner that does the same to the same inputs.")
    if not outstanding:
        detail = f"The models agree for all inputs and sizes; their graphs differ in {_count(len(regions), 'region')}."
        return Conclusion("proven", "Proven equivalent", detail)
    if not completed:
        return _TIMED_OUT
    still_open = [region for region in regions if region.status != "proven"]
    reason = still_open[0].proof_details.reason if still_open else outstanding[0]
    lead = f"{len(still_open)} of {_count(len(regions), 'region')} neither proven nor refuted: " if still_open else ""
    if still_open and all(region.status == "structural" for region in still_open):
        return Conclusion("structural", "Undecided", _sentence(lead + reason))
    return Conclusion("unresolved", "Undecided", _sentence(lead + reason))
