"""Evaluators for the refuter: one that counts its work, and one that also moves numbers as rounding would."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, LogScaled, Reader, TooLarge
from onnxproof.algebra.terms import BINDERS, Symbol, Term, subterms
from onnxproof.analysis.values import Value
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort
from onnxproof.goals.samples import uniform
from onnxproof.kernel.allowance import summands
from onnxproof.model.dtypes import DType

ROUNDOFF = 2.0**-24  # Of float32.
_FLOAT64_ROUNDOFF = 2.0**-52
_EXACT_INTEGERS = 2.0**53
_BEYOND_SHORT = np.uint64((1 << 37) - 1)  # The bits of a float64 after the first 16.
_ELEMENTS_A_UNIT = 1500  # These cost about as much as visiting one term.
_LARGE_MATRIX = 1 << 16  # Elements. Widening a larger one to float64 costs more than multiplying by it.
_ABOVE_FLOAT32 = 64  # Units. Beside a perturbation of this size, computing in float32 makes no difference.
_NARROW_UNITS = 4  # Hundreds of units of a narrow type would drown any difference.
_UNDERFLOWED = 1e-60  # Stands for a number that is not zero, though float32 would make it so.
_NEARLY_EQUAL = 16  # Steps of a perturbation, within which rounding may have parted two equal numbers.


def is_narrow(dtype: DType | None) -> bool:
    return dtype is not None and dtype.is_float and dtype.precision < DType.FLOAT32.precision


@dataclass(frozen=True)
class Perturbation:
    """Moves each stored float, and each inexact result, by up to `units` of roundoff.

    Equal stored numbers move alike, since a copy is exact. Without `arithmetic`, only what an optimizer may have folded
    moves that far, and the arithmetic on data moves as float64 rounds.
    """

    seed: int
    units: float  # Negative for the mirror image, so that one of the two crosses any step that is near.
    arithmetic: bool = True
    narrow_types: bool = True  # Whether a float16 moves by its own roundoff, and not by float32's.

    def step(self, dtype: DType | None) -> float:
        """The largest relative change of a number of this type."""
        return self.own_step(dtype) if self.narrow_types else self.units * ROUNDOFF

    def own_step(self, dtype: DType | None) -> float:
        if dtype is None or not is_narrow(dtype):
            return self.units * ROUNDOFF
        return float(np.clip(self.units, -_NARROW_UNITS, _NARROW_UNITS)) * 2.0**-dtype.precision

    def near_zero(self, array: Array, value: Value) -> Array:
        """Below its normal range, a narrow type rounds to a fixed spacing, which is far more than its roundoff."""
        dtype = value.dtype
        if dtype is None or not (self.arithmetic and self.narrow_types and is_narrow(dtype)):
            return array
        spacing, normal = float(dtype.float_info.smallest_subnormal), float(dtype.float_info.smallest_normal)
        spread = self.random(value).uniform(1, 2, np.shape(array))
        return np.where((array != 0) & (np.abs(array) < normal), array + np.sign(self.units) * spread * spacing, array)

    def random(self, value: Value | None) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0 if value is None else zlib.crc32(value.id.encode())])


class CountingEvaluator(Evaluator):
    """Charges its work, and raises TooLarge before it would make a large array, so that its caller takes less."""

    def __init__(
        self, reader: Reader, variables: Mapping[Term, Array], effort: Effort, on_zero: Callable[[Term], None]
    ) -> None:
        """`on_zero` is told of each reciprocal and logarithm that is taken of a zero."""
        super().__init__(reader, variables)
        self._effort, self._on_zero = effort, on_zero
        self._points = prod(np.size(places) for places in variables.values())
        if self._points > limits.POINTS_AT_ONCE:
            raise TooLarge
        self._most = limits.ELEMENTS_AT_ONCE if self._points > 1 else limits.ELEMENTS_OF_ONE_REDUCTION
        self._may_be_large = False

    def _open(self, binder: Term) -> int:
        if np.max(self._get(binder.args[0])) > limits.ELEMENTS_OF_ONE_REDUCTION:
            raise TooLarge
        extent = super()._open(binder)
        bound = self._points * prod(max(index.size, 1) for index, _ in self._binders)
        if bound > limits.LARGEST_SHAPE:
            raise TooLarge
        self._may_be_large |= bound > self._most
        return extent

    def _compute(self, term: Term) -> Array:
        if self._may_be_large and term.args and term.op not in BINDERS:
            self._check_size(term)
        result = super()._compute(term)
        self._effort.spent += 1 + getattr(result, "size", 1) / _ELEMENTS_A_UNIT
        if term.op == "apply" and term.data in ("inv", "log"):
            operand = self._get_scaled(term.args[0])
            if not np.all(operand.factor if isinstance(operand, LogScaled) else operand):
                self._on_zero(term)
        return result

    def _best(self, term: Term) -> Array:
        """The first entry of a list that equals a key, as a scatter seeks it, is looked up and not searched for."""
        _, guard, score = term.args
        if score.is_const and guard.op == "eq" and guard.args[0].sort == "int" and any(map(_is_a_list, guard.args)):
            depth = len(self._binders)
            extent, rank = self._open(term), self._rank + depth
            keys, entries = (np.asarray(self._get(side)) for side in sorted(guard.args, key=_is_a_list))
            key_shape = keys.shape[max(keys.ndim - rank, 0) :]
            if entries.size == extent > 1 and keys.size == prod(key_shape) and keys.dtype == entries.dtype == np.int64:
                return _first_places(entries.ravel(), keys.reshape(key_shape))
            del self._binders[depth:]
        return super()._best(term)

    def _check_size(self, term: Term) -> None:
        shapes = []
        for operand in map(self._get_scaled, term.args):
            arrays = (operand.factor, operand.exponent) if isinstance(operand, LogScaled) else (operand,)
            shapes += [np.shape(array) for array in arrays]
        if prod(np.broadcast_shapes(*shapes)) > self._most:
            raise TooLarge
        self._effort.check()


def _is_a_list(term: Term) -> bool:
    """Whether it depends on the innermost bound index, and on no other index."""
    return term.loose_bound_depth == 1 and not term.free


def _first_places(entries: Array, keys: Array) -> Array:
    """Where each key first occurs among the entries, or -1."""
    distinct, places = np.unique(entries, return_index=True)
    nearest = np.minimum(np.searchsorted(distinct, keys), len(distinct) - 1)
    return np.where(distinct[nearest] == keys, places[nearest], -1)


def _is_large(read: Term) -> bool:
    return read.data.kind == "constant_use" and prod(n.data for n in read.data.shape) > _LARGE_MATRIX


def _is_short(x: Array) -> Array:
    return np.asarray(x, np.float64).view(np.uint64) & _BEYOND_SHORT == 0


def _is_rounding(term: Term) -> bool:
    return term.op == "apply" and term.data.startswith("round_")


def _is_approximation(term: Term) -> bool:
    return term.op == "apply" and term.data == "approximate"


def approximated(value: Value) -> Term | None:
    """What a constant is over the reals, if runtimes may disagree on it."""
    folds = (symbol.computed for symbol in value.symbols if symbol.computed is not None)
    return next((f.args[0].args[0] for f in folds if _is_rounding(f) and _is_approximation(f.args[0])), None)


class PerturbingEvaluator(CountingEvaluator):
    """`subject` is the value that is computed. Without one, only what runtimes may disagree on moves."""

    def __init__(
        self,
        reader: Reader,
        variables: Mapping[Term, Array],
        effort: Effort,
        perturbation: Perturbation,
        subject: Value | None,
    ) -> None:
        super().__init__(reader, variables, effort, lambda _: None)
        self._perturbation, self._random = perturbation, perturbation.random(subject)
        # No proof excuses an operand of constant arithmetic, but only the rounding of that arithmetic itself.
        self._is_folding = subject is not None and any(symbol.computed is not None for symbol in subject.symbols)
        if subject is not None and (perturbation.arithmetic or self._is_folding):
            self._step = perturbation.step(subject.dtype)
        else:
            self._step = 0.0 if subject is None else perturbation.units * _FLOAT64_ROUNDOFF
        self._summing = self._in_float32 = False
        self._is_approximate = subject is not None and approximated(subject) is not None

    def __call__(self, term: Term) -> Array:
        numbers = super().__call__(term)
        with np.errstate(all="ignore"):
            return self._piled_up(term, numbers) if self._is_approximate and term.sort == "real" else numbers

    def _piled_up(self, real: Term, numbers: Array) -> Array:
        """With the worst error of a kernel on constants, which is what an optimizer that runs the kernel stores.

        That is a rounding for each term of a sum, each step of a Range, or each unit of a position in a Resize.
        """
        parts = list(subterms([real], under_binders=False))
        positions = (np.max(np.abs(self._get(part)), initial=0) for part in parts if part.op in ("real", "div"))
        roundings = max([0, *positions, *(summands(part) for part in parts if part.op == "sum")])
        if roundings <= limits.FINE_PERTURBATIONS[0]:
            return numbers
        reach = np.max(np.abs(numbers), where=np.isfinite(numbers), initial=0)
        times = self._perturbation.units / limits.FINE_PERTURBATIONS[0]
        return numbers + self._random.uniform(0.5, 1, np.shape(numbers)) * (times * roundings * ROUNDOFF * reach)

    def _reduce(self, term: Term) -> Array:
        outer = self._summing, self._in_float32
        self._summing, self._in_float32 = term.op == "sum", self._is_rough_product(term)
        try:
            result = super()._reduce(term)
            return np.asarray(result, np.float64) if self._in_float32 and not isinstance(result, LogScaled) else result
        finally:
            self._summing, self._in_float32 = outer

    def _is_rough_product(self, term: Term) -> bool:
        """Whether it is a product with a large matrix, perturbed by so much that float32 will do for it."""
        if not self._perturbation.arithmetic or abs(self._perturbation.units) < _ABOVE_FLOAT32:
            return False
        while term.op == "sum":
            term = term.args[1]
        return term.op == "mul" and all(arg.op == "read" for arg in term.args) and any(map(_is_large, term.args))

    def _get(self, term: Term) -> Array:
        """An exponential that underflows is neither 0 nor equal to another: what takes it so must be unstable."""
        exact, plain = self._get_scaled(term), super()._get(term)
        if exact is plain or np.all(plain):
            return plain
        return np.where(plain == 0, self._moved(np.sign(exact.factor) * np.full_like(plain, _UNDERFLOWED)), plain)

    def _compute(self, term: Term) -> Array:
        if self._in_float32 and term.sort == "real" and term.op == "read":
            return self._rough_factor(term)
        if _is_rounding(term) and _is_approximation(term.args[0]):
            return self._as_some_runtime(term)
        result = super()._compute(term)
        if term.op == "eq" and term.args[0].sort == "real" and self._step > 0:
            # A perturbation only parts what is equal, so one of the two mirror images joins what rounding has parted.
            a, b = map(self._get, term.args)
            return np.abs(a - b) <= _NEARLY_EQUAL * self._step * np.abs(a)
        if term.sort != "real":
            return result
        if term.op == "real":  # Sums and rankings of integers are evaluated in float64 too, which rounds large ones.
            return np.where(np.abs(result) < _EXACT_INTEGERS, result, self._moved(result))
        if term.op == "read" and term.data.kind == "constant_use" and not self._is_folding:
            return self._as_stored(result, term.data.stored)
        return self._as_rounded(term, result) if self._rounds(term) else result

    def _rough_factor(self, read: Term) -> Array:
        if self._may_be_large:
            self._check_size(read)
        numbers = np.asarray(self._reader(read.data, [self._get(index) for index in read.args]))
        self._effort.spent += numbers.size / _ELEMENTS_A_UNIT / 4
        return (numbers if _is_large(read) else self._moved(numbers)).astype(np.float32, copy=False)

    def _as_some_runtime(self, rounding: Term) -> Array:
        """Constant arithmetic on whose last bits runtimes may disagree. It always moves, so no verdict rests on it."""
        real, node, element = rounding.args[0].args
        step = self._perturbation.own_step(DType[rounding.data.removeprefix("round_").upper()])
        outer, self._step = self._step, step
        try:
            numbers = self._piled_up(real, self._get(real))
        finally:
            self._step = outer
        spread = 2 * uniform(f"{self._perturbation.seed} {node.data}", [np.asarray(self._get(element), np.int64)]) - 1
        # A kernel for Sigmoid, Tanh or Erf has an absolute error, which in the tails is far more than a rounding.
        called = {part.data for part in subterms([real]) if part.op == "apply"}
        levels_off = "erf" in called or {"exp", "inv"} <= called
        reach = np.copysign(np.maximum(np.abs(numbers), 1), numbers) if levels_off else numbers
        return numbers + reach * step * (spread + np.copysign(1, spread)) / 2

    def _rounds(self, term: Term) -> bool:
        if term.op == "read":  # Each summand carries the rounding of one partial sum.
            return self._summing and bool(term.loose_bound_depth)
        negates = term.op == "mul" and any(arg.is_const and arg.data == -1 for arg in term.args)
        return term.op in ("add", "mul", "sum", "apply") and not (_is_rounding(term) or negates)

    def _as_rounded(self, term: Term, result: Array) -> Array:
        if isinstance(result, LogScaled):
            return LogScaled(self._moved(result.factor), result.exponent)
        if term.op == "mul" and not np.all(result):
            sign = prod(np.sign(self._get(arg)) for arg in term.args)
            result = np.where(result == 0, sign * _UNDERFLOWED, result)
        return np.where(self._is_exact(term, result), result, self._moved(result))

    def _moved(self, numbers: Array) -> Array:
        factors = self._random.uniform(-1, 1, np.shape(numbers))
        factors *= self._step
        factors += 1
        factors *= numbers
        return factors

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
        """Each number moves by a hash of its magnitude, so that it moves alike wherever it is stored."""
        bits = np.abs(np.asarray(numbers, np.float32), out=np.empty_like(numbers, np.float32)).view(np.uint32)
        bits += np.uint32(self._perturbation.seed * 0x632BE5AB % 2**32)
        for _ in range(2):
            bits ^= bits >> np.uint32(15)
            bits *= np.uint32(0x9E3779B1)
        spread = bits.view(np.int32).astype(np.float32)
        spread += np.copysign(np.float32(2**31), spread)  # Every number moves by half the step at least.
        step = self._perturbation.step(stored.dtype) * 2.0**-32
        return numbers + numbers * (spread * np.float32(step))
