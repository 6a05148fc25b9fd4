"""The two phases that only an unproven pair goes through: look for a counterexample, and say what was found."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from onnxproof.diagnose.diagnostics import runtime_note, runtime_summary, summary, with_diagnosis
from onnxproof.diagnose.retraining import retraining_note
from onnxproof.diagnose.suggestions import suggestions
from onnxproof.errors import counted
from onnxproof.goals.limits import SECONDS_TO_SUGGEST
from onnxproof.pipeline.comparison import Comparison
from onnxproof.pipeline.conclude import Concluded, conclusion, rejected, sentence
from onnxproof.refute import refutation
from onnxproof.refute.buffers import Overflow, overflow
from onnxproof.refute.refutation import Refutation
from onnxproof.refute.runs import GIVING_UP
from onnxproof.refute.runtime import RuntimeSearch, search_in_runtime
from onnxproof.result import Result, Witness


@dataclass
class Evidence:
    """What each way of refuting a pair came to. None where it was not tried."""

    overflow: Overflow | None = None
    refutation: Refutation | None = None
    runtime: RuntimeSearch | None = None


def refute(comparison: Comparison, concluded: Concluded) -> Evidence:
    kernel, sizes, evidence = concluded.sweep.kernel, concluded.sweep.sizes, Evidence()
    if kernel.interface.mismatches:
        return evidence
    still_open = [region for region in concluded.regions if region.failures]
    with suppress(*GIVING_UP):
        evidence.overflow = None if still_open else overflow(kernel)
    if evidence.overflow is not None:
        return evidence
    found = evidence.refutation = refutation.refute(kernel, sizes, still_open, concluded.refutation)
    sources = comparison.options.runtime_sources
    if sources is not None and (found is None or found.counterexample is None):
        suspected = [found.suspected.run.trial] if found is not None and found.suspected is not None else []
        evidence.runtime = search_in_runtime(kernel, sizes, still_open, sources(), suspected)
    return evidence


def diagnose(comparison: Comparison, concluded: Concluded, evidence: Evidence) -> Result:
    """The result with its verdict, the causes of its faults, and the flags under which the pair is proven."""
    result, kernel = _with_verdict(concluded, evidence), concluded.sweep.kernel
    exceeded = comparison.options.budget.exceeded
    if result.conclusion.code != "rejected" and exceeded:
        return _with_remark(replace(result, completed=False), f"the {exceeded} limit ended the search for a witness")
    if concluded.refutation is not None:
        skipped = counted(len(result.unmatched_right), "right node")
        result = _with_remark(result, f"the comparison stopped with {skipped} to go; --locate-all goes on to the end")
    if result.witness is not None and (note := retraining_note(kernel.left.graph, kernel.right.graph)):
        return _with_remark(result, note)
    if not comparison.options.suggest or concluded.precision_change is not None:
        return result
    still_open = [region for region in concluded.regions if region.failures]
    seconds = max(SECONDS_TO_SUGGEST, 2 * comparison.stopwatch.elapsed)
    flags = suggestions(kernel, still_open, evidence.refutation, unroll=comparison.options.unroll, seconds=seconds)
    return replace(result, suggestions=flags)


def _with_remark(result: Result, text: str) -> Result:
    detail = f"{result.conclusion.detail} {sentence(text)}"
    return replace(result, conclusion=replace(result.conclusion, detail=detail))


def _with_verdict(concluded: Concluded, evidence: Evidence) -> Result:
    result, kernel, change = concluded.result, concluded.sweep.kernel, concluded.precision_change
    if kernel.interface.mismatches:
        return result
    if evidence.overflow is not None:
        return replace(result, conclusion=rejected(evidence.overflow.text), witness=evidence.overflow.witness)
    found = evidence.refutation
    both = zip(concluded.regions, result.regions, strict=True)
    regions = {region: with_diagnosis(kernel, region, described, found, change) for region, described in both}
    result = replace(result, regions=tuple(regions.values()))
    if found is not None and found.counterexample is not None:
        return replace(result, conclusion=rejected(*summary(found, regions, change)), witness=found.witness)
    result = replace(result, conclusion=conclusion(kernel, result.regions, concluded.obligations))
    if evidence.runtime is not None:
        return _with_runtime_verdict(concluded, result, evidence.runtime)
    if found is not None and found.suspected is not None:
        misfit = found.runner.misfit
        doubt = "is not shown to run on it" if misfit is None else f"does not load: {misfit.text}"
        return _with_remark(result, f"an input seems to show a difference, but the left model {doubt}")
    return result


def _with_runtime_verdict(concluded: Concluded, undecided: Result, search: RuntimeSearch) -> Result:
    found = search.counterexample
    if found is None:
        return _with_remark(undecided, runtime_note(search))
    reason = runtime_summary(concluded.sweep.kernel, found)
    regions = list(undecided.regions)
    still_open = [place for place, region in enumerate(regions) if region.status != "proven"]
    if len(still_open) == 1 and found.feeds is not None:  # onnxruntime shows only outputs, so no more can be said.
        region = regions[still_open[0]]
        details = replace(region.proof_details, reason=reason)
        regions[still_open[0]] = replace(region, status="rejected", proof_details=details)
    witness = None if found.feeds is None else Witness("model", dict(found.feeds))
    return replace(undecided, conclusion=rejected(reason), regions=tuple(regions), witness=witness)
