"""Each change is made with the hashes updated to match, so only the content can give it away."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from assurance_samples import (
    PLAN,
    build,
    classifier,
    edit_allocation,
    node,
    partition_table,
    set_tensor,
    tamper,
    tensor,
)
from onnx import helper

import onnxproof


def test_the_pieces_pass_with_a_certificate_that_check_accepts(delivered, cli):
    status, out, _ = cli("partition-check c.onnx pieces --plan plan.toml --json")
    found = json.loads(out)
    (added,) = found["additions"]
    assert (status, found["proof"]["values"]) == (0, "equal")
    assert (added["node"], added["copy"], added["output"]) == ("conv1", "conv1/copy", "conv1/agrees")
    assert cli("check", found["certificate"], "c.onnx", found["reconstruction"])[0] == 0
    assert cli("check", found["certificate"], "a.onnx", found["reconstruction"])[0] == 1


def test_a_harmless_change_passes_only_once_the_hash_matches(delivered, check):
    piece = onnx.load("pieces/fast.onnx")
    piece.doc_string = "a note"
    onnx.save(piece, "pieces/fast.onnx")
    assert check()["kinds"] == {"evidence"}
    tamper("fast", lambda piece: None)
    assert check()["status"] == 0


def rewire(name, slot, value):
    return lambda piece: node(piece, name).input.__setitem__(slot, value)


def set_attribute(name, attribute, value):
    def change(piece):
        next(a for a in node(piece, name).attribute if a.name == attribute).CopyFrom(
            helper.make_attribute(attribute, value)
        )

    return change


def set_operator(name, operator):
    return lambda piece: setattr(node(piece, name), "op_type", operator)


def nudge_weight(piece):
    set_tensor(piece, "fc.bias", np.nextafter(tensor(piece, "fc.bias"), np.float32(9)))


def insert_identity(piece):
    piece.graph.node.insert(0, helper.make_node("Identity", ["active"], ["same"], "extra"))
    node(piece, "conv2").input[0] = "same"


def bypass_clip(piece):
    piece.graph.node.remove(node(piece, "clip"))
    node(piece, "fc").input[0] = "flat"


def swap_results(piece):
    """Every node reads the names that it did, but one name now has another meaning."""
    node(piece, "bn1").output[0], node(piece, "relu1").output[0] = "active", "normal"
    node(piece, "relu1").input[0] = "active"


def expose_bias(piece):
    piece.graph.input.append(helper.make_tensor_value_info("fc.bias", 1, [3]))


def ask_for_bias(piece):
    expose_bias(piece)
    piece.graph.initializer.remove(next(t for t in piece.graph.initializer if t.name == "fc.bias"))


def store_the_boundary(piece):
    del piece.graph.input[:]
    piece.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 4, 6, 6), np.float32), "active"))


def declare(ports, *declaration):
    def change(piece):
        group = getattr(piece.graph, ports)
        for port in [port for port in group if port.name == declaration[0]]:
            group.remove(port)
        group.append(helper.make_tensor_value_info(*declaration))

    return change


def add_dead_node(piece):
    piece.graph.node.append(helper.make_node("Exp", ["logits"], ["unused"], "conv1/copy"))


SIX = onnx.numpy_helper.from_array(np.float32(6.5))
CHANGES = {
    "rewired boundary": ("reliable", swap_results, "connection", "'relu1' in piece 'reliable' writes 'normal'"),
    "rewired inside": ("fast", rewire("skip", 1, "mixed"), "connection", "reads 'remixed', 'mixed', but"),
    "weight": ("fast", nudge_weight, "weight", "'fc.bias' of piece 'fast' was changed"),
    "weight exposed": ("fast", expose_bias, "weight", "replaced by a caller"),
    "weight from outside": ("fast", ask_for_bias, "boundary", "neither the caller nor an earlier piece"),
    "boundary stored": ("fast", store_the_boundary, "weight", "'active' of piece 'fast' is not stored in the model"),
    "attribute": ("fast", set_attribute("pool", "kernel_shape", [2, 2]), "attribute", "is [2, 2], but [3, 3]"),
    "constant node": ("fast", set_attribute("bound", "value", SIX), "attribute", "value differs"),
    "operator": ("reliable", set_operator("relu1", "Abs"), "operator", "applies Abs, but Relu"),
    "opset": ("fast", lambda piece: setattr(piece.opset_import[0], "version", 16), "opset", "imports opset 16"),
    "IR version": ("fast", lambda piece: setattr(piece, "ir_version", 9), "opset", "IR version 9"),
    "extra node": ("fast", insert_identity, "extra node", "Identity 'extra'"),
    "extra dead node": ("fast", add_dead_node, "extra node", "Exp 'conv1/copy'"),
    "missing node": ("fast", bypass_clip, "missing node", "lacks 'clip'"),
    "extra output": ("reliable", declare("output", "edges", 1, None), "boundary", "nothing asks for"),
    "missing output": ("reliable", lambda piece: piece.graph.output.pop(0), "boundary", "needs 'active'"),
    "narrowed boundary": ("fast", declare("input", "active", 1, [1, 4, 6, 6]), "boundary", "[batch, 4, 6, 6] in the"),
    "boundary's rank": ("fast", declare("input", "active", 1, ["batch", 4, 6]), "boundary", "declares 'active'"),
    "boundary's type": ("fast", declare("input", "active", 10, None), "boundary", "as float16"),
    "narrowed input": ("reliable", declare("input", "image", 1, [1, 2, 6, 6]), "boundary", "the model takes"),
    "false hint": ("fast", declare("value_info", "flat", 1, [1, 16]), "boundary", "declares 'flat'"),
    "undefined value": ("fast", rewire("conv2", 0, "edges"), "malformed piece", "'edges', which is undefined"),
    "no record": ("fast", lambda piece: piece.ClearField("metadata_props"), "evidence", "no record of its origin"),
}


@pytest.mark.parametrize(("name", "change", "kind", "said"), CHANGES.values(), ids=CHANGES)
def test_an_unauthorised_change_fails(delivered, check, name, change, kind, said):
    tamper(name, change)
    found = check()
    assert found["status"] == 1
    assert kind in found["kinds"]
    assert said in found["text"]
    assert "SHA-256" not in found["text"]


def test_a_boundary_that_is_rewired_on_both_sides_fails_and_changes_the_values(delivered, check):
    def take_it_before_the_relu(piece):
        for port in [*piece.graph.input, *piece.graph.output]:
            port.name = port.name.replace("active", "normal")
        for found in piece.graph.node:
            found.input[:] = [name.replace("active", "normal") for name in found.input]

    tamper("reliable", take_it_before_the_relu)
    tamper("fast", take_it_before_the_relu)
    found = check()
    assert (found["status"], found["kinds"]) == (1, {"connection"})
    assert found["proof"]["values"] != "equal"


def test_a_node_on_the_wrong_platform_fails_though_the_values_are_equal(delivered, partition, check):
    """The pieces of another plan, relabelled throughout with the hash and the rules of this one."""
    honest = json.loads(Path("pieces/allocation.json").read_text())
    labels = {name: onnx.load(f"pieces/{name}.onnx").metadata_props[0] for name in honest["order"]}
    partition(None, PLAN.replace(', "relu1"', ""))
    Path("plan.toml").write_text(PLAN)
    edit_allocation(lambda allocation: allocation.update(honest))
    for name, label in labels.items():
        tamper(name, lambda piece, label=label: piece.metadata_props[0].CopyFrom(label))
    found = check()
    assert (found["status"], found["kinds"], found["proof"]["values"]) == (1, {"platform"}, "equal")
    assert "'relu1' is in 'fast' on the platform 'gpu', but the plan puts it in 'reliable'" in found["text"]


def test_a_missing_piece_fails_even_if_the_allocation_forgets_it(delivered, check):
    Path("pieces/fast.onnx").unlink()
    assert (check()["status"], check()["kinds"]) == (1, {"missing piece"})
    edit_allocation(lambda allocation: (allocation["order"].pop(), allocation["pieces"].pop()))
    assert (check()["status"], check()["kinds"]) == (1, {"missing piece", "evidence"})


def merge_the_copy(piece):
    piece.graph.node.remove(node(piece, "conv1/copy"))
    node(piece, "conv1/compare/Equal").input[1] = "edges"


def compare_with_another_node(piece):
    merge_the_copy(piece)
    node(piece, "conv1/compare/Equal").input[1] = "normal"


def strip_redundancy(piece):
    for found in [found for found in piece.graph.node if found.name.startswith("conv1/")]:
        piece.graph.node.remove(found)
    piece.graph.output.pop()


def always_agree(piece):
    strip_redundancy(piece)
    true = onnx.numpy_helper.from_array(np.array(True))
    piece.graph.node.append(helper.make_node("Constant", [], ["conv1/agrees"], "yes", value=true))
    piece.graph.output.append(helper.make_tensor_value_info("conv1/agrees", 9, []))


def copy_the_result(piece):
    node(piece, "conv1/copy").CopyFrom(helper.make_node("Identity", ["edges"], ["conv1/copy/0"], "conv1/copy"))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (merge_the_copy, "compared with itself"),
        (strip_redundancy, "no output 'conv1/agrees'"),
        (always_agree, "does not come from a comparison"),
        (copy_the_result, "applies Identity, but Conv"),
        (lambda piece: piece.graph.output.pop(), "no output 'conv1/agrees'"),
        (rewire("conv1/copy", 0, "image"), "reads 'image'"),
        (set_attribute("conv1/copy", "pads", [0, 0, 2, 2]), "pads is [0, 0, 2, 2]"),
        (compare_with_another_node, "not compared with that of a copy"),
        (rewire("conv1/compare/Equal", 0, "normal"), "not each of its results"),
        (set_operator("conv1/compare/Equal", "LessOrEqual"), "was changed at"),
        (set_operator("conv1/compare/ReduceSum", "ReduceMin"), "was changed at"),
        (set_operator("conv1/compare/Not", "Identity"), "was changed at"),
        (set_attribute("conv1/compare/Cast", "to", 2), "was changed at"),  # A count in 8 bits wraps to zero.
        (set_attribute("conv1/compare/ReduceSum", "keepdims", 1), "was changed at"),
    ],
)
def test_weakened_redundancy_fails_though_the_values_are_equal(delivered, check, change, said):
    tamper("reliable", change)
    found = check()
    assert (found["status"], found["kinds"], found["additions"]) == (1, {"redundancy"}, [])
    assert said in found["text"]
    assert found["proof"]["values"] == "equal"


def test_onnxruntime_merges_the_copy_and_that_fails(delivered, check):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = "optimized.onnx"
    onnxruntime.InferenceSession("pieces/reliable.onnx", options, providers=["CPUExecutionProvider"])
    tamper("reliable", lambda piece: piece.CopyFrom(onnx.load("optimized.onnx")))
    assert "compared with itself" in check()["text"]


def test_each_result_of_a_node_must_be_compared(partition, check):
    model = build("(float[4] x) => (float[2] a, float[2] b) { [cut] a, b = Split(x) }")
    partition(model, partition_table("all", redundant=["cut"]))
    assert check()["status"] == 0
    tamper("all", rewire("cut/compare/Cast~3", 0, "cut/compare/ReduceSum"))
    assert "not each of its results" in check()["text"]


def test_redundancy_that_the_plan_does_not_ask_for_is_an_extra(partition, check):
    partition(classifier())
    Path("plan.toml").write_text(PLAN.replace('redundant = ["conv1"]', ""))
    assert {"extra node", "boundary"} <= check()["kinds"]


def test_a_changed_function_fails(partition, check):
    function = '<domain: "own", opset_import: ["" : 17]> Twice (p) => (q) { q = Add(p, p) }'
    model = build("(float[2] x) => (float[2] y) { y = own.Twice(x) }", imports=', "own" : 1', functions=function)
    partition(model, partition_table("all"))
    tamper("all", lambda piece: setattr(piece.functions[0].node[0], "op_type", "Mul"))
    assert check()["text"] == "the functions of piece 'all' are not the model's: see 'Twice'"


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda allocation: allocation["order"].reverse(), "boundary"),
        (lambda allocation: allocation["order"].append("fast"), "evidence"),
        (lambda allocation: allocation["pieces"][0].update(platform="gpu"), "platform"),
        (lambda allocation: allocation["pieces"][0].update(file="../other.onnx"), "evidence"),
        (lambda allocation: allocation["pieces"][0].update(redundant=[]), "evidence"),
        (lambda allocation: allocation["pieces"][0]["nodes"].append("conv2"), "evidence"),
        (lambda allocation: allocation["pieces"].append({"name": "spare"}), "evidence"),
        (lambda allocation: allocation["plan"]["partitions"].pop(), "evidence"),
        (lambda allocation: allocation.update(previous=None), "evidence"),
        (lambda allocation: allocation.update(model=7, plan=[]), "evidence"),
    ],
)
def test_an_untrue_allocation_fails(delivered, check, change, kind):
    edit_allocation(change)
    assert (check()["status"], check()["kinds"]) == (1, {kind})


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("allocation.json", b'{"order": ', "is damaged"),
        ("allocation.json", b'{"format": "onnxproof-allocation", "format_version": 1}', "'order' must be"),
        ("allocation.json", b'{"format": "onnxproof-allocation", "format_version": 2}', "reads only 1"),
        ("fast.onnx", b"", "empty"),
    ],
)
def test_an_unreadable_file_is_bad_input(delivered, check, name, content, said):
    Path("pieces", name).write_bytes(content)
    found = check()
    assert found["status"] == 2
    assert name in found["text"]
    assert said in found["text"]


@pytest.mark.parametrize("offer", ["none", "another pair's", "one with a step missing"])
def test_only_a_certificate_that_the_kernel_replays_makes_it_hold(delivered, check, monkeypatch, offer):
    honest = onnxproof.compare

    def prover(left, right, **options):
        result = honest(*(["a.onnx"] * 2 if offer == "another pair's" else [left, right]), **options)
        if offer == "one with a step missing":
            result.certificate.manifest["steps"].pop()
        return replace(result, certificate=None) if offer == "none" else result

    monkeypatch.setattr(onnxproof, "compare", prover)
    found = check()
    assert (found["status"], found["holds"], found["proof"]["values"]) == (3, False, "undecided")
