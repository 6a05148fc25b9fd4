import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from assurance_samples import (
    PLAN,
    TRAINING,
    build,
    classifier,
    needs_corpus,
    node,
    partition_table,
    run_model,
    run_pieces,
    tamper,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

IMAGES = {"image": np.random.default_rng(0).normal(size=(3, 2, 6, 6)).astype(np.float32)}
X = {"x": np.float32([[1, -2], [0, 4], [5, 6]])}
REST = partition_table("rest")


@pytest.fixture
def round_trip(partition, check):
    """The pieces must be valid ONNX, give the model's very outputs, and pass the second validator."""

    def run(model, plan, feeds):
        for found in partition(model, plan), check():
            assert found["status"] == 0, found["text"] or found["conclusion"]
        for piece in Path("pieces").glob("*.onnx"):
            onnx.checker.check_model(piece, full_check=True)
        values = run_pieces("pieces", feeds)
        for name, expected in run_model(model, feeds).items():
            np.testing.assert_array_equal(values[name], expected, strict=True)
        flags = [values[added["output"]] for added in found["additions"]]
        assert all(flag.dtype == bool and flag.shape == () and flag for flag in flags)
        return found

    return run


@needs_corpus
@pytest.mark.parametrize("name", ["named.reference.onnx", "named.trained.onnx"])
def test_the_plan_of_the_corpus(round_trip, name):
    feeds = {"image": np.random.default_rng(0).random((5, 3, 20, 20), np.float32)}
    found = round_trip(onnx.load(TRAINING / name), (TRAINING / "plan.toml").read_text(), feeds)
    assert [added["output"] for added in found["additions"]] == ["conv1/agrees"]


def test_a_piece_holds_its_own_share_and_declares_its_boundary(round_trip):
    round_trip(classifier(), PLAN, IMAGES)
    reliable, fast = (onnx.load(f"pieces/{name}.onnx").graph for name in ("reliable", "fast"))
    assert [port.name for port in reliable.output] == ["active", "conv1/agrees"]
    assert list(fast.input) == [onnx.helper.make_tensor_value_info("active", 1, ["batch", 4, 6, 6])]
    assert {t.name for t in fast.initializer} == {"conv2.weight", "conv3.weight", "fc.weight", "fc.bias", "target"}
    assert [found.op_type for found in reliable.node].count("Conv") == 2


@settings(max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(cuts=st.sets(st.integers(1, 12), max_size=4), doubled=st.sets(st.integers(0, 12)), order=st.randoms())
def test_any_cuts_in_any_order_with_any_redundancy(round_trip, cuts, doubled, order):
    model = classifier()
    names, ends = [found.name for found in model.graph.node], [0, *sorted(cuts), 13]
    tables = [
        partition_table(f"p{start}", *names[start:end], redundant=[names[n] for n in doubled if start <= n < end])
        for start, end in pairwise(ends)
    ]
    order.shuffle(tables)
    assert len(round_trip(model, "".join(tables), IMAGES)["additions"]) == len(doubled)


BRANCHES = """[choose] y = If<then_branch = t () => (float[n, 2] u) { u = Mul(a, w) },
                              else_branch = e () => (float[n, 2] v) { v = Neg(a) }>(c)"""
TWICE = '<domain: "own", opset_import: ["" : 17]> Twice (p) => (q) { q = Add(p, p) }'
SHAPES = "(float[n, 2] x) => (float[n, 2] y)"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"{SHAPES} {{ [first] a = Relu(x) c = Constant<value = bool {{1}}>() {BRANCHES} }}", {}),
        (f"{SHAPES} {{ [first] a = own.Twice(x) y = own.Twice(a) }}", {"imports": ', "own" : 1', "functions": TWICE}),
        (f"{SHAPES} {{ [first] a, b = Split<axis = 1>(x) y = Concat<axis = 1>(b, a) }}", {}),
        (f"{SHAPES} {{ [first] a = Shape(x) y = Reshape(x, a) }}", {}),
        (f"{SHAPES} {{ [first] a = Mul(x, w) y = Add(a, w) }}", {}),
        (f"{SHAPES} {{ [first] a = Mul(x, w) y = Relu(a) }}", {"opset": 9}),
        ("(float[n, 2] x, float[2] w) => (float[n, 2] y) { [first] a = Mul(x, w) y = Add(a, w) }", {}),
        ("(float[n, 2] x, float[2] w) => (float[n, 2] y) { [first] a = Mul(x, w) y = Neg(a) }", {"ir_version": 3}),
        ("(float[n, 2] x) => (float[n, 2] a, float[n, 2] y, float[n, 2] x) { [first] a = Relu(x) y = Neg(a) }", {}),
        ("(float[n, 2] x) => (float[n, 2] y, float[2] w) { [first] a = Relu(x) y = Neg(a) }", {}),
        ("(float[n, 2] x) => (int64[2, k] y) { z = Sub(x, x) [first] a = NonZero(z) y = Neg(a) }", {}),  # Empty.
    ],
)
def test_boundaries_of_every_kind(round_trip, text, options):
    model = build(text, {"w": (2,)}, **options)
    first = ["first", "Sub#0"] if "Sub" in text else ["first"]
    round_trip(
        model, partition_table("head", *first, redundant=["first"]) + partition_table("tail", redundant=["*"]), X
    )


def test_a_sequence_may_cross(round_trip, partition):
    model = build(f"{SHAPES} {{ [first] a = SequenceConstruct(x, x) y = SequenceAt(a, one) }}", {"one": np.int64(1)})
    found = round_trip(model, partition_table("head", "first") + REST, X)
    assert found["assumptions"] == ["a is seq(float32), as the pieces declare"]
    assert "cannot compare" in partition(model, partition_table("all", redundant=["first"]))["text"]


def test_a_false_hint_does_not_narrow_a_boundary(partition):
    model = classifier()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("active", 1, [1, 4, 6, 6]))
    assert partition(model)["status"] == 0
    assert len(run_pieces("pieces", IMAGES)["logits"]) == 3


def test_a_name_that_looks_like_a_glob_means_itself(round_trip):
    model = build(f"{SHAPES} {{ [a0] a = Relu(x) [b] y = Neg(a) }}")
    node(model, "b").name = "a[0]"
    assert round_trip(model, partition_table("last", "a[0]") + REST, X)["order"] == ["rest", "last"]


def test_external_data_goes_into_the_pieces(partition, check):
    onnx.save(classifier(), "c.onnx", save_as_external_data=True, location="c.data", size_threshold=60)
    assert (partition()["status"], check()["status"]) == (0, 0)
    np.testing.assert_array_equal(run_pieces("pieces", IMAGES)["logits"], run_model(classifier(), IMAGES)["logits"])


def test_large_tensors_are_compared_by_content_wherever_they_are_stored(partition, check, architecture):
    """The reader leaves large ones in the file, and must fetch each again: those within nodes too."""
    model = build(
        "(float[n, 2] x) => (float[n, 2] y) { [big] v = Constant() [first] a = MatMul(x, w) y = MatMul(a, v) }"
    )
    large = np.random.default_rng(0).random((2, 40_000), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(large, "w"))
    node(model, "big").attribute.append(onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(large.T)))
    architecture(model, model, None, "--output", "c.onnx")
    assert onnx.load("c.onnx").graph == model.graph
    assert (partition(None, partition_table("head", "first") + REST)["status"], check()["status"]) == (0, 0)
    np.testing.assert_array_equal(run_pieces("pieces", X)["y"], run_model(model, X)["y"])
    tamper("rest", lambda piece: setattr(node(piece, "big").attribute[0].t, "raw_data", large.tobytes()))
    assert check()["kinds"] == {"attribute"}


def test_a_custom_operator_needs_a_type_and_may_be_given_a_meaning(partition, check):
    model = build(f"{SHAPES} {{ [first] a = own.Twice(x) y = Neg(a) }}", imports=', "own" : 1')
    plan = partition_table("head", "first") + REST
    assert "the type of 'a' is needed" in partition(model, plan)["text"]
    Path("own.onnxtxt").write_text(TWICE)
    assert partition(model, plan, "--encodings", "own.onnxtxt")["status"] == 0
    assert check("--encodings", "own.onnxtxt")["status"] == 0
    assert "a shape that does not follow" in check()["text"]
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 1, ["n", 2]))
    assert "no shape is declared for 'a'" in partition(model, plan)["warnings"][-1]
    assert (check()["status"], check()["assumptions"]) == (0, ["the unknown operator own.Twice is a pure function"])


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("error", [2**-20, np.nan])
@pytest.mark.parametrize("slot", [0, 1])
def test_a_fault_in_one_element_of_the_copy_shows(partition, opset, error, slot):
    model = build("(float[n, 2] x) => (float[n, 1] a, float[n, 1] b) { [cut] a, b = Split<axis = 1>(x) }", opset=opset)
    assert partition(model, partition_table("all", redundant=["cut"]))["status"] == 0
    piece, faulty = onnx.load("pieces/all.onnx"), X["x"].copy()
    node(piece, "cut/copy").input[0] = "faulty"
    piece.graph.input.append(onnx.helper.make_tensor_value_info("faulty", 1, ["n", 2]))
    assert run_model(piece, X | {"faulty": faulty})["cut/agrees"]
    faulty[2, slot] += error
    assert not run_model(piece, X | {"faulty": faulty})["cut/agrees"]


@pytest.mark.parametrize(
    ("body", "plan", "said"),
    [
        ("[draw] y = RandomNormalLike(x)", partition_table("all", redundant=["draw"]), "draws random numbers"),
        ('[r] "r/agrees" = Relu(x) y = Neg("r/agrees")', partition_table("all", redundant=["r"]), "already has"),
        ("[dead] a = Relu(x) y = Neg(x)", partition_table("idle", "dead") + REST, "would have no output"),
    ],
)
def test_what_cannot_be_built_is_an_error(partition, body, plan, said):
    found = partition(build(f"{SHAPES} {{ {body} }}"), plan)
    assert found["status"] == 2
    assert said in found["text"]


def test_it_warns_of_optimizers_only_with_redundancy(partition):
    warning = partition(classifier())["warnings"][0]
    assert all(word in warning for word in ("merge", "onnxruntime", "onnxsim", "onnxslim", "'reliable.onnx'"))
    assert not any("merge" in warning for warning in partition(classifier(), REST)["warnings"])


def contents():
    return {path.name: path.read_bytes() for path in Path("pieces").iterdir()}


def test_a_second_run_replaces_its_own_files_and_no_others(partition):
    partition(classifier())
    first = contents()
    Path("pieces/notes.txt").write_text("mine")
    assert partition(None, REST)["status"] == 0
    assert set(contents()) == {"rest.onnx", "allocation.json", "notes.txt"}
    partition()
    assert contents() == first | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["fast.onnx", "allocation.json"])
def test_a_file_of_the_user_is_not_overwritten(partition, name):
    Path("pieces").mkdir()
    Path("pieces", name).write_bytes(classifier().SerializeToString() if "onnx" in name else json.dumps({}).encode())
    before = contents()
    assert "exists and is not" in partition(classifier())["text"]
    assert contents() == before


def test_a_piece_may_be_split_again_but_not_over_itself(partition, summary):
    partition(classifier())
    Path("again.toml").write_text(REST)
    assert "is an input" in summary("partition pieces/fast.onnx --plan again.toml --output pieces")["text"]
    assert summary("partition pieces/fast.onnx --plan again.toml --output again")["status"] == 0
    assert summary("partition-check pieces/fast.onnx again --plan again.toml")["status"] == 0
