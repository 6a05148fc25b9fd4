"""Flags under which an unproven pair is proven. Each is offered only after the kernel has accepted that proof."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import MASKS_SATURATE, Claim
from onnxproof.analysis.masks import SATURATES_AT
from onnxproof.analysis.values import Value
from onnxproof.diagnose.narrowing import Narrowing, size_limit
from onnxproof.errors import InputError
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.kernel.kernel import Kernel
from onnxproof.output.commands import claim_words, command_line
from onnxproof.refute.hints import refuting_trials, steps_of
from onnxproof.refute.refutation import GIVING_UP, Refutation
from onnxproof.smt.solver import Solver

_WORK_TO_NARROW = 600_000


class _NotProven(Exception):
    """A sweep has met a difference, and need not go on."""


def suggestions(
    kernel: Kernel, groups: Sequence[NodeRegion], found: Refutation | None, *, unroll: bool, seconds: float
) -> tuple[str, ...]:
    """`groups` are the regions that are not proven. Whatever is not checked within `seconds` is not offered."""
    deadline = min(time.monotonic() + seconds, kernel.solver.deadline or float("inf"))
    proven: Claim | None = None
    with suppress(*GIVING_UP):
        for addition in _additions(kernel, groups, found):
            if _is_proven(kernel, addition, unroll, deadline):
                proven = addition
                plainer = replace(addition, assume=tuple(text for text in addition.assume if text != MASKS_SATURATE))
                if plainer not in (addition, Claim()) and _is_proven(kernel, plainer, unroll, deadline):
                    proven = plainer
                break
    return () if proven is None else (_flags(proven),)


def _additions(kernel: Kernel, groups: Sequence[NodeRegion], found: Refutation | None) -> Iterator[Claim]:
    if kernel.interface.mismatches:
        yield from _interface_changes(kernel)
        return
    saturate = (MASKS_SATURATE,) * _has_masks(kernel, groups)
    if found is not None and found.finding is not None:
        limit = size_limit(found)
        for tried in dict.fromkeys([None, limit]):
            found.pair.budget.grant(_WORK_TO_NARROW)
            assumed = Narrowing(found, groups, tried, saturating=bool(saturate)).assumptions()
            if assumed is not None and tried is not None:
                fixes = tried[1] == 1
                sizes = () if fixes else (f"{tried[0].label} <= {tried[1]}",)
                yield Claim({tried[0].label: 1} if fixes else {}, (*sizes, *assumed, *saturate))
            elif assumed is not None and (assumed or saturate):
                yield Claim(assume=(*assumed, *saturate))
    elif not refuting_trials(outcome for group in groups for outcome in group.failures):
        yield from [Claim(assume=saturate)] * bool(saturate)
        steps = (step for group in groups for side in steps_of(kernel, group) for step in side)
        if all(kernel.context.registry.find(step.node) and not step.random for step in steps):
            leading = (port.shape[0] for port in kernel.left.graph.inputs if port.shape)
            batch = [name for name in leading if isinstance(name, str) and name not in kernel.claim.dims]
            yield from (Claim({name: 1}) for name in batch[:1])
    if spared := _spared_outputs(kernel, groups):
        yield Claim(outputs=spared)


def _interface_changes(kernel: Kernel) -> Iterator[Claim]:
    """Renamings, where as many names are left over on each side; and leaving out outputs that one side lacks."""
    left, right, paired = kernel.left.graph, kernel.right.graph, kernel.interface
    mapping: dict[str, str] = {}
    for ours, theirs in (
        (
            [port.name for port in left.inputs if port.name not in (*paired.inputs.values(), *left.defaults)],
            [port.name for port in right.inputs if port.name not in (*paired.inputs, *right.defaults)],
        ),
        (
            [port.name for port in left.outputs if port.name not in paired.outputs and not kernel.claim.outputs],
            [port.name for port in right.outputs if port.name not in paired.outputs.values()],
        ),
    ):
        mapping |= zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ()
    if mapping and not any("=" in name for name in mapping):
        yield Claim(mapping=mapping)
    shared = tuple(paired.outputs)
    if shared and not kernel.claim.outputs and len(shared) < max(len(left.outputs), len(right.outputs)):
        yield from [Claim(outputs=shared)] * _can_be_listed(shared)


def _can_be_listed(names: Sequence[str]) -> bool:
    return all("," not in name and name == name.strip() for name in names)


def _has_masks(kernel: Kernel, groups: Sequence[NodeRegion]) -> bool:
    steps = (step for group in groups for side in steps_of(kernel, group) for step in side)
    exits = {name for group in groups for name, _ in group.exits}
    after = (step for step in kernel.baseline.nodes if not exits.isdisjoint(step.node.inputs))
    attends = any(word in step.node.op_type for step in (*steps, *after) for word in ("Softmax", "Attention"))
    stored = (symbol for symbol in kernel.context.symbols.values() if symbol.kind == "stored" and symbol.sort == "real")
    return kernel.context.masks is None and attends and any(symbol.bounds[0] <= SATURATES_AT for symbol in stored)


def _spared_outputs(kernel: Kernel, groups: Sequence[NodeRegion]) -> tuple[str, ...]:
    """The outputs that no open region reaches. None if the user has chosen some, since the flag adds to those."""
    reached = {name for group in groups for _, name in group.exits}
    inside = {place for group in groups for place in group.right}
    for place, node in enumerate(kernel.right.graph.nodes):
        if place in inside or not reached.isdisjoint((*node.inputs, *node.captures)):
            reached.update(node.outputs)
    spared = tuple(left for left, right in kernel.interface.outputs.items() if right not in reached)
    helps = len(spared) < len(kernel.interface.outputs) and not kernel.claim.outputs
    return spared if helps and _can_be_listed(spared) else ()


def _is_proven(first: Kernel, addition: Claim, unroll: bool, deadline: float) -> bool:
    claim = replace(
        first.claim,
        dims={**first.claim.dims, **addition.dims},
        assume=(*first.claim.assume, *addition.assume),
        mapping={**first.claim.mapping, **addition.mapping},
        outputs=(*first.claim.outputs, *addition.outputs),
    )

    def rejoin(sweep: Sweep, lost: Value) -> GoalAttempt | None:
        outcome = by_fingerprint(sweep, lost)
        if outcome is not None and outcome.accepted is None:
            raise _NotProven
        return outcome

    def stop_if_stuck(done: int, total: int) -> None:
        if sweep.attempts.has_been_stuck:
            raise _NotProven

    try:
        kernel = Kernel(first.left, first.right, claim, first.context.registry, Solver(deadline))
        if kernel.admitted:
            return False
        sweep = Sweep(kernel, rejoin, unroll=unroll)
        sweep.run(stop_if_stuck)
    except (InputError, _NotProven):
        return False
    return not kernel.open_obligations()


def _flags(claim: Claim) -> str:
    return command_line(claim_words(claim.dims, claim.assume, claim.mapping, claim.outputs))
