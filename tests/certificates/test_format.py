import json
import os
import subprocess
import sys
from importlib import resources

import jsonschema
import pytest
import z3
from certificate_samples import PROOFS, Proven, conv_then_norm, folded_conv, merged_branches, model, run, two_branches
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxproof.certificate.manifest import parse_manifest
from onnxproof.errors import InputError

SCHEMA = json.loads(resources.files("onnxproof.kernel").joinpath("certificate.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_the_schema_describes_what_is_written(folded):
    VALIDATOR.check_schema(SCHEMA)
    manifest = folded.read()[0]
    assert set(manifest) == {*SCHEMA["required"], *SCHEMA["oneOf"][0]["required"]}
    VALIDATOR.validate(manifest)
    for file in PROOFS.glob("rewrites/*/manifest.json"):
        VALIDATOR.validate(json.loads(file.read_text()))
    manifest["steps"][-1]["allowance"] = 1
    assert not VALIDATOR.is_valid(manifest)


def test_the_same_inputs_give_the_same_bytes_in_any_process(folded):
    program = """if True:
        import sys
        from onnxproof import compare
        from onnxproof.model.rewrite_file import read_rewrites
        from onnxproof.pipeline.rewrites import prove_rewrite
        for result in [compare(*sys.argv[1:3]), *(prove_rewrite(*read_rewrites(file)) for file in sys.argv[3:])]:
            print(result.certificate.files())
    """
    names = "lora_merge", "softmax_shift", "split_contraction", "relu_after_max_pool", "sigmoid_as_tanh"
    command = [sys.executable, "-c", program, folded.left, folded.right]
    command += [PROOFS / "rewrites" / f"{name}.onnxtxt" for name in names]
    first, second = (
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, check=True).stdout
        for seed in "12"
    )
    assert first == second
    assert str((folded.folder / "manifest.json").read_bytes()).encode() in first


def test_each_query_stands_alone_and_names_its_claim(folded):
    texts = folded.read()[1].values()
    for text in texts:
        context = z3.Context()
        assert z3.Z3_eval_smtlib2_string(context.ref(), text) == "unsat\n"
        assert text.splitlines()[1].startswith("; `unsat` shows: ")
    assert any("y (right model) equals y (left model)" in text and "gamma[" in text for text in texts)


def test_a_name_stays_inside_its_comment(tmp_path):
    name, models = "u\r\n(assert false)\u2028", [two_branches(), merged_branches()]
    for proto in models:
        proto.graph.input[1].name = name
        for node in proto.graph.node:
            node.input[:] = [name if given == "u" else given for given in node.input]
    pair = Proven.of(tmp_path, *models)
    lines = [line for text in pair.read()[1].values() for line in text.splitlines() if "assert false" in line]
    assert lines and all(line.startswith("; ") for line in lines)
    assert pair.check()[0] == 0


def test_line_ends_may_change_and_a_byte_order_mark_be_added(merged):
    for file in merged.folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert merged.check()[0] == 0


def edit(folder, old, new):
    manifest = folder / "manifest.json"
    assert old in manifest.read_text()
    manifest.write_text(manifest.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json: cannot be read"),
        (lambda folder: min(folder.glob("*.smt2")).unlink(), ".smt2: cannot be read"),
        (lambda folder: os.truncate(folder / "manifest.json", 300), "is not valid JSON"),
        (lambda folder: (folder / "manifest.json").write_bytes(b"\xff\xfe\xfd"), "is not valid JSON"),
        (lambda folder: (folder / "manifest.json").write_text("[" * 100_000), "is not valid JSON"),
        (lambda folder: (folder / "manifest.json").write_text("{}"), "is not the manifest"),
        (lambda folder: edit(folder, '"format_version": 1', '"format_version": 3'), "later than 2; update onnxproof"),
        (lambda folder: edit(folder, '"grade"', '"unrolled": true, "grade"'), "the same key twice"),
        (lambda folder: edit(folder, '"grade"', '"plugin": "x.py", "grade"'), "unknown field 'plugin'"),
        (lambda folder: edit(folder, '"queries":["', '"queries":["../'), "'steps' is malformed"),
    ],
)
def test_a_corrupt_folder_gives_one_line(merged, damage, message):
    damage(merged.folder)
    status, out, err = run("check", merged.folder, merged.left, merged.right)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_arguments_in_the_wrong_order(merged):
    assert "a certificate is a folder" in run("check", merged.left, merged.right, merged.folder)[2]
    assert "RIGHT is missing" in run("check", merged.folder, merged.left)[2]


_WORDS = ["", "match", "enter", "runs", "equal", "given", "stored", "axiom", "linear", "reindex", "L0.0", "R1.0"]
_WORDS += ["read", "var", "bound", "sum", "best", "poly", "wrap", "apply", "div", "int", "real", "1/0", "d0", "in0"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.just(2**70) | st.floats() | st.sampled_from(_WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner, max_size=2),
    max_leaves=4,
)
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.fixture(scope="module", params=["folded", "reshaped"])
def original(request, tmp_path_factory):
    signature = "(float[A, B, C] x) => (float[A, 1, 1] y)"
    axes = "b = Constant <value_ints = [1]> () c = Constant <value_ints = [2]> () "
    models = {
        "folded": (conv_then_norm(), folded_conv()),
        "reshaped": [
            model(signature, f"{axes} s = ReduceSum (x, {p}) y = ReduceSum (s, {q})") for p, q in ("bc", "cb")
        ],
    }
    pair = Proven.of(tmp_path_factory.mktemp("pair"), *models[request.param])
    return pair, (pair.folder / "manifest.json").read_bytes()


@QUICK
@given(data=st.data())
def test_damaged_bytes_are_read_or_reported(original, data):
    text = original[1]
    start = data.draw(st.integers(0, len(text)))
    damaged = text[:start] + data.draw(st.binary(max_size=3)) + text[start + data.draw(st.integers(0, 9)) :]
    try:
        manifest = parse_manifest(damaged, "label")
    except InputError as error:
        assert str(error).startswith("label: ") and "\n" not in str(error)
    else:
        assert manifest == json.loads(damaged)


@QUICK
@given(data=st.data())
def test_a_changed_manifest_never_crashes_and_is_valid_only_if_well_formed(original, data):
    pair, manifest = original[0], json.loads(original[1])
    found = list(places(manifest))
    container, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.booleans()):
        container[key] = data.draw(st.integers(0, 40) if type(container[key]) is int else JSON)
    elif data.draw(st.booleans()):
        container[key] = data.draw(JSON)
    else:
        del container[key]
    (pair.folder / "manifest.json").write_text(json.dumps(manifest))
    status, outcome = pair.check()
    assert status in (0, 1, 2, 3), outcome
    if status == 0 and not outcome["reason"]:
        VALIDATOR.validate(manifest)
