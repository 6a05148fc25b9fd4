"""An If is compared case by case, so that all works in a branch as it does at the top level."""

import numpy as np
import onnx
import pytest
from branch_samples import FUSED, PLAIN, SIGNATURE, SIZES, SQUEEZE, SQUEEZING, WEIGHTS, if_
from proof_samples import compared, model

from onnxproof import InputError, compare, repair
from onnxproof.goals.limits import MOST_CASES


def choices(result):
    return [(case["left"], case.get("right")) for case in result.certificate.cases]


def test_regions_name_the_nodes_within_the_branches():
    result = compared(PLAIN, FUSED, SIGNATURE, **WEIGHTS)
    assert choices(result) == [(["then"], ["then"]), (["else"], ["else"])]
    assert [(region.left_node_ids, region.right_node_ids) for region in result.regions] == [
        (("If#0/then_branch/MatMul#0", "If#0/then_branch/Add#1"), ("If#0/then_branch/Gemm#0",)),
        (("If#0/else_branch/Mul#0",), ("If#0/else_branch/Add#0",)),
    ]
    assert result.regions[0].rule_id == "matmul_add_to_gemm"


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_the_report_shows_inner_nodes(format, tmp_path):
    written = compared(PLAIN, FUSED, SIGNATURE, **WEIGHTS).write_report(tmp_path / "report", format=format)
    assert "Gemm" in written.reports[format].read_text(encoding="utf-8")


def test_a_region_outside_the_if_is_listed_once():
    before = "t = {} ", "z = Neg (t)", "z = Abs (t)"
    left = before[0].format("Mul (x, two)") + if_(*before[1:])
    right = before[0].format("Add (x, x)") + if_(before[1], "u = Abs (t) z = Identity (u)")
    result = compared(left, right, SIGNATURE, **WEIGHTS)
    assert [region.right_op_chain for region in result.regions] == [("Add",), ("Identity",)]


@pytest.mark.parametrize(
    "right",
    [
        "m = MatMul (x, w) " + if_("a = Add (m, b) z = Relu (a)", "z = Mul (x, two)"),
        "n = Not (c) " + if_("z = Add (x, x)", "a = Gemm (x, w, b) z = Relu (a)", "n"),
        "a = Gemm (x, w, b) r = Relu (a) d = Add (x, x) y = Where (c, r, d)",
        if_(if_("a = Gemm (x, w, b) v = Relu (a)", "v = Neg (x)", result="z", returned="v"), "z = Add (x, x)"),
    ],
    ids=["hoisted", "negated", "merged", "tested twice"],
)
def test_rearranged_branches(right):
    assert compared(PLAIN, right, SIGNATURE, **WEIGHTS).proven


def test_a_condition_that_is_computed_in_another_way():
    test = "top = ReduceMax <keepdims = 0> (t) p = Greater (top, three) "
    left = "t = Mul (x, two) " + test + PLAIN.replace("If (c)", "If (p)")
    right = "t = Add (x, x) " + test + FUSED.replace("If (c)", "If (p)")
    assert choices(compared(left, right, SIGNATURE, **WEIGHTS)) == [(["then"], ["then"]), (["else"], ["else"])]


def test_a_wrong_guess_of_the_branch_rejects_nothing():
    test = "top = ReduceMax <keepdims = 0> (x) p = {} (top, three) "
    left = test.format("Greater") + PLAIN.replace("If (c)", "If (p)")
    right = test.format("LessOrEqual") + if_("z = Add (x, x)", "a = Gemm (x, w, b) z = Relu (a)", "p")
    assert compared(left, right, SIGNATURE, **WEIGHTS).conclusion.code != "rejected"


def test_a_fault_in_a_branch_is_located_and_witnessed():
    result = compared(PLAIN, FUSED.replace("Add (x, x)", "Mul (x, three)"), SIGNATURE, **WEIGHTS)
    assert result.conclusion.code == "rejected"
    assert [region.right_node_ids for region in result.regions if region.status == "rejected"] == [
        ("If#0/else_branch/Mul#0",)
    ]
    assert not result.witness.arrays["c"]


def test_a_faulty_branch_is_repaired(tmp_path):
    paths = tmp_path / "left.onnx", tmp_path / "right.onnx"
    for path, body in zip(paths, (PLAIN, FUSED.replace("Add (x, x)", "Mul (x, three)")), strict=True):
        onnx.save(model(SIGNATURE, body.replace("y =", "q =") + " y = Abs (q)", **WEIGHTS), path)
    assert repair(*paths, tmp_path / "repaired.onnx")
    assert compare(paths[0], tmp_path / "repaired.onnx").proven


def test_the_branch_of_the_wrong_rank_never_runs():
    left, right = SQUEEZE + " y = Gemm (q, w)", "q = Squeeze (x, last) y = MatMul (q, w)"
    assert choices(compared(left, right, SQUEEZING, **WEIGHTS, **SIZES)) == [(["then"], []), (["else"], None)]


def test_a_branch_of_another_rank_counts_if_it_runs():
    result = compared(
        SQUEEZE + " y = Relu (q)", "q = Squeeze (x, last) y = Relu (q)", SQUEEZING.replace("[?, ?]", "[]"), **SIZES
    )
    assert result.conclusion.code == "rejected"
    assert result.witness.arrays["x"].shape[-1] > 1


def test_the_same_if_needs_no_case():
    assert "cases" not in compared(PLAIN, PLAIN, SIGNATURE, **WEIGHTS).certificate.manifest


def test_the_number_of_cases_is_bounded():
    count = 5
    signature = f"(float[N] x0, {', '.join(f'bool c{n}' for n in range(count))}) => (float[N] x{count})"

    def chain(doubled):
        bodies = (if_(doubled.format(f"x{n}"), f"z = Neg (x{n})", f"c{n}", f"x{n + 1}") for n in range(count))
        return " ".join(bodies)

    result = compared(chain("z = Mul ({}, two)"), chain("z = Mul (two, {})"), signature, **WEIGHTS)
    assert len(result.certificate.cases) == MOST_CASES


def test_an_assumption_selects_a_branch():
    result = compared(PLAIN, "y = Add (x, x)", SIGNATURE, options={"assume": ["c == 0"]}, **WEIGHTS)
    assert choices(result) == [(["known else"], [])]
    assert compared(PLAIN, "y = Add (x, x)", SIGNATURE, **WEIGHTS).conclusion.code == "rejected"


def merged_pair():
    right = model(
        "(float[N, 4] x, float[N, 4] other, bool[1] c) => (float[?, ?] y)", if_("z = Neg (x)", "z = Neg (other)")
    )
    return model("(float[N, 4] x) => (float[?, ?] y)", "y = Neg (x)"), right


def test_an_assumption_on_an_input_that_only_the_right_model_has():
    result = compare(*merged_pair(), assume=["c == 1"])
    assert result.proven
    assert result.assumptions == ("c == 1", "the right model is also fed these inputs, which it does not read: other")


@pytest.mark.parametrize("assume", [[], ["c == 0"]])
def test_an_input_that_the_right_model_reads_cannot_be_left_out(assume):
    assert "needs the input 'other'" in compare(*merged_pair(), assume=assume).conclusion.detail


@pytest.mark.parametrize("assume", [["c == 2"], ["c == 0", "c == 1"], ["other == 0"]])
def test_such_an_assumption_must_determine_the_input(assume):
    with pytest.raises(InputError, match="--assume"):
        compare(*merged_pair(), assume=assume)


def test_a_name_in_a_branch_does_not_hide_a_later_one():
    left = if_("t = Neg (x) z = Abs (t)", "z = Abs (x)", result="q") + " t = Exp (x) y = Add (q, t)"
    assert compared(left, "q = Abs (x) t = Exp (x) y = Add (q, t)", SIGNATURE).proven
    assert not compared(left, "q = Abs (x) t = Neg (x) y = Add (q, t)", SIGNATURE).proven


def test_a_loop_in_a_branch_reads_the_values_of_that_branch():
    def body(first):
        step = "g (int64 i, bool k, float[N, 4] h) => (bool d, float[N, 4] n) { d = Identity (k) n = Add (h, t) }"
        return f't = {first} z = Loop (rounds, "", x) <body = {step}>'

    left = if_(body("Mul (x, two)"), body("Neg (x)"), result="q") + " t = Abs (q) y = Neg (t)"
    weights = {"rounds": np.int64(20), **WEIGHTS}
    assert compared(left, left.replace("Mul (x, two)", "Add (x, x)"), SIGNATURE, **weights).proven
    assert not compared(left, left.replace("Neg (x)", "Abs (x)"), SIGNATURE, **weights).proven
