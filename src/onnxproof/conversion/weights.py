"""Chooses, for each use of a low-precision constant, the exact value that it rounds or should have rounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from onnxproof.conversion.candidates import Candidate, Candidates, Shape, arrangements, combined, literal, spelt
from onnxproof.conversion.places import Places, Site
from onnxproof.reading.allowance import Numbers, half_ulp, largest_of, measure
from onnxproof.reading.findings import Constant
from onnxproof.reading.plan import Use
from onnxproof.reading.reading import Pair
from onnxproof.reading.recipes import Array

_SAMPLED = 256  # Elements by which a larger tensor is recognised.
DISTINCTIVE = 32  # With this many elements, a tensor fits another only if it is made from it.
_FOLDING_SLACK = 2.0**-17  # Of the largest magnitude. The kernel decides whether folding can have been so far off.
_MOST_PIECES = 16
_CLAMPED_FROM = 9984  # Converters clamp to 65504 or to 10000, which is this in bfloat16.
# How much each agreement of two places counts.
_WHOLLY, _SAME_ROLE = 64, 1


@dataclass
class Choice:
    """For one use of a constant."""

    constant: Constant
    fitting: Candidate | None  # What it rounds. None leaves it as it is stored.
    expected: Candidate | None = None  # What belongs in its place, if it does not round that.
    is_clamped: bool = False  # It is `expected`, but for large elements that were cut to what its type holds.
    is_plain: bool = False  # It holds only short numbers such as 0 and 0.5, which need not round anything.
    size: int = 1


@dataclass
class _Stored:
    numbers: Numbers
    fitting: list[Candidate] = field(default_factory=list)

    @property
    def shape(self) -> Shape:
        return self.numbers.held.shape

    @cached_property
    def sample(self) -> Numbers:
        return self.numbers.part(_positions(self.shape)) if self.shape else self.numbers

    @cached_property
    def decoded(self) -> Array:
        return self.sample.decoded().reshape(-1)

    @cached_property
    def tolerance(self) -> Array:
        """A little more than any allowance."""
        sample, size = self.sample, np.nan_to_num(np.abs(self.decoded), posinf=0)
        unit = 4 * half_ulp(size, sample.dtype) if sample.scale is None else np.abs(sample.scale).reshape(-1) * 1.1
        return np.asarray(unit + _FOLDING_SLACK * size.max(initial=0))


def _positions(shape: Shape) -> tuple[Array, ...]:
    size = prod(shape)
    places = np.arange(size) if size <= _SAMPLED else np.arange(_SAMPLED) * 2_654_435_761 % size
    return tuple(np.unravel_index(places, shape))


class Pairing:
    """`right` describes the reading in which each constant still stands for itself."""

    def __init__(self, pair: Pair, left: Places, right: Places, constants: Sequence[Constant]) -> None:
        self._pair, self._left, self._right = pair, left, right
        self._candidates = Candidates(pair, left)
        self._by_size: dict[int, list[Candidate]] = {}
        self._tables: dict[tuple[Shape, bool], tuple[list[Candidate], Array]] = {}
        self._add(self._candidates.all)
        self._stored: dict[Constant, _Stored] = {}
        for constant in constants:
            if constant.uses:
                pair.tick()
                self._stored[constant] = stored = _Stored(constant.numbers())
                stored.fitting = self._fitting(stored, any_order=False)
        self._search_further()
        self._anchor()
        self._taken = {id(site) for s in self._stored.values() if len(s.fitting) == 1 for site in s.fitting[0].sites}

    def _add(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            self._by_size.setdefault(candidate.size, []).append(candidate)
        self._tables.clear()

    def _table(self, shape: Shape, *, any_order: bool) -> tuple[list[Candidate], Array]:
        """The candidates that can take a shape, and a row of samples for each."""
        if (shape, any_order) not in self._tables:
            sized, positions = self._by_size.get(prod(shape), []), _positions(shape) if shape else ()
            found = [one for candidate in sized for one in arrangements(candidate, shape, any_order=any_order)]
            rows = np.zeros((len(found), min(prod(shape), _SAMPLED)))
            for row, one in zip(rows, found, strict=True):
                row[:] = self._array(one)[positions].astype(np.float64)
            self._tables[shape, any_order] = found, rows
        return self._tables[shape, any_order]

    def _array(self, candidate: Candidate) -> Array:
        with np.errstate(all="ignore"):
            return self._pair.recipes.array(candidate.recipe)

    def _near(self, stored: _Stored, *, any_order: bool) -> list[Candidate]:
        found, rows = self._table(stored.shape, any_order=any_order)
        with np.errstate(all="ignore"):
            is_near = ((np.abs(rows - stored.decoded) <= stored.tolerance) | (rows == stored.decoded)).all(1)
        return [found[row] for row in np.flatnonzero(is_near)]

    def _fitting(self, stored: _Stored, *, any_order: bool) -> list[Candidate]:
        """Of a large tensor, by its sample alone. The reading checks the rest."""
        near = self._near(stored, any_order=any_order)
        if prod(stored.shape) > _SAMPLED:
            return near
        verdicts: dict[bytes, bool] = {}
        fitting = []
        for candidate in near:
            exact = self._pair.recipes.weight(self._settled(candidate, stored).typed()).read()
            if (key := exact.astype(np.float64).tobytes()) not in verdicts:
                verdicts[key] = measure(stored.numbers, exact).offence is None
            if verdicts[key]:
                fitting.append(candidate)
        return fitting

    def _settled(self, candidate: Candidate, stored: _Stored) -> Candidate:
        """An optimizer folds in float32, so near a tie it may round the other way. The tie then serves as exact."""
        if not candidate.is_computed:
            return candidate
        exact, have = self._array(candidate).astype(np.float64), stored.numbers.decoded()
        largest = largest_of(exact)
        with np.errstate(all="ignore"):
            allowed = stored.numbers.allowance(exact, largest)
            excess = np.abs(have - exact) - allowed
            places = np.flatnonzero((excess > 0) & (excess <= _FOLDING_SLACK * largest))
            if stored.numbers.scale is not None:
                allowed = np.maximum(allowed - 2.0**-22 * largest, 0)
            ties = np.reshape(have + np.sign(exact - have) * allowed, -1)[places]
        if not 0 < places.size <= max(4, exact.size // 16):
            return candidate
        return replace(candidate, recipe=["patch", candidate.recipe, places.tolist(), spelt(ties)])

    def _search_further(self) -> None:
        """Rarer origins, each tried only for what is still unexplained."""

        def unexplained() -> list[_Stored]:
            return [s for s in self._stored.values() if not s.fitting and not _is_plain(s) and not self._clamped(s)]

        for stored in unexplained():
            stored.fitting = self._fitting(stored, any_order=True) or list(self._in_pieces(stored))[:1]
        if missing := unexplained():
            self._add(list(self._candidates.folded_by_analysis({prod(stored.shape) for stored in missing})))
            numbers = self._by_size.get(1, [])
            self._add([self._inverse(number) for number in numbers if number.sites])
            for stored in missing:
                stored.fitting = self._fitting(stored, any_order=False)

    @staticmethod
    def _inverse(number: Candidate) -> Candidate:
        inverse = combined("div", literal("1", np.array(1.0), number.dtype), number)
        return replace(inverse, text=f"1 / {number.text}")

    def _in_pieces(self, stored: _Stored) -> Iterator[Candidate]:
        """A tensor that joins several left ones, as packed attention weights do, or that is a piece of one."""
        shape, size = stored.shape, prod(stored.shape)
        for axis, extent in enumerate(shape):
            pieces: list[Candidate] = []
            start = 0
            lengths = [n * extent // size for n in sorted(self._by_size, reverse=True) if 4 <= n < size]
            while start < extent and len(pieces) < _MOST_PIECES:
                fitting = (n for n in lengths if 0 < n <= extent - start and n * size // extent in self._by_size)
                parts = (stored.numbers.part((*[slice(None)] * axis, slice(start, start + n))) for n in fitting)
                piece = next((one for part in parts for one in self._near(_Stored(part), any_order=False)), None)
                if piece is None:
                    break
                pieces.append(piece)
                start += piece.shape[axis]
            if start == extent:
                recipe = ["concat", [piece.recipe for piece in pieces], axis]
                text = " beside ".join(piece.text for piece in pieces)
                yield Candidate(text, recipe, shape, pieces[0].dtype, [], any(piece.is_computed for piece in pieces))
        for whole in self._candidates.all if size >= 4 else ():
            if len(whole.shape) == len(shape) and whole.size > size:
                for turned in (whole, *([whole.transposed((1, 0))] if len(shape) == 2 else [])):
                    yield from (piece for piece in _pieces(turned, shape) if self._is_near(stored, piece))

    def _is_near(self, stored: _Stored, candidate: Candidate) -> bool:
        sample = self._array(candidate)[_positions(stored.shape)].astype(np.float64)
        return bool(np.all(np.abs(sample - stored.decoded) <= stored.tolerance))

    def _clamped(self, stored: _Stored) -> list[Candidate]:
        """The candidates that it rounds, but for large elements that a converter has cut."""
        have = stored.decoded
        is_large = np.isfinite(have) & (np.abs(have) >= _CLAMPED_FROM)
        if stored.numbers.scale is not None or not is_large.any():
            return []
        found, rows = self._table(stored.shape, any_order=False)
        is_cut = is_large & (np.sign(rows) == np.sign(have)) & (np.abs(rows) > np.abs(have))
        is_near = (is_cut | (np.abs(rows - have) <= stored.tolerance)).all(1)
        return [found[row] for row in np.flatnonzero(is_near & is_cut.any(1))]

    def _anchor(self) -> None:
        order = {name: place for place, node in enumerate(self._left.nodes) for name in node.outputs}
        left, right = {}, {}
        for constant, stored in self._stored.items():
            names = {site.name for candidate in stored.fitting for site in candidate.sites}
            if len(names) == len(constant.uses) == 1 and len(stored.shape) > 1 and prod(stored.shape) >= DISTINCTIVE:
                (name,) = names
                left[name] = right[constant.uses[0][0]] = order[name]
        self._left.anchor(left)
        self._right.anchor(right)

    def _agreement(self, site: Site, candidate: Candidate) -> int:
        """How alike the places are at which the two models use a constant."""
        left, right, best = self._left, self._right, 0
        role, name = right.role(site), site.name
        for other in candidate.sites:
            if left.role(other) != role:
                best = max(best, int(left.latest.get(other.name) == right.latest.get(name)))
                continue
            up, down = left.up[other.name] == right.up[name], left.down.get(other.name) == right.down.get(name)
            is_natural = candidate.is_transposed == (site.is_transposed != other.is_transposed)
            score = _SAME_ROLE + _WHOLLY * (up and down and is_natural) + 8 * (up + down) + 4 * is_natural
            score += 16 * (left.anchored[other.name] == right.anchored[name])
            score += 8 * (left.latest[other.name] == right.latest[name]) + site.node.id.startswith(other.node.id)
            if role == "bias" or site.slot == "1":
                remaining = candidate.scalings_left
                remaining = left.scalings_after(other.node) if remaining is None else remaining
                is_same_fold = remaining == right.scalings_after(site.node)
                score += 4 if is_same_fold else -_WHOLLY * (score >= _WHOLLY)
            best = max(best, score)
        return best

    def choices(self) -> dict[Use, Choice]:
        found = {}
        for constant, stored in self._stored.items():
            self._pair.tick()
            for use in constant.uses:
                if use[0] in self._right.producers:
                    found[use] = self._choose(constant, stored, Site(self._right.producers[use[0]], use[1]))
        return found

    def _choose(self, constant: Constant, stored: _Stored, site: Site) -> Choice:
        size, is_plain = prod(stored.shape), _is_plain(stored)
        choice = Choice(constant, None, is_plain=is_plain, size=size)
        scores = {candidate: self._agreement(site, candidate) for candidate in stored.fitting}
        best = max(scores.values(), default=-1)
        if best > _SAME_ROLE or (scores and not is_plain):
            tied = [candidate for candidate, score in scores.items() if score == best]
            choice.fitting = self._settled(min(tied[:8], key=lambda one: self._distance(stored, one)), stored)
        if best >= _WHOLLY:
            return choice
        clamped = [] if scores else self._clamped(stored)
        others = [one for one in clamped or self._table(stored.shape, any_order=False)[0] if one not in scores]
        rated = [(self._agreement(site, one), one) for one in others]
        if scores:  # Only a place that is the same in every way speaks against a candidate that fits.
            rated = [(score, one) for score, one in rated if score >= _WHOLLY]
        elif size < DISTINCTIVE and not clamped:
            rated = [(score, one) for score, one in rated if score > 8]
        ranked = [(score + 12 * self._is_free(one), one) for score, one in rated]
        if ranked:
            top = max(score for score, _ in ranked)
            close = [one for score, one in ranked if score >= top - 1]
            choice.expected = min(close[:16], key=lambda one: self._distance(stored, one))
            choice.is_clamped = bool(clamped)
        return choice

    def _is_free(self, candidate: Candidate) -> bool:
        return any(id(site) not in self._taken for site in candidate.sites)

    def _distance(self, stored: _Stored, candidate: Candidate) -> float:
        sample = self._array(candidate)[_positions(stored.shape) if stored.shape else ()].astype(np.float64)
        with np.errstate(all="ignore"):
            return (
                float(np.nan_to_num(np.abs(sample - stored.decoded), nan=0, posinf=1e300).mean()) if sample.size else 0
            )


def _is_plain(stored: _Stored) -> bool:
    if stored.numbers.scale is not None or (prod(stored.shape) > _SAMPLED and np.unique(stored.decoded).size > 4):
        return False
    mantissas, _ = np.frexp(stored.decoded)
    return bool(np.all(np.isfinite(mantissas)) and np.all(mantissas * 32 % 1 == 0) and _is_normal(stored))


def _is_normal(stored: _Stored) -> bool:
    size = np.abs(stored.decoded)
    return bool(np.all((size == 0) | (size >= float(stored.numbers.dtype.float_info.smallest_normal))))


def _pieces(whole: Candidate, shape: Shape) -> Iterator[Candidate]:
    """Its slices of a shape, along the one axis on which it is longer."""
    differing = [axis for axis, (a, b) in enumerate(zip(whole.shape, shape, strict=True)) if a != b]
    if len(differing) == 1:
        (axis,) = differing
        length, extent = shape[axis], whole.shape[axis]
        starts = [*range(0, min(extent - length + 1, _MOST_PIECES * length), length), extent - length]
        yield from (whole.sliced(axis, start, start + length) for start in dict.fromkeys(starts))
