"""Count the pairs of a suite that onnxproof proves and refutes, beside random-input testing and onnxsim.certify.

Exits with 1 if onnxproof contradicts a label or fails to run.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tool_runs import (
    Case,
    Run,
    add_tool_options,
    chosen_tools,
    markdown_table,
    read_suite,
    run_diff,
    run_peer,
    write_json,
)

TOOLS = ("onnxproof", "onnxruntime", "certify")
HEADINGS = ("Suite", "Tool", "Proven", "Refuted", "Wrongly accepted", "Wrongly refuted", "Timeouts", "Errors")


def run_tool(tool: str, case: Case, options: argparse.Namespace) -> Run:
    if tool != "onnxproof":
        return run_peer(tool, case, options, options.trials)
    with tempfile.TemporaryDirectory() as folder:
        return run_diff(case, options, Path(folder))[0]


def wrongly_accepted(case: Case, run: Run) -> bool:
    """Pairs tagged `ieee` differ only by rounding, overflow or the sign of zero, so any verdict on them will do."""
    return run.verdict in ("proven", "passed") and case.expect != "equivalent" and "ieee" not in case.tags


def wrongly_refuted(case: Case, run: Run) -> bool:
    return run.verdict == "refuted" and case.expect == "equivalent"


def figures(results: Sequence[tuple[Case, Run]]) -> list[str]:
    def share(expect: str, verdict: str) -> str:
        hits = [run.verdict == verdict for case, run in results if case.expect == expect]
        return f"{sum(hits)} of {len(hits)}" if hits else "-"

    counts = [sum(is_wrong(*result) for result in results) for is_wrong in (wrongly_accepted, wrongly_refuted)]
    counts += [sum(run.verdict == verdict for _, run in results) for verdict in ("timeout", "error")]
    return [share("equivalent", "proven"), share("different", "refuted"), *map(str, counts)]


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE", help="a folder that holds a cases.jsonl")
    parser.add_argument("--trials", type=int, default=10, help="inputs of the random test (default: %(default)s)")
    add_tool_options(parser, TOOLS, cpu_limit=60)
    options = parser.parse_args(words)
    suites = [(folder.resolve().name, read_suite(folder, options.only)) for folder in options.suites]
    tools = chosen_tools(TOOLS, options)
    table, rows, is_faulty = [list(HEADINGS)], [], False
    for name, cases in suites:
        for tool in tools:
            results = []
            for case in cases:
                run = run_tool(tool, case, options)
                print(f"{name}/{case.id}: {tool}: {run.verdict} {run.detail}", file=sys.stderr)
                results.append((case, run))
                rows.append({"suite": name, "id": case.id, "expect": case.expect, "tool": tool, **asdict(run)})
                if tool == "onnxproof":
                    is_faulty |= wrongly_accepted(case, run) or wrongly_refuted(case, run) or run.verdict == "error"
            table.append([name, tool, *figures(results)])
            write_json(options.json, rows)
    print(markdown_table(table))
    return int(is_faulty)


if __name__ == "__main__":
    sys.exit(main())
