"""Evaluates each vector's model through the terms that proofs are about."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from onnxproof.algebra.evaluation import TooLarge
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.values import AnalysedNode
from onnxproof.conformance.comparison import Mismatch, compare_form, compare_values, tensors
from onnxproof.conformance.evaluate import RunFails, analysed
from onnxproof.conformance.vectors import Data, Vector, as_folder, find_vectors, folder_digest
from onnxproof.errors import InputError, printable, quote
from onnxproof.model.graph import Model, Port, Weight
from onnxproof.model.load import inspect_model

Status = Literal["passed", "failed", "unsupported"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "unsupported")
SEVERAL = "(several)"
_LARGEST_PARAMETER = 16  # Elements. Axes, pads and shapes have no more, up to rank 8.
_MOST_FREED_AXES = 8  # With more unrelated sizes, one vector takes the solver seconds.


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""
    shapes_agree: bool = False  # Also where the values have no encoding.
    vector: str = ""
    operator: str = "(unreadable)"
    opset: int = 0


@dataclass(frozen=True)
class Conformance:
    digest: str
    outcomes: tuple[Outcome, ...]

    def count(self, status: Status) -> int:
        return sum(outcome.status == status for outcome in self.outcomes)

    def by_operator(self) -> dict[tuple[str, int], Counter[Status]]:
        table: dict[tuple[str, int], Counter[Status]] = {}
        for outcome in self.outcomes:
            table.setdefault((outcome.operator, outcome.opset), Counter())[outcome.status] += 1
        return dict(sorted(table.items()))


def run_conformance(path: Path, registry: Registry, progress: Callable[[int, int], None] | None = None) -> Conformance:
    with as_folder(path) as root:
        vectors, outcomes = find_vectors(root), []
        if not vectors:
            raise InputError(f"{printable(path)}: holds no vector: a model.onnx beside a folder test_data_set_0")
        digest = folder_digest(root)
        for done, vector in enumerate(vectors, 1):
            outcome = run_vector(vector, registry)
            outcomes.append(replace(outcome, detail=outcome.detail.replace(f"{printable(vector.model)}: ", "")))
            if progress:
                progress(done, len(vectors))
    return Conformance(digest, tuple(outcomes))


def run_vector(vector: Vector, registry: Registry) -> Outcome:
    """A vector that cannot be read fails: it must not be lost among the unsupported."""
    try:
        model = inspect_model(vector.model).require_model()
    except InputError as error:
        return Outcome("failed", str(error), vector=vector.name)
    try:
        outcome = _run(model, vector, registry)
    except InputError as error:
        outcome = Outcome("failed", str(error))
    kinds = {(node.operator, node.opset) for node in model.graph.nodes}
    opset = model.opsets.get("", 0)
    operator, opset = kinds.pop() if len(kinds) == 1 else (SEVERAL if kinds else "Constant", opset)
    return replace(outcome, vector=vector.name, operator=operator, opset=opset)


def _run(model: Model, vector: Vector, registry: Registry) -> Outcome:
    graph = model.graph
    ports = [port for port in graph.inputs if port.name not in graph.defaults]
    if any(port.container for port in ports) or any(p.container[:4] not in ("", "seq(") for p in graph.outputs):
        return Outcome("unsupported", "a sequence as an input, or an optional or a map")
    inputs = {port.name: _fitting(port, data) for port, data in zip(ports, vector.read("input", ports), strict=True)}
    expected, tolerances = vector.read("output", graph.outputs), vector.tolerances()
    outcomes: list[Outcome] = []
    for stored in _stored_inputs(inputs):
        feeds = {name: weight for name, weight in inputs.items() if name not in stored}
        for form in _forms(model, inputs, stored):
            outcomes.append(_compare(form, feeds, expected, tolerances, registry))
        if any(outcome.status != "unsupported" for outcome in outcomes):
            break
    return min(reversed(outcomes), key=lambda o: (o.status != "failed", o.status != "passed", not o.shapes_agree))


def _fitting(port: Port, data: Data) -> Weight:
    assert isinstance(data, Weight)
    declared = data.shape if port.shape is None else port.shape
    fits = len(declared) == len(data.shape) and all(
        n == m for n, m in zip(declared, data.shape, strict=True) if isinstance(n, int)
    )
    if not fits or data.dtype is not port.dtype:
        raise InputError(f"the data of input {quote(port.name)} is not of its declared type and shape")
    return data


def _stored_inputs(inputs: Mapping[str, Weight]) -> Iterator[set[str]]:
    """Which inputs become constants: first only those outside the claim, then axes and the like, then all."""
    needed = {name for name, weight in inputs.items() if weight.dtype.is_float and not np.isfinite(weight.read()).all()}
    small = {name for name, w in inputs.items() if len(w.shape) <= 1 and w.read().size <= _LARGEST_PARAMETER}
    for stored in dict.fromkeys(map(frozenset, (needed, needed | small, inputs))):
        yield set(stored)


def _forms(model: Model, inputs: Mapping[str, Weight], stored: Collection[str]) -> Iterator[Model]:
    """The model with static axes, and with dynamic ones: those that it declares or, of a simple node, most."""
    graph = model.graph
    fed = [port for port in graph.inputs if port.name in inputs and port.name not in stored]
    static = [replace(port, shape=inputs[port.name].shape) for port in fed]
    declared = fed != static or len(graph.nodes) > 1 or sum(len(p.shape or ()) for p in fed) > _MOST_FREED_AXES
    dynamic = [_dynamic(port, inputs[port.name], declared=declared) for port in fed]
    constants = {**graph.constants, **graph.defaults, **{name: inputs[name] for name in stored}}
    for ports in [static] if dynamic == static else [dynamic, static]:
        yield replace(model, graph=replace(graph, inputs=tuple(ports), constants=constants, defaults={}))


def _dynamic(port: Port, data: Weight, *, declared: bool) -> Port:
    if declared and port.shape is not None:
        free = [not isinstance(n, int) for n in port.shape]
    else:
        free = [data.dtype.is_float or len(data.shape) > 1] * len(data.shape)  # A list of integers may be a shape.
    # A dynamic axis is at least 1.
    return replace(port, shape=tuple(None if is_free and n else n for n, is_free in zip(data.shape, free, strict=True)))


def _holds_unknown_values(node: AnalysedNode) -> bool:
    """An encoding may state no more of its values than that they are finite."""
    return not node.recurrences and any(value.symbols and not value.definition for value in node.values)


def _compare(
    model: Model, feeds: Mapping[str, Weight], expected: list[Data], tolerances: tuple[float, float], registry: Registry
) -> Outcome:
    shapes_agree = False
    try:
        evaluated = analysed(model, {name: weight.read() for name, weight in feeds.items()}, registry)
        states_values = not any(node.opaque or _holds_unknown_values(node) for node in evaluated.baseline.nodes)
        for failure in evaluated.failures():
            if failure.necessary or states_values:  # Shapes alone are compared even if it is not known to run.
                raise failure
        pairs = [pair for both in zip(evaluated.outputs.values(), expected, strict=True) for pair in tensors(*both)]
        for value, wanted in pairs:
            compare_form(evaluated.execution, value, wanted)
        shapes_agree = True
        for value, wanted in sorted(pairs, key=lambda pair: not pair[0].definition):  # The unknown ones last.
            if not value.definition and value.producer and value.producer.opaque:
                raise Unknowable(value.producer.opaque)
            compare_values(evaluated.execution, value, wanted, tolerances)
    except Mismatch as mismatch:
        return Outcome("failed", str(mismatch))
    except RunFails as failure:
        if failure.necessary:
            return Outcome("failed", f"the model is said not to run, since not: {failure}")
        return Outcome("unsupported", f"the encodings are sure of a result only if: {failure}")
    except Unknowable as cause:
        return Outcome("unsupported", str(cause) or "its values have no encoding", shapes_agree)
    except (TooLarge, RecursionError):
        return Outcome("unsupported", "too large to evaluate", shapes_agree)
    return Outcome("passed", shapes_agree=True)
