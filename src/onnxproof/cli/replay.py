"""`onnxproof replay REPORT`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxproof.replay import OutputGap, Replay

HELP = "Run a report's witness through both models in onnxruntime, and show the gap."

SCHEMA_VERSION = 1
_EPILOG = """\
examples:
  onnxproof replay reports/model__vs__optimized.json
  onnxproof replay reports/model__vs__optimized.json --right fixed.onnx

exit codes: 0 the models agree on the witness, 1 they differ, 2 bad usage or input"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("report", type=Path, metavar="REPORT", help="the JSON report of a rejected pair")
    for side in ("left", "right"):
        parser.add_argument(f"--{side}", type=Path, metavar="PATH", help=f"run this in place of the {side} model")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: argparse.Namespace) -> int:
    from onnxproof.errors import printable
    from onnxproof.replay import replay

    found = replay(args.report, args.left, args.right)
    for warning in found.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if args.json:
        result = {
            "schema_version": SCHEMA_VERSION,
            "differs": found.differs,
            "runtime": f"onnxruntime {found.runtime}",
            "inputs": {name: {"type": str(x.dtype), "shape": list(x.shape)} for name, x in found.inputs.items()},
            "right_failure": found.right_failure,
            "outputs": [asdict(gap) for gap in found.outputs],
            "warnings": found.warnings,
        }
        print(json.dumps(result, indent=2))
    else:
        print("\n".join(map(printable, _lines(found))))
    return int(found.differs)


def _lines(found: Replay) -> Iterator[str]:
    from onnxproof.replay import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE

    verdict = "differ" if found.differs else "agree exactly"
    yield f"The models {verdict} on the witness (onnxruntime {found.runtime}, optimizations off)."
    yield from (f"  input  {name}: {array.dtype}{list(array.shape)}" for name, array in found.inputs.items())
    yield from (f"  output {gap.name}: {_described(gap)}" for gap in found.outputs)
    if found.right_failure is not None:
        yield f"The left model runs, and the right one fails: {found.right_failure}"
    elif found.differs and all(gap.within_tolerance for gap in found.outputs):
        yield f"A test with rtol={RELATIVE_TOLERANCE} and atol={ABSOLUTE_TOLERANCE} would not notice a gap this small."


def _described(gap: OutputGap) -> str:
    if not gap.differing:
        return "the same"
    values = f"{gap.left} on the left and {gap.right} on the right"
    if gap.index is None:
        return values
    size = "" if gap.largest_gap is None else f", by up to {gap.largest_gap:.3g}"
    return f"{gap.differing:,} of {gap.elements:,} elements differ{size}; {list(gap.index)} is {values}"
