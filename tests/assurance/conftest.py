import gc
import json
from pathlib import Path

import onnx
import pytest
from assurance_samples import PIN, PLAN, classifier

from onnxproof.cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command line, and returns its exit code, stdout and stderr."""

    def run(line, *words):
        status = main([*line.split(), *map(str, words)])
        gc.unfreeze()  # A command expects its process to end.
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def summary(cli):
    """What `--json` prints, with the exit code, the kinds of discrepancy, and all messages as one text."""

    def run(line, *words):
        status, out, _ = cli(line, *words, "--json", "--no-report")
        printed = json.loads(out)
        found = printed.get("discrepancies", [])
        text = printed["error"]["message"] if "error" in printed else "\n".join(d["message"] for d in found)
        return printed | {"status": status, "kinds": {d["kind"] for d in found}, "text": text}

    return run


@pytest.fixture
def architecture(summary):
    def run(reference, trained, policy=None, *words):
        onnx.save(reference, "a.onnx")
        onnx.save(trained, "b.onnx")
        if policy is not None:
            Path("policy.toml").write_text(policy, "utf-8")
        return summary(f"architecture a.onnx b.onnx {'' if policy is None else '--policy policy.toml'}", *words)

    return run


@pytest.fixture
def partition(summary):
    """Splits the model given, or else c.onnx as it is."""

    def run(model=None, plan=PLAN, *words):
        if model is not None:
            onnx.save(model, "c.onnx")
        Path("plan.toml").write_text(plan, "utf-8")
        return summary("partition c.onnx --plan plan.toml --output pieces", *words)

    return run


@pytest.fixture
def check(summary):
    return lambda *words: summary("partition-check c.onnx pieces --plan plan.toml", *words)


@pytest.fixture
def delivered(architecture, partition):
    """The classifier, validated as c.onnx and split into pieces/."""
    assert architecture(classifier(), classifier(1), PIN, "--output", "c.onnx")["status"] == 0
    assert partition()["status"] == 0
