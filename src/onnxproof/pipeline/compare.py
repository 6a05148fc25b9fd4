"""`compare`: two models in, a Result out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from onnxproof.algebra.lifetime import exclusive
from onnxproof.align.rejoin import by_fingerprint
from onnxproof.align.sweep import Sweep
from onnxproof.analysis.assumptions import BLOCK_SIZES, Claim
from onnxproof.analysis.custom import LoadedEncodings, load_registry
from onnxproof.errors import InputError
from onnxproof.files import as_tuple
from onnxproof.kernel.interface import all_nodes
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.vacuity import NeverRuns
from onnxproof.model.graph import Model
from onnxproof.model.load import load_model
from onnxproof.pipeline.conclude import Advice, out_of_time, result_of
from onnxproof.result import Result
from onnxproof.rules import Rule
from onnxproof.rules.cross_check import all_rules, cross_checked
from onnxproof.smt.process import Z3
from onnxproof.smt.solver import OutOfTime, Solver

if TYPE_CHECKING:
    import onnx

    from onnxproof.llm import LlmSettings
    from onnxproof.llm.route import LlmRoute

Progress = Callable[[str, int, int], None]
METHODS = ("fingerprint", "llm", "llm-agent")
_SECONDS_TO_SUGGEST = 15  # Or twice what the comparison took, if that is more.


@dataclass
class Comparison:
    """Two loaded models, and how hard to try."""

    left: Model
    right: Model
    encodings: LoadedEncodings
    unroll: bool
    deadline: float | None
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)
    guide: LlmRoute | None = None  # Chooses the anchors, in place of fingerprints.

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - started

    def sweep(self, claim: Claim) -> tuple[Sweep, bool]:
        """The sweep that got furthest, and whether it was completed. Raises OutOfTime if none could start."""
        registry = self.encodings.registry
        found = (registry.find(node) for model in (self.left, self.right) for node in all_nodes(model))
        is_blocked = any(encoding is not None and encoding.needs_block_size for encoding in found)
        sweeps = []
        for block_size in BLOCK_SIZES if is_blocked else (claim.block_size,):
            try:
                sweeps.append(self._sweep(replace(claim, block_size=block_size)))
            except NeverRuns:
                if not is_blocked or (block_size == BLOCK_SIZES[-1] and not sweeps):
                    raise
                continue
            if not sweeps[-1][1] or not sweeps[-1][0].kernel.open_obligations():
                return sweeps[-1]
        return max(sweeps, key=lambda found: _merit(found[0]))

    def _sweep(self, claim: Claim) -> tuple[Sweep, bool]:
        solver = Solver(self.deadline)
        with self.phase("analyse"):
            self.progress("analysing", 0, 1)
            kernel = Kernel(self.left, self.right, claim, self.encodings.registry, solver)
        with self.phase("prove"):
            if self.guide is None:
                sweep = Sweep(kernel, by_fingerprint, unroll=self.unroll)
            else:
                sweep = self.guide.sweep(kernel, unroll=self.unroll)
            try:
                sweep.run(lambda done, total: self.progress("proving", done, total))
            except OutOfTime:
                return sweep, False
            finally:
                self.seconds["solver, within the other phases"] = solver.seconds
        return sweep, True


def _merit(sweep: Sweep) -> int:
    proven = sum(outcome.accepted is not None for outcome in sweep.outcomes)
    return 2 * proven - len(sweep.outcomes) - len(sweep.kernel.not_known_to_run)


def compare(
    left: str | os.PathLike[str] | onnx.ModelProto,
    right: str | os.PathLike[str] | onnx.ModelProto,
    *,
    method: str = "fingerprint",
    dims: Mapping[str, int] | None = None,
    assume: Sequence[str] = (),
    mapping: Mapping[str, str] | None = None,
    outputs: Sequence[str] = (),
    encodings: Sequence[str | os.PathLike[str]] = (),
    unroll: bool = True,
    time_limit: float | None = None,
    jobs: int | None = None,
    reject_structural_unknown: bool = False,
    suggest: bool = True,
    rules: Sequence[Rule] = (),
    llm: LlmSettings | None = None,
    progress: Progress | None = None,
) -> Result:
    """Proves that `right` computes what `left` does, for all inputs and sizes, or says why not.

    The arguments are left unchanged, and no file is written. Raises InputError for an unusable model or option.
    """
    started = time.monotonic()
    if method not in METHODS:
        raise InputError(f"no such method: {method!r}; there are {', '.join(METHODS)}")
    encodings = as_tuple(encodings)
    assumed = (assume,) if isinstance(assume, str) else tuple(assume)
    compared = (outputs,) if isinstance(outputs, str) else tuple(outputs or ())
    claim = Claim(dict(dims or {}), assumed, dict(mapping or {}), compared)
    configuration = {
        "dims": dict(claim.dims),
        "assume": list(claim.assume),
        "mapping": dict(claim.mapping),
        "outputs": list(claim.outputs),
        "encodings": [os.fspath(path) for path in encodings],
        "unroll": unroll,
        "time_limit": time_limit,
        "reject_structural_unknown": reject_structural_unknown,
    }
    deadline = None if time_limit is None else started + time_limit
    route = _llm_route(method, llm, deadline)
    pattern_rules = all_rules(rules)
    Z3.start()
    models = [load_model(source) for source in (left, right)]
    for model in models if jobs != 1 else ():
        model.prefetch()
    comparison = Comparison(models[0], models[1], load_registry(encodings), unroll, deadline, progress or _quietly)
    comparison.guide = None if method == "fingerprint" else route
    comparison.seconds["load"] = time.monotonic() - started
    with exclusive():
        try:
            sweep, completed = comparison.sweep(claim)
        except OutOfTime:
            result = out_of_time(*models)
        else:
            with comparison.phase("conclude"):
                seconds = max(_SECONDS_TO_SUGGEST, 2 * (time.monotonic() - started))
                result = result_of(
                    sweep,
                    comparison.encodings,
                    completed=completed,
                    structural=not reject_structural_unknown,
                    advice=Advice(unroll, seconds) if suggest else None,
                )
    result = replace(result, method=method, configuration=configuration, seconds=comparison.seconds)
    result = cross_checked(result, pattern_rules)
    return result if route is None else route.finish(result)


def _llm_route(method: str, settings: LlmSettings | None, deadline: float | None) -> LlmRoute | None:
    if method == "fingerprint" and not (settings and settings.explain):
        return None
    from onnxproof.llm.route import LlmRoute

    return LlmRoute(method, settings, deadline)


def _quietly(phase: str, done: int, total: int) -> None:
    pass
