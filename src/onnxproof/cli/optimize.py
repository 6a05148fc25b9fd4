"""`onnxproof optimize MODEL --with TOOL --output PATH`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from onnxproof.cli import options, remedy_output
from onnxproof.errors import counted

if TYPE_CHECKING:
    from onnxproof.remedy.optimize.api import ToolRun

HELP = "Run an optimizer, and write its result only in a form that is proven."

_EPILOG = """\
If the result is not proven, the passes to blame are found and turned off. If no pass can be, the regions that are
not proven get their old nodes back.

examples:
  onnxproof optimize model.onnx --with onnxsim --output small.onnx
  onnxproof optimize model.onnx --with onnxslim --with onnxruntime:basic --output small.onnx --dim batch=1

exit codes: 0 a proven model is written, 2 bad usage or input, 3 nothing is written"""
_OUTCOMES = {
    "wrong": "is wrong on this model.",
    "unproven": "may be right, but could not be proven.",
    "fails": "makes the tool fail.",
    "hangs": "makes the tool hang.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL --with TOOL --output PATH [options]"
    parser.epilog = _EPILOG
    parser.add_argument("model", metavar="MODEL", help="the model to optimize")
    parser.add_argument(
        "--with",
        dest="tools",
        action="append",
        required=True,
        metavar="TOOL",
        help="onnxruntime (extended; or onnxruntime:basic, onnxruntime:all), onnxsim, onnxslim, onnxoptimizer or "
        "onnxscript; repeats, for a pipeline",
    )
    parser.add_argument("--output", required=True, metavar="PATH", help="where the proven model goes")
    parser.add_argument(
        "--tool-timeout",
        type=options.seconds_argument,
        default=600,
        metavar="SECONDS",
        help="after which one run of a tool counts as hung (default: %(default)s)",
    )
    remedy_output.add_shared_options(parser, certificate=True)


def run(args: argparse.Namespace) -> int:
    from onnxproof import optimize
    from onnxproof.report.terminal import progress_bar

    settings = remedy_output.shared_options(args) | {"certificate": args.certificate, "tool_timeout": args.tool_timeout}
    with progress_bar() as progress:
        outcome = optimize(args.model, args.tools, args.output, progress=progress, **settings)
    if args.json:
        own = {"blamed": list(outcome.blamed), "tools": [_summary(one) for one in outcome.runs]}
        print(json.dumps(remedy_output.proven_summary(outcome) | own, indent=2))
    else:
        remedy_output.print_proven(outcome, args.model, [row for one in outcome.runs for row in _rows(one)])
    return 0 if outcome else remedy_output.UNDECIDED


def _summary(one: ToolRun) -> dict[str, Any]:
    return {
        "tool": one.tool,
        "version": one.version,
        "blamed": [asdict(blame) for blame in one.blamed],
        "restored": [remedy_output.region_summary(region) for region in one.restored],
        "trials": one.trials,
        "nodes": one.nodes,
    }


def _rows(one: ToolRun) -> list[remedy_output.Row]:
    if one.is_undone:
        how = "nothing of its result could be proven, so the model is as it was"
    elif one.restored:
        how = f"no set of passes helps, so {counted(len(one.restored), 'region')} got the old nodes back"
    elif one.blamed:
        how = f"proven with {len(one.blamed)} of its passes off, after {one.trials} runs"
    else:
        how = "proven with every pass on"
    rows = [("Tool", f"{one.tool} {one.version}: {how}")]
    if any(blame.outcome == "untested" for blame in one.blamed):
        return [*rows, ("Blamed", "The time limit ended the search, so most of those passes may be right.")]
    rows += [("Blamed", f"{blame.name} {_OUTCOMES[blame.outcome]} {blame.detail}") for blame in one.blamed]
    return rows + remedy_output.restored_rows(one.restored)
