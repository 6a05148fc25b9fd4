"""A solver in a process of its own, which can be killed: it may overrun its own limits, or crash."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress

from onnxproof.smt import worker

WORKER = worker.__file__


class SolverProcess:
    """Runs SMT-LIB scripts, one at a time, in `z3` or `cvc5`. A process that has died is started again."""

    def __init__(self, solver: str) -> None:
        self._solver = solver
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def start(self) -> subprocess.Popen[bytes]:
        """Returns at once, so the solver can load while the caller does other work."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                # The current folder may be a stranger's, so no solver is to be found there.
                folders = [str(folder) for folder in sys.path if folder]
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", WORKER, self._solver, *folders],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def run(self, script: str, seconds: float) -> str:
        """What the solver prints for the script. `unknown` if it has not answered in time, or has died."""
        with self._lock:
            process, said = self.start(), None
            assert process.stdin is not None and process.stdout is not None
            watchdog = threading.Timer(seconds, process.kill)
            try:
                watchdog.start()
                with suppress(OSError):
                    worker.send(process.stdin, script)
                    said = worker.receive(process.stdout)
            finally:
                watchdog.cancel()
                if said is None:
                    self.stop()  # Also on Ctrl-C: a late answer must never be taken for the next query's.
            return "unknown" if said is None else said

    def _disown(self) -> None:
        """In a forked child, which must not share its parent's solver."""
        process, self._process, self._lock = self._process, None, threading.RLock()
        if process is not None and process.stdin is not None:
            process.returncode = 0
            os.dup2(null := os.open(os.devnull, os.O_WRONLY), process.stdin.fileno())
            os.close(null)


Z3 = SolverProcess("z3")
CVC5 = SolverProcess("cvc5")
