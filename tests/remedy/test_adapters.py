"""The real optimizers, each on one small model that its pinned version gets wrong."""

import re
from pathlib import Path

import onnx
import pytest
from refute_samples import model, normal

import onnxproof

ROOT = Path(__file__).parents[2]
FLOATS = "(float[3] x) => (float[3] y)"
WRONG = {
    "onnxruntime": (
        "DivMulFusion",
        model(
            "(int32[3] a, int32[3] b) => (int32[3] y)",
            "one = Constant <value = int32 {1}> () r = Div (one, a) y = Mul (r, b)",
        ),
    ),
    "onnxsim": (
        "eliminate_common_subexpression",
        model(FLOATS, "a = RandomUniformLike (x) b = RandomUniformLike (x) y = Sub (a, b)"),
    ),
    "onnxslim": (
        "dead_node_elimination",
        model(FLOATS, "d = Dropout (x, ratio, training) y = Neg (d)", ratio=0.5, training=True),
    ),
    "onnxscript": ("add_0_rule", model(FLOATS, "a = Add (x, tiny) y = Mul (a, huge)", tiny=1e-9, huge=1e9)),
}


@pytest.mark.parametrize("tool", WRONG)
def test_the_guilty_pass_is_blamed_by_the_tools_own_name(tool, tmp_path):
    pytest.importorskip(tool)
    guilty, proto = WRONG[tool]
    outcome = onnxproof.optimize(proto, tool, tmp_path / "out.onnx")
    assert [(blame.name, blame.outcome) for blame in outcome.runs[0].blamed] == [(guilty, "wrong")]


def test_the_readmes_example_prints_what_the_readme_shows(cli, tmp_path, monkeypatch):
    pytest.importorskip("onnxoptimizer")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    command, shown = re.search(r"\$ onnxproof (optimize .*)\n([^`]*)```", (ROOT / "README.md").read_text()).groups()
    status, out, _ = cli(*command.split())
    assert status == 0
    for label in "Tool", "Gain", "Next":
        assert re.search(f"(?m)^{label}.*", shown)[0] in out
    assert "Blamed    fuse_pad_into_pool is wrong" in out and "Blamed    fuse_pad_into_pool is wrong" in shown


def test_onnxruntime_reads_and_writes_external_data(tmp_path):
    pytest.importorskip("onnxruntime")
    signature = "(float[n, 32] x) => (float[n, 32] y)"
    proto = model(
        signature,
        "p = MatMul (x, w) a = Add (p, b) y = MatMul (a, v)",
        w=normal(0, 32, 32),
        b=normal(1, 32),
        v=normal(2, 32, 32),
    )
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    outcome = onnxproof.optimize(tmp_path / "model.onnx", "onnxruntime:basic", tmp_path / "out" / "small.onnx")
    assert (outcome.blamed, outcome.after.nodes) == ((), 2)
    (tmp_path / "weights").unlink()
    assert len(onnx.load(outcome.output).graph.initializer) == 3


def logged_transformers(capfd, level, off):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = getattr(onnxruntime.GraphOptimizationLevel, level), 1
    proto = model(FLOATS, "y = Neg (x)")
    onnxruntime.InferenceSession(proto.SerializeToString(), options, disabled_optimizers=off)
    return set(re.findall(r"GraphTransformer (\w+) modified", capfd.readouterr().err))


@pytest.mark.parametrize("variant", ["basic", "extended", "all"])
def test_onnxruntime_knows_each_transformer_that_is_listed_and_runs_no_other(capfd, variant):
    """It ignores a name that it does not know, so only its log can tell."""
    pytest.importorskip("onnxruntime")
    from onnxproof.remedy.optimize.adapters import ort

    level, listed = f"ORT_ENABLE_{variant.upper()}", ort.passes(variant)
    rules = f"{ort.BASIC_RULES} {ort.EXTENDED_RULES}".split()
    for_this_processor = {"NchwcTransformer", "NhwcTransformer", "QDQS8ToU8Transformer"}
    assert set(listed) - set(rules) - for_this_processor <= logged_transformers(capfd, level, [])
    # These prepare any model for running. A rule-based transformer is there as long as one of its rules is on.
    needed = {"EnsureUniqueDQForNodeUnit", "FreeDimensionOverrideTransformer", "MemcpyTransformer"}
    needed |= {"RemoveDuplicateCastTransformer", "CastFloat16Transformer"}
    assert logged_transformers(capfd, level, listed) <= needed
