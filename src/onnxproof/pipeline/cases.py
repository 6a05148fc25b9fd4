"""Compares models that hold Ifs case by case, and puts the results of the cases together."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from onnxproof.align.branches import Case, find_cases, ifs_are_alike
from onnxproof.analysis.branches import INTERNAL, BadChoice, CaseFails, is_if
from onnxproof.analysis.meaning import nodes_within
from onnxproof.certificate.cases import ImpossibleCase, certify_cases
from onnxproof.goals.limits import LARGEST_IF_READ_AGAIN
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model
from onnxproof.pipeline.comparison import Comparison
from onnxproof.pipeline.conclude import Concluded, conclude, proven
from onnxproof.result import Region, Result
from onnxproof.smt.solver import OutOfTime, Solver

_WORST_FIRST = ("rejected", "unresolved", "structural", "proven", "identical")
Finish = Callable[[Comparison, Concluded], Result]  # The phases that follow the sweep.


def with_branches(comparison: Comparison, finish: Finish, as_a_whole: Callable[[], Result]) -> Result:
    """By cases, or with each If read as if-then-else: the more promising way first, and the other if that is open."""
    whole = as_a_whole() if ifs_are_alike(comparison.left, comparison.right) else None
    if whole is not None and _is_final(whole):
        return whole
    try:
        split = _by_cases(comparison, finish)
    except OutOfTime:
        split = None
    if split is not None and (_is_final(split) or (whole is None and _has_large_branches(comparison.right))):
        return split
    if whole is None:
        whole = as_a_whole()
    return whole if split is None or whole.proven or whole.conclusion.code == "rejected" else split


def _is_final(result: Result) -> bool:
    return result.proven or result.conclusion.code == "rejected" or not result.completed


def _has_large_branches(model: Model) -> bool:
    return any(len(list(nodes_within(node))) > LARGEST_IF_READ_AGAIN for node in model.graph.nodes if is_if(node))


def _by_cases(comparison: Comparison, finish: Finish) -> Result | None:
    """None if no If is worth a case, or if the cases that were chosen turn out not to fit."""
    registry, encodings = comparison.encodings.registry, comparison.encodings
    with comparison.stopwatch.phase("analyse"):
        solver = comparison.options.budget.solver()
        cases = find_cases(comparison.left, comparison.right, comparison.claim, registry, solver)
    try:
        running, evidence = _swept(comparison, cases)
    except (BadChoice, Refused):
        return None
    still_open = [concluded for _, concluded in running if concluded.obligations]
    if not running or not all(_takes_its_branches(concluded.sweep.kernel) for concluded in still_open):
        return None
    # Flags are checked in one case only. They narrow the claim, so they serve if all other cases are proven.
    options = replace(comparison.options, suggest=comparison.options.suggest and len(still_open) == 1)
    results = [finish(replace(part, options=options), concluded) for part, concluded in running]
    result = replace(_merged(results), left=comparison.left, right=comparison.right)
    if still_open:
        return result
    try:
        certificate = certify_cases(evidence, encodings.digest, encodings.assumptions)
    except Refused:
        return None
    return replace(result, conclusion=proven(result.regions), certificate=certificate)


def _swept(
    comparison: Comparison, cases: Sequence[Case]
) -> tuple[list[tuple[Comparison, Concluded]], list[Kernel | ImpossibleCase]]:
    """The cases in which the left model may run; and for every case, what a certificate needs of it."""
    running: list[tuple[Comparison, Concluded]] = []
    kernels: dict[int, Kernel] = {}
    for number, case in enumerate(cases):
        part = replace(comparison, left=case.left, right=case.right)
        try:
            swept = part.sweep()
        except (CaseFails, NeverRuns):
            continue
        kernels[number] = swept.sweep.kernel
        with comparison.stopwatch.phase("conclude"):
            running.append((part, conclude(part, swept)))
        if not swept.completed:
            return running, []
    claim = next((kernel.claim for kernel in kernels.values()), comparison.claim)
    registry, deadline = comparison.encodings.registry, comparison.options.deadline
    return running, [
        kernels.get(number) or ImpossibleCase(case.left, case.right, claim, registry, Solver(deadline))
        for number, case in enumerate(cases)
    ]


def _takes_its_branches(kernel: Kernel) -> bool:
    """Unless the right model is shown to be in this case, a fault of the case need not be a fault of the model."""
    nodes = kernel.right.graph.nodes
    return not kernel.interface.mismatches and all(nodes[place].domain != INTERNAL for place in kernel.not_known_to_run)


def _merged(results: Sequence[Result]) -> Result:
    """The worst case gives the verdict. Its regions come first, since its text refers to them by number."""
    ordered = sorted(results, key=lambda result: _WORST_FIRST.index(result.conclusion.code))
    regions: dict[Hashable, Region] = {}
    for result in ordered:
        for region in result.regions:
            key: Hashable = region.left_node_ids, region.right_node_ids
            if not (region.left_node_ids or region.right_node_ids):
                key = region.left_anchor, region.right_anchor
            other = regions.get(key)
            if other is None or _WORST_FIRST.index(region.status) < _WORST_FIRST.index(other.status):
                regions[key] = replace(region, index=len(regions) if other is None else other.index)
    pairs = {(pair.left_node_id, pair.right_node_id): pair for result in ordered for pair in result.exact_pairs}
    return replace(
        ordered[0],
        regions=tuple(regions.values()),
        exact_pairs=tuple(pairs.values()),
        unmatched_left=tuple(dict.fromkeys(id for result in ordered for id in result.unmatched_left)),
        unmatched_right=tuple(dict.fromkeys(id for result in ordered for id in result.unmatched_right)),
        completed=all(result.completed for result in ordered),
        assumptions=tuple(dict.fromkeys(text for result in results for text in result.assumptions)),
        grade="exact" if all(result.grade == "exact" for result in ordered) else "rounded-constants",
        warnings=tuple(dict.fromkeys(text for result in ordered for text in result.warnings)),
    )
