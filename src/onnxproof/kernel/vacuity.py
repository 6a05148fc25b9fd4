"""No proof from a contradiction: there must be sizes at which the assumptions hold and the left model runs."""

from __future__ import annotations

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.terms import FALSE
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.execution import Execution
from onnxproof.errors import InputError
from onnxproof.kernel.smtlib import script
from onnxproof.kernel.solver import Solver


class NeverRuns(InputError):
    """The left model runs at no sizes that the assumptions allow, so any claim about it would be empty."""


def exhibit_sizes(baseline: Baseline, solver: Solver, model_name: str) -> dict[str, int] | None:
    """Sizes of the dynamic axes that meet all conditions on sizes and constants. None if the solver finds none."""
    hypotheses = baseline.world.sizes.hypotheses
    sizes = solver.example(hypotheses) if hypotheses else {}
    cause = next((f" ({given.text})" for given in baseline.givens if given.claim is FALSE), "")
    never = f"{model_name}: the model runs at no sizes"
    if baseline.declared.claim.assume or baseline.declared.claim.dims:
        never += " that the assumptions allow"
    if sizes is None:
        if solver.answer(script(hypotheses, ()).text) == "unsat":
            raise NeverRuns(never + cause)
        return None
    execution = Execution(baseline.world)
    declared = sorted(baseline.declared.size_sources, key=lambda source: source.name)
    execution.arrays = {**{source: int(source.bounds[0]) for source in declared}, **sizes}
    for given in baseline.givens:
        sources = given.claim.sources.union(*(variable.sources for variable in given.variables))
        if all(source.kind in ("stored", "use") or source in execution.arrays for source in sources):
            try:
                if not execution.holds(given):
                    if all(source.kind != "size" for source in sources):
                        raise NeverRuns(f"{never} ({given.text})")
                    return None
            except TooLarge:
                continue
    return {source.label: int(execution.arrays[source]) for source in declared}
