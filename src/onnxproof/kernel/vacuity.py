"""No proof from a contradiction: there must be sizes at which the assumptions hold and the left model runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, MAX_SIZE, Symbol, Term, lift, read, subterms
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.execution import Execution
from onnxproof.errors import InputError
from onnxproof.smt.smtlib import script
from onnxproof.smt.solver import Solver

_BOXES = (1 << 8, 1 << 16, MAX_SIZE)  # Small sizes are tried first: among all, Z3 gives up even on `a * b = 6`.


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
    execution = Execution(baseline.context)
    declared = sorted(baseline.declared.size_symbols, key=lambda symbol: symbol.name)
    execution.arrays = {**{symbol: int(symbol.bounds[0]) for symbol in declared}, **sizes}
    for given in baseline.givens:
        if _refuses_every_member(baseline, given):
            raise NeverRuns(f"{never} ({given.text})")
        symbols = given.claim.symbols.union(*(variable.symbols for variable in given.variables))
        if all(symbol.kind in ("stored", "constant_use") or symbol in execution.arrays for symbol in symbols):
            try:
                if not execution.holds(given):
                    if all(symbol.kind != "size" for symbol in symbols):
                        raise NeverRuns(f"{never} ({given.text})")
                    return None
            except TooLarge:
                continue
    return {symbol.label: int(execution.arrays[symbol]) for symbol in declared}
