"""The script that a solver's process runs: SMT-LIB in, the solver's output out.

Every command starts this process, so it imports next to nothing: no onnxproof, and not even `json` or `typing`.
"""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import IO

CVC5_SECONDS = 60  # For one query. Its limits of work end nearly every query long before.
_Z3_MEGABYTES = 4096  # A query that needs more is answered `unknown`, and does not take the machine with it.
_Z3_PRINT_SMTLIB2 = 2  # Z3_PRINT_SMTLIB2_COMPLIANT in z3_api.h.
_LENGTH_BYTES = 8


def send(stream: "IO[bytes]", text: str) -> None:
    data = text.encode()
    stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)
    stream.flush()


def receive(stream: "IO[bytes]") -> str | None:
    """The next message, or None if the other end left before all of it came."""
    head = stream.read(_LENGTH_BYTES)
    if len(head) < _LENGTH_BYTES:
        return None
    data = stream.read(int.from_bytes(head))
    return data.decode() if len(data) == int.from_bytes(head) else None


def _z3_library() -> str:
    """The C library of the package z3-solver, whose Python layer would take longer to import than most proofs."""
    name = {"win32": "libz3.dll", "darwin": "libz3.dylib"}.get(sys.platform, "libz3.so")
    in_wheel = (os.path.join(folder, "z3", "lib", name) for folder in sys.path)
    return next(filter(os.path.isfile, in_wheel), name)  # Conda and Linux distributions put it with other libraries.


def _load_z3() -> "Callable[[str], str]":
    from ctypes import CDLL, c_char_p, c_void_p

    z3 = CDLL(_z3_library())
    z3.Z3_mk_context_rc.restype, z3.Z3_eval_smtlib2_string.restype = c_void_p, c_char_p
    z3.Z3_global_param_set(b"ctrl_c", b"false")
    z3.Z3_global_param_set(b"memory_max_size", b"%d" % _Z3_MEGABYTES)

    def new_context() -> c_void_p:
        made = c_void_p(z3.Z3_mk_context_rc(None))
        z3.Z3_set_error_handler(made, None)
        z3.Z3_set_ast_print_mode(made, _Z3_PRINT_SMTLIB2)
        return made

    context = new_context()

    def solve(script: str) -> str:
        nonlocal context
        said: bytes = z3.Z3_eval_smtlib2_string(context, b"(reset)" + script.encode())
        if not z3.Z3_get_error_code(context):
            return said.decode()
        # A command failed, so whatever was printed answers another question than the one that was put.
        z3.Z3_del_context(context)
        context = new_context()
        return "unknown"

    return solve


def _load_cvc5() -> "Callable[[str], str]":
    import signal

    import cvc5

    # cvc5 keeps the interpreter's lock, so only an alarm can end a query once the parent is gone. Not on Windows.
    alarm = getattr(signal, "alarm", int)

    def solve(script: str) -> str:
        """After `unsat` comes the proof in the CPC format, if the script sets `produce-proofs`."""
        alarm(CVC5_SECONDS + 1)
        solver = cvc5.Solver(cvc5.TermManager())
        parser = cvc5.InputParser(solver)
        parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "query")
        symbols, said = parser.getSymbolManager(), ""
        while not (command := parser.nextCommand()).isNull():
            said += command.invoke(solver, symbols)
        if said == "unsat\n" and solver.getOption("produce-proofs") == "true":
            proof = solver.proofToString(solver.getProof()[0], cvc5.ProofFormat.CPC)
            said += proof.decode() if isinstance(proof, bytes) else proof
        alarm(0)
        return said

    return solve


def _serve(solver: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    solve = _load_z3() if solver == "z3" else _load_cvc5()

    def answer(script: str) -> None:
        try:
            send(replies, solve(script))
        except BaseException:
            os._exit(1)  # The solver's state is in doubt. The parent reads this as `unknown`, and starts another.

    # Each script is solved on another thread, so that this one sees the parent leave in the middle of a query.
    while (script := receive(sys.stdin.buffer)) is not None:
        _thread.start_new_thread(answer, (script,))


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    try:
        _serve(sys.argv[1])
    finally:
        os._exit(0)  # Also on Ctrl-C, and without waiting for a query to end.
