"""`onnxproof architecture REFERENCE TRAINED`."""

from __future__ import annotations

import argparse

from onnxproof.cli import assurance_output as output
from onnxproof.cli.assurance_output import path_argument

HELP = "Check that training changed only trainable weights."

_EPILOG = """\
examples:
  onnxproof architecture reference.onnx trained.onnx
  onnxproof architecture reference.onnx trained.onnx --policy policy.toml --output validated.onnx

exit codes: 0 only trainable weights changed, 1 more did, 2 bad usage or input"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s REFERENCE TRAINED [--policy FILE] [--output MODEL] [options]"
    parser.epilog = _EPILOG
    parser.add_argument("reference", type=path_argument, metavar="REFERENCE", help="the model before training")
    parser.add_argument("trained", type=path_argument, metavar="TRAINED", help="the model after it")
    parser.add_argument(
        "--policy", type=path_argument, metavar="FILE", help="frozen, trainable and pinned tensors (TOML)"
    )
    parser.add_argument(
        "--output", type=path_argument, metavar="MODEL", help="if it passes, write TRAINED with the validation record"
    )
    output.add_report_options(parser, "<reference>__to__<trained>.architecture")


def run(args: argparse.Namespace) -> int:
    from dataclasses import replace

    from onnxproof.assurance.architecture.policy import read_policy
    from onnxproof.assurance.architecture.validator import validate_architecture, write_validated
    from onnxproof.model.load import load_model
    from onnxproof.output.kinds import MODEL
    from onnxproof.output.writer import Writer
    from onnxproof.report.assurance.documents import architecture_document

    with Writer(filter(None, [args.reference, args.trained, args.policy])) as writer:
        if args.output:
            writer.reserve(args.output, MODEL)
        place = output.destination(args, [args.reference, args.trained], "architecture", writer)
        policy = read_policy(args.policy) if args.policy else None
        reference, trained = load_model(args.reference), load_model(args.trained)
        for model in (reference, trained):
            model.prefetch()
        writer.protect_models(reference, trained)
        result = validate_architecture(reference, trained, policy)
        record, written = result.record, None
        if args.output and result.holds:
            record, written = write_validated(result, args.output, writer), str(args.output)
        elif args.output:
            earlier = ": the file of that name is not from this run" if args.output.exists() else ""
            result = replace(result, warnings=[f"{args.output} was not written{earlier}", *result.warnings])
        report = architecture_document(result, record, written)
        if place:
            place.write_reports(report, writer)
    return output.finish(args, report, place)
