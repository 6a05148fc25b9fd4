"""A value that is computed at most once, whichever thread asks first."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Unlike functools.cached_property on Python 3.11, it does not make different objects wait for each other."""

    __slots__ = ("_compute", "_locks", "_value")

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._locks: dict[int, threading.Lock] = {}
        self._value: tuple[T] | None = None

    def __call__(self) -> T:
        if self._value is None:
            # A lock per process: a forked child must not wait for a thread that only its parent has.
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if self._value is None:
                    self._value = (self._compute(),)
                    del self._compute  # It may refer to the object that holds this one, or to a file.
        return self._value[0]
