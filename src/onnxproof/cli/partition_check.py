"""`onnxproof partition-check MODEL DIR --plan FILE`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.cli import assurance_output as output
from onnxproof.cli import options
from onnxproof.cli.assurance_output import path_argument

if TYPE_CHECKING:
    from onnxproof.output.writer import Writer
    from onnxproof.report.assurance.files import StepDestination

HELP = "Check that the pieces make up the model, as planned, and prove it."

_SECONDS_ONCE_FAILED = 30  # A discrepancy decides the verdict. The search then only says whether the values differ.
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
    from tempfile import TemporaryDirectory

    from onnxproof.assurance.evidence import ALLOCATION_FILE
    from onnxproof.output.writer import Writer
    from onnxproof.report.assurance.files import RECONSTRUCTION

    writer = Writer([args.model, args.plan, args.folder / ALLOCATION_FILE, *args.encodings])
    place = output.destination(args, [args.model], "partition-check", writer)
    if place and place.base:
        writer.reserve(place.reconstruction, RECONSTRUCTION)
    with TemporaryDirectory(prefix="onnxproof-", ignore_cleanup_errors=True) as scratch:
        return _check(args, place, writer, Path(scratch, "reconstruction.onnx"))


def _check(args: argparse.Namespace, place: StepDestination | None, writer: Writer, draft: Path) -> int:
    from onnxproof import compare
    from onnxproof.analysis.custom import load_registry
    from onnxproof.assurance.partition_check.validator import conclude, examine
    from onnxproof.assurance.plan import read_plan
    from onnxproof.model.load import load_model
    from onnxproof.report.assurance.documents import check_document
    from onnxproof.report.terminal import progress_bar

    plan, model, encodings = read_plan(args.plan), load_model(args.model), load_registry(args.encodings)
    writer.protect_models(model)
    writer.protect(args.folder / partition.file for partition in plan.partitions)
    examination = examine(model, args.folder, plan, encodings, draft, require_validation=args.require_validation)
    offered, search = None, None
    if examination.reconstruction:
        limit = args.time_limit or (_SECONDS_ONCE_FAILED if examination.discrepancies else None)
        with progress_bar() as bar:
            found = compare(args.model, draft, encodings=args.encodings, unroll=False, time_limit=limit, progress=bar)
        offered, search = found.certificate, found.conclusion
    verdict = conclude(examination, offered, encodings)

    files: dict[str, Path] = {}
    command: list[object] = []
    with writer:
        if place and place.base and verdict.code == "holds" and verdict.certificate:
            files = place.write_proof(verdict.certificate.files(), draft.read_bytes(), writer)
            command = ["check", files["certificate"], args.model, files["reconstruction"]]
            command += output.encodings_words(args)
        report = check_document(verdict, args.folder, search, files)
        if place:
            place.write_reports(report, writer)
    return output.finish(args, report, place, command, files)
