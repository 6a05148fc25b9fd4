"""Numbers that the unproven regions single out: thresholds, failing indices, rows in which weights differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.terms import Term, subterms
from onnxproof.analysis.values import AnalysedNode
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.stored import FailsAt
from onnxproof.refute.runs import Run, Trial
from onnxproof.refute.trials import Hints

_MOST = 12
_MOST_COMPARED = 6
_LARGEST = 1e12


class FalseOn(Refused):
    """A goal does not hold on this input of the models."""

    def __init__(self, run: Run, what: str) -> None:
        super().__init__(f"{what} on an input that was tried, though no output was seen to differ because of it")
        self.run = run


def refuting_runs(outcomes: Iterable[GoalAttempt]) -> list[Run]:
    refusals = (refusal for outcome in outcomes for refusal in outcome.refusals if isinstance(refusal, FalseOn))
    return list(dict.fromkeys(refusal.run for refusal in refusals))


def refuting_trials(outcomes: Iterable[GoalAttempt]) -> list[Trial]:
    return [run.trial for run in refuting_runs(outcomes)]


def steps_of(kernel: Kernel, group: NodeRegion) -> tuple[list[AnalysedNode], list[AnalysedNode]]:
    right = [kernel.entered[place] for place in sorted(group.right) if place in kernel.entered]
    return [kernel.baseline.nodes[place] for place in sorted(group.left)], right


def operators_of(kernel: Kernel, group: NodeRegion) -> tuple[tuple[str, ...], ...]:
    """Equal for the regions that one rewrite makes in several layers."""
    return tuple(tuple(step.node.operator for step in steps) for steps in steps_of(kernel, group))


def altered_weights(kernel: Kernel, group: NodeRegion) -> Iterator[tuple[str, Array, Array]]:
    """Stored tensors that only one side of a region has, each with its nearest match, under the right one's name."""
    left, right = (
        {v.weight.digest: (v.name, v.weight) for step in steps for v in step.operands if v and v.weight}
        for steps in steps_of(kernel, group)
    )
    unpaired = [weight for digest, (_, weight) in left.items() if digest not in right and weight.dtype.is_numeric]
    for name, weight in (held for digest, held in right.items() if digest not in left):
        layouts = ((w, x) for w in unpaired if w.dtype is weight.dtype for x in (w.read(), w.read().T)[: len(w.shape)])
        alike = [(w, x) for w, x in layouts if x.shape == weight.shape][:_MOST_COMPARED]
        if alike:
            nearest, array = min(alike, key=lambda other: np.count_nonzero(other[1] != weight.read()))
            unpaired.remove(nearest)
            yield name, array, weight.read()


def gather_hints(kernel: Kernel, groups: Sequence[NodeRegion]) -> Hints:
    places: list[int] = []
    terms: list[Term] = []
    wishes: list[Term] = []
    for group in groups[:_MOST]:
        for _, left, right in altered_weights(kernel, group):
            differs = np.asarray(left != right)
            if 0 < np.count_nonzero(differs) <= differs.size // 2:
                places += map(int, np.unravel_index(np.argmax(differs), differs.shape))
        for step in (step for steps in steps_of(kernel, group) for step in steps):
            terms += (part for value in step.outputs if value for part in value.definition)
            terms += (condition.claim for condition in step.conditions)
        for outcome in group.failures:
            places += (i for cause in outcome.refusals if isinstance(cause, FailsAt) for i in cause.place.values())
            terms += (part for value in outcome.through[-20:] for part in value.definition)
            conditions = kernel.not_known_to_run.get(-1 if outcome.node is None else outcome.node, ())
            wishes += (~condition.claim for condition in conditions)
            a, b = (value.shape if value else None for value in (outcome.value, outcome.representative))
            if a is not None and b is not None and len(a) == len(b) and outcome.view is None:
                wishes.append(~all_of(map(equal, a, b)))
    integers, reals = _numbers(terms)
    wishes = [w for w in dict.fromkeys(wishes) if w.symbols and all(symbol.kind == "size" for symbol in w.symbols)]
    return Hints(list(dict.fromkeys(places))[:_MOST], integers, reals, wishes[:_MOST])


def _numbers(terms: Sequence[Term]) -> tuple[list[int], list[float]]:
    integers: dict[int, None] = {}
    reals: dict[float, None] = {}
    parts = list(subterms(terms))
    compared = [arg for term in parts if term.op in ("eq", "le", "max", "min") for arg in term.args]
    for term in (*compared, *parts):
        if term.op == "read" and term.data.stored is not None and term.data.stored.uniform is not None:
            reals[float(term.data.stored.uniform)] = None
        elif term.op == "poly":
            integers |= dict.fromkeys(abs(c) for monomial, c in term.data if not monomial)
        elif term.is_const and term.sort == "int":
            integers[term.data] = None
        elif term.is_const and term.sort == "real" and abs(term.data) < _LARGEST:
            reals[float(term.data)] = None
    return [n for n in integers if 1 < abs(n) < 2**62][:_MOST], [x for x in reals if 0 < abs(x) < _LARGEST][:_MOST]
