"""What the phases of one comparison share, and the phase that sweeps the two models."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from onnxproof.align.block_size import possible_block_sizes
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.goals.budget import Budget
from onnxproof.kernel.interface import all_nodes
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model
from onnxproof.pipeline.early_stop import EarlyStop, PlainlyWrong
from onnxproof.result import Result
from onnxproof.smt.solver import OutOfTime

if TYPE_CHECKING:
    from onnxproof.llm.route import LlmRoute
    from onnxproof.refute.refutation import Refutation

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Options:
    """How hard to try. None of it changes the claim."""

    unroll: bool
    structural: bool  # Whether an open region whose sides rejoin is `structural`, and not `unresolved`.
    suggest: bool
    locate_all: bool  # Whether the sweep goes on though the pair is plainly wrong.
    budget: Budget
    progress: Progress
    annotated: Callable[[Result], Result]  # Adds the options, the times, and what the pattern rules say.
    guide: LlmRoute | None = None  # Chooses the anchors, in place of fingerprints.
    runtime_sources: Callable[[], tuple[str | bytes, str | bytes]] | None = None  # If onnxruntime may run the models.

    @property
    def deadline(self) -> float | None:
        return self.budget.deadline


@dataclass
class Stopwatch:
    started: float = field(default_factory=time.monotonic)
    seconds: dict[str, float] = field(default_factory=dict)  # By phase.

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.monotonic() - started

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started


@dataclass(frozen=True)
class Swept:
    sweep: Sweep
    completed: bool  # False if the budget ended it.
    refutation: Refutation | None = None  # If it was stopped early, since the pair is plainly wrong.


@dataclass(frozen=True)
class Comparison:
    left: Model
    right: Model
    claim: Claim
    encodings: LoadedEncodings
    options: Options
    stopwatch: Stopwatch

    def sweep(self) -> Swept:
        """Aligns the models and proves what it can. Raises OutOfTime if they could not even be analysed."""
        registry = self.encodings.registry
        used = (registry.find(node) for model in (self.left, self.right) for node in all_nodes(model))
        if any(encoding is not None and encoding.needs_block_size for encoding in used):
            return self._sweep_with_best_block_size()
        return self._sweep(self.claim, may_stop=not self.options.locate_all)

    def _sweep_with_best_block_size(self) -> Swept:
        """A model in onnxruntime's NCHWc layout does not say for which block size it was made."""
        sizes = possible_block_sizes(self.left, self.right, self.encodings.registry)
        if len(sizes) == 1:
            return self._sweep(replace(self.claim, block_size=sizes[0]), may_stop=not self.options.locate_all)
        tried: list[Swept] = []
        for block_size in sizes:
            try:
                swept = self._sweep(replace(self.claim, block_size=block_size), may_stop=False)
            except NeverRuns:
                if block_size == sizes[-1] and not tried:
                    raise
                continue
            if not swept.completed or not swept.sweep.kernel.open_obligations():
                return swept
            tried.append(swept)
        return _most_plausible(tried)

    def _sweep(self, claim: Claim, *, may_stop: bool) -> Swept:
        options, solver = self.options, self.options.budget.solver()
        with self.stopwatch.phase("analyse"):
            options.progress("analysing", 0, 1)
            kernel = Kernel(self.left, self.right, claim, self.encodings.registry, solver)
        with self.stopwatch.phase("prove"):
            early_stop = EarlyStop(kernel, enabled=may_stop)
            if options.guide is None:
                sweep = Sweep(kernel, early_stop.rejoin, unroll=options.unroll)
            else:
                sweep = options.guide.sweep(kernel, unroll=options.unroll)

            def between_nodes(done: int, total: int) -> None:
                options.progress("proving", done, total)
                early_stop.between_nodes(sweep)

            try:
                sweep.run(between_nodes)
            except PlainlyWrong as stop:
                return Swept(sweep, completed=True, refutation=stop.refutation)
            except OutOfTime:
                return Swept(sweep, completed=False)
            finally:
                self.stopwatch.seconds["solver, within the other phases"] = solver.seconds
        return Swept(sweep, completed=True)


def _most_plausible(tried: list[Swept]) -> Swept:
    """Any pair differs under a wrong block size, so a size is preferred under which no difference is seen."""
    from onnxproof.refute.refutation import early_refutation

    ranked = sorted(tried, key=_progress_made, reverse=True)
    fewest = min(len(swept.sweep.kernel.not_known_to_run) for swept in ranked)
    with suppress(OutOfTime):
        for swept in ranked:
            sweep = swept.sweep
            if len(sweep.kernel.not_known_to_run) == fewest:
                if early_refutation(sweep.kernel, sweep.sizes, [*sweep.not_running.values(), *sweep.goals]) is None:
                    return swept
    return ranked[0]


def _progress_made(swept: Swept) -> int:
    attempts = swept.sweep.goals
    proven = sum(attempt.accepted is not None for attempt in attempts)
    failed = len(attempts) - proven
    return proven - failed - len(swept.sweep.kernel.not_known_to_run)
