import json
import runpy
from pathlib import Path

import onnx
import pytest
from assurance_samples import PIN, classifier, node, partition_table, tamper
from markdown_it import MarkdownIt

STEPS = {
    "a__to__b.architecture": "architecture a.onnx b.onnx --policy policy.toml",
    "c.partition": "partition c.onnx --plan plan.toml --output pieces",
    "c.partition-check": "partition-check c.onnx pieces --plan plan.toml",
}
HOSTILE = "<script>alert(1)</script> | [x](y) \x1b[2J\n# z"


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("name", "line"), STEPS.items())
def test_every_format_says_what_is_not_established(delivered, cli, name, line):
    before = files()
    assert cli(line, "--no-report")[0] == 0
    assert files() == before
    status, out, _ = cli(line, "--report-format", "all")
    assert status == 0
    assert json.loads(Path(f"reports/{name}.json").read_text())["schema_version"] == 1
    for text in out, *(Path(f"reports/{name}.{suffix}").read_text() for suffix in ("html", "md", "json")):
        assert all(word in text.lower() for word in ("accuracy", "timing", "safety qualification"))
    assert cli(line, "--report", "-", "--report-format", "markdown")[1].startswith("<!-- onnxproof")
    assert before.items() <= files().items()


def test_the_account_gives_layers_connections_and_hyperparameters(delivered, cli):
    cli(STEPS["a__to__b.architecture"], "--report", "account.md")
    text = Path("account.md").read_text().replace("\\", "")
    assert "| Inputs | image: float32[batch, 2, 6, 6] |" in text
    assert "| conv1 | Conv | center | pads = [1, 1, 1, 1] | conv1.weight: float32[4, 2, 3, 3]; conv1.bias" in text
    assert "| skip | Add | conv3, relu1 |" in text
    assert "| clip | Clip | flatten | top = 6.0 |" in text
    assert "pinned: conv1.weight at [0] of axis 0" in text


def test_text_from_a_model_stays_text(architecture, partition, cli):
    reference, trained = classifier(), classifier(1, {"0.001": "0.002"})
    node(reference, "bn1").name = node(trained, "bn1").name = HOSTILE
    architecture(reference, trained, PIN)
    partition(trained, partition_table("all", redundant=[HOSTILE], platform="<script>"))
    for name, line in STEPS.items():
        _, out, err = cli(line, "--report-format", "all")
        page, comment = (Path(f"reports/{name}.{suffix}").read_text() for suffix in ("html", "md"))
        for text in page, MarkdownIt().enable("table").render(comment):
            assert "&lt;script&gt;alert" in text
            assert "<script" not in text
            assert "<a " not in text
        assert "\x1b" not in out + err + page + comment


def test_a_failed_check_leaves_no_earlier_verdict_or_proof(delivered, cli):
    line = STEPS["c.partition-check"]
    cli(line, "--report-format", "all")
    tamper("fast", lambda piece: setattr(node(piece, "skip"), "name", "other"))
    assert cli(line)[0] == 1
    assert {path.name for path in Path("reports").iterdir()} == {"c.partition-check.html", "c.partition-check.json"}
    assert cli(line, "--fail-on", "never")[0] == 0
    Path("plan.toml").write_text("[")
    assert cli(line, "--fail-on", "never")[0] == 2
    assert len(list(Path("reports").iterdir())) == 2


def test_many_discrepancies_fit_one_screen(delivered, cli):
    def rename(piece):
        for found in piece.graph.node:
            found.name += "x" * 90

    tamper("fast", rename)
    status, out, err = cli(STEPS["c.partition-check"])
    assert status == 1
    assert "more, which a report lists" in out
    assert len((out + err).splitlines()) < 24


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("architecture a.onnx b.onnx --output b.onnx", "is an input"),
        ("architecture a.onnx b.onnx --policy policy.toml --output policy.toml", "is an input"),
        ("architecture a.onnx b.onnx --output pieces", "it is a folder"),
        ("architecture a.onnx b.onnx --output d.onnx --report d.onnx", "needed for both"),
        ("architecture a.onnx b.onnx --policy=", "the path is empty"),
        ("architecture a.onnx b.onnx --policy absent.toml", "absent.toml: cannot be read"),
        ("architecture a.onnx policy.toml", "policy.toml: the file is text"),
        ("architecture a.onnx b.onnx --report - --json", "stdout"),
        ("partition c.onnx --plan plan.toml --output a.onnx", "a.onnx is not a folder"),
        ("partition c.onnx --plan plan.toml --output pieces --report pieces/allocation.json", "needed for both"),
        ("partition c.onnx --output pieces", "--plan"),
        ("partition-check c.onnx absent --plan plan.toml", "absent: is not a folder"),
        ("partition-check c.onnx . --plan plan.toml", "allocation.json: cannot be read"),
        ("partition-check c.onnx pieces --plan plan.toml --report pieces/allocation.html", "is an input"),
        ("partition-check c.onnx pieces --plan plan.toml --report mine.html", "is not a reconstruction"),
    ],
)
def test_bad_usage_is_one_line_and_loses_nothing(delivered, cli, line, said):
    onnx.save(classifier(), "mine.reconstruction.onnx")
    before = files()
    status, _, err = cli(line)
    assert (status, err.count("\n")) == (2, 1)
    assert said in err
    assert files() == before


def test_the_example_runs(capsys):
    example = Path(__file__).parents[2] / "examples" / "train_and_partition.py"
    assert runpy.run_path(str(example))["main"]() == 0
    assert "conv1/agrees: True" in capsys.readouterr().out
