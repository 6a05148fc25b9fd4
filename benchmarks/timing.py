"""Time `onnxproof diff` and `check` beside a test in onnxruntime, onnxsim.certify and merely hashing both models.

Each is a whole process, started afresh. A row says whether its pair meets the target for its kind.
Exits with 1 if onnxproof does not give a pair's expected verdict.
"""

from __future__ import annotations

import argparse
import math
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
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
_RIGHT_VERDICTS = {"equivalent": "proven", "different": "refuted"}
_LARGEST_LOADED = 2 << 30  # Bytes a side. onnxruntime and certify hold all weights in memory, some several times.
_MEAN_RATIO = 1.25  # Of the full-size pairs of a suite.
_DEPTHS = ("deep-200", "deep-2000")


@dataclass(frozen=True)
class Target:
    """What `diff` may cost: a multiple of a peer's time or, without a peer, CPU seconds."""

    peer: str | None
    most: float
    gigabytes: float = math.inf

    def cost(self, runs: dict[str, Run]) -> float | None:
        """None if a tool that it needs did not run to its end."""
        needed = [runs.get(tool) for tool in ("diff", self.peer or "diff")]
        if any(run is None or run.verdict in ("error", "timeout") for run in needed):
            return None
        return runs["diff"].seconds / runs[self.peer].seconds if self.peer else runs["diff"].cpu_seconds

    def cells(self, runs: dict[str, Run]) -> list[str]:
        cost = self.cost(runs)
        unit = f"× {self.peer}" if self.peer else "s of CPU"
        wanted = f"{self.most:g}" if self.gigabytes == math.inf else f"{self.most:g}, {self.gigabytes:g} GB"
        if cost is None:
            return ["-", wanted, "-"]
        is_met = cost <= self.most and runs["diff"].peak_bytes <= self.gigabytes * 1e9
        return [f"{cost:.2f} {unit}", wanted, "yes" if is_met else "no"]


FULL_SIZE, ANY_OTHER = Target("onnxruntime", 2), Target(None, 20, gigabytes=1.5)
TARGETS = {
    **dict.fromkeys(("minilm", "resnet50", "bert-base", "gpt2"), FULL_SIZE),
    "deep-2000": Target("onnxruntime", 2.5),
    "wide": Target("hashing", 2, gigabytes=1),
    "decoder-7b": Target("hashing", 3, gigabytes=2),
}


def target_of(case: Case) -> Target:
    """By the id up to its first dot, so that `gpt2.ort-extended` is held to the same as `gpt2`."""
    return TARGETS.get(case.id.partition(".")[0], ANY_OTHER)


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
    is_huge = sum(path.stat().st_size for path in files_of(case.left) if path.exists()) > _LARGEST_LOADED
    for peer in ("hashing",) if is_huge else ("onnxruntime", "certify", "hashing"):
        if peer in tools:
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


def table(measured: dict[Case, dict[str, Run]], tools: Sequence[str]) -> str:
    rows = [["Pair", "Verdict", *tools, "Peak MB", "Cost of diff", "Target", "Met"]]
    for case, runs in measured.items():
        verdict = peak = "-"
        if diff := runs.get("diff"):
            verdict = f"{diff.verdict} ({diff.detail[:60]})" if diff.detail else diff.verdict
            peak = f"{diff.peak_bytes / 1e6:.0f}"
        times = [_time(runs[tool]) if tool in runs else "-" for tool in tools]
        rows.append([case.id, verdict, *times, peak, *target_of(case).cells(runs)])
    return markdown_table(rows)


def _time(run: Run) -> str:
    return run.verdict if run.verdict in ("error", "timeout") else f"{run.seconds:.2f} ({run.cpu_seconds:.2f})"


def findings(measured: dict[Case, dict[str, Run]]) -> Iterator[str]:
    """What is asked of several rows together."""
    by_suite: dict[Path, dict[str, float]] = {}
    for case, runs in measured.items():
        if target_of(case) is FULL_SIZE and (cost := FULL_SIZE.cost(runs)) is not None:
            by_suite.setdefault(case.left.parent, {})[case.id] = cost
    for costs in by_suite.values():
        yield f"The mean of {', '.join(costs)} is {fmean(costs.values()):.2f} × onnxruntime (target: {_MEAN_RATIO})."
    diffs = {case.id: runs["diff"] for case, runs in measured.items() if "diff" in runs}
    if diffs.keys() >= {*_DEPTHS}:
        shallow, deep = (diffs[name].seconds for name in _DEPTHS)
        yield f"{_DEPTHS[1]} takes {deep / shallow:.1f} times as long as {_DEPTHS[0]} (target: 10)."
    checks = {case.id: runs["check"] for case, runs in measured.items() if "check" in runs}
    if checks:
        slower = [name for name, run in checks.items() if run.seconds > diffs[name].seconds]
        yield f"check is slower than diff on {', '.join(slower) or 'no pair'}."


def parse_options(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("suite", nargs="?", type=Path, help="a folder with a cases.jsonl (default: generated pairs)")
    source.add_argument("--tiny", action="store_true", help="generate the pairs at toy sizes, to try this command")
    source.add_argument("--huge", action="store_true", help="also generate `wide` and `decoder-7b`, which take 38 GB")
    parser.add_argument(
        "--also",
        nargs=2,
        action="append",
        default=[],
        metavar=("SUITE", "TEXT"),
        help="add its pairs whose id holds this",
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="runs of each tool (default: %(default)s)")
    add_tool_options(parser, TOOLS, cpu_limit=900)
    options = parser.parse_args(words)
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def main(words: Sequence[str] | None = None) -> int:
    options = parse_options(words)
    tools = chosen_tools(TOOLS, options)
    further = [case for suite, text in options.also for case in read_suite(Path(suite), text)]
    measured, rows, is_faulty = {}, [], False
    with suite_folder(options) as folder:
        for case in (*read_suite(folder, options.only), *further):
            runs = measure(case, tools, options)
            measured[case] = {tool: typical(repeated) for tool, repeated in runs.items()}
            rows += [{"id": case.id, "tool": tool, **asdict(run)} for tool in runs for run in runs[tool]]
            write_json(options.json, rows)
            ours = [*runs.get("diff", ()), *runs.get("check", ())]
            is_faulty |= any(run.verdict != _RIGHT_VERDICTS.get(case.expect, run.verdict) for run in ours)
    print(table(measured, tools), "", "Times are in seconds, with CPU seconds in brackets.", sep="\n")
    print(*findings(measured), sep="\n")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return int(is_faulty)


if __name__ == "__main__":
    sys.exit(main())
