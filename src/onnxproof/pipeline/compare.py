"""`compare`: two models in, a Result out. It reads the options and loads the models; `phases` does the rest."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.branches import is_if
from onnxproof.analysis.custom import load_registry
from onnxproof.errors import InputError
from onnxproof.files import as_tuple
from onnxproof.goals.budget import Budget
from onnxproof.model.graph import Model
from onnxproof.model.load import load_model
from onnxproof.pipeline.comparison import Comparison, Options, Progress, Stopwatch
from onnxproof.pipeline.conclude import pointing_to_faithful
from onnxproof.pipeline.phases import decide, finish
from onnxproof.result import Result
from onnxproof.rules import Rule
from onnxproof.rules.cross_check import all_rules, cross_checked
from onnxproof.smt.process import Z3

if TYPE_CHECKING:
    import onnx

    from onnxproof.llm import LlmSettings
    from onnxproof.llm.route import LlmRoute

    Source = str | os.PathLike[str] | onnx.ModelProto

METHODS = ("fingerprint", "llm", "llm-agent")
_MEGABYTE = 1e6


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
    memory_limit: float | None = None,
    jobs: int | None = None,
    reject_structural_unknown: bool = False,
    suggest: bool = True,
    use_runtime: bool = False,
    locate_all: bool = False,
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
    if use_runtime and find_spec("onnxruntime") is None:
        raise InputError("--use-runtime needs onnxruntime: run `pip install onnxruntime`")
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
        "memory_limit": memory_limit,
        "reject_structural_unknown": reject_structural_unknown,
        "use_runtime": use_runtime,
        "locate_all": locate_all,
    }
    deadline = None if time_limit is None else stopwatch.started + time_limit
    route = _llm_route(method, llm, deadline)
    pattern_rules = all_rules(rules)

    def annotated(result: Result) -> Result:
        result = replace(result, method=method, configuration=configuration, seconds=stopwatch.seconds)
        # The pattern rules know only the plain claim.
        return cross_checked(result, pattern_rules) if result.conversion is None else result

    options = Options(
        unroll=unroll,
        structural=not reject_structural_unknown,
        suggest=suggest,
        locate_all=locate_all,
        budget=Budget(deadline, None if memory_limit is None else memory_limit * _MEGABYTE),
        progress=progress or _quietly,
        annotated=annotated,
        guide=None if method == "fingerprint" else route,
        runtime_sources=(lambda: (_for_runtime(left), _for_runtime(right))) if use_runtime else None,
    )
    with stopwatch.phase("load"):
        models = _load(left, right, prefetch=jobs != 1)
        comparison = Comparison(*models, claim, load_registry(encodings), options, stopwatch)
    with exclusive():
        result = _by_the_fitting_route(comparison, faithful=faithful)
    if not (faithful or result.proven):
        result = pointing_to_faithful(result)
    return result if route is None else route.finish(result)


def _by_the_fitting_route(comparison: Comparison, *, faithful: bool) -> Result:
    """Each route is loaded only for the pairs that take it."""
    if faithful:
        from onnxproof.pipeline.faithful import compare_faithfully

        if (result := compare_faithfully(comparison)) is not None:
            return comparison.options.annotated(result)
    if any(is_if(node) for model in (comparison.left, comparison.right) for node in model.graph.nodes):
        from onnxproof.pipeline.cases import with_branches

        return with_branches(comparison, finish, partial(decide, comparison))
    return decide(comparison)


def _load(left: Source, right: Source, *, prefetch: bool) -> tuple[Model, Model]:
    Z3.start()  # It gets ready while the models are read.
    models = load_model(left), load_model(right)
    if prefetch:
        for model in models:
            model.prefetch()
    return models


def _for_runtime(source: Source) -> str | bytes:
    return os.path.abspath(source) if isinstance(source, str | os.PathLike) else bytes(source.SerializeToString())


def _texts(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _llm_route(method: str, settings: LlmSettings | None, deadline: float | None) -> LlmRoute | None:
    if method == "fingerprint" and not (settings and settings.explain):
        return None
    from onnxproof.llm.route import LlmRoute

    return LlmRoute(method, settings, deadline)


def _quietly(phase: str, done: int, total: int) -> None:
    pass
