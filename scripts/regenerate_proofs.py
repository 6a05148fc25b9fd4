"""Proves each rewrite in proofs/ again, and stores its certificate or its counterexample beside it.

Run it after a change to the queries: python scripts/regenerate_proofs.py
"""

from __future__ import annotations

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from onnxproof.cli.main import main
from onnxproof.model.files import write_atomic

PROOFS = Path(__file__).resolve().parents[1] / "proofs"


def rule(*words: object) -> dict[str, Any]:
    with redirect_stdout(io.StringIO()) as printed:
        main(["rule", "--json", "--no-unroll", *map(str, words)])
    return json.loads(printed.getvalue())


def regenerate() -> list[str]:
    """What could not be regenerated."""
    failures = []
    for file in sorted(PROOFS.glob("rewrites/*.onnxtxt")):
        summary = rule(file, "--certificate", file.with_suffix(".certificate"))
        if not summary.get("certificate"):
            failures.append(f"{file.name} is not proven: {summary.get('conclusion') or summary}")
    for file in sorted(PROOFS.glob("wrong/*.onnxtxt")):
        summary = rule(file)
        if found := summary.get("counterexample"):
            stored = {"schema_version": summary["schema_version"], **found}
            write_atomic(file.with_suffix(".counterexample.json"), f"{json.dumps(stored)}\n".encode())
        else:
            failures.append(f"{file.name} has no counterexample: {summary.get('conclusion') or summary}")
    return failures


if __name__ == "__main__":
    sys.exit("\n".join(regenerate()) or 0)
