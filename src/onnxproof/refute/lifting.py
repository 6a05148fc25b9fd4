"""Finds inputs of the models under which an inner value is nearly zero, where an epsilon matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.analysis.values import Value
from onnxproof.goals import limits
from onnxproof.refute.reference import ReferenceRunner
from onnxproof.refute.runs import Trial

_SPARE_DIRECTIONS = 8  # More than a row has elements, so that the system is well conditioned.
_NUDGE = 1e-5  # The step of the finite differences.


def with_a_small_row(runner: ReferenceRunner, start: Trial, value: Value, scales: Sequence[float]) -> Iterator[Trial]:
    """For each scale that is reached, an input under which a row of the value is that multiple of what it was.

    Gauss-Newton over the float inputs, along a few random directions, with one Jacobian for all steps.
    """
    floats = {name: np.asarray(x, float) for name, x in start.feeds.items() if x.dtype.kind == "f" and x.size}

    def rows(feeds: dict[str, Array]) -> Array:
        array = np.atleast_1d(runner.run(Trial({**start.feeds, **feeds})).value(value))
        return array.reshape(-1, array.shape[-1]) if array.size else np.zeros((0, 0))

    def moved(weights: Array) -> dict[str, Array]:
        return {name: x + np.tensordot(weights, directions[name], 1) for name, x in floats.items()}

    before = rows({}) if floats else np.zeros((0, 0))
    if not 0 < before.shape[1] <= limits.WIDEST_LIFTED_ROW:
        return
    random, count = np.random.default_rng(0), before.shape[1] + _SPARE_DIRECTIONS
    directions = {name: random.standard_normal((count, *x.shape)) for name, x in floats.items()}
    slopes = np.stack([(rows(moved(_NUDGE * unit)) - before) / _NUDGE for unit in np.eye(count)], axis=-1)
    place = int(np.argmax(np.any(slopes != 0, axis=(1, 2))))  # A class token, for one, depends on no input.
    first, jacobian = before[place], slopes[place]
    if not np.isfinite(jacobian).all():
        return
    inverse, weights, now = np.linalg.pinv(jacobian, 1e-6), np.zeros(count), first
    for scale in scales:
        for _ in range(limits.NEWTON_STEPS):
            weights = weights + inverse @ (scale * first - now)
            now = rows(moved(weights))[place]
            if np.linalg.norm(now - scale * first) <= scale * np.linalg.norm(first) / 10:
                break
        else:
            return
        rounded = {name: np.asarray(x, start.feeds[name].dtype) for name, x in moved(weights).items()}
        yield Trial({**start.feeds, **rounded}, generic=True)
