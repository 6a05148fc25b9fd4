"""Time `onnxproof diff` and `check` beside a test in onnxruntime, onnxsim.certify and merely hashing both models.

Each is a whole process, started afresh. Exits with 1 if onnxproof does not give a pair's expected verdict.
"""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from peers import files_of
from tool_runs import (
    Case,
    Run,
    add_tool_options,
    chosen_tools,
    markdown_table,
    read_suite,
    refuse,
    run_check,
    run_diff,
    run_peer,
    write_json,
)

TOOLS = ("diff", "check", "onnxruntime", "certify", "hashing")
BASELINE = "onnxruntime"
HEADINGS = ("Pair", "Tool", "Verdict", "Seconds", "CPU seconds", "Of the baseline", "Peak MB", "Seconds by phase")
_RIGHT_VERDICTS = {"equivalent": "proven", "different": "refuted"}
_LARGEST_FOR_CERTIFY = 2 << 30  # Bytes a side. It holds several copies of all weights in memory.


@contextmanager
def suite_folder(options: argparse.Namespace) -> Iterator[Path]:
    if options.suite:
        yield options.suite
        return
    with tempfile.TemporaryDirectory(prefix="onnxproof-timing-") as folder:
        print(f"writing the models to {folder}", file=sys.stderr)
        script = Path(__file__).with_name("timing_suite.py")
        command = [sys.executable, str(script), folder, f"--only={options.only}"]
        command += ["--tiny"] * options.tiny + ["--huge"] * options.huge
        if subprocess.run(command, check=False).returncode:
            refuse("the models could not be written")
        yield Path(folder)


def with_location(case: Case, run: Run, report: dict[str, Any]) -> Run:
    """Says whether the rejected regions hold the planted fault, and how many nodes they blame."""
    if not case.fault_nodes or run.verdict != "refuted":
        return run
    rejected = [region for region in report["regions"] if region["status"] == "rejected"]
    blamed = {node for region in rejected for node in region["right_node_ids"]}
    return replace(
        run, detail=f"located, nodes blamed: {len(blamed)}" if blamed & {*case.fault_nodes} else "not located"
    )


def one_round(case: Case, tools: Sequence[str], options: argparse.Namespace) -> Iterator[tuple[str, Run]]:
    if "diff" in tools:
        with tempfile.TemporaryDirectory() as folder:
            run, report = run_diff(case, options, Path(folder))
            yield "diff", with_location(case, run, report)
            if "check" in tools and run.verdict == "proven":
                yield "check", run_check(case, options, Path(folder) / report["certificate"])
    is_huge = sum(path.stat().st_size for path in files_of(case.left) if path.exists()) > _LARGEST_FOR_CERTIFY
    for peer in ("onnxruntime", "certify", "hashing"):
        if peer in tools and not (peer == "certify" and is_huge):
            yield peer, run_peer(peer, case, options)


def measure(case: Case, tools: Sequence[str], options: argparse.Namespace) -> dict[str, list[Run]]:
    """The tools take turns, so that a change in the machine's load meets them all. One that timed out stops."""
    run_peer("hashing", case, options)  # So that the first tool does not pay for reading the disk.
    runs: dict[str, list[Run]] = {}
    for _ in range(options.repeats):
        remaining = [tool for tool in tools if all(run.verdict != "timeout" for run in runs.get(tool, ()))]
        for tool, run in one_round(case, remaining, options):
            print(f"{case.id}: {tool}: {run.verdict} in {run.seconds:.2f} s", file=sys.stderr)
            runs.setdefault(tool, []).append(run)
    return runs


def typical(runs: Sequence[Run]) -> Run:
    """The run of median time, with the greatest peak memory of all."""
    median = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    return replace(median, peak_bytes=max(run.peak_bytes for run in runs))


def table_rows(case: Case, runs: dict[str, Run]) -> Iterator[list[str]]:
    baseline = runs.get(BASELINE)
    for tool, run in runs.items():
        yield [
            case.id,
            tool,
            f"{run.verdict} ({run.detail[:60]})" if run.detail else run.verdict,
            f"{run.seconds:.2f}",
            f"{run.cpu_seconds:.2f}",
            f"{run.seconds / baseline.seconds:.2f}" if baseline and baseline.verdict in ("passed", "refuted") else "-",
            f"{run.peak_bytes / 1e6:.0f}",
            "; ".join(f"{name} {seconds:.2f}" for name, seconds in run.phases.items()),
        ]


def parse_options(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("suite", nargs="?", type=Path, help="a folder with a cases.jsonl (default: generated pairs)")
    source.add_argument("--tiny", action="store_true", help="generate the pairs at toy sizes, to try this command")
    source.add_argument("--huge", action="store_true", help="also generate the pair `wide`, of 4.3 GB a side")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="runs of each tool (default: %(default)s)")
    add_tool_options(parser, TOOLS, cpu_limit=900)
    options = parser.parse_args(words)
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def main(words: Sequence[str] | None = None) -> int:
    options = parse_options(words)
    tools = chosen_tools(TOOLS, options)
    table, rows, is_faulty = [list(HEADINGS)], [], False
    with suite_folder(options) as folder:
        for case in read_suite(folder, options.only):
            runs = measure(case, tools, options)
            table += table_rows(case, {tool: typical(repeated) for tool, repeated in runs.items()})
            rows += [{"id": case.id, "tool": tool, **asdict(run)} for tool in runs for run in runs[tool]]
            write_json(options.json, rows)
            ours = [*runs.get("diff", ()), *runs.get("check", ())]
            is_faulty |= any(run.verdict != _RIGHT_VERDICTS.get(case.expect, run.verdict) for run in ours)
    print(markdown_table(table))
    print(f"\n{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return int(is_faulty)


if __name__ == "__main__":
    sys.exit(main())
