"""Sequences of static length, as lists of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxproof.encoding import (
    Body,
    DType,
    Tensor,
    Unsupported,
    concatenate,
    encoding,
    lift,
    minimum,
    static,
)
from onnxproof_encodings.shapes import sizes_in, squeeze, unsqueeze
from onnxproof_encodings.slicing import pieces

_LONGEST = 256


def _items(sequence: Any) -> list[Tensor]:
    if not isinstance(sequence, list):
        raise Unsupported("a sequence of unknown length")
    return sequence


def _of_one_type(items: Sequence[Tensor]) -> list[Tensor]:
    if len({item.dtype for item in items}) > 1:
        raise Unsupported("items of different types")
    return list(items)


def _place(position: Tensor, length: int, last: int) -> int:
    place = static(position.item(), "a position that is not a constant")
    if not -length <= place <= last:
        raise Unsupported(f"position {place} in a sequence of {length}")
    return place + length if place < 0 else place


@encoding("SequenceEmpty", since=11)
def sequence_empty(*, dtype: int = 1) -> list[Tensor]:
    return []


@encoding("SequenceConstruct", since=11)
def sequence_construct(first: Tensor, *others: Tensor) -> list[Tensor]:
    return _of_one_type([first, *others])


@encoding("SequenceLength", since=11)
def sequence_length(sequence: list[Tensor]) -> Tensor:
    length = len(_items(sequence))
    return Tensor(DType.INT64, [], lambda: length)


@encoding("SequenceAt", since=11)
def sequence_at(sequence: list[Tensor], position: Tensor) -> Tensor:
    items = _items(sequence)
    return items[_place(position, len(items), len(items) - 1)]


@encoding("SequenceInsert", since=11)
def sequence_insert(sequence: list[Tensor], item: Tensor, position: Tensor | None = None) -> list[Tensor]:
    items = _items(sequence)
    place = len(items) if position is None else _place(position, len(items), len(items))
    return _of_one_type([*items[:place], item, *items[place:]])


@encoding("SequenceErase", since=11)
def sequence_erase(sequence: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    items = list(_items(sequence))
    del items[-1 if position is None else _place(position, len(items), len(items) - 1)]
    return items


def stack(items: Sequence[Tensor], axis: int) -> Tensor:
    parts = [unsqueeze(item, axes=[axis]) for item in items]
    return concatenate(parts, parts[0].axis(axis))


@encoding("ConcatFromSequence", since=11)
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    items = _items(sequence)
    return stack(items, axis) if new_axis else concatenate(items, items[0].axis(axis))


@encoding("SplitToSequence", since=11)
def split_to_sequence(x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    along = x.axis(axis)
    if split is not None and split.rank:
        return list(pieces(x, along, sizes_in(split)))
    n, length = x.shape[along], lift(1) if split is None else split.item()
    count = static((n + length - 1) // length, "a sequence of dynamic length")
    if not 1 <= count <= _LONGEST:
        raise Unsupported(f"a sequence of {count} pieces")
    parts = pieces(x, along, [minimum(length, n - place * length) for place in range(count)])
    if not keepdims and split is not None:
        raise Unsupported("keepdims=0 with a scalar split, on which ONNX and onnxruntime disagree")
    return [part if keepdims else squeeze(part, axes=[along]) for part in parts]


@encoding("SequenceMap", since=17)
def sequence_map(sequence: list[Tensor], *others: Any, body: Body, outputs: int) -> tuple[list[Tensor], ...]:
    length = len(_items(sequence))
    columns = [operand if isinstance(operand, list) else [operand] * length for operand in (sequence, *others)]
    results = [body.run(row) for row in zip(*columns, strict=True)]
    return tuple([result[slot] for result in results] for slot in range(outputs))


# An optional that holds something is that thing. An empty one, and one that is a graph input, are opaque.
@encoding("Optional", since=15)
@encoding("OptionalGetElement", since=15)
def held(x: Any, *, type: bytes = b"") -> Any:
    return x


@encoding("OptionalHasElement", since=15)
def optional_has_element(x: Any = None) -> Tensor:
    return Tensor(DType.BOOL, [], lambda: x is not None)
