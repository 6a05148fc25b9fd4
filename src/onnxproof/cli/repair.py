"""`onnxproof repair LEFT RIGHT --output PATH`."""

from __future__ import annotations

import argparse
import json

from onnxproof.cli import remedy_output

HELP = "Put the left model's nodes back in each region that is not proven, and prove the result."

_EPILOG = """\
example:
  onnxproof repair model.onnx optimized.onnx --output repaired.onnx

exit codes: 0 a proven model is written, 2 bad usage or input, 3 nothing is written"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s LEFT RIGHT --output PATH [options]"
    parser.epilog = _EPILOG
    parser.add_argument("left", metavar="LEFT", help="the baseline model")
    parser.add_argument("right", metavar="RIGHT", help="the model to repair")
    parser.add_argument("--output", required=True, metavar="PATH", help="where the proven model goes")
    remedy_output.add_shared_options(parser, certificate=True)


def run(args: argparse.Namespace) -> int:
    from onnxproof import repair
    from onnxproof.report.terminal import progress_bar

    settings = remedy_output.shared_options(args)
    with progress_bar() as progress:
        outcome = repair(
            args.left, args.right, args.output, certificate=args.certificate, progress=progress, **settings
        )
    if args.json:
        print(json.dumps(remedy_output.proven_summary(outcome), indent=2))
    else:
        remedy_output.print_proven(outcome, args.left, remedy_output.restored_rows(outcome.restored))
    return 0 if outcome else remedy_output.UNDECIDED
