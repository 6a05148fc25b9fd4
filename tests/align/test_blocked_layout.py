"""Models in onnxruntime's blocked layout, written here for either block size."""

import numpy as np
import onnx
import pytest
from proof_samples import model, normal

from onnxproof import compare
from onnxproof.align.block_size import possible_block_sizes
from onnxproof.analysis.custom import load_registry
from onnxproof.model.load import load_model

FIRST, SECOND = normal(0, 16, 3, 3, 3), normal(1, 12, 16, 3, 3)
POOL, SAME = "<kernel_shape = [2, 2], strides = [2, 2]>", "<pads = [1, 1, 1, 1]>"


def plain(signature):
    return model(signature, f"a = Conv {SAME} (x, w) b = MaxPool {POOL} (a) y = Conv (b, v)", w=FIRST, v=SECOND)


def blocked(signature, block, first=FIRST):
    padded = np.concatenate([SECOND, np.zeros((4, 16, 3, 3), "f")])
    w = first.reshape(-1, block, 3, 3, 3).transpose(0, 2, 3, 4, 1).reshape(first.shape)
    v = padded.reshape(16 // block, block, -1, block, 3, 3).transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)
    domain = "com.microsoft.nchwc"
    body = f"""a = {domain}.Conv {SAME} (x, w) b = {domain}.MaxPool {POOL} (a) c = {domain}.Conv (b, v)
        y = {domain}.ReorderOutput <channels = 12> (c)"""
    proto = model(signature, body, w=w, v=v)
    proto.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    return proto


def images(height, width):
    return f"(float[N, 3, {height}, {width}] x) => (float[?, ?, ?, ?] y)"


@pytest.mark.parametrize("block", [8, 16])
def test_the_filters_tell_the_block_size(block):
    left, right = load_model(plain(images(8, 8))), load_model(blocked(images(8, 8), block, FIRST * np.float32(-3)))
    registry = load_registry(()).registry
    assert possible_block_sizes(left, right, registry) == possible_block_sizes(right, left, registry) == (block,)


@pytest.mark.parametrize("size", [(450, 60), (14, 14), ("H", "W")])
def test_windows_are_proven_at_sizes_that_blocks_do_not_divide(size):
    result = compare(plain(images(*size)), blocked(images(*size), 8))
    assert result.proven and "the NCHWc block size is 8" in result.assumptions


def test_a_wrong_block_size_is_no_ground_for_a_rejection():
    """The left model computes its filters, so no stored one tells the size, and one is a little off."""
    signature, block = images(6, 6), 8
    body = f"u = Neg (w) a = Conv {SAME} (x, u) b = MaxPool {POOL} (a) t = Neg (v) y = Conv (b, t)"
    left = model(signature, body, w=-FIRST, v=-SECOND)
    nearly = compare(left, blocked(signature, block, np.nextafter(FIRST, np.float32(9))), suggest=False)
    assert nearly.conclusion.code != "rejected" and f"the NCHWc block size is {block}" in nearly.assumptions
    assert compare(left, blocked(signature, block, FIRST + 1), suggest=False).conclusion.code == "rejected"
