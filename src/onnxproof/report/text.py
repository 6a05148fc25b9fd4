"""Text from a model, made fit to show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from onnxproof.errors import printable

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$!#]")
# Code hosts link these even when escaped: mentions, addresses, issue numbers, emoji. A code span stops that.
_SELF_LINKING = re.compile(r"@|://|www\.|#\d|\bGH-\d|:\w+:", re.IGNORECASE)
_BLOCK_OPENER = re.compile(r"^(\d*)([-+=.)])")


def clip(text: object, limit: int = 2000) -> str:
    """One line with no control character. What is too long loses its middle, since names differ at their ends."""
    line = str(text)
    if not line.isprintable():
        line = printable(line)
    if len(line) <= limit:
        return line
    tail = (limit - 1) // 3
    return f"{line[: limit - 1 - tail]}…{line[len(line) - tail :]}"


def sentence(clause: str) -> str:
    """With a capital, unless it may start with a name."""
    starts_plainly = re.match(r"(the|they|an?|no|it|its|on|at|every) ", clause)
    first = clause[:1].upper() if starts_plainly else clause[:1]
    return f"{first}{clause[1:].removesuffix('.')}."


def markdown(text: object, limit: int = 600) -> str:
    """Prose that renders as exactly these characters, also in a table cell."""
    words = [
        code(word, in_table=True) if _SELF_LINKING.search(word) else _MARKDOWN_SIGNS.sub(r"\\\g<0>", word)
        for word in clip(text, limit).split()
    ]
    return _BLOCK_OPENER.sub(r"\1\\\2", " ".join(words))


def code(text: object, limit: int = 600, *, in_table: bool = False) -> str:
    """A Markdown code span that its content cannot close."""
    line = clip(text, limit) or " "
    if in_table:
        line = line.replace("|", "¦")  # Renderers disagree on an escaped bar in a code span.
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def short_operator(operator: str) -> str:
    return operator.removeprefix("com.microsoft.")


def chain(operators: Sequence[str], limit: int = 60) -> str:
    """`MatMul, Add`. A long chain keeps its two ends and says how long it is."""
    runs = [(clip(short_operator(name), 40), len(list(run))) for name, run in groupby(operators)]
    names = [name if count == 1 else f"{name}×{count}" for name, count in runs]
    text = ", ".join(names)
    if len(text) <= limit or len(names) < 3:
        return text or "nothing"
    ending = f", …, {names[-1]} ({len(operators):,} nodes)"
    start = names[0]
    for name in names[1:-2]:
        if len(start) + len(name) + 2 + len(ending) > limit:
            break
        start += f", {name}"
    return start + ending


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    return "[…]" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
