"""Rewrites the tables in docs/limits.md from goals/limits.py. With --check, only says whether they are up to date."""

import ast
import re
import sys
from itertools import pairwise
from pathlib import Path

from onnxproof.goals import limits

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
MARK = "<!-- The rest is written by scripts/limits_table.py. -->\n"


def rows(source):
    """The line number and the table row of each limit."""
    for statement, following in pairwise([*ast.parse(source).body, None]):
        if isinstance(statement, ast.Assign):
            name = statement.targets[0].id
            text = following.value.value if isinstance(following, ast.Expr) else ""
            paragraphs = [" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n")]
            if len(paragraphs) != 2:
                sys.exit(f"{name} needs a docstring of two paragraphs: what it bounds, and why it has its value")
            yield statement.lineno, f"| `{name}` | {written(getattr(limits, name))} | {' | '.join(paragraphs)} |"


def written(value):
    if isinstance(value, tuple):
        return "; ".join(map(written, value))
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def tables():
    source = Path(limits.__file__).read_text(encoding="utf-8")
    lines = enumerate(source.splitlines(), 1)
    headings = [(number, found[1]) for number, line in lines if (found := re.fullmatch("# == (.+) ==", line))]
    listed, text = list(rows(source)), []
    for (start, title), (end, _) in pairwise([*headings, (sys.maxsize, "")]):
        if own := [row for number, row in listed if start < number < end]:
            text += ["", f"## {title}", "", "| Limit | Value | What it bounds | Why |", "|---|---|---|---|", *own]
    return "\n".join([*text, ""])


def main():
    old = PAGE.read_text(encoding="utf-8")
    new = old[: old.index(MARK)] + MARK + tables()
    if "--check" not in sys.argv[1:]:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("docs/limits.md is out of date: run python scripts/limits_table.py")


if __name__ == "__main__":
    main()
