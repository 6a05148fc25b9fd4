"""Asks the solver for input values at which an element-wise goal is false, such as the one that meets a threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from onnxproof.algebra.exactness import stored_value
from onnxproof.algebra.rewriting import unfolder
from onnxproof.algebra.scalars import to_real
from onnxproof.algebra.terms import BINDERS, Symbol, Term, read, subterms
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt
from onnxproof.goals.samples import is_heavy
from onnxproof.kernel.goals import equality
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused

_REACH = 2**40  # The solver gives only sizes, so a number is a size less this.
_STEPS_A_UNIT = 1024  # Floats are sought among multiples of this fraction, which float32 holds exactly.


def solved_values(kernel: Kernel, attempts: Sequence[GoalAttempt]) -> Iterator[dict[str, float]]:
    """For each goal, one number an input. They are guesses: the solver is told nothing of stored tensors."""
    for attempt in attempts[: limits.MOST_GOALS_SOLVED]:
        claim = _over_the_inputs(kernel, attempt)
        if claim is None:
            continue
        inputs = {
            symbol: (name, Symbol(f"guess{place}", "size", "int", bounds=(0, 2 * _REACH)))
            for place, (name, value) in enumerate(kernel.baseline.inputs.items())
            for symbol in value.symbols
            if symbol in claim.symbols and symbol.sort != "bool"
        }
        numbers = {symbol: _number(symbol, guess) for symbol, (_, guess) in inputs.items()}
        question = ~unfolder(numbers.get)(claim)
        in_range = [(x >= int(s.bounds[0])) & (x <= int(s.bounds[1])) for s, x in numbers.items() if s.sort == "int"]
        found = kernel.solver.example([question, *in_range]) if inputs and _is_linear(question) else None
        if found is not None:
            whole = {symbol: found.get(guess, _REACH) - _REACH for symbol, (_, guess) in inputs.items()}
            yield {inputs[s][0]: n if s.sort == "int" else n / _STEPS_A_UNIT for s, n in whole.items()}


def _number(symbol: Symbol, guess: Symbol) -> Term:
    whole = read(guess) - _REACH
    return whole if symbol.sort == "int" else to_real(whole) * Fraction(1, _STEPS_A_UNIT)


def _over_the_inputs(kernel: Kernel, attempt: GoalAttempt) -> Term | None:
    if attempt.value is None or attempt.representative is None:
        return None
    try:
        claim = equality(attempt.value, attempt.representative, attempt.view).goals[1].claim
    except Refused:
        return None
    through = {attempt.value}
    while len(through) <= limits.MOST_VALUES_SOLVED:
        unfolded = kernel.cuts.unfolding(through)(claim)
        read_values = (kernel.context.owners.get(symbol) for symbol in unfolded.symbols)
        computed = {value for value in read_values if value and value.producer}
        if not computed:
            return unfolder(stored_value)(unfolded)
        if computed <= through or any(map(is_heavy, computed)):
            break
        through |= computed
    return None


def _is_linear(claim: Term) -> bool:
    """On other questions the solver may spend long, and its models are of little use."""
    for count, term in enumerate(subterms([claim])):
        product = term.op == "mul" and not any(arg.is_const for arg in term.args)
        product |= term.op == "poly" and any(len(monomial) > 1 for monomial, _ in term.data)
        product |= term.op in ("div", "mod") and not term.args[1].is_const
        if product or term.op in BINDERS or count > limits.MOST_TERMS_SOLVED:
            return False
    return True
