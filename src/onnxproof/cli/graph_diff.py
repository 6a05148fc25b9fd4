"""`onnx-graph-diff LEFT RIGHT`: `onnxproof diff --json --fail-on never`, for scripts written against that name."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from onnxproof import __version__
from onnxproof.cli import diff
from onnxproof.cli.main import Parser, guarded

_PROGRAM = "onnx-graph-diff"
_EPILOG = """\
This is `onnxproof diff --json --fail-on never`: read the verdict from conclusion.code.

example:
  onnx-graph-diff model.onnx optimized.onnx --report-format all"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(_PROGRAM, diff.HELP)
    diff.configure(parser)
    parser.epilog = _EPILOG
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} (onnxproof {__version__})")
    parser.set_defaults(json=True, fail_on="never")
    return guarded(_PROGRAM, lambda: diff.run(parser.parse_args(sys.argv[1:] if argv is None else argv)), as_json=True)
