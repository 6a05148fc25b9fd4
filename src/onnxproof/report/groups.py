"""Regions that repeat, such as one fusion in twelve layers, as one entry each."""

from __future__ import annotations

from typing import NamedTuple

from onnxproof.report.document import STATUSES, Json
from onnxproof.report.text import chain


class Group(NamedTuple):
    regions: list[Json]

    @property
    def first(self) -> Json:
        return self.regions[0]

    @property
    def status(self) -> str:
        return str(self.first["status"])

    def chains(self, limit: int = 60) -> tuple[str, str]:
        return chain(self.first["left_op_chain"], limit), chain(self.first["right_op_chain"], limit)

    def title(self, limit: int = 60) -> str:
        """`12 × MatMul, Add → Gemm`"""
        left, right = self.chains(limit)
        count = f"{len(self.regions):,} × " if len(self.regions) > 1 else ""
        return f"{count}{left} → {right}"


def group_regions(regions: list[Json]) -> list[Group]:
    """Problems first, in the model's order, as the first is the likeliest cause; then rewrites; then removals."""
    groups: dict[tuple[object, ...], Group] = {}
    for region in regions:
        reason = region["proof_details"]["reason"] if region["status"] == "rejected" else ""  # No fault hides another.
        key = region["status"], tuple(region["left_op_chain"]), tuple(region["right_op_chain"]), region["rule_id"]
        groups.setdefault((*key, reason), Group([])).regions.append(region)
    return sorted(groups.values(), key=_rank)


def _rank(group: Group) -> tuple[int, ...]:
    if group.status != "proven":
        return (STATUSES.index(group.status),)
    return STATUSES.index(group.status), not group.first["right_node_ids"], -len(group.regions)
