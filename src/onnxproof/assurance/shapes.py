"""The type and shape of each value of a model, from the analysis that the kernel's proofs rest on."""

from __future__ import annotations

from onnxproof.algebra.lifetime import exclusive
from onnxproof.analysis.assumptions import Claim
from onnxproof.analysis.baseline import Baseline
from onnxproof.analysis.context import AnalysisContext
from onnxproof.analysis.registry import Registry
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.model.graph import Model, Port, Weight
from onnxproof.smt.solver import Solver


def derive(model: Model, registry: Registry) -> dict[str, Port]:
    """What holds whenever the model runs. An axis has a name only if it equals that axis of an input."""
    ports = {}
    with exclusive():
        baseline = Baseline(AnalysisContext(registry, SizeFacts(Solver())), model.graph, Claim())
        axes = {size: name for name, size in baseline.declared.axes.items()}
        for name, value in baseline.scope.items():
            if isinstance(value, Weight):
                ports[name] = Port(name, value.dtype, value.shape)
            elif value.items is not None:
                ports[name] = Port(name, None, None)
            elif value.shape is None or value.any_rank:
                ports[name] = Port(name, value.dtype, None)
            else:
                shape = tuple(int(size.data) if size.is_const else axes.get(size) for size in value.shape)
                ports[name] = Port(name, value.dtype, shape)
    return ports
