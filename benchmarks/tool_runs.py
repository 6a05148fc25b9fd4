"""Runs onnxproof or a peer on one pair of a suite, as a whole process, and measures it. Needs Linux or macOS.

This imports nothing heavy, since the peak memory of a child starts at that of its parent.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

PEERS_SCRIPT = Path(__file__).with_name("peers.py")
FORMAT_VERSION = 1  # Of what --json writes.
_VERDICTS = {0: "proven", 1: "refuted", 3: "undecided"}
_PEER_IMPORTS = {"onnxruntime": "onnxruntime", "certify": "onnxsim.certify, z3"}
_WALL_CLOCK_FACTOR = 20  # The limit is on CPU time, so that a busy machine gives the same verdicts.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Case:
    id: str
    left: Path
    right: Path
    expect: str
    sample: Path | None
    assume: tuple[str, ...]
    fault_nodes: tuple[str, ...]
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Run:
    verdict: str  # proven, refuted, undecided, passed (a test), hashed, timeout or error.
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Of the largest single process.
    phases: dict[str, float] = field(default_factory=dict)
    detail: str = ""


def refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def read_suite(folder: Path, only: str = "") -> list[Case]:
    listing = folder / "cases.jsonl"
    try:
        lines = listing.read_text(encoding="utf-8").splitlines()
        cases = [_case(folder, json.loads(line)) for line in lines if line.strip()]
    except OSError as error:
        refuse(f"{listing}: {error.strerror}")
    except (ValueError, KeyError, TypeError):
        refuse(f"{listing}: each line must be a JSON object with id, left, right and expect")
    return [case for case in cases if only in case.id] or refuse(f"{listing}: no case selected")


def _case(folder: Path, line: dict[str, Any]) -> Case:
    return Case(
        str(line["id"]),
        folder / line["left"],
        folder / line["right"],
        line["expect"],
        folder / line["sample"] if "sample" in line else None,
        *(tuple(line.get(key, ())) for key in ("assume", "fault_nodes", "tags")),
    )


def add_tool_options(parser: argparse.ArgumentParser, tools: Sequence[str], cpu_limit: int) -> None:
    parser.add_argument("--only", default="", metavar="TEXT", help="pairs whose id holds this")
    parser.add_argument("--without", action="append", default=[], choices=tools, help="leave out this tool; repeats")
    parser.add_argument("--peer-python", default=sys.executable, metavar="PATH", help="the interpreter of the peers")
    parser.add_argument("--flag", action="append", default=[], help="pass on to diff, as in --flag=--no-unroll")
    parser.add_argument("--cpu-limit", type=int, default=cpu_limit, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write every run here")


def chosen_tools(tools: Sequence[str], options: argparse.Namespace) -> list[str]:
    """Refuses a peer that is not installed, which would otherwise seem to fail every pair."""
    chosen = [tool for tool in tools if tool not in options.without]
    for tool in filter(_PEER_IMPORTS.__contains__, chosen):
        try:
            subprocess.run(
                [options.peer_python, "-c", f"import {_PEER_IMPORTS[tool]}"], capture_output=True, check=True
            )
        except (OSError, subprocess.CalledProcessError):
            refuse(f"{options.peer_python} cannot import {_PEER_IMPORTS[tool]}: give --peer-python or --without {tool}")
    return chosen


def run_peer(peer: str, case: Case, options: argparse.Namespace, trials: int = 1) -> Run:
    command = [options.peer_python, PEERS_SCRIPT, peer, case.left, case.right, f"--trials={trials}"]
    run, status, printed = _measure(command + [f"--sample={case.sample}"] * bool(case.sample), options.cpu_limit)
    return run if status else replace(run, detail="", **json.loads(printed.splitlines()[-1]))


def run_diff(case: Case, options: argparse.Namespace, folder: Path) -> tuple[Run, dict[str, Any]]:
    """Writes the HTML report and the certificate into an empty folder. Also returns the JSON report."""
    words = ["diff", case.left, case.right, "--report", folder / "report.html", *options.flag]
    run, sidecar = _onnxproof(words, case, options), folder / "report.json"
    if run.verdict not in _VERDICTS.values():
        return run, {}
    if not sidecar.is_file():
        return replace(run, verdict="error", detail="no JSON report was written"), {}
    report = json.loads(sidecar.read_text(encoding="utf-8"))
    return replace(run, phases=report["comparison"]["seconds"]), report


def run_check(case: Case, options: argparse.Namespace, certificate: Path) -> Run:
    run = _onnxproof(["check", certificate, case.left, case.right], case, options)
    return replace(run, verdict="error", detail="the certificate was refused") if run.verdict == "refuted" else run


def _onnxproof(words: Sequence[str | Path], case: Case, options: argparse.Namespace) -> Run:
    assumed = [f"--assume={text}" for text in case.assume]
    run, status, printed = _measure([sys.executable, "-m", "onnxproof", *words, *assumed, "--json"], options.cpu_limit)
    # A traceback also ends with 1, but prints no JSON.
    return replace(run, verdict=_VERDICTS[status], detail="") if status in _VERDICTS and printed else run


def _measure(command: Sequence[str | Path], cpu_limit: int) -> tuple[Run, int, str]:
    """The run as a failure, which the caller corrects, then the exit status and stdout."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=lambda: _limit_cpu(cpu_limit),
        )
        watchdog = threading.Timer(_WALL_CLOCK_FACTOR * cpu_limit, _end_group, [process.pid])
        watchdog.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        finally:
            watchdog.cancel()
            watchdog.join()
            _end_group(process.pid)
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        printed, complaints = (stream.read().decode(errors="replace").strip() for stream in (stdout, stderr))
    cpu_seconds = usage.ru_utime + usage.ru_stime
    # The time that is reported can fall well short of the limit that ended the process, so the signal tells too.
    is_late = process.returncode == -signal.SIGXCPU or cpu_seconds >= 0.95 * cpu_limit
    is_late |= seconds >= _WALL_CLOCK_FACTOR * cpu_limit
    detail = complaints.splitlines()[-1] if complaints else f"exit status {process.returncode}"
    run = Run("timeout" if is_late else "error", seconds, cpu_seconds, usage.ru_maxrss * _RSS_UNIT, detail=detail)
    return run, process.returncode, printed


def _limit_cpu(seconds: int) -> None:
    """The soft limit sends SIGXCPU. The hard one sends SIGKILL, as a lack of memory does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))


def _end_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def write_json(path: Path | None, rows: Sequence[dict[str, Any]]) -> None:
    if path:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, "runs": rows}, indent=1), encoding="utf-8")


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
    lines.insert(1, " | ".join("-" * width for width in widths))
    return "\n".join(f"| {line} |" for line in lines)
