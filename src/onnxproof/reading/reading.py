"""The reading of a right model, and all that a faithful conversion needs beside the kernel's proof of it.

The right model is faithful if it breaks no rule here, each of its low-precision constants is a rounding of the value
that the reading has in its place, and the kernel proves the reading equal to the left model.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnxproof.algebra.elements import holds_all_of
from onnxproof.algebra.evaluation import TooLarge
from onnxproof.algebra.tensors import size_of
from onnxproof.algebra.terms import Term, lift
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.declarations import Declarations
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import Value
from onnxproof.errors import quote
from onnxproof.kernel.interface import all_nodes
from onnxproof.kernel.kernel import Kernel
from onnxproof.model import opsets
from onnxproof.model.graph import Graph, Model, Node, Port, Weight
from onnxproof.model.runtime.facts import UNKNOWN, Misfit, Type
from onnxproof.model.runtime.resolve import resolve
from onnxproof.model.scopes import all_graphs, defined_names
from onnxproof.model.validity import new_misfits
from onnxproof.reading.allowance import Measure, measure
from onnxproof.reading.builder import Builder
from onnxproof.reading.discontinuities import Discontinuities
from onnxproof.reading.findings import Breach, Constant, SizeCondition, Unread
from onnxproof.reading.flow import Cause, Flow, first_output
from onnxproof.reading.headroom import near_overflow
from onnxproof.reading.magnitudes import Table, magnitude_of
from onnxproof.reading.masks import Masks
from onnxproof.reading.plan import FLOATS, Plan
from onnxproof.reading.recipes import Array, Recipes
from onnxproof.reading.rewrite import READERS, Rewrite, with_unique_names
from onnxproof.smt.solver import Solver

# A runtime for another processor runs these, and the claim is about the numbers.
_ONLY_ON_CPU = "has no CPU kernel in onnxruntime for"


def types_of(graph: Graph) -> dict[str, Type]:
    """Of a graph whose names are unique, subgraphs included."""
    found = resolve(graph)
    names = (name for inner in all_graphs(graph) for name in (*defined_names(inner), *inner.defaults))
    return {"": UNKNOWN, **dict.fromkeys(names, UNKNOWN), **found.inner_types, **found.types}


def evaluated(registry: Registry, nodes: Sequence[Node], weights: dict[str, Weight], name: str) -> Array | None:
    """What some nodes make of constants, by their encodings."""
    graph = Graph((), (Port(name, None, None),), tuple(nodes), weights)
    baseline = Baseline(AnalysisContext(registry, SizeFacts(Solver())), graph, Claim())
    try:
        return np.asarray(Execution(baseline.context).value(baseline.outputs[name]))
    except (Unknowable, TooLarge):
        return None


@dataclass(frozen=True)
class Pair:
    """What all readings of one right model share."""

    left: Model
    right: Model
    claim: Claim
    registry: Registry
    tick: Callable[[], None] = lambda: None  # Raises once time is up.

    @cached_property
    def graph(self) -> Graph:
        return with_unique_names(self.right.graph)

    @cached_property
    def types(self) -> Mapping[str, Type]:
        return types_of(self.graph)

    @cached_property
    def recipes(self) -> Recipes:
        return Recipes(self.left.graph)

    def partners(self, ports: Sequence[Port]) -> dict[str, Port]:
        """Left ports, by the name that they have on the right."""
        return {self.claim.mapping.get(port.name, port.name): port for port in ports}

    @cached_property
    def misfits(self) -> list[Misfit]:
        """What keeps the right model itself from loading. The kernel sees only the reading."""
        nodes = (n for n in all_nodes(self.right) if opsets.availability(n.domain, n.op_type, n.opset) == "missing")
        found = [Misfit(f"the right model uses {node.operator}, which opset {node.opset} lacks") for node in nodes]
        return list(dict.fromkeys(found + new_misfits(self.left.graph, self.right.graph)))


def is_for_other_processors(misfit: Misfit) -> bool:
    return _ONLY_ON_CPU in misfit.text and "bfloat16" in misfit.text.rpartition(_ONLY_ON_CPU)[2]


class Reading:
    """Raises Refused for a malformed plan. No weight is decoded until `measures` is asked for."""

    def __init__(self, pair: Pair, plan: Plan) -> None:
        self.pair, self.plan = pair, plan
        left = pair.left.graph
        self.builder = Builder(plan, pair.recipes, pair.types, pair.right.opsets.get("", 1), self._evaluate)
        rewrite = Rewrite(self.builder, left, pair.partners(left.inputs), pair.partners(left.outputs))
        self.model = replace(pair.right, graph=rewrite.main_graph(pair.graph))
        self.sources = rewrite.sources
        self.unread_nodes = rewrite.unread

    def _evaluate(self, name: str) -> Array:
        """A value of the reading that follows from its constants, through the encodings."""
        weights, folded = self.builder.weights, self.builder.folded
        if name in weights:
            return weights[name].read()
        needed = {name}
        for node in reversed(folded.values()):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs, node.captures)
        nodes = tuple(dict.fromkeys(node for output, node in folded.items() if output in needed))
        found = evaluated(self.pair.registry, nodes, {n: weights[n] for n in needed if n in weights}, name)
        if found is None:
            raise Unread(f"the constant {quote(name)} cannot be evaluated")
        return found

    @cached_property
    def measures(self) -> dict[Constant, Measure]:
        found = {}
        for constant in self.builder.constants:
            try:
                found[constant] = measure(constant.numbers(), np.asarray(constant.exact()), self.pair.tick)
            except Unread as cause:
                self.unread_nodes.append(
                    (next(n for n in all_nodes(self.pair.right) if n.id in constant.nodes), str(cause))
                )
        return found

    @property
    def unread(self) -> list[tuple[Node, str]]:
        """While there is one, the reading is not even a whole graph."""
        if not self.unread_nodes:
            _ = self.measures  # It may find a constant that cannot be evaluated.
        return self.unread_nodes

    @cached_property
    def _flow(self) -> Flow:
        return Flow(self.builder, self.pair.graph, {})

    @cached_property
    def masks(self) -> Masks:
        builder, coded = self.builder, {}
        stored: dict[str, list[Table]] = {
            name: [(magnitude_of(w), w.read)]
            for name, w in (*builder.raw.items(), *self.pair.graph.defaults.items())
            if name not in builder.held and name not in builder.stand_for_reals
            if w.dtype.is_float or w.dtype.is_integral
        }
        for constant, found in self.measures.items():
            name, largest = constant.name, np.inf if found.has_infinity else found.largest
            stored.setdefault(name, []).append((largest, constant.exact))
            if found.dtype.is_integral and found.size > 1:
                coded[name] = Cause(next(iter(constant.nodes), ""), f"the quantised constant {quote(name)} has")
        return Masks(self._flow, stored, coded)

    @cached_property
    def discontinuities(self) -> Discontinuities:
        return self._discontinuities(self._flow)

    @cached_property
    def _read_types(self) -> Mapping[str, Type]:
        return types_of(self.model.graph)

    def _discontinuities(self, flow: Flow) -> Discontinuities:
        builder, read_types = self.builder, self._read_types
        rounded: dict[str, list[Constant]] = {}
        for constant in (constant for constant, found in self.measures.items() if found.worst):
            rounded.setdefault(constant.name, []).append(constant)

        def is_narrow(name: str) -> bool:
            own = builder.float_type(name)
            read_as = FLOATS.get(read_types.get(str(builder.shaped_as.get(name, name)), UNKNOWN).label or "")
            return own is not None and not holds_all_of(own, read_as or self.plan.wide)

        return Discontinuities(flow, rounded, is_narrow, read_types)

    @property
    def breaches(self) -> list[Breach]:
        if self.unread:
            return self.builder.breaches
        followed = [*self.masks.breaches.values(), *self.discontinuities.breaches.values()]
        return [*followed, *self.builder.breaches, *self._flow.unmeasured_constants(), *self._near_overflow]

    @cached_property
    def _near_overflow(self) -> list[Breach]:
        return list(near_overflow(self._flow, self.discontinuities.rounded))

    def unmet(self, kernel: Kernel) -> list[SizeCondition]:
        """`kernel` has taken all nodes of the reading."""
        known = kernel.baseline.context.sizes.known

        def is_met(condition: SizeCondition) -> bool:
            sizes = self.sizes_of(condition, kernel)
            if sizes is None or not all(known(size >= condition.least) for size in sizes):
                return False
            return condition.most is None or known(size_of(sizes) <= condition.most)

        return [condition for condition in self.builder.conditions if not is_met(condition)]

    def sizes_of(self, condition: SizeCondition, kernel: Kernel) -> Sequence[Term] | None:
        """Of the axes that a condition is about. None if they are not known, as in a subgraph."""
        value, axes = condition.value, condition.axes
        held = kernel.scope.get(value, self.builder.weights.get(value)) if isinstance(value, str) else value
        if held is None or held.shape is None or (isinstance(held, Value) and held.any_rank):
            return None
        shape = [lift(size) for size in held.shape]
        if isinstance(axes, slice):
            return shape[axes]
        return [shape[axes]] if -len(shape) <= axes < len(shape) else None

    def obligations(self, kernel: Kernel | None = None) -> list[str]:
        """What stands against the claim, beside the kernel's own obligations. All of it, only if given the kernel."""
        needed = [f"{node.op_type} {quote(node.id)} is not read: {cause}" for node, cause in self.unread]
        needed += [misfit.text for misfit in self.pair.misfits if not is_for_other_processors(misfit)]
        needed += [breach.text for breach in self.breaches]
        if needed:
            return needed
        needed += [
            f"{quote(c.name)} is not a rounding of its exact value" for c, m in self.measures.items() if m.offence
        ]
        if kernel is None:
            return needed
        for condition in self.unmet(kernel):
            what = "an image" if isinstance(condition.axes, slice) and condition.most else "an axis"
            needed.append(
                f"{what} at {quote(condition.node)} is not shown to have {condition.text}: {condition.reason}"
            )
        scope: dict[str, Value | Weight] = {**self.pair.graph.defaults, **kernel.scope}
        for name, like in self.builder.shaped_as.items():
            held = like if isinstance(like, Weight) else kernel.scope.get(like, self.builder.weights.get(like))
            if held is not None:
                scope[name] = held
        # The kernel knows sizes that onnxruntime does not infer, and so may show that a sum has one term.
        values = {name: held for name, held in scope.items() if isinstance(held, Value) and not held.any_rank}
        shapes = {name: [n.data if n.is_const else None for n in v.shape] for name, v in values.items() if v.shape}
        with_shapes = self._discontinuities(Flow(self.builder, self.pair.graph, shapes))
        needed += [breach.text for breach in with_shapes.breaches.values()]
        baseline = kernel.baseline
        # The reading has checked what these demand, in a subgraph as in the main graph.
        read = [n for n in self._flow.steps if n.operator in READERS and first_output(n) not in self.plan.kept]
        right = self.pair.right.graph
        declared = Declarations(baseline.context, baseline.graph, baseline.scope, right, scope, {}, checked=read)
        return needed + declared.doubts()
