"""Proves each rewrite in proofs/ again, and stores its certificate or its counterexample beside it.

It also counts the trusted code for docs/auditing.md. Run it after a change to the queries:
python scripts/regenerate_proofs.py
"""

from __future__ import annotations

import io
import json
import math
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from onnxproof.cli.main import main
from onnxproof.model.rewrite_file import read_rewrites

ROOT = Path(__file__).resolve().parents[1]
PROOFS = ROOT / "proofs"


def rule(*words: object) -> dict[str, Any]:
    with redirect_stdout(io.StringIO()) as printed:
        main(["rule", "--json", "--no-unroll", *map(str, words)])
    return json.loads(printed.getvalue())


def any_input(file: Path) -> dict[str, Any]:
    """The counterexample of a rewrite whose result does not even load. Its inputs have fixed sizes."""
    inputs = {
        port.name: {"type": port.dtype.label, "shape": port.shape, "values": [0] * math.prod(port.shape)}
        for port in read_rewrites(file)[0].left.graph.inputs
    }
    return {"scope": "model", "inputs": inputs}


def regenerate() -> list[str]:
    """What could not be regenerated."""
    failures = []
    for file in sorted([*PROOFS.glob("rewrites/*.onnxtxt"), *PROOFS.glob("families/*.onnxtxt")]):
        summary = rule(file, "--certificate", file.with_suffix(".certificate"))
        if not summary.get("certificate"):
            failures.append(f"{file.name} is not proven: {summary.get('conclusion') or summary}")
    for file in sorted([*PROOFS.glob("wrong/*.onnxtxt"), *PROOFS.glob("optimizer-bugs/*.onnxtxt")]):
        summary = rule(file)
        found = summary.get("counterexample")
        if not found and summary.get("conclusion", {}).get("code") == "rejected":
            found = any_input(file)
        if found:
            stored = {"schema_version": summary["schema_version"], **found}
            file.with_suffix(".counterexample.json").write_bytes(f"{json.dumps(stored)}\n".encode())
        else:
            failures.append(f"{file.name} has no counterexample: {summary.get('conclusion') or summary}")
    return failures


def count_trusted_code() -> None:
    """Fills in each row of the page that ends with file patterns and a number."""
    page, package = ROOT / "docs" / "auditing.md", ROOT / "src" / "onnxproof"

    def counted(row: re.Match[str]) -> str:
        files = [file for pattern in re.findall(r"`(\S+\.py)`", row[1]) for file in package.glob(pattern)]
        lines = sum(file.read_bytes().count(b"\n") for file in files)
        return f"{row[1]}{lines:,} |"

    page.write_bytes(re.sub(r"(?m)(\| `\S+\.py`[^|]* \| )[\d,]+ \|$", counted, page.read_text("utf-8")).encode())


if __name__ == "__main__":
    count_trusted_code()
    sys.exit("\n".join(regenerate()) or 0)
