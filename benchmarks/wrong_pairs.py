"""Time the rejection of plainly wrong pairs, as a multiple of the proof of a right one.

Exits with 1 unless each is rejected within five times the CPU time of that proof, and within a gigabyte.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tool_runs import Case, Run, markdown_table, read_suite, refuse, run_diff, write_json

HEADINGS = ("Pair", "Verdict", "CPU seconds", "Of the proof", "Peak MB")
MOST_TIMES_THE_PROOF = 5
MOST_BYTES = 1e9


def measure(case: Case, options: argparse.Namespace) -> Run:
    """The run of median CPU time. Each writes its report, and its certificate or witness."""
    runs = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run_diff(case, options, Path(folder))[0])
    return sorted(runs, key=lambda run: run.cpu_seconds)[len(runs) // 2]


def parse_options(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", type=Path, help="the model to optimize and to move (default: one like MiniLM)")
    source.add_argument("--tiny", action="store_true", help="toy sizes, to try this command; no time is too long")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="runs of each pair (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write every run here")
    parser.set_defaults(flag=[], cpu_limit=120)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    options = parse_options(words)
    with tempfile.TemporaryDirectory(prefix="onnxproof-wrong-") as folder:
        # In a process of its own, since the peak memory of a child starts at that of its parent.
        command = [sys.executable, str(Path(__file__).with_name("wrong_suite.py")), folder]
        if options.model:
            command.append(f"--model={options.model}")
        if options.tiny:
            command.append("--tiny")
        if subprocess.run(command, check=False).returncode:
            refuse("the models could not be written")
        runs = {case.id: measure(case, options) for case in read_suite(Path(folder))}
    proof, *wrong = runs.values()
    rows = []
    for name, run in runs.items():
        times = run.cpu_seconds / proof.cpu_seconds
        rows.append([name, run.verdict, f"{run.cpu_seconds:.2f}", f"{times:.2f}", f"{run.peak_bytes / 1e6:.0f}"])
    print(markdown_table([HEADINGS, *rows]))
    write_json(options.json, [{"id": name, **asdict(run)} for name, run in runs.items()])
    are_right = proof.verdict == "proven" and all(run.verdict == "refuted" for run in wrong)
    are_quick = options.tiny or all(run.cpu_seconds <= MOST_TIMES_THE_PROOF * proof.cpu_seconds for run in wrong)
    return 0 if are_right and are_quick and all(run.peak_bytes < MOST_BYTES for run in wrong) else 1


if __name__ == "__main__":
    sys.exit(main())
