"""The public API for saying what an operator means. The built-in encodings use nothing else."""

import numpy as np

from onnxproof.algebra.elements import (
    Element,
    absolute,
    as_computed,
    cast,
    equal,
    maximum,
    minimum,
    truncated_quotient,
    where,
)
from onnxproof.algebra.floats import (
    Float,
    as_float,
    asin,
    atan,
    cos,
    erf,
    exp,
    floor,
    is_stored_as,
    literal,
    log,
    reciprocal,
    sigmoid,
    sin,
    sqrt,
    tanh,
)
from onnxproof.algebra.layout import (
    concatenate,
    exact_quotient,
    flatten,
    narrow,
    replaced,
    reshape,
    transpose,
    vector,
)
from onnxproof.algebra.reductions import (
    count_of,
    exists,
    first_where,
    largest,
    position_of_largest,
    product_of,
    total,
    unflatten,
)
from onnxproof.algebra.scalars import all_of, any_of, apply, implies, in_range
from onnxproof.algebra.scope import (
    Fails,
    Unsupported,
    draws,
    given,
    given_all,
    intermediate,
    is_clear,
    is_masked,
    known,
    recurrence,
    require,
    require_each,
    simplify,
    unknown_size,
)
from onnxproof.algebra.tensors import NoSuchAxis, Tensor, broadcast_shape, broadcast_to, elementwise, size_of, static
from onnxproof.algebra.terms import FALSE, TRUE, Term, lift
from onnxproof.analysis.registry import encoding
from onnxproof.analysis.values import Body
from onnxproof.model.dtypes import DType

PI = Float(apply("pi"))
settle = simplify  # Its name in release 0.1.0.


def f32(value: float) -> Float:
    """The default of a float attribute, rounded as a file would store it."""
    return as_float(float(np.float32(value)))


__all__ = [
    "FALSE",
    "PI",
    "TRUE",
    "Body",
    "DType",
    "Element",
    "Fails",
    "Float",
    "NoSuchAxis",
    "Tensor",
    "Term",
    "Unsupported",
    "absolute",
    "all_of",
    "any_of",
    "as_computed",
    "as_float",
    "asin",
    "atan",
    "broadcast_shape",
    "broadcast_to",
    "cast",
    "concatenate",
    "cos",
    "count_of",
    "draws",
    "elementwise",
    "encoding",
    "equal",
    "erf",
    "exact_quotient",
    "exists",
    "exp",
    "f32",
    "first_where",
    "flatten",
    "floor",
    "given",
    "given_all",
    "implies",
    "in_range",
    "intermediate",
    "is_clear",
    "is_masked",
    "is_stored_as",
    "known",
    "largest",
    "lift",
    "literal",
    "log",
    "maximum",
    "minimum",
    "narrow",
    "position_of_largest",
    "product_of",
    "reciprocal",
    "recurrence",
    "replaced",
    "require",
    "require_each",
    "reshape",
    "settle",
    "sigmoid",
    "simplify",
    "sin",
    "size_of",
    "sqrt",
    "static",
    "tanh",
    "total",
    "transpose",
    "truncated_quotient",
    "unflatten",
    "unknown_size",
    "vector",
    "where",
]
