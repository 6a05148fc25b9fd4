"""A few nodes with their operands: drawn from a schema, or taken from the frozen vectors, and changed at random.

Operands drawn blindly seldom fit an operator such as Attention. So most fragments start from a vector, which runs.
"""

from __future__ import annotations

import copy
import tarfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, ValueInfoProto, helper, numpy_helper

from fuzzing import schemas
from fuzzing.runtime import Feeds
from fuzzing.schemas import Schema, converted, random_array

_VECTORS = Path(__file__).parents[2] / "tests" / "vectors" / "vectors.tar.gz"
_SAMPLES_OF_DYNAMIC_AXES = 8
_TAKE_SIZES = ("ConstantOfShape", "Range", "HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix")


@dataclass
class Fragment:
    nodes: list[NodeProto]
    operands: dict[str, np.ndarray]
    outputs: list[str]
    opsets: dict[str, int]
    inputs: dict[str, list[int | str]] = field(default_factory=dict)  # Declared shapes. Other operands are stored.

    def copy(self) -> Fragment:
        nodes = [copy.deepcopy(node) for node in self.nodes]
        return Fragment(nodes, dict(self.operands), list(self.outputs), dict(self.opsets), dict(self.inputs))

    def schema(self, node: NodeProto) -> Schema | None:
        return schemas.schema_of(node.domain, node.op_type, self.opsets[node.domain])

    def model(self, nodes: Sequence[NodeProto] | None = None, outputs: Sequence[str] = ()) -> onnx.ModelProto:
        """Of this fragment, or of other nodes with the same inputs."""
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.operands[name].dtype), shape)
            for name, shape in self.inputs.items()
        ]
        stored = [numpy_helper.from_array(a, name) for name, a in self.operands.items() if name not in self.inputs]
        results = [ValueInfoProto(name=name) for name in outputs or self.outputs]
        graph = helper.make_graph(self.nodes if nodes is None else nodes, "fuzzed", ports, results, stored)
        imports = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        return helper.make_model(graph, ir_version=10, opset_imports=imports)

    def feeds(self) -> Feeds:
        return {name: self.operands[name] for name in self.inputs}

    def samples(self, random: Random) -> list[Feeds]:
        """The fragment's own operands, then other sizes of the dynamic axes and other values."""
        names = sorted({n for shape in self.inputs.values() for n in shape if isinstance(n, str)})
        samples = [self.feeds()]
        for turn in range(_SAMPLES_OF_DYNAMIC_AXES if names else 2 * bool(self.inputs)):
            sizes = {name: random.choice([1, 2, 3, 5]) for name in names if turn == 0 or random.random() < 0.4}
            feeds = {}
            for name, array in samples[0].items():
                shape = tuple(sizes.get(n, size) for n, size in zip(self.inputs[name], array.shape, strict=True))
                feeds[name] = random_array(random, shape, array.dtype) if turn % 2 else np.resize(array, shape)
            samples.append(feeds)
        return samples


@cache
def _vectors() -> list[Fragment]:
    with tarfile.open(_VECTORS) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    fragments = []
    for path in sorted(name for name in files if name.endswith("/model.onnx")):
        model, folder = onnx.load_from_string(files[path]), path.removesuffix("model.onnx")
        graph, opsets = model.graph, {entry.domain: entry.version for entry in model.opset_import}
        # The block size of the NCHWc operators depends on the processor.
        if opsets[""] > schemas.newest_opset() or "com.microsoft.nchwc" in opsets:
            continue
        tensors = {
            port.name: onnx.load_tensor_from_string(files[f"{folder}test_data_set_0/input_{slot}.pb"])
            for slot, port in enumerate(graph.input)
        }
        tensors |= {tensor.name: tensor for tensor in graph.initializer}
        operands = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
        fragments.append(Fragment(list(graph.node), operands, [port.name for port in graph.output], opsets))
    return fragments


def _parameter(schema: Schema, slot: int) -> Schema:
    return schema.inputs[min(slot, len(schema.inputs) - 1)]  # The last may be variadic.


def _new_operand(random: Random, fragment: Fragment, node: NodeProto, schema: Schema, slot: int) -> str:
    """Of the type of the operands with the same constraint, and with sizes that the other operands have."""
    parameter = _parameter(schema, slot)
    present = {place: fragment.operands[name] for place, name in enumerate(node.input) if name in fragment.operands}
    alike = [array for place, array in present.items() if _parameter(schema, place).typeStr == parameter.typeStr]
    dtype = alike[0].dtype if alike else schemas.random_dtype(random, schema, parameter)
    shapes = [array.shape for array in present.values()]
    if shapes:
        like = random.choice(shapes)
        sizes = [1, len(like), *(n for shape in shapes for n in shape)]
        shape = random.choice([like, like, like[-1:], (), (random.choice(sizes),), tuple(random.choices(sizes, k=2))])
    else:
        shape = tuple(random.choices([1, 2, 2, 3, 4], k=random.choice([0, 1, 2, 2, 3, 3, 4, 4])))
    name = f"operand{len(fragment.operands)}"
    fragment.operands[name] = random_array(random, shape, dtype)
    return name


def _from_schema(random: Random) -> Fragment:
    schema = random.choice(schemas.runnable_schemas())
    outputs = [f"y{slot}" for slot in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, [], outputs, domain=schema.domain)
    opset = schema.since_version if schema.domain else max(schema.since_version, schemas.OLDEST_OPSET)
    fragment = Fragment([node], {}, outputs, {"": 21, schema.domain: opset})
    for slot in range(random.randint(schema.min_input, min(schema.max_input, schema.min_input + 2))):
        node.input.append(_new_operand(random, fragment, node, schema, slot))
    for _, attribute in sorted(schema.attributes.items()):
        if attribute.required:
            _set_attribute(random, node, attribute)
    return fragment


def _set_attribute(random: Random, node: NodeProto, attribute: Schema) -> None:
    current = next((given for given in node.attribute if given.name == attribute.name), None)
    value = schemas.random_attribute(random, attribute, current and helper.get_attribute_value(current))
    if value is not None:
        if current is not None:
            node.attribute.remove(current)
        kind = AttributeProto.AttributeType.Value(attribute.type.name)
        node.attribute.append(helper.make_attribute(attribute.name, value, attr_type=kind))


# Each change takes one node of the fragment, and does nothing if it does not apply.
Change = Callable[[Random, Fragment, NodeProto, Schema], None]


def _change_attribute(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    if node.attribute and random.random() < 0.15:
        del node.attribute[random.randrange(len(node.attribute))]
    elif schema.attributes:
        _set_attribute(random, node, schema.attributes[random.choice(sorted(schema.attributes))])


def _change_opset(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    fragment.opsets[""] = random.choice(schemas.opsets_around_changes(node.op_type))


def _change_inputs(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    """Gives or omits an input."""
    if schema.inputs:
        slot = random.randrange(min(schema.min_input, schema.max_input - 1), min(schema.max_input, len(node.input) + 3))
        node.input.extend([""] * (slot + 1 - len(node.input)))
        node.input[slot] = "" if node.input[slot] else _new_operand(random, fragment, node, schema, slot)
        while node.input and not node.input[-1] and random.random() < 0.9:
            del node.input[-1]


def _change_outputs(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    if len(node.output) < schema.max_output and random.random() < 0.5:
        node.output.append(f"{node.output[0]}_{len(node.output)}")
        fragment.outputs.append(node.output[-1])
    elif len(node.output) > 1 and len(fragment.outputs) > 1 and node.output[-1] in fragment.outputs:
        fragment.outputs.remove(node.output.pop())


def _slots(fragment: Fragment, node: NodeProto) -> list[int]:
    """Of the operands that may change. An input may not, since the other model of the pair has it too."""
    return [slot for slot, name in enumerate(node.input) if name in fragment.operands and name not in fragment.inputs]


def _change_type(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    """Of all the operands under one type constraint."""
    if (slots := _slots(fragment, node)) and schema.inputs:
        parameter = _parameter(schema, random.choice(slots))
        dtype = schemas.random_dtype(random, schema, parameter)
        for slot in slots:
            if _parameter(schema, slot).typeStr == parameter.typeStr:
                fragment.operands[node.input[slot]] = converted(fragment.operands[node.input[slot]], dtype)


def _resized(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.resize(array, shape) if array.size else converted(np.ones(shape), array.dtype)


def _change_shape(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    """The rank of one operand, or the size of one of its axes."""
    if slots := _slots(fragment, node):
        name = node.input[random.choice(slots)]
        array = fragment.operands[name]
        shape = list(array.shape)
        if shape and random.random() < 0.55:
            axis = random.randrange(len(shape))
            shape[axis] = random.choice([0, 1, 1, shape[axis] + 1, 2 * shape[axis], shape[axis] // 2])
        else:
            shape = random.choice([[1, *shape], [*shape, 1], shape[1:], shape[:-1], [array.size], []])
        fragment.operands[name] = _resized(array, shape)


def _change_size_everywhere(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    """All axes of one size get another, so that the operands still fit each other."""
    names = [node.input[slot] for slot in _slots(fragment, node)]
    if sizes := [n for name in names for n in fragment.operands[name].shape]:
        old = random.choice(sizes)
        new = random.choice([0, 0, 1, old + 1, 2 * old])
        for name in names:
            array = fragment.operands[name]
            fragment.operands[name] = _resized(array, [new if n == old else n for n in array.shape])


def _change_element(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    if slots := _slots(fragment, node):
        # A small operand is more likely to be a size, an axis or an index.
        name = min((node.input[slot] for slot in random.choices(slots, k=2)), key=lambda n: fragment.operands[n].size)
        array = fragment.operands[name].copy()
        if array.size and array.dtype.kind in "iuf":
            place = random.randrange(array.size)
            value = random.choice([0, 1, -1, 2, -2, 3, -3, 4, 5, -5, float(array.flat[place]) % 64 + 1])
            array.flat[place] = converted(np.array(value), array.dtype)
            fragment.operands[name] = array


def _change_to_large(random: Random, fragment: Fragment, node: NodeProto, schema: Schema) -> None:
    """Wide integers get values that a float or a double does not hold, which shows a kernel that computes in those."""
    if not schema.inputs or node.op_type in _TAKE_SIZES:
        return
    slots = [slot for slot in _slots(fragment, node) if _parameter(schema, slot).typeStr == schema.inputs[0].typeStr]
    if names := [node.input[slot] for slot in slots if fragment.operands[node.input[slot]].dtype.kind in "iu"]:
        name = random.choice(names)
        array = fragment.operands[name].copy()
        limits = np.iinfo(array.dtype)
        step = 4096 if limits.bits == 64 else 1  # The evaluator ranks integers as doubles.
        base = random.choice([n for n in (2**24 + 1, 2**30 + 1, 2**53 + 1, limits.max - 3 * step) if n < limits.max])
        for place in range(array.size):
            if place == 0 or random.random() < 0.6:
                value = base + step * random.randint(0, 3)
                array.flat[place] = -value - 1 if limits.min and random.random() < 0.2 else value
        fragment.operands[name] = array


_CHANGES: dict[Change, int] = {
    _change_to_large: 2,
    _change_attribute: 7,
    _change_shape: 6,
    _change_element: 3,
    _change_type: 3,
    _change_opset: 3,
    _change_inputs: 3,
    _change_size_everywhere: 2,
    _change_outputs: 1,
}


def changed(random: Random, original: Fragment) -> Fragment:
    """With one change, which may well make it invalid."""
    fragment = original.copy()
    for _ in range(8):
        node = random.choice(fragment.nodes)
        if (schema := fragment.schema(node)) is not None:
            random.choices(list(_CHANGES), list(_CHANGES.values()))[0](random, fragment, node, schema)
        same_operands = all(array is original.operands.get(name) for name, array in fragment.operands.items())
        if not same_operands or (fragment.nodes, fragment.opsets) != (original.nodes, original.opsets):
            break
    return fragment


@cache
def _vectors_by_operator() -> dict[str, list[Fragment]]:
    grouped = defaultdict(list)
    for fragment in _vectors():
        for op_type in sorted({node.op_type for node in fragment.nodes}):
            grouped[op_type].append(fragment)
    return dict(grouped)


def operators_with_vectors() -> list[str]:
    return sorted(_vectors_by_operator())


def random_fragment(random: Random, changes: int, operators: Sequence[str] = ()) -> Fragment:
    """All of its operands are stored. With `operators`, it starts from a vector of one of them."""
    if operators:
        fragment = random.choice(_vectors_by_operator()[random.choice(operators)]).copy()
    else:
        fragment = _from_schema(random) if random.random() < 0.2 else random.choice(_vectors()).copy()
    for _ in range(changes):
        fragment = changed(random, fragment)
    return fragment


def declare_inputs(random: Random, fragment: Fragment, *, dynamic: bool) -> None:
    """Turns some operands into inputs. Dynamic axes of one size share a name, or each has its own."""
    shares_names = random.random() < 0.5
    for place, (name, array) in enumerate(fragment.operands.items()):
        can_be_fed = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all())
        may_be_shape = array.dtype.kind == "i" and array.ndim <= 1
        if (
            can_be_fed
            and array.dtype.isbuiltin == 1
            and random.random() < (0.9, 0.15 if may_be_shape else 0.5)[place > 0]
        ):
            fragment.inputs[name] = list(array.shape)
            for axis, n in enumerate(array.shape):
                if dynamic and n and random.random() < 0.4:
                    fragment.inputs[name][axis] = f"n{n}" if shares_names else f"{name}_{axis}"
