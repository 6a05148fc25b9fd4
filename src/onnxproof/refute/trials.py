"""Inputs worth trying, plain ones first: each is a choice of sizes and a style of filling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import count, cycle
from math import prod

import numpy as np

from onnxproof.analysis.assumptions import InputAssumptions
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.cones import Focus
from onnxproof.refute.filling import Filler
from onnxproof.refute.hints import Hints
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import NOT_EVALUATED, Trial
from onnxproof.refute.sizes import SizeChooser, Sizes
from onnxproof.refute.styles import PLAIN, Integers, Style, at_any_scale, straining_styles, styles

_WORK_TO_DRAW = 50
_LATE_INTEGERS: tuple[Integers, ...] = ("valid", "signed", "binary", "wide", "hinted")
_SAFE_INTEGERS: tuple[Integers, ...] = ("valid", "positive", "constant")


class Trials:
    """They are seeded, so a pair gives the same witness on every run."""

    def __init__(self, runner: ReferenceRunner, generic: Sizes, hints: Hints) -> None:
        self._runner, self._hints = runner, hints
        self._inputs = runner.kernel.baseline.inputs
        self._assumed: Mapping[str, InputAssumptions] = runner.kernel.baseline.declared.assumptions.inputs
        self.sizes = SizeChooser(runner.kernel, generic)
        self.filler = Filler(runner, self.sizes.input_shapes(self.sizes.usual))
        self._random, self._turns = np.random.default_rng(0), count()

    def with_hints(self, hints: Hints) -> Trials:
        """They start afresh."""
        other = copy(self)
        other._hints, other._random, other._turns = hints, np.random.default_rng(0), count()
        return other

    def narrowed(self, assumed: Mapping[str, InputAssumptions], sizes: Sizes) -> Iterator[Trial]:
        """A few inputs of these sizes that meet further assumptions, and strain whatever those leave free."""
        other = self.with_hints(self._hints)
        other._assumed = assumed
        for style in straining_styles(self._hints):
            yield from other.drawn(sizes, style)

    def filled_with(self, numbers: Mapping[str, float]) -> Iterator[Trial]:
        """An ordinary input, but for the named tensors."""
        for plain in self.drawn(self.sizes.usual, PLAIN):
            filled = {}
            for name, number in numbers.items():
                array = plain.feeds[name]
                is_huge = array.size > limits.LARGEST_RANDOM_INPUT
                element = np.full((), number, array.dtype)
                filled[name] = np.broadcast_to(element, array.shape) if is_huge else np.full_like(array, element)
            yield replace(plain, feeds={**plain.feeds, **filled}, generic=False)

    def __iter__(self) -> Iterator[Trial]:
        """They end only with the effort. The first is an ordinary input; then styles and sizes take turns."""
        usual = self.sizes.usual
        yield from self.drawn(usual, PLAIN)
        listed, other_sizes = list(styles(self._hints)), self.sizes.others(self._hints)
        tried = [usual]
        for style in listed:
            yield from self.drawn(usual, style)
            if (sizes := next(other_sizes, None)) is not None:
                tried.append(sizes)
                yield from self.drawn(sizes, PLAIN)
        for sizes in other_sizes:
            tried.append(sizes)
            yield from self.drawn(sizes, PLAIN)
        if not any(map(self.sizes.fits, tried)):
            return
        for style, integers in zip(cycle(listed), cycle(_LATE_INTEGERS)):
            for one in (Style(at_any_scale, integers, generic=True), style):
                yield from self.drawn(tried[self._random.integers(len(tried))], one)

    def drawn(self, sizes: Sizes, style: Style) -> Iterator[Trial]:
        """One input on which the left model may run, if a few draws find one. Later draws leave some inputs plain."""
        if not self.sizes.fits(sizes):
            return
        shapes, random = self.sizes.input_shapes(sizes), self._random
        focus = Focus(next(self._turns), tuple(self._hints.places)) if self.sizes.has_large_tensors(sizes) else None
        elements = sum(min(prod(shape), limits.LARGEST_RANDOM_INPUT) for shape in shapes.values())
        for draw in range(limits.MOST_DRAWS):
            self._runner.effort.spend(_WORK_TO_DRAW + elements / limits.ELEMENTS_A_UNIT)
            plain = {name for name in self._inputs if draw > 1 and random.random() < 0.5}
            own = {name: self._safer(style) if name in plain else style for name in self._inputs}
            feeds = {
                name: self.filler.fill(value, shapes[name], own[name], self._hints, self._assumed.get(name), random)
                for name, value in self._inputs.items()
            }
            trial = Trial(self._runner.as_assumed(feeds), style.generic, focus=focus)
            if self._is_within_the_claim(trial):
                yield trial
                return

    def _is_within_the_claim(self, trial: Trial) -> bool:
        with suppress(*NOT_EVALUATED):
            return self._runner.left_may_run(self._runner.run(trial))
        return False

    def _safer(self, style: Style) -> Style:
        return Style(style.floats, _SAFE_INTEGERS[self._random.integers(len(_SAFE_INTEGERS))], defaults=True)


def can_be_fed(kernel: Kernel) -> bool:
    """Whether every input is a numeric tensor. Strings, sequences and maps are not searched."""
    return all(value.element for value in kernel.baseline.inputs.values())
