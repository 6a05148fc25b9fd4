"""`onnxproof demo`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto

HELP = "Build example pairs and compare them, with nothing downloaded."

SCHEMA_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 if each pair gets the verdict that it should; one of them is wrong on purpose."
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("reports/demo"),
        metavar="DIR",
        help="where the models and reports go (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")


def run(args: argparse.Namespace) -> int:
    from onnxproof import compare
    from onnxproof.cli.demo_pairs import examples
    from onnxproof.output.commands import command_line
    from onnxproof.report.document import document, summary
    from onnxproof.report.terminal import Screen, summary_text

    entries = []
    for example in examples():
        left, right = (args.output / f"{example.name}{suffix}" for suffix in (".onnx", ".opt.onnx"))
        _save({left: example.left, right: example.right})
        result = compare(left, right)
        written = result.write_report(args.output / f"{example.name}.html")
        entries.append({"id": example.name, "expect": example.expect, **summary(result, written)})
        if not args.json:
            command = command_line(["onnxproof", "diff", left, right])
            text = summary_text(document(result, written), written, Screen.of(sys.stdout))
            print(f"# {example.story}\n$ {command}\n{text}\n", flush=True)
    surprises = [entry["id"] for entry in entries if entry["conclusion"]["code"] != entry["expect"]]
    if args.json:
        print(json.dumps({"schema_version": SCHEMA_VERSION, "as_expected": not surprises, "pairs": entries}, indent=2))
    elif surprises:
        print(f"Not the verdict that it should get: {', '.join(surprises)}.")
    else:
        print(f"All {len(entries)} pairs got the verdict that they should. Open a report in a browser for the details.")
    return 1 if surprises else 0


def _save(models: dict[Path, ModelProto]) -> None:
    """The user named only the folder, so a file there is replaced only if it is this very example."""
    from onnxproof.output.kinds import Kind
    from onnxproof.output.writer import Writer

    contents = {path: model.SerializeToString(deterministic=True) for path, model in models.items()}
    kind = Kind("this example's model", lambda path: path.read_bytes() == contents[path])
    with Writer() as writer:
        for path, content in contents.items():
            writer.file(path, content, kind)
