"""`onnxproof partition-check MODEL DIR --plan FILE`."""

from __future__ import annotations

import argparse
from pathlib import Path

from onnxproof.cli import assurance_output as output
from onnxproof.cli import options
from onnxproof.cli.assurance_output import path_argument

HELP = "Check that the pieces make up the model, as planned, and prove it."

_EPILOG = """\
example:
  onnxproof partition-check validated.onnx pieces --plan plan.toml

exit codes: 0 they do, 1 they do not, 2 bad usage or input, 3 no discrepancy, but no proof either"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DIR --plan FILE [options]"
    parser.epilog = _EPILOG
    parser.add_argument("model", type=path_argument, metavar="MODEL", help="the model that was split")
    parser.add_argument("folder", type=path_argument, metavar="DIR", help="the pieces and allocation.json")
    output.add_plan_options(parser)
    parser.add_argument(
        "--time-limit", type=options.seconds_argument, metavar="SECONDS", help="then end the search for a proof"
    )
    output.add_report_options(parser, "<model>.partition-check")


def run(args: argparse.Namespace) -> int:
    from onnxproof import compare
    from onnxproof.analysis.custom import load_registry
    from onnxproof.assurance.evidence import ALLOCATION_FILE
    from onnxproof.assurance.partition_check.reconstruction import PRODUCER
    from onnxproof.assurance.partition_check.validator import conclude, examine
    from onnxproof.assurance.plan import read_plan
    from onnxproof.model.load import load_model
    from onnxproof.report.assurance.documents import check_document
    from onnxproof.report.terminal import progress_bar

    inputs = [args.model, args.plan, args.folder / ALLOCATION_FILE, *args.encodings]
    place = output.destination(args, [args.model], "partition-check")
    if place:
        place.prepare(inputs)
        place.prepare_reconstruction(PRODUCER, inputs)
    plan, model, encodings = read_plan(args.plan), load_model(args.model), load_registry(args.encodings)
    examination = examine(model, args.folder, plan, encodings, require_validation=args.require_validation)
    joined, search = examination.reconstruction, None
    if joined is not None:
        with progress_bar() as progress:
            search = compare(
                args.model, joined, encodings=args.encodings, time_limit=args.time_limit, progress=progress
            )
    verdict = conclude(examination, None if search is None else search.certificate, encodings)

    files: dict[str, Path] = {}
    if place and verdict.code == "holds" and verdict.certificate and joined is not None:
        files = place.write_proof(verdict.certificate.files(), joined.SerializeToString())
    report = check_document(verdict, args.folder, None if search is None else search.conclusion, files)
    command: list[object] = []
    if files:
        command = ["check", files["certificate"], args.model, files["reconstruction"], *output.encodings_words(args)]
    return output.finish(args, report, place, command, files)
