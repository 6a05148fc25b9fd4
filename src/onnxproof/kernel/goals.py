"""What must be shown for two values to be equal, stated as the encodings gave them."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnxproof.algebra import floats
from onnxproof.algebra.layout import reshape, transpose
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import all_of, equal, implies, ite
from onnxproof.algebra.scope import Condition, Scope, entered
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import Term
from onnxproof.analysis.values import Parts, Value, from_parts, to_parts
from onnxproof.kernel.steps import Fact, Refused, View


@dataclass
class _Collector(Scope):
    """Keeps the conditions under which a rearrangement is one."""

    claims: list[Term] = field(default_factory=list)

    def require(self, condition: Condition) -> None:
        self.claims.append(condition.claim)


@dataclass(frozen=True)
class Equality:
    when: Term  # The branches and rounds in which the equality is needed.
    shapes: Term  # The claim that the representative is computed there too, and that the shapes agree.
    index: tuple[Term, ...]
    representative: Parts  # The two elements at `index`.
    value: Parts

    @property
    def goals(self) -> list[Fact]:
        variables = tuple(i for i in self.index if i.op == "var")
        same = same_element(self.representative, self.value)
        return [Fact((), implies(self.when, self.shapes)), Fact(variables, implies(self.when, same))]


def same_element(a: Parts, b: Parts) -> Term:
    return equal(a[0], b[0]) if len(a) == 1 else floats.same(from_parts(a), from_parts(b))


def equality(value: Value, representative: Value, view: View | None, when: Term | None = None) -> Equality:
    """A value within a branch or a round is read only where that runs, so by default it need be equal only there."""
    if not value.element or not representative.element:
        raise Refused("values without elements are equal only by congruence")
    assert representative.shape is not None
    if value.dtype is not representative.dtype:
        raise Refused("the types differ")
    if (value.any_rank or representative.any_rank) and (value.any_rank != representative.any_rank or view is not None):
        raise Refused("a rank is unknown")
    scope = _Collector([representative.guard])  # Where its guard fails, a value may have read out of range.
    with entered(scope):
        seen = value.tensor()
        if view is not None:
            if any(n.sort != "int" or n.free or n.loose_bound_depth for n in (*view.split, *view.merged)):
                raise Refused("a view's sizes must be closed integer terms")
            scope.claims += [n >= 0 for n in (*view.split, *view.merged)]
            seen = reshape(transpose(reshape(seen, view.split), view.permutation), view.merged)
        if seen.rank != len(representative.shape):
            raise Refused("the ranks differ")
        if value.any_rank and value.shape != representative.shape:
            raise Refused("a rank is unknown")
        scope.claims += [
            equal(n, m) if view is None else n <= m for n, m in zip(representative.shape, seen.shape, strict=True)
        ]
        index = axes(representative.shape)
        return Equality(
            value.guard if when is None else when,
            all_of(scope.claims),
            index,
            representative.element,
            to_parts(seen[index]),
        )


def through_view(value: Value, representative: Value, view: View | None, padding: Parts) -> Parts:
    """A value's element in terms of its representative, once they are equal. `padding` is the rest of it."""
    assert value.shape is not None and value.dtype is not None and representative.shape is not None
    index = axes(value.shape)
    with entered(_Collector()):
        source = representative.tensor()
        if view is None:
            return to_parts(source[index])
        inverse = [view.permutation.index(axis) for axis in range(len(view.split))]
        places: list[tuple[Term, ...]] = []

        def element(*place: Term) -> object:
            places.append(place)
            return source[place]

        padded = reshape(Tensor(value.dtype, view.merged, element), [view.split[axis] for axis in view.permutation])
        parts = to_parts(reshape(transpose(padded, inverse), value.shape)[index])
        sizes = zip(places[0], representative.shape, view.merged, strict=True)
        inside = all_of(i < n for i, n, m in sizes if n is not m)
        return tuple(ite(inside, part, rest) for part, rest in zip(parts, padding, strict=True))
