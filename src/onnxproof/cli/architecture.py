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
    from onnxproof.report.assurance.documents import architecture_document
    from onnxproof.report.files import require_writable

    inputs = [args.reference, args.trained, *filter(None, [args.policy])]
    place = output.destination(args, inputs[:2], "architecture")
    output.require_apart(place, [args.output] if args.output else [])
    if place:
        place.prepare(inputs)
    policy = read_policy(args.policy) if args.policy else None
    reference, trained = load_model(args.reference), load_model(args.trained)
    for model in (reference, trained):
        model.prefetch()
    if args.output:
        require_writable(args.output, [*inputs, *output.data_files(reference), *output.data_files(trained)])
    result = validate_architecture(reference, trained, policy)
    record, written = result.record, None
    if args.output and result.holds:
        record, written = write_validated(result, args.output), str(args.output)
    elif args.output:
        earlier = ": the file of that name is not from this run" * args.output.exists()
        result = replace(result, warnings=[f"{args.output} was not written{earlier}", *result.warnings])
    return output.finish(args, architecture_document(result, record, written), place)
