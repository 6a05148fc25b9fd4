"""Analyses a node by renaming the analysis of an earlier one that means the same, on operands that look the same."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.origin import Origin
from onnxproof.algebra.patterns import Form, Renaming
from onnxproof.algebra.terms import Symbol
from onnxproof.analysis.branches import INTERNAL
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.meaning import written_meaning
from onnxproof.analysis.values import AnalysedNode, Value, symbolic
from onnxproof.model.graph import Graph, Node


@dataclass(frozen=True)
class Question:
    """All that an encoding is given. What it may ask of sizes is covered by where the answers are kept."""

    key: Hashable
    symbols: Sequence[Symbol]
    fixed: Container[Symbol]  # Those that are the same in any question with this key.

    @classmethod
    def of(cls, context: AnalysisContext, node: Node, operands: Sequence[Value | None]) -> Question | None:
        # The assertion of a branch reads its operand's definition, and a subgraph may hold anything.
        if node.domain == INTERNAL or any(isinstance(attribute, Graph) for attribute in node.attributes.values()):
            return None
        fixed = context.sizes.mentioned
        form = Form(fixed)
        for value in operands:
            if value is None:
                form.rows.append(None)
                continue
            if value.items is not None or not value.element:
                return None
            form.rows.append((value.dtype, value.shape, value.any_rank, operands.index(value)))
            for term in (*(value.shape or ()), *value.element):
                form.add(term)
        # An encoding may ask whether a constant is a certain number, and sees a stored tensor that is no use as it is.
        held = (s if s.kind == "stored" else s.stored and s.stored.uniform for s in form.symbols)
        return cls((written_meaning(node), node.opset, len(node.inputs), form.key, *held), form.symbols, fixed)


def can_be_repeated(analysed: AnalysedNode, question: Question) -> bool:
    """Whether the analysis read nothing beyond its question, and made nothing that `repeated` does not make again."""
    if analysed.opaque or analysed.inner or analysed.recurrences or analysed.sizes:
        return False
    # To make a constant exact is to read its value. A number is in the question, and a tensor is not.
    if any(not (s.depends_on_data or (s.stored and s.stored.uniform is not None)) for s in analysed.exact):
        return False
    if any(s.stored in analysed.trace.read and s.stored.uniform is None for s in question.symbols if s.stored):
        return False
    # Renaming leaves any other symbol as it is, so the next node would inherit this one's.
    claims = (term for condition in analysed.conditions for term in (condition.claim, *condition.variables))
    terms = (*claims, *(part for value in analysed.values for part in value.definition))
    own = {*question.symbols, *analysed.uses}
    if any(s.kind in ("value", "constant_use") and s not in own for term in terms for s in term.symbols):
        return False
    for value in analysed.values:
        # A shape is carried over as it is, so it must not depend on which tensors the operands are.
        if any(s.kind != "size" and s not in question.fixed for n in value.shape or () for s in n.symbols):
            return False
        if value in analysed.outputs:
            # Constant arithmetic reads values too. Without floats, a result follows from sizes and integers alone.
            is_plain = bool(value.symbols) and not value.is_constant
            if value.weight is not None or not value.definition or not (is_plain or len(value.definition) == 1):
                return False
        elif value.weight is None:
            return False
    return True


def repeated(
    context: AnalysisContext,
    earlier: AnalysedNode,
    symbols: dict[Symbol, Symbol],
    origin: Origin,
    node: Node,
    operands: Sequence[Value | None],
) -> AnalysedNode:
    """`symbols` maps those of the earlier node's operands to those of the new one's."""
    made: dict[Value | None, Value | None] = dict(zip(earlier.operands, operands, strict=True))
    for value in earlier.values:
        if value.weight is not None:  # An attribute, of which each node has a use of its own.
            attribute = made[value] = context.operand(origin.part(f"@{value.name}"), value.name, value.weight)
            if value.element and value.element[0].op == "read":
                symbols[value.element[0].data] = attribute.element[0].data
    rename = Renaming(symbols)
    for slot, old in enumerate(earlier.outputs):
        if old is not None and old not in made:
            place, name, definition = origin.output(slot), node.outputs[slot], tuple(map(rename, old.definition))
            if old.symbols:
                facts = {"constant": old.is_constant, "any_rank": old.any_rank}
                made[old] = symbolic(place, name, old.dtype, old.shape or (), definition, **facts)  # type: ignore[arg-type]
            else:
                made[old] = Value(place, name, old.dtype, old.shape, definition, (), definition, old.any_rank)
    conditions = (
        replace(c, variables=tuple(map(rename, c.variables)), claim=rename(c.claim)) for c in earlier.conditions
    )
    return AnalysedNode(
        origin,
        node,
        tuple(operands),
        tuple(map(made.get, earlier.outputs)),
        encoded=True,
        values=tuple(filter(None, map(made.get, earlier.values))),
        conditions=tuple(conditions),
        uses=tuple(map(rename.symbol, earlier.uses)),
        exact=tuple(map(rename.symbol, earlier.exact)),
        trace=earlier.trace,
    )
