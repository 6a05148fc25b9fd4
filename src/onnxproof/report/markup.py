"""Building HTML so that text from a model stays text, and the parts that every page shares.

A template engine would take longer to import, and to compile its templates, than a small proof takes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sized
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from onnxproof.report.text import clip

_LIST_ROOM = 40_000  # Characters for an ordinary list: some hundreds of entries, more than anyone reads on a page.
LONGEST_PASSAGE = 12_000  # Characters of a query or a formula. The certificate and the JSON report have the rest.
_SEALS = {
    "proven": "M14 25l7 7 13-15",
    "faithful": "M14 21q5-6 10 0t10 0M14 30q5-6 10 0t10 0",
    "rejected": "M16 16l16 16M32 16L16 32",
    "undecided": "M18 18a6.5 6.5 0 1 1 9 6.5c-2 1-3 2-3 4M24 35v.1",
}

_Item = TypeVar("_Item")


class Html(str):
    """Markup, which `fill` passes on as it is. Any other string is escaped."""

    __slots__ = ()


def escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace('"', "&#34;").replace("'", "&#39;")


def fill(template: str, *values: object, **named: object) -> Html:
    """`str.format`, with each text escaped and its control characters spelt out. None is nothing; a list is joined."""
    return Html(template.format(*map(_safe, values), **{name: _safe(value) for name, value in named.items()}))


def _safe(value: object) -> object:
    if isinstance(value, Html | int | float):
        return value
    if value is None:
        return ""
    if isinstance(value, list):
        return "".join([str(_safe(item)) for item in value])
    return escape(clip(value))


def each(template: str, items: Iterable[object]) -> list[Html]:
    return [fill(template, item) for item in items]


def passage(text: str, limit: int = LONGEST_PASSAGE) -> Html:
    """Text that keeps its lines, and may be longer than a name."""
    return Html("\n".join(escape(clip(line, limit)) for line in text.expandtabs().splitlines()))


def link(file_name: str) -> str:
    """The address of a file beside the page."""
    return "./" + quote(file_name, errors="surrogateescape")


def fitting(items: Iterable[_Item], room: int = _LIST_ROOM, overhead: int = 40) -> list[_Item]:
    """The first items, as many as fit `room` characters. `overhead` is for the tags around each."""
    kept = []
    for item in items:
        room -= len(escape(str(item)[:2000])) + overhead
        if room < 0:
            break
        kept.append(item)
    return kept


def the_rest(total: int, shown: int) -> Html | None:
    if total <= shown:
        return None
    return fill('<p class="faint">And {:,} more in the JSON report.</p>', total - shown)


def and_more(items: Sized, shown: int) -> Html | None:
    if len(items) <= shown:
        return None
    return fill(' <span class="faint">and {:,} more</span>', len(items) - shown)


def bullets(lines: list[str], room: int = _LIST_ROOM) -> Html:
    shown = fitting(lines, room)
    return fill("<ul>{}</ul>{}", each("<li>{}", shown), the_rest(len(lines), len(shown)))


def static(name: str) -> Html:
    return Html((Path(__file__).with_name("static") / name).read_text(encoding="utf-8"))


def verdict_header(outcome: str, heading: object, subject: Html) -> Html:
    return fill(
        '<header>\n<svg class="seal" viewBox="0 0 48 48" aria-hidden="true">'
        '<circle cx="24" cy="24" r="24"/><path d="{}"/></svg>\n'
        '<div>\n<h1>{}</h1>\n<p class="pair">{}</p>\n</div>\n</header>\n',
        _SEALS[outcome],
        heading,
        subject,
    )


_PAGE = """\
<!doctype html>
<!-- {generator}, stamp {stamp} -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
{body}</body>
</html>
"""


def page(generator: str, stamp: str, title: str, body: Html, *, style: str = "", script: Html | None = None) -> str:
    """A whole page, whose policy lets it load nothing and run no script but its own. `style` adds to report.css."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    if script:
        from binascii import b2a_base64
        from hashlib import sha256

        policy += f"; script-src 'sha256-{b2a_base64(sha256(script.encode()).digest(), newline=False).decode()}'"
        body = fill("{}<script>{}</script>\n", body, script)
    sheet = Html(static("report.css") + style)
    return str(fill(_PAGE, generator=generator, stamp=stamp, policy=Html(policy), title=title, style=sheet, body=body))
