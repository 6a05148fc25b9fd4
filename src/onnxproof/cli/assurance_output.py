"""What `architecture`, `partition` and `partition-check` have in common: their options, and how they report."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.cli import options
from onnxproof.errors import InputError

if TYPE_CHECKING:
    from onnxproof.output.writer import Writer
    from onnxproof.report.assurance.files import StepDestination
    from onnxproof.report.document import Json


def path_argument(text: str) -> Path:
    """An unset shell variable must not mean the current folder, or no policy."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def add_report_options(parser: argparse.ArgumentParser, name: str) -> None:
    place_help = f"default: reports/{name}.<ext>. - is stdout"
    options.add_output_options(parser, place="--report", metavar="PATH", place_help=place_help)


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plan", required=True, type=path_argument, metavar="FILE", help="which node goes where (TOML)"
    )
    parser.add_argument("--require-validation", action="store_true", help="fail for a model with no validation record")
    parser.add_argument(
        "--encodings",
        action="append",
        default=[],
        type=path_argument,
        metavar="PATH",
        help="meanings for custom operators, from which the shapes at a boundary follow",
    )


def destination(args: argparse.Namespace, models: Sequence[Path], step: str, writer: Writer) -> StepDestination | None:
    from onnxproof.output.writer import STDOUT
    from onnxproof.report.assurance.files import StepDestination
    from onnxproof.report.files import file_stem

    if args.no_report:
        return None
    name = f"{'__to__'.join(file_stem(model.stem) for model in models)}.{step}"
    place = StepDestination.for_step(args.report, name, args.report_format, args.json_sidecar)
    if place.named == STDOUT and args.json:
        raise InputError("--json and the report cannot both go to stdout")
    place.reserve(writer)
    return place


def finish(
    args: argparse.Namespace,
    report: Json,
    place: StepDestination | None,
    command: Sequence[object] = (),
    files: Mapping[str, Path] | None = None,
) -> int:
    """Prints the report, and returns the exit code. `command` is what to run next."""
    from onnxproof.output.commands import command_line
    from onnxproof.output.writer import STDOUT
    from onnxproof.report.assurance.documents import summary
    from onnxproof.report.assurance.formats import OUTCOMES, terminal_text, warnings_text
    from onnxproof.report.terminal import Screen
    from onnxproof.report.verdict import exit_code

    reports = place.reports if place else {}
    sys.stderr.write(warnings_text(report, Screen.of(sys.stderr)))
    if args.json:
        print(json.dumps(summary(report, reports, files or {}), indent=2))
    elif not (place and place.named == STDOUT):
        line = command_line(["onnxproof", *command]) if command else None
        print(terminal_text(report, reports, line, Screen.of(sys.stdout)))
    return exit_code(OUTCOMES[report["conclusion"]["code"]], args.fail_on)


def encodings_words(args: argparse.Namespace) -> list[object]:
    return [word for path in args.encodings for word in ("--encodings", path)]
