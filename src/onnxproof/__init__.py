"""Prove that an optimized ONNX model computes the same function as its original."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from onnxproof.errors import InputError
    from onnxproof.pipeline.compare import compare
    from onnxproof.result import (
        Boundary,
        Conclusion,
        CrossCheck,
        Difference,
        ExactPair,
        LlmCall,
        LlmUsage,
        ProofDetails,
        Rearrangement,
        Region,
        Result,
        Rounding,
        Witness,
    )
    from onnxproof.testing import RejectedError, UndecidedError, assert_equivalent

__all__ = [
    "Boundary",
    "Conclusion",
    "CrossCheck",
    "Difference",
    "ExactPair",
    "InputError",
    "LlmCall",
    "LlmUsage",
    "ProofDetails",
    "Rearrangement",
    "Region",
    "RejectedError",
    "Result",
    "Rounding",
    "UndecidedError",
    "Witness",
    "__version__",
    "assert_equivalent",
    "compare",
]

# Names load on first use, so that the command line and the certificate checker do not import the prover.
_MODULES = {
    "compare": "pipeline.compare",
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
