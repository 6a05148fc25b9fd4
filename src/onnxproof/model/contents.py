"""Tells which stored tensors of a pair of models are equal, without hashing the large ones.

Each file is hashed for the certificate, and a second hash of its tensors would double the cost of a large model.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxproof.model.graph import CACHED_CHUNK, Graph, Weight
from onnxproof.model.scopes import all_graphs

_SAMPLE_BYTES = 1024
_TILE = 1 << 16  # Elements, which stay in the processor's cache while they are transposed.
_PADDING = 16
_WIDEST = 16  # Columns for each element of one. Many short ones are compared sooner element by element.


class Contents:
    """Its names depend on the graphs alone, and not on the order in which it is asked."""

    def __init__(self, graphs: Iterable[Graph] = ()) -> None:
        self._graphs = tuple(graphs)
        self._found: dict[Weight, tuple[str, Weight]] = {}
        self._by_digest: dict[str, Weight] = {}
        self._is_uniform: dict[str, bool] = {}

    def identify(self, weight: Weight) -> tuple[str, Weight]:
        """A name and a tensor, each of which is the same exactly for equal types, shapes and bytes."""
        if weight not in self._found:
            self._found[weight] = self._identify(weight)
        return self._found[weight]

    def _identify(self, weight: Weight) -> tuple[str, Weight]:
        name = _sample(weight) if weight.is_large else ""
        if name in self._groups:
            first, *others = self._groups[name]
            # A sample names a tensor only once all their bytes have been compared.
            if name not in self._is_uniform:
                self._is_uniform[name] = all(_are_equal(first, other) for other in others)
            if self._is_uniform[name] and (weight in self._groups[name] or _are_equal(first, weight)):
                return name, first
        return weight.digest, self._by_digest.setdefault(weight.digest, weight)

    @cached_property
    def _groups(self) -> dict[str, dict[Weight, None]]:
        """The large tensors, by their samples."""
        groups: dict[str, dict[Weight, None]] = {}
        for graph in (inner for outer in self._graphs for inner in all_graphs(outer)):
            for weight in (*graph.constants.values(), *graph.defaults.values()):
                if weight.is_large:
                    groups.setdefault(_sample(weight), {})[weight] = None
        return groups


def _sample(weight: Weight) -> str:
    """A digest of the type, the shape and a few bytes. It begins otherwise than that of a whole tensor."""
    digest = hashlib.sha256(f"sample of {weight.dtype.label}{list(weight.shape)}".encode())
    last = weight.byte_count - _SAMPLE_BYTES
    for offset in (0, last // 3, 2 * last // 3, last):
        digest.update(weight.read_bytes(offset, _SAMPLE_BYTES))
    return digest.hexdigest()


def _are_equal(one: Weight, other: Weight) -> bool:
    """Of two tensors of one type and shape, bit for bit."""
    pairs = zip(one.chunks(CACHED_CHUNK), other.chunks(CACHED_CHUNK), strict=True)
    words = np.uint8 if one.byte_count % 8 else np.uint64
    return all(np.array_equal(a.view(words), b.view(words)) for a, b in pairs)


def have_equal_bits(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether two numeric arrays have one type, shape and content, in whatever order their axes lie in memory."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    waiting = [(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))]
    while waiting:
        a, b = waiting.pop()
        if a.size > _TILE:
            longest = a.shape.index(max(a.shape))
            half = a.shape[longest] // 2
            for part in (slice(half, None), slice(half)):
                place = (*[slice(None)] * longest, part)
                waiting.append((a[place], b[place]))
        elif not np.array_equal(_cached(a), _cached(b)):
            return False
    return True


def have_equal_columns(a: NDArray[Any], i: NDArray[Any], b: NDArray[Any], j: NDArray[Any]) -> bool:
    """True only if `a[..., i]` and `b[..., j]` exist and have equal bits. Neighbours are compared together."""
    if i.size > _WIDEST * prod(a.shape[:-1]):
        return False
    if np.any((i < 0) | (i >= a.shape[-1]) | (j < 0) | (j >= b.shape[-1])):
        return False
    runs: list[list[int]] = []  # How far `j` is ahead, and the range of `i`.
    for shift, place in sorted(set(zip((j - i).tolist(), i.tolist(), strict=True))):
        if runs and (runs[-1][0], runs[-1][2]) == (shift, place):
            runs[-1][2] += 1
        else:
            runs.append([shift, place, place + 1])
    parts = ((a[..., start:stop], b[..., start + shift : stop + shift]) for shift, start, stop in runs)
    return all(x.shape == y.shape and have_equal_bits(x.squeeze(), y.squeeze()) for x, y in parts)


def _cached(tile: NDArray[Any]) -> NDArray[Any]:
    """The same elements, where they can be read row by row from the processor's cache."""
    if tile.ndim != 2:
        return tile.copy("K")
    if tile.strides[0] >= tile.strides[1]:
        return tile
    # Columns that lie a power of two apart would evict each other.
    rows, columns = tile.shape
    copy = np.empty((rows + _PADDING, columns), tile.dtype, order="F")[:rows]
    copy[...] = tile
    return copy
