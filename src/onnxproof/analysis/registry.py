"""Which encoding gives an operator its meaning under which opset."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from onnxproof.analysis.built_in import all_modules, modules_for
from onnxproof.model.graph import Node

# The newest opsets against which the built-in encodings were checked. Later ones may change any operator.
NEWEST_REVIEWED = {"": 29}
Meaning = TypeVar("Meaning", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Encoding:
    domain: str
    op_type: str
    since: int
    until: int
    meaning: Callable[..., Any]
    any_rank: bool
    zero_if_omitted: tuple[int, ...] = ()
    correctly_rounded: bool = False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.meaning)

    @property
    def needs_block_size(self) -> bool:
        return self.domain == "com.microsoft.nchwc" and "block_size" in self.keywords

    @cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        return {name: p for name, p in self.signature.parameters.items() if p.kind is p.KEYWORD_ONLY}


def encoding(
    op_type: str,
    *,
    since: int = 1,
    until: int | None = None,
    domain: str = "",
    any_rank: bool = False,
    zero_if_omitted: tuple[int, ...] = (),
    correctly_rounded: bool = False,
) -> Callable[[Meaning], Meaning]:
    """Marks a module-level function as an operator's meaning for opsets `since` to `until`. Can be stacked.

    Inputs are positional: a Tensor, a list of them for a sequence, or None if omitted. Attributes are keyword-only,
    with their defaults. A float attribute annotated `Float` arrives as one, and may then count as a rounded constant.
    Four keywords are not attributes: `outputs` gets the number of outputs, `wanted` tells which of them are not
    omitted, `opset` gets the version, and `block_size` that of NCHWc. The result is one output, or a tuple of them.

    `any_rank` promises that the operator is elementwise, so that it also applies to tensors of unknown rank.
    `zero_if_omitted` lists the inputs that, if they hold only zeros, can be left out with no effect on any output.
    `correctly_rounded` promises that every runtime gives the float nearest to the real result, as IEEE 754 does of `+`.
    """

    def mark(meaning: Meaning) -> Meaning:
        last = until or max(NEWEST_REVIEWED.get(domain, since), since)
        marks = meaning.__dict__.setdefault("onnx_encodings", [])
        marks.append(Encoding(domain, op_type, since, last, meaning, any_rank, zero_if_omitted, correctly_rounded))
        return meaning

    return mark


def encodings_in(module: ModuleType) -> list[Encoding]:
    functions = [value for value in vars(module).values() if inspect.isfunction(value)]
    return [found for function in functions for found in getattr(function, "onnx_encodings", ())]


class Registry:
    """Some encodings, and with `with_built_in` the built-in ones, each imported when its operator is first met."""

    def __init__(self, encodings: Iterable[Encoding] = (), *, with_built_in: bool = False) -> None:
        self._with_built_in = with_built_in
        self._by_operator: dict[tuple[str, str], list[Encoding]] = {}
        for new in encodings:
            self.add(new)

    def add(self, new: Encoding) -> None:
        """Raises ValueError if the operator has another meaning under one of its opsets."""
        _extend(self._candidates(new.domain, new.op_type), new)

    def _candidates(self, domain: str, op_type: str) -> list[Encoding]:
        if (domain, op_type) not in self._by_operator:
            own = built_in_for(domain, op_type) if self._with_built_in else []
            self._by_operator[domain, op_type] = own
        return self._by_operator[domain, op_type]

    def __iter__(self) -> Iterator[Encoding]:
        operators = set(self._by_operator)
        if self._with_built_in:
            operators.update((found.domain, found.op_type) for found in imported_encodings(all_modules()))
        for operator in sorted(operators):
            yield from sorted(self._candidates(*operator), key=lambda found: found.since)

    def find(self, node: Node) -> Encoding | None:
        candidates = self._candidates(node.domain, node.op_type)
        return next((found for found in candidates if found.since <= node.opset <= found.until), None)

    def why_missing(self, node: Node) -> str:
        candidates = self._candidates(node.domain, node.op_type)
        if not candidates:
            return f"{node.operator} has no encoding"
        newest = max(found.until for found in candidates)
        if node.opset > newest:
            return f"opset {node.opset} is newer than the encoding of {node.operator}, which ends at {newest}"
        return f"{node.operator} has no encoding at opset {node.opset}"


def _extend(known: list[Encoding], new: Encoding) -> None:
    if new in known:
        return
    if any(new.since <= old.until and old.since <= new.until for old in known):
        raise ValueError(f"two encodings of {new.op_type} cover the same opset")
    known.append(new)


def imported_encodings(modules: Iterable[str]) -> list[Encoding]:
    return [found for name in modules for found in encodings_in(import_module(name))]


def built_in_for(domain: str, op_type: str) -> list[Encoding]:
    """One operator's built-in encodings. No module is imported that has nothing to do with it."""
    own: list[Encoding] = []
    for found in imported_encodings(modules_for(domain, op_type)):
        if (found.domain, found.op_type) == (domain, op_type):
            _extend(own, found)
    return own


@cache
def built_in() -> Registry:
    return Registry(with_built_in=True)
