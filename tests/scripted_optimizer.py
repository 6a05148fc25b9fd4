"""An adapter whose passes do what their names say. Its variant lists the passes, and `always-` ones have no switch."""

import os
import time

import onnx

VERSION = "1.0"
IDLE = [f"idle{number}" for number in range(5)]


def passes(variant):
    return [*IDLE, *(name for name in variant.split() if not name.startswith("always-"))]


def _swap(model, old, new, **fields):
    for node in model.graph.node:
        if node.op_type == old:
            node.op_type = new
            node.domain = fields.get("domain", "")


def _drop_identities(model):
    for node in [node for node in model.graph.node if node.op_type == "Identity"]:
        for reader in model.graph.node:
            reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
        model.graph.node.remove(node)


def _wrong_after_cleanup(model):
    if all(node.op_type != "Identity" for node in model.graph.node):
        _swap(model, "Tanh", "Sigmoid")


def _throw(model):
    raise RuntimeError("no such\nluck")


def _crash(model):
    print("last words", flush=True)
    os._exit(9)


PASSES = {
    "cleanup": _drop_identities,
    "wrong": lambda model: _swap(model, "Tanh", "Sigmoid"),
    "wrong-after-cleanup": _wrong_after_cleanup,
    "opaque": lambda model: _swap(model, "Relu", "Mystery", domain="acme"),
    "malformed": lambda model: model.graph.node.pop(),
    "throw": _throw,
    "crash": _crash,
    "hang": lambda model: time.sleep(600),
}


def run(source, variant, off):
    model = onnx.load(source)
    print("Tools print, which must not reach our stdout.")
    for name in variant.split():
        if name not in off:
            PASSES[name.removeprefix("always-")](model)
    return model
