import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
from report_samples import CODES, MARKUP, full_result, result

from onnxproof import Witness

SCHEMA = json.loads(files("onnxproof.report").joinpath("report.schema.json").read_text())


def closed(schema):
    """The schema allows keys to be added later. Today's reports must have none that it omits."""
    if not isinstance(schema, dict):
        return [closed(item) for item in schema] if isinstance(schema, list) else schema
    strict = {"additionalProperties": False} if "required" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | strict


def written_report(built, folder):
    text = built.write_report(folder / "r.json").reports["json"].read_text()
    assert text.isascii()
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize("code", CODES)
def test_report_follows_the_published_schema(code, tmp_path):
    report = written_report(full_result(code, MARKUP), tmp_path)
    jsonschema.Draft202012Validator(closed(SCHEMA)).validate(report)
    assert report["assumptions"] == [f"batch <= 8{MARKUP}"]


def test_schema_is_valid_and_refuses_an_unknown_status():
    report = result().to_dict()
    jsonschema.validate(report, SCHEMA)
    report["regions"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, SCHEMA)


def test_counts_and_models():
    report = full_result("rejected").to_dict()
    comparison = report["comparison"]
    assert comparison["region_status_counts"] == {"rejected": 1, "unresolved": 0, "structural": 0, "proven": 2}
    assert (comparison["exact_pair_count"], comparison["unmatched_left_count"]) == (3, 1)
    assert report["left_model"]["op_histogram"] == {"Add": 3, "MatMul": 3, "Relu": 3}
    assert report["right_model"]["outputs"] == [{"name": "h3", "type": "float32", "shape": ["batch", 4]}]
    assert (report["llm"]["total_tokens"], report["llm"]["total_latency_seconds"]) == (150, 1.75)


def test_witness_loads_without_pickle_whatever_the_names(tmp_path):
    arrays = {"file": np.float32(2), "a/b:0": np.arange(3), "words": np.array(["ab", "ü"], object)}
    report = written_report(result("rejected", witness=Witness("model", arrays)), tmp_path)
    with np.load(tmp_path / report["witness"]["path"]) as loaded:
        assert {name: loaded[name].tolist() for name in loaded} == {"file": 2, "a/b:0": [0, 1, 2], "words": ["ab", "ü"]}
        assert loaded["file"].dtype == np.float32
