"""`onnxproof reduce LEFT RIGHT --output DIR`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options, remedy_output
from onnxproof.output.commands import command_line

if TYPE_CHECKING:
    from onnxproof.remedy.reduce.api import Reduction

HELP = "Cut a rejected pair down to a few nodes, for a bug report."

_EPILOG = """\
DIR gets left.onnx, right.onnx, witness.npz, and reproduce.py, which needs only onnxruntime.

example:
  onnxproof reduce model.onnx optimized.onnx --output bug --anonymise

exit codes: 0 the pair is written, 1 the models agree, 2 bad usage or input, 3 undecided or out of time"""
_CONFIRMATIONS = {
    "clear": "onnxruntime shows the difference.",
    "slight": "onnxruntime shows a difference, within the tolerance of common tests.",
    "none": "onnxruntime does not show the difference, or cannot run the left model.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s LEFT RIGHT --output DIR [options]"
    parser.epilog = _EPILOG
    parser.add_argument("left", metavar="LEFT", help="the baseline model")
    parser.add_argument("right", metavar="RIGHT", help="the model that differs from it")
    parser.add_argument("--output", required=True, metavar="DIR", help="where the small pair goes")
    parser.add_argument(
        "--anonymise",
        "--anonymize",
        action="store_true",
        help="replace names, metadata and, where the fault survives it, the weights",
    )
    remedy_output.add_shared_options(parser, certificate=False)
    options.add_faithful_option(parser)


def run(args: argparse.Namespace) -> int:
    from onnxproof import reduce
    from onnxproof.report.terminal import progress_bar
    from onnxproof.report.verdict import exit_code

    settings = remedy_output.shared_options(args) | {"faithful": args.faithful}
    with progress_bar() as progress:
        outcome = reduce(args.left, args.right, args.output, anonymise=args.anonymise, progress=progress, **settings)
    if args.json:
        print(json.dumps(_summary(outcome), indent=2))
    elif outcome.output is None:
        remedy_output.print_summary("NOTHING WRITTEN", "undecided", args.right, outcome.detail, [])
    else:
        remedy_output.print_summary("REDUCED", "passed", str(outcome.output), outcome.detail, _rows(outcome))
    if outcome:
        return 0
    return 1 if outcome.conclusion and exit_code(outcome.conclusion.code) == 0 else remedy_output.UNDECIDED


def _summary(outcome: Reduction) -> dict[str, Any]:
    sides = zip(("left", "right"), outcome.nodes_before, (outcome.left_operators, outcome.right_operators), strict=True)
    return {
        "conclusion": outcome.conclusion and asdict(outcome.conclusion),
        "detail": outcome.detail,
        "completed": outcome.completed,
        "output": outcome.output and str(outcome.output),
        **{side: {"nodes_before": before, "operators": chain} if outcome else None for side, before, chain in sides},
        "confirmation": outcome.confirmation,
        "kept": outcome.kept,
    }


def _rows(outcome: Reduction) -> list[remedy_output.Row]:
    assert outcome.output is not None
    sides = zip(("Left", "Right"), outcome.nodes_before, (outcome.left_operators, outcome.right_operators), strict=True)
    return [
        *(
            (side, f"{before:,} → {len(chain):,} nodes: {remedy_output.operators(chain)}")
            for side, before, chain in sides
        ),
        ("Witness", _CONFIRMATIONS[outcome.confirmation]),
        *(("Kept", text) for text in outcome.kept),
        ("Next", command_line(["python", outcome.output / "reproduce.py"])),
    ]
