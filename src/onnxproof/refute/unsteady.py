"""Constants for which a runtime's value may be far from the encoding's, in a way that no perturbation covers.

An optimizer stores the runtime's value. So a pair that is not proven where it computes one is not rejected either.
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.algebra.terms import subterms
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.refute.perturbation import approximated, is_narrow


def rests_on_unsteady_constants(nodes: Sequence[AnalysedNode]) -> bool:
    normalised = (_is_normalised(analysed, value) for analysed in nodes for value in analysed.values)
    return any(normalised) or _computes_with_an_overflow(nodes)


def _is_normalised(analysed: AnalysedNode, value: Value) -> bool:
    """As by a Softmax or a BatchNormalization. Kernels regroup these, so that terms cancel or underflow."""
    if (real := approximated(value)) is None:
        return False
    divisors = [part.args[0] for part in subterms([real]) if part.op == "apply" and part.data in ("inv", "log")]
    return "Normalization" in analysed.node.op_type or any(part.op == "sum" for part in subterms(divisors))


def _computes_with_an_overflow(nodes: Sequence[AnalysedNode]) -> bool:
    """Whether a product takes a constant that a Cast may have made infinite. onnxruntime may leave that Cast out."""
    casts = (analysed for analysed in nodes if analysed.node.op_type in ("Cast", "CastLike"))
    narrowed = (value for analysed in casts for value in analysed.outputs if value and is_narrow(value.dtype))
    infinite = {value.identity for value in narrowed if value.is_constant and not value.is_finite}
    products = (analysed for analysed in nodes if analysed.node.op_type in ("Mul", "Div", "Sub", "MatMul", "Gemm"))
    return any(value.identity in infinite for analysed in products for value in analysed.operands if value)
