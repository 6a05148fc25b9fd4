"""Rewrites the table in docs/operators.md from the registry. With --check, only says whether it is up to date."""

import sys
from collections import defaultdict
from pathlib import Path

from onnxproof.analysis.custom import opsets_of
from onnxproof.analysis.registry import built_in
from onnxproof.cli.ops import covered_ranges

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARK = "<!-- The rest is written by scripts/operator_table.py. -->\n"


def table():
    groups = defaultdict(list)
    for found in covered_ranges(built_in()):
        groups[found.domain, found.since, found.until, opsets_of(found)].append(found.op_type)
    rows = [f"| {key[0] or 'ai.onnx'} | {key[-1]} | {', '.join(names)} |" for key, names in sorted(groups.items())]
    return "\n".join(["", "| Domain | Opsets | Operators |", "|---|---|---|", *rows, ""])


def main():
    old = PAGE.read_text(encoding="utf-8")
    new = old[: old.index(MARK)] + MARK + table()
    if "--check" not in sys.argv[1:]:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("docs/operators.md is out of date: run python scripts/operator_table.py")


if __name__ == "__main__":
    main()
