"""Evaluations of analysed values on one input: plain, or shaken as rounding would shake them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.algebra.evaluation import Array, Evaluator, LogScaled
from onnxproof.algebra.terms import Symbol, Term
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.refute import draws

Feeds = Mapping[str, NDArray[Any]]
ROUNDOFF = 2.0**-24
_FLOAT64_ROUNDOFF = 2.0**-52
_BEYOND_SHORT = np.uint64((1 << 37) - 1)  # The bits of a float64 after the first 16.
_ELEMENTS_A_UNIT = 1500  # These cost about as much as visiting one term.
_LARGE = 1 << 16  # Elements of a stored tensor.
_ROUGH_UNITS = 64
_UNDERFLOWED = 1e-60
_NEARLY_EQUAL = 16  # Steps of a shake.


@dataclass(frozen=True, eq=False)
class Trial:
    """An input of the models. `injected` replaces computed values, for a difference that no known input shows."""

    feeds: Feeds
    generic: bool = False  # No element was chosen to hit a special value.
    injected: Mapping[Symbol, Array] = field(default_factory=dict)
    draw: int | None = None  # The seed of the random operators. Without one, their values are unknown.


@dataclass(frozen=True)
class Perturbation:
    """Moves each stored float, and each inexact result, by up to `units` of roundoff.

    Equal stored numbers move alike, since a copy is exact. Without `arithmetic`, results move only as float64 rounds.
    """

    seed: int
    units: float  # Negative for the mirror image, so that one of the two crosses any step that is near.
    arithmetic: bool = True
    narrow_types: bool = True  # Whether a float16 moves by its own roundoff, and not by float32's.

    def of(self, dtype: DType | None) -> float:
        is_narrow = self.narrow_types and dtype is not None and dtype.is_float and dtype.precision < 24
        # Hundreds of units of a narrow type would drown any difference.
        return (
            float(np.clip(self.units, -4, 4)) * 2.0**-dtype.precision if dtype and is_narrow else self.units * ROUNDOFF
        )

    def near_zero(self, array: Array, value: Value) -> Array:
        """Below its normal range, a narrow type rounds to a fixed spacing, which is far more than its roundoff."""
        dtype = value.dtype
        if not (self.arithmetic and self.narrow_types and dtype and dtype.precision < 24):
            return array
        spacing, normal = float(dtype.float_info.smallest_subnormal), float(dtype.float_info.smallest_normal)
        spread = np.random.default_rng([self.seed, zlib.crc32(value.id.encode())]).uniform(1, 2, np.shape(array))
        return np.where((array != 0) & (np.abs(array) < normal), array + np.sign(self.units) * spread * spacing, array)


class Run(Execution):
    """Right values that the sweep merged read as their left partners. With `outside`, only `inside` is computed."""

    def __init__(
        self,
        kernel: Kernel,
        budget: Effort,
        trial: Trial,
        shake: Perturbation | None = None,
        outside: Run | None = None,
        inside: Callable[[Value], bool] = lambda value: True,
        context: AnalysisContext | None = None,
    ) -> None:
        super().__init__(context or (kernel if outside is None else outside).context)
        self.kernel, self.budget, self.trial, self.shake = kernel, budget, trial, shake
        self.divided_by_zero = False
        self._outside, self._inside = outside, inside
        self._subject: Value | None = None
        self.feed(kernel.baseline, trial.feeds)
        self.arrays |= trial.injected

    def _definition(self, symbol: Symbol) -> Term | None:
        merged = self.kernel.cuts.rebound.get(symbol) if symbol.side == "right" else None
        return super()._definition(symbol) if merged is None else merged

    def _computed_by(self, symbol: Symbol) -> Execution | None:
        value = self.context.owners.get(symbol)
        if self._outside is not None and value is not None and not value.origin.loops and not self._inside(value):
            return self._outside
        return super()._computed_by(symbol)

    def _compute(self, symbol: Symbol, body: Term) -> Array:
        value = self.context.owners.get(symbol)
        if value is None:
            return super()._compute(symbol, body)
        array = self._as(value, symbol.shape, [body])[0]
        return self.shake.near_zero(array, value) if self.shake and symbol.sort == "real" else array

    def _compute_undefined(self, symbol: Symbol) -> None:
        value = self.context.owners.get(symbol)
        if symbol.part == "padding":
            self.arrays[symbol] = np.zeros(self.extents(symbol.shape))
        elif value is None or symbol in self.context.results:
            super()._compute_undefined(symbol)
        else:
            self._compute_opaque(value)

    def _compute_opaque(self, value: Value) -> None:
        step = value.producer
        drawn = step is not None and step.random and self.trial.draw is not None and draws.covers(step.node)
        if step is None or not step.encoded or not drawn:
            raise Unknowable(step.opaque if step else f"no value for {value.name}")
        operands = [None if operand is None else self.value(operand) for operand in step.operands]
        self.budget.spent += sum(operand.size for operand in operands if operand is not None) / 20
        random = np.random.default_rng([self.trial.draw or 0, zlib.crc32(step.id.encode())])
        arrays = draws.outputs(step.node, operands, self.extents(value.shape or ()), random)
        for output, array in zip(step.outputs, arrays, strict=False):
            for symbol in output.symbols if output else ():
                is_flag = output is not None and symbol is not output.symbols[0]
                self.arrays[symbol] = np.zeros(np.shape(array), bool) if is_flag else np.asarray(array)

    def _as(self, value: Value, shape: Sequence[Term], terms: Sequence[Term]) -> list[Array]:
        self.budget.check()
        outer, self._subject = self._subject, value
        try:
            return self.over(shape, terms)
        finally:
            self._subject = outer

    def value(self, value: Value) -> Any:
        outer, self._subject = self._subject, value
        try:
            return super().value(value)
        finally:
            self._subject = outer

    def own(self, value: Value) -> Any:
        """What a right value's node computes, though the sweep took it to be a left value."""
        if not value.definition and value.symbols:
            held = {symbol: self.arrays.pop(symbol) for symbol in value.symbols if symbol in self.arrays}
            try:
                self._compute_undefined(value.symbols[0])
                return self.value(value)
            finally:
                self.arrays = {s: array for s, array in self.arrays.items() if s not in value.symbols} | held
        return self.value(Value(value.origin, value.name, value.dtype, value.shape, value.definition or value.element))

    def decisions(self) -> dict[Symbol, Array]:
        """The indices and truth values computed so far. Quantised numbers are none: they waver in every run."""
        owners = ((symbol, self.context.owners.get(symbol)) for symbol in self.arrays)
        return {s: self.arrays[s] for s, value in owners if value and value.dtype in (DType.INT64, DType.BOOL)}

    def _evaluator(self, variables: Mapping[Term, Array]) -> Evaluator:
        return _Shaken(self, variables, self.shake, self._subject) if self.shake else _Counted(self, variables)


class _Counted(Evaluator):
    def __init__(self, run: Run, variables: Mapping[Term, Array]) -> None:
        super().__init__(run.read, variables)
        self._run = run

    def _compute(self, term: Term) -> Array:
        result = super()._compute(term)
        self._run.budget.spent += 1 + getattr(result, "size", 1) / _ELEMENTS_A_UNIT
        if term.op == "apply" and term.data == "inv":
            divisor = self._get_scaled(term.args[0])
            self._run.divided_by_zero |= not np.all(divisor.factor if isinstance(divisor, LogScaled) else divisor)
        return result


def _is_large(read: Term) -> bool:
    return read.data.kind == "constant_use" and prod(n.data for n in read.data.shape) > _LARGE


def _is_short(x: Array) -> Array:
    return np.asarray(x, np.float64).view(np.uint64) & _BEYOND_SHORT == 0


class _Shaken(_Counted):
    def __init__(self, run: Run, variables: Mapping[Term, Array], shake: Perturbation, subject: Value | None) -> None:
        super().__init__(run, variables)
        self._shake = shake
        self._step = (
            shake.of(subject.dtype if subject else None) if shake.arithmetic else shake.units * _FLOAT64_ROUNDOFF
        )
        self._random = np.random.default_rng([shake.seed, zlib.crc32(subject.id.encode()) if subject else 0])
        self._summing = self._in_float32 = False

    def _reduce(self, term: Term) -> Array:
        outer = self._summing, self._in_float32
        self._summing, self._in_float32 = term.op == "sum", self._is_rough_product(term)
        try:
            result = super()._reduce(term)
            return np.asarray(result, np.float64) if self._in_float32 and not isinstance(result, LogScaled) else result
        finally:
            self._summing, self._in_float32 = outer

    def _is_rough_product(self, term: Term) -> bool:
        """A product with a large matrix, shaken by more than float32 rounds. Widening the matrix would cost most."""
        if not self._shake.arithmetic or abs(self._shake.units) < _ROUGH_UNITS:
            return False
        while term.op == "sum":
            term = term.args[1]
        return term.op == "mul" and all(arg.op == "read" for arg in term.args) and any(map(_is_large, term.args))

    def _get(self, term: Term) -> Array:
        """An exponential that underflows is neither 0 nor equal to another: what takes it so must be seen to waver."""
        exact, plain = self._get_scaled(term), super()._get(term)
        if exact is plain or np.all(plain):
            return plain
        return np.where(plain == 0, np.sign(exact.factor) * _UNDERFLOWED * (1 + self._jitter(np.shape(plain))), plain)

    def _compute(self, term: Term) -> Array:
        if self._in_float32 and term.sort == "real" and term.op == "read":
            numbers = np.asarray(self._run.read(term.data, [self._get(index) for index in term.args]))
            self._run.budget.spent += numbers.size / _ELEMENTS_A_UNIT / 4
            shaken = numbers if _is_large(term) else numbers * (1 + self._jitter(numbers.shape))
            return shaken.astype(np.float32, copy=False)
        result = super()._compute(term)
        if term.op == "eq" and term.args[0].sort == "real" and self._step > 0:
            # Shaking only parts what is equal, so one of the two mirror images joins what rounding has parted.
            a, b = map(self._get, term.args)
            return np.abs(a - b) <= _NEARLY_EQUAL * self._step * np.abs(a)
        if term.sort != "real":
            return result
        if term.op == "read" and term.data.kind == "constant_use":
            return self._as_stored(result, term.data.stored)
        is_rounding = term.op == "apply" and term.data.startswith("round_")
        negates = term.op == "mul" and any(arg.is_const and arg.data == -1 for arg in term.args)
        computes = term.op in ("add", "mul", "sum", "apply") and not (is_rounding or negates)
        if not (computes or (self._summing and term.loose_bound_depth and term.op == "read")):
            return result
        if isinstance(result, LogScaled):
            return LogScaled(result.factor * (1 + self._jitter(np.shape(result.factor))), result.exponent)
        if term.op == "mul" and not np.all(result):
            sign = prod(np.sign(self._get(arg)) for arg in term.args)
            result = np.where(result == 0, sign * _UNDERFLOWED, result)
        return np.where(self._is_exact(term, result), result, result * (1 + self._jitter(np.shape(result))))

    def _jitter(self, shape: tuple[int, ...]) -> Array:
        return self._step * (2 * self._random.random(shape) - 1)

    def _is_exact(self, term: Term, result: Array) -> Array:
        """Short results of short operands, such as counts and halves, are the same in every float type."""
        exact = _is_short(result)
        if term.op in ("sum", "read") or not np.any(exact):
            return exact
        operands = [self._get(arg) for arg in term.args]
        if term.op == "add":
            return exact & (result - operands[0] == operands[1]) & (result - operands[1] == operands[0])
        if term.op == "apply" and term.data not in ("inv", "sqrt"):
            return exact & (operands[0] == 0)
        return exact

    def _as_stored(self, numbers: Array, stored: Symbol) -> Array:
        bits = np.abs(np.asarray(numbers, np.float32), out=np.empty_like(numbers, np.float32)).view(np.uint32)
        bits += np.uint32(self._shake.seed * 0x632BE5AB % 2**32)
        for _ in range(2):
            bits ^= bits >> np.uint32(15)
            bits *= np.uint32(0x9E3779B1)
        spread = bits.view(np.int32).astype(np.float32)
        spread += np.copysign(np.float32(2**31), spread)  # Every number moves by half the step at least.
        step = self._shake.of(stored.dtype) * 2.0**-32
        return numbers + numbers * (spread * np.float32(step))
