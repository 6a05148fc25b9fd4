"""`compare`: two models in, a Result out. `_run` is the whole story."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import is_if
from onnxproof.analysis.custom import load_registry
from onnxproof.errors import InputError
from onnxproof.files import as_tuple
from onnxproof.model.graph import Model
from onnxproof.model.load import load_model
from onnxproof.pipeline.comparison import Comparison, Options, Progress, Stopwatch
from onnxproof.pipeline.conclude import Concluded, conclude, out_of_time, pointing_to_faithful
from onnxproof.result import Result
from onnxproof.rules import Rule
from onnxproof.rules.cross_check import all_rules, cross_checked
from onnxproof.smt.process import Z3
from onnxproof.smt.solver import OutOfTime

if TYPE_CHECKING:
    import onnx

    from onnxproof.llm import LlmSettings
    from onnxproof.llm.route import LlmRoute

    Source = str | os.PathLike[str] | onnx.ModelProto

METHODS = ("fingerprint", "llm", "llm-agent")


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
    faithful: bool = False,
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

    With `faithful`, the claim is instead that `right` is `left` with its numbers correctly rounded.
    The arguments are left unchanged, and no file is written. Raises InputError for an unusable model or option.
    """
    stopwatch = Stopwatch()
    if method not in METHODS:
        raise InputError(f"no such method: {method!r}; there are {', '.join(METHODS)}")
    encodings = as_tuple(encodings)
    claim = Claim(dict(dims or {}), _texts(assume), dict(mapping or {}), _texts(outputs))
    configuration = {
        "dims": dict(claim.dims),
        "assume": list(claim.assume),
        "mapping": dict(claim.mapping),
        "outputs": list(claim.outputs),
        "encodings": [os.fspath(path) for path in encodings],
        **({"faithful": True} if faithful else {}),
        "unroll": unroll,
        "time_limit": time_limit,
        "reject_structural_unknown": reject_structural_unknown,
    }
    deadline = None if time_limit is None else stopwatch.started + time_limit
    route = _llm_route(method, llm, deadline)
    options = Options(
        unroll=unroll,
        structural=not reject_structural_unknown,
        suggest=suggest,
        deadline=deadline,
        progress=progress or _quietly,
        guide=None if method == "fingerprint" else route,
    )
    pattern_rules = all_rules(rules)

    def annotated(result: Result) -> Result:
        result = replace(result, method=method, configuration=configuration, seconds=stopwatch.seconds)
        # The pattern rules know only the plain claim.
        return cross_checked(result, pattern_rules) if result.conversion is None else result

    result = _run(left, right, claim, encodings, options, stopwatch, annotated, prefetch=jobs != 1, faithful=faithful)
    if not (faithful or result.proven):
        result = pointing_to_faithful(result)
    return result if route is None else route.finish(result)


def _run(
    left: Source,
    right: Source,
    claim: Claim,
    encodings: Sequence[str | os.PathLike[str]],
    options: Options,
    stopwatch: Stopwatch,
    annotated: Callable[[Result], Result],
    *,
    prefetch: bool,
    faithful: bool,
) -> Result:
    """Load, sweep, conclude; and for a pair that is not proven, refute and diagnose."""
    with stopwatch.phase("load"):
        models = _load(left, right, prefetch=prefetch)
        comparison = Comparison(*models, claim, load_registry(encodings), options, stopwatch)

    def finish(part: Comparison, concluded: Concluded) -> Result:
        if not concluded.obligations or not concluded.result.completed:
            return annotated(concluded.result)

        from onnxproof.pipeline.unproven import diagnose, refute  # A proven pair does not pay for loading these.

        with stopwatch.phase("refute"):
            evidence = refute(part, concluded)
        with stopwatch.phase("diagnose"):
            return annotated(diagnose(part, concluded, evidence))

    def as_a_whole() -> Result:
        try:
            swept = comparison.sweep()
        except OutOfTime:
            return annotated(out_of_time(*models))
        with stopwatch.phase("conclude"):
            concluded = conclude(comparison, swept)
        return finish(comparison, concluded)

    with exclusive():
        if faithful:
            from onnxproof.pipeline.faithful import compare_faithfully

            if (result := compare_faithfully(comparison)) is not None:
                return annotated(result)
        if not any(is_if(node) for model in models for node in model.graph.nodes):
            return as_a_whole()

        from onnxproof.pipeline.cases import with_branches

        return with_branches(comparison, finish, as_a_whole)


def _load(left: Source, right: Source, *, prefetch: bool) -> tuple[Model, Model]:
    Z3.start()  # It gets ready while the models are read.
    models = load_model(left), load_model(right)
    if prefetch:
        for model in models:
            model.prefetch()
    return models


def _texts(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _llm_route(method: str, settings: LlmSettings | None, deadline: float | None) -> LlmRoute | None:
    if method == "fingerprint" and not (settings and settings.explain):
        return None
    from onnxproof.llm.route import LlmRoute

    return LlmRoute(method, settings, deadline)


def _quietly(phase: str, done: int, total: int) -> None:
    pass
