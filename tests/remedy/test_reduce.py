import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from refute_samples import model, normal, run, stack

import onnxproof

VECTOR = "(float[n, 4] x) => (float[n, 4] y)"


@pytest.fixture
def reduced(tmp_path):
    """The outcome and the two small models, once onnxruntime has shown a difference on the witness."""

    def reduce(left, right, **options):
        outcome = onnxproof.reduce(left, right, tmp_path / "bug", **options)
        small = [onnx.load(outcome.output / name) for name in ("left.onnx", "right.onnx")]
        witness = dict(np.load(outcome.output / "witness.npz"))
        expected, actual = (run(one, witness) for one in small)
        assert expected[0].shape != actual[0].shape or not np.allclose(expected[0], actual[0], 1e-3, 1e-4)
        assert outcome.confirmation == "clear"
        return outcome, *small

    return reduce


def operators(outcome):
    return outcome.left_operators, outcome.right_operators


def test_the_files_make_a_bug_report_that_needs_only_onnxruntime(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(stack(3, fused=False), "a.onnx")
    onnx.save(stack(3, fused=True, spoil=(1, "transB = 0", "transB = 1")), "b.onnx")
    status, out, _ = cli("reduce", "a.onnx", "b.onnx", "--output", "bug", "--dim", "batch=2")
    assert status == 0 and "27 → 2 nodes: MatMul, Add" in out and "12 → 1 nodes: Gemm" in out
    for name in "left.onnx", "right.onnx":
        onnx.checker.check_model(f"bug/{name}", full_check=True)
    assert cli("diff", "bug/left.onnx", "bug/right.onnx", "--no-report")[0] == 1
    assert "import onnxproof" not in (tmp_path / "bug" / "reproduce.py").read_text()
    done = subprocess.run([sys.executable, "bug/reproduce.py"], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "elements differ" in done.stdout, done.stderr


def test_a_pair_that_is_not_rejected_is_not_reduced(cli, folder):
    onnx.save(model("(float[batch, 32] x) => (float[batch, 32] y)", "y = acme.Mystery (x)"), "unknown.onnx")
    for right, expected in ("model.onnx", 1), ("unknown.onnx", 3):
        status, out, _ = cli("reduce", "model.onnx", right, "--output", "bug", "--json")
        assert (status, json.loads(out)["output"]) == (expected, None)
    assert not (folder / "bug").exists()


def test_a_value_that_one_side_alone_reads_is_not_made_an_input(reduced):
    """As an input, `s` would differ from the Sigmoid within QuickGelu, whatever its alpha."""
    signature = "(float[n, 4] x) => (float[n, 4] y, float[n, 4] s)"
    left = model(signature, "a = Tanh (x) s = Sigmoid (a) y = Mul (a, s)")
    right = model(signature, "a = Tanh (x) s = Sigmoid (a) y = com.microsoft.QuickGelu <alpha = 2.0> (a)")
    outcome, small_left, small_right = reduced(left, right)
    assert operators(outcome) == (("Sigmoid", "Mul"), ("QuickGelu",))
    small_right.graph.node[0].attribute[0].f = 1.0
    assert onnxproof.compare(small_left, small_right).proven


def test_a_wrong_operand_is_shown_by_its_reader_alone(reduced):
    body = "a = Tanh (x) b = Sin (a) c = Erf (b) d = Exp (c) y = Add (d, {})"
    outcome, *_ = reduced(model(VECTOR, body.format("c")), model(VECTOR, body.format("a")))
    assert operators(outcome) == (("Add",), ("Add",))


def test_a_skipped_node_is_shown_with_its_reader(reduced):
    left = model(VECTOR, "h = Erf (x) a = Sin (h) t = Tanh (a) e = Exp (t) s = Cos (e) y = Mul (s, a)")
    right = model(VECTOR, "g = Erf (x) r = Sin (g) u = Exp (r) v = Cos (u) y = Mul (v, r)")
    assert operators(reduced(left, right)[0]) == (("Tanh", "Exp"), ("Exp",))


def test_sizes_become_constants_and_an_assumed_input_keeps_its_value(reduced):
    signature = "(float[n, 4] x, int64[n, 4] mask) => (float[n, 4] y)"
    body = "s = Shape (x) f = Cast <to = 1> (mask) m = Reshape (f, s) a = Tanh (x) y = {} (a, m)"
    pair = (model(signature, body.format(name)) for name in ("Mul", "Add"))
    outcome, left, _ = reduced(*pair, assume=["mask in {0,1}", "n <= 8"])
    assert operators(outcome) == (("Mul",), ("Add",))
    assert [port.name for port in left.graph.input] == ["a"]
    assert set(numpy_helper.to_array(left.graph.initializer[0]).ravel()) <= {0, 1}


def test_a_missing_output_is_reported_on_the_whole_pair(tmp_path):
    left = model("(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)", "y = Sin (x) z = Cos (x)")
    outcome = onnxproof.reduce(left, model(VECTOR, "y = Sin (x)"), tmp_path)
    assert (operators(outcome), outcome.confirmation, outcome.cut) == ((("Sin", "Cos"), ("Sin",)), "clear", None)


def test_a_bad_conversion_is_cut_down_to_its_weight(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = {f"w{n}": normal(n, 4, 4) for n in range(3)}
    layers = " ".join(f"p{n} = MatMul (h{n}, w{n}) h{n + 1} = Tanh (p{n})" for n in range(3))
    signature = "(float[n, 4] h0) => (float[n, 4] h3)"
    onnx.save(model(signature, layers, **weights), "a.onnx")
    halves = {f"half{n}": weights[f"w{n}"].astype(np.float16) for n in range(3)}
    halves["half1"] = halves["half1"] * np.float16(1.5)
    casts = " ".join(f"w{n} = Cast <to = 1> (half{n})" for n in range(3))
    onnx.save(model(signature, f"{casts} {layers}", **halves), "b.onnx")
    _, out, _ = cli("diff", "a.onnx", "b.onnx", "--faithful", "--no-report")
    assert "onnxproof reduce a.onnx b.onnx --output reduced --faithful" in out and "onnxproof repair" not in out
    status, out, _ = cli("reduce", "a.onnx", "b.onnx", "--output", "reduced", "--faithful", "--json")
    assert status == 0 and len(json.loads(out)["right"]["operators"]) <= 3
    assert [tensor.name for tensor in onnx.load("reduced/right.onnx").graph.initializer] == ["half1"]


def secret(body, **weights):
    proto = model("(float[secret_axis, 4] secret_input) => (float[secret_axis, 4] secret_output)", body, **weights)
    proto.doc_string = proto.graph.name = proto.graph.node[-1].doc_string = proto.domain = "secret"
    proto.metadata_props.add(key="secret", value="secret")
    return proto


def written(outcome):
    return b"".join(path.read_bytes() for path in outcome.output.iterdir())


def test_anonymising_replaces_names_and_copied_weights_and_keeps_their_relation(reduced):
    w, b = normal(0, 4, 4), normal(1, 4)
    left = secret(
        "secret_p = MatMul (secret_input, secret_w) secret_output = Add (secret_p, secret_b)", secret_w=w, secret_b=b
    )
    right = secret(
        "secret_output = Gemm <transB = 1, beta = 2.0> (secret_input, secret_t, secret_b)", secret_t=w.T, secret_b=b
    )
    outcome, small_left, small_right = reduced(left, right, anonymise=True)
    assert b"secret" not in written(outcome)
    assert not any(number.tobytes() in written(outcome) for number in (*w.ravel(), *b))
    assert not any("weights" in text for text in outcome.kept)
    next(one for one in small_right.graph.node[0].attribute if one.name == "beta").f = 1.0
    assert onnxproof.compare(small_left, small_right).proven


def test_anonymising_says_that_folded_weights_were_kept(reduced):
    w, s = normal(0, 4, 4), normal(1, 4)
    left = secret(
        "secret_p = MatMul (secret_input, secret_w) secret_output = Mul (secret_p, secret_s)", secret_w=w, secret_s=s
    )
    right = secret("secret_output = MatMul (secret_input, secret_f)", secret_f=w * s[:, None])
    outcome, *_ = reduced(left, right, anonymise=True)
    assert b"secret" not in written(outcome) and w.tobytes() in written(outcome)
    assert "not copies" in outcome.kept[0]
