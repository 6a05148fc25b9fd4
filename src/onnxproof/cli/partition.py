"""`onnxproof partition MODEL --plan FILE --output DIR`."""

from __future__ import annotations

import argparse

from onnxproof.cli import assurance_output as output
from onnxproof.cli.assurance_output import path_argument

HELP = "Split a model across platforms, with redundancy where the plan asks for it."

_EPILOG = """\
example:
  onnxproof partition validated.onnx --plan plan.toml --output pieces

exit codes: 0 written, 1 the model was changed after its validation, 2 bad usage or input, such as an unfit plan"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL --plan FILE --output DIR [options]"
    parser.epilog = _EPILOG
    parser.add_argument("model", type=path_argument, metavar="MODEL", help="the model, as `architecture` wrote it")
    parser.add_argument(
        "--output", required=True, type=path_argument, metavar="DIR", help="where the pieces and allocation.json go"
    )
    output.add_plan_options(parser)
    output.add_report_options(parser, "<model>.partition")


def run(args: argparse.Namespace) -> int:
    from onnxproof.analysis.custom import load_registry
    from onnxproof.assurance.partitioner.folder import write_pieces
    from onnxproof.assurance.partitioner.pieces import split
    from onnxproof.assurance.plan import read_plan
    from onnxproof.model.load import load_model
    from onnxproof.output.writer import Writer
    from onnxproof.report.assurance.documents import partition_document

    with Writer([args.model, args.plan, *args.encodings]) as writer:
        place = output.destination(args, [args.model], "partition", writer)
        plan, model = read_plan(args.plan), load_model(args.model)
        writer.protect_models(model)
        result = split(model, plan, load_registry(args.encodings).registry, require_validation=args.require_validation)
        command: list[object] = []
        if result.allocation:
            write_pieces(result, args.output, writer)
            command = ["partition-check", args.model, args.output, "--plan", args.plan, *output.encodings_words(args)]
        report = partition_document(result, args.output)
        if place:
            place.write_reports(report, writer)
    return output.finish(args, report, place, command)
