"""Flags under which an unproven pair is proven. Each is offered only after the kernel has accepted that proof."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from onnxproof.algebra.exactness import at_run_time
from onnxproof.algebra.terms import subterms
from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import CONSTANTS_FOLD_ALIKE, MASKS_SATURATE, Claim
from onnxproof.analysis.constant_arithmetic import is_approximate
from onnxproof.analysis.masks import SATURATES_AT
from onnxproof.analysis.values import Value
from onnxproof.diagnose.narrowing import Narrowing, size_limit
from onnxproof.diagnose.serving import Decoder, find_decoder, serving_claims
from onnxproof.errors import InputError
from onnxproof.goals import limits
from onnxproof.goals.attempt import GoalAttempt, NodeRegion
from onnxproof.goals.budget import solver_like
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.dtypes import DType
from onnxproof.output.commands import claim_words, command_line
from onnxproof.refute.confirm import Counterexample
from onnxproof.refute.hints import failures_in, nodes_of, refuting_trials
from onnxproof.refute.refutation import Refutation
from onnxproof.refute.runs import GIVING_UP
from onnxproof.smt.solver import Solver


class _NotProven(Exception):
    """A sweep has met a difference, and need not go on."""


def suggestions(
    kernel: Kernel, regions: Sequence[NodeRegion], found: Refutation | None, *, unroll: bool, seconds: float
) -> tuple[str, ...]:
    """`regions` are the regions that are not proven. Whatever is not checked within `seconds` is not offered."""
    decoder = None if kernel.interface.mismatches else find_decoder(kernel)
    clock = solver_like(kernel.solver, seconds if decoder is None else max(seconds, limits.SECONDS_TO_SUGGEST_SERVING))
    proven: Claim | None = None
    with suppress(*GIVING_UP):
        served = () if decoder is None else _for_serving(kernel, decoder, regions, clock)
        for addition in chain(served, _additions(kernel, regions, found)):
            if _is_proven(kernel, addition, unroll, clock):
                proven = addition
                plainer = replace(addition, assume=tuple(text for text in addition.assume if text != MASKS_SATURATE))
                if plainer not in (addition, Claim()) and _is_proven(kernel, plainer, unroll, clock):
                    proven = plainer
                break
    return () if proven is None else (_flags(proven),)


def _for_serving(kernel: Kernel, decoder: Decoder, regions: Sequence[NodeRegion], clock: Solver) -> Iterator[Claim]:
    """These come before all others, which may leave out the empty cache or every length but 1."""
    saturate = (MASKS_SATURATE,) if _has_masks(kernel, regions) else ()
    for claim in serving_claims(kernel, decoder, solver_like(clock)):
        yield replace(claim, assume=(*claim.assume, *saturate))


def _additions(kernel: Kernel, regions: Sequence[NodeRegion], found: Refutation | None) -> Iterator[Claim]:
    """What might be added to the claim, the most useful first."""
    if kernel.interface.mismatches:
        yield from _interface_changes(kernel)
        return
    saturate = (MASKS_SATURATE,) if _has_masks(kernel, regions) else ()
    smallest = None if found is None else found.counterexample or found.suspected
    if found is not None and smallest is not None:
        # A sweep that stopped early has not reached the regions from which the least assumptions would be read.
        if saturate and kernel.next_node < len(kernel.right.graph.nodes):
            yield Claim(assume=(*Narrowing(found, regions, None, saturating=True).as_a_tokenizer_gives(), *saturate))
        yield from _without_the_difference(found, smallest, regions, saturate)
    else:
        if not kernel.context.constants_fold_alike and _has_approximations(kernel):
            yield Claim(assume=(CONSTANTS_FOLD_ALIKE,))
        if not refuting_trials(failures_in(regions)):
            if saturate:
                yield Claim(assume=saturate)
            yield from _within_int32(kernel, saturate)
            yield from _fixed_sizes(kernel, regions)
    if spared := _spared_outputs(kernel, regions):
        yield Claim(outputs=spared)


def _without_the_difference(
    found: Refutation, smallest: Counterexample, regions: Sequence[NodeRegion], saturate: tuple[str, ...]
) -> Iterator[Claim]:
    """Assumptions on the inputs under which no difference is seen; then the same with a bound on one axis."""
    for limit in dict.fromkeys([None, size_limit(found, smallest)]):
        found.runner.effort.grant(limits.WORK_TO_NARROW)
        assumed = Narrowing(found, regions, limit, saturating=bool(saturate)).assumptions()
        if assumed is None:
            continue
        texts = (*assumed, *saturate)
        if limit is None:
            if texts:
                yield Claim(assume=texts)
        elif limit[1] == 1:
            yield Claim({limit[0].label: 1}, texts)
        else:
            yield Claim(assume=(f"{limit[0].label} <= {limit[1]}", *texts))


def _within_int32(kernel: Kernel, saturate: tuple[str, ...]) -> Iterator[Claim]:
    """A size or a count that passes through int32 is the same only up to its end, which no trial reaches."""
    most = DType.INT32.limits[1]
    axes = {name for port in kernel.left.graph.inputs for name in port.shape or () if isinstance(name, str)}
    sizes = sorted(s.label for s in kernel.baseline.declared.size_symbols if s.label in axes and s.bounds[1] > most)
    values = (value for value in kernel.context.values.values() if value.dtype is DType.INT32)
    if sizes and any(part.op == "wrap" for value in values for part in subterms(value.definition)):
        yield Claim(assume=(*(f"{label} <= {most}" for label in sizes if label.isidentifier()), *saturate))


def _fixed_sizes(kernel: Kernel, regions: Sequence[NodeRegion]) -> Iterator[Claim]:
    """A batch of one. That does not help with an operator that has no encoding, or a random one."""
    if all(kernel.context.registry.find(node.node) and not node.random for node in nodes_of(kernel, *regions)):
        leading = (port.shape[0] for port in kernel.left.graph.inputs if port.shape)
        batch = [name for name in leading if isinstance(name, str) and name not in kernel.claim.dims]
        yield from (Claim({name: 1}) for name in batch[:1])


def _has_approximations(kernel: Kernel) -> bool:
    """Whether constant arithmetic on which runtimes may disagree decides something."""
    decisive = (symbol.computed for symbol in kernel.cuts.exact)
    return any(term is not None and is_approximate(at_run_time(term)) for term in decisive)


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
        if len(ours) == len(theirs):
            mapping |= zip(ours, theirs, strict=True)
    if mapping and not any("=" in name for name in mapping):
        yield Claim(mapping=mapping)
    shared = tuple(paired.outputs)
    if shared and not kernel.claim.outputs and len(shared) < max(len(left.outputs), len(right.outputs)):
        if _can_be_listed(shared):
            yield Claim(outputs=shared)


def _can_be_listed(names: Sequence[str]) -> bool:
    return all("," not in name and name == name.strip() for name in names)


def _has_masks(kernel: Kernel, regions: Sequence[NodeRegion]) -> bool:
    nodes = nodes_of(kernel, *regions)
    exits = {name for region in regions for name, _ in region.exits}
    after = (analysed for analysed in kernel.baseline.nodes if not exits.isdisjoint(analysed.node.inputs))
    unseen = kernel.baseline.nodes if kernel.next_node < len(kernel.right.graph.nodes) else ()
    attends = any(
        word in analysed.node.op_type for analysed in (*nodes, *after, *unseen) for word in ("Softmax", "Attention")
    )
    stored = (symbol for symbol in kernel.context.symbols.values() if symbol.kind == "stored" and symbol.sort == "real")
    return kernel.context.masks is None and attends and any(symbol.bounds[0] <= SATURATES_AT for symbol in stored)


def _spared_outputs(kernel: Kernel, regions: Sequence[NodeRegion]) -> tuple[str, ...]:
    """The outputs that no open region reaches. None if the user has chosen some, since the flag adds to those."""
    reached = {name for region in regions for _, name in region.exits}
    inside = {place for region in regions for place in region.right}
    for place, node in enumerate(kernel.right.graph.nodes):
        if place in inside or not reached.isdisjoint((*node.inputs, *node.captures)):
            reached.update(node.outputs)
    spared = tuple(left for left, right in kernel.interface.outputs.items() if right not in reached)
    helps = len(spared) < len(kernel.interface.outputs) and not kernel.claim.outputs
    return spared if helps and _can_be_listed(spared) else ()


def _is_proven(first: Kernel, addition: Claim, unroll: bool, clock: Solver) -> bool:
    claim = replace(
        first.claim,
        dims={**first.claim.dims, **addition.dims},
        assume=(*first.claim.assume, *addition.assume),
        mapping={**first.claim.mapping, **addition.mapping},
        outputs=(*first.claim.outputs, *addition.outputs),
    )

    def rejoin(sweep: Sweep, lost: Value) -> GoalAttempt | None:
        attempt = by_fingerprint(sweep, lost)
        if attempt is not None and attempt.accepted is None:
            raise _NotProven
        return attempt

    def stop_if_stuck(done: int, total: int) -> None:
        if sweep.attempts.has_been_stuck or sweep.not_running:
            raise _NotProven

    try:
        kernel = Kernel(first.left, first.right, claim, first.context.registry, solver_like(clock))
        if kernel.admitted:
            return False
        sweep = Sweep(kernel, rejoin, unroll=unroll)
        sweep.run(stop_if_stuck)
    except (InputError, _NotProven):
        return False
    return not kernel.open_obligations()


def _flags(claim: Claim) -> str:
    return command_line(claim_words(claim.dims, claim.assume, claim.mapping, claim.outputs))
