"""The scope in which one encoding runs. It collects what the encoding says, and turns its tensors into values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count
from typing import Any, Self

from onnxproof.algebra.exactness import is_constant
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scope import Condition, Scope, Unsupported
from onnxproof.algebra.tensors import Tensor, ValuesUnknown
from onnxproof.algebra.terms import TRUE, Symbol, Term, subterms
from onnxproof.analysis.constant_arithmetic import as_its_type_computes, folded
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.registry import Encoding
from onnxproof.analysis.values import AnalysedNode, Parts, Recurrence, Value, is_small, new_size, symbolic, to_parts
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node

_LARGEST_INLINED = 400  # Subterms. A larger definition hides behind a symbol, so that terms stay shallow.


@dataclass
class _Shared:
    """What outlasts a nested scope that is dropped. A tensor computes each element once, in whichever scope asks."""

    given: dict[Tensor, Value] = field(default_factory=dict)
    exact: dict[Symbol, None] = field(default_factory=dict)
    folded: list[tuple[Fraction, ...]] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))
    indices: Iterator[int] = field(default_factory=count)
    reads_masks: bool = False


@dataclass(eq=False)
class NodeScope(Scope):
    context: AnalysisContext
    origin: Origin
    node: Node
    operands: tuple[Value | None, ...]
    encoding: Encoding
    guard: Term
    shared: _Shared = field(default_factory=_Shared)

    def __post_init__(self) -> None:
        self.random = False
        self.values: list[Value] = []
        self.conditions: dict[Condition, None] = {}
        self.uses: list[Symbol] = []
        self.sizes: list[Symbol] = []
        self.recurrences: list[Recurrence] = []
        self.inner: list[AnalysedNode] = []

    def known(self, claim: Term) -> bool:
        return self.context.sizes.known(claim)

    def simplify(self, term: Term) -> Term:
        return self.context.sizes.simplify(term)

    def require(self, condition: Condition) -> None:
        _require_closed([condition.claim], condition.variables)
        if condition.claim is not TRUE:
            self.conditions[condition] = None

    def draw(self) -> None:
        self.random = True

    def mask(self, real: Term) -> tuple[Term, Term]:
        self.shared.reads_masks = self.context.masks is not None
        return super().mask(real) if self.context.masks is None else self.context.masks.read(real)

    def require_exact(self, symbols: Iterable[Symbol]) -> None:
        self.shared.exact |= dict.fromkeys(symbols)

    def note_folded(self, numbers: tuple[Fraction, ...]) -> None:
        self.shared.folded.append(numbers)

    def unknown_size(self) -> Term:
        size = new_size(self.origin.part(f"#{len(self.sizes)}"), f"size{len(self.sizes)}({self.node.id})")
        self.sizes.append(size.data)
        return size

    def index_name(self) -> str:
        return f"_k{next(self.shared.indices)}"  # Counted by node, so that a trace is the same in every process.

    def intermediate(self, tensor: Tensor) -> Tensor:
        named: Tensor = self.as_argument(self.as_value(self.fresh_origin(), f"a value within {self.node.id}", tensor))
        return named

    def fresh_origin(self) -> Origin:
        return self.origin.inner(next(self.shared.numbers))

    def nested(self, origin: Origin, guard: Term) -> Self:
        """A scope for one round of a loop. What it collects counts only once it is passed to `include`."""
        return replace(self, origin=origin, guard=guard)

    def include(self, part: AnalysedNode | NodeScope) -> None:
        """Takes over all that a node of a subgraph, or a nested scope, has collected, except its run conditions."""
        if isinstance(part, AnalysedNode):
            for operand in part.operands:
                if operand is not None and operand.weight is not None:
                    self.own_constant(operand)
            self.inner.append(part)
            self.require_exact(part.exact)
        self.random |= part.random
        self.values += part.values
        self.uses += part.uses
        self.sizes += part.sizes
        self.recurrences += part.recurrences
        self.inner += part.inner

    def own_constant(self, value: Value) -> Value:
        """A stored tensor that is part of the node: an attribute, or a constant in a subgraph."""
        self.values.append(value)
        self.uses += (symbol for part in value.element for symbol in part.symbols if symbol.kind == "constant_use")
        return value

    def has_known_values(self, value: Value) -> bool:
        """Whether an output is defined, passed on from elsewhere, or the result of a recurrence."""
        if value.definition or value not in self.values:
            return True
        results = [state.final for loop in self.recurrences for state in loop.states]
        results += [emitted.stacked for loop in self.recurrences for emitted in loop.emitted]
        return value.weight is not None or value in results

    def as_argument(self, value: Value | None) -> Any:
        if value is None:
            return None
        if value.items is not None:
            return [self.as_argument(item) for item in value.items]
        tensor = value.tensor()
        self.shared.given[tensor] = value
        return tensor

    def as_value(self, origin: Origin, name: str, result: Any, unranked: Value | None = None) -> Value:
        """What an encoding gives, as a value: one that exists already, if the encoding only passes that on."""
        if isinstance(result, list):
            items = (self.as_value(origin.part(f"[{n}]"), f"{name}[{n}]", item) for n, item in enumerate(result))
            return self.made(Value(origin, name, items=tuple(items), guard=self.guard))
        if result in self.shared.given and self._is_at_hand(self.shared.given[result]):
            return self.shared.given[result]
        if unranked is not None and (unranked.dtype is None or result.shape != unranked.shape):
            raise Unsupported("an operand of unknown type or rank")
        form = result.dtype, result.shape, unranked is not None
        definition, computed = self._definition(result), None
        if definition and result.dtype.is_float and is_constant(definition):
            once = self.encoding.correctly_rounded
            definition, computed = as_its_type_computes(definition, result, origin, self.shared.folded, once=once)
        for operand in self.shared.given.values():
            if definition and computed is None and operand.element == definition and self._is_at_hand(operand):
                if (operand.dtype, operand.shape, operand.any_rank) == form:
                    return operand
        return self.made(self._new_value(origin, name, *form, definition, computed, finite=result.finite))

    def made(self, value: Value) -> Value:
        self.values.append(value)
        return value

    def _is_at_hand(self, value: Value) -> bool:
        """Not so a value within a branch, which a proof may take to mean nothing unless that branch is taken."""
        guard = self.guard
        while guard is not value.guard and guard.op == "and":
            guard = guard.args[0]
        return value.guard is TRUE or guard is value.guard

    def _definition(self, tensor: Tensor) -> Parts:
        index = axes(tensor.shape)
        try:
            parts = to_parts(tensor[index])
        except ValuesUnknown:
            return ()
        parts = (self.simplify(parts[0]),) if len(parts) == 1 else parts
        _require_closed(parts, index)
        return parts

    def _new_value(
        self,
        origin: Origin,
        name: str,
        dtype: DType,
        shape: tuple[Term, ...],
        any_rank: bool,
        definition: Parts,
        computed: Term | None,
        *,
        finite: bool,
    ) -> Value:
        if definition and computed is None and not any_rank:
            weight = folded(dtype, shape, definition, fold_alike=self.context.constants_fold_alike)
            if weight is not None:
                return self.context.operand(origin, name, weight)
            if _is_transparent(dtype, shape, definition):
                return Value(origin, name, dtype, shape, definition, definition=definition, guard=self.guard)
        constant = is_constant(definition) if definition else self.reads_only_constants
        facts = {"constant": constant, "computed": computed, "any_rank": any_rank, "guard": self.guard}
        return symbolic(origin, name, dtype, shape, definition, finite=finite, **facts)  # type: ignore[arg-type]

    @property
    def reads_only_constants(self) -> bool:
        return not self.random and all(value.is_constant for value in filter(None, self.operands))


def _require_closed(terms: Sequence[Term], variables: Sequence[Term]) -> None:
    if any(term.loose_bound_depth or not term.free.issubset(variables) for term in terms):
        raise Unsupported("a term that depends on an index other than its own")


def _is_transparent(dtype: DType, shape: tuple[Term, ...], definition: Parts) -> bool:
    """Whether consumers see the definition: if it follows from sizes and stored tensors, or may itself be a shape.

    So too if it only says where a float is NaN: a node that replaces those elements is then seen to leave none.
    """
    if dtype is DType.BOOL and definition[0].op == "read" and definition[0].data.part == "nan":
        return True
    if any(symbol.kind == "value" for part in definition for symbol in part.symbols):
        may_be_shape = dtype is DType.INT64 and len(shape) <= 1 and is_small(shape)
        if not (may_be_shape and all(term.sort != "real" for term in subterms(definition))):
            return False
    return all(number < _LARGEST_INLINED for number, _ in enumerate(subterms(definition)))
