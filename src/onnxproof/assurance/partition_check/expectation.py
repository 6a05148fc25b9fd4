"""What the plan demands of each node of the model."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from onnxproof.assurance.discrepancy import listed
from onnxproof.assurance.plan import Partition, Plan
from onnxproof.errors import quote


@dataclass(frozen=True)
class Demand:
    home: Partition
    redundant: bool


def demands(plan: Plan, ids: Collection[str]) -> dict[str, Demand]:
    """By node id. Raises InputError for a plan that does not fit the model."""
    named = {
        partition: {pattern: _expression(pattern, ids) for pattern in (*partition.nodes, *partition.redundant)}
        for partition in plan.partitions
    }

    def fits(id: str, partition: Partition, patterns: Iterable[str]) -> bool:
        return any(named[partition][pattern].fullmatch(id) for pattern in patterns)

    found = {}
    for id in ids:
        homes = [p for p in plan.partitions if fits(id, p, p.nodes)] or [p for p in plan.partitions if p.rest]
        if not homes:
            raise plan.error(f"leaves out the node {quote(id)}")
        if len(homes) > 1:
            raise plan.error(f"the node {quote(id)} is claimed twice: by {listed(home.name for home in homes)}")
        found[id] = Demand(homes[0], fits(id, homes[0], homes[0].redundant))
    for partition in plan.partitions:
        own = [id for id in ids if found[id].home is partition]
        for pattern in named[partition]:
            if not any(fits(id, partition, [pattern]) for id in own):
                raise plan.error(f"partition {quote(partition.name)}: {quote(pattern)} matches no node of it")
        if not own:
            raise plan.error(f"partition {quote(partition.name)} matches no node")
    return found


def _expression(pattern: str, ids: Collection[str]) -> re.Pattern[str]:
    return re.compile(re.escape(pattern) if pattern in ids else fnmatch.translate(pattern))
