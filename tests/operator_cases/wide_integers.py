"""Integers that a kernel holds in a float or a double for a while, with values that this changes."""

import numpy as np
from onnx import TensorProto

from operator_cases import case, graph_case, stored

BEYOND_FLOAT, BEYOND_DOUBLE = 2**24 + 1, 2**53 + 1
ROWS = np.int64([[BEYOND_DOUBLE, 1], [3, 1]])
BACK = "r = DequantizeLinear(x, s) y = Cast<to=6>(r)"

CASES = [
    *(case(f"Reduce{name}", ROWS, stored([1])).but(dynamic={}) for name in ("Sum", "Prod", "Mean", "L1", "Max")),
    case("ReduceSum", ROWS[:, :1], stored([1]), name="of_one"),
    case("ReduceSum", ROWS, noop_with_empty_axes=1, name="of_none"),
    case("Einsum", ROWS, equation="ij->i").but(values=False),
    case("Einsum", ROWS, stored([1, 1]), equation="ij,j->i", name="product").but(dynamic={}),
    case("Pow", ROWS, stored(1), name="once"),
    case("Pow", np.int64([2**27 + 1]), stored(2), name="lone_square"),
    case("Pow", np.int64([2**27 + 1, 3]), stored(2), name="squares"),
    case("Pow", np.int32([2**16 + 1]), stored(3, np.int32), name="lone_cube"),
    case("Pow", np.float32([-1, -1]), np.int64([BEYOND_DOUBLE, 3]), name="exponent"),
    case("Cast", np.float32([2.0**64, 2.0**63, -1, 7]), to=TensorProto.UINT64),
    graph_case("dequantised_int32", BACK, "y", x=np.int32([BEYOND_FLOAT, -3]), s=stored(1.0)),
]
