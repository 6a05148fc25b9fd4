"""Records what the simplifying constructors do, so that a solver can confirm it and they need not be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from onnxproof.algebra.terms import Symbol

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(eq=False)
class Trace:
    calls: dict[tuple[str, tuple[Any, ...]], Any] = field(default_factory=dict)  # Operation and operands: result.
    read: set[Symbol] = field(default_factory=set)  # The stored tensors whose numbers were looked at.


_active: Trace | None = None  # Terms are built under one lock, so one will do.
_reads: set[Symbol] | None = None


@contextmanager
def tracing(trace: Trace, *, calls: bool = True) -> Iterator[Trace]:
    global _active, _reads
    before = _active, _reads
    _active, _reads = trace if calls else None, trace.read
    try:
        yield trace
    finally:
        _active, _reads = before


def note_read(stored: Symbol) -> None:
    if _reads is not None:
        _reads.add(stored)


def traced(op: str | None) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Marks the constructor of an operation. Nothing is recorded of what it calls, and nothing at all without `op`.

    Whatever remembers its results must be marked, or a trace would depend on what had been computed before.
    """

    def mark(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(function)
        def recording(*args: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            global _active
            trace = _active
            if trace is None:
                return function(*args, **keywords)
            _active = None
            try:
                result = function(*args, **keywords)
            finally:
                _active = trace
            if op is not None:
                trace.calls[op, args] = result
            return result

        return recording

    return mark
