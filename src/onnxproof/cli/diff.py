"""`onnxproof diff LEFT RIGHT`."""

from __future__ import annotations

import argparse
import gc
import json
import sys

from onnxproof.cli import llm_options, options
from onnxproof.errors import InputError

HELP = "Prove that two models compute the same function, or show where they differ."

_EPILOG = """\
examples:
  onnxproof diff model.onnx optimized.onnx
  onnxproof diff model.onnx optimized.onnx --dim batch=1 --assume 'sequence <= 512'
  onnxproof diff model.onnx optimized.onnx --report comment.md --fail-on rejected
  onnxproof diff model.onnx int8.onnx --faithful
  onnxproof diff model.onnx optimized.onnx --no-report --json

exit codes: 0 proven, identical or faithful, 1 rejected, 2 bad usage or input, 3 undecided"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s LEFT RIGHT [options]"
    parser.epilog = _EPILOG
    parser.add_argument("left", metavar="LEFT", help="the baseline model")
    parser.add_argument("right", metavar="RIGHT", help="the model that should equal it")
    parser.add_argument(
        "--method",
        choices=["fingerprint", "llm", "llm-agent"],
        default="fingerprint",
        help="how rejoin anchors are chosen (default: %(default)s, which needs no key and no network)",
    )
    options.add_output_options(
        parser,
        place="--report",
        metavar="PATH",
        place_help="default: reports/<left>__vs__<right>.<ext>; the certificate and witness go beside it. - is stdout",
    )
    options.add_claim_options(parser)
    options.add_faithful_option(parser)
    options.add_search_options(parser, jobs_help="1 hashes the weights in turn, not on threads beside the proof")
    llm_options.add_llm_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxproof.smt.process import Z3

    Z3.start()  # It gets ready while the rest is imported.

    from onnxproof import compare
    from onnxproof.output.writer import STDOUT, Writer
    from onnxproof.report.document import document, summary
    from onnxproof.report.files import Destination
    from onnxproof.report.terminal import Screen, progress_bar, summary_text, warning_text
    from onnxproof.report.verdict import exit_code
    from onnxproof.result import Written

    settings = options.claim_options(args) | options.search_options(args) | {"faithful": args.faithful}
    settings["llm"] = llm_options.llm_settings(args)
    writer, destination = Writer([args.left, args.right, *args.encodings]), None
    if not args.no_report:
        destination = Destination.choose(args.report, args.left, args.right, args.report_format, args.json_sidecar)
        destination.reserve(writer)
    takes_stdout = destination is not None and destination.named == STDOUT
    if takes_stdout and args.json:
        raise InputError("--json and the report cannot both go to stdout")
    with progress_bar() as progress:
        result = compare(args.left, args.right, method=args.method, jobs=args.jobs, progress=progress, **settings)
    gc.freeze()  # A collection while the report is written would walk the whole proof, and free nothing.
    written, report = Written(), None
    if destination:
        report = document(result, destination.paths_for(result))
        with writer:
            written = destination.write(result, writer, report)
    sys.stderr.write(warning_text(list(result.warnings), Screen.of(sys.stderr)))
    if args.json:
        print(json.dumps(summary(result, written), indent=2))
    elif not takes_stdout:
        print(summary_text(report or document(result, written), written, Screen.of(sys.stdout)))
    return exit_code(result.conclusion.code, args.fail_on)
