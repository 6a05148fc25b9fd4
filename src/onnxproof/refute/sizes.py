"""Sizes of the dynamic axes that are worth trying, and that the refuter can afford."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import prod

from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Symbol, Term, read
from onnxproof.analysis.values import tensors_of
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.hints import Hints
from onnxproof.refute.styles import Shape

Sizes = Mapping[Symbol, int]
_SHAPE_OF_ANY_RANK = (6,)
_UNKNOWN_SIZE = 3  # What a size that depends on the data is taken to be, in estimates.
_CEILINGS = (4, 12, 40, 300, 5000)  # The solver is asked for sizes below each in turn, so that it gives small ones.
_ODD_AND_EVEN = (37, 32, 24, 17, 16, 12, 8)  # The first of these that a model accepts is long enough for most strides.
_LONG = (130, 600)  # Just beyond the usual lengths of windows and of position tables.


class SizeChooser:
    def __init__(self, kernel: Kernel, generic: Sizes) -> None:
        self._kernel, baseline = kernel, kernel.baseline
        self.axes = sorted(baseline.declared.size_symbols, key=lambda symbol: symbol.name)
        self._hypotheses = [claim for claim in kernel.context.sizes.hypotheses if claim.symbols <= set(self.axes)]
        computed = tensors_of(value for analysed in baseline.nodes for value in analysed.outputs)
        values = [value for value in (*baseline.inputs.values(), *computed) if value.symbols]
        self._shapes = Counter(value.shape or () for value in values)
        self._shapes_of_data = {value.shape or () for value in values if not value.is_constant}
        wanted = {axis: generic.get(axis, 2) for axis in self.axes}
        self.usual = self._reduced(self.near(wanted) or wanted)

    def _reduced(self, sizes: Sizes) -> Sizes:
        """Many axes of a few elements each make a huge tensor. They become 2, and then the first ones their least."""
        for most in (2, 1):
            for axis in self.axes:
                if self._dynamic_elements(sizes) > limits.USUAL_DYNAMIC_ELEMENTS or self.is_costly(sizes):
                    smaller = self.near({**sizes, axis: max(min(sizes[axis], most), _least(axis))})
                    sizes = min(sizes, smaller or sizes, key=self._elements)
        return sizes

    def _dynamic_elements(self, sizes: Sizes) -> int:
        shapes = self._kernel.baseline.declared.shapes.values()
        return max((prod(_extents([n for n in shape if n.symbols], sizes)) for shape in shapes), default=1)

    def is_costly(self, sizes: Sizes) -> bool:
        return self._elements(sizes) > limits.ELEMENTS_OF_A_TRIAL

    def _elements(self, sizes: Sizes) -> int:
        """Of all left values together."""
        return sum(count * prod(_extents(shape, sizes)) for shape, count in self._shapes.items())

    def has_large_tensors(self, sizes: Sizes) -> bool:
        return any(prod(_extents(shape, sizes)) > limits.LARGE_TENSOR for shape in self._shapes_of_data)

    def input_shapes(self, sizes: Sizes) -> dict[str, Shape]:
        baseline = self._kernel.baseline
        declared = baseline.declared.shapes
        return {n: _extents(declared[n], sizes) if n in declared else _SHAPE_OF_ANY_RANK for n in baseline.inputs}

    def fits(self, sizes: Sizes) -> bool:
        """Whether a witness of these sizes could be written and run."""
        shapes = self.input_shapes(sizes).values()
        return sum(prod(max(n, 1) for n in shape) for shape in shapes) <= limits.LARGEST_INPUT

    def near(self, wanted: Sizes, *wishes: Term) -> dict[Symbol, int] | None:
        """Sizes at which the left model runs and the wishes hold: the wanted ones, or else small ones."""
        claims = [*self._hypotheses, *wishes]
        if not any(wish.free for wish in wishes) and all(wanted[axis] >= axis.bounds[0] for axis in self.axes):
            if all(map(Evaluator(lambda symbol, _: wanted.get(symbol, 1)), claims)):
                return dict(wanted)
        for ceiling in _CEILINGS:
            found = self._kernel.solver.example([*claims, *(read(axis) <= ceiling for axis in self.axes)])
            if found is not None:
                return {axis: found.get(axis, wanted[axis]) for axis in self.axes}
        return None

    def with_size(self, axis: Symbol, size: int, others: Sizes) -> Sizes | None:
        if size > limits.LONGEST_AXIS_TRIED:
            return None
        return self.near({**others, axis: size}, equal(read(axis), size))

    def others(self, hints: Hints) -> Iterator[Sizes]:
        """Sizes besides the usual ones, the most promising first."""
        if not self.axes:
            return
        seen = [self.usual]
        most = max(limits.ELEMENTS_OF_A_TRIAL, 2 * self._elements(self.usual))
        for sizes in self._candidates(hints):
            if sizes is not None and sizes not in seen and self._elements(sizes) <= most:
                seen.append(sizes)
                yield sizes

    def _candidates(self, hints: Hints) -> Iterator[Sizes | None]:
        usual, least = self.usual, {axis: _least(axis) for axis in self.axes}
        inner_first = self.axes[::-1]
        yield from (self.near(usual, wish) for wish in hints.size_wishes)
        yield from (self.with_size(axis, place + 1, usual) for place in hints.places[:2] for axis in inner_first)
        yield self.near(least)
        for axis in inner_first:
            yield next(filter(None, (self.with_size(axis, size, usual) for size in _ODD_AND_EVEN)), None)
        yield from (self.with_size(axis, int(axis.bounds[0]), usual) for axis in self.axes)
        yield from (self.near(dict.fromkeys(self.axes, size)) for size in (2, 3, 4))
        beyond = [abs(n) + step for step in (2, 0) for n in (*hints.places, *hints.integers)]
        for size in (*beyond[: limits.MOST_HINTED_SIZES], *_LONG):
            yield from (self.with_size(axis, size, least) for axis in inner_first)


def _least(axis: Symbol) -> int:
    return max(int(axis.bounds[0]), 1)


def _extents(shape: Sequence[Term], sizes: Sizes) -> Shape:
    evaluate = Evaluator(lambda symbol, _: sizes.get(symbol, _UNKNOWN_SIZE))
    return tuple(int(n.data if n.is_const else evaluate(n)) for n in shape)
