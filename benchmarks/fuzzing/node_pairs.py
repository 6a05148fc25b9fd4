"""Pairs about one fragment: whether it runs, what it computes, and whether a change or a subgraph alters that."""

from __future__ import annotations

from random import Random

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fuzzing import schemas
from fuzzing.fragments import Fragment, changed, declare_inputs, random_fragment
from fuzzing.judge import FuzzedPair
from fuzzing.runtime import RUNTIME, Failure, Outputs, runs

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout", "Sampling")


def _outputs(fragment: Fragment) -> Outputs:
    return RUNTIME.run(fragment.model(), [fragment.feeds()])[0]


def _constant(name: str, array: np.ndarray) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))


def _running_fragment(random: Random) -> tuple[Fragment, list[np.ndarray]]:
    """One that runs and draws no random numbers, with the tensors that it returns."""
    while True:
        fragment = random_fragment(random, random.choice([0, 1, 1, 2, 3]))
        if not any(word in node.op_type for node in fragment.nodes for word in _RANDOM):
            outputs = _outputs(fragment)
            if isinstance(outputs, list) and all(isinstance(output, np.ndarray) for output in outputs):
                return fragment, outputs


def run_conditions(random: Random) -> FuzzedPair:
    """Both models return an input as it is, and the right one also runs a fragment, which may be invalid.

    A proof says that the fragment runs on every input, and a rejection that it fails on the witness.
    """
    while True:
        fragment = random_fragment(random, random.choice([1, 1, 1, 2, 2, 3]))
        outputs = _outputs(fragment)
        if not (isinstance(outputs, Failure) and outputs.stage in ("no kernel", "no answer")):
            break
    declare_inputs(random, fragment, dynamic=random.random() < 0.4)
    fragment.operands["kept"], fragment.inputs["kept"] = np.float32([1]), [1]
    kept = [helper.make_node("Identity", ["kept"], ["result"])]
    left, right = fragment.model(kept, ["result"]), fragment.model([*fragment.nodes, *kept], ["result"])
    return FuzzedPair("run conditions", left, right, fragment.samples(random))


def hypotheses(random: Random) -> FuzzedPair:
    """The left model runs a fragment, and returns the shape of an input. The right returns that of the first sample.

    A proof says that the fragment runs on no other shape, which it takes from the left model's run conditions.
    """
    while True:
        fragment, _ = _running_fragment(random)
        declare_inputs(random, fragment, dynamic=False)
        if axes := [(name, axis) for name, shape in fragment.inputs.items() for axis, n in enumerate(shape) if n]:
            break
    name, axis = random.choice(axes)
    fragment.inputs[name][axis], array = "n", fragment.operands[name]
    left = fragment.model([*fragment.nodes, helper.make_node("Shape", [name], ["result"])], ["result"])
    right = fragment.model([_constant("result", np.array(array.shape))], ["result"])
    size = array.shape[axis]
    sizes = sorted({1, 2, size - 1, size, size + 1, 2 * size, size // 2} - {0})
    samples = [{**fragment.feeds(), name: np.take(array, range(n), axis, mode="wrap")} for n in sizes]
    return FuzzedPair("hypotheses", left, right, samples)


def folded(random: Random) -> FuzzedPair:
    """A fragment against what onnxruntime computed for it: the values, or only their shapes."""
    fragment, outputs = _running_fragment(random)
    if random.random() < 0.5:
        declare_inputs(random, fragment, dynamic=False)
        fragment.nodes += [helper.make_node("Shape", [name], [f"{name}_shape"]) for name in fragment.outputs]
        fragment.outputs = [f"{name}_shape" for name in fragment.outputs]
        outputs = [np.array(output.shape, np.int64) for output in outputs]
    sides = [fragment.model(), fragment.model([*map(_constant, fragment.outputs, outputs)])]
    random.shuffle(sides)
    return FuzzedPair("folded", *sides, fragment.samples(random), is_equivalent=not fragment.inputs)


def variant(random: Random) -> FuzzedPair:
    """A fragment against itself with one change."""
    fragment, _ = _running_fragment(random)
    declare_inputs(random, fragment, dynamic=random.random() < 0.3)
    other = changed(random, fragment)
    other.outputs = [name for name in fragment.outputs if name in other.outputs] or other.outputs
    fragment.outputs = [name for name in other.outputs if name in fragment.outputs] or fragment.outputs
    sides = [fragment.model(), other.model()]
    if random.random() < 0.5 and runs(_outputs(other)):
        sides.reverse()
    return FuzzedPair("variant", *sides, fragment.samples(random))


def _body(fragment: Fragment, prefix: str) -> tuple[list[NodeProto], list[str]]:
    """Its nodes and outputs under new names, since a subgraph may not reuse those of the graph around it."""
    nodes = fragment.copy().nodes
    made = {name for node in nodes for name in node.output if name}
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [prefix + name if name in made else name for name in names]
    return nodes, [prefix + name for name in fragment.outputs]


def _branch(fragment: Fragment, prefix: str) -> onnx.GraphProto:
    nodes, outputs = _body(fragment, prefix)
    return helper.make_graph(nodes, prefix, [], [ValueInfoProto(name=name) for name in outputs])


def in_branch(random: Random, fragment: Fragment) -> onnx.ModelProto:
    """The branch that is never taken holds a changed copy, which may be invalid."""
    other, is_then = changed(random, fragment), random.random() < 0.5
    for node in other.nodes:
        node.input[:] = [
            f"other_{name}" if name in other.operands.keys() - other.inputs else name for name in node.input
        ]
    taken, dead = _branch(fragment, "taken_"), _branch(other, "dead_")
    dead.initializer.extend(
        numpy_helper.from_array(array, f"other_{name}")
        for name, array in other.operands.items()
        if name not in other.inputs
    )
    branches = {"then_branch": taken, "else_branch": dead} if is_then else {"then_branch": dead, "else_branch": taken}
    choice = helper.make_node("If", ["condition"], fragment.outputs, **branches)
    return fragment.model([_constant("condition", np.array(is_then)), choice])


def in_loop(random: Random, fragment: Fragment) -> onnx.ModelProto:
    """One round, whose scan outputs lose their leading axis again."""
    nodes, outputs = _body(fragment, "round_")
    ports = [
        helper.make_tensor_value_info("counter", TensorProto.INT64, []),
        helper.make_tensor_value_info("going", TensorProto.BOOL, []),
    ]
    nodes.append(helper.make_node("Identity", ["going"], ["again"]))
    body = helper.make_graph(nodes, "body", ports, [ValueInfoProto(name=name) for name in ("again", *outputs)])
    loop = helper.make_node("Loop", ["rounds", ""], [f"all_{name}" for name in fragment.outputs], body=body)
    firsts = [helper.make_node("Gather", [f"all_{name}", "round_0"], [name]) for name in fragment.outputs]
    return fragment.model([_constant("rounds", np.array(1)), _constant("round_0", np.array(0)), loop, *firsts])


def in_function(random: Random, fragment: Fragment) -> onnx.ModelProto:
    """The model may import another opset than the function does."""
    names = list(fragment.operands)
    imports = [helper.make_opsetid(*entry) for entry in fragment.opsets.items()]
    function = helper.make_function("local", "Wrapped", names, fragment.outputs, fragment.nodes, imports)
    outer = fragment.copy()
    outer.opsets["local"] = 1
    if random.random() < 0.6:
        outer.opsets[""] = random.choice(schemas.opsets_around_changes(random.choice(fragment.nodes).op_type))
    model = outer.model([helper.make_node("Wrapped", names, fragment.outputs, domain="local")])
    model.functions.append(function)
    return model


def nested(random: Random) -> FuzzedPair:
    """A fragment against itself in a branch, a loop or a function."""
    fragment, _ = _running_fragment(random)
    declare_inputs(random, fragment, dynamic=random.random() < 0.3)
    kind, nest = random.choices([("branch", in_branch), ("loop", in_loop), ("function", in_function)], [3, 1, 3])[0]
    sides = [fragment.model(), nest(random, fragment)]
    if random.random() < 0.3 and runs(RUNTIME.run(sides[1], [fragment.feeds()])[0]):
        sides.reverse()
    return FuzzedPair(kind, *sides, fragment.samples(random))


def damage(random: Random, model: onnx.ModelProto) -> None:
    """Breaks, or only bends, a rule that holds for the whole model."""
    graph, node = model.graph, random.choice(model.graph.node)
    match random.randrange(12):
        case 0:
            model.ir_version = random.choice([0, 2, 3, 4, 7, 11, 12, 13, 14, 15, 99])
        case 1:
            node.name = "twice"
            graph.node.append(helper.make_node("Identity", node.output[:1], ["spare"], random.choice(["twice", ""])))
        case 2:
            domain = random.choice(["", "ai.onnx", "ai.onnx.ml", "com.microsoft", "unknown"])
            model.opset_import.append(helper.make_opsetid(domain, random.choice([0, 1, 2, 6, 13, 21, 99])))
        case 3:
            del model.opset_import[random.randrange(len(model.opset_import))]
        case 4:
            name = random.choice(["unknown", "__internal", *(attribute.name for attribute in node.attribute)])
            node.attribute.append(helper.make_attribute(name, random.choice([1, 1.0, "one", [1]])))
        case 5:
            node.domain = random.choice(["ai.onnx", "com.microsoft", "unknown"])
        case 6:
            random.choice([node.input, node.output]).append("")
        case 7:
            graph.node.append(helper.make_node(random.choice(["Unknown", "Relu", "Not"]), node.output[:1], ["spare"]))
        case 8:
            nodes = list(graph.node)[::-1]
            del graph.node[:]
            graph.node.extend([helper.make_node("Identity", node.output[:1], ["spare"]), *nodes])
        case 9:
            dtype, shape = random.choice([1, 1, 7, 9, 11]), random.choice([None, [], [2], ["n"], ["n", "n"]])
            name = random.choice([*node.input, *node.output, "absent"])
            graph.value_info.append(helper.make_tensor_value_info(name, dtype, shape))
        case 10:
            port = random.choice(graph.output)
            dtype, shape = random.choice([0, 1, 1, 7]), random.choice([None, [], [2], ["n"], [None, None], [2, 3]])
            port.CopyFrom(helper.make_tensor_value_info(port.name, dtype, shape))
        case 11:
            graph.initializer.append(numpy_helper.from_array(np.float32([1]), random.choice([*node.output, "unused"])))


def damaged(random: Random) -> FuzzedPair:
    """A fragment against a copy that may not load."""
    fragment, _ = _running_fragment(random)
    declare_inputs(random, fragment, dynamic=random.random() < 0.3)
    right = fragment.model()
    damage(random, right)
    return FuzzedPair("damaged", fragment.model(), right, fragment.samples(random), may_be_refused=True)
