"""Arithmetic, real functions, comparisons, logic and casts."""

import numpy as np
from onnx import TensorProto

from operator_cases import case, floats, graph_case, integers, pick, random_shape, stored

INF, NAN = np.inf, np.nan
SPECIAL = np.float32([-INF, -3, -2.5, -1, -0.5, 0, 0.25, 0.5, 1, 1.5, 2, INF, NAN])
COLUMN, ROW = np.float32([[-INF], [-3], [-1], [-0.5], [0], [1], [2], [INF], [NAN]]), SPECIAL
FLAGS, OTHER_FLAGS = np.array([[True], [False]]), np.array([True, False])
DIVISORS = np.array([-3, -1, 2, 5])
UNARY = (
    "Neg Abs Reciprocal Sign Sqrt Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Floor Ceil Round"
)
BINARY = "Add Sub Mul Div Pow Max Min Sum Mean Equal Less Greater LessOrEqual GreaterOrEqual"
TYPES = [np.bool_, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.float16, np.float32, np.float64]


def _code(dtype):
    from onnx.helper import np_dtype_to_tensor_dtype

    return np_dtype_to_tensor_dtype(np.dtype(dtype))


CASES = [
    *(case(op, SPECIAL, name="special") for op in [*UNARY.split(), "IsNaN", "IsInf"]),
    *(case(op, floats(2, 3), opset=11) for op in UNARY.split()),
    *(case(op, COLUMN, ROW, name="special") for op in BINARY.split()),
    *(case(op, floats(2, 1, 3), floats(2, 1), opset=12) for op in BINARY.split()),
    *(case(op, floats(2, 3), floats(2, 3, seed=1), floats(2, 3, seed=2), opset=7) for op in BINARY.split()[5:9]),
    *(case(op, integers(2, 3), integers(3), name="int") for op in ["Max", "Min", "Equal", "Less"]),
    *(case(op, np.int32([2**31 - 1, -(2**31)]), np.int32([2, 3]), name="wraps") for op in ["Add", "Sub", "Mul"]),
    *(case(op, np.int8([-128, -3, 0, 127]), name="int8") for op in ["Neg", "Abs", "Sign"]),
    *(
        case("Pow", SPECIAL, stored(y), name=str(y))
        for y in [-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 0.3, 21.0]
    ),
    case("Pow", floats(3), integers(3, low=-2, high=3), name="int_exponent"),
    case("Pow", integers(4), stored(3), name="int"),
    case("Pow", integers(3), integers(3, low=0, high=3), name="int_by_tensor").but(values=False),
    case("Div", integers(5, 1), DIVISORS, name="truncates"),
    case("Pow", stored([[0.5], [1.0], [2.0]]), np.float32([-np.inf, -1.5, 0, 2, np.inf, np.nan]), name="positive_base"),
    case("Mod", integers(5, 1), DIVISORS, name="int"),
    case("Mod", integers(5, 1), DIVISORS, fmod=1, name="int_fmod"),
    case("Mod", COLUMN, ROW, fmod=1, name="special"),
    case("Mod", COLUMN, ROW, opset=28, name="floored"),
    case("Expm1", SPECIAL, opset=29).but(
        oracle=graph_case("", "e = Exp(x) y = Sub(e, one)", "y", x=SPECIAL, one=stored(1.0))
    ),
    case("Log1p", SPECIAL, opset=29).but(
        oracle=graph_case("", "s = Add(x, one) y = Log(s)", "y", x=SPECIAL, one=stored(1.0))
    ),
    case("IsInf", SPECIAL, detect_negative=0, name="positive"),
    case("IsInf", SPECIAL, detect_positive=0, opset=10, name="negative"),
    case("Not", FLAGS),
    *(case(op, FLAGS, OTHER_FLAGS) for op in ["And", "Or", "Xor", "Equal"]),
    case("Where", FLAGS, SPECIAL, floats(1)),
    case("Where", FLAGS, integers(3), integers(2, 3), opset=9),
    *(
        case(op, integers(4, low=-128, high=127, dtype=np.int8), integers(2, 4, dtype=np.int8))
        for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    ),
    case("BitwiseNot", np.uint8([0, 5, 255]), name="unsigned"),
    case("BitwiseNot", np.int32([0, -5, 2**31 - 1]), name="signed"),
    *(
        case("BitShift", x, np.array([0, 1, 7, 8, 100], x.dtype), direction=way, opset=opset, name=way)
        for way in ["LEFT", "RIGHT"]
        for opset, x in [(11, np.uint8([[1], [201]])), (28, np.int8([[-77], [77]]))]
    ),
    *(
        case("Cast", floats(6, low=0, high=9), to=_code(to), name=np.dtype(to).name).but(values=to is not np.uint32)
        for to in TYPES
    ),
    case("Cast", np.float32([-2.7, -0.5, 2.7, 3e9, -3e9, INF, NAN]), to=TensorProto.INT32, name="out_of_range"),
    case("Cast", np.float32([-2.7, 3e9, 1e30, -INF, NAN]), to=TensorProto.INT64, name="out_of_range_64"),
    case("Cast", SPECIAL, to=TensorProto.BOOL, name="special"),
    case("Cast", np.array([-129, 200, 2**40 + 1]), to=TensorProto.INT8, opset=9, name="wraps"),
    case("Cast", np.array([2**24 + 1, -5]), to=TensorProto.FLOAT, name="rounds").but(tolerance=0),
    case("Cast", integers(3), to=TensorProto.STRING, name="string").but(values=False),
    case("CastLike", floats(4), integers(1), opset=15),
    case("BitCast", np.int8([-1, 5]), to=TensorProto.UINT8, opset=26),
    case("BitCast", floats(2), to=TensorProto.INT32, opset=26, name="float").but(values=False),
]


def _with_specials(rng, shape):
    return rng.choice(SPECIAL, shape) if rng.random() < 0.4 else floats(*shape, seed=rng.integers(99))


def broadcasting(rng):
    op = pick(rng, [*BINARY.split(), "Where"])
    operands = [np.asarray(_with_specials(rng, random_shape(rng, 0, 3, [0, 1, 1, 2, 2, 3]))) for _ in range(2)]
    condition = [floats(*random_shape(rng, 0, 2, [1, 2])) > 0] if op == "Where" else []
    return case(op, *condition, *operands)


def without_broadcasting(rng):
    operands = [floats(*random_shape(rng, 1, 1, [1, 2]), seed=seed) for seed in range(2)]
    return case(pick(rng, ["Sum", "Mean", "Max", "Min"]), *operands, opset=7)


def integer_division(rng):
    dtype = pick(rng, [np.int32, np.int64, np.int8])
    a, b = (
        integers(*random_shape(rng, 0, 2, [0, 1, 2, 2]), low=-5, high=5, seed=s, dtype=dtype)
        for s in rng.integers(99, size=2)
    )
    op, fmod = pick(rng, [("Div", None), ("Mod", 0), ("Mod", 1)])
    return case(op, a, b, fmod=fmod)


def casting(rng):
    source, target = pick(rng, TYPES), pick(rng, TYPES)
    values = floats(8, low=-300, high=300, seed=rng.integers(99))
    values = values if np.dtype(source).kind == "f" else values.astype(np.int64)
    values = abs(values) if target is np.float16 or target is np.uint32 else values  # Overflow is outside the claim.
    has_values = np.dtype(source).kind != "f" or target is not np.uint32
    return case("Cast", values.astype(source), to=_code(target)).but(tolerance=0, values=has_values)


GENERATORS = [broadcasting, without_broadcasting, integer_division, casting]
