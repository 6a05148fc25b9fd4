"""What a validator finds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from onnxproof.errors import quote


@dataclass(frozen=True)
class Discrepancy:
    kind: str
    message: str
    nodes: tuple[str, ...] = ()  # The ids of the nodes that it is about.


def listed(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more if names else "nothing"
