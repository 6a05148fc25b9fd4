"""Pairs at the edges of the claim: constant arithmetic, declarations, lossy conversions and saturating masks."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from random import Random

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper

from fuzzing.judge import FuzzedPair
from fuzzing.runtime import RUNTIME, Feeds, runs
from fuzzing.schemas import random_array

_HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3]>'
_FLOAT32 = np.dtype(np.float32)


def text_model(inputs: str, body: str, stored: Sequence[str] = (), output: str = "") -> onnx.ModelProto:
    declared = f"<{', '.join(stored)}>" if stored else ""
    return onnx.parser.parse_model(f"{_HEADER} fuzzed ({inputs}) => ({output} y) {declared} {{ {body} }}")


def _either_way(random: Random, a: onnx.ModelProto, b: onnx.ModelProto, feeds: Feeds) -> list[onnx.ModelProto]:
    """In a random order, but with a model that runs on the left."""
    sides = random.sample([a, b], 2)
    return sides if runs(RUNTIME.run(sides[0], [feeds])[0]) else sides[::-1]


_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv}
_TO_WHOLE = {"Floor": math.floor, "Ceil": math.ceil, "Round": round, "Identity": math.trunc}
_COMPARISONS = {"Equal": operator.eq, "Less": operator.lt, "GreaterOrEqual": operator.ge}


def _float_chain(random: Random) -> tuple[str, list[str], Fraction, Fraction]:
    """Nodes that compute `c` from constants and the size 10 of `x`; their constants; `c` in float32 and over the reals.

    On paper the chain gives a whole number or a half, so that the two readings often lie on either side of it.
    """
    while True:
        steps = [
            (random.choice(list(_ARITHMETIC)), Fraction(random.randint(1, 30), 10)) for _ in range(random.randint(1, 3))
        ]
        from_size = random.random() < 0.4
        first = Fraction(10) if from_size else Fraction(random.randint(1, 50), random.choice([1, 10]))
        on_paper, rounded = first, np.float32(first)
        real = Fraction(float(rounded))
        for name, number in steps:
            step, stored = _ARITHMETIC[name], np.float32(number)
            on_paper, rounded, real = step(on_paper, number), step(rounded, stored), step(real, Fraction(float(stored)))
        if 1 <= on_paper <= 8 and on_paper.denominator <= 2:
            break
    nodes = "size = Size(x) c0 = Cast<to=1>(size)" if from_size else f"c0 = Constant<value_float={float(first)}>()"
    nodes += "".join(f" c{k + 1} = {name}(c{k}, k{k})" for k, (name, _) in enumerate(steps))
    constants = [f"float k{k} = {{{float(number)}}}" for k, (_, number) in enumerate(steps)]
    return f"{nodes} c = Identity(c{len(steps)})", constants, Fraction(float(rounded)), real


def constant_chain(random: Random) -> FuzzedPair:
    """Constant float arithmetic that decides something, against the decision in float32 or over the reals."""
    nodes, constants, rounded, real = _float_chain(random)
    value, way = random.choice([rounded, real]), random.choice(["whole", "whole", "compare", "quantise"])
    if way == "compare":
        name, limit = random.choice(list(_COMPARISONS)), Fraction(round(2 * real), 2)
        nodes += f" limit = Constant<value_float={float(limit)}>() d = {name}(c, limit)"
        decided = f"bool d = {{{int(_COMPARISONS[name](value, limit))}}}"
        branches = (
            "then_branch = a () => (float[10] p) { p = Neg(x) }, else_branch = b () => (float[10] q) { q = Abs(x) }"
        )
        use = random.choice([f"y = If<{branches}>(d)", "m = Neg(x) y = Where(d, x, m)", "y = Cast<to=7>(d)"])
    else:
        name = "Round" if way == "quantise" else random.choice(list(_TO_WHOLE))
        step = "one = Constant<value_float=1.0>() w = QuantizeLinear(c, one)" if way == "quantise" else f"w = {name}(c)"
        nodes += f" {step} d = Cast<to=7>(w)"
        decided = f"int64 d = {{{_TO_WHOLE[name](value)}}}"
        listed = "axes = Constant<value_ints=[0]>() n = Unsqueeze(d, axes)"
        uses = ["y = Gather(x, d)", "y = Identity(d)", f"{listed} y = Slice(x, axes, n)", f"{listed} y = Tile(x, n)"]
        use = random.choice([*uses, "f = Cast<to=1>(d) y = Mul(x, f)"])
    sides = [text_model("float[10] x", f"{nodes} {use}", constants), text_model("float[10] x", use, [decided])]
    random.shuffle(sides)
    samples = [{"x": np.arange(1, 11, dtype=np.float32)}]
    return FuzzedPair("constant chain", *sides, samples, is_equivalent=value == rounded, is_exact=True)


def scaled_size(random: Random) -> FuzzedPair:
    """A size times a stored float, made whole by some operator, against integer arithmetic on the size."""
    over, under = random.randint(1, 12), random.choice([1, 2, 3, 4, 7, 10])
    length = random.choice(["n", "n", str(random.choice([7, 10, 21, 30, 41]))])
    stored = [f"float k = {{{over / under}}}", f"float per = {{{under / over}}}", "float nought = {0}"]
    stored += [f"float[1] scales = {{{over / under}}}", f"int64 over = {{{over}}}", f"int64 under = {{{under}}}"]
    ways = [
        ("c = Mul(f, k) w = Floor(c) y = Cast<to=7>(w)", 0),
        ("c = Div(f, per) y = Cast<to=7>(c)", 0),
        ("c = Mul(f, k) w = Ceil(c) y = Cast<to=7>(w)", under - 1),
        ("r = Range(nought, f, per) y = Size(r)", under - 1),
        ('r = Resize(x, "", scales) y = Size(r)', 0),
    ]
    nodes, upwards = random.choice(ways)
    whole = f"up = Constant<value_int={upwards}>() p = Mul(size, over) q = Add(p, up) y = Div(q, under)"
    bodies = random.sample([f"f = Cast<to=1>(size) {nodes}", whole], 2)
    sides = [text_model(f"float[{length}] x", f"size = Size(x) {body}", stored) for body in bodies]
    lengths = [1, 3, 7, 10, 14, 21, 30, 41, 70, 90] if length == "n" else [int(length)]
    return FuzzedPair("scaled size", *sides, [{"x": np.ones(n, np.float32)} for n in lengths], is_exact=True)


def _loop_counter(random: Random) -> FuzzedPair:
    """A Loop that gathers rows by its counter, whose declared rank may be 0, 1 or unknown."""

    def loop() -> onnx.ModelProto:
        counter, going = random.choice(["int64", "int64[1]", "int64[]"]), random.choice(["bool", "bool", "bool[1]"])
        body = f"b ({counter} i, {going} k) => (again, t) {{ again = Identity(k) t = {use} }}"
        return text_model("float[2,3] x", f"y = Loop<body = {body}>(m, c)", [random.choice(limits), "bool c = {1}"])

    use, limits = random.choice(["Gather(x, i)", "Identity(i)"]), ["int64 m = {2}", "int64 m = {2}", "int64[1] m = {2}"]
    plain = "Identity(x)" if "Gather" in use else "Constant<value_ints=[0, 1]>()"
    unrolled = random.choice([f"y = {plain}", f"t = {plain} a = Constant<value_ints=[1]>() y = Unsqueeze(t, a)"])
    other = loop() if random.random() < 0.3 else text_model("float[2,3] x", unrolled)
    feeds = {"x": random_array(random, (2, 3), _FLOAT32)}
    return FuzzedPair("loop counter", *_either_way(random, loop(), other, feeds), [feeds])


def declarations(random: Random) -> FuzzedPair:
    """The same nodes under other declared shapes, by which onnxruntime plans which tensors share a buffer."""
    if random.random() < 0.25:
        return _loop_counter(random)
    joins = ["Concat<axis=0>({0}, {0})", "Concat<axis=0>({0}, z)", "Add(z, total)", "Neg(z)", "Mul({0}, total)"]
    steps = [random.choice(["Exp({0})", "Neg({0})", "Sin({0})", "Abs({0})"]) for _ in range(4)]
    steps.insert(random.randint(1, 3), random.choice(joins))
    names = ["x", "v0", "v1", "v2", "v3", "y"]
    lines = [f"{names[k + 1]} = {step.format(names[k])}" for k, step in enumerate(steps)]
    lines.insert(1, "total = ReduceSum(v0)")
    body, inputs, stated, output = " ".join(lines), "float[n] x, float[m] z", [], ""
    left = text_model(inputs, body)
    shape = random.choice(["[n]", "[n]", "[m]", "[k]", "[2]", "[1]", "[n,1]", "[?]", ""])
    match random.randrange(4):
        case 0:
            inputs = f"float{random.choice(['[n]', shape])} x, float{random.choice(['[n]', '[m]', shape])} z"
        case 1:
            output = f"float{shape}"
        case _:
            stated = [f"float{shape} {name}" for name in random.sample(names[1:-1], random.randint(1, 2))]
    sizes = [(2, 2), (1, 1), (3, 2), (1, 4), (5, 1)]
    samples = [{"x": random_array(random, (n,), _FLOAT32), "z": random_array(random, (m,), _FLOAT32)} for n, m in sizes]
    return FuzzedPair("declarations", left, text_model(inputs, body, stated, output), samples)


_FED_TYPES = ["float", "double", "float16", "bool", *(f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64))]
_OTHER_TYPES = ["bfloat16", "string", "float8e4m3fn", "float8e5m2", "int4", "uint4"]
# Operators that keep a float's value, but have no encoding: what they return is of unknown type.
_UNTYPED = ["ai.onnx.ml.Scaler<offset=[0.0], scale=[1.0]>", "com.microsoft.SampleOp"]


def _code(name: str) -> int:
    return TensorProto.DataType.Value(name.upper())


def _awkward_values(name: str) -> np.ndarray:
    """Values that some narrower type does not hold."""
    dtype = helper.tensor_dtype_to_np_dtype(_code(name))
    if dtype.kind == "f":
        return np.array([0, 1, -1, 0.5, 2.5, 0.1, 1 / 3, -100.7, 257, 2049, 1 + 2**-30, 1e-6], dtype)
    return np.array([0, 1, -1, 9, 129, 257, 2049, -2051, 32769, 2**24 + 1, 2**31 + 1, 2**53 + 1]).astype(dtype)


def _conversion(random: Random, source: str, name: str) -> tuple[str, str]:
    """Nodes that convert `{0}` to `{1}` by some operator, and the type that they give."""
    one = f"{name}_one = Constant<value_float=1.0>()"
    if source in ("int8", "uint8", "int16", "uint16", "int32") and random.random() < 0.4:
        target = random.choice(["float", "float", "float16"])
        unit = f"{one} {name}_unit = Cast<to={_code(target)}>({name}_one)"
        return f"{unit} {{1}} = DequantizeLinear({{0}}, {name}_unit)", target
    if source in ("int32", "int64", "double") and random.random() < 0.15:
        return f"{one} {{1}} = Pow({{0}}, {name}_one)", source
    if source in ("int32", "int64") and random.random() < 0.2:
        column = f"{name}_axes = Constant<value_ints=[1]>() {name}_column = Unsqueeze({{0}}, {name}_axes)"
        reduction = f"Reduce{random.choice(['Sum', 'Mean', 'Prod', 'Max'])}<keepdims=0>"
        return f"{column} {{1}} = {reduction}({name}_column, {name}_axes)", source
    target = random.choice(_FED_TYPES if random.random() < 0.75 else _OTHER_TYPES)
    return f"{{1}} = Cast<to={_code(target)}>({{0}})", target


def conversions(random: Random) -> FuzzedPair:
    """A value that passes through other element types, against one that goes directly."""
    source = random.choice([*_FED_TYPES, "float", "float", "int32", "int32", "int64"])
    untyped = source == "float" and random.random() < 0.5
    start = f"v0 = {random.choice(_UNTYPED) if untyped else 'Identity'}(x)"
    nodes, current, count = start, source, random.randint(1, 2)
    for k in range(count):
        step, current = _conversion(random, current, f"v{k}")
        if untyped and random.random() < 0.3:
            step, current = "{1} = Cast<to=8>({0})", "string"
        nodes += " " + step.format(f"v{k}", f"v{k + 1}")
    end = f"y = Cast<to={_code(random.choice([source, source, 'bool', random.choice(_FED_TYPES)]))}>"
    feeds = {"x": _awkward_values(source)}
    direct, indirect = (
        text_model(f"{source}[n] x", body) for body in (f"{start} {end}(v0)", f"{nodes} {end}(v{count})")
    )
    samples = [{"x": feeds["x"][:count]} for count in (2, 9, 12)]
    return FuzzedPair("conversions", *_either_way(random, direct, indirect, samples[0]), samples, is_exact=True)


def masks(random: Random) -> FuzzedPair:
    """Two ways to mask a Softmax, under `masks saturate`. The scores are small, so a true mask does saturate.

    Each row keeps an entry whose constants sum to about -10000 at the least, where float32 still holds a quarter.
    """
    levels = [0, 0, 0, -10000, -10000, -1e9, -9999, -10001, -5000, -20000]
    first = [random.choice([0, 0, -9999, -10000]), *random.choices(levels, k=2)]
    second = [0, *(random.choice([0, 0, -5000, -10000, 10000, 9999] if abs(n) < 1e6 else [0]) for n in first[1:])]

    def vector(name: str, values: Sequence[float]) -> str:
        return f"float[3] {name} = {{{', '.join(str(float(n)) for n in values)}}}"

    def written(mask: Sequence[float], other: Sequence[float]) -> onnx.ModelProto:
        keep = f"bool[3] keep = {{{', '.join(str(int(n == 0)) for n in mask)}}}"
        masked = "a = Where(keep, x, m)" if selects else "a = Add(x, m)"
        further = random.choice(["b = Add(a, k)", "n = Neg(k) b = Sub(a, n)"]) if any(other) else "b = Identity(a)"
        return text_model(
            "float[3] x", f"{masked} {further} y = Softmax(b)", [vector("m", mask), vector("k", other), keep]
        )

    selects = random.random() < 0.25
    deepened = [random.choice([n, -1e9, -30000]) if n <= -10000 else n for n in first]
    if max(deepened) < -20000:
        deepened[0] = first[0]
    sides = [written(first, second if random.random() < 0.6 else [0] * 3), written(deepened, [0] * 3)]
    random.shuffle(sides)
    samples = [{"x": random_array(random, (3,), _FLOAT32)} for _ in range(3)]
    return FuzzedPair("masks", *sides, samples, assume=("masks saturate",))
