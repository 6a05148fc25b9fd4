"""Runs the left model, and tells which inputs lie within the claim. It may be used in the middle of a sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array
from onnxproof.algebra.scope import Condition
from onnxproof.algebra.terms import FALSE, Symbol, Term
from onnxproof.analysis.branches import whole_of
from onnxproof.analysis.execution import Execution, Unknowable
from onnxproof.analysis.values import Value, tensors_of
from onnxproof.goals import limits
from onnxproof.goals.effort import Effort
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.validity import misfits
from onnxproof.refute.perturbation import is_narrow
from onnxproof.refute.runs import Feeds, Reading, Run, Trial, rests_on_approximation


class ReferenceRunner:
    """With `narrow_types`, the rounding of a type such as float16 is noise, and not the difference that is sought."""

    def __init__(self, kernel: Kernel, effort: Effort, *, narrow_types: bool = True) -> None:
        self.kernel, self.effort, self.narrow_types = kernel, effort, narrow_types
        self.context = kernel.context
        self.skipped_casts: Mapping[Symbol, Term] = {}
        self.earlier: Sequence[Run] = ()  # Those that refuted a goal. Their left values need not be computed again.
        nodes = dict.fromkeys(kernel.baseline.nodes)
        # Nothing says when these run.
        self.unchecked = [one for one in nodes if not one.encoded or any(map(_is_a_disclaimer, one.conditions))]
        # A node that onnxruntime refuses on loading. One that only lacks a kernel may be meant for another provider.
        refused = misfits(whole_of(kernel.left.graph)).items()
        self.misfit = next(
            (one for one, at in refused if at and (one.changes_values or (one.is_certain and not one.is_about_cpu))),
            None,
        )
        stored = sum(prod(weight.shape) for weight in kernel.left.graph.constants.values())
        self.is_large = stored > limits.LARGE_MODEL
        conditions = dict.fromkeys((*kernel.baseline.givens, *(c for analysed in nodes for c in analysed.conditions)))
        conditions = {condition: None for condition in conditions if not _is_a_disclaimer(condition)}
        axes = kernel.baseline.declared.size_symbols
        self._on_sizes = [c for c in conditions if _reads_only(c, axes)]
        self._on_data = [c for c in conditions if not _reads_only(c, axes)]
        self._on_sizes += [Condition((), h, "") for h in kernel.context.sizes.hypotheses if h.symbols <= axes]
        loops = (loop for analysed in nodes for loop in analysed.recurrences)
        self._endless_loops = [loop for loop in loops if loop.limit is None and not loop.origin.loops]
        self._sizes_fit: dict[tuple[tuple[int, ...], ...], bool] = {}
        self._about: dict[Value, list[Condition]] = {}
        self._determined = [value for value in kernel.baseline.inputs.values() if value.definition]

    @property
    def has_narrow_noise(self) -> bool:
        return self.narrow_types and self._has_narrow_values

    @cached_property
    def _has_narrow_values(self) -> bool:
        given = (weight.dtype for weight in self.kernel.right.graph.constants.values())
        return any(map(is_narrow, {*given, *(value.dtype for value in self.context.values.values())}))

    def run(self, trial: Trial) -> Run:
        run = Run(self.kernel, self.context, self.effort, trial, Reading(redefined=self.skipped_casts))
        earlier = self.earlier_run(trial)
        if earlier is not None and not self.skipped_casts:
            run.keep_only(earlier, lambda symbol: symbol.side in ("left", None) or symbol in run.arrays)
        return run

    def as_assumed(self, feeds: Feeds) -> Feeds:
        """The inputs, with each that an assumption determines set to what the sizes make it."""
        if not self._determined:
            return feeds
        execution = Execution(self.context)
        execution.feed(self.kernel.baseline, feeds)
        return {**feeds, **{value.name: execution.value(value) for value in self._determined}}

    def earlier_run(self, trial: Trial) -> Run | None:
        if trial.injected or trial.draw is not None:
            return None
        return next((run for run in self.earlier if _is_same_input(trial, run.trial)), None)

    def left_runs(self, run: Run) -> bool | None:
        """Whether the assumptions hold and the left model runs. None if that hangs on an opaque operator."""
        shapes = tuple(array.shape for array in run.trial.feeds.values())
        if shapes not in self._sizes_fit:
            self._sizes_fit[shapes] = all(map(run.holds, self._on_sizes))
        if not self._sizes_fit[shapes]:
            return False
        # No condition speaks of a determined input, and a run does not read it.
        assumed = self.as_assumed(run.trial.feeds)
        if not all(np.array_equal(assumed[value.name], run.trial.feeds[value.name]) for value in self._determined):
            return False
        # A run reads only the length of each row of such a mask, and takes it to be at least 1.
        narrowed = self.kernel.baseline.declared.assumptions.inputs
        if not all(_is_right_padded(run.trial.feeds[name]) for name, of in narrowed.items() if of.right_padded):
            return False
        is_known = not self.unchecked and self.misfit is None
        for condition in self._on_data:
            try:
                if not run.holds(condition):
                    return False
            except Unknowable:
                is_known = False
        try:
            for loop in self._endless_loops:
                if run.scalar(loop.guard):
                    run.scalar(loop.rounds)  # Raises TooLarge unless it ends.
        except Unknowable:
            is_known = False
        return True if is_known else None

    def left_may_run(self, run: Run) -> bool:
        """An opaque operator is taken to accept an ordinary input, and no other. That is a guess, and no evidence."""
        runs = self.left_runs(run)
        return run.trial.generic if runs is None else runs

    def accepts(self, run: Run, subject: Value) -> bool:
        """Whether the left model's conditions on one integer input hold, as far as no float or other input is read."""
        if subject not in self._about:
            reached = set(subject.symbols)
            for value in tensors_of(value for analysed in self.kernel.baseline.nodes for value in analysed.outputs):
                read = _values_read(value.definition)
                if read and read <= reached and value.dtype is not None and not value.dtype.is_float:
                    reached.update(value.symbols)
            reads = ((condition, _values_read([condition.claim])) for condition in self._on_data)
            self._about[subject] = [condition for condition, read in reads if read and read <= reached]
        return all(map(run.holds, self._about[subject]))


def _is_a_disclaimer(condition: Condition) -> bool:
    """It never holds, and the node may run all the same."""
    return condition.claim is FALSE and not condition.necessary


def _values_read(terms: Sequence[Term]) -> set[Symbol]:
    return {symbol for term in terms for symbol in term.symbols if symbol.kind == "value"}


def _reads_only(condition: Condition, axes: set[Symbol]) -> bool:
    """Whether the sizes of the inputs settle it, in every runtime."""
    terms = (condition.claim, *condition.variables)
    return all(term.symbols <= axes and not rests_on_approximation(term) for term in terms)


def _is_same_input(a: Trial, b: Trial) -> bool:
    if a.focus != b.focus:
        return False
    return all(array is b.feeds[name] or np.array_equal(array, b.feeds[name]) for name, array in a.feeds.items())


def _is_right_padded(mask: Array) -> bool:
    lengths = np.maximum(np.count_nonzero(mask, axis=-1, keepdims=True), 1)
    return bool(np.array_equal(mask, np.arange(mask.shape[-1]) < lengths))
