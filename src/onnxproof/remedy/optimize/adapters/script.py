"""onnxscript's optimizer. It has no switch for its parts, so they are taken out of its tables for one run."""

from __future__ import annotations

import sys
from collections.abc import Set
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx
import onnx_ir
import onnx_ir.passes.common
import onnxscript
from onnxscript import optimizer, rewriter
from onnxscript.optimizer import _constant_folding

VERSION = onnxscript.__version__
_GRAPH_PASSES = (
    "CommonSubexpressionEliminationPass",
    "DeduplicateInitializersPass",
    "LiftSubgraphInitializersToMainGraphPass",
    "LiftConstantsToInitializersPass",
    "RemoveUnusedNodesPass",
    "InlinePass",
)
_FOLDING, _INFERENCE = "FoldConstantsPass", "onnx_shape_inference"


def _rule_name(rule: Any) -> str:
    """A rule without a name goes by the variable that holds it. A commuted copy shares its original's replacement."""
    if rule.name:
        return str(rule.name)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(f"{rewriter.__name__}.rules."):
            for name, value in vars(module).items():
                if isinstance(value, rewriter.RewriteRule) and value._replacement_pattern is rule._replacement_pattern:
                    return name
    return "unnamed_rule"


_RULES = [(_rule_name(rule), rule) for rule in rewriter._DEFAULT_REWRITE_RULES]


def _evaluator_name(evaluator: Any) -> str:
    """Beside plain folding, the pass simplifies some operators, each by a function of its own."""
    return f"{_FOLDING}.{evaluator.function.__name__}"


def passes(variant: str) -> list[str]:
    evaluators = (one for listed in _constant_folding.registry.op_evaluators.values() for one in listed)
    names = [*(name for name, _ in _RULES), *map(_evaluator_name, evaluators), *_GRAPH_PASSES, _FOLDING, _INFERENCE]
    return list(dict.fromkeys(names))


def _unchanged(self: object, model: onnx_ir.Model) -> onnx_ir.passes.PassResult:
    return onnx_ir.passes.PassResult(model, False)


def run(source: Path, variant: str, off: Set[str]) -> onnx.ModelProto:
    model = onnx_ir.serde.deserialize_model(onnx.load(source))
    table = _constant_folding.registry.op_evaluators
    evaluators = {key: [one for one in listed if _evaluator_name(one) not in off] for key, listed in table.items()}
    with ExitStack() as patches:
        patches.enter_context(patch.dict(table, evaluators))
        if rules := tuple(rule for name, rule in _RULES if name not in off):
            patches.enter_context(patch.object(rewriter, "_DEFAULT_REWRITE_RULES", rules))
        else:  # It refuses an empty list.
            patches.enter_context(patch.object(rewriter.RewritePass, "call", _unchanged))
        for name in off & set(_GRAPH_PASSES):
            patches.enter_context(patch.object(getattr(onnx_ir.passes.common, name), "call", _unchanged))
        optimizer.optimize_ir(
            model,
            onnx_shape_inference=_INFERENCE not in off,
            should_fold=lambda node: False if _FOLDING in off else None,
        )
    result: onnx.ModelProto = onnx_ir.serde.serialize_model(model)
    return result
