"""Asks cvc5, in a process that can be ended if it overruns its limit. Run as a module, this is that process."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata, util

from onnxproof.errors import InputError

# Each is tried in turn, up to its number of cvc5's own units of work, which are the same on every machine.
_STRATEGIES: tuple[tuple[int, Mapping[str, str]], ...] = (
    (300_000, {}),
    (1_000_000, {"nl-ext-tplanes": "true"}),
    (3_000_000, {}),
)
_BACKSTOP_SECONDS = 60


@dataclass(frozen=True)
class Reply:
    answer: str  # "unsat", "sat" or "unknown".
    proof: str = ""  # In the CPC format, if asked for.


def cvc5_version() -> str:
    if util.find_spec("cvc5") is None:
        raise InputError("cvc5 is not installed: run `pip install cvc5`")
    return metadata.version("cvc5")


class Cvc5:
    def __init__(self, *, proofs: bool = False) -> None:
        self._proofs = proofs
        self._process: subprocess.Popen[str] | None = None

    def ask(self, text: str) -> Reply:
        for effort, options in _STRATEGIES:
            reply = self._run(text, {**options, "rlimit-per": str(effort)})
            if reply.answer != "unknown":
                break
        return reply

    def _run(self, text: str, options: Mapping[str, str]) -> Reply:
        if self._process is None:
            # -P: the current folder may be a stranger's, so no module is to be found there.
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        backstop = threading.Timer(_BACKSTOP_SECONDS, process.kill)
        backstop.start()
        try:
            print(json.dumps([text, options, self._proofs]), file=process.stdin, flush=True)
            return Reply(*json.loads(process.stdout.readline()))
        except (OSError, ValueError):
            self.close()
            return Reply("unknown")
        finally:
            backstop.cancel()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with suppress(OSError):
                process.communicate()


def _solve(text: str, options: Mapping[str, str], with_proof: bool) -> tuple[str, str]:
    import cvc5

    solver = cvc5.Solver(cvc5.TermManager())
    proving = dict.fromkeys(("produce-proofs", "check-proofs"), str(with_proof).lower())
    for name, value in {**options, **proving}.items():
        solver.setOption(name, value)
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, text, "query")
    symbols, said = parser.getSymbolManager(), ""
    try:
        while not (command := parser.nextCommand()).isNull():
            said += command.invoke(solver, symbols)
    except RuntimeError:
        return "unknown", ""
    answer = said.strip() if said.strip() in ("unsat", "sat") else "unknown"
    if answer != "unsat" or not with_proof:
        return answer, ""
    proof = solver.proofToString(solver.getProof()[0], cvc5.ProofFormat.CPC)
    return answer, proof.decode() if isinstance(proof, bytes) else proof


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    alarm = getattr(signal, "alarm", int)  # It ends a query that overruns even if the parent is gone. Not on Windows.
    for request in sys.stdin:
        alarm(_BACKSTOP_SECONDS + 1)
        reply = _solve(*json.loads(request))
        alarm(0)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
