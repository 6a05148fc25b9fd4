"""Small models of one operator each, and the check of their encodings against onnxruntime.

Every module in this folder defines one or both of:

- `CASES`, a list of `case(...)`. Each must run. They become the frozen vectors, so keep them to tens of elements.
- `GENERATORS`, a list of functions `(rng: numpy.random.Generator) -> Case`, for the seeded property tests.
  These may be invalid: onnxruntime must then fail exactly when a run condition does.

`python tests/encodings/explore.py MODULE [OPERATOR] [--draws N]` checks one module and prints what disagrees.
"""

import pkgutil
import zlib
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from onnxproof.analysis.execution import Unknowable
from onnxproof.conformance.evaluate import RunFails, evaluate
from onnxproof.model.load import load_model

IR_VERSION = 10


@dataclass(frozen=True)
class Operand:
    array: np.ndarray
    is_stored: bool = False
    dynamic: tuple | None = None


def stored(values, dtype=None):
    """An initializer. Python floats become float32 and Python integers int64."""
    return Operand(_array(values, dtype), is_stored=True)


def fed(values, dtype=None, dynamic=None):
    """A graph input of which only the axes in `dynamic` are ever declared dynamic. A bare array has all of them so."""
    return Operand(_array(values, dtype), dynamic=dynamic)


def _array(values, dtype):
    array = np.asarray(values, dtype)
    is_python_float = dtype is None and array.dtype == np.float64 and not isinstance(values, np.ndarray | np.generic)
    return array.astype(np.float32) if is_python_float else array


def floats(*shape, low=-2.0, high=2.0, seed=0, dtype=np.float32):
    """Multiples of 1/64 that look random, and are the same under every numpy."""
    count = int(np.prod(shape))
    units = np.array([zlib.crc32(f"{seed} {shape} {k} {k * k * 7919}".encode()) / 2**32 for k in range(count)])
    return (np.round((low + (high - low) * units) * 64) / 64).astype(dtype).reshape(shape)


def integers(*shape, low=-9, high=9, seed=0, dtype=np.int64):
    """From `low` to `high`, both included."""
    return np.floor(floats(*shape, low=low, high=high + 0.98, seed=seed, dtype=np.float64)).astype(dtype)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, least_rank, most_rank, sizes=(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4)):
    return [pick(rng, sizes) for _ in range(rng.integers(least_rank, most_rank + 1))]


def operand(rng, values, dtype=None):
    """Stored, or else an input of static shape, whose elements the encoding sees as symbols."""
    return stored(values, dtype) if rng.random() < 0.5 else fed(values, dtype, dynamic=())


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto  # With static input shapes.
    feeds: dict
    dynamic: dict  # The axes of each input that are also tried as dynamic.
    values: bool = True  # If not, the encoding states only types and shapes.
    tolerance: float = 1e-4
    oracle: "Case | None" = None  # What onnxruntime runs in its place, if it has no kernel for this one.

    def with_dynamic_axes(self):
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for port in model.graph.input:
            for axis in self.dynamic.get(port.name, ()):
                dim = port.type.tensor_type.shape.dim[axis]
                if dim.dim_value:  # A dynamic axis is at least 1.
                    dim.dim_param = f"{port.name}_{axis}"
        return model

    def with_hidden_shapes(self):
        """onnxruntime's shape inference is stricter than some kernels, which decide when sizes come from the data."""
        hidden = self.with_dynamic_axes()
        for dim in (dim for port in hidden.graph.input for dim in port.type.tensor_type.shape.dim):
            dim.Clear()
        return self.but(model=hidden)

    def but(self, **changes):
        return replace(self, **changes)


def case(op_type, /, *inputs, opset=21, domain="", outputs=1, name="", **attributes):
    """One node. `opset` is the version of `domain`. `outputs` is a count, or a list of booleans for which are wanted.

    An input is an array, `fed(...)`, `stored(...)`, or None if omitted. An array with NaN or infinity is stored.
    Attributes that are None are left out. Use `.but(values=False)`, `.but(tolerance=...)`, `.but(oracle=...)`.
    """
    wanted = [True] * outputs if isinstance(outputs, int) else outputs
    node = helper.make_node(
        op_type,
        ["" if operand is None else f"x{slot}" for slot, operand in enumerate(inputs)],
        [f"y{slot}" if want else "" for slot, want in enumerate(wanted)],
        domain=domain,
        **{key: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for key, v in attributes.items()},
    )
    operands = {f"x{slot}": operand for slot, operand in enumerate(inputs) if operand is not None}
    opsets = {"": 21, domain: opset}
    return _assemble("_".join(filter(None, [op_type, str(opset), name])), [node], operands, node.output, opsets)


def graph_case(name, body, outputs, /, opset=21, domains=None, **inputs):
    """Several nodes, in ONNX's text syntax: `graph_case("twice", "y = Add(x, x)", "y", x=floats(2))`."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {body} }}").node
    return _assemble(name, nodes, inputs, outputs.split(), {"": opset, **(domains or {})})


def _assemble(name, nodes, operands, outputs, opsets):
    ports, initializers, feeds, dynamic = [], [], {}, {}
    for key, given in operands.items():
        operand = given if isinstance(given, Operand) else fed(given)
        array = operand.array
        if operand.is_stored or (array.dtype.kind == "f" and not np.isfinite(array).all()):
            initializers.append(numpy_helper.from_array(array, key))
            continue
        ports.append(helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape))
        feeds[key], dynamic[key] = array, range(array.ndim) if operand.dynamic is None else operand.dynamic
    results = [onnx.ValueInfoProto(name=output) for output in outputs if output]
    graph = helper.make_graph(nodes, "case", ports, results, initializers)
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return Case(name, helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION), feeds, dynamic)


class RuntimeFails(Exception):
    """onnxruntime refused the model or its inputs."""


def run_in_onnxruntime(case):
    import onnxruntime

    case = case.oracle or case
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, case.feeds)
    except Exception as failure:  # Its exceptions share no narrower base.
        raise RuntimeFails(str(failure)) from None


def _runs(case):
    try:
        run_in_onnxruntime(case)
    except RuntimeFails:
        return False
    return True


def check(case, *, may_fail=False):
    """Asserts that the encodings agree with onnxruntime, with static and with dynamic axes.

    With `may_fail`, both may refuse the inputs, and the encoding may decline. Returns "ran", "failed" or "declined".
    """
    try:
        expected = run_in_onnxruntime(case)
    except RuntimeFails as failure:
        assert may_fail, f"{case.name}: onnxruntime fails: {failure}"
        expected = failure
    models = [case.model, case.with_dynamic_axes()]
    outcomes = [_check(case, model, expected, may_fail) for model in models[: 1 + (models[0] != models[1])]]
    return outcomes[0]


def _check(case, model, expected, may_fail):
    label = f"{case.name} ({'static' if model is case.model else 'dynamic'} axes)"
    fails = isinstance(expected, RuntimeFails)
    try:
        evaluated = evaluate(load_model(model), case.feeds)
        if fails and any(step.opaque for step in evaluated.baseline.nodes):
            return "declined"
        assert not fails, f"{label}: every run condition holds, but onnxruntime fails: {expected}"
        for value, wanted in zip(evaluated.outputs.values(), expected, strict=True):
            _compare(case, label, evaluated.execution, value, wanted)
    except RunFails as failure:
        assert may_fail or not (case.values or failure.necessary), f"{label}: {failure}"
        if failure.necessary:
            assert fails, f"{label}: onnxruntime runs, though not: {failure}"
            assert not _runs(case.with_hidden_shapes()), f"{label}: the kernel runs, though not: {failure}"
        return "failed"
    except Unknowable as cause:
        assert may_fail, f"{label}: {cause}"
        return "declined"
    return "ran"


def _compare(case, label, execution, value, wanted):
    if isinstance(wanted, list):
        assert len(value.items) == len(wanted), f"{label}: length of {value.name}"
        for item, array in zip(value.items, wanted, strict=True):
            _compare(case, label, execution, item, array)
        return
    label = f"{label}: {value.name}"
    assert value.dtype.numpy == wanted.dtype, f"{label} is {value.dtype.label}, not {wanted.dtype}"
    assert len(value.shape) == wanted.ndim, f"{label} has rank {len(value.shape)}, not {wanted.ndim}"
    for size, extent in zip(value.shape, wanted.shape, strict=True):
        if case.values or not any("#" in source.name for source in size.symbols):
            assert execution.scalar(size) == extent, f"{label} has the shape {value.shape}, not {wanted.shape}"
    if case.values and value.dtype.is_float:
        tolerance = max(case.tolerance, 2e-3) if wanted.dtype == np.float16 else case.tolerance
        np.testing.assert_allclose(execution.value(value), wanted, tolerance, tolerance, err_msg=label)
    elif case.values:
        np.testing.assert_array_equal(execution.value(value), wanted, err_msg=label)


def modules():
    return {found.name: import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)}
