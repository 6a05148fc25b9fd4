"""What `optimize`, `repair` and `reduce` share: options, and the rows of their summaries."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options
from onnxproof.errors import printable
from onnxproof.output.commands import claim_words, command_line

if TYPE_CHECKING:
    from onnxproof.remedy.optimize.api import Optimization
    from onnxproof.remedy.repair.api import Repair
    from onnxproof.remedy.session import Size
    from onnxproof.result import Region

UNDECIDED = 3
_MARGIN = 10
_MOST_REGIONS = 5
_MOST_OPERATORS = 6

Row = tuple[str, str]  # A label, and text that is wrapped unless the label is one of these:
_COPIED = ("Next",)


def add_shared_options(parser: argparse.ArgumentParser, *, certificate: bool) -> None:
    if certificate:
        parser.add_argument("--certificate", metavar="DIR", help="default: beside the output, as <stem>.certificate")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    parser.add_argument("--time-limit", type=options.seconds_argument, metavar="SECONDS", help="for the whole run")
    parser.add_argument(
        "--no-unroll", dest="unroll", action="store_false", help="never expand small static regions to scalars"
    )
    options.add_claim_options(parser)


def shared_options(args: argparse.Namespace) -> dict[str, Any]:
    return options.claim_options(args) | {"time_limit": args.time_limit, "unroll": args.unroll}


def proven_summary(outcome: Optimization | Repair) -> dict[str, Any]:
    """The keys of the JSON that `optimize` and `repair` have in common."""
    proof = outcome.comparison
    code, label = (
        ("unresolved", "Nothing written") if proof is None else (proof.conclusion.code, proof.conclusion.label)
    )
    return {
        "conclusion": {"code": code, "label": label, "detail": outcome.detail},
        "completed": outcome.completed,
        "output": outcome.output and str(outcome.output),
        "certificate": outcome.certificate and str(outcome.certificate),
        "restored": [region_summary(region) for region in outcome.restored],
        "before": outcome.before and asdict(outcome.before),
        "after": outcome.after and asdict(outcome.after),
        "grade": None if proof is None else proof.grade,
        "assumptions": [] if proof is None else list(proof.assumptions),
        "warnings": [] if proof is None else list(proof.warnings),
    }


def region_summary(region: Region) -> dict[str, Any]:
    keys = "status", "left_node_ids", "right_node_ids", "left_op_chain", "right_op_chain"
    return {**{key: getattr(region, key) for key in keys}, "reason": region.proof_details.reason}


def operators(chain: Sequence[str]) -> str:
    more = f" and {len(chain) - _MOST_OPERATORS:,} more" if len(chain) > _MOST_OPERATORS else ""
    return ", ".join(chain[:_MOST_OPERATORS]) + more or "nothing"


def restored_rows(regions: Sequence[Region]) -> list[Row]:
    words = {"rejected": "wrong", "proven": "beside one that failed"}
    rows = [
        ("Restored", f"{operators(one.left_op_chain)} for {operators(one.right_op_chain)} ({reason})")
        for one in regions[:_MOST_REGIONS]
        for reason in [words.get(one.status, "not proven")]
    ]
    if len(regions) > _MOST_REGIONS:
        rows.append(("Restored", f"and {len(regions) - _MOST_REGIONS:,} more, which --json lists"))
    return rows


def print_proven(outcome: Optimization | Repair, baseline: str, rows: Sequence[Row]) -> None:
    """`rows` say what was done to get there."""
    from onnxproof.report.terminal import Screen, warning_text
    from onnxproof.report.verdict import grade

    proof = outcome.comparison
    if proof is None or outcome.before is None or outcome.after is None:
        print_summary("NOTHING WRITTEN", "undecided", baseline, outcome.detail, rows)
        return
    claim = claim_words(*(proof.configuration[key] for key in ("dims", "assume", "mapping", "outputs", "encodings")))
    check = ["onnxproof", "check", outcome.certificate, Path(baseline), outcome.output, *claim]
    rows = [
        *rows,
        ("Gain", _gain(outcome.before, outcome.after)),
        *(("Assumes", text) for text in proof.assumptions),
        ("Grade", grade(proof.to_dict())),
        ("Next", command_line(check)),
    ]
    sys.stderr.write(warning_text(list(proof.warnings), Screen.of(sys.stderr)))
    print_summary("PROVEN", "proven", str(outcome.output), outcome.detail, rows)


def _gain(before: Size, after: Size) -> str:
    return f"{before.nodes:,} → {after.nodes:,} nodes; {before.bytes:,} → {after.bytes:,} bytes"


def print_summary(word: str, meaning: str, subject: str, detail: str, rows: Sequence[Row]) -> None:
    from onnxproof.report.terminal import Screen

    screen = Screen.of(sys.stdout)
    lines = [f"{screen.paint(word, meaning)}  {printable(subject)}", *screen.wrap(detail, 4, 0)]
    if rows:
        lines.append("")
    previous = ""
    for label, text in rows:
        for line in [printable(text)] if label in _COPIED else screen.wrap(text, 4):
            lines.append(screen.paint(("" if label == previous else label).ljust(_MARGIN), "label") + line)
            previous = label
    print("\n".join(lines))
