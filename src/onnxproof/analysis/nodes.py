"""Runs a node's encoding once, on symbols, to learn its outputs and its run conditions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxproof.algebra.floats import Float
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import implies
from onnxproof.algebra.scope import Condition, Unsupported, entered
from onnxproof.algebra.tensors import NoSuchAxis, Tensor, ValuesUnknown
from onnxproof.algebra.terms import FALSE, TRUE, Term, subterms
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.folding import folded
from onnxproof.analysis.meaning import may_draw
from onnxproof.analysis.pins import connect_rounds, note_discontinuities
from onnxproof.analysis.registry import Encoding
from onnxproof.analysis.values import (
    AnalysedNode,
    Form,
    Iteration,
    Parts,
    Value,
    from_parts,
    give_symbols,
    is_small,
    to_parts,
)
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Node, Port, Weight

_LARGEST_INLINED = 400  # Subterms. A larger definition hides behind a symbol, so that terms stay shallow.


def analyse_node(
    context: AnalysisContext,
    id: str,
    node: Node,
    operands: Sequence[Value | None],
    hints: Mapping[str, Port],
    guards: tuple[str, ...] = (),
) -> AnalysedNode:
    step = AnalysedNode(id, node, tuple(operands), guards=guards)
    encoding = context.registry.find(node)
    try:
        if encoding is None:
            raise Unsupported(context.registry.why_missing(node))
        run = _Run(context, step)
        with entered(run):
            run.apply(encoding)
    except Unsupported as cause:
        reason = str(cause) if encoding is None else f"the encoding of {node.operator} does not cover {cause}"
        step = AnalysedNode(id, node, tuple(operands), opaque=reason, random=may_draw(node), guards=guards)
        step.missing_axis = (cause.axis, cause.rank) if isinstance(cause, NoSuchAxis) else None
        step.outputs = tuple(
            context.unknown(f"{id}.{slot}", name, hints.get(name)) if name else None
            for slot, name in enumerate(node.outputs)
        )
        for value in filter(None, step.outputs):
            value.producer = step
            step.sizes += tuple(n.data for n in value.shape or ())
    note_discontinuities(context, step)
    return step


class _Run:
    """The scope in which one encoding runs."""

    def __init__(self, context: AnalysisContext, step: AnalysedNode) -> None:
        self.context, self.step = context, step
        self.known, self.settle = context.sizes.known, context.sizes.settle
        self.given: dict[Tensor, Value] = {}
        self.made = 0

    def require(self, condition: Condition) -> None:
        _require_closed([condition.claim], condition.variables)
        if condition not in self.step.conditions:
            self.step.conditions += (condition,)

    def draw(self) -> None:
        self.step.random = True

    def is_masked(self, real: Term) -> Term:
        return FALSE if self.context.masks is None else self.context.masks.where(real)

    def unknown_size(self) -> Term:
        size = self.context.size(
            f"{self.step.id}#{len(self.step.sizes)}", f"size{len(self.step.sizes)}({self.step.node.id})"
        )
        self.step.sizes += (size.data,)
        return size

    def fresh_id(self) -> str:
        self.made += 1
        return f"{self.step.id}/{self.made}"

    def apply(self, encoding: Encoding) -> None:
        step, node = self.step, self.step.node
        inputs = step.operands[: len(node.inputs)]
        unranked = _common_unknown_rank(inputs, encoding)
        arguments = [self.as_argument(value) for value in inputs]
        keywords = self._keywords(encoding)
        try:
            encoding.signature.bind(*arguments, **keywords)
        except TypeError as mismatch:
            raise Unsupported(f"these inputs and attributes ({mismatch})") from None
        try:
            result = encoding.meaning(*arguments, **keywords)
            results = result if isinstance(result, tuple) else (result,)
            if any(name and (slot >= len(results) or results[slot] is None) for slot, name in enumerate(node.outputs)):
                raise Unsupported("all of these outputs")
            step.outputs = tuple(
                self.as_value(f"{step.id}.{slot}", name, results[slot], unranked) if name else None
                for slot, name in enumerate(node.outputs)
            )
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as failure:
            # An ill-typed node, which no runtime accepts, can trip an encoding anywhere.
            raise Unsupported(f"these operands ({type(failure).__name__}: {failure})") from None
        step.encoded = True
        first = next(filter(None, step.outputs), None)
        if step.round is not None:
            step.opaque = f"{node.operator} is not unrolled, and is not shown to have the same body as a left one"
            connect_rounds(step, step.round)
        elif step.random or (first is not None and not _is_defined(first, step)):
            step.opaque = (
                f"{node.operator} is random" if step.random else f"the values of {node.operator} have no encoding"
            )

    def _keywords(self, encoding: Encoding) -> dict[str, Any]:
        node = self.step.node
        keywords: dict[str, Any] = dict(node.attributes)
        extras = {"outputs": len(node.outputs), "wanted": tuple(map(bool, node.outputs)), "opset": node.opset}
        if encoding.needs_block_size:
            extras["block_size"] = self.context.block_size
        if any(name in node.attributes and name in encoding.keywords for name in extras):
            raise Unsupported("an attribute with a reserved name")
        for name, parameter in encoding.keywords.items():
            value = keywords.get(name, parameter.default)
            if name in extras:
                keywords[name] = extras[name]
            elif isinstance(value, Graph):
                keywords[name] = _Body(self, value)
            elif isinstance(value, Weight):
                keywords[name] = self.constant(f"{self.step.id}@{name}", name, value).tensor()
            elif isinstance(value, tuple) and "Float" in str(parameter.annotation):
                keywords[name] = tuple(self._number(f"{name}[{place}]", item) for place, item in enumerate(value))
            elif isinstance(value, Float) or (isinstance(value, float) and "Float" in str(parameter.annotation)):
                keywords[name] = self._number(name, value)
        return keywords

    def _number(self, name: str, value: Float | float) -> Any:
        number = np.array(float(value.real.data) if isinstance(value, Float) else value, np.float32)
        return from_parts(self.constant(f"{self.step.id}@{name}", name, Weight.of(DType.FLOAT32, number)).element)

    def constant(self, id: str, name: str, held: Value | Weight) -> Value:
        value = self.context.operand(id, name, held)
        if value is not held and value.element:
            self.step.uses += tuple(symbol for symbol in value.element[0].symbols if symbol.kind == "constant_use")
        return value

    def as_argument(self, value: Value | None) -> Any:
        if value is None:
            return None
        if value.items is not None:
            return [self.as_argument(item) for item in value.items]
        tensor = value.tensor()
        self.given[tensor] = value
        return tensor

    def as_value(self, id: str, name: str, result: Any, unranked: Value | None = None) -> Value:
        if isinstance(result, list):
            items = tuple(
                self.as_value(f"{id}[{place}]", f"{name}[{place}]", item) for place, item in enumerate(result)
            )
            return self.context.add(Value(id, name, items=items, producer=self.step))
        if result in self.given:
            return self.given[result]
        if unranked is not None and (unranked.dtype is None or result.shape != unranked.shape):
            raise Unsupported("an operand of unknown type or rank")
        value = Value(id, name, result.dtype, result.shape, any_rank=unranked is not None, producer=self.step)
        value.definition = self._definition(result)
        for operand in self.given.values():
            same_form = (operand.dtype, operand.shape, operand.any_rank) == (value.dtype, value.shape, value.any_rank)
            if same_form and operand.element and operand.element == value.definition:
                return operand
        if (weight := folded(value, self.context.constants.types)) is not None:
            return self.context.operand(id, name, weight)
        if _is_transparent(value):
            value.element = value.definition
        else:
            give_symbols(value)
        return self.context.add(value)

    def _definition(self, tensor: Tensor) -> Parts:
        index = axes(tensor.shape)
        try:
            parts = to_parts(tensor[index])
        except ValuesUnknown:
            return ()
        parts = (self.settle(parts[0]),) if len(parts) == 1 else parts
        _require_closed(parts, index)
        return parts


def _require_closed(terms: Sequence[Term], variables: Sequence[Term]) -> None:
    if any(term.loose_bound_depth or not term.free.issubset(variables) for term in terms):
        raise Unsupported("a term that depends on an index other than its own")


def _is_defined(value: Value, step: AnalysedNode) -> bool:
    if value.items is not None:
        return all(_is_defined(item, step) for item in value.items)
    return value.producer is not step or bool(value.definition)


def _is_transparent(value: Value) -> bool:
    """Whether consumers see its definition: if it follows from sizes and constants, or may itself be a shape."""
    if not value.definition or value.any_rank or value.shape is None:
        return False
    symbols = [symbol for part in value.definition for symbol in part.symbols]
    if any(symbol.kind == "value" for symbol in symbols):
        may_be_shape = value.dtype is DType.INT64 and len(value.shape) <= 1 and is_small(value.shape)
        if not (may_be_shape and all(t.sort != "real" for t in subterms(value.definition))):
            return False
    return all(count < _LARGEST_INLINED for count, _ in enumerate(subterms(value.definition)))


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


@dataclass
class _Body:
    """A subgraph. Its nodes become part of the node that holds it."""

    outer: _Run
    graph: Graph

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        return self.graph.inputs

    def run(self, inputs: Sequence[Any] = (), when: Term = TRUE) -> list[Any]:
        outer = self.outer
        ports = zip(self.graph.inputs, inputs, strict=True)
        values = [outer.as_value(outer.fresh_id(), port.name, tensor) for port, tensor in ports]
        analysed = self._analyse(values, certain=when is TRUE)
        for condition in analysed.conditions:
            outer.require(replace(condition, claim=implies(when, condition.claim)))
        return [outer.as_argument(value) for value in analysed.outputs]

    def any_round(self, inputs: Sequence[Form]) -> list[Form]:
        step, context = self.outer.step, self.outer.context
        if sum(isinstance(attribute, Graph) for attribute in step.node.attributes.values()) > 1:
            raise Unsupported("a loop with several bodies")
        ports = enumerate(zip(self.graph.inputs, inputs, strict=True))
        values = [context.round_input(slot, port.name, form) for slot, (port, form) in ports]
        step.round = self._analyse(values, certain=False)
        outside = (term for value in step.operands if value for term in (*(value.shape or ()), *value.element))
        fixed = {symbol for term in outside for symbol in term.symbols if symbol.kind == "size"}
        forms: list[Form] = []
        for value in step.round.outputs:
            if value.dtype is None or value.shape is None:
                raise Unsupported("a sequence in a loop that is not unrolled")
            forms.append((value.dtype, tuple(n if n.symbols <= fixed else None for n in value.shape)))
        return forms

    def _analyse(self, inputs: Sequence[Value], *, certain: bool) -> Iteration:
        outer, step = self.outer, self.outer.step
        id = outer.fresh_id()
        guards = step.guards if certain else (*step.guards, id)
        captured = zip(step.node.captures, step.operands[len(step.node.inputs) :], strict=True)
        scope: dict[str, Value | Weight] = {name: value for name, value in captured if value is not None}
        scope |= self.graph.constants
        scope |= {port.name: value for port, value in zip(self.graph.inputs, inputs, strict=True)}

        def look_up(name: str) -> Value:
            return outer.constant(outer.fresh_id(), name, scope[name])

        computed: list[Value] = []
        conditions: list[Condition] = []
        for node in self.graph.nodes:
            operands = [look_up(name) if name else None for name in (*node.inputs, *node.captures)]
            inner = analyse_node(outer.context, outer.fresh_id(), node, operands, {}, guards)
            if inner.opaque or inner.sizes:
                raise Unsupported(f"a body in which {inner.opaque or 'sizes depend on the data'}")
            step.uses += inner.uses
            conditions += inner.conditions
            computed += filter(None, inner.outputs)
            scope |= {name: value for name, value in zip(node.outputs, inner.outputs, strict=True) if value}
        outputs = tuple(look_up(port.name) for port in self.graph.outputs)
        if any(item.any_rank for value in outputs for item in value.items or (value,)):
            raise Unsupported("a body that returns a tensor of unknown rank")
        return Iteration(id, tuple(inputs), tuple(computed), outputs, tuple(dict.fromkeys(conditions)))
