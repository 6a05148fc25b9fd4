"""`onnxproof conformance DIR`."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.cli.ops import add_encodings_option

if TYPE_CHECKING:
    from onnxproof.conformance.run import Conformance

HELP = "Check the operator encodings against test vectors in ONNX's backend-test layout."

SCHEMA_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of vectors, or a tar archive of one")
    add_encodings_option(parser)
    parser.add_argument("--verbose", action="store_true", help="also say why each unsupported vector is")
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")


def run(args: argparse.Namespace) -> int:
    from onnxproof.analysis.custom import load_registry
    from onnxproof.conformance.run import STATUSES, run_conformance

    loaded = load_registry(args.encodings)
    result = run_conformance(args.folder, loaded.registry, _show_progress if sys.stderr.isatty() else None)
    if args.json:
        totals: dict[str, int] = {status: result.count(status) for status in STATUSES}
        report = {
            "schema_version": SCHEMA_VERSION,
            **totals,
            "digest": result.digest,
            "encodings": {"digest": loaded.digest, "definitions": loaded.assumptions},
            "operators": [
                {"operator": operator, "opset": opset, **{status: counts[status] for status in STATUSES}}
                for (operator, opset), counts in result.by_operator().items()
            ],
            "vectors": [asdict(outcome) for outcome in result.outcomes],
        }
        print(json.dumps(report, indent=2))
    else:
        _print(result, loaded.digest, verbose=args.verbose)
    if result.count("failed"):
        return 1
    return 0 if result.count("passed") else 3


def _show_progress(done: int, total: int) -> None:
    line = f"{done} of {total} vectors"
    print(line if done < total else " " * len(line), end="\r", file=sys.stderr, flush=True)


def _print(result: Conformance, encodings_digest: str, *, verbose: bool) -> None:
    from onnxproof.conformance.run import STATUSES
    from onnxproof.errors import printable

    rows = [["operator", "opset", *STATUSES]]
    for (operator, opset), counts in result.by_operator().items():
        rows.append([printable(operator), str(opset), *(str(counts[status] or "-") for status in STATUSES)])
    width = max(len(row[0]) for row in rows)
    for operator, *cells in rows:
        print(
            operator.ljust(width), *(cell.rjust(len(title) + 1) for cell, title in zip(cells, rows[0][1:], strict=True))
        )
    print()
    for status in ("unsupported", "failed") if verbose else ("failed",):
        for outcome in result.outcomes:
            if outcome.status == status:
                print(printable(f"{status}: {outcome.vector}: {outcome.detail}"))
    print(", ".join(f"{result.count(status):,} {status}" for status in STATUSES))
    print(f"vectors:   sha256 {result.digest}\nencodings: sha256 {encodings_digest}")
