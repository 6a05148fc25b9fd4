"""Numbers that the unproven regions single out: thresholds, failing indices, rows in which weights differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.scalars import all_of, equal
from onnxproof.algebra.terms import Term, subterms
from onnxproof.analysis.values import AnalysedNode
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.stored import FailsAt
from onnxproof.model.graph import Weight

if TYPE_CHECKING:
    from onnxproof.refute.runs import Run, Trial

_LARGEST_THRESHOLD = 1e12  # A larger number is a mask, and an input near it would only overflow.


@dataclass(frozen=True)
class Hints:
    places: list[int] = field(default_factory=list)  # Indices at which stored tensors differ.
    integers: list[int] = field(default_factory=list)
    reals: list[float] = field(default_factory=list)
    size_wishes: list[Term] = field(default_factory=list)  # Each says that an unproven condition on sizes fails.


class FalseOn(Refused):
    """A goal does not hold on this input of the models."""

    def __init__(self, run: Run, what: str) -> None:
        super().__init__(f"{what} on an input that was tried, though no output was seen to differ because of it")
        self.run = run


def refuting_runs(attempts: Iterable[GoalAttempt]) -> list[Run]:
    refusals = (refusal for attempt in attempts for refusal in attempt.refusals if isinstance(refusal, FalseOn))
    return list(dict.fromkeys(refusal.run for refusal in refusals))


def refuting_trials(attempts: Iterable[GoalAttempt]) -> list[Trial]:
    return [run.trial for run in refuting_runs(attempts)]


def failures_in(regions: Iterable[NodeRegion]) -> list[GoalAttempt]:
    return [attempt for region in regions for attempt in region.failures]


def sides_of(kernel: Kernel, region: NodeRegion) -> tuple[list[AnalysedNode], list[AnalysedNode]]:
    """The left and the right nodes of a region."""
    right = [kernel.entered[place] for place in sorted(region.right) if place in kernel.entered]
    return [kernel.baseline.nodes[place] for place in sorted(region.left)], right


def nodes_of(kernel: Kernel, *regions: NodeRegion) -> list[AnalysedNode]:
    return [analysed for region in regions for side in sides_of(kernel, region) for analysed in side]


def operators_of(kernel: Kernel, region: NodeRegion) -> tuple[tuple[str, ...], ...]:
    """Equal for the regions that one rewrite makes in several layers."""
    return tuple(tuple(analysed.node.operator for analysed in side) for side in sides_of(kernel, region))


def altered_weights(kernel: Kernel, region: NodeRegion) -> Iterator[tuple[str, Array, Array]]:
    """Stored tensors that only one side of a region has, each with its nearest match, under the right one's name."""
    left, right = map(_weights_read, sides_of(kernel, region))
    unpaired = [weight for digest, (_, weight) in left.items() if digest not in right and weight.dtype.is_numeric]
    for name, weight in (held for digest, held in right.items() if digest not in left):
        alike = list(islice(_in_the_form_of(weight, unpaired), limits.MOST_WEIGHTS_COMPARED))
        if alike:
            nearest, array = min(alike, key=lambda other: np.count_nonzero(other[1] != weight.read()))
            unpaired.remove(nearest)
            yield name, array, weight.read()


def _weights_read(nodes: Sequence[AnalysedNode]) -> dict[str, tuple[str, Weight]]:
    operands = (value for analysed in nodes for value in analysed.operands if value is not None)
    return {value.weight.digest: (value.name, value.weight) for value in operands if value.weight is not None}


def _in_the_form_of(model: Weight, weights: Iterable[Weight]) -> Iterator[tuple[Weight, Array]]:
    """Those that have its type and shape, as they are or transposed."""
    for weight in (weight for weight in weights if weight.dtype is model.dtype and weight.shape):
        if weight.shape == model.shape:
            yield weight, weight.read()
        if len(weight.shape) > 1 and weight.shape[::-1] == model.shape:
            yield weight, weight.read().T


def gather_hints(kernel: Kernel, regions: Sequence[NodeRegion]) -> Hints:
    places: list[int] = []
    terms: list[Term] = []
    wishes: list[Term] = []
    for region in regions[: limits.MOST_HINTS]:
        for _, left, right in altered_weights(kernel, region):
            differs = np.asarray(left != right)
            if 0 < np.count_nonzero(differs) <= differs.size // 2:
                places += map(int, np.unravel_index(np.argmax(differs), differs.shape))
        for analysed in nodes_of(kernel, region):
            terms += (part for value in analysed.outputs if value for part in value.definition)
            terms += (condition.claim for condition in analysed.conditions)
        for attempt in region.failures:
            places += (i for cause in attempt.refusals if isinstance(cause, FailsAt) for i in cause.place.values())
            terms += (part for value in attempt.through[-limits.MOST_VALUES_HINTING :] for part in value.definition)
            wishes += _ways_to_fail(kernel, attempt)
    integers, reals = _numbers(terms)
    wishes = [w for w in dict.fromkeys(wishes) if w.symbols and all(symbol.kind == "size" for symbol in w.symbols)]
    most = limits.MOST_HINTS
    return Hints(list(dict.fromkeys(places))[:most], integers[:most], reals[:most], wishes[:most])


def _ways_to_fail(kernel: Kernel, attempt: GoalAttempt) -> Iterator[Term]:
    """That a run condition does not hold, or that the two shapes differ."""
    if attempt.node is not None:
        yield from (~condition.claim for condition in kernel.not_known_to_run.get(attempt.node, ()))
    if attempt.value is not None and attempt.representative is not None and attempt.view is None:
        a, b = attempt.value.shape, attempt.representative.shape
        if a is not None and b is not None and len(a) == len(b):
            yield ~all_of(map(equal, a, b))


def _numbers(terms: Sequence[Term]) -> tuple[list[int], list[float]]:
    """The constants in the terms. Those that are compared with come first."""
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
        elif term.is_const and term.sort == "real" and abs(term.data) < _LARGEST_THRESHOLD:
            reals[float(term.data)] = None
    return [n for n in integers if 1 < abs(n) < 2**62], [x for x in reals if 0 < abs(x) < _LARGEST_THRESHOLD]
