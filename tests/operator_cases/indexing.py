"""Gathering, scattering, reductions and orderings."""

import numpy as np

from operator_cases import case, fed, floats, graph_case, integers, operand, pick, random_shape, stored

X = floats(2, 3, 4)
INF, NAN = np.inf, np.nan
ENDS = np.float32([[1, -INF, 2], [INF, 0, 1], [-INF, -INF, -INF], [INF, -INF, 3]])
TIES = np.float32([[1, 3, 3, 0], [2, 2, -1, -1]])
REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
COMBINATIONS = ["none", "add", "mul", "max", "min"]


def fixed(array):
    return fed(array, dynamic=())


def tuples(values):
    array = np.array(values)
    return fed(array, dynamic=range(array.ndim - 1))


CASES = [
    case("Gather", X, np.array([[0, -1], [2, 1]]), axis=1),
    case("Gather", X, stored(-1), axis=-1, opset=7, name="scalar"),
    case("GatherElements", X, integers(2, 2, 3, low=-3, high=2), axis=1),
    case("GatherND", X, tuples([[1, -1], [0, 0]])),
    case("GatherND", X, tuples([[[1]], [[-1]]]), batch_dims=1, name="batch"),
    case("Scatter", floats(2, 3), np.array([[2, 0]]), floats(1, 2), axis=1, opset=9),
    *(
        case("ScatterElements", floats(2, 3), fixed([[2, -1, 0]]), fixed(floats(1, 3)), axis=1, reduction=way, name=way)
        for way in COMBINATIONS
    ),
    *(
        case("ScatterND", floats(3, 2), fixed([[2], [0], [-1]]), floats(3, 2, seed=1), reduction=way, name=way)
        for way in COMBINATIONS
    ),
    case("TensorScatter", floats(2, 4, 2), floats(2, 2, 2), np.array([2, 0]), opset=24),
    case("TensorScatter", floats(2, 4, 2), floats(2, 2, 2), np.array([3, 5]), mode="circular", opset=24, name="ring"),
    case("OneHot", np.array([[0, -1], [5, 2]]), np.array(3), fixed([0.5, 2.0]), axis=1),
    *(case(f"Reduce{op}", fixed(abs(X)) if op == "Prod" else abs(X), axes=[0, -1], opset=11) for op in REDUCTIONS),
    *(case(f"Reduce{op}", fixed(ENDS), stored([1]), keepdims=0, name="infinite") for op in REDUCTIONS),
    *(case(f"Reduce{op}", fixed(floats(2, 0)), stored([1]), name="empty") for op in REDUCTIONS),
    *(case(f"Reduce{op}", floats(3), noop_with_empty_axes=1, name="noop") for op in REDUCTIONS),
    *(case(f"Reduce{op}", fixed(integers(2, 5, dtype=np.int32)), stored([1]), name="int") for op in REDUCTIONS[:8]),
    *(case(op, np.array([[True, False], [True, True]]), stored([1]), name="bool") for op in ["ReduceMax", "ReduceMin"]),
    case("ReduceLogSumExp", np.float32([[900, 899], [-900, -901]]), stored([1]), name="large"),
    case("ReduceLogSumExp", floats(2, 3), stored([1]), opset=28),
    *(
        case(f"Reduce{op}", fixed(np.int32([2**31 - 1, 2**31 - 1, 5])), name="saturates")
        for op in ["Sum", "Prod", "L2"]
    ),
    case("Hardmax", np.float32([[NAN, 1, 2], [1, NAN, 2]]), name="nan"),
    case("ArgMax", np.float32([[NAN, 1, 2], [1, NAN, 2]]), axis=1, name="nan"),
    case("TopK", np.float32([1, NAN, 2]), stored([2]), outputs=2, name="nan"),
    case("ReduceSum", np.float32([1, NAN]), name="nan"),
    case("CumSum", X, stored(1)),
    case("CumSum", integers(5), stored(-1), exclusive=1, reverse=1, name="exclusive_reverse"),
    case("CumProd", fixed(floats(2, 3)), stored(1), exclusive=1, opset=26),
    *(case(op, TIES, axis=1, opset=7) for op in ["ArgMax", "ArgMin"]),
    *(case(op, TIES, axis=-1, keepdims=0, select_last_index=1, name="last") for op in ["ArgMax", "ArgMin"]),
    *(case(op, ENDS, axis=1, name="infinite") for op in ["ArgMax", "ArgMin"]),
    case("Hardmax", X, axis=1, opset=11),
    case("Hardmax", X, axis=1),
    case("TopK", TIES, k=2, outputs=2, opset=9),
    case("TopK", TIES, fixed([3]), largest=0, outputs=2),
    case("TopK", TIES, stored([2]), sorted=0, outputs=2, name="unsorted").but(values=False),
    case("LogCumSumExp", floats(3), opset=29).but(
        oracle=graph_case("", "e = Exp(x) s = CumSum(e, axis) y = Log(s)", "y", x=floats(3), axis=stored(0))
    ),
]


def _axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def _indices(rng, shape, size):
    """Mostly valid."""
    slack = int(rng.random() < 0.3)
    return np.asarray(rng.integers(-size - slack, max(size + slack, 1), shape))


def gather(rng):
    x = floats(*random_shape(rng, 1, 3))
    axis = _axis(rng, x)
    return case("Gather", x, operand(rng, _indices(rng, random_shape(rng, 0, 2), x.shape[axis])), axis=axis)


def _element_operands(rng):
    x = floats(*random_shape(rng, 1, 3))
    axis, shape = _axis(rng, x), [max(n + pick(rng, [0, 0, 0, 0, -1, 1]), 0) for n in x.shape]
    return x, _indices(rng, shape, x.shape[axis]), axis


def gather_elements(rng):
    x, indices, axis = _element_operands(rng)
    return case("GatherElements", x, indices, axis=axis)


def scatter_elements(rng):
    x, indices, axis = _element_operands(rng)
    updates = floats(*indices.shape, seed=1)
    return case("ScatterElements", x, indices, updates, axis=axis, reduction=pick(rng, COMBINATIONS))


def gather_nd(rng):
    x = floats(*random_shape(rng, 2, 3))
    batch = int(rng.integers(2))
    depth = int(rng.integers(1, x.ndim - batch + 1))
    shape = [*(pick(rng, [n, n, n, 1, 2 * n]) for n in x.shape[:batch]), *random_shape(rng, 0, 1), depth]
    return case("GatherND", x, tuples(_indices(rng, shape, min(x.shape[batch : batch + depth]))), batch_dims=batch)


def scatter_nd(rng):
    x = floats(*random_shape(rng, 1, 3))
    depth, outer = int(rng.integers(1, x.ndim + 1)), random_shape(rng, 0, 2)
    updates = floats(*(n + (rng.random() < 0.1) for n in [*outer, *x.shape[depth:]]), seed=1)
    indices = tuples(_indices(rng, [*outer, depth], min(x.shape[:depth])))
    return case("ScatterND", x, indices, updates, reduction=pick(rng, COMBINATIONS))


def tensor_scatter(rng):
    update, starts = floats(2, rng.integers(1, 5), 2), rng.choice([-1, 0, 0, 1, 1, 2, 4], 2)
    return case("TensorScatter", floats(2, 3, 2), update, starts, mode=pick(rng, ["linear", "circular"]), opset=24)


def one_hot(rng):
    indices = _indices(rng, random_shape(rng, 0, 2), 4)
    axis, depth = int(rng.integers(-indices.ndim - 1, indices.ndim + 1)), rng.integers(0, 5)
    if rng.random() < 0.3:
        return case("OneHot", np.float32(indices / 2), stored(depth + 0.5, np.float32), stored([1.0, 3.0]), axis=axis)
    return case("OneHot", indices, operand(rng, depth), stored([1.0, 3.0]), axis=axis, opset=pick(rng, [9, 11]))


def reduce(rng):
    op = pick(rng, REDUCTIONS)
    shape, is_int = random_shape(rng, 0, 3), op in REDUCTIONS[:8] and rng.random() < 0.3
    x = integers(*shape, low=-3, high=3) if is_int else floats(*shape, low=-0.5)
    axes = rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)] - pick(rng, [0, x.ndim])
    return case(f"Reduce{op}", x, stored(axes), keepdims=pick(rng, [0, 1]), noop_with_empty_axes=pick(rng, [0, 1]))


def running(rng):
    x = floats(*random_shape(rng, 1, 3))
    flags = {"exclusive": pick(rng, [0, 1]), "reverse": pick(rng, [0, 1])}
    return case(pick(rng, ["CumSum", "CumProd"]), x, stored(_axis(rng, x)), opset=26, **flags)


def _with_ties(rng):
    return rng.choice(
        np.float32([-INF, -1, 0, 0, 1, 1, 2, INF][pick(rng, [slice(None), slice(1, -1)])]), random_shape(rng, 1, 3)
    )


def arg(rng):
    x = _with_ties(rng)
    flags = {"keepdims": pick(rng, [0, 1]), "select_last_index": pick(rng, [0, 1])}
    return case(pick(rng, ["ArgMax", "ArgMin"]), x, axis=_axis(rng, x), **flags)


def hardmax(rng):
    x = _with_ties(rng)
    return case("Hardmax", x, axis=_axis(rng, x), opset=pick(rng, [11, 13]))


def top_k(rng):
    x = _with_ties(rng)
    return case(
        "TopK", x, operand(rng, rng.integers(-1, 4, 1)), axis=_axis(rng, x), largest=pick(rng, [0, 1]), outputs=2
    )


GENERATORS = [gather, gather_elements, scatter_elements, gather_nd, scatter_nd, tensor_scatter, one_hot, reduce]
GENERATORS += [running, arg, hardmax, top_k]
