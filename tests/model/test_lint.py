import argparse
import json

import pytest
from model_samples import unary, varied

from onnxproof.cli import lint


@pytest.fixture
def run(tmp_path, capsys):
    def run(model, *options):
        (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        lint.configure(parser := argparse.ArgumentParser())
        return lint.run(parser.parse_args([str(path), *options])), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("model", "code", "ending"),
    [
        (varied(), 0, "well formed"),
        (unary("y = SimplifiedLayerNormalization(x, x)"), 0, "well formed (1 note)"),
        (unary("y = Gelu(x)"), 1, "malformed, but other commands can read it (1 defect)"),
        (unary("y = Gelu(a) z = Neg(b)"), 1, "malformed (2 errors, 1 defect)"),
    ],
)
def test_verdicts(run, model, code, ending):
    exit_code, output = run(model)
    assert exit_code == code
    assert output.endswith(f"m.onnx: {ending}\n")


def test_json_lists_every_finding_with_its_count(run):
    code, output = run(unary("a = Neg(x) a = Neg(x) a = Neg(x) y = Gelu(gone) z = Gelu(gone)"), "--json")
    report = json.loads(output)
    assert (code, report["well_formed"], report["usable"]) == (1, False, False)
    found = [(finding["code"], finding["count"]) for finding in report["findings"]]
    assert found == [("duplicate-node-output", 3), ("undefined-value", 2), ("unknown-operator", 2)]


def test_a_type_that_the_opset_does_not_allow_is_counted(run):
    code, output = run(unary("i = Cast <to = 7> (x) a = Sqrt(i) b = Sqrt(i) y = Sqrt(x)"), "--json")
    (finding,) = json.loads(output)["findings"]
    assert (code, finding["severity"], finding["code"], finding["count"]) == (1, "defect", "invalid-node", 2)
    assert finding["message"] == "Sqrt of opset 17 allows no int64 as input 0 (2 nodes, the first 'Sqrt#1')"


def test_a_missing_input_is_reported_once(run):
    assert [finding["code"] for finding in json.loads(run(unary("y = Add(x)"), "--json")[1])["findings"]] == [
        "bad-node"
    ]
