"""What should be one tensor as each model has it, and how far apart the two are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.goals import limits
from onnxproof.model.dtypes import DType
from onnxproof.refute.cones import Window
from onnxproof.result import Difference

NAN = 2  # Among the `kinds`. An infinity is its sign, and a number is 0.


@dataclass(frozen=True)
class Sides:
    name: str
    left: Array
    right: Array
    types: tuple[DType | None, DType | None]
    window: Window | None = None  # Which elements these are, if not all.

    @property
    def same_form(self) -> bool:
        return self.types[0] is self.types[1] and self.left.shape == self.right.shape

    @property
    def is_float(self) -> bool:
        return bool(self.left.dtype.kind == "f")

    def gaps(self) -> Array:
        """Right less left, where both are numbers."""
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.right - self.left, nan=0.0, posinf=0.0, neginf=0.0)

    def sizes(self) -> Array:
        return np.maximum(*(np.abs(np.nan_to_num(x, posinf=0.0, neginf=0.0)) for x in (self.left, self.right)))

    def tolerance_ratios(self) -> Array:
        """Each gap as a multiple of what the usual tolerances of a test would hide."""
        if not self.is_float:
            return np.where(self.left != self.right, np.inf, 0)
        ratios = np.abs(self.gaps()) / (limits.CLEAR_ABSOLUTE_GAP + limits.CLEAR_RELATIVE_GAP * self.sizes())
        return np.where(kinds(self.left) != kinds(self.right), np.inf, ratios)


def of_other_forms(name: str, shapes: Sequence[tuple[int, ...]], types: tuple[DType | None, DType | None]) -> Sides:
    """Tensors whose shapes or types differ, so that their elements do not matter."""
    return Sides(name, np.broadcast_to(0, shapes[0]), np.broadcast_to(0, shapes[1]), types)


@dataclass(frozen=True)
class Gap:
    """The elements at which two tensors differ. `where` is None if their types or shapes do."""

    sides: Sides
    where: Array | None = None

    @property
    def tolerance_ratio(self) -> float:
        return np.inf if self.where is None else float(np.max(self.sides.tolerance_ratios()[self.where]))

    @property
    def difference(self) -> Difference:
        """The first element that differs about as clearly as any."""
        sides = self.sides
        if self.where is None:
            forms = zip(sides.types, (sides.left, sides.right), strict=True)
            left, right = (f"{dtype.label if dtype else ''}{list(array.shape)}" for dtype, array in forms)
            return Difference(sides.name, (), left, right)
        ratios = np.where(self.where, sides.tolerance_ratios(), 0)
        first = np.argmax(ratios >= min(np.max(ratios) / 2, 1))
        index = tuple(map(int, np.unravel_index(first, np.shape(ratios))))
        left, right = written_apart(sides.left[index], sides.right[index])
        if sides.window is not None:
            index = tuple(int(places[i]) for places, i in zip(sides.window, index, strict=True))
        return Difference(sides.name, index, left, right)


def kinds(x: Array) -> Array:
    return np.where(np.isnan(x), NAN, np.where(np.isinf(x), np.sign(x), 0))


def tolerance_ratio(compared: Sequence[Sides]) -> float:
    """Of the largest gap, be it real or not. From 1 up, a difference is clear."""
    ratios = (float(np.max(s.tolerance_ratios(), initial=0)) if s.same_form else np.inf for s in compared)
    return max(ratios, default=0.0)


def relative_gap(sides: Sides) -> float:
    """The largest gap, as a share of the largest element."""
    if not sides.same_form or not sides.is_float or np.any(kinds(sides.left) != kinds(sides.right)):
        return np.inf if tolerance_ratio([sides]) else 0.0
    return float(np.max(np.abs(sides.gaps()), initial=0) / max(np.max(sides.sizes(), initial=0), 1e-300))


def written_apart(a: Array, b: Array) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    if np.asarray(a).dtype.kind != "f":
        return str(a), str(b)
    digits = next((n for n in range(4, 16) if f"{a:.{n}g}" != f"{b:.{n}g}"), 15) + 2
    return f"{a + 0.0:.{digits}g}", f"{b + 0.0:.{digits}g}"
