"""What the forger starts from: a proven pair with its certificate, and a right model that differs from the left."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
import onnx
from fuzzing.changes import mutated, rewritten
from fuzzing.graph_pairs import samples_of
from fuzzing.graphs import random_graph
from fuzzing.judge import FuzzedPair, Shown, observed
from fuzzing.runtime import RUNTIME, runs
from onnx import numpy_helper

import onnxproof
from onnxproof.certificate.certificate import Certificate

_LOOP = "(int64 i, bool c, float[?, 4] a, float[?, 4] b) => (bool d, float[?, 4] p, float[?, 4] q)"
_BRANCH = "then_branch = t () => (float[?, 4] p) {{ {} }}, else_branch = e () => (float[?, 4] q) {{ {} }}"


def _loop(step: str, start: str = "x, x") -> str:
    return f'y, z = Loop (n, "", {start}) <body = g {_LOOP} {{ d = Identity (c) {step} }}>'


def _layers(layer: str) -> str:
    return "h0 = Tanh (x) " + " ".join(layer.format(n=n, m=n + 1) for n in range(4)) + " y = Neg (h4)"


# Pairs that need what random graphs seldom do: folded constants, masks, repeats, branches and induction.
# Each is a left body, a right body, and changes to the text of the right one.
_WRITTEN = [
    ("h = Mul (x, u) y = Mul (h, v)", "y = Mul (x, uv)", [("uv", "u"), ("Mul", "Div")]),
    ("h = Add (x, u) g = Add (h, mask) y = Add (g, v)", "y = Add (x, masked)", [("masked", "mask")]),
    ("h = MatMul (x, w0) y = Mul (h, u)", "y = MatMul (x, wu0)", [("wu0", "w0"), ("wu0", "wu1")]),
    ("c = Sub (large, larger) y = Mul (x, c)", "y = Mul (x, gap)", [("gap", "u")]),
    ("c = Mul (u, v) h = Mul (x, c) y = Floor (h)", "h = Mul (x, uv) y = Floor (h)", [("Floor", "Ceil")]),
    (
        _layers("p{n} = MatMul (h{n}, w{n}) q{n} = Mul (p{n}, u) h{m} = Tanh (q{n})"),
        _layers("q{n} = MatMul (h{n}, wu{n}) h{m} = Tanh (q{n})"),
        [("wu2", "wu1"), ("(h3, wu3)", "(h2, wu3)"), ("wu3", "w3")],
    ),
    (
        _loop("s = Mul (a, u) p = Mul (s, v) q = Add (a, b)"),
        _loop("p = Mul (a, uv) q = Add (b, a)"),
        [("Mul (a,", "Mul (b,"), ("Mul (a,", "Mul (x,"), ("(n,", "(twenty,"), ("y, z", "z, y")],
    ),
    (
        f"y = If (flag) <{_BRANCH.format('s = Mul (x, u) p = Mul (s, v)', 'q = Neg (x)')}>",
        f"y = If (flag) <{_BRANCH.format('p = Mul (x, uv)', 'q = Neg (x)')}>",
        [("Neg", "Abs"), ("uv", "v")],
    ),
]


@dataclass(frozen=True)
class Target:
    kind: str
    certificate: Certificate  # Of the left model and a right one that is equivalent.
    left: onnx.ModelProto
    wrong: onnx.ModelProto


def _constants(random: Random) -> dict[str, np.ndarray]:
    draw = np.random.default_rng(random.getrandbits(32))
    u, v = draw.standard_normal((2, 4), np.float32)
    mask, large = np.float32([-1e9, 0, 0, 0]), np.float32([1e8, 3e8, 5e7, 1e3])
    found = {"u": u, "v": v, "uv": u * v, "mask": mask, "masked": u + mask + v, "twenty": np.int64(20)}
    found |= {"large": large, "larger": large + np.float32([8, 1e8, 4, 1]), "gap": -np.float32([8, 1e8, 4, 1])}
    for layer in range(4):
        found[f"w{layer}"] = draw.standard_normal((4, 4), np.float32)
        found[f"wu{layer}"] = found[f"w{layer}"] * u
    return found


def _model(body: str, constants: dict[str, np.ndarray]) -> onnx.ModelProto:
    signature = "(float[N, 4] x, int64 n, bool flag) => (float[?, 4] y)"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {signature} {{ {body} }}')
    words = set(body.replace(",", " ").replace("(", " ").replace(")", " ").split())
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in constants.items() if name in words)
    return model


def _written(random: Random) -> tuple[FuzzedPair, onnx.ModelProto]:
    left, right, changes = random.choice(_WRITTEN)
    constants = _constants(random)
    if random.random() < 0.5:
        wrong = _model(right.replace(*random.choice(changes)), constants)
    else:
        wrong = _model(right, constants)
        tensor = random.choice(wrong.graph.initializer)
        numbers = numpy_helper.to_array(tensor).copy()
        numbers.flat[random.randrange(numbers.size)] += random.choice([0.01, 0.5, 3, 40])
        tensor.CopyFrom(numpy_helper.from_array(numbers, tensor.name))
    draw = np.random.default_rng(0)
    samples = [
        {"x": scale * draw.standard_normal((3, 4), np.float32), "n": np.array(3), "flag": np.array(flag)}
        for scale in (1, 20)
        for flag in (True, False)
    ]
    return FuzzedPair("written", _model(left, constants), wrong, samples), _model(right, constants)


def _random(random: Random) -> tuple[FuzzedPair, onnx.ModelProto]:
    graph = random_graph(random)
    changed = rewritten(graph, random.randint(1, 2))
    return FuzzedPair("random", graph.model(), mutated(changed).model(), list(samples_of(graph))), changed.model()


def targets(seed: int) -> Iterator[Target]:
    random = Random(seed)
    while True:
        pair, right = random.choice([_written, _random])(random)
        # Beside a mask, the judge's tolerance would hide any fault, so a written pair must differ element by element.
        if observed(pair, pair.samples)[0] is Shown.CLEAR or (pair.kind == "written" and _differs(pair)):
            try:
                certificate = onnxproof.compare(pair.left, right, suggest=False, time_limit=20, jobs=1).certificate
            except onnxproof.InputError:
                continue
            if certificate is not None:
                yield Target(pair.kind, certificate, pair.left, pair.right)


def _differs(pair: FuzzedPair) -> bool:
    results = zip(RUNTIME.run(pair.left, pair.samples), RUNTIME.run(pair.right, pair.samples), strict=True)
    return any(runs(a) and runs(b) and not np.allclose(a[0], b[0], 1e-3, 1e-3) for a, b in results)
