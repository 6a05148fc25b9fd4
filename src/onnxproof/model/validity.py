"""Finds what keeps the right model from loading or running, and does not keep the left.

An encoding states one meaning for a range of opsets and types, and a matched node is never run through its encoding.
So this is checked apart, over the whole model, by the rules in `runtime`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnxproof.errors import quote
from onnxproof.model.graph import Graph
from onnxproof.model.runtime.facts import Misfit
from onnxproof.model.runtime.resolve import resolve


def misfits(graph: Graph) -> Mapping[Misfit, Sequence[str]]:
    """Each mistake, with the ids of the nodes that make it."""
    return resolve(graph).misfits


def new_misfits(left: Graph, right: Graph) -> list[Misfit]:
    """The mistakes that only the right model makes, and those that change what the left computes.

    If the left model does not load either, the pair is meant for another runtime, and no mistake is certain to matter.
    If it needs another provider than the CPU, the right model may need one too.
    """
    inherited = misfits(left)
    needs_provider = any(misfit.lacks_kernel for misfit in inherited)
    left_loads = not needs_provider and not any(misfit.is_certain for misfit in inherited)
    found = [
        Misfit(f"the left model may not run as written at {quote(nodes[0])}: {misfit.text}", is_certain=False)
        for misfit, nodes in inherited.items()
        if misfit.changes_values
    ]
    for misfit, nodes in misfits(right).items():
        if misfit not in inherited and not (needs_provider and misfit.is_about_cpu):
            state = "is invalid" if misfit.is_standard else "fails" if misfit.is_certain else "may fail"
            where = f" at {quote(nodes[0])}" if nodes else ""
            found.append(Misfit(f"the right model {state}{where}: {misfit.text}", misfit.is_certain and left_loads))
    return found
