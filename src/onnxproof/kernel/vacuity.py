"""No proof from a contradiction: there must be sizes at which the assumptions hold and the left model runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, MAX_SIZE, Symbol, Term, lift, read, subterms
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.errors import InputError
from onnxproof.smt.smtlib import script
from onnxproof.smt.solver import Solver

_BOXES = (1 << 8, 1 << 16, MAX_SIZE)  # Small sizes are tried first: among all, Z3 gives up even on `a * b = 6`.
_FLOORS = (1 << 8, 1 << 10)  # For sizes that a condition refuses when they are least. They are those of real images.


class NeverRuns(InputError):
    """The left model runs at no sizes that the assumptions allow, so any claim about it would be empty."""


def size_symbols(claims: Sequence[Term]) -> list[Symbol]:
    found = {symbol for claim in claims for symbol in claim.symbols if symbol.kind == "size"}
    # The inputs' axes come before sizes that depend on data.
    return sorted(found, key=lambda symbol: (symbol.side in ("left", "right"), len(symbol.name), symbol.name))


def holds_at(claims: Sequence[Term], sizes: Mapping[Symbol, int]) -> bool | None:
    """By exact arithmetic, with no solver. None if these sizes leave it open."""
    if not all(symbol.bounds[0] <= size <= symbol.bounds[1] for symbol, size in sizes.items()):
        return False
    result = all_of(map(unfolder(lambda symbol: lift(sizes[symbol]) if symbol in sizes else None), claims))
    if result is FALSE:
        return False
    return True if result.is_const and sizes.keys() >= set(size_symbols(claims)) else None


def least_sizes(claims: Sequence[Term], solver: Solver) -> dict[Symbol, int] | None:
    """Each size in turn is made as small as it can be, so the result does not depend on the solver's models."""
    symbols = size_symbols(claims)
    lowest = {symbol: int(symbol.bounds[0]) for symbol in symbols}
    if holds_at(claims, lowest):
        return lowest
    for most in _BOXES:
        chosen = [*claims, *(read(symbol) <= most for symbol in symbols)]
        if (sizes := solver.example(chosen)) is not None:
            break
    else:
        return None
    for symbol in symbols:
        low = lowest[symbol]
        while low < sizes[symbol]:
            limit = min(2 * low, (low + sizes[symbol]) // 2)  # The least size is seldom far from the lower bound.
            smaller = solver.example([*chosen, read(symbol) <= limit])
            low, sizes = (limit + 1, sizes) if smaller is None else (low, {**sizes, **smaller})
        chosen.append(equal(read(symbol), sizes[symbol]))
    return sizes


def _refuses_every_member(baseline: Baseline, given: Condition) -> bool:
    """Whether a condition on one element of an input fails for all that the input is assumed to be among."""
    reads = [term for term in subterms([given.claim]) if term.op == "read" and term.data.kind == "value"]
    owner = baseline.context.owners.get(reads[0].data) if len(reads) == 1 and reads[0].sort == "int" else None
    assumed = baseline.declared.assumptions.inputs.get(owner.name) if owner and not owner.producer else None
    if assumed is None or not assumed.among or assumed.right_padded:
        return False
    members = (lift(int(member)) for member in assumed.among[0] if member.denominator == 1)
    return all(unfolder({reads[0].data: member}.get)(given.claim) is FALSE for member in members)


def exhibit_sizes(baseline: Baseline, solver: Solver, model_name: str) -> dict[str, int] | None:
    """The least sizes of the dynamic axes that meet all conditions on sizes and constants. None if none are found."""
    hypotheses = baseline.context.sizes.hypotheses
    sizes = least_sizes(hypotheses, solver)
    cause = next((f" ({given.text})" for given in baseline.givens if given.claim is FALSE), "")
    never = f"{model_name}: the model runs at no sizes"
    if baseline.declared.claim.assume or baseline.declared.claim.dims:
        never += " that the assumptions allow"
    if sizes is None or holds_at(hypotheses, sizes) is False:
        if solver.answer(script(hypotheses, ()).text) == "unsat":
            raise NeverRuns(never + cause)
        return None
    declared = sorted(baseline.declared.size_symbols, key=lambda symbol: symbol.name)
    floors = iter(_FLOORS)
    while True:
        sizes = {**{symbol: int(symbol.bounds[0]) for symbol in declared}, **sizes}
        too_small = _sizes_that_fail(baseline, sizes, never)
        if not too_small:
            return {symbol.label: int(sizes[symbol]) for symbol in declared}
        # Such a condition is no hypothesis, as when a float counts the boxes of which the best 300 are taken.
        if (floor := next(floors, None)) is None:
            return None
        sizes = least_sizes([*hypotheses, *(read(symbol) >= floor for symbol in too_small)], solver)
        if sizes is None or holds_at(hypotheses, sizes) is False:
            return None


def _sizes_that_fail(baseline: Baseline, sizes: Mapping[Symbol, int], never: str) -> list[Symbol]:
    """Those in the first condition that is false at these sizes. Empty only if none is."""
    execution = Execution(baseline.context)
    execution.arrays = dict(sizes)
    for given in baseline.givens:
        if _refuses_every_member(baseline, given):
            raise NeverRuns(f"{never} ({given.text})")
        terms = (given.claim, *given.variables)
        if all(s.kind in ("stored", "constant_use") or s in execution.arrays for term in terms for s in term.symbols):
            try:
                if not execution.holds(given):
                    if not (involved := size_symbols(terms)):
                        raise NeverRuns(f"{never} ({given.text})")
                    return involved
            except (TooLarge, Unknowable):  # To count its rounds, a loop may need data.
                continue
    return []
