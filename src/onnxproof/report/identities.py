"""The identity of a group of regions in Markdown, with its side conditions and its queries."""

from __future__ import annotations

from onnxproof.report.groups import Group
from onnxproof.report.markup import link
from onnxproof.report.text import code, markdown

# How many of each a group shows, so that a dozen groups fit one section of a comment.
_IDENTITIES, _CONDITIONS, _QUERIES = 2, 3, 4
_HEADINGS = {"proven": "Identity", "rejected": "Does not hold"}


def identity_entry(group: Group, certificate: str | None) -> str:
    """A list item on the group's first region. `certificate` is the folder beside the report that holds the queries."""
    details = group.first["proof_details"]
    if not (details["identities"] or details["queries"]):
        return ""
    heading = _HEADINGS.get(group.status, "To be shown")
    lines = [f"{heading}: {code(text, 400)}" for text in details["identities"][:_IDENTITIES]]
    lines += [f"Side condition: {code(text, 160)}" for text in details["side_conditions"][:_CONDITIONS]]
    for rounding in details["roundings"][:_CONDITIONS]:
        lines.append(f"Rounding: {code(rounding['constant'], 60)} stands for {code(rounding['expression'], 160)}")
    if names := details["queries"]:
        shown = [_query(name, certificate) for name in names[:_QUERIES]]
        more = f" and {len(names) - _QUERIES:,} more" if len(names) > _QUERIES else ""
        lines.append(f"Queries: {', '.join(shown)}{more}")
    elif reason := details.get("without_query"):
        lines.append(f"No query: {markdown(reason)}.")
    return "\n  - ".join([f"- Region {group.first['index']}, {code(group.title())}", *lines])


def _query(name: str, certificate: str | None) -> str:
    return f"[{name[:8]}]({link(f'{certificate}/{name}')})" if certificate else code(name)
