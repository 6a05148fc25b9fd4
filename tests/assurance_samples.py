"""A small classifier, its training, its plan, and ways to tamper with the results."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

TRAINING = Path(__file__).parents[2] / "shared" / "corpus" / "training"
needs_corpus = pytest.mark.skipif(not TRAINING.is_dir(), reason="../shared/corpus/training is absent")

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
CLASSIFIER = """(float[batch, 2, 6, 6] image) => (float[batch, 3] logits) {
    [center] centered = Sub(image, mean)
    [conv1] edges = Conv<pads = [1, 1, 1, 1]>(centered, "conv1.weight", "conv1.bias")
    [bn1] normal = BatchNormalization<epsilon = 0.001>(edges, "bn1.weight", "bn1.bias", "bn1.mean", "bn1.var")
    [relu1] active = Relu(normal)
    [conv2] mixed = Conv(active, "conv2.weight")
    [conv3] remixed = Conv(mixed, "conv3.weight")
    [skip] both = Add(remixed, active)
    [pool] pooled = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(both)
    [flatten] flat = Reshape(pooled, target)
    [bound] top = Constant<value = float {6}>()
    [clip] clipped = Clip(flat, , top)
    [fc] product = MatMul(clipped, "fc.weight")
    [shift] logits = Add(product, "fc.bias")
}"""
LEARNED = {
    "conv1.weight": (4, 2, 3, 3),
    **dict.fromkeys(("conv1.bias", "bn1.weight", "bn1.bias", "bn1.mean", "bn1.var"), (4,)),
    **dict.fromkeys(("conv2.weight", "conv3.weight"), (4, 4, 1, 1)),
    "fc.weight": (16, 3),
    "fc.bias": (3,),
}
PIN = '[[pinned]]\ninitializer = "conv1.weight"\naxis = 0\nindices = [0]\n'
PLAN = """
[[partition]]
name = "reliable"
platform = "lockstep-mcu"
nodes = ["center", "conv1", "bn1*", "relu1"]
redundant = ["conv1"]

[[partition]]
name = "fast"
platform = "gpu"
rest = true
"""


def build(text, tensors=(), seed=0, opset=17, ir_version=8, imports="", functions=""):
    """A tuple among the tensors is the shape of a random one. Only those that the text names are stored."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}{imports}]>'
    model = onnx.parser.parse_model(f"{header} sample {text} {functions}")
    for name, value in dict(tensors).items():
        if re.search(rf"\b{re.escape(name)}\b", text):
            random = np.random.default_rng([seed, *name.encode()])
            array = random.uniform(0.1, 1, value).astype(np.float32) if isinstance(value, tuple) else np.asarray(value)
            model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def classifier(seed=0, edits=(), tensors=(), **options):
    """Another seed stands for training, which leaves the Sobel filter alone. `edits` replace parts of the text."""
    text = CLASSIFIER
    for old, new in dict(edits).items():
        assert old in text
        text = text.replace(old, new)
    filters = np.random.default_rng(seed).normal(size=LEARNED["conv1.weight"]).astype(np.float32)
    filters[0] = SOBEL
    fixed = {"mean": np.float32([0.4, 0.5]).reshape(1, 2, 1, 1), "target": np.int64([-1, 16])}
    return build(text, LEARNED | fixed | {"conv1.weight": filters} | dict(tensors), seed, **options)


def node(model, name):
    return next(found for found in model.graph.node if found.name == name)


def tensor(model, name):
    return numpy_helper.to_array(next(found for found in model.graph.initializer if found.name == name)).copy()


def set_tensor(model, name, array):
    next(found for found in model.graph.initializer if found.name == name).CopyFrom(
        numpy_helper.from_array(array, name)
    )


def partition_table(name, *nodes, redundant=(), platform="cpu"):
    """With no nodes, it takes the rest."""
    claim = f"nodes = {json.dumps(nodes)}" if nodes else "rest = true"
    return f'[[partition]]\nname = "{name}"\nplatform = "{platform}"\n{claim}\nredundant = {json.dumps(redundant)}\n'


def run_model(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    given = {port.name: feeds[port.name] for port in session.get_inputs()}
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, given), strict=True))


def run_pieces(folder, feeds):
    values = dict(feeds)
    for name in json.loads(Path(folder, "allocation.json").read_text())["order"]:
        values |= run_model(Path(folder, f"{name}.onnx"), values)
    return values


def edit_allocation(change, folder="pieces"):
    path = Path(folder, "allocation.json")
    allocation = json.loads(path.read_text())
    change(allocation)
    path.write_text(json.dumps(allocation))


def tamper(name, change, folder="pieces"):
    """Changes a piece, and makes its entry in the allocation agree, hash and all."""
    path = Path(folder, f"{name}.onnx")
    piece = onnx.load(path)
    change(piece)
    onnx.save(piece, path)

    def cover_up(allocation):
        entry = next(entry for entry in allocation["pieces"] if entry["name"] == name)
        entry["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
        stored = {found.name for found in piece.graph.initializer}
        entry["inputs"] = [port.name for port in piece.graph.input if port.name not in stored]
        entry["outputs"] = [port.name for port in piece.graph.output]

    edit_allocation(cover_up, folder)
