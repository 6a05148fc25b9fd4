"""The conditions under which terms are built: one comparison at a time, with room for deep terms."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from onnxproof.algebra import integers, rewriting

_RECURSION_LIMIT = 12_000
_lock = threading.RLock()  # The table of terms is shared, and a term must not be made twice.


@contextmanager
def exclusive() -> Iterator[None]:
    with _lock:
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        gc.set_threshold(1_000_000, 20, 100)  # Nearly all that is allocated stays in use.
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)
            integers.forget()
            rewriting.forget()
