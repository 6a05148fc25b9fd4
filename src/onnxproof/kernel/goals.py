"""What must be shown for two values to be equal, stated as the encodings gave them."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnxproof.algebra import floats
from onnxproof.algebra.layout import reshape, transpose
from onnxproof.algebra.rewriting import axes
from onnxproof.algebra.scalars import all_of, equal, ite
from onnxproof.algebra.scope import Condition, Unsupported, entered
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import Term
from onnxproof.analysis.values import Parts, Value, from_parts, to_parts
from onnxproof.kernel.steps import Fact, Refused, View


@dataclass
class _Collector:
    """A scope that knows nothing, and keeps the conditions under which a rearrangement is one."""

    claims: list[Term] = field(default_factory=list)

    def require(self, condition: Condition) -> None:
        self.claims.append(condition.claim)

    def known(self, claim: Term) -> bool:
        return False

    def settle(self, term: Term) -> Term:
        return term

    def unknown_size(self) -> Term:
        raise Unsupported("unknown sizes")

    def draw(self) -> None:
        raise Unsupported("random draws")

    def is_masked(self, real: Term) -> Term:
        raise Unsupported("masks")


@dataclass(frozen=True)
class Equality:
    shapes: Term  # The claim that the shapes agree.
    index: tuple[Term, ...]
    earlier: Parts  # The two elements at `index`.
    later: Parts

    @property
    def goals(self) -> list[Fact]:
        variables = tuple(i for i in self.index if i.op == "var")
        return [Fact((), self.shapes), Fact(variables, same_element(self.earlier, self.later))]


def same_element(a: Parts, b: Parts) -> Term:
    return equal(a[0], b[0]) if len(a) == 1 else floats.same(from_parts(a), from_parts(b))


def equality(later: Value, earlier: Value, view: View | None) -> Equality:
    if later.shape is None or earlier.shape is None or not later.element or not earlier.element:
        raise Refused("values without elements are equal only by congruence")
    if later.dtype is not earlier.dtype:
        raise Refused("the types differ")
    if (later.any_rank or earlier.any_rank) and (later.any_rank != earlier.any_rank or view is not None):
        raise Refused("a rank is unknown")
    scope = _Collector()
    with entered(scope):
        seen = later.tensor()
        if view is not None:
            if any(n.sort != "int" or n.free or n.loose_bound_depth for n in (*view.split, *view.merged)):
                raise Refused("a view's sizes must be closed integer terms")
            scope.claims += [n >= 0 for n in (*view.split, *view.merged)]
            seen = reshape(transpose(reshape(seen, view.split), view.permutation), view.merged)
        if seen.rank != len(earlier.shape):
            raise Refused("the ranks differ")
        if later.any_rank and later.shape != earlier.shape:
            raise Refused("a rank is unknown")
        scope.claims += [
            equal(n, m) if view is None else n <= m for n, m in zip(earlier.shape, seen.shape, strict=True)
        ]
        index = axes(earlier.shape)
        return Equality(all_of(scope.claims), index, earlier.element, to_parts(seen[index]))


def through_view(later: Value, earlier: Value, view: View | None, padding: Parts) -> Parts:
    """The later value's element in terms of the earlier value, once they are equal. `padding` is the rest of it."""
    assert later.shape is not None and later.dtype is not None and earlier.shape is not None
    index = axes(later.shape)
    with entered(_Collector()):
        source = earlier.tensor()
        if view is None:
            return to_parts(source[index])
        inverse = [view.permutation.index(axis) for axis in range(len(view.split))]
        places: list[tuple[Term, ...]] = []

        def element(*place: Term) -> object:
            places.append(place)
            return source[place]

        padded = reshape(Tensor(later.dtype, view.merged, element), [view.split[axis] for axis in view.permutation])
        parts = to_parts(reshape(transpose(padded, inverse), later.shape)[index])
        sizes = zip(places[0], earlier.shape, view.merged, strict=True)
        inside = all_of(i < n for i, n, m in sizes if n is not m)
        return tuple(ite(inside, part, rest) for part, rest in zip(parts, padding, strict=True))
