"""Runs a node's encoding once, on symbols, to learn its outputs and its run conditions. It changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxproof.algebra.exactness import direct_symbols
from onnxproof.algebra.floats import Float
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.scalars import implies
from onnxproof.algebra.scope import Fails, Round, Rounds, Unsupported, current, entered
from onnxproof.algebra.tensors import NoSuchAxis, Tensor
from onnxproof.algebra.terms import TRUE, Symbol, Term
from onnxproof.algebra.trace import Trace, traced, tracing
from onnxproof.analysis.branches import ASSERTION, INTERNAL
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.meaning import may_draw, may_jump, nodes_within, written_meaning
from onnxproof.analysis.node_scope import NodeScope
from onnxproof.analysis.recurrences import analyse_recurrence
from onnxproof.analysis.registry import Encoding
from onnxproof.analysis.repeats import Question, can_be_repeated, repeated
from onnxproof.analysis.values import (
    AnalysedNode,
    Form,
    Value,
    from_parts,
    is_small,
    symbolic,
    tensors_of,
    unknown,
    varies_with,
)
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Node, Port, Weight
from onnxproof.model.runtime.aliasing import shared_result
from onnxproof.model.runtime.signatures import formal_at
from onnxproof.model.schemas import schema_of

Names = dict[str, Value | Weight]  # What each name of a graph holds.


def declared_types(graph: Graph) -> Mapping[str, Port]:
    return {**graph.hints, **{port.name: port for port in graph.outputs}}


def read_operands(context: AnalysisContext, origin: Origin, node: Node, names: Names) -> tuple[Value | None, ...]:
    return tuple(
        context.operand(origin.operand(slot), name, names[name]) if name else None
        for slot, name in enumerate((*node.inputs, *node.captures))
    )


def name_outputs(node: Node, outputs: Sequence[Value | None], names: Names) -> None:
    names.update((name, value) for name, value in zip(node.outputs, outputs, strict=False) if name and value)


def computation(node: Node, operands: Sequence[Value | None]) -> Hashable:
    """Equal for nodes that do the same to the same operands."""
    return written_meaning(node), len(node.inputs), *(value and value.identity for value in operands)


def analyse_graph(
    context: AnalysisContext,
    graph: Graph,
    names: Names,
    origin_at: Callable[[int], Origin],
    *,
    guard: Term = TRUE,
    known: Mapping[Hashable, AnalysedNode] | None = None,
) -> Iterator[tuple[AnalysedNode, bool]]:
    """Each node in order, and whether it is new: one that repeats an earlier or a `known` computation is that one.

    `names` holds what the graph reads, and gains what it computes.
    """
    done = dict(known or {})
    hints = declared_types(graph)
    for position, node in enumerate(graph.nodes):
        context.sizes.check_time()
        origin = origin_at(position)
        operands = read_operands(context, origin, node, names)
        key = computation(node, operands)
        analysed = done.get(key)
        is_new = analysed is None
        if analysed is None:
            analysed = analyse_node(context, origin, node, operands, hints, guard)
            if not analysed.random:
                done[key] = analysed
        name_outputs(node, analysed.outputs, names)
        yield analysed, is_new


@traced(None)
def analyse_node(
    context: AnalysisContext,
    origin: Origin,
    node: Node,
    operands: Sequence[Value | None],
    hints: Mapping[str, Port],
    guard: Term = TRUE,
) -> AnalysedNode:
    encoding = ASSERTION if node.domain == INTERNAL else context.registry.find(node)
    if encoding is None:
        return _opaque(origin, node, operands, hints, Unsupported(context.registry.why_missing(node)), is_known=False)
    question = Question.of(context, node, operands) if guard is TRUE else None
    if question is not None and (found := context.sizes.derived.get(question.key)) is not None:
        earlier, symbols = found
        return repeated(context, earlier, dict(zip(symbols, question.symbols, strict=True)), origin, node, operands)
    scope = _Scope(context, origin, node, tuple(operands), encoding, guard)
    analysed = _run_encoding(scope, hints)
    if question is not None and can_be_repeated(analysed, question) and not scope.shared.reads_masks:
        context.sizes.derived[question.key] = analysed, question.symbols
    return analysed


def _run_encoding(scope: NodeScope, hints: Mapping[str, Port]) -> AnalysedNode:
    origin, node, operands, encoding = scope.origin, scope.node, scope.operands, scope.encoding
    try:
        with entered(scope), tracing(Trace()) as trace:
            outputs = _apply(scope, encoding)
    except Unsupported as cause:
        return _opaque(origin, node, operands, hints, cause, is_known=True)
    opaque, exact = "", scope.shared.exact
    if scope.random or not all(map(scope.has_known_values, tensors_of([next(filter(None, outputs), None)]))):
        opaque = f"{node.operator} is random" if scope.random else f"the values of {node.operator} have no encoding"
        # Its values are unknown, so any float may be what decides a size or an integer that it gives.
        if (
            scope.sizes
            or may_jump(node)
            or any(value.dtype and not value.dtype.is_float for value in filter(None, outputs))
        ):
            exact |= dict.fromkeys(_floats(tensors_of(operands)))
    return AnalysedNode(
        origin,
        node,
        tuple(operands),
        outputs,
        opaque,
        encoded=True,
        random=scope.random,
        trace=trace,
        values=tuple(scope.values),
        conditions=tuple(scope.conditions),
        uses=tuple(scope.uses),
        sizes=tuple(scope.sizes),
        exact=tuple(exact),
        recurrences=tuple(scope.recurrences),
        inner=tuple(scope.inner),
    )


def _floats(values: Iterator[Value]) -> tuple[Symbol, ...]:
    return direct_symbols(value.element[0] for value in values if value.element)


def _opaque(
    origin: Origin,
    node: Node,
    operands: Sequence[Value | None],
    hints: Mapping[str, Port],
    cause: Unsupported,
    *,
    is_known: bool,
) -> AnalysedNode:
    """A node of which only the declared types of its outputs are known. `is_known`: its operator has an encoding."""
    random = may_draw(node)
    constant = not random and all(value.is_constant for value in filter(None, operands))
    outputs = tuple(
        unknown(origin.output(slot), name, _output_port(node, slot, operands, hints), constant=constant)
        if name
        else None
        for slot, name in enumerate(node.outputs)
    )
    values = tuple(filter(None, outputs))
    # A short list of floats may be the scales or the thresholds that made the encoding give up. Any float may reach
    # a discontinuity unseen, if the node has one, holds a subgraph or has an output that no float symbol stands for.
    is_hidden = may_jump(node) or len(list(nodes_within(node))) > 1 or not all(len(v.element) > 1 for v in values)
    deciding = (v for v in tensors_of(operands) if is_hidden or (len(v.shape or ()) <= 1 and is_small(v.shape or ())))
    return AnalysedNode(
        origin,
        node,
        tuple(operands),
        outputs,
        f"the encoding of {node.operator} does not cover {cause}" if is_known else str(cause),
        missing_axis=(cause.axis, cause.rank) if isinstance(cause, NoSuchAxis) else None,
        fails=isinstance(cause, Fails),
        random=random,
        values=values,
        sizes=tuple(n.data for value in values for n in value.shape or ()),
        exact=_floats(deciding) if is_known or may_jump(node) else (),
    )


def _output_port(node: Node, slot: int, operands: Sequence[Value | None], hints: Mapping[str, Port]) -> Port | None:
    """As declared, or else with the type of an operand to which ONNX's schema ties it. A runtime enforces either."""
    declared, schema = hints.get(node.outputs[slot]), schema_of(node.domain, node.op_type, node.opset)
    if (declared and (declared.dtype or declared.container)) or not (schema and schema.is_standard):
        return declared
    result = formal_at(schema.outputs, slot)
    for place, value in enumerate(operands[: len(node.inputs)]):
        formal = formal_at(schema.inputs, place)
        if value and value.dtype and formal and result and result.variable and formal.variable == result.variable:
            return Port(node.outputs[slot], value.dtype, None)
    return declared


class _Scope(NodeScope):
    def recur(self, rounds: Rounds, initial: Sequence[Tensor], step: Round) -> tuple[list[Tensor], list[Tensor]]:
        return analyse_recurrence(self, rounds, initial, step)


def _apply(scope: NodeScope, encoding: Encoding) -> tuple[Value | None, ...]:
    node = scope.node
    if cause := shared_result(node):
        raise Unsupported(cause)
    inputs = scope.operands[: len(node.inputs)]
    unranked = _common_unknown_rank(inputs, encoding)
    arguments = [scope.as_argument(value) for value in inputs]
    keywords = _keywords(scope, encoding)
    try:
        encoding.signature.bind(*arguments, **keywords)
    except TypeError as mismatch:
        raise Unsupported(f"these inputs and attributes ({mismatch})") from None
    try:
        result = encoding.meaning(*arguments, **keywords)
        results = result if isinstance(result, tuple) else (result,)
        if any(name and (slot >= len(results) or results[slot] is None) for slot, name in enumerate(node.outputs)):
            raise Unsupported("all of these outputs")
        return tuple(
            scope.as_value(scope.origin.output(slot), name, results[slot], unranked) if name else None
            for slot, name in enumerate(node.outputs)
        )
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as failure:
        # An ill-typed node, which no runtime accepts, can trip an encoding anywhere.
        raise Unsupported(f"these operands ({type(failure).__name__}: {failure})") from None


def _keywords(scope: NodeScope, encoding: Encoding) -> dict[str, Any]:
    """A node's attributes, in the forms in which an encoding receives them."""

    def stored(name: str, weight: Weight) -> Value:
        return scope.own_constant(scope.context.operand(scope.origin.part(f"@{name}"), name, weight))

    def number(name: str, value: Float | float) -> Any:
        array = np.array(float(value.real.data) if isinstance(value, Float) else value, np.float32)
        return from_parts(stored(name, Weight.of(DType.FLOAT32, array)).element)

    node = scope.node
    keywords: dict[str, Any] = dict(node.attributes)
    extras = {"outputs": len(node.outputs), "wanted": tuple(map(bool, node.outputs)), "opset": node.opset}
    if encoding.needs_block_size:
        extras["block_size"] = scope.context.block_size
    if any(name in node.attributes and name in encoding.keywords for name in extras):
        raise Unsupported("an attribute with a reserved name")
    for name, parameter in encoding.keywords.items():
        value = keywords.get(name, parameter.default)
        if name in extras:
            keywords[name] = extras[name]
        elif isinstance(value, Graph):
            keywords[name] = _Body(value)
        elif isinstance(value, Weight):
            keywords[name] = stored(name, value).tensor()
        elif isinstance(value, tuple) and "Float" in str(parameter.annotation):
            keywords[name] = tuple(number(f"{name}[{place}]", item) for place, item in enumerate(value))
        elif isinstance(value, Float) or (isinstance(value, float) and "Float" in str(parameter.annotation)):
            keywords[name] = number(name, value)
    return keywords


def _common_unknown_rank(inputs: Sequence[Value | None], encoding: Encoding) -> Value | None:
    """The operand of unknown rank, if there is one and the others are scalars or certainly of its shape."""
    present = [value for value in inputs if value is not None]
    if any(item.any_rank for value in present for item in value.items or ()):
        raise Unsupported("a sequence of tensors of unknown rank")
    unranked = [value for value in present if value.any_rank]
    if not unranked:
        return None
    first = unranked[0]
    if not encoding.any_rank or any(v.shape != (first.shape if v.any_rank else ()) for v in present):
        raise Unsupported(f"an operand of unknown rank ({first.name})")
    return next((value for value in unranked if value.dtype is None), first)


@dataclass(frozen=True)
class _Body:
    """A subgraph. Its nodes become part of the node that holds it."""

    graph: Graph

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        return self.graph.inputs

    def run(self, inputs: Sequence[Any] = (), when: Term = TRUE) -> list[Any]:
        scope = current()
        assert isinstance(scope, NodeScope)
        ports = zip(self.graph.inputs, inputs, strict=True)
        values = [scope.as_value(scope.fresh_origin(), port.name, tensor) for port, tensor in ports]
        return [scope.as_argument(value) for value in self._analyse(scope, values, when)]

    def any_round(self, inputs: Sequence[Form]) -> list[Form]:
        outer = current()
        assert isinstance(outer, NodeScope)
        loop = outer.fresh_origin()
        scope = outer.nested(loop.each_round(), TRUE)  # Nothing that it records is kept.
        outer.random |= may_draw(outer.node)
        values = []
        for port, (dtype, sizes) in zip(self.graph.inputs, inputs, strict=True):
            shape = tuple(scope.unknown_size() if n is None else n for n in sizes)
            values.append(symbolic(scope.fresh_origin(), port.name, dtype, shape))
        forms: list[Form] = []
        for value in self._analyse(scope, values, TRUE):
            if value.dtype is None or value.shape is None:
                raise Unsupported("a sequence in a loop that is not unrolled")
            forms.append((value.dtype, tuple(None if varies_with(loop, [n]) else n for n in value.shape)))
        return forms

    def _analyse(self, scope: NodeScope, inputs: Sequence[Value], when: Term) -> list[Value]:
        captured = zip(scope.node.captures, scope.operands[len(scope.node.inputs) :], strict=True)
        names: Names = {name: value for name, value in captured if value is not None}
        names |= self.graph.constants
        names |= {port.name: value for port, value in zip(self.graph.inputs, inputs, strict=True)}
        nodes = analyse_graph(
            scope.context, self.graph, names, lambda _: scope.fresh_origin(), guard=scope.guard & when
        )
        for inner, is_new in nodes:
            if inner.opaque:
                raise Unsupported(f"a body in which {inner.opaque}")
            if is_new:
                scope.include(inner)
                for condition in inner.conditions:
                    scope.require(replace(condition, claim=implies(when, condition.claim)))
        held = (scope.context.operand(scope.fresh_origin(), port.name, names[port.name]) for port in self.graph.outputs)
        outputs = [value if value.weight is None else scope.own_constant(value) for value in held]
        if any(value.any_rank for value in tensors_of(outputs)):
            raise Unsupported("a body that returns a tensor of unknown rank")
        return outputs
