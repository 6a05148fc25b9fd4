"""The two phases that only an unproven pair goes through: look for a counterexample, and say what was found."""

from __future__ import annotations

from dataclasses import dataclass, replace

from onnxproof.diagnose.diagnostics import summary, told
from onnxproof.diagnose.suggestions import suggestions
from onnxproof.goals.limits import SECONDS_TO_SUGGEST
from onnxproof.pipeline.comparison import Comparison
from onnxproof.pipeline.conclude import Concluded, conclusion, rejected
from onnxproof.refute import refutation
from onnxproof.refute.buffers import Overflow, overflow
from onnxproof.refute.refutation import Refutation
from onnxproof.result import Result


@dataclass(frozen=True)
class Evidence:
    """What each way of refuting a pair came to. None where it was not tried."""

    overflow: Overflow | None = None
    refutation: Refutation | None = None


def refute(comparison: Comparison, concluded: Concluded) -> Evidence:
    sweep, regions = concluded.sweep, concluded.regions
    if sweep.kernel.interface.mismatches:
        return Evidence()
    if not any(region.failures for region in regions) and (failure := overflow(sweep.kernel)):
        return Evidence(overflow=failure)
    return Evidence(refutation=refutation.refute(sweep.kernel, sweep.sizes, regions))


def diagnose(comparison: Comparison, concluded: Concluded, evidence: Evidence) -> Result:
    """The result with its verdict, the causes of its faults, and the flags under which the pair is proven."""
    result = _with_verdict(concluded, evidence)
    if not comparison.options.suggest or concluded.precision_change is not None:
        return result
    still_open = [region for region in concluded.regions if region.failures]
    seconds = max(SECONDS_TO_SUGGEST, 2 * comparison.stopwatch.elapsed)
    flags = suggestions(
        concluded.sweep.kernel, still_open, evidence.refutation, unroll=comparison.options.unroll, seconds=seconds
    )
    return replace(result, suggestions=flags)


def _with_verdict(concluded: Concluded, evidence: Evidence) -> Result:
    result, kernel, change = concluded.result, concluded.sweep.kernel, concluded.precision_change
    if kernel.interface.mismatches:
        return result
    if evidence.overflow is not None:
        return replace(result, conclusion=rejected(evidence.overflow.text), witness=evidence.overflow.witness)
    found = evidence.refutation
    both = zip(concluded.regions, result.regions, strict=True)
    regions = {region: told(kernel, region, described, found, change) for region, described in both}
    result = replace(result, regions=tuple(regions.values()))
    if found is None or found.finding is None:
        undecided = conclusion(kernel, result.regions, concluded.obligations, completed=result.completed)
        return replace(result, conclusion=undecided)
    return replace(result, conclusion=rejected(*summary(found, regions, change)), witness=found.witness)
