"""What the phases of one comparison share, and the phase that sweeps the two models."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import BLOCK_SIZES, Claim
from onnxproof.analysis.custom import LoadedEncodings
from onnxproof.kernel.interface import all_nodes
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model
from onnxproof.smt.solver import OutOfTime, Solver

if TYPE_CHECKING:
    from onnxproof.llm.route import LlmRoute

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Options:
    """How hard to try. None of it changes the claim."""

    unroll: bool
    structural: bool  # Whether an open region whose sides rejoin is `structural`, and not `unresolved`.
    suggest: bool
    deadline: float | None  # By time.monotonic(). It holds for all phases together.
    progress: Progress
    guide: LlmRoute | None = None  # Chooses the anchors, in place of fingerprints.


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
    completed: bool  # False if the time limit ended it.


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
        return self._sweep(self.claim)

    def _sweep_with_best_block_size(self) -> Swept:
        """A model in onnxruntime's NCHWc layout does not say for which block size it was made."""
        tried: list[Swept] = []
        for block_size in BLOCK_SIZES:
            try:
                swept = self._sweep(replace(self.claim, block_size=block_size))
            except NeverRuns:
                if block_size == BLOCK_SIZES[-1] and not tried:
                    raise
                continue
            if not swept.completed or not swept.sweep.kernel.open_obligations():
                return swept
            tried.append(swept)
        return max(tried, key=_progress_made)

    def _sweep(self, claim: Claim) -> Swept:
        options, solver = self.options, Solver(self.options.deadline)
        with self.stopwatch.phase("analyse"):
            options.progress("analysing", 0, 1)
            kernel = Kernel(self.left, self.right, claim, self.encodings.registry, solver)
        with self.stopwatch.phase("prove"):
            if options.guide is None:
                sweep = Sweep(kernel, by_fingerprint, unroll=options.unroll)
            else:
                sweep = options.guide.sweep(kernel, unroll=options.unroll)
            try:
                sweep.run(lambda done, total: options.progress("proving", done, total))
            except OutOfTime:
                return Swept(sweep, completed=False)
            finally:
                self.stopwatch.seconds["solver, within the other phases"] = solver.seconds
        return Swept(sweep, completed=True)


def _progress_made(swept: Swept) -> int:
    attempts = swept.sweep.goals
    proven = sum(attempt.accepted is not None for attempt in attempts)
    failed = len(attempts) - proven
    return proven - failed - len(swept.sweep.kernel.not_known_to_run)
