import json

import numpy as np
import onnx
import pytest
from assurance_samples import PIN, SOBEL, TRAINING, build, classifier, needs_corpus, set_tensor, tensor

CASES = (TRAINING / "cases.jsonl").read_text().splitlines() if TRAINING.is_dir() else ["{}"]
ZEROS, ONES = np.zeros(4, np.float32), np.ones(4, np.float32)
ALIASED = {"[center]": '"bn1.bias" = Identity("conv1.bias") "bn1.var" = Identity("bn1.weight") [center]'}


def aliased():
    """As TorchScript exports a model whose tensors still have their initial values."""
    model = classifier(0, ALIASED, {"conv1.bias": ZEROS, "bn1.weight": ONES})
    for stored in [t for t in model.graph.initializer if t.name in ("bn1.bias", "bn1.var")]:
        model.graph.initializer.remove(stored)
    return model


@needs_corpus
@pytest.mark.parametrize("case", [json.loads(line) for line in CASES], ids=lambda case: case.get("id"))
def test_the_corpus(summary, case):
    policy = ["--policy", TRAINING / case["policy"]] if case["policy"] else []
    found = summary("architecture", TRAINING / case["reference"], TRAINING / case["trained"], *policy)
    assert (found["status"], found["holds"]) == (0 if case["holds"] else 1, case["holds"])


def test_it_lists_which_weights_changed_and_by_how_much(architecture):
    reference, trained = (classifier(0, tensors={"fc.bias": np.float32(bias)}) for bias in ([3, 0, 4], [3, 0.5, 4]))
    found = architecture(reference, trained)
    (weight,) = found["changed_weights"]
    assert (found["status"], weight["name"], weight["role"]) == (0, "fc.bias", "bias")
    assert (weight["changed_elements"], weight["largest_change"], weight["relative_change"]) == (1, 0.5, 0.1)


def test_names_and_the_order_of_tensors_play_no_part(architecture):
    trained = classifier(1)
    new_name = {name: f"t{n}" for n, name in enumerate({o for node in trained.graph.node for o in node.input} - {""})}
    del new_name["image"]
    for node in trained.graph.node:
        node.name = ""
        node.input[:], node.output[:] = ([new_name.get(n, n) for n in names] for names in (node.input, node.output))
    for stored in trained.graph.initializer:
        stored.name = new_name[stored.name]
    trained.graph.initializer.reverse()
    assert architecture(classifier(), trained, PIN)["status"] == 0


def test_aliases_may_become_tensors(architecture):
    assert architecture(aliased(), classifier(1))["status"] == 0


def test_a_frozen_tensor_is_told_from_its_aliases(architecture):
    trained = classifier(1, tensors={"bn1.bias": ZEROS})
    assert architecture(aliased(), trained, 'frozen = ["bn1.bias"]')["status"] == 0
    assert architecture(aliased(), trained, 'frozen = ["conv1.bias"]')["kinds"] == {"frozen"}
    trained = classifier(1, tensors={"conv1.bias": ZEROS})
    assert architecture(aliased(), trained, 'frozen = ["conv1.bias"]')["status"] == 0
    assert architecture(aliased(), trained, 'frozen = ["bn1.bias"]')["kinds"] == {"frozen"}


def test_layers_that_start_out_equal_may_not_become_one(architecture):
    random, tied = tensor(classifier(), "conv2.weight"), {'(mixed, "conv3.weight")': '(mixed, "conv2.weight")'}
    copied, zeroed = (classifier(0, (), {"conv2.weight": w, "conv3.weight": w}) for w in (random, 0 * random))
    assert architecture(copied, classifier(1))["status"] == 0
    assert architecture(copied, classifier(1, tied))["kinds"] == {"connection"}
    assert architecture(copied, classifier(0, tied))["status"] == 0  # Still equal, so stored once.
    assert architecture(zeroed, classifier(1, tied))["status"] == 0
    assert "was shared by 2 layers" in architecture(classifier(0, tied), classifier(1))["warnings"][0]


def test_a_missing_bias_is_one_of_zeros(architecture):
    bare = classifier(0, {', "conv1.bias")': ")"})
    assert architecture(bare, classifier(1))["status"] == 0
    assert architecture(classifier(tensors={"conv1.bias": ZEROS}), bare)["status"] == 0
    assert architecture(classifier(), bare)["kinds"] == {"connection"}
    assert architecture(bare, classifier(), 'frozen = ["conv1.*"]')["kinds"] == {"frozen"}


def test_a_default_may_be_written_out(architecture):
    spelt_out = {"Conv(active": 'Conv<group = 1, strides = [1, 1], auto_pad = "NOTSET">(active'}
    assert architecture(classifier(), classifier(1, spelt_out))["status"] == 0


@pytest.mark.parametrize(
    ("edits", "tensors", "kind", "said"),
    [
        ({"Add(remixed, active)": "Add(remixed, mixed)"}, {}, "connection", "Add 'skip' was the result of Relu"),
        ({"Sub(image, mean)": "Sub(mean, image)"}, {}, "connection", "Sub 'center'"),
        ({'(mixed, "conv3.weight")': '(mixed, "conv2.weight")'}, {}, "connection", "now share 'conv2.weight'"),
        ({'"bn1.weight", "bn1.bias"': '"bn1.bias", "bn1.weight"'}, {}, "connection", "belonged to another layer"),
        ({"epsilon = 0.001": "epsilon = 0.0010001"}, {}, "attribute", "epsilon was 0.001 and is 0.0010001"),
        ({"<epsilon = 0.001>": ""}, {}, "attribute", "is not set"),
        ({"Conv(active": "Conv<dilations = [2, 2]>(active"}, {}, "attribute", "dilations"),
        ({"Relu(normal)": "Elu(normal)"}, {}, "layers", "Relu 'relu1' became Elu"),
        ({"[fc] product = MatMul(clipped": "more = Tanh(clipped) [fc] product = MatMul(more"}, {}, "layers", "Tanh"),
        ({"[fc]": "unused = Exp(clipped) [fc]"}, {}, "layers", "1 Exp that no output depends on was added"),
        ({}, {"conv2.weight": (5, 4, 1, 1), "conv3.weight": (4, 5, 1, 1)}, "shape", "is float32[5, 4, 1, 1]"),
        ({"float {6}": "float {4}"}, {}, "constant", "6.0 became 4.0"),
        ({}, {"mean": (1, 2, 1, 1)}, "constant", "'mean', input 1 of Sub"),
        ({}, {"target": np.int64([1, 16])}, "constant", "[-1, 16] became [1, 16]"),
        ({"float[batch, 2": "float[1, 2"}, {}, "interface", "the input 'image' was"),
        ({"3] logits": "3] logits, float[batch, 16] flat"}, {}, "interface", "the output 'flat' was added"),
        ({"6] image": '6] image, float[3] "fc.bias"'}, {}, "interface", "a caller can replace it"),
    ],
)
def test_what_training_does_not_do_is_named_once(architecture, edits, tensors, kind, said):
    found = architecture(classifier(), classifier(1, edits, tensors))
    assert (found["status"], found["kinds"]) == (1, {kind})
    assert said in found["text"]
    assert len(found["discrepancies"]) <= 2


def test_an_opset_counts_only_where_it_changes_an_operator(architecture):
    text = "(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }"
    assert architecture(build(text, opset=13), build(text, opset=17))["status"] == 0
    assert architecture(build(text, opset=12), build(text, opset=13))["kinds"] == {"attribute"}


def test_it_looks_into_subgraphs(architecture):
    def model(seed, activation="Relu", slope=2.0):
        branch = f"a () => (float[2, 2] r) {{ p = MatMul(x, w) q = {activation}(p) r = Mul(q, slope) }}"
        node = f"y = If<then_branch = {branch}, else_branch = b () => (float[2, 2] s) {{ s = Neg(x) }}>(c)"
        tensors = {"w": (2, 2), "slope": np.float32(slope)}
        return build(f"(float[2, 2] x, bool c) => (float[2, 2] y) {{ {node} }}", tensors, seed)

    assert architecture(model(0), model(1))["status"] == 0
    assert architecture(model(0), model(1, "Tanh"))["status"] == 1
    assert architecture(model(0), model(1, slope=3))["kinds"] == {"constant"}


NORM = (
    "m = ReduceMean<axes = [1]>(x) d = Sub(x, m) q = Mul(d, d) v = ReduceMean<axes = [1]>(q) s = Sqrt(v) n = Div(d, s)"
)


@pytest.mark.parametrize(
    ("body", "shape", "is_learned"),
    [
        ("t = Transpose(w) y = MatMul(x, t)", (4, 4), True),
        ("y = Gemm(x, fixed, w)", (4,), True),
        ("y = Gather(w, ids)", (9, 4), True),
        ("y = LayerNormalization(x, w)", (4,), True),
        (f"{NORM} y = Mul(n, w)", (4,), True),
        ("p = MatMul(x, fixed) y = Add(w, p)", (4,), True),
        ("t = Transpose(w) s = Shape(t) p = MatMul(x, w) y = Expand(p, s)", (4, 4), True),
        ("i = Cast<to = 7>(w) e = Expand(fixed, i) s = Shape(e) y = Expand(x, s)", (2,), False),
        ("p = MatMul(x, fixed) y = Add(p, w)", (2, 4), False),  # Not one number a channel.
        ("p = MatMul(x, fixed) y = Add(p, w)", (), False),
        ("p = MatMul(x, fixed) y = Mul(p, w)", (4,), False),
        ("p = MatMul(x, x) y = Add(p, w)", (4,), False),  # A mask on attention scores.
        ("p = MatMul(x, w) y = Cos(p)", (4, 4), False),  # Rotary frequencies.
        ("y = Add(x, w)", (4,), False),
        ("y = Div(x, w)", (4,), False),
        ("y = PRelu(x, w)", (4,), False),
        (f"{NORM} y = Mul(n, w)", (), False),
        ("p = MatMul(x, w) y = Add(x, w)", (4, 4), False),  # Another use as a weight excuses nothing.
    ],
)
def test_a_tensor_is_trainable_by_its_use_or_by_the_policy(architecture, body, shape, is_learned):
    text = f"(float[n, 4] x, int64[n] ids) => (float[n, 4] y) {{ {body} }}"
    pair = [build(text, {"w": shape, "fixed": np.eye(4, dtype=np.float32)}, seed) for seed in (0, 1)]
    assert architecture(*pair)["kinds"] == (set() if is_learned else {"constant"})
    assert architecture(*pair, 'trainable = ["w"]')["status"] == 0
    assert architecture(*pair, 'trainable = ["w"]\nfrozen = ["w"]')["kinds"] == {"frozen"}


def test_sinusoidal_positions_are_not_an_embedding(architecture):
    text = "(int64[n] ids) => (float[n, 4] y) { y = Gather(w, ids) }"
    pair = [build(text, {"w": np.cos(np.outer(range(9), [1, 0.5, 0.2, f]), dtype=np.float32)}) for f in (0.1, 0.3)]
    assert architecture(*pair)["kinds"] == {"constant"}


def test_no_glob_makes_a_size_trainable(architecture):
    trained = classifier(1, tensors={"target": np.int64([1, 16])})
    assert architecture(classifier(), trained, 'trainable = ["*"]')["kinds"] == {"constant"}


def with_filters(change):
    trained = classifier(1)
    set_tensor(trained, "conv1.weight", change(tensor(trained, "conv1.weight")))
    return trained


def test_a_pin_is_exact(architecture):
    def nudge(filters):
        filters[0, 1, 1, 2] = np.nextafter(filters[0, 1, 1, 2], np.float32(3))
        return filters

    assert architecture(classifier(), classifier(1), PIN)["status"] == 0
    assert architecture(classifier(), with_filters(nudge))["status"] == 0
    assert "at [0, 1, 1, 2], 2.0 became 2.0000002" in architecture(classifier(), with_filters(nudge), PIN)["text"]
    by_node = PIN.replace('initializer = "conv1.weight"', 'node = "conv1"\ninput = 1')
    assert architecture(classifier(), classifier(1), by_node)["status"] == 0
    assert architecture(classifier(), with_filters(nudge), by_node)["kinds"] == {"pinned"}


def test_a_broken_pin_names_its_likely_cause(architecture):
    assert "is now at index 3" in architecture(classifier(), with_filters(lambda w: w[::-1]), PIN)["text"]
    assert "weight decay" in architecture(classifier(), with_filters(lambda w: w * 0.999), PIN)["text"]
    folded = {
        'BatchNormalization<epsilon = 0.001>(edges, "bn1.weight", "bn1.bias", "bn1.mean", "bn1.var")': "Neg(edges)"
    }
    trained = classifier(1, folded)
    set_tensor(trained, "conv1.weight", tensor(trained, "conv1.weight") * np.float32(1.7))
    assert "do_constant_folding=False" in architecture(classifier(0, folded), trained, PIN)["text"]


def test_a_pin_with_values_holds_the_reference_to_them_too(architecture):
    filters = np.stack([SOBEL, SOBEL])
    for values in filters.tolist(), filters.ravel().tolist():
        assert architecture(classifier(), classifier(1), f"{PIN}values = {values}")["status"] == 0
    found = architecture(classifier(), classifier(1), f"{PIN}values = {(-filters).tolist()}")
    assert found["kinds"] == {"pinned"}
    assert "the reference itself" in found["text"]


def test_diverged_training_is_a_warning_and_valid_json(cli):
    onnx.save(classifier(), "a.onnx")
    onnx.save(classifier(1, tensors={"fc.bias": np.float32([np.nan, np.inf, 0])}), "b.onnx")
    status, out, err = cli("architecture a.onnx b.onnx --json --report-format all")
    assert status == 0
    assert "NaN or infinity in 'fc.bias'" in err
    assert json.loads(out, parse_constant=pytest.fail)["holds"]
