"""--dim, --assume, --map and --outputs: what each claims, when it is refused, and when it is suggested."""

import shlex

import pytest
from refute_samples import masked_softmax, model, normal, pair, rejected

import onnxproof
from onnxproof.cli import options
from onnxproof.cli.main import Parser
from onnxproof.errors import InputError

ROW = "(float[N, 4] x) => (float[N, 4] y)"
SAME = "y = Identity (x)"
TWO_OUTPUTS = "(float[N, 4] x) => (float[N, 4] y, float[N, 4] z)"


def lookup(right="y = Gather (table, ids)"):
    return pair("(int64[N, M] ids) => (float[N, M] y)", "y = Gather (table, ids)", right, table=normal(0, 9), zero=0)


def first_rows(count):
    return pair(ROW, SAME, "y = Slice (x, zero, count)", zero=[0], count=[count])


@pytest.mark.parametrize(
    ("models", "enough", "too_little"),
    [
        (first_rows(8), "N <= 8", "N <= 9"),
        (first_rows(8), "9 > N", "10 > N"),
        (first_rows(8), "2 <= N <= 8", "2 <= N <= 9"),
        (first_rows(8), "2 * N + 1 < 18", "2 * N + 1 < 20"),
        (pair(ROW, SAME, "y = Relu (x)"), "x >= 0", "x >= -0.5"),
        (pair(ROW, SAME, "y = Relu (x)"), "0 <= x <= 1", "-1 <= x <= 1"),
        (pair(ROW.replace("float", "int64"), SAME, "y = Mul (x, x)"), "x in {0,1}", "x in {0, 1, 2}"),
        (pair(ROW, SAME, "s = Mul (x, x) y = Div (s, x)"), "x != 0", "x != 1"),
        (lookup("c = Max (ids, zero) y = Gather (table, c)"), "ids >= 0", "ids >= -1"),
    ],
)
def test_an_assumption_claims_what_it_says_and_no_more(models, enough, too_little):
    result = onnxproof.compare(*models, assume=[enough])
    assert result.proven and result.assumptions == (enough,)
    rejected(*models, assume=[too_little])


def test_a_set_may_hold_members_that_the_model_refuses():
    assert onnxproof.compare(*lookup(), assume=["ids in {-20, 8, 20}"]).proven


def test_sizes_may_be_related():
    signature = "(float[past] a, float[sequence] b, float[total] c) => (float[K] y)"
    left = "y = Concat <axis = 0> (a, b)"
    models = pair(signature, left, "j = Concat <axis = 0> (a, b) n = Shape (c) y = Slice (j, zero, n)", zero=[0])
    assert onnxproof.compare(*models, assume=["total == past + sequence"]).proven
    rejected(*models, assume=["total <= past + sequence"])


@pytest.mark.parametrize("claim", [{"assume": [text]} for text in ("N >= 0", "0 <= N", "N > -1", "0 == N", "0<=N<=5")])
def test_an_axis_may_be_allowed_to_be_empty(claim):
    right = "s = Shape <end = 1> (x) y = Max (s, one)"
    models = pair("(float[N, 4] x) => (int64[1] y)", "y = Shape <end = 1> (x)", right, one=[1])
    assert onnxproof.compare(*models).proven
    assert rejected(*models, **claim).witness.arrays["x"].shape == (0, 4)


def test_a_padded_mask_needs_both_of_its_assumptions():
    models = masked_softmax()
    rejected(*models, assume=["mask in {0,1}", "masks saturate"])
    rejected(*models, assume=["mask is right-padded"])
    assert onnxproof.compare(*models, assume=["mask is right-padded", "masks saturate"]).proven


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"assume": ["mask saturates"]}, "not understood"),
        ({"assume": ["ids is left-padded"]}, "not understood"),
        ({"assume": ["N = 4"]}, "not understood"),
        ({"assume": ["N =< 4"]}, "not understood"),
        ({"assume": [""]}, "not understood"),
        ({"assume": ["idz >= 0"]}, "'idz' is no input and no axis; inputs: ids; dynamic axes: M, N"),
        ({"assume": ["idz in {0,1}"]}, "'idz' is no input"),
        ({"assume": ["N == M + K"]}, "'K' is no axis"),
        ({"assume": ["N in {1,2}"]}, "'N' is an axis"),
        ({"assume": ["N <= 2.5"]}, "whole number"),
        ({"assume": ["N / 2 <= 4"]}, "combined with"),
        ({"assume": ["N % 0 == 0"]}, "not positive"),
        ({"assume": ["3 < 5"]}, "names no input and no axis"),
        ({"assume": ["ids >= zero"]}, "not a number"),
        ({"assume": ["ids in {}"]}, "not a number"),
        ({"assume": ["N < 1"]}, "no sizes"),
        ({"assume": ["N > M", "M > N"]}, "no sizes"),
        ({"assume": ["N >= 3"], "dims": {"N": 2}}, "no sizes"),
        ({"assume": ["ids > 3", "ids < 4"]}, "no element"),
        ({"assume": ["ids in {0.5}"]}, "no element"),
        ({"assume": ["ids is right-padded", "ids > 1"]}, "no element"),
        ({"assume": ["ids >= 9"]}, "the assumptions allow"),
        ({"assume": ["ids in {-20, 20}"]}, "the assumptions allow"),
        ({"dims": {"batch": 1}}, "the dynamic axes are M, N"),
        ({"dims": {"N": -1}}, "negative"),
        ({"mapping": {"y": "z"}}, "the right model has no input or output 'z'"),
        ({"outputs": ["z"]}, "no output 'z'"),
    ],
)
def test_a_claim_that_is_misspelt_or_cannot_hold_is_bad_input(claim, message):
    with pytest.raises(InputError) as error:
        onnxproof.compare(*lookup(), **claim)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("models", "flags"),
    [
        (pair(ROW, SAME, "y = Reshape (x, shape)", shape=[1, 4]), "--dim N=1"),
        (first_rows(16), "--assume 'N <= 16'"),
        (lookup("c = Max (ids, zero) y = Gather (table, c)"), "--assume 'ids >= 0'"),
        (pair(ROW, SAME, "l = Log (x) y = Exp (l)"), "--assume 'x >= 0'"),
        (pair(ROW, SAME, "y = Clip (x, low, high)", low=-50.0, high=50.0), "--assume 'x >= -50' --assume 'x <= 50'"),
        (masked_softmax(), "--assume 'mask is right-padded' --assume 'masks saturate'"),
        (pair(TWO_OUTPUTS, "y = Tanh (x) z = Exp (x)", "y = Tanh (x) z = Erf (x)"), "--outputs y"),
        ((model(TWO_OUTPUTS, "y = Tanh (x) z = Exp (x)"), model(ROW, "y = Tanh (x)")), "--outputs y"),
        (
            (model(ROW, "y = Tanh (x)"), model("(float[N, 4] a) => (float[N, 4] b)", "b = Tanh (a)")),
            "--map x=a --map y=b",
        ),
    ],
)
def test_the_suggested_flags_give_a_proof(models, flags):
    result = onnxproof.compare(*models)
    assert (result.conclusion.code, result.suggestions) == ("rejected", (flags,))
    parser = Parser("diff")
    options.add_claim_options(parser)
    assert onnxproof.compare(*models, **options.claim_options(parser.parse_args(shlex.split(flags)))).proven
    assert onnxproof.compare(*models, suggest=False).suggestions == ()


@pytest.mark.parametrize(
    "models",
    [
        pair(ROW, "y = Tanh (x)", "y = Erf (x)"),
        pair("(float[2, S] x) => (float[2, S] y)", "y = CumSum (x, one)", SAME, one=1),
        pair(ROW, "y = Relu (x)", "r = Reshape (x, shape) y = acme.Relu (r)", shape=[1, 4]),
        (model(ROW, "y = Tanh (x)"), model("(float[N, 4] a) => (float[N, 4] b)", "b = Erf (a)")),
    ],
    ids=["always-wrong", "one-element-sequence", "not-proven-even-so", "renamed-and-wrong"],
)
def test_nothing_unproven_or_useless_is_suggested(models):
    result = onnxproof.compare(*models)
    assert (result.conclusion.code, result.suggestions) == ("rejected", ())


def test_folding_alike_is_suggested_where_data_stands_between_the_constant_and_the_jump():
    left, right = "e = Exp (c) m = Mul (x, e) y = Round (m)", "m = Mul (x, folded) y = Round (m)"
    result = onnxproof.compare(*pair(ROW, left, right, c=0.3, folded=1.3498588))
    assert result.suggestions == ("--assume 'constants fold alike'",)
