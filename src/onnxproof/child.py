"""Calls functions in a process of their own, since an optimizer or a runtime may crash, hang or print."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from onnxproof.errors import printable

_Answer = TypeVar("_Answer")
_LONGEST_MESSAGE = 300  # Characters. Some tools put a whole graph into an error.


class ChildFailed(Exception):
    """The function did not return. The message says what happened instead, in one line."""

    def __init__(self, kind: Literal["error", "crash", "hang"], message: str) -> None:
        super().__init__(printable(" ".join(message.split())[:_LONGEST_MESSAGE]))
        self.kind = kind


class Child:
    """One process serves call after call, so that a tool is imported once. After a crash, a new one starts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder  # For whatever a tool writes, so that a killed one leaves nothing elsewhere.
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `__exit__`)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._log.close()

    def call(self, seconds: float | None, function: Callable[..., _Answer], *arguments: object) -> _Answer:
        """`function` must be defined at the top of a module. The process is killed after `seconds`."""
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        self._log.seek(0)
        self._log.truncate()
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            process.kill()

        watchdog = threading.Timer(min(seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), give_up)
        watchdog.start()
        try:
            process.stdin.write(pickle.dumps((function, arguments)))
            process.stdin.flush()
            answer: _Answer
            error, answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self._stop()
            if is_late.is_set():
                raise ChildFailed("hang", f"no result within {seconds:.3g} s") from None
            raise ChildFailed("crash", self._last_words(status)) from None
        finally:
            watchdog.cancel()
        if is_late.is_set():  # It answered just before it was killed.
            self._stop()
        if error:
            raise ChildFailed("error", error)
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        folder = os.path.abspath(self._folder)
        search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=folder,
            env={**os.environ, "PYTHONPATH": search_path, "TMPDIR": folder},
        )

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def _last_words(self, status: int) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit code {status}"
        return f"its process ended with {ending}" + (f": {lines[-1]}" if lines else "")


def _serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a tool prints must not mix with the answers.
    while requests.peek(1):
        answer: tuple[str, Any]
        try:
            function, arguments = pickle.load(requests)
            answer = "", function(*arguments)
        except Exception as error:  # A tool may raise anything.
            cause: BaseException = error
            while cause.__cause__ is not None:  # The outer ones only say which stage was running.
                cause = cause.__cause__
            answer = f"{type(cause).__name__}: {cause}", None
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    _serve()
