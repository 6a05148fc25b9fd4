"""The immutable form of a model that everything else reads."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxproof.errors import InputError
from onnxproof.model.dtypes import DType
from onnxproof.model.extremes import extremes_of
from onnxproof.model.once import Once
from onnxproof.model.storage import HASH_CHUNK, Span

_CACHED_CHUNK = 1 << 20  # Bytes that stay in the processor's cache for a second pass.
_WORTH_A_THREAD = 1 << 16  # Bytes. Less is hashed sooner than the interpreter lock changes hands.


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
    def digest(self) -> str:
        """SHA-256 of type, shape and content: equal for equal tensors, however they were stored."""
        once: Once[str] = self.__dict__.get("_digest") or self.__dict__.setdefault("_digest", Once(self._hash))
        return once()

    @property
    def extremes(self) -> tuple[Any, Any]:
        """The least and the greatest element of a numeric tensor: NaN if one is NaN, and 0 if there is none."""
        if "_extremes" not in self.__dict__:
            self.__dict__["_extremes"] = extremes_of(self.chunks(_CACHED_CHUNK))
        found: tuple[Any, Any] = self.__dict__["_extremes"]
        return found

    def chunks(self, size: int) -> Iterator[NDArray[Any]]:
        """The elements, in order: from a file in flat pieces of `size` bytes, each overwritten by the next."""
        if self.span is None:
            yield self.read()
        else:
            yield from (np.frombuffer(chunk, self.dtype.numpy) for chunk in self.span.chunks(size))

    def _hash(self) -> str:
        digest = hashlib.sha256(f"{self.dtype.label}{list(self.shape)}".encode())
        if self.dtype is DType.STRING:
            digest.update(ascii(self.read().tolist()).encode())
        else:
            for chunk in self.chunks(HASH_CHUNK):
                digest.update(np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data)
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

    def prefetch(self) -> threading.Thread:
        """Start hashing the large weights, then the files. Whoever needs a digest first computes it, once."""
        thread = threading.Thread(target=self._hash_all, name="onnxproof-digests", daemon=True)
        thread.start()
        return thread

    def _hash_all(self) -> None:
        with suppress(InputError):  # It is raised again for whoever needs that digest.
            for weight in [*self.graph.constants.values(), *self.graph.defaults.values()]:
                if weight.span and weight.span.length >= _WORTH_A_THREAD:
                    _ = weight.digest
            self.read_digests()
