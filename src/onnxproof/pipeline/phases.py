"""The story of two loaded models: sweep and conclude; then, unless they are proven, refute and diagnose."""

from __future__ import annotations

from onnxproof.pipeline.comparison import Comparison
from onnxproof.pipeline.conclude import Concluded, conclude, out_of_budget
from onnxproof.result import Result
from onnxproof.smt.solver import OutOfTime


def decide(comparison: Comparison) -> Result:
    """When the budget runs out in any phase, the result is what is known by then."""
    options = comparison.options
    try:
        swept = comparison.sweep()
        with comparison.stopwatch.phase("conclude"):
            concluded = conclude(comparison, swept)
    except (OutOfTime, MemoryError) as cause:
        resource = "memory" if isinstance(cause, MemoryError) else options.budget.exceeded
        return options.annotated(out_of_budget(comparison.left, comparison.right, resource))
    return finish(comparison, concluded)


def finish(comparison: Comparison, concluded: Concluded) -> Result:
    """Models with branches come here once for each case."""
    result = concluded.result
    if concluded.obligations and result.completed:
        from onnxproof.pipeline.unproven import diagnose, refute  # A proven pair does not pay for loading these.

        with comparison.stopwatch.phase("refute"):
            evidence = refute(comparison, concluded)
        with comparison.stopwatch.phase("diagnose"):
            result = diagnose(comparison, concluded, evidence)
    return comparison.options.annotated(result)
