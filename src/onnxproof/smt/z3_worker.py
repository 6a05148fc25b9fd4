"""The script that Z3's process runs: one JSON string of SMT-LIB a line in, Z3's output as one a line out."""

import json
import os
import signal
import sys
import threading
from queue import SimpleQueue

_MOST_MEGABYTES = 4096


def _listen(queries: "SimpleQueue[str]") -> None:
    for line in sys.stdin:
        queries.put(json.loads(line))
    os._exit(0)  # The parent is gone, so this must not outlive it, even in the middle of a query.


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    queries: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(queries,), daemon=True).start()
    sys.path[:] = sys.argv[1:]
    import z3

    z3.set_param("ctrl_c", False, "memory_max_size", _MOST_MEGABYTES)
    context = z3.Context()
    while True:
        try:
            said = z3.Z3_eval_smtlib2_string(context.ref(), "(reset)" + queries.get())
        except z3.Z3Exception:
            said, context = "unknown", z3.Context()
        print(json.dumps(said), flush=True)


if __name__ == "__main__":
    _serve()
