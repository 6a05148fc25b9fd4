"""No proof from a contradiction: there must be sizes at which the assumptions hold and the left model runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, MAX_SIZE, Source, Term, lift, read, subterms
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.execution import Execution
from onnxproof.errors import InputError
from onnxproof.kernel.smtlib import script
from onnxproof.kernel.solver import Solver

_BOXES = (1 << 8, 1 << 16, MAX_SIZE)  # Small sizes are tried first: among all, Z3 gives up even on `a * b = 6`.


class NeverRuns(InputError):
    """The left model runs at no sizes that the assumptions allow, so any claim about it would be empty."""


def size_sources(claims: Sequence[Term]) -> list[Source]:
    found = {source for claim in claims for source in claim.sources if source.kind == "size"}
    # The inputs' axes, whose names begin with a small letter, come before sizes that depend on data.
    return sorted(found, key=lambda source: (source.name[0].isupper(), len(source.name), source.name))


def holds_at(claims: Sequence[Term], sizes: Mapping[Source, int]) -> bool | None:
    """By exact arithmetic, with no solver. None if these sizes leave it open."""
    if not all(source.bounds[0] <= size <= source.bounds[1] for source, size in sizes.items()):
        return False
    result = all_of(map(unfolder(lambda source: lift(sizes[source]) if source in sizes else None), claims))
    if result is FALSE:
        return False
    return True if result.is_const and sizes.keys() >= set(size_sources(claims)) else None


def least_sizes(claims: Sequence[Term], solver: Solver) -> dict[Source, int] | None:
    """Each size in turn is made as small as it can be, so the result does not depend on the solver's models."""
    sources = size_sources(claims)
    lowest = {source: int(source.bounds[0]) for source in sources}
    if holds_at(claims, lowest):
        return lowest
    for most in _BOXES:
        chosen = [*claims, *(read(source) <= most for source in sources)]
        if (sizes := solver.example(chosen)) is not None:
            break
    else:
        return None
    for source in sources:
        low = lowest[source]
        while low < sizes[source]:
            limit = min(2 * low, (low + sizes[source]) // 2)  # The least size is seldom far from the lower bound.
            smaller = solver.example([*chosen, read(source) <= limit])
            low, sizes = (limit + 1, sizes) if smaller is None else (low, {**sizes, **smaller})
        chosen.append(equal(read(source), sizes[source]))
    return sizes


def _refuses_every_member(baseline: Baseline, given: Condition) -> bool:
    """Whether a condition on one element of an input fails for all that the input is assumed to be among."""
    reads = [term for term in subterms([given.claim]) if term.op == "read" and term.data.kind == "value"]
    owner = baseline.world.owners.get(reads[0].data) if len(reads) == 1 and reads[0].sort == "int" else None
    assumed = baseline.declared.assumptions.inputs.get(owner.name) if owner and not owner.producer else None
    if assumed is None or not assumed.among or assumed.right_padded:
        return False
    members = (lift(int(member)) for member in assumed.among[0] if member.denominator == 1)
    return all(unfolder({reads[0].data: member}.get)(given.claim) is FALSE for member in members)


def exhibit_sizes(baseline: Baseline, solver: Solver, model_name: str) -> dict[str, int] | None:
    """The least sizes of the dynamic axes that meet all conditions on sizes and constants. None if none are found."""
    hypotheses = baseline.world.sizes.hypotheses
    sizes = least_sizes(hypotheses, solver)
    cause = next((f" ({given.text})" for given in baseline.givens if given.claim is FALSE), "")
    never = f"{model_name}: the model runs at no sizes"
    if baseline.declared.claim.assume or baseline.declared.claim.dims:
        never += " that the assumptions allow"
    if sizes is None or holds_at(hypotheses, sizes) is False:
        if solver.answer(script(hypotheses, ()).text) == "unsat":
            raise NeverRuns(never + cause)
        return None
    execution = Execution(baseline.world)
    declared = sorted(baseline.declared.size_sources, key=lambda source: source.name)
    execution.arrays = {**{source: int(source.bounds[0]) for source in declared}, **sizes}
    for given in baseline.givens:
        if _refuses_every_member(baseline, given):
            raise NeverRuns(f"{never} ({given.text})")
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
