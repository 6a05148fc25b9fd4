"""Prove that an optimized ONNX model computes the same function as its original."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from onnxproof.errors import InputError
    from onnxproof.pipeline.compare import compare
    from onnxproof.remedy.optimize.api import Optimization, ToolRun, optimize
    from onnxproof.remedy.optimize.blame import Blame
    from onnxproof.remedy.reduce.api import Reduction, reduce
    from onnxproof.remedy.repair.api import Repair, repair
    from onnxproof.result import (
        Boundary,
        Conclusion,
        Conversion,
        CrossCheck,
        Difference,
        ExactPair,
        LlmCall,
        LlmUsage,
        ProofDetails,
        Rearrangement,
        Region,
        Result,
        RoundedWeight,
        Rounding,
        RoundingPoint,
        Witness,
    )
    from onnxproof.testing import RejectedError, UndecidedError, assert_equivalent

__all__ = [
    "Blame",
    "Boundary",
    "Conclusion",
    "Conversion",
    "CrossCheck",
    "Difference",
    "ExactPair",
    "InputError",
    "LlmCall",
    "LlmUsage",
    "Optimization",
    "ProofDetails",
    "Rearrangement",
    "Reduction",
    "Region",
    "RejectedError",
    "Repair",
    "Result",
    "RoundedWeight",
    "Rounding",
    "RoundingPoint",
    "ToolRun",
    "UndecidedError",
    "Witness",
    "__version__",
    "assert_equivalent",
    "compare",
    "optimize",
    "reduce",
    "repair",
]

# Names load on first use, so that the command line and the certificate checker do not import the prover.
_MODULES = {
    "compare": "pipeline.compare",
    "optimize": "remedy.optimize.api",
    "Optimization": "remedy.optimize.api",
    "ToolRun": "remedy.optimize.api",
    "Blame": "remedy.optimize.blame",
    "repair": "remedy.repair.api",
    "Repair": "remedy.repair.api",
    "reduce": "remedy.reduce.api",
    "Reduction": "remedy.reduce.api",
    "InputError": "errors",
    "assert_equivalent": "testing",
    "RejectedError": "testing",
    "UndecidedError": "testing",
}

if not TYPE_CHECKING:  # Seen by a type checker, it would excuse every misspelt name.

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'result')}"), name)

    def __dir__():
        return sorted(__all__)
