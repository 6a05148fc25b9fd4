"""Z3 in a process of its own, which can be killed: a solver may overrun its own limits, or crash."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

WORKER = Path(__file__).with_name("z3_worker.py")


class Z3Process:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Returns at once, so Z3 can load while the caller does other work."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                command = [sys.executable, "-I", "-S", str(WORKER), *filter(None, map(str, sys.path))]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def run(self, text: str, seconds: float) -> str:
        """What Z3 prints for the script. `unknown` if it has not answered in time, or has died."""
        with self._lock:
            process, line = self.start(), b""
            assert process.stdin is not None and process.stdout is not None
            watchdog = threading.Timer(seconds, process.kill)
            try:
                watchdog.start()
                with suppress(OSError):
                    process.stdin.write(json.dumps(text).encode() + b"\n")
                    process.stdin.flush()
                    line = process.stdout.readline()
            finally:
                watchdog.cancel()
                if not line.endswith(b"\n"):
                    self.stop()  # Also on Ctrl-C: a late answer must never be taken for the next query's.
            return str(json.loads(line)) if line.endswith(b"\n") else "unknown"

    def disown(self) -> None:
        """In a forked child, which must not share its parent's solver."""
        process, self._process, self._lock = self._process, None, threading.RLock()
        if process is not None and process.stdin is not None:
            process.returncode = 0
            os.dup2(null := os.open(os.devnull, os.O_WRONLY), process.stdin.fileno())
            os.close(null)


Z3 = Z3Process()
atexit.register(Z3.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Z3.disown)
