import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from assurance_samples import PIN, PLAN, build, classifier, node, set_tensor

from onnxproof.assurance.evidence import VALIDATION_KEY, sealed
from onnxproof.model.load import load_model


def file_hash(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def record_hash(record):
    """As the manual gives it."""
    return hashlib.sha256(json.dumps(record, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def validation(name):
    (entry,) = [entry for entry in onnx.load(name).metadata_props if entry.key == VALIDATION_KEY]
    return json.loads(entry.value)


def test_each_record_holds_its_inputs_its_rules_and_the_one_before(delivered, cli):
    cli("partition-check c.onnx pieces --plan plan.toml --report check.json")
    first, second, third = json.loads(Path("check.json").read_text())["records"]
    assert (first, second) == (validation("c.onnx"), json.loads(Path("pieces/allocation.json").read_text()))
    assert [r["previous"] for r in (first, second, third)] == [None, record_hash(first), record_hash(second)]
    named = {
        "a.onnx": [first["reference"]],
        "b.onnx": [first["trained"]],
        "policy.toml": [first["policy"]],
        "c.onnx": [second["model"], third["model"]],
        "plan.toml": [second["plan"], third["plan"]],
        "pieces/fast.onnx": [second["pieces"][1], third["pieces"]["fast"]],
    }
    for name, entries in named.items():
        assert {entry["sha256"] for entry in entries} == {file_hash(name)}
    proof = file_hash("check.reconstruction.onnx"), file_hash("check.certificate/manifest.json")
    assert (third["proof"]["reconstruction"], third["proof"]["manifest"]) == proof


def test_the_validated_model_is_the_trained_one_and_a_record(architecture):
    trained = classifier(1)
    trained.metadata_props.add(key="labels", value="a,b,c")
    architecture(classifier(), trained, PIN, "--output", "c.onnx")
    written = onnx.load("c.onnx")
    assert written.metadata_props.pop().key == VALIDATION_KEY
    assert written == trained


def test_a_model_that_fails_is_not_written(architecture):
    found = architecture(classifier(), classifier(1, {"Relu": "Tanh"}), None, "--output", "c.onnx")
    assert (found["status"], found["output"], Path("c.onnx").exists()) == (1, None, False)


def edit_record(model):
    model.metadata_props[0].value = model.metadata_props[0].value.replace('"indices":[0]', '"indices":[1]')


@pytest.mark.parametrize(
    "change",
    [
        lambda model: set_tensor(model, "fc.bias", np.zeros(3, np.float32)),
        lambda model: setattr(node(model, "bn1").attribute[0], "f", 0.002),
        lambda model: node(model, "skip").input.reverse(),
        lambda model: setattr(node(model, "conv2"), "name", "bn1b"),  # The plan would put it on another platform.
        lambda model: setattr(model.opset_import[0], "version", 16),
        lambda model: model.metadata_props.add(key="labels", value="c,b,a"),
        lambda model: setattr(model.metadata_props[0], "value", "{"),
        edit_record,
    ],
)
def test_every_step_detects_a_change_after_validation(delivered, summary, partition, check, change):
    model = onnx.load("c.onnx")
    change(model)
    onnx.save(model, "c.onnx")
    before = file_hash("pieces/allocation.json")
    for found in (
        summary("architecture a.onnx c.onnx"),
        summary("architecture c.onnx c.onnx"),
        summary("architecture c.onnx b.onnx"),
        partition(),
        check(),
    ):
        assert found["status"] == 1
        assert "c.onnx was changed after it was validated" in found["text"] or "of c.onnx is damaged" in found["text"]
    assert file_hash("pieces/allocation.json") == before


def test_moving_the_weights_to_another_file_is_no_change(delivered, partition):
    onnx.save(onnx.load("c.onnx"), "c.onnx", save_as_external_data=True, size_threshold=0, location="c.data")
    assert partition(None, PLAN, "--require-validation")["status"] == 0


def test_a_model_with_no_record_is_a_warning_or_on_request_a_failure(partition, check):
    for found in partition(classifier()), check():
        assert found["status"] == 0
        assert "no validation record" in found["warnings"][-1]
    for found in partition(None, PLAN, "--require-validation"), check("--require-validation"):
        assert (found["status"], found["kinds"]) == (1, {"evidence"})


def test_pieces_belong_to_one_model_and_one_plan(delivered, check):
    Path("plan.toml").write_text(PLAN + "# revised")
    assert "another plan than plan.toml" in check()["text"]
    Path("plan.toml").write_text(PLAN)
    Path("c.onnx").write_bytes(Path("b.onnx").read_bytes())
    assert "another model than c.onnx" in check()["text"]


def test_further_training_extends_the_chain(delivered, summary):
    tuned = onnx.load("c.onnx")  # It still carries the record.
    set_tensor(tuned, "fc.bias", np.zeros(3, np.float32))
    onnx.save(tuned, "d.onnx")
    assert summary("architecture c.onnx d.onnx --output e.onnx")["status"] == 0
    assert validation("e.onnx")["previous"] == record_hash(validation("c.onnx"))


def test_a_record_of_a_later_format_is_not_taken_for_tampering(delivered, partition):
    model = onnx.load("c.onnx")
    model.metadata_props[0].value = json.dumps(validation("c.onnx") | {"format_version": 2})
    found = partition(model)
    assert found["status"] == 2
    assert "format version 2" in found["text"]


def test_the_seal_of_format_1_stays_as_it_is():
    """Models that were validated years ago must still match. A change here needs a new format version."""
    text = "(float[n, 2] x) => (float[n, 2] y) { a = Mul(x, w) y = LeakyRelu<alpha = 0.1>(a) }"
    model = load_model(build(text, {"w": np.float32([1, 2])}))
    assert sealed({"holds": True}, model)["seal"] == "bbdb24c2c13145dbac029653400c7a663b1f7f04be6b899f5545fc3a20f57e90"
