"""A proof by cases. Each case is proven by a kernel of its own, or never runs; together they leave no input out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from onnxproof.algebra.terms import FALSE
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.branches import CaseFails, CaseGraph, Choice
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.declarations import unchecked_nodes
from onnxproof.analysis.meaning import nodes_within
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.certificate.certificate import CASE_FIELDS, FORMAT_VERSION_OF_CASES, Certificate, certify_one, size_query
from onnxproof.kernel.interface import Interface
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.model.graph import Model
from onnxproof.smt.solver import Solver, query_name

_COMPLETE: tuple[set[Choice], ...] = ({"then", "else"}, {"keep"}, {"known then"}, {"known else"})


@dataclass(frozen=True, init=False)
class ImpossibleCase:
    """A case in which the left model is shown never to run. Raises Refused if that is not shown."""

    left: Model
    claim: Claim
    queries: dict[str, str]

    def __init__(self, left: Model, right: Model, claim: Claim, registry: Registry, solver: Solver) -> None:
        interface = Interface(left, right, claim)
        context = AnalysisContext(registry, SizeFacts(solver), claim.block_size)
        try:
            Baseline(context, left.graph, interface.left_claim, interface.fixed)
        except CaseFails:
            pass
        else:
            if not solver.follows(FALSE, context.sizes.hypotheses):
                raise Refused("the left model is not shown never to run in this case")
        queries = {query_name(text): size_query(text, fact) for text, fact in solver.size_queries.items()}
        vars(self).update(left=left, claim=claim, queries=queries)


def _case_of(model: Model) -> CaseGraph:
    if not isinstance(model.graph, CaseGraph):
        raise Refused("a proof by cases holds a model that is no case")
    return model.graph


def require_cover(cases: Iterable[Sequence[Choice]]) -> None:
    """Refuses unless the cases are the leaves of a tree in which each split has both of its branches.

    Cases that agree up to some choice have the same nodes up to there, so that choice is about the same If.
    """
    listed = [tuple(choices) for choices in cases]
    if len(set(listed)) < len(listed):
        raise Refused("a case is listed twice")
    following: dict[tuple[Choice, ...], set[Choice]] = {}
    for choices in listed:
        for place, choice in enumerate(choices):
            following.setdefault(choices[:place], set()).add(choice)
    for before, found in following.items():
        if found not in _COMPLETE:
            raise Refused(f"the cases leave an input out: after {list(before)} they have {sorted(found)}")


def certify_cases(
    cases: Sequence[Kernel | ImpossibleCase], encodings_digest: str, definitions: Sequence[str]
) -> Certificate:
    """Refuses unless the cases together prove the claim."""
    kernels = [case for case in cases if isinstance(case, Kernel)]
    if not kernels:
        raise Refused("the left model runs in none of the cases")
    first = kernels[0]
    left, right = _case_of(first.left).whole, _case_of(first.right).whole
    if any(_case_of(case.left).whole is not left or case.claim != first.claim for case in cases):
        raise Refused("the cases are not of one model and one claim")
    if any(_case_of(kernel.right).whole is not right for kernel in kernels):
        raise Refused("the cases are not of one right model")
    require_cover(_case_of(case.left).choices for case in cases)
    # A kernel passes over the branches that its case drops. They have to load all the same.
    never_taken = frozenset.intersection(*(_case_of(kernel.right).dropped for kernel in kernels))
    lifted = {node for kernel in kernels for node, _ in _case_of(kernel.right).lifted}
    others = {inner for node in right.nodes for inner in nodes_within(node)} - never_taken
    for doubt in unchecked_nodes(left, right, lifted, excused=others):
        raise Refused(doubt)

    parts = {kernel: certify_one(kernel, encodings_digest, definitions) for kernel in kernels}
    queries: dict[str, str] = {}
    rows = []
    for case in cases:
        row: dict[str, object] = {"left": list(_case_of(case.left).choices)}
        if isinstance(case, Kernel):
            row["right"] = list(_case_of(case.right).choices)
            row |= {name: parts[case].manifest[name] for name in CASE_FIELDS}
            queries = {**parts[case].queries, **queries}
        else:
            row["size_queries"] = sorted(case.queries)
            queries = {**case.queries, **queries}
        rows.append(row)
    manifests = [part.manifest for part in parts.values()]
    manifest = {name: value for name, value in manifests[0].items() if name not in CASE_FIELDS}
    manifest |= {
        "format_version": FORMAT_VERSION_OF_CASES,
        "assumptions": list(dict.fromkeys(text for one in manifests for text in one["assumptions"])),
        "grade": "exact" if all(one["grade"] == "exact" for one in manifests) else "rounded-constants",
        "unrolled": any(one["unrolled"] for one in manifests),
        "cases": rows,
    }
    deviations = [part.worst_deviation for part in parts.values() if part.worst_deviation is not None]
    return Certificate(
        manifest,
        dict(sorted(queries.items())),
        max(deviations, default=None),
        sum(part.undecided for part in parts.values()),
    )
