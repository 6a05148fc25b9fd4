"""Runs one model on concrete inputs through its encodings, for conformance tests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.registry import Registry, built_in
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import Value
from onnxproof.model.graph import Model
from onnxproof.smt.solver import Solver


class RunFails(Exception):
    """A run condition does not hold. `necessary` tells whether the encoding says that the node then fails."""

    def __init__(self, text: str, necessary: bool) -> None:
        super().__init__(text)
        self.necessary = necessary


@dataclass(frozen=True)
class Evaluated:
    baseline: Baseline
    execution: Execution
    outputs: dict[str, Value]  # Their arrays are `execution.value(output)`, which raises Unknowable if opaque.

    def failures(self) -> Iterator[RunFails]:
        """The run conditions that do not hold, up to the first that a node needs."""
        for claim in self.execution.context.sizes.hypotheses:
            if claim.symbols <= self.baseline.declared.size_symbols and not self.execution.scalar(claim):
                yield RunFails(f"sizes must satisfy {claim}", necessary=True)
                return
        for step in self.baseline.nodes:
            if not step.encoded:
                raise Unknowable(step.opaque)
            for condition in sorted(step.conditions, key=lambda condition: not condition.necessary):
                if not self.execution.holds(condition):
                    yield RunFails(f"{step.node.operator}: {condition.text}", condition.necessary)
                    if condition.necessary:
                        return


def analysed(model: Model, feeds: Mapping[str, NDArray[Any]], registry: Registry | None = None) -> Evaluated:
    """The model, analysed with the sizes that it declares, on finite inputs."""
    context = AnalysisContext(registry or built_in(), SizeFacts(Solver()))
    baseline = Baseline(context, model.graph, Claim(), [name for name in model.graph.defaults if name not in feeds])
    execution = Execution(baseline.context)
    execution.feed(baseline, feeds)
    return Evaluated(baseline, execution, baseline.outputs)


def evaluate(model: Model, feeds: Mapping[str, NDArray[Any]], registry: Registry | None = None) -> Evaluated:
    """As `analysed`, but raises RunFails unless every run condition holds."""
    evaluated = analysed(model, feeds, registry)
    for failure in evaluated.failures():
        raise failure
    return evaluated
