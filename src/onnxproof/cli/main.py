"""`onnxproof`: pick the command, and turn what goes wrong into one line and an exit code."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

from onnxproof import __version__
from onnxproof.errors import InputError, printable

# Each names a module of this package, with `-` for `_`.
COMMANDS = (
    "diff",
    "optimize",
    "repair",
    "reduce",
    "check",
    "replay",
    "rule",
    "batch",
    "demo",
    "lint",
    "conformance",
    "ops",
    "architecture",
    "partition",
    "partition-check",
)

_EPILOG = """\
examples:
  onnxproof demo                                  see it work, with nothing downloaded
  onnxproof diff model.onnx optimized.onnx        prove or refute, and write a report
  onnxproof batch pairs.jsonl --junit junit.xml   many pairs, for CI
  onnxproof diff --help                           the options of one command

exit codes: 0 it holds, 1 it does not, 2 bad usage or input, 3 undecided"""

BAD_INPUT = 2
_INTERNAL_ERROR = 70  # Python's own code for an exception is 1, which here would read as "rejected".
_INTERRUPTED = 130
_CLOSED_PIPE = 141
_TERMINATED = 143


class _Terminated(KeyboardInterrupt):
    pass


class Parser(argparse.ArgumentParser):
    """Reports bad usage like any other bad input."""

    def __init__(self, prog: str, description: str | None = None, epilog: str | None = None, **_: object) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    return guarded("onnxproof", lambda: _dispatch(words), as_json="--json" in words)


def _dispatch(words: list[str]) -> int:
    if words and words[0] in COMMANDS:
        command = import_module(f"onnxproof.cli.{words[0].replace('-', '_')}")
        parser = Parser(f"onnxproof {words[0]}", command.HELP)
        command.configure(parser)
        return int(command.run(parser.parse_args(words[1:])))
    parser = _overview()
    if not words:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    parser.parse_args(words[:1])
    parser.error("the command must come first")


def _overview() -> Parser:
    parser = Parser("onnxproof", "Prove that an optimized ONNX model computes the same function as its original.")
    parser.epilog = _EPILOG
    parser.add_argument("--version", action="version", version=f"onnxproof {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        commands.add_parser(name, help=import_module(f"onnxproof.cli.{name.replace('-', '_')}").HELP)
    return parser


def guarded(program: str, work: Callable[[], int], *, as_json: bool) -> int:
    """Run a command, and return its exit code whatever happens."""
    _prepare_streams()
    # Nearly all that a command allocates stays in use to its end, so looking for garbage mostly costs time.
    gc.set_threshold(1_000_000, 20, 100)
    atexit.register(gc.freeze)
    try:
        with _unwinding_on_sigterm():
            status = work()
        sys.stdout.flush()
    except InputError as error:
        return _fail(program, "bad-input", str(error), BAD_INPUT, as_json)
    except KeyboardInterrupt as stop:
        status = _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED
        return _fail(program, "interrupted", "interrupted", status, as_json)
    except Exception as error:
        if isinstance(error, OSError) and (fault := _stdout_fault()):
            if isinstance(fault, BrokenPipeError):
                return _CLOSED_PIPE
            return _fail(program, "bad-input", f"stdout: cannot be written: {fault.strerror}", BAD_INPUT, as_json)
        sys.excepthook(type(error), error, error.__traceback__)
        message = f"internal error, which says nothing about the models: {type(error).__name__}: {error}"
        return _fail(program, "internal-error", message, _INTERNAL_ERROR, as_json)
    return status


class _LossyFile(io.FileIO):
    """For stderr: a warning that cannot be shown must not change the exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _prepare_streams() -> None:
    """Makes printing safe where a stream is closed, or its encoding lacks a character of some name."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            # This also takes the free descriptor, which would otherwise go to a model or a report.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    own = sys.__stderr__
    if own is not None and sys.stderr is own and not own.isatty():
        sys.stderr = io.TextIOWrapper(_LossyFile(own.fileno(), "w", closefd=False), own.encoding, write_through=True)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """CI cancels a job by SIGTERM. By default that ends Python at once, with its drafts and workers left behind."""

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _stdout_fault() -> OSError | None:
    """Tell a reader that left, as `head` does, or a full disk, from a fault elsewhere."""
    try:
        print(flush=True)
    except OSError as fault:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on exit.
        return fault
    return None


def _fail(program: str, kind: str, message: str, status: int, as_json: bool) -> int:
    print(f"{program}: {printable(message)}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": {"code": kind, "message": message}}))
    return status
