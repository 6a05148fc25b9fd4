"""One evaluation of the models' values on one input: plain, perturbed, or rounded to the models' own types."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge
from onnxproof.algebra.functions import FUNCTIONS, ROUNDED_TYPES
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.rewriting import Rewriter
from onnxproof.algebra.terms import FALSE, ZERO, Symbol, Term, subterms
from onnxproof.analysis.constant_arithmetic import is_approximate
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Recurrence, Value
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort, GaveUp
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.refute import draws
from onnxproof.refute.cones import ConeExecution, Focus, Window
from onnxproof.refute.perturbation import CountingEvaluator, Perturbation, PerturbingEvaluator
from onnxproof.smt.solver import OutOfTime

Feeds = Mapping[str, NDArray[Any]]
NOT_EVALUATED = (Unknowable, TooLarge, MemoryError, RecursionError)  # Other values and inputs may still do.
GIVING_UP = (GaveUp, OutOfTime, *NOT_EVALUATED)
_WORK_OF_A_ROUND = 100  # Of a loop, besides the terms of its body.
_MASKS_ADDED = 4  # Models add several masks of the lowest float, and mean no overflow by it.


@dataclass(frozen=True, eq=False)
class Trial:
    """An input of the models. `injected` replaces computed values, for a difference that no known input shows."""

    feeds: Feeds
    generic: bool = False  # No element was chosen to hit a special value.
    injected: Mapping[Symbol, Array] = field(default_factory=dict)
    draw: int | None = None  # The seed of the random operators. Without one, their values are unknown.
    focus: Focus | None = None  # If tensors are so large that only parts of them are computed.


@dataclass
class Hazards:
    """The symbols at which a run has met something that may put it outside the claim."""

    overflowed: set[Symbol] = field(default_factory=set)
    zero_divisors: set[Symbol] = field(default_factory=set)
    infinite_quotients: set[Symbol] = field(default_factory=set)
    partly_nan: set[Symbol] = field(default_factory=set)
    wholly_nan: set[Symbol] = field(default_factory=set)

    def only(self, keep: Callable[[Symbol], bool]) -> Hazards:
        return Hazards(*(set(filter(keep, symbols)) for symbols in vars(self).values()))

    @property
    def at_a_pole(self) -> bool:
        """Whether a division by zero gave an infinity, whose sign is that of the zero and so outside the claim."""
        return bool(self.zero_divisors and self.infinite_quotients)

    def note(self, symbol: Symbol, value: Value, array: Array) -> None:
        if not np.size(array) or value.dtype is None:
            return
        if symbol.sort == "real":
            most = float(value.dtype.float_info.max)
            if not (float(np.max(array)) <= most and float(np.min(array)) / _MASKS_ADDED >= -most):
                self.overflowed.add(symbol)
        elif symbol.part == "nan" and np.any(array):
            (self.wholly_nan if np.all(array) else self.partly_nan).add(symbol)
        elif symbol.part in ("+inf", "-inf") and np.any(array):
            if any(term.op == "apply" and term.data == "inv" for term in subterms(value.definition[:1])):
                self.infinite_quotients.add(symbol)


@dataclass(frozen=True)
class Reading:
    """How a run computes floats. By default, in float64 and with no rounding but that of a Cast."""

    perturbation: Perturbation | None = None
    typed: bool = False  # Each value is rounded to its own type.
    redefined: Mapping[Symbol, Term] = field(default_factory=dict)  # What these read in place of their definitions.


class Run(ConeExecution):
    """A right value that the sweep has merged reads as its left partner."""

    def __init__(
        self, kernel: Kernel, context: AnalysisContext, effort: Effort, trial: Trial, reading: Reading
    ) -> None:
        super().__init__(context, trial.focus)
        self.kernel, self.effort, self.trial, self.reading = kernel, effort, trial, reading
        self.hazards = Hazards()  # They are not noted in a perturbed run.
        self._outside: Run | None = None
        self._is_inside: Callable[[Value], bool] = lambda value: True
        self._subject: Value | None = None  # What is being computed,
        self._symbol: Symbol | None = None  # and which of its symbols, if any.
        self._bytes_held = 0
        self._extents: dict[tuple[Term, ...], tuple[int, ...]] = {}
        self.feed(kernel.baseline, trial.feeds)
        self.arrays |= trial.injected

    def again(self, reading: Reading) -> Run:
        """A new run on the same input, which compares values in the same windows."""
        other = Run(self.kernel, self.context, self.effort, self.trial, reading)
        other.windows = self.windows
        return other

    def perturbed(self, perturbation: Perturbation, inside: Callable[[Value], bool] | None = None) -> Run:
        """With `inside`, only those values are computed again, and all others are taken from this run."""
        other = self.again(Reading(perturbation, redefined=self.reading.redefined))
        if inside is not None:
            other._outside, other._is_inside = self, inside
        return other

    def keep_only(self, source: Run, keep: Callable[[Symbol], bool]) -> None:
        """Starts from some of what a run on the same input has computed, which may be this one."""
        self.arrays = {symbol: array for symbol, array in source.arrays.items() if keep(symbol)}
        self.parts = {symbol: part for symbol, part in source.parts.items() if keep(symbol)}
        self.hazards = source.hazards.only(keep)
        self._bytes_held, self._extents = 0, {}

    def _definition(self, symbol: Symbol) -> Term | None:
        if symbol.side == "right" and symbol in self.kernel.cuts.rebound:
            return self.kernel.cuts.rebound[symbol]
        other = self.reading.redefined.get(symbol)
        return super()._definition(symbol) if other is None else other

    def _computed_by(self, symbol: Symbol) -> Execution | None:
        value = self.context.owners.get(symbol)
        if self._outside is not None and value is not None and not value.origin.loops and not self._is_inside(value):
            return self._outside
        return super()._computed_by(symbol)

    def _compute_at(self, symbol: Symbol, body: Term, window: Window | None) -> Array:
        elements = prod(self.extents(symbol.shape) if window is None else map(len, window))
        size = elements * (1 if symbol.sort == "bool" else 8)
        if self._bytes_held + size > limits.BYTES_OF_A_RUN:
            raise TooLarge
        value = self.context.owners.get(symbol)
        if symbol.sort == "bool":  # Few values are NaN or infinite, and to search for those costs more than the sums.
            body = _without(body, frozenset(filter(self._is_nowhere_true, body.symbols)))
        with self._computing(value, symbol):
            array = super()._compute_at(symbol, body, window)
        self._bytes_held += size
        if value is None:
            return array
        perturbation = self.reading.perturbation
        if perturbation is not None:
            return perturbation.near_zero(array, value) if symbol.sort == "real" else array
        self.hazards.note(symbol, value, array)
        return rounded_to(value.dtype, array) if self.reading.typed and symbol.sort == "real" else array

    def _is_nowhere_true(self, symbol: Symbol) -> bool:
        return symbol.sort == "bool" and symbol in self.arrays and not np.any(self.arrays[symbol])

    @contextmanager
    def _computing(self, value: Value | None, symbol: Symbol | None) -> Iterator[None]:
        outer = self._subject, self._symbol
        self._subject, self._symbol = value, symbol
        try:
            yield
        finally:
            self._subject, self._symbol = outer

    def _round(self, loop: Recurrence, number: int, states: Sequence[Sequence[Array]]) -> Self:
        self.effort.spend(_WORK_OF_A_ROUND)
        return super()._round(loop, number, states)

    def _compute_undefined(self, symbol: Symbol) -> None:
        value = self.context.owners.get(symbol)
        if symbol.part == "padding":
            self.arrays[symbol] = np.broadcast_to(0.0, self.extents(symbol.shape))
        elif value is None or symbol in self.context.results:
            super()._compute_undefined(symbol)
        else:
            self._compute_opaque(value)

    def _compute_opaque(self, value: Value) -> None:
        analysed = value.producer
        if analysed is None:
            raise Unknowable(f"no value for {value.name}")
        drawn = analysed.random and self.trial.draw is not None and draws.covers(analysed.node)
        if not analysed.encoded or not drawn:
            raise Unknowable(analysed.opaque)
        extents = self.extents(value.shape or ())
        if 8 * prod(extents) > limits.BYTES_OF_A_RUN:
            raise TooLarge
        operands = [None if operand is None else self.value(operand) for operand in analysed.operands]
        random = np.random.default_rng([self.trial.draw or 0, zlib.crc32(analysed.id.encode())])
        arrays = draws.outputs(analysed.node, operands, extents, random)
        for output, array in zip(analysed.outputs, arrays, strict=False):
            if output is not None and output.symbols:
                number, *flags = output.symbols
                self.arrays[number] = np.asarray(array)
                self.arrays |= dict.fromkeys(flags, np.zeros(np.shape(array), bool))

    def _elements(self, value: Value, places: Sequence[Array] | None) -> Array:
        with self._computing(value, None):
            return super()._elements(value, places)

    def own(self, value: Value, window: Window | None = None) -> Array:
        """What a right value's node computes, though the sweep took it to be a left value."""
        if value.definition or not value.symbols:
            unmerged = Value(value.origin, value.name, value.dtype, value.shape, value.definition or value.element)
            return self.sample(unmerged, window)
        merged = {symbol: self.arrays.pop(symbol) for symbol in value.symbols if symbol in self.arrays}
        try:
            self._compute_undefined(value.symbols[0])
            return self.sample(value, window)
        finally:
            self.arrays = {s: array for s, array in self.arrays.items() if s not in value.symbols} | merged

    def decisions(self) -> dict[Symbol, Array]:
        """The indices and truth values computed so far. Quantised numbers are none: they change in every run."""
        computed = self.arrays | {symbol: part.array for symbol, part in self.parts.items()}
        owners = ((symbol, self.context.owners.get(symbol)) for symbol in computed)
        return {s: computed[s] for s, value in owners if value and value.dtype in (DType.INT64, DType.BOOL)}

    def scalar(self, term: Term) -> Any:
        if self.reading.perturbation is None or not rests_on_approximation(term):
            return super().scalar(term)
        evaluate = PerturbingEvaluator(self.read, {}, self.effort, self.reading.perturbation, None)
        return np.asarray(evaluate(term)).item()

    def extents(self, shape: Iterable[Term]) -> tuple[int, ...]:
        """A size may follow from the data, so it can be anything, and numpy cannot even describe every shape."""
        shape = tuple(shape)
        if shape in self._extents and not self._loops:
            return self._extents[shape]
        extents = super().extents(shape)
        if prod(max(n, 1) for n in extents) > limits.LARGEST_SHAPE or max(extents, default=0) > limits.LARGEST_INPUT:
            raise TooLarge
        if not self._loops:  # Within a loop, a size may differ from round to round.
            self._extents[shape] = extents
        return extents

    def _evaluator(self, variables: Mapping[Term, Array]) -> Evaluator:
        self.effort.check()
        if self.reading.perturbation is not None:
            return PerturbingEvaluator(self.read, variables, self.effort, self.reading.perturbation, self._subject)
        return CountingEvaluator(self.read, variables, self.effort, partial(self._note_zero, self._symbol))

    def _note_zero(self, symbol: Symbol | None, function: Term) -> None:
        if symbol is None:
            return
        if not signs(function.args[0]) & ZERO:
            # Over the reals this operand is never zero, so it underflowed, and the result is out of range.
            self.hazards.overflowed.add(symbol)
        elif function.data == "inv":
            self.hazards.zero_divisors.add(symbol)


def _without(term: Term, false: frozenset[Symbol]) -> Term:
    """The term where these tensors are false everywhere."""
    known: dict[frozenset[Symbol], Term] = term.cache.setdefault("without", {})
    if false not in known:
        rewrite = Rewriter(
            lambda part: FALSE if part.op == "read" and part.data in false else part,
            skip=lambda part: false.isdisjoint(part.symbols),
        )
        known[false] = rewrite(term)
    return known[false]


def rests_on_approximation(term: Term) -> bool:
    """Whether it holds constant arithmetic on which runtimes may disagree."""
    if "approximate" not in term.cache:
        term.cache["approximate"] = is_approximate(term)
    return bool(term.cache["approximate"])


def rounded_to(dtype: DType | None, array: Array) -> Array:
    """Floats as a type holds them. NaN stays NaN."""
    if dtype is None or dtype not in ROUNDED_TYPES:
        return array
    with np.errstate(all="ignore"):
        return FUNCTIONS[f"round_{dtype.label}"].evaluate(array)
