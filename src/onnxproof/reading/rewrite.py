"""Rewrites the right model, node by node, into its reading: an ordinary float graph in which nothing is rounded."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from onnxproof.algebra.elements import holds_all_of
from onnxproof.errors import quote
from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Attribute, Graph, Node, Port, Weight
from onnxproof.model.scopes import FreshNames, all_graphs, captures_of, defined_names
from onnxproof.reading import codes, dynamic, fused
from onnxproof.reading.allowance import CAP_FROM_8_BITS, Numbers, largest_of
from onnxproof.reading.builder import Builder, Scope, Stored
from onnxproof.reading.expanded import as_softmax
from onnxproof.reading.findings import Constant, Point, Unread
from onnxproof.reading.plan import FLOATS

READERS: dict[str, Callable[[Builder, Node], None]] = {
    **{f"{domain}QuantizeLinear": codes.quantize for domain in ("", "com.microsoft.")},
    **{f"{domain}DequantizeLinear": codes.dequantize for domain in ("", "com.microsoft.")},
    **fused.READERS,
    **dynamic.READERS,
}
_NARROW = (DType.BFLOAT16, DType.FLOAT16)  # The coarser first.
_WITH_BIAS = ("Conv", "ConvTranspose", "Gemm", "LayerNormalization", "InstanceNormalization")  # As the third input.
_GLANCE = 64  # Elements, which settle most questions about a tensor.
_NO_ACCIDENT = 16  # So many different numbers do not all fit a narrow type by chance.


def with_unique_names(graph: Graph) -> Graph:
    """Renames what a subgraph defines, where another graph has the name too."""
    names = [name for inner in all_graphs(graph) for name in {*defined_names(inner), *inner.defaults}]
    if len(names) == len(set(names)):
        return graph
    fresh, seen = FreshNames(names), set[str]()

    def renamed(graph: Graph, outer: Mapping[str, str]) -> Graph:
        own = dict.fromkeys([*defined_names(graph), *graph.defaults])
        new = {"": "", **outer, **{name: fresh(name) if name in seen else name for name in own}}
        seen.update(own)
        nodes = []
        for node in graph.nodes:
            attributes = {k: renamed(v, new) if isinstance(v, Graph) else v for k, v in node.attributes.items()}
            inputs, outputs = (tuple(new[name] for name in listed) for listed in (node.inputs, node.outputs))
            captures = captures_of(attributes)
            nodes.append(replace(node, inputs=inputs, outputs=outputs, attributes=attributes, captures=captures))
        return replace(
            graph,
            inputs=tuple(replace(port, name=new[port.name]) for port in graph.inputs),
            outputs=tuple(replace(port, name=new[port.name]) for port in graph.outputs),
            nodes=tuple(nodes),
            constants={new[name]: weight for name, weight in graph.constants.items()},
            defaults={new[name]: weight for name, weight in graph.defaults.items()},
            hints={new[name]: port for name, port in graph.hints.items() if name in new},
        )

    return renamed(graph, {})


def is_narrower(dtype: DType | None, than: DType | None) -> bool:
    if dtype is None or than is None or dtype is than:
        return False
    return dtype in FLOATS.values() and than in FLOATS.values() and holds_all_of(than, dtype)


class Rewrite:
    """`inputs` and `outputs` give the left port that each right port is paired with."""

    def __init__(self, builder: Builder, left: Graph, inputs: Mapping[str, Port], outputs: Mapping[str, Port]) -> None:
        self.builder, self._left, self._inputs, self._outputs = builder, left, inputs, outputs
        self.unread: list[tuple[Node, str]] = []
        self.sources: dict[str, str] = {}  # The right node for which each node of the reading's main graph stands.
        labels = {found.label for found in builder.types.values()}
        self._narrow_types = [dtype for dtype in _NARROW if dtype.label in labels]

    def main_graph(self, graph: Graph) -> Graph:
        builder = self.builder
        # A default that no left input is paired with is never replaced, within the claim.
        fixed = {name: weight for name, weight in graph.defaults.items() if name not in self._inputs}
        defaults = {name: weight for name, weight in graph.defaults.items() if name not in fixed}
        inputs = [self._input(port, defaults) for port in graph.inputs if port.name not in fixed]
        builder.initialisers.update(graph.constants)
        self._nodes(replace(graph, constants={**graph.constants, **fixed}))
        outputs, writers = [], {name: node.id for node in graph.nodes for name in node.outputs}
        for port in graph.outputs:
            self._give_name(port.name, writers.get(port.name, port.name))
            partner = self._outputs.get(port.name)
            if partner and port.dtype and partner.dtype and is_narrower(port.dtype, partner.dtype):
                builder.points.append(Point("output", "", port.name, port.name, port.dtype))
                port = _retyped(port, partner.dtype)
            outputs.append(port)
        self.unread += [(node, "its sums are not scaled in a known way") for node in builder.unfinished.values()]
        graph = self._finished(replace(graph, inputs=tuple(inputs), outputs=tuple(outputs), defaults=defaults))
        fresh, nodes = FreshNames(()), []
        for node in graph.nodes:
            id = fresh(node.id)
            self.sources[id] = node.id
            nodes.append(node if id == node.id else replace(node, id=id))
        return replace(graph, nodes=tuple(nodes))

    def _input(self, port: Port, defaults: dict[str, Weight]) -> Port:
        partner = self._inputs.get(port.name)
        if not (partner and port.dtype and partner.dtype and is_narrower(port.dtype, partner.dtype)):
            return port
        self.builder.points.append(Point("input", "", port.name, port.name, port.dtype))
        own, exact = defaults.get(port.name), self._left.defaults.get(partner.name)
        if own and exact and own.shape == exact.shape:
            self.builder.constants.append(
                Constant(port.name, (), lambda: Numbers(own.dtype, own.read()), exact.read, [])
            )
            defaults[port.name] = exact
        return _retyped(port, partner.dtype)

    def _give_name(self, name: str, writer: str) -> None:
        """Makes sure that an output of the main graph has its own name in the reading."""
        builder = self.builder
        identity = Node(writer, "Identity", "", builder.opset, (), (name,), {})
        try:
            if builder.held.get(name, name) != name:
                builder.emit(identity, [builder.real(name)])
                builder.held[name] = name
        except Unread:
            self.unread.append((identity, f"the output {quote(name)} is not a float"))

    def _subgraph(self, graph: Graph) -> Graph:
        builder, outer = self.builder, self.builder.scope
        builder.scope = Scope()
        try:
            if graph.defaults:
                raise Unread("an input of its subgraph has a default")
            builder.initialisers.update(graph.constants)
            self._nodes(graph)
            outputs: list[Port] = []
            for port in graph.outputs:
                value = builder.real(port.name)
                is_free = value in builder.scope.producers and all(value != other.name for other in outputs)
                if value != port.name and not is_free:
                    at = Node(port.name, "Identity", "", builder.opset, (), (), {})
                    value = builder.compute(at, "Identity", [value], f"{port.name}/returned")
                outputs.append(replace(self._inner_port(port), name=str(value)))
            inputs = tuple(map(self._inner_port, graph.inputs))
            return self._finished(replace(graph, inputs=inputs, outputs=tuple(outputs)))
        finally:
            builder.scope = outer

    def _inner_port(self, port: Port) -> Port:
        """A declaration converts nothing, so another type in it can only make the reading ill-typed."""
        dtype = self.builder.plan.types.get(port.name)
        return port if dtype is None else _retyped(port, dtype)

    def _finished(self, graph: Graph) -> Graph:
        """Drops the integer nodes whose work a float twin does. What the right model declares is checked apart."""
        scope, needed, nodes = self.builder.scope, {port.name for port in graph.outputs}, []
        for node in reversed(scope.nodes):
            if node not in scope.twinned or not needed.isdisjoint(node.outputs):
                nodes.append(node)
                needed.update(node.inputs, node.captures)
        constants = {name: weight for name, weight in scope.constants.items() if name in needed}
        return replace(graph, nodes=tuple(reversed(nodes)), constants=constants, hints={})

    def _nodes(self, graph: Graph) -> None:
        builder = self.builder
        for name, weight in graph.constants.items():
            builder.raw[name], builder.homes[name] = weight, builder.scope.constants
            if stored := self._stored(name, weight):
                builder.bind(name, stored, stored)
            else:
                builder.add_constant(name, weight)
                builder.shaped_as[name] = weight
        for node in graph.nodes:
            try:
                self._node(node)
            except Unread as cause:
                self.unread.append((node, str(cause)))
                for name in node.outputs:
                    builder.held.pop(name, None)

    def _stored(self, name: str, weight: Weight) -> Stored | None:
        """The tensor as a low-precision constant, if it is one."""
        dtype = weight.dtype
        if dtype is DType.FLOAT32 and self.builder.plan.wide is not DType.FLOAT64:
            narrow = self._widened_from(weight)
        else:
            narrow = dtype if dtype in (*_NARROW, DType.FLOAT32) else None
        if narrow is None:
            return None
        home = self.builder.scope.constants
        return Stored(name, narrow, weight.shape, lambda: Numbers(narrow, weight.read()), home, as_written=weight)

    def _widened_from(self, weight: Weight) -> DType | None:
        """An optimizer folds the Cast of a narrow constant, which leaves a float32 that holds only narrow numbers."""
        array = weight.read().reshape(-1)
        for dtype in _NARROW:
            bits = np.uint32((1 << 24 - dtype.precision) - 1)
            if np.any(array[:_GLANCE].view(np.uint32) & bits):
                continue
            if array.size > _GLANCE and self._is_in_left(weight):
                return None
            with np.errstate(over="ignore"):
                fits = np.array_equal(array.astype(dtype.numpy).astype(np.float32), array, equal_nan=True)
            if fits and (dtype in self._narrow_types or np.unique(array[:4096]).size >= _NO_ACCIDENT):
                return dtype
        return None

    def _is_in_left(self, weight: Weight) -> bool:
        """Many models were trained in float16. A tensor that starts as a left one does is left to the kernel."""
        others = (other for listed in self.builder.recipes.tensors.values() for other in listed)
        alike = (other for other in others if (other.dtype, other.shape) == (weight.dtype, weight.shape))
        start = weight.read().reshape(-1)[:_GLANCE]
        return bool(start.any()) and any(np.array_equal(other.read().reshape(-1)[:_GLANCE], start) for other in alike)

    def _node(self, node: Node) -> None:
        builder, first = self.builder, next(filter(None, node.outputs), "")
        if node.operator in READERS and first not in builder.plan.kept:
            if not all(node.outputs) or len(node.outputs) != (3 if node.op_type == "DynamicQuantizeLinear" else 1):
                raise Unread("it does not have the usual outputs")
            is_dynamic = node.op_type == "DequantizeLinear" and dynamic.takes_part(builder, node)
            (dynamic.dequantize if is_dynamic else READERS[node.operator])(builder, node)
        elif dynamic.takes_part(builder, node):
            dynamic.scale(builder, node)
        elif codes.reads_codes(builder, node):
            codes.move(builder, node)
        elif node.operator in ("Cast", "CastLike") and builder.float_type(first):
            self._cast(node)
        elif node.operator == "Identity" and node.inputs[0] in builder.raw and node.inputs[0] in builder.held:
            self._alias(node)
        else:
            self._ordinary(node, first)

    def _alias(self, node: Node) -> None:
        builder, source, name = self.builder, node.inputs[0], node.outputs[0]
        builder.bind(name, builder.real(source), builder.real(source))
        if source in builder.raw:
            builder.raw[name], builder.homes[name] = builder.raw[source], builder.homes[source]
        if source in builder.steps:
            builder.steps[name] = builder.steps[source]

    def _cast(self, node: Node) -> None:
        """A Cast to a float type."""
        builder, name = self.builder, node.outputs[0]
        value = builder.real(node.inputs[0])
        source, target = builder.float_type(node.inputs[0]), builder.float_type(name)
        assert target is not None
        # CastLike must not follow its second operand into a wider type, since it would round unlisted.
        cast = replace(node, op_type="Cast", attributes={**node.attributes, "to": int(target)})
        read_as = builder.plan.types.get(name, target)
        if read_as is target:
            builder.emit(cast, [value])
            return
        if read_as is not None and not is_narrower(target, read_as):
            raise Refused(f"{quote(node.id)} is read as rounding more than it does")
        if source is None:  # Integers are rounded as before, and only then widened.
            if read_as is None:
                raise Refused(f"{quote(node.id)} does not convert a float, so it is not the identity")
            narrow = builder.emit(cast, [value], [builder.fresh(f"{name}/narrow")])
            builder.emit(replace(cast, attributes={"to": int(read_as)}), [narrow])
            return
        if not holds_all_of(target, source) and not (isinstance(value, Stored) and value.dtype is target):
            if builder.is_constant(value):
                value = builder.round_constant(node, value, lambda exact: _narrowed(exact, target))
            else:
                builder.points.append(Point("cast", node.id, name, str(value), target))
                if source_name := builder.repeated.get(str(value)):
                    builder.round_constant(node, source_name, lambda exact: _narrowed(exact, target))
        elif read_as is None:
            self._alias(node)
            return
        if read_as is None:
            builder.bind(name, value, value)
        else:
            builder.emit(replace(cast, attributes={**cast.attributes, "to": int(read_as)}), [value])

    def _ordinary(self, node: Node, first: str) -> None:
        builder = self.builder
        if node.operator == "CastLike" and not builder.types[first].label:
            raise Unread("the type that it converts to is not known")
        inputs = [builder.real(name) for name in node.inputs]
        if node.operator in _WITH_BIAS and len(inputs) > 2 and all(name in builder.steps for name in node.inputs[:3]):
            steps = builder.steps[node.inputs[0]]().of_products(builder.steps[node.inputs[1]]())
            alpha, beta = (abs(float(str(node.attributes.get(name, 1.0)))) for name in ("alpha", "beta"))
            if beta > alpha:  # A Gemm then multiplies the error of its bias by more than its products.
                steps = steps.times(alpha / beta)
            if node.op_type.endswith("Normalization"):
                # A norm forgets the step of its input. Its result is as large as its weights, which cap the error.
                largest = largest_of(builder.value_of(inputs[1])) if builder.is_constant(inputs[1]) else 0.0
                capped = np.minimum(steps.sizes, 2 * CAP_FROM_8_BITS * largest)
                steps = replace(steps, sizes=np.where(steps.is_dead, steps.sizes, capped))
            inputs[2] = codes.as_bias(inputs[2], steps)
        attributes = {name: self._attribute(node, first, name) for name in node.attributes}
        if any(attributes[name] is not value for name, value in node.attributes.items()):
            node = replace(node, attributes=attributes)
        builder.emit(*as_softmax(builder, node, inputs))
        if node.operator in ("Shape", "Size"):
            builder.fold_shape(node)

    def _attribute(self, node: Node, first: str, name: str) -> Attribute:
        value = node.attributes[name]
        if isinstance(value, Graph):
            return self._subgraph(value)
        if isinstance(value, tuple) and any(isinstance(item, Graph) for item in value):
            raise Unread("it has a list of subgraphs")
        # An optimizer moves a narrow epsilon or scale into an attribute of the operator that it fuses.
        is_number = isinstance(value, float) and bool(self._narrow_types)
        weight = Weight.of(DType.FLOAT32, np.array(value, np.float32)) if is_number else value
        stored = self._stored(first, weight) if isinstance(weight, Weight) else None
        if stored is None:
            return value
        _, exact = self.builder.restore(stored, node.id, (first, name))
        if exact is weight:
            return value
        if is_number and float(np.float32(exact.read())) != float(exact.read()):
            raise Refused(f"the exact value of an attribute of {quote(node.id)} is not a float32")
        return float(exact.read()) if is_number else exact


def _narrowed(exact: np.typing.NDArray[np.generic], dtype: DType) -> Numbers:
    with np.errstate(over="ignore"):
        return Numbers(dtype, exact.astype(dtype.numpy))


def _retyped(port: Port, dtype: DType) -> Port:
    container, kind = (re.sub(r"\bb?float\d+\b", dtype.label, text) for text in (port.container, port.kind))
    return replace(port, dtype=port.dtype and dtype, container=container, kind=kind)
