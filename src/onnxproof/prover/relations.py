"""Moves that relate applications of a function whose operands are not equal, but linear combinations of each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations

import numpy as np

from onnxproof.algebra.scalars import apply, equal
from onnxproof.algebra.terms import Term, const
from onnxproof.goals import limits
from onnxproof.prover.functions import exp_of_sum
from onnxproof.prover.proof_builder import Premises
from onnxproof.prover.ring import NOUGHT, Poly, atoms, is_call, is_data
from onnxproof.prover.search import Case, Progress, Search

Combination = dict[Term, Fraction]  # Terms with their coefficients.
Split = tuple[list[tuple[Term, int]], Premises]  # Terms with signs that add up to a given one, and why.


def seeming_combinations(
    target: Term, others: Sequence[Term], case: Case, denominator: int = limits.HIGHEST_MULTIPLE
) -> Iterator[Combination]:
    """Rational combinations of a few of the others that agree with the target at the samples, shortest first."""
    values = case.points.values(target, *others)
    if values is None:
        return
    samples = np.stack(np.broadcast_arrays(np.zeros(1), *values)[1:], axis=1)
    samples = samples[np.all(np.abs(samples) <= np.finfo(np.float32).max, axis=1)]  # So that no square overflows.
    wanted, columns = samples[:, 0], samples[:, 1:]
    if not np.any(wanted):
        return
    for size in range(1, limits.MOST_TERMS_OF_A_RELATION + 1):
        for places in combinations(range(len(others)), size):
            chosen = columns[:, places]
            fit = np.linalg.lstsq(chosen, wanted)[0]
            ratios = [Fraction(float(c)).limit_denominator(denominator) for c in np.nan_to_num(fit)]
            parts = chosen * np.array(ratios, float)
            error = np.abs(parts.sum(axis=1) - wanted)
            if all(ratios) and np.all(error <= limits.RELATION_TOLERANCE * np.abs(parts).sum(axis=1)):
                yield {others[place]: ratio for place, ratio in zip(places, ratios, strict=True)}


def simplest_first(search: Search, operands: Sequence[Term], case: Case) -> list[Term]:
    """Distinct operands, by their number of terms and then by their size: `x/2`, `x`, `x + y`."""

    def complexity(operand: Term) -> tuple[int, float]:
        values = case.points.values(operand)
        size = 0.0 if values is None else float(f"{np.median(np.abs(values[0])):.6g}")
        return len(search.ring.expand(operand)), size

    return sorted(list(dict.fromkeys(operands))[: limits.MOST_RELATED_OPERANDS], key=complexity)


def as_summands(search: Search, target: Term, others: Sequence[Term], case: Case) -> Split | None:
    """The target as a sum of fractions of the others, each with a sign, and why: `3x/2` is `x/2 + x/2 + x/2`."""
    for combination in seeming_combinations(target, others, case):
        if any(abs(ratio.numerator) > limits.HIGHEST_MULTIPLE for ratio in combination.values()):
            continue
        summands = []
        for other, ratio in combination.items():
            summands += [(other * Fraction(1, ratio.denominator), 1 if ratio > 0 else -1)] * abs(ratio.numerator)
        premises = search.equal(target, sum((unit * sign for unit, sign in summands), NOUGHT), case)
        if premises is not None:
            return summands, premises
    return None


def merge_proportional(search: Search, difference: Poly, case: Case) -> Progress | None:
    """f(r·a) = f(r)·f(a) for inverses and roots, and a number r > 0: the root of a mean against that of a sum."""
    calls = [atom for atom in atoms(difference) if is_call(atom, "inv", "sqrt") and is_data(atom)]
    for a, b in combinations(calls, 2):
        if a.data != b.data:
            continue
        for combination in seeming_combinations(a.args[0], b.args, case, limits.LARGEST_RATIO_DENOMINATOR):
            ratio = const(combination[b.args[0]], "real")
            found = search.equal(a.args[0], ratio * b.args[0], case) if 0 < ratio.data != 1 else None
            if found is not None:
                value, law = apply(a.data, ratio) * b, search.proof.axiom(f"{a.data}_product", ratio, b.args[0])
                return search.substituted(difference, {a: (value, search.lemma(equal(a, value), case, (*found, law)))})
    return None


def relate_exponentials(search: Search, difference: Poly, case: Case) -> Progress | None:
    """Writes an exponential as a product of simpler ones that are met too: `exp(x)` is `exp(x/2)·exp(x/2)`."""
    exponents = [atom.args[0] for atom in atoms(difference) if is_call(atom, "exp")]
    if len(exponents) < 2:
        return None
    exponents = simplest_first(search, exponents, case)
    for place in reversed(range(1, len(exponents))):
        found = as_summands(search, exponents[place], exponents[:place], case)
        if found is not None:
            atom, (value, laws) = apply("exp", exponents[place]), exp_of_sum(search, found[0])
            premises = search.lemma(equal(atom, value), case, found[1] + laws)
            return search.substituted(difference, {atom: (value, premises)})
    return None
