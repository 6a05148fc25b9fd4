"""The general prover on the six basic rewrites, with no unrolling, and the pattern rule's opinion beside it."""

import re
from pathlib import Path

import pytest
from certificate_samples import Proven
from rewrite_samples import between_transposes, conv_batchnorm, gelu, gemm, identity, scaled, two_transposes

import onnxproof
from onnxproof import compare

# By the name of its pattern rule: the rewrite, its grade, and a near miss.
REWRITES = {
    "matmul_add_to_gemm": (gemm(), "exact", gemm("<transB = 1>")),
    "identity_elimination": (identity(), "exact", identity(kept="b")),
    "double_transpose_elimination": (two_transposes(last="Relu"), "exact", two_transposes(back=(1, 2, 0), last="Relu")),
    "transpose_elementwise_elimination": (between_transposes(), "exact", between_transposes(back=(1, 2, 0))),
    "erf_gelu_fusion": (gelu(), "rounded-constants", gelu(root=1.414)),
    "conv_batchnorm_fusion": (conv_batchnorm(), "rounded-constants", conv_batchnorm(spoil=scaled("b", 2, 1.001))),
}
each_rewrite = pytest.mark.parametrize("name", REWRITES)
both_ways = pytest.mark.parametrize("step", [1, -1], ids=["forward", "backward"])


@each_rewrite
@both_ways
def test_it_is_proven_and_its_certificate_checks(name, step, tmp_path):
    models, grade, _ = REWRITES[name]
    result = compare(*models[::step], unroll=False)
    assert (result.conclusion.code, result.grade, result.assumptions) == ("proven", grade, ())
    assert [(region.rule_id, region.cross_check.outcome) for region in result.regions] == [(name, "agree")]
    assert Proven.of(tmp_path, *models[::step], unroll=False).check()[0] == 0


@each_rewrite
@both_ways
def test_a_near_miss_is_rejected(name, step):
    result = compare(*REWRITES[name][2][::step], unroll=False)
    assert (result.conclusion.code, result.certificate) == ("rejected", None)
    assert "conflict" not in [region.cross_check.outcome for region in result.regions]


def test_neither_the_prover_nor_the_kernel_names_a_fusion():
    package, words = Path(onnxproof.__file__).parent, re.compile(r"gemm|gelu|batch_?norm|matmul", re.IGNORECASE)
    files = [*package.glob("prover/*.py"), *package.glob("kernel/*.py")]
    assert len(files) > 20
    assert [file.name for file in files if words.search(file.read_text())] == []
