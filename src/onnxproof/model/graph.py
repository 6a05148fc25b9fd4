"""The immutable form of a model that everything else reads."""

from __future__ import annotations

import hashlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import prod
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from onnxproof.errors import InputError
from onnxproof.model.dtypes import DType
from onnxproof.model.extremes import extremes_of
from onnxproof.model.once import Once
from onnxproof.model.storage import Span

CACHED_CHUNK = 1 << 20  # Bytes that stay in the processor's cache for a second pass.
_LARGE = 1 << 18  # Bytes. Less is hashed sooner than it is sampled and compared.
_LARGEST_SEARCHED = 1 << 20  # Elements. A divisor or a scale, which must not be zero, has fewer.
_MOST_THREADS = 4  # For each model. More would only wait for memory.
_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Weight:
    """A stored tensor. Its data is read on demand and never written to."""

    dtype: DType
    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]] = field(repr=False)
    span: Span | None = field(default=None, repr=False)  # Where a file holds exactly the bytes of the array.

    @classmethod
    def of(cls, dtype: DType, array: NDArray[Any]) -> Weight:
        return cls(dtype, array.shape, lambda: array)

    @property
    def byte_count(self) -> int:
        """Of its array."""
        return prod(self.shape) * self.dtype.numpy.itemsize

    @property
    def is_large(self) -> bool:
        return self.dtype is not DType.STRING and self.byte_count >= _LARGE

    @property
    def digest(self) -> str:
        """SHA-256 of type, shape and content: equal for equal tensors, however they were stored."""
        return self._remembered("_digest", self._hash)

    @property
    def extremes(self) -> tuple[Any, Any]:
        """The least and the greatest element of a numeric tensor: NaN if one is NaN, and 0 if there is none."""
        return self._remembered("_summary", self._summarise)[:2]

    @property
    def may_hold_zero(self) -> bool:
        """False only if a numeric tensor is known to hold no zero. A very large one is not searched."""
        return self._remembered("_summary", self._summarise)[2]

    def chunks(self, size: int) -> Iterator[NDArray[Any]]:
        """The elements in order, `size` bytes at a time. Each chunk may be overwritten by the next."""
        if self.span is None:
            array, step = self.read(), size // self.dtype.numpy.itemsize
            flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
            yield from (flat[start : start + step] for start in range(0, array.size, step))
        else:
            yield from (np.frombuffer(chunk, self.dtype.numpy) for chunk in self.span.chunks(size))

    def read_bytes(self, offset: int, length: int) -> bytes:
        """A few bytes of its array, without reading the rest from a file."""
        if self.span is not None:
            return bytes(self.span.file.read(self.span.offset + offset, length))
        first, skipped = divmod(offset, self.dtype.numpy.itemsize)
        return self.read().flat[first : first + length].tobytes()[skipped : skipped + length]

    def _remembered(self, name: str, compute: Callable[[], _T]) -> _T:
        once: Once[_T] = self.__dict__.get(name) or self.__dict__.setdefault(name, Once(compute))
        return once()

    def _summarise(self) -> tuple[Any, Any, bool]:
        """In one pass over the data."""
        has_zero = prod(self.shape) > _LARGEST_SEARCHED

        def searched(chunk: NDArray[Any]) -> NDArray[Any]:
            nonlocal has_zero
            has_zero = has_zero or bool((chunk == 0).any())
            return chunk

        least, greatest = extremes_of(map(searched, self.chunks(CACHED_CHUNK) if self.span else [self.read()]))
        return least, greatest, has_zero

    def _hash(self) -> str:
        digest = hashlib.sha256(f"{self.dtype.label}{list(self.shape)}".encode())
        if self.dtype is DType.STRING:
            digest.update(ascii(self.read().tolist()).encode())
        else:
            for chunk in self.chunks(CACHED_CHUNK):
                digest.update(chunk.view(np.uint8).data)
        return digest.hexdigest()


Shape: TypeAlias = tuple[int | str | None, ...] | None
UNDEFINED = "a tensor of no known type"


@dataclass(frozen=True)
class Port:
    """A declared value. `shape` is None for an unknown rank; an axis is a size, a name, or None if unnamed."""

    name: str
    dtype: DType | None
    shape: Shape
    container: str = ""  # Empty for a tensor; else the whole type as text, such as "seq(float32[2])".
    kind: str = ""  # Of a sequence or an optional, its type without shapes, such as "seq(float32)". Or UNDEFINED.
    # The shape that a runtime reads, where that is not `shape`: within a container, or with names such as "?".
    spelled: Shape = None


# Strings are decoded with surrogateescape. Kinds that nothing interprets (type protos) are their serialized bytes.
Attribute: TypeAlias = "int | float | str | bytes | Weight | Graph | tuple[Attribute, ...]"


@dataclass(frozen=True, eq=False)
class Node:
    id: str  # The node's name where that is unique and not empty; unique in its graph either way.
    op_type: str
    domain: str  # "" is the default domain, also where the file says "ai.onnx".
    opset: int  # The version of `domain` under which this node is read.
    inputs: tuple[str, ...]  # "" marks an omitted input; trailing ones are dropped.
    outputs: tuple[str, ...]  # "" marks an omitted output; kept as written, since their number can matter.
    attributes: Mapping[str, Attribute]
    captures: tuple[str, ...] = ()  # Outer values that its subgraphs read, in order of first use.
    omitted_inputs: int = 0  # How many trailing ones were dropped.
    function_opset: int = 0  # The opset of the function that held it, if that defines the operator otherwise.
    is_inlined: bool = False  # It comes from a function.

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are in topological order. Local functions are inlined, and Constant nodes are `constants`."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    nodes: tuple[Node, ...]
    constants: Mapping[str, Weight]
    defaults: Mapping[str, Weight] = field(default_factory=dict)  # Of inputs that a caller may leave out.
    hints: Mapping[str, Port] = field(default_factory=dict)  # value_info: never believed for shapes.
    refusals: tuple[str, ...] = ()  # What onnxruntime refuses in how it was written, which the rest no longer shows.
    is_as_written: bool = True  # Not if its nodes were sorted or its functions inlined.


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    path: str | None
    graph: Graph
    opsets: Mapping[str, int]
    ir_version: int
    read_digests: Callable[[], Mapping[str, str]] = field(repr=False)
    metadata: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def digests(self) -> Mapping[str, str]:
        """SHA-256 of the model file (key "") and of each external data file (key: its location)."""
        return self.read_digests()

    def prefetch(self) -> list[threading.Thread]:
        """Start hashing the files and, on spare cores, bounding the large tensors. Each is still done only once."""
        weights = [w for w in self.graph.constants.values() if w.span and w.is_large and w.dtype.is_numeric]
        jobs: deque[Callable[[], object]] = deque([self.read_digests])
        cores = os.cpu_count() or 1
        if cores >= 4:  # Fewer are taken by hashing both models, and by the proof.
            jobs.extend(partial(attrgetter("extremes"), weight) for weight in weights)
        count = min(len(jobs), max(1, cores // 2), _MOST_THREADS)
        threads = [
            threading.Thread(target=_work, args=(jobs,), name="onnxproof-read", daemon=True) for _ in range(count)
        ]
        for thread in threads:
            thread.start()
        return threads


def _work(jobs: deque[Callable[[], object]]) -> None:
    """Until no job is left. An InputError is raised again for whoever needs that result."""
    with suppress(InputError, IndexError):
        while True:
            jobs.popleft()()
