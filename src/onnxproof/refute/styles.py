"""Ways to fill the inputs, in the order in which they are tried. A new kind of input is one more line in `styles`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.refute.hints import Hints

Shape = tuple[int, ...]
Random = np.random.Generator
Floats = Callable[[Random, Shape], Array]
# `valid` is any index, and ones elsewhere. `places` and `hinted` draw from the hints. See `filling.Filler`.
Integers = Literal["valid", "binary", "positive", "signed", "wide", "padded", "places", "hinted", "extreme", "constant"]


@dataclass(frozen=True)
class Style:
    floats: Floats
    integers: Integers = "valid"
    generic: bool = False  # The floats hit no special value.
    defaults: bool = False  # An input that has a default keeps it.


def _scaled(scale: float) -> Floats:
    return lambda random, shape: scale * random.standard_normal(shape)


def _among(numbers: Sequence[float]) -> Floats:
    return lambda random, shape: random.choice(numbers, shape)


def _sparse(random: Random, shape: Shape) -> Array:
    """About one large element a row."""
    kept = random.random(shape) < 1 / max(shape[-1] if shape else 1, 1)
    return 1000 * random.standard_normal(shape) * kept


def _signed(sign: int) -> Floats:
    return lambda random, shape: sign * (np.abs(random.standard_normal(shape)) + 0.1)


def at_any_scale(random: Random, shape: Shape) -> Array:
    return 10.0 ** random.integers(-4, 4) * (random.standard_normal(shape) + random.choice([0, 0, 3, -3]))


PLAIN = Style(_scaled(1), generic=True, defaults=True)


def styles(hints: Hints) -> Iterator[Style]:
    near = [x for x in (*hints.reals, *hints.integers[:4]) for x in (x, -x)]
    yield Style(_scaled(1), "binary", generic=True)
    if hints.places:
        yield Style(_scaled(1), "places", generic=True, defaults=True)
    yield Style(_scaled(100), "wide", generic=True)
    yield Style(_signed(1), "positive", generic=True)
    yield Style(_signed(-1), "padded", generic=True)
    yield Style(_scaled(1e-3), "signed", generic=True)
    yield Style(_among([-2, -1, 0, 1, 2, 3]), "signed")
    if near:
        yield Style(_among(near), "hinted")
    yield Style(_sparse, "binary", generic=True)
    yield Style(_among([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]), "extreme")
    yield Style(_scaled(1e4), "wide", generic=True)
    yield Style(_scaled(1e-7), "valid", generic=True)
    for number in (0.0, 1.0, -1.0):
        yield Style(_among([number]), "constant")
    yield Style(_scaled(10), "extreme", generic=True)
    yield Style(_scaled(1e-12), "hinted", generic=True)
    for number in hints.reals:
        yield Style(_among([number, number, 0.0]), "hinted")
        yield Style(_scaled(3 * abs(number)), "places", generic=True)


def straining_styles(hints: Hints) -> Iterator[Style]:
    """A few that strain whatever an assumption leaves free."""
    yield PLAIN
    yield Style(_scaled(1), "binary", generic=True)
    yield Style(_among([-2, -1, 0, 1, 2, 3]), "signed")
    yield Style(_scaled(100), "wide", generic=True)
    yield Style(_among([0, *hints.reals, *(-x for x in hints.reals)]), "binary")
    yield Style(_scaled(1), "positive", generic=True)
    if hints.places:
        yield Style(_scaled(1), "places", generic=True)
