"""`onnxproof batch FILE`."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options

if TYPE_CHECKING:
    from onnxproof.batch import PairResult
    from onnxproof.report.terminal import Screen

HELP = "Compare many pairs in parallel, with JUnit output for CI."

SCHEMA_VERSION = 1
_STATUSES = ("passed", "failed", "undecided", "error")
_EPILOG = """\
FILE has one JSON object a line, with paths relative to it:
  {"left": "bert.onnx", "right": "bert.opt.onnx"}
  {"id": "gpt", "left": "a.onnx", "right": "b.onnx", "assume": ["sequence <= 512"]}
  {"left": "a.onnx", "right": "broken.onnx", "expect": "different"}

example:
  onnxproof batch pairs.jsonl --junit junit.xml --time-limit 120

exit codes: 2 a pair could not be compared; else 1 a pair failed; else 3 one is undecided; else 0"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    parser.epilog = _EPILOG
    parser.add_argument("file", type=Path, metavar="FILE", help="the pairs, as JSON lines")
    parser.add_argument("--junit", type=Path, metavar="PATH", help="also write the results as JUnit XML")
    options.add_output_options(
        parser, place="--report-dir", metavar="DIR", place_help="default: reports/<FILE's name>/, a report for each id"
    )
    options.add_claim_options(parser)
    options.add_faithful_option(parser)
    options.add_search_options(parser, jobs_help="pairs at a time (default: one a core)")


def run(args: argparse.Namespace) -> int:
    from onnxproof.batch import compare_pairs, read_pairs
    from onnxproof.batch.junit import JUNIT, fails, to_junit
    from onnxproof.errors import counted, printable
    from onnxproof.output.writer import Writer, require_writable_folder
    from onnxproof.report.files import DEFAULT_FOLDER, file_stem
    from onnxproof.report.terminal import Screen, progress_bar

    settings = options.claim_options(args) | options.search_options(args) | {"faithful": args.faithful}
    pairs = read_pairs(args.file)
    for warning in (warning for pair in pairs for warning in pair.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    writer = Writer([args.file, *args.encodings])
    if args.junit:
        writer.protect(side for pair in pairs for side in (pair.left, pair.right) if isinstance(side, Path))
        writer.reserve(args.junit, JUNIT)
    folder = None if args.no_report else Path(args.report or DEFAULT_FOLDER / file_stem(args.file.stem))
    if folder:
        require_writable_folder(folder)
    screen = Screen.of(sys.stdout)
    counts = Counter(dict.fromkeys(_STATUSES, 0))
    with progress_bar() as progress:

        def show(result: PairResult) -> None:
            counts[result.status] += 1
            if not args.json:
                print(_lines(result, screen), flush=True)
            if progress:
                progress("pairs", counts.total(), len(pairs))

        results = compare_pairs(
            pairs,
            workers=args.jobs,
            reports=folder,
            report_format=args.report_format or "html",
            json_sidecar=args.json_sidecar,
            on_result=show,
            **settings,
        )
    if args.junit:
        with writer:
            writer.file(args.junit, to_junit(results, name=f"onnxproof.{args.file.stem}", fail_on=args.fail_on), JUNIT)
    if args.json:
        entries = [_entry(result) for result in results]
        print(json.dumps({"schema_version": SCHEMA_VERSION, "counts": counts, "pairs": entries}, indent=2))
    else:
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
        where = f". Reports are in {printable(folder)}" if folder and counts["error"] < len(results) else ""
        print(f"\n{counted(len(results), 'pair')}: {tally}{where}")
    if counts["error"]:
        return 2
    failing = {status for status, count in counts.items() if count and fails(status, args.fail_on)}
    if "failed" in failing:
        return 1
    return 3 if failing else 0


def _lines(result: PairResult, screen: Screen) -> str:
    from onnxproof.report.text import clip

    found = f": {result.code}" if result.code else ""
    expected = f", expected {result.expect}" if result.expect != "equivalent" else ""
    head = f"{screen.paint(result.status.ljust(9), result.status)} {clip(result.id, 200)}{found}{expected}"
    notes = [] if result.status == "passed" else [result.detail]
    notes += [f"assumes: {text}" for text in result.summary.get("assumptions", ())[:3]]
    notes += [f"warning: {text}" for text in result.summary.get("warnings", ())[:1]]
    return "\n".join([head, *(" " * 10 + line for note in notes for line in screen.wrap(note, 4))])


def _entry(result: PairResult) -> dict[str, Any]:
    head = {"id": result.id, "expect": result.expect, "status": result.status, "seconds": result.seconds}
    return {**head, "error": result.detail if result.status == "error" else None, **result.summary}
