"""Tells a real difference from one that rounding, ill-conditioning or the sign of zero could explain.

The same input is evaluated again with every stored float and every inexact result shaken by several roundoffs.
A difference counts only if it stays several times larger than all that the shaking does to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.terms import Symbol
from onnxproof.refute.differential import DifferentialRunner, Failure, Sides, hits_a_pole, overflows
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import ROUNDOFF, Perturbation, Run, Trial
from onnxproof.result import Difference

_MARGIN = 3
# Units of roundoff, and rounds. A gap that outlasts rough shaking needs few rounds.
_ROUGH, _FINE = (128.0, 2), (4.0, 6)
_WAVERING_ROUNDS = 24  # What hangs on several ties, as the middle of a ranking does, may stay put for a few by chance.
_MANY = 256  # So many differing elements sample the noise well in a single round.
_FLOAT64_FLOOR = 2.0**-46
_CLEAR_RELATIVE, _CLEAR_ABSOLUTE = 4e-3, 4e-4

Observe = Callable[[Perturbation], tuple[Run, Sequence[Sides]]]


@dataclass(frozen=True)
class Gap:
    """The elements at which two tensors differ. `where` is None if their types or shapes do."""

    sides: Sides
    where: Array | None = None

    @property
    def clarity(self) -> float:
        """At least 1 if the usual tolerances of a test would not hide it."""
        return np.inf if self.where is None else float(np.max(_clarity(self.sides)[self.where]))

    @property
    def difference(self) -> Difference:
        sides = self.sides
        if self.where is None:
            forms = zip(sides.types, (sides.left, sides.right), strict=True)
            left, right = (f"{dtype.label if dtype else ''}{list(array.shape)}" for dtype, array in forms)
            return Difference(sides.name, (), left, right)
        clarity = np.where(self.where, _clarity(sides), 0)
        first = np.argmax(clarity >= min(np.max(clarity) / 2, 1))
        index = tuple(map(int, np.unravel_index(first, np.shape(clarity))))
        return Difference(sides.name, index, *written_apart(sides.left[index], sides.right[index]))


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A confirmed counterexample: the right model fails, or an output differs."""

    run: Run
    failure: Failure | None = None
    gap: Gap | None = None

    @property
    def clarity(self) -> float:
        return np.inf if self.gap is None else self.gap.clarity


def written_apart(a: Array, b: Array) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    if np.asarray(a).dtype.kind != "f":
        return str(a), str(b)
    digits = next((n for n in range(4, 16) if f"{a:.{n}g}" != f"{b:.{n}g}"), 15) + 2
    return f"{a + 0.0:.{digits}g}", f"{b + 0.0:.{digits}g}"


def _is_float(sides: Sides) -> bool:
    return bool(sides.left.dtype.kind == "f")


def _kinds(x: Array) -> Array:
    return np.where(np.isnan(x), 2, np.where(np.isinf(x), np.sign(x), 0))


def _gap(sides: Sides) -> Array:
    with np.errstate(all="ignore"):
        return np.nan_to_num(sides.right - sides.left, nan=0.0, posinf=0.0, neginf=0.0)


def _size(sides: Sides) -> Array:
    return np.maximum(*(np.abs(np.nan_to_num(x, posinf=0.0, neginf=0.0)) for x in (sides.left, sides.right)))


def _clarity(sides: Sides) -> Array:
    if not _is_float(sides):
        return np.where(sides.left != sides.right, np.inf, 0)
    numeric = np.abs(_gap(sides)) / (_CLEAR_ABSOLUTE + _CLEAR_RELATIVE * _size(sides))
    return np.where(_kinds(sides.left) != _kinds(sides.right), np.inf, numeric)


def clarity(compared: Sequence[Sides]) -> float:
    """How clear the largest gap is, be it real or not."""
    return max((float(np.max(_clarity(s), initial=0)) if s.same_form else np.inf for s in compared), default=0.0)


def relative_gap(sides: Sides) -> float:
    """The largest gap, as a share of the largest element."""
    if not sides.same_form or not _is_float(sides) or np.any(_kinds(sides.left) != _kinds(sides.right)):
        return np.inf if clarity([sides]) else 0.0
    return float(np.max(np.abs(_gap(sides)), initial=0) / max(np.max(_size(sides), initial=0), 1e-300))


class _Suspects:
    """The elements of one tensor whose difference has outlasted the shaking so far."""

    def __init__(self, sides: Sides, floor: float, *, at_pole: bool) -> None:
        self.sides, self.where = sides, np.asarray(True)
        if not sides.same_form:
            return
        if not _is_float(sides):
            self.where = np.asarray(sides.left != sides.right) & (not at_pole)
            return
        self._kinds = _kinds(sides.left), _kinds(sides.right)
        self._gap, size = _gap(sides), _size(sides)
        self._noise = floor * size + _FLOAT64_FLOOR * (np.median(size) if size.size else 0)
        self.where = (self._kinds[0] != self._kinds[1]) | (np.abs(self._gap) > _MARGIN * self._noise)
        if at_pole:  # Only NaN against a number is the same for both signs of zero.
            self.where &= (self._kinds[0] + self._kinds[1] == 2) & (self._kinds[0] != self._kinds[1])

    def sift(self, shaken: Sides | None) -> None:
        sides = self.sides
        if shaken is None or (shaken.left.shape, shaken.right.shape) != (sides.left.shape, sides.right.shape):
            self.where = self.where & False
        elif sides.same_form and not _is_float(sides):
            self.where = self.where & (shaken.left == sides.left) & (shaken.right == sides.right)
        elif sides.same_form:
            moved = np.abs(_gap(shaken) - self._gap)
            # One element may stay put by chance, so none is held to be steadier than the median.
            self._noise = np.maximum(self._noise, np.maximum(moved, np.median(moved)))
            steady = (_kinds(shaken.left) == self._kinds[0]) & (_kinds(shaken.right) == self._kinds[1])
            stands = (self._kinds[0] != self._kinds[1]) | (np.abs(self._gap) / _MARGIN > self._noise)
            self.where = self.where & steady & stands


def _shakes(units: float, rounds: int, *, arithmetic: bool, narrow_types: bool) -> Iterator[Perturbation]:
    for seed in range(1, rounds + 1):
        yield from (Perturbation(seed, sign * units, arithmetic, narrow_types) for sign in (1, -1))


def real_gap(
    pair: ReferenceRunner,
    compared: Sequence[Sides],
    observe: Observe,
    *,
    arithmetic: bool = True,
    at_pole: bool = False,
    known_fault: bool = False,
) -> Gap | None:
    """The clearest difference that outlasts shaking. Without `arithmetic`, run-time rounding may well exceed it.

    With a `known_fault` upstream, confirmed on this input, a wide gap needs no mirror image of its shake.
    """
    for units, rounds in (_FINE,) if pair.has_narrow_noise else (_ROUGH, _FINE):
        floor = units * ROUNDOFF if arithmetic else 0.0
        suspects = [found for s in compared if np.any((found := _Suspects(s, floor, at_pole=at_pole)).where)]
        is_wide = (units, rounds) == _ROUGH and any(np.count_nonzero(s.where) >= _MANY for s in suspects)
        enough = (1 if known_fault else 2) if is_wide else 2 * rounds
        decided: dict[Symbol, Array] = {}
        wavers = False
        shakes = _shakes(units, _WAVERING_ROUNDS, arithmetic=arithmetic, narrow_types=pair.narrow_types)
        for done, shake in enumerate(shakes):
            if not suspects or (done >= enough and not wavers):
                break
            run, observed = observe(shake)
            decisions = run.decisions()
            decided = decisions | decided
            wavers |= any(not np.array_equal(decided[symbol], now) for symbol, now in decisions.items())
            shaken = {sides.name: sides for sides in observed}
            for suspect in suspects:
                suspect.sift(shaken.get(suspect.sides.name))
            suspects = [suspect for suspect in suspects if np.any(suspect.where)]
        if suspects:
            gaps = (Gap(suspect.sides, suspect.where if suspect.sides.same_form else None) for suspect in suspects)
            return max(gaps, key=lambda gap: gap.clarity)
    return None


@dataclass(frozen=True, eq=False)
class Candidate:
    """What one plain run of both models shows, before anything is confirmed."""

    run: Run
    failure: Failure | None
    compared: Sequence[Sides]

    @property
    def clarity(self) -> float:
        return np.inf if self.failure else clarity(self.compared)


def look(pair: DifferentialRunner, trial: Trial) -> Candidate | None:
    """None if the input is outside the claim."""
    run = pair.run(trial)
    if not pair.left_runs(run):
        return None
    failure = pair.right_failure(run)
    compared = [] if failure else pair.compared(run)
    return None if overflows(run) or pair.is_erratic(run) else Candidate(run, failure, compared)


def confirm(pair: DifferentialRunner, seen: Candidate, *, arithmetic: bool = True) -> Counterexample | None:
    trial = seen.run.trial
    at_pole = hits_a_pole(seen.run)
    if seen.failure is not None:
        for shake in _shakes(*_ROUGH, arithmetic=True, narrow_types=pair.narrow_types):
            run = pair.run(trial, shake)
            if at_pole or not pair.left_runs(run) or pair.right_failure(run) != seen.failure:
                return None
        return Counterexample(seen.run, failure=seen.failure)

    def observe(shake: Perturbation) -> tuple[Run, Sequence[Sides]]:
        shaken = pair.run(trial, shake)
        return shaken, pair.compared(shaken)

    known_fault = pair.is_large and pair.earlier_run(trial) is not None
    gap = real_gap(pair, seen.compared, observe, arithmetic=arithmetic, at_pole=at_pole, known_fault=known_fault)
    return None if gap is None else Counterexample(seen.run, gap=gap)


def always_shows(pair: DifferentialRunner, trial: Trial) -> bool:
    """Whether some output differs clearly however the run is shaken, though not always in the same way."""
    shakes = (None, *_shakes(_FINE[0], 2, arithmetic=True, narrow_types=pair.narrow_types))
    return all(clarity(pair.compared(pair.run(trial, shake))) >= 1 for shake in shakes)
