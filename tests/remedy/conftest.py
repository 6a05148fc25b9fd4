import onnx
import pytest
from refute_samples import model, normal

from onnxproof.remedy.optimize.tools import TOOLS, Tool

SIGNATURE = "(float[batch, 32] x) => (float[batch, 32] y)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with model.onnx and wrong.onnx, which has lost an Identity and has Sigmoid for Tanh."""
    monkeypatch.chdir(tmp_path)
    weight = normal(0, 32, 32)
    onnx.save(model(SIGNATURE, "p = MatMul (x, w) i = Identity (p) r = Relu (i) y = Tanh (r)", w=weight), "model.onnx")
    onnx.save(model(SIGNATURE, "p = MatMul (x, w) r = Relu (p) y = Sigmoid (r)", w=weight), "wrong.onnx")
    return tmp_path


@pytest.fixture
def scripted(monkeypatch):
    """Registers a tool with these passes of `scripted_optimizer`, and returns its name."""

    def register(passes):
        monkeypatch.setitem(TOOLS, passes, Tool(passes, "scripted_optimizer", "scripted_optimizer", passes))
        return passes

    return register
