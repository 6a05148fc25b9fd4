"""`onnxproof ops`."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxproof.analysis.registry import Encoding, Registry

HELP = "List the operators and opsets that have encodings."

SCHEMA_VERSION = 1


def add_encodings_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encodings",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="meanings for custom operators: a Python file, or ONNX functions as text",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filter", nargs="?", default="", metavar="TEXT", help="only operators whose name holds this")
    add_encodings_option(parser)
    parser.add_argument("--json", action="store_true", help="print the list as one JSON object")


def covered_ranges(registry: Registry) -> list[Encoding]:
    """One entry for each unbroken range of opsets of an operator."""
    ranges: list[Encoding] = []
    for new in registry:
        last = ranges[-1] if ranges else None
        if last and (last.domain, last.op_type, last.until + 1) == (new.domain, new.op_type, new.since):
            ranges[-1] = replace(last, until=new.until)
        else:
            ranges.append(new)
    return ranges


def run(args: argparse.Namespace) -> int:
    from onnxproof.analysis.custom import ANY_VERSION, load_registry, operator_of, opsets_of
    from onnxproof.errors import counted, printable

    loaded = load_registry(args.encodings)
    ranges = [found for found in covered_ranges(loaded.registry) if args.filter.lower() in operator_of(found).lower()]
    if args.json:
        operators = [
            {
                "domain": r.domain,
                "op_type": r.op_type,
                "since": r.since,
                "until": None if r.until == ANY_VERSION else r.until,
            }
            for r in ranges
        ]
        encodings = {"digest": loaded.digest, "definitions": loaded.assumptions}
        print(json.dumps({"schema_version": SCHEMA_VERSION, "operators": operators, "encodings": encodings}, indent=2))
    else:
        names = [printable(operator_of(found)) for found in ranges]
        for name, found in zip(names, ranges, strict=True):
            print(f"{name:{max(map(len, names))}}  opset {opsets_of(found)}")
        print(counted(len(set(names)), "operator"), *loaded.assumptions, sep="\n")
    return 0 if ranges else 1
