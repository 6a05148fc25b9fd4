"""From a finished sweep to a Result. Only a certificate makes it `proven` or `identical`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxproof.align.account import describe_region, exact_pairs
from onnxproof.align.regions import Group, group, joined
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.kernel.certificate import certify
from onnxproof.model.graph import Model
from onnxproof.result import Conclusion, Region, Result

if TYPE_CHECKING:
    from onnxproof.align.faults.precision import PrecisionChange

_TIMED_OUT = Conclusion("unresolved", "Undecided", "The time limit was reached before the comparison was complete.")


def out_of_time(left: Model, right: Model) -> Result:
    left_ids, right_ids = (tuple(node.id for node in model.graph.nodes) for model in (left, right))
    return Result(left, right, _TIMED_OUT, unmatched_left=left_ids, unmatched_right=right_ids, completed=False)


def result_of(sweep: Sweep, encodings: LoadedEncodings, *, completed: bool, structural: bool) -> Result:
    kernel = sweep.kernel
    groups = group(sweep, completed=completed)
    outstanding = kernel.outstanding()
    certificate = None if outstanding else certify(kernel, encodings.digest, encodings.assumptions)
    change = None
    if outstanding:
        from onnxproof.align.faults.precision import precision_change

        if change := precision_change(kernel):
            groups = joined(groups)
    regions: list[Region] = []
    relative = False
    for index, found in enumerate(groups):
        regions.append(describe_region(sweep, found, index, relative=relative, structural=structural))
        relative = relative or bool(found.failures)
    covered_left = {*sweep.exact.pairs.values(), *(place for found in groups for place in found.left)}
    covered_right = {*sweep.exact.pairs, *(place for found in groups for place in found.right)}
    result = Result(
        kernel.left,
        kernel.right,
        _conclusion(sweep, regions, outstanding, completed),
        tuple(regions),
        exact_pairs(sweep),
        tuple(node.id for place, node in enumerate(kernel.left.graph.nodes) if place not in covered_left),
        tuple(node.id for place, node in enumerate(kernel.right.graph.nodes) if place not in covered_right),
        completed,
        assumptions=(*kernel.interface.assumptions(encodings.registry), *encodings.assumptions),
        grade="rounded-constants" if any(region.proof_details.roundings for region in regions) else "exact",
        warnings=tuple(dict.fromkeys([*kernel.left.warnings, *kernel.right.warnings])),
        certificate=certificate,
    )
    if not outstanding or not completed or kernel.interface.mismatches:
        return result
    return _refuted(result, sweep, groups, outstanding, change)


def _refuted(
    result: Result, sweep: Sweep, groups: Sequence[Group], outstanding: Sequence[str], change: PrecisionChange | None
) -> Result:
    """The result of an unproven pair, after a search for a counterexample. A proven pair never imports this search."""
    from onnxproof.align.faults.refutation import refute
    from onnxproof.align.faults.story import summary, told

    found = refute(sweep, groups)
    regions = tuple(told(sweep.kernel, *both, found, change) for both in zip(groups, result.regions, strict=True))
    if found is None or found.finding is None:
        return replace(result, regions=regions, conclusion=_conclusion(sweep, regions, outstanding, result.completed))
    detail = " ".join(map(_sentence, summary(found, regions, change)))
    return replace(
        result, regions=regions, conclusion=Conclusion("rejected", "Rejected", detail), witness=found.witness
    )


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
