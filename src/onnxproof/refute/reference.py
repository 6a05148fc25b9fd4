"""Which inputs lie within the claim. Nothing here changes the kernel, so it may be used while a proof is sought."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from onnxproof.algebra.scope import Condition
from onnxproof.analysis.execution import Unknowable
from onnxproof.analysis.values import Value
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.refute.runs import Perturbation, Run, Trial

_LARGE = 8_000_000  # Stored numbers, above which each pass over the weights counts.


class ReferenceRunner:
    """With `narrow_types`, the rounding of a type such as float16 is noise, and not the difference that is sought."""

    def __init__(self, kernel: Kernel, budget: Effort, *, narrow_types: bool = True) -> None:
        self.kernel, self.budget, self.narrow_types = kernel, budget, narrow_types
        self.context = kernel.context
        left_steps = dict.fromkeys(kernel.baseline.nodes)
        self.unchecked = [step for step in left_steps if not step.encoded]  # Nothing says when these run.
        conditions = (*kernel.baseline.givens, *(c for step in left_steps for c in step.conditions))
        self._left_conditions = list(dict.fromkeys(conditions))
        self.is_large = sum(prod(weight.shape) for weight in kernel.left.graph.constants.values()) > _LARGE
        self.earlier: Sequence[Run] = ()  # Those that refuted a goal. Their left values need not be computed again.
        self._about: dict[Value, list[Condition]] = {}

    @property
    def has_narrow_noise(self) -> bool:
        types = {value.dtype for value in self.context.values.values()}
        return self.narrow_types and any(dtype and dtype.is_float and dtype.precision < 24 for dtype in types)

    def run(self, trial: Trial, shake: Perturbation | None = None) -> Run:
        run = Run(self.kernel, self.budget, trial, shake, context=self.context)
        earlier = self.earlier_run(trial) if shake is None else None
        if earlier is not None:
            run.arrays |= {symbol: array for symbol, array in earlier.arrays.items() if symbol.side == "left"}
            run.divided_by_zero = earlier.divided_by_zero
        return run

    def earlier_run(self, trial: Trial) -> Run | None:
        for run in self.earlier if not trial.injected and trial.draw is None else ():
            if all(np.array_equal(array, run.trial.feeds[name]) for name, array in trial.feeds.items()):
                return run
        return None

    def left_runs(self, run: Run) -> bool:
        """Whether the assumptions and the left model's run conditions hold.

        What hangs on an opaque operator is taken to hold of an ordinary input, and of no other.
        """
        ordinary = run.trial.generic
        hypotheses = (Condition((), claim, "") for claim in self.kernel.context.sizes.hypotheses)
        for condition in (*hypotheses, *self._left_conditions):
            try:
                if not run.holds(condition):
                    return False
            except Unknowable:
                if not ordinary:
                    return False
        return ordinary or not self.unchecked

    def accepts(self, run: Run, subject: Value) -> bool:
        """Whether the left model's conditions on one integer input hold, as far as no float or other input is read."""
        if subject not in self._about:
            reached = set(subject.symbols)
            for value in (value for step in self.kernel.baseline.nodes for value in step.outputs if value):
                read = {symbol for part in value.definition for symbol in part.symbols if symbol.kind == "value"}
                if read and read <= reached and len(value.definition) == 1:
                    reached.update(value.symbols)
            reads = ((c, {s for s in c.claim.symbols if s.kind == "value"}) for c in self._left_conditions)
            self._about[subject] = [condition for condition, read in reads if read and read <= reached]
        return all(map(run.holds, self._about[subject]))
