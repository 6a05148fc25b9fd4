"""Tries a claim about sizes at fixed sample sizes, since most that are asked are false and a solver is slow to say so.

A sample can only make a claim unknown. It never makes one known.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge
from onnxproof.algebra.terms import Symbol, Term

_POINTS = 256
# Small sizes, those that strided networks divide evenly, and odd ones that they do not.
_USUAL = np.array([*range(1, 13), 16, 17, 24, 31, 32, 33, 40, 47, 48, 64, 77, 96, 128, 200, 256, 333, 640, 1027, 4100])
# Those at which a size that is cast to int32, perhaps after some strides, wraps to 0 or -1, or below.
_HUGE = np.array([(size << stride) for size in (2**31, 2**32 - 1, 2**32) for stride in range(6)] + [2**62])


class SizeSamples(Evaluator):
    def __init__(self) -> None:
        super().__init__(lambda symbol, _: _sizes(symbol), rank=1)

    def variable(self, term: Term) -> Array:
        return _scattered(str(term.data)) % np.maximum(self(term.args[0]), 1)

    def refute(self, claim: Term, hypotheses: Sequence[Term]) -> bool:
        """Whether the claim fails at some sample at which the hypotheses hold."""
        if any(symbol.kind != "size" for term in (claim, *hypotheses) for symbol in term.symbols):
            return False
        try:
            failing = np.logical_not(self(claim))
            for variable in claim.free:
                failing = failing & np.asarray(self(variable.args[0]) >= 1, bool)
            for hypothesis in hypotheses:
                if not np.any(failing):
                    return False
                failing = failing & np.asarray(self(hypothesis), bool)
        except TooLarge:
            return False
        return bool(np.any(failing))


def _scattered(name: str) -> Array:
    """For each point, a number that looks random and depends on the name alone."""
    with np.errstate(over="ignore"):
        mixed = np.arange(1, _POINTS + 1, dtype=np.uint64) * np.uint64(2 * zlib.crc32(name.encode()) + 1)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return (mixed >> np.uint64(40)).astype(np.int64)


def _sizes(symbol: Symbol) -> Array:
    """A quarter of the points give all axes one size, for hypotheses that tie two. Another mixes 1 with huge sizes."""
    own, quarter = _scattered(symbol.name), np.arange(_POINTS) % 4
    extreme = np.where(own % 2 == 0, 1, _HUGE[own // 2 % len(_HUGE)])
    usual = np.where(quarter == 0, _USUAL[_scattered("") % len(_USUAL)], _USUAL[own % len(_USUAL)])
    low, high = (int(min(bound, 2**62)) for bound in symbol.bounds)
    return np.clip(np.where(quarter == 1, extreme, usual), low, high)
