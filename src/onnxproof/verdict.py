"""From a finished sweep to a Result. Only a certificate makes it `proven` or `identical`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnxproof.align.account import describe_region, exact_pairs
from onnxproof.align.regions import group
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.kernel.certificate import certify
from onnxproof.kernel.interface import all_nodes
from onnxproof.model import opsets
from onnxproof.model.graph import Model
from onnxproof.result import Conclusion, Region, Result

_TIMED_OUT = Conclusion("unresolved", "Undecided", "The time limit was reached before the comparison was complete.")


def out_of_time(left: Model, right: Model) -> Result:
    left_ids, right_ids = (tuple(node.id for node in model.graph.nodes) for model in (left, right))
    return Result(left, right, _TIMED_OUT, unmatched_left=left_ids, unmatched_right=right_ids, completed=False)


def result_of(sweep: Sweep, encodings: LoadedEncodings, *, completed: bool, structural: bool) -> Result:
    kernel = sweep.kernel
    groups = group(sweep, completed=completed)
    regions: list[Region] = []
    relative = False
    for index, found in enumerate(groups):
        regions.append(describe_region(sweep, found, index, relative=relative, structural=structural))
        relative = relative or bool(found.failures)
    outstanding = kernel.outstanding()
    certificate = None if outstanding else certify(kernel, encodings.digest, encodings.assumptions)
    covered_left = {*sweep.exact.pairs.values(), *(place for found in groups for place in found.left)}
    covered_right = {*sweep.exact.pairs, *(place for found in groups for place in found.right)}
    return Result(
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
        warnings=tuple(dict.fromkeys(_warnings(sweep))),
        certificate=certificate,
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
        detail = f"The models agree for all inputs and sizes; they differ in {_count(len(regions), 'region')}."
        return Conclusion("proven", "Proven equivalent", detail)
    if not completed:
        return _TIMED_OUT
    still_open = [region for region in regions if region.status != "proven"]
    reason = still_open[0].proof_details.reason if still_open else outstanding[0]
    lead = f"{len(still_open)} of {_count(len(regions), 'region')} neither proven nor refuted: " if still_open else ""
    if still_open and all(region.status == "structural" for region in still_open):
        return Conclusion("structural", "Undecided", _sentence(lead + reason))
    return Conclusion("unresolved", "Undecided", _sentence(lead + reason))


def _warnings(sweep: Sweep) -> Iterator[str]:
    kernel = sweep.kernel
    for side, model in (("left", kernel.left), ("right", kernel.right)):
        yield from model.warnings
        for node in all_nodes(model):
            if opsets.availability(node.domain, node.op_type, node.opset) == "runtime":
                yield f"the {side} model uses {node.operator} at opset {node.opset}, where only onnxruntime has it"
